"""A dependency graph as an arc diagram: each node has a row, so each has its name at any width."""

from collections.abc import Iterable
from typing import Any

from bokeh.models import Range1d
from bokeh.plotting import figure

from restart_dask.views.charts.dependencies import Dependencies, Edge
from restart_dask.views.colours import MUTED, RED
from restart_dask.views.figures.theme import DASHED, add_keys, row_plot, source_of


def arcs(graph: Dependencies) -> figure:
    count = len(graph.rows)
    across = Range1d(start=-0.5, end=count - 0.5)
    drawn = row_plot(graph.rows, 30 if count < 16 else 24, x_range=across)
    drawn.xaxis.visible, drawn.xgrid.visible, drawn.ygrid.visible = False, False, True

    def draw(edges: Iterable[Edge], **style: Any) -> None:
        source = source_of(("a", "b"), edges)
        drawn.quadratic("a", "a", "b", "b", "a", "b", source=source, **style)

    draw(((a, b) for a, b in graph.edges if a < b), line_color=MUTED)
    draw(((a, b) for a, b in graph.edges if a > b), line_color=MUTED, line_dash=DASHED)
    draw(graph.critical, line_color=RED, line_width=3)
    nodes = ((at, it.meaning, it.colour) for at, it in enumerate(graph.styles))
    dots = source_of(("at", "key", "colour"), nodes)
    add_keys(drawn, drawn.scatter("at", "at", 14, color="colour", line_color="white", source=dots))
    return drawn
