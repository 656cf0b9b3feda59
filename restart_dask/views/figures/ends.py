"""When the batch and its jobs end, and what an earlier end costs."""

from collections.abc import Mapping, Sequence

import numpy as np
from bokeh.models import DataRange1d, NumeralTickFormatter
from bokeh.plotting import figure

from restart_dask.model.clock import Day
from restart_dask.model.graph import Floats
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.views.charts.comparison import ComparisonChart
from restart_dask.views.charts.gantt import BarStyle, Line
from restart_dask.views.colours import BLUE, GREY, INK, MUTED, ORANGE, RED
from restart_dask.views.escaping import printable
from restart_dask.views.figures.axes import clock_axis, share_text
from restart_dask.views.figures.theme import (
    RowLabel,
    Style,
    add_line,
    add_picked_span,
    add_picking,
    add_rows,
    add_tooltips,
    hide_empty_keys,
    plot,
    source_of,
)
from restart_dask.views.words import when

BINS = 60
MOST_DOTS = 1500


def end_distribution(day: Day, sides: Mapping[BarStyle, Floats], lines: Sequence[Line]) -> figure:
    """A histogram of the simulated ends of each side. Its tail stops at the last 0.5%."""
    drawn = plot(220, y_label="Share of nights", y_range=DataRange1d(start=0))
    finished = [ends[ends < UNFINISHED] for ends in sides.values()]
    reach = np.concatenate([np.quantile(it, [0, 0.995]) for it in finished if len(it)])
    edges = np.histogram_bin_edges(reach, BINS)
    for style, ends in sides.items():
        share = np.histogram(ends, edges)[0] / len(ends)
        by_then = np.searchsorted(np.sort(ends), edges[1:], "right") / len(ends)
        bins = {
            "left": edges[:-1],
            "right": edges[1:],
            "top": share,
            "name": [style.meaning] * BINS,
            "facts": [
                f"{held:.1%} of nights end by {when(day, edge)}"
                for held, edge in zip(by_then, edges[1:], strict=True)
            ],
        }
        colours: Style = {"fill_color": style.colour, "fill_alpha": 0.8, "line_color": "white"}
        bars = drawn.quad(
            "left", "right", "top", 0, source=bins, legend_label=style.meaning, **colours
        )
        add_tooltips(drawn, bars)
    for ends in [*sides.values()][:-1]:
        # So that a side can still be seen where another lies over it.
        share = np.histogram(ends, edges)[0] / len(ends)
        drawn.line(edges.repeat(2)[1:-1], share.repeat(2), color=INK)
    for line in lines:
        add_line(drawn, *line)
    drawn.yaxis.formatter = share_text()
    clock_axis(drawn, day)
    return drawn


def job_ends(compared: ComparisonChart, lines: Sequence[Line]) -> figure:
    """A dot at the end of each job, at the same height before and after, as the paper has it."""
    day, spans = compared.after.day, (compared.before.spans, compared.after.spans)
    every = [*{**spans[0], **spans[1]}]
    names = dict.fromkeys(every[:: len(every) // MOST_DOTS + 1] + compared.leading[:100])
    heights = np.random.default_rng(0).uniform(-0.36, 0.36, len(names)).tolist()
    drawn = plot(1)
    add_rows(drawn, 130, [RowLabel("Before"), RowLabel("After")], tooltips=False)
    drawn.hspan([0.5], line_color=GREY)
    kinds: tuple[tuple[bool, str, Style], ...] = (
        (False, "Job", {"size": 7, "color": BLUE, "alpha": 0.55, "line_color": None}),
        (
            True,
            "Changed job",
            {"size": 8, "color": ORANGE, "line_color": "white", "marker": "square"},
        ),
    )
    for is_changed, key, style in kinds:
        dots = [
            (
                end,
                side + height,
                printable(name),
                f"Ends {when(day, end)}",
                printable(f"job {name}"),
            )
            for name, height in zip(names, heights, strict=True)
            for side, own in enumerate(spans)
            if name in own and (name in compared.changed) == is_changed
            for _, end in [own[name]]
        ]
        source = source_of(("x", "y", "name", "facts", "subject"), dots)
        marks = drawn.scatter(
            "x",
            "y",
            source=source,
            legend_label=key,
            selection_color=RED,
            selection_alpha=1,
            **style,
        )
        add_tooltips(drawn, marks)
        add_picking(drawn, marks)
    add_picked_span(drawn)
    hide_empty_keys(drawn)
    for line in lines:
        add_line(drawn, *line)
    clock_axis(drawn, day)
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
    for line in lines:
        add_line(drawn, *line)
    drawn.yaxis.formatter = NumeralTickFormatter(format="0,0.[000]")
    clock_axis(drawn, day)
    return drawn
