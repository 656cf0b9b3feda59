"""A Gantt chart on clock time."""

import math

from bokeh.models import DataRange1d
from bokeh.plotting import figure

from restart_dask.views.charts.night import NightChart
from restart_dask.views.colours import INK
from restart_dask.views.figures.axes import clock_axis
from restart_dask.views.figures.theme import Style, add_keys, add_picked_span, row_plot, source_of

_MARKS = {False: ("SLA", "white"), True: ("SLA at risk or broken", INK)}
_DIAMOND: Style = {"marker": "diamond", "size": 15, "line_color": INK, "line_width": 1.5}


def gantt(chart: NightChart) -> figure:
    rows = chart.rows()
    drawn = row_plot(rows, 24 if len(rows) > 12 else 30, x_range=DataRange1d(range_padding=0.1))
    add_picked_span(drawn)
    # What lies far from the bars would squeeze them, so it is left to the tooltips.
    times = [time for row in rows for bar in row.bars for time in (bar.start, bar.end)]
    first, last = min(times, default=-math.inf), max(times, default=math.inf)
    first, last = first - 4 * (last - first), last + 4 * (last - first)
    bars, whiskers, marks = [], [], []
    for y, row in enumerate(rows):
        bars += [(a, b, y + it.top, y + it.bottom, it.colour, it.meaning) for a, b, it in row.bars]
        marks += [(x, y, *_MARKS[at_risk]) for x, at_risk in row.marks if first <= x <= last]
        if row.likely_end and first <= row.likely_end[1] and row.likely_end[0] <= last:
            whiskers.append(_whisker(y, *row.likely_end))
    of_bars = source_of(("start", "end", "top", "bottom", "colour", "key"), bars)
    of_marks = source_of(("x", "y", "key", "fill"), marks)
    add_keys(
        drawn,
        drawn.quad("start", "end", "top", "bottom", color="colour", source=of_bars),
        drawn.multi_line("xs", "ys", color=INK, source=source_of(("xs", "ys", "key"), whiskers)),
        drawn.scatter("x", "y", fill_color="fill", source=of_marks, **_DIAMOND),
    )
    clock_axis(drawn, chart.day, chart.lines)
    return drawn


def _whisker(y: int, low: float, high: float) -> tuple[list[float], list[float], str]:
    cap = [y - 0.18, y + 0.18, y]
    return [low] * 3 + [high] * 3, cap + cap[::-1], "Forecast end, P5–P95"
