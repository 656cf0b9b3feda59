"""Pools, locks and mutual exclusion, as hosts with slots."""

from collections.abc import Iterable, Mapping, Set
from math import inf
from typing import Any

from restart_dask.formats.estate.entry import Entry, Estate
from restart_dask.model.overlay import Host


def keep_apart(estate: Estate, pairs: Iterable[tuple[str, str]]) -> None:
    """Give a lock to each group of jobs of which no two may run together.

    In each pair, the first job does not start while the second runs. One lock for a job and
    all that avoid it would make those wait for each other too, so only cliques get one.
    """
    import networkx as nx

    avoids: nx.DiGraph[str] = nx.DiGraph(list(pairs))
    apart = avoids.to_undirected()
    for group in nx.connected_components(apart):
        entries = [estate.entries[name] for name in sorted(group)]
        is_clique = all(len(apart[name]) == len(group) - 1 for name in group)
        if not is_clique or any(entry.kind != "work" for entry in entries):
            for entry in filter(lambda entry: avoids[entry.name], entries):
                what = "exclusion that is not among a closed group of plain jobs is ignored"
                estate.account.unsupported(what, entry.place, entry.name)
            continue
        lock = f"lock:{entries[0].name}"
        estate.pool_sizes[lock] = 1
        for entry in entries:
            entry.pools[lock] = 1
            if not all(avoids.has_edge(other, entry.name) for other in avoids[entry.name]):
                how = "one-sided exclusion is taken as mutual"
                estate.account.approximated(how, entry.place, entry.name)


def as_hosts(estate: Estate, sized: Set[str]) -> tuple[dict[str, Host], dict[str, int]]:
    """The hosts with their slots, and a rank for each pool that can run short, tightest first.

    `sized` are the hosts whose slots an overlay gives.
    """
    users: dict[str, list[Entry]] = {}
    for entry in estate.entries.values():
        for pool in entry.pools if entry.kind == "work" else ():
            users.setdefault(pool, []).append(entry)
    hosts: dict[str, Host] = {}
    for pool, entries in users.items():
        size = estate.pool_sizes.get(pool)
        if size is None:
            if pool not in sized:
                what = f"the size of the pool '{pool}' is not in the export: give that host `slots`"
                estate.account.unsupported(what, entries[0].place, *(it.name for it in entries))
            continue
        estate.account.modelled("pools and locks")
        if pool not in sized:
            _hold_oversized(estate, pool, size, entries)
        demand = sum(entry.pools[pool] * entry.copies for entry in entries)
        if demand > size or any(_may_overlap(entry, estate) for entry in entries):
            hosts[pool] = Host(slots=max(size, 1))
    kept = [
        pool for pool in users if pool in hosts or pool in sized or pool not in estate.pool_sizes
    ]
    kept.sort(key=lambda pool: (pool not in sized, estate.pool_sizes.get(pool, inf), pool))
    return hosts, {pool: rank for rank, pool in enumerate(kept)}


def _may_overlap(entry: Entry, estate: Estate) -> bool:
    return any(each.overlap for each in (entry, *estate.ancestors(entry)))


def _hold_oversized(estate: Estate, pool: str, size: int, entries: list[Entry]) -> None:
    for entry in entries:
        if entry.pools[pool] > size:
            what = f"a job that needs more than the {size} slots of '{pool}' never starts"
            estate.account.approximated(what, entry.place, entry.name)
            entry.hold, entry.pools[pool] = True, 1


def placement(entry: Entry, rank: Mapping[str, int]) -> dict[str, Any]:
    """A job's `host` and `pools`. Without a machine, its host is its tightest pool."""
    if entry.kind != "work":
        return {}
    needs = {
        pool: entry.pools[pool]
        for pool in sorted(entry.pools.keys() & rank.keys(), key=rank.__getitem__)
    }
    host = entry.machine or next((pool for pool, amount in needs.items() if amount == 1), None)
    return {"host": host, "pools": {pool: needs[pool] for pool in needs if pool != host}}
