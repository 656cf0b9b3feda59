"""A network whose arcs can be shortened at a price: the discrete time-cost trade-off problem.

Run times, start times, dependencies and deadlines all become arcs, so one search serves every
lever. Each arc has *modes*, from the slowest and cheapest to the fastest. A plan gives each arc
one mode, such that the sink is not late.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from restart_dask.ifwhat.exact.passes import Arcs, earliest, join, remaining
from restart_dask.model.graph import Flags, Floats, Indices

Picks: TypeAlias = int | tuple["Picks", "Picks"] | None
"""The options that a mode stands for, as a tree, so that joining two costs nothing."""

PRIVATE = -1


class Modes(NamedTuple):
    """One row for each mode."""

    arc: Indices
    length: Floats
    cost: Floats
    picks: NDArray[np.object_]
    shared: Indices
    """An option that the mode needs and that is paid for once for all arcs, or `PRIVATE`."""

    def at(self, rows: Flags | NDArray[np.integer]) -> "Modes":
        return Modes._make(column[rows] for column in self)

    @classmethod
    def stacked(cls, *tables: "Modes") -> "Modes":
        return cls._make(np.concatenate(columns) for columns in zip(*tables, strict=True))

    @classmethod
    def of(cls, rows: list[tuple[int, float, float, Picks, int]]) -> "Modes":
        types = (np.int32, np.float64, np.float64, np.object_, np.int32)
        return cls._make(
            np.fromiter(map(itemgetter(column), rows), kind, len(rows))
            for column, kind in enumerate(types)
        )


@dataclass(frozen=True)
class Solution:
    """Options that make a network on time. They are proven the cheapest if `cost` is `bound`."""

    options: frozenset[int] = frozenset()
    cost: float = 0.0
    bound: float = 0.0

    @property
    def proven(self) -> bool:
        return self.bound >= self.cost

    @classmethod
    def together(cls, parts: Iterable["Solution"]) -> "Solution":
        listed = list(parts)
        return cls(
            frozenset().union(*(part.options for part in listed)),
            math.fsum(part.cost for part in listed),
            math.fsum(part.bound for part in listed),
        )

    @classmethod
    def of(cls, modes: Modes) -> "Solution":
        """The private options of modes that are certain to be taken."""
        cost = math.fsum(modes.cost[modes.cost > 0])
        return cls(frozenset(_leaves(list(filter(_is_pick, modes.picks)))), cost, cost)

    def or_better(self, other: "Solution") -> "Solution":
        """The cheaper of two plans for the same network, with the better bound."""
        best = other if other.cost < self.cost else self
        return replace(best, bound=min(best.cost, max(self.bound, other.bound)))


NO_SOLUTION = Solution(cost=math.inf, bound=math.inf)


def _is_pick(picks: Picks) -> bool:
    return picks is not None


def _leaves(pending: list[Picks]) -> Iterator[int]:
    while pending:
        picks = pending.pop()
        if isinstance(picks, tuple):
            pending.extend(picks)
        elif picks is not None:
            yield picks


@dataclass(frozen=True, eq=False)
class Network:
    arcs: Arcs
    modes: Modes
    """By arc, and then from the slowest to the fastest."""
    shared_cost: dict[int, float]

    @classmethod
    def of(cls, arcs: Arcs, modes: Modes, shared_cost: dict[int, float]) -> "Network":
        """Sort the arcs, and leave out those with no mode and the events that none touches."""
        present = np.zeros(len(arcs.head), np.bool_)
        present[modes.arc] = True
        kept = np.flatnonzero(present)
        kept = kept[np.argsort(arcs.head[kept], kind="stable")]
        tail, head = arcs.tail[kept], arcs.head[kept]
        used = np.zeros(len(arcs.takes_first), np.bool_)
        used[tail] = used[head] = used[0] = used[-1] = True
        event = np.cumsum(used, dtype=np.int32) - 1
        number = np.empty(len(present), np.int32)
        number[kept] = np.arange(len(kept))
        modes = modes._replace(arc=number[modes.arc])
        return cls(
            Arcs(event[tail], event[head], arcs.takes_first[used]),
            modes.at(np.argsort(modes.arc, kind="stable")),
            shared_cost,
        )

    def __len__(self) -> int:
        return len(self.arcs.head)

    @property
    def sink(self) -> int:
        return len(self.arcs.takes_first) - 1

    @cached_property
    def first(self) -> Indices:
        """The modes of arc a are ``first[a]`` up to ``first[a + 1]``."""
        return np.searchsorted(self.modes.arc, np.arange(len(self) + 1)).astype(np.int32)

    @cached_property
    def into(self) -> Indices:
        """The arcs into event e are ``into[e]`` up to ``into[e + 1]``."""
        return np.searchsorted(self.arcs.head, np.arange(self.sink + 2)).astype(np.int32)

    @cached_property
    def slowest(self) -> Floats:
        return self.modes.length[self.first[:-1]]

    @cached_property
    def fastest(self) -> Floats:
        return self.modes.length[self.first[1:] - 1]

    @cached_property
    def tied(self) -> Flags:
        """The arcs that have a shared mode. Their costs need not rise from mode to mode."""
        tied = np.zeros(len(self), np.bool_)
        tied[self.modes.arc[self.modes.shared != PRIVATE]] = True
        return tied

    @cached_property
    def into_first(self) -> Flags:
        """The arcs of which only one into each event has to be on time."""
        return self.arcs.takes_first[self.arcs.head]

    @cached_property
    def soonest(self) -> Floats:
        """When each event happens with every lever."""
        return earliest(self.arcs, self.fastest)

    @cached_property
    def latest(self) -> Floats:
        """When each event happens with no lever."""
        return earliest(self.arcs, self.slowest)

    @cached_property
    def least_to_go(self) -> Floats:
        """The sink comes at least this long after each event, in any plan."""
        return remaining(self.arcs, np.where(self.into_first, -np.inf, self.fastest))

    @cached_property
    def most_to_go(self) -> Floats:
        return remaining(self.arcs, self.slowest)

    @cached_property
    def cost_step(self) -> float:
        """What all costs are whole multiples of, or 0 if they are not whole hundredths."""
        cents = 100 * np.append(self.modes.cost, list(self.shared_cost.values()))
        whole = np.rint(cents)
        if cents.max(initial=0) > 1e15 or (np.abs(cents - whole) > 1e-14 * cents).any():
            return 0.0
        return int(np.gcd.reduce(whole.astype(np.int64))) / 100

    def solution(self, mode: NDArray[np.integer], bound: float) -> Solution:
        """The plan that gives each arc a mode, with a bound raised to a cost that can occur."""
        taken = self.modes.at(mode)
        private, shared = Solution.of(taken), set(taken.shared.tolist()) - {PRIVATE}
        cost = private.cost + math.fsum(self.shared_cost[option] for option in shared)
        if step := self.cost_step:
            bound = math.ceil(bound / step * (1 - 1e-12) - 1e-6) * step
        close = bound >= cost - (step / 2 or cost * 1e-9)
        return Solution(private.options | shared, cost, cost if close else bound)

    def component_of_arcs(self, apart: Flags | None = None) -> Indices:
        """A number for each arc that is the same where choices bear on one another.

        Nothing is linked through the source, the sink, or the events that are `apart`.
        """
        links = np.ones(self.sink + 1, np.bool_) if apart is None else ~apart
        links[0] = links[-1] = False
        shares = self.modes.shared != PRIVATE
        _, option = np.unique(self.modes.shared[shares], return_inverse=True)
        arc = np.tile(np.arange(len(self)), 2)
        event = np.concatenate((self.arcs.tail, self.arcs.head))
        one = np.concatenate((arc[links[event]], self.modes.arc[shares]))
        other = len(self) + np.concatenate((event[links[event]], len(links) + option))
        root = np.arange(len(self) + len(links) + len(option), dtype=np.int32)
        join(root, one.astype(np.int32), other.astype(np.int32))
        return root[: len(self)]

    def components(self) -> list["Network"]:
        """Networks that can be solved apart, the largest first."""
        component = self.component_of_arcs()
        if not component.any():
            return [self] if len(self) else []
        rows = np.argsort(component[self.modes.arc], kind="stable")
        cuts = np.flatnonzero(np.diff(component[self.modes.arc[rows]])) + 1
        parts = [self._part(self.modes.at(part)) for part in np.split(rows, cuts)]
        return sorted(parts, key=len, reverse=True)

    def _part(self, modes: Modes) -> "Network":
        """As `of`, but in time that depends only on the size of the part."""
        kept, arc = np.unique(modes.arc, return_inverse=True)
        ends = np.concatenate((self.arcs.tail[kept], self.arcs.head[kept], [0, self.sink]))
        events, renumbered = np.unique(ends, return_inverse=True)
        tail, head = renumbered[:-2].astype(np.int32).reshape(2, -1)
        return Network(
            Arcs(tail, head, self.arcs.takes_first[events]),
            modes._replace(arc=arc.astype(np.int32)),
            {option: self.shared_cost[option] for option in set(modes.shared.tolist()) - {PRIVATE}},
        )
