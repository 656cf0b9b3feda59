"""Fitting the distributions of tonight's run times and waits, a block of jobs at a time."""

import datetime as dt
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from restart_dask.model.graph import Flags, Floats
from restart_dask.runtimes.copula import Analogues, Variation
from restart_dask.runtimes.decomposition import JobRuns, decomposed
from restart_dask.runtimes.levels import NEAR, Memory, idle, memory_of, shifts_to_tonight
from restart_dask.runtimes.quantiles import MEDIAN, THIN, learned
from restart_dask.runtimes.ranks import Singles
from restart_dask.runtimes.record import Record
from restart_dask.runtimes.responses import Cpus, Response
from restart_dask.runtimes.seasonality import Dates, seasonal_effects
from restart_dask.runtimes.series import MAD_TO_SD, extremes, medians, without_gaps
from restart_dask.runtimes.trends import furthest_ahead, growth_to_tonight

_ROOM_BY_LEVEL, _ROOM_BY_CALENDAR = 0.1, 0.7
"""How far past its record a value may be moved: in the logarithm, or as a share of a wait."""
_SHORT_WAIT = 60.0
"""Seconds. Where no wait was longer than this, a calendar pattern is not worth seeking."""
_LIGHT, _MONTH = 2 / 3, 31
"""A light night has less than this share of the median work of so many nights up to it. A job that
becomes quick on a fuller night was mended, not idle."""


class Evidence(NamedTuple):
    """What the blocks of one fit share."""

    dates: Dates
    is_light: Flags
    """The nights on which jobs may have had nothing to do."""
    belongs: Flags
    """``[night, pattern]``."""
    tonight: Flags
    """The patterns that tonight belongs to."""
    age: Floats | None
    """Of each night, in days; None if tonight is near enough for the levels to follow growth."""
    memory: Memory
    analogues: Analogues

    @classmethod
    def of(cls, record: Record, belongs: Flags, date: dt.date) -> "Evidence":
        """`belongs` has a last row for tonight."""
        gaps = np.isnan(record.runtime)
        rows = np.flatnonzero(gaps.any(axis=1))
        work = without_gaps(medians(record.runtime[rows])) @ gaps[rows]
        work += record.runtime.sum(axis=0, where=~gaps)
        series, is_light = _overall(record, work)[None], _is_light(work)
        series -= seasonal_effects(series, record.dates, belongs[:-1]) @ belongs[:-1].T
        age = (np.datetime64(date) - record.dates).astype(np.float64)
        horizon = _horizon(age)
        if is_far := horizon > 1 and age[-1] > NEAR:
            series += growth_to_tonight(series, age)
        memory = memory_of(series[0], horizon)
        analogues = Analogues.of(memory.weights)
        ahead = age if is_far else None
        return cls(record.dates, is_light, belongs[:-1], belongs[-1], ahead, memory, analogues)

    @property
    def too_far_ahead(self) -> bool:
        """Whether tonight is further from the history than growth is carried."""
        age = self.age
        return age is not None and len(age) > THIN and bool(age[-1] > furthest_ahead(age))


class Fitted(NamedTuple):
    """The columns of `RuntimeModel` for some jobs."""

    runtime: Floats
    runtimes: Variation
    wait: Floats
    waits: Variation
    calendar: Floats
    offset: Floats
    cpus: Cpus
    workload: Response
    residual: Singles
    by_workload: Singles
    to_tonight: Floats
    """For each of these jobs' `Attempts`, what is added to its logarithm to give its residual."""


