"""Tables in spreadsheets. Each cell is spelt so that it can be read in only one way."""

import datetime as dt
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from restart_dask.formats.tables.headers import HEADER_WITHIN, Header, HeaderSearch, TextRow, quoted
from restart_dask.model.errors import InputError, did_you_mean, some_of

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
LARGEST_UNPACKED = 2**29
MOST_CELLS = 3 * 10**7

_FORMULA = re.compile(
    rb"<(?:\w+:)?c ([^>]*)><(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[\w:]+>)(?:<(?:\w+:)?v>([^<]*))?"
)


class _Fraction(str):
    """The text of a cell that holds a number, so that its point is surely a decimal point."""


def read_workbook(
    content: bytes, search: HeaderSearch, sheet: str | None
) -> tuple[Header, list[TextRow]]:
    """The one sheet that has the columns."""
    sheets = _sheets(content, sheet)
    openings = {name: rows[:HEADER_WITHIN] for name, rows in sheets.items()}
    headers = {name: it for name, rows in openings.items() if (it := search.find(rows))}
    headers = headers or {name: it for name, rows in openings.items() if (it := search.lone(rows))}
    if not headers:
        raise search.not_found(row for rows in openings.values() for row in rows)
    if len(headers) > 1:
        names = some_of(map(quoted, headers))
        raise InputError(f"the sheets {names} could each be meant: choose with --sheet")
    [(name, header)] = headers.items()
    for column, line, problem in _without_values(content, name):
        if line > header.line and column in header.positions.values():
            cause = f"the formula in column {quoted(header.titles[column])} {problem}"
            raise InputError(cause, line=line)
    amounts = [at for key, at in header.positions.items() if key in header.layout.amounts]
    for row, at in product(sheets[name], amounts):
        # With a fourth decimal, 1.234 cannot pass for a number with a thousands mark.
        if isinstance(cell := row.cells[at], _Fraction) and cell[-4:-3] == ".":
            row.cells[at] += "0"
    return header, sheets[name]


def _without_values(content: bytes, sheet: str) -> Iterator[tuple[int, int, str]]:
    """The formulas of an xlsx sheet that would read as empty or as 0: column, line and why."""
    if not content.startswith(SIGNATURES[0]):
        return
    archive = zipfile.ZipFile(io.BytesIO(content))
    if "xl/workbook.xml" not in archive.namelist():
        return
    book, links = (archive.read(f"xl/{it}") for it in ("workbook.xml", "_rels/workbook.xml.rels"))
    sheets = {it.get("name"): it for it in ElementTree.fromstring(book).findall(".//{*}sheet")}
    targets = {it.get("Id"): it.get("Target", "") for it in ElementTree.fromstring(links)}
    [target] = {targets[key] for name, key in sheets[sheet].items() if name.endswith("}id")}
    xml = archive.read(f"xl/{target.removeprefix('/').removeprefix('xl/')}")
    # A program that writes formulas cannot compute them. It stores nothing, or 0 and this flag.
    unstored = (None, b"", b"0") if b"fullCalcOnLoad" in book else (None, b"")
    for attributes, value in (formula.groups() for formula in _FORMULA.finditer(xml)):
        place = re.search(rb'\br="([A-Z]+)(\d+)"', attributes)
        if place is None or (b't="str"' in attributes and b"fullCalcOnLoad" not in book):
            continue
        column = sum((letter - 64) * 26**power for power, letter in enumerate(place[1][::-1])) - 1
        if b't="e"' in attributes:
            yield column, int(place[2]), f"gives the error {(value or b'').decode()}"
        elif value in unstored:
            yield column, int(place[2]), "has no stored value: open the workbook and save it again"


def _sheets(content: bytes, sheet: str | None) -> dict[str, list[TextRow]]:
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
        return {it: _rows(book.get_sheet_by_name(it, load_merged_cells=False)) for it in names}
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


def _rows(sheet: "CalamineSheet") -> list[TextRow]:
    rows = sheet.to_python(skip_empty_area=False)
    return [TextRow(line, list(map(_spelt, cells))) for line, cells in enumerate(rows, 1)]


def _spelt(cell: object) -> str:
    match cell:
        case float():
            return str(int(cell)) if cell.is_integer() else _Fraction(cell)
        case dt.timedelta():
            return f"{cell.total_seconds():.6f}s"
    return str(cell).replace("\r", "")
