"""When the batch ends, which SLAs are at risk, and what is critical."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice

import numpy as np

from restart_dask.analysis.forecast import Forecast
from restart_dask.model.errors import some_of
from restart_dask.schedule.blocked import Blocked, Reason
from restart_dask.schedule.slas import ON_TIME_WITHIN
from restart_dask.views import figures
from restart_dask.views.charts.forecast import ForecastChart
from restart_dask.views.charts.rows import BarStyle, Line
from restart_dask.views.charts.slas import MOST_SLAS, margin, sla_label, sla_name
from restart_dask.views.colours import BLUE
from restart_dask.views.commands import shared
from restart_dask.views.document import MOST_ROWS, Chart, Document, InReport, ReportPart, Table
from restart_dask.views.words import chance, clock_time, counted, roughly, when

_SOMETIMES = 0.05
"""The share of nights on which a job must be critical in order to be listed."""
_OFTEN_UNFINISHED = 0.01
"""The share of nights that must never end for that to be said beside the answer."""

REASONS: dict[Reason, str] = {
    "failed": "failed and is not being retried",
    "hold": "is on hold",
    "timeout": "needs longer than its timeout",
}


def document(forecast: Forecast) -> Document:
    day, night = forecast.problem.day, cache(lambda: ForecastChart(forecast))
    asked = partial(Document, notes=forecast.notes, question=f"Forecast for {day.date}")
    if not forecast.batch.jobs:
        return asked(answer=f"No job is scheduled on {day.date}.", caveats=doubts(forecast))
    return asked(
        answer=ending(forecast, " on a typical night" if forecast.simulated else ""),
        caveats=warnings(forecast),
        remarks=[*_state(forecast), *_spread(forecast), *verdict(forecast)],
        parts=[
            blocked_jobs(forecast),
            InReport(lambda: _charts(night())),
            _slas(forecast),
            _critical_path(forecast),
            _often_critical(forecast),
            InReport(lambda: shared.graph_chart(night())),
        ],
    )


def ending(forecast: Forecast, rest: str, verb: str = "ends") -> str:
    """The answer's first sentence, with the `rest` after the time of the end."""
    day, end = forecast.problem.day, when(forecast.problem.day, forecast.end)
    if not forecast.blocked:
        return f"The batch of {day.date} {verb} at {end}{rest}."
    first, others = forecast.blocked[0], len(forecast.blocked) - 1
    more = f", and {counted(others, 'other job')} cannot end either" if others else ""
    return f"The batch of {day.date} is blocked: {first.job} {REASONS[first.reason]}{more}."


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
        names = some_of((sla_name(day, forecast.slas[at]) for at in first.slas), 2)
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


def _risk(forecast: Forecast, at: int) -> str:
    late_by, jobs = forecast.late_by[at], some_of(forecast.blame[at])
    state = (
        f"met on {chance(forecast.chances[at], forecast.nights_behind)} of nights"
        if forecast.simulated
        else margin(late_by)
    )
    why = "the longest on its path" if late_by > ON_TIME_WITHIN else "most often to blame"
    name = sla_name(forecast.problem.day, forecast.slas[at])
    return f"The worst SLA is {name}: {state}{f'; {why}: {jobs}' if jobs else ''}."


def blocked_jobs(forecast: Forecast) -> Table:
    """Empty where the headline has said it all."""
    rows = [
        [it.job, REASONS[it.reason], f"{len(it.slas):,}", _latest(forecast, it)]
        for it in forecast.blocked
    ]
    return Table("Blocked", ["Job", "Why", "SLAs", "Start by"], rows if len(rows) > 1 else [])


