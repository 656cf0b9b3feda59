"""Scheduling criteria, and the order dates that they give."""

import datetime as dt
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from restart_dask.formats.estate import dates
from restart_dask.formats.estate.dates import EVERY_DAY, NO_DAY, cron, not_on, on_all, on_any
from restart_dask.model.calendars import Calendar

_POLICIES = {
    **dict.fromkeys(("", "ignorejob", "donotorder"), "skip"),
    **dict.fromkeys(("nextday", "orderonnextconfirmedday"), "next"),
    **dict.fromkeys(("prevday", "orderonpreviousconfirmedday"), "previous"),
    **dict.fromkeys(("noconfcal", "orderanyway"), "anyway"),
}


class When(NamedTuple):
    """All words are in lower case, but for the names of calendars."""

    month_days: tuple[str, ...] = ()
    weekdays: tuple[str, ...] = ()
    needs_both: bool = False
    months: tuple[str, ...] = dates.MONTHS
    listed: tuple[str, ...] = ()
    """Dates, as MMDD."""
    month_calendar: str = ""
    week_calendar: str = ""
    confirmation: str = ""
    policy: str = ""
    """What happens on a day that is not confirmed, as either format spells it."""
    shift: int = 0
    """Confirmed days by which every run is then moved."""
    period: tuple[str, str] = ("", "")
    """As YYYYMMDD: the first and last active date or, if reversed, the last and first."""
    is_active: bool = True
    """Otherwise `period` is the time in which it is not ordered."""
    rules: tuple[str, ...] = ()
    """Rule-based calendars. ``!`` excludes one, and ``*`` stands for the folder's."""
    needs_rules_too: bool = False

    @property
    def names_days(self) -> bool:
        lists = self.month_days or self.weekdays or self.listed
        return bool(lists or self.month_calendar or self.week_calendar)


class Schedules:
    """Turns criteria into calendars. What it cannot read limits no day, and is reported."""

    def __init__(self, calendars: Mapping[str, Calendar]) -> None:
        self._calendars = calendars
        self._known: dict[When, tuple[Calendar, list[str]]] = {}
        self._problems: list[str] = []

    def days(self, when: When, rules: Mapping[str, When]) -> tuple[Calendar, list[str]]:
        """The order dates, and what is unsupported in them."""
        own, problems = self._own(when)
        included, excluded = list[Calendar](), list[Calendar]()
        for written in when.rules:
            if (name := written.removeprefix("!")) in rules:
                days, more = self._own(rules[name])
            else:
                days, more = EVERY_DAY, [_missing(name)] * (name != "*")
            if name in rules or name == written:
                (included if name == written else excluded).append(days)
            problems = problems + more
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
        days = self._listed(when.listed, "", "date") if when.listed else self._recurring(when)
        period = self._active(*when.period)
        is_inactive = not when.is_active and period != EVERY_DAY
        return on_all([self._confirmed(days, when), not_on(period) if is_inactive else period])

    def _recurring(self, when: When) -> Calendar:
        lists = []
        if when.month_calendar or when.month_days not in ((), ("none",)):
            lists.append(self._listed(when.month_days, when.month_calendar, "day of the month"))
        if when.week_calendar or when.weekdays not in ((), ("none",)):
            lists.append(self._listed(when.weekdays, when.week_calendar, "day of the week"))
        days = (on_all if not when.names_days or (when.needs_both and lists) else on_any)(lists)
        months = cron(months=",".join(when.months)) if when.months else NO_DAY
        return days if when.months == dates.MONTHS else on_all([days, months])

    def _confirmed(self, days: Calendar, when: When) -> Calendar:
        confirmed = self._named(when.confirmation)
        policy = _POLICIES.get(when.policy.lower().replace(" ", ""))
        if policy is None or (policy == "anyway" and when.shift):
            self._problems.append(f"the shift of runs by the policy '{when.policy}' is ignored")
        if policy in (None, "anyway"):
            return days
        kept = on_all([days, confirmed]) if policy == "skip" else days
        if policy == "skip" and not when.shift:
            return kept
        return dates.rolled(kept, confirmed, forward=policy != "previous", shift=when.shift)

    def _active(self, first: str, last: str) -> Calendar:
        try:
            since, until = (dt.date.fromisoformat(text) if text else None for text in (first, last))
        except ValueError:
            self._problems.append(f"the active period '{first}-{last}' is not understood")
            return EVERY_DAY
        if since and until and since > until:
            return on_any([Calendar(until=until), Calendar(since=since)])
        return Calendar.model_validate({k: v for k, v in (("since", since), ("until", until)) if v})

    def _named(self, name: str) -> Calendar:
        if name and name not in self._calendars:
            self._problems.append(_missing(name))
        return self._calendars.get(name, EVERY_DAY)

    def _listed(self, words: Iterable[str], calendar: str, kind: str) -> Calendar:
        """``+`` adds a day whatever the calendar says, ``-`` takes one out, and ``>`` and ``<``
        move one to the next or previous working day."""
        working = self._named(calendar)
        by_sign: dict[str, list[Calendar]] = {sign: [] for sign in ("", "+", "-", ">", "<")}
        for word in filter("none".__ne__, words):
            sign = word[0] if word[0] in by_sign else ""
            days = _day(word.removeprefix(sign), kind, working)
            if days is None:
                self._problems.append(f"'{word.upper()}' as a {kind} is not understood")
            if days or sign != "-":
                by_sign[sign].append(days or EVERY_DAY)
        plain, added, removed, later, earlier = by_sign.values()
        moves = ((later, True), (earlier, False))
        shifted = [
            dates.rolled(on_any(it), working, forward=forward) for it, forward in moves if it
        ]
        usual = on_any(plain) if plain or shifted or (added and not calendar) else EVERY_DAY
        return on_all([on_any([on_all([usual, working]), *shifted, *added]), not_on(*removed)])


def _missing(calendar: str) -> str:
    return f"the calendar '{calendar}' is not in the export, so it limits no day"


def _day(word: str, kind: str, working: Calendar) -> Calendar | None:
    if word == "all":
        return EVERY_DAY
    if kind == "date":
        date = re.fullmatch(r"(0[1-9]|1[0-2])/?(0[1-9]|[12][0-9]|3[01])", word)
        return date and on_all([cron(str(int(date[2]))), cron(months=str(int(date[1])))])
    is_weekly = kind == "day of the week"
    if counted := re.fullmatch(r"([dl])0?([1-9]|[12][0-9]|3[01])", word):
        place = int(counted[2]) * (-1 if counted[1] == "l" else 1)
        return dates.nth(working, place, "week" if is_weekly else "month")
    if not is_weekly:
        return cron(str(int(word))) if re.fullmatch(r"0?[1-9]|[12][0-9]|3[01]", word) else None
    if word in dates.WEEKDAYS or re.fullmatch("[0-7]", word):
        return dates.on_weekdays(
            [dates.WEEKDAYS.index(word) if word in dates.WEEKDAYS else int(word) % 7]
        )
    return None
