"""Columns of dates and times.

A cell is cut at its first colon into a date, a time of day and what follows (``PM``, an offset).
DuckDB reads the times of day. A column has few different dates and endings, so each of them is
read once, in Python, in whichever way it is spelt.
"""

import datetime as dt
import math
import re
import unicodedata
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats.source import DateOrder
from restart_dask.formats.tables.cells import MISSING, CellError, Cells, Coded
from restart_dask.model.graph import Floats

DAY = 86400
_EPOCH = dt.datetime(1970, 1, 1)
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAY = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_ENDING = re.compile(r"(?:([ap])\.?m\.?)?\s*([a-z]*)\s*(?:([-+])(\d\d?):?(\d\d)?)?")
_SINCE_EPOCH = (6e8, 4.2e9)
"""Seconds, from 1989 to 2103: narrow enough for a number's size to tell its unit."""
_NO_DATE = "is not a date: write it as 2026-01-31, and any time as 2026-01-31 22:30:00"


class Stamps(NamedTuple):
    """Timestamps as they are written, in seconds. A part that is not written is NaN."""

    midnight: Floats
    """Of the date, counted as if the clocks never changed."""
    clock: Floats
    offset: Floats

    def instants(self, zone: ZoneInfo, fold: int = 0) -> Floats:
        """Seconds since the epoch. Times without an offset are in `zone`."""
        wall = self.midnight + np.nan_to_num(self.clock)
        instants, is_local = wall - self.offset, np.isnan(self.offset)
        instants[is_local] = localise(wall[is_local], zone, fold)
        return instants


def localise(wall: Floats, zone: ZoneInfo, fold: int = 0) -> Floats:
    """Seconds since the epoch. With `fold`, a time that occurs twice is the second of the two."""

    def offsets(times: Floats) -> Floats:
        naive = (_EPOCH + dt.timedelta(seconds=time) for time in times.tolist())
        found = (zone.utcoffset(moment.replace(fold=fold)) for moment in naive)
        return np.array([offset.total_seconds() if offset else 0.0 for offset in found])

    known = ~np.isnan(wall)
    if not known.any():
        return wall
    earliest = math.floor(np.nanmin(wall) / DAY)
    day = np.where(known, wall / DAY - earliest, 0).astype(np.intp)
    at_midnight = offsets((earliest + np.arange(day.max() + 2.0)) * DAY - 1)
    offset = at_midnight[day]
    # Clocks that go back at midnight repeat the hour before it.
    changes = np.convolve(np.diff(at_midnight) != 0, [1, 1, 1])[1:-1] > 0
    near = changes[day] & known
    minutes, minute = np.unique(wall[near] // 60, return_inverse=True)
    offset[near] = offsets(minutes * 60)[minute]
    return wall - offset


def read_stamps(cells: Cells, column: str, order: DateOrder | None, zone: ZoneInfo) -> Stamps:
    return _plain_stamps(cells, column) or _any_stamps(cells, column, order, zone)


def _plain_stamps(cells: Cells, column: str) -> Stamps | None:
    """A quicker way for a column that is all in ISO 8601, in local time or UTC."""
    plain = r"(19[7-9]|20\d)\d-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?Z?)?"
    if cells.first_row(f"NOT regexp_full_match({column}, '{plain}')") is not None:
        return None
    wall = cells.floats(f"epoch_us(TRY_CAST({column} AS TIMESTAMP))")
    length = cells.floats(f"strlen({column})")
    if (np.isnan(wall) & (length > 0)).any():
        return None
    midnight = np.floor(wall / (DAY * 1e6)) * DAY
    clock = np.where(length > len("YYYY-MM-DD"), (wall - midnight * 1e6) / 1e6, np.nan)
    return Stamps(midnight, clock, np.where(cells.flags(f"suffix({column}, 'Z')"), 0.0, np.nan))


def _any_stamps(cells: Cells, column: str, order: DateOrder | None, zone: ZoneInfo) -> Stamps:
    parts = cells.derived(_cut(column))
    midnight = _midnights(parts.coded("day"), order)
    clock = parts.floats("clock")
    if (row := parts.first_row("timed AND clock IS NULL")) is not None:
        raise CellError(row, "has no valid time of day: write it as 2026-01-31 22:30:00")
    endings = parts.coded("ending")
    half, offset = _endings(endings, zone)[endings.codes].T
    if (bad := ~np.isnan(half) & (clock >= 13 * 3600)).any():
        raise CellError(int(bad.argmax()), "has an hour above 12 beside AM or PM")
    clock = np.where(np.isnan(half), clock, clock % (DAY / 2) + half)
    counted = _since_epoch(parts.floats("counted"))
    is_counted = ~np.isnan(counted)
    clock[is_counted] = counted[is_counted] % DAY
    midnight[is_counted] = (counted - clock)[is_counted]
    return Stamps(midnight, clock, np.where(is_counted, 0.0, offset))


def _cut(column: str) -> str:
    compact = r"'^((?:19|20)\d{6})T?(\d\d)(\d\d)(\d\d)(Z?)$', '\1 \2:\3:\4\5'"
    return f"""
        WITH whole AS (
            SELECT CASE WHEN contains({column}, ':') THEN {column}
                ELSE regexp_replace({column}, {compact}) END AS text, instr(text, ':') AS colon
            FROM cells),
        halves AS (
            SELECT text, colon, replace(substr(text, greatest(colon - 2, 1)), ',', '.') AS rest,
                if(colon = 0 AND length(text) > 8, TRY_CAST(text AS DOUBLE), NULL) AS counted
            FROM whole),
        thirds AS (
            SELECT *, CASE WHEN colon > 0 THEN ltrim(substr(rest, 2), '0123456789:.') END AS ending,
                left(rest, length(rest) - length(ending)) AS time
            FROM halves)
        SELECT colon > 0 AS timed, ending, counted,
            CASE WHEN colon > 0 THEN left(text, greatest(colon - 3, 0))
                WHEN counted IS NULL THEN text END AS day,
            CASE WHEN NOT (time LIKE '%:' OR time LIKE '%:_')
                THEN epoch(TRY_CAST(CASE WHEN time[1] = 'T' THEN time[2:] ELSE time END AS TIME))
            END AS clock
        FROM thirds"""


def _since_epoch(counted: Floats) -> Floats:
    """Seconds, from seconds, milliseconds, microseconds or nanoseconds."""
    seconds = np.full(len(counted), np.nan)
    if np.isnan(counted).all():
        return seconds
    for unit in (1, 1e3, 1e6, 1e9):
        fits = (counted >= _SINCE_EPOCH[0] * unit) & (counted < _SINCE_EPOCH[1] * unit)
        seconds[fits] = counted[fits] / unit
    if (bad := np.isnan(seconds) & ~np.isnan(counted)).any():
        raise CellError(int(bad.argmax()), _NO_DATE)
    return seconds


def _midnights(days: Coded, order: DateOrder | None) -> Floats:
    """The whole column has one order of day and month. Where it could have either, ask."""
    orders: tuple[DateOrder, ...] = (order,) if order else ("dmy", "mdy")
    readings = np.array([[_midnight(text, each) for text in days.values] for each in orders])
    unread = np.isinf(readings)
    if unread.all(axis=0).any():
        complaint = _NO_DATE + (f", or check --date-order {order}" if order else "")
        raise CellError(days.first_row(int(unread.all(axis=0).argmax())), complaint)
    whole = readings[~unread.any(axis=1)]
    if not len(whole):
        row = days.first_row(int(unread.argmax(axis=1).max()))
        raise CellError(row, "has day and month in another order than the dates above it")
    differ = np.abs(whole[0] - whole[-1]) > 0
    if differ.any() and not re.search(r"\d\.\d", days.values[int(differ.argmax())]):
        raise CellError(
            days.first_row(int(differ.argmax())),
            "could have the day or the month first: pass --date-order dmy or --date-order mdy",
        )
    found: Floats = whole[0][days.codes]
    return found


def _midnight(written: str, order: DateOrder) -> float:
    """NaN for an empty cell, and infinity for one that is no date."""
    text = unicodedata.normalize("NFKC", written).strip().casefold()
    if text in MISSING:
        return math.nan
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)(\.0)?\b", r"\1-\2-\3", re.sub(r"(?<=\d)t$", "", text))
    words = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    try:
        year, month, day = _fields([word for word in words if not _WEEKDAY.fullmatch(word)], order)
        year += 2000 if year < 70 else 1900 if year < 100 else 0
        date = dt.datetime(year, month, day)
    except (ValueError, OverflowError):
        return math.inf
    return (date - _EPOCH).total_seconds() if 1970 <= year <= 2200 else math.inf


