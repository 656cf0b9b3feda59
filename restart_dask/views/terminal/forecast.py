from rich.console import Group, RenderableType

from restart_dask.timeline.forecast import Forecast
from restart_dask.views.terminal.layout import answer
from restart_dask.views.words import clock_time


def render(forecast: Forecast) -> RenderableType:
    day = forecast.timeline.day
    return Group(answer(f"The batch of {day.date} ends at {clock_time(day, forecast.end)}."))
