"""A sample as a table: a column of run times, with how each try ended where that is known."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from restart_dask.formats.files import reporting
from restart_dask.formats.source import ReadContext
from restart_dask.formats.tables import headers, tries
from restart_dask.formats.tables.cells import Categorical
from restart_dask.formats.tables.headers import Layout, mentions, quoted
from restart_dask.formats.tables.kinds import check_one_kind
from restart_dask.formats.tables.statuses import UNSTATED, timed_out
from restart_dask.formats.tables.table import SourceTable, read_table
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import Status
from restart_dask.model.sample import Sample

if TYPE_CHECKING:
    import pandas as pd

MOST_GROUPS = 1000
_FEWEST_BUCKETS = 5
"""So many run times do not rise in equal steps by chance."""

_OTHERS = {"status": headers.STATUS, "try": headers.TRY, "job": headers.JOB}
_AMOUNTS = ("runtime", "try", "start", "end")
LAYOUT = Layout(
    "a sample", {"runtime": headers.RUNTIME, **_OTHERS}, (("runtime",),), _AMOUNTS, is_sample=True
)
_SPAN_COLUMNS = {"start": headers.START, "end": headers.END, **_OTHERS}
_SPANS = replace(LAYOUT, what="failing that, it", columns=_SPAN_COLUMNS, needs=(("start", "end"),))
_COUNTS = (
    "counts?|cnt|frequency|freq|n|requests|calls|samples|hits|occurrences|weight|cumulative|"
    "percent(age|ile)?|quantile"
)
_SUMMARIES = r"le|buckets?|bins?|avg|average|mean|median|p\d\d+"
"""Words in the header of times that are not those of single tries."""


def read(
    source: "str | Path | pd.DataFrame",
    context: ReadContext,
    *,
    job: str | None = None,
    by: Sequence[str] = (),
) -> dict[str, Sample]:
    """A sample for each value of the columns `by`, in the order of the table.

    Without `by` there is one, named "", and rows of different kinds are refused.
    ``none`` pools them.
    """
    table = read_table(source, context, LAYOUT, _SPANS)
    with reporting(table.file):
        return _samples(table, job, by)


def _samples(table: SourceTable, job: str | None, by: Sequence[str]) -> dict[str, Sample]:
    if job is not None:
        _keep_job(table, job)
    status = tries.tried(table)
    is_pooled = [title.casefold() for title in by] == ["none"]
    groups, jobs = _groups(table, () if is_pooled else by), table.texts("job")
    runtime = tries.stated_runtimes(table)
    if "runtime" not in table:
        start, end = tries.times(table, table.dates("date"), runtime, jobs.codes)
        runtime = np.round(end - start, 6)
    unstated = status == UNSTATED
    status[unstated] = Status.SUCCESS
    series = groups.codes if by else jobs.codes
    tries.mark_cut_offs(table, runtime, status, series)
    if unstated.all():
        tries.mark_time_limits(table, runtime, status, series)
    lost = (status == Status.KILLED) & ~(runtime >= 0) & timed_out(table.texts("status"))
    longest = runtime[np.isfinite(runtime)].max(initial=0)
    runtime = np.where(lost, longest, runtime)
    # Schedulers record a job that is cancelled while it waits as ending before it starts.
    not_run = (status == Status.SKIPPED) | ((status == Status.KILLED) & (runtime < 0))
    untimed = ~not_run & np.isnan(runtime) & (status != Status.FAILED)
    kept = ~not_run & ~untimed
    runtime = np.where(status == Status.FAILED, 0.0, runtime)
    _check(table, runtime, kept)
    if not by:
        check_one_kind(table, runtime, kept & (status == Status.SUCCESS))
    table.note("skipped", not_run, "for a job that did not run")
    table.note("assumed", lost, "timed out without a time, taken to outlast all others")
    table.note("skipped", untimed, "without a run time")
    if "status" in table:
        table.note("assumed", kept & unstated, "without a status, taken as completions")
    series = jobs.paired(groups)[1] if by else jobs.codes
    whole = Sample.of(
        runtime[kept],
        status[kept],
        retry=_retries(table.numbers("try"), status == Status.KILLED, series)[kept],
        job=jobs.codes[kept] if len(jobs.values) > 1 and not is_pooled else None,
        notes=tuple(table.notes),
    )
    own = ((name, groups.codes[kept] == code) for code, name in enumerate(groups.values))
    return {name: whole.select(rows) for name, rows in own if rows.any()}


def _keep_job(table: SourceTable, job: str) -> None:
    names, codes = table.texts("job")
    if job not in names or "job" not in table:
        hint = did_you_mean(job, names) or f"; there are {some_of(names)}"
        missing = "no column names the job; give --column job=HEADER"
        cause = f"no row is of '{job}'{hint}" if "job" in table else missing
        raise InputError(f"--job: {cause}")
    table.cells = table.cells.without(codes != names.index(job))


def _groups(table: SourceTable, by: Sequence[str]) -> Categorical:
    """Each row's group, named by its values of the columns `by`."""
    groups = Categorical(("",), np.zeros(len(table), np.int32))
    for number, title in enumerate(by):
        column = table.column(table.position(title, "--by")).as_routes()
        column = column._replace(values=tuple(value or "(empty)" for value in column.values))
        if number:
            pairs, codes = groups.paired(column)
            column = Categorical(tuple(map(", ".join, pairs)), codes)
        groups = column
    if len(groups.values) > MOST_GROUPS:
        raise InputError(f"--by: there are more than the limit of {MOST_GROUPS:,} groups")
    return groups


