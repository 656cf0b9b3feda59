"""A Gantt chart on clock time."""

import math

from bokeh.models import DataRange1d
from bokeh.plotting import figure

from restart_dask.views.charts.gantt import Gantt, Span
from restart_dask.views.colours import INK
from restart_dask.views.figures.axes import clock_axis
from restart_dask.views.figures.theme import (
    DASHED,
    Style,
    add_keys,
    add_picked_span,
    add_rows,
    plot,
    row_label,
    source_of,
)

_MARKS = {False: ("SLA", "white"), True: ("SLA at risk or broken", INK)}


def gantt(chart: Gantt) -> figure:
    drawn = plot(1, x_range=DataRange1d(range_padding=0.1))
    rows = list(enumerate(chart.rows))
    first, last = _reach(chart)
    add_rows(drawn, 24 if len(rows) > 12 else 30, [*map(row_label, chart.rows)])
    add_picked_span(drawn)
    bars = source_of(
        ("start", "end", "top", "bottom", "colour", "key"),
        (
            (start, end, y + style.top, y + style.bottom, style.colour, style.meaning)
            for y, row in rows
            for start, end, style in row.bars
        ),
    )
    ranges = source_of(
        ("xs", "ys", "key"),
        (
            _whisker(y, *row.likely_end)
            for y, row in rows
            if row.likely_end and first <= row.likely_end[1] and row.likely_end[0] <= last
        ),
    )
    marks = source_of(
        ("x", "y", "key", "fill"),
        (
            (time, y, *_MARKS[at_risk])
            for y, row in rows
            for time, at_risk in row.marks
            if first <= time <= last
        ),
    )
    lines = source_of(("x", "key"), chart.lines)
    diamond: Style = {"marker": "diamond", "size": 15, "line_color": INK, "line_width": 1.5}
    add_keys(
        drawn,
        drawn.quad("start", "end", "top", "bottom", color="colour", source=bars),
        drawn.multi_line("xs", "ys", color=INK, source=ranges),
        drawn.vspan("x", color=INK, line_dash=DASHED, line_width=1.5, source=lines),
        drawn.scatter("x", "y", fill_color="fill", source=marks, **diamond),
    )
    clock_axis(drawn, chart.day)
    return drawn


def _reach(chart: Gantt) -> Span:
    """Anything further from the bars would squeeze them, so it is left to the tooltips."""
    times = [time for row in chart.rows for bar in row.bars for time in (bar.start, bar.end)]
    first, last = min(times, default=-math.inf), max(times, default=math.inf)
    return first - 4 * (last - first), last + 4 * (last - first)


def _whisker(y: int, low: float, high: float) -> tuple[list[float], list[float], str]:
    cap = [y - 0.18, y + 0.18, y]
    return [low] * 3 + [high] * 3, cap + cap[::-1], "Forecast end, P5–P95"
