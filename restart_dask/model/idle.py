"""Limits, SLAs and prices that bear on no job, which is often a slip in a name."""

import re
from collections.abc import Iterator, Mapping

from restart_dask.model.batch import Batch
from restart_dask.model.checks import users_of
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.notes import Note

_MOST_COMPARED = 20


def idle_parts(batch: Batch) -> Iterator[Note]:
    """A note on each. Raises `InputError` where a job names something very like it."""
    promising = [name for name, process in batch.processes.items() if process.sla]
    limiting = [name for name, host in batch.hosts.items() if host.slots]
    if idle := _unused(batch, "process", promising, batch.processes):
        yield Note("skipped", f"the SLAs of {some_of(idle)}, since no job has that process")
    _unused(batch, "host", limiting, batch.hosts)
    for price in batch.prices:
        jobs = batch.jobs.items()
        if price.jobs != "*" and not any(price.covers(n, job.process, job.host) for n, job in jobs):
            yield Note("skipped", f"the prices for '{price.jobs}', which match no job")


def _unused(batch: Batch, key: str, groups: list[str], declared: Mapping[str, object]) -> list[str]:
    user_of = users_of(key, batch.jobs) if groups else {}
    unused = [group for group in groups if group not in user_of]
    for group in (group for group in user_of if group not in declared):
        # db1 and db2 are siblings, not a slip.
        family = re.sub(r"\d", "", group)
        others = [it for it in unused[:_MOST_COMPARED] if re.sub(r"\d", "", it) != family]
        if hint := did_you_mean(group, others, likeness=0.8):
            cause = f"unknown {key} '{group}'{hint} If not, declare it"
            raise InputError(cause, keys=("jobs", user_of[group], key))
    return unused
