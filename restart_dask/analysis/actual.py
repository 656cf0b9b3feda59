"""A past night as it really went: each job's tries, and what it was waiting for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import some_of
from restart_dask.model.graph import Floats, Graph
from restart_dask.model.history import History, Status
from restart_dask.model.notes import Note
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.schedule.build import build_problem
from restart_dask.schedule.critical_path import PathWalker
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.recorded import nodes_of_tries

CLOCK_SKEW = 2.0
"""Seconds by which a job may seem to start before its predecessor ends."""


class TrySpan(NamedTuple):
    """One try, in seconds since the day opened. A running one has no end."""

    start: float
    end: float
    status: Status


class Ending(NamedTuple):
    """A job, up to one of its tries."""

    node: int
    tries: list[TrySpan]

    @property
    def end(self) -> float:
        return self.tries[-1].end


@dataclass(frozen=True)
class Actual:
    graph: Graph
    tries: dict[int, list[TrySpan]]
    """By node, in order."""

    def ending(self, node: int) -> Ending | None:
        """The node's tries up to the last that ended."""
        tries = self.tries.get(node, [])
        ended = [at for at, it in enumerate(tries) if not math.isnan(it.end)]
        return Ending(node, tries[: ended[-1] + 1]) if ended else None

    def last(self, nodes: Iterable[int]) -> Ending | None:
        """The one that ended last. Of jobs that end together, one that waited for the others."""
        end = self.walker.end.copy()
        for ending in filter(None, map(self.ending, self.tries)):
            end[ending.node] = ending.end
        node = replace(self.walker, end=end).last(list(nodes))
        return None if node is None else self.ending(node)

    def cause(self, node: int) -> Ending | None:
        """The job whose end let this one start, seen through gates and jobs without a record."""
        cause = self.walker.cause(node)
        return None if cause is None else self._releasing(cause)

    def critical_path(self) -> tuple[str, ...]:
        """Back from the last end, through the job that set each one off."""
        last = self.last(self.tries)
        path = self.walker.path_to(last.node) if last else []
        return tuple(dict.fromkeys(self.graph.names[node] for node in path))

    @cached_property
    def walker(self) -> PathWalker:
        size = len(self.graph)
        end, ready_by, failed = (
            np.full(size, np.nan),
            np.full(size, np.inf),
            np.zeros(size, np.bool_),
        )
        for node, tries in self.tries.items():
            ending, ready_by[node] = self._releasing(node), tries[0].start + CLOCK_SKEW
            end[node] = ending.end if ending else np.inf
            failed[node] = not ending or ending.tries[-1].status != Status.SUCCESS
        return PathWalker(self.graph, end, ready_by, np.full(size, -np.inf), failed=failed)

    def _releasing(self, node: int) -> Ending | None:
        """Its tries up to the first success, after which its successors could start."""
        tries = self.tries[node]
        successes = [at for at, it in enumerate(tries) if it.status == Status.SUCCESS]
        return Ending(node, tries[: successes[0] + 1]) if successes else self.ending(node)


def in_ticks(seconds: Floats | float) -> Floats:
    """Rounded to about a microsecond in binary, so that sums in floating point are exact."""
    return np.asarray(np.round(seconds * 2.0**20) / 2.0**20)


def actual_night(
    day: BatchDay, model: RuntimeModel, typical: Problem, tonight: History
) -> tuple[Actual, list[Note]]:
    """Over the nodes of the `typical` night."""
    instances, graph, notes = typical.instances, typical.instances.graph, []
    nodes = nodes_of_tries(tonight, instances).tolist()
    start, end = tonight.start - day.clock.opening, tonight.end - day.clock.opening
    if np.isnan(start).any():
        text = "history lacks start times, so jobs are taken to have started as soon as they could"
        notes.append(Note("assumed", text))
        replay = build_problem(replace(day, replay=True), model)
        clock, replayed = np.zeros(len(graph)), nodes_of_tries(tonight, replay.instances)
        clock[nodes] = replay.times().start[replayed]
        for row in np.flatnonzero(np.isnan(start)):
            start[row], end[row] = clock[nodes[row]], clock[nodes[row]] + tonight.runtime[row]
            clock[nodes[row]] = np.fmax(start[row], end[row])
    columns = [in_ticks(each).tolist() for each in (start, end)]
    tries: dict[int, list[TrySpan]] = {}
    for node, began, ended, status in zip(nodes, *columns, tonight.status.tolist(), strict=True):
        tries.setdefault(node, []).append(TrySpan(began, ended, Status(status)))
    for own in tries.values():
        # A try whose end went unrecorded was over by the time that the next one started.
        for at in range(len(own) - 1):
            if math.isnan(own[at].end):
                own[at] = own[at]._replace(end=own[at + 1].start)
    absent: dict[str, None] = {}
    for node in np.flatnonzero(graph.is_job & ~typical.branches.skipped).tolist():
        job = day.scheduled.jobs[graph.names[node]]
        if node not in tries and 0 not in (job.runtime, job.set_runtime):
            absent[graph.names[node]] = None
    if absent:
        text = f"no run of {some_of([*absent], 3)} is recorded that night: the others are compared"
        notes.append(Note("skipped", text, jobs=tuple(absent)))
    last_run = np.full(len(instances.jobs) + 1, -1)
    np.maximum.at(last_run, instances.job[nodes], instances.run[nodes])
    later = (
        np.isfinite(instances.due)
        & (last_run[instances.job] >= 0)
        & (instances.run > last_run[instances.job])
    )
    if cut_short := [*dict.fromkeys(graph.names[node] for node in np.flatnonzero(later))]:
        text = (
            f"the night is incomplete: the later runs of {some_of(cut_short, 3)} are not recorded"
        )
        notes.append(Note("skipped", text, jobs=tuple(cut_short)))
    _pass_milestones(day, typical, tries)
    return Actual(graph, tries), notes


def _pass_milestones(day: BatchDay, typical: Problem, tries: dict[int, list[TrySpan]]) -> None:
    """A job that takes no time leaves no record, but its start time can hold others back."""
    graph = typical.instances.graph
    walker = Actual(graph, tries).walker
    for node in np.flatnonzero(graph.is_job & ~typical.branches.skipped).tolist():
        job = day.scheduled.jobs[graph.names[node]]
        if node not in tries and 0 in (job.runtime, job.set_runtime):
            times = [walker.end[it] for it in walker.awaited(node) if walker.end[it] < math.inf]
            if times := times + [typical.instances.not_before[node]] * bool(job.start):
                walker.end[node] = moment = float(in_ticks(max(times)))
                tries[node] = [TrySpan(moment, moment, Status.SUCCESS)]
