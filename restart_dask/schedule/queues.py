"""The event-driven pass, for hosts with limited slots or an outage.

A job joins its host's queue once it is ready and released. Whenever a slot is free, the waiting
job of lowest rank takes it, and holds it through its lag and its run time. Everything that
happens at one instant is settled before any slot is given out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.compiled import inlined, lean
from restart_dask.model.graph import Edges, Floats, Graph, Indices

NEVER = 1e12
"""Seconds that stand for the run time of a job that fails for good."""

UNFINISHED = NEVER / 1000
"""Any later time follows from `NEVER`, even after a lever has cut that."""


class Slots(NamedTuple):
    """The hosts on which a job may have to wait."""

    host: Indices
    """For each node; -1 where it holds no slot."""
    rank: Indices
    """For each node. The lowest gets a free slot, and -1 marks a job that has one already."""
    capacity: Indices
    first_outage: Indices
    """Host h is down from ``outages[i, 0]`` to ``outages[i, 1]`` for i in its row, in order."""
    outages: Floats


_Whole = int | np.int64
"""Narrower integers and literals are widened first, as each would be compiled for anew."""

_Numbers = NDArray[np.int64]
_NONE = np.zeros(0, np.int32)
NO_SLOTS = Slots(_NONE, _NONE, _NONE, _NONE, np.zeros((0, 2)))


class Queues(NamedTuple):
    """A graph with its hosts. A node is ready once `awaited` of its predecessors have ended."""

    successors: Edges
    awaited: Indices
    slots: Slots

    @classmethod
    def of(cls, graph: Graph, slots: Slots) -> "Queues":
        awaited = np.where(graph.waits_for_first, 1, np.diff(graph.predecessors.first))
        return cls(graph.successors, awaited.astype(np.int32), slots)

    def starts(self, release: Floats, lag: Floats, runtime: Floats) -> tuple[Floats, Indices]:
        """When each node starts, and whose slot it waited for, or -1. All are ``[node, lane]``."""
        release, lag, runtime = (
            np.array(it.T, np.float64, order="C") for it in (release, lag, runtime)
        )
        nights = _Nights(release, lag, runtime, np.empty(lag.shape), np.empty(lag.shape, np.int32))
        _each_night(self, nights, _State.of(self))
        return nights.start.T.copy(), nights.blocker.T.copy()


class _Nights(NamedTuple):
    """``[lane, node]``. The last two are to be filled in."""

    release: Floats
    lag: Floats
    runtime: Floats
    start: Floats
    blocker: Indices


class _Heaps(NamedTuple):
    """Binary heaps in shared arrays: heap h has ``size[h]`` entries from ``base[h]`` on.

    There is one for each host's queue, and then `_STIRRED` and `_AGENDA`.
    """

    keys: Floats
    items: _Numbers
    base: _Numbers
    size: _Numbers


_STIRRED = np.int64(-2)
"""The hosts on which something has happened at this instant."""

_AGENDA = np.int64(-1)
"""Events by time: a node's release (node), its end (nodes + node) or a host's return (~host)."""


class _State(NamedTuple):
    """Of the night in play."""

    awaited: Indices
    ready_at: Floats
    free: Indices
    freed_by: Indices
    """For each host, the job whose slot last fell free, or -1."""
    heaps: _Heaps

    @classmethod
    def of(cls, queues: Queues) -> "_State":
        slots, nodes, hosts = queues.slots, len(queues.awaited), len(queues.slots.capacity)
        queued, outages = (
            np.bincount(slots.host[slots.host >= 0], minlength=hosts),
            len(slots.outages),
        )
        base = np.cumsum([0, *queued, 2 * queued.sum() + outages, nodes + outages])
        keys, items = np.empty(base[-1]), np.empty(base[-1], np.int64)
        heaps = _Heaps(keys, items, base[:-1], np.zeros(hosts + 2, np.int64))
        free, freed_by = np.empty((2, hosts), np.int32)
        return cls(np.empty(nodes, np.int32), np.empty(nodes), free, freed_by, heaps)


@lean
def _each_night(queues: Queues, nights: _Nights, state: _State) -> None:
    heaps, nodes = state.heaps, len(state.awaited)
    for lane in range(len(nights.runtime)):
        _open_night(queues, nights.release[lane], state)
        while heaps.size[_AGENDA]:
            now = heaps.keys[heaps.base[_AGENDA]]
            while heaps.size[_AGENDA] and heaps.keys[heaps.base[_AGENDA]] <= now:
                event = _pop(heaps, _AGENDA)
                if event >= nodes:
                    _end(queues, nights, lane, state, event - nodes, now)
                elif event >= 0:
                    _release(queues.slots, nights, lane, state, event, now)
                else:
                    state.freed_by[~event] = -1
                    _push(heaps, _STIRRED, 0.0, ~event)
            while heaps.size[_STIRRED]:
                _give_out_slots(queues.slots, nights, lane, state, _pop(heaps, _STIRRED), now)


@inlined
def _open_night(queues: Queues, release: Floats, state: _State) -> None:
    slots = queues.slots
    for node in range(len(release)):
        state.awaited[node] = queues.awaited[node]
        if queues.awaited[node] == 0:
            _push(state.heaps, _AGENDA, release[node], node)
    for host in range(len(slots.capacity)):
        state.free[host], state.freed_by[host] = slots.capacity[host], -1
        for outage in range(slots.first_outage[host], slots.first_outage[host + 1]):
            _push(state.heaps, _AGENDA, slots.outages[outage, 1], ~host)


@inlined
def _end(
    queues: Queues, nights: _Nights, lane: int, state: _State, node: _Whole, now: float
) -> None:
    host, successors = np.int64(queues.slots.host[node]), queues.successors
    if host >= 0 and nights.runtime[lane, node] < UNFINISHED:
        state.free[host], state.freed_by[host] = state.free[host] + 1, node
        _push(state.heaps, _STIRRED, 0.0, host)
    for edge in range(successors.first[node], successors.first[node + 1]):
        after = np.int64(successors.nodes[edge])
        state.awaited[after] -= 1
        if state.awaited[after] == 0 and nights.release[lane, after] <= now:
            _release(queues.slots, nights, lane, state, after, now)
        elif state.awaited[after] == 0:
            _push(state.heaps, _AGENDA, nights.release[lane, after], after)


@inlined
def _release(
    slots: Slots, nights: _Nights, lane: int, state: _State, node: _Whole, now: float
) -> None:
    host = np.int64(slots.host[node])
    if host >= 0:
        state.ready_at[node] = now
        _push(state.heaps, host, float(slots.rank[node]), node)
        _push(state.heaps, _STIRRED, 0.0, host)
    else:
        start = now + nights.lag[lane, node]
        nights.start[lane, node], nights.blocker[lane, node] = start, -1
        _push(state.heaps, _AGENDA, start + nights.runtime[lane, node], len(slots.host) + node)


@inlined
def _give_out_slots(
    slots: Slots, nights: _Nights, lane: int, state: _State, host: int, now: float
) -> None:
    heaps = state.heaps
    if heaps.size[host] == 0 or _clear_of_outages(slots, host, now, 0.0) > now:
        return
    while heaps.size[host] and (state.free[host] > 0 or heaps.keys[heaps.base[host]] < 0):
        node = _pop(heaps, host)
        runtime = nights.runtime[lane, node]
        state.free[host] -= runtime < UNFINISHED
        start = _clear_of_outages(slots, host, now + nights.lag[lane, node], runtime)
        nights.start[lane, node] = start
        nights.blocker[lane, node] = state.freed_by[host] if state.ready_at[node] < now else -1
        _push(heaps, _AGENDA, start + runtime, len(slots.host) + node)


@inlined
def _clear_of_outages(slots: Slots, host: int, start: float, runtime: float) -> float:
    """The first time from `start` at which a job can run through."""
    for outage in range(slots.first_outage[host], slots.first_outage[host + 1]):
        down, up = slots.outages[outage, 0], slots.outages[outage, 1]
        if start < up and (start >= down or start + runtime > down):
            start = up
    return start


@inlined
def _push(heaps: _Heaps, heap: _Whole, key: float, item: _Whole) -> None:
    keys, items, base, place = heaps.keys, heaps.items, heaps.base[heap], heaps.size[heap]
    heaps.size[heap] += 1
    while place and keys[base + (place - 1) // 2] > key:
        parent = (place - 1) // 2
        keys[base + place], items[base + place] = keys[base + parent], items[base + parent]
        place = parent
    keys[base + place], items[base + place] = key, item


@inlined
def _pop(heaps: _Heaps, heap: _Whole) -> int:
    """Take out the item with the least key."""
    heaps.size[heap] -= 1
    keys, items, base, size = heaps.keys, heaps.items, heaps.base[heap], heaps.size[heap]
    least, key, item, place = items[base], keys[base + size], items[base + size], 0
    while 2 * place + 1 < size:
        child = 2 * place + 1 + (keys[base + 2 * place + 2] < keys[base + 2 * place + 1])
        if keys[base + child] >= key:
            break
        keys[base + place], items[base + place] = keys[base + child], items[base + child]
        place = child
    keys[base + place], items[base + place] = key, item
    return int(least)
