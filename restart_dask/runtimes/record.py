"""Past nights as ``[job, night]`` tables. Each of several runs of the batch in a day is a night."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.history.groups import opens_group
from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import History, Status
from restart_dask.model.job import Job
from restart_dask.runtimes.instance_factors import InstanceFactors, instance_factors, levelled
from restart_dask.runtimes.ranks import Singles
from restart_dask.runtimes.repeats import as_first_runs
from restart_dask.runtimes.seasonality import Dates
from restart_dask.runtimes.tolerance import tolerated
from restart_dask.runtimes.waits import WaitCauses

ABSENT = -1
"""The outcome of a job that has no try on a night."""

_TRIES_A_BLOCK = 2**16
"""Few enough for their columns to stay in the processor's cache."""


class Attempts(NamedTuple):
    """The tries of each job and night that had anything but one success, in order."""

    job: Indices
    night: Indices
    status: NDArray[np.int8]
    runtime: Floats
    pause: Floats
    """Until the next try, or NaN."""
    is_last: Flags

    def select(self, rows: Flags) -> "Attempts":
        return Attempts._make(column[rows] for column in self)


@dataclass(frozen=True, eq=False)
class Record:
    """Rows follow the history's `job_names`. Times are since each night's origin, or NaN."""

    dates: Dates
    runs: Indices
    """Which run of its day each night is, from 0."""
    origins: Floats
    """The day's opening, put off for a later run by how much later than the first it began."""
    start: Floats
    """Of the first try."""
    end: Floats
    """Of the first success, or else of the last try. Of the last copy, and of the first repeat."""
    actual_start: Floats
    actual_end: Floats
    """The same, without being moved by `as_first_runs`. SLAs are judged by these."""
    length: Floats
    """From `start` to `end`, or where those are unknown the sum of the tries."""
    lag: Floats
    outcome: NDArray[np.int8]
    """The `Status` in which the job was left, or `ABSENT`."""
    succeeded: Flags
    """Whether it succeeded, was skipped, or failed and its successors ran all the same."""
    runtime: Floats
    """Of the first try that did not fail. A job's repeats and copies take turns to supply it."""
    censored: Flags
    """Whether `runtime` is only a lower bound."""
    workload: Singles
    cpus: Singles
    finish: Floats
    """For each night, the last end of any try."""
    attempts: Attempts
    instance_factors: InstanceFactors = field(default_factory=dict)
    """Run times have been divided by these."""

    @classmethod
    def of(cls, day: BatchDay, dates: Dates | None = None) -> "Record":
        """The record of some dates, given in order; by default of all before the night's own."""
        history, batch = day.history, day.usual or day.batch
        days, runs, column = nights_of(history, dates, np.datetime64(day.date))
        record = _blank(history, days, runs, _origins(history, batch, days, column))
        factors = instance_factors(history, column >= 0)
        history, record = levelled(history, factors), replace(record, instance_factors=factors)
        jobs = [batch.jobs.get(name) or Job() for name in history.job_names]
        repeats = np.array([job.copies if job.repeat else 0 for job in jobs], np.int32)
        cuts = history.job.searchsorted(history.job[_TRIES_A_BLOCK::_TRIES_A_BLOCK]).tolist()
        attempts = [record.attempts]
        for first, last in pairwise([0, *cuts, len(history)]):
            if len(rows := first + np.flatnonzero(column[first:last] >= 0)):
                attempts.append(_enter(record, history.select(rows), column[rows], repeats))
        record = replace(
            record, attempts=Attempts(*map(np.concatenate, zip(*attempts, strict=True)))
        )
        _settle_failures(record, batch, history.job_names)
        if np.isnan(record.start).all():
            return record
        start, end = as_first_runs(day, column, record.start, record.end)
        lag = WaitCauses(
            day, days, record.origins, record.start, record.end, record.succeeded
        ).lags()
        lag[record.outcome == Status.SKIPPED] = np.nan
        return replace(record, lag=lag, actual_start=start, actual_end=end)

    @property
    def unended(self) -> Flags:
        """Where a job was tried, and never let its successors run."""
        return np.asarray((self.outcome != ABSENT) & ~self.succeeded)

    def select(self, first: int, stop: int) -> "Record":
        """The nights from `first` up to `stop`."""
        tables: dict[str, Any] = {
            k: it[..., first:stop] for k, it in vars(self).items() if isinstance(it, np.ndarray)
        }
        attempts = self.attempts.select(
            (self.attempts.night >= first) & (self.attempts.night < stop)
        )
        return replace(self, **tables, attempts=attempts._replace(night=attempts.night - first))


