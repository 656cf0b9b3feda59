"""One night of a batch as arrays over the nodes of its graph."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.clock import Day
from restart_dask.model.graph import Flags, Floats, Graph
from restart_dask.model.notes import Note
from restart_dask.model.overlay import Host
from restart_dask.runtimes.medians import Medians
from restart_dask.schedule.kernel import Times, start_times
from restart_dask.schedule.pools import slots_for
from restart_dask.schedule.progress import Progress
from restart_dask.schedule.queues import NO_SLOTS, Queues, Slots
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint, promises_of

__all__ = ["ON_TIME_WITHIN", "Problem", "SlaConstraint", "Times"]


@dataclass(frozen=True, eq=False)
class Problem:
    """The typical night. A node starts `lag` after it is ready and released; gates take no time."""

    outlook: Medians
    progress: Progress
    graph: Graph
    """The night's graph, less the dependencies that events have settled."""
    release: Floats
    """Not before: a job's start time, else the opening for a root and -inf for any other node."""
    lag: Floats
    runtime: Floats
    waits_from: Floats
    """The `start` of an external job whose release is its input's arrival; else NaN."""
    promises: tuple[SlaConstraint, ...]
    slots: Slots = NO_SLOTS

    @classmethod
    def of(cls, night: BatchDay) -> "Problem":
        return cls.expecting(Medians.of(night))

    @classmethod
    def expecting(cls, outlook: Medians) -> "Problem":
        night, progress = outlook.night, Progress.of(outlook)
        graph = night.scheduled.graph
        own = np.where(np.diff(graph.predecessors.first) == 0, 0.0, -np.inf)
        own = np.fmax(own, outlook.start)
        for name, job in night.scheduled.jobs.items():
            if job.start is not None:
                own[graph.node[name]] = night.day.seconds(job.start)
        release, lag, runtime = progress.applied(outlook, own)
        waits_from = np.where(~np.isnan(outlook.arrival) & ~progress.begun, own, np.nan)
        unlimited = cls(
            outlook,
            progress,
            progress.rest_of(graph),
            release,
            lag,
            runtime,
            waits_from,
            promises_of(night),
        )
        return replace(unlimited, slots=unlimited.slots_with({}))

    def changed(self, night: BatchDay) -> "Problem":
        """A scenario of the same night, for which history need not be fitted again."""
        return self.expecting(Medians.of(night, self.outlook.past))

    @property
    def night(self) -> BatchDay:
        return self.outlook.night

    @property
    def day(self) -> Day:
        return self.night.day

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.outlook.notes + self.progress.notes

    @property
    def now(self) -> float:
        return self.progress.now

    @property
    def begun(self) -> Flags:
        return self.progress.begun

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(self.night.batch.hosts)

    @cached_property
    def queues(self) -> bool:
        """Whether any job may have to wait for a host."""
        return bool((self.slots.host >= 0).any())

    @cached_property
    def queueing(self) -> Queues:
        return Queues.of(self.graph, self.slots)

    def slots_with(self, changes: Mapping[str, Host]) -> Slots:
        """The slots if these keys of some hosts were replaced."""
        hosts = dict(self.night.batch.hosts)
        hosts |= {name: hosts.get(name, Host()).merged(host) for name, host in changes.items()}
        return slots_for(replace(self, slots=NO_SLOTS), hosts)

    def times(self) -> Times:
        start, end = self.lanes(self.release, self.lag, self.runtime)
        return Times(start[:, 0], end[:, 0])

    def lanes(self, release: Floats, lag: Floats, runtime: Floats) -> Times:
        """Times ``[node, lane]``. An argument that is the same in all lanes may be ``[node]``."""
        columns = [it[:, None] if it.ndim == 1 else it for it in (release, lag, runtime)]
        shape = np.broadcast_shapes(*(column.shape for column in columns))
        release, lag, runtime = (
            it if it.shape == shape else np.broadcast_to(it, shape) for it in columns
        )
        if self.queues:
            start = self.queueing.starts(release, lag, runtime)[0]
        else:
            arrays = (np.require(it, np.float64, ("C", "W")) for it in (release, lag, runtime))
            start = start_times(self.graph.predecessors, self.graph.waits_for_first, *arrays)
        end = start + runtime
        for node in np.flatnonzero(~np.isnan(self.waits_from)).tolist():
            before = end[self.graph.predecessors.of(node)]
            start[node] = before.max(axis=0, initial=self.waits_from[node])
        return Times(start, end)
