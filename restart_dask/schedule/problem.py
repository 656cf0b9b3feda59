"""One night of a batch as flat arrays over its job instances. `build.build_problem` makes it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from restart_dask.model.clock import Day
from restart_dask.model.graph import Flags, Floats, Graph, Indices
from restart_dask.model.instances import Instances
from restart_dask.model.notes import Note
from restart_dask.model.overlay import Host
from restart_dask.schedule.branches import Branches
from restart_dask.schedule.kernel import Draws, Times, backward_pass, forward_pass
from restart_dask.schedule.pools import slots_of
from restart_dask.schedule.progress import Progress
from restart_dask.schedule.queue_kernel import run_queues
from restart_dask.schedule.queues import NO_SLOTS, Queues, Slots
from restart_dask.schedule.slas import SlaConstraint

_READY_PASSES = 3
"""Under ``order: ready`` ranks and times depend on each other. Each pass settles more of both."""


@dataclass(frozen=True, eq=False)
class Problem:
    """The typical night. A node starts `lag` after it is ready and released; gates take no time."""

    day: Day
    instances: Instances
    progress: Progress
    branches: Branches
    graph: Graph
    """That of `instances`, less the dependencies that tonight's events have settled."""
    release: Floats
    """Not before: a job's start time, else the opening for a root and -inf for any other node."""
    lag: Floats
    runtime: Floats
    median: Floats
    """The run time of one try, also for a job that is skipped or has begun."""
    waits_from: Floats
    """NaN, but for an external job: it starts from this time, and ends at its `release`."""
    timeout: Floats
    """How long a try may take, or inf. The passes ignore it; simulated run times include it."""
    slas: tuple[SlaConstraint, ...]
    notes: tuple[Note, ...] = ()
    slots: Slots = NO_SLOTS

    @property
    def now(self) -> float:
        return self.progress.now

    @property
    def begun(self) -> Flags:
        return self.progress.begun

    @cached_property
    def queues(self) -> bool:
        """Whether any job may have to wait for a host."""
        return len(self.slots.amounts) > 0

    def with_hosts(self, changes: Mapping[str, Host]) -> "Problem":
        """With these keys of some hosts replaced, and ranks that follow the present run times."""
        hosts = {
            name: host.merged(changes[name]) if name in changes else host
            for name, host in self.instances.hosts.items()
        }
        takes_time = (self.runtime > 0) | ~np.isnan(self.waits_from) | self.branches.skipped
        orders = {host.order for host in hosts.values()}
        ranked = partial(
            slots_of,
            self.instances,
            hosts,
            self.day,
            to_run=takes_time & ~self.progress.ended,
            running=self.progress.running,
        )
        urgencies = {"critical": self._latest_starts()} if "critical" in orders else {}
        problem = replace(self, slots=ranked(urgencies=urgencies))
        for _ in range(_READY_PASSES if "ready" in orders and problem.queues else 0):
            urgencies["ready"] = problem.ready(problem.times()).round(6)
            problem = replace(self, slots=ranked(urgencies=urgencies))
        return problem

    def times(self) -> Times:
        return self.typical[0]

    @cached_property
    def typical(self) -> tuple[Times, Indices]:
        """The one lane of `lanes_and_blockers` that has the problem's own times."""
        (start, end), blocker = self.lanes_and_blockers(self.release, self.lag, self.runtime)
        return Times(start[:, 0], end[:, 0]), blocker[:, 0]

    def lanes(self, release: Floats, lag: Floats, runtime: Floats) -> Times:
        """Times ``[node, lane]``. An argument that is the same in all lanes may be ``[node]``."""
        return self.lanes_and_blockers(release, lag, runtime)[0]

    def lanes_and_blockers(
        self, release: Floats, lag: Floats, runtime: Floats, out: Times | None = None
    ) -> tuple[Times, Indices]:
        """Also the job whose slot each node waited for, or -1; without queues, no rows."""
        columns = [it[:, None] if it.ndim == 1 else it for it in (release, lag, runtime)]
        shape = np.broadcast_shapes(*(column.shape for column in columns))
        whole = (it if it.shape == shape else np.broadcast_to(it, shape) for it in columns)
        draws = Draws(*(np.require(it, np.float64, ("C", "W")) for it in whole))
        graph, times = self.graph, out or Times(np.empty(shape), np.empty(shape))
        blocker = np.empty((shape[0] * self.queues, shape[1]), np.int32)
        if self.queues:
            run_queues(self._queues, draws, times, blocker)
        else:
            forward_pass(graph.predecessors, graph.waits_for_first, self.waits_from, draws, times)
        return times, blocker

    def ready(self, times: Times) -> Floats:
        """When each node was ready and released, before any wait for a slot."""
        edges, is_race = self.graph.predecessors, self.graph.waits_for_first
        ready = np.empty_like(times.end)
        ready.T[:] = np.fmin(self.release, self.waits_from)
        if len(waiters := np.flatnonzero(np.diff(edges.first))):
            last = np.maximum.reduceat(times.end[edges.nodes], edges.first[waiters])
            ready[waiters] = np.maximum(ready[waiters], last)
        ready[is_race] = times.start[is_race]
        return ready

    @cached_property
    def _queues(self) -> Queues:
        return Queues.of(self.graph, self.waits_from, self.slots)

    def _latest_starts(self) -> Floats:
        """With unlimited slots, when each job must start so as to delay no SLA and not the end."""
        edges, length = self.graph.predecessors, self.lag + self.runtime
        latest = np.full(len(length), replace(self, slots=NO_SLOTS).times().last_end)
        for sla in self.slas:
            if sla.kind in ("start_by", "end_by"):
                to_run = self.runtime[sla.nodes] if sla.kind == "start_by" else 0
                latest[sla.nodes] = np.minimum(latest[sla.nodes], sla.limit + to_run)
        backward_pass(edges, np.ones(len(edges.nodes), np.bool_), length, latest)
        return np.asarray(latest - length).round(6)
