"""How the causes of lateness add up."""

from collections.abc import Mapping
from itertools import accumulate

from bokeh.plotting import figure

from restart_dask.views.colours import BLUE, GREY, RED
from restart_dask.views.figures.axes import duration_axis
from restart_dask.views.figures.theme import RowLabel, add_rows, plot, source_of


def waterfall(causes: Mapping[str, float]) -> figure:
    """Each bar begins where the one above it ends."""
    drawn = plot(1)
    *begins, total = accumulate(causes.values(), initial=0.0)
    bars = [
        (y, begin, begin + seconds, *(("Later", RED) if seconds > 0 else ("Earlier", BLUE)))
        for y, (begin, seconds) in enumerate(zip(begins, causes.values(), strict=True))
    ]
    bars.append((len(causes), 0.0, total, "In all", GREY))
    source = source_of(("y", "left", "right", "key", "colour"), bars)
    drawn.hbar("y", 0.56, "right", "left", color="colour", legend_field="key", source=source)
    add_rows(drawn, 26, [*map(RowLabel, [*causes, "In all"])], tooltips=False)
    duration_axis(drawn.xaxis, drawn.xgrid, sign="+")
    return drawn
