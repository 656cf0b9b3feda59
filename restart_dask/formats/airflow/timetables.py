"""When a DAG's runs are due: by its timetable, or as history shows where that cannot be read."""

import datetime as dt
import time
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from statistics import median, median_high

from cronsim import CronSim, CronSimError

from restart_dask.formats.airflow.runs import DagRun
from restart_dask.formats.airflow.serialized import Dag, Task, Timetable
from restart_dask.formats.estate.dates import EVERY_DAY, cron, on_any, on_weekdays
from restart_dask.formats.estate.definitions import JobDefinition
from restart_dask.formats.estate.patterns import calendar_of
from restart_dask.formats.estate.times import DAY, HOUR, zone_named
from restart_dask.formats.import_log import ImportLog
from restart_dask.model.calendars import Calendar
from restart_dask.model.clock import parse_zone
from restart_dask.model.grouping import grouped

YEAR = 366

_PRESETS = {
    "@hourly": "0 * * * *",
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    **dict.fromkeys(("@yearly", "@annually"), "0 0 1 1 *"),
}
_UNTIMED = (
    *("", "NullTimetable", "OnceTimetable", "PartitionedAtRuntime"),
    *("DatasetTriggeredTimetable", "AssetTriggeredTimetable", "PartitionedAssetTimetable"),
)
_CRON = (
    *("CronDataIntervalTimetable", "CronTriggerTimetable"),
    *("MultipleCronTriggerTimetable", "CronPartitionTimetable"),
)
_FIXED_OFFSETS = {
    -9.5: "Pacific/Marquesas",
    3.5: "Asia/Tehran",
    4.5: "Asia/Kabul",
    5.5: "Asia/Kolkata",
    5.75: "Asia/Kathmandu",
    6.5: "Asia/Yangon",
    9.5: "Australia/Darwin",
}
"""Zones whose clocks never change, for the offsets that ``Etc/GMT`` lacks."""
_UNITS = {"days": DAY, "hours": HOUR, "minutes": 60, "seconds": 1}
_FEWEST_HABITUAL_DAYS = 3
_HABITUAL_DAYS = 14
"""The latest days with runs, from which their usual times are taken."""


def wall_clock(moment: float, job: JobDefinition) -> tuple[dt.date, int]:
    """The date in the zone of a DAG, and the seconds after its midnight."""
    local = dt.datetime.fromtimestamp(moment, parse_zone(job.zone or "UTC"))
    return local.date(), local.hour * HOUR + local.minute * 60 + local.second


def by_days(table: Timetable) -> list[Timetable]:
    """One timetable for each set of days among several cron expressions."""
    groups = grouped((tuple(_PRESETS.get(it, it).split()[2:5]), it) for it in table.expressions)
    return [table.model_copy(update={"expressions": own}) for own in groups.values()] or [table]


def add_timetable(
    job: JobDefinition, dag: Dag, table: Timetable, runs: Sequence[DagRun], log: ImportLog
) -> None:
    """Give a DAG's container its zone, starts and days."""
    written = table.timezone or dag.timezone or "UTC"
    if isinstance(written, int):
        written = _FIXED_OFFSETS.get(written / HOUR, f"GMT{-written / HOUR:+g}")
    job.zone = zone_named(str(written))
    if job.zone is None:
        job.unsupported(f"the time zone '{written}' is not known, and is taken as UTC")
    dues = sorted(run.due for run in runs if run.kind == "scheduled" and run.due)
    if table.kind in _UNTIMED:
        return
    anchor = dues[-1] if dues else dag.next_due or dag.start_date
    if table.kind in _CRON and _add_cron(job, table.expressions):
        log.modelled("cron schedules")
    elif table.kind.startswith("Delta") and anchor and _add_delta(job, table, anchor):
        how = "an interval is kept on the wall clock of its last run, also when the clocks change"
        job.approximated(how)
    elif table.kind == "EventsTimetable" and _add_events(job, table):
        log.modelled("event timetables")
    else:
        if not add_habit(job, dues, is_certain=True):
            _add_cron(job, table.expressions)
        fate = "it starts as it lately has" if job.starts else "no run shows when it starts"
        job.unsupported(f"the timetable {table.expressions or table.kind}: {fate}")
        return
    job.unknown_settings(table.unread)


def _add_cron(job: JobDefinition, expressions: list[str]) -> bool:
    starts, days = set(), []
    for expression in expressions:
        try:
            fields = _PRESETS.get(expression, expression).replace("?", "*").split()
            minute, hour, month_days, months, weekdays = fields[:5]
            times = CronSim(f"{minute} {hour} * * *", dt.datetime.now())
            if "*" in (month_days, weekdays):
                days.append(cron(month_days, months, weekdays))
            else:
                # For Airflow either field will do, even one that begins with a star.
                days += [cron(month_days, months), cron("*", months, weekdays)]
        except (CronSimError, ValueError):
            return False
        starts |= {hour * HOUR + 60 * minute for hour in times.hours for minute in times.minutes}
    job.starts, job.days = tuple(sorted(starts)), on_any(days) if days else None
    return bool(starts)


