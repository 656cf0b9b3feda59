"""How well past nights would have been forecast."""

from collections.abc import Iterator, Sequence

from restart_dask.analysis.backtest import METHODS, Backtest, JudgedNight, Marks
from restart_dask.model.units import format_duration
from restart_dask.views import figures
from restart_dask.views.document import Chart, Document, InReport, Table
from restart_dask.views.words import NEVER, counted

_NAMES = {
    "forecast": "This forecast",
    "conformal": "Adaptive conformal, on past ends",
    "weighted": "Past ends, the latest weighing most",
    "last_60": "The last 60 end times",
    "last_10": "The last 10 end times",
    "critical_path": "Critical path on mean run times",
}


_DURATIONS_ONLY = (
    "The history has only durations, so these ends hold no queueing or scheduler lag: "
    "real nights may have ended much later."
)


def document(backtest: Backtest) -> Document:
    trials, marks = backtest.trials, backtest.marks()
    nights = counted(len(trials), "night")
    tables = [_methods("Beside simpler forecasts", trials), _calibration(backtest)]
    if backtest.halfway:
        title = f"Forecasts made halfway through {counted(len(backtest.halfway), 'night')}"
        tables.append(_methods(title, backtest.halfway))
    return Document(
        answer=f"The 90% interval held the end on {marks.coverage:.0%} of {nights}.",
        caveats=[_DURATIONS_ONLY] * backtest.durations_only,
        remarks=[
            f"From {trials[0].date} to {trials[-1].date}, each forecast from earlier nights only."
        ],
        parts=[InReport(lambda: _charts(backtest)), *tables],
        notes=backtest.notes,
        question="Backtest of the forecast",
    )


def _methods(title: str, nights: Sequence[JudgedNight]) -> Table:
    rows = []
    for method in filter(nights[0].quantiles.__contains__, METHODS):
        marks = Marks.of(nights, method)
        shares = [f"{it:.0%}" for it in (marks.coverage, marks.past_p95, marks.past_p99)]
        shares = ["-"] * 3 if method == "critical_path" else shares
        loss = format_duration(marks.loss) if marks.loss < NEVER / len(nights) else "infinite"
        rows.append([_NAMES[method], *shares, loss])
    return Table(title, ["Method", "Inside 90%", "Past P95", "Past P99", "Loss"], rows)


def _calibration(backtest: Backtest) -> Table:
    rows = [
        [f"P{level * 100:.0f}", f"{backtest.calibration[level]:.0%}"]
        for level in (0.05, 0.2, 0.5, 0.8, 0.95, 0.99)
    ]
    return Table("Calibration", ["Forecast end", "Nights ended by then"], rows)


def _charts(backtest: Backtest) -> Iterator[Chart]:
    nights = figures.calibration.forecast_nights(backtest)
    yield Chart("Night by night", "Each end beside its forecast.", nights)
    caption = "Above the dashed line the forecast was too late, and below it too early."
    yield Chart("Chances against outcomes", caption, figures.calibration.calibration(backtest))
