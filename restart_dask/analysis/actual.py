"""A past night as it really went: each job's tries, and what it was waiting for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from restart_dask.analysis.breaches import Kept, slas_kept
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import some_of
from restart_dask.model.graph import Floats, Graph
from restart_dask.model.history import History, Status, Try
from restart_dask.model.notes import Note
from restart_dask.schedule.problem import Problem

__all__ = ["CLOCK_SKEW", "Actual", "Attempt", "Ending", "Kept", "actual_night", "in_ticks"]

CLOCK_SKEW = 2.0
"""Seconds by which a job may seem to start before its predecessor ends."""


class Attempt(NamedTuple):
    """One try, in seconds since the day opened. A running one has no end."""

    start: float
    end: float
    status: Status


class Ending(NamedTuple):
    """A job, up to one of its tries."""

    node: int
    tries: list[Attempt]

    @property
    def end(self) -> float:
        return self.tries[-1].end


@dataclass(frozen=True)
class Actual:
    graph: Graph
    tries: dict[int, list[Attempt]]
    """By node, in order."""

    def ending(self, node: int, by: float = math.inf) -> Ending | None:
        """The node's tries up to the last that had ended by a time."""
        tries = self.tries.get(node, [])
        ended = [at for at, attempt in enumerate(tries) if attempt.end <= by]
        return Ending(node, tries[: ended[-1] + 1]) if ended else None

    def last(self, nodes: Iterable[int]) -> Ending | None:
        """The one that ended last. Of jobs that end together, one that waited for the others."""
        endings = list(filter(None, map(self.ending, nodes)))
        latest = max((each.end for each in endings), default=0.0)
        tied = [each for each in endings if each.end == latest]
        causes = {cause.node for cause in map(self.cause, tied) if cause}
        return self._latest(each for each in tied if each.node not in causes)

    def critical_path(self) -> tuple[str, ...]:
        """Back from the last end, through the job that set each one off."""
        names, ending = [], self.last(self.tries)
        while ending:
            names.append(self.graph.names[ending.node])
            ending = self.cause(ending)
        return tuple(reversed(names))

    def slas(self, night: BatchDay) -> tuple[Kept, ...]:
        """Every SLA that these tries settle, met or not."""
        opening = night.day.opening
        history = History.of(
            Try(self.graph.names[node], opening + start, opening + end, status, night.date)
            for node, own in self.tries.items()
            for start, end, status in own
        )
        return slas_kept(replace(night, history=history))

    def cause(self, ending: Ending) -> Ending | None:
        """The job whose end let this one start, seen through gates and jobs without a record."""
        by = ending.tries[0].start + CLOCK_SKEW
        unrecorded: set[int] = set()
        pending = [ending.node]
        while pending:
            befores = set(self._befores(pending.pop())) - unrecorded
            fresh = [before for before in befores if before not in self.tries]
            unrecorded.update(fresh)
            pending += fresh
        met: dict[int, Ending | None] = {}
        for node in sorted([*unrecorded, ending.node]):
            ways = [met[it] if it in met else self.ending(it, by) for it in self._befores(node)]
            is_race = self.graph.waits_for_first[node]
            met[node] = self._first(ways) if is_race else self._latest(filter(None, ways))
        return met[ending.node]

    def _befores(self, node: int) -> list[int]:
        return [int(before) for before in self.graph.predecessors.of(node)]

    def _latest(self, endings: Iterable[Ending]) -> Ending | None:
        return min(endings, key=lambda it: (-it.end, self.graph.names[it.node]), default=None)

    def _first(self, endings: Iterable[Ending | None]) -> Ending | None:
        return min(
            filter(None, endings),
            key=lambda it: (
                it.tries[-1].status != Status.SUCCESS,
                it.end,
                self.graph.names[it.node],
            ),
            default=None,
        )


def in_ticks(seconds: Floats | float) -> Floats:
    """Rounded to about a microsecond in binary, so that sums in floating point are exact."""
    return np.asarray(np.round(seconds * 2.0**20) / 2.0**20)


def actual_night(night: BatchDay, tonight: History) -> tuple[Actual, list[Note]]:
    graph, notes = night.scheduled.graph, []
    nodes = [graph.node[tonight.job_names[job]] for job in tonight.job.tolist()]
    start, end = tonight.start - night.day.opening, tonight.end - night.day.opening
    if np.isnan(start).any():
        text = "history lacks start times, so jobs are taken to have started as soon as they could"
        notes.append(Note("assumed", text))
        clock = Problem.of(replace(night, replay=True)).times().start.copy()
        for row in np.flatnonzero(np.isnan(start)):
            start[row], end[row] = clock[nodes[row]], clock[nodes[row]] + tonight.runtime[row]
            clock[nodes[row]] = np.fmax(start[row], end[row])
    columns = [in_ticks(each).tolist() for each in (start, end)]
    tries: dict[int, list[Attempt]] = {}
    for node, began, ended, status in zip(nodes, *columns, tonight.status.tolist(), strict=True):
        tries.setdefault(node, []).append(Attempt(began, ended, Status(status)))
    for own in tries.values():
        # A try whose end went unrecorded was over by the time that the next one started.
        for at in range(len(own) - 1):
            if math.isnan(own[at].end):
                own[at] = own[at]._replace(end=own[at + 1].start)
    actual, absent = Actual(graph, tries), []
    for node, name in enumerate(graph.names):
        if name and node not in tries:
            job = night.scheduled.jobs[name]
            if 0 in (job.runtime, job.set_runtime):
                _pass_milestone(actual, node, night.day.seconds(job.start) if job.start else None)
            else:
                absent.append(name)
    if absent:
        text = f"no run of {some_of(absent, 3)} is recorded that night: the others are compared"
        notes.append(Note("skipped", text, jobs=tuple(absent)))
    return actual, notes


def _pass_milestone(actual: Actual, node: int, release: float | None) -> None:
    """A job that takes no time leaves no record, but its start time can hold others back."""
    cause = actual.cause(Ending(node, [Attempt(math.inf, math.inf, Status.SUCCESS)]))
    times = [*([cause.end] if cause else []), *([] if release is None else [release])]
    if times:
        moment = float(in_ticks(max(times)))
        actual.tries[node] = [Attempt(moment, moment, Status.SUCCESS)]
