"""History as a table, with one row for each try."""

import csv
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats.files import write_text
from restart_dask.formats.source import ReadContext, Source
from restart_dask.formats.tables import headers, tries
from restart_dask.formats.tables.cells import Categorical
from restart_dask.formats.tables.headers import Layout, is_titled, quoted
from restart_dask.formats.tables.statuses import UNSTATED
from restart_dask.formats.tables.table import FORMULA, SourceTable, read_table
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.grouping import grouped
from restart_dask.model.history import History, Status

LAYOUT = Layout(
    "history",
    {
        "job": headers.JOB,
        "date": ("batch date", "business date", "order date", "odate", "run date", "night"),
        "start": (*headers.START, "startime"),
        "end": headers.END,
        "runtime": headers.RUNTIME,
        "status": headers.STATUS,
        "try": headers.TRY,
        "workload": (),
        "cpus": ("cores",),
        "host": ("hostname", "machine", "run machine"),
        "run": (),
        "instance": (),
        "retries_left": (),
    },
    needs=(("job", "start", "end"), ("job", "date", "runtime"), ("job", "start", "runtime")),
    amounts=("date", "start", "end", "runtime", "try", "workload", "cpus", "instance"),
)

_ROUNDING = 1.0
"""Seconds by which a recorded run time may differ from the time between start and end."""
_KINDS = (
    *("dag", "dag id", "folder", "folder name", "pipeline", "workflow", "workflow name"),
    *("environment", "env", "metric", "metric name", "step", "step id", "step name", "endpoint"),
)
"""Rows of one name that differ in such a column are not runs of one job."""
_AUTOSYS_STATUSES = dict.fromkeys(map(str, range(20)), "skipped")
_AUTOSYS_STATUSES |= {"4": "success", "5": "failed", "6": "killed"}


def read(path: str | Path, context: ReadContext) -> Source:
    return from_table(read_table(path, context, LAYOUT))


def from_table(table: SourceTable) -> Source:
    # Only in a copy of `ujo_job_runs` is a numbered status known to be one of AutoSys.
    has_run_num = any(is_titled(title, "run num") for title in table.unused.values())
    if has_run_num and "try" in table and table.header("status").casefold() == "status":
        table.context = replace(table.context, statuses=_AUTOSYS_STATUSES | table.context.statuses)
    status = tries.tried(table)
    job_names, job = _jobs(table)
    date = _dates(table)
    start, end, runtime, from_span, disagree = _times(table, date, job)
    unended = np.isnan(runtime) & ~np.isnan(start)
    status[(status == UNSTATED) & unended] = Status.RUNNING
    status[status == UNSTATED] = Status.SUCCESS
    tries.mark_cut_offs(table, runtime, status, job)
    if np.isnan(start).any() or np.isnan(end).any():
        start = np.where(np.isnan(start), end - runtime, start)
        end = np.where(np.isnan(end), start + runtime, end)
    if (running := status == Status.RUNNING).any():
        end = np.where(running, np.nan, end)
    (host_names, host), (run_names, run) = table.texts("host"), table.texts("run")
    history = History(
        job_names,
        host_names,
        job,
        start,
        end,
        status,
        date,
        runtime,
        _counts(table, "try", 0),
        _amounts(table, "workload"),
        _amounts(table, "cpus"),
        host,
        run_names,
        run,
        _counts(table, "instance", 0),
        _counts(table, "retries_left", -1),
    )
    is_undated = np.isnat(date) & np.isnan(start)
    # Schedulers record a job that is cancelled while it waits as ending before it starts.
    not_run = (status == Status.KILLED) & (runtime < 0)
    not_run |= (status == Status.SKIPPED) & is_undated
    untimed = ~not_run & np.isnan(runtime) & ((status == Status.SUCCESS) | is_undated)
    kept = ~(not_run | untimed)
    _check(table, history, kept, from_span=from_span)
    disagreement = f"timed by start and end, which disagree with '{table.header('runtime')}'"
    table.note("skipped", not_run, "for a job that did not run")
    table.note("skipped", untimed, "without a run time")
    table.note("assumed", disagree & kept, disagreement)
    history = history if kept.all() else history.select(kept)
    return Source(history=history, notes=tuple(table.notes), name=table.file)


