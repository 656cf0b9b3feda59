"""From a file, whatever its form, to the cells of a table."""

import gzip
import re
import sys
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from restart_dask.formats.files import LARGEST_TEXT, as_utf8, check_size
from restart_dask.formats.source import ReadContext
from restart_dask.formats.tables import delimited, fixed_width, parquet, records, workbooks
from restart_dask.formats.tables.cells import Cells
from restart_dask.formats.tables.headers import Layout, header_of
from restart_dask.model.errors import InputError

LARGEST_TABLE = 2**30
"""Bytes: over ten million rows of history, and about 2.5 GB of memory."""

_OPENING = 2**18
"""Bytes in which the header is sought."""
_GZIP = b"\x1f\x8b"
_JSON = re.compile(r'\s*(?:{\s*["}]|\[\s*[-{"\d\]])')


def read_cells(location: str, layouts: Sequence[Layout], context: ReadContext) -> Cells:
    """``-`` is standard input."""
    path = Path(location)
    if location != "-" and path.is_file():
        check_size(path.stat().st_size, LARGEST_TABLE)
        return _read_file(path, layouts, context)
    if location == "-":
        return _read_stream(sys.stdin.buffer, layouts, context)
    with path.open("rb") as stream:
        return _read_stream(stream, layouts, context)


def _read_stream(
    stream: IO[bytes] | gzip.GzipFile, layouts: Sequence[Layout], context: ReadContext
) -> Cells:
    with tempfile.NamedTemporaryFile() as copy:
        while block := stream.read(2**22):
            check_size(copy.tell() + copy.write(block), LARGEST_TABLE)
        copy.flush()
        return _read_file(
            Path(copy.name), layouts, context, unpack=not isinstance(stream, gzip.GzipFile)
        )


def _read_file(
    path: Path, layouts: Sequence[Layout], context: ReadContext, *, unpack: bool = True
) -> Cells:
    with path.open("rb") as file:
        head = file.read(_OPENING)
    if head.startswith(_GZIP) and unpack:
        try:
            with gzip.open(path) as stream:
                return _read_stream(stream, layouts, context)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"this is not a whole gzip file: {error}") from None
    if head.startswith(parquet.SIGNATURE):
        return parquet.read_parquet(path, layouts, context.columns)
    if head.startswith(workbooks.SIGNATURES):
        header, rows = workbooks.read_workbook(
            path.read_bytes(), layouts, context.columns, context.sheet
        )
        return delimited.read_rows(rows, header, context)
    opening = as_utf8(head).decode()
    if _JSON.match(opening):
        header, rows = records.read_records(_text(path), layouts, context.columns)
        return delimited.read_rows(rows, header, context)
    return _read_text(path, opening, layouts, context)


def _read_text(path: Path, opening: str, layouts: Sequence[Layout], context: ReadContext) -> Cells:
    named = context.columns
    found = delimited.dialect(opening, layouts, named)
    if (not found or len(found.header.titles) == 1) and (
        spaced := fixed_width.spaced_header(opening, layouts, named)
    ):
        rows = list(fixed_width.rows_in(_text(path), spaced))
        return delimited.read_rows(rows, header_of(rows[:1], layouts, named), context, " ")
    separator, header = found or delimited.lone_dialect(opening, layouts, named)
    cells = delimited.read_plain(path, opening, separator, header, context)
    if cells is not None:
        return cells
    all_rows = delimited.rows_in(as_utf8(path.read_bytes()), separator)
    return delimited.read_rows(all_rows, header, context, separator)


def _text(path: Path) -> str:
    """The whole of a table in JSON or with fixed widths, which take twenty times their size."""
    check_size(path.stat().st_size, LARGEST_TEXT)
    return as_utf8(path.read_bytes()).decode()
