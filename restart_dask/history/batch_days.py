"""The batch day to which each try belongs.

The rule is the clock's: a try belongs to the day that is open when it starts. Real nights do not
always fit their day, so there are two exceptions, and each needs evidence.

- A job that waits for nothing may start a little before the opening.
- A try belongs to the night of whatever set it off, a predecessor or its own failed try, as long
  as that night still owes a run of the job. So a night can overrun the next opening.
"""

import datetime as dt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.history.groups import night_keys, row_starts
from restart_dask.model.batch import Batch
from restart_dask.model.calendars import calendar_for
from restart_dask.model.clock import EPOCH, Clock
from restart_dask.model.compiled import compiled
from restart_dask.model.dependencies import names_in
from restart_dask.model.graph import Edges, Flags, Floats, Indices
from restart_dask.model.history import History, Status

HOUR = 3600.0
EARLIEST = 2 * HOUR
"""How long before its time a job may start."""
LONGEST_WAIT = 6 * HOUR
"""From the end of one try to the start of a try that it is taken to have set off."""
_LEAD = 6
"""Hours before the first jobs at which a night is taken to begin, where the batch does not say."""
_CLEARLY_SOONER = 0.6
"""How soon roots must start after an evening hour, against after the best morning hour."""
_HARDLY_MERGED = 0.95
"""The share of (job, night) pairs that must stay apart when days are cut at that hour."""
_NOON = 12
"""Hours into a day. Nights that begin sooner end within it, as a rule."""
_EARLY_IN_THE_DAY = 0.25
"""If this share of tries start before noon, the batch begins on the opening. Only then is a root
that starts just before the opening early, and not the day's own late work."""
_TOO_EARLY = 18 * HOUR
"""A root that starts this long before its time is the day before's, and late."""
_CLOCK_SKEW = 1.0
"""Seconds by which a try may seem to start before the end of the one that set it off."""

Days = NDArray[np.int64]
"""Since the epoch."""


class Dated(NamedTuple):
    date: NDArray[np.datetime64]
    moved: Flags
    """The tries that belong to another day than the one that was open."""
    turn: dt.time | None
    """When nights were taken to begin, where the batch does not say and midnight is wrong."""


def batch_days(tries: History, batch: Batch) -> Dated:
    """`tries` all have a start, and are sorted by job and start. A date that they have is kept."""
    free = np.isnat(tries.date)
    if not free.any():
        return Dated(tries.date, free, None)
    waits = _waits(tries.job_names, batch)
    is_root = (np.diff(waits.first) == 0)[tries.job]
    turn = None if batch.opens else _turn_of_day(tries, is_root, batch.clock)
    plain, since = _open_days(tries.start, Clock(batch.clock.zone, batch.clock.opens or turn))
    day = plain + _shifts_of_roots(tries, batch, is_root, plain, since)
    day = np.where(free, day, tries.date.astype(np.int64))
    doubtful = free & _near_another_night(tries, day)
    if doubtful.any():
        followed = day.copy()
        order = np.flatnonzero(doubtful)[np.argsort(tries.start[doubtful], kind="stable")]
        first = row_starts(tries.job, len(tries.job_names))
        done = tries.status == Status.SUCCESS
        retry = ~is_root | (tries.number > 1)
        _follow(order, tries.job, first, waits, tries.start, tries.end, done, retry, followed)
        for row in np.flatnonzero(followed != day):
            date = EPOCH + dt.timedelta(int(followed[row]))
            if is_scheduled(batch, tries.job_names[tries.job[row]], date):
                day[row] = followed[row]
    return Dated(day.astype("datetime64[D]"), free & (day != plain), turn)


def _waits(names: tuple[str, ...], batch: Batch) -> Edges:
    index = {name: at for at, name in enumerate(names)}
    rows = [
        [index[other] for other in names_in(job.after) if other in index] if job else []
        for job in map(batch.jobs.get, names)
    ]
    first = np.cumsum([0, *map(len, rows)]).astype(np.int32)
    return Edges(first, np.array([at for row in rows for at in row], np.int32))


def is_scheduled(batch: Batch, name: str, date: dt.date) -> bool:
    calendars = (batch.days, batch.jobs[name].days if name in batch.jobs else None)
    return all(days is None or date in calendar_for(days, batch.calendars) for days in calendars)


