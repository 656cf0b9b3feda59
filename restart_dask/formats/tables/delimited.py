"""Tables in text, with any of the usual separators.

DuckDB reads a file that has one row of data on each line. Any other goes through `csv`, which
knows the line of each row, and is written anew in that form.
"""

import csv
import glob
import io
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from restart_dask.formats.source import ReadContext
from restart_dask.formats.tables.cells import Cells, ColumnType, connect, literal
from restart_dask.formats.tables.headers import (
    HEADER_WITHIN,
    Header,
    Layout,
    TextRow,
    find_header,
    header_of,
)
from restart_dask.model.errors import InputError

_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"-?\d+(\.\d*)?(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[-+]\d\d(?::\d\d)?)?)?")
_SQL_TYPES = {"text": "VARCHAR", "number": "DOUBLE", "date": "DATE"}
RULER = r"[-=_+|: ]*[-=_]{3}[-=_+|: ]*"
ROW_COUNT = r"\(\d+ rows?( affected)?\)|\d+ rows? (selected|in set).*|Completion time: .*"
"""What a database's client prints below a table."""
_DECORATION = re.compile(f"{RULER}|{ROW_COUNT}|```")


class Dialect(NamedTuple):
    separator: str
    header: Header


def dialect(text: str, layouts: Sequence[Layout], named: Mapping[str, str]) -> Dialect | None:
    """The separator under which a row names the most columns, if any row names them."""
    found = [
        _with_own_separator(separator, header, rows)
        for separator, rows in _openings(text).items()
        if (header := find_header(rows, layouts, named))
    ]
    return max(
        found, key=lambda it: (len(it.header.positions), len(it.header.titles)), default=None
    )


def lone_dialect(text: str, layouts: Sequence[Layout], named: Mapping[str, str]) -> Dialect:
    """That of a table of one column. Any other gets the error that says what was sought."""
    separator, rows = max(
        _openings(text).items(), key=lambda it: sum(len(row.cells) for row in it[1])
    )
    return _with_own_separator(separator, header_of(rows, layouts, named), rows)


def _openings(text: str) -> dict[str, list[TextRow]]:
    return {it: first_rows(text, it) for it in _SEPARATORS if it == "," or it in text}


def _with_own_separator(separator: str, header: Header, rows: list[TextRow]) -> Dialect:
    """Under a header without any separator, a comma between digits is part of a number."""
    below = (",".join(row.cells) for row in rows if row.line > header.line)
    is_alone = any(row.line == header.line and len(row.cells) == 1 for row in rows)
    in_number = separator == "," and is_alone and any(re.search(r"\d,\d", line) for line in below)
    return Dialect(";" if in_number else separator, header)


def first_rows(text: str, separator: str) -> list[TextRow]:
    rows: list[TextRow] = []
    with suppress(InputError):  # An open quote, perhaps because this is not the separator.
        rows.extend(islice(rows_in(text.encode(), separator), HEADER_WITHIN))
    return rows


