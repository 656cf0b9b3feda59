"""A table with typed columns, whose errors name file, line and value."""

import io
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats.files import reporting
from restart_dask.formats.source import Known
from restart_dask.formats.tables import parquet, workbooks
from restart_dask.formats.tables.cells import CellError, Cells, Coded
from restart_dask.formats.tables.delimited import read_delimited, too_many_cells
from restart_dask.formats.tables.headers import Layout, check_names, quoted, unit_in
from restart_dask.formats.tables.numbers import read_durations, read_numbers
from restart_dask.formats.tables.statuses import read_statuses
from restart_dask.formats.tables.times import DAY, Stamps, read_stamps
from restart_dask.model.clock import parse_zone
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.notes import Note, NoteKind
from restart_dask.model.units import SECONDS_IN

if TYPE_CHECKING:
    import pandas as pd

LARGEST_TABLE = 2 * 2**30
"""Bytes: some thirty million rows of history."""

FORMULA = re.compile(r"'*[-=+@\t\r]")
"""Text that starts so is written after an apostrophe, or a spreadsheet would run it."""


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a table. A column that it lacks reads as empty."""

    file: str
    known: Known
    cells: Cells
    notes: tuple[Note, ...] = ()
    """The rows that were left out."""

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, name: str) -> bool:
        return name in self.cells.header.positions

    @property
    def layout(self) -> Layout:
        return self.cells.header.layout

    @property
    def lines(self) -> NDArray[np.int64]:
        """The line of the file on which each row starts."""
        return self.cells.lines

    @property
    def unused(self) -> list[str]:
        """The headers that are none of ours."""
        ours, titles = self.cells.header.positions.values(), self.cells.header.titles
        return [title for at, title in enumerate(titles) if title and at not in ours]

    @property
    def zone(self) -> ZoneInfo:
        return parse_zone(self.known.timezone or "UTC")

    def header(self, name: str) -> str:
        """The table's own name for a column."""
        header = self.cells.header
        return header.titles[header.positions[name]] if name in self else name

    def texts(self, name: str) -> Coded:
        if name not in self:
            return Coded(("",), np.zeros(len(self), np.int32))
        values, codes = self.cells.coded(self._sql(name))
        plain = (text[1:] if text[:1] == "'" and FORMULA.match(text) else text for text in values)
        return Coded(tuple(plain), codes)

    def strings(self, name: str) -> list[str]:
        values, codes = self.texts(name)
        return [values[code] for code in codes.tolist()]

    def numbers(self, name: str) -> Floats:
        if name not in self:
            return np.full(len(self), np.nan)
        with self._reading(name):
            return read_numbers(self.cells, self._sql(name), self.known.decimal)

    def durations(self, name: str) -> Floats:
        """Seconds, which may be negative or infinite."""
        unit = (self.known.unit or unit_in(self.header(name)) or "s").strip().casefold()
        if unit not in SECONDS_IN:
            hint = did_you_mean(unit, SECONDS_IN) or ": write ms, s, min or h"
            raise InputError(f"--unit: '{unit}' is not a unit of time{hint}")
        if name not in self:
            return np.full(len(self), np.nan)
        with self._reading(name):
            return read_durations(self.cells, self._sql(name), self.known.decimal, SECONDS_IN[unit])

    def statuses(self, name: str) -> NDArray[np.int8]:
        """Each a `Status`, `NOT_RUN` or `UNSTATED`."""
        with self._reading(name):
            return read_statuses(self.texts(name), self.header(name))

    def stamps(self, name: str) -> Stamps:
        if name not in self or not len(self):
            return Stamps(*np.full((3, len(self)), np.nan))
        with self._reading(name):
            return read_stamps(self.cells, self._sql(name), self.known.date_order, self.zone)

    def timestamps(self, name: str) -> Floats:
        """Seconds since the epoch."""
        return self._dated(name).instants(self.zone)

    def dates(self, name: str) -> NDArray[np.datetime64]:
        return (self._dated(name).midnight / DAY).astype("datetime64[D]")

    def error(self, row: int, name: str, complaint: str) -> InputError:
        text = self.cells.text(row, self._sql(name))
        return InputError(
            f"{quoted(text) if text else 'the empty cell'} in column "
            f"{quoted(self.header(name))} {complaint}",
            file=self.file,
            line=int(self.lines[row]),
        )

    def refuse(self, rows: Flags, name: str, complaint: str) -> None:
        """Raise the `error` of the first of the rows, if there are any."""
        if rows.any():
            raise self.error(int(rows.argmax()), name, complaint)

    def note(self, kind: NoteKind, rows: Flags, what: str) -> tuple[Note, ...]:
        """A note that so many rows `what`, if any do."""
        lines = self.lines[rows].tolist()
        if not lines:
            return ()
        plural = "s" if len(lines) > 1 else ""
        text = f"{len(lines):,} row{plural} {what} (line{plural} {some_of(map(str, lines), 3)})"
        return (Note(kind, f"{self.file}: {text}", self.file, lines[0]),)

    def _dated(self, name: str) -> Stamps:
        stamps = self.stamps(name)
        self.refuse(np.isnan(stamps.midnight) & ~np.isnan(stamps.clock), name, "has no date")
        return stamps

    def _sql(self, name: str) -> str:
        return f"c{self.cells.header.positions[name]}" if name in self else "NULL::VARCHAR"

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise self.error(error.row, name, error.complaint) from None


