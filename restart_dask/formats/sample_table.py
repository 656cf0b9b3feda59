"""A sample as a table: a column of run times, with how each try ended where that is known."""

import numpy as np

from restart_dask.formats.tables import (
    JOB,
    NOT_RUN,
    RUNTIME,
    STATUS,
    UNSTATED,
    Layout,
    Table,
)
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import Status
from restart_dask.model.sample import Sample
from restart_dask.model.units import LONGEST_DURATION

LAYOUT = Layout(
    "a sample",
    {"runtime": RUNTIME, "status": STATUS, "try": ("try number", "attempt"), "job": JOB},
    needs=(("runtime",),),
    lone="runtime",
)


def from_table(table: Table, job: str | None = None) -> Sample:
    """The rows of one `job`, or all of them, in the order of the table."""
    runtime, status = table.durations("runtime"), table.statuses("status")
    names, codes = table.texts("job")
    chosen = np.ones(len(table), bool) if job is None else codes == _code(table, names, job)
    # Schedulers record a job that is cancelled while it waits as ending before it starts.
    not_run = chosen & ((status == NOT_RUN) | ((status == Status.KILLED) & (runtime < 0)))
    untimed = chosen & ~not_run & np.isnan(runtime) & (status != Status.FAILED)
    kept = chosen & ~not_run & ~untimed
    runtime = np.where(status == Status.FAILED, 0.0, runtime)
    table.refuse(kept & (runtime < 0), "runtime", "is negative")
    too_long = (runtime > LONGEST_DURATION) & np.isfinite(runtime)
    table.refuse(kept & too_long, "runtime", "is too long for a run")
    if not kept.any():
        raise InputError("the table holds no run time", file=table.file)
    unstated = kept & (status == UNSTATED) & ("status" in table)
    return Sample.of(
        runtime[kept],
        np.where(status == UNSTATED, Status.SUCCESS, status)[kept],
        retry=_retries(table.numbers("try"), status == Status.KILLED, codes)[kept],
        job=codes[kept] if job is None and len(names) > 1 else None,
        notes=(
            *table.notes,
            *table.note("skipped", not_run, "for a job that did not run"),
            *table.note("skipped", untimed, "without a run time"),
            *table.note("assumed", unstated, "without a status, taken as completions"),
        ),
    )


def _code(table: Table, names: tuple[str, ...], job: str) -> int:
    if "job" not in table:
        raise InputError(
            "--job: no column names the job; give --column job=HEADER", file=table.file
        )
    if job not in names:
        hint = did_you_mean(job, names) or f"; there are {some_of(names)}"
        raise InputError(f"--job: no row is of '{job}'{hint}", file=table.file)
    return names.index(job)


def _retries(number: Floats, killed: Flags, job: Indices) -> Flags:
    """The tries whose job's row before them is the previous try, and was killed."""
    retry = number > 1
    if retry.any():
        order = job.argsort(kind="stable")
        earlier, later = order[:-1], order[1:]
        retry[order[0]] = False
        retry[later] &= killed[earlier] & (job[earlier] == job[later])
    return retry
