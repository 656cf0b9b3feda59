"""A night, its actions and its targets as a network for the exact search.

Each node becomes two events, its being ready and its end. Arcs stand for start times, for
dependencies, for run times, and for deadlines, which lead to the sink with a negative length.
Each `NodeChange` of an action is a mode of one arc.

Every plan that meets the targets is on time in the network, so its optimum is a bound. The two
are the same problem unless slots are limited, a process has an alarm on its span, or a job that
loses all its dependencies could otherwise have started before the day opens.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from restart_dask.formats.files import collector_paused
from restart_dask.ifwhat.exact.network import PRIVATE, Modes, Network, Picks, Solution
from restart_dask.ifwhat.exact.passes import Arcs, earliest, remaining
from restart_dask.ifwhat.exact.tighten import efficient
from restart_dask.ifwhat.levers.actions import Action, Aspect, NodeChange, Plan
from restart_dask.ifwhat.targets import Targets, is_deadline, limits_a_span
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint

_Mode = tuple[int, float, float, Picks, int]


class Relaxation(NamedTuple):
    network: Network | None
    """None where no run time of some job satisfies its alarms."""
    actions: Sequence[Action]
    """The network's options."""

    def plan(self, solution: Solution) -> Plan:
        """Of several shared options of one group, the strongest does the work of all."""
        taken = sorted((self.actions[it] for it in solution.options), key=lambda it: it.strength)
        return frozenset({action.group: action for action in taken}.values())


@collector_paused()
def relaxed(
    problem: Problem,
    targets: Targets,
    actions_of: Callable[[Iterable[int]], Sequence[Action]],
    opening: Callable[[int], float],
) -> Relaxation:
    """Only the actions of jobs on a late path are asked for.

    `opening` gives 0 for a node, or how much sooner something that it waits for could end.
    """
    targets = [_certain(target, problem) for target in targets]
    skeleton, alarms = _Skeleton.of(problem, targets), _alarms(targets)
    # To satisfy an alarm a job may have to be slower, which makes more paths late.
    choices = _Choices(problem, skeleton, actions_of(alarms), alarms)
    if not all(runs := [choices.runs(node) for node in alarms]):
        return Relaxation(None, ())
    late = skeleton.late_arcs({rows[0][0]: max(row[1] for row in rows) for rows in runs})
    matters = late[skeleton.run] | late[skeleton.release]
    matters[problem.graph.predecessors.owners()[late[skeleton.wait]]] = matters[list(alarms)] = True
    nodes = np.flatnonzero(matters).tolist()
    choices = _Choices(problem, skeleton, actions_of(nodes), alarms)
    chosen = Modes.of([row for node in nodes for row in choices.modes(node, opening)])
    late[chosen.arc] = False
    fixed = np.flatnonzero(late).astype(np.int32)
    none = np.full(len(fixed), None), np.full(len(fixed), PRIVATE, np.int32)
    modes = Modes.stacked(
        Modes(fixed, skeleton.length[fixed], np.zeros(len(fixed)), *none), efficient(chosen)
    )
    modes = modes._replace(length=_on_a_grid(modes.length, skeleton.horizon))
    shared = set(modes.shared.tolist()) - {PRIVATE}
    shared_cost = {option: choices.actions[option].cost for option in shared}
    return Relaxation(Network.of(skeleton.arcs, modes, shared_cost), choices.actions)


def spans_as_deadlines(problem: Problem, targets: Targets) -> list[SlaConstraint]:
    """A process's `max_run` as an end by which it is due, if it starts no later than it does."""
    start = problem.times().start
    certain = [_certain(target, problem) for target in targets]
    return [
        target._replace(kind="end_by", limit=target.limit + float(start[target.nodes].min()))
        if limits_a_span(target) and target.kind == "max_run"
        else target
        for target in certain
    ]


def _certain(target: SlaConstraint, problem: Problem) -> SlaConstraint:
    """Without the jobs that are skipped, and the runs that take place only if they fit."""
    skipped = (
        False if target.optional is None else target.optional & (problem.runtime[target.nodes] == 0)
    )
    lapses = skipped | np.isposinf(problem.instances.due[target.nodes])
    return target._replace(nodes=target.nodes[~lapses], optional=None)


def _on_a_grid(length: Floats, horizon: float) -> Floats:
    """Rounded down in the last few bits, so that every later sum is exact in any order."""
    step = 2.0 ** (math.frexp(horizon)[1] - 50)
    return np.floor(length / step) * step


def _alarms(targets: Targets) -> dict[int, list[SlaConstraint]]:
    alarms = defaultdict(list)
    for target in targets:
        for node in () if is_deadline(target) or limits_a_span(target) else target.nodes.tolist():
            alarms[node].append(target)
    return dict(alarms)


