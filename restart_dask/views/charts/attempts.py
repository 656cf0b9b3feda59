"""The tries of a run, as bars."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import replace

from restart_dask.formats.attempts import Attempt
from restart_dask.model.clock import Day
from restart_dask.model.graph import Graph
from restart_dask.runner.plan import RunPlan
from restart_dask.views.charts.actual import TRY_STYLES
from restart_dask.views.charts.rows import Bar


def bars_of(attempts: Iterable[Attempt], opening: float = 0.0, now: float = 0.0) -> list[Bar]:
    """In seconds since `opening`. A try that is still live reaches `now`."""

    def end(attempt: Attempt) -> float:
        return max(now, attempt.start) if attempt.is_live and now else attempt.end or attempt.start

    return [Bar(it.start - opening, end(it) - opening, TRY_STYLES[it.status]) for it in attempts]


def graph_of(plan: RunPlan) -> Graph:
    """With each instance of a job under its own name, as a run has it."""
    return replace(plan.graph, names=tuple(step.job for step in plan.steps))


def on_the_clock(day: Day) -> Day:
    """A run has clock times even where its batch does not say when the day opens."""
    return replace(day, clock=replace(day.clock, opens=day.clock.opens or dt.time()))
