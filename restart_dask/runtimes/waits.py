"""The lag that the scheduler added to each job on past nights.

A lag is what remains of a job's wait once the batch file has explained all that it can: the
predecessors' ends, the job's `start`, and a slot falling free. The history may have run under
keys that a later file replaces, as a saved plan does, so each version of a key may explain a
wait. Otherwise the two hours that a plan saves would come back as lag.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.dependencies import AnyOf, Dependency, members
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.overlay import Host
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
        self,
        day: BatchDay,
        dates: Dates,
        origins: Floats,
        start: Floats,
        end: Floats,
        succeeded: Flags,
    ) -> None:
        batch = day.usual or day.batch
        self.batch, self.start, self.end, self.succeeded = batch, start, end, succeeded
        self.history, self.origins = day.history, origins
        self.row = {name: row for row, name in enumerate(day.history.job_names)}
        self.unknown, self.always = np.full(len(dates), np.nan), np.full(len(dates), -np.inf)
        self.done: dict[str, Floats] = {}
        days = [batch.clock.day(date) for date in dates.tolist()]
        self.released = cache(lambda time: np.array([day.seconds(time) for day in days]))
        layers = day.layers if sum(bool(it.jobs or it.hosts) for it in day.layers) > 1 else ()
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
        """A job waited for a slot until the last time that its host had too few for it."""
        needs: dict[str, dict[int, float]] = {}
        for name, job in self.batch.jobs.items():
            for host, amount in job.needs.items() if name in self.row else ():
                needs.setdefault(host, {})[self.row[name]] = amount
        for name, amounts in needs.items():
            latest = self.batch.hosts.get(name, Host()).slots
            if not (sizes := {*self.slots.get(name, ()), latest} - {None}):
                continue
            rows, wanted = np.array(list(amounts)), np.array(list(amounts.values()))
            ends, held = self._releases(rows, wanted)
            for slots, amount in product(sizes, set(amounts.values())):
                own, freed = rows[wanted == amount], np.append(-np.inf, ends[held + amount > slots])
                start = self.start[own] + self.origins
                since_free = start - freed[freed.searchsorted(start, "right") - 1]
                lag[own] = np.minimum(lag[own], since_free)

    def _releases(self, rows: Indices, amounts: Floats) -> tuple[Floats, Floats]:
        """When the tries of some jobs ended, in order, and all that they held until then."""
        history = self.history
        first, stop = history.job.searchsorted(np.array([rows, rows + 1], history.job.dtype))
        tries = np.concatenate(list(map(np.arange, first, stop)))
        start, end, amount = history.start[tries], history.end[tries], amounts.repeat(stop - first)
        start, end, amount = (it[end > start] for it in (start, end, amount))
        by_start, by_end = np.argsort(start), np.argsort(end)
        taken = np.append(0, amount[by_start].cumsum())[start[by_start].searchsorted(end[by_end])]
        return end[by_end], taken - amount[by_end].cumsum() + amount[by_end]