def verdict(forecast: Forecast) -> list[str]:
    slas, at_risk = counted(len(forecast.slas), "SLA"), len(forecast.at_risk)
    if not forecast.slas:
        return []
    if forecast.simulated and len(forecast.slas) == 1:
        met = chance(forecast.all_met_chance, forecast.nights_behind)
        return [] if at_risk else [f"The SLA is met on {met} of nights."]
    if forecast.simulated:
        return [
            f"Below {forecast.confidence * 100:g}%: {at_risk:,} of {slas}. "
            f"All are met on {chance(forecast.all_met_chance, forecast.nights_behind)} of nights."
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


def _spread(forecast: Forecast) -> Iterator[str]:
    if forecast.simulated is None:
        return
    low, middle, high = (when(forecast.problem.day, it) for it in forecast.end_quantiles.values())
    half = "If put right at once, half" if forecast.blocked else "Half"
    if low != high:
        yield f"{half} of nights end by {middle}, and 9 in 10 between {low} and {high}."
    if (never := forecast.simulated.outcome.unfinished_chance) >= _OFTEN_UNFINISHED:
        yield f"On {chance(never)} of nights a job fails for good, and the batch never ends."


def _slas(forecast: Forecast) -> Table:
    def row(at: int) -> tuple[str, str, str]:
        typical, met = (
            margin(forecast.late_by[at]),
            chance(forecast.chances[at], forecast.nights_behind),
        )
        if at in forecast.blocked_by:
            typical = f"blocked by {some_of((it.job for it in forecast.blocked_by[at]), 1)}"
            met = f"{chance(forecast.chances_if_rerun[at], forecast.nights_behind)} if rerun"
        elif forecast.problem.progress.ended[forecast.slas[at].nodes].all():
            met = "no" if forecast.late_by[at] > ON_TIME_WITHIN else "yes"
        label = sla_label(forecast.problem.day, forecast.slas[at])
        return label, typical, met if forecast.simulated else ""

    rows = [*map(row, forecast.worst_first)]
    is_charted = len(rows) <= MOST_SLAS and not forecast.blocked_by
    return Table("SLAs", ("SLA", "Typical night", "Met"), rows, is_charted=is_charted)


def node_rows(forecast: Forecast, nodes: Iterable[int], headers: Iterable[str]) -> list[list[str]]:
    """The rows of a table of job instances, with the columns that `headers` name."""
    day, (start, end), simulated = forecast.problem.day, forecast.times, forecast.simulated

    def slack(node: int, to_sla: bool) -> str:
        seconds = (forecast.slack.to_sla if to_sla else forecast.slack.to_end)[node]
        at_least = ">=" if forecast.slack.unproven[int(to_sla), node] else ""
        return "" if math.isinf(seconds) else at_least + roughly(seconds)

    cells: dict[str, Callable[[int], str]] = {
        "Job": lambda node: forecast.problem.instances.labels[node],
        "Start": lambda node: when(day, start[node]),
        "End": lambda node: when(day, end[node]),
        "Takes": lambda node: roughly(end[node] - start[node]),
        "Slack": lambda node: slack(node, False),
        "SLA slack": lambda node: slack(node, True),
        "Critical": lambda node: f"{simulated.criticality[node]:.0%}" if simulated else "",
    }
    return [[cells[header](node) for header in headers] for node in nodes]


def _critical_path(forecast: Forecast) -> Table:
    """What is left of it. A long path is shown by its longest jobs, in their order."""
    (start, end), path = forecast.times, np.array(forecast.critical_nodes, np.intp)
    has_ended, title = forecast.problem.progress.ended[path], "Critical path"
    if has_ended.any() and not has_ended.all():
        path, title = path[~has_ended], "The rest of the critical path"
    shown = path[np.sort(np.argsort(start[path] - end[path], kind="stable")[:MOST_ROWS])]
    some = f": the {len(shown)} longest of {len(path):,} jobs" if len(shown) < len(path) else ""
    headers = "Job", "Start", "End", "Takes", "SLA slack", "Critical"
    rows = node_rows(forecast, shown.tolist(), headers)
    return Table(title + some, headers, rows, is_charted=True)


def _often_critical(forecast: Forecast) -> Table:
    names = forecast.problem.instances.labels
    share = forecast.simulated.criticality if forecast.simulated else np.zeros(0)
    others = set(np.flatnonzero(share >= _SOMETIMES).tolist()) - set(forecast.critical_nodes)
    often = sorted((it for it in others if names[it]), key=lambda it: (-share[it], names[it]))
    headers = "Job", "Slack", "SLA slack", "Critical"
    return Table("Critical on other nights", headers, node_rows(forecast, often, headers), most=5)


def _charts(night: ForecastChart) -> Iterator[ReportPart]:
    forecast = night.forecast
    yield from shared.sla_chart(night.slas, forecast.confidence if forecast.simulated else None)
    yield shared.gantt_chart(night)
    if (simulated := forecast.simulated) and simulated.outcome.unfinished_chance < 1:
        ends, p95 = simulated.outcome.end, forecast.end_quantiles[0.95]
        lines = [Line(p95, "95% of nights end by here")]
        figure = figures.ends.end_distribution(night.day, {BarStyle("End", BLUE): ends}, lines)
        nights = counted(len(ends), "simulated night")
        yield Chart("When it ends", f"The end of the last job on {nights}.", figure)
    yield _jobs(night)


def _jobs(night: ForecastChart) -> Table:
    clock, states = cache(partial(when, night.day)), night.states
    columns: shared.Columns = {
        "status": lambda name: states.get(name, "waiting") if states else "",
        "start": shared.time_column(night, 0),
        "end": shared.time_column(night, 1),
        "end, P5 to P95": lambda name: " to ".join(map(clock, night.likely_end(name) or ())),
        "critical": lambda name: f"{it:.0%}" if (it := night.criticality(name)) >= 0.005 else "",
        "slack": partial(night.slack, to_sla=False),
        "SLA slack": partial(night.slack, to_sla=True),
    }
    caption = "Slack is how late a job may be without delaying the end of the batch"
    caption += ", and SLA slack without breaking an SLA" * bool(night.slas)
    return shared.job_table(night, columns, f"{caption}.")
