"""The nights on which plans are tried, and the times that a plan gives on them.

Nights are drawn in blocks as they are needed, so memory does not grow with their number, and a
task needs only to know which nights are its own. The typical night is a set of one.

Where most nights are on time whatever the plan, they are *screened*: a block keeps only those that
some plan could make late, so that trying a plan costs a fraction of the simulation.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from restart_dask.ifwhat.levers.actions import Action, Aspect, NodeChange, Plan, Variant, changes_of
from restart_dask.ifwhat.targets import is_deadline, lateness
from restart_dask.model.graph import Edges, Flags, Floats, Graph, Indices
from restart_dask.model.overlay import Host
from restart_dask.schedule.kernel import Times, backward_pass
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import NO_SLOTS, Slots
from restart_dask.schedule.slas import SlaConstraint
from restart_dask.simulate.simulation import Simulation

BLOCK_CELLS = 400_000
"""Nodes times nights in a block, so that its tables stay in the processor's cache."""
KEPT_CELLS = 3_000_000
"""The same in the blocks that are kept to be used again: some 70 MB."""
QUEUE_WORK = 5
"""How many times longer a node takes to simulate where it may have to wait for slots."""
SCREENED_BLOCKS = 4
"""That are drawn to make one block of screened nights."""

# Once glibc has freed a chunk this large, it keeps smaller ones for reuse. Otherwise each block's
# tables go back to the system, and faulting them in again takes a quarter of a search.
np.empty(31 * 2**20, np.uint8)


class NightBlock(NamedTuple):
    """Some nights with no lever pulled, as ``[row, night]``."""

    release: Floats
    lag: Floats
    runtime: Floats
    variants: Floats
    """The run times of `ScenarioSet.variants`."""
    screened_out: int = 0
    """Further nights, which are on time under any plan."""

    def padded(self, late: Floats) -> Floats:
        """Lateness by night along the last axis, with that of the nights that were screened out."""
        return np.concatenate([late, np.zeros((*late.shape[:-1], self.screened_out))], axis=-1)


class Schedule(NamedTuple):
    """A block under a plan."""

    graph: Graph
    kept_edges: Flags
    release: Floats
    runtime: Floats
    times: Times
    blocker: Indices
    late: Floats
    """As `lateness` gives it."""


