"""A job's past run times, with its model, change points and outliers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from bokeh.layouts import column
from bokeh.models import ColumnDataSource, DataRange1d, HoverTool, LayoutDOM
from bokeh.plotting import figure

from restart_dask.model.graph import Flags, Floats
from restart_dask.runtimes.profiles import Profiles
from restart_dask.views.colours import BLUE, INK, ORANGE, RED, SKY
from restart_dask.views.figures.axes import DAY, date_axis, duration_axis, duration_tooltip
from restart_dask.views.figures.choosing import chooser
from restart_dask.views.figures.theme import DASHED, Style, hide_empty_keys, plot

_DOTS: tuple[tuple[str, Style], ...] = (
    ("Run", {"size": 4, "color": SKY}),
    ("Outlier", {"size": 8, "color": RED, "marker": "triangle"}),
    ("Failed or killed", {"size": 7, "color": INK, "marker": "x", "line_width": 1.5}),
)


def history_data(fitted: Profiles, job: int) -> list[dict[str, Any]]:
    """For each source of `history`."""
    rows = slice(*fitted.first[job : job + 2])
    dates = fitted.tries.date[rows].astype(np.int64) * float(DAY)
    runtime = fitted.tries.runtime[rows]
    completed, outlier = fitted.completed[rows], fitted.outlier[rows]

    def points(chosen: Flags, seconds: Floats = runtime) -> dict[str, Any]:
        return {"x": dates[chosen], "y": seconds[chosen].astype(np.float32)}

    return [
        points(completed & ~outlier),
        points(completed & outlier),
        points(~completed & ~np.isnan(runtime)),
        points(completed, fitted.expected[rows]),
        {"x": dates[fitted.changed[rows]]},
    ]


def history(data: list[dict[str, Any]], height: int) -> tuple[figure, list[ColumnDataSource]]:
    drawn = plot(height, x_axis_type="datetime", y_range=DataRange1d(start=0))
    *dots, model, changes = sources = [ColumnDataSource(dict(each)) for each in data]
    tries = [
        drawn.scatter("x", "y", legend_label=key, source=source, **style)
        for source, (key, style) in zip(dots, _DOTS, strict=True)
    ]
    drawn.line("x", "y", color=BLUE, line_width=1.5, legend_label="Model", source=model)
    change: Style = {"line_color": ORANGE, "line_width": 2, "line_dash": DASHED}
    drawn.vspan("x", legend_label="Change", source=changes, **change)
    formatters: dict[str, Any] = {"@x": "datetime", "@y": duration_tooltip()}
    hover = HoverTool(renderers=[*tries], tooltips="@x{%a %F}: @y{custom}", formatters=formatters)
    hover.update(visible=False, limit=3)
    drawn.add_tools(hover)
    hide_empty_keys(drawn)
    date_axis(drawn)
    duration_axis(drawn, "y")
    return drawn, sources


def any_history(choices: Mapping[str, list[dict[str, Any]]]) -> LayoutDOM:
    """The history of the job that the reader picks, starting with the first."""
    drawn, sources = history(next(iter(choices.values())), 240)
    return column(chooser(choices, sources, [drawn]), drawn, sizing_mode="stretch_width")
