"""The date and time attributes of a job."""

import re
from collections.abc import Mapping
from functools import lru_cache

from restart_dask.formats.autosys.attributes import TIMES
from restart_dask.formats.autosys.calendars import RunCalendar
from restart_dask.formats.autosys.jil import Statement, whole_number
from restart_dask.formats.estate.days import EVERY_DAY, WEEKDAYS, not_on, on_all, on_weekdays
from restart_dask.formats.estate.definitions import Deadline, JobDefinition
from restart_dask.formats.estate.times import DAY, HOUR, zone_named
from restart_dask.formats.import_log import ImportLog
from restart_dask.model.calendars import Calendar
from restart_dask.model.errors import InputError


def add_schedule(
    job: JobDefinition, jil: Statement, calendars: Mapping[str, RunCalendar], log: ImportLog
) -> None:
    written = [key for key in filter(TIMES.__contains__, jil.attributes) if jil.get(key)]
    if not jil.is_on("date_conditions"):
        if written:
            remark = "times and days without `date_conditions: 1` are ignored, as AutoSys does"
            job.assumed(remark, jil.at(written[0]))
        return
    for key in written:
        log.modelled(key)
    for one, other in (("start_times", "start_mins"), ("run_calendar", "days_of_week")):
        if one in written and other in written:
            what = f"AutoSys refuses `{other}` together with `{one}`; both are applied"
            job.unsupported(what, jil.at(other))
    _add_days(job, jil, calendars)
    job.starts = jil.parsed("start_times", _clock_times) or ()
    job.starts += jil.parsed("start_mins", _every_hour) or ()
    if not job.starts and (calendar := calendars.get(jil.get("run_calendar"))):
        is_prompted = not (job.parent or jil.get("condition"))
        job.starts = (calendar.time,) if calendar.time or is_prompted else ()
    job.start_by = jil.parsed("must_start_times", _deadlines) or ()
    job.end_by = jil.parsed("must_complete_times", _deadlines) or ()
    if window := jil.parsed("run_window", _window):
        _add_window(job, *window)
        how = "`run_window` holds a job back until it opens, but never makes it skip a night"
        job.approximated(how, jil.at("run_window"))
        job.unrunnable.append(f"run_window: {jil.get('run_window')}")
    if len(job.starts) > 1 and jil.get("condition") and not job.parent:
        how = "a start time that passes while the job waits for its condition is made up later"
        job.approximated(how, jil.at("condition"))
        job.unrunnable.append("several start times beside a condition")
    job.zone = jil.parsed("timezone", zone_named)
    if job.zone is None and (zone := jil.get("timezone")):
        what = f"the time zone '{zone}' is unknown, so the batch's is used"
        job.unsupported(what, jil.at("timezone"))


def _add_window(job: JobDefinition, opens: int, length: int) -> None:
    within = tuple(start for start in job.starts if (start - opens) % DAY <= length)
    if not within:
        job.starts, job.window = (opens,), 0 if job.starts else length
    elif len(job.start_by) < 2 and len(job.end_by) < 2:
        job.starts = within


def _add_days(job: JobDefinition, jil: Statement, calendars: Mapping[str, RunCalendar]) -> None:
    limits = [jil.parsed("days_of_week", _weekdays) or EVERY_DAY]
    for key in ("run_calendar", "exclude_calendar"):
        if (name := jil.get(key)) in calendars:
            days = calendars[name].days
            limits.append(days if key == "run_calendar" else not_on(days))
        elif name:
            what = f"the calendar '{name}' is missing or has rules not modelled; it limits no day"
            job.unsupported(what, jil.at(key))
    job.days = on_all(limits)


def _items(text: str) -> list[str]:
    return re.findall(r'[^\s,"]+', text.lower())


@lru_cache(maxsize=256)
def _weekdays(text: str) -> Calendar:
    """Such as ``mo,tu``, ``fr-mo`` or ``all``."""
    week, numbers = [name[:2] for name in WEEKDAYS], list[int]()
    for item in _items(text) or [text]:
        span = re.fullmatch(r"(\w\w)[a-z]*(?:-(\w\w)[a-z]*)?", "su-sa" if item == "all" else item)
        if not span or not {span[1], span[2] or span[1]} <= {*week}:
            raise InputError(f"'{item:.40}' is none of mo, tu, we, th, fr, sa, su and all")
        first, last = week.index(span[1]), week.index(span[2] or span[1])
        numbers += [(first + later) % 7 for later in range((last - first) % 7 + 1)]
    return on_weekdays(numbers)


def _clock_time(text: str, hours: int = 24) -> int:
    match = re.fullmatch(r"([0-9]{1,2}):([0-5][0-9])(?::00)?", text)
    if not match or int(match[1]) >= hours:
        raise InputError(f"'{text:.40}' is not a time from 00:00 to {hours - 1}:59")
    return int(match[1]) * HOUR + int(match[2]) * 60


def _clock_times(text: str) -> tuple[int, ...]:
    return tuple(map(_clock_time, _items(text)))


def _every_hour(text: str) -> tuple[int, ...]:
    minutes = set(map(whole_number, _items(text)))
    if max(minutes, default=0) >= 60:
        raise InputError(f"{max(minutes)} is not a minute from 0 to 59")
    return tuple(hour + 60 * minute for hour in range(0, DAY, HOUR) for minute in sorted(minutes))


def _deadlines(text: str) -> tuple[Deadline, ...]:
    return tuple(
        Deadline(60 * whole_number(item[1:]), on_clock=False)
        if item.startswith("+")
        else Deadline(_clock_time(item, hours=72))
        for item in _items(text)
    )


def _window(text: str) -> tuple[int, int]:
    """When it opens, and for how long."""
    opens, _, closes = text.partition("-")
    first, last = _clock_time(opens.strip()), _clock_time(closes.strip(), hours=25)
    return first, (last - first) % DAY or DAY
