"""Horizontal bar charts: how each SLA stands, and how the causes of lateness add up."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from bokeh.models import FixedTicker, Range1d
from bokeh.plotting import figure

from restart_dask.schedule.queues import UNFINISHED
from restart_dask.views.charts.rows import Row
from restart_dask.views.charts.slas import SlaRow
from restart_dask.views.colours import BLUE, GREY, INK, RED
from restart_dask.views.figures.axes import duration_axis, share_text
from restart_dask.views.figures.theme import Style, add_keys, row_plot, source_of

_RING: Style = {"size": 10, "fill_color": "white", "line_color": INK, "line_width": 1.5}


def sla_bars(slas: Sequence[SlaRow], *, of_chances: bool) -> figure:
    """Each SLA's chance, or else the time that it has to spare."""
    keys = ("Safe", "At risk") if of_chances else ("Met", "Broken")
    rows, bars, rings = [], [], []
    for y, sla in enumerate(slas):
        was = (sla.before or sla).note
        note = sla.note if was == sla.note else f"{was.removesuffix(' to spare')} → {sla.note}"
        subject = f"{sla.constraint.owner} {sla.constraint.name}"
        rows.append(Row(sla.text, note=note, facts=sla.facts, subject=subject))
        length = sla.value if sla.value > -UNFINISHED else 0
        bars.append((y, 0, length, keys[sla.at_risk], RED if sla.at_risk else BLUE))
        if sla.before and sla.before.value > -UNFINISHED:
            rings.append((sla.before.value, y, "Before"))
    drawn = _bars(rows, bars)
    add_keys(drawn, drawn.scatter("x", "y", source=source_of(("x", "y", "key"), rings), **_RING))
    if of_chances:
        drawn.x_range, drawn.xaxis.formatter = Range1d(start=-0.012, end=1.012), share_text()
        drawn.xaxis.ticker = drawn.xgrid.ticker = FixedTicker(ticks=[0, 0.5, 1])
    else:
        duration_axis(drawn, "x")
    return drawn


def waterfall(causes: Mapping[str, float]) -> figure:
    """Each bar begins where the one above it ends."""
    *begins, total = accumulate(causes.values(), initial=0.0)
    bars = [
        (y, begin, begin + seconds, *(("Later", RED) if seconds > 0 else ("Earlier", BLUE)))
        for y, (begin, seconds) in enumerate(zip(begins, causes.values(), strict=True))
    ]
    drawn = _bars(
        [*map(Row, causes), Row("In all")], [*bars, (len(bars), 0, total, "In all", GREY)]
    )
    duration_axis(drawn, "x", sign="+")
    return drawn


def _bars(rows: Sequence[Row], bars: Sequence[tuple[int, float, float, str, str]]) -> figure:
    drawn = row_plot(rows, 28, longest=60)
    source = source_of(("y", "from", "to", "key", "colour"), bars)
    add_keys(drawn, drawn.hbar("y", 0.56, "to", "from", color="colour", source=source))
    return drawn
