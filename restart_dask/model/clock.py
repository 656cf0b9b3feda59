"""The batch day, and clock times within it.

Everything inside the package is in elapsed seconds since the day opens, so that nights on which
the clocks change need no special care. A clock time that occurs twice means its first
occurrence, unless it ends in ``later``. One that the clocks skip is read with the offset from
before the change, so 02:30 becomes 03:30.
"""

import datetime as dt
import re
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from restart_dask.model.errors import InputError, did_you_mean
from restart_dask.model.units import parse_duration

EPOCH = dt.date(1970, 1, 1)
_CLOCK = re.compile(r"(\d\d?)(?::(\d\d)(?::(\d\d))?)?\s*([ap]m)?\s*(?:\+\s*(\d{1,3})\s*d)?")
_ZONE = re.compile(r" (?![ap]m\b)([a-z][\w/+-]+)$", re.IGNORECASE)


class ClockTime(NamedTuple):
    """A time on the wall clock, `days` after its first occurrence in the batch day."""

    time: dt.time
    days: int = 0
    zone: ZoneInfo | None = None
    """Whose clock, where it is not the batch's."""
    later: bool = False
    """Whether it means the second occurrence of a time that the clocks repeat."""


@lru_cache(maxsize=4096)
def parse_time(text: str) -> ClockTime | float:
    """A clock time (``02:00``, ``02:00+1d``, ``09:00 Asia/Tokyo``), or an offset (``+90m``)."""
    written = text.strip().casefold()
    if written.startswith(("+", "-")):
        return parse_duration(written[1:]) * (-1 if written[0] == "-" else 1)
    plain = re.sub(r"(?i) +later$", "", text.strip())
    zone = _ZONE.search(plain)
    written = plain[: zone.start() if zone else None].casefold()
    if (match := _CLOCK.fullmatch(written.strip())) and (match[2] or match[4]):
        hour, minute, second, days = (int(match[group] or 0) for group in (1, 2, 3, 5))
        if match[4]:
            hour = hour % 12 + (12 if match[4] == "pm" else 0) if 1 <= hour <= 12 else 99
        if hour < 24 and minute < 60 and second < 60:
            time = dt.time(hour, minute, second)
            return ClockTime(time, days, zone and parse_zone(zone[1]), plain != text.strip())
    raise InputError(
        f"'{text}' is not a time: write a clock time (02:00, 02:00+1d) "
        "or an offset from the opening (+90m, -1h)"
    )


def parse_opening(text: str) -> dt.time:
    """The clock time at which a batch day begins."""
    parsed = parse_time(text)
    if not isinstance(parsed, ClockTime) or parsed.days or parsed.zone or parsed.later:
        raise InputError(f"the day opens at a plain clock time such as 18:00, not at '{text}'")
    return parsed.time


@cache
def parse_zone(name: str) -> ZoneInfo:
    """An IANA time zone, in any letter case."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = {zone.casefold(): zone for zone in available_timezones()}
    if name.casefold() not in known:
        raise InputError(f"unknown time zone '{name}'{did_you_mean(name, known.values())}")
    return ZoneInfo(known[name.casefold()])


def parse_date(value: dt.date | str) -> dt.date:
    """A date, from itself or from ``YYYY-MM-DD``."""
    if isinstance(value, dt.date):
        return dt.date(value.year, value.month, value.day)
    try:
        return dt.date.fromisoformat(value.strip().replace("/", "-"))
    except ValueError:
        raise InputError(f"'{value}' is not a date: write it as YYYY-MM-DD") from None


@dataclass(frozen=True)
class Clock:
    """Where and when a batch's days begin. Without `opens` they begin at midnight."""

    zone: ZoneInfo
    opens: dt.time | None = None

    def day(self, date: dt.date) -> "Day":
        return Day(self, date)

    def day_at(self, moment: dt.datetime) -> "Day":
        """The batch day that is open at an aware `moment`."""
        day = self.day(moment.astimezone(self.zone).date())
        return day if day.seconds_at(moment) >= 0 else self.day(day.date - dt.timedelta(days=1))


@dataclass(frozen=True)
class Day:
    """One batch day, named by the date on which it opens.

    >>> london = Clock(parse_zone("Europe/London"), dt.time(23, 30))
    >>> london.day(dt.date(2026, 3, 28)).seconds("06:30") / 3600
    6.0
    """

    clock: Clock
    date: dt.date

    @cached_property
    def opening(self) -> float:
        """When the day opens, in seconds since the epoch."""
        opens = self.clock.opens or dt.time()
        return dt.datetime.combine(self.date, opens, self.clock.zone).timestamp()

    def seconds(self, time: str) -> float:
        """Elapsed seconds from the opening to a time as `parse_time` reads it."""
        parsed = parse_time(time)
        if not isinstance(parsed, ClockTime):
            return parsed
        if self.clock.opens is None:
            raise InputError(no_opening_for(time))
        zone = parsed.zone or self.clock.zone
        opens = dt.datetime.combine(self.date, self.clock.opens, self.clock.zone).astimezone(zone)
        date = opens.date() + dt.timedelta(days=parsed.days + (parsed.time < opens.time()))
        moment = dt.datetime.combine(date, parsed.time, zone)
        return max(0.0, self.seconds_at(moment), self.seconds_at(moment.replace(fold=parsed.later)))

    def seconds_at(self, moment: dt.datetime) -> float:
        return moment.timestamp() - self.opening

    def moment(self, seconds: float) -> dt.datetime:
        """The local time at so many seconds after the opening."""
        return dt.datetime.fromtimestamp(self.opening + seconds, self.clock.zone)


def no_opening_for(time: str) -> str:
    return (
        f"the clock time '{time}' needs to know when the batch day begins: "
        "set `opens` in the batch file, or pass --opens"
    )
