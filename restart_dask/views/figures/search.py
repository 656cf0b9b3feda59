"""A search's best cost and its bound, closing in on each other."""

from collections.abc import Sequence

import numpy as np
from bokeh.models import DataRange1d, NumeralTickFormatter
from bokeh.plotting import figure

from restart_dask.views.colours import BLUE, ORANGE
from restart_dask.views.figures.axes import duration_axis
from restart_dask.views.figures.theme import Style, plot, source_of


def cost_and_bound(points: Sequence[tuple[float, float, float]]) -> figure:
    """A point is a time, a cost and a bound, each NaN until known."""
    ranges: Style = {"x_range": DataRange1d(start=0), "y_range": DataRange1d(start=0)}
    drawn = plot(300, x_label="Time spent", y_label="Cost", **ranges)
    source = source_of(("x", "cost", "bound"), points)
    for y, key, colour in (("cost", "Best plan", BLUE), ("bound", "No plan costs less", ORANGE)):
        style: Style = {"color": colour, "line_width": 2.5, "legend_label": key}
        if not np.isnan(source.data[y]).all():
            drawn.step("x", y, mode="after", source=source, **style)
    duration_axis(drawn, "x")
    drawn.yaxis.formatter = NumeralTickFormatter(format="0,0.[000]")
    return drawn
