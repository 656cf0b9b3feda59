"""The compiled loops of the exact search: passes over a network, and a branch and bound.

The bound is a dual ascent. Take a *witness* of lateness: the longest path, which forks at events
that wait for their first arc. If it is D seconds late, any plan saves D on it, and a mode that
saves more than D counts as D (a knapsack-cover inequality). Raise that inequality's multiplier
until it has paid for some mode, take that mode, and repeat until nothing is late. What has been
paid bounds every plan from below, and the modes taken are a plan (Carnes and Shmoys).

They share a file because numba's cache does not notice a change to a callee in another.
"""

from typing import NamedTuple

import numpy as np

from restart_dask.model.compiled import compiled
from restart_dask.model.graph import Flags, Floats, Indices


class Arcs(NamedTuple):
    """Arcs in the order of their heads, between events in topological order.

    Event 0, the source, is at time 0. The last one, the sink, is late if it comes after that.
    """

    tail: Indices
    head: Indices
    takes_first: Flags
    """For each event, whether it happens with the first of its arcs rather than the last."""


@compiled
def earliest(arcs: Arcs, length: Floats) -> Floats:
    """When each event happens, given the length of each arc."""
    time = np.full(len(arcs.takes_first), -np.inf)
    time[0] = 0.0
    previous = 0
    for arc in range(len(length)):
        head, arrives = arcs.head[arc], time[arcs.tail[arc]] + length[arc]
        if head != previous:
            time[head] = arrives
        elif arcs.takes_first[head]:
            time[head] = min(time[head], arrives)
        else:
            time[head] = max(time[head], arrives)
        previous = head
    return time


@compiled
def remaining(arcs: Arcs, length: Floats) -> Floats:
    """The longest way from each event to the sink."""
    way = np.full(len(arcs.takes_first), -np.inf)
    way[-1] = 0.0
    for arc in range(len(length) - 1, -1, -1):
        way[arcs.tail[arc]] = max(way[arcs.tail[arc]], length[arc] + way[arcs.head[arc]])
    return way


@compiled
def witness(arcs: Arcs, length: Floats, time: Floats) -> Indices:
    """Arcs of which some must get shorter before the sink can come sooner, last arc first."""
    needs_cause = np.zeros(len(time), np.bool_)
    needs_cause[-1] = True
    found = np.empty(len(length), np.int32)
    count = 0
    for arc in range(len(length) - 1, -1, -1):
        head, tail = arcs.head[arc], arcs.tail[arc]
        if needs_cause[head] and time[tail] + length[arc] >= time[head]:
            needs_cause[head] = arcs.takes_first[head]
            needs_cause[tail] = True
            found[count] = arc
            count += 1
    return found[:count]


@compiled
def joined(count: int, one: Indices, other: Indices) -> Indices:
    """For each of `count` things, the lowest one that pairs of `one` and `other` link it to."""
    root = np.empty(count, np.int32)
    for thing in range(count):
        root[thing] = thing
    for pair in range(len(one)):
        a, b = one[pair], other[pair]
        while root[a] != root[b]:
            if root[a] < root[b]:
                a, b = b, a
            root[a], a = root[b], root[a]
    for thing in range(count):
        root[thing] = root[root[thing]]
    return root


@compiled
def _lengths(length: Floats, mode: Indices) -> Floats:
    chosen = np.empty(len(mode))
    for arc in range(len(mode)):
        chosen[arc] = length[mode[arc]]
    return chosen


@compiled
def loosen(arcs: Arcs, length: Floats, cost: Floats, slowest: Indices, mode: Indices) -> float:
    """Give each arc in turn the cheapest mode that its slack allows, and return the cost."""
    way = remaining(arcs, _lengths(length, mode))
    time = np.zeros(len(way))
    total, previous = 0.0, 0
    for arc in range(len(mode)):
        head, leaves = arcs.head[arc], time[arcs.tail[arc]]
        for slower in range(mode[arc] - 1, slowest[arc] - 1, -1):
            if leaves + length[slower] + way[head] <= 0 and cost[slower] <= cost[mode[arc]]:
                mode[arc] = slower
        arrives = leaves + length[mode[arc]]
        if head != previous or (arrives < time[head]) == arcs.takes_first[head]:
            time[head] = arrives
        total, previous = total + cost[mode[arc]], head
    return total


