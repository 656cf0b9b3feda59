"""What the nights before a date say of it, whatever scenario is then asked about."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import Status
from restart_dask.model.job import Job
from restart_dask.runtimes.copula import Restarts, Variation, restarts_of, variation_of
from restart_dask.runtimes.failures import Failures, failures_of
from restart_dask.runtimes.lags import RUNS_FOR_A_MEDIAN, Waits, recent
from restart_dask.runtimes.record import Record

if TYPE_CHECKING:
    from restart_dask.runtimes.profiles import Profiles

NIGHTS_KEPT = 400
"""Older nights say little of tonight's lags, or of how far run times stray."""


@dataclass(frozen=True, eq=False)
class RuntimeModel:
    """Its rows follow the history's `job_names`."""

    night: BatchDay
    profiles: "Profiles"
    record: Record

    @classmethod
    def of(cls, night: BatchDay, record: Record | None = None) -> "RuntimeModel | None":
        """None where there is no earlier night. `record` may hold later nights too."""
        date = np.datetime64(night.date)
        if not (night.history.date < date).any():
            return None
        from restart_dask.runtimes.fit import fit

        profiles = fit(night.history, night.usual or night.batch, before=night.date)
        record = record or Record.of(night, np.unique(profiles.tries.date)[-NIGHTS_KEPT:])
        earlier = int(np.searchsorted(record.dates, date))
        return cls(night, profiles, record.select(slice(max(earlier - NIGHTS_KEPT, 0), earlier)))

    @property
    def batch(self) -> Batch:
        return self.night.usual or self.night.batch

    @cached_property
    def runtime(self) -> Floats:
        return self.profiles.level(self.night.date)

    @property
    def longest_cut_short(self) -> Floats:
        """The longest try that was killed or left running, or 0."""
        tries, longest = (
            self.profiles.tries.select(self.profiles.censored),
            np.zeros(len(self._jobs)),
        )
        np.maximum.at(longest, tries.job, tries.runtime)
        return longest

    @cached_property
    def waits(self) -> Waits:
        return Waits.of(self.night, self.record)

    @cached_property
    def lag(self) -> Floats:
        return recent(self.waits.lag)[1]

    @cached_property
    def arrival(self) -> Floats:
        """NaN but for external jobs whose ends are recorded."""
        return recent(self._arrivals)[1]

    @property
    def is_arrival(self) -> Flags:
        return ~np.isnan(self.arrival)

    @cached_property
    def variation(self) -> Variation:
        return variation_of(self)

    @cached_property
    def restarts(self) -> Restarts:
        return restarts_of(self)

    @cached_property
    def failures(self) -> Failures:
        return failures_of(self)

    @property
    def lags_or_arrivals(self) -> Floats:
        """``[job, night]``: lags, or arrivals, back to when they were last quite different."""
        waits = np.where(self.is_arrival[:, None], self._arrivals, self.waits.lag)
        lowest, _, highest = recent(waits)
        known = ~np.isnan(waits)
        strange = known & ((waits < lowest[:, None]) | (waits > highest[:, None]))
        stranges = np.cumsum(strange, axis=1)
        in_a_row: NDArray[np.intp] = stranges - np.maximum.accumulate(
            np.where(known & ~strange, stranges, 0), axis=1
        )
        stale = np.logical_or.accumulate(in_a_row[:, ::-1] >= RUNS_FOR_A_MEDIAN // 3, axis=1)
        return np.where(stale[:, ::-1], np.nan, waits)

    @property
    def groups(self) -> list[Indices]:
        """Ways to number the jobs so that those which may be slow together share a number."""
        keys = [[job.process for job in self._jobs], [job.host for job in self._jobs]]
        codes = [np.unique(np.array(key, str), return_inverse=True)[1] for key in keys]
        return [
            np.zeros(len(self._jobs), np.int32),
            *(c.astype(np.int32) for c in codes if c.any()),
        ]

    @property
    def residual_tonight(self) -> Floats:
        """Of each plain job that had finished by ``--as-of``, and NaN for all others."""
        residual, night = np.full(len(self._jobs), np.nan), self.night
        if night.as_of is not None:
            tries = night.history.on(night.date)
            tries = tries.select(
                (tries.status == Status.SUCCESS) & (tries.end <= night.day.opening + night.as_of)
            )
            offset = self.profiles.offset[tries.job] + 1e-12
            residual[tries.job] = np.log(
                (tries.runtime + offset) / (self.runtime[tries.job] + offset)
            )
            residual[[not _is_plain(job) for job in self._jobs]] = np.nan
        return residual

    @cached_property
    def drift(self) -> Floats:
        """``[job, night]``: the logarithm of the level then over that now, calendar aside."""
        profiles, job = self.profiles, self.profiles.tries.job
        offset = profiles.offset + 1e-12
        then = np.log((profiles.expected + offset[job]) / (self.runtime + offset)[job])
        return self.by_night(then - self._by_calendar)

    def by_night(self, of_tries: Floats | Flags) -> Floats:
        """``[job, night]``: a value of the first try that did not fail, or NaN."""
        table = self.profiles.by_night(of_tries.astype(np.float64))[1]
        return table[:, -len(self.record.dates) :]

    @cached_property
    def _jobs(self) -> list[Job]:
        return [self.batch.jobs.get(name) or Job() for name in self.profiles.names]

    @cached_property
    def _by_calendar(self) -> Floats:
        """For each try, the logarithm of what its date and CPUs did, over what tonight's do."""
        profiles, tries = self.profiles, self.profiles.tries
        day, tonight = tries.date.astype(np.int64), np.datetime64(self.night.date).astype(np.int64)
        turns = profiles.month_turns.table(int(day.min()), int(tonight))
        cpus = np.log(np.where(tries.cpus > 0, tries.cpus, np.nan) / profiles.usual_cpus[tries.job])
        then = profiles.effects.on(tries.job, day, turns[day - day.min()], cpus)
        jobs = np.arange(len(self._jobs))
        now = profiles.effects.on(
            jobs, 0 * jobs + tonight, turns[0 * jobs - 1], np.zeros(len(jobs))
        )
        return np.asarray(then - now[tries.job])

    @cached_property
    def _arrivals(self) -> Floats:
        """Where a wait begins by the clock, its calendar pattern is that of the input."""
        external = np.array([job.external for job in self._jobs])
        arrivals = np.where(external[:, None] & self.record.succeeded, self.record.end, np.nan)
        roots = external & np.array([not job.after for job in self._jobs])
        if roots.any():
            later = self.runtime[roots, None] * np.expm1(self.by_night(self._by_calendar)[roots])
            arrivals[roots] -= np.nan_to_num(later)
        return arrivals


def _is_plain(job: Job) -> bool:
    return (job.workload, job.scale, job.set_runtime, job.external) == (1, 1, None, False)
