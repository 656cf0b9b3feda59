"""Each job's history in hindsight: its changes of level, trend, patterns and outliers."""

import datetime as dt
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.history.groups import row_starts
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.history import History, Status
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.changepoints import pieces_of
from restart_dask.runtimes.decomposition import JobRuns, blocks_of, decomposed, joined
from restart_dask.runtimes.job_profile import (
    MONTH,
    CalendarEffect,
    Change,
    Exponent,
    JobProfile,
    Outlier,
)
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.runtimes.record import Record, nights_of
from restart_dask.runtimes.responses import LARGEST_ERROR, Response
from restart_dask.runtimes.seasonality import PATTERNS, WEEKDAYS, Dates, patterns_on
from restart_dask.runtimes.series import MAD_TO_SD, latest, local_medians, medians, without_gaps

_OUTLYING = 3.5
"""Robust standard deviations: Iglewicz and Hoaglin's rule."""
_LEAST_OUTLIER = 0.1
"""In the logarithm. Nobody would look into less."""
_FEWEST_FOR_OUTLIERS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Profiles:
    """The profile of each job, and what was to be expected of each try."""

    jobs: dict[str, JobProfile]
    tries: History
    """Sorted by job, date and number."""
    expected: Floats
    """The median for the try's date and CPUs, in seconds."""
    outlier: Flags
    changed: Flags
    """Whether the try is on the first night after a change point."""

    @classmethod
    def of(
        cls, day: BatchDay, record: Record, model: RuntimeModel, executor: Executor
    ) -> "Profiles":
        """`record` has all nights before the date."""
        column = nights_of(day.history, None, np.datetime64(day.date))[2]
        tries, column = day.history.select(column >= 0), column[column >= 0]
        shared = record.dates, patterns_on(record.dates, day.batch.runs_on)
        found = joined(
            executor.map(
                _in_hindsight, shared, blocks_of(record), name="profile", seconds_each=0.03
            )
        )
        cell, offset = (tries.job, column), model.offset[tries.job]
        expected = np.maximum(np.exp(found.expected[cell]) - offset, 0)
        with np.errstate(divide="ignore"):
            miss = np.abs(np.log(tries.runtime + offset) - found.foreseeable[cell])
        # A clock that counts whole seconds makes short runs look far apart.
        tick = np.where(tries.runtime % 1 == 0, 2.5 / (tries.runtime + 1), 0)
        outlier = miss > np.maximum(found.reach[tries.job] + tick, _LEAST_OUTLIER)
        outlier &= tries.status == Status.SUCCESS
        outliers: list[list[Outlier]] = [[] for _ in model.names]
        columns = (it[outlier].tolist() for it in (tries.job, tries.date, tries.runtime, expected))
        for job, *row in zip(*columns, strict=True):
            outliers[job].append(Outlier(*row))
        first, dates = row_starts(tries.job, len(model.names)), record.dates.tolist()
        jobs = {
            name: JobProfile(
                **_counts(tries.status[own], tries.runtime[own]),
                **_findings(found, model, dates, job),
                outliers=tuple(outliers[job]),
            )
            for job, name in enumerate(model.names)
            for own in [slice(first[job], first[job + 1])]
        }
        return cls(jobs, tries, expected, outlier, found.jump[cell] != 0)

    @cached_property
    def first(self) -> NDArray[np.intp]:
        """Job j has the tries from ``first[j]`` up to ``first[j + 1]``."""
        return row_starts(self.tries.job, len(self.jobs))

    @cached_property
    def completed(self) -> Flags:
        return np.asarray((self.tries.status == Status.SUCCESS) & ~np.isnan(self.tries.runtime))

    def index(self, names: Iterable[str]) -> NDArray[np.intp]:
        """The number of each of some jobs."""
        number = {name: at for at, name in enumerate(self.jobs)}
        return np.array([number[name] for name in names], np.intp)


