"""Durations and fractions, as people write them."""

import math
import re
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache

from restart_dask.model.errors import InputError

DurationLike = float | str | timedelta

LONGEST_DURATION = 1e12
"""Seconds. Sums of longer ones would lose the precision that deadlines need."""

SECONDS_IN = {
    spelling: seconds
    for spellings, seconds in {
        "ns nsec nanos nanosecond nanoseconds": 1e-9,
        "us μs usec micros microsecond microseconds": 1e-6,
        "ms msec msecs millis millisecond milliseconds": 1e-3,
        "s sec secs second seconds": 1.0,
        "m min mins minute minutes": 60.0,
        "h hr hrs hour hours": 3600.0,
        "d day days": 86400.0,
    }.items()
    for spelling in spellings.split()
}

_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
_TERM = re.compile(rf"({_NUMBER})\s*([^\W\d_]+)\s*")
_TERMS = re.compile(rf"(?:{_TERM.pattern})+")
_STOPWATCH = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")


def parse_duration(value: object) -> float:
    """Seconds in a number, a `timedelta`, or text such as ``1h30m`` or ``01:30:00``.

    >>> parse_duration("1h30m"), parse_duration("01:30:00"), parse_duration(90)
    (5400.0, 5400.0, 90.0)
    """
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    else:
        # Through `str`, so that True is refused and a huge integer becomes infinite.
        seconds = value if type(value) is float else _seconds_in_text(str(value))
    if seconds < 0:
        raise InputError(f"a duration cannot be negative, but this is '{value}'")
    if not seconds <= LONGEST_DURATION:
        raise InputError(f"'{value}' is not a duration of at most {LONGEST_DURATION:g} seconds")
    return seconds


@lru_cache(maxsize=4096)
def _seconds_in_text(written: str) -> float:
    with suppress(ValueError):
        return float(written)
    text = written.strip().casefold()
    sign = -1.0 if text.startswith("-") else 1.0
    text = text.removeprefix("-")
    if stopwatch := _STOPWATCH.fullmatch(text):
        hours, minutes, seconds = map(float, stopwatch.groups())
        return sign * (3600 * hours + 60 * minutes + seconds)
    if re.fullmatch(r"\d+:\d\d", text):
        fix = f"write {text}:00 or 00:{text.zfill(5)}"
        raise InputError(f"'{written}' could be hours or minutes: {fix}")
    terms = _TERM.findall(text) if _TERMS.fullmatch(text) else []
    if not terms or any(unit not in SECONDS_IN for _, unit in terms):
        raise InputError(f"'{written}' is not a duration: write seconds, 90s, 1h30m or 01:30:00")
    return sign * sum(float(amount) * SECONDS_IN[unit] for amount, unit in terms)


def parse_fraction(value: object) -> float:
    """A share between 0 and 1, from ``50%`` or ``0.5``."""
    text = str(value).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise InputError(f"'{value}' is not a share from 0% to 100%: write it as 50% or 0.5")
    return share


def format_duration(seconds: float) -> str:
    """A duration for people to read, which `parse_duration` reads back to its precision.

    Minutes are never left out between hours and seconds, where the seconds would pass for them.

    >>> [format_duration(seconds) for seconds in (5400, 10_811, 75, 0.1884, 0.00002)]
    ['1h30m', '3h00m11s', '1m15s', '188.4ms', '20us']
    """
    if not math.isfinite(seconds):
        return "infinite" if math.isinf(seconds) else "unknown"
    if seconds < 0:
        return "-" + format_duration(-seconds)
    if seconds < 60:
        unit = next((it for it in ("s", "ms", "us") if seconds >= SECONDS_IN[it]), "ns")
        amount = float(f"{round(seconds, 9) / SECONDS_IN[unit]:.4g}")
        return f"{amount:g}{unit}" if amount else "0s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    text = f"{hours}h{minutes:02}m" if hours else f"{minutes}m"
    return f"{text}{rest:02}s" if rest else text.replace("h00m", "h")
