"""Pools, locks and mutual exclusion, as hosts with slots."""

from collections.abc import Collection, Iterable, Mapping, Set
from math import inf
from typing import Any, NamedTuple

from restart_dask.formats.estate.entry import Entry, Estate
from restart_dask.model.dependencies import Dependency
from restart_dask.model.job import Repeat
from restart_dask.model.overlay import Host


class Precedence(NamedTuple):
    """What decides whether a job can run beside another."""

    after: tuple[Dependency, ...]
    repeat: Repeat | None


def add_lock(
    estate: Estate, name: str, exclusive: Iterable[Entry], shared: Collection[Entry] = ()
) -> None:
    """A readers-writer lock: a pool with a slot for each sharer, which the others take whole."""
    pool = f"lock:{name}"
    estate.pool_sizes[pool] = max(len(shared), 1)
    for entry in shared:
        entry.pools[pool] = 1
    for entry in exclusive:
        entry.pools[pool] = estate.pool_sizes[pool]


def keep_apart(estate: Estate, pairs: Iterable[tuple[str, str]]) -> None:
    """In each pair, the first job does not start while the second runs."""
    avoided_by: dict[str, set[str]] = {}
    for name, other in pairs:
        entry = estate.entries[name]
        if entry.is_container or estate.entries[other].is_container:
            estate.unsupported(f"the exclusion of a box, n({other}), is ignored", entry)
        else:
            avoided_by.setdefault(other, {other}).add(name)
    for name, group in avoided_by.items():
        others = [estate.entries[other] for other in sorted(group - {name})]
        if all(avoided_by.get(other) == group for other in group):
            add_lock(estate, min(group), [estate.entries[name]])
            continue
        add_lock(estate, name, [estate.entries[name]], others)
        for entry in (entry for entry in others if name not in avoided_by.get(entry.name, ())):
            how = "one-sided exclusion is taken as mutual"
            estate.log.approximated(how, entry.place, entry.name)


def hold_oversized(estate: Estate, sized: Set[str]) -> None:
    """A job that asks for more than a pool has waits for ever."""
    for entry in estate.entries.values():
        for pool, amount in entry.pools.items():
            if pool not in sized and amount > (size := estate.pool_sizes.get(pool, amount)):
                how = f"a job that needs more than the {size} slots of '{pool}' is on hold"
                estate.log.approximated(how, entry.place, entry.name)
                entry.hold, entry.pools[pool] = True, 1


def as_hosts(
    estate: Estate, sized: Set[str], waits: Mapping[str, Precedence]
) -> tuple[dict[str, Host], dict[str, float]]:
    """The pools that can run short, as hosts with slots, and how tight each such pool is.

    `sized` are the hosts whose slots an overlay gives. `waits` is in the order of the graph.
    """
    users: dict[str, list[Entry]] = {}
    for entry in filter(None, map(estate.entries.get, waits)):
        for pool in entry.pools if entry.kind in ("work", "wait") else ():
            users.setdefault(pool, []).append(entry)
    hosts: dict[str, Host] = {}
    room = dict.fromkeys(sized, 0.0)
    for pool, entries in users.items():
        if (size := estate.pool_sizes.get(pool)) is not None:
            estate.log.modelled("pools and locks")
            if _greatest_demand(pool, entries, waits) > size:
                hosts[pool] = Host(slots=max(size, 1))
                room.setdefault(pool, size)
        elif room.setdefault(pool, inf):
            what = f"the size of the pool '{pool}' is not in the export: give that host `slots`"
            estate.log.unsupported(what, entries[0].place, *(it.name for it in entries))
            for entry in entries:
                entry.unsupported.append(what)
    return hosts, room


def _greatest_demand(pool: str, entries: list[Entry], waits: Mapping[str, Precedence]) -> int:
    """An upper bound, from a greedy chain cover: the jobs of a chain run one at a time."""
    chains: dict[Dependency, int] = {}
    repeated = 0
    for entry in entries:
        after, repeat = waits[entry.name]
        amount = entry.pools[pool] * entry.copies
        if repeat:
            repeated += amount * (repeat.max_runs or 1)
        else:
            last = next(filter(chains.__contains__, after), "")
            chains[entry.name] = max(chains.pop(last, 0), amount)
    return repeated + sum(chains.values())


def placement(entry: Entry, room: Mapping[str, float]) -> dict[str, Any]:
    """A job's `host` and `pools`. Without a machine, its host is its tightest pool."""
    if entry.kind != "work":
        return {"pools": entry.pools} if entry.kind == "wait" else {}
    single = [pool for pool, amount in entry.pools.items() if amount == 1 and pool in room]
    host = entry.machine or min(single, key=lambda pool: (room[pool], pool), default=None)
    return {"host": host, "pools": dict(it for it in entry.pools.items() if it != (host, 1))}
