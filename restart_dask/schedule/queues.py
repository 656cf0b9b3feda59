"""The discrete-event simulation of nights on which jobs may have to wait for slots.

A job asks for its slots once it is ready and released, and holds them through its lag and its
run time. At each instant, all ends are settled first. Then the waiting jobs are tried in order of
rank, and each starts if all that it needs is free: one that does not fit lets the next one pass.

A waiting job is parked at one host that it lacks, and is tried again only when that host has room.
The event list is a tournament tree of integers, each a time with the event's number in its lowest
bits, so that its upkeep needs no branch. Times that differ only in those bits are one instant.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.compiled import inlined, lean, trailing_zeros, wide
from restart_dask.model.graph import Edges, Flags, Floats, Graph, Indices

NEVER = 1e12
"""Seconds that stand for the run time of a job that fails for good."""

UNFINISHED = NEVER / 1000
"""Any later time follows from `NEVER`, even after a lever has cut that."""

_Integers = NDArray[np.int64]
_NO_EVENT = np.iinfo(np.int64).max
_ROUNDING = 1e-9
"""Of sums of fractional amounts."""


class Slots(NamedTuple):
    """The hosts on which a job may have to wait, numbered as in `Instances.hosts`."""

    needs: Edges
    """The hosts of each node."""
    amounts: Floats
    """For each edge of `needs`."""
    rank: Indices
    """For each node, a different number. The lowest is the first to be tried."""
    running: Flags
    """The nodes that have their slots already."""
    capacity: Floats
    outages: Edges
    """For each host, its rows of `spans`, in order."""
    spans: Floats
    """``[outage, from or to]``."""

    def holders(self, host: int) -> Indices:
        return np.compress(self.needs.nodes == host, self.needs.owners())

    @property
    def host(self) -> Indices:
        host = np.full(len(self.rank), -1, np.int32)
        host[self.needs.owners()] = self.needs.nodes
        return host


_NONE = Edges.from_rows([])
NO_SLOTS = Slots(
    _NONE, np.zeros(0), _NONE.nodes, np.zeros(0, np.bool_), np.zeros(0), _NONE, np.zeros((0, 2))
)

_NODE = np.dtype(
    [(key, "f8") for key in ("release", "lag", "runtime", "waits_from", "start", "end", "ready")]
    + [(key, "i4") for key in ("awaited", "blocker", "woken", "leaf")],
    align=True,
)
"""All that is known of a node on the night in play, side by side for the cache's sake."""


