"""The date and time attributes of a job."""

import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from restart_dask.formats.autosys.attributes import TIMES
from restart_dask.formats.autosys.calendars import RunCalendar
from restart_dask.formats.autosys.jil import Statement, whole_number
from restart_dask.formats.estate.dates import WEEKDAYS, not_on, on_all, on_weekdays
from restart_dask.formats.estate.definitions import Deadline, JobDefinition
from restart_dask.formats.estate.times import DAY, HOUR, zone_named
from restart_dask.formats.import_log import ImportLog
from restart_dask.model.errors import InputError

_T = TypeVar("_T")
_ITEM = re.compile(r'[^\s,"]+')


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
    job.starts = _listed(jil, "start_times", _clock_time)
    minutes = sorted(set(_listed(jil, "start_mins", _minute)))
    job.starts += tuple(hour + 60 * minute for hour in range(0, DAY, HOUR) for minute in minutes)
    if not job.starts and (calendar := calendars.get(jil.get("run_calendar"))):
        is_prompted = not (job.parent or jil.get("condition"))
        job.starts = (calendar.time,) if calendar.time or is_prompted else ()
    job.start_by = _listed(jil, "must_start_times", _deadline)
    job.end_by = _listed(jil, "must_complete_times", _deadline)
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
    weekdays = [day for span in _listed(jil, "days_of_week", _weekdays) for day in span]
    limits = [on_weekdays(weekdays or range(7))]
    for key in ("run_calendar", "exclude_calendar"):
        if (name := jil.get(key)) in calendars:
            days = calendars[name].days
            limits.append(days if key == "run_calendar" else not_on(days))
        elif name:
            what = f"the calendar '{name}' is missing or has rules not modelled; it limits no day"
            job.unsupported(what, jil.at(key))
    job.days = on_all(limits)


def _listed(jil: Statement, key: str, parse: Callable[[str], _T]) -> tuple[_T, ...]:
    def items(text: str) -> tuple[_T, ...]:
        return tuple(map(parse, _ITEM.findall(text.lower()) or [text]))

    return jil.parsed(key, items) or ()


def _weekdays(text: str) -> list[int]:
    """Such as ``mo``, ``fr-mo`` or ``all``."""
    week = [name[:2] for name in WEEKDAYS]
    span = re.fullmatch(r"(\w\w)[a-z]*(?:-(\w\w)[a-z]*)?", "su-sa" if text == "all" else text)
    if not span or not {span[1], span[2] or span[1]} <= {*week}:
        raise InputError(f"'{text:.40}' is none of mo, tu, we, th, fr, sa, su and all")
    first, last = week.index(span[1]), week.index(span[2] or span[1])
    return [(first + later) % 7 for later in range((last - first) % 7 + 1)]


def _clock_time(text: str, hours: int = 24) -> int:
    match = re.fullmatch(r"([0-9]{1,2}):([0-5][0-9])(?::00)?", text)
    if not match or int(match[1]) >= hours:
        raise InputError(f"'{text:.40}' is not a time from 00:00 to {hours - 1}:59")
    return int(match[1]) * HOUR + int(match[2]) * 60


def _minute(text: str) -> int:
    if (minute := whole_number(text)) >= 60:
        raise InputError(f"{minute} is not a minute from 0 to 59")
    return minute


def _deadline(text: str) -> Deadline:
    if text.startswith("+"):
        return Deadline(60 * whole_number(text[1:]), on_clock=False)
    return Deadline(_clock_time(text, hours=72))


def _window(text: str) -> tuple[int, int]:
    """When it opens, and for how long."""
    opens, _, closes = text.partition("-")
    first, last = _clock_time(opens.strip()), _clock_time(closes.strip(), hours=25)
    return first, (last - first) % DAY or DAY
