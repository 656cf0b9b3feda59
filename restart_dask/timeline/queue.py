"""The event-driven pass, for hosts with limited slots or an outage.

A job joins its host's queue once it is ready and released. Whenever a slot is free, the waiting
job of lowest rank takes it, and holds it through its lag and its run time. Everything that
happens at one instant is settled before any slot is given out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.compiled import compiled, step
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
        nights = (np.array(it.T, np.float64, order="C") for it in (release, lag, runtime))
        start, blocker = _each_night(*self, *nights)
        return start.T.copy(), blocker.T.copy()


@compiled
def _each_night(
    successors: Edges, awaited: Indices, slots: Slots, release: Floats, lag: Floats, runtime: Floats
) -> tuple[Floats, Indices]:
    start, blocker = np.empty(runtime.shape), np.empty(runtime.shape, np.int32)
    for lane in range(len(runtime)):
        night = release[lane], lag[lane], runtime[lane], start[lane], blocker[lane]
        _one_night(successors, awaited, slots, *night)
    return start, blocker


@compiled
def _one_night(  # noqa: C901 - one event loop, whose state is in its locals
    successors: Edges,
    awaited: Indices,
    slots: Slots,
    release: Floats,
    lag: Floats,
    runtime: Floats,
    start: Floats,
    blocker: Indices,
) -> None:
    nodes, hosts = len(runtime), len(slots.capacity)
    awaited, free = awaited.copy(), slots.capacity.copy()
    freed_by, ready_at = np.full(hosts, -1, np.int32), np.empty(nodes)
    due, stirred = np.empty(nodes, np.int64), np.empty(2 * nodes + len(slots.outages), np.int64)

    # Binary heaps in shared arrays: each host's queue at its `base`, and the agenda at `top`.
    base, waiting = _queue_bases(slots), np.zeros(hosts + 1, np.int64)
    top, events = base[hosts], waiting[hosts]
    keys = np.empty(top + nodes + len(slots.outages))
    items = np.empty(len(keys), np.int64)

    # An event is a node's release (node), its end (nodes + node) or a host's return (~host).
    for node in range(nodes):
        if awaited[node] == 0:
            events = _push(keys, items, top, events, release[node], node)
    for host in range(hosts):
        for outage in range(slots.first_outage[host], slots.first_outage[host + 1]):
            events = _push(keys, items, top, events, slots.outages[outage, 1], ~host)

    while events:
        now, dues, stirs = keys[top], 0, 0
        while dues or (events and keys[top] <= now):
            if dues:
                dues -= 1
                event = due[dues]
            else:
                event, events = items[top], _pop(keys, items, top, events)
            node = event - nodes if event >= nodes else event
            host = ~event if event < 0 else slots.host[node]
            if host >= 0:
                stirred[stirs], stirs = host, stirs + 1
            if event >= nodes:
                if host >= 0 and runtime[node] < UNFINISHED:
                    free[host], freed_by[host] = free[host] + 1, node
                for edge in range(successors.first[node], successors.first[node + 1]):
                    after = successors.nodes[edge]
                    awaited[after] -= 1
                    if awaited[after] == 0 and release[after] <= now:
                        due[dues], dues = after, dues + 1
                    elif awaited[after] == 0:
                        events = _push(keys, items, top, events, release[after], after)
            elif event < 0:
                freed_by[host] = -1
            elif host >= 0:
                ready_at[node], rank = now, float(slots.rank[node])
                waiting[host] = _push(keys, items, base[host], waiting[host], rank, node)
            else:
                start[node], blocker[node] = now + lag[node], -1
                events = _push(keys, items, top, events, start[node] + runtime[node], nodes + node)

        for stir in range(stirs):
            host = stirred[stir]
            if waiting[host] == 0 or _clear_of_outages(slots, host, now, 0.0) > now:
                continue
            while waiting[host] and (free[host] > 0 or keys[base[host]] < 0):
                node = items[base[host]]
                waiting[host] = _pop(keys, items, base[host], waiting[host])
                free[host] -= runtime[node] < UNFINISHED
                start[node] = _clear_of_outages(slots, host, now + lag[node], runtime[node])
                blocker[node] = freed_by[host] if ready_at[node] < now else -1
                events = _push(keys, items, top, events, start[node] + runtime[node], nodes + node)


@compiled
def _queue_bases(slots: Slots) -> _Numbers:
    base = np.zeros(len(slots.capacity) + 1, np.int64)
    for host in slots.host:
        base[host + 1] += host >= 0
    for host in range(len(slots.capacity)):
        base[host + 1] += base[host]
    return base


@step
def _clear_of_outages(slots: Slots, host: int, start: float, runtime: float) -> float:
    """The first time from `start` at which a job can run through."""
    for outage in range(slots.first_outage[host], slots.first_outage[host + 1]):
        down, up = slots.outages[outage, 0], slots.outages[outage, 1]
        if start < up and (start >= down or start + runtime > down):
            start = up
    return start


@step
def _push(keys: Floats, items: _Numbers, base: int, size: int, key: float, item: int) -> int:
    place = size
    while place and keys[base + (place - 1) // 2] > key:
        parent = (place - 1) // 2
        keys[base + place], items[base + place] = keys[base + parent], items[base + parent]
        place = parent
    keys[base + place], items[base + place] = key, item
    return size + 1


@step
def _pop(keys: Floats, items: _Numbers, base: int, size: int) -> int:
    size -= 1
    key, item, place = keys[base + size], items[base + size], 0
    while 2 * place + 1 < size:
        child = 2 * place + 1 + (keys[base + 2 * place + 2] < keys[base + 2 * place + 1])
        if keys[base + child] >= key:
            break
        keys[base + place], items[base + place] = keys[base + child], items[base + child]
        place = child
    keys[base + place], items[base + place] = key, item
    return size
