"""Reports whose columns are lined up with spaces, as databases and schedulers print them."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from restart_dask.formats.tables.delimited import ROW_COUNT, RULER
from restart_dask.formats.tables.headers import (
    HEADER_WITHIN,
    Header,
    HeaderSearch,
    TextRow,
    is_amount,
)
from restart_dask.model.errors import InputError
from restart_dask.model.graph import Flags

_SEPARATOR = re.compile(r"[,;|\t]")
_LONGEST_LINE = 10_000


def spaced_header(text: str, search: HeaderSearch) -> Header | None:
    """The line that names the columns with spaces between them, if there is one."""
    lines = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    for gap in (r"\s{2,}", r"\s+"):
        words = [TextRow(at, re.split(gap, line.strip())) for at, line in enumerate(lines, 1)]
        unseparated = [row for row in words if not _SEPARATOR.search(lines[row.line - 1])]
        header = search.find(unseparated)
        below = [line.strip() for line in lines[header.line :] if line.strip()] if header else []
        if header and len(header.titles) > 1 and below and _has_cells(below[0], header):
            return header
    return None


def _has_cells(line: str, header: Header) -> bool:
    """Whether a line is a row under this header: not ``1h 30m``, or a header below a title."""
    if _SEPARATOR.search(re.sub(r"\d,\d", "", line)):
        return False
    return "  " in line or (len(line.split()) >= len(header.titles) and not is_amount(line))


def rows_in(text: str, header: Header) -> Iterator[TextRow]:
    """The header and the rows below it."""
    first, columns = header.line, len(header.titles)
    lines = text.split("\n")[first - 1 :]
    rulers = [line for line in lines[1:2] if re.fullmatch(RULER, line) and " " in line.strip()]
    decoration = re.compile(rf"\s*(?:#.*|{RULER}|{ROW_COUNT}|)\s*")
    rows = {at: line for at, line in enumerate(lines, first) if not decoration.fullmatch(line)}
    if all(len(line.split()) == columns for line in rows.values()):
        yield from (TextRow(at, line.split()) for at, line in rows.items())
        return
    ruled = [word.start() - 1 for ruler in rulers for word in re.finditer(r"\S+", ruler)]
    cuts = ruled[1:] if rulers else _between_blanks(list(rows.values()))
    for at, line in rows.items():
        if any(line[cut : cut + 1].strip() for cut in cuts):
            raise InputError("this row does not line up with the header", line=at)
        yield TextRow(at, [line[left:right] for left, right in pairwise([0, *cuts, None])])


def _between_blanks(lines: list[str]) -> list[int]:
    """The positions that are blank on all lines, and lie between two columns.

    A stretch without a header, or without data, is part of its nearer neighbour: so is the time
    after a date, and the second word of a header.
    """
    filled = np.zeros((2, _LONGEST_LINE), np.bool_)
    for at, line in enumerate(lines):
        characters = np.frombuffer(line[:_LONGEST_LINE].encode("utf-32-le"), np.uint32)
        filled[min(at, 1), : len(characters)] |= characters != ord(" ")
    spans = [list(it.span()) for it in re.finditer(b"\1+", filled.any(axis=0).tobytes())]
    while loose := [
        (right[0] - left[1], at)
        for at, (left, right) in enumerate(pairwise(spans))
        if _belong_together(filled[:, slice(*left)], filled[:, slice(*right)], right[0] - left[1])
    ]:
        at = min(loose)[1]
        spans[at : at + 2] = [[spans[at][0], spans[at + 1][1]]]
    return [left - 1 for left, _ in spans[1:]]


def _belong_together(left: Flags, right: Flags, gap: int) -> bool:
    has_header, has_data = (left[row].any() and right[row].any() for row in (0, 1))
    return not has_header or (not has_data and gap == 1)
