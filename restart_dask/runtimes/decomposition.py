"""Log run times, split into what the calendar and the CPUs explain and what is left."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from restart_dask.model.graph import Flags, Floats
from restart_dask.model.history import Status
from restart_dask.restarting.kaplan_meier import impute
from restart_dask.runtimes.ranks import Singles
from restart_dask.runtimes.record import Attempts, Record
from restart_dask.runtimes.responses import Cpus, Response, response
from restart_dask.runtimes.seasonality import Dates, seasonal_effects
from restart_dask.runtimes.series import extremes, latest, local_medians, without_gaps

_CELLS_A_BLOCK = 2**18
"""Each call of NumPy hands over the GIL. At a quarter of this, a backtest takes a fifth longer."""

_Columns = TypeVar("_Columns")


class Components(NamedTuple):
    """``log(runtime + offset) = explained + adjusted``. Tables are ``[job, night]``."""

    offset: Floats
    """Zero has no logarithm, so a job that has zeros is shifted by its clock's finest step."""
    explained: Floats
    """By the calendar, and by CPUs other than the usual."""
    adjusted: Floats
    """The rest. A try that was killed counts as long as it would have taken."""
    by_workload: Floats
    """The part of `adjusted` that the workload accounts for, or NaN."""
    seasonal: Floats
    """``[job, pattern]``."""
    cpus: Cpus
    workload: Response


class JobRuns(NamedTuple):
    """The run times of some jobs of a `Record`: as much of it as one task needs."""

    jobs: slice
    runtime: Floats
    censored: Flags
    workload: Singles
    cpus: Singles
    attempts: Attempts
    """With jobs counted from the block's first."""


def blocks_of(record: Record) -> list[JobRuns]:
    size, tries, blocks = _CELLS_A_BLOCK // len(record.dates) + 1, record.attempts, []
    for first in range(0, len(record.runtime) or 1, size):
        jobs = slice(first, first + size)
        own = tries.select((tries.job >= first) & (tries.job < jobs.stop))
        runtimes = record.runtime[jobs], record.censored[jobs]
        amounts = record.workload[jobs], record.cpus[jobs]
        blocks.append(JobRuns(jobs, *runtimes, *amounts, own._replace(job=own.job - first)))
    return blocks


def decomposed(block: JobRuns, dates: Dates, belongs: Flags) -> Components:
    """`belongs` is `patterns_on` of the record's `dates`."""
    runtime, censored = block.runtime, block.censored
    finest = np.fmin.reduce(np.where(runtime > 0, runtime, 1.0), axis=1, initial=1.0)
    offset = np.where((runtime <= 0).any(axis=1), finest, 0.0)
    logs = np.log(runtime + offset[:, None])
    # The try that followed a kill shows what the night was like, until patterns are taken out.
    first_tries, tries = logs.copy(), block.attempts.select(block.attempts.status == Status.SUCCESS)
    job, night, retried = tries.job, tries.night, tries.runtime
    logs[job, night] = np.log(np.where(retried > 0, retried, runtime[job, night]) + offset[job])

    recorded = block.cpus.astype(np.float64)
    cpus = Cpus(latest(recorded), *extremes(recorded), _unknown(len(logs)))
    rows, explained = cpus.most > cpus.fewest, np.zeros(logs.shape)
    amounts = np.log(recorded[rows] / cpus.usual[rows, None])
    cpus.response.exponent[rows], cpus.response.error[rows] = response(logs[rows], amounts)
    explained[rows] = cpus.response.exponent[rows, None] * without_gaps(amounts)

    seasonal = seasonal_effects(logs - explained, dates, belongs)
    rows = np.asarray(seasonal.any(axis=1))
    explained[rows] += seasonal[rows] @ belongs.T
    adjusted, cut = first_tries - explained, np.flatnonzero(censored.any(axis=1))
    adjusted[cut] = _completed(adjusted[cut], censored[cut])

    # Workload has patterns and a level of its own, whose effect the run times' already hold.
    workload, by_workload = _unknown(len(logs)), np.full(logs.shape, np.nan)
    recorded = block.workload.astype(np.float64)
    if (rows := np.less(*extremes(recorded))).any():
        amounts = np.log(recorded[rows])
        amounts -= seasonal_effects(amounts, dates, belongs) @ belongs.T
        workload.exponent[rows], workload.error[rows] = response(adjusted[rows], amounts)
        by_workload[rows] = workload.exponent[rows, None] * amounts
    return Components(offset, explained, adjusted, by_workload, seasonal, cpus, workload)


def joined(parts: Sequence[_Columns]) -> _Columns:
    """Arrays, or like tuples of them, end to end."""
    first: Any = parts[0]
    if isinstance(first, tuple):
        return cast("_Columns", type(first)(*map(joined, zip(*parts, strict=True))))
    return cast("_Columns", np.concatenate(cast("Any", parts)))


def _unknown(jobs: int) -> Response:
    return Response(np.zeros(jobs), np.full(jobs, np.inf))


def _completed(logs: Floats, censored: Flags) -> Floats:
    """Without this, a restart policy would look like a drop in level."""
    for own, level, cut in zip(logs, local_medians(logs), censored, strict=True):
        ran = ~np.isnan(own)
        own[ran] = level[ran] + impute((own - level)[ran], cut[ran])
    return logs
