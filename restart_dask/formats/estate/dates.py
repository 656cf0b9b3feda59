"""Calendars made of other calendars, each in its simplest form."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from restart_dask.model.calendars import Calendar, Roll

WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

EVERY_DAY = Calendar()
NO_DAY = Calendar(dates=())


def on_all(calendars: Iterable[Calendar]) -> Calendar:
    limits = tuple(dict.fromkeys(calendar for calendar in calendars if calendar != EVERY_DAY))
    if NO_DAY in limits:
        return NO_DAY
    return Calendar(only=limits) if len(limits) > 1 else (*limits, EVERY_DAY)[0]


def on_any(calendars: Iterable[Calendar]) -> Calendar:
    ways = tuple(dict.fromkeys(calendar for calendar in calendars if calendar != NO_DAY))
    if EVERY_DAY in ways:
        return EVERY_DAY
    if len(ways) < 2:
        return (*ways, NO_DAY)[0]
    if all(way.model_fields_set == {"cron"} for way in ways):
        return Calendar(cron=_listed([days for way in ways for days in way.cron or ()]))
    return not_on(not_on(*ways))


def _listed(patterns: list[str]) -> tuple[str, ...]:
    """Patterns that limit only the same one of cron's fields, as one pattern."""
    fields = [dict.fromkeys(field) for field in zip(*map(str.split, patterns), strict=True)]
    limited = [field for field in fields if list(field) != ["*"]]
    if len(limited) == 1 and "*" not in limited[0]:
        return (" ".join(",".join(field) for field in fields),)
    return tuple(patterns)


def not_on(*calendars: Calendar) -> Calendar:
    return Calendar(exclude=calendars) if calendars else EVERY_DAY


@lru_cache
def cron(month_days: str = "*", months: str = "*", weekdays: str = "*") -> Calendar:
    days = f"{month_days} {months} {weekdays}"
    return EVERY_DAY if days == "* * *" else Calendar(cron=(days,))


def nth(days: Calendar, place: int, per: Literal["month", "week"] = "month") -> Calendar:
    """The nth of the days in each month or week; -1 is the last."""
    if days == EVERY_DAY and per == "month" and (0 < place <= 31 or place == -1):
        return cron("L" if place == -1 else str(place))
    return Calendar(only=(days,), nth=(place,), per=per)


def moved(days: Calendar, later: int) -> Calendar:
    return Calendar(only=(days,), offset=-later) if later and days != NO_DAY else days


def rolled(days: Calendar, working: Calendar, *, forward: bool, shift: int = 0) -> Calendar:
    """Each day on the next or previous working day, and then `shift` working days later."""
    roll = Roll(onto=working, direction="following" if forward else "preceding", days=shift)
    return NO_DAY if days == NO_DAY else Calendar(only=(days,), roll=roll)


def on_weekdays(numbers: Iterable[int]) -> Calendar:
    """Sunday is 0."""
    names = [WEEKDAYS[number] for number in sorted(set(numbers))]
    return cron(weekdays=",".join(names) if len(names) < len(WEEKDAYS) else "*")
