"""The date and time attributes of a job."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TypeVar

from restart_dask.formats.autosys.attributes import TIMES
from restart_dask.formats.autosys.calendars import RunCalendar
from restart_dask.formats.autosys.jil import Statement
from restart_dask.formats.estate.days import EVERY_DAY, WEEKDAYS, not_on, on_all, on_weekdays
from restart_dask.formats.estate.entry import Due, Entry, Estate
from restart_dask.formats.estate.times import DAY, HOUR, zone_named
from restart_dask.model.calendars import Calendar
from restart_dask.model.errors import InputError

_T = TypeVar("_T")


def is_on(job: Statement, key: str) -> bool:
    return parsed(job, key, _switch) or False


def parsed(job: Statement, key: str, parse: Callable[[str], _T]) -> _T | None:
    """An attribute's value; None where it is missing or empty."""
    if key not in job.attributes or not (text := job.get(key)):
        return None
    try:
        return parse(text)
    except InputError as error:
        raise job.attributes[key].error(f"`{key}` of '{job.name}': {error.cause}") from None


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise InputError(f"'{text:.40}' is not a whole number")
    return int(text)


def minutes(text: str) -> float:
    """In seconds."""
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", text):
        raise InputError(f"'{text:.40}' is not a number of minutes")
    return 60 * float(text)


def add_schedule(
    entry: Entry, job: Statement, calendars: Mapping[str, RunCalendar], estate: Estate
) -> None:
    log = estate.log
    written = [key for key in job.attributes if key in TIMES and job.get(key)]
    if not is_on(job, "date_conditions"):
        if written:
            remark = "times and days without `date_conditions: 1` are ignored, as AutoSys does"
            log.assumed(remark, job.attributes[written[0]].place, job.name)
        return
    for key in written:
        log.modelled(key)
    for one, other in (("start_times", "start_mins"), ("run_calendar", "days_of_week")):
        if one in written and other in written:
            what = f"AutoSys refuses `{other}` together with `{one}`; both are applied"
            estate.unsupported(what, entry, job.attributes[other].place)
    entry.days = _days(entry, job, calendars, estate)
    entry.starts = (parsed(job, "start_times", _clock_times) or ()) + (
        parsed(job, "start_mins", _every_hour) or ()
    )
    if not entry.starts and (calendar := calendars.get(job.get("run_calendar"))):
        is_prompted = not (entry.parent or job.get("condition"))
        entry.starts = (calendar.time,) if calendar.time or is_prompted else ()
    entry.start_by = parsed(job, "must_start_times", _deadlines) or ()
    entry.end_by = parsed(job, "must_complete_times", _deadlines) or ()
    if window := parsed(job, "run_window", _window):
        _add_window(entry, *window)
        how = "`run_window` holds a job back until it opens, but never makes it skip a night"
        log.approximated(how, job.attributes["run_window"].place, job.name)
        entry.unsupported.append(f"run_window: {job.get('run_window')}")
    if len(entry.starts) > 1 and job.get("condition") and not entry.parent:
        how = "a start time that passes while the job waits for its condition is made up later"
        log.approximated(how, job.attributes["condition"].place, job.name)
        entry.unsupported.append("several start times beside a condition")
    if zone := job.get("timezone"):
        entry.zone = zone_named(zone)
        if entry.zone is None:
            what = f"the time zone '{zone}' is unknown, so the batch's is used"
            estate.unsupported(what, entry, job.attributes["timezone"].place)


def _add_window(entry: Entry, opens: int, length: int) -> None:
    within = tuple(start for start in entry.starts if (start - opens) % DAY <= length)
    if not within:
        entry.starts, entry.window = (opens,), 0 if entry.starts else length
    elif len(entry.start_by) < 2 and len(entry.end_by) < 2:
        entry.starts = within


def _days(
    entry: Entry, job: Statement, calendars: Mapping[str, RunCalendar], estate: Estate
) -> Calendar:
    limits = [parsed(job, "days_of_week", _weekdays) or EVERY_DAY]
    for key in ("run_calendar", "exclude_calendar"):
        if (name := job.get(key)) in calendars:
            days = calendars[name].days
            limits.append(days if key == "run_calendar" else not_on(days))
        elif name:
            what = f"the calendar '{name}' is missing or has rules not modelled; it limits no day"
            estate.unsupported(what, entry, job.attributes[key].place)
    return on_all(limits)


def _items(text: str) -> list[str]:
    return re.findall(r'[^\s,"]+', text.lower())


def _switch(text: str) -> bool:
    if text.lower() not in ("1", "y", "yes", "true", "0", "n", "no", "false"):
        raise InputError(f"'{text:.40}' is neither 1 nor 0")
    return text.lower()[0] in "1yt"


@lru_cache(maxsize=256)
def _weekdays(text: str) -> Calendar:
    numbers = {name[:2]: [number] for number, name in enumerate(WEEKDAYS)}
    numbers["al"] = list(range(len(WEEKDAYS)))
    days = _items(re.sub(r"([a-z]+)-([a-z]+)", _day_range, text.lower()))
    for day in days or [text]:
        if day[:2] not in numbers or not day.isalpha():
            raise InputError(f"'{day:.40}' is none of mo, tu, we, th, fr, sa, su and all")
    return on_weekdays(number for day in days for number in numbers[day[:2]])


def _day_range(match: re.Match[str]) -> str:
    """``fr-mo`` as ``fr,sa,su,mo``."""
    week, first, last = [name[:2] for name in WEEKDAYS] * 2, match[1][:2], match[2][:2]
    if first not in week or last not in week:
        return match[0]
    return ",".join(week[(at := week.index(first)) : week.index(last, at) + 1])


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


def _deadlines(text: str) -> tuple[Due, ...]:
    return tuple(
        Due(60 * whole_number(item[1:]), on_clock=False)
        if item.startswith("+")
        else Due(_clock_time(item, hours=72))
        for item in _items(text)
    )


def _window(text: str) -> tuple[int, int]:
    """When it opens, and for how long."""
    opens, _, closes = text.partition("-")
    first, last = _clock_time(opens.strip()), _clock_time(closes.strip(), hours=25)
    return first, (last - first) % DAY or DAY
