"""A search's best cost and its bound, closing in on each other."""

from collections.abc import Sequence

from bokeh.models import ColumnDataSource, DataRange1d, NumeralTickFormatter

from restart_dask.views.colours import BLUE, ORANGE
from restart_dask.views.figures.axes import duration_axis
from restart_dask.views.figures.theme import Style, columns, plot


class SearchCurves:
    """`show` redraws it in place. A point is a time, a cost and a bound, each NaN until known."""

    def __init__(self, points: Sequence[tuple[float, float, float]]) -> None:
        ranges: Style = {"x_range": DataRange1d(start=0), "y_range": DataRange1d(start=0)}
        self.figure = drawn = plot(300, x_label="Time spent", y_label="Cost", **ranges)
        self._source = ColumnDataSource()
        self.show(points)
        for y, key, colour in (
            ("cost", "Best plan", BLUE),
            ("bound", "No plan costs less", ORANGE),
        ):
            style: Style = {"color": colour, "line_width": 2.5, "legend_label": key}
            drawn.step("x", y, mode="after", source=self._source, **style)
        duration_axis(drawn.xaxis, drawn.xgrid)
        drawn.yaxis.formatter = NumeralTickFormatter(format="0,0.[000]")

    def show(self, points: Sequence[tuple[float, float, float]]) -> None:
        self._source.data = columns(("x", "cost", "bound"), points)
