"""The calendar behind what happened on some dates and not on others.

A calendar is accepted by minimum description length: naming it, and its exceptions, must be
clearly cheaper than listing the dates.
"""

import datetime as dt
from collections.abc import Iterator, Sequence
from math import comb

from restart_dask.formats.estate.dates import WEEKDAYS, cron, not_on, on_weekdays
from restart_dask.model.calendars import Calendar
from restart_dask.model.grouping import grouped

_ODDS = 10
"""Against chance. Two Sundays in a fortnight just reach it, as does one month's end in a month."""
_DATES_AN_EXCEPTION = 5
"""A rebuild forced by hand does not spoil five Sundays."""


def calendar_of(outcomes: Sequence[tuple[dt.date, bool]]) -> Calendar | None:
    """The calendar that holds the dates with a true outcome, unless chance explains them."""
    count = sum(happened for _, happened in outcomes)
    is_usual = 2 * count > len(outcomes)
    rare = [(date, happened != is_usual) for date, happened in outcomes]
    count = min(count, len(outcomes) - count)
    best, least = None, comb(len(outcomes), count) // _ODDS + 1
    for calendar, rivals in _candidates(rare) if count else ():
        exceptions = sum((date in calendar) != happened for date, happened in rare)
        cost = rivals * comb(len(outcomes), exceptions)
        if cost < least and exceptions * _DATES_AN_EXCEPTION <= count:
            best, least = calendar, cost
    return not_on(best) if best and is_usual else best


def _candidates(outcomes: Sequence[tuple[dt.date, bool]]) -> Iterator[tuple[Calendar, int]]:
    """Each with the number of calendars that are as simple as it is."""
    weekdays = _mostly([(date.isoweekday() % 7, happened) for date, happened in outcomes])
    if weekdays:
        yield on_weekdays(weekdays), comb(7, len(weekdays))
    # A run on the 2nd has the logical date of the 1st under an interval timetable.
    for day in ("1", "2", "L"):
        yield cron(day), 3
    if days := _mostly([(date.day, happened) for date, happened in outcomes]):
        yield cron(",".join(map(str, days))), comb(31, len(days))
    for ordinal in (1, -1):
        yield Calendar(business_day=(ordinal,)), 5
    latest = max(date for date, happened in outcomes if happened)
    weekday = latest.isoweekday() % 7
    for nth in (f"{WEEKDAYS[weekday]}#{(latest.day + 6) // 7}", f"{weekday}L"):
        yield cron(weekdays=nth), 42


def _mostly(outcomes: list[tuple[int, bool]]) -> list[int]:
    votes = grouped(outcomes)
    return sorted(value for value, own in votes.items() if 2 * sum(own) > len(own))
