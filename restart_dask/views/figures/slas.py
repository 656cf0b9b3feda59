"""A bar for each SLA: its chance, or the time that it has to spare."""

from collections.abc import Sequence

from bokeh.models import ColumnDataSource, Range1d

from restart_dask.schedule.queues import UNFINISHED
from restart_dask.views.charts.slas import MOST_SLAS, SlaRow
from restart_dask.views.colours import BLUE, INK, RED
from restart_dask.views.figures.axes import duration_axis, share_text
from restart_dask.views.figures.theme import Caption, Rows, Style, add_keys, columns, label, plot


class SlaBars:
    """`show` redraws it in place."""

    def __init__(self, slas: Sequence[SlaRow], *, of_chances: bool) -> None:
        self.figure = drawn = plot(1)
        if of_chances:
            drawn.x_range, drawn.xaxis.formatter = Range1d(start=-0.012, end=1.012), share_text()
        else:
            duration_axis(drawn.xaxis, drawn.xgrid)
        self._keys = ("Safe", "At risk") if of_chances else ("Met", "Broken")
        self._rows = Rows(drawn, 26)
        self._bars, self._rings = ColumnDataSource(), ColumnDataSource()
        self.show(slas)
        ring: Style = {"size": 10, "fill_color": "white", "line_color": INK, "line_width": 1.5}
        add_keys(
            drawn,
            drawn.hbar("y", 0.56, "x", color="colour", line_width=2, source=self._bars),
            drawn.scatter("x", "y", source=self._rings, **ring),
        )

    def show(self, slas: Sequence[SlaRow]) -> None:
        shown = list(enumerate(slas[:MOST_SLAS]))
        self._rows.show(
            [Caption(label(it.text, 60), it.note, it.text, it.facts) for _, it in shown]
        )
        self._bars.data = columns(
            ("x", "y", "key", "colour"),
            (
                (
                    it.value * (it.value > -UNFINISHED),
                    y,
                    self._keys[it.at_risk],
                    RED if it.at_risk else BLUE,
                )
                for y, it in shown
            ),
        )
        self._rings.data = columns(
            ("x", "y", "key"),
            (
                (it.before, y, "Before")
                for y, it in shown
                if it.before is not None and it.before > -UNFINISHED
            ),
        )
