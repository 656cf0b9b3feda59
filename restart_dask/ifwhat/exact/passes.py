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

from restart_dask.model.compiled import lean, step, wide
from restart_dask.model.graph import Flags, Floats, Indices


class Arcs(NamedTuple):
    """Arcs in the order of their heads, between events in topological order.

    Event 0, the source, is at time 0. The last one, the sink, is late if it comes after that.
    """

    tail: Indices
    head: Indices
    takes_first: Flags
    """For each event, whether it happens with the first of its arcs rather than the last."""


class PricedArcs(NamedTuple):
    """A network as the branch and bound needs it, with the `length` and `cost` of each mode."""

    arcs: Arcs
    into: Indices
    length: Floats
    cost: Floats
    slowest: Indices
    margin: float
    """A plan counts as better if it costs at least this much less."""


class Subtrees(NamedTuple):
    """The open cases of a branch and bound. The last is the next to be explored."""

    bounds: Floats
    slowest: Indices
    """``[case, arc]``: the modes from this to `fastest` are allowed."""
    fastest: Indices


class _Scratch(NamedTuple):
    """Room to work in, since a kernel that allocates takes longer to compile."""

    now: Floats
    """The length of each arc."""
    time: Floats
    way: Floats
    """From each event to the sink."""
    reached: Flags
    found: Indices

    @classmethod
    def of(cls, arcs: Arcs) -> "_Scratch":
        count, events = len(arcs.head), len(arcs.takes_first)
        time, way = np.full(events, -np.inf), np.empty(events)
        time[0] = 0.0
        return cls(np.empty(count), time, way, np.zeros(events, bool), np.empty(count, np.int32))


def earliest(arcs: Arcs, length: Floats) -> Floats:
    """When each event happens, given the length of each arc."""
    _advance(arcs, length, time := _Scratch.of(arcs).time, 0)
    return time


def remaining(arcs: Arcs, length: Floats) -> Floats:
    """The longest way from each event to the sink."""
    _retreat(arcs, length, way := np.empty(len(arcs.takes_first)))
    return way


def witness(arcs: Arcs, into: Indices, length: Floats, time: Floats) -> Indices:
    """Arcs of which some must get shorter before the sink can come sooner.

    The arcs into event e are ``into[e]`` up to ``into[e + 1]``.
    """
    scratch = _Scratch.of(arcs)._replace(now=length, time=time)
    return scratch.found[: _witness(arcs, into, scratch)]


@lean
def _advance(arcs: Arcs, length: Floats, time: Floats, first: int) -> None:
    """Work out the `time` again, from the event whose arcs begin at `first`."""
    previous, happens = 0, 0.0
    for arc in range(first, len(length)):
        head, arrives = arcs.head[arc], time[arcs.tail[arc]] + length[arc]
        if head != previous:
            happens = arrives
        elif arcs.takes_first[head]:
            happens = min(happens, arrives)
        else:
            happens = max(happens, arrives)
        time[head], previous = happens, head


@lean
def _retreat(arcs: Arcs, length: Floats, way: Floats) -> None:
    for event in range(len(way)):
        way[event] = -np.inf
    way[-1] = 0.0
    for arc in range(len(length) - 1, -1, -1):
        way[arcs.tail[arc]] = max(way[arcs.tail[arc]], length[arc] + way[arcs.head[arc]])


@lean
def _witness(arcs: Arcs, into: Indices, scratch: _Scratch) -> int:
    """Returns how many arcs are `found`."""
    length, time, _, reached, found = scratch
    count, followed, event = 0, 0, len(time) - 1
    while True:
        for arc in range(into[event], into[event if reached[event] else event + 1]):
            if time[arcs.tail[arc]] + length[arc] >= time[event]:
                found[count] = arc
                count += 1
                if not arcs.takes_first[event]:
                    break
        reached[event] = True
        if followed == count:
            break
        event, followed = arcs.tail[found[followed]], followed + 1
    reached[-1] = False
    for place in range(count):
        reached[arcs.tail[found[place]]] = False
    return count


@lean
def join(root: Indices, one: Indices, other: Indices) -> None:
    """Turn the numbers in `root` into the lowest that pairs of `one` and `other` link each to."""
    for pair in range(len(one)):
        a, b = one[pair], other[pair]
        while root[a] != root[b]:
            if root[a] < root[b]:
                a, b = b, a
            root[a], a = root[b], root[a]
    for thing in range(len(root)):
        root[thing] = root[root[thing]]


@step
def _set_lengths(length: Floats, mode: Indices, now: Floats) -> None:
    for arc in range(len(mode)):
        now[arc] = length[mode[arc]]


@step
def _loosen(network: PricedArcs, slowest: Indices, mode: Indices, scratch: _Scratch) -> float:
    """Give each arc in turn the cheapest mode that its slack allows, and return the cost."""
    (arcs, _, length, cost, _, _), (now, time, way, _, _) = network, scratch
    _set_lengths(length, mode, now)
    _retreat(arcs, now, way)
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


