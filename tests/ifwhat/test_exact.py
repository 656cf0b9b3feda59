"""Each method of the exact search, alone, against trying every mode of every arc."""

import itertools
import math
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_dask.ifwhat.exact import solve
from restart_dask.ifwhat.exact.merge import merged
from restart_dask.ifwhat.exact.milp import solve_with_highs
from restart_dask.ifwhat.exact.network import PRIVATE, Modes, Network, Solution
from restart_dask.ifwhat.exact.passes import Arcs, earliest
from restart_dask.ifwhat.exact.tighten import efficient, tightened
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.parallel.executor import Executor

SHARED = 1000


def networks():
    return st.integers(0, 10**9).map(lambda seed: random_network(Random(seed)))


def random_network(random):
    """One that is on time with all levers."""
    events = random.randint(4, 9)
    pairs = [
        (random.randrange(max(0, head - 4), head), head)
        for head in range(1, events)
        for _ in range(random.randint(1, 3))
    ]
    rows = [(arc, float(random.randint(5, 40)), 0.0, None, PRIVATE) for arc in range(len(pairs))]
    for option in range(random.choice([2, 4, 7, 11])):
        arc, length = random.choice(rows[: len(pairs)])[:2]
        faster = random.choice([length // 2, length // 4, length - 3, length - 3, -math.inf])
        shares = random.random() < 0.06
        cost = 0.0 if shares else float(random.randint(1, 9))
        rows.append((arc, faster, cost, None if shares else option, SHARED if shares else PRIVATE))
    share = random.choice([0.15, 0.4])
    first = np.array([0 < e < events - 1 and random.random() < share for e in range(events)])
    arcs = Arcs(*np.array(pairs, np.int32).T, first)
    network = Network.of(arcs, efficient(Modes.of(rows)), {SHARED: 6.0})
    soonest = max(network.soonest[-1], 0)
    deadline = soonest + (network.latest[-1] - soonest) * random.randint(0, 3) // 4
    to_sink = network.arcs.head[network.modes.arc] == network.sink
    modes = network.modes._replace(length=network.modes.length - deadline * to_sink)
    return Network(network.arcs, modes, network.shared_cost)


def least_cost(network):
    choices = [range(*network.first[arc : arc + 2]) for arc in range(len(network))]
    return min(
        network.solution(np.array(mode, int), 0).cost
        for mode in itertools.product(*choices)
        if earliest(network.arcs, network.modes.length[list(mode)])[-1] <= 0
    )


def check(network, solution):
    modes, length = network.modes, network.slowest.copy()
    for arc, faster, _, option, shared in zip(*modes, strict=True):
        if {option, shared} - {None, PRIVATE} <= solution.options:
            length[arc] = min(length[arc], faster)
    assert earliest(network.arcs, length)[-1] <= 0
    assert solution.cost == solution.bound == least_cost(network)


def by_highs(network):
    network, settled = tightened(network)
    fastest = network.first[1:] - 1
    return Solution.together(
        [settled, *[solve_with_highs(network, fastest, TimeLimit()) for _ in fastest[:1]]]
    )


@settings(max_examples=150)
@given(networks())
def test_the_whole_search(network):
    check(network, solve.cheapest(network, Executor(), TimeLimit()))


@settings(max_examples=100)
@given(networks())
def test_highs(network):
    check(network, by_highs(network))


@settings(max_examples=150)
@given(networks())
def test_merging_keeps_the_optimum(network):
    tight, settled = tightened(network)
    rest, bought = merged(tight)
    check(
        network, Solution.together([settled, bought, solve.cheapest(rest, Executor(), TimeLimit())])
    )


@settings(max_examples=100)
@given(networks())
def test_an_expired_search_still_gives_a_plan_and_a_true_bound(network):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solve, "GLANCE", 1)
        solution = solve.cheapest(network, Executor(), TimeLimit(until=0))
    assert solution.bound <= least_cost(network) <= solution.cost < math.inf
