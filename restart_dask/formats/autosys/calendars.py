"""The calendars of `autocal_asc`: lists of dates, and the rules of extended ones."""

import datetime as dt
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from restart_dask.formats.autosys.jil import Statement
from restart_dask.formats.estate import dates
from restart_dask.formats.estate.conditions import Operator, left_to_right
from restart_dask.formats.estate.dates import EVERY_DAY, NO_DAY, cron, not_on, on_all, on_any
from restart_dask.formats.source import DateOrder
from restart_dask.model.calendars import Calendar
from restart_dask.model.errors import InputError

_DATE = re.compile(r"(\d{1,4})[/.-](\d\d?)[/.-](\d{1,4})(?:\s+(\d\d?):(\d\d)(?::\d\d)?)?", re.ASCII)
_OPERATORS: dict[str, Operator] = {"&": "and", "and": "and", "|": "or", "or": "or", ",": "or"}
_OPERATORS |= {"(": "(", "{": "(", ")": ")", "}": ")"}
_SHORTHANDS = {"daily": "mnthd", "workdays": "workd"} | {
    f"{end}{suffix}": f"{days}#{place}"
    for end, place in (("fom", "1"), ("eom", "l"))
    for suffix, days in (("", "mnthd"), ("work", "workd"), ("week", "weekdays"))
}
"""The first and last of the month, as ``fomwork`` and ``eom``."""
_RULE = re.compile(r"([a-z]+?)(?:([#mx])(\d{1,3}|l))?")
_KEYS = {"description", "workday", "non_workday", "holiday", "holcal", "cyccal", "adjust"}


class RunCalendar(NamedTuple):
    days: Calendar
    time: int = 0
    """Seconds after midnight at which a job starts that has no start time of its own."""


def calendar_date(text: str, order: DateOrder | None) -> dt.date:
    """AutoSys writes the month first, unless the site has changed that."""
    match = _DATE.fullmatch(text)
    if match and 4 in (len(match[1]), len(match[3])):
        first, second, third = map(int, match.groups()[:3])
        month, day = (second, first) if order == "dmy" else (first, second)
        try:
            return dt.date(first, second, third) if first > 31 else dt.date(third, month, day)
        except ValueError:
            pass
    raise InputError(f"'{text:.40}' is not a date as MM/DD/YYYY; see --date-order")


def read_calendars(
    statements: Sequence[Statement], order: DateOrder | None
) -> dict[str, RunCalendar]:
    """Those that can be modelled, by name."""
    date = partial(calendar_date, order=order)
    calendars = {it.name: _standard(it, date) for it in statements if it.verb == "calendar"}
    cycles = {it.name: _periods(it, date) for it in statements if it.verb == "cycle"}
    for statement in (it for it in statements if it.verb not in ("calendar", "cycle")):
        holcal, cyccal = statement.get("holcal"), statement.get("cyccal")
        with suppress(KeyError, ValueError):  # Each job that uses it reports it as missing.
            holidays = calendars[holcal].days if holcal else NO_DAY
            rules = _Extended(statement, holidays, cycles[cyccal] if cyccal else [])
            calendars[statement.name] = RunCalendar(rules.days())
    return calendars


def _standard(calendar: Statement, date: Callable[[str], dt.date]) -> RunCalendar:
    rows = filter(None, calendar.each("date", _DATE.fullmatch))
    time = max((3600 * int(row[4] or 0) + 60 * int(row[5] or 0) for row in rows), default=0)
    return RunCalendar(Calendar(dates=tuple(calendar.each("date", date))), time)


def _periods(cycle: Statement, date: Callable[[str], dt.date]) -> list[list[dt.date]]:
    firsts, lasts = cycle.each("start_date", date), cycle.each("end_date", date)
    if len(firsts) != len(lasts):
        raise cycle.place.error("each period of a cycle needs a start_date and an end_date")
    return [
        [first + dt.timedelta(day) for day in range(min((last - first).days, 365) + 1)]
        for first, last in zip(firsts, lasts, strict=True)
    ]


