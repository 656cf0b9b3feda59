"""What must hold across the parts of a whole batch."""

from collections.abc import Iterator, Mapping, Sequence

from restart_dask.model.calendars import Calendar, calendar_for
from restart_dask.model.clock import ClockTime, no_opening_for, parse_time
from restart_dask.model.dependencies import names_in
from restart_dask.model.errors import InputError, KeyPath, did_you_mean
from restart_dask.model.job import Job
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
        user_of = {group: name for name, job in jobs.items() if (group := getattr(job, key))}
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


def check_levers_and_restarts(jobs: Mapping[str, Job]) -> None:
    for name, job in jobs.items():
        if job.restart_after != "auto" and 0 in job.restart_after:
            raise InputError("a limit must be above 0", keys=("jobs", name, "restart_after"))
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
    for section, owners in (("jobs", jobs), ("processes", processes)):
        for name, owner in owners.items():
            if owner.sla:
                yield (section, name, "sla", "start_by"), owner.sla.start_by
                yield (section, name, "sla", "end_by"), owner.sla.end_by