def rows_in(content: bytes, separator: str) -> Iterator[TextRow]:
    source = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    reader, line = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            yield TextRow(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        cause = "a quoted cell is not closed where it should be, or is far too long"
        raise InputError(cause, line=line) from None


def read_plain(
    path: Path, opening: str, separator: str, header: Header, context: ReadContext
) -> Cells | None:
    """The rows of a file that begins with `opening`, if each line below the header is one."""
    lines = _count_lines(path) - header.line
    rows = [row.cells for row in first_rows(opening, separator) if row.line > header.line]
    if lines < 1 or not rows or len(rows[0]) != len(header.titles):
        return None
    whole = (row for row in rows if len(row) == len(header.titles))
    first = [next(filter(None, column), "") for column in zip(*whole, strict=True)]
    cells = _load(path, header.line, separator, header, first, _has_points(separator, context))
    if cells is None or len(cells) != lines:
        return None
    # An empty row, a comment, a ruler or the header again.
    marks = [f"c0 = {literal(header.titles[0])}", *(f"prefix(c0, '{it}')" for it in "#-=_` \ufeff")]
    if (
        cells.first_row(" OR ".join(["c0 IS NULL", *(marks if cells.types[0] == "text" else ())]))
        is not None
    ):
        return None
    return cells


def _count_lines(path: Path) -> int:
    """Without the empty ones at the end. None counts if DuckDB may take a quote otherwise."""
    count, quotes, last = 0, 0, b""
    with path.open("rb") as file:
        for last in iter(partial(file.read, 2**22), b""):
            count += int(np.count_nonzero(np.frombuffer(last, np.uint8) == ord("\n")))
            if b'"' in last:
                quotes += last.count(b'"')
                if b' "' in last and re.search(rb'[,;|\t] +"', last):
                    return 0
    return 0 if quotes % 2 else count + 1 - last.count(b"\n", len(last.rstrip()))


def read_rows(
    rows: Iterable[TextRow], header: Header, context: ReadContext, separator: str = ""
) -> Cells:
    """The rows of data below the header. Without a `separator`, numbers have a decimal point."""
    skipped: dict[str, list[int]] = {}
    lines: list[int] = []
    first = [""] * len(header.titles)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            for row in _data_rows(rows, header, separator, skipped):
                first = first if lines else row.cells
                lines.append(row.line)
                writer.writerow(row.cells)
        cells = _load(path, 0, ",", header, first, _has_points(separator, context))
    if cells is None or len(cells) != len(lines):
        raise InputError("the rows cannot be told apart: check the quotes and the separators")
    return replace(cells, lines=np.array(lines, np.int32), separator=separator, skipped=skipped)


def _has_points(separator: str, context: ReadContext) -> bool:
    """Whether ``1.234`` is surely a fraction. Semicolons go with a decimal comma."""
    return not separator or (context.decimal or ("," if separator == ";" else ".")) == "."


def _data_rows(
    rows: Iterable[TextRow], header: Header, separator: str, skipped: dict[str, list[int]]
) -> Iterator[TextRow]:
    width, ours = len(header.titles), sorted(header.positions.values())
    titles = [header.titles[at] for at in ours]
    is_delimited = width > 1 and bool(separator.strip(" "))
    for row in rows:
        line, written = row
        # Most rows are plainly data, and this test is much quicker than those below.
        if (
            is_delimited
            and len(written) == width
            and line > header.line
            and written[0][:1].isalnum()
            and written[1].strip()
            and titles[0] not in written[ours[0]]
        ):
            yield row
            continue
        cells = [cell.strip() for cell in written] + [""] * (width - len(written))
        if line <= header.line or not any(cells) or _DECORATION.fullmatch("".join(cells)):
            continue
        if cells[0].startswith("#") and not any(cells[at] for at in ours if at):
            skipped.setdefault("of comment", []).append(line)
        elif [cells[at].lstrip("\ufeff") for at in ours] == titles:
            skipped.setdefault("with the header again", []).append(line)
        elif any(cells[width:]):
            fix = f": quote any value with a {separator!r} in it" if separator else ""
            raise InputError(f"this row has more cells than the header{fix}", line=line)
        else:
            yield TextRow(line, cells[:width])


def _load(
    path: Path, skip: int, separator: str, header: Header, first: list[str], has_points: bool
) -> Cells | None:
    """Columns get the type of their `first` cell if all cells have it, which is much quicker."""
    import duckdb

    texts: dict[int, ColumnType] = dict.fromkeys(range(len(first)), "text")
    typed, pattern = _types(header, first, has_points=has_points)
    database = connect()
    for types in (texts | typed, texts):
        columns = {f"c{at}": _SQL_TYPES.get(kind, "TIMESTAMP") for at, kind in types.items()}
        with suppress(duckdb.InvalidInputException, duckdb.ConversionException):
            [(count,)] = database.execute(
                f"""CREATE TABLE cells AS FROM read_csv(
                    {literal(glob.escape(str(path.absolute())))}, delim = {literal(separator)},
                    columns = {columns}, skip = {skip}, header = false, auto_detect = false,
                    quote = '"', escape = '"', compression = 'none', buffer_size = {2**24},
                    dateformat = '%Y-%m-%d', timestampformat = '{pattern}')"""
            ).fetchall()
            lines = np.arange(skip + 1, skip + 1 + count, dtype=np.int32)
            return Cells(database, header, lines, types, separator)
    return None


def _types(
    header: Header, first: list[str], *, has_points: bool
) -> tuple[dict[int, ColumnType], str]:
    """The types of the columns of numbers and times, and the format of their timestamps."""
    types: dict[int, ColumnType] = {}
    pattern = "%Y-%m-%d %H:%M:%S"
    for at in (at for name, at in header.positions.items() if name in header.layout.amounts):
        if (moment := _ISO.fullmatch(first[at])) and moment[1]:
            between, fraction, zone = moment.groups()
            types[at] = "utc" if zone else "local"
            ending = "Z" if zone == "Z" else "%z" if zone else ""
            pattern = f"%Y-%m-%d{between}%H:%M:%S{'.%f' if fraction else ''}{ending}"
        elif moment:
            types[at] = "date"
        elif has_points and _NUMBER.fullmatch(first[at]):
            types[at] = "number"
    return types, pattern
