"""The discrete-event simulation of nights on which jobs may have to wait for slots.

A job asks for its slots once it is ready and released, and holds them through its lag and its
run time. At each instant, all ends are settled first. Then the waiting jobs are tried in order of
rank, and each starts if all that it needs is free: one that does not fit lets the next one pass.

A waiting job is parked at one host that it lacks, and is tried again only when that host wakes,
which is when it has room.

Each segment is played by itself, on all nights, which keeps it in the cache; one that needs no
host takes the vectorised forward pass.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.compiled import index, inlined, lean, prefetch, step, trailing_zeros, wide
from restart_dask.model.graph import Indices
from restart_dask.schedule import event_list
from restart_dask.schedule.event_list import Agenda, EventTree, schedule
from restart_dask.schedule.kernel import Draws, Times, await_predecessors, run_at_once
from restart_dask.schedule.queues import FANOUT, UNFINISHED, Queues

_TILE = 8
"""Nights that are copied in and out together: those of one cache line."""

_MANY_EVENTS = 32
"""With more than this to come, the jobs in play no longer fit the first-level cache."""

_TIMES = np.dtype([(key, "f8") for key in ("start", "lag", "runtime", "end")], align=True)
"""Until a job starts, `end` holds its release. From then on, `lag` holds its blocker."""

_END, _END_WITHOUT_SLOTS, _RELEASE = range(3)
"""The kinds of event. An event is four times its node, plus its kind."""

Records = NDArray[np.void]


def run_queues(queues: Queues, draws: Draws, times: Times, blocker: Indices) -> None:
    """Fill in `times`, and whose slot each node waited for, or -1. All are ``[node, lane]``."""
    (nodes, lanes), outages = blocker.shape, queues.outages.nodes
    tile = np.empty((min(_TILE, lanes), len(queues.needs)), _TIMES)
    tile["end"][:, outages] = queues.needs["time"][outages]
    nights = _Night(
        tile,
        EventTree.of(int(np.diff(queues.segments).max()) + len(outages)),
        np.full(nodes + FANOUT, -1, np.int32),
        *np.empty((4, max(nodes, len(queues.hosts)) + 1), np.uint32),
    )
    own = queues._replace(hosts=queues.hosts.copy(), parked=queues.parked.copy())
    _each_night(own, nights, draws, times, blocker)


class _Night(NamedTuple):
    """The night in play, which leaves the hosts as it found them. The last four are stacks."""

    times: Records
    tree: EventTree
    awaited: Indices
    ready: NDArray[np.uint32]
    asking: NDArray[np.uint32]
    """The jobs that have come to need slots at this instant."""
    woken: NDArray[np.uint32]
    """The hosts that have both room and parked jobs at this instant."""
    unmet: NDArray[np.uint32]
    """The needs for which jobs that were tried at this instant are to be parked."""


@lean
def _each_night(
    queues: Queues, nights: _Night, draws: Draws, times: Times, blocker: Indices
) -> None:
    """`nights` has the times of a whole tile."""
    (start, end), tile, lanes = times, nights.times, blocker.shape[1]
    for segment in range(len(queues.has_hosts)):
        has_hosts = queues.has_hosts[segment]
        nodes = range(index(queues.segments[segment]), index(queues.segments[segment + 1]))
        for node in nodes:
            is_race = queues.waits_for_first[node] and not has_hosts
            await_predecessors(queues.earlier, is_race, node, end, start[node])
            if not has_hosts:
                run_at_once(queues.needs[node].time, node, draws, times)
                for lane in range(lanes):
                    blocker[node, lane] = -1
        for lane in range(0, lanes if has_hosts else 0, _TILE):
            in_tile = range(min(_TILE, lanes - lane))
            for node in nodes:
                for at in in_tile:
                    own, cell = tile[at, node], (node, index(lane + at))
                    own.start, own.lag = start[cell], draws.lag[cell]
                    own.runtime, own.end = draws.runtime[cell], draws.release[cell]
            for at in in_tile:
                _one_night(queues, _Night(tile[at], *nights[1:]), segment, nodes)
            for node in nodes:
                for at in in_tile:
                    own, cell = tile[at, node], (node, index(lane + at))
                    start[cell], end[cell] = own.start, own.end
                    blocker[cell] = own.lag if own.lag < len(end) else -1


@inlined
def _one_night(queues: Queues, night: _Night, segment: int, nodes: range) -> None:
    """`ready`, `asking` and `woken` are how much of those stacks is in use."""
    tree, agenda, now = night.tree, event_list.empty_agenda(night.tree), -np.inf
    ready = asking = woken = wide(0)
    for each in nodes:
        need, own = queues.needs[each], night.times[each]
        own.start = max(own.start, need.time if need.time < own.end else own.end)
        night.awaited[each], night.ready[index(ready)] = need.awaited, each
        ready += need.awaited == 0
    for edge in range(queues.outages.first[segment], queues.outages.first[segment + 1]):
        row = queues.outages.nodes[edge]
        agenda = schedule(tree, agenda, night.times[row].end, 4 * row + _END)
    while True:
        while ready:
            ready -= 1
            node = night.ready[index(ready)]
            agenda, asking = _release(queues, night, node, now, agenda, asking)
        if not event_list.has_more_at_this_instant(tree, agenda):
            agenda = _give_out_slots(queues, night, asking, woken, now, agenda)
            asking = woken = wide(0)
            if not agenda.events:
                break
        event, agenda = event_list.next_event(tree, agenda)
        row, kind = event >> 2, event & 3
        if kind == _RELEASE:
            now, ready, night.ready[0] = max(now, night.times[row].start), 1, row
        else:
            now, ready = max(now, night.times[row].end), _end(queues, night, row)
        if kind == _END:
            woken = _free_slots(queues, night, row, woken)
        if agenda.events > _MANY_EVENTS:
            _prefetch_for(queues, night.times, event_list.peek(tree, agenda) >> 2)
    event_list.reset(tree, agenda)


@inlined
def _prefetch_for(queues: Queues, times: Records, node: int) -> None:
    """Fetch what the end of a node will need."""
    prefetch(times, node)
    prefetch(queues.needs, node)
    for column in range(FANOUT):
        after = queues.successors[index(node)].nodes[column]
        prefetch(times, wide(after))
        prefetch(queues.needs, wide(after))


@inlined
def _release(
    queues: Queues, night: _Night, node: int, now: float, agenda: Agenda, asking: int
) -> tuple[Agenda, int]:
    """For a node that is ready. One that takes no time, or that never ends, needs no slot."""
    own = night.times[node]
    start = max(own.start, now)
    if not (queues.needs[node].amount and 0 < max(own.runtime, own.end - start) < UNFINISHED):
        own.start = start + own.lag
        own.end, own.lag = max(own.start + own.runtime, own.end), -1
        agenda = schedule(night.tree, agenda, own.end, 4 * node + _END_WITHOUT_SLOTS)
    elif start > now:
        agenda = schedule(night.tree, agenda, start, 4 * node + _RELEASE)
    else:
        night.asking[index(asking)] = node
        asking += 1
    return agenda, asking


@inlined
def _end(queues: Queues, night: _Night, node: int) -> int:
    """Return the number of nodes that it makes ready."""
    row, ready = queues.successors[node], 0
    while True:
        for column in range(FANOUT):
            after = night.ready[index(ready)] = row.nodes[column]
            left = night.awaited[after] = night.awaited[after] - 1
            ready += left == 0
        if not row.next:
            return ready
        row = queues.successors[row.next]


@inlined
def _free_slots(queues: Queues, night: _Night, node: int, woken: int) -> int:
    need = queues.needs[node]
    while True:
        host = queues.hosts[need.host]
        host.free, host.freed_by = host.free + need.amount, node
        if host.head != host.last_bit:
            woken = _wake(queues, night, woken, need.host)
        if not need.next:
            return woken
        need = queues.needs[need.next]


@inlined
def _give_out_slots(
    queues: Queues, night: _Night, asking: int, woken: int, now: float, agenda: Agenda
) -> Agenda:
    """Rank does not matter to a job whose hosts have room for all that may start at this instant.

    The others are parked, and then the jobs at the woken hosts are tried by rank.
    """
    while asking:
        asking -= 1
        node = night.asking[index(asking)]
        has_room = not woken and _lacking(queues, node, asking * queues.largest_amount) < 0
        if has_room or queues.running[node]:
            agenda = _start(queues, night, node, wide(-1), now, agenda)
        else:
            night.times[node].start = now
            _park(queues, node)
            woken = _wake(queues, night, woken, queues.needs[node].host)
    unmet = 0
    while woken:
        woken -= 1
        if queues.several_hosts:
            _bring_first_in_turn_to_top(queues, night, woken)
        number = night.woken[index(woken)]
        host = queues.hosts[number]
        node, host.woken = queues.node_at[host.head], False
        host.head = _unpark(queues.parked, host.head)
        lacking = _lacking(queues, node, wide(0))
        if lacking < 0:
            blocker = host.freed_by if night.times[node].start < now else -1
            agenda = _start(queues, night, node, blocker, now, agenda)
        else:
            night.unmet[index(unmet)] = lacking
            unmet += 1
        woken = _wake(queues, night, woken, number)
    while unmet:
        unmet -= 1
        _park(queues, night.unmet[index(unmet)])
    return agenda


@inlined
def _bring_first_in_turn_to_top(queues: Queues, night: _Night, top: int) -> None:
    stack, hosts, rank, node_at = night.woken, queues.hosts, queues.rank, queues.node_at
    for at in range(top):
        if rank[node_at[hosts[stack[at]].head]] < rank[node_at[hosts[stack[top]].head]]:
            stack[at], stack[top] = stack[top], stack[at]


@inlined
def _lacking(queues: Queues, row: np.uint32, to_spare: int) -> int:
    """The first of a job's needs that cannot be met with so much `to_spare`, or -1."""
    while True:
        need = queues.needs[row]
        if queues.hosts[need.host].free < need.amount + to_spare:
            return wide(row)
        if not need.next:
            return -1
        row = need.next


