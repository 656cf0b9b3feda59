"""When the batch ends, which SLAs are at risk, and what is critical."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice

import numpy as np

from restart_dask.analysis.forecast import Forecast
from restart_dask.model.errors import some_of
from restart_dask.schedule.blocked import Blocked, Reason
from restart_dask.schedule.slas import ON_TIME_WITHIN
from restart_dask.views import figures
from restart_dask.views.charts.forecast import ForecastChart
from restart_dask.views.charts.gantt import BarStyle, Line
from restart_dask.views.charts.slas import MOST_SLAS, margin, sla_label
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

_REASONS: dict[Reason, str] = {
    "failed": "failed and is not being retried",
    "hold": "is on hold",
    "timeout": "needs longer than its timeout",
}


def document(forecast: Forecast) -> Document:
    day, night = forecast.problem.day, ForecastChart(forecast)
    if not forecast.batch.jobs:
        return Document(
            answer=f"No job is scheduled on {day.date}.",
            caveats=doubts(forecast),
            notes=forecast.notes,
            question=f"Forecast for {day.date}",
        )
    return Document(
        answer=ending(forecast, " on a typical night" if forecast.simulated else ""),
        caveats=warnings(forecast),
        remarks=[*_state(forecast), *_spread(forecast), *verdict(forecast)],
        parts=[
            blocked_jobs(forecast),
            InReport(lambda: _charts(night)),
            _slas(forecast),
            _critical_path(forecast),
            *_often_critical(forecast),
            InReport(lambda: graph_chart(forecast.batch.graph, forecast.critical_path, night.rows)),
        ],
        notes=forecast.notes,
        question=f"Forecast for {day.date}",
    )


def ending(forecast: Forecast, rest: str, verb: str = "ends") -> str:
    """The answer's first sentence, with the `rest` after the time of the end."""
    day, end = forecast.problem.day, when(forecast.problem.day, forecast.end)
    if not forecast.blocked:
        return f"The batch of {day.date} {verb} at {end}{rest}."
    first, others = forecast.blocked[0], len(forecast.blocked) - 1
    more = f", and {counted(others, 'other job')} cannot end either" if others else ""
    return f"The batch of {day.date} is blocked: {first.job} {_REASONS[first.reason]}{more}."


def warnings(forecast: Forecast) -> list[str]:
    """What is blocked, the worst of the other SLAs at risk, and the model's own doubts."""
    worst = (at for at in forecast.worst_first[: len(forecast.at_risk)] if at in forecast.blame)
    return [
        *_blockage(forecast),
        *(_risk(forecast, at) for at in islice(worst, 1)),
        *doubts(forecast),
    ]


def doubts(forecast: Forecast) -> list[str]:
    return [forecast.fidelity.caveat] if forecast.fidelity and forecast.fidelity.caveat else []


def _blockage(forecast: Forecast) -> Iterator[str]:
    if not forecast.blocked:
        return
    day, first = forecast.problem.day, forecast.blocked[0]
    if first.slas:
        names = some_of((_named(forecast, at) for at in first.slas), 2)
        yield f"That blocks {names}."
    elif forecast.slas:
        yield "No SLA depends on that."
    if first.reason == "failed" and forecast.problem.now == -math.inf:
        return  # A night that is replayed is over.
    act = "A rerun must start" if first.reason == "failed" else "It must be released"
    if first.rerun_by is not None and first.rerun_by >= forecast.problem.now:
        yield f"{act} by {_latest(forecast, first)}, at typical run times."
    elif first.rerun_by is not None:
        yield f"At typical run times it had to start by {_latest(forecast, first)}, which is past."
    condition = "Without the timeout" if first.reason == "timeout" else "If put right at once"
    yield f"{condition}, the batch ends at {when(day, forecast.end)}."


