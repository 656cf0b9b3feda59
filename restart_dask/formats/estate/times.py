"""Where each start time and deadline falls in the batch day.

Times are seconds on the batch's wall clock since the midnight that begins its date, so 01:00 on
the next morning is 25 hours. A time in another zone is put in order by today's difference between
the zones, but is written with its own zone, so that it stays right when either clock changes.
"""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from typing import NamedTuple

from restart_dask.formats.estate.conditions import Constant, awaited
from restart_dask.formats.estate.entry import Cycle, Due, Entry, Estate
from restart_dask.formats.source import ReadContext
from restart_dask.model.clock import Clock, parse_opening, parse_zone
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.job import Repeat

HOUR = 3600
DAY = 24 * HOUR

_CLOCKS_CHANGE_BY = 3 * HOUR
_LATEST_DAY = 999


class Timing(NamedTuple):
    not_before: float
    """Its own start time, else its container's, else the opening."""
    is_timed: bool = False
    """Whether it or a container has a start time."""
    is_prompted: bool = False
    """Whether such a time sets it off, and does not merely allow it to start."""
    start: str | None = None
    start_by: str | None = None
    end_by: str | None = None
    repeat: Repeat | None = None


def clock_text(seconds: float) -> str:
    minutes, second = divmod(round(seconds) % DAY, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + (f":{second:02}" if second else "")


@cache
def zone_named(name: str) -> str | None:
    """The IANA name of a scheduler's zone. ``GMT+5`` is west of Greenwich, as in POSIX."""
    posix = re.fullmatch(r"(?:GMT|UTC)([+-]?)0?(\d\d?)", name, re.IGNORECASE)
    try:
        return parse_zone(f"Etc/GMT{posix[1] or '+'}{posix[2]}" if posix else name).key
    except InputError:
        return None


@cache
def _ahead(zone: str | None, of: str | None) -> float:
    if zone is None or of is None:
        return 0.0
    now = dt.datetime.now(dt.UTC)
    here, there = (now.astimezone(parse_zone(name)).replace(tzinfo=None) for name in (zone, of))
    return (here - there).total_seconds()


@cache
def _is_ever_repeated(time: int, zone: str) -> bool:
    """Whether the clocks show a time of day twice, on some night of this year."""
    first = dt.datetime(dt.date.today().year, 1, 1, tzinfo=parse_zone(zone))
    moments = (first + dt.timedelta(day, time) for day in range(365))
    return any(moment.replace(fold=1).timestamp() > moment.timestamp() for moment in moments)


@dataclass(frozen=True)
class BatchClock:
    """Places a scheduler's times in the batch day. `zone` and `opens` are None if not needed."""

    zone: str | None
    opens: str | None
    order_dates: bool = False
    repeated_hour: str = "first"

    @classmethod
    def of(cls, estate: Estate, context: ReadContext) -> "BatchClock":
        """Takes what is known, infers what can be read only one way, and asks for the rest."""
        timed = [entry for entry in estate.entries.values() if _uses_clock(entry)]
        zone = parse_zone(context.timezone).key if context.timezone else _sole_zone(timed, estate)
        opens = context.opens or (_evident_opening(timed, zone, estate) if timed else None)
        return cls(zone, opens, estate.order_dates, estate.repeated_hour)

    @property
    def clock(self) -> Clock:
        opens = parse_opening(self.opens) if self.opens else None
        return Clock(parse_zone(self.zone or "UTC"), opens)

    @cached_property
    def opening(self) -> int:
        opens = parse_opening(self.opens or "00:00")
        return opens.hour * HOUR + opens.minute * 60 + opens.second

    def timing(self, entry: Entry, container: Timing) -> Timing:
        is_prompted = container.is_prompted or (bool(entry.starts) and not entry.window)
        timing = Timing(container.not_before, container.is_timed, is_prompted)
        runs = [timing]
        if entry.starts:
            floor = self.opening if self.order_dates else container.not_before
            runs = [Timing(self._first(at, entry, floor), True, is_prompted) for at in entry.starts]
            first = min(runs)
            if first.not_before > container.not_before or not container.is_timed:
                timing = first._replace(start=self._start(first.not_before, entry.zone))
        timing = timing._replace(repeat=self._repeat(entry, runs))
        if not entry.start_by and not entry.end_by:
            return timing
        start_by, end_by = (
            self._deadline(self._binding(dues, runs, entry), entry, timing) if dues else None
            for dues in (entry.start_by, entry.end_by)
        )
        return timing._replace(start_by=start_by, end_by=end_by)

    def days_later(self, entry: Entry, timing: Timing) -> int:
        """How many days after the batch's date the entry's own calendar is consulted."""
        if self.order_dates or not timing.is_timed:
            return 0
        return int((timing.not_before + _ahead(entry.zone, self.zone)) // DAY)

    def _repeat(self, entry: Entry, runs: list[Timing]) -> Repeat | None:
        """A member of a box runs at most once in each run of the box."""
        first, *further = sorted({run.not_before for run in runs})
        if entry.cycle:
            return self._cycle(entry.cycle, entry, first)
        is_member = entry.parent is not None and not self.order_dates
        return None if is_member else self._at(further, entry)

    def _cycle(self, cycle: Cycle, entry: Entry, first: float) -> Repeat | None:
        last: float = self.opening + DAY - 1
        if cycle.until is not None:
            last = min(last, self._first(cycle.until, entry, first))
        interval, *others = cycle.intervals
        if not others and cycle.reruns and interval:
            last = min(last, first + cycle.reruns * interval)
        if not others and first + interval > last:
            return None
        # Runs by the clock would pile up while the first still waits for another job.
        if not others and (cycle.from_end or not interval or awaited(entry.condition)):
            return Repeat(every=interval, until=self._start(last, entry.zone))
        intervals = cycle.intervals if others else (interval,) * int((last - first) // interval)
        times = (first + offset for offset in accumulate(intervals[: cycle.reruns]))
        return self._at([time for time in times if time <= last], entry)

    def _at(self, times: list[float], entry: Entry) -> Repeat | None:
        at = tuple(self._start(time, entry.zone) for time in times if time < self.opening + DAY)
        return Repeat(at=at) if at else None

    def _first(self, start: int, entry: Entry, floor: float) -> float:
        wait = (start - _ahead(entry.zone, self.zone) - floor) % DAY
        return floor if wait + entry.window > DAY and not self.order_dates else floor + wait

    def _binding(self, dues: tuple[Due, ...], runs: list[Timing], entry: Entry) -> Due:
        """The first run's deadline. Where only the clock starts the runs, they all take as long,
        so the first stands for the one that has the least time."""
        first = min(runs.index(min(runs)), len(dues) - 1)
        if len(dues) == len(runs) > 1 and entry.parent is None and entry.condition is Constant.MET:
            allowed = [
                self._on_clock(due, entry, run) - run.not_before if due.on_clock else due.seconds
                for due, run in zip(dues, runs, strict=True)
            ]
            if min(allowed) < allowed[first]:
                return Due(min(allowed), on_clock=False)
        return dues[first]

    def _on_clock(self, due: Due, entry: Entry, timing: Timing) -> float:
        time = self.days_later(entry, timing) * DAY + due.seconds - _ahead(entry.zone, self.zone)
        floor = self.opening if self.order_dates else timing.not_before
        return max(time, floor + (time - floor) % DAY)

    def _deadline(self, due: Due, entry: Entry, timing: Timing) -> str | None:
        """None for one that counts from a start which has no fixed time."""
        if due.on_clock:
            return self._text(self._on_clock(due, entry, timing), entry.zone)
        if self.order_dates:
            return f"+{due.seconds:.0f}s"
        if self.opens and not timing.is_timed:
            return None
        # Neither form is exact on every night. This one is, unless the clocks change before the
        # start; a clock time is, unless they change after it.
        until_change = (_CLOCKS_CHANGE_BY - self.opening) % DAY
        waited = timing.not_before - self.opening
        if entry.zone in (None, self.zone) and (waited < until_change or not waited):
            return f"+{waited + due.seconds:.0f}s"
        return self._text(timing.not_before + due.seconds, entry.zone)

    def _start(self, time: float, zone: str | None) -> str:
        if self.opens is None:
            return f"+{time:.0f}s"
        own = round(time + _ahead(zone, self.zone)) % DAY
        waits = self.repeated_hour == "second" and _is_ever_repeated(
            own, zone or self.zone or "UTC"
        )
        return self._text(time, zone) + " later" * waits

    def _text(self, time: float, zone: str | None) -> str:
        days = min(int((time - self.opening) // DAY), _LATEST_DAY)
        text = clock_text(time + _ahead(zone, self.zone)) + (f"+{days}d" if days else "")
        return text if zone in (None, self.zone) else f"{text} {zone}"


def _uses_clock(entry: Entry) -> bool:
    deadlines = entry.start_by + entry.end_by
    has_limit = entry.cycle is not None and entry.cycle.until is not None
    return bool(entry.starts) or has_limit or any(due.on_clock for due in deadlines)


def _asking(cause: str, entry: Entry) -> InputError:
    return InputError(cause, file=entry.place.file, line=entry.place.line)


def _sole_zone(timed: Sequence[Entry], estate: Estate) -> str | None:
    def nearest(entry: Entry) -> str | None:
        return next((each.zone for each in (entry, *estate.ancestors(entry)) if each.zone), None)

    zones = {nearest(entry): entry for entry in timed}
    if len(zones) > 1:
        names = some_of(zone or "the server's" for zone in zones)
        cause = f"times are in several zones ({names}): pass the server's as --timezone"
        raise _asking(cause, [*zones.values()][-1])
    if None in zones:
        remark = "the export names no time zone, so its clocks never change: pass --timezone"
        estate.log.assumed(remark, timed[0].place._replace(line=None))
    elif unzoned := [entry for entry in timed if entry.zone is None]:
        remark = "the server's time zone is that of the boxes; see --timezone"
        estate.log.assumed(remark, unzoned[0].place, *(entry.name for entry in unzoned))
    return next(iter(zones), None)


def _evident_opening(timed: Sequence[Entry], zone: str | None, estate: Estate) -> str:
    """The earliest start, where all come within half a day of it and before midnight."""
    if estate.order_dates:
        cause = "the night of a clock time depends on the server's New Day time: pass it as --opens"
        raise _asking(cause, timed[0])
    leading = [
        entry
        for entry in timed
        if entry.starts and not any(outer.starts for outer in estate.ancestors(entry))
    ]
    at = {
        (min(entry.starts) - _ahead(entry.zone, zone)) % DAY: entry
        for entry in [entry for entry in leading if len(entry.starts) == 1] or leading
    }
    first, last = min(at, default=0), max(at, default=0)
    if last - first >= DAY / 2:
        raise _asking(
            f"'{at[first].name}' starts at {clock_text(first)} and '{at[last].name}' at "
            f"{clock_text(last)}; which comes first depends on when the batch day begins: "
            "pass --opens, such as --opens 18:00",
            at[last],
        )
    remark = f"the batch day opens at {clock_text(first)}, the earliest start; see --opens"
    estate.log.assumed(remark, timed[0].place._replace(line=None))
    return clock_text(first)
