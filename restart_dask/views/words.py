"""Times, chances and names as people read them, the same in every view."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from restart_dask.model.clock import Day
from restart_dask.model.units import format_duration

BY_URGENCY = ("failed", "unknown", "held", "running", "waiting", "skipped", "success")
"""The statuses of the jobs of a run, in the order in which they are shown."""
SECONDS_MATTER = 600.0
"""Seconds. A longer estimate is given to the minute."""
NEVER = 1e9
"""Seconds. The simulator puts the end of a job that fails for good beyond this."""


def clock_time(day: Day, seconds: float) -> str:
    """``Tue 06:20``; or ``+6h20m``, where the batch does not say when its day opens."""
    if seconds >= NEVER:
        return "never"
    if day.clock.opens is None or not seconds > -NEVER:
        return ("+" if seconds >= 0 else "") + format_duration(seconds)
    moment = day.moment(round(seconds))
    return moment.strftime("%a %H:%M:%S" if moment.second else "%a %H:%M")


def when(day: Day, seconds: float) -> str:
    """The `clock_time` of a forecast: rounded up to the minute, once seconds no longer matter."""
    is_rough = SECONDS_MATTER < abs(seconds) < NEVER
    rounded = math.ceil(seconds / 60 - 1e-6) * 60 if is_rough else float(f"{seconds:.3g}")
    return clock_time(day, rounded)


def roughly(seconds: float) -> str:
    """An estimated duration. One that was measured or set takes `format_duration`.

    >>> roughly(10_811), roughly(-3_647), roughly(95.2), roughly(0.188423)
    ('3h', '-1h01m', '1m35s', '188ms')
    """
    if SECONDS_MATTER < abs(seconds) < math.inf:
        return format_duration(round(seconds / 60) * 60)
    return format_duration(seconds if abs(seconds) >= 60 else float(f"{seconds:.3g}"))


def money(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 1e15 or cost.is_integer() else f"{cost:,.10g}"


def chance(probability: float, nights: int = 100) -> str:
    """No surer than so many nights can show: ``>90%`` for 10, ``>99%`` for 100, or ``>99.9%``."""
    least = 0.001 if nights >= 1000 else 0.01 if nights >= 100 else 0.1
    if probability > 1 - least:
        return f">{100 - 100 * least:g}%"
    return f"<{100 * least:g}%" if probability < least else f"{probability:.1%}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def tally(counts: Mapping[Any, int]) -> str:
    """How many jobs have each status.

    >>> tally({"failed": 1, "held": 0, "success": 1200})
    '1 failed, 1,200 succeeded'
    """
    parts = (f"{counts[status]:,} {status}" for status in BY_URGENCY if counts.get(status))
    return ", ".join(parts).replace("success", "succeeded")


def signed(seconds: float, text: Callable[[float], str] = format_duration) -> str:
    """``+5m`` or ``-5m``; empty for next to nothing."""
    rounded = round(seconds, 3 if abs(seconds) < 10 else None)
    return ("+" if rounded > 0 else "") + text(rounded) if rounded else ""
