"""A table with typed columns, whose errors name file, line and value."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats.files import reporting
from restart_dask.formats.source import DateOrder, ReadContext
from restart_dask.formats.tables import parquet, statuses
from restart_dask.formats.tables.cells import Categorical, CellError, Cells
from restart_dask.formats.tables.files import read_cells
from restart_dask.formats.tables.headers import HeaderSearch, Layout, mentions, quoted, unit_in
from restart_dask.formats.tables.numbers import as_hhmmss, read_durations, read_numbers
from restart_dask.formats.tables.times import DAY, Timestamps, read_stamps
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.notes import Note, NoteKind
from restart_dask.model.units import SECONDS_IN

if TYPE_CHECKING:
    import pandas as pd

FORMULA = re.compile(r"'*[-=+@\t\r]")
"""Text that starts so is written after an apostrophe, or a spreadsheet would run it."""


@dataclass(eq=False)
class SourceTable:
    """The rows of a table. A column that it lacks reads as empty."""

    file: str
    context: ReadContext
    cells: Cells
    notes: list[Note] = field(default_factory=list)
    """On the rows that were left out, and on what was assumed."""

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, name: str) -> bool:
        return name in self.cells.header.positions

    @property
    def layout(self) -> Layout:
        return self.cells.header.layout

    @property
    def lines(self) -> Indices:
        """The line of the file on which each row starts."""
        return self.cells.lines

    @property
    def unused(self) -> dict[int, str]:
        """The headers that are none of ours, by position."""
        header = self.cells.header
        ours = {*header.positions.values(), *header.dates.values()}
        return {at: title for at, title in enumerate(header.titles) if title and at not in ours}

    def header(self, name: str) -> str:
        """The table's own name for a column."""
        header = self.cells.header
        return header.titles[header.positions[name]] if name in self else name

    def is_numeric(self, name: str) -> bool:
        return self.cells.types[self._at(name)] == "number"

    def column(self, at: int) -> Categorical:
        values, codes = self.cells.coded(self.cells.as_text(at))
        plain = (text[1:] if text[:1] == "'" and FORMULA.match(text) else text for text in values)
        return Categorical(tuple(plain), codes)

    def texts(self, name: str) -> Categorical:
        if name not in self:
            return Categorical(("",), self._filled(np.int32(0)))
        return self.column(self._at(name))

    def strings(self, name: str) -> list[str]:
        values, codes = self.texts(name)
        return [values[code] for code in codes.tolist()]

    def numbers(self, name: str) -> Floats:
        if name not in self:
            return self._filled(np.nan)
        with self._reading(name):
            return read_numbers(self.cells, self._at(name), self.context.decimal)

    def durations(self, name: str) -> Floats:
        """Seconds, which may be negative or infinite."""
        unit = (self.context.unit or unit_in(self.header(name)) or "s").strip().casefold()
        if unit not in (*SECONDS_IN, "hhmmss"):
            hint = did_you_mean(unit, SECONDS_IN) or ": write ms, s, min, h or hhmmss"
            raise InputError(f"--unit: '{unit}' is not a unit of time{hint}")
        if name not in self:
            return self._filled(np.nan)
        if unit == "hhmmss":
            seconds = as_hhmmss(self.numbers(name))
            self.refuse(np.isinf(seconds), name, "is not a duration as HHMMSS")
            return seconds
        with self._reading(name):
            decimal = self.context.decimal
            return read_durations(self.cells, self._at(name), decimal, SECONDS_IN[unit])

    def statuses(self) -> NDArray[np.int8]:
        """Each a `Status`, `NOT_RUN` or `UNSTATED`."""
        told = self.context.statuses
        with self._reading("status"):
            status = statuses.read_statuses(self.texts("status"), self.header("status"), told)
        others = [(title, self.column(at)) for at, title in self.outcomes.items()]
        return statuses.refined(status, [] if "status" in self.context.columns else others, told)

    @property
    def outcomes(self) -> dict[int, str]:
        """The unused columns that also say how a try ended."""
        return {at: title for at, title in self.unused.items() if statuses.is_outcome(title)}

    def stamps(self, name: str, order: DateOrder | None = None) -> Timestamps:
        """`order` is that of the column's dates, where its header tells."""
        if name not in self or not len(self):
            return Timestamps.of(self._filled(np.nan))
        order, day = self.context.date_order or order, self.cells.header.dates.get(name)
        zone = self.context.clock.zone
        with self._reading(name):
            compact = name != "date" and self._compact_clock(name)
            stamps = compact or read_stamps(self.cells, self._at(name), order, zone)
        if day is None:
            return stamps
        with self._reading(day):
            return stamps.on(read_stamps(self.cells, day, order, zone).wall // DAY * DAY)

    def dates(self, name: str, order: DateOrder | None = None) -> NDArray[np.datetime64]:
        if name not in self:
            return self._filled(np.datetime64("NaT", "D"))
        stamps = self.stamps(name, order)
        self.refuse(stamps.lacks_date, name, "has no date")
        return (stamps.wall / DAY).astype("datetime64[D]")

    def drop(self, rows: Flags, what: str) -> None:
        """Leave out some rows, with a note that they `what`."""
        self.note("skipped", rows, what)
        self.cells = self.cells.without(rows)

    def error(self, row: int, column: str | int, complaint: str) -> InputError:
        """`column` is one of our names, or a position."""
        at = self.cells.header.positions.get(column) if isinstance(column, str) else column
        text = "" if at is None else self.cells.text(row, self.cells.as_text(at)).strip()
        title = str(column) if at is None else self.cells.header.titles[at]
        cell = quoted(text) if text else "the empty cell"
        cause = f"{cell} in column {quoted(title)} {complaint}"
        return InputError(cause, file=self.file, line=int(self.lines[row]))

    def refuse(self, rows: Flags, name: str, complaint: str) -> None:
        """Raise the `error` of the first of the rows, if there are any."""
        if rows.any():
            raise self.error(int(rows.argmax()), name, complaint)

    def note(self, kind: NoteKind, rows: Flags, what: str) -> None:
        """Note that so many rows `what`, if any do."""
        self.note_lines(kind, self.lines[rows].tolist(), what)

    def note_lines(self, kind: NoteKind, lines: Sequence[int], what: str) -> None:
        if lines:
            s, first = "s" * (len(lines) > 1), some_of(map(str, lines), 3)
            text = f"{self.file}: {len(lines):,} row{s} {what} (line{s} {first})"
            self.notes.append(Note(kind, text, self.file, lines[0]))

    def position(self, title: str, option: str) -> int:
        """Where the column is that an option names."""
        if (at := self.cells.header.position_of(title)) is None:
            hint = did_you_mean(title, self.cells.header.titles)
            raise InputError(f"{option}: no column is headed '{title}'{hint}", file=self.file)
        return at

    @property
    def filtered_by(self) -> set[int | None]:
        """The positions of the columns of ``--where``."""
        return {self.cells.header.position_of(title) for title in self.context.where}

    def _compact_clock(self, name: str) -> Timestamps | None:
        """Times of day as HHMMSS. Some must have five digits, or they could be HHMM."""
        if not self.is_numeric(name):
            return None
        numbers = self.numbers(name)
        if not 10_000 <= np.nanmax(numbers, initial=0) < 240_000:
            return None
        clock = as_hhmmss(numbers)
        complaint = "is not a date, or a time as HHMMSS. In a spreadsheet, format it as a date"
        self.refuse(np.isinf(clock), name, complaint)
        return Timestamps.of(clock)._replace(lacks_date=~np.isnan(clock))

    def _at(self, name: str) -> int:
        return self.cells.header.positions[name]

    def _filled(self, value: Any) -> NDArray[Any]:
        return np.broadcast_to(value, len(self))

    @contextmanager
    def _reading(self, column: str | int) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise self.error(error.row, column, error.complaint) from None


def read_table(
    source: "str | Path | pd.DataFrame", context: ReadContext, *layouts: Layout
) -> SourceTable:
    """Read a file of any form, as its content tells, or a data frame. ``-`` is standard input."""
    search = HeaderSearch(layouts, context.columns)
    search.check_names()
    if isinstance(source, str | Path):
        name = "standard input" if str(source) == "-" else str(source)
        with reporting(name):
            cells = read_cells(str(source), search, context)
    else:
        name, cells = "the data frame", parquet.read_frame(source, search)
    table = SourceTable(name, context, cells)
    for what, lines in cells.skipped.items():
        table.note_lines("skipped", lines, what)
    table.drop(_total_row(cells), "with the total of those above")
    if "status" not in table and "status" in table.layout.columns and len(table):
        _seek_status(table)
    _filter(table)
    return table


def _seek_status(table: SourceTable) -> None:
    """Where no header is the status, one such as ``elb_status_code`` is, if its values agree."""
    doubts = []
    for at, title in table.unused.items():
        if not mentions(title, "status|state|code|phase|result"):
            continue
        if statuses.is_status(column := table.column(at)):
            table.cells.header.positions["status"] = at
            doubts = [f"{quoted(title)} is the status"]
            break
        if len(column.values) > 1 and mentions(title, "status|state|result"):
            doubts.append(
                f"{quoted(title)} is not read, so failures may count as run times. "
                f"If it says how a try ended, pass --column 'status={title}'"
            )
    table.notes += [Note("assumed", f"{table.file}: {text}", table.file) for text in doubts]


def _total_row(cells: Cells) -> Flags:
    """The last row, if it says that it is a total and holds the sum of some column."""
    total, last = np.zeros(len(cells), np.bool_), len(cells) - 1
    texts = ", ".join(f"c{at}" for at, kind in cells.types.items() if kind == "text")
    label = cells.text(last, f"coalesce({texts})") if texts and last > 1 else ""
    if re.fullmatch(r"(grand )?(totals?|sum):?", label.strip(), re.I):
        for column in map(cells.as_text, cells.types):
            values = cells.floats(f"TRY_CAST(replace({column}, ',', '.') AS DOUBLE)")
            total[last] |= math.isclose(np.nansum(values[:last]), values[last], rel_tol=1e-3)
    return total


def _filter(table: SourceTable) -> None:
    """Keep the rows that ``--where`` chooses. It may be meant for another table of the call."""
    header = table.cells.header
    for title, wanted in table.context.where.items():
        is_meant = table.layout.is_sample or did_you_mean(title, header.titles)
        if header.position_of(title) is None and not is_meant:
            text = f"{table.file} has no column '{title}', so --where keeps all its rows"
            table.notes.append(Note("assumed", text, table.file))
            continue
        column = table.column(table.position(title, "--where"))
        values, codes = column.as_routes() if any("{id}" in it for it in wanted) else column
        kept = np.isin(codes, [code for code, value in enumerate(values) if value in wanted])
        if not kept.any():
            hint = did_you_mean(wanted[0], values) or f"; there are {some_of(map(quoted, values))}"
            raise InputError(f"--where: no row has {title}={wanted[0]}{hint}", file=table.file)
        table.cells = table.cells.without(~kept)