@dataclass(frozen=True, eq=False)
class _Skeleton:
    """The arcs with no lever pulled, and which of them belongs to each node and each edge."""

    arcs: Arcs
    length: Floats
    release: Indices
    run: Indices
    wait: Indices

    @classmethod
    def of(cls, problem: Problem, targets: Targets) -> "_Skeleton":
        graph, nodes = problem.graph, len(problem.graph)
        ready, arrives = 1 + 2 * np.arange(nodes), ~np.isnan(problem.waits_from)
        by_start = [it for it in targets if it.kind == "start_by" and len(it.nodes)]
        by_end = [it for it in targets if it.kind == "end_by"]
        sink = 1 + 2 * nodes + len(by_start)
        edges = graph.predecessors
        not_before = np.where(arrives, problem.waits_from, problem.release)
        parts: list[tuple[ArrayLike, ArrayLike, ArrayLike]] = [
            (0, np.where(graph.waits_for_first, sink, ready), not_before),
            (ready, ready + 1, problem.lag + problem.runtime),
            (ready[edges.nodes] + 1, ready[edges.owners()], 0.0),
            (0, ready[arrives] + 1, problem.release[arrives]),
            *((ready[each.nodes] + 1, sink, -each.limit - ON_TIME_WITHIN) for each in by_end),
        ]
        for first_start, each in enumerate(by_start, 1 + 2 * nodes):
            parts.append((ready[each.nodes], first_start, problem.lag[each.nodes]))
            parts.append((np.array([first_start]), sink, -each.limit - ON_TIME_WITHIN))
        spread = [np.broadcast_arrays(*part) for part in parts]
        tail, head, length = (np.concatenate(column) for column in zip(*spread, strict=True))
        length[:nodes][graph.waits_for_first] = -np.inf
        takes_first = np.zeros(sink + 1, np.bool_)
        takes_first[ready], takes_first[1 + 2 * nodes : sink] = graph.waits_for_first, True
        order = np.argsort(head, kind="stable")
        place = np.empty(len(order), np.int32)
        place[order] = np.arange(len(order))
        arcs = Arcs(tail[order].astype(np.int32), head[order].astype(np.int32), takes_first)
        release, run, wait, _ = np.split(place, np.cumsum([nodes, nodes, len(edges.nodes)]))
        return cls(arcs, length[order], release, run, wait)

    @property
    def horizon(self) -> float:
        times = np.abs(earliest(self.arcs, self.length))
        return float(times[np.isfinite(times)].max())

    def late_arcs(self, slower: dict[int, float]) -> Flags:
        """Those that lie on a late path, allowing for rounding, if some were `slower`."""
        length = self.length.copy()
        for arc, seconds in slower.items():
            length[arc] = seconds
        arrives = earliest(self.arcs, length)[self.arcs.tail] + length
        return arrives + remaining(self.arcs, length)[self.arcs.head] > -ON_TIME_WITHIN / 2


class _Choices:
    """The modes of each node's arcs. An option is a place in `actions`."""

    def __init__(
        self,
        problem: Problem,
        skeleton: _Skeleton,
        actions: Sequence[Action],
        alarms: dict[int, list[SlaConstraint]],
    ) -> None:
        self.problem, self.skeleton, self.actions, self.alarms = problem, skeleton, actions, alarms
        of_hosts = {it.key: option for option, it in enumerate(actions) if it.owner == "host"}
        self.at: dict[int, list[tuple[NodeChange, float, Picks, int]]] = defaultdict(list)
        for option, action in enumerate(actions):
            one, *others = action.changes
            is_shared = action.owner == "host" or any(it.given == one.given for it in others)
            for change in action.changes:
                # A mode can need only one shared option, so one that is `given` may come free.
                needs = of_hosts[change.given] if change.given else PRIVATE
                self.at[change.node].append(
                    (change, 0.0, None, option)
                    if is_shared
                    else (change, action.cost, option, needs)
                )

    def modes(self, node: int, opening: Callable[[int], float]) -> Iterator[_Mode]:
        yield from self.runs(node)
        own = [it for it in self.at.get(node, ()) if it[0].aspect is not Aspect.RUNTIME]
        drops = [it for it in own if it[0].aspect is Aspect.DEPENDENCY]
        for change, cost, pick, shared in drops:
            yield int(self.skeleton.wait[change.edge]), 0.0, 0.0, None, PRIVATE
            yield int(self.skeleton.wait[change.edge]), -math.inf, cost, pick, shared
        shifts = [it for it in own if it[0].aspect is Aspect.RELEASE]
        if not (drops or shifts):
            return
        arc, release = int(self.skeleton.release[node]), float(self.problem.release[node])
        if release == -math.inf:
            if len({it[0].edge for it in drops}) < len(self.problem.graph.predecessors.of(node)):
                return
            # Either it waits for some job, which is no sooner, or it starts with the day.
            release = opening(node)
        yield arc, release, 0.0, None, PRIVATE
        for change, cost, pick, shared in shifts:
            yield arc, release - change.seconds, cost, pick, shared

    def runs(self, node: int) -> list[_Mode]:
        arc, lag = int(self.skeleton.run[node]), float(self.problem.lag[node])
        runtime = float(self.problem.runtime[node])
        ways: list[tuple[float, float, Picks, int]] = [(runtime, 0.0, None, PRIVATE)]
        ways += [
            (runtime * change.factor, cost, pick, shared)
            for change, cost, pick, shared in self.at.get(node, ())
            if change.aspect is Aspect.RUNTIME
        ]
        # An input's wait is not its run time, and no lever changes it.
        if node in self.alarms and np.isnan(self.problem.waits_from[node]):
            allowed = [way for way in ways if self._raises_no_alarm(node, way[0])]
            # An arc's slowest mode is private and its cheapest, so the rest is left to the check.
            is_tied = any(way[-1] != PRIVATE for way in allowed) and ways[0] not in allowed
            ways = ways if is_tied else allowed
        return [(arc, lag + length, cost, pick, shared) for length, cost, pick, shared in ways]

    def _raises_no_alarm(self, node: int, runtime: float) -> bool:
        return all(
            (runtime - alarm.limit) * (1 if alarm.kind == "max_run" else -1) <= ON_TIME_WITHIN
            for alarm in self.alarms[node]
        )
