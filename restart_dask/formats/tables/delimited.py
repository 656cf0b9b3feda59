"""Tables in text, with any of the usual separators.

DuckDB reads a file that has one row of data on each line. Any other is written anew in that
form: its plain lines are copied, and the others go through `csv`, which knows the line of each row.
"""

import csv
import glob
import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from restart_dask.formats.files import as_utf8, first_bytes
from restart_dask.formats.source import ReadContext
from restart_dask.formats.tables.cells import Cells, ColumnType, connect, literal
from restart_dask.formats.tables.headers import HEADER_WITHIN, Header, HeaderSearch, TextRow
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


class _PlainLines(NamedTuple):
    """Lines that are each a row of data, as they are written."""

    lines: range
    text: str


def dialect(opening: bytes, search: HeaderSearch) -> Dialect | None:
    """The separator under which a row names the most columns, if any row names them."""
    tried = _under_each_separator(opening).items()
    headers = ((separator, search.find(rows), rows) for separator, rows in tried)
    found = [_with_own_separator(it, header, rows) for it, header, rows in headers if header]
    return max(found, key=lambda it: (len(it[1].positions), len(it[1].titles)), default=None)


def lone_dialect(opening: bytes, search: HeaderSearch) -> Dialect:
    """That of a table of one column. Any other gets the error that says what was sought."""
    tried = _under_each_separator(opening).items()
    separator, rows = max(tried, key=lambda it: sum(len(row.cells) for row in it[1]))
    return _with_own_separator(separator, search.require(rows), rows)


def _under_each_separator(text: bytes) -> dict[str, list[TextRow]]:
    return {it: _first_rows(text, it) for it in _SEPARATORS if it == "," or it.encode() in text}


def _with_own_separator(separator: str, header: Header, rows: list[TextRow]) -> Dialect:
    """Under a header without any separator, a comma between digits is part of a number."""
    below = (",".join(row.cells) for row in rows if row.line > header.line)
    is_alone = any(row.line == header.line and len(row.cells) == 1 for row in rows)
    in_number = separator == "," and is_alone and any(re.search(r"\d,\d", line) for line in below)
    return Dialect(";" if in_number else separator, header)


def _first_rows(text: bytes, separator: str) -> list[TextRow]:
    rows: list[TextRow] = []
    with suppress(InputError):  # An open quote, perhaps because this is not the separator.
        found = (row for row in _rows_in(text, separator) if isinstance(row, TextRow))
        rows.extend(islice(found, HEADER_WITHIN))
    return rows


def _rows_in(
    content: bytes, separator: str, header: Header | None = None
) -> Iterator[TextRow | _PlainLines]:
    """Below a `header`, plain lines are not taken apart, which is much quicker."""
    source, line, copied = io.BytesIO(content), 1, 0
    lines, plain = map(bytes.decode, source), header and _plain_lines(separator, header)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield TextRow(line, cells)
            line = reader.line_num + copied + 1
            is_below = header and line > header.line
            if plain and is_below and (run := plain.match(content, source.tell())):
                source.seek(run.end())
                copied += (count := run[0].count(b"\n"))
                yield _PlainLines(range(line, line := line + count), run[0].decode())
    except csv.Error:
        cause = "a quoted cell is not closed where it should be, or is far too long"
        raise InputError(cause, line=line) from None


def _plain_lines(separator: str, header: Header) -> re.Pattern[bytes]:
    """Lines that begin with a word, fill two cells, are as wide as the header, and are not it."""
    gap, title = re.escape(separator), re.escape(header.titles[0])
    cell = rf'(?:"[^"\n]*+"|[^"{gap}\n]*+)'
    first = rf'(?!"?{title} *"?{gap})(?="?[^\W_]){cell}(?={gap}"?[^\s"{gap}])'
    return re.compile(rf"(?:{first}(?:{gap}{cell}){{{len(header.titles) - 1}}}\n)++".encode())


def read(path: Path, separator: str, header: Header, context: ReadContext) -> Cells:
    """The rows of data below the header."""
    lines, has_points = _count_lines(path) - header.line, _has_points(separator, context)
    cells = _load(path, header.line, separator, header, has_points) if lines > 0 else None
    if cells is not None and len(cells) == lines:
        # A comment, a ruler, the header again or an empty row.
        marks = [f"prefix(c0, '{it}')" for it in "#-=_` \ufeff"]
        marks.append(f"c0 = {literal(header.titles[0])}")
        odd = " OR ".join(["c0 IS NULL", *(marks if cells.types[0] == "text" else ())])
        if cells.first_row(odd) is None:
            return cells
    rows = _rows_in(as_utf8(path.read_bytes()), separator, header)
    return read_rows(header, rows, context, separator)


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
    header: Header, rows: Iterable[TextRow | _PlainLines], context: ReadContext, separator: str = ""
) -> Cells:
    """The rows of data below the header. Without a `separator`, numbers have a decimal point."""
    skipped: dict[str, list[int]] = {}
    lines, delimiter = list[int](), separator.strip(" ") or ","
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        for row in rows:
            if isinstance(row, _PlainLines):
                lines += row.lines
                file.write(row.text)
            elif row.line > header.line and (data := _data(row, header, separator, skipped)):
                lines.append(row.line)
                writer.writerow(data)
        file.flush()
        cells = _load(Path(file.name), 0, delimiter, header, _has_points(separator, context))
    if cells is None or len(cells) != len(lines):
        raise InputError("the rows cannot be told apart: check the quotes and the separators")
    return replace(cells, lines=np.array(lines, np.int32), separator=separator, skipped=skipped)


def _has_points(separator: str, context: ReadContext) -> bool:
    """Whether ``1.234`` is surely a fraction. Semicolons go with a decimal comma."""
    return not separator or (context.decimal or ("," if separator == ";" else ".")) == "."


def _data(row: TextRow, header: Header, separator: str, skipped: dict[str, list[int]]) -> list[str]:
    """A row's cells, as many as the header has; none if it holds no data."""
    width, ours = len(header.titles), header.positions.values()
    cells = [cell.strip() for cell in row.cells] + [""] * (width - len(row.cells))
    if not any(cells) or _DECORATION.fullmatch("".join(cells)):
        return []
    if cells[0].startswith("#") and not any(cells[at] for at in ours if at):
        skipped.setdefault("of comment", []).append(row.line)
    elif all(cells[at].lstrip("\ufeff") == header.titles[at] for at in ours):
        skipped.setdefault("with the header again", []).append(row.line)
    elif any(cells[width:]):
        fix = f": quote any value with a {separator!r} in it" if separator else ""
        raise InputError(f"this row has more cells than the header{fix}", line=row.line)
    else:
        return cells[:width]
    return []


def _load(path: Path, skip: int, separator: str, header: Header, has_points: bool) -> Cells | None:
    """Columns get the type of their first cell if all cells have it, which is much quicker."""
    import duckdb

    texts: dict[int, ColumnType] = dict.fromkeys(range(len(header.titles)), "text")
    rows = _first_rows(as_utf8(first_bytes(path)), separator)
    whole = [row.cells for row in rows if row.line > skip and len(row.cells) == len(texts)]
    first = [next((cells[at] for cells in whole if cells[at]), "") for at in texts]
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
