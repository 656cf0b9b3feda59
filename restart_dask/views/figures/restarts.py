"""Figures 2 to 4 of van Moorsel and Wolter, for one piece of advice."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from bokeh.layouts import column
from bokeh.models import AdaptiveTicker, ColumnDataSource, DataRange1d, LayoutDOM, Range1d
from bokeh.plotting import figure

from restart_dask.model.graph import Floats
from restart_dask.restarting.answer import Advice
from restart_dask.restarting.moments import CompletionTime
from restart_dask.restarting.policy import Policy
from restart_dask.views.colours import BLUE, INK, ORANGE, RED
from restart_dask.views.figures.axes import duration_axis, share_text
from restart_dask.views.figures.choosing import chooser
from restart_dask.views.figures.theme import Style, hide_empty_keys, plot

_POINTS = 240
_BINS_OF_A_SAMPLE = 48
_RAREST = 1e-4
_HEIGHT = 180

Data = dict[str, Floats]


def restart_data(advice: Advice) -> list[Data]:
    """For each source of `RestartFigures`. What is infinite or unknown is left out."""
    alone, advised = advice.completion(Policy()), advice.completion()
    assert alone and advised
    early, usual, rare = _quantiles(alone, [0.01, 0.95, 0.999])
    first = advice.policy.limits[:1]
    reach = 3 * first[0] if first else 1.2 * usual or 1.0
    edges = np.linspace(0, reach, (_BINS_OF_A_SAMPLE if advice.tries else _POINTS) + 1)
    times = np.linspace(0, max(min(rare, 4 * max(reach, usual)), reach), _POINTS)
    limits = np.union1d(np.linspace(min([early, *first]), reach, _POINTS)[1:], first)
    restarted = slice(None if advice.policy else 0)

    def density(completion: CompletionTime) -> Data:
        if advice.tries:
            return _curve(edges.repeat(2)[1:-1], completion.density(edges).repeat(2))
        return _curve((edges[:-1] + edges[1:]) / 2, completion.density(edges))

    def survival(completion: CompletionTime) -> Data:
        chances = completion.survival(times)
        return _curve(times, np.maximum(chances, _RAREST / 10))

    cost, baseline = advice.cost_by_limit(limits), float(alone.cost(advice.question))
    ceiling = 1.5 * (baseline if np.isfinite(baseline) else 2 * np.nanmin(cost))
    tail = advice.approximations[:3] if advice.approximations and advice.policy else [None] * 3
    count = len(advice.policy.limits)
    return [
        density(alone),
        {key: values[restarted] for key, values in density(advised).items()},
        survival(alone),
        {key: values[restarted] for key, values in survival(advised).items()},
        _curve(limits, np.where(cost <= ceiling, cost, np.nan)),
        _curve([0, reach], [baseline] * 2),
        _curve(first, advice.cost_by_limit(np.array(first)) if first else []),
        _curve(np.arange(1, count + 1), advice.policy.limits),
        *(_curve([0.5, count + 0.5], [limit] * 2) for limit in tail),
    ]


def _quantiles(completion: CompletionTime, shares: list[float]) -> list[float]:
    """Where the tries that were killed hide one, the last that is known stands for it."""
    found = completion.quantile(np.array(shares))
    return [float(it) for it in np.maximum.accumulate(np.where(np.isfinite(found), found, 0))]


def _curve(x: Any, y: Any) -> Data:
    across, up = np.array(x, np.float64), np.array(y, np.float64)
    return {"x": across[np.isfinite(up)], "y": up[np.isfinite(up)]}


class RestartFigures:
    def __init__(self, advice: Advice, data: list[Data]) -> None:
        self.sources = [ColumnDataSource(dict(each)) for each in data]
        self.density = _compared(*self.sources[0:2], y_label="Density")
        self.density.y_range = DataRange1d(start=0)
        self.density.yaxis.ticker, self.density.ygrid.visible = [0], False
        self.survival = _compared(*self.sources[2:4], y_label="Still running", y_axis_type="log")
        self.survival.y_range = Range1d(start=_RAREST, end=1.3)
        self.survival.yaxis.formatter = share_text()
        self.objective = _objective(advice, *self.sources[4:7])
        self.limits = _limits(*self.sources[7:])
        self.all = [self.density, self.survival, self.objective, self.limits]
        for drawn in self.all:
            hide_empty_keys(drawn)

    def time_to_finish(self) -> LayoutDOM:
        return column(self.density, self.survival, sizing_mode="stretch_width")


def any_advice(jobs: Mapping[str, Advice]) -> LayoutDOM:
    """All four figures for the job that the reader picks, starting with the first."""
    choices = {name: restart_data(advice) for name, advice in jobs.items()}
    first = next(iter(jobs))
    drawn = RestartFigures(jobs[first], choices[first])
    select = chooser(choices, drawn.sources, drawn.all)
    return column(select, *drawn.all, sizing_mode="stretch_width")


def _compared(alone: ColumnDataSource, advised: ColumnDataSource, **options: Any) -> figure:
    drawn = plot(_HEIGHT, x_label="Time since the first try began", **options)
    drawn.line("x", "y", color=ORANGE, line_width=2.5, legend_label="No restart", source=alone)
    drawn.line("x", "y", color=BLUE, line_width=2, legend_label="As advised", source=advised)
    duration_axis(drawn, "x")
    return drawn


def _objective(
    advice: Advice, cost: ColumnDataSource, baseline: ColumnDataSource, first: ColumnDataSource
) -> figure:
    drawn, question = plot(_HEIGHT, x_label="Limit of every try"), advice.question
    if question.deadline is not None:
        drawn.yaxis.update(axis_label="Chance of missing the deadline", formatter=share_text())
    elif question.quantile is None and question.moment > 1:
        drawn.yaxis.axis_label = f"Moment {question.moment}"
    else:
        drawn.yaxis.axis_label = f"P{100 * question.quantile:g}" if question.quantile else "Mean"
        duration_axis(drawn, "y")
    drawn.line("x", "y", color=ORANGE, line_width=2.5, legend_label="No restart", source=baseline)
    drawn.line("x", "y", color=BLUE, line_width=2, legend_label="With restarts", source=cost)
    drawn.scatter("x", "y", 10, color=INK, legend_label="First advised limit", source=first)
    duration_axis(drawn, "x")
    return drawn


def _limits(limits: ColumnDataSource, *approximations: ColumnDataSource) -> figure:
    drawn = plot(_HEIGHT, x_label="Try", y_label="Limit")
    # Learned limits are often all equal, which leaves nothing to zoom in on.
    is_zoomed = any(len(source.data["x"]) for source in approximations)
    drawn.y_range = DataRange1d(range_padding=0.3, start=math.nan if is_zoomed else 0)
    drawn.scatter("x", "y", 8, color=BLUE, legend_label="Advised", source=limits)
    looks = (("Left", RED, [8, 4]), ("Bulk (τ∞)", INK, [2, 3]), ("Right", ORANGE, [8, 3, 2, 3]))
    for source, (key, colour, dashes) in zip(approximations, looks, strict=True):
        style: Style = {"color": colour, "line_dash": dashes, "line_width": 1.5}
        drawn.line("x", "y", legend_label=key, source=source, **style)
    drawn.xaxis.ticker = AdaptiveTicker(min_interval=1, num_minor_ticks=0)
    duration_axis(drawn, "y")
    return drawn