def _check(table: SourceTable, runtime: Floats, kept: Flags) -> None:
    # A try may never end.
    tries.check_runtimes(table, runtime, kept & ~np.isposinf(runtime), "runtime" not in table)
    if not kept.any():
        raise InputError("the table holds no run time")
    if mentions(table.header("runtime"), _SUMMARIES):
        raise InputError(
            f"the column {quoted(table.header('runtime'))} holds a histogram's buckets or a "
            "summary, which hide the slow tries: give a row for each try"
        )
    steps = np.diff(runtime[np.isfinite(runtime)])
    is_grid = len(steps) >= _FEWEST_BUCKETS and steps[0] > 0 and np.allclose(steps, steps[0])
    for at, title in table.unused.items():
        if (is_grid or mentions(title, _COUNTS)) and _is_histogram(table, runtime, at):
            raise InputError(
                f"the column {quoted(title)} makes this a histogram, whose buckets hide the order "
                "and the exact times of the tries: give a row for each try, without that column"
            )


def _is_histogram(table: SourceTable, runtime: Floats, at: int) -> bool:
    """Buckets rise from row to row, or stand alone beside their counts, each of them once."""
    counts = table.cells.floats(f"TRY_CAST(c{at} AS DOUBLE)")
    is_share = mentions(table.unused[at], "percent.*")
    is_row_number = len(counts) > 1 and (np.diff(counts) == 1).all() and not is_share
    if is_row_number or not np.nanmax(counts, initial=0) > np.nanmin(counts, initial=np.inf):
        return False
    is_rising = len(runtime) > 2 and bool(np.mean(runtime[1:] > runtime[:-1]) > 0.75)
    is_rising |= is_share and bool((np.diff(runtime) >= 0).all())
    is_alone = len(table.cells.header.titles) == 2 and len(np.unique(runtime)) == len(runtime)
    return bool(is_rising or is_alone)


def _retries(number: Floats, killed: Flags, job: Indices) -> Flags:
    """The tries whose job's row before them is the previous try, and was killed."""
    retry = number > 1
    if retry.any():
        order = job.argsort(kind="stable")
        earlier, later = order[:-1], order[1:]
        retry[order[0]] = False
        retry[later] &= killed[earlier] & (job[earlier] == job[later])
    return retry
