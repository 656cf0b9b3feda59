"""The dates on which a job or a batch runs."""

import calendar
import datetime as dt
from collections.abc import Callable, Container, Mapping
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from restart_dask.model.clock import parse_date
from restart_dask.model.errors import InputError, did_you_mean
from restart_dask.model.part import Date, Part, Several, checked_by

_LONGEST_BREAK = 62
"""Days between working days. It ends the search past the last date of a calendar."""


@cache
def _cron_matches(days: str, date: dt.date) -> bool:
    from cronsim import CronSim, CronSimError

    midnight = dt.datetime.combine(date, dt.time())
    try:
        firings = CronSim(f"0 0 {days}", midnight - dt.timedelta(seconds=1))
    except CronSimError as error:
        raise InputError(f"'{days}' is not a cron day pattern: {str(error).lower()}") from None
    return next(firings, None) == midnight


def _checked_cron(days: str) -> str:
    if len(days.split()) != 3:
        raise InputError(
            f"'{days}' is neither a calendar's name nor cron's day of month, month and "
            "day of week, such as '* * mon-fri'"
        )
    _cron_matches(days, dt.date(2000, 1, 1))
    return days


@cache
def _holidays_of(place: str) -> Container[dt.date]:
    """Those of a market, country or region; or the one date that is written."""
    if place[:1].isdigit():
        return {parse_date(place)}
    import holidays

    markets, countries = holidays.list_supported_financial(), holidays.list_supported_countries()
    code, _, region = place.upper().partition("-")
    if code in markets and not region:
        return holidays.financial_holidays(code)
    if code in countries and (not region or region in countries[code]):
        return holidays.country_holidays(code, subdiv=region or None)
    hint = did_you_mean(place, [*markets, *countries]) or "; write NYSE, ECB, US or DE-BY"
    raise InputError(f"no holidays are known for '{place}'{hint}")


def _checked_ordinal(ordinal: int) -> int:
    if ordinal == 0:
        raise InputError("days count from 1, or back from -1 for the last")
    return ordinal


_NOT_ZERO = AfterValidator(_checked_ordinal)


class Roll(Part):
    """Moves the dates of a calendar onto working days."""

    onto: "Calendar"
    """The working days."""
    direction: Literal["following", "preceding"] = "following"
    """Where a date goes that is no working day."""
    days: Annotated[int, Field(ge=-62, le=62)] = 0
    """By how many working days every date is then shifted."""

    def sources(self, date: dt.date) -> list[dt.date]:
        """The dates that end up on `date`."""
        origin = date
        for _ in range(abs(self.days)):
            origin = self._walk(origin, -1 if self.days > 0 else 1)[-1]
        if date not in self.onto or origin not in self.onto:
            return []
        return [origin, *self._walk(origin, -1 if self.direction == "following" else 1)[:-1]]

    def _walk(self, date: dt.date, step: int) -> list[dt.date]:
        """The dates beyond `date`, as far as the next working day."""
        passed = [date + dt.timedelta(step)]
        while passed[-1] not in self.onto and len(passed) < _LONGEST_BREAK:
            passed.append(passed[-1] + dt.timedelta(step))
        return passed


class Calendar(Part):
    """The dates that any of `cron`, `business_day` and `dates` names; all dates if none is set.

    Holidays are then taken out, but for those listed in `dates`. Text is short for `cron`.

    >>> month_end = Calendar(business_day=-1, holidays="NYSE")
    >>> dt.date(2027, 5, 28) in month_end, dt.date(2027, 5, 31) in month_end
    (True, False)
    """

    cron: Several[Annotated[str, AfterValidator(_checked_cron)]] | None = None
    """Cron's day of month, month and day of week, such as ``* * mon-fri`` or ``L * *``."""
    business_day: Several[Annotated[int, Field(ge=-23, le=23), _NOT_ZERO]] | None = None
    """The nth weekday of the month that is no holiday; -1 is the last."""
    dates: Several[Date] | None = None
    holidays: Several[Annotated[str, checked_by(_holidays_of)]] = ()
    """Dates, markets (``NYSE``), countries (``US``) and regions (``DE-BY``)."""
    since: Date | None = None
    until: Date | None = None
    """The first and the last date that it may hold."""
    only: Several["Calendar"] = ()
    """Calendars that must each hold the date too."""
    exclude: Several["Calendar"] = ()
    """Calendars whose dates are taken out."""
    nth: Several[Annotated[int, Field(ge=-31, le=31), _NOT_ZERO]] = ()
    """Of the dates that the keys above hold, keeps these in each `per`; -1 is the last."""
    per: Literal["month", "week"] = "month"
    roll: Roll | None = None
    offset: Annotated[int, Field(ge=-366, le=366)] = 0
    """A date belongs to the calendar when the keys above hold the date so many days later."""

    @model_validator(mode="before")
    @classmethod
    def _text_is_cron(cls, written: Any) -> Any:
        return {"cron": written} if isinstance(written, str) else written

    def __contains__(self, date: dt.date) -> bool:
        date += dt.timedelta(self.offset)
        return any(map(self._is_chosen, self.roll.sources(date) if self.roll else [date]))

    def _is_chosen(self, date: dt.date) -> bool:
        return _is_nth(date, self.nth, self._holds, self.per) if self.nth else self._holds(date)

    def _holds(self, date: dt.date) -> bool:
        return (
            (self.since or date) <= date <= (self.until or date)
            and (date in (self.dates or ()) or (self._recurs(date) and not self._is_holiday(date)))
            and all(date in other for other in self.only)
            and not any(date in other for other in self.exclude)
        )

    def _recurs(self, date: dt.date) -> bool:
        if self.cron is None and self.business_day is None:
            return self.dates is None
        if self.business_day and _is_nth(date, self.business_day, self._is_business_day):
            return True
        return any(_cron_matches(days, date) for days in self.cron or ())

    def _is_business_day(self, date: dt.date) -> bool:
        return date.weekday() < 5 and not self._is_holiday(date)

    def _is_holiday(self, date: dt.date) -> bool:
        return any(date in _holidays_of(holiday) for holiday in self.holidays)


def _is_nth(
    date: dt.date, places: tuple[int, ...], counts: Callable[[dt.date], bool], per: str = "month"
) -> bool:
    """Whether a date has one of the places among those of its month or week that count."""
    if not counts(date):
        return False
    first = date - dt.timedelta(date.weekday() if per == "week" else date.day - 1)
    length = 7 if per == "week" else calendar.monthrange(date.year, date.month)[1]
    held = [day for n in range(length) if counts(day := first + dt.timedelta(n))]
    return held.index(date) + 1 in places or held.index(date) - len(held) in places


def calendar_for(days: str | Calendar, named: Mapping[str, Calendar]) -> Calendar:
    """The calendar that a `days` key stands for."""
    if isinstance(days, Calendar):
        return days
    if days in named:
        return named[days]
    if len(days.split()) != 3 and (hint := did_you_mean(days, named)):
        raise InputError(f"unknown calendar '{days}'{hint}")
    return Calendar(cron=(_checked_cron(days),))