def _latest(forecast: Forecast, job: Blocked) -> str:
    """Rounded down, unlike an end."""
    if job.rerun_by is None:
        return ""
    is_short = forecast.end - job.rerun_by < 600
    return clock_time(
        forecast.problem.day, job.rerun_by // 1 if is_short else job.rerun_by // 60 * 60
    )


def _named(forecast: Forecast, at: int) -> str:
    """``risk (end by Tue 05:30)``."""
    name, _, limit = sla_label(forecast.problem.day, forecast.slas[at]).rpartition(": ")
    return f"{name} ({limit})"


def _risk(forecast: Forecast, at: int) -> str:
    late_by, jobs = forecast.late_by[at], some_of(forecast.blame[at])
    state = (
        f"met on {chance(forecast.chances[at])} of nights"
        if forecast.simulated
        else margin(late_by)
    )
    why = "the longest on its path" if late_by > ON_TIME_WITHIN else "most often to blame"
    return f"The worst SLA is {_named(forecast, at)}: {state}{f'; {why}: {jobs}' if jobs else ''}."


def blocked_jobs(forecast: Forecast) -> Table:
    """Empty where the headline has said it all."""
    rows = [
        [it.job, _REASONS[it.reason], f"{len(it.slas):,}", _latest(forecast, it)]
        for it in forecast.blocked
    ]
    return Table("Blocked", ["Job", "Why", "SLAs", "Start by"], rows if len(rows) > 1 else [])


def verdict(forecast: Forecast) -> list[str]:
    slas, at_risk = counted(len(forecast.slas), "SLA"), len(forecast.at_risk)
    if not forecast.slas:
        return []
    if forecast.simulated:
        return [
            f"Below {forecast.confidence * 100:g}%: {at_risk:,} of {slas}. "
            f"All are met on {chance(forecast.all_met_chance)} of nights."
        ]
    if at_risk:
        return [f"Broken{' or blocked' * bool(forecast.blocked_by)}: {at_risk:,} of {slas}."]
    if unrecorded := some_of(forecast.unrecorded, 3):
        return [f"No SLA is known to be broken, but no run of {unrecorded} is recorded."]
    return ["Every SLA is met."]


def _state(forecast: Forecast) -> list[str]:
    problem, progress = forecast.problem, forecast.problem.progress
    if problem.now == -math.inf:
        return []
    failed = f", {progress.given_up.sum():,} failed" if progress.given_up.any() else ""
    return [
        f"As of {clock_time(problem.day, problem.now)}: {progress.ended.sum():,} finished{failed} "
        f"and {(progress.running & ~progress.given_up).sum():,} running, "
        f"of {counted(len(problem.graph.job_nodes), 'job')}."
    ]


def _spread(forecast: Forecast) -> list[str]:
    if forecast.simulated is None:
        return []
    low, middle, high = (when(forecast.problem.day, it) for it in forecast.end_quantiles.values())
    half = "If put right at once, half" if forecast.blocked else "Half"
    return [f"{half} of nights end by {middle}, and 9 in 10 between {low} and {high}."]


def _slas(forecast: Forecast) -> Table:
    def cells(at: int) -> list[str]:
        if at in forecast.blocked_by:
            jobs = some_of((it.job for it in forecast.blocked_by[at]), 1)
            return [f"blocked by {jobs}", f"{chance(forecast.chances_if_rerun[at])} if rerun"]
        return [margin(forecast.late_by[at]), chance(forecast.chances[at])]

    headers = ["SLA", "Typical night", "Met"][: 3 if forecast.simulated else 2]
    rows = [
        [sla_label(forecast.problem.day, forecast.slas[at]), *cells(at)][: len(headers)]
        for at in forecast.worst_first
    ]
    is_charted = len(rows) <= MOST_SLAS and not forecast.blocked_by
    return Table("SLAs", headers, rows, is_charted=is_charted)


