"""Recorded waits that are no scheduler lag, but a start time that the batch file does not show.

A job with neither `start` nor `after` may in fact be set off hours into the day. As a lag, those
hours would hold a slot, and would follow any dependency or start time that a scenario gives it.

A file may also have been edited since the history ran. Until a night bears the edit out, it cannot
be told from a file that is wrong, so the history is believed.
"""

from typing import NamedTuple

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.job import Job
from restart_dask.runtimes.record import Record
from restart_dask.runtimes.series import extremes, medians

LONG_LAG = 900.0
"""Seconds of unexplained waiting that suggest a start time or dependency missing from the file."""

_RECENT_RUNS = 30
"""Those that show a start time."""

_HABIT, _ALWAYS_LONG, _NEXT_TO_NONE = 3, 0.75, 0.25
"""A wait has been edited away if there were this many long ones, the shortest of them near their
median, and all since are a small share of that one. A queue that comes and goes varies more."""


class Waits(NamedTuple):
    """Rows are those of the record."""

    lag: Floats
    """``[job, night]``, counted from `start` on nights when the job waited for nothing else."""
    start: Floats
    """The start time that history shows for such nights, where it is well after the opening."""
    always_binds: Flags
    """Whether that time is the job's own, and so holds even if it comes to wait for others."""

    @classmethod
    def of(cls, day: BatchDay, record: Record) -> "Waits":
        jobs = _as_first_written(day)
        untimed = np.array([not (job.start or job.external) for job in jobs], np.bool_)
        is_root = np.array([not job.after for job in jobs], np.bool_)
        # A job is also on its own on nights when its predecessors are not scheduled.
        alone = untimed[:, None] & (is_root[:, None] | (record.lag == record.start))
        rows = np.flatnonzero(alone.any(axis=1))
        began, waited = (
            np.where(alone[rows], it[rows], np.nan) for it in (record.start, record.lag)
        )

        # One that only queued was set off with the first.
        earliest, has_own = _recent(began)[0], _recent(waited)[1] > LONG_LAG
        due = np.where(has_own, earliest, np.fmin.reduce(earliest, initial=np.nan))
        start, always_binds = np.full(len(jobs), np.nan), np.zeros(len(jobs), np.bool_)
        start[rows] = np.where(due > LONG_LAG, np.floor(due / 60) * 60, np.nan)
        always_binds[rows] = has_own & is_root[rows]
        lag = record.lag.copy()
        lag[rows] = np.fmin(lag[rows], np.maximum(began - start[rows, None], 0))
        return cls(_since_any_edit(lag), start, always_binds)


def _recent(table: Floats) -> tuple[Floats, Floats, Floats]:
    """The least, median and greatest of each row's latest values; NaN for a row without any."""
    later = np.cumsum(~np.isnan(table[:, ::-1]), axis=1)[:, ::-1]
    latest = np.where(later <= _RECENT_RUNS, table, np.nan)
    least, most = extremes(latest)
    return least, medians(latest), most


def _as_first_written(day: BatchDay) -> list[Job]:
    jobs = dict((day.usual or day.batch).jobs)
    for layer in reversed(day.layers):
        jobs |= {name: job for name, job in layer.jobs.items() if job}
    return [jobs.get(name) or Job() for name in day.history.job_names]


def _since_any_edit(lag: Floats) -> Floats:
    """Less the waits that were long without fail, where the latest nights have next to none."""
    rows = np.flatnonzero((lag > LONG_LAG).sum(axis=1) >= _HABIT)
    before = np.logical_or.accumulate(lag[rows, ::-1] > LONG_LAG, axis=1)[:, ::-1]
    least, usual, _ = _recent(np.where(before, lag[rows], np.nan))
    since = _recent(np.where(before, np.nan, lag[rows]))[2]
    is_over = (least > _ALWAYS_LONG * usual) & (since < _NEXT_TO_NONE * least)
    lag[rows] = np.where(before & is_over[:, None], np.nan, lag[rows])
    return lag
