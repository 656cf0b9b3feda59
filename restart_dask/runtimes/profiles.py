"""What history says of each job, as columns."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from restart_dask.history.groups import Integers, opens_group, ratio, row_starts
from restart_dask.model.clock import EPOCH
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.history import History, Status
from restart_dask.runtimes.responses import Response, beyond_range
from restart_dask.runtimes.seasonality import MonthTurns
from restart_dask.runtimes.series import Effects


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Profiles:
    """A model of each job's run time, and what it leaves unexplained in each try.

    ``log(runtime + offset)`` is the level of a piece, flat or straight, plus the effects of the
    weekday, the turn of the month and the CPUs, plus a residual.
    """

    tries: History
    """Sorted by job, date and number."""
    month_turns: MonthTurns

    # For each job.
    offset: Floats
    """0 unless the job has run times of zero."""
    median: Floats
    """Of all its completed runs."""
    latest_level: Floats
    """In seconds with the offset: on the day of its last run, without effects."""
    slope: Floats
    """Of its last piece: growth a day, as a share."""
    since: NDArray[np.int64]
    """The first day of its last piece, counted from the epoch like `until`."""
    until: NDArray[np.int64]
    support: NDArray[np.int64]
    """Runs in its last piece."""
    spread: Floats
    """A robust standard deviation of `residual`."""
    effects: Effects
    workload_response: Response
    usual_cpus: Floats
    """The latest that are recorded, or NaN."""
    fewest_cpus: Floats
    most_cpus: Floats

    # For each try.
    expected: Floats
    """The median for its date and CPUs, in seconds."""
    residual: Floats
    """``log((runtime + offset) / (expected + offset))``."""
    unexplained: Floats
    """The residual, less the effect of the recorded workload."""
    outlier: Flags
    jump: Floats
    """On the first run after a change point, the shift in the logarithm of the level; else 0."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.tries.job_names

    def index(self, names: Iterable[str]) -> NDArray[np.intp]:
        """Where each job is in the columns, or -1."""
        return np.array([self._index.get(name, -1) for name in names], np.intp)

    @cached_property
    def first(self) -> NDArray[np.intp]:
        """Job j has the tries from ``first[j]`` up to ``first[j + 1]``."""
        return row_starts(self.tries.job, len(self.names))

    @cached_property
    def completed(self) -> Flags:
        return self._timed(Status.SUCCESS)

    @cached_property
    def censored(self) -> Flags:
        """Tries whose residual is only a lower bound."""
        return self._timed(Status.KILLED) | self._timed(Status.RUNNING)

    @cached_property
    def changed(self) -> Flags:
        changed: Flags = self.jump != 0
        return changed

    @cached_property
    def runs(self) -> Integers:
        return self._count(self.completed)

    @cached_property
    def failures(self) -> Integers:
        return self._count(self.tries.status == Status.FAILED)

    @cached_property
    def kills(self) -> Integers:
        return self._count(self.tries.status == Status.KILLED)

    @property
    def failure_rate(self) -> Floats:
        """The share of ended tries that failed."""
        return ratio(self.failures.astype(np.float64), self.runs + self.failures + self.kills)

    @property
    def cpus_response(self) -> Response:
        return self.effects.cpus

    def level(self, date: dt.date) -> Floats:
        """Each job's median for a date, at the usual workload and CPUs. NaN without any run.

        A trend is carried on for no longer than it has been seen, and growth as a straight line.
        """
        day, jobs = (date - EPOCH).days, len(self.names)
        drift = self.slope * np.clip(
            day - self.until, self.since - self.until, self.until - self.since
        )
        turns = self.month_turns.table(day, day).repeat(jobs, axis=0)
        effect = self.effects.on(np.arange(jobs), np.full(jobs, day), turns, np.zeros(jobs))
        level = self.latest_level * np.where(drift > 0, 1 + drift, np.exp(drift)) * np.exp(effect)
        return np.maximum(np.round(level - self.offset, 9), 0.0)

    def workload_factor(self, relative: Floats | float) -> Floats:
        """What a workload, relative to the usual, multiplies by. NaN where history cannot tell."""
        exponent, _, known = self.workload_response
        return np.where(known, np.power(relative, exponent), np.nan)

    def cpus_factor(self, cpus: Floats | float) -> Floats:
        """What so many CPUs multiply by, against `usual_cpus`. NaN where history cannot tell."""
        exponent, _, known = self.cpus_response
        asked = np.broadcast_to(cpus, exponent.shape)
        within = (np.clip(asked, self.fewest_cpus, self.most_cpus) / self.usual_cpus) ** exponent
        beyond = beyond_range(asked, self.fewest_cpus, self.most_cpus, exponent)
        return np.where(known, within * beyond, np.nan)

    def by_night(self, values: Floats) -> tuple[NDArray[np.datetime64], Floats]:
        """The dates, and ``[job, night]``: the value of the first try that did not fail, or NaN."""
        dates, rows, night = self._first_tries
        matrix = np.full((len(self.names), len(dates)), np.nan)
        matrix[self.tries.job[rows], night] = values[rows]
        return dates, matrix

    @cached_property
    def _first_tries(self) -> tuple[NDArray[np.datetime64], Integers, Integers]:
        """The dates, the rows that `by_night` takes, and the place of each one's date."""
        rows = np.flatnonzero(self.completed | self.censored)
        rows = rows[opens_group(self.tries.job[rows], self.tries.date[rows])]
        day = self.tries.date.astype(np.int64)
        days = np.unique(day)
        return days.astype("datetime64[D]"), rows, np.searchsorted(days, day[rows])

    @cached_property
    def _index(self) -> dict[str, int]:
        return {
            name: at for at, name in enumerate(self.names) if self.first[at + 1] > self.first[at]
        }

    def _timed(self, status: Status) -> Flags:
        flags: Flags = (self.tries.status == status) & ~np.isnan(self.tries.runtime)
        return flags

    def _count(self, rows: Flags) -> Integers:
        return np.bincount(self.tries.job[rows], minlength=len(self.names))