def _critical_path(forecast: Forecast) -> Table:
    """A long path is shown by its longest jobs, in their order."""
    day, (start, end) = forecast.problem.day, forecast.times
    has_slas = bool(forecast.slas)
    path = np.array(forecast.critical_nodes, np.intp)
    shown = path[np.sort(np.argsort(start[path] - end[path], kind="stable")[:MOST_ROWS])]
    rows = [
        [
            forecast.problem.instances.labels[node],
            when(day, start[node]),
            when(day, end[node]),
            roughly(end[node] - start[node]),
            *([_slack(forecast, node, to_sla=True)] if has_slas else []),
            *([f"{forecast.simulated.criticality[node]:.0%}"] if forecast.simulated else []),
        ]
        for node in shown.tolist()
    ]
    some = f": the {len(shown)} longest of {len(path):,} jobs" if len(shown) < len(path) else ""
    headers = (
        ["Job", "Start", "End", "Takes"]
        + ["SLA slack"] * has_slas
        + ["Critical"] * bool(forecast.simulated)
    )
    return Table(f"Critical path{some}", headers, rows, is_charted=True)


def _often_critical(forecast: Forecast) -> Iterator[Table]:
    if forecast.simulated is None:
        return
    names, share = forecast.problem.instances.labels, forecast.simulated.criticality
    on_path = {names[node] for node in forecast.critical_nodes}
    often = sorted(
        np.flatnonzero(share >= _SOMETIMES).tolist(), key=lambda node: (-share[node], names[node])
    )
    rows = [
        [
            names[node],
            _slack(forecast, node, to_sla=False),
            _slack(forecast, node, to_sla=True),
            f"{share[node]:.0%}",
        ]
        for node in often
        if names[node] and names[node] not in on_path
    ]
    yield Table("Critical on other nights", ["Job", "Slack", "SLA slack", "Critical"], rows, most=5)


def _slack(forecast: Forecast, node: int, *, to_sla: bool) -> str:
    seconds = (forecast.slack.to_sla if to_sla else forecast.slack.to_end)[node]
    at_least = ">=" if forecast.slack.unproven[int(to_sla), node] else ""
    return "" if math.isinf(seconds) else at_least + roughly(seconds)


def _charts(night: ForecastChart) -> Iterator[ReportPart]:
    forecast = night.forecast
    yield from sla_chart(night.slas, forecast.confidence if forecast.simulated else None)
    yield night_chart(night.gantt())
    if (simulated := forecast.simulated) and simulated.outcome.unfinished_chance < 1:
        p95 = forecast.end_quantiles[0.95]
        lines = [Line(p95, "95% of nights end by here")]
        figure = figures.ends.end_distribution(
            night.day, {BarStyle("End", BLUE): simulated.outcome.end}, lines
        )
        nights = counted(len(simulated.outcome.end), "simulated night")
        yield Chart("When it ends", f"The end of the last job on {nights}.", figure)
    yield _jobs(night)


def _jobs(night: ForecastChart) -> Table:
    forecast, clock = night.forecast, cache(partial(when, night.day))
    columns: dict[str, Callable[[str], str]] = {}
    if night.states:
        columns["status"] = lambda name: night.states.get(name, "waiting")
    columns["start"] = time_column(night.day, night.spans, 0)
    columns["end"] = time_column(night.day, night.spans, 1)
    if forecast.simulated:
        columns["end, P5 to P95"] = lambda name: " to ".join(
            map(clock, night.likely_end(name) or ())
        )
        columns["critical"] = lambda name: (
            f"{it:.0%}" if (it := night.criticality(name)) >= 0.005 else ""
        )
    columns["slack"] = partial(night.slack, to_sla=False)
    caption = "Slack is how late a job may be without delaying the end of the batch"
    if forecast.slas:
        columns["SLA slack"] = partial(night.slack, to_sla=True)
        caption += ", and SLA slack without breaking an SLA"
    return job_table(
        night.jobs, forecast.batch.graph, night.spans, night.leading, columns, f"{caption}."
    )
