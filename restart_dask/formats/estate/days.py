"""The days on which a job runs, which depend on those of the jobs that it waits for.

A job that needs a monthly job runs monthly, and one that needs a failure runs on no normal night.
Such days are kept as a union of intersections of calendars, which stays small along a chain.
"""

from collections.abc import Iterable
from itertools import product
from typing import Literal

from restart_dask.model.calendars import Calendar, Roll

MOST_TERMS = 64
WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

Days = frozenset[frozenset[int]]
"""The numbers are those that a `Calendars` gives."""

ALWAYS: Days = frozenset({frozenset()})
NEVER: Days = frozenset()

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


def union(parts: Iterable[Days]) -> Days:
    return _simplest(frozenset().union(*parts))


def both(one: Days, other: Days) -> Days:
    if one in (ALWAYS, other):
        return other
    if other == ALWAYS:
        return one
    return _simplest(frozenset(left | right for left, right in product(one, other)))


def _simplest(terms: Days) -> Days:
    if len(terms) > MOST_TERMS:
        raise OverflowError
    return frozenset(term for term in terms if not any(other < term for other in terms))


class Calendars:
    """Numbers the calendars of an estate, and names the combinations that its jobs use."""

    def __init__(self) -> None:
        self.named: dict[str, Calendar] = {}
        self._days: dict[tuple[Calendar, int], Days] = {}
        self._calendars: list[Calendar] = []
        self._written: dict[Days, str | None] = {ALWAYS: None}

    def days(self, calendar: Calendar, offset: int) -> Days:
        """The batch days that come `offset` days before the calendar's."""
        if (days := self._days.get((calendar, offset))) is None:
            days = {EVERY_DAY: ALWAYS, NO_DAY: NEVER}.get(calendar)
            if days is None:
                days = frozenset({frozenset({len(self._calendars)})})
                moved = calendar.model_copy(update={"offset": calendar.offset + offset})
                self._calendars.append(moved if offset else calendar)
            self._days[calendar, offset] = days
        return days

    def written(self, days: Days) -> str | None:
        """The value of a job's `days` key."""
        if days not in self._written:
            terms = sorted(map(sorted, days))
            calendar = on_any(on_all(self._calendars[number] for number in term) for term in terms)
            if calendar.model_fields_set == {"cron"} and calendar.cron and len(calendar.cron) == 1:
                self._written[days] = calendar.cron[0]
            else:
                name = f"days-{len(self.named) + 1}" if days else "never"
                self._written[days], self.named[name] = name, calendar
        return self._written[days]
