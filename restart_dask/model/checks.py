"""What must hold across the parts of a whole batch."""

from collections.abc import Iterator, Mapping, Sequence

from restart_dask.model.calendars import Calendar, calendar_for
from restart_dask.model.clock import ClockTime, no_opening_for, parse_time
from restart_dask.model.dependencies import names_in
from restart_dask.model.errors import InputError, KeyPath, did_you_mean
from restart_dask.model.job import ROUNDING, Job
from restart_dask.model.levers import Price
from restart_dask.model.overlay import Host, Process


def check_calendars(
    days: str | Calendar | None, jobs: Mapping[str, Job], named: Mapping[str, Calendar]
) -> None:
    uses: dict[str | Calendar | None, KeyPath] = {days: ("days",)}
    for name, job in jobs.items():
        if job.days not in uses:
            uses[job.days] = ("jobs", name, "days")
    for written, keys in uses.items():
        try:
            if written is not None:
                calendar_for(written, named)
        except InputError as error:
            raise InputError(error.cause, keys=keys) from None


def check_groups(
    jobs: Mapping[str, Job],
    hosts: Mapping[str, Host],
    processes: Mapping[str, Process],
    prices: Sequence[Price],
) -> None:
    """Hosts and processes need no declaring, but a slip must not lose a limit, SLA or price."""
    for key, declared in (("host", hosts), ("process", processes)):
        user_of = users_of(key, jobs)
        spelling = {name.casefold(): name for name in declared}
        for group, job in user_of.items():
            if group not in declared and group.casefold() in spelling:
                raise InputError(
                    f"unknown {key} '{group}'{did_you_mean(group, declared)}",
                    keys=("jobs", job, key),
                )
        for index, price in enumerate(prices):
            group = getattr(price, key)
            if group is not None and group not in user_of and group not in declared:
                raise InputError(
                    f"no job has the {key} '{group}'{did_you_mean(group, user_of)}",
                    keys=("prices", index, key),
                )


def users_of(key: str, jobs: Mapping[str, Job]) -> dict[str, str]:
    """For each host or each process that is named, a job that names it."""
    pools = {pool: name for name, job in jobs.items() if job.pools for pool in job.pools}
    own = {group: name for name, job in jobs.items() if (group := getattr(job, key))}
    return pools | own if key == "host" else own


def check_pools(jobs: Mapping[str, Job], hosts: Mapping[str, Host]) -> None:
    for name, job in jobs.items():
        for pool, amount in (job.pools or {}).items():
            if pool in hosts and (slots := hosts[pool].slots) and amount > slots:
                cause = f"'{name}' could never start: it needs {amount:g} of the {slots} slots"
                raise InputError(f"{cause} of '{pool}'", keys=("jobs", name, "pools", pool))


def check_branches(jobs: Mapping[str, Job]) -> None:
    chances: dict[str, dict[str, float]] = {}
    for name, job in jobs.items():
        if len(job.copy_chances) >= job.copies:
            cause = f"the first copy always runs, so give fewer chances than {job.copies} `copies`"
            raise InputError(cause, keys=("jobs", name, "copy_chances"))
        if side := job.branch:
            known, keys = chances.setdefault(side.of, {}), ("jobs", name, "branch", "chance")
            if (chance := known.setdefault(side.side, side.chance)) != side.chance:
                cause = f"another job gives the side '{side.side}' a chance of {chance:g}"
                raise InputError(cause, keys=keys)
            if sum(known.values()) > 1 + ROUNDING:
                raise InputError(f"the chances of '{side.of}' add up to over 100%", keys=keys)


def check_repeats(jobs: Mapping[str, Job]) -> None:
    for name, job in jobs.items():
        for other in job.repeat.after if job.repeat else ():
            if other not in jobs:
                cause = f"unknown job '{other}'{did_you_mean(other, jobs)}"
                raise InputError(cause, keys=("jobs", name, "repeat", "after"))


def check_levers_and_restarts(jobs: Mapping[str, Job]) -> None:
    for name, job in jobs.items():
        if job.restart_after != "auto" and 0 in job.restart_after:
            raise InputError("a limit must be above 0", keys=("jobs", name, "restart_after"))
        if job.timeout == 0:
            raise InputError("a timeout must be above 0", keys=("jobs", name, "timeout"))
        for index, lever in enumerate(job.levers or ()):
            if lever.drop is not None and lever.drop not in jobs:
                raise InputError(
                    f"unknown job '{lever.drop}'{did_you_mean(lever.drop, names_in(job.after))}",
                    keys=("jobs", name, "levers", index, "drop"),
                )


def check_no_clock_times(
    jobs: Mapping[str, Job], processes: Mapping[str, Process], hosts: Mapping[str, Host]
) -> None:
    for keys, time in _times(jobs, processes, hosts):
        if time is not None and isinstance(parse_time(time), ClockTime):
            raise InputError(no_opening_for(time), keys=keys)


def _times(
    jobs: Mapping[str, Job], processes: Mapping[str, Process], hosts: Mapping[str, Host]
) -> Iterator[tuple[KeyPath, str | None]]:
    for name, host in hosts.items():
        for outage in host.down:
            yield from ((("hosts", name, "down"), time) for time in (outage.start, outage.end))
    yield from ((("jobs", name, "start"), job.start) for name, job in jobs.items() if job.start)
    for name, job in jobs.items():
        for time in (*job.repeat.at, job.repeat.until) if job.repeat else ():
            yield ("jobs", name, "repeat"), time
    for section, owners in (("jobs", jobs), ("processes", processes)):
        for name, owner in owners.items():
            if owner.sla:
                yield (section, name, "sla", "start_by"), owner.sla.start_by
                yield (section, name, "sla", "end_by"), owner.sla.end_by
