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

from restart_dask.ifwhat.exact.branch import BranchAndBound
from restart_dask.ifwhat.exact.merge import merged
from restart_dask.ifwhat.exact.network import NO_SOLUTION, Network, Solution
from restart_dask.ifwhat.exact.tighten import tightened
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.parallel.executor import Executor

GLANCE = 200_000
"""Arcs that the branch and bound may visit before merging is tried: about a millisecond."""
EFFORT = 20_000_000
"""The same for improving a plan, and for a proof at a `NARROW_GAP`: some 25 ms."""
NARROW_GAP = 0.05
"""HiGHS starts from a bound that is hardly better than ours, and each of its nodes takes far
longer. So beyond this gap between plan and bound, the effort grows with its fourth power."""
MOST_EFFORT = 20_000_000_000
MOST_HUB_CASES = 64
ALWAYS_PROVEN = 100
"""Modes up to which a proof is quick by any method."""
WORTH_SPLITTING = 2000
"""Arcs from which a hub is looked for even before merging."""


def cheapest(
    network: Network, executor: Executor, limit: TimeLimit, *, prove: bool = True
) -> Solution:
    """The cheapest plan that is on time, or `NO_SOLUTION`. Each component is a Dask task.

    Without `prove`, or once the `limit` expires, the plan may cost more than its bound.
    """
    network, settled = tightened(network)
    if settled is NO_SOLUTION:
        return settled
    parts = network.components()
    size = len(network) / max(len(parts), 1)
    found = executor.map(_glance, None, parts, name="bound-component", seconds_each=size * 2e-6)
    still_open = [index for index, solution in enumerate(found) if not solution.proven]
    total = Solution.together([settled, *found])
    cost, bound = total.cost, total.bound
    limit.report("proving", cost, bound, len(parts) - len(still_open))
    if not still_open or limit.expired:
        return total
    results = executor.stream(
        _prove if prove else _improve,
        limit,
        [parts[index] for index in still_open],
        name="solve-component",
        seconds_each=size * 1e-4,
    )
    with closing(results):
        for position, solution in results:
            before = found[still_open[position]]
            after = found[still_open[position]] = before.or_better(solution)
            cost, bound = cost + after.cost - before.cost, bound + after.bound - before.bound
            limit.report("proving", cost, bound)
    return Solution.together([settled, *found])


def _glance(_: None, network: Network) -> Solution:
    return BranchAndBound(network).run(GLANCE)


def _prove(limit: TimeLimit, network: Network) -> Solution:
    if limit.expired:
        return Solution(cost=math.inf)
    if len(network) > WORTH_SPLITTING and (hub := _hub(network)) is not None:
        return _by_cases(limit, network, hub)
    parts, settled = _simplified(network)
    return Solution.together([settled, *(_prove_simplified(limit, part) for part in parts)])


def _improve(limit: TimeLimit, network: Network) -> Solution:
    parts, settled = _simplified(network)
    found = (
        _prove_simplified(limit, part)
        if len(part.modes.arc) <= ALWAYS_PROVEN
        else BranchAndBound(part).run(10 * GLANCE)
        for part in parts
    )
    return Solution.together([settled, *found])


def _simplified(network: Network) -> tuple[list[Network], Solution]:
    network, bought = merged(network)
    network, settled = tightened(network)
    return network.components(), Solution.together([bought, settled])


def _prove_simplified(limit: TimeLimit, network: Network) -> Solution:
    search = BranchAndBound(network)
    solution = search.run(GLANCE)
    if solution.proven or limit.expired:
        return solution
    if (hub := _hub(network)) is not None:
        return solution.or_better(_by_cases(limit, network, hub))
    search.run(EFFORT // 2)
    solution = search.improve(EFFORT, limit)
    gap = 1 - solution.bound / (solution.cost or 1)
    solution = search.prove(min(EFFORT * (gap / NARROW_GAP) ** 4, MOST_EFFORT), limit)
    if solution.proven or limit.expired:
        return solution
    from restart_dask.ifwhat.exact.milp import solve_with_highs

    # HiGHS looks for no plans of its own until it branches, so its start is worth more effort.
    solution = search.improve(4 * EFFORT, limit)
    return solution.or_better(solve_with_highs(network, search.best, limit))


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


def _by_cases(limit: TimeLimit, network: Network, hub: int) -> Solution:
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
                found[index] = found[index].or_better(_prove(limit, part))
        solution = Solution.together([settled, *found])
        best, bound = min(best, solution, key=lambda each: each.cost), min(bound, solution.bound)
    return replace(best, bound=min(bound, best.cost))
