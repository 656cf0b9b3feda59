"""Log run times, split into what the calendar and the CPUs explain and what is left."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from restart_dask.model.graph import Flags, Floats
from restart_dask.model.history import Status
from restart_dask.restarting.kaplan_meier import impute
from restart_dask.runtimes.record import Record
from restart_dask.runtimes.responses import Cpus, Response, response
from restart_dask.runtimes.seasonality import seasonal_effects
from restart_dask.runtimes.series import extremes, latest, local_medians, without_gaps

_CELLS_A_BLOCK = 2**16
"""Few enough for a block's tables to stay in the processor's cache."""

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


def decomposed(record: Record, belongs: Flags, jobs: slice) -> Components:
    """Some rows of a record. `belongs` is `patterns_on` of its dates."""
    runtime, censored = record.runtime[jobs], record.censored[jobs]
    finest = np.fmin.reduce(np.where(runtime > 0, runtime, 1.0), axis=1, initial=1.0)
    offset = np.where((runtime <= 0).any(axis=1), finest, 0.0)
    logs = np.log(runtime + offset[:, None])
    # The try that followed a kill shows what the night was like, until patterns are taken out.
    first_tries, tries = logs.copy(), record.attempts
    own = (tries.job >= jobs.start) & (tries.job < jobs.stop) & (tries.status == Status.SUCCESS)
    job, night, retried = tries.job[own] - jobs.start, tries.night[own], tries.runtime[own]
    logs[job, night] = np.log(np.where(retried > 0, retried, runtime[job, night]) + offset[job])

    recorded = record.cpus[jobs].astype(np.float64)
    cpus = Cpus(latest(recorded), *extremes(recorded), _unknown(len(logs)))
    rows, explained = cpus.most > cpus.fewest, np.zeros(logs.shape)
    amounts = np.log(recorded[rows] / cpus.usual[rows, None])
    cpus.response.exponent[rows], cpus.response.error[rows] = response(logs[rows], amounts)
    explained[rows] = cpus.response.exponent[rows, None] * without_gaps(amounts)

    seasonal = seasonal_effects(logs - explained, record.dates, belongs)
    rows = np.asarray(seasonal.any(axis=1))
    explained[rows] += seasonal[rows] @ belongs.T
    adjusted, cut = first_tries - explained, np.flatnonzero(censored.any(axis=1))
    adjusted[cut] = _completed(adjusted[cut], censored[cut])

    # Workload has patterns and a level of its own, whose effect the run times' already hold.
    workload, by_workload = _unknown(len(logs)), np.full(logs.shape, np.nan)
    recorded = record.workload[jobs].astype(np.float64)
    if (rows := np.less(*extremes(recorded))).any():
        amounts = np.log(recorded[rows])
        amounts -= seasonal_effects(amounts, record.dates, belongs) @ belongs.T
        workload.exponent[rows], workload.error[rows] = response(adjusted[rows], amounts)
        by_workload[rows] = workload.exponent[rows, None] * amounts
    return Components(offset, explained, adjusted, by_workload, seasonal, cpus, workload)


def blocks_of(record: Record) -> list[slice]:
    """The rows that are worth fitting together."""
    size = _CELLS_A_BLOCK // len(record.dates) + 1
    return [slice(first, first + size) for first in range(0, len(record.runtime) or 1, size)]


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
