"""The branch and bound of one network, with its subtrees as forked tasks.

It works in rounds. A round deals the open subtrees out to tasks by recursive halving, as in Lea's
fork/join, and idle workers steal them. Tasks share the best plan only between rounds, and effort
is counted in arcs visited, so the result does not depend on who ran what.
"""

from functools import partial

import numpy as np

from restart_dask.ifwhat.exact.network import PRIVATE, Network, Solution
from restart_dask.ifwhat.exact.passes import PricedArcs, Subtrees, earliest, explore
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.model.graph import Floats, Indices
from restart_dask.parallel.forkjoin import invoke_all

TASK_EFFORT = 40_000_000
"""Arcs that one task visits: some 50 ms, which is worth a fork and short enough for Ctrl-C."""
MOST_TASKS = 32
"""In a round. More would go on for too long with a plan that another task has beaten."""
STACK_CELLS = 10_000_000
NEIGHBOURHOODS = 40
NEIGHBOURHOOD_SIZE = 14
"""Levers that are set free at once: about as many as a proof can still handle in milliseconds."""
MOST_TAKEN = 48
"""The tree grows with the levers in a plan. Beyond this many, HiGHS is the better prover."""


class BranchAndBound:
    """A search of one network, whose fastest modes must be on time."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.slowest, self.fastest = network.first[:-1].copy(), network.first[1:] - 1
        # Sharing each price out among its arcs keeps the bound true, but cannot be branched on.
        self.can_branch = not network.tied.any()
        cost = network.modes.cost if self.can_branch else _with_shares(network)
        step = network.cost_step if self.can_branch else 0.0
        margin = max(0.999 * step, 1e-12 * float(cost.max()), 1e-300)
        length = network.modes.length
        self.priced = PricedArcs(network.arcs, network.into, length, cost, self.slowest, margin)
        self.best, bound = _knapsack(network) if _is_chain(network) else (self.fastest.copy(), 0.0)
        self.open = Subtrees(np.array([bound]), self.slowest[None], self.fastest[None])
        # With no step to take, this only gives back what the first plan does not need.
        explore(self.priced, self.best, self.open, 0, 0)

    @property
    def solution(self) -> Solution:
        bound = self.open.bounds.min(initial=self.priced.cost[self.best].sum())
        return self.network.solution(self.best, float(bound))

    def run(self, effort: int) -> Solution:
        """Explore here, without tasks."""
        if len(self.open.bounds) and not (self.open.bounds[0] > 0 and self.solution.proven):
            self.best, self.open = _explored(
                self.priced, self.best, self.open, effort, may_split=self.can_branch
            )
        return self.solution

    def improve(self, effort: int, limit: TimeLimit) -> Solution:
        """Large neighbourhood search: keep a random part of the best plan, and search the rest."""
        random = np.random.default_rng(0)
        for _ in range(NEIGHBOURHOODS if self.can_branch else 0):
            if not len(self.open.bounds) or limit.expired:
                break
            taken = np.flatnonzero(self.best > self.slowest)
            kept = random.permutation(taken)[min(NEIGHBOURHOOD_SIZE, (len(taken) + 1) // 2) :]
            slowest = self.slowest.copy()
            slowest[kept] = self.best[kept]
            nearby = Subtrees(np.zeros(1), slowest[None], self.fastest[None])
            self.best, _ = _explored(self.priced, self.best, nearby, effort // NEIGHBOURHOODS)
        return self.solution

    def prove(self, effort: float, limit: TimeLimit) -> Solution:
        """Explore in rounds of ever more tasks, unless this is a network for HiGHS."""
        few_levers = (self.best > self.slowest).sum() <= MOST_TAKEN
        suits = few_levers and self.can_branch and not _is_chain(self.network)
        tasks = 1
        while suits and effort > 0 and len(self.open.bounds) and not limit.expired:
            self.best, self.open = _forked(self.priced, self.best, self.open, tasks, limit)
            effort -= tasks * TASK_EFFORT
            tasks = min(2 * tasks, MOST_TASKS, int(effort / TASK_EFFORT) + 1)
        return self.solution


def _forked(
    network: PricedArcs, best: Indices, subtrees: Subtrees, tasks: int, limit: TimeLimit
) -> tuple[Indices, Subtrees]:
    """One round: the best plan after it, and what is still open."""
    if limit.expired:
        return best, subtrees
    if tasks <= 1 or len(subtrees.bounds) == 1:
        return _explored(network, best, subtrees, TASK_EFFORT)
    halves = (Subtrees._make(column[side::2] for column in subtrees) for side in (0, 1))
    plans, left = zip(
        *invoke_all(*(partial(_forked, network, best, half, tasks // 2, limit) for half in halves)),
        strict=True,
    )
    best = min(plans, key=lambda mode: network.cost[mode].sum())
    return best, Subtrees._make(map(np.concatenate, zip(*left, strict=True)))


def _explored(
    network: PricedArcs, best: Indices, subtrees: Subtrees, effort: int, *, may_split: bool = True
) -> tuple[Indices, Subtrees]:
    """One ascent is finished even if that takes far more than the `effort`."""
    best, arcs, cases = best.copy(), len(best), len(subtrees.bounds)
    choices = len(network.cost) - arcs
    room = cases + may_split * (min(choices, STACK_CELLS // arcs) + 1)
    stack = Subtrees(np.empty(room), *np.empty((2, room, arcs), np.int32))
    stack.bounds[:cases], stack.slowest[:cases], stack.fastest[:cases] = subtrees
    steps = max(effort // arcs, min(choices + 2, 500 * min(effort, 200_000) // arcs), 1)
    cases = explore(network, best, stack, cases, steps)
    return best, Subtrees._make(column[:cases].copy() for column in stack)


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
