"""From a file, whatever its form, to the cells of a table."""

import gzip
import re
import sys
import tempfile
import zlib
from contextlib import nullcontext
from pathlib import Path
from typing import IO

from restart_dask.formats.files import as_utf8, check_size, first_bytes, read_text
from restart_dask.formats.source import ReadContext
from restart_dask.formats.tables import delimited, fixed_width, parquet, records, workbooks
from restart_dask.formats.tables.cells import Cells
from restart_dask.formats.tables.delimited import read_rows
from restart_dask.formats.tables.headers import HeaderSearch
from restart_dask.model.errors import InputError

LARGEST_TABLE = 2**30
"""Bytes: over ten million rows of history, and about 2.5 GB of memory."""

_GZIP = b"\x1f\x8b"
_JSON = re.compile(r'\s*(?:{\s*["}]|\[\s*[-{"\d\]])')


def read_cells(location: str, search: HeaderSearch, context: ReadContext) -> Cells:
    """``-`` is standard input."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(location)
        if location == "-" or not path.is_file():
            with nullcontext(sys.stdin.buffer) if location == "-" else path.open("rb") as stream:
                path = _copied(stream, Path(folder, "piped"))
        check_size(path.stat().st_size, LARGEST_TABLE)
        if first_bytes(path).startswith(_GZIP):
            try:
                with gzip.open(path) as packed:
                    path = _copied(packed, Path(folder, "unpacked"))
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise InputError(f"this is not a whole gzip file: {error}") from None
        return _read_file(path, search, context)


def _copied(stream: IO[bytes] | gzip.GzipFile, path: Path) -> Path:
    with path.open("wb") as copy:
        while block := stream.read(2**22):
            check_size(copy.tell() + copy.write(block), LARGEST_TABLE)
    return path


def _read_file(path: Path, search: HeaderSearch, context: ReadContext) -> Cells:
    if (head := first_bytes(path)).startswith(parquet.SIGNATURE):
        return parquet.read_parquet(path, search)
    if head.startswith(workbooks.SIGNATURES):
        header, rows = workbooks.read_workbook(path.read_bytes(), search, context.sheet)
        return read_rows(header, rows, context)
    if _JSON.match((opening := as_utf8(head)).decode()):
        return read_rows(*records.read_records(read_text(path), search), context)
    found = delimited.dialect(opening, search)
    is_one_column = not found or len(found.header.titles) == 1
    if is_one_column and (spaced := fixed_width.spaced_header(opening.decode(), search)):
        rows = list(fixed_width.rows_in(read_text(path), spaced))
        return read_rows(search.require(rows[:1]), rows, context, " ")
    return delimited.read(path, *(found or delimited.lone_dialect(opening, search)), context)
