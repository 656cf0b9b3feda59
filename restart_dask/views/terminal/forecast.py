import math

import numpy as np
from rich.console import Group, RenderableType

from restart_dask.analysis.forecast import Forecast
from restart_dask.model.clock import Day
from restart_dask.model.errors import some_of
from restart_dask.model.units import format_duration
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint
from restart_dask.views.terminal.layout import MOST_ROWS, answer, line, table
from restart_dask.views.words import chance, clock_time, counted

_SOMETIMES = 0.05


def render(forecast: Forecast) -> RenderableType:
    day = forecast.timeline.day
    if not len(forecast.timeline.graph):
        return answer(f"No job is scheduled on {day.date}.")
    typically = " on a typical night" if forecast.odds else ""
    return Group(
        answer(f"The batch of {day.date} ends at {when(day, forecast.end)}{typically}."),
        *map(line, [*_state(forecast), *_spread(forecast), *verdict(forecast)]),
        _slas(forecast),
        _critical_path(forecast),
        _often_critical(forecast),
    )


def when(day: Day, seconds: float) -> str:
    """To the minute, once seconds no longer matter."""
    is_late = abs(seconds) > (600 if day.clock.opens else 7200)
    return clock_time(day, math.ceil(seconds / 60 - 1e-6) * 60 if is_late else seconds)


def promised(day: Day, promise: SlaConstraint) -> str:
    """``risk: end by Tue 05:30``."""
    is_time = promise.kind.endswith("_by")
    limit = clock_time(day, promise.limit) if is_time else format_duration(promise.limit)
    return f"{promise.name}: {promise.kind.replace('_', ' ')} {limit}"


def margin(late_by: float) -> str:
    if late_by > ON_TIME_WITHIN:
        return f"broken by {format_duration(late_by)}"
    return f"{format_duration(max(-late_by, 0))} to spare"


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


def _slas(forecast: Forecast) -> RenderableType:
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
    return table("SLAs", ["SLA", "Typical night", "Met"][: 3 if forecast.odds else 2], rows)


def _margin_or_loss(forecast: Forecast, late_by: float, met: float) -> str:
    is_lost = forecast.odds is None and not met and late_by <= ON_TIME_WITHIN
    return "needs a lost job" if is_lost else margin(late_by)


def _critical_path(forecast: Forecast) -> RenderableType:
    """A long path is shown by its longest jobs, in their order."""
    day, (start, end) = forecast.timeline.day, forecast.times
    path = np.array([forecast.timeline.graph.node[name] for name in forecast.critical_path])
    shown = path[np.sort(np.argsort(start[path] - end[path], kind="stable")[:MOST_ROWS])]
    rows = [
        [
            forecast.timeline.graph.names[node],
            when(day, start[node]),
            when(day, end[node]),
            format_duration(end[node] - start[node]),
            *([f"{forecast.odds.criticality[node]:.0%}"] if forecast.odds else []),
        ]
        for node in shown.tolist()
    ]
    some = f": the {len(shown)} longest of {len(path):,} jobs" if len(shown) < len(path) else ""
    headers = ["Job", "Start", "End", "Takes", "Critical"][: len(rows[0])]
    return table(f"Critical path{some}", headers, rows)


def _often_critical(forecast: Forecast) -> RenderableType:
    if forecast.odds is None:
        return Group()
    names, share = forecast.timeline.graph.names, forecast.odds.criticality
    on_path = set(forecast.critical_path)
    often = sorted(
        np.flatnonzero(share >= _SOMETIMES), key=lambda node: (-share[node], names[node])
    )
    rows = [
        [names[node], format_duration(forecast.slack.to_end[node]), f"{share[node]:.0%}"]
        for node in often
        if names[node] and names[node] not in on_path
    ]
    return table("Critical on other nights", ["Job", "Slack", "Critical"], rows, most=5)
