"""The days on which a job runs, which depend on those of the jobs that it waits for.

A job that needs a monthly job runs monthly, and one that needs a failure runs on no normal night.
Such days are kept as a union of intersections of calendars, which stays small along a chain.
"""

from collections.abc import Iterable
from itertools import product

from restart_dask.formats.estate.dates import EVERY_DAY, NO_DAY, on_all, on_any
from restart_dask.model.calendars import Calendar

MOST_TERMS = 64
"""Past so many, the terms would multiply without end."""

Days = frozenset[frozenset[int]]
"""The numbers are those that a `Calendars` gives."""

ALWAYS: Days = frozenset({frozenset()})
NEVER: Days = frozenset()


def union(parts: Iterable[Days]) -> Days:
    return _simplest(frozenset().union(*parts))


def both(one: Days, other: Days) -> Days:
    if one == other or ALWAYS in (one, other):
        return other if one == ALWAYS else one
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
            own = frozenset({frozenset({len(self._calendars)})})
            days = {EVERY_DAY: ALWAYS, NO_DAY: NEVER}.get(calendar, own)
            self._days[calendar, offset] = days
            shift = {"offset": calendar.offset + offset} if offset else {}
            self._calendars.append(calendar.model_copy(update=shift))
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