@compiled
def _ascend(
    arcs: Arcs,
    length: Floats,
    unpaid: Floats,
    mode: Indices,
    fastest: Indices,
    most: float,
    steps: int,
) -> tuple[float, int, int, int]:
    """Move `mode` on until nothing is late, more than `most` is paid, or `steps` run out.

    Returns what was paid, the first arc and mode taken, and the steps left: none, if they ran out.
    """
    now = _lengths(length, mode)
    paid, first_arc, first_mode = 0.0, -1, -1
    while paid <= most and steps > 0:
        time = earliest(arcs, now)
        late = time[-1]
        if late <= 0:
            break
        path = witness(arcs, now, time)
        rate, best_arc, best_mode = np.inf, -1, -1
        for arc in path:
            for faster in range(mode[arc] + 1, fastest[arc] + 1):
                saving = min(now[arc] - length[faster], late)
                if saving > 0 and unpaid[faster] < rate * saving:
                    rate, best_arc, best_mode = unpaid[faster] / saving, arc, faster
        if best_arc < 0:
            return np.inf, -1, -1, steps
        for arc in path:
            for faster in range(mode[arc] + 1, fastest[arc] + 1):
                saving = min(now[arc] - length[faster], late)
                unpaid[faster] = max(0.0, unpaid[faster] - rate * saving)
        paid += rate * late
        mode[best_arc], now[best_arc] = best_mode, length[best_mode]
        if first_arc < 0:
            first_arc, first_mode = best_arc, best_mode
        steps -= 1
    return paid, first_arc, first_mode, steps


@compiled
def _force(arcs: Arcs, length: Floats, slowest: Indices, fastest: Indices) -> None:
    """Rule out the modes that are late even if every other arc is at its fastest."""
    now = _lengths(length, fastest)
    time = earliest(arcs, now)
    for arc in range(len(now)):
        if arcs.takes_first[arcs.head[arc]]:
            now[arc] = -np.inf
    way = remaining(arcs, now)
    for arc in range(len(now)):
        if not arcs.takes_first[arcs.head[arc]]:
            around = time[arcs.tail[arc]] + way[arcs.head[arc]]
            while slowest[arc] < fastest[arc] and around + length[slowest[arc]] > 0:
                slowest[arc] += 1


@compiled
def _extra_costs(cost: Floats, slowest: Indices, fastest: Indices, extra: Floats) -> float:
    """Fill in what each mode costs beyond its arc's slowest, and return the cost of those."""
    base = 0.0
    for arc in range(len(slowest)):
        base += cost[slowest[arc]]
        for faster in range(slowest[arc], fastest[arc] + 1):
            extra[faster] = cost[faster] - cost[slowest[arc]]
    return base


@compiled
def _affordable(unpaid: Floats, slowest: Indices, fastest: Indices, most: float) -> Indices:
    """A plan costs the bound and what is unpaid of its modes, which rules out the dearest."""
    fastest = fastest.copy()
    for arc in range(len(fastest)):
        while fastest[arc] > slowest[arc] and unpaid[fastest[arc]] > most:
            fastest[arc] -= 1
    return fastest


@compiled
def branch_and_bound(
    arcs: Arcs,
    first: Indices,
    last: Indices,
    length: Floats,
    cost: Floats,
    margin: float,
    steps: int,
    branching: bool,
) -> tuple[Indices, float]:
    """The best mode for each arc that `steps` passes find, and a bound on any plan's cost.

    Each arc has modes from `first` to `last`, and the last ones must be on time. A plan counts as
    better if it costs at least `margin` less.
    """
    best, unpaid = last.copy(), np.empty(len(cost))
    best_cost = loosen(arcs, length, cost, first, best)
    pending = [(0.0, first.copy(), last.copy())]
    while pending and steps > 0:
        inherited, slowest, fastest = pending.pop()
        if branching:
            _force(arcs, length, slowest, fastest)
        base, mode = _extra_costs(cost, slowest, fastest, unpaid), slowest.copy()
        most = best_cost - margin - base
        paid, split, taken, steps = _ascend(arcs, length, unpaid, mode, fastest, most, steps)
        bound, ran_out, steps = max(inherited, base + paid), steps == 0, steps - 4
        if bound > best_cost - margin:
            continue
        found = np.inf if ran_out else loosen(arcs, length, cost, slowest, mode)
        if found < best_cost:
            best, best_cost = mode, found
        if ran_out or not branching:
            pending.append((bound, slowest, fastest))
            break
        if split >= 0 and bound <= best_cost - margin:
            fastest = _affordable(unpaid, slowest, fastest, best_cost - margin - base - paid)
            without, forced = fastest.copy(), slowest.copy()
            without[split], forced[split] = taken - 1, taken
            pending.append((bound, slowest, without))
            pending.append((bound, forced, fastest))
    for bound, _, _ in pending:
        best_cost = min(best_cost, bound)
    return best, best_cost
