"""The `forecast` command."""

from restart_dask.analysis import forecast as forecasting
from restart_dask.analysis.forecast import CONFIDENCE, Forecast
from restart_dask.api.inputs import (
    BatchOptions,
    TonightOptions,
    reading,
)
from restart_dask.model.options import Parsed, option_group, takes
from restart_dask.model.units import parse_fraction
from restart_dask.parallel.executor import ExecutorOptions
from restart_dask.simulate.options import SimulationOptions


@option_group
class ForecastOptions(TonightOptions, BatchOptions, SimulationOptions, ExecutorOptions):
    """The night.

    Parameters
    ----------
    confidence
        The chance below which an SLA is at risk.
    """

    confidence: Parsed[float | str, float] = Parsed(parse_fraction, CONFIDENCE)


@takes(ForecastOptions)
def forecast(options: ForecastOptions) -> Forecast:
    """When does the batch end, what is critical, and which SLAs break?

    Returns
    -------
    Forecast
        The typical night and, where run times vary, the chance of each SLA.

    Examples
    --------
    >>> jobs = {"load": {"runtime": "10m"}, "report": {"runtime": "5m", "after": "load"}}
    >>> forecast({"jobs": jobs}).end
    900.0
    """
    with reading(options) as inputs:
        day = inputs.batch_day(options.batch, as_of=options.as_of, replay=options.replay)
        with options.executor() as executor:
            found = forecasting.forecast(
                day, options.nights, options.seed, executor, confidence=options.confidence
            )
    return inputs.attached_to(found)
