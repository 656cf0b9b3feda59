"""A night, its offers and its targets as a network for the exact search.

Each node becomes two events, its being ready and its end. Arcs stand for start times, for
dependencies, for run times, and for deadlines, which lead to the sink with a negative length.

Every plan that meets the targets is on time in the network, so its optimum is a bound. The two
are the same problem unless slots are limited, a process has an alarm on its span, or a job that
loses all its dependencies could otherwise have started before the day opens.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from restart_dask.formats.files import collector_paused
from restart_dask.ifwhat.actions import Action, Plan, new_roots, strongest
from restart_dask.ifwhat.candidates import Offers
from restart_dask.ifwhat.exact.network import PRIVATE, Modes, Network, Picks, Solution
from restart_dask.ifwhat.exact.passes import Arcs, earliest, remaining
from restart_dask.ifwhat.exact.tighten import efficient
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint

_Row = tuple[int, float, float, Picks, int]


@dataclass(frozen=True, eq=False)
class Relaxation:
    network: Network | None
    """None where no run time of some job satisfies its alarms."""
    offers: tuple[Action, ...]

    def plan(self, solution: Solution) -> Plan:
        return strongest_of_each(self.offers[option] for option in solution.options)


def strongest_of_each(offers: Iterable[Action]) -> Plan:
    """The network may take several of a host's offers, if all but one are free."""
    listed = list(offers)
    hosts = strongest(offer for offer in listed if offer.owner == "host")
    return hosts.union(offer for offer in listed if offer.owner == "job")


@collector_paused()
def relaxed(
    timeline: Problem,
    targets: Sequence[SlaConstraint],
    offers_of: Callable[[Iterable[int]], Offers],
    opening: Callable[[int], float],
) -> Relaxation:
    """Only the offers of jobs on a late path are asked for.

    `opening` gives 0 for a node, or how much sooner something that it waits for could end.
    """
    skeleton = _Skeleton.of(timeline, targets)
    alarms = _alarms(targets)
    late = skeleton.late_arcs()
    if alarms:
        # To satisfy an alarm a job may have to be slower, which makes more paths late.
        choices = _Choices(timeline, skeleton, offers_of(alarms), alarms)
        if not all(runs := [choices.runs(node) for node in alarms]):
            return Relaxation(None, ())
        slowest = {rows[0][0]: max(row[1] for row in rows) for rows in runs}
        late = skeleton.late_arcs(slowest)
    nodes = np.union1d(np.flatnonzero(late[skeleton.run]), np.array(list(alarms), np.int64))
    waiting = np.flatnonzero(late[skeleton.release] & ~late[skeleton.run])
    sources = timeline.graph.predecessors.owners()[late[skeleton.wait]]
    nodes = np.union1d(nodes, np.union1d(waiting, sources))
    choices = _Choices(timeline, skeleton, offers_of(nodes.tolist()), alarms)
    chosen = Modes.of([row for node in nodes.tolist() for row in choices.rows(node, opening)])
    late[chosen.arc] = False
    fixed = np.flatnonzero(late).astype(np.int32)
    none = np.full(len(fixed), None), np.full(len(fixed), PRIVATE, np.int32)
    modes = Modes.stacked(
        Modes(fixed, skeleton.length[fixed], np.zeros(len(fixed)), *none), efficient(chosen)
    )
    modes = modes._replace(length=_on_a_grid(modes.length, skeleton.horizon))
    shared_cost = {index: offer.cost for index, offer in enumerate(choices.hosts)}
    return Relaxation(Network.of(skeleton.arcs, modes, shared_cost), tuple(choices.listed))


def limits_a_span(target: SlaConstraint) -> bool:
    return target.kind == "max_run" and len(target.nodes) > 1


def spans_as_deadlines(timeline: Problem, targets: Sequence[SlaConstraint]) -> list[SlaConstraint]:
    """A process's `max_run` as an end by which it is due, if it starts no later than it does."""
    if not any(map(limits_a_span, targets)):
        return list(targets)
    start = timeline.times().start
    return [
        target._replace(kind="end_by", limit=target.limit + float(start[target.nodes].min()))
        if limits_a_span(target)
        else target
        for target in targets
    ]


def _on_a_grid(length: Floats, horizon: float) -> Floats:
    """Rounded down in the last few bits, so that every later sum is exact in any order."""
    step = 2.0 ** (math.frexp(horizon)[1] - 50)
    return np.floor(length / step) * step


