"""Columns of dates and times.

A cell is cut at its first colon into a date, a time of day and what follows (``PM``, an offset).
DuckDB reads the times of day. A column has few different dates and endings, so each of them is
read once, the dates by `dateutil`.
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
from restart_dask.formats.tables.cells import MISSING, Categorical, CellError, Cells, trimmed
from restart_dask.model.graph import Flags, Floats

DAY = 86400
_EPOCH = dt.datetime(1970, 1, 1)
_DEFAULTS = (dt.datetime(2000, 1, 1), dt.datetime(2004, 3, 3))
_YEARS = range(1970, 2201)
_ENDING = re.compile(r"(?:([ap])\.?m\.?)?\s*([a-z]*)\s*(?:([-+])(\d\d?):?(\d\d)?)?")
_IN_FIGURES = re.compile(r"(?:[a-z]+,? )?(\d\d?)([-/.]|(?=\d{4}$)) ?(\d\d?)\2 ?(\d\d|\d{4}),?")
"""A date that does not show which of its numbers is the day."""
_RESPELT = {
    r"^(\d+/\pL{3}/\d{4}):": r"\1 ",  # Web servers
    r"^(\pL{3} \pL{3} +\d+) (\d+:\d\d:\d\d.*) (\d{4})$": r"\1 \3 \2",  # date(1)
    r"([-+]\d{4}) [A-Z]+$": r"\1",  # Go
    r"^/Date\((\d+)[-+\d]*\)/$": r"\1",  # PowerShell
}
"""Timestamps that must be rewritten before they can be cut."""
_SINCE_EPOCH = (6e8, 4.2e9)
"""Seconds, from 1989 to 2103: narrow enough for a number's size to tell its unit."""
_NO_DATE = "is not a date: write it as 2026-01-31, and any time as 2026-01-31 22:30:00"


class Timestamps(NamedTuple):
    """Timestamps as they are written."""

    wall: Floats
    """Seconds since 1970 as if the clocks never changed, or since midnight; NaN if empty."""
    offset: Floats
    """From UTC; NaN where it is not written."""
    lacks_date: Flags
    lacks_clock: Flags

    @classmethod
    def of(
        cls, wall: Floats, offset: float = math.nan, *, lacks_clock: bool = False
    ) -> "Timestamps":
        """Timestamps that all have a date, and are written alike."""
        return cls(*np.broadcast_arrays(wall, offset, False, lacks_clock))

    def on(self, midnight: Floats) -> "Timestamps":
        """With these dates for the times that lack one."""
        if not self.lacks_date.any():
            return self
        is_dated = self.lacks_date & ~np.isnan(midnight)
        wall = np.where(is_dated, midnight + self.wall, self.wall)
        return self._replace(wall=wall, lacks_date=self.lacks_date & ~is_dated)

    def instants(self, zone: ZoneInfo, fold: int = 0) -> Floats:
        """Seconds since the epoch. Times without an offset are in `zone`."""
        is_local = np.isnan(self.offset)
        if is_local.all():
            return localise(self.wall, zone, fold)
        if not self.offset.any():
            return self.wall
        instants = self.wall - self.offset
        instants[is_local] = localise(self.wall[is_local], zone, fold)
        return instants


def localise(wall: Floats, zone: ZoneInfo, fold: int = 0) -> Floats:
    """Seconds since the epoch. With `fold`, a time that occurs twice is the second of the two."""

    def offsets(times: Floats) -> Floats:
        naive = (_EPOCH + dt.timedelta(seconds=time) for time in times.tolist())
        found = (zone.utcoffset(moment.replace(fold=fold)) for moment in naive)
        return np.array([offset.total_seconds() if offset else 0.0 for offset in found])

    known = ~np.isnan(wall)
    if not known.any() or zone.key == "UTC":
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


def read_stamps(cells: Cells, at: int, order: DateOrder | None, zone: ZoneInfo) -> Timestamps:
    kind = cells.types[at]
    if kind in ("date", "local", "utc"):
        wall = cells.floats(f"epoch(c{at})")
        if (bad := (wall < 0) | (wall > 365.25 * DAY * len(_YEARS))).any():
            raise CellError(int(bad.argmax()), _NO_DATE)
        return Timestamps.of(wall, 0.0 if kind == "utc" else math.nan, lacks_clock=kind == "date")
    return _from_text(cells, trimmed(cells.as_text(at)), order, zone)


