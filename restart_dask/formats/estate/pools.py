"""Pools, locks and mutual exclusion, as hosts with slots."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from math import inf
from typing import Any, NamedTuple

from restart_dask.formats.estate.definitions import Estate, JobDefinition
from restart_dask.model.dependencies import Dependency
from restart_dask.model.grouping import grouped
from restart_dask.model.job import Repeat
from restart_dask.model.overlay import Host


class Gate(NamedTuple):
    """All that holds a job back but for slots, its containers' share included."""

    after: tuple[Dependency, ...]
    start: str | None
    hold: bool
    repeat: Repeat | None


def add_lock(
    estate: Estate, name: str, writers: Iterable[JobDefinition], readers: Collection[JobDefinition]
) -> None:
    """A readers-writer lock: a pool with a slot for each reader, which a writer takes whole."""
    pool = f"lock:{name}"
    estate.pool_sizes[pool] = max(len(readers), 1)
    for job in readers:
        job.pools[pool] = 1
    for job in writers:
        job.pools[pool] = estate.pool_sizes[pool]


def hold_oversized(estate: Estate) -> None:
    """A job that asks for more than a pool has waits for ever."""
    sized = estate.context.sized_hosts
    for job in estate.jobs.values():
        for pool, amount in job.pools.items():
            if pool not in sized and amount > (size := estate.pool_sizes.get(pool, amount)):
                how = f"a job that needs more than the {size} slots of '{pool}' is on hold"
                job.approximated(how)
                job.hold, job.pools[pool] = True, 1


def as_hosts(estate: Estate, gates: Mapping[str, Gate]) -> tuple[dict[str, Host], dict[str, float]]:
    """The pools that can run short, as hosts with slots, and how tight each such pool is.

    `gates` are in the order of the graph.
    """
    ordered = (it for it in map(estate.jobs.get, gates) if it and it.kind in ("work", "wait"))
    users = grouped((pool, job) for job in ordered for pool in job.pools)
    hosts, room = {}, dict.fromkeys(estate.context.sized_hosts, 0.0)
    for pool, jobs in users.items():
        if (size := estate.pool_sizes.get(pool)) is not None:
            estate.log.modelled("pools and locks")
            needs = [(job.name, gates[job.name], job.pools[pool] * job.copies) for job in jobs]
            once = peak_bound((name, it.after, need) for name, it, need in needs if not it.repeat)
            again = sum(need * (it.repeat.max_runs or 1) for _, it, need in needs if it.repeat)
            if once + again > size:
                hosts[pool] = Host(slots=max(size, 1))
                room.setdefault(pool, size)
        elif room.setdefault(pool, inf):
            what = f"the size of the pool '{pool}' is not in the export: give that host `slots`"
            estate.log.unsupported(what, jobs[0].place, *(job.name for job in jobs))
            for job in jobs:
                job.unrunnable.append(what)
    return hosts, room


def peak_bound(jobs: Iterable[tuple[str, Iterable[Hashable], int]]) -> int:
    """The most slots that jobs can hold at once, given each one's name, predecessors and need.

    They come in topological order. The bound is that of a greedy chain cover: the jobs of a chain
    run one at a time.
    """
    chains: dict[Hashable, int] = {}
    for name, before, need in jobs:
        chains[name] = max(chains.pop(next(filter(chains.__contains__, before), ""), 0), need)
    return sum(chains.values())


def placement(job: JobDefinition, room: Mapping[str, float]) -> dict[str, Any]:
    """A job's `host` and `pools`. Without a machine, its host is its tightest pool."""
    if job.kind != "work":
        return {"pools": job.pools} if job.kind == "wait" else {}
    if not job.pools:
        return {"host": job.machine}
    single = [pool for pool, amount in job.pools.items() if amount == 1 and pool in room]
    host = job.machine or min(single, key=lambda pool: (room[pool], pool), default=None)
    return {"host": host, "pools": dict(it for it in job.pools.items() if it != (host, 1))}
