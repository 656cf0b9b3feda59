"""When the batch and its jobs end, and what an earlier end costs."""

from collections.abc import Mapping, Sequence

import numpy as np
from bokeh.models import DataRange1d, NumeralTickFormatter
from bokeh.plotting import figure

from restart_dask.model.clock import Day
from restart_dask.model.graph import Floats
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.views.charts.comparison import ComparisonChart
from restart_dask.views.charts.rows import BarStyle, Line, Row
from restart_dask.views.colours import BLUE, GREY, INK, MUTED, ORANGE, RED
from restart_dask.views.escaping import printable
from restart_dask.views.figures import theme
from restart_dask.views.figures.axes import clock_axis, share_text
from restart_dask.views.figures.theme import Style, add_tooltips, plot, source_of
from restart_dask.views.words import when

BINS = 60
MOST_DOTS = 1500
_JOB: Style = {"legend_label": "Job", "color": BLUE, "alpha": 0.55, "line_color": None}
_CHANGED: Style = {"legend_label": "Changed job", "color": ORANGE, "marker": "square"}
_PICKED: Style = {"selection_color": RED, "selection_alpha": 1}


def end_distribution(day: Day, sides: Mapping[BarStyle, Floats], lines: Sequence[Line]) -> figure:
    """A histogram of the simulated ends of each side. Its tail stops at the last 0.5%."""
    drawn = plot(220, y_label="Share of nights", y_range=DataRange1d(start=0))
    finished = [ends[ends < UNFINISHED] for ends in sides.values()]
    reach = np.concatenate([np.quantile(it, [0, 0.995]) for it in finished if len(it)])
    edges = np.histogram_bin_edges(reach, BINS)
    outlines = []
    for style, ends in sides.items():
        share = np.histogram(ends, edges)[0] / len(ends)
        by_then = np.searchsorted(np.sort(ends), edges, "right") / len(ends)
        bins = (
            (left, right, top, style.meaning, f"{held:.1%} of nights end by {when(day, right)}")
            for left, right, top, held in zip(edges, edges[1:], share, by_then[1:], strict=False)
        )
        source = source_of(("left", "right", "top", "name", "facts"), bins)
        look: Style = {"fill_color": style.colour, "fill_alpha": 0.8, "line_color": "white"}
        look["legend_label"] = style.meaning
        add_tooltips(drawn, drawn.quad("left", "right", "top", 0, source=source, **look))
        outlines.append(share.repeat(2))
    for outline in outlines[:-1]:
        # So that a side can still be seen where another lies over it.
        drawn.line(edges.repeat(2)[1:-1], outline, color=INK)
    drawn.yaxis.formatter = share_text()
    clock_axis(drawn, day, lines)
    return drawn


def job_ends(compared: ComparisonChart) -> figure:
    """A dot at the end of each job, at the same height before and after, as the paper has it."""
    day, every = compared.day, [*compared.jobs]
    names = dict.fromkeys([*every[:: len(every) // MOST_DOTS + 1], *compared.leading[:100]])
    heights = np.random.default_rng(0).uniform(-0.36, 0.36, len(names)).tolist()
    drawn = theme.row_plot([Row("Before"), Row("After")], 130)
    drawn.hspan([0.5], line_color=GREY)
    dots: dict[bool, list[tuple[object, ...]]] = {False: [], True: []}
    for name, height in zip(names, heights, strict=True):
        for side, spans in enumerate(compared.layers.values()):
            if name in spans:
                end, shown = spans[name][1], printable(name)
                dot = end, side + height, shown, f"Ends {when(day, end)}", f"job {shown}"
                dots[name in compared.changed].append(dot)
    for own, style in zip(dots.values(), (_JOB, _CHANGED), strict=True):
        source = source_of(("x", "y", "name", "facts", "subject"), own)
        marks = drawn.scatter("x", "y", 7, source=source, **style, **_PICKED)
        add_tooltips(drawn, marks)
        theme.add_picking(drawn, marks)
    theme.add_picked_span(drawn)
    theme.hide_empty_keys(drawn)
    clock_axis(drawn, day, compared.deadlines)
    return drawn


def frontier(
    day: Day,
    plans: Sequence[tuple[float, float, str, str, str]],
    chosen: tuple[float, float, str],
    lines: Sequence[Line],
) -> figure:
    """Each plan is an end, a cost and a label. `plans` also have a tooltip's title and text."""
    drawn = plot(240, y_label="Cost", y_range=DataRange1d(range_padding=0.2))
    source = source_of(("x", "y", "label", "name", "facts"), sorted(plans))
    if len(plans) > 2:
        drawn.step("x", "y", mode="after", line_color=MUTED, source=source)
    dots = drawn.scatter("x", "y", 9, color=BLUE, legend_label="Plan", source=source)
    add_tooltips(drawn, dots)
    above: Style = {"x_offset": 3, "y_offset": -7, "text_font_size": "11px", "text_color": INK}
    drawn.text("x", "y", "label", source=source, **above)
    ring: Style = {"fill_color": None, "line_color": ORANGE, "line_width": 3}
    drawn.scatter([chosen[0]], [chosen[1]], 18, legend_label=chosen[2], **ring)
    drawn.yaxis.formatter = NumeralTickFormatter(format="0,0.[000]")
    clock_axis(drawn, day, lines)
    return drawn
