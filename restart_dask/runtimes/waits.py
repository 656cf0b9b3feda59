"""The lag that the scheduler added to each job on past nights.

A lag is what remains of a job's wait once the batch file has explained all that it can: the
predecessors' ends, the job's `start`, and a slot falling free. The history may have run under
keys that a later file replaces, as a saved plan does, so each version of a key may explain a
wait. Otherwise the two hours that a plan saves would come back as lag.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.dependencies import AnyOf, Dependency, members
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.part import Part
from restart_dask.runtimes.seasonality import Dates


def versions(layers: Iterable[Mapping[str, Part | None]], key: str) -> dict[str, list[Any]]:
    """For each name, every value that the layers give to one of its keys, the earliest first."""
    found: dict[str, list[Any]] = {}
    for layer in layers:
        for name, entry in layer.items():
            if entry is not None and (key in entry.model_fields_set or name not in found):
                found.setdefault(name, []).append(getattr(entry, key))
    return found


class WaitCauses:
    """What each job was waiting for, on all nights at once. Tables are ``[job, night]``."""

    def __init__(
        self, night: BatchDay, dates: Dates, start: Floats, end: Floats, succeeded: Flags
    ) -> None:
        batch = night.usual or night.batch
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

    def lags(self) -> Floats:
        """The part of each wait that has no cause, or NaN."""
        lag = np.full(self.start.shape, np.nan)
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
        return lag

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
        return np.maximum(start - np.where(cause == -np.inf, 0, cause), 0)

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
            if not job.external and name in self.row:
                for host in (job.host, *(job.pools or ())):
                    rows_on.setdefault(host, []).append(self.row[name])
        for name, host in self.batch.hosts.items():
            rows = rows_on.get(name, [])
            for slots in filter(None, {*self.slots.get(name, ()), host.slots}):
                start = np.where(self.end[rows] == self.start[rows], np.nan, self.start[rows])
                ends = np.sort(np.where(np.isnan(start), np.nan, self.end[rows]), axis=0)
                turn = np.argsort(np.argsort(start, axis=0), axis=0) - slots
                since_free = start - np.take_along_axis(ends, np.maximum(turn, 0), axis=0)
                explains = (turn >= 0) & (since_free >= 0) & (since_free < lag[rows])
                lag[rows] = np.where(explains, since_free, lag[rows])
