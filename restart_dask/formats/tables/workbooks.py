"""Tables in spreadsheets. Each cell is spelt so that it can be read in only one way."""

import csv
import datetime as dt
import io
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from restart_dask.formats.tables.cells import Cells
from restart_dask.formats.tables.delimited import first_rows, load
from restart_dask.formats.tables.headers import (
    Layout,
    find_header,
    lone_header,
    no_header,
    quoted,
)
from restart_dask.model.errors import InputError, did_you_mean, some_of

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
LARGEST_UNPACKED = 2**30
MOST_CELLS = 10**8


def read_workbook(
    content: bytes, layouts: Sequence[Layout], named: Mapping[str, str], sheet: str | None
) -> Cells:
    """The one sheet that has the columns."""
    texts = _sheets(content, sheet)
    openings = {name: first_rows(text, ",") for name, text in texts.items()}
    headers = {
        name: header
        for name, rows in openings.items()
        if (header := find_header(rows, layouts, named))
    } or {
        name: header
        for name, rows in openings.items()
        if not named and (header := lone_header(rows, layouts))
    }
    if not headers:
        raise no_header((row for rows in openings.values() for row in rows), layouts)
    if len(headers) > 1:
        raise InputError(
            f"the sheets {some_of(map(quoted, headers))} could each be meant: choose with --sheet"
        )
    [(name, header)] = headers.items()
    return load(texts[name], ",", header)


def _sheets(content: bytes, sheet: str | None) -> dict[str, str]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if content.startswith(SIGNATURES[0]):
            _check_size(zipfile.ZipFile(io.BytesIO(content)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [n for n in book.sheet_names if sheet is None or n.casefold() == sheet.casefold()]
        if sheet is not None and not names:
            listed = some_of(map(quoted, book.sheet_names))
            hint = did_you_mean(sheet, book.sheet_names) or f"; the sheets are {listed}"
            raise InputError(f"--sheet: there is no sheet '{sheet}'{hint}")
        return {
            name: _as_text(book.get_sheet_by_name(name, load_merged_cells=False)) for name in names
        }
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"this is not a readable workbook: {error}") from None


def _check_size(archive: zipfile.ZipFile) -> None:
    """A sheet is held as one rectangle, so a stray cell in a far corner would fill the memory."""
    if sum(part.file_size for part in archive.infolist()) > LARGEST_UNPACKED:
        limit = LARGEST_UNPACKED // 2**20
        raise InputError(f"the workbook unpacks to more than the limit of {limit} MiB")
    for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
        xml = archive.read(name)
        far = set(re.findall(rb' r="([A-Z]{2,3})\d+"[^>/]*>', xml))
        width = max((26 ** (len(column) - 1) * (column[0] - 63) for column in far), default=26)
        height = max(map(int, re.findall(rb'row r="(\d+)"[^>/]*>', xml)), default=0)
        if width * height > MOST_CELLS:
            raise InputError(f"a sheet spans more than {MOST_CELLS:,} cells: delete any far ones")


def _as_text(sheet: "CalamineSheet") -> str:
    """One line for each row of the sheet, so that messages give the row's own number."""
    text = io.StringIO()
    rows = sheet.to_python(skip_empty_area=False)
    csv.writer(text, lineterminator="\n").writerows(map(_spelt, row) for row in rows)
    return text.getvalue()


def _spelt(cell: object) -> str:
    match cell:
        case float():
            return str(int(cell)) if cell.is_integer() else repr(cell)
        case dt.timedelta():
            return f"{cell.total_seconds():.6f}s"
    return " ".join(str(cell).splitlines())
