"""Times, chances and names as people read them, the same in every view."""

from restart_dask.model.clock import Day
from restart_dask.model.units import format_duration

_NEVER = 1e9
"""Seconds. The simulator puts the end of a job that fails for good beyond this."""


def clock_time(day: Day, seconds: float) -> str:
    """``Tue 06:20``; or ``+6h20m``, where the batch does not say when its day opens."""
    if seconds >= _NEVER:
        return "never"
    if day.clock.opens is None or not seconds > -_NEVER:
        return ("+" if seconds >= 0 else "") + format_duration(seconds)
    moment = day.moment(round(seconds))
    return moment.strftime("%a %H:%M:%S" if moment.second else "%a %H:%M")


def chance(probability: float) -> str:
    """A simulated chance is never shown as certain."""
    if probability > 0.999:
        return ">99.9%"
    return "<0.1%" if probability < 0.001 else f"{probability:.1%}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def signed(seconds: float) -> str:
    """``+5m`` or ``-5m``; empty for next to nothing."""
    rounded = round(seconds, 3 if abs(seconds) < 10 else None)
    return ("+" if rounded > 0 else "") + format_duration(rounded) if rounded else ""