@dataclass(frozen=True, eq=False)
class ScenarioSet:
    """Only the `nodes` that the targets depend on are simulated, each in a *row* of the tables."""

    problem: Problem
    targets: tuple[SlaConstraint, ...]
    simulation: Simulation | None = None
    """None for the typical night."""
    actions: tuple[Action, ...] = ()
    """On simulated nights, all that a plan may hold."""
    screened: bool = False
    """For deadlines only. With queues it can be too hopeful, since a faster job may do harm."""
    _kept: dict[range, NightBlock] = field(default_factory=dict, init=False)
    _shapes: dict[Plan, tuple[Problem, Flags]] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[type["ScenarioSet"], tuple[Any, ...]]:
        return ScenarioSet, tuple(getattr(self, it.name) for it in fields(self) if it.init)

    @property
    def monotone(self) -> bool:
        """Whether a faster job or an earlier start can never make a target later."""
        return not self.part.queues and all(map(is_deadline, self.targets))

    @cached_property
    def plain(self) -> bool:
        """Whether lateness passes only along dependencies, to a last end or to one job."""
        simple = (it.kind == "end_by" or len(it.nodes) <= 1 for it in self.targets)
        sure = all(target.optional is None for target in self.targets)
        return not self.part.queues and sure and all(simple)

    @cached_property
    def nodes(self) -> Indices:
        if self.simulation is None:
            return np.arange(len(self.problem.graph), dtype=np.int32)
        return np.flatnonzero(upstream(self.problem, self.targets)).astype(np.int32)

    @property
    def work(self) -> int:
        """What one night costs to simulate, in nodes."""
        return max(len(self.nodes), 1) * (QUEUE_WORK if self.part.queues else 1)

    @cached_property
    def row(self) -> Indices:
        """Of each node, or -1."""
        row = np.full(len(self.problem.graph), -1, np.int32)
        row[self.nodes] = np.arange(len(self.nodes))
        return row

    @cached_property
    def edges(self) -> Indices:
        """The dependencies of the `nodes`, as places in the whole graph's predecessors."""
        return np.flatnonzero(self.row[self.problem.graph.predecessors.owners()] >= 0).astype("i4")

    @cached_property
    def part(self) -> Problem:
        return self._by_rows(self.problem)

    @cached_property
    def row_targets(self) -> list[SlaConstraint]:
        """By rows. On simulated nights a deadline keeps only the jobs that can be its last."""
        targets = map(self._last_jobs, self.targets) if self.simulation else self.targets
        return [target._replace(nodes=self.row[target.nodes]) for target in targets]

    @cached_property
    def variants(self) -> dict[Variant, int]:
        found = dict.fromkeys(each.variant for each in self._harmful if each.variant)
        return {variant: place for place, variant in enumerate(found)}

    def within(self, changes: Iterable[NodeChange]) -> Iterable[NodeChange]:
        return (each for each in changes if self.row[each.node] >= 0)

    def blocks(self, nights: range) -> list[range]:
        return _pieces(nights, self._lanes * (SCREENED_BLOCKS if self.screened else 1))

    def draw(self, nights: range, *, keep: bool = False) -> NightBlock:
        if (block := self._kept.get(nights)) is None:
            block = self._risky(nights) if self.screened else self._drawn(nights)
            if keep and sum(it.lag.size for it in (block, *self._kept.values())) <= KEPT_CELLS:
                self._kept[nights] = block
        return block

    def schedule(self, block: NightBlock, plan: Plan) -> Schedule:
        changes = [*self.within(changes_of(plan))]
        if (shape := self._shapes.get(plan)) is None:
            self._shapes.clear()
            shape = self._shapes[plan] = self._reshaped(plan, changes)
        release = self._released(block.release, shape[0], changes, opening=0.0)
        return self._scheduled(*shape, release, block.lag, self._runtimes(block, changes))

    def optimistic(self, block: NightBlock, actions: Iterable[Action]) -> Schedule:
        """Each night with whichever actions suit it best, and no queues: no plan does better.

        It says nothing of the alarms that a faster job can raise, so those count as met.
        """
        changes = [each for action in actions for each in self.within(action.changes)]
        runtime = self._runtimes(block, changes, np.minimum)
        whole, kept = self._dropping(changes)
        problem = self._by_rows(whole)
        # A job that keeps a dependency may start sooner than one that waits for the opening.
        release = self._released(block.release, problem, changes, opening=0.0)
        soonest = float(release[np.isfinite(release)].min(initial=0))
        soonest -= max((each.seconds for each in changes), default=0)
        release = self._released(block.release, problem, changes, opening=soonest)
        found = self._scheduled(replace(problem, slots=NO_SLOTS), kept, release, block.lag, runtime)
        for late, target in zip(found.late, self.targets, strict=True):
            if not (is_deadline(target) or (target.kind == "max_run" and target.is_alarm_of_a_job)):
                late[:] = -np.inf
        return found

    def runtime_under(self, change: NodeChange, block: NightBlock) -> Floats:
        if change.variant and self.simulation:
            return np.asarray(block.variants[self.variants[change.variant]])
        return np.asarray(block.runtime[self.row[change.node]] * change.factor)

    @property
    def _lanes(self) -> int:
        return int(2 ** max((BLOCK_CELLS // max(len(self.nodes), 128)).bit_length() - 1, 4))

    def _drawn(self, nights: range) -> NightBlock:
        if self.simulation is None:
            release, lag, runtime = self.problem.release, self.problem.lag, self.problem.runtime
            return NightBlock(release[:, None], lag[:, None], runtime[:, None], np.zeros((0, 1)))
        variants = np.empty((len(self.variants), len(nights)))
        for simulation, nodes, places in self._varied:
            variants[places] = simulation.draws(nights, nodes).runtime
        return NightBlock(*self.simulation.draws(nights, self.nodes), variants=variants)

    def _risky(self, nights: range) -> NightBlock:
        """The nights that are late if each job takes the worst that any action does to it."""
        parts = []
        for block in map(self._drawn, _pieces(nights, self._lanes)):
            release, runtime = block.release, self._runtimes(block, self._harmful, np.maximum)
            # A job that loses its last dependency waits for the opening instead.
            if freed := [self.row[each.node] for each in self._harmful if each.edge >= 0]:
                release = release.copy()
                release[freed] = release[freed].clip(0)
            late = lateness(self.row_targets, self.part.lanes(release, block.lag, runtime))
            risky = ~(late <= 0).all(axis=0)
            parts.append([table.compress(risky, axis=1) for table in block[:4]])
        release, lag, runtime, variants = map(np.hstack, zip(*parts, strict=True))
        return NightBlock(release, lag, runtime, variants, len(nights) - lag.shape[1])

    def _runtimes(
        self, block: NightBlock, changes: list[NodeChange], pick: np.ufunc | None = None
    ) -> Floats:
        """Of several for one node, each night has the one that `pick` picks, or else the last."""
        runtime = block.runtime.copy() if changes else block.runtime
        for change in changes:
            if change.aspect is Aspect.RUNTIME:
                row, changed = self.row[change.node], self.runtime_under(change, block)
                runtime[row] = pick(runtime[row], changed) if pick else changed
        return runtime

    def _scheduled(
        self, problem: Problem, kept: Flags, release: Floats, lag: Floats, runtime: Floats
    ) -> Schedule:
        times, blocker = problem.lanes_and_blockers(release, lag, runtime)
        late = lateness(self.row_targets, times)
        return Schedule(problem.graph, kept, release, runtime, times, blocker, late)

    def _by_rows(self, problem: Problem) -> Problem:
        """As far as `Problem.lanes` needs it."""
        nodes, graph, slots = self.nodes, problem.graph, problem.slots
        if len(nodes) == len(graph):
            return problem

        def own(edges: Edges) -> tuple[Edges, Flags]:
            first, others = edges.only(kept := self.row[edges.owners()] >= 0)
            return Edges(np.append(first[nodes], first[-1]), others), kept

        if problem.queues:
            needs, kept = own(slots.needs)
            rank, running = slots.rank[nodes], slots.running[nodes]
            slots = Slots(needs, slots.amounts[kept], rank, running, *slots[4:])
        (first, before), _ = own(graph.predecessors)
        edges = Edges(first, self.row[before])
        graph = Graph(("",) * len(nodes), edges, graph.waits_for_first[nodes], nodes[:0])
        return replace(problem, graph=graph, waits_from=problem.waits_from[nodes], slots=slots)

    def _dropping(self, changes: list[NodeChange]) -> tuple[Problem, Flags]:
        """The whole problem without the dropped dependencies, and which of `edges` are left."""
        kept = np.ones(len(self.problem.graph.predecessors.nodes), np.bool_)
        kept[[each.edge for each in changes if each.edge >= 0]] = False
        return replace(self.problem, graph=self.problem.graph.only(kept)), kept[self.edges]

    def _released(
        self, release: Floats, problem: Problem, changes: list[NodeChange], opening: float
    ) -> Floats:
        """A job that is left with no dependency and no start time starts at the `opening`."""
        shifts: dict[int, float] = {}
        for each in changes:
            if each.aspect in (Aspect.RELEASE, Aspect.DEPENDENCY):
                row = int(self.row[each.node])
                shifts[row] = max(shifts.get(row, 0.0), each.seconds)
        release = release.copy() if shifts else release
        for row, shift in shifts.items():
            if not len(problem.graph.predecessors.of(row)):
                release[row, np.isneginf(release[row])] = opening
            release[row] -= shift
        return release

    def _reshaped(self, plan: Plan, changes: list[NodeChange]) -> tuple[Problem, Flags]:
        """With the plan's dependencies and slots. Ranks in a queue follow the typical night."""
        whole, kept = self._dropping(changes)
        part = self.part if kept.all() else self._by_rows(whole)
        if not part.queues:
            return part, kept
        keys: dict[str, dict[str, Any]] = defaultdict(dict)
        for action in plan:
            if action.changes[0].aspect is Aspect.QUEUE:
                keys[action.name][action.kind] = action.value
        by_urgency = any(host.order != "file" for host in whole.instances.hosts.values())
        if not (keys or by_urgency or any(each.factor == 0 for each in changes)):
            return part, kept
        release, runtime = whole.release.copy(), whole.runtime.copy()
        release[self.nodes] = self._released(release[self.nodes, None], part, changes, 0.0)[:, 0]
        for each in changes:
            if each.aspect is Aspect.RUNTIME:
                runtime[each.node] = whole.runtime[each.node] * each.factor
        hosts = {name: Host(**own) for name, own in keys.items()}
        typical = replace(whole, runtime=runtime, release=release).with_hosts(hosts)
        return self._by_rows(typical), kept

    @cached_property
    def _harmful(self) -> list[NodeChange]:
        """The changes that may make a job later."""
        changes = self.within(each for action in self.actions for each in action.changes)
        return [each for each in changes if each.variant or each.factor > 1 or each.edge >= 0]

    def _last_jobs(self, target: SlaConstraint) -> SlaConstraint:
        if target.kind != "end_by" or target.optional is not None or len(target.nodes) == 1:
            return target
        edges = self.problem.graph.predecessors
        binds = np.isin(edges.owners(), target.nodes, kind="table")
        binds[[each.edge for it in self.actions for each in it.changes if each.edge >= 0]] = False
        return target._replace(nodes=np.setdiff1d(target.nodes, edges.nodes[binds]))

    @cached_property
    def _varied(self) -> list[tuple[Simulation, Indices, list[int]]]:
        """Simulations that draw all `variants` between them, each at most one of a node."""
        layers: dict[int, list[Variant]] = defaultdict(list)
        depth: dict[int, int] = defaultdict(int)
        for variant in self.variants:
            layers[depth[variant.node]].append(variant)
            depth[variant.node] += 1
        return [
            (
                self.simulation.varied(
                    {each.node: each.policy for each in layer if each.policy},
                    {each.node: each.scale for each in layer},
                ),
                np.array([each.node for each in layer], np.int32),
                [self.variants[each] for each in layer],
            )
            for layer in layers.values()
            if self.simulation
        ]


def upstream(problem: Problem, targets: Iterable[SlaConstraint]) -> Flags:
    """The nodes of some targets, and all that they wait for or may queue with."""
    edges, needs = problem.graph.predecessors, problem.slots.needs
    latest, holders = np.full(len(problem.graph), np.inf), needs.owners()
    hosts = problem.instances.hosts.values() if problem.queues else ()
    # An order by slack depends on the end of the whole batch.
    if any("critical" in (host.order, *(it.order for it in host.levers)) for host in hosts):
        latest[:] = 0
    for target in targets:
        latest[target.nodes] = 0
    while True:
        backward_pass(edges, np.ones(len(edges.nodes), np.bool_), np.zeros(len(latest)), latest)
        rivals = holders[np.isin(needs.nodes, needs.nodes[latest[holders] == 0], kind="table")]
        if not latest[rivals].any():
            return np.asarray(latest == 0)
        latest[rivals] = 0


def _pieces(nights: range, size: int) -> list[range]:
    return [nights[first : first + size] for first in range(0, len(nights), size)]
