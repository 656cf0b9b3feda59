"""How well past nights would have been forecast."""

from collections.abc import Iterator

from restart_dask.analysis.backtest import Backtest
from restart_dask.model.units import format_duration
from restart_dask.views import figures
from restart_dask.views.document import Chart, Document, InReport, Table
from restart_dask.views.words import counted

_NAMES = {
    "forecast": "This forecast",
    "critical_path": "Critical path on mean run times",
    "last_60": "The last 60 end times",
    "last_10": "The last 10 end times",
}


def document(backtest: Backtest) -> Document:
    trials, coverage = backtest.trials, backtest.marks().coverage
    nights = counted(len(trials), "night")
    return Document(
        answer=f"The 90% interval held the end on {coverage:.0%} of {nights}.",
        remarks=[
            f"From {trials[0].date} to {trials[-1].date}, each forecast from earlier nights only."
        ],
        parts=[InReport(lambda: _charts(backtest)), _methods(backtest), _calibration(backtest)],
        notes=backtest.notes,
        question="Backtest of the forecast",
    )


def _methods(backtest: Backtest) -> Table:
    rows = [
        [name, "-" if key == "critical_path" else f"{coverage:.0%}", format_duration(loss)]
        for key, name in _NAMES.items()
        for coverage, loss in [backtest.marks(key)]
    ]
    return Table(
        "Beside simpler forecasts", ["Method", "Inside 90%", "Loss (less is better)"], rows
    )


def _calibration(backtest: Backtest) -> Table:
    rows = [
        [f"P{level * 100:.0f}", f"{backtest.calibration[level]:.0%}"]
        for level in (0.05, 0.2, 0.5, 0.8, 0.95)
    ]
    return Table("Calibration", ["Forecast end", "Nights ended by then"], rows)


def _charts(backtest: Backtest) -> Iterator[Chart]:
    nights = figures.calibration.forecast_nights(backtest)
    yield Chart("Night by night", "Each end beside its forecast.", nights)
    caption = "Above the dashed line the forecast was too late, and below it too early."
    yield Chart("Chances against outcomes", caption, figures.calibration.calibration(backtest))