def _open_days(start: Floats, clock: Clock) -> tuple[Days, Floats]:
    """The day that is open at each time, and for how long it has been."""
    days = np.arange(int(start.min() // 86400) - 2, int(start.max() // 86400) + 3)
    openings = np.array([clock.day(EPOCH + dt.timedelta(day)).opening for day in days.tolist()])
    at = np.searchsorted(openings, start, side="right") - 1
    return days[at], start - openings[at]


def _turn_of_day(tries: History, is_root: Flags, clock: Clock) -> dt.time | None:
    """Some hours before the nights begin, if they begin before midnight and go on after it."""
    day, since = _open_days(tries.start, clock)
    hour = np.minimum(since // HOUR, 23).astype(np.intp)
    roots = np.bincount(hour[is_root], minlength=24)
    waited = np.array([np.roll(roots, -begin) @ np.arange(24) for begin in range(24)])
    begin = int(waited.argmin())
    if begin < _NOON or waited[begin] > _CLEARLY_SOONER * waited[:_NOON].min():
        return None
    late = hour < begin - _LEAD
    night = day - late
    pairs = [len(np.unique(night_keys(tries.job, each))) for each in (night, day)]
    joins = (
        np.intersect1d(night[late], night[~late]).size > 0 and pairs[0] >= _HARDLY_MERGED * pairs[1]
    )
    return dt.time(begin - _LEAD) if joins else None


def _shifts_of_roots(
    tries: History, batch: Batch, is_root: Flags, day: Days, since: Floats
) -> Days:
    """1 for a try that starts before its day opens, and -1 for one that starts after it closes."""
    release = np.zeros(len(tries.job_names))
    any_day = batch.clock.day(EPOCH + dt.timedelta(int(day.max())))
    for at, job in enumerate(map(batch.jobs.get, tries.job_names)):
        if job and job.start is not None:
            release[at] = any_day.seconds(job.start)
    due = release[tries.job]
    begins_on_opening = np.mean(since < _NOON * HOUR) >= _EARLY_IN_THE_DAY
    early = is_root & (since >= 24 * HOUR + np.minimum(due - EARLIEST, 0))
    early &= (due < 0) | begins_on_opening
    if early.any():
        # A last rerun of the old night looks the same, but then the new night has its own run.
        night = night_keys(tries.job, day)
        has_own = np.isin(night[early] + 1, night[is_root & ~early])
        early[early] = ~(has_own & (tries.status[early] == Status.SUCCESS))
    return early.astype(np.int64) - (is_root & (since < due - _TOO_EARLY))


def _near_another_night(tries: History, day: Days) -> Flags:
    """The tries that could have been set off by one of another night. Usually there are none."""
    night = day - day.min()
    last_end = np.full(night.max() + 1, -np.inf)
    np.maximum.at(last_end, night, np.fmax(tries.end, tries.start))
    first_start = np.full(len(last_end), np.inf)
    np.minimum.at(first_start, night, tries.start)
    overlaps = np.maximum.accumulate(last_end)[:-1] + LONGEST_WAIT >= first_start[1:]
    near: Flags = (np.append(overlaps, False) | np.append(False, overlaps))[night]
    return near


@compiled
def _follow(
    order: NDArray[np.intp],
    job: Indices,
    first: NDArray[np.intp],
    waits: Edges,
    start: Floats,
    end: Floats,
    done: Flags,
    may_be_retry: Flags,
    day: Days,
) -> None:
    """Give each try of `order` the day of the try that ended last among those that it follows."""
    for row in order:
        own = job[row]
        cause, latest = -1, start[row] - LONGEST_WAIT
        if may_be_retry[row] and row > first[own] and not done[row - 1] and end[row - 1] > latest:
            cause, latest = row - 1, end[row - 1]
        for edge in range(waits.first[own], waits.first[own + 1]):
            other = waits.nodes[edge]
            low, high = first[other], first[other + 1]
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if start[middle] <= start[row] else (low, middle)
            # Its last try may be the next night's, and still running.
            for before in range(max(low - 2, first[other]), low):
                if done[before] and latest < end[before] <= start[row] + _CLOCK_SKEW:
                    cause, latest = before, end[before]
        if cause >= 0 and not (row > first[own] and done[row - 1] and day[row - 1] >= day[cause]):
            day[row] = day[cause]
