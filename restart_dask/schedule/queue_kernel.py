"""The discrete-event simulation of nights on which jobs may have to wait for slots.

A job asks for its slots once it is ready and released, and holds them through its lag and its
run time. At each instant, all ends are settled first. Then the waiting jobs are tried in order of
rank, and each starts if all that it needs is free: one that does not fit lets the next one pass.

A waiting job is parked at one host that it lacks, and is tried again only when that host has room.
The nodes are cut into segments that share no host. Each is played by itself, on all nights, which
keeps it in the cache; one that needs no host takes the vectorised forward pass.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.compiled import index, inlined, lean, step, trailing_zeros, wide
from restart_dask.model.graph import Floats, Indices
from restart_dask.schedule.event_list import (
    Agenda,
    EventTree,
    empty_agenda,
    next_event,
    next_instant,
    schedule,
)
from restart_dask.schedule.kernel import Times, await_predecessors, run_at_once
from restart_dask.schedule.queues import UNFINISHED, Queues, Slots

_TILE = 8
"""Nights that are copied in and out together: those of one cache line."""

_ROUNDING = 1e-9
"""Of sums of fractional amounts."""

_HOST = np.dtype([("free", "f8"), ("head", "u4"), ("freed_by", "i4"), ("stirred", "?")], align=True)
"""`head` is the bit of its first parked job, and `freed_by` the job whose slot last fell free."""


def run_queues(
    queues: Queues, release: Floats, lag: Floats, runtime: Floats, times: Times, blocker: Indices
) -> None:
    """Fill in `times`, and whose slot each node waited for, or -1. All are ``[node, lane]``."""
    _each_night(queues, _State.of(queues), release, lag, runtime, *times, blocker)


class _State(NamedTuple):
    """Of the night in play, which leaves the hosts as it found them. The last four are stacks."""

    tile: Floats
    nodes: NDArray[np.void]
    awaited: Indices
    hosts: NDArray[np.void]
    parked: NDArray[np.int64]
    tree: EventTree
    """An event is a node's end (node), its release (~node), or an outage's start or end."""
    ready: NDArray[np.uint32]
    asking: NDArray[np.uint32]
    """The jobs that have come to need slots at this instant."""
    stirred: NDArray[np.uint32]
    """The hosts on which something has happened at this instant."""
    unmet: NDArray[np.uint32]
    """The needs for which jobs that were tried at this instant are to be parked."""

    @classmethod
    def of(cls, queues: Queues) -> "_State":
        nodes, hosts = len(queues.nodes), len(queues.last_bit)
        parked = np.zeros(len(queues.node_at) // 64 + 1, np.int64)
        np.bitwise_or.at(parked, queues.last_bit >> 6, 1 << (queues.last_bit & 63))
        at_rest = np.zeros(hosts, _HOST)
        at_rest["free"], at_rest["head"] = queues.slots.capacity, queues.last_bit
        return cls(
            np.empty((_TILE, nodes, 4)),
            queues.nodes.copy(),
            queues.awaited.copy(),
            at_rest,
            parked,
            EventTree.of(nodes + queues.slots.spans.size),
            *(np.empty(size + 1, np.uint32) for size in (nodes, nodes, hosts, nodes)),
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
    for segment in range(len(queues.segments) - 1):
        first, last = queues.segments[segment], queues.segments[segment + 1]
        has_hosts = queues.slots.needs.first[first] < queues.slots.needs.first[last]
        for node in range(first, last):
            is_race = queues.waits_for_first[node] and not has_hosts
            await_predecessors(queues.earlier, is_race, node, end, start[node])
            if not has_hosts:
                run_at_once(queues.waits_from[node], node, release, lag, runtime, start, end)
                for lane in range(runtime.shape[1]):
                    blocker[node, lane] = -1
        for lane in range(0, runtime.shape[1] if has_hosts else 0, _TILE):
            lanes = min(_TILE, runtime.shape[1] - lane)
            for node in range(index(first), index(last)):
                for at in range(lanes):
                    own, cell = state.tile[at, node], (node, index(lane + at))
                    own[0], own[1], own[2], own[3] = (
                        release[cell],
                        lag[cell],
                        runtime[cell],
                        start[cell],
                    )
            for at in range(lanes):
                _one_night(queues, state, state.tile[at], first, last)
            for node in range(index(first), index(last)):
                for at in range(lanes):
                    own, cell = state.tile[at, node], (node, index(lane + at))
                    start[cell], end[cell], blocker[cell] = own[0], own[1], own[2]


@inlined
def _one_night(queues: Queues, state: _State, night: Floats, first: int, last: int) -> None:
    """From each node's release, lag, run time and earliest start to its start, end and blocker."""
    roots, spans = wide(0), queues.slots.spans
    for node in range(index(first), index(last)):
        job, own = state.nodes[node], night[node]
        job.release, job.lag, job.runtime, job.start = own[0], own[1], own[2], own[3]
        state.awaited[node], state.ready[index(roots)] = queues.awaited[node], node
        roots += queues.awaited[node] == 0
    agenda = empty_agenda(state.tree, last - first + spans.size)
    for edge in range(spans.size):
        if first <= queues.first_holder[queues.outage_host[edge // 2]] < last:
            time = spans[edge // 2, edge % 2]
            agenda = schedule(state.tree, agenda, time, len(state.nodes) + edge)
    _play(queues, state, roots, agenda)
    for node in range(index(first), index(last)):
        job, own = state.nodes[node], night[node]
        own[0], own[1], own[2] = job.start, job.end, job.blocker


@inlined
def _play(queues: Queues, state: _State, ready: int, agenda: Agenda) -> None:
    """One night. `ready`, `asking` and `stirred` are how much of those stacks is in use."""
    slots, nodes = queues.slots, len(state.nodes)
    asking, stirred, now, instant = wide(0), wide(0), -np.inf, wide(0)
    while True:
        for at in range(ready):
            agenda, asking = _release(queues, state, state.ready[at], now, agenda, asking)
        if not agenda.events or next_instant(state.tree, agenda) != instant:
            agenda, stirred = _start_or_park(queues, state, asking, stirred, now, agenda)
            agenda = _give_out_slots(queues, state, stirred, now, agenda)
            asking, stirred, now = wide(0), wide(0), -np.inf
        if not agenda.events:
            return
        instant = next_instant(state.tree, agenda)
        event, agenda = next_event(state.tree, agenda)
        if event < 0:
            now, ready, state.ready[0] = max(now, state.nodes[~event].start), wide(1), ~event
        elif event < nodes:
            now = max(now, state.nodes[index(event)].end)
            ready, stirred = _end(queues, state, event, stirred)
        else:
            outage, is_back = divmod(event - nodes, 2)
            now, ready = max(now, slots.spans[outage, is_back]), wide(0)
            down = np.uint32(queues.outage_host[outage])
            state.hosts[down].free += slots.capacity[down] * (2 * is_back - 1)
            state.hosts[down].freed_by = -1
            stirred = _stir(queues, state, stirred, down)


@inlined
def _release(
    queues: Queues, state: _State, node: np.uint32, now: float, agenda: Agenda, asking: int
) -> tuple[Agenda, int]:
    """For a node that is ready. One that takes no time, or that never ends, needs no slot."""
    job = state.nodes[node]
    since = job.waits_from if job.waits_from < job.release else job.release
    job.start, job.blocker = max(job.start, now, since), -1
    takes = max(job.runtime, job.release - job.start)
    job.holds = (job.first_need < job.last_need) & (takes > 0) & (takes < UNFINISHED)
    if job.holds and job.start > now:
        return schedule(state.tree, agenda, job.start, ~wide(node)), asking
    if job.holds and not job.running:
        state.asking[index(asking)] = node
        return agenda, asking + 1
    return _start(queues, state, node, job.start, agenda), asking


@inlined
def _start_or_park(
    queues: Queues, state: _State, asking: int, stirred: int, now: float, agenda: Agenda
) -> tuple[Agenda, int]:
    """Rank does not matter to a job whose hosts have room for all that ask at this instant."""
    ample = np.inf if stirred else asking * queues.largest_amount
    for at in range(asking):
        node, has_room = state.asking[at], True
        job = state.nodes[node]
        for edge in range(job.first_need, job.last_need):
            has_room &= state.hosts[queues.needs[edge].host].free >= ample
        if has_room:
            agenda = _start(queues, state, node, now, agenda)
        else:
            need = queues.needs[job.first_need]
            _park(state, need.host, need.bit)
            stirred = _stir(queues, state, stirred, need.host)
    return agenda, stirred


@inlined
def _end(queues: Queues, state: _State, node: int, stirred: int) -> tuple[int, int]:
    """Free its slots. Return the numbers of nodes that it makes ready, and of stirred hosts."""
    job, ready = state.nodes[index(node)], wide(0)
    for edge in range(job.first_need, job.last_need if job.holds else job.first_need):
        need = queues.needs[edge]
        state.hosts[need.host].free += need.amount
        state.hosts[need.host].freed_by = node
        stirred = _stir(queues, state, stirred, need.host)
    for edge in range(queues.first_successor[index(node)], queues.first_successor[index(node + 1)]):
        after = state.ready[index(ready)] = queues.successors[edge]
        state.awaited[after] -= 1
        ready += state.awaited[after] == 0
    return ready, stirred


@inlined
def _give_out_slots(
    queues: Queues, state: _State, stirred: int, now: float, agenda: Agenda
) -> Agenda:
    """Try the jobs that are parked at the stirred hosts, by rank."""
    unmet, hosts = wide(0), state.hosts
    while stirred:
        best = stirred - 1
        for at in range(best if queues.entangled else 0):
            heads = hosts[state.stirred[at]].head, hosts[state.stirred[best]].head
            best = at if queues.rank_at[heads[0]] < queues.rank_at[heads[1]] else best
        number = state.stirred[index(best)]
        host = hosts[number]
        node = np.uint32(queues.node_at[host.head])
        host.head, job, fits = _unpark(state, host.head), state.nodes[node], True
        for edge in range(job.first_need, job.last_need):
            need = queues.needs[edge]
            if hosts[need.host].free < need.amount - _ROUNDING:
                state.unmet[unmet], fits = edge, False
        if fits:
            job.blocker = host.freed_by if job.start < now else -1
            agenda = _start(queues, state, node, now, agenda)
        unmet += not fits
        stirred -= 1
        state.stirred[index(best)], host.stirred = state.stirred[index(stirred)], False
        stirred = _stir(queues, state, stirred, number)
    for at in range(unmet):
        need = queues.needs[state.unmet[at]]
        _park(state, need.host, need.bit)
    return agenda


@inlined
def _start(queues: Queues, state: _State, node: np.uint32, now: float, agenda: Agenda) -> Agenda:
    job = state.nodes[node]
    job.start = now + job.lag
    for edge in range(job.first_need, job.last_need if job.holds else job.first_need):
        state.hosts[queues.needs[edge].host].free -= queues.needs[edge].amount
    if len(queues.outage_host) and job.holds:
        job.start = _clear_of_outages(queues.slots, node, job.start, job.runtime)
    job.end = max(job.start + job.runtime, job.release)
    return schedule(state.tree, agenda, job.end, wide(node))


@step
def _clear_of_outages(slots: Slots, node: np.uint32, start: float, runtime: float) -> float:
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
def _stir(queues: Queues, state: _State, stirred: int, number: np.uint32) -> int:
    """Put a host on the stack if it has both room and a parked job. It takes no branch."""
    host = state.hosts[number]
    is_new = (host.free > _ROUNDING) & (queues.node_at[host.head] >= 0) & (not host.stirred)
    state.stirred[index(stirred)] = number
    host.stirred |= is_new
    return int(stirred + is_new)


@inlined
def _park(state: _State, host: np.uint32, bit: np.uint32) -> None:
    state.parked[index(bit >> 6)] |= 1 << (bit & 63)
    state.hosts[host].head = min(state.hosts[host].head, bit)


@inlined
def _unpark(state: _State, bit: np.uint32) -> int:
    """Clear a bit, and return the next that is set."""
    word = wide(bit >> 6)
    state.parked[index(word)] ^= 1 << (bit & 63)
    later = state.parked[index(word)] & (-1 << (bit & 63))
    while not later:
        word += 1
        later = state.parked[index(word)]
    return 64 * word + trailing_zeros(later)
