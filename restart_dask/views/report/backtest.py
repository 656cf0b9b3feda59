from collections.abc import Iterator, Sequence

from restart_dask.analysis.backtest import METHODS, Backtest
from restart_dask.model.units import format_duration
from restart_dask.views.figures.calibration import calibration, forecast_nights
from restart_dask.views.report.parts import Chart, Part, Table, Tile, Tiles


def parts(backtest: Backtest, tables: Sequence[Table]) -> Iterator[Part]:
    coverage, loss = backtest.marks()
    rival = format_duration(min(backtest.marks(method).loss for method in METHODS[1:]))
    yield Tiles(
        [
            Tile("Nights forecast", f"{len(backtest.trials):,}"),
            Tile("Inside P5 to P95", f"{coverage:.0%}", "90% would be perfect"),
            Tile("Pinball loss", format_duration(loss), f"the best simpler forecast has {rival}"),
        ]
    )
    yield Chart("Night by night", "Each end beside its forecast.", forecast_nights(backtest))
    caption = "Above the dashed line the forecast was too late, and below it too early."
    yield Chart("Chances against outcomes", caption, calibration(backtest))
    yield from tables
