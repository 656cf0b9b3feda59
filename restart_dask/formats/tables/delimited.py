"""Tables in text: CSV with any of the usual separators."""

import csv
import io
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats.tables.cells import Cells, connect, trimmed
from restart_dask.formats.tables.headers import (
    Header,
    Layout,
    Row,
    find_header,
    lone_header,
    no_header,
)
from restart_dask.model.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

HEADER_WITHIN = 100
"""Rows."""
MOST_COLUMNS = 2000
_OPENING = 2**18
"""Characters in which the header is sought."""
_SEPARATORS = ",;\t|"
_SPARE_COLUMNS = 3
"""Read beyond the header's columns, to notice a row that has too many cells."""


def read_delimited(text: str, layouts: Sequence[Layout], named: Mapping[str, str]) -> Cells:
    """`text` has ``\\n`` for every line end."""
    present = [each for each in _SEPARATORS if each == "," or each in text[:_OPENING]]
    openings = {separator: first_rows(text, separator) for separator in present}
    found = {each: it for each in present if (it := find_header(openings[each], layouts, named))}
    if found:
        separator = max(found, key=lambda it: (len(found[it].positions), len(found[it].titles)))
    else:
        separator = max(present, key=lambda it: sum(len(row.cells) for row in openings[it]))
    header = found.get(separator) or (None if named else lone_header(openings[separator], layouts))
    if header is None:
        raise no_header(openings[separator], layouts)
    return load(text, _own_separator(header, separator, openings[separator]), header)


def first_rows(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text[:_OPENING]), delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    with suppress(csv.Error):  # An open quote, perhaps because this is not the separator.
        rows.extend(Row(reader.line_num, cells) for cells in islice(reader, HEADER_WITHIN))
    return [row for row in rows if len(row.cells) <= MOST_COLUMNS]


def load(text: str, separator: str, header: Header) -> Cells:
    """The rows that follow the header."""
    above = re.match(rf"(?:.*\n?){{{header.line}}}", text)
    begin, end = above.end() if above else 0, len(text)
    while end > begin and text[end - 1].isspace():
        end -= 1
    database = connect()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "rows.csv")
        with copy.open("wb") as file:
            file.writelines(
                text[at : min(at + 2**20, end)].encode() for at in range(begin, end, 2**20)
            )
        width = len(header.titles) + _SPARE_COLUMNS
        count = _create_cells(database, copy, separator, width, quoted=text.find('"', begin) >= 0)
    last_line = text[text.rfind("\n", 0, end) + 1 : end]
    if count == text.count("\n", begin, end) + 1 and last_line.count('"') % 2 == 0:
        lines = np.arange(1, count + 1)
    else:
        lines = _lines(text[begin:end], separator, header, count)
    return Cells(database, header, lines + header.line, separator)


def _create_cells(
    database: "DuckDBPyConnection", path: Path, separator: str, width: int, *, quoted: bool
) -> int:
    """The number of rows, or -1 if they cannot be read."""
    import duckdb

    names = [f"c{at}" for at in range(width)]
    try:
        [(count,)] = database.execute(
            f"""CREATE TABLE cells AS
            SELECT {", ".join(f"{trimmed(name)} AS {name}" for name in names)}
            FROM read_csv(?, delim = ?, columns = {dict.fromkeys(names, "VARCHAR")},
                auto_detect = false, header = false, quote = '"', escape = '"',
                null_padding = true, parallel = {not quoted})""",
            [str(path), separator],
        ).fetchall()
    except duckdb.InvalidInputException:
        return -1
    return int(count)


def _own_separator(header: Header, separator: str, rows: list[Row]) -> str:
    """Under a header without any separator, a comma between digits is part of a number."""
    below = [",".join(row.cells) for row in rows if row.line > header.line]
    in_number = separator == "," and any(re.search(r"\d,\d", line) for line in below)
    titled = any(row.line == header.line and len(row.cells) == 1 for row in rows)
    return ";" if titled and in_number else separator


def _lines(body: str, separator: str, header: Header, count: int) -> NDArray[np.int64]:
    """Where each row starts, found the slow way. This also proves that DuckDB lost no row."""
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    lines, line = [], 1
    try:
        for cells in reader:
            if any(cells[len(header.titles) + _SPARE_COLUMNS :]):
                raise InputError(too_many_cells(separator), line=header.line + line)
            if cells:
                lines.append(line)
            line = reader.line_num + 1
    except csv.Error:
        cause = "a quoted cell is not closed where it should be, or is far too long"
        raise InputError(cause, line=header.line + line) from None
    if len(lines) != count:
        raise InputError("the rows cannot be told apart: check the quotes and the separators")
    return np.array(lines, np.int64)


def too_many_cells(separator: str) -> str:
    return f"this row has more cells than the header: quote any value with a {separator!r} in it"