@step
def _ascend(
    network: PricedArcs,
    unpaid: Floats,
    mode: Indices,
    fastest: Indices,
    most: float,
    steps: int,
    scratch: _Scratch,
) -> tuple[float, int]:
    """Move `mode` on until nothing is late, more than `most` is paid, or `steps` run out.

    Returns what was paid and the steps left: none, if they ran out.
    """
    (arcs, into, length, _, _, _), (now, time, _, _, found), paid = network, scratch, 0.0
    _set_lengths(length, mode, now)
    _advance(arcs, now, time, wide(0))
    while paid <= most and steps > 0 and time[-1] > 0:
        late, path = time[-1], found[: _witness(arcs, into, scratch)]
        rate, best_arc, best_mode = np.inf, -1, -1
        for arc in path:
            for faster in range(mode[arc] + 1, fastest[arc] + 1):
                saving = min(now[arc] - length[faster], late)
                if saving > 0 and unpaid[faster] < rate * saving:
                    rate, best_arc, best_mode = unpaid[faster] / saving, arc, faster
        if best_arc < 0:
            return np.inf, steps
        for arc in path:
            for faster in range(mode[arc] + 1, fastest[arc] + 1):
                saving = min(now[arc] - length[faster], late)
                unpaid[faster] = max(0.0, unpaid[faster] - rate * saving)
        paid += rate * late
        mode[best_arc], now[best_arc] = best_mode, length[best_mode]
        _advance(arcs, now, time, wide(into[arcs.head[best_arc]]))
        steps -= 1
    return paid, steps


@step
def _force(network: PricedArcs, slowest: Indices, fastest: Indices, scratch: _Scratch) -> None:
    """Rule out the modes that are late even if every other arc is at its fastest."""
    (arcs, _, length, _, _, _), (now, time, way, _, _) = network, scratch
    _set_lengths(length, fastest, now)
    _advance(arcs, now, time, wide(0))
    for arc in range(len(now)):
        if arcs.takes_first[arcs.head[arc]]:
            now[arc] = -np.inf
    _retreat(arcs, now, way)
    for arc in range(len(now)):
        if not arcs.takes_first[arcs.head[arc]]:
            around = time[arcs.tail[arc]] + way[arcs.head[arc]]
            while slowest[arc] < fastest[arc] and around + length[slowest[arc]] > 0:
                slowest[arc] += 1


@step
def _extra_costs(cost: Floats, slowest: Indices, fastest: Indices, extra: Floats) -> float:
    """Fill in what each mode costs beyond its arc's slowest, and return the cost of those."""
    base = 0.0
    for arc in range(len(slowest)):
        base += cost[slowest[arc]]
        for faster in range(slowest[arc], fastest[arc] + 1):
            extra[faster] = cost[faster] - cost[slowest[arc]]
    return base


@step
def _rule_out_dear(unpaid: Floats, slowest: Indices, fastest: Indices, most: float) -> None:
    """A plan costs the bound and what is unpaid of its modes."""
    for arc in range(len(fastest)):
        while fastest[arc] > slowest[arc] and unpaid[fastest[arc]] > most:
            fastest[arc] -= 1


@step
def _weightiest(length: Floats, cost: Floats, slowest: Indices, mode: Indices) -> int:
    """The arc whose mode costs and saves most. Taking it and barring it both raise the bound."""
    found, most = -1, -1.0
    for arc in range(len(mode)):
        if mode[arc] > slowest[arc]:
            weight = (cost[mode[arc]] - cost[slowest[arc]] + 1e-9) * (
                length[slowest[arc]] - length[mode[arc]]
            )
            if weight > most:
                found, most = arc, weight
    return found


def explore(network: PricedArcs, best: Indices, tree: Subtrees, cases: int, steps: int) -> int:
    """Work on the open `cases`, depth first, for so many passes. Returns how many are open then.

    `best` is improved in place. A case that cannot be finished, or split because the stack is
    full, stays open with its bound raised.
    """
    room = np.empty(len(network.cost)), np.empty_like(best), _Scratch.of(network.arcs)
    return _explore(network, best, tree, cases, steps, *room)


@lean
def _explore(
    network: PricedArcs,
    best: Indices,
    tree: Subtrees,
    cases: int,
    steps: int,
    unpaid: Floats,
    mode: Indices,
    scratch: _Scratch,
) -> int:
    length, cost, margin = network.length, network.cost, network.margin
    best_cost = _loosen(network, network.slowest, best, scratch)
    while cases and steps > 0:
        top = cases - 1
        slowest, fastest = tree.slowest[top], tree.fastest[top]
        if len(tree.bounds) > 1:
            _force(network, slowest, fastest, scratch)
        base = _extra_costs(cost, slowest, fastest, unpaid)
        _copy(slowest, mode)
        most = best_cost - margin - base
        paid, steps = _ascend(network, unpaid, mode, fastest, most, steps, scratch)
        tree.bounds[top] = max(tree.bounds[top], base + paid)
        split = _weightiest(length, cost, slowest, mode)
        taken = (slowest[split] + mode[split] + 1) // 2
        if steps and tree.bounds[top] <= best_cost - margin:
            found = _loosen(network, slowest, mode, scratch)
            if found < best_cost:
                best_cost = found
                _copy(mode, best)
        if tree.bounds[top] > best_cost - margin:
            cases, steps = top, steps - 4
            continue
        if steps == 0 or split < 0 or cases == len(tree.bounds):
            break
        _rule_out_dear(unpaid, slowest, fastest, best_cost - margin - base - paid)
        tree.bounds[cases] = tree.bounds[top]
        _copy(slowest, tree.slowest[cases])
        _copy(fastest, tree.fastest[cases])
        fastest[split], tree.slowest[cases, split] = taken - 1, taken
        cases, steps = cases + 1, steps - 6
    return cases


@step
def _copy(source: Indices, target: Indices) -> None:
    """Assigning to a slice would take seconds longer to compile."""
    for arc in range(len(source)):
        target[arc] = source[arc]
