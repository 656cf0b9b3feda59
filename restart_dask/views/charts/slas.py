"""The SLAs of a night, the worst first."""

from collections.abc import Sequence
from typing import NamedTuple

from restart_dask.analysis.forecast import Forecast
from restart_dask.model.clock import Day
from restart_dask.model.errors import some_of
from restart_dask.model.units import format_duration
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint
from restart_dask.views.charts.rows import Row, SlaMark
from restart_dask.views.words import chance, clock_time, roughly

MOST_SLAS = 15


class SlaRow(NamedTuple):
    constraint: SlaConstraint
    text: str
    value: float
    """Its chance, or the seconds to spare."""
    at_risk: bool
    note: str
    facts: str
    before: "SlaRow | None" = None
    """The same SLA without a change."""


def sla_label(day: Day, sla: SlaConstraint) -> str:
    """``risk: end by Tue 05:30``."""
    limit = clock_time(day, sla.limit) if sla.kind.endswith("_by") else format_duration(sla.limit)
    return f"{sla.name}: {sla.kind.replace('_', ' ')} {limit}"


def sla_name(day: Day, sla: SlaConstraint) -> str:
    """For a sentence: ``risk (end by Tue 05:30)``."""
    return "{} ({})".format(*sla_label(day, sla).rsplit(": ", 1))


def margin(late_by: float) -> str:
    """How an SLA fares that is late by so many seconds."""
    if late_by < -UNFINISHED:
        return "skipped"
    if late_by > ON_TIME_WITHIN:
        return f"broken by {roughly(late_by)}"
    return f"{roughly(max(-late_by, 0))} to spare"


def forecast_slas(forecast: Forecast, *, as_chances: bool) -> list[SlaRow]:
    problem, rows, ended = forecast.problem, [], forecast.problem.progress.ended
    for at in forecast.worst_first:
        sla, met = problem.slas[at], float(forecast.chances[at])
        row = sla_row(problem.day, sla, float(forecast.late_by[at]))
        if at in forecast.blocked_by:
            jobs = some_of((it.job for it in forecast.blocked_by[at]), 1)
            after = (
                chance(forecast.chances_if_rerun[at], forecast.nights_behind)
                if forecast.simulated
                else row.note
            )
            facts = f"Blocked by {jobs}. If put right at once: {after}"
            row = row._replace(value=-UNFINISHED, note="blocked", facts=facts)
        elif forecast.simulated and not ended[sla.nodes].all():
            facts = (
                f"Met on {chance(met, forecast.nights_behind)} of nights. Typical night: {row.note}"
            )
            row = row._replace(note=chance(met, forecast.nights_behind), facts=facts)
        row = row._replace(at_risk=met < forecast.confidence)
        rows.append(row._replace(value=met) if as_chances else row)
    return rows


def sla_row(day: Day, constraint: SlaConstraint, late_by: float | None) -> SlaRow:
    """`late_by` is None where its jobs never ended."""
    late_by = UNFINISHED if late_by is None else late_by
    note = margin(late_by) if late_by < UNFINISHED else "never ends"
    to_spare = 0.0 if late_by < -UNFINISHED else -late_by
    return SlaRow(
        constraint, sla_label(day, constraint), to_spare, late_by > ON_TIME_WITHIN, note, note
    )


def with_slas(row: Row, slas: Sequence[SlaRow]) -> Row:
    """The row of a job or a process, with a mark at each of its deadlines."""
    marks = []
    for sla in slas:
        if sla.constraint.kind.endswith("_by"):
            marks.append(SlaMark(sla.constraint.limit, sla.at_risk))
        elif sla.constraint.kind == "max_run" and row.bars:
            start = min(bar.start for bar in row.bars if bar.style.top == row.bars[-1].style.top)
            marks.append(SlaMark(start + sla.constraint.limit, sla.at_risk))
    return row._replace(marks=marks).with_facts(*(f"{sla.text}. {sla.facts}" for sla in slas))
