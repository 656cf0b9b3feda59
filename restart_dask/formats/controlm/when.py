"""Scheduling criteria, and the order dates that they give."""

import datetime as dt
import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

from restart_dask.formats.estate.days import (
    EVERY_DAY,
    MONTHS,
    NO_DAY,
    WEEKDAYS,
    cron,
    not_on,
    on_all,
    on_any,
    on_weekdays,
)
from restart_dask.model.calendars import Calendar


class When(NamedTuple):
    """All words are in lower case, but for the names of calendars."""

    month_days: tuple[str, ...] = ()
    weekdays: tuple[str, ...] = ()
    needs_both: bool = False
    months: tuple[str, ...] = MONTHS
    dates: tuple[str, ...] = ()
    """As MMDD."""
    month_calendar: str = ""
    week_calendar: str = ""
    confirmation: str = ""
    is_shifted: bool = False
    has_period: bool = False
    rules: tuple[str, ...] = ()
    """Rule-based calendars. ``!`` excludes one, and ``*`` stands for the folder's."""
    needs_rules_too: bool = False

    @property
    def names_days(self) -> bool:
        lists = (self.month_days, self.weekdays, self.dates)
        return any(lists) or bool(self.month_calendar or self.week_calendar)


class Schedules:
    """Turns criteria into calendars. What it cannot read limits no day, and is reported."""

    def __init__(self, calendars: Mapping[str, Calendar]) -> None:
        self._calendars = calendars
        self._known: dict[When, tuple[Calendar, list[str]]] = {}
        self._problems: list[str] = []

    def days(self, when: When, rules: Mapping[str, When]) -> tuple[Calendar, list[str]]:
        """The order dates, and what is unsupported in them."""
        own, problems = self._own(when)
        problems = list(problems)
        included: list[Calendar] = []
        excluded: list[Calendar] = []
        for written in when.rules:
            name = written.removeprefix("!")
            if name in rules:
                days, more = self._own(rules[name])
                (included if name == written else excluded).append(days)
                problems += more
            elif name != "*":
                problems.append(_missing(name))
            if name not in rules and name == written:
                included.append(EVERY_DAY)
        if included:
            is_either = when.names_days and not when.needs_rules_too
            own = (on_any if is_either else on_all)([own, on_any(included)])
        return on_all([own, not_on(*excluded)]) if excluded else own, problems

    def _own(self, when: When) -> tuple[Calendar, list[str]]:
        if when not in self._known:
            self._problems = []
            self._known[when] = self._read(when), self._problems
        return self._known[when]

    def _read(self, when: When) -> Calendar:
        if when.is_shifted:
            self._problems.append("a run is not shifted to another day, but left out")
        if when.has_period:
            self._problems.append("the period in which a definition is active is ignored")
        if when.dates:
            return self._listed(when.dates, "", "date")
        lists = [
            self._listed(words, calendar, kind)
            for words, calendar, kind in (
                (when.month_days, when.month_calendar, "day of the month"),
                (when.weekdays, when.week_calendar, "day of the week"),
            )
            if calendar or words not in ((), ("none",))
        ]
        days = (on_all if when.needs_both and lists else on_any)(lists)
        months = cron(months=",".join(when.months)) if when.months else NO_DAY
        return on_all(
            [
                days if when.names_days else EVERY_DAY,
                EVERY_DAY if when.months == MONTHS else months,
                self._named(when.confirmation),
            ]
        )

    def _named(self, name: str) -> Calendar:
        if name and name not in self._calendars:
            self._problems.append(_missing(name))
        return self._calendars.get(name, EVERY_DAY)

    def _listed(self, words: Iterable[str], calendar: str, kind: str) -> Calendar:
        """``+`` adds a day whatever the calendar says, and ``-`` takes one out."""
        working = self._named(calendar)
        by_sign: dict[str, list[Calendar]] = {"": [], "+": [], "-": []}
        for word in filter("none".__ne__, words):
            sign = word[0] if word[0] in "+-" else ""
            days = _day(word.removeprefix(sign), kind, working if calendar else None)
            if days is None:
                self._problems.append(f"'{word.upper()}' as a {kind} is not understood")
            if days or sign != "-":
                by_sign[sign].append(days or EVERY_DAY)
        plain, added, removed = by_sign.values()
        usual = on_any(plain) if plain or (added and not calendar) else EVERY_DAY
        return on_all([on_any([on_all([usual, working]), *added]), not_on(*removed)])


def _missing(calendar: str) -> str:
    return f"the calendar '{calendar}' is not in the export, so it limits no day"


def _day(word: str, kind: str, working: Calendar | None) -> Calendar | None:
    if word == "all":
        return EVERY_DAY
    if kind == "date":
        date = re.fullmatch(r"(0[1-9]|1[0-2])/?(0[1-9]|[12][0-9]|3[01])", word)
        return date and on_all([cron(str(int(date[2]))), cron(months=str(int(date[1])))])
    if kind == "day of the week":
        if word in WEEKDAYS or re.fullmatch("[0-7]", word):
            return on_weekdays([WEEKDAYS.index(word) if word in WEEKDAYS else int(word) % 7])
        return None
    day = re.fullmatch(r"([dl]?)0?([1-9]|[12][0-9]|3[01])", word)
    if not day or not day[1]:
        return day and cron(day[2])
    nth = int(day[2])
    if working is None:
        return Calendar(cron=("L * *",), offset=nth - 1) if day[1] == "l" else cron(day[2])
    return (
        _nth_of_month(working.dates or (), nth if day[1] == "d" else -nth)
        if working.dates
        else None
    )


def _nth_of_month(dates: Iterable[dt.date], nth: int) -> Calendar:
    months = (
        list(days) for _, days in groupby(sorted(dates), key=lambda date: date.replace(day=1))
    )
    return Calendar(dates=tuple(days[nth - (nth > 0)] for days in months if abs(nth) <= len(days)))
