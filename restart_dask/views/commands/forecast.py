"""When the batch ends, which SLAs are at risk, and what is critical."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from restart_dask.analysis.forecast import Forecast
from restart_dask.model.errors import some_of
from restart_dask.model.graph import Floats
from restart_dask.schedule.slas import ON_TIME_WITHIN
from restart_dask.views import figures
from restart_dask.views.charts.expected import Expected
from restart_dask.views.charts.schedule import Line, Look
from restart_dask.views.charts.slas import margin, promised
from restart_dask.views.colours import BLUE
from restart_dask.views.commands.shared import (
    graph_chart,
    job_table,
    night_chart,
    sla_chart,
    time_column,
)
from restart_dask.views.document import (
    MOST_ROWS,
    Chart,
    Document,
    InReport,
    ReportPart,
    Table,
)
from restart_dask.views.words import chance, clock_time, counted, roughly, when

_SOMETIMES = 0.05
"""The share of nights on which a job must be critical in order to be listed."""


def document(forecast: Forecast) -> Document:
    day, night = forecast.timeline.day, Expected(forecast)
    if not len(forecast.timeline.graph):
        return Document(answer=f"No job is scheduled on {day.date}.", notes=forecast.notes)
    typically = " on a typical night" if forecast.odds else ""
    return Document(
        answer=f"The batch of {day.date} ends at {when(day, forecast.end)}{typically}.",
        remarks=[*_state(forecast), *_spread(forecast), *verdict(forecast)],
        parts=[
            InReport(lambda: _charts(night)),
            _slas(forecast),
            _critical_path(forecast),
            *_often_critical(forecast),
            InReport(
                lambda: graph_chart(forecast.timeline.graph, forecast.critical_path, night.describe)
            ),
        ],
        notes=forecast.notes,
        question=f"Forecast for {day.date}",
        batch=forecast.timeline.night.batch.name,
    )


def verdict(forecast: Forecast) -> list[str]:
    promises, at_risk = len(forecast.timeline.promises), len(forecast.at_risk)
    if not promises:
        return []
    if forecast.odds is None:
        if at_risk:
            return [f"Broken: {at_risk:,} of {counted(promises, 'SLA')}."]
        if unrecorded := some_of(forecast.timeline.outlook.unrecorded, 3):
            return [f"No SLA is known to be broken, but no run of {unrecorded} is recorded."]
        return ["Every SLA is met."]
    return [
        f"Below {forecast.confidence * 100:g}%: {at_risk:,} of {counted(promises, 'SLA')}. "
        f"All are met on {chance(forecast.odds.outcome.all_met_chance)} of nights."
    ]


def _state(forecast: Forecast) -> list[str]:
    timeline, progress, lost = forecast.timeline, forecast.timeline.progress, forecast.lost
    if timeline.night.as_of is None:
        return [f"It did not complete: {some_of(lost)} never succeeded."] if lost else []
    return [
        f"As of {clock_time(timeline.day, timeline.now)}: {progress.ended.sum():,} finished and "
        f"{progress.running.sum():,} running, of {counted(len(timeline.graph.job_nodes), 'job')}."
    ]


def _spread(forecast: Forecast) -> list[str]:
    if forecast.odds is None:
        return []
    low, middle, high = (when(forecast.timeline.day, it) for it in forecast.end_quantiles.values())
    return [f"Half of nights end by {middle}, and 9 in 10 between {low} and {high}."]


def _slas(forecast: Forecast) -> Table:
    """Those at risk first, by priority; then the rest, the least sure first."""
    promises, chances, late_by = forecast.timeline.promises, forecast.chances, forecast.late_by
    priority = np.array([promise.priority or math.inf for promise in promises])
    is_safe = chances >= forecast.confidence
    order = np.lexsort((-late_by, chances, np.where(is_safe, 0, priority), is_safe))
    rows = [
        [
            promised(forecast.timeline.day, promises[it]),
            _margin_or_loss(forecast, late_by[it], chances[it]),
        ]
        + ([chance(chances[it])] if forecast.odds else [])
        for it in order
    ]
    return Table("SLAs", ["SLA", "Typical night", "Met"][: 3 if forecast.odds else 2], rows)


def _margin_or_loss(forecast: Forecast, late_by: float, met: float) -> str:
    is_lost = forecast.odds is None and not met and late_by <= ON_TIME_WITHIN
    return "needs a lost job" if is_lost else margin(late_by)


def _critical_path(forecast: Forecast) -> Table:
    """A long path is shown by its longest jobs, in their order."""
    day, (start, end) = forecast.timeline.day, forecast.times
    has_slas = bool(forecast.timeline.promises)
    path = np.array([forecast.timeline.graph.node[name] for name in forecast.critical_path])
    shown = path[np.sort(np.argsort(start[path] - end[path], kind="stable")[:MOST_ROWS])]
    rows = [
        [
            forecast.timeline.graph.names[node],
            when(day, start[node]),
            when(day, end[node]),
            roughly(end[node] - start[node]),
            *([_sla_slack(forecast.slack.to_sla[node])] if has_slas else []),
            *([f"{forecast.odds.criticality[node]:.0%}"] if forecast.odds else []),
        ]
        for node in shown.tolist()
    ]
    some = f": the {len(shown)} longest of {len(path):,} jobs" if len(shown) < len(path) else ""
    headers = (
        ["Job", "Start", "End", "Takes"]
        + ["SLA slack"] * has_slas
        + ["Critical"] * bool(forecast.odds)
    )
    return Table(f"Critical path{some}", headers, rows)


def _often_critical(forecast: Forecast) -> Iterator[Table]:
    if forecast.odds is None:
        return
    names, share = forecast.timeline.graph.names, forecast.odds.criticality
    on_path = set(forecast.critical_path)
    often = sorted(
        np.flatnonzero(share >= _SOMETIMES), key=lambda node: (-share[node], names[node])
    )
    slack = forecast.slack
    rows = [
        [
            names[node],
            roughly(slack.to_end[node]),
            _sla_slack(slack.to_sla[node]),
            f"{share[node]:.0%}",
        ]
        for node in often
        if names[node] and names[node] not in on_path
    ]
    yield Table("Critical on other nights", ["Job", "Slack", "SLA slack", "Critical"], rows, most=5)


def _sla_slack(seconds: float) -> str:
    return "" if math.isinf(seconds) else roughly(seconds)


def _charts(night: Expected) -> Iterator[ReportPart]:
    forecast = night.forecast
    yield night_chart(night.schedule())
    yield from sla_chart(night.slas, forecast.confidence if forecast.odds else None)
    if (odds := forecast.odds) and odds.outcome.unfinished_chance < 1:
        p95 = forecast.end_quantiles[0.95]
        lines = [Line(p95, f"95% by {when(night.day, p95)}")]
        figure = figures.ends.end_distribution(
            night.day, {Look("End", BLUE): odds.outcome.end}, lines
        )
        nights = counted(len(odds.outcome.end), "simulated night")
        yield Chart("When it ends", f"The end of the last job on {nights}.", figure)
    yield _jobs(night)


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
    columns["slack"] = column(forecast.slack.to_end, roughly)
    if forecast.timeline.promises:
        columns["SLA slack"] = column(forecast.slack.to_sla, _sla_slack)
    return job_table(night.jobs, night.spans, night.leading, columns)