@inlined
def _start(
    queues: Queues, night: _Night, node: int, blocker: int, now: float, agenda: Agenda
) -> Agenda:
    own, need = night.times[node], queues.needs[node]
    start = now + own.lag
    while True:
        queues.hosts[need.host].free -= need.amount
        if not need.next:
            break
        need = queues.needs[need.next]
    if len(queues.outages.nodes):
        start = _clear_of_outages(queues.needs, queues.hosts, node, start, own.runtime)
    own.start, own.end, own.lag = start, max(start + own.runtime, own.end), blocker
    return schedule(night.tree, agenda, own.end, 4 * node + _END)


@step
def _clear_of_outages(
    needs: Records, hosts: Records, node: int, start: float, runtime: float
) -> float:
    """The first time from `start` at which a job can run through on all of its hosts."""
    need, earlier = needs[node], start
    while True:
        for row in range(hosts[need.host].first_outage, hosts[need.host].last_outage, 2):
            down, up = needs[row].time, needs[row + 1].time
            if start < up and (start >= down or start + runtime > down):
                start = up
        if start > earlier:
            need, earlier = needs[node], start
        elif need.next:
            need = needs[need.next]
        else:
            return start


@inlined
def _wake(queues: Queues, night: _Night, woken: int, number: np.uint32) -> int:
    """Put a host on the stack if it has both room and a parked job. It takes no branch."""
    host = queues.hosts[number]
    is_new = (host.free >= host.least_amount) & (host.head != host.last_bit) & (not host.woken)
    night.woken[index(woken)] = number
    host.woken |= is_new
    return wide(woken + is_new)


@inlined
def _park(queues: Queues, row: int) -> None:
    need = queues.needs[row]
    queues.parked[need.bit >> 6] |= 1 << (need.bit & 63)
    queues.hosts[need.host].head = min(queues.hosts[need.host].head, need.bit)


@inlined
def _unpark(parked: NDArray[np.int64], bit: np.uint32) -> int:
    """Clear a bit, and return the next that is set."""
    word = wide(bit >> 6)
    parked[index(word)] ^= 1 << (bit & 63)
    later = parked[index(word)] & (-1 << (bit & 63))
    while not later:
        word += 1
        later = parked[index(word)]
    return 64 * word + trailing_zeros(later)
