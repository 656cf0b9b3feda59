"""The exact search: tighten, split, and give each component the lightest method that proves it.

1. Most components are small, and a compiled branch and bound proves them in microseconds.
2. The others are merged in series and in parallel, which may split them further.
3. One that hangs together only through a hub is solved once for each mode of the hub.
4. What is left goes to HiGHS, with the best plan so far as its start.
"""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np

from restart_dask.ifwhat.exact.merge import merged
from restart_dask.ifwhat.exact.network import NO_SOLUTION, PRIVATE, Network, Solution
from restart_dask.ifwhat.exact.passes import branch_and_bound, earliest, loosen
from restart_dask.ifwhat.exact.tighten import tightened
from restart_dask.ifwhat.watch import Watch
from restart_dask.model.graph import Floats, Indices
from restart_dask.parallel.executor import Executor

GLANCE = 200_000
"""Arcs that the branch and bound may visit before merging is tried: about a millisecond."""
EFFORT = 4_000_000
"""The same before HiGHS is called, which takes several milliseconds to start."""
MOST_HUB_CASES = 64


def cheapest(network: Network, executor: Executor, watch: Watch, *, prove: bool = True) -> Solution:
    """The cheapest plan that is on time, or `NO_SOLUTION`. Each component is a Dask task.

    Without `prove`, or once the `watch` expires, the plan may cost more than its bound.
    """
    network, settled = tightened(network)
    if settled is NO_SOLUTION:
        return settled
    parts = network.components()
    size = len(network) / max(len(parts), 1)
    found = executor.map(_glance, None, parts, name="bound-component", seconds_each=size * 2e-6)
    still_open = [index for index, solution in enumerate(found) if not solution.proven]
    results = executor.stream(
        _prove if prove else _improve,
        watch,
        [parts[index] for index in still_open],
        name="solve-component",
        seconds_each=size * 1e-4,
    )
    cost, bound = (sum(getattr(part, key) for part in [settled, *found]) for key in _TOTALS)
    with closing(results):
        watch.report("proving", cost, bound, len(parts) - len(still_open))
        for position, solution in results:
            before = found[still_open[position]]
            after = found[still_open[position]] = before.or_better(solution)
            cost, bound = cost + after.cost - before.cost, bound + after.bound - before.bound
            watch.report("proving", cost, bound)
    return Solution.together([settled, *found])


_TOTALS = ("cost", "bound")


def _glance(_: None, network: Network) -> Solution:
    return _branch(network, GLANCE)[0]


def _prove(watch: Watch, network: Network) -> Solution:
    if watch.expired:
        return Solution(cost=math.inf)
    parts, settled = _simplified(network)
    return Solution.together([settled, *(_prove_simplified(watch, part) for part in parts)])


def _improve(_: Watch, network: Network) -> Solution:
    parts, settled = _simplified(network)
    return Solution.together([settled, *(_branch(part, EFFORT)[0] for part in parts)])


def _simplified(network: Network) -> tuple[list[Network], Solution]:
    network, bought = merged(network)
    network, settled = tightened(network)
    return network.components(), Solution.together([bought, settled])


def _prove_simplified(watch: Watch, network: Network) -> Solution:
    hub = _hub(network)
    solution, mode = _branch(network, EFFORT if hub is None else GLANCE)
    if solution.proven or watch.expired:
        return solution
    if hub is not None:
        return solution.or_better(_by_cases(watch, network, hub))
    from restart_dask.ifwhat.exact.milp import solve_with_highs

    return solution.or_better(solve_with_highs(network, mode, watch))