def _fields(words: list[str], order: DateOrder) -> tuple[int, int, int]:
    """Year, month and day. Raises `ValueError`."""
    first, second, third = words
    if len(first) == 4 and first.isdigit():
        return int(first), _month(second), int(third)
    if len(third) not in (2, 4):
        raise ValueError(third)
    if not first.isdigit() or (second.isdigit() and order == "mdy"):
        return int(third), _month(first), int(second)
    return int(third), _month(second), int(first)


def _month(word: str) -> int:
    if word.isdigit():
        return int(word)
    return [len(word) > 2 and month.startswith(word) for month in _MONTHS.split()].index(True) + 1


def _endings(endings: Coded, zone: ZoneInfo) -> NDArray[np.float64]:
    """For each ending, the start of its half of the day and its offset from UTC, or NaN."""
    seasons = (dt.datetime(dt.date.today().year, month, 1, tzinfo=zone) for month in (1, 7))
    named = {str(s.tzname()).casefold(): (s.utcoffset() or dt.timedelta()) for s in seasons}
    offsets = {"": math.nan, "z": 0.0, "utc": 0.0, "gmt": 0.0}
    offsets |= {name: offset.total_seconds() for name, offset in named.items()}
    read = np.empty((len(endings.values), 2))
    for code, written in enumerate(endings.values):
        match = _ENDING.fullmatch(written.strip().casefold())
        if not match or not (match[3] or match[2] in offsets):
            raise CellError(
                endings.first_row(code),
                "ends in an unknown time zone: write an offset such as -05:00, or none",
            )
        half, name, sign, hours, minutes = match.groups()
        read[code, 0] = {"a": 0, "p": DAY / 2}.get(half, math.nan)
        read[code, 1] = (
            int(sign + "1") * (3600 * int(hours) + 60 * int(minutes or 0))
            if sign
            else offsets[name]
        )
    return read