def _dates(table: SourceTable) -> NDArray[np.datetime64]:
    """Control-M writes its order dates as YYMMDD."""
    is_compact = is_titled(table.header("date"), "order date", "odate") and table.is_numeric("date")
    return table.dates("date", "ymd" if is_compact else None)


def _times(
    table: SourceTable, date: NDArray[np.datetime64], job: Indices
) -> tuple[Floats, Floats, Floats, Flags, Flags]:
    """Starts, ends and run times; where the first two gave the third, and overruled its column."""
    stated = tries.stated_runtimes(table)
    start, end = tries.times(table, date, stated, job)
    runtime = np.round(end - start, 6)
    disagree = np.abs(runtime - stated) > _ROUNDING
    from_span = disagree | np.isnan(stated)
    np.copyto(runtime, stated, where=~from_span)
    return start, end, runtime, from_span, disagree


def _jobs(table: SourceTable) -> Categorical:
    """Each row's job: ``dag.task`` or ``FOLDER/JOB`` where the batch has that name."""
    jobs = table.texts("job")
    for at, title in table.unused.items():
        if is_titled(title, *_KINDS):
            jobs = _qualified(table, jobs, at, may_pool=at in table.filtered_by)
    return jobs


def _qualified(table: SourceTable, jobs: Categorical, at: int, *, may_pool: bool) -> Categorical:
    (pairs, codes), known = jobs.paired(table.column(at)), table.context.jobs
    spellings = ((f"{kind}.{job}", f"{kind}/{job}", job) for job, kind in pairs)
    names = [next(filter(known.__contains__, each), each[-1]) for each in spellings]
    kinds_of = grouped(zip(names, (kind for _, kind in pairs), strict=True))
    for name, own in kinds_of.items():
        if len(own) > 1 and not may_pool and (name in known or not known):
            title = table.cells.header.titles[at]
            raise InputError(
                f"the rows of '{name}' differ in {quoted(title)} ({some_of(map(quoted, own), 3)}): "
                f"choose with --where '{title}={own[0]}', once for each that is this job",
                file=table.file,
            )
    return Categorical.of(names, codes)


def _check(table: SourceTable, history: History, kept: Flags, *, from_span: Flags) -> None:
    nameless = np.array([not name for name in history.job_names], np.bool_)[history.job]
    table.refuse(kept & nameless, "job", "should name a job")
    tries.check_runtimes(table, history.runtime, kept, from_span)
    undated = kept & np.isnat(history.date) & np.isnan(history.start)
    table.refuse(undated, "date" if "date" in table else "start", "leaves this run without a date")


def _counts(table: SourceTable, name: str, unstated: int) -> Indices:
    # Elsewhere than in our own files, an instance may be a machine.
    is_text = name == "instance" and not "".join(table.texts(name).values).isdecimal()
    if name not in table or is_text:
        return np.array(unstated, np.int32)
    counts = table.numbers(name)
    is_wrong = (counts < 0) | (counts > 1e6) | (counts > np.floor(counts))
    table.refuse(is_wrong, name, f"is no {name} number")
    return np.where(np.isnan(counts), unstated, counts).astype(np.int32)


def _amounts(table: SourceTable, name: str) -> Floats:
    amounts = table.numbers(name)
    table.refuse((amounts < 0) | np.isinf(amounts), name, "must be finite and not negative")
    return amounts


def is_our_header(line: str) -> bool:
    """Whether `write` could have written it."""
    titles = line.split(",")
    in_order = [name for name in LAYOUT.columns if name in titles]
    return "runtime" in titles and "status" in titles and titles == in_order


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
        "run": _texts(history.run_names, history.run),
        "instance": _figures(np.where(history.instance > 0, history.instance, np.nan)),
        "retries_left": _figures(np.where(history.retries_left >= 0, history.retries_left, np.nan)),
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
    if np.isnan(values).all():
        return [""] * len(values)
    return [repr(value).removesuffix(".0").replace("nan", "") for value in values.tolist()]
