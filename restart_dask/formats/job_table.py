"""A plain table of jobs and what they wait for. A job may have a row for each dependency."""

import math
import re
from collections.abc import Iterator, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

from restart_dask.formats import history_table
from restart_dask.formats.files import reporting
from restart_dask.formats.readers import head_of
from restart_dask.formats.source import Place, ReadContext, Source
from restart_dask.formats.tables.headers import JOB, RUNTIME, HeaderSearch, Layout, TextRow
from restart_dask.formats.tables.table import SourceTable, read_table
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.notes import Note
from restart_dask.model.overlay import Overlay

_DURATIONS = ("runtime", "max_run", "min_run")
_NUMBERS = ("priority", "cpus", "retries")
LAYOUT = Layout(
    "a table of jobs",
    {
        "job": (*JOB, "activity", "successor", "to"),
        "after": ("depends on", "dependencies", "dependency", "deps", "predecessors",
                  "predecessor", "upstream", "parents", "needs", "waits for", "from"),
        "before": ("successors", "downstream", "children"),
        "runtime": RUNTIME,
        "start": ("start time", "not before"),
        "days": ("calendar",),
        "start_by": (),
        "end_by": ("deadline", "due", "finish by", "sla"),
        "max_run": (),
        "min_run": (),
        "process": ("application", "group"),
        "host": ("machine", "pool"),
        "priority": (),
        "cpus": (),
        "external": (),
        "restartable": (),
        "retries": (),
        "command": (),
    },
    needs=(("job", "after"), ("job", "before")),
    amounts=_DURATIONS + _NUMBERS,
)  # fmt: skip

_WITHOUT_DEPENDENCIES = replace(LAYOUT, needs=(("job", "runtime"), ("job", "end_by")))
_PAST_RUNS = replace(history_table.LAYOUT, needs=history_table.LAYOUT.needs[:2])

_SLA = ("start_by", "end_by", "max_run", "min_run")
_NOTHING = frozenset({"", "-", "–", "—", "none", "n/a", "na", "null"})
_DAY_ZERO = re.compile(r"^(?:1899-12-3[01]|1900-01-0[01])[ T]")
"""What a spreadsheet puts before a time that has no date."""


def recognises(path: Path, context: ReadContext) -> bool:
    """Whether a table names dependencies. Of text, which may be huge, only the start is read."""
    head = head_of(path)
    if head.text.startswith("PK\x03"):
        try:
            return read_table(path, context, LAYOUT).layout is LAYOUT
        except InputError:
            return False
    lines = [] if head.is_json else head.text.splitlines()[:50]
    rows = [TextRow(number, re.split(r"[,;\t|]", line)) for number, line in enumerate(lines, 1)]
    named = {name: title for name, title in context.columns.items() if name in ("job", "after")}
    with reporting(path):
        return HeaderSearch([LAYOUT], named).find(rows) is not None


def read(path: str, context: ReadContext) -> Source:
    """A table of past runs may stand among the definitions too."""
    table = read_table(path, context, LAYOUT, _PAST_RUNS, _WITHOUT_DEPENDENCIES)
    return history_table.from_table(table) if table.layout is _PAST_RUNS else _from_table(table)


def _from_table(table: SourceTable) -> Source:
    names = table.strings("job")
    if not names:
        raise InputError("the table has no row below its header")
    first_row = {name: row for row, name in reversed(list(enumerate(names)))}
    for name in (name for name in first_row if not re.search(r"\w", name)):
        raise table.error(first_row[name], "job", "should name a job")
    jobs: dict[str, dict[str, Any]] = {name: {} for name in names}
    for column in list(LAYOUT.columns)[3:]:
        _add_column(table, column, names, jobs)
    places = {name: Place(table.file, int(table.lines[row])) for name, row in first_row.items()}
    _add_dependencies(table, names, jobs, places)
    try:
        overlay = Overlay.from_dict({"jobs": jobs})
    except InputError as error:
        error.line = places[str(error.keys[1])].line
        raise
    if unused := some_of(table.unused.values()):
        text = f"{table.file}: the columns {unused} are not read; see --column"
        table.notes.append(Note("skipped", text, table.file))
    return Source(overlay, notes=tuple(table.notes), places=places)


def _add_column(
    table: SourceTable, column: str, names: list[str], jobs: dict[str, dict[str, Any]]
) -> None:
    values: dict[int, Any]
    if column in LAYOUT.amounts:
        amounts = (table.durations if column in _DURATIONS else table.numbers)(column).tolist()
        values = {row: it for row, it in enumerate(amounts) if not math.isnan(it)}
    else:
        texts = enumerate(table.strings(column))
        values = {row: _DAY_ZERO.sub("", it) for row, it in texts if it.lower() not in _NOTHING}
    for row, value in values.items():
        keys = jobs[names[row]].setdefault("sla", {}) if column in _SLA else jobs[names[row]]
        if keys.setdefault(column, value) != value:
            raise table.error(row, column, f"differs from an earlier row of '{names[row]}'")


def _add_dependencies(
    table: SourceTable, names: list[str], jobs: dict[str, dict[str, Any]], places: dict[str, Place]
) -> None:
    # A table of nothing but dependencies has no row for a job that waits for nothing.
    is_edge_list = not any(jobs.values())
    for column in filter(table.__contains__, ("after", "before")):
        for row, cell in enumerate(table.strings(column)):
            if "|" in cell and cell not in jobs:
                raise table.error(row, column, "is ambiguous: write 'a, b' for both, or 'a or b'")
            for group in _groups(cell, jobs.keys()):
                for other in (name for name in group if name not in jobs):
                    if not is_edge_list and column == "before":
                        raise table.error(row, column, f"names '{other}', which has no row")
                    if is_edge_list:
                        jobs[other], places[other] = {}, places[names[row]]
                for waiter in group if column == "before" else [names[row]]:
                    awaited = [names[row]] if column == "before" else group
                    dependency = awaited[0] if len(awaited) == 1 else {"any": awaited}
                    jobs[waiter].setdefault("after", []).append(dependency)


def _groups(cell: str, known: Set[str]) -> Iterator[list[str]]:
    """The names in a cell. Each group is met by the first of its members."""
    for part in map(str.strip, [cell] if cell in known else re.split(r"[,;&\n]| (?i:and) ", cell)):
        if part in known:
            yield [part]
        elif part and all(word in known for word in part.split()):
            yield from ([word] for word in part.split())
        elif part.lower() not in _NOTHING:
            yield [name.strip() for name in re.split(r" (?i:or) ", part)]
