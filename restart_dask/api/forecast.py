from dataclasses import replace
from typing import Unpack

from restart_dask.analysis import forecast as forecasting
from restart_dask.analysis.forecast import CONFIDENCE, NIGHTS, Forecast
from restart_dask.api.inputs import Batches, Options, option, reading, where_from
from restart_dask.model.units import parse_fraction
from restart_dask.parallel.executor import connect


def forecast(
    batch: Batches,
    *,
    as_of: str | None = None,
    replay: bool = False,
    confidence: float | str = CONFIDENCE,
    nights: int = NIGHTS,
    seed: int = 0,
    **options: Unpack[Options],
) -> Forecast:
    """When the batch ends, what is critical, which SLAs break, and how likely that is.

    `as_of` is a time of the night, up to which its own history is used, and `replay` uses all of
    that. An SLA whose chance is below `confidence` is `at_risk`.

    >>> jobs = {"load": {"runtime": "10m"}, "report": {"runtime": "5m", "after": "load"}}
    >>> forecast({"jobs": jobs}).end
    900.0
    """
    wanted = option("confidence", parse_fraction, confidence) or 0.0
    with reading(options) as inputs:
        night = inputs.night(batch, as_of=as_of, replay=replay)
        with connect(**where_from(options)) as executor:
            return replace(forecasting.forecast(night, nights, seed, executor), confidence=wanted)
