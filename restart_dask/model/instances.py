"""A batch day expanded into job instances: one for each copy of each run of each job.

Forecasts and `run` both take their graph from here, so they follow the same rules. Nothing here
needs a run time.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from restart_dask.model.batch import Batch, once_a_batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.dependencies import AnyOf, Dependency, members, names_in
from restart_dask.model.errors import InputError
from restart_dask.model.graph import Edges, Flags, Floats, Graph, Indices
from restart_dask.model.job import ROUNDING, Branch, Job
from restart_dask.model.overlay import MOST_JOBS, Host

MOST_INSTANCES = MOST_JOBS

SHORTEST_CYCLE = 60.0
"""Seconds. However short its pause, a job repeats at most this often on average."""


JobKey = str | Callable[[Job], float]
"""A key of a job, or a named function of one."""


class Needs(NamedTuple):
    """The slots that each node holds while it runs."""

    hosts: Edges
    """Places in `Instances.hosts`."""
    amounts: Floats
    """For each edge."""


@dataclass(frozen=True, eq=False)
class Instances:
    """Arrays over the nodes of `graph`, whose `names` are job names and so may repeat."""

    graph: Graph
    jobs: tuple[str, ...]
    """The scheduled jobs, in the order of the file."""
    processes: tuple[str | None, ...]
    """For each of `jobs`."""
    hosts: Mapping[str, Host]
    job: Indices
    """A place in `jobs`, or -1 at a gate."""
    run: Indices
    """Which of the job's runs it belongs to, from 0."""
    not_before: Floats
    """Its start time; without one, the opening if it waits for nothing, and else -inf."""
    due: Floats
    """When its run is due by the clock, or inf if that depends on run times."""
    pause: Floats
    """Under `repeat.every`: how long it rests once all that it waits for has ended."""
    until: Floats
    """If its pause would end later than this, neither it nor the runs that follow it take place."""
    priority: Floats
    needs: Needs
    last_end: Indices
    """For each of `jobs`, the node that ends with the last copy of its last run."""

    @classmethod
    def of(cls, day: BatchDay, runs: Mapping[str, int] | None = None) -> "Instances":
        """`runs` counts those of the jobs with `repeat.every`: by default, all that may fit."""
        seconds = frozenset((it, day.clock.seconds(it)) for it in _start_times(day.scheduled))
        # Counts of runs differ from night to night, and would fill the memory if all were kept.
        expanded = _expanded if runs else once_a_batch(_expanded)
        return expanded(day.scheduled, seconds, frozenset((runs or {}).items()))

    @classmethod
    def as_recorded(cls, day: BatchDay) -> "Instances":
        """Of a past night: a job with `repeat.every` has as many runs as it had then."""
        runs = {name: 1 for name, job in day.scheduled.jobs.items() if job.repeat}
        if runs:
            tries = day.tonight
            for job, instance in zip(tries.job.tolist(), tries.instance.tolist(), strict=True):
                if (name := tries.job_names[job]) in runs:
                    runs[name] = max(runs[name], -(-instance // day.scheduled.jobs[name].copies))
        return cls.of(day, runs)

    @cached_property
    def by_job(self) -> Edges:
        """The nodes of each of `jobs`, by run and then by copy."""
        nodes = self.graph.job_nodes
        first = np.searchsorted(self.job[nodes], np.arange(len(self.jobs) + 1))
        return Edges(first.astype(np.int32), nodes)

    @cached_property
    def by_process(self) -> dict[str, Indices]:
        """The nodes of each process, in the order of the file."""
        place = {name: at for at, name in enumerate(dict.fromkeys(self.processes))}
        nodes = self.graph.job_nodes
        process = np.array([place[name] for name in self.processes], np.intp)[self.job[nodes]]
        members = np.split(nodes[np.argsort(process, kind="stable")], np.bincount(process).cumsum())
        return {name: own for name, own in zip(place, members, strict=False) if name}

    def by_node(self, batch: Batch, key: JobKey) -> Floats:
        """A number of each node's job in the scheduled batch, and 0 for None or a gate."""
        return _column(batch, key)[self.job]

    def nodes_of(self, name: str) -> Indices:
        return self.by_job.of(self.job[self.graph.node[name]])

    @cached_property
    def number(self) -> Indices:
        """Which of its job's instances each node is, from 1, as in `Try.instance`."""
        first, nodes = self.by_job
        number = np.zeros(len(self.graph), np.int32)
        number[nodes] = np.arange(len(nodes)) - first[self.job[nodes]] + 1
        return number

    @cached_property
    def is_one_of_several(self) -> Flags:
        return np.append(np.diff(self.by_job.first) > 1, False)[self.job]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """``load#2`` for one of several instances, and else the job's name."""
        labels = list(self.graph.names)
        for node in np.flatnonzero(self.is_one_of_several).tolist():
            labels[node] += f"#{self.number[node]}"
        return tuple(labels)

    def rank(self, urgency: Floats | None = None) -> Indices:
        """Who gets a free slot, from 0: by priority, least `urgency`, run, and file order."""
        place = np.zeros(len(self.graph))
        place[self.graph.job_nodes] = np.arange(len(self.graph.job_nodes))
        order = np.lexsort(
            (place, self.run, place * 0 if urgency is None else urgency, -self.priority)
        )
        return np.argsort(order).astype(np.int32)


class _Run(NamedTuple):
    job: int
    run: int
    not_before: float
    due: float
    pause: float = 0.0
    until: float = math.inf


_GATE = _Run(-1, 0, -math.inf, -math.inf)


@once_a_batch
def _start_times(batch: Batch) -> set[str]:
    repeats = ((*it.repeat.at, it.repeat.until) for it in batch.jobs.values() if it.repeat)
    return set(filter(None, chain((it.start for it in batch.jobs.values()), *repeats)))


def _expanded(
    batch: Batch, times: frozenset[tuple[str, float]], runs: frozenset[tuple[str, int]]
) -> Instances:
    """A date matters only by the seconds that its start `times` stand for."""
    jobs, seconds = list(batch.jobs.values()), dict(times)
    first_start = [seconds[it.start] if it.start else -math.inf if it.after else 0.0 for it in jobs]
    rows = np.tile(np.array(_GATE), (len(jobs), 1))
    if any(job.repeat or job.copies > 1 or job.branch for job in jobs):
        expansion = _Expansion(batch, seconds, first_start, dict(runs))
        graph, rows, last_end = expansion.graph, np.array(expansion.rows), expansion.last_end
    else:
        graph, last_end = batch.graph, batch.graph.job_nodes
        rows[:, 0], rows[:, 2], rows[:, 3] = np.arange(len(jobs)), first_start, first_start
    table = np.tile(np.array(_GATE), (len(graph), 1))
    table[graph.job_nodes] = rows
    index, run, not_before, due, pause, until = table.T.copy()
    job = index.astype(np.int32)
    return Instances(
        graph,
        tuple(batch.jobs),
        tuple(each.process for each in jobs),
        batch.hosts,
        job,
        run.astype(np.int32),
        not_before,
        due,
        pause,
        until,
        np.array([*(each.queue_priority for each in jobs), 0.0])[job],
        _needs(jobs, batch.hosts, job),
        last_end,
    )


@once_a_batch
def _column(batch: Batch, key: JobKey) -> Floats:
    of_job = attrgetter(key) if isinstance(key, str) else key
    return np.array([*(of_job(job) or 0 for job in batch.jobs.values()), 0], np.float64)


def _needs(jobs: Sequence[Job], hosts: Mapping[str, Host], job: Indices) -> Needs:
    """A host that is not declared has no limit, and is left out."""
    place = {name: at for at, name in enumerate(hosts)}
    held = [
        (index, place[host], amount)
        for index, each in enumerate(jobs if hosts else ())
        for host, amount in each.needs.items()
        if host in place
    ]
    index, host, amounts = (np.array(it) for it in zip(*held, (len(jobs), 0, 0.0), strict=True))
    first = np.searchsorted(index, np.arange(len(jobs) + 1))
    counts = np.append(np.diff(first), 0)[job]
    starts = np.append(0, np.cumsum(counts))
    edges = np.arange(starts[-1]) + np.repeat(first[job] - starts[:-1], counts)
    return Needs(Edges(starts.astype(np.int32), host[edges].astype(np.int32)), amounts[edges])


class _Expansion:
    """Numbers the instances in the order of the file, and then the gates between them."""

    def __init__(
        self,
        batch: Batch,
        seconds: Mapping[str, float],
        first_start: list[float],
        counts: Mapping[str, int],
    ) -> None:
        self.jobs, self.seconds = batch.jobs, seconds
        index = {name: at for at, name in enumerate(self.jobs)}
        self.runs: dict[str, list[_Run]] = {}
        self.due: dict[str, list[float]] = {}
        self.inherited: dict[str, float] = {}
        """For a job that runs once: its start time, else the latest of such jobs before it."""
        sizes, total = dict.fromkeys(self.jobs, 0), 0
        for name in filter(None, batch.graph.names):
            job = self.jobs[name]
            first = _Run(index[name], 0, *[first_start[index[name]]] * 2)
            self.runs[name] = self._runs(job, first, counts.get(name))
            self.due[name] = [run.due for run in self.runs[name]]
            if job.repeat is None:
                before = (self.inherited.get(it, 0.0) for it in job.after if isinstance(it, str))
                self.inherited[name] = first.not_before if job.start else max(before, default=0.0)
            sizes[name] = len(self.runs[name]) * job.copies
            if (total := total + sizes[name]) > MOST_INSTANCES:
                cause = f"repeats and copies pass the limit of {MOST_INSTANCES:,} instances a night"
                raise InputError(cause, keys=("jobs", name))
        self.first = dict(zip(self.jobs, accumulate(sizes.values(), initial=0), strict=False))
        self.total = total
        self.gates: dict[tuple[bool, tuple[int, ...]], int] = {}
        self.ends: dict[tuple[str, int], int] = {}
        self.rows: list[_Run] = []
        names, waits = [], []
        for name, job in self.jobs.items():
            for run in self.runs[name]:
                self.rows += [run] * job.copies
                names += [name] * job.copies
                waits += [list(dict.fromkeys(self._waits(name, run)))] * job.copies
        last_ends = [self._end(name, len(self.runs[name]) - 1) for name in self.jobs]
        waits += [list(inputs) for _, inputs in self.gates]
        self.graph, node_of = Graph.in_order(names, waits, [is_any for is_any, _ in self.gates])
        self.last_end = node_of[last_ends]

    def _runs(self, job: Job, first: _Run, count: int | None) -> list[_Run]:
        repeat = job.repeat
        if repeat is None:
            return [first]
        if repeat.with_predecessors:
            dues = max((self.due[it] for it in names_in(job.after)), key=len, default=[first.due])
            return [
                first._replace(run=run, due=max(due, first.due)) for run, due in enumerate(dues)
            ]
        if repeat.every is None or repeat.until is None:
            times = sorted({first.due, *(self.seconds[it] for it in repeat.at)})
            return [_Run(first.job, run, time, time) for run, time in enumerate(times)]
        until = self.seconds[repeat.until]
        window = until - (first.not_before if job.start else 0)
        count = count or min(int(window // max(repeat.every, SHORTEST_CYCLE)) + 1, MOST_INSTANCES)
        later = first._replace(due=math.inf, pause=repeat.every, until=until)
        return [first, *(later._replace(run=run) for run in range(1, count))]

    def _waits(self, name: str, run: _Run) -> Iterator[int]:
        job, repeat = self.jobs[name], self.jobs[name].repeat
        timed = run._replace(not_before=self.inherited.get(name, run.not_before))
        for dependency in job.after:
            yield self._met(dependency, job, timed)
        if repeat and (at_once := repeat.max_runs or (0 if repeat.overlap else 1)):
            for other in (name, *repeat.after):
                if run.run >= at_once:
                    yield self._end(other, run.run - at_once)

    def _met(self, dependency: Dependency, job: Job, run: _Run) -> int:
        """The node that ends when a dependency of one run is met."""
        if isinstance(dependency, str):
            if job.repeat and job.repeat.with_predecessors:
                return self._end(dependency, run.run)
            due = bisect_right(self.due[dependency], run.not_before)
            return self._end(dependency, max(due - 1, 0))
        nodes = [self._met(member, job, run) for member in members(dependency)]
        if not isinstance(dependency, AnyOf):
            return self._gate(False, nodes)
        on_side: dict[Branch | None, list[int]] = {}
        for member, node in zip(dependency.any, nodes, strict=True):
            sides = {self.jobs[name].branch for name in names_in([member])}
            side = sides.pop() if len(sides) == 1 and job.branch not in sides else None
            on_side.setdefault(side, []).append(node)
        return self._first_not_skipped(on_side)

    def _first_not_skipped(self, on_side: dict[Branch | None, list[int]]) -> int:
        """The gate of an `any` group, which a skipped job must not open.

        A skipped job takes no time, so to wait for all sides of a choice is to wait for the one
        taken. Sides that may all be skipped count only where the group has no other member.
        """
        sure, unsure = on_side.pop(None, []), list[int]()
        for choice in dict.fromkeys(side.of for side in on_side if side):
            sides = [side for side in on_side if side and side.of == choice]
            taken = self._gate(False, [self._gate(True, on_side[side]) for side in sides])
            (sure if sum(side.chance for side in sides) > 1 - ROUNDING else unsure).append(taken)
        return self._gate(True, sure) if sure else self._gate(False, unsure)

    def _end(self, name: str, run: int) -> int:
        """The node that ends with the last copy of a run, or of the last run if there are fewer."""
        key = name, min(run, len(self.runs[name]) - 1)
        if key not in self.ends:
            copies = self.jobs[name].copies
            first = self.first[name] + key[1] * copies
            self.ends[key] = self._gate(False, range(first, first + copies))
        return self.ends[key]

    def _gate(self, is_any: bool, inputs: Sequence[int]) -> int:
        distinct = tuple(dict.fromkeys(inputs))
        if len(distinct) == 1:
            return distinct[0]
        return self.gates.setdefault((is_any, distinct), self.total + len(self.gates))