def _branch(network: Network, visits: int) -> tuple[Solution, Indices]:
    """A plan and a bound for a fixed effort, or for one ascent where that is more."""
    modes = network.modes
    if _is_plain_chain(network) and (found := _knapsack(network))[0].proven:
        return found
    cost, steps = modes.cost, visits // len(network)
    ascent = min(len(cost) - len(network) + 2, 100 * visits // len(network))
    if network.tied.any():
        # Sharing each price out among its arcs keeps the bound true, but it cannot be branched on.
        cost, steps = cost + _shares(network), 0
    margin = max(0.999 * network.cost_step * (steps > 0), 1e-12 * cost.max(), 1e-300)
    search = network.arcs, network.first[:-1], network.first[1:] - 1, modes.length, cost
    mode, bound = branch_and_bound(*search, margin, max(steps, ascent), steps > 0)
    return network.solution(mode, bound), mode


def _shares(network: Network) -> Floats:
    shared, shares = network.modes.shared, np.zeros(len(network.modes.arc))
    for option in set(shared.tolist()) - {PRIVATE}:
        users = shared == option
        shares[users] = network.shared_cost[option] / len(np.unique(network.modes.arc[users]))
    return shares


def _is_plain_chain(network: Network) -> bool:
    tail, head, _ = network.arcs
    one_choice_each = np.diff(network.first).max() <= 2 and not network.tied.any()
    return bool(one_choice_each and np.array_equal(tail[1:], head[:-1]))


def _knapsack(network: Network) -> tuple[Solution, Indices]:
    """Buy the best savings for the money first. With equal prices that is optimal."""
    modes, slowest, fastest = network.modes, network.first[:-1].copy(), network.first[1:] - 1
    saving = np.minimum(network.slowest - network.fastest, network.latest[-1])
    extra = modes.cost[fastest] - modes.cost[slowest]
    useful = np.flatnonzero(saving > 0)
    order = useful[np.argsort(extra[useful] / saving[useful], kind="stable")]
    saved, spent = (np.append(0.0, np.cumsum(column[order])) for column in (saving, extra))
    bought = order[: np.searchsorted(saved, network.latest[-1])]
    mode = slowest.copy()
    mode[bought] = fastest[bought]
    if earliest(network.arcs, modes.length[mode])[-1] > 0:
        mode = fastest
    loosen(network.arcs, modes.length, modes.cost, slowest, mode)
    bound = modes.cost[slowest].sum() + np.interp(network.latest[-1], saved, spent)
    return network.solution(mode, float(bound)), mode


def _hub(network: Network) -> int | None:
    """An arc that is all of an event's past or future, where a few such hold the rest together."""
    tail, head, takes_first = network.arcs
    entering, leaving = (np.bincount(end, minlength=network.sink + 1) for end in (head, tail))
    opens = (tail == 0) & (entering[head] == 1)
    closes = (head == network.sink) & (leaving[tail] == 1) & ~takes_first[tail]
    choices = np.diff(network.first)
    arcs = np.flatnonzero((opens | closes) & (choices > 1) & ~network.tied)
    events = np.where(opens, head, tail)[arcs]
    busiest = np.argsort(-(entering + leaving)[events], kind="stable")
    apart = np.zeros(network.sink + 1, np.bool_)
    for index in busiest[np.cumsum(np.log(choices[arcs[busiest]])) <= math.log(MOST_HUB_CASES)]:
        apart[events[index]] = True
        if np.bincount(network.component_of_arcs(apart)).max() <= len(network) / 2:
            return int(arcs[busiest[0]])
    return None


def _by_cases(watch: Watch, network: Network, hub: int) -> Solution:
    best, bound = NO_SOLUTION, math.inf
    rows = np.arange(len(network.modes.arc))
    for mode in reversed(range(network.first[hub], network.first[hub + 1])):
        modes = network.modes.at((network.modes.arc != hub) | (rows == mode))
        case, settled = tightened(replace(network, modes=modes))
        if settled is NO_SOLUTION:
            break
        parts = case.components()
        found = [_glance(None, part) for part in parts]
        for index, part in enumerate(parts):
            promising = settled.bound + sum(each.bound for each in found) < best.cost
            if promising and not found[index].proven:
                found[index] = found[index].or_better(_prove(watch, part))
        solution = Solution.together([settled, *found])
        best, bound = min(best, solution, key=lambda each: each.cost), min(bound, solution.bound)
    return replace(best, bound=min(bound, best.cost))
