"""Synthetic series of run times, ``[job, night]``, and their profiles."""

import numpy as np

from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.history import History
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.runtimes.profiles import Profiles
from restart_dask.runtimes.record import Record

FIRST_NIGHT = np.datetime64("2025-01-01")


def history_of(runtimes, *, status=0, workload=np.nan, cpus=np.nan):
    """One try for each job and night. The other columns are broadcast to the run times."""
    runtimes = np.atleast_2d(np.asarray(runtimes, np.float64))
    job, night = np.indices(runtimes.shape)

    def column(values, kind=np.float64):
        return np.broadcast_to(values, runtimes.shape).astype(kind).ravel()

    return History(
        job_names=tuple(f"job{at}" for at in range(len(runtimes))),
        host_names=("",),
        job=column(job, np.int32),
        status=column(status, np.int8),
        date=FIRST_NIGHT + night.ravel(),
        runtime=column(runtimes),
        number=column(1, np.int32),
        workload=column(workload),
        cpus=column(cpus),
    )


def night_after(runtimes, ahead=1, **columns):
    """The batch day so many nights after the last of these."""
    history = history_of(runtimes, **columns)
    return BatchDay(Batch(), (history.date.max() + ahead).item(), history)


def fitted(runtimes, ahead=1, **columns):
    return RuntimeModel.of(night_after(runtimes, ahead, **columns))


def profiled(runtimes, **columns):
    """Each job's profile."""
    night = night_after(runtimes, **columns)
    return [*Profiles.of(night, Record.of(night), RuntimeModel.of(night), Executor()).jobs.values()]


def change_points(runtimes, **columns):
    """For each job, the nights that begin a new level."""
    jobs = profiled(runtimes, **columns)
    return [[(it.date - FIRST_NIGHT.item()).days for it in job.changes] for job in jobs]


def autoregressive(rng, shape, memory):
    """Of unit variance."""
    values = rng.normal(size=shape)
    for night in range(1, shape[1]):
        values[:, night] = memory * values[:, night - 1] + np.sqrt(1 - memory**2) * values[:, night]
    return values


def _two_modes(share):
    return lambda rng, shape: (
        rng.lognormal(5, 0.05, shape) * np.where(rng.random(shape) < share, 20, 1)
    )


def _remembering(memory, noise=0.0):
    return lambda rng, shape: rng.lognormal(5 + 0.1 * autoregressive(rng, shape, memory), noise)


STATIONARY = {
    "normal": lambda rng, shape: rng.normal(600, 30, shape),
    "lognormal, σ = 1.5": lambda rng, shape: rng.lognormal(5, 1.5, shape),
    "exponential": lambda rng, shape: rng.exponential(100, shape),
    "Pareto, α = 1.2": lambda rng, shape: 100 + 100 * rng.pareto(1.2, shape),
    "10% stragglers": _two_modes(0.1),
    "40% stragglers": _two_modes(0.4),
    "whole seconds": lambda rng, shape: rng.normal(5, 0.35, shape).round(),
    "mostly zero": lambda rng, shape: np.floor(rng.exponential(0.5, shape)),
    "AR(1), 0.5": _remembering(0.5),
    "AR(1), 0.8": _remembering(0.8),
    "AR(1), 0.9": _remembering(0.9),
    "AR(1), 0.8, with noise": _remembering(0.8, 0.1),
}
