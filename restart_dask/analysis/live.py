"""Forecasting a night again and again while it runs, from one fit of its history."""

from restart_dask.analysis.forecast import CONFIDENCE, Forecast, forecast
from restart_dask.model.batch_day import BatchDay
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.model import RuntimeModel

_FEWEST_NIGHTS, _MOST_NIGHTS = 1024, 4096
"""They give a chance near 95% to within about 0.7 points, and 0.35."""

_MOST_DRAWS = 4_000_000
"""Jobs times nights: a fraction of a second of one core, also where slots are limited."""


def live_nights(day: BatchDay) -> int:
    """How many nights are simulated for an answer that is wanted in mid-batch."""
    return min(max(_MOST_DRAWS // max(len(day.scheduled.jobs), 1), _FEWEST_NIGHTS), _MOST_NIGHTS)


def reforecast(
    day: BatchDay,
    model: RuntimeModel,
    confidence: float = CONFIDENCE,
    executor: Executor | None = None,
) -> Forecast:
    """The rest of the night from `day.as_of`, quickly and without a `fidelity`.

    The day's history needs only tonight's tries. Each call meets the same simulated nights, so a
    chance moves only when the night does.
    """
    return forecast(
        day, live_nights(day), 0, executor, model=model, confidence=confidence, check=False
    )
