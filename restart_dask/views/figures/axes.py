"""Axes in seconds, labelled as clock times, durations or shares at any zoom."""

from collections.abc import Iterable
from typing import Literal

from bokeh import models
from bokeh.plotting import figure

from restart_dask.model.clock import Day
from restart_dask.views.charts.rows import Line
from restart_dask.views.colours import INK
from restart_dask.views.figures.theme import DASHED, IS_NARROW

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


def clock_axis(drawn: figure, day: Day, lines: Iterable[Line]) -> None:
    """Label x in the batch's own zone, wherever the reader is; or from the opening, without one."""
    for time, meaning in lines:
        drawn.vspan([time], color=INK, line_dash=DASHED, line_width=1.5, legend_label=meaning)
    if (opens := day.clock.opens) is None:
        duration_axis(drawn, "x", sign="+")
        return
    arguments = {"opening": day.opening, "zone": day.clock.zone.key}
    text = models.CustomJSTickFormatter(args=arguments, code=_CLOCK_TIME)
    _apply(drawn, "x", text, phase=3600 * opens.hour + 60 * opens.minute + opens.second, most=9)


def duration_axis(drawn: figure, side: Literal["x", "y"], *, sign: str = "") -> None:
    text = models.CustomJSTickFormatter(args={"sign": sign}, code=_DURATION)
    _apply(drawn, side, text, phase=0, most=7)


def _apply(drawn: figure, side: str, text: models.TickFormatter, *, phase: int, most: int) -> None:
    """At most `most` ticks, at round times once `phase` seconds are added."""
    ticker = models.CustomJSTicker(args={"phase": phase, "most": most}, major_code=_ROUND_TIMES)
    getattr(drawn, f"{side}axis").update(ticker=ticker, formatter=text)
    getattr(drawn, f"{side}grid").ticker = ticker


def date_axis(drawn: figure) -> None:
    """For an x axis of whole days."""
    drawn.xaxis.formatter = models.DatetimeTickFormatter(hours="", days="%d %b", months="%b %Y")


def share_text() -> models.TickFormatter:
    return models.NumeralTickFormatter(format="0.[00]%")


def duration_tooltip() -> models.CustomJSHover:
    return models.CustomJSHover(code=f"const tick = value, sign = ''{_DURATION}")
