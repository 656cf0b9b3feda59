"""Driving the compiled branch and bound, in slices short enough for a time limit or Ctrl-C."""

import numpy as np

from restart_dask.ifwhat.exact.network import PRIVATE, Network, Solution
from restart_dask.ifwhat.exact.passes import Tree, earliest, explore, loosen
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.model.graph import Floats, Indices

SLICE = 20_000_000
"""Arcs visited between looks at the watch: some 60 ms."""
STACK_CELLS = 10_000_000
NEIGHBOURHOODS = 40
MOST_TAKEN = 48
"""The tree grows with the levers in a plan. Beyond this many, HiGHS is the better prover."""


class Brancher:
    """A search of one network, whose fastest modes must be on time. Effort is in arcs visited."""

    def __init__(self, network: Network) -> None:
        self.network, self.length = network, network.modes.length
        self.slowest, self.fastest = network.first[:-1].copy(), network.first[1:] - 1
        # Sharing each price out among its arcs keeps the bound true, but cannot be branched on.
        self.can_branch = not network.tied.any()
        self.cost = network.modes.cost if self.can_branch else _with_shares(network)
        step = network.cost_step if self.can_branch else 0.0
        self.margin = max(0.999 * step, 1e-12 * float(self.cost.max()), 1e-300)
        self.choices = len(self.cost) - len(network)
        self.best, bound = _knapsack(network) if _is_chain(network) else (self.fastest.copy(), 0.0)
        loosen(network.arcs, self.length, self.cost, self.slowest, self.best)
        self.tree, self.cases = self._tree(self.slowest, bound), 1

    def _tree(self, slowest: Indices, bound: float) -> Tree:
        arcs = len(self.network)
        depth = min(self.choices, STACK_CELLS // arcs) + 2 if self.can_branch else 1
        tree = Tree(self.best, np.full(depth, bound), *np.empty((2, depth, arcs), np.int32))
        tree.slowest[0], tree.fastest[0] = slowest, self.fastest
        return tree

    def _explore(self, tree: Tree, cases: int, visits: int) -> int:
        """One ascent is finished even if that takes far more than the `visits`."""
        arcs = len(self.network)
        steps = max(visits // arcs, min(self.choices + 2, 500 * visits // arcs), 1)
        return explore(self.network.arcs, self.length, self.cost, tree, cases, self.margin, steps)

    def _solution(self) -> Solution:
        bound = self.tree.bounds[: self.cases].min(initial=self.cost[self.best].sum())
        return self.network.solution(self.best, float(bound))

    def run(self, visits: int) -> Solution:
        if self.tree.bounds[0] > 0 and (solution := self._solution()).proven:
            return solution
        self.cases = self._explore(self.tree, self.cases, visits)
        return self._solution()

    def persist(self, visits: int, watch: TimeLimit) -> Solution:
        """Go on for long, and once a short look has not settled it, improve the plan first."""
        if not self.can_branch or _is_chain(self.network):
            return self._solution()
        if (self.best > self.slowest).sum() > MOST_TAKEN:
            self._search_nearby(min(visits // 16 // NEIGHBOURHOODS, SLICE // 100), watch)
            return self._solution()
        size = min(visits // 16, SLICE)
        for number in range(visits // size):
            if number == 2:
                self._search_nearby(min(visits // 4 // NEIGHBOURHOODS, SLICE // 4), watch)
            if not self.cases or watch.expired:
                break
            self.cases = self._explore(self.tree, self.cases, size)
        return self._solution()

    def _search_nearby(self, visits: int, watch: TimeLimit) -> None:
        """Keep a random part of the best plan, and search the rest."""
        random = np.random.default_rng(0)
        for _ in range(NEIGHBOURHOODS):
            if not self.cases or watch.expired:
                return
            taken = np.flatnonzero(self.best > self.slowest)
            kept = random.permutation(taken)[min(14, (len(taken) + 1) // 2) :]
            slowest = self.slowest.copy()
            slowest[kept] = self.best[kept]
            self._explore(self._tree(slowest, 0.0), 1, visits)


def _with_shares(network: Network) -> Floats:
    shared, cost = network.modes.shared, network.modes.cost.copy()
    for option in set(shared.tolist()) - {PRIVATE}:
        users = shared == option
        cost[users] += network.shared_cost[option] / len(np.unique(network.modes.arc[users]))
    return cost


def _is_chain(network: Network) -> bool:
    """Whether it is one long path with at most one lever on each arc: a knapsack."""
    tail, head, _ = network.arcs
    if len(tail) < 100 or not np.array_equal(tail[1:], head[:-1]):
        return False
    return bool(np.diff(network.first).max() <= 2 and not network.tied.any())


def _knapsack(network: Network) -> tuple[Indices, float]:
    """Buy the best savings for the money first. With equal prices that meets the bound."""
    modes, slowest, fastest = network.modes, network.first[:-1], network.first[1:] - 1
    late = network.latest[-1]
    saving = np.minimum(network.slowest - network.fastest, late)
    extra = modes.cost[fastest] - modes.cost[slowest]
    useful = np.flatnonzero(saving > 0)
    order = useful[np.argsort(extra[useful] / saving[useful], kind="stable")]
    saved, spent = (np.append(0.0, np.cumsum(column[order])) for column in (saving, extra))
    bought = order[: np.searchsorted(saved, late)]
    mode = slowest.copy()
    mode[bought] = fastest[bought]
    on_time = earliest(network.arcs, modes.length[mode])[-1] <= 0
    return mode if on_time else fastest, modes.cost[slowest].sum() + np.interp(late, saved, spent)