def _alarms(targets: Sequence[SlaConstraint]) -> dict[int, list[SlaConstraint]]:
    alarms = defaultdict(list)
    for target in targets:
        if target.kind in ("min_run", "max_run") and len(target.nodes) == 1:
            alarms[int(target.nodes[0])].append(target)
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
    def of(cls, timeline: Problem, targets: Sequence[SlaConstraint]) -> "_Skeleton":
        graph, nodes = timeline.graph, len(timeline.graph)
        ready = 1 + 2 * np.arange(nodes)
        # The start of an input's arrival is when it began to wait, which the network lacks.
        by_start = [
            target
            for target in targets
            if target.kind == "start_by" and np.isnan(timeline.waits_from[target.nodes]).all()
        ]
        by_end = [target for target in targets if target.kind == "end_by"]
        sink = 1 + 2 * nodes + len(by_start)
        edges = graph.predecessors
        parts: list[tuple[ArrayLike, ArrayLike, ArrayLike]] = [
            (0, np.where(graph.waits_for_first, sink, ready), timeline.release),
            (ready, ready + 1, timeline.lag + timeline.runtime),
            (ready[edges.nodes] + 1, ready[edges.owners()], 0.0),
            *((ready[each.nodes] + 1, sink, -each.limit - ON_TIME_WITHIN) for each in by_end),
        ]
        for first_start, each in enumerate(by_start, 1 + 2 * nodes):
            parts.append((ready[each.nodes], first_start, timeline.lag[each.nodes]))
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

    def late_arcs(self, slower: dict[int, float] | None = None) -> Flags:
        """Those that lie on a late path, allowing for rounding, if some were `slower`."""
        length = self.length.copy()
        for arc, seconds in (slower or {}).items():
            length[arc] = seconds
        arrives = earliest(self.arcs, length)[self.arcs.tail] + length
        return arrives + remaining(self.arcs, length)[self.arcs.head] > -ON_TIME_WITHIN / 2


class _Choices:
    """The modes of each node's arcs. Options are numbered as they are `listed`."""

    def __init__(
        self,
        timeline: Problem,
        skeleton: _Skeleton,
        offers: Offers,
        alarms: dict[int, list[SlaConstraint]],
    ) -> None:
        self.timeline, self.skeleton, self.offers, self.alarms = timeline, skeleton, offers, alarms
        self.hosts = [offer for offer in offers.hosts if offer.speedups]
        self.listed = list(self.hosts)
        self.hosts_of: dict[int, list[int]] = defaultdict(list)
        for option, offer in enumerate(self.hosts):
            for node in offer.speedups:
                self.hosts_of[node].append(option)

    def _option(self, offer: Action) -> int:
        self.listed.append(offer)
        return len(self.listed) - 1

    def rows(self, node: int, opening: Callable[[int], float]) -> Iterator[_Row]:
        yield from self.runs(node)
        offers = self.offers.jobs.get(node, ())
        if not all(offer.factors for offer in offers):
            yield from self._starts(node, offers, opening)
            yield from self._waits(node, offers)

    def runs(self, node: int) -> list[_Row]:
        arc, lag = int(self.skeleton.run[node]), float(self.timeline.lag[node])
        runtime, hosts = float(self.timeline.runtime[node]), self.hosts_of.get(node, ())
        ways: list[tuple[float, float, Picks, int]] = [(1.0, 0.0, None, PRIVATE)]
        ways += [(self.hosts[host].speedups[node], 0.0, None, host) for host in hosts]
        for offer in self.offers.jobs.get(node, ()):
            if offer.factors and not offer.limits:
                option, cost = self._option(offer), offer.cost
                ways.append((offer.factors[None], cost, option, PRIVATE))
                ways += [(offer.factors[self.hosts[h].lever.cpus], cost, option, h) for h in hosts]
        if node in self.alarms:
            allowed = [way for way in ways if self._raises_no_alarm(node, runtime * way[0])]
            # An arc's slowest mode is private and its cheapest, so a host is left to the check.
            ways = ways if hosts and allowed and ways[0] not in allowed else allowed
        return [(arc, lag + runtime * by, cost, pick, host) for by, cost, pick, host in ways]

    def _raises_no_alarm(self, node: int, runtime: float) -> bool:
        return all(
            (runtime - alarm.limit) * (1 if alarm.kind == "max_run" else -1) <= ON_TIME_WITHIN
            for alarm in self.alarms[node]
        )

    def _starts(
        self, node: int, offers: Sequence[Action], opening: Callable[[int], float]
    ) -> Iterator[_Row]:
        arc, release = int(self.skeleton.release[node]), float(self.timeline.release[node])
        if release == -math.inf:
            if not new_roots(offers):
                return
            # Either it waits for some job, which is no sooner, or it starts with the day.
            release = opening(node)
        yield arc, release, 0.0, None, PRIVATE
        for offer in offers:
            if offer.shift:
                yield arc, release - offer.shift, offer.cost, self._option(offer), PRIVATE

    def _waits(self, node: int, offers: Sequence[Action]) -> Iterator[_Row]:
        edges = self.timeline.graph.predecessors
        for offer in offers:
            if offer.kind == "drop":
                edge = edges.first[node] + np.flatnonzero(edges.of(node) == offer.dropped)[0]
                arc = int(self.skeleton.wait[edge])
                yield arc, 0.0, 0.0, None, PRIVATE
                yield arc, -math.inf, offer.cost, self._option(offer), PRIVATE
