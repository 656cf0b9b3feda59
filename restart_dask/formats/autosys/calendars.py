"""The calendars of `autocal_asc`: lists of dates, and the common rules of extended ones."""

import datetime as dt
import re
from collections.abc import Iterable, Iterator

from restart_dask.formats.autosys.jil import Attribute, Statement
from restart_dask.formats.estate.conditions import Operator, left_to_right
from restart_dask.formats.estate.days import MONTHS, WEEKDAYS, cron, on_all, on_any
from restart_dask.formats.source import DateOrder
from restart_dask.model.calendars import Calendar
from restart_dask.model.errors import InputError

_DATE = re.compile(r"(\d{1,4})[/.-](\d\d?)[/.-](\d{1,4})(?:\s+\d\d?:\d\d(?::\d\d)?)?", re.ASCII)
_OPERATORS: dict[str, Operator] = {"&": "and", "and": "and", "|": "or", "or": "or", ",": "or"}
_OPERATORS |= {"(": "(", "{": "(", ")": ")", "}": ")"}
_SHORTHANDS = {"fom": "mnthd#1", "eom": "mnthd#l", "fomwork": "workd#1", "eomwork": "workd#l"}
_PLAIN = {
    "workday": ("", "mo,tu,we,th,fr", "xxxxx.."),
    "non_workday": ("",),
    "holiday": ("", "s"),
    "cyccal": ("",),
    "adjust": ("", "0"),
}


def calendar_date(text: str, order: DateOrder | None) -> dt.date:
    """AutoSys writes the month first, unless the site has changed that."""
    match = _DATE.fullmatch(text)
    if match and 4 in (len(match[1]), len(match[3])):
        first, second, third = map(int, match.groups())
        month, day = (second, first) if order == "dmy" else (first, second)
        try:
            return dt.date(first, second, third) if first > 31 else dt.date(third, month, day)
        except ValueError:
            pass
    raise InputError(f"'{text:.40}' is not a date as MM/DD/YYYY; see --date-order")


def read_calendars(statements: Iterable[Statement], order: DateOrder | None) -> dict[str, Calendar]:
    """Those that can be modelled, by name."""
    listed = list(statements)
    calendars = {
        statement.name: Calendar(dates=tuple(_date(row, order) for row in statement.rows))
        for statement in listed
        if statement.verb == "calendar"
    }
    for statement in listed:
        if statement.verb == "extended_calendar" and (rules := _extended(statement, calendars)):
            calendars[statement.name] = rules
    return calendars


def _date(row: Attribute, order: DateOrder | None) -> dt.date:
    try:
        return calendar_date(row.value, order)
    except InputError as error:
        raise row.error(error.cause) from None


def _extended(statement: Statement, standard: dict[str, Calendar]) -> Calendar | None:
    """None for one that moves dates, or has a rule that is not known here."""
    settings = {key: statement.get(key).lower().replace(" ", "") for key in _PLAIN}
    named = statement.get("holcal")
    if any(settings[key] not in _PLAIN[key] for key in _PLAIN) or (named and named not in standard):
        return None
    holidays = tuple(map(str, standard[named].dates or ())) if named else ()
    try:
        rules = _rules(statement.get("condition").lower() or "daily", holidays)
        days = left_to_right(rules, on_all, on_any)
    except ValueError:
        return None
    return on_all([days, Calendar(holidays=holidays)]) if holidays else days


def _rules(text: str, holidays: tuple[str, ...]) -> Iterator[Operator | Calendar]:
    for word in re.findall(r"[\w#]+|\S", text):
        rule, _, ordinal = _SHORTHANDS.get(word, word).partition("#")
        nth = "L" if ordinal == "l" else ordinal and str(int(ordinal))
        if word in _OPERATORS:
            yield _OPERATORS[word]
        elif word in ("daily", "weekdays", "workdays"):
            yield cron(weekdays="*" if word == "daily" else "mon-fri")
        elif rule in WEEKDAYS:
            yield cron(weekdays=f"{WEEKDAYS.index(rule)}L" if nth == "L" else _nth(rule, nth))
        elif rule in MONTHS:
            yield cron(nth or "*", rule)
        elif rule == "mnthd" and nth:
            yield cron(nth)
        elif rule == "workd" and nth:
            yield Calendar(business_day=(-1 if nth == "L" else int(nth),), holidays=holidays)
        else:
            raise InputError(f"unknown rule '{word}'")


def _nth(weekday: str, nth: str) -> str:
    return f"{weekday}#{nth}" if nth else weekday