def _from_text(cells: Cells, column: str, order: DateOrder | None, zone: ZoneInfo) -> Timestamps:
    first = cells.first_row(f"{column} IS NOT NULL") or 0
    for pattern, plain in _RESPELT.items():
        if cells.text(first, f"regexp_extract({column}, '{pattern}')"):
            column = f"regexp_replace({column}, '{pattern}', '{plain}')"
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
    has_date, has_clock = ~np.isnan(midnight), ~np.isnan(clock)
    wall = np.where(has_date | has_clock, np.nan_to_num(midnight) + np.nan_to_num(clock), counted)
    offset = np.where(np.isnan(counted), offset, 0.0)
    return Timestamps(wall, offset, has_clock & ~has_date, has_date & ~has_clock)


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


def _midnights(days: Categorical, order: DateOrder | None) -> Floats:
    """The whole column has one order of day, month and year. Where it could have two, ask."""
    orders: tuple[DateOrder, ...] = (order,) if order else ("dmy", "mdy", "ymd")
    readings = np.array([[_midnight(text, each) for text in days.values] for each in orders])
    unread = np.isinf(readings)
    if unread.all(axis=0).any():
        complaint = _NO_DATE + (f", or check --date-order {order}" if order else "")
        raise CellError(days.first_row(int(unread.all(axis=0).argmax())), complaint)
    fitting = np.flatnonzero(~unread.any(axis=1))
    if not len(fitting):
        row = days.first_row(int(unread.argmax(axis=1).max()))
        raise CellError(row, "has day and month in another order than the dates above it")
    differ = np.ptp(readings[fitting], axis=0) > 0
    if differ.any() and not re.search(r"\d\. ?\d", days.values[int(differ.argmax())]):
        options = " or ".join(f"--date-order {orders[at]}" for at in fitting)
        raise CellError(days.first_row(int(differ.argmax())), f"is ambiguous: pass {options}")
    found: Floats = readings[fitting[0]][days.codes]
    return found


def _midnight(written: str, order: DateOrder) -> float:
    """NaN for an empty cell, and infinity for one that is no date in this order."""
    text = unicodedata.normalize("NFKC", written).casefold().removesuffix(".0")
    if text in MISSING or text == "unknown":
        return math.nan
    date = _date(re.sub(r"(?<=\d)t$", "", text[:60]), order)
    return (date - _EPOCH).total_seconds() if date and date.year in _YEARS else math.inf


def _date(text: str, order: DateOrder) -> dt.datetime | None:
    from dateutil import parser

    figures = _IN_FIGURES.fullmatch(text)
    if figures and order == "ymd" and (figures[2] not in ("", "-") or len(figures[4]) > 2):
        return None
    rules = parser.parserinfo(order == "dmy", order == "ymd") if figures else None
    try:
        # dateutil fills in what is missing, and swaps day and month where only that fits.
        date, other = (parser.parse(text, rules, default=default) for default in _DEFAULTS)
    except (ValueError, OverflowError):
        return None
    first = {"d": date.day, "m": date.month, "y": date.year % 100}[order[0]]
    second = date.day if order == "mdy" else date.month
    is_as_asked = not figures or (int(figures[1]), int(figures[3])) == (first, second)
    return date if date == other and is_as_asked and not date.tzinfo else None


def _endings(endings: Categorical, zone: ZoneInfo) -> NDArray[np.float64]:
    """For each ending, the start of its half of the day and its offset from UTC, or NaN."""
    seasons = (dt.datetime(dt.date.today().year, month, 1, tzinfo=zone) for month in (1, 7))
    named = {str(s.tzname()).casefold(): (s.utcoffset() or dt.timedelta()) for s in seasons}
    offsets = {"": math.nan, "z": 0.0, "utc": 0.0, "gmt": 0.0}
    offsets |= {name: offset.total_seconds() for name, offset in named.items()}
    read = np.empty((len(endings.values), 2))
    for code, written in enumerate(endings.values):
        match = _ENDING.fullmatch(written.strip().casefold())
        if not match or not (match[3] or match[2] in offsets):
            complaint = "ends in an unknown time zone: write an offset such as -05:00, or none"
            raise CellError(endings.first_row(code), complaint)
        half, name, sign, hours, minutes = match.groups()
        size = 3600 * int(hours or 0) + 60 * int(minutes or 0)
        offset = {"+": size, "-": -size}[sign] if sign else offsets[name]
        read[code] = {"a": 0, "p": DAY / 2}.get(half, math.nan), offset
    return read
