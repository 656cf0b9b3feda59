from typing import Unpack

from restart_dask.api.inputs import Batches, Options, reading
from restart_dask.timeline import forecast as forecasting
from restart_dask.timeline.forecast import Forecast


def forecast(batch: Batches, **options: Unpack[Options]) -> Forecast:
    """When the batch ends, what is critical, and which SLAs break."""
    with reading(options) as inputs:
        return forecasting.forecast(inputs.night(batch))
