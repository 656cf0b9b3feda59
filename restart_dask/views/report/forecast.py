import math
from collections.abc import Callable, Iterator, Sequence

from restart_dask.analysis.forecast import Forecast
from restart_dask.model.graph import Floats
from restart_dask.model.units import format_duration
from restart_dask.views.charts.expected import Expected
from restart_dask.views.charts.schedule import Line, Look
from restart_dask.views.colours import BLUE
from restart_dask.views.figures.ends import end_distribution
from restart_dask.views.report.parts import Chart, Part, Table, Tile, Tiles
from restart_dask.views.report.shared import (
    graph_chart,
    job_table,
    night_chart,
    sla_chart,
    time_column,
)
from restart_dask.views.terminal.forecast import when
from restart_dask.views.words import chance, counted


def parts(forecast: Forecast, tables: Sequence[Table]) -> Iterator[Part]:
    if not len(forecast.timeline.graph):
        return
    night = Expected(forecast)
    yield Tiles([*_tiles(forecast)])
    yield night_chart(night.schedule())
    yield from sla_chart(night.slas, forecast.confidence if forecast.odds else None)
    if (odds := forecast.odds) and odds.outcome.unfinished_chance < 1:
        p95 = forecast.end_quantiles[0.95]
        lines = [Line(p95, f"95% by {when(night.day, p95)}")]
        figure = end_distribution(night.day, {Look("End", BLUE): odds.outcome.end}, lines)
        nights = counted(len(odds.outcome.end), "simulated night")
        yield Chart("When it ends", f"The end of the last job on {nights}.", figure)
    yield _jobs(night)
    yield from tables
    yield from graph_chart(forecast.timeline.graph, forecast.critical_path, night.describe)


def _tiles(forecast: Forecast) -> Iterator[Tile]:
    day, odds, promises = forecast.timeline.day, forecast.odds, forecast.timeline.promises
    yield Tile("Typical end", when(day, forecast.end), f"batch of {day.date}")
    if odds:
        yield Tile("On a bad night", when(day, forecast.end_quantiles[0.95]), "1 in 20 ends later")
    if promises:
        count = len(forecast.at_risk)
        remark = f"all met on {chance(odds.outcome.all_met_chance)} of nights" if odds else ""
        title = "SLAs at risk" if odds else "SLAs broken"
        yield Tile(title, f"{count:,} of {len(promises):,}", remark, is_warning=count > 0)
    jobs = len(forecast.timeline.graph.job_nodes)
    yield Tile("Critical path", counted(len(forecast.critical_path), "job"), f"of {jobs:,} in all")


def _jobs(night: Expected) -> Table:
    forecast, node = night.forecast, night.forecast.timeline.graph.node

    def column(values: Floats, text: Callable[[float], str]) -> Callable[[str], str]:
        listed = values.tolist()
        return lambda name: text(listed[node[name]])

    columns = {
        "start": time_column(night.day, night.spans, 0),
        "end": time_column(night.day, night.spans, 1),
    }
    if odds := forecast.odds:
        columns["P95 end"] = column(odds.end_quantiles[:, -1], lambda it: when(night.day, it))
        columns["critical"] = column(
            odds.criticality, lambda it: f"{it:.0%}" if it >= 0.005 else ""
        )
    columns["slack"] = column(forecast.slack.to_end, format_duration)
    if forecast.timeline.promises:
        columns["to an SLA"] = column(
            forecast.slack.to_sla, lambda it: "" if math.isinf(it) else format_duration(it)
        )
    return job_table(night.jobs, night.spans, night.leading, columns)
