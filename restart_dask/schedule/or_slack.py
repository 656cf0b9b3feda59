"""How late each node may end, exactly, in a graph with `any` gates.

Without such gates this is the classic backward pass. A gate excuses a member while another
member is on time. But a job may feed both sides of a race, and then the other member is late
with it. So the pass gives only an upper bound for a node with two or more successors that lead
to gates. Holding each gate's winner to its deadline gives a lower bound, and where the two
differ the delay is found by trying: no end moves faster than the delayed job, so each overrun
says how much to take back, and bisection crosses the plateaus.
"""

from typing import NamedTuple

import numpy as np

from restart_dask.model.compiled import lean, step
from restart_dask.model.graph import Edges, Flags, Floats
from restart_dask.schedule.kernel import backward_pass
from restart_dask.schedule.slas import ON_TIME_WITHIN

MOST_STEPS = 200_000_000
"""Past this much trying, the remaining nodes get their lower bound."""


class TimedGraph(NamedTuple):
    """Nodes in topological order, each ending `length` after it is ready and released."""

    predecessors: Edges
    waits_for_first: Flags
    release: Floats
    length: Floats
    end: Floats


def latest(network: TimedGraph, deadline: Floats) -> Floats:
    """The latest that each node may end, if it alone is delayed, with no deadline newly missed."""
    waiter, before = network.predecessors.owners(), network.predecessors.nodes
    in_a_race = network.waits_for_first[waiter]
    binding = ~in_a_race | (network.end[before] <= network.end[waiter])
    safe = deadline.copy()
    backward_pass(network.predecessors, binding, network.length, safe)
    if not in_a_race.any():
        return safe
    finishers = np.lexsort((network.end[before], waiter))
    gates = np.flatnonzero(network.waits_for_first & (np.diff(network.predecessors.first) > 1))
    runner_up = np.full(len(deadline), np.inf)
    runner_up[gates] = network.end[before[finishers[network.predecessors.first[gates] + 1]]]
    horizon = deadline[np.isfinite(deadline)].max(initial=network.end.max())
    successors, racing = network.predecessors.reversed(), network.waits_for_first.copy()
    ends, stamps = np.zeros((2, len(safe)))
    trial = _Trial(network, successors, deadline.copy(), racing, ends, stamps, np.zeros(2))
    _through_or_gates(trial, runner_up, safe, float(horizon))
    return trial.latest


class _Trial(NamedTuple):
    """A node's `end` holds for the trial whose number is its `stamp`."""

    network: TimedGraph
    successors: Edges
    latest: Floats
    racing: Flags
    """The nodes that are gates, or lead to one."""
    end: Floats
    stamp: Floats
    counts: Floats
    """The number of the trial, and the steps taken in all."""


@lean
def _through_or_gates(trial: _Trial, runner_up: Floats, safe: Floats, horizon: float) -> None:
    (network, successors, latest, racing), end = trial[:4], trial.network.end
    for node in range(len(end) - 1, -1, -1):
        racers = 0
        for after in successors.nodes[successors.first[node] : successors.first[node + 1]]:
            racers += racing[after]
            bound = latest[after] - network.length[after]
            other = runner_up[after] if end[node] <= end[after] else end[after]
            is_excused = other <= max(bound, end[after]) + ON_TIME_WITHIN and other < np.inf
            if not (network.waits_for_first[after] and is_excused):
                latest[node] = min(latest[node], bound)
        racing[node] |= racers > 0
        low = max(safe[node], end[node])
        if racers > 1 and latest[node] - low > ON_TIME_WITHIN:
            latest[node] = _by_trying(trial, node, low, horizon)


@step
def _by_trying(trial: _Trial, node: int, low: float, horizon: float) -> float:
    """The latest end of a node, between `low`, which is safe, and its bound in `latest`."""
    high = until = trial.latest[node]
    while low < high and trial.counts[1] < MOST_STEPS:
        overrun = _overrun(trial, node, until)
        was_high = until == high
        if overrun == 0:
            low = until
        else:
            high = horizon if until == np.inf else until - overrun
        until = (low + high) / 2 if was_high and high - low > ON_TIME_WITHIN else high
    return low


@step
def _overrun(trial: _Trial, delayed: int, until: float) -> float:
    """By how much the first node to suffer passes its latest end, or 0."""
    network, successors, latest = trial[:3]
    trial.counts[0] += 1
    number, node, furthest = trial.counts[0], delayed, delayed
    trial.stamp[node], trial.end[node] = number, until
    while node <= furthest:
        trial.counts[1] += 1
        if trial.stamp[node] == number and node != delayed:
            first = network.waits_for_first[node]
            ready = np.inf if first else network.release[node]
            edges = network.predecessors
            for before in edges.nodes[edges.first[node] : edges.first[node + 1]]:
                end = trial.end[before] if trial.stamp[before] == number else network.end[before]
                ready = min(ready, end) if first else max(ready, end)
                trial.counts[1] += 1
            trial.end[node] = ready + network.length[node]
            overrun = trial.end[node] - max(latest[node], network.end[node])
            if overrun > ON_TIME_WITHIN:
                return float(overrun)
        if trial.stamp[node] == number and trial.end[node] > network.end[node]:
            for after in successors.nodes[successors.first[node] : successors.first[node + 1]]:
                if trial.racing[after]:
                    trial.stamp[after], furthest = number, max(furthest, after)
        node += 1
    return 0.0
