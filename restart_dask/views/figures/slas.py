"""A bar for each SLA: its chance, or the time that it has to spare."""

from collections.abc import Sequence

from bokeh.models import FixedTicker, Range1d
from bokeh.plotting import figure

from restart_dask.schedule.queues import UNFINISHED
from restart_dask.views.charts.slas import MOST_SLAS, SlaRow
from restart_dask.views.colours import BLUE, INK, RED
from restart_dask.views.figures.axes import duration_axis, share_text
from restart_dask.views.figures.theme import (
    RowLabel,
    Style,
    add_keys,
    add_rows,
    label,
    plot,
    source_of,
)


def sla_bars(slas: Sequence[SlaRow], *, of_chances: bool) -> figure:
    drawn = plot(1)
    if of_chances:
        drawn.x_range, drawn.xaxis.formatter = Range1d(start=-0.012, end=1.012), share_text()
        drawn.xaxis.ticker = drawn.xgrid.ticker = FixedTicker(ticks=[0, 0.5, 1])
    else:
        duration_axis(drawn.xaxis, drawn.xgrid)
    keys = ("Safe", "At risk") if of_chances else ("Met", "Broken")
    shown = list(enumerate(slas[:MOST_SLAS]))
    labels = [
        RowLabel(label(it.text, 60), it.note, it.text, it.facts, subject=it.subject)
        for _, it in shown
    ]
    add_rows(drawn, 28, labels)
    bars = source_of(
        ("x", "y", "key", "colour"),
        (
            (
                it.value * (it.value > -UNFINISHED),
                y,
                keys[it.at_risk],
                RED if it.at_risk else BLUE,
            )
            for y, it in shown
        ),
    )
    rings = source_of(
        ("x", "y", "key"),
        (
            (it.before, y, "Before")
            for y, it in shown
            if it.before is not None and it.before > -UNFINISHED
        ),
    )
    ring: Style = {"size": 10, "fill_color": "white", "line_color": INK, "line_width": 1.5}
    add_keys(
        drawn,
        drawn.hbar("y", 0.56, "x", color="colour", line_width=2, source=bars),
        drawn.scatter("x", "y", source=rings, **ring),
    )
    return drawn