def fit_block(evidence: Evidence, jobs: tuple[JobRuns, Floats, Flags]) -> Fitted:
    """`jobs` have run times, ``[job, night]`` waits, and flags for the waits that are arrivals."""
    (block, waits, is_arrival), dates = jobs, evidence.dates
    parts = decomposed(block, dates, evidence.belongs)
    tonight, offset = parts.seasonal @ evidence.tonight, parts.offset[:, None]
    is_idle, unit = idle(parts.adjusted) & evidence.is_light, np.ones(len(offset))
    logs, shifts = _as_tonight(parts.adjusted, parts.seasonal, evidence, unit, is_idle)
    runtime, runtimes = _variation(np.exp(logs) - offset, evidence, np.zeros(len(logs)))
    level = np.log(runtime[:, None] + offset)
    by_workload, rows = np.zeros(shifts.shape, np.float32), parts.workload.exponent != 0
    carried = parts.by_workload[rows]
    carried += shifts_to_tonight(carried, evidence.memory, np.full(len(carried), _ROOM_BY_LEVEL))
    by_workload[rows] = without_gaps(carried - medians(carried)[:, None])
    cell = block.attempts.job, block.attempts.night

    waits, seasonal = waits.copy(), np.zeros(parts.seasonal.shape)
    longest = extremes(np.abs(waits))[1]
    if (rows := longest > _SHORT_WAIT).any():
        seasonal[rows] = seasonal_effects(waits[rows], dates, evidence.belongs)
        waits[rows] -= seasonal[rows] @ evidence.belongs.T
    waits = _as_tonight(waits, seasonal, evidence, longest, np.zeros(waits.shape, np.bool_))[0]
    return Fitted(
        runtime,
        runtimes,
        *_variation(waits, evidence, np.where(is_arrival, -np.inf, 0)),
        np.exp(tonight),
        parts.offset,
        parts.cpus,
        parts.workload,
        (logs[:, : len(dates)] - level).astype(np.float32),
        by_workload,
        shifts[cell] + (tonight - level[:, 0])[cell[0]] - parts.explained[cell],
    )


def _horizon(age: Floats) -> int:
    """How many nights after the last one tonight is, where a usual break counts as one."""
    usual = max(int(np.quantile(-np.diff(age), 0.9)), 1) if len(age) > 1 else 1
    return max(int(age[-1]) // usual, 1)


def _is_light(work: Floats) -> Flags:
    months = sliding_window_view(np.pad(work, (_MONTH - 1, 0), constant_values=np.nan), _MONTH)
    return work < _LIGHT * medians(np.ascontiguousarray(months))


def _overall(record: Record, work: Floats) -> Floats:
    """The logarithm of each completed night's end; without times of day, of all its work."""
    series = work if np.isnan(record.finish).any() else record.finish
    left_out = record.unended.any(axis=0) | (series <= 0) | idle(np.log(work[None] + 1e-9))[0]
    return np.log(np.where(left_out, np.nan, series))


def _as_tonight(
    adjusted: Floats, seasonal: Floats, evidence: Evidence, unit: Floats, is_idle: Flags
) -> tuple[Floats, Floats]:
    """Past values as they would be tonight, a column for each weight; and the shifts of level.

    A pattern may only say how often a job has work to do, and then it must not multiply an unusual
    night. So it takes no value past the row's record, unless tonight's usual range goes past it.
    """
    busy, growth = np.where(is_idle, np.nan, adjusted), None
    if evidence.age is not None:
        growth = growth_to_tonight(busy, evidence.age)
        busy, adjusted = busy + growth, adjusted + growth
    shifts = shifts_to_tonight(busy, evidence.memory, _ROOM_BY_LEVEL * unit)
    shifts[is_idle] = 0
    recent = len(evidence.memory.recent)
    values = np.hstack((adjusted + shifts, adjusted[:, adjusted.shape[1] - recent :]))
    if (rows := seasonal.any(axis=1)).any():
        own = values[rows] + (seasonal[rows] @ evidence.tonight)[:, None]
        record = extremes(adjusted[rows] + seasonal[rows] @ evidence.belongs.T)[1]
        usual = medians(own)
        usual += 3 * MAD_TO_SD * medians(np.abs(own - usual[:, None]))
        values[rows] = np.minimum(
            own, np.clip(usual, record, record + _ROOM_BY_CALENDAR * unit[rows])[:, None]
        )
    return values, shifts if growth is None else shifts + growth


def _variation(seconds: Floats, evidence: Evidence, least: Floats) -> tuple[Floats, Variation]:
    """Each row's median, or NaN, and how it varies."""
    weights = evidence.memory.weights
    tables, scores, longest = learned(seconds, weights)
    tables, present = np.maximum(tables, least[:, None]), ~np.isnan(seconds) @ weights
    median = np.where(present > 0, tables[:, MEDIAN].round(9), np.nan)
    singles: NDArray[np.float32] = tables.round(9).astype(np.float32)
    return median, Variation(singles, *evidence.analogues.centres(scores, present), longest)
