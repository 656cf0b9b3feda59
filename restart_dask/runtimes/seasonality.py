"""What the calendar does to a series: weekdays, days of the month, and every other week.

Each pattern is a set of dates. Patterns are chosen for each row by forward selection. They are
tested on ranks, so that a straggler which happens to fall on a Friday makes none, and are then
measured by medians.
"""

import datetime as dt
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Flags, Floats
from restart_dask.runtimes.ranks import normal_scores, score_of
from restart_dask.runtimes.series import local_medians, medians

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

_FALSE_ALARMS = 0.01
"""The share of patternless jobs that get one of each cycle's patterns by chance (Bonferroni)."""
_FOR_DAYS_IN_A_ROW = 0.6
"""Further standard errors that a pattern of several days needs: such days are alike anyway."""
_SMALLEST = 0.005
"""The least effect worth having: half a percent of a run time."""

Dates = NDArray[np.datetime64]


class Pattern(NamedTuple):
    """Some days of a cycle."""

    name: str
    cycle: Literal["week", "fortnight", "month", "turn of the month"]
    days: tuple[int, ...]
    """Counted from 0, or back from the end if negative. A week or fortnight begins on Monday."""
    business: bool = False
    """Whether only weekdays on which the batch runs are counted."""


def _turns(business: bool) -> list[Pattern]:
    day = "business day" if business else "day"
    days: dict[str, tuple[int, ...]] = {f"last {day}": (-1,), f"first {day}": (0,)}
    days |= {f"last 2 {day}s": (-2, -1), f"last 3 {day}s": (-3, -2, -1)}
    return [Pattern(name, "turn of the month", own, business) for name, own in days.items()]


PATTERNS = (
    *(Pattern(name, "week", (day,)) for day, name in enumerate(WEEKDAYS)),
    Pattern("weekend", "week", (5, 6)),
    *_turns(business=False),
    *_turns(business=True),
    *(Pattern(f"every other {WEEKDAYS[day % 7]}", "fortnight", (day,)) for day in range(14)),
    Pattern("every other week", "fortnight", tuple(range(7))),
    *(Pattern(f"day {day + 1} of the month", "month", (day,)) for day in range(1, 30)),
)

_RIVALS = np.array([sum(other.cycle == it.cycle for other in PATTERNS) for it in PATTERNS])
_NEEDED = -score_of(_FALSE_ALARMS / 2 / _RIVALS)
_NEEDED += [_FOR_DAYS_IN_A_ROW * (len(it.days) > 1 and it.cycle != "week") for it in PATTERNS]


def patterns_on(dates: Dates, runs_on: Callable[[dt.date], bool]) -> Flags:
    """``[date, pattern]``: which of `PATTERNS` each date belongs to."""
    months, month_of = np.unique(dates.astype("M8[M]"), return_inverse=True)
    days = months[:, None].astype("M8[D]") + np.arange(31)
    in_month = days.astype("M8[M]") == months[:, None]
    is_business = in_month & np.is_busday(days)
    is_business[is_business] = [runs_on(day) for day in days[is_business].tolist()]
    cell = month_of, (dates - days[month_of, 0]).astype(np.intp)
    since_a_monday = dates.astype(np.int64) + 3
    places = {("week", False): [since_a_monday % 7], ("fortnight", False): [since_a_monday % 14]}
    for business, counted in ((False, in_month), (True, is_business)):
        forward = counted.cumsum(axis=1) - 1
        both = forward, forward - counted.sum(axis=1, keepdims=True)
        own = [np.where(counted, place, 31)[cell] for place in both]
        places["month", business] = places["turn of the month", business] = own
    found = [
        (np.array(places[it.cycle, it.business])[..., None] == it.days).any(axis=(0, 2))
        for it in PATTERNS
    ]
    return np.column_stack(found)


def seasonal_effects(table: Floats, dates: Dates, belongs: Flags) -> Floats:
    """``[row, pattern]``: what each pattern adds to each row; 0 for nearly all.

    `belongs` is `patterns_on` of the table's `dates`.
    """
    once = np.flatnonzero(np.append(True, dates[1:] != dates[:-1]))  # One day's runs are alike.
    table, belongs = table.take(once, axis=1), belongs[once]
    members = belongs.astype(np.float32)
    effects, rows = np.zeros((len(table), len(PATTERNS))), np.arange(len(table))
    for _ in WEEKDAYS:
        left = table - local_medians(table)
        excess = _evidence(left, members) - _NEEDED
        found = excess.max(axis=1) > 0
        rows, table, left = rows[found], table[found], left[found]
        best = excess[found].argmax(axis=1)
        inside = belongs.T[best]
        effect = medians(np.where(inside, left, np.nan)) - medians(np.where(inside, np.nan, left))
        matters = np.abs(effect) > _SMALLEST
        effects[rows[matters], best[matters]] += effect[matters]
        rows, table = rows[matters], (table - effect[:, None] * inside)[matters]
        if not len(rows):
            break
    return effects


def _evidence(left: Floats, members: NDArray[np.float32]) -> Floats:
    """``[row, pattern]``: van der Waerden's rank statistic, in standard errors."""
    known, scores = (~np.isnan(left)).astype(np.float32), normal_scores(left)
    count, runs = known @ members, np.maximum(known.sum(axis=1, keepdims=True), 1)
    variance = count * (1 - count / runs) * (scores**2).sum(axis=1, keepdims=True) / runs
    return np.asarray(np.abs(scores @ members) / np.sqrt(variance + 1e-6) * (count > 1))
