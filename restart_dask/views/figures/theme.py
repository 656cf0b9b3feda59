"""The appearance that all figures share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from bokeh import models
from bokeh.core.properties import field
from bokeh.models.annotations.legends import Legend, LegendItem
from bokeh.models.renderers.glyph_renderer import GlyphRenderer
from bokeh.plotting import figure

from restart_dask.views.charts.rows import Row
from restart_dask.views.colours import BAND, GREY, GRID, HIGHLIGHT, INK, MUTED, ORANGE
from restart_dask.views.escaping import printable

FONT = "system-ui, Helvetica, Arial, sans-serif"
LONGEST_LABEL = 40
DASHED = [5, 4]
IS_NARROW = "innerWidth < 600"
"""In JavaScript: whether the reader has a phone, as in page.css."""

Style = dict[str, Any]
"""Visual properties of a glyph."""

_ONLY_BUTTONS_TAKE_THE_POINTER = ":host { pointer-events: none } :host > * { pointer-events: auto }"
_WRAPPING_LEGEND = """
.bk-grid { display: flex; flex-wrap: wrap; row-gap: 0 !important; max-width: 760px }
@media screen and (width < 1100px) { .bk-grid { max-width: 52vw } }
@media screen and (width < 600px) { .bk-grid { max-width: 58vw } }
"""
_ROW_TEXT = f"""
const text = rows.data[column][tick] ?? ""
if (!({IS_NARROW}) || text.length <= width) return text
const breaks = [...text.matchAll(/[ _./-]/g)].map((it) => it.index + 1)
const fits = (at) => Math.max(at, text.length - at) <= width
const at = breaks.find((it) => fits(it) && 3 * it > text.length) ?? breaks.findLast(fits) ?? width
const [head, tail] = [text.slice(0, at).trim(), text.slice(at)]
return head + "\\n" + (tail.length > width ? "…" + tail.slice(1 - width) : tail)
"""
"""On a phone, a label takes two lines of `width` characters at most."""
_PICK = """
const subject = cb_data.source.data.subject[cb_data.source.inspected.indices[0]]
if (subject?.startsWith("job ")) dispatchEvent(new CustomEvent("pick", {detail: subject.slice(4)}))
"""
_SHOW_IF_ANY = "item.visible = cb_obj.get_length() > 0"
_TOOLTIP = (
    '<div style="white-space: pre-wrap; overflow-wrap: anywhere; max-width: min(30em, 55vw)">'
    "<b>@name</b><br>@facts</div>"
)


def plot(height: int, *, x_label: str = "", y_label: str = "", **options: Any) -> figure:
    """An empty figure as wide as its page, with a legend above it."""
    drawn = figure(
        frame_height=height,
        sizing_mode="stretch_width",
        tools="xbox_zoom,reset,save",
        toolbar_location="above",
        toolbar_inner=True,
        outline_line_color=None,
        min_border_right=24,
        x_axis_label=x_label or None,
        y_axis_label=y_label or None,
        **options,
    )
    drawn.toolbar.update(logo=None, autohide=True, stylesheets=[_ONLY_BUTTONS_TAKE_THE_POINTER])
    drawn.grid.grid_line_color = GRID
    drawn.xaxis.major_label_policy = models.NoOverlap()
    for axis in drawn.axis:
        _style(axis)
    key = Legend(
        orientation="horizontal",
        location="left",
        border_line_color=None,
        label_text_font=FONT,
        label_text_font_size="12px",
        label_text_color=MUTED,
        glyph_width=16,
        glyph_height=16,
        spacing=14,
        margin=2,
    )
    key.update(padding=4, stylesheets=[_WRAPPING_LEGEND])
    drawn.add_layout(key, "above")
    return drawn


def _style(axis: models.Axis) -> None:
    axis.update(
        axis_line_color=GREY,
        major_tick_line_color=None,
        minor_tick_line_color=None,
        major_label_text_font=FONT,
        major_label_text_font_size="12px",
        major_label_text_color=MUTED,
        axis_label_text_font=FONT,
        axis_label_text_font_size="12px",
        axis_label_text_font_style="normal",
        axis_label_text_color=MUTED,
    )


def source_of(fields: Sequence[str], rows: Iterable[Sequence[Any]]) -> models.ColumnDataSource:
    listed = list(rows)
    return models.ColumnDataSource(
        {name: [row[at] for row in listed] for at, name in enumerate(fields)}
    )


def add_tooltips(drawn: figure, renderer: "GlyphRenderer[Any]") -> None:
    """Show the `name` and `facts` columns of what is pointed at. Bokeh escapes their values."""
    hover = models.HoverTool(renderers=[renderer], tooltips=_TOOLTIP, point_policy="follow_mouse")
    hover.update(visible=False, limit=3)
    drawn.add_tools(hover)


def add_picking(drawn: figure, renderer: "GlyphRenderer[Any]") -> None:
    """A tap picks the job in its `subject` column, and a report selects the picked job's rows."""
    renderer.nonselection_glyph = None
    tap = models.TapTool(renderers=[renderer], callback=models.CustomJS(code=_PICK))
    tap.update(behavior="inspect", visible=False)
    drawn.add_tools(tap)


