"""Plans tried on fixed nights, with the timeline's kernel. The typical night is one such night."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from restart_dask.ifwhat.actions import HOST, Action, Plan, factors_of, new_roots
from restart_dask.ifwhat.question import is_deadline
from restart_dask.ifwhat.score import Misses, Score, lateness
from restart_dask.model.graph import Edges, Flags, Floats, Graph
from restart_dask.model.overlay import Host
from restart_dask.schedule.problem import Problem, Times
from restart_dask.schedule.queues import NO_SLOTS
from restart_dask.schedule.slas import SlaConstraint


@dataclass(frozen=True, eq=False)
class ScenarioSet:
    """Nights, as ``[node, night]``, and the targets that a plan has to meet on enough of them."""

    timeline: Problem
    targets: tuple[SlaConstraint, ...]
    release: Floats
    lag: Floats
    runtime: Floats
    restarted: dict[Action, Floats] = field(default_factory=dict)
    """The run times that each restart policy gives its job."""
    misses: Misses = 0
    joint: bool = False

    @classmethod
    def typical(cls, timeline: Problem, targets: Iterable[SlaConstraint]) -> "ScenarioSet":
        release, lag, runtime = timeline.release, timeline.lag, timeline.runtime
        return cls(timeline, tuple(targets), release[:, None], lag[:, None], runtime[:, None])

    @property
    def nights(self) -> int:
        return int(self.runtime.shape[1])

    @property
    def monotone(self) -> bool:
        """Whether a faster job or an earlier start can never make a target later."""
        return not self.timeline.queues and all(map(is_deadline, self.targets))

    @cached_property
    def plain(self) -> bool:
        """Whether lateness passes only along dependencies, to a last end or to one job."""
        simple = (each.kind == "end_by" or len(each.nodes) <= 1 for each in self.targets)
        return not self.timeline.queues and all(simple)

    def on(self, nights: NDArray[np.integer]) -> "ScenarioSet":
        """Only some nights. As many misses are allowed, so the others count as on time."""
        release, lag, runtime = (
            table.take(nights, axis=1) for table in (self.release, self.lag, self.runtime)
        )
        restarted = {offer: row[nights] for offer, row in self.restarted.items()}
        return replace(self, release=release, lag=lag, runtime=runtime, restarted=restarted)

    def unqueued(self) -> "ScenarioSet":
        return replace(self, timeline=replace(self.timeline, slots=NO_SLOTS))

    def meets(self, plan: Plan) -> bool:
        return self.run(plan).met

    def run(self, plan: Plan) -> "Run":
        runtime = self.runtime.copy()
        for offer in plan:
            if offer.limits:
                runtime[offer.node] = self.restarted[offer]
        for node, factor in factors_of(plan).items():
            runtime[node] *= factor
        return self._run(self._reshaped(plan), _released(self.release, plan, 0.0), runtime)

    def utmost(self, offers: Iterable[Action], dawn: float) -> "Run":
        """Each night with whichever offers suit it best, and no queues: no plan does better.

        Of the alarms of a process this can say nothing, so they count as met.
        """
        listed, runtime = list(offers), self.runtime.copy()
        for offer in listed:
            base = self.restarted[offer] if offer.limits else self.runtime[offer.node]
            if offer.factors:
                fastest = base * min(offer.factors.values())
                np.minimum(runtime[offer.node], fastest, out=runtime[offer.node])
            for node, factor in offer.speedups.items():
                np.minimum(runtime[node], self.runtime[node] * factor, out=runtime[node])
        one_each = {offer.group: offer for offer in sorted(listed, key=lambda each: each.shift)}
        release = _released(self.release, one_each.values(), dawn)
        graph = _dropping(self.timeline.graph, listed)
        run = self._run(replace(self.timeline, graph=graph, slots=NO_SLOTS), release, runtime)
        by_node = defaultdict(list)
        for offer in listed:
            by_node[offer.node].append(offer)
        for late, target in zip(run.late, self.targets, strict=True):
            if not is_deadline(target) and len(target.nodes) > 1:
                late[:] = -np.inf
            elif target.kind == "min_run":
                node = int(target.nodes[0])
                late[:] = target.limit - self._slowest(node, by_node[node] + by_node[HOST])
        return run

    def _slowest(self, node: int, offers: list[Action]) -> Floats:
        """Each night's longest run time of a node, under any of the offers or none."""
        factors = (
            x for each in offers for x in (*each.factors.values(), each.speedups.get(node, 1))
        )
        rows = [self.runtime[node], *(self.restarted[offer] for offer in offers if offer.limits)]
        return np.asarray(np.max(rows, axis=0) * max((1.0, *factors)))

    def _run(self, timeline: Problem, release: Floats, runtime: Floats) -> "Run":
        times = timeline.lanes(release, self.lag, runtime)
        late = lateness(self.targets, times)
        return Run(late, self.misses, self.joint, self, timeline, release, runtime, times)

    def _reshaped(self, plan: Plan) -> Problem:
        """The timeline with the plan's dependencies and slots."""
        timeline, hosts = self.timeline, dict[str, Host]()
        if (graph := _dropping(timeline.graph, plan)) is not timeline.graph:
            timeline = replace(timeline, graph=graph)
        if not self.timeline.queues:
            return timeline
        for offer in plan:
            if offer.node == HOST and offer.kind != "cpus":
                change = Host(**{offer.kind: getattr(offer.lever, offer.kind)})
                hosts[offer.name] = (
                    hosts[offer.name].merged(change) if offer.name in hosts else change
                )
        factors = factors_of(plan)
        if not (hosts or self._ranks_by_time or 0 in factors.values()):
            return timeline
        runtime = timeline.runtime.copy()
        runtime[list(factors)] *= list(factors.values())
        typical = replace(timeline, runtime=runtime, release=_released(timeline.release, plan, 0.0))
        return replace(typical, slots=typical.slots_with(hosts))

    @cached_property
    def _ranks_by_time(self) -> bool:
        return any(host.order == "critical" for host in self.timeline.night.batch.hosts.values())


@dataclass(frozen=True, eq=False)
class Run(Score):
    """How the nights of a trial go under one plan."""

    trial: ScenarioSet
    timeline: Problem
    release: Floats
    runtime: Floats
    times: Times


def _released(release: Floats, plan: Iterable[Action], opening: float) -> Floats:
    moving = [offer for offer in plan if offer.shift or offer.root_after]
    if moving:
        release = release.copy()
        release[new_roots(moving)] = opening
        for offer in moving:
            release[offer.node] -= offer.shift
    return release


def _dropping(graph: Graph, plan: Iterable[Action]) -> Graph:
    drops = [offer for offer in plan if offer.dropped >= 0]
    if not drops:
        return graph
    edges = graph.predecessors
    kept = np.ones(len(edges.nodes), np.bool_)
    for offer in drops:
        row = slice(edges.first[offer.node], edges.first[offer.node + 1])
        kept[row] &= edges.nodes[row] != offer.dropped
    return replace(graph, predecessors=only(edges, kept))


def only(edges: Edges, kept: Flags) -> Edges:
    return Edges(np.append(0, np.cumsum(kept)).astype(np.int32)[edges.first], edges.nodes[kept])
