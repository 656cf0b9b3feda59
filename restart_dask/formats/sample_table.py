"""A sample as a table: a column of run times, with how each try ended where that is known."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from restart_dask.formats.source import ReadContext
from restart_dask.formats.tables import tries
from restart_dask.formats.tables.cells import Coded
from restart_dask.formats.tables.headers import (
    END,
    JOB,
    RUNTIME,
    START,
    STATUS,
    TRY,
    Layout,
    mentions,
    position_of,
    quoted,
)
from restart_dask.formats.tables.kinds import check_one_kind
from restart_dask.formats.tables.statuses import UNSTATED, timed_out
from restart_dask.formats.tables.table import SourceTable, read_table
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import Status
from restart_dask.model.notes import Note
from restart_dask.model.sample import Sample
from restart_dask.model.units import LONGEST_DURATION

if TYPE_CHECKING:
    import pandas as pd

MOST_GROUPS = 1000
_FEWEST_BUCKETS = 5
"""So many run times do not rise in equal steps by chance."""

_OTHERS = {"status": STATUS, "try": TRY, "job": JOB}
LAYOUT = Layout(
    "a sample",
    {"runtime": RUNTIME, **_OTHERS},
    needs=(("runtime",),),
    lone="runtime",
    amounts=("runtime", "try", "start", "end"),
    is_sample=True,
)
_SPANS = replace(
    LAYOUT,
    what="failing that, it",
    columns={"start": START, "end": END, **_OTHERS},
    needs=(("start", "end"),),
    lone=None,
)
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
    table, status = tries.tried(table if job is None else _of_job(table, job))
    is_pooled = [title.casefold() for title in by] == ["none"]
    groups, jobs = _groups(table, () if is_pooled else by), table.texts("job")
    runtime, notes = _runtimes(table, jobs.codes)
    unstated = (status == UNSTATED) & ("status" in table)
    status[status == UNSTATED] = Status.SUCCESS
    status, cut_off = tries.with_cut_offs(
        table, runtime, status, groups.codes if by else jobs.codes
    )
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
    notes += (
        *table.note("skipped", not_run, "for a job that did not run"),
        *table.note("assumed", lost, "timed out without a time, taken to outlast all others"),
        *table.note("skipped", untimed, "without a run time"),
        *table.note("assumed", kept & unstated, "without a status, taken as completions"),
    )
    series = jobs.paired(groups)[1] if by else jobs.codes
    whole = Sample.of(
        runtime[kept],
        status[kept],
        retry=_retries(table.numbers("try"), status == Status.KILLED, series)[kept],
        job=jobs.codes[kept] if len(jobs.values) > 1 and not is_pooled else None,
        notes=(*table.notes, *notes, *cut_off),
    )
    samples = {
        name: whole.select(groups.codes[kept] == code) for code, name in enumerate(groups.values)
    }
    return {name: sample for name, sample in samples.items() if len(sample)}


def _of_job(table: SourceTable, job: str) -> SourceTable:
    if "job" not in table:
        raise InputError(
            "--job: no column names the job; give --column job=HEADER", file=table.file
        )
    names, codes = table.texts("job")
    if job not in names:
        hint = did_you_mean(job, names) or f"; there are {some_of(names)}"
        raise InputError(f"--job: no row is of '{job}'{hint}", file=table.file)
    return replace(table, cells=table.cells.without(codes != names.index(job)))


def _groups(table: SourceTable, by: Sequence[str]) -> Coded:
    """Each row's group, named by its values of the columns `by`."""
    groups = Coded(("",), np.zeros(len(table), np.int32))
    for number, title in enumerate(by):
        if (at := position_of(title, table.cells.header)) is None:
            hint = did_you_mean(title, table.cells.header.titles)
            raise InputError(f"--by: no column is headed '{title}'{hint}", file=table.file)
        column = table.column(at).as_routes()
        column = column._replace(values=tuple(value or "(empty)" for value in column.values))
        if number:
            pairs, codes = groups.paired(column)
            column = Coded(tuple(map(", ".join, pairs)), codes)
        groups = column
    if len(groups.values) > MOST_GROUPS:
        raise InputError(
            f"--by: there are more than the limit of {MOST_GROUPS:,} groups", file=table.file
        )
    return groups


def _runtimes(table: SourceTable, job: Indices) -> tuple[Floats, tuple[Note, ...]]:
    stated = tries.stated_runtimes(table)
    if "runtime" in table:
        return stated, ()
    start, end, notes = tries.times(table, table.dates("date"), stated, job)
    return np.round(end - start, 6), notes


def _check(table: SourceTable, runtime: Floats, kept: Flags) -> None:
    column, negative = (
        ("runtime", "is negative") if "runtime" in table else ("end", "is before the start")
    )
    table.refuse(kept & (runtime < 0), column, negative)
    too_long = (runtime > LONGEST_DURATION) & np.isfinite(runtime)
    table.refuse(kept & too_long, column, "is too long for a run")
    if not kept.any():
        raise InputError("the table holds no run time", file=table.file)
    if mentions(table.header("runtime"), _SUMMARIES):
        raise InputError(
            f"the column {quoted(table.header('runtime'))} holds a histogram's buckets or a "
            "summary, which hide the slow tries: give a row for each try",
            file=table.file,
        )
    steps = np.diff(runtime[np.isfinite(runtime)])
    is_grid = len(steps) >= _FEWEST_BUCKETS and steps[0] > 0 and np.allclose(steps, steps[0])
    for at, title in table.unused.items():
        if (is_grid or mentions(title, _COUNTS)) and _is_histogram(table, runtime, at):
            raise InputError(
                f"the column {quoted(title)} makes this a histogram, whose buckets hide the order "
                "and the exact times of the tries: give a row for each try, without that column",
                file=table.file,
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
