"""Axes in seconds, labelled as clock times, durations or shares at any zoom."""

from collections.abc import Iterable

from bokeh.models import (
    Axis,
    CustomJSHover,
    CustomJSTicker,
    CustomJSTickFormatter,
    DatetimeTickFormatter,
    Grid,
    NumeralTickFormatter,
)
from bokeh.plotting import figure

from restart_dask.model.clock import Day
from restart_dask.views.figures.theme import IS_NARROW

DAY = 86_400_000
"""On a date axis, which counts milliseconds."""

_ROUND_TIMES = f"""
const [low, high] = [Math.min(cb_data.start, cb_data.end), Math.max(cb_data.start, cb_data.end)]
const least = (high - low) / ({IS_NARROW} ? 3.5 : most)
if (!(least > 0 && isFinite(least))) return []
const decimal = (unit) => [1, 2, 5, 10]
    .map((each) => each * unit * 10 ** Math.floor(Math.log10(least / unit)))
    .find((each) => each >= least)
const sexagesimal = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400]
const step = least <= 10 ? decimal(1) : sexagesimal.find((each) => each >= least) ?? decimal(86400)
const first = Math.ceil((low + phase) / step)
const count = Math.floor((high + phase) / step) - first + 1
return Array.from({{length: count}}, (_, index) => (first + index) * step - phase)
"""

_DURATION = """
const size = Math.abs(tick), whole = Math.round(size)
const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60]
const parts = size < 60 ? [[Number(size.toPrecision(4)), "s"]]
    : [[hours, "h"], [minutes, "m"], [whole % 60, "s"]]
const shown = parts.slice(parts.findIndex(([it]) => it), parts.findLastIndex(([it]) => it) + 1)
const text = shown.map(([it, unit], at) => String(it).padStart(at ? 2 : 1, "0") + unit).join("")
return text ? (tick < 0 ? "-" : sign) + text : "0"
"""

_CLOCK_TIME = """
const step = ticks.length > 1 ? ticks[1] - ticks[0] : 60
return new Date(Math.round(1000 * (opening + tick))).toLocaleString("en-GB", {
    timeZone: zone,
    weekday: ticks.at(-1) - ticks[0] >= 86400 ? "short" : undefined,
    hour: "2-digit",
    minute: "2-digit",
    second: step < 60 ? "2-digit" : undefined,
    fractionalSecondDigits: step < 0.1 ? 3 : step < 1 ? 1 : undefined,
})
"""


def clock_axis(drawn: figure, day: Day) -> None:
    """Label x in the batch's own zone, wherever the reader is; or from the opening, without one."""
    if (opens := day.clock.opens) is None:
        duration_axis(drawn.xaxis, drawn.xgrid, sign="+")
        return
    text = CustomJSTickFormatter(
        args={"opening": day.opening, "zone": day.clock.zone.key}, code=_CLOCK_TIME
    )
    _apply(drawn.xaxis, drawn.xgrid, text, 3600 * opens.hour + 60 * opens.minute + opens.second, 9)


def duration_axis(
    axes: Iterable[Axis], grids: Iterable[Grid], *, sign: str = "", most: int = 7
) -> None:
    _apply(axes, grids, CustomJSTickFormatter(args={"sign": sign}, code=_DURATION), 0, most)


def share_text() -> NumeralTickFormatter:
    return NumeralTickFormatter(format="0.[00]%")


def _apply(
    axes: Iterable[Axis], grids: Iterable[Grid], text: CustomJSTickFormatter, phase: int, most: int
) -> None:
    ticker = CustomJSTicker(args={"phase": phase, "most": most}, major_code=_ROUND_TIMES)
    for axis in axes:
        axis.update(ticker=ticker, formatter=text)
    for grid in grids:
        grid.ticker = ticker


def date_axis(drawn: figure) -> None:
    """For an x axis of whole days."""
    drawn.xaxis.formatter = DatetimeTickFormatter(hours="", days="%d %b", months="%b %Y")


def duration_tooltip() -> CustomJSHover:
    return CustomJSHover(code=f"const tick = value, sign = ''{_DURATION}")