def read_table(path: str | Path, known: Known, *layouts: Layout) -> Table:
    """Read CSV, TSV, a workbook or Parquet, as its content tells. ``-`` is standard input."""
    check_names(known.columns, layouts)
    name = "standard input" if str(path) == "-" else str(path)
    with reporting(Path(name)):
        content = _content(path)
        if content.startswith(workbooks.SIGNATURES):
            cells = workbooks.read_workbook(content, layouts, known.columns, known.sheet)
        elif content.startswith(parquet.SIGNATURE):
            return Table(name, known, parquet.read_parquet(content, layouts, known.columns))
        else:
            text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
            del content
            cells = read_delimited(text, layouts, known.columns)
        return _data_rows(Table(name, known, cells))


def frame_table(frame: "pd.DataFrame", known: Known, *layouts: Layout) -> Table:
    """A data frame, read by the rules for a file. Its lines are its rows, counted from 1."""
    check_names(known.columns, layouts)
    return Table("the data frame", known, parquet.read_frame(frame, layouts, known.columns))


def _content(path: str | Path) -> bytes:
    if str(path) == "-":
        return sys.stdin.buffer.read()
    if Path(path).stat().st_size > LARGEST_TABLE:
        raise InputError(f"the table is larger than the limit of {LARGEST_TABLE // 2**30} GiB")
    return Path(path).read_bytes()


def _data_rows(table: Table) -> Table:
    """The table without empty rows, comments, repeated headers and a total."""
    cells, header = table.cells, table.cells.header
    spare = cells.columns[len(header.titles) :]
    empty = cells.flags(f"coalesce({', '.join(cells.columns)}) IS NULL")
    ours = [f"c{at}" for at in header.positions.values() if at] or ["NULL"]
    comment = cells.flags(f"c0 LIKE '#%' AND coalesce({', '.join(ours)}) IS NULL")
    repeated = cells.flags(
        " AND ".join(f"c{at} IN (?, ?)" for at in header.positions.values()),
        *(mark + header.titles[at] for at in header.positions.values() for mark in ("", "\ufeff")),
    )
    if (long := cells.flags(f"coalesce({', '.join(spare)}) IS NOT NULL") & ~comment).any():
        raise InputError(too_many_cells(cells.separator), line=int(cells.lines[long.argmax()]))
    total = _total_row(cells, ~(empty | comment))
    notes = (
        *table.note("skipped", comment, "of comment"),
        *table.note("skipped", repeated, "with the header again"),
        *table.note("skipped", total, "with the total of those above"),
    )
    return replace(table, cells=cells.without(empty | comment | repeated | total), notes=notes)


def _total_row(cells: Cells, filled: Flags) -> Flags:
    """The last row, if it says that it is a total and holds the sum of some column."""
    total = np.zeros(len(cells), np.bool_)
    if filled.sum() > 2:
        last = int(np.flatnonzero(filled)[-1])
        label = cells.text(last, f"coalesce({', '.join(cells.columns)})")
        if re.fullmatch(r"(grand )?(totals?|sum):?", label, re.I):
            for column in cells.columns:
                values = cells.floats(f"TRY_CAST(replace({column}, ',', '.') AS DOUBLE)")
                total[last] |= math.isclose(np.nansum(values[:last]), values[last], rel_tol=1e-3)
    return total
