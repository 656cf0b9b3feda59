"""What the calendar does to a run time: days of the week, and the turn of the month.

A pattern is tested on ranks, so that a straggler that happens to fall on a Friday makes none, and
is then measured by medians.
"""

import datetime as dt
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.history.groups import MAD_TO_SD, Integers, medians, normal_scores, ratio, sums
from restart_dask.model.clock import EPOCH
from restart_dask.model.graph import Flags, Floats

_SURE = 3.2
"""Standard errors. By chance, the best of a job's weekdays gets this far once in a hundred jobs."""
_SURE_OF_WEEK = 20.0
"""The same for all weekdays together: a χ² with six degrees of freedom."""
_SMALLEST = 0.005


class MonthTurn(NamedTuple):
    """Some days at one end of each month."""

    name: str
    business: bool
    days: int
    """Counted from the start of the month, or back from its end if negative."""


MONTH_TURNS = (
    MonthTurn("last day", False, -1),
    MonthTurn("last business day", True, -1),
    MonthTurn("first day", False, 1),
    MonthTurn("first business day", True, 1),
    MonthTurn("last 2 days", False, -2),
    MonthTurn("last 2 business days", True, -2),
    MonthTurn("last 3 days", False, -3),
    MonthTurn("last 3 business days", True, -3),
)


class MonthTurns:
    """Which days belong to each of `MONTH_TURNS`. A business day is a weekday with a batch."""

    def __init__(self, runs_on: Callable[[dt.date], bool]) -> None:
        self._runs_on = runs_on

    def table(self, earliest: int, latest: int) -> Flags:
        """``[day - earliest, turn]``, for days since the epoch."""
        table = np.zeros((latest - earliest + 1, len(MONTH_TURNS)), np.bool_)
        first, last = np.array([earliest, latest], "datetime64[D]").astype("datetime64[M]")
        for month in np.arange(first, last + 1):
            days = np.arange(month, month + 1, dtype="datetime64[D]").astype(np.int64).tolist()
            business = self._business(days, 1) + self._business(days[::-1], 3)[::-1]
            for at, turn in enumerate(MONTH_TURNS):
                among = business if turn.business else days
                for day in among[: turn.days] if turn.days > 0 else among[turn.days :]:
                    if earliest <= day <= latest:
                        table[day - earliest, at] = True
        return table

    def _business(self, days: list[int], count: int) -> list[int]:
        found: list[int] = []
        for day in days:
            if (
                len(found) < count
                and weekday_of(day) < 5
                and self._runs_on(EPOCH + dt.timedelta(day))
            ):
                found.append(day)
        return found


def any_of(table: Flags) -> Flags:
    """Whether each row has any flag set."""
    return np.asarray(table.any(axis=1))


def weekday_of(day: "int | Integers") -> "Integers":
    """0 for Monday."""
    return np.asarray((day + 3) % 7)


def patterned_weekdays(left: Floats, job: Integers, weekday: Integers, jobs: int) -> Flags:
    """``[job, weekday]``: the days that differ from the job's others, given what is `left`."""
    cell = 7 * job + weekday
    scores = normal_scores(left, job, jobs)
    counts = np.bincount(cell, minlength=7 * jobs).reshape(jobs, 7)
    runs = counts.sum(axis=1, keepdims=True)
    variance = ratio(sums(scores**2, job, jobs)[:, None], runs)
    squares = ratio(sums(scores, cell, 7 * jobs).reshape(jobs, 7) ** 2, counts * variance)
    alone = ratio(squares, 1 - ratio(counts.astype(np.float64), runs)) * (counts >= 3)
    has_pattern = (alone.max(axis=1) > _SURE**2) | (squares.sum(axis=1) > _SURE_OF_WEEK)

    rows = has_pattern[job]
    left, job, cell = left[rows], job[rows], cell[rows]
    middle = medians(left, cell, 7 * jobs)
    noise = MAD_TO_SD * medians(np.abs(left - middle[cell]), job, jobs)
    seen = np.flatnonzero(counts)
    excess = np.abs(middle.reshape(jobs, 7) - medians(middle[seen], seen // 7, jobs)[:, None])
    differs: Flags = (excess * np.sqrt(counts) > 4 * noise[:, None]) & (excess > _SMALLEST)
    differs &= counts >= 2
    # Effects are measured against the other days, so there must be some.
    differs[np.arange(jobs), np.where(counts > 0, excess, np.inf).argmin(axis=1)] = False
    return differs


def weekday_effects(left: Floats, job: Integers, weekday: Integers, differs: Flags) -> Floats:
    jobs = len(differs)
    rows = any_of(differs)[job]
    left, job, weekday = left[rows], job[rows], weekday[rows]
    middle = medians(left, 8 * job + np.where(differs[job, weekday], weekday, 7), 8 * jobs)
    by_day = middle.reshape(jobs, 8)
    return np.where(differs, by_day[:, :7] - by_day[:, 7:], 0.0)


def patterned_turns(left: Floats, job: Integers, within: Flags, jobs: int) -> NDArray[np.intp]:
    """For each job, the one of `MONTH_TURNS` that stands out most, or -1. `within`: [run, turn]."""
    scores = normal_scores(left, job, jobs)
    runs = np.bincount(job, minlength=jobs)
    variance = ratio(sums(scores**2, job, jobs), runs)
    near = any_of(within)
    scores, job, within = scores[near], job[near], within[near]
    evidence = np.zeros((len(MONTH_TURNS), jobs))
    for turn, inside in enumerate(within.T):
        count = sums(inside, job, jobs)
        spread = np.sqrt(count * (1 - ratio(count, runs)) * variance)
        evidence[turn] = np.abs(ratio(sums(scores * inside, job, jobs), spread)) * (count >= 2)
    # Days in a row are alike anyway, so it takes more to be sure of several.
    sure = np.array([_SURE + 0.4 * (abs(turn.days) - 1) for turn in MONTH_TURNS])
    evidence *= evidence > sure[:, None]
    return np.where(evidence.any(axis=0), evidence.argmax(axis=0), -1)


def turn_effects(left: Floats, job: Integers, inside: Flags, jobs: int) -> Floats:
    """How much the runs `inside` differ from the job's others."""
    rows = (sums(inside, job, jobs) > 0)[job]
    middle = medians(left[rows], 2 * job[rows] + inside[rows], 2 * jobs)
    effect: Floats = middle[1::2] - middle[::2]
    return np.where(np.abs(effect) > _SMALLEST, effect, 0.0)
