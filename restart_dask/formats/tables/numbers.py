"""Columns of numbers and durations, with either decimal mark."""

import math
import re
import unicodedata
from collections.abc import Callable

import numpy as np

from restart_dask.formats.tables.cells import MISSING, CellError, Cells, trimmed
from restart_dask.model.errors import InputError
from restart_dask.model.graph import Floats
from restart_dask.model.units import parse_duration

_SPACES = " \u00a0\u202f’"
_GROUPS = {".": "," + _SPACES, ",": "." + _SPACES}
"""For each decimal mark, what may stand between thousands."""
_CLOCK_WITH_DAYS = re.compile(r"(\d+)(?: days?,? |[-.+ ])(\d+:\d\d:[\d.]+)")


def read_numbers(cells: Cells, at: int, decimal: str | None) -> Floats:
    return _read(cells, at, decimal, 1.0, _number)


def read_durations(cells: Cells, at: int, decimal: str | None, unit: float) -> Floats:
    """Seconds. Bare numbers are in `unit`."""
    return _read(cells, at, decimal, unit, lambda text: _duration(text, unit))


def as_hhmmss(numbers: Floats) -> Floats:
    """Seconds, where 13000 is 1:30:00; infinite for a number that cannot be read so."""
    hours, minutes, seconds = numbers // 10_000, numbers // 100 % 100, numbers % 100
    is_wrong = (minutes >= 60) | (seconds >= 60) | (numbers % 1 > 0) | (numbers < 0)
    return np.where(is_wrong, np.inf, 3600 * hours + 60 * minutes + seconds)


def _read(
    cells: Cells, at: int, decimal: str | None, unit: float, parse: Callable[[str], float]
) -> Floats:
    """DuckDB reads the plain numbers, and `parse` each other spelling once."""
    if cells.types[at] == "number":
        return cells.floats(f"c{at} * {unit!r}::DOUBLE")
    text = _with_decimal_point(cells, trimmed(cells.as_text(at)), decimal)
    values = cells.floats(f"TRY_CAST({text} AS DOUBLE)") * unit
    unread = f"{text} IS NOT NULL AND TRY_CAST({text} AS DOUBLE) IS NULL"
    if np.isnan(values).any() and cells.first_row(unread) is not None:
        others = cells.coded(f"CASE WHEN {unread} THEN {text} END")
        parsed = np.full(len(others.values), np.nan)
        for code, written in enumerate(others.values):
            plain = unicodedata.normalize("NFKC", written).replace("\u2212", "-").strip().casefold()
            try:
                parsed[code] = math.nan if plain in MISSING else parse(plain)
            except InputError as error:
                raise CellError(others.first_row(code), error.cause) from None
        values = np.where(np.isnan(values), parsed[others.codes], values)
    return values


def _fits(column: str, mark: str) -> str:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{_GROUPS[mark]}]\d{{3}})+)"
    return rf"regexp_full_match({column}, '[-+]?{whole}([{mark}]\d*)?([eE][-+]?\d+)?\s*\pL*')"


def _with_decimal_point(cells: Cells, column: str, decimal: str | None) -> str:
    """SQL for the column with a decimal point, and nothing between thousands."""
    # Semicolons are what spreadsheets write where the decimal mark is a comma.
    # In a workbook or the like, only cells of text can have one.
    doubtful = "[.,]" if cells.separator == ";" or (cells.separator and decimal == ",") else ","
    if cells.first_row(rf"regexp_matches({column}, '{doubtful}|\d[{_SPACES}]\d')") is None:
        return column
    mark = _decimal_mark(cells, column, decimal)
    bare = f"replace(regexp_replace({column}, '[{_GROUPS[mark]}]', '', 'g'), ',', '.')"
    return f"CASE WHEN {_fits(column, mark)} THEN {bare} ELSE {column} END"


def _decimal_mark(cells: Cells, column: str, given: str | None) -> str:
    proof: dict[str, int] = {}
    for one, other in (".,", ",."):
        row = cells.first_row(f"{_fits(column, one)} AND NOT {_fits(column, other)}")
        proof |= {} if row is None else {one: row}
    mark = given or min(proof, key=proof.__getitem__, default=None)
    if mark is None:
        row = cells.first_row(f"{_fits(column, '.')} AND regexp_matches({column}, '[.,]')")
        if row is None:
            return "."
        fix = "pass --decimal . or --decimal ,"
        raise CellError(row, f"could have a decimal mark or a thousands mark: {fix}")
    for other, row in proof.items():
        if other != mark:
            why = "--decimal says" if given else f"line {cells.lines[proof[mark]]} has"
            raise CellError(row, f"does not have the decimal mark '{mark}', as {why}")
    return mark


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError("is not a number") from None


def _duration(text: str, unit: float) -> float:
    sign, size = (-1, text[1:]) if text.startswith("-") else (1, text)
    if re.fullmatch(r"\d+\.?\d*", size):
        return sign * float(size) * unit
    if re.fullmatch(r"\d+:\d\d", size):
        raise InputError(f"could be hours or minutes: write {size}:00 or 00:{size.zfill(5)}")
    try:
        if long := _CLOCK_WITH_DAYS.fullmatch(size):
            return sign * (86400 * int(long[1]) + parse_duration(long[2]))
        return sign * parse_duration(size.removeprefix("pt"))
    except InputError:
        raise InputError("is not a duration: write a number, 90s, 1h30m or 01:30:00") from None
