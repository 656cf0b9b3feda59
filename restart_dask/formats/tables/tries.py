"""What samples and histories share: run times, how tries ended, and when they ran."""

import re
from itertools import product

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats.tables.headers import is_titled, unit_in
from restart_dask.formats.tables.numbers import as_hhmmss
from restart_dask.formats.tables.statuses import (
    NOT_RUN,
    Statuses,
    heaped_at_the_top,
    heaped_failures,
)
from restart_dask.formats.tables.table import SourceTable
from restart_dask.formats.tables.times import DAY, Timestamps
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import Status
from restart_dask.model.units import LONGEST_DURATION, SECONDS_IN

_SLOW_REQUEST = 5.0
"""Seconds. A median latency above this is more likely a number of milliseconds."""
_IN_MILLISECONDS = re.compile(r"1[3-9]\d{11}(\d{3}){0,2}")
"""Or finer: a timestamp, counted from 1970."""
_WITH_MILLISECONDS = re.compile(r".*\d\d:\d\d:\d\d[.,]\d{3}(\D.*)?")
_DAY_FRACTION_ERROR = 0.05
"""Seconds that six decimals lose. Four other numbers are all as near once in 10,000 times."""
_HHMMSS_BY_CHANCE = 12
"""So many different run times in seconds all read as HHMMSS less than once in 400 times."""


def tried(table: SourceTable) -> Statuses:
    """Drop the rows of jobs that did not run, and return how the others ended."""
    status = table.statuses()
    table.drop(status == NOT_RUN, "for a job that did not run")
    return np.compress(status != NOT_RUN, status)


def stated_runtimes(table: SourceTable) -> Floats:
    """The run times in seconds. Where a wrong unit would go unnoticed, it is asked for."""
    runtime, title = table.durations("runtime"), table.header("runtime")
    if "runtime" not in table or "end" in table or table.context.unit or unit_in(title):
        return runtime
    column = table.cells.header.positions["runtime"]
    is_bare = ~np.isnan(table.cells.floats(f"TRY_CAST(c{column} AS DOUBLE)"))
    for at in (at for at, own in table.unused.items() if is_titled(own, "unit", "time unit")):
        units, codes = table.column(at)
        seconds = np.array([SECONDS_IN.get(unit.casefold(), 0) for unit in units])
        if seconds.all():
            return np.where(is_bare, runtime * seconds[codes], runtime)
    if is_bare.any() and (doubt := _doubt(table, runtime[is_bare & np.isfinite(runtime)])):
        table.refuse(is_bare, "runtime", f"could be {doubt}, or --unit s for seconds")
    return runtime


def _doubt(table: SourceTable, numbers: Floats) -> str:
    """Why bare numbers may not be seconds."""
    title = table.header("runtime")
    # A spreadsheet's durations are whole seconds once they are multiplied by a day.
    is_long = np.abs(numbers * 1e5 - np.round(numbers * 1e5)) > 0.01
    misses = np.abs(numbers * DAY - np.round(numbers * DAY))
    distinct = np.unique(np.round(numbers[is_long] * DAY))
    if (misses < _DAY_FRACTION_ERROR).all() and len(distinct) > 3:
        return "a fraction of a day, as spreadsheets keep durations: pass --unit d"
    if title.casefold() == "runtime" or not len(numbers):
        return ""
    is_whole = bool((numbers % 1 == 0).all())
    if is_whole and np.isfinite(as_hhmmss(numbers)).all() and numbers.max() >= 100:
        is_usual = is_titled(title, "run duration")
        is_usual |= is_titled(title, "run time") and numbers.max() >= 10_000
        if is_usual or len(np.unique(numbers[numbers % 100 > 0] // 100)) >= _HHMMSS_BY_CHANCE:
            return "HHMMSS, as in SQL Server Agent: pass --unit hhmmss"
    is_latency = is_titled(title, "latency", "latencies", "response time")
    is_request = is_latency or "200" in table.texts("status").values
    # Tools that stamp their rows in milliseconds count durations in them too.
    first_row = [table.cells.text(0, table.cells.as_text(at)) for at in table.cells.types]
    is_stamped = any(map(_IN_MILLISECONDS.fullmatch, first_row))
    is_stamped |= table.layout.is_sample and any(map(_WITH_MILLISECONDS.fullmatch, first_row))
    median = np.median(numbers)
    is_doubtful = is_whole and (is_stamped or is_latency or median > DAY)
    is_doubtful |= is_request and median > _SLOW_REQUEST
    return "milliseconds: pass --unit ms (or us, or ns)" if is_doubtful else ""


def check_runtimes(table: SourceTable, runtime: Floats, kept: Flags, spans: Flags | bool) -> None:
    """`spans` are the rows whose run time is that from their start to their end."""
    table.refuse(kept & (runtime < 0) & spans, "end", "is before the start")
    table.refuse(kept & (runtime < 0), "runtime", "is negative")
    column = "runtime" if "runtime" in table else "end"
    table.refuse(kept & (runtime > LONGEST_DURATION), column, "is too long for a run")


def mark_time_limits(table: SourceTable, runtime: Floats, status: Statuses, job: Indices) -> None:
    """Where nothing says how tries ended, a heap at the longest duration is a time limit."""
    order = job.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(job[order])) + 1):
        status[rows[heaped_at_the_top(runtime[rows])]] = Status.KILLED
    what = "heaped at the longest duration, and so taken as cut off by a time limit"
    table.note("assumed", status == Status.KILLED, f"{what}; if not, pass --status =success")


