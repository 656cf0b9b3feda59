"""How past forecasts held."""

import math

from bokeh.models import Range1d
from bokeh.plotting import figure

from restart_dask.analysis.backtest import LEVELS, Backtest
from restart_dask.model.clock import EPOCH
from restart_dask.simulate.simulation import CHANCES
from restart_dask.views.colours import BLUE, INK, MUTED, RED, SKY
from restart_dask.views.figures.axes import DAY, date_axis, duration_axis, share_text
from restart_dask.views.figures.theme import DASHED, Style, add_tooltips, plot, source_of
from restart_dask.views.words import NEVER, when

_INSIDE = "Ended inside it", INK, "circle"
_OUTSIDE = "Ended outside it", RED, "triangle"


def calibration(backtest: Backtest) -> figure:
    drawn = plot(300, x_label="Chance that the forecast gave", y_label="Nights ended by then")
    drawn.x_range, drawn.y_range = Range1d(start=0, end=1), Range1d(start=-0.03, end=1.03)
    drawn.line([0, 1], [0, 1], color=MUTED, line_dash=DASHED, legend_label="Perfect")
    points = [
        (level, held, f"P{100 * level:g}", f"{held:.0%} of nights had ended by it")
        for level, held in backtest.calibration.items()
    ]
    source = source_of(("x", "y", "name", "facts"), points)
    drawn.line("x", "y", color=BLUE, line_width=2, legend_label="Observed", source=source)
    add_tooltips(
        drawn, drawn.scatter("x", "y", 8, color=BLUE, legend_label="Observed", source=source)
    )
    drawn.xaxis.formatter = drawn.yaxis.formatter = share_text()
    return drawn


def forecast_nights(backtest: Backtest) -> figure:
    """Each night's end beside its forecast."""
    drawn = plot(300, x_axis_type="datetime", y_label="End, from the opening")
    rows = []
    for trial in backtest.trials:
        day = backtest.day.batch.clock.day(trial.date)
        low, _, high = (trial.quantiles["forecast"][LEVELS.index(it)] for it in CHANCES)
        facts = f"Ended {when(day, trial.end)}\nForecast {when(day, low)} to {when(day, high)}"
        look = _INSIDE if low - 1e-3 <= trial.end <= high + 1e-3 else _OUTSIDE
        x = DAY * (trial.date - EPOCH).days
        band = (it if it < NEVER else math.nan for it in (low, high))
        rows.append((x, *band, trial.end, str(trial.date), facts, *look))
    fields = ("x", "low", "high", "end", "name", "facts", "key", "colour", "marker")
    source = source_of(fields, rows)
    pale: Style = {"color": SKY, "alpha": 0.5, "line_color": None}
    pale["legend_label"] = "Forecast, P5 to P95"
    drawn.vbar("x", 0.7 * DAY, "high", "low", source=source, **pale)
    dots = drawn.scatter(
        "x", "end", 8, marker="marker", color="colour", legend_field="key", source=source
    )
    add_tooltips(drawn, dots)
    date_axis(drawn)
    duration_axis(drawn, "y", sign="+")
    return drawn
