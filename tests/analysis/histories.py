"""Synthetic batches with histories whose habits are known. They share no code with the product."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from restart_dask.history.clean import clean
from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.history import History, Status, Try

FIRST = dt.date(2026, 1, 1)


@dataclass(frozen=True)
class Habits:
    """Sizes are in the logarithm of the run time."""

    noise: float = 0.15
    common: float = 0.0
    by_process: float = 0.0
    spell: float = 0.0
    """How much of one night's shared slowness is left on the next."""
    patterns: float = 0.0
    shifts: float = 0.0
    growth: float = 0.0
    stragglers: float = 0.0
    """The chance that a run takes five times as long."""
    lag: float = 10.0
    """Mean seconds."""


def night_with(document, tries, date, **more):
    batch = Batch.from_dict(document)
    return BatchDay(batch, date, clean(History.of(tries), batch)[0], **more)


def at(night, seconds):
    """A time on the nth night, for a batch that opens at midnight in UTC."""
    return dt.datetime.combine(FIRST, dt.time(), dt.UTC).timestamp() + 86400 * night + seconds


def day(night):
    return FIRST + dt.timedelta(night)


def ran(job, night, start, end, status=Status.SUCCESS):
    return Try(job, at(night, start), None if end is None else at(night, end), status, day(night))


def synthetic(habits, *, jobs=24, nights=200, seed=0):
    """The night after a history of three interlinked processes."""
    rng = np.random.default_rng(seed)
    after = [
        sorted({*rng.integers(max(n - 8, 0), n, 2).tolist()}) if n > 2 else [] for n in range(jobs)
    ]
    runtime = rng.lognormal(6, 0.7, (jobs, 1)) * np.exp(_logs(habits, rng, jobs, nights))
    start = rng.exponential(habits.lag, (jobs, nights))
    for job, befores in enumerate(after):
        start[job] += (start + runtime)[befores].max(axis=0, initial=0)
    tries = [
        Try(f"j{job}", at(night, begin), at(night, begin + runtime[job, night]), date=day(night))
        for (job, night), begin in np.ndenumerate(start)
    ]
    document = {
        f"j{job}": {"after": [f"j{before}" for before in befores], "process": f"p{job % 3}"}
        for job, befores in enumerate(after)
    }
    return night_with({"jobs": document}, tries, day(nights))


def _logs(habits, rng, jobs, nights):
    def some(share):
        return rng.random((jobs, 1)) < share

    shared = rng.normal(size=(4, nights))
    for night in range(1, nights):
        fresh = np.sqrt(1 - habits.spell**2) * shared[:, night]
        shared[:, night] = habits.spell * shared[:, night - 1] + fresh
    mondays = np.array([day(night).weekday() == 0 for night in range(nights)])
    month_ends = np.array([day(night + 1).day == 1 for night in range(nights)])
    shifted = np.arange(nights) > rng.uniform(0, nights, (jobs, 1))
    return (
        habits.noise * rng.uniform(0.5, 1.5, (jobs, 1)) * rng.normal(size=(jobs, nights))
        + habits.common * shared[3]
        + habits.by_process * shared[np.arange(jobs) % 3]
        + habits.patterns * (some(0.3) * mondays + 2 * some(0.3) * month_ends)
        + habits.shifts * some(0.3) * rng.choice([-1, 1], (jobs, 1)) * shifted
        + habits.growth * some(0.3) * np.arange(nights) / 365
        + np.log(5) * (rng.random((jobs, nights)) < habits.stragglers)
    )
