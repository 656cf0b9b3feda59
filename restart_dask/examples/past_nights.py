"""A synthetic history, with the habits of real batches planted in it.

Jobs grow, slow down on Mondays and at month-ends, shift level, follow their workload, straggle
and fail; and whole nights are slow together, in spells. It shares no code with the simulator,
so it can judge forecasts.
"""

import datetime as dt

import numpy as np
from numpy.typing import ArrayLike, NDArray

from restart_dask.model.batch import Batch
from restart_dask.model.graph import Floats
from restart_dask.model.history import History, Status

LAST_NIGHT = dt.date(2026, 12, 14)
RETRY_PAUSE = 60


def past_nights(
    batch: Batch, *, nights: int = 365, last: dt.date = LAST_NIGHT, seed: int = 0
) -> History:
    """Tries of a batch that has plain run times and plain dependencies, in whole seconds."""
    rng = np.random.default_rng(seed)
    dates = np.datetime64(last) - np.arange(nights)[::-1]
    jobs = [batch.jobs[name] for name in batch.graph.names]
    shape = len(jobs), nights

    workload = np.where(_some(rng, len(jobs), 0.1), rng.lognormal(0, 0.2, shape).round(2), np.nan)
    usual = np.array([job.runtime for job in jobs], np.float64)[:, None]
    runtime = usual * _patterns(rng, len(jobs), dates) * _slow_spells(rng, nights)
    runtime *= np.nan_to_num(workload, nan=1.0) ** 0.8
    runtime *= rng.lognormal(0, rng.uniform(0.04, 0.15, (len(jobs), 1)), shape)
    failed = np.array([[job.retries > 0] for job in jobs]) & (rng.random(shape) < 0.004)
    lost = np.ceil(runtime * rng.random(shape))
    stragglers = np.array([[job.restartable] for job in jobs]) & (usual >= 900)
    runtime *= np.where(stragglers & (rng.random(shape) < 0.025), rng.uniform(4, 7, shape), 1)
    runtime = np.ceil(runtime)

    delay = np.where(failed, lost + RETRY_PAUSE, 0)
    start = _starts(batch, dates, delay + rng.integers(2, 20, shape), runtime)

    # A success for each job and night, and before some of them a failure.
    job, night = np.indices(shape)
    rows = np.stack([failed, np.ones(shape, np.bool_)], axis=-1)

    def column(of_failure: ArrayLike, of_success: ArrayLike) -> Floats:
        both = [np.broadcast_to(it, shape) for it in (of_failure, of_success)]
        return np.stack(both, axis=-1)[rows].astype(np.float64)

    began, took = column(start - delay, start), column(lost, runtime)
    history = History(
        job_names=batch.graph.names,
        host_names=("",),
        job=column(job, job).astype(np.int32),
        start=began,
        end=began + took,
        status=column(Status.FAILED, Status.SUCCESS).astype(np.int8),
        date=dates[column(night, night).astype(np.int32)],
        runtime=took,
        number=column(1, 1 + failed).astype(np.int32),
        workload=column(workload, workload),
    )
    return history.select(np.argsort(began, kind="stable"))


def _some(rng: np.random.Generator, jobs: int, share: float) -> NDArray[np.bool_]:
    return rng.random((jobs, 1)) < share


def _patterns(rng: np.random.Generator, jobs: int, dates: NDArray[np.datetime64]) -> Floats:
    """Factors ``[job, night]`` that are 1 on an ordinary day at the end of the history."""
    years_ago = np.arange(len(dates))[::-1] / 365
    is_monday = np.is_busday(dates, weekmask="Mon")
    is_month_end = (dates + 1).astype("datetime64[M]") != dates.astype("datetime64[M]")
    before_shift = np.arange(len(dates)) < len(dates) * rng.uniform(0.2, 0.9, (jobs, 1))
    logs = (
        _some(rng, jobs, 0.1) * rng.uniform(0.2, 0.5, (jobs, 1)) * -years_ago
        + _some(rng, jobs, 0.15) * rng.uniform(0.15, 0.4, (jobs, 1)) * is_monday
        + _some(rng, jobs, 0.15) * rng.uniform(0.4, 0.9, (jobs, 1)) * is_month_end
        + _some(rng, jobs, 0.05) * rng.choice([-0.5, 0.4], (jobs, 1)) * before_shift
    )
    return np.asarray(np.exp(logs))


def _slow_spells(rng: np.random.Generator, nights: int) -> Floats:
    """A factor for each night, shared by all jobs and like that of the night before."""
    logs = rng.normal(0, 0.035, nights)
    for night in range(1, nights):
        logs[night] += 0.6 * logs[night - 1]
    return np.exp(logs)


def _starts(batch: Batch, dates: NDArray[np.datetime64], delay: Floats, runtime: Floats) -> Floats:
    """When each job's successful try starts, in seconds since the epoch."""
    days = [batch.clock.day(date) for date in dates.tolist()]
    openings = np.array([day.opening for day in days])
    start = np.empty_like(runtime)
    for node, name in enumerate(batch.graph.names):
        time = batch.jobs[name].start
        ready = openings + ([day.seconds(time) for day in days] if time else 0)
        for before in batch.graph.predecessors.of(node):
            ready = np.maximum(ready, start[before] + runtime[before])
        start[node] = ready + delay[node]
    return start
