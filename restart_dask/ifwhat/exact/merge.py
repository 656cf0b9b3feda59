"""Series and parallel reductions, which replace a piece of a network by its trade-off curve.

They solve a series-parallel network outright. Elsewhere they leave fewer and better choices:
the linear relaxation of a merged arc is the convex hull of the piece that it replaces.
"""

import math
from collections import defaultdict

import numpy as np

from restart_dask.ifwhat.exact.network import PRIVATE, Modes, Network, Picks, Solution
from restart_dask.ifwhat.exact.passes import Arcs

Curve = list[tuple[float, float, Picks]]
"""Length, cost and picks of each mode, from the slowest to the fastest."""

MOST_PAIRS = 400
"""Arcs in series stay apart where their modes combine in more ways than this."""


def merged(network: Network) -> tuple[Network, Solution]:
    """A network with the same optimum and fewer events, and what had to be bought on the way."""
    aside = network.tied | network.into_first
    pinned = network.arcs.takes_first.copy()
    pinned[network.arcs.tail[aside]] = pinned[network.arcs.head[aside]] = True
    pinned[0] = pinned[-1] = True
    graph = _Graph(network, np.flatnonzero(~aside).tolist())
    pending = np.flatnonzero(~pinned)[::-1].tolist()
    while pending:
        pending.extend(event for event in graph.bypass(pending.pop()) if not pinned[event])
    pairs = [(tail, head) for tail, heads in graph.leaving.items() for head in heads]
    rows = [
        (arc, *mode, PRIVATE)
        for arc, pair in enumerate(pairs, len(network))
        for mode in graph.curve(*pair)
    ]
    tail, head = np.array(pairs, np.int32).reshape(-1, 2).T
    arcs = Arcs(
        np.append(network.arcs.tail, tail),
        np.append(network.arcs.head, head),
        network.arcs.takes_first,
    )
    modes = Modes.stacked(network.modes.at(aside[network.modes.arc]), Modes.of(rows))
    bought = Solution.of(Modes.of([(0, *mode, PRIVATE) for mode in graph.bought]))
    return Network.of(arcs, modes, network.shared_cost), bought


class _Graph:
    """Arcs between each pair of events. Parallel ones wait in a list until they are needed."""

    def __init__(self, network: Network, arcs: list[int]) -> None:
        self.leaving: dict[int, dict[int, list[Curve]]] = defaultdict(dict)
        self.entering: dict[int, dict[int, list[Curve]]] = defaultdict(dict)
        self.bought: Curve = []
        self._latest = network.latest.tolist()
        self._most_to_go = network.most_to_go.tolist()
        self._soonest = network.soonest.tolist()
        self._least_to_go = network.least_to_go.tolist()
        table, first = network.modes, network.first.tolist()
        modes = list(zip(table.length.tolist(), table.cost.tolist(), table.picks, strict=True))
        tails, heads = network.arcs.tail.tolist(), network.arcs.head.tolist()
        for arc in arcs:
            self._add(tails[arc], heads[arc], modes[first[arc] : first[arc + 1]])

    def _add(self, tail: int, head: int, curve: Curve) -> None:
        curves = self.entering[head][tail] = self.leaving[tail].setdefault(head, [])
        curves.append(curve)

    def curve(self, tail: int, head: int) -> Curve:
        """All arcs between two events as one. One with no choice is paid for here."""
        curves = self.leaving[tail][head]
        curve = _in_parallel(curves)
        if len(curve) == 1 and curve[0][2] is not None:
            self.bought.append(curve[0])
            curve = [(curve[0][0], 0.0, None)]
        curves[:] = [curve]
        return curve

    def bypass(self, event: int) -> list[int]:
        """Remove an event if that copies no choice, and return the neighbours to look at again."""
        tails, heads = self.entering[event], self.leaving[event]
        if not (tails and heads):
            return []
        ways_in = len(self.curve(next(iter(tails)), event)) if len(tails) == 1 else math.inf
        ways_out = len(self.curve(event, next(iter(heads)))) if len(heads) == 1 else math.inf
        if 1 not in (ways_in, ways_out) and ways_in * ways_out > MOST_PAIRS:
            return []
        before = [self.curve(tail, event) for tail in tails]
        after = [self.curve(event, head) for head in heads]
        for tail, earlier in zip(tails, before, strict=True):
            del self.leaving[tail][event]
            for head, later in zip(heads, after, strict=True):
                self.entering[head].pop(event, None)
                self._add(tail, head, self._in_series(tail, head, earlier, later))
        del self.entering[event], self.leaving[event]
        parallel = [(t, h) for t in tails for h in heads if len(self.leaving[t][h]) > 1]
        return [end for pair in parallel for end in pair]

    def _in_series(self, tail: int, head: int, earlier: Curve, later: Curve) -> Curve:
        enough = -(self._latest[tail] + self._most_to_go[head])
        allowed = -(self._soonest[tail] + self._least_to_go[head])
        pairs = [(a[1] + b[1], a[0] + b[0], a[2], b[2]) for a in earlier for b in later]
        pairs.sort(key=lambda pair: pair[:2])
        curve: Curve = []
        shortest = math.inf
        for cost, length, one, other in pairs:
            if length < shortest and length <= allowed:
                curve.append((length, cost, _both(one, other)))
                shortest = length
                if length <= enough:
                    break
        return curve


def _both(one: Picks, other: Picks) -> Picks:
    return other if one is None else one if other is None else (one, other)


def _in_parallel(curves: list[Curve]) -> Curve:
    """Each step shortens whichever side is the longer."""
    if len(curves) == 1:
        return curves[0]
    left = _in_parallel(curves[: len(curves) // 2])
    right = _in_parallel(curves[len(curves) // 2 :])
    curve: Curve = []
    i = j = 0
    while i < len(left) and j < len(right):
        a, b = left[i], right[j]
        curve.append((max(a[0], b[0]), a[1] + b[1], _both(a[2], b[2])))
        i, j = i + (a[0] >= b[0]), j + (b[0] >= a[0])
    return curve
