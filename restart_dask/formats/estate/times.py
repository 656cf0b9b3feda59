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

from restart_dask.formats.estate.conditions import MET, awaited
from restart_dask.formats.estate.dates import EVERY_DAY
from restart_dask.formats.estate.definitions import Cycle, Deadline, Estate, JobDefinition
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

    @classmethod
    def of(cls, estate: Estate) -> "BatchClock":
        """Takes what is known, infers what can be read only one way, and asks for the rest."""
        timed, context = list(filter(_uses_clock, estate.jobs.values())), estate.context
        zone = parse_zone(context.timezone).key if context.timezone else _sole_zone(timed, estate)
        opens = context.opens or (_evident_opening(timed, zone, estate) if timed else None)
        return cls(zone, opens, estate.order_dates)

    @property
    def clock(self) -> Clock:
        return Clock(parse_zone(self.zone or "UTC"), parse_opening(self.opens or "00:00"))

    @cached_property
    def opening(self) -> int:
        opens = parse_opening(self.opens or "00:00")
        return opens.hour * HOUR + opens.minute * 60 + opens.second

    def timing(self, job: JobDefinition, container: Timing) -> Timing:
        """A job's times, given those of its container."""
        is_prompted = container.is_prompted or (bool(job.starts) and not job.window)
        timing = Timing(container.not_before, container.is_timed, is_prompted)
        if not (job.starts or job.cycle or job.start_by or job.end_by):
            return timing
        floor = self.opening if self.order_dates else container.not_before
        runs = [Timing(self.next_time(at, job, floor), True, is_prompted) for at in job.starts]
        if runs and (min(runs).not_before > container.not_before or not container.is_timed):
            timing = min(runs)._replace(start=self._start(min(runs).not_before, job.zone))
        runs = runs or [timing]
        start_by, end_by = (
            self._deadline(self._binding(dues, runs, job), job, timing) if dues else None
            for dues in (job.start_by, job.end_by)
        )
        if timing.start and timing.not_before >= self.opening + DAY:
            job.approximated("a start time before that of its box is taken to mean the next day")
        spans_midnight = len({start < self.opening for start in job.starts}) > 1
        if spans_midnight and job.days not in (None, EVERY_DAY) and not self.order_dates:
            job.approximated("runs after midnight take place on the days of the night's first run")
        if self.order_dates and timing.not_before + job.window > self.opening + DAY:
            job.approximated("a window that spans New Day is taken to open only at its start time")
        return timing._replace(start_by=start_by, end_by=end_by, repeat=self._repeat(job, runs))

    def days_later(self, job: JobDefinition, timing: Timing) -> int:
        """How many days after the batch's date the job's own calendar is consulted."""
        if self.order_dates or not timing.is_timed:
            return 0
        return int((timing.not_before + _ahead(job.zone, self.zone)) // DAY)

    def _repeat(self, job: JobDefinition, runs: list[Timing]) -> Repeat | None:
        """A member of a box runs at most once in each run of the box."""
        first, *further = sorted({run.not_before for run in runs})
        if cycle := job.cycle:
            repeat = self._cycle(cycle, job, first)
            if repeat and not _is_exact(cycle, repeat):
                how = "the runs of this cycle are counted or spaced as if each took no time"
                job.approximated(how)
            return repeat
        is_member = job.parent is not None and not self.order_dates
        return None if is_member else self._at(further, job)

    def _cycle(self, cycle: Cycle, job: JobDefinition, first: float) -> Repeat | None:
        last: float = self.opening + DAY - 1
        if cycle.until is not None:
            last = min(last, self.next_time(cycle.until, job, first))
        interval, *others = cycle.intervals
        if not others and cycle.reruns and interval:
            last = min(last, first + cycle.reruns * interval)
        if not others and first + interval > last:
            return None
        # Runs by the clock would pile up while the first still waits for another job.
        if not others and (cycle.from_end or not interval or awaited(job.condition)):
            return Repeat(every=interval, until=self._start(last, job.zone))
        intervals = cycle.intervals if others else (interval,) * int((last - first) // interval)
        times = (first + offset for offset in accumulate(intervals[: cycle.reruns]))
        return self._at([time for time in times if time <= last], job)

    def _at(self, times: list[float], job: JobDefinition) -> Repeat | None:
        at = tuple(self._start(time, job.zone) for time in times if time < self.opening + DAY)
        return Repeat(at=at) if at else None

    def next_time(self, start: int, job: JobDefinition, floor: float) -> float:
        """When a time of day next comes after `floor`: at once, within a window that is open."""
        wait = (start - _ahead(job.zone, self.zone) - floor) % DAY
        return floor if wait + job.window > DAY and not self.order_dates else floor + wait

    def _binding(
        self, dues: tuple[Deadline, ...], runs: list[Timing], job: JobDefinition
    ) -> Deadline:
        """The first run's deadline. Where only the clock starts the runs, they all take as long,
        so the first stands for the one that has the least time."""
        first = min(runs.index(min(runs)), len(dues) - 1)
        if len(dues) == len(runs) > 1 and job.parent is None and job.condition is MET:
            allowed = [
                self._on_clock(due, job, run) - run.not_before if due.on_clock else due.seconds
                for due, run in zip(dues, runs, strict=True)
            ]
            if min(allowed) < allowed[first]:
                return Deadline(min(allowed), on_clock=False)
        return dues[first]

    def _on_clock(self, due: Deadline, job: JobDefinition, timing: Timing) -> float:
        time = self.days_later(job, timing) * DAY + due.seconds - _ahead(job.zone, self.zone)
        floor = self.opening if self.order_dates else timing.not_before
        return max(time, floor + (time - floor) % DAY)

    def _deadline(self, due: Deadline, job: JobDefinition, timing: Timing) -> str | None:
        if due.on_clock:
            return self._text(self._on_clock(due, job, timing), job.zone)
        if self.order_dates:
            return f"+{due.seconds:.0f}s"
        if self.opens and not timing.is_timed:
            what = "a deadline that counts from a start without a fixed time is left out"
            job.note("unsupported", what)
            return None
        # Neither form is exact on every night. This one is, unless the clocks change before the
        # start; a clock time is, unless they change after it.
        until_change = (_CLOCKS_CHANGE_BY - self.opening) % DAY
        waited = timing.not_before - self.opening
        if job.zone in (None, self.zone) and (waited < until_change or not waited):
            return f"+{waited + due.seconds:.0f}s"
        return self._text(timing.not_before + due.seconds, job.zone)

    def _start(self, time: float, zone: str | None) -> str:
        if self.opens is None:
            return f"+{time:.0f}s"
        own = round(time + _ahead(zone, self.zone)) % DAY
        waits = not self.order_dates and _is_ever_repeated(own, zone or self.zone or "UTC")
        return self._text(time, zone) + " later" * waits

    def _text(self, time: float, zone: str | None) -> str:
        days = min(int((time - self.opening) // DAY), _LATEST_DAY)
        text = clock_text(time + _ahead(zone, self.zone)) + (f"+{days}d" if days else "")
        return text if zone in (None, self.zone) else f"{text} {zone}"


def _uses_clock(job: JobDefinition) -> bool:
    has_limit = job.cycle is not None and job.cycle.until is not None
    dues = job.start_by + job.end_by
    return bool(job.starts or has_limit or (dues and any(due.on_clock for due in dues)))


def _is_exact(cycle: Cycle, repeat: Repeat) -> bool:
    if repeat.every is None:
        return not cycle.from_end
    return cycle.reruns is None and (cycle.from_end or not repeat.every)


def _sole_zone(timed: Sequence[JobDefinition], estate: Estate) -> str | None:
    zones = {next((it.zone for it in job.lineage if it.zone), None): job for job in timed}
    if len(zones) > 1:
        names = some_of(zone or "the server's" for zone in zones)
        cause = f"times are in several zones ({names}): pass the server's as --timezone"
        raise [*zones.values()][-1].place.error(cause)
    if None in zones:
        remark = "the export names no time zone, so its clocks never change: pass --timezone"
        estate.log.assumed(remark, timed[0].place._replace(line=None))
    for job in (job for job in timed if job.zone is None and None not in zones):
        job.assumed("the server's time zone is that of the boxes; see --timezone")
    return next(iter(zones), None)


def _evident_opening(timed: Sequence[JobDefinition], zone: str | None, estate: Estate) -> str:
    """The earliest start, where all come within half a day of it and before midnight."""
    if estate.order_dates:
        cause = "the night of a clock time depends on the server's New Day time: pass it as --opens"
        raise timed[0].place.error(cause)
    leading = [it for it in timed if it.starts and not any(box.starts for box in it.lineage[1:])]
    at = {
        (min(job.starts) - _ahead(job.zone, zone)) % DAY: job
        for job in [job for job in leading if len(job.starts) == 1] or leading
    }
    first, last = min(at, default=0), max(at, default=0)
    if last - first >= DAY / 2:
        raise at[last].place.error(
            f"'{at[first].name}' starts at {clock_text(first)} and '{at[last].name}' at "
            f"{clock_text(last)}; which comes first depends on when the batch day begins: "
            "pass --opens, such as --opens 18:00"
        )
    remark = f"the batch day opens at {clock_text(first)}, the earliest start; see --opens"
    estate.log.assumed(remark, timed[0].place._replace(line=None))
    return clock_text(first)