class _Hindsight(NamedTuple):
    """For each job, in logarithms. The first three are ``[job, night]``."""

    expected: Floats
    foreseeable: Floats
    """With the effect of the recorded workload."""
    jump: NDArray[np.float32]
    slope: Floats
    since: Floats
    """The first night of the last piece."""
    spread: Floats
    reach: Floats
    """The miss beyond which a run is an outlier."""
    seasonal: Floats


def _in_hindsight(shared: tuple[Dates, Flags], block: JobRuns) -> _Hindsight:
    dates, belongs = shared
    parts = decomposed(block, dates, belongs)
    job, night = cells = np.nonzero(~np.isnan(parts.adjusted))
    day = dates.astype(np.float64)[night]
    pieces = pieces_of(parts.adjusted[cells], job, day, len(parts.offset))

    def table(values: NDArray[Any]) -> Floats:
        found = np.full(parts.adjusted.shape, np.nan)
        found[cells] = values
        return found

    level, runs = table(pieces.level), np.bincount(job, minlength=len(parts.offset))
    by_workload = without_gaps(parts.by_workload - local_medians(parts.by_workload))
    noise = MAD_TO_SD * medians(np.abs(parts.adjusted - level - by_workload))
    # The noise of a few runs is itself uncertain.
    reach = _OUTLYING * noise * (1 + 10 / np.maximum(runs, 1))
    return _Hindsight(
        level + parts.explained,
        level + parts.explained + by_workload,
        np.nan_to_num(table(pieces.jump)).astype(np.float32),
        latest(table(pieces.slope)),
        latest(table(np.where(pieces.opens, night, np.nan))),
        np.where(runs > 1, MAD_TO_SD * medians(np.abs(parts.adjusted - level)), np.nan),
        np.where(runs >= _FEWEST_FOR_OUTLIERS, reach, np.inf),
        parts.seasonal,
    )


def _counts(status: NDArray[np.int8], runtime: Floats) -> dict[str, Any]:
    completed = np.sort(runtime[(status == Status.SUCCESS) & ~np.isnan(runtime)]).tolist()
    ended = np.bincount(status, minlength=len(Status)).tolist()
    runs, failures, kills = len(completed), ended[Status.FAILED], ended[Status.KILLED]
    return {
        "runs": runs,
        "failures": failures,
        "kills": kills,
        "failure_rate": failures / (runs + failures + kills) if runs + failures + kills else None,
        "median": (completed[(runs - 1) // 2] + completed[runs // 2]) / 2 if runs else None,
    }


def _findings(
    found: _Hindsight, model: RuntimeModel, dates: list[dt.date], job: int
) -> dict[str, Any]:
    if math.isnan(model.runtime[job]):
        return {}
    effects = [(PATTERNS[at], found.seasonal[job, at]) for at in found.seasonal[job].nonzero()[0]]
    effects.sort(key=lambda each: -abs(each[1]))
    weekly = [(it.days, effect) for it, effect in effects if it.cycle == "week"]
    weekdays = [sum(effect for days, effect in weekly if day in days) for day in range(7)]
    others = {it: CalendarEffect(it.name, math.exp(by)) for it, by in effects if it.cycle != "week"}
    turn = next((others.pop(it) for it in [*others] if it.cycle == "turn of the month"), None)
    jumps, spread = found.jump[job], float(found.spread[job])
    return {
        "level": float(model.runtime[job]),
        "spread": None if math.isnan(spread) else round(spread, 6),
        "trend": MONTH * float(found.slope[job]),
        "since": dates[int(found.since[job])],
        "weekdays": {day: math.exp(by) for day, by in zip(WEEKDAYS, weekdays, strict=True) if by},
        "month_end": turn,
        "peaks": tuple(others.values()),
        "changes": tuple(Change(dates[at], math.exp(jumps[at])) for at in jumps.nonzero()[0]),
        "workload": _exponent(model.workload, job),
        "cpus": _exponent(model.cpus.response, job),
    }


def _exponent(response: Response, job: int) -> Exponent | None:
    found = Exponent(float(response.exponent[job]), float(response.error[job]))
    return found if found.error < LARGEST_ERROR else None
