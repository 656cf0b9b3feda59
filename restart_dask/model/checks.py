"""What must hold across the parts of a whole batch."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from restart_dask.model.clock import ClockTime, no_opening_for, parse_time
from restart_dask.model.dependencies import names_in
from restart_dask.model.errors import KeyPath, did_you_mean
from restart_dask.model.job import ROUNDING, Job
from restart_dask.model.levers import Price
from restart_dask.model.overlay import Host, Process

Faults = Iterator[tuple[str, KeyPath]]
"""The cause and the keys of each thing that is wrong."""

_CHECKED = {"pools", "copy_chances", "restart_after", "timeout", "branch", "repeat", "levers"}


def group_faults(
    key: str, declared: Mapping[str, object], jobs: Mapping[str, Job], prices: Sequence[Price]
) -> Faults:
    """Hosts and processes need no declaring, but a slip must not lose a limit, SLA or price."""
    user_of, folded = users_of(key, jobs), {_folded(name): name for name in declared}
    for group, job in user_of.items():
        if group not in declared and (meant := folded.get(_folded(group))):
            yield f"unknown {key} '{group}'; did you mean '{meant}'?", ("jobs", job, key)
    for index, group in enumerate(getattr(price, key) for price in prices):
        if group is not None and group not in user_of and group not in declared:
            hint = did_you_mean(group, user_of)
            yield f"no job has the {key} '{group}'{hint}", ("prices", index, key)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(" .")


def users_of(key: str, jobs: Mapping[str, Job]) -> dict[str, str]:
    """For each host or each process that is named, a job that names it."""
    if key == "process":
        return {job.process: name for name, job in jobs.items() if job.process}
    pools = {pool: name for name, job in jobs.items() if job.pools for pool in job.pools}
    return pools | {job.host: name for name, job in jobs.items() if job.host}


def job_faults(jobs: Mapping[str, Job], hosts: Mapping[str, Host]) -> Faults:
    chances: dict[str, dict[str, float]] = {}
    for name, job in jobs.items():
        # Most jobs have none of these keys.
        if not _CHECKED.isdisjoint(job.model_fields_set):
            faults = (*_own_faults(name, job, hosts), *_link_faults(job, jobs, chances))
            yield from ((cause, ("jobs", name, *keys)) for cause, keys in faults)


def _own_faults(name: str, job: Job, hosts: Mapping[str, Host]) -> Faults:
    for pool, amount in (job.pools or {}).items():
        if pool in hosts and (slots := hosts[pool].slots) and amount > slots:
            cause = f"'{name}' could never start: it needs {amount:g} of the {slots} slots"
            yield f"{cause} of '{pool}'", ("pools", pool)
    if len(job.copy_chances) >= job.copies:
        cause = f"the first copy always runs, so give fewer chances than {job.copies} `copies`"
        yield cause, ("copy_chances",)
    if job.restart_after != "auto" and 0 in job.restart_after:
        yield "a limit must be above 0", ("restart_after",)
    if job.timeout == 0:
        yield "a timeout must be above 0", ("timeout",)


def _link_faults(job: Job, jobs: Mapping[str, Job], chances: dict[str, dict[str, float]]) -> Faults:
    """`chances` are those of the sides of each choice so far."""
    if side := job.branch:
        known, keys = chances.setdefault(side.of, {}), ("branch", "chance")
        if (chance := known.setdefault(side.side, side.chance)) != side.chance:
            yield f"another job gives the side '{side.side}' a chance of {chance:g}", keys
        if sum(known.values()) > 1 + ROUNDING:
            yield f"the chances of '{side.of}' add up to over 100%", keys
    for other in job.repeat.after if job.repeat else ():
        if other not in jobs:
            yield f"unknown job '{other}'{did_you_mean(other, jobs)}", ("repeat", "after")
    for index, lever in enumerate(job.levers or ()):
        if lever.drop is not None and lever.drop not in jobs:
            hint = did_you_mean(lever.drop, names_in(job.after))
            yield f"unknown job '{lever.drop}'{hint}", ("levers", index, "drop")


def clock_times(
    jobs: Mapping[str, Job], processes: Mapping[str, Process], hosts: Mapping[str, Host]
) -> Faults:
    """Each is a fault where the batch does not say when its day opens."""
    times: list[tuple[str | None, KeyPath]] = []
    for name, outage in ((name, it) for name, host in hosts.items() for it in host.down):
        times += [(it, ("hosts", name, "down")) for it in (outage.start, outage.end)]
    for name, job in jobs.items():
        times += [(job.start, ("jobs", name, "start"))] if job.start else []
        if job.repeat:
            times += [(it, ("jobs", name, "repeat")) for it in (*job.repeat.at, job.repeat.until)]
    for section, owners in (("jobs", jobs), ("processes", processes)):
        for name, sla in ((name, it.sla) for name, it in owners.items() if it.sla):
            times += [(sla.start_by, (section, name, "sla", "start_by"))]
            times += [(sla.end_by, (section, name, "sla", "end_by"))]
    for time, keys in times:
        if time and isinstance(parse_time(time), ClockTime):
            yield no_opening_for(time), keys
