"""History as a table, with one row for each try."""

import csv
import io
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats.files import write_text
from restart_dask.formats.source import Known, Source
from restart_dask.formats.tables import (
    JOB,
    NOT_RUN,
    RUNTIME,
    STATUS,
    UNSTATED,
    Layout,
    Table,
    read_table,
)
from restart_dask.formats.tables.table import FORMULA
from restart_dask.formats.tables.times import DAY, Stamps
from restart_dask.model.clock import parse_opening
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import History, Status
from restart_dask.model.notes import Note
from restart_dask.model.units import LONGEST_DURATION

LAYOUT = Layout(
    "history",
    {
        "job": JOB,
        "start": ("start time", "started", "started at", "start date", "begin", "start utc"),
        "end": ("end time", "ended", "ended at", "end date", "end utc", "finish", "finish time",
                "finished", "finished at", "completed at"),
        "date": ("batch date", "business date", "order date", "odate", "run date", "night"),
        "runtime": RUNTIME,
        "status": STATUS,
        "try": ("try number", "attempt", "ntry"),
        "workload": (),
        "cpus": ("cores",),
        "host": ("hostname", "machine"),
    },
    needs=(("job", "start", "end"), ("job", "date", "runtime"), ("job", "start", "runtime")),
)  # fmt: skip

_ROUNDING = 1.0
"""Seconds by which a recorded run time may differ from the time between start and end."""


def read(path: str | Path, known: Known) -> Source:
    return from_table(read_table(path, known, LAYOUT))


def from_table(table: Table) -> Source:
    (job_names, job), (host_names, host) = table.texts("job"), table.texts("host")
    date, stated, status = table.dates("date"), table.durations("runtime"), table.statuses("status")
    start, end, notes = _times(table, date, stated, job)
    span = np.round(end - start, 6)
    disagree = np.abs(span - stated) > _ROUNDING
    runtime = np.where(disagree | np.isnan(stated), span, stated)
    unended = np.isnan(runtime) & ~np.isnan(start)
    status = np.where(status == UNSTATED, np.where(unended, Status.RUNNING, Status.SUCCESS), status)
    history = History(
        job_names,
        host_names,
        job,
        np.where(np.isnan(start), end - runtime, start),
        np.where(status == Status.RUNNING, np.nan, np.where(np.isnan(end), start + runtime, end)),
        status.astype(np.int8),
        date,
        runtime,
        _try_numbers(table),
        _amounts(table, "workload"),
        _amounts(table, "cpus"),
        host,
        ("",),
        np.zeros(len(job), np.int32),
        np.zeros(len(job), np.int32),
    )
    # Schedulers record a job that is cancelled while it waits as ending before it starts.
    not_run = (status == NOT_RUN) | ((status == Status.KILLED) & (runtime < 0))
    untimed = ~not_run & np.isnan(runtime) & (status == Status.SUCCESS)
    untimed |= ~not_run & np.isnan(runtime) & np.isnan(start) & np.isnat(date)
    kept = ~(not_run | untimed)
    _check(table, history, kept, from_span=disagree | np.isnan(stated))
    notes += (
        *table.note("skipped", not_run, "for a job that did not run"),
        *table.note("skipped", untimed, "without a run time"),
        *table.note(
            "assumed",
            disagree & kept,
            f"timed by start and end, which disagree with '{table.header('runtime')}'",
        ),
    )
    history = history if kept.all() else history.select(kept)
    return Source(history=history, notes=(*table.notes, *notes), name=table.file)


def _check(table: Table, history: History, kept: Flags, *, from_span: Flags) -> None:
    nameless = np.array([not name for name in history.job_names], np.bool_)[history.job]
    table.refuse(kept & nameless, "job", "should name a job")
    negative = kept & (history.runtime < 0)
    table.refuse(negative & from_span, "end", "is before the start")
    table.refuse(negative, "runtime", "is negative")
    table.refuse(kept & (history.runtime > LONGEST_DURATION), "runtime", "is too long for a run")
    undated = kept & np.isnat(history.date) & np.isnan(history.start)
    table.refuse(undated, "date" if "date" in table else "start", "leaves this run without a date")


def _try_numbers(table: Table) -> Indices:
    number = np.nan_to_num(table.numbers("try"))
    table.refuse(
        (number < 0) | (number > 1e6) | (number != np.floor(number)), "try", "is no try number"
    )
    return number.astype(np.int32)


def _amounts(table: Table, name: str) -> Floats:
    amounts = table.numbers(name)
    table.refuse((amounts < 0) | np.isinf(amounts), name, "must be finite and not negative")
    return amounts