def add_picked_span(drawn: figure) -> None:
    """A band, which a report moves to the time when the picked job runs."""
    span = models.ColumnDataSource({"start": [], "end": []}, name="picked")
    band: Style = {"fill_color": HIGHLIGHT, "line_color": ORANGE, "level": "underlay"}
    drawn.vstrip("start", "end", source=span, **band)


def add_keys(drawn: figure, *renderers: "GlyphRenderer[Any]") -> None:
    """Put each value of their `key` columns in the legend, for as long as the data has it."""
    keys = [LegendItem(label=field("key"), renderers=[it]) for it in renderers]
    drawn.legend.update(items=[*drawn.legend.items, *keys])


def hide_empty_keys(drawn: figure) -> None:
    """Leave out of the legend whatever has no data, now or after the reader picks another job."""
    items: list[Any] = [*drawn.legend.items]
    for item in items:
        source = item.renderers[0].data_source
        item.visible = len(source.data["x"]) > 0
        source.js_on_change("data", models.CustomJS(args={"item": item}, code=_SHOW_IF_ANY))


def row_plot(
    rows: Sequence[Row], row_height: int, *, longest: int = LONGEST_LABEL, **options: Any
) -> figure:
    """A figure with named rows from the top down in place of a y axis. Row i is at y = i."""
    count = max(len(rows), 1)
    drawn = plot(row_height * count, y_range=models.Range1d(start=count - 0.5, end=-0.5), **options)
    columns: dict[str, Any] = {
        "label": [it.name.upper() if it.is_heading else _label(it.name, longest) for it in rows],
        "is_shaded": [int(it.is_heading) for it in rows],
        "top": np.arange(len(rows)) - 0.5,
        "bottom": np.arange(len(rows)) + 0.5,
    }
    for key in ("name", "note", "facts", "subject"):
        columns[key] = [printable(getattr(it, key)) for it in rows]
    source, ticker = models.ColumnDataSource(columns), models.FixedTicker(ticks=[*range(count)])
    drawn.ygrid.update(visible=False, ticker=ticker)
    drawn.add_layout(notes := models.LinearAxis(), "right")
    _style(notes)
    for axis, column, width in zip(drawn.yaxis, ("label", "note"), (20, 14), strict=True):
        arguments = {"rows": source, "column": column, "width": width}
        text = models.CustomJSTickFormatter(args=arguments, code=_ROW_TEXT)
        axis.update(ticker=ticker, formatter=text, axis_line_color=None)
        axis.major_label_text_line_height = 1.05
    drawn.yaxis[0].major_label_text_color = INK
    if any(it.facts or it.subject for it in rows):
        shade: Style = {"color": BAND, "alpha": "is_shaded", "hover_alpha": 1, "level": "image"}
        shade |= {"selection_color": HIGHLIGHT, "selection_alpha": 1}
        strips = drawn.hstrip("top", "bottom", source=source, **shade)
        add_tooltips(drawn, strips)
        add_picking(drawn, strips)
    return drawn


def _label(name: str, most: int) -> str:
    """A name on one line. A long one loses its middle, since names often differ at their ends."""
    text = printable(name).replace("\n", r"\n")
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