class _Extended:
    """The rules of an extended calendar. An unknown one raises `KeyError` or `ValueError`."""

    def __init__(
        self, statement: Statement, holidays: Calendar, periods: list[list[dt.date]]
    ) -> None:
        if statement.attributes.keys() - _KEYS - {"condition"}:
            raise KeyError
        self._statement, self._holidays, self._periods = statement, holidays, periods
        self._no_holiday = EVERY_DAY if holidays == NO_DAY else not_on(holidays)
        self._workdays = on_all([_workdays(statement.get("workday").lower()), self._no_holiday])

    def days(self) -> Calendar:
        lines = self._statement.each("condition", str.lower)
        ways = [left_to_right(self._tokens(line), on_all, on_any) for line in lines]
        days = on_any(ways) if ways else EVERY_DAY
        holiday, other = (self._statement.get(key).lower() for key in ("holiday", "non_workday"))
        ordinary = on_all([days, self._no_holiday]) if holiday or not other else days
        parts = [self._acted_on(ordinary, other)]
        if holiday:
            on_holidays = on_all([days, self._holidays])
            own = (
                dates.moved(on_holidays, 1)
                if holiday == "n"
                else self._acted_on(on_holidays, holiday)
            )
            parts = [own] if holiday == "o" else [*parts, own]
        return dates.moved(on_any(parts), int(self._statement.get("adjust") or 0))

    def _acted_on(self, days: Calendar, action: str) -> Calendar:
        """The days, after an action on those that are no working days."""
        if action in ("", "s"):
            return days
        if action == "o":
            return on_all([days, not_on(self._workdays)])
        return dates.rolled(
            days, self._workdays, forward={"n": True, "w": True, "p": False}[action]
        )

    def _tokens(self, text: str) -> Iterator[Operator | Calendar]:
        for negation, word in re.findall(r"(not\s+)?([\w#]+|\S)", text):
            if word in _OPERATORS and not negation:
                yield _OPERATORS[word]
                continue
            plain = word.removeprefix("x")
            if not (rule := _RULE.fullmatch(_SHORTHANDS.get(plain, plain))):
                raise KeyError(word)
            name, mark, ordinal = rule.groups()
            place = -1 if ordinal == "l" else int(ordinal or 0) * (-1 if mark == "m" else 1)
            days = self._in_cycle(name, place) if name[0] == "c" else self._in_month(name, place)
            yield not_on(days) if negation or plain != word or mark == "x" else days

    def _in_month(self, name: str, place: int) -> Calendar:
        if name in dates.WEEKDAYS or name in dates.MONTHS:
            days = cron(weekdays=name) if name in dates.WEEKDAYS else cron(months=name)
        else:
            weekdays = on_all([cron(weekdays="mon-fri"), self._no_holiday])
            days = {"mnthd": EVERY_DAY, "workd": self._workdays, "weekdays": weekdays}[name]
        return dates.nth(days, place) if place else days

    def _in_cycle(self, name: str, place: int) -> Calendar:
        index = place - (place > 0)
        if name == "cycp":
            return Calendar(dates=tuple(day for it in self._periods[index:][:1] for day in it))
        among = {"cycle": "mnthd", "cycl": "mnthd", "cwrk": "workd"}.get(name, name[1:])
        days = self._in_month(among, 0)
        held = ([day for day in period if day in days] for period in self._periods)
        chosen = (day for days in held for day in (days[index:][:1] if place else days))
        return Calendar(dates=tuple(chosen))


def _workdays(text: str) -> Calendar:
    """Written as ``mo,tu`` or ``xx.....``. By default Monday to Friday."""
    if re.fullmatch(r"[x.]{7}", text):
        return dates.on_weekdays((at + 1) % 7 for at, mark in enumerate(text) if mark == "x")
    names = [day[:2] for day in dates.WEEKDAYS]
    days = re.findall(r"\w+", text or "mo,tu,we,th,fr")
    return EVERY_DAY if text == "all" else dates.on_weekdays(names.index(day[:2]) for day in days)