def nights_of(
    history: History, dates: Dates | None, before: np.datetime64
) -> tuple[Dates, Indices, Indices]:
    """The date and run of each night, and the night of each try, which is -1 outside them."""
    day, given = history.date.view(np.int64), np.array([] if dates is None else dates, "M8[D]")
    first = min(day.min(initial=before.astype(np.int64)), given.view(np.int64).min(initial=2**31))
    most = int(history.run.max(initial=0)) + 1
    key, wanted = (day - first) * most + history.run, (given.view(np.int64) - first) * most
    held = np.bincount(key, minlength=wanted.max(initial=0) + 1) > 0
    held[wanted] = True
    days = (first + np.arange(len(held)) // most).astype("M8[D]")
    held &= days < before if dates is None else np.isin(days, dates)
    column = np.where(held, np.cumsum(held) - 1, -1).astype(np.int32)
    return days[held], (np.flatnonzero(held) % most).astype(np.int32), column[key]


def _origins(history: History, batch: Batch, dates: Dates, column: Indices) -> Floats:
    openings = np.array([batch.clock.day(date).opening for date in dates.tolist()])
    if opens_group(dates).all():
        return openings
    began = np.full(len(dates) + 1, np.nan)
    np.fmin.at(began, column, history.start)
    return np.asarray(openings + np.nan_to_num(began[:-1] - began[dates.searchsorted(dates)]))


def _blank(history: History, dates: Dates, runs: Indices, origins: Floats) -> Record:
    shape = len(history.job_names), len(dates)

    def amounts(column: Floats) -> Any:
        unknown = np.broadcast_to(np.float32("nan"), shape)
        return unknown.copy() if (column > 0).any() else unknown

    kinds = np.int32, np.int32, np.int8, np.float64, np.float64, np.bool_
    start, end = np.full(shape, np.nan), np.full(shape, np.nan)
    return Record(
        dates,
        runs,
        origins,
        start=start,
        end=end,
        actual_start=start,
        actual_end=end,
        length=np.full(shape, np.nan),
        lag=np.broadcast_to(np.nan, shape),
        outcome=np.full(shape, ABSENT, np.int8),
        succeeded=np.zeros(shape, np.bool_),
        runtime=np.full(shape, np.nan),
        censored=np.zeros(shape, np.bool_),
        workload=amounts(history.workload),
        cpus=amounts(history.cpus),
        finish=np.full(len(dates), np.nan),
        attempts=Attempts._make(np.zeros(0, kind) for kind in kinds),
    )


def _enter(record: Record, tries: History, night: Indices, repeats: Indices) -> Attempts:
    """Fill in the rows of some jobs. `repeats` has the copies of each that repeats, and else 0."""
    cell = tries.job.astype(np.intp) * len(record.dates) + night
    opens, done = opens_group(cell, tries.instance), tries.status == Status.SUCCESS
    if (done[:-1] & ~opens[1:]).any():
        # A job that runs again after a success has released its successors already.
        earlier = np.cumsum(done) - done
        kept = earlier == np.maximum.accumulate(earlier * opens)
        return _enter(record, tries.select(kept), night[kept], repeats)
    origin, is_last = record.origins[night], np.roll(opens, -1)
    leads = np.flatnonzero(opens_group(cell))
    lasts, cells = np.append(leads[1:], len(cell)) - 1, cell[leads]
    start, end = tries.start - origin, tries.end - origin
    with np.errstate(invalid="ignore"):
        np.maximum.at(latest := np.full(len(record.dates), -np.inf), night, np.fmax(end, -np.inf))
    np.fmax(record.finish, latest, out=record.finish, where=latest > -np.inf)
    outcome, worked = tries.status[lasts], np.add.reduceat(tries.runtime, leads)
    start, last_end, drawn = start[leads], end[lasts], np.ones(len(cell), np.bool_)
    if opens.sum() > len(leads):
        last_end, outcome, worked, drawn = _of_instances(tries, night, end, leads, opens, repeats)
    record.start.put(cells, start)
    record.end.put(cells, last_end)
    record.length.put(cells, np.where(np.isnan(last_end - start), worked, last_end - start))
    record.outcome.put(cells, outcome)
    record.succeeded.put(cells, (outcome == Status.SUCCESS) | (outcome == Status.SKIPPED))

    drawn &= tries.status != Status.SKIPPED
    timed = np.flatnonzero(drawn & (tries.status != Status.FAILED) & ~np.isnan(tries.runtime))
    timed = timed[opens_group(cell[timed])]
    record.runtime.put(cell[timed], tries.runtime[timed])
    record.censored.put(cell[timed], ~done[timed])
    for table, amount in ((record.workload, tries.workload), (record.cpus, tries.cpus)):
        if len(rows := timed[amount[timed] > 0]):
            table.put(cell[rows], amount[rows])
    rows = np.flatnonzero(drawn & ~(opens & done))
    pause = tries.start[np.minimum(rows + 1, len(cell) - 1)] - tries.end[rows]
    columns = (it[rows] for it in (tries.job, night, tries.status, tries.runtime))
    return Attempts._make((*columns, np.where(is_last[rows], np.nan, pause), is_last[rows]))


def _of_instances(
    tries: History,
    night: Indices,
    end: Floats,
    leads: NDArray[np.intp],
    opens: Flags,
    repeats: Indices,
) -> tuple[Floats, NDArray[np.int8], Floats, Flags]:
    """Each cell's end, outcome and work, and the tries of the instance that is to stand for it."""
    sizes, is_last = np.diff(leads, append=len(tries)), np.roll(opens, -1)
    number = np.cumsum(opens) - 1
    worked = np.bincount(number, tries.runtime)[number]
    number -= np.repeat(number[leads], sizes)
    count = np.repeat(number[leads + sizes - 1] + 1, sizes)
    copies = repeats[tries.job]
    in_first_run = is_last & ((copies == 0) | (number < copies))
    # The next repeat makes good a failed one.
    in_last_run = is_last & ((copies == 0) | (number >= count - copies))
    status = np.where(in_last_run & (tries.status != Status.SKIPPED), tries.status, Status.SUCCESS)
    return (
        np.maximum.reduceat(np.where(in_first_run, end, -np.inf), leads),
        np.maximum.reduceat(status, leads),
        np.maximum.reduceat(np.where(in_first_run, worked, 0), leads),
        number == night % count,
    )


def _settle_failures(record: Record, batch: Batch, names: tuple[str, ...]) -> None:
    """A failure that the batch tolerated counts as a run.

    One that was never made good says nothing of the run time: it counts as a night that was lost.
    A kill at the job's `timeout` does say that it needed longer.
    """
    tried = record.outcome != ABSENT
    ran = tried & (record.outcome != Status.SKIPPED)
    failed = ~record.succeeded & ran & (record.outcome != Status.RUNNING)
    if failed.any() and batch.jobs:
        record.succeeded[tolerated(batch, names, record.dates, failed, ran, ~tried)] = True
    job, night, status, runtime, _, is_last = record.attempts
    passed = is_last & record.succeeded[job, night] & (status != Status.SUCCESS)
    status[passed] = Status.SUCCESS
    record.runtime[job[passed], night[passed]] = runtime[passed]
    record.censored[job[passed], night[passed]] = False
    lost = failed & ~record.succeeded
    for row in np.flatnonzero(lost.any(axis=1)).tolist():
        own = batch.jobs.get(names[row])
        if own and own.timeout and not own.external:
            lost[row] &= ~(record.censored[row] & (record.runtime[row] >= own.timeout - 1))
    record.runtime[lost], record.censored[lost] = np.nan, False