class Queues(NamedTuple):
    """A graph with its hosts. Each host has a row of bits: one for each of its jobs, by rank."""

    successors: Edges
    awaited: Indices
    """How many of a node's predecessors must end before it is ready."""
    waits_from: Floats
    slots: Slots
    by_rank: Indices
    first_word: _Integers
    """Where each host's row begins."""
    bit: _Integers
    """For each edge of `Slots.needs`."""
    node_at: Indices
    """For each bit."""
    outage_host: Indices

    @classmethod
    def of(cls, graph: Graph, waits_from: Floats, slots: Slots) -> "Queues":
        awaited = np.where(graph.waits_for_first, 1, np.diff(graph.predecessors.first))
        node, host = slots.needs.owners(), slots.needs.nodes
        jobs = np.bincount(host, minlength=len(slots.capacity))
        first_word = np.append(0, np.cumsum(jobs // 64 + 1))
        place = np.argsort(np.lexsort((slots.rank[node], host)))
        bit = place + (64 * first_word[:-1] - np.cumsum(jobs) + jobs)[host]
        node_at = np.zeros(64 * first_word[-1], np.int32)
        node_at[bit] = node
        by_rank = np.argsort(slots.rank).astype(np.int32)
        return cls(
            graph.successors,
            awaited.astype(np.int32),
            waits_from,
            slots,
            by_rank,
            first_word,
            bit,
            node_at,
            slots.outages.owners(),
        )

    def run(self, release: Floats, lag: Floats, runtime: Floats) -> tuple[Floats, Floats, Indices]:
        """Each node's start, its end, and whose slot it waited for, or -1. All ``[node, lane]``."""
        start, end, blocker = (
            np.empty(lag.shape),
            np.empty(lag.shape),
            np.empty(lag.shape, np.int32),
        )
        _each_night(self, _State.of(self), release, lag, runtime, start, end, blocker)
        return start, end, blocker


class _State(NamedTuple):
    """Event n is node n's end. Then come each outage's start and end, and then a try by rank."""

    nodes: NDArray[np.void]
    free: Floats
    freed_by: Indices
    """For each host, the job whose slot last fell free, or -1."""
    parked: _Integers
    first_parked: _Integers
    """For each host, a word of `parked` before which its row is empty."""
    tree: _Integers
    spare_leaves: _Integers
    """A stack, of which the first ``sizes[0]`` are in use."""
    sizes: _Integers
    """The number of events, and the root of the part of the tree that they have needed."""
    mask: int
    """The bits of an event's number."""

    @classmethod
    def of(cls, queues: Queues) -> "_State":
        nodes, hosts = len(queues.awaited), len(queues.slots.capacity)
        leaves = 1 << (nodes + queues.slots.spans.size).bit_length()
        return cls(
            np.zeros(nodes + queues.slots.spans.size, _NODE),
            np.empty(hosts),
            np.empty(hosts, np.int32),
            np.zeros(queues.first_word[-1], np.int64),
            queues.first_word[1:].copy(),
            np.full(2 * leaves, _NO_EVENT),
            np.arange(leaves, 2 * leaves),
            np.array([0, leaves]),
            2 * leaves - 1,
        )


@lean
def _each_night(
    queues: Queues,
    state: _State,
    release: Floats,
    lag: Floats,
    runtime: Floats,
    start: Floats,
    end: Floats,
    blocker: Indices,
) -> None:
    slots, nodes, first_try = queues.slots, len(queues.awaited), len(state.nodes)
    for lane in range(runtime.shape[1]):
        for host in range(len(slots.capacity)):
            state.free[host], state.freed_by[host] = slots.capacity[host], -1
        for event in range(nodes, first_try):
            state.nodes[event].end = slots.spans[(event - nodes) // 2, (event - nodes) % 2]
            _schedule(state, event, state.nodes[event].end, event)
        for node in range(nodes):
            own = state.nodes[node]
            own.release, own.lag, own.runtime = (
                release[node, lane],
                lag[node, lane],
                runtime[node, lane],
            )
            own.waits_from, own.awaited = queues.waits_from[node], queues.awaited[node]
            if own.awaited == 0:
                _ready(slots, state, node, -np.inf)
        while state.sizes[0]:
            event = state.tree[state.sizes[1]] & state.mask
            node = wide(queues.by_rank[event - first_try]) if event >= first_try else event
            state.sizes[0] -= 1
            state.spare_leaves[state.sizes[0]] = leaf = wide(state.nodes[node].leaf)
            _replay(state, leaf, wide(_NO_EVENT))
            if event >= first_try:
                _try_to_start(queues, state, node)
            elif event < nodes:
                _end(queues, state, node)
            else:
                host, is_back = (
                    wide(queues.outage_host[(event - nodes) // 2]),
                    (event - nodes) % 2,
                )
                state.free[host] += slots.capacity[host] * (2 * is_back - 1)
                state.freed_by[host] = -1
                _wake(queues, state, host, 64 * state.first_parked[host], state.nodes[event].end)
        for node in range(nodes):
            own = state.nodes[node]
            start[node, lane], end[node, lane], blocker[node, lane] = (
                own.start,
                own.end,
                own.blocker,
            )


@inlined
def _ready(slots: Slots, state: _State, node: int, now: float) -> None:
    """A job that takes no time, or that never ends, needs no slot."""
    own = state.nodes[node]
    own.ready = own.start = max(
        now, own.waits_from if own.waits_from < own.release else own.release
    )
    own.blocker, own.woken = -1, -1
    takes = max(own.runtime, own.release - own.ready)
    if slots.needs.first[node] < slots.needs.first[node + 1] and 0 < takes < UNFINISHED:
        event, time = len(state.nodes) + slots.rank[node], own.ready
    else:
        own.start += own.lag
        own.end, own.woken = max(own.start + own.runtime, own.release), -2
        event, time = node, own.end
    _schedule(state, node, time, event)


@inlined
def _try_to_start(queues: Queues, state: _State, node: int) -> None:
    """Take the slots, or be parked. Either way, the host that woke it may wake the next."""
    slots, own = queues.slots, state.nodes[node]
    first, last, now = slots.needs.first[node], slots.needs.first[node + 1], own.start
    lacking, woken_at = -1, -1
    for edge in range(first, last):
        host = slots.needs.nodes[edge]
        lacking = edge if state.free[host] < slots.amounts[edge] - _ROUNDING else lacking
        woken_at = edge if host == own.woken else woken_at
    if lacking >= 0 and not slots.running[node]:
        bit, host = queues.bit[lacking], slots.needs.nodes[lacking]
        state.parked[bit >> 6] |= 1 << (bit & 63)
        state.first_parked[host] = min(state.first_parked[host], bit >> 6)
    else:
        for edge in range(first, last):
            state.free[slots.needs.nodes[edge]] -= slots.amounts[edge]
        own.start = now + own.lag
        if len(slots.spans):
            own.start = _clear_of_outages(slots, node, own.start, own.runtime)
        own.end = max(own.start + own.runtime, own.release)
        _schedule(state, node, own.end, node)
    if woken_at >= 0:
        _wake(queues, state, wide(own.woken), queues.bit[woken_at] + 1, now)


@inlined
def _end(queues: Queues, state: _State, node: int) -> None:
    slots, successors, now = queues.slots, queues.successors, state.nodes[node].end
    if state.nodes[node].woken != -2:
        for edge in range(slots.needs.first[node], slots.needs.first[node + 1]):
            host = wide(slots.needs.nodes[edge])
            state.free[host], state.freed_by[host] = state.free[host] + slots.amounts[edge], node
            _wake(queues, state, host, 64 * state.first_parked[host], now)
    for edge in range(successors.first[node], successors.first[node + 1]):
        after = wide(successors.nodes[edge])
        state.nodes[after].awaited -= 1
        if state.nodes[after].awaited == 0:
            _ready(slots, state, after, now)


@inlined
def _wake(queues: Queues, state: _State, host: int, bit: int, now: float) -> None:
    """If the host has room, give a try to the first job that is parked there from `bit` on."""
    word, wanted = bit >> 6, -1 << (bit & 63)
    while state.free[host] > _ROUNDING and word < queues.first_word[host + 1]:
        waiting = state.parked[word] & wanted
        if waiting:
            state.parked[word] ^= waiting & -waiting
            node = wide(queues.node_at[64 * word + trailing_zeros(waiting)])
            own = state.nodes[node]
            own.start, own.woken, own.blocker = now, host, state.freed_by[host]
            _schedule(state, node, now, len(state.nodes) + queues.slots.rank[node])
            return
        if state.first_parked[host] == word and not state.parked[word]:
            state.first_parked[host] += 1
        word, wanted = word + 1, -1


@inlined
def _clear_of_outages(slots: Slots, node: int, start: float, runtime: float) -> float:
    """The first time from `start` at which a job can run through on all of its hosts."""
    earlier = np.nan
    while start != earlier:
        earlier = start
        for edge in range(slots.needs.first[node], slots.needs.first[node + 1]):
            host = slots.needs.nodes[edge]
            for outage in range(slots.outages.first[host], slots.outages.first[host + 1]):
                down, up = slots.spans[outage, 0], slots.spans[outage, 1]
                if start < up and (start >= down or start + runtime > down):
                    start = up
    return start


@inlined
def _schedule(state: _State, node: int, time: float, event: int) -> None:
    """A node has at most one event at a time."""
    bits = wide(np.float64(time + 0.0).view(np.int64))
    in_order = bits ^ ((bits >> 63) & _NO_EVENT)
    leaf = state.nodes[node].leaf = state.spare_leaves[state.sizes[0]]
    state.sizes[0] += 1
    if state.sizes[0] * state.sizes[1] > len(state.spare_leaves):
        state.sizes[1] //= 2
    _replay(state, leaf, (in_order & ~state.mask) | event)


@inlined
def _replay(state: _State, leaf: int, key: int) -> None:
    """Put a key at a leaf, and settle the matches from there to the root."""
    tree, place, root = state.tree, np.uint64(leaf), np.uint64(state.sizes[1])
    tree[place] = key
    while place > root:
        key = min(key, tree[place ^ np.uint64(1)])
        place >>= np.uint64(1)
        tree[place] = key