def mark_cut_offs(table: SourceTable, runtime: Floats, status: Statuses, job: Indices) -> None:
    """Failures that are heaped at one duration count as killed, unless the user has named them."""
    if "failed" not in table.context.statuses.values():
        status[heaped := heaped_failures(runtime, status, job)] = Status.KILLED
        what = "failed at one duration, and so taken as cut off by a time limit"
        table.note("assumed", heaped, what)


def times(
    table: SourceTable, date: NDArray[np.datetime64], stated: Floats, job: Indices
) -> tuple[Floats, Floats]:
    """When each try started and ended."""
    start, end = table.stamps("start"), table.stamps("end")
    if all((each.lacks_clock | np.isnan(each.wall)).all() for each in (start, end)):
        table.refuse(~np.isnan(end.wall), "end", "has no time of day")
    start = _on_batch_day(table, start, date)
    if end.lacks_date.any():
        end = end.on((start.wall // DAY + (end.wall < start.wall % DAY)) * DAY)
        table.refuse(end.lacks_date, "end", "has no date")
    zone = table.context.clock.zone
    began, ended = start.instants(zone), end.instants(zone)
    if zone.key == "UTC" or not (np.isnan(start.offset) | np.isnan(end.offset)).any():
        return began, ended
    began_later, ended_later = start.instants(zone, 1), end.instants(zone, 1)
    twice = (began_later > began) | (ended_later > ended)
    spans = np.where(twice, np.nan, ended - began)
    for row in np.flatnonzero(twice & ~np.isnan(ended - began)).tolist():
        # Of the readings of a time that occurs twice, take the one nearest the usual run time.
        usual = stated[row] if stated[row] >= 0 else _median(spans[job == job[row]])
        readings = product((began[row], began_later[row]), (ended[row], ended_later[row]))
        began[row], ended[row] = min(
            readings, key=lambda it: (it[1] < it[0], abs(it[1] - it[0] - usual))
        )
    what = "in the hour that occurs twice, read so as to give the likeliest run time"
    table.note("assumed", twice, what)
    return began, ended


def _median(spans: Floats) -> float:
    return float(np.median(spans[spans >= 0])) if (spans >= 0).any() else 0.0


def _on_batch_day(
    table: SourceTable, start: Timestamps, date: NDArray[np.datetime64]
) -> Timestamps:
    """A bare time of day is its first occurrence once the row's batch day opens."""
    if not start.lacks_date.any():
        return start
    if table.layout.is_sample:
        return start.on(np.zeros(len(table)))
    table.refuse(start.lacks_date & np.isnat(date), "start", "has no date")
    if (opens := table.context.clock.opens) is None:
        complaint = "has no date, so it needs to know when the batch day begins: pass --opens"
        raise table.error(int(start.lacks_date.argmax()), "start", complaint)
    days = date.astype(np.int64) + (start.wall < 3600 * opens.hour + 60 * opens.minute)
    return start.on(days.astype(np.float64) * DAY)
