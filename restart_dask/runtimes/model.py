"""The run-time model: what the nights before a date say of it, whatever is then asked."""

import datetime as dt
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import Status
from restart_dask.model.job import Job
from restart_dask.model.sample import Sample
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.copula import STEPS_A_UNIT, Variation, in_steps
from restart_dask.runtimes.decomposition import blocks_of, joined
from restart_dask.runtimes.failures import Failures, failures_of, lost_nights
from restart_dask.runtimes.fit import Evidence, fit_block
from restart_dask.runtimes.instance_factors import InstanceFactors
from restart_dask.runtimes.lags import Waits
from restart_dask.runtimes.quantiles import learned, with_borrowed_spread
from restart_dask.runtimes.ranks import chance_below
from restart_dask.runtimes.record import Attempts, Record
from restart_dask.runtimes.responses import Cpus, Response
from restart_dask.runtimes.restarted import Residuals, Restarts
from restart_dask.runtimes.seasonality import patterns_on
from restart_dask.runtimes.series import latest

NIGHTS_KEPT = 400
"""Thirteen of each monthly event. Older nights say little of tonight."""

_NEARLY_ALL_NIGHTS = 0.99


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class RuntimeModel:
    """Each job's run time, wait and failures on one date, as arrays with a row for each of `names`.

    It refers to no batch or history, so it can be kept, sent to workers, and used for any scenario
    of that date and at any time of that night. What history cannot tell is NaN.
    """

    names: tuple[str, ...]
    too_far_ahead: bool
    """Whether the date is further from the history than any trend in it can be carried."""
    runs: NDArray[np.intp]
    """Nights on which the job's run time was seen."""
    runtime: Floats
    """The median, at the usual workload and CPUs."""
    calendar: Floats
    """The factor in `runtime` by which the date differs from an ordinary day."""
    instance_factors: InstanceFactors
    lag: Floats
    arrival: Floats
    """When an external job's input comes."""
    start: Floats
    """The start time that history shows for a job which has none in the file."""
    start_always_binds: Flags
    variation: Variation
    cpus: Cpus
    workload: Response
    failures: Failures
    retries: Indices
    """Those that the history ran with."""
    lost: NDArray[np.int8]
    """``[job, analogue]``: the status in which the job is left for good, or `SUCCESS`."""
    tolerated: Flags
    """Whether the batch has always gone on when the job failed for good, and it has."""
    longest_cut_short: Floats
    """The longest try that was killed or left running, or 0."""
    offset: Floats
    """Added to run times before their logarithm is taken."""
    residuals: Residuals
    attempts: Attempts
    """The nights that had anything but one success, with a residual for each `runtime`."""
    weights: Floats
    """Of each night."""

    @classmethod
    def of(
        cls, day: BatchDay, executor: Executor | None = None, record: Record | None = None
    ) -> "RuntimeModel":
        """Fit the history before the night's date, or the nights of a `record` of it."""
        record = record or Record.of(day)
        if not len(record.dates):
            record = Record.of(day, np.array([day.date - dt.timedelta(1)], "M8[D]"))
        batch, names = day.usual or day.batch, day.history.job_names
        jobs = [batch.jobs.get(name) or Job() for name in names]
        whole, record = record, _latest_nights(record)
        waits, external = Waits.of(day, record), np.array([job.external for job in jobs], bool)
        arrived = external[:, None] & (record.outcome == Status.SUCCESS) & ~np.isnan(record.end)
        is_arrival = arrived.any(axis=1)
        waits.lag[is_arrival] = np.where(arrived[is_arrival], record.end[is_arrival], np.nan)
        belongs = patterns_on(np.append(record.dates, np.datetime64(day.date)), batch.runs_on)
        evidence = Evidence.of(record, belongs, day.date)
        blocks = [(it, waits.lag[it.jobs], is_arrival[it.jobs]) for it in blocks_of(record)]
        seconds = 3e-7 * record.runtime.size / len(blocks)
        fitted = joined(
            (executor or Executor()).map(
                fit_block, evidence, blocks, name="fit", seconds_each=seconds
            )
        )
        runs, tries = (~np.isnan(record.runtime)).sum(axis=1), record.attempts
        runtimes = fitted.runtimes._replace(
            tables=with_borrowed_spread(fitted.runtimes.tables, runs)
        )
        retries = np.array([job.retries for job in jobs], np.int32)
        failed = (record.outcome == Status.FAILED) | (record.outcome == Status.KILLED)
        with np.errstate(divide="ignore"):
            residual = np.log(tries.runtime + fitted.offset[tries.job]) + fitted.to_tonight
        nights, memory = np.arange(len(record.dates)), evidence.memory
        night_of = np.append(nights, nights[len(nights) - len(memory.recent) :])
        return cls(
            names=names,
            too_far_ahead=evidence.too_far_ahead,
            runs=runs,
            runtime=fitted.runtime,
            calendar=fitted.calendar,
            instance_factors=record.instance_factors,
            lag=np.where(is_arrival, np.nan, fitted.wait),
            arrival=np.where(is_arrival, fitted.wait, np.nan),
            start=waits.start,
            start_always_binds=waits.always_binds,
            variation=joined([runtimes, fitted.waits]),
            cpus=fitted.cpus,
            workload=fitted.workload,
            failures=failures_of(record, fitted.runtime, retries),
            retries=retries,
            lost=lost_nights(record),
            tolerated=failed.any(axis=1) & ~(failed & ~record.succeeded).any(axis=1),
            longest_cut_short=_longest_cut_short(whole.attempts, len(names)),
            offset=fitted.offset,
            residuals=Residuals(fitted.residual, fitted.by_workload, _groups(jobs)),
            attempts=tries._replace(runtime=residual),
            weights=np.bincount(night_of, memory.weights).astype(np.float64),
        )

    @cached_property
    def row(self) -> dict[str, int]:
        """The row of each job, by name."""
        return {name: row for row, name in enumerate(self.names)}

    def restarts(self, rows: NDArray[np.integer]) -> Restarts:
        """How a try of each of some jobs goes after a kill. Re-forecasts ask for the same."""
        if (key := rows.astype(np.intp).tobytes()) not in self._restarts:
            self._restarts[key] = self._worked_out_restarts(rows)
        return self._restarts[key]

    @cached_property
    def _restarts(self) -> dict[bytes, Restarts]:
        return {}

    def _worked_out_restarts(self, rows: NDArray[np.integer]) -> Restarts:
        lasting, whole = self.residuals.lasting(rows.astype(np.intp)), self.residuals.whole[rows]
        tables, of_the_night = self.variation.tables[rows], np.zeros((len(rows), 256))
        split = np.flatnonzero(lasting.any(axis=1))
        offset, level = self.offset[rows[split], None], self.runtime[rows[split], None]
        seconds = (level + offset) * np.exp(whole[split] - lasting[split]) - offset
        tables[split] = np.maximum(learned(seconds, self.weights).tables, 0)
        # An analogue has the night's part of the past try that stood where its first try does.
        chances = chance_below(np.arange(-128, 128) / STEPS_A_UNIT)
        for at, order in zip(split, np.argsort(whole[split], axis=1), strict=True):
            below = np.cumsum((self.weights * ~np.isnan(whole[at]))[order])
            nights = order[below.searchsorted(chances * below[-1])]
            of_the_night[at] = lasting[at, nights]
        return Restarts(tables, in_steps(of_the_night))

    def sample(self, row: int, median: float) -> tuple[Sample, float]:
        """A job's past tries in order, less the night's part, as if its median were this.

        Also the factor that covers the night's part on nearly all nights.
        """
        tries = self.attempts.select(self.attempts.job == row)
        whole = self.residuals.whole[row]
        is_plain = ~np.isnan(whole)
        is_plain[tries.night] = False
        night = np.append(np.flatnonzero(is_plain), tries.night)
        order = np.argsort(night, kind="stable")
        status = np.append(np.full(is_plain.sum(), Status.SUCCESS, np.int8), tries.status)[order]
        residual, night = np.append(whole[is_plain], tries.runtime)[order], night[order]
        retry = np.append(False, (status[:-1] == Status.KILLED) & (night[:-1] == night[1:]))
        lasting = self.residuals.lasting(np.array([row]))[0]
        by_chance = np.exp(residual - lasting[night])
        runtime = np.maximum((median + self.offset[row]) * by_chance - self.offset[row], 0)
        timed = ~np.isnan(runtime)
        sample = Sample(runtime[timed], status[timed], retry[: len(timed)][timed], dated=True)
        most = np.sort(lasting)[int(_NEARLY_ALL_NIGHTS * len(lasting))]
        return sample, float(np.exp(max(most, 0)))


def _latest_nights(record: Record) -> Record:
    """A job that has not run on any of them keeps its last run, as if that were on the first."""
    nights = len(record.dates)
    kept = record.select(max(nights - NIGHTS_KEPT, 0), nights)
    if nights > NIGHTS_KEPT and (rare := np.isnan(kept.runtime).all(axis=1)).any():
        kept = replace(kept, runtime=kept.runtime.copy())
        kept.runtime[rare, 0] = latest(record.runtime[rare])
    return kept


def _longest_cut_short(tries: Attempts, jobs: int) -> Floats:
    longest = np.zeros(jobs)
    cut = (tries.status == Status.KILLED) | (tries.status == Status.RUNNING)
    np.fmax.at(longest, tries.job[cut], tries.runtime[cut])
    return longest


def _groups(jobs: list[Job]) -> tuple[Indices, ...]:
    keys = [job.process or "" for job in jobs], [job.host or "" for job in jobs]
    codes = [np.unique(key, return_inverse=True)[1].astype(np.int32) for key in keys]
    return np.zeros(len(jobs), np.int32), *(own for own in codes if own.any())
