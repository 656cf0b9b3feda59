from rich.console import Group, RenderableType

from restart_dask.analysis.backtest import Backtest
from restart_dask.model.units import format_duration
from restart_dask.views.terminal.layout import answer, line, table
from restart_dask.views.words import counted

_NAMES = {
    "forecast": "This forecast",
    "critical_path": "Critical path on mean run times",
    "last_60": "The last 60 end times",
    "last_10": "The last 10 end times",
}


def render(backtest: Backtest) -> RenderableType:
    trials, marks = backtest.trials, {method: backtest.marks(method) for method in _NAMES}
    methods = [
        [name, "-" if key == "critical_path" else f"{coverage:.0%}", format_duration(loss)]
        for (key, name), (coverage, loss) in zip(_NAMES.items(), marks.values(), strict=True)
    ]
    held = [
        [f"P{level * 100:.0f}", f"{backtest.calibration[level]:.0%}"]
        for level in (0.05, 0.2, 0.5, 0.8, 0.95)
    ]
    return Group(
        answer(
            f"The 90% interval held the end on {marks['forecast'].coverage:.0%} "
            f"of {counted(len(trials), 'night')}."
        ),
        line(
            f"From {trials[0].date} to {trials[-1].date}, each forecast from earlier nights only."
        ),
        table(
            "Beside simpler forecasts", ["Method", "Inside 90%", "Loss (less is better)"], methods
        ),
        table("Calibration", ["Forecast end", "Nights ended by then"], held),
    )
