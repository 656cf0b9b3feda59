"""Pools, locks and mutual exclusion, as hosts with slots.

A job has one host, so a job in several pools that can run short is held by the tightest.
"""

from collections.abc import Iterable, Set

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


def as_hosts(estate: Estate, sized: Set[str]) -> tuple[dict[str, Host], dict[str, str]]:
    """The hosts with their slots, and the host of each job that is in a pool."""
    users: dict[str, list[Entry]] = {}
    for entry in estate.entries.values():
        for pool in entry.pools if entry.kind == "work" else ():
            users.setdefault(pool, []).append(entry)
    slots = {pool: _slots(estate, pool, entries, sized) for pool, entries in users.items()}
    limits = {pool: count for pool, count in slots.items() if count}
    binding = [
        *(pool for pool in users if pool in sized),
        *sorted(limits.keys() - sized, key=lambda pool: (limits[pool], pool)),
    ]
    host_of: dict[str, str] = {}
    for pool in binding:
        for entry in users[pool]:
            if host_of.setdefault(entry.name, pool) != pool:
                how = f"the pool '{pool}' does not hold a job that is in a tighter one"
                estate.account.approximated(how, entry.place, entry.name)
    for pool in sorted(users.keys() - estate.pool_sizes, key=lambda pool: (len(users[pool]), pool)):
        for entry in users[pool]:
            host_of.setdefault(entry.name, pool)
    for entry in map(estate.entries.__getitem__, host_of):
        if entry.machine in sized and entry.machine not in entry.pools:
            how = "a job that is in a pool or holds a lock takes no slot of its machine"
            estate.account.approximated(how, entry.place, entry.name)
    return {pool: Host(slots=count) for pool, count in limits.items()}, host_of


def _slots(estate: Estate, pool: str, entries: list[Entry], sized: Set[str]) -> int | None:
    """How many of its jobs fit into a pool at once; None where all do, or nobody knows."""
    amounts = [entry.pools[pool] for entry in entries]
    place, names = entries[0].place, [entry.name for entry in entries]
    size = estate.pool_sizes.get(pool)
    if size is None and pool not in sized:
        what = (
            f"the size of the pool '{pool}' is not in the export: "
            "give that host `slots`, as many as its jobs that may run at once"
        )
        estate.account.unsupported(what, place, *names)
        return None
    estate.account.modelled("pools and locks")
    if size is not None and sum(amounts) <= size:
        return None
    if len(set(amounts)) > 1 or (pool in sized and amounts[0] > 1):
        how = f"a job takes one slot of the pool '{pool}', whatever amount it asks for"
        estate.account.approximated(how, place, *names)
    return None if size is None else max(1, size * len(amounts) // sum(amounts))
