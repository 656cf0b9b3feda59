"""Past nights as ``[job, night]`` tables, with the lag that the scheduler added to each job.

A lag is what remains of a job's wait once the batch file has explained all that it can: the
predecessors' ends, the job's `start`, and a slot falling free. The history may have run under
keys that a later file replaces, as a saved plan does, so each version of a key may explain a
wait. Otherwise the two hours that a plan saves would come back as lag.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.dependencies import AnyOf, Dependency, members
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.history import History, Status
from restart_dask.model.part import Part

Dates = NDArray[np.datetime64]


@dataclass(frozen=True, eq=False)
class Record:
    """Rows follow the history's `job_names`. Times are since each night's opening, or NaN."""

    dates: Dates
    start: Floats
    """Of the first try, as `end` is of the first success or else of the last."""
    end: Floats
    length: Floats
    """From `start` to `end`, or where those are unknown the sum of the tries."""
    succeeded: Flags
    lag: Floats

    @classmethod
    def of(cls, night: BatchDay, dates: Dates) -> "Record":
        """The record of some dates, given in order."""
        batch, shape = night.usual or night.batch, (len(night.history.job_names), len(dates))
        tries = _up_to_success(night.history.select(np.isin(night.history.date, dates)))
        column = np.searchsorted(dates, tries.date)
        openings = np.array([batch.clock.day(date).opening for date in dates.tolist()])
        cell = tries.job.astype(np.int64) * len(dates) + column
        # A tidy history keeps each night's tries of a job together and in order.
        firsts = np.flatnonzero(np.diff(cell, prepend=-1))
        lasts = np.flatnonzero(np.diff(cell, append=-1))

        def table(values: NDArray[Any]) -> Floats:
            cells = np.full(shape, np.nan)
            cells.flat[cell[firsts]] = values
            return cells

        start, end = table(tries.start[firsts]) - openings, table(tries.end[lasts]) - openings
        worked = np.add.reduceat(tries.runtime, firsts) if len(firsts) else tries.runtime
        length = np.where(np.isnan(end - start), table(worked), end - start)
        succeeded = table(tries.status[lasts]) == Status.SUCCESS
        lag = np.full(shape, np.nan)
        if not np.isnan(start).all():
            _Waits(night, batch, dates, start, end, succeeded).fill_in(lag)
        return cls(dates, start, end, length, succeeded, lag)

    def select(self, nights: slice) -> "Record":
        tables = {key: table[:, nights] for key, table in vars(self).items() if key != "dates"}
        return Record(self.dates[nights], **tables)


def _up_to_success(tries: History) -> History:
    """A job that runs again after a success has released its successors already."""
    begins_night = np.ones(len(tries), np.bool_)
    begins_night[1:] = (np.diff(tries.job) != 0) | (tries.date[1:] != tries.date[:-1])
    succeeded = tries.status == Status.SUCCESS
    successes_before = np.cumsum(succeeded) - succeeded
    is_first_run = successes_before == np.maximum.accumulate(successes_before * begins_night)
    return tries if is_first_run.all() else tries.select(is_first_run)


def versions(layers: Iterable[Mapping[str, Part | None]], key: str) -> dict[str, list[Any]]:
    """For each name, every value that the layers give to one of its keys, the earliest first."""
    found: dict[str, list[Any]] = {}
    for layer in layers:
        for name, entry in layer.items():
            if entry is not None and (key in entry.model_fields_set or name not in found):
                found.setdefault(name, []).append(getattr(entry, key))
    return found


class _Waits:
    """What each job was waiting for, on all nights at once."""

    def __init__(
        self,
        night: BatchDay,
        batch: Batch,
        dates: Dates,
        start: Floats,
        end: Floats,
        succeeded: Flags,
    ) -> None:
        self.batch, self.start, self.end, self.succeeded = batch, start, end, succeeded
        self.row = {name: row for row, name in enumerate(night.history.job_names)}
        self.unknown, self.always = np.full(len(dates), np.nan), np.full(len(dates), -np.inf)
        self.done: dict[str, Floats] = {}
        days = [batch.clock.day(date) for date in dates.tolist()]
        self.released = cache(lambda time: np.array([day.seconds(time) for day in days]))
        layers = night.layers if sum(bool(it.jobs or it.hosts) for it in night.layers) > 1 else ()
        self.afters = versions((layer.jobs for layer in layers), "after")
        self.starts = versions((layer.jobs for layer in layers), "start")
        self.slots = versions((layer.hosts for layer in layers), "slots")

    def fill_in(self, lag: Floats) -> None:
        for name in filter(None, self.batch.graph.names):
            job, row = self.batch.jobs[name], self.row.get(name)
            ready = self._all_of(job.after)
            own = self.released(job.start) if job.start else self.always if job.after else 0.0
            # A job without a record was not scheduled, or is a milestone, or is simply unknown.
            passed = ready if job.days else np.maximum(ready, own) if job.runtime == 0 else None
            self.done[name] = self.unknown if passed is None else passed
            if row is not None:
                self.done[name] = np.where(np.isnan(self.end[row]), self.done[name], self.end[row])
                lag[row] = self._unexplained(name, self.start[row], np.maximum(ready, own))
        self._discount_queues(lag)

    def _unexplained(self, name: str, start: Floats, cause: Floats) -> Floats:
        afters, starts = self.afters.get(name, ()), self.starts.get(name, ())
        if len(afters) > 1 or len(starts) > 1:
            job = self.batch.jobs[name]
            causes = np.array(
                [
                    np.maximum(self._all_of(after), self.released(time) if time else self.always)
                    for after in afters or [job.after]
                    for time in starts or [job.start]
                ]
            )
            causes[np.isneginf(causes)] = 0
            possible = np.where(causes > start, -np.inf, causes).max(axis=0)
            cause = np.where(np.isneginf(possible), start, possible)
        return np.maximum(start - np.where(np.isneginf(cause), 0, cause), 0)

    def _all_of(self, after: Iterable[Dependency]) -> Floats:
        ready = self.always
        for dependency in after:
            ready = np.maximum(ready, self._met(dependency))
        return ready

    def _met(self, dependency: Dependency) -> Floats:
        if isinstance(dependency, str):
            return self.done.get(dependency, self.unknown)
        if not isinstance(dependency, AnyOf):
            return self._all_of(members(dependency))
        first = self.unknown
        for member in dependency.any:
            row = self.row.get(member) if isinstance(member, str) else None
            counts = True if row is None else self.succeeded[row]
            first = np.fmin(first, np.where(counts, self._met(member), np.nan))
        return first

    def _discount_queues(self, lag: Floats) -> None:
        """With c slots, the kth job to start took the slot of the (k - c)th to end."""
        rows_on: dict[str | None, list[int]] = {}
        for name, job in self.batch.jobs.items():
            if job.host in self.batch.hosts and not job.external and name in self.row:
                rows_on.setdefault(job.host, []).append(self.row[name])
        for name, host in self.batch.hosts.items():
            rows = rows_on.get(name, [])
            for slots in filter(None, {*self.slots.get(name, ()), host.slots}):
                start = np.where(self.end[rows] == self.start[rows], np.nan, self.start[rows])
                ends = np.sort(np.where(np.isnan(start), np.nan, self.end[rows]), axis=0)
                turn = np.argsort(np.argsort(start, axis=0), axis=0) - slots
                since_free = start - np.take_along_axis(ends, np.maximum(turn, 0), axis=0)
                explains = (turn >= 0) & (since_free >= 0) & (since_free < lag[rows])
                lag[rows] = np.where(explains, since_free, lag[rows])