def _add_delta(job: JobDefinition, table: Timetable, anchor: float) -> bool:
    """`anchor` is the time at which some run is due."""
    delta, (date, start) = table.delta, wall_clock(anchor, job)
    if delta == {"months": 1}:
        job.starts, job.days = (start,), cron(str(date.day))
        return True
    if isinstance(delta, dict) and delta.keys() <= _UNITS.keys():
        delta = sum(_UNITS[unit] * count for unit, count in delta.items())
    if not isinstance(delta, int | float) or delta < 60 or (DAY % delta and delta % DAY):
        return False
    step, days = int(delta), int(delta // DAY)
    job.starts = tuple(range(start % step, DAY, step))
    if days == 7:
        job.days = on_weekdays([date.isoweekday() % 7])
    elif days > 1:
        offsets = range(-(YEAR // days) * days, YEAR + days, days)
        job.days = Calendar(dates=tuple(date + dt.timedelta(offset) for offset in offsets))
    return True


def _add_events(job: JobDefinition, table: Timetable) -> bool:
    events = [wall_clock(event.timestamp(), job) for event in table.event_dates]
    dates, starts = {date for date, _ in events}, {start for _, start in events}
    job.days = Calendar(dates=tuple(sorted(dates)))
    job.starts = tuple(starts) if len(starts) == 1 else ()
    return bool(job.starts)


def add_habit(job: JobDefinition, moments: Sequence[float], *, is_certain: bool) -> bool:
    """Take the starts and days from when runs were made, and say whether they show any.

    Unless it `is_certain` that there will be more, they must come at steady times on most days.
    """
    if not moments:
        return False
    local = sorted(wall_clock(moment, job) for moment in moments)
    times = sorted(at for _, at in local)
    # Days are cut in the longest pause, so that runs around midnight stay together.
    pause, begins = max((later - at, at) for at, later in pairwise([*times, times[0] + DAY]))
    cut = (begins + pause // 2) % DAY
    by_day = grouped((date - dt.timedelta(at < cut), at + DAY * (at < cut)) for date, at in local)
    recent = list(by_day.values())[-_HABITUAL_DAYS:]
    count = median_high(map(len, recent))
    columns = list(zip(*(day for day in recent if len(day) == count), strict=True))
    usual = [median_high(column) for column in columns]
    shift, first = dt.timedelta(usual[0] // DAY), min(by_day)
    dates = (first + dt.timedelta(day) for day in range((max(by_day) - first).days + 1))
    outcomes = [(date + shift, date in by_day) for date in dates][-YEAR:]
    days = calendar_of(outcomes)
    is_steady = median(abs(at - usual[0]) for at in columns[0]) <= HOUR
    is_frequent = days is not None or 2 * sum(ran for _, ran in outcomes) > len(outcomes)
    if not is_certain and not (is_steady and is_frequent and len(by_day) >= _FEWEST_HABITUAL_DAYS):
        return False
    job.starts = tuple(sorted({at % DAY // 60 * 60 for at in usual}))
    job.days = days or job.days
    return True


def dues_after(job: JobDefinition, moment: float) -> Iterator[float]:
    """When the runs of the next year are due."""
    first, zone = wall_clock(moment, job)[0], parse_zone(job.zone or "UTC")
    for date in (first + dt.timedelta(offset) for offset in range(YEAR + 1)):
        midnight = dt.datetime.combine(date, dt.time(), zone)
        starts = job.starts if date in (job.days or EVERY_DAY) else ()
        dues = ((midnight + dt.timedelta(seconds=at)).timestamp() for at in starts)
        yield from (due for due in dues if due > moment)


def lifetime(job: JobDefinition, dag: Dag, owner: Dag | Task, runs: Sequence[DagRun]) -> Calendar:
    """The days between the `start_date` and the `end_date` of a DAG or of one of its tasks.

    Both bound the logical date, so under an interval timetable they act one run later. A start
    that has passed is left out: many DAGs move it forward whenever they are parsed.
    """
    now = max((run.due or run.began for run in runs), default=time.time())
    is_interval = "DataInterval" in dag.timetable.kind
    first, last = owner.start_date, owner.end_date
    bounds = {}
    if first is not None and now < first < now + 100 * YEAR * DAY:
        first = next(islice(dues_after(job, first - 1), is_interval, None), first)
        bounds["since"] = wall_clock(first, job)[0]
    if last is not None and 0 < last < now + 100 * YEAR * DAY:
        last = next(dues_after(job, last), last) if is_interval else last
        bounds["until"] = wall_clock(last - min(job.starts, default=0), job)[0]
    return Calendar.model_validate(bounds)
