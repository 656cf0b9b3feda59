"""Forecasting a night again and again while it runs, from one fit of its history."""

from restart_dask.analysis.forecast import CONFIDENCE, Forecast, forecast
from restart_dask.model.batch_day import BatchDay
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.simulate.options import NIGHTS

_FEWEST_NIGHTS = 1024
"""They give a chance near 95% to within about 0.7 points."""

_MOST_DRAWS = 10_000_000
"""Jobs times nights: under a second of one core, also where slots are limited."""


def reforecast(
    day: BatchDay,
    model: RuntimeModel,
    *,
    confidence: float = CONFIDENCE,
    seed: int = 0,
    executor: Executor | None = None,
) -> Forecast:
    """The rest of the night from `day.as_of`, quickly and without a `fidelity`.

    The day's history needs only tonight's tries. With one seed, each call meets the same simulated
    nights, so a chance moves only when the night does.
    """
    affordable = _MOST_DRAWS // max(len(day.scheduled.jobs), 1)
    nights = min(max(affordable, _FEWEST_NIGHTS), NIGHTS)
    return forecast(day, nights, seed, executor, model=model, confidence=confidence, check=False)