def _times(
    table: Table, date: NDArray[np.datetime64], stated: Floats, job: Indices
) -> tuple[Floats, Floats, tuple[Note, ...]]:
    """When each try started and ended."""
    start, end = table.stamps("start"), table.stamps("end")
    if np.isnan(end.clock).all() and np.isnan(start.clock).all():
        table.refuse(~np.isnan(end.midnight), "end", "has no time of day")
    start = _on_batch_day(table, start, date)
    table.refuse(_only_clock(end) & np.isnan(start.midnight), "end", "has no date")
    next_day = DAY * (end.clock < start.clock)
    end = end._replace(midnight=np.where(_only_clock(end), start.midnight + next_day, end.midnight))
    starts, ends = ([each.instants(table.zone, fold) for fold in (0, 1)] for each in (start, end))
    twice = (starts[1] > starts[0]) | (ends[1] > ends[0])
    for row in np.flatnonzero(twice & ~np.isnan(ends[0] - starts[0])).tolist():
        # Of the readings of a time that occurs twice, take the one nearest the usual run time.
        usual = stated[row] if stated[row] >= 0 else _usual(ends[0], starts[0], job, twice, row)
        readings = product((each[row] for each in starts), (each[row] for each in ends))
        starts[0][row], ends[0][row] = min(
            readings, key=lambda times: (times[1] < times[0], abs(times[1] - times[0] - usual))
        )
    what = "in the hour that occurs twice, read so as to give the likeliest run time"
    return starts[0], ends[0], table.note("assumed", twice, what)


def _usual(end: Floats, start: Floats, job: Indices, doubtful: Flags, row: int) -> float:
    rows = np.flatnonzero(job == job[row])
    spans = (end[rows] - start[rows])[~doubtful[rows]]
    return float(np.median(spans[spans >= 0])) if (spans >= 0).any() else 0.0


def _only_clock(stamps: Stamps) -> Flags:
    return np.isnan(stamps.midnight) & ~np.isnan(stamps.clock)


def _on_batch_day(table: Table, start: Stamps, date: NDArray[np.datetime64]) -> Stamps:
    """A bare time of day is its first occurrence once the row's batch day opens."""
    bare = _only_clock(start)
    if not bare.any():
        return start
    table.refuse(bare & np.isnat(date), "start", "has no date")
    if table.known.opens is None:
        complaint = "has no date, so it needs to know when the batch day begins: pass --opens"
        raise table.error(int(bare.argmax()), "start", complaint)
    opens = parse_opening(table.known.opens)
    days = date.astype(np.int64) + (start.clock < 3600 * opens.hour + 60 * opens.minute)
    return start._replace(midnight=np.where(bare, days * float(DAY), start.midnight))


def is_our_header(line: str) -> bool:
    """Whether `write` could have written it."""
    titles = line.split(",")
    order = ("job", "date", "start", "end", "runtime", "status", "try", "workload", "cpus", "host")
    return {"runtime", "status"} <= {*titles} and titles == [it for it in order if it in titles]


def write(path: Path, history: History) -> None:
    write_text(path, to_csv(history))


def to_csv(history: History) -> str:
    """Text that `read` reads back the same. Times are in UTC, and empty columns are left out."""
    columns = {
        "job": _texts(history.job_names, history.job),
        "date": _dated(history.date),
        "start": _instants(history.start),
        "end": _instants(history.end),
        "runtime": _figures(np.round(history.runtime, 9)),
        "status": _texts(tuple(status.name.lower() for status in Status), history.status),
        "try": _figures(np.where(history.number > 0, history.number, np.nan)),
        "workload": _figures(history.workload),
        "cpus": _figures(history.cpus),
        "host": _texts(history.host_names, history.host),
    }
    always = ("job", "runtime", "start" if not any(columns["date"]) else "date")
    columns = {name: cells for name, cells in columns.items() if name in always or any(cells)}
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*columns.values(), strict=True))
    return text.getvalue()


def _texts(names: tuple[str, ...], codes: Indices | NDArray[np.int8]) -> list[str]:
    safe = ["'" + name if FORMULA.match(name) else name for name in names]
    return [safe[code] for code in codes.tolist()]


def _dated(moments: NDArray[np.datetime64]) -> list[str]:
    spelt = np.datetime_as_string(moments, timezone="UTC").tolist()
    return ["" if text == "NaT" else text for text in spelt]


def _instants(seconds: Floats) -> list[str]:
    if (seconds % 1 > 0).any():
        return _dated(np.round(seconds * 1e6).astype("datetime64[us]"))
    return _dated(seconds.astype("datetime64[s]"))


def _figures(values: Floats) -> list[str]:
    return [repr(value).removesuffix(".0").replace("nan", "") for value in values.tolist()]
