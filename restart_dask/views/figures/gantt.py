"""A Gantt chart on clock time."""

import math

from bokeh.models import ColumnDataSource, DataRange1d

from restart_dask.views.charts.schedule import Row, Schedule, Span
from restart_dask.views.colours import INK
from restart_dask.views.figures.axes import clock_axis
from restart_dask.views.figures.theme import (
    DASHED,
    Caption,
    Rows,
    Style,
    add_keys,
    columns,
    label,
    plot,
)

_MARKS = {False: ("SLA", "white"), True: ("SLA at risk or broken", INK)}


class Gantt:
    """`show` redraws it in place, so that a live page keeps its zoom."""

    def __init__(self, schedule: Schedule) -> None:
        self.figure = drawn = plot(1, x_range=DataRange1d(range_padding=0.05))
        self._rows = Rows(drawn, 20 if len(schedule.rows) > 12 else 30)
        self._bars, self._ranges, self._marks, self._lines = (ColumnDataSource() for _ in range(4))
        self.show(schedule)
        diamond: Style = {"marker": "diamond", "size": 15, "line_color": INK, "line_width": 1.5}
        add_keys(
            drawn,
            drawn.quad("start", "end", "top", "bottom", color="colour", source=self._bars),
            drawn.multi_line("xs", "ys", color=INK, source=self._ranges),
            drawn.vspan("x", color=INK, line_dash=DASHED, line_width=1.5, source=self._lines),
            drawn.scatter("x", "y", fill_color="fill", source=self._marks, **diamond),
        )
        drawn.legend.ncols = 5
        clock_axis(drawn, schedule.day)

    def show(self, schedule: Schedule) -> None:
        rows = list(enumerate(schedule.rows))
        first, last = _reach(schedule)
        self._rows.show([*map(_caption, schedule.rows)])
        self._bars.data = columns(
            ("start", "end", "top", "bottom", "colour", "key"),
            (
                (start, end, y + look.top, y + look.bottom, look.colour, look.meaning)
                for y, row in rows
                for start, end, look in row.bars
            ),
        )
        self._ranges.data = columns(
            ("xs", "ys", "key"),
            (
                _whisker(y, *row.likely_end)
                for y, row in rows
                if row.likely_end and first <= row.likely_end[1] and row.likely_end[0] <= last
            ),
        )
        self._marks.data = columns(
            ("x", "y", "key", "fill"),
            (
                (time, y, *_MARKS[at_risk])
                for y, row in rows
                for time, at_risk in row.marks
                if first <= time <= last
            ),
        )
        self._lines.data = columns(("x", "key"), schedule.lines)


def _reach(schedule: Schedule) -> Span:
    """Anything further from the bars would squeeze them, so it is left to the tooltips."""
    times = [time for row in schedule.rows for bar in row.bars for time in (bar.start, bar.end)]
    first, last = min(times, default=-math.inf), max(times, default=math.inf)
    return first - 4 * (last - first), last + 4 * (last - first)


def _caption(row: Row) -> Caption:
    text = row.name.upper() if row.is_heading else label(row.name)
    return Caption(text, row.note, row.name, row.facts, row.is_heading)


def _whisker(y: int, low: float, high: float) -> tuple[list[float], list[float], str]:
    cap = [y - 0.18, y + 0.18, y]
    return [low] * 3 + [high] * 3, cap + cap[::-1], "Forecast end, P5–P95"
