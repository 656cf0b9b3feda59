"""The `backtest` command."""

import datetime as dt

from restart_dask.analysis import backtest as judging
from restart_dask.analysis.backtest import BACKTEST_NIGHTS, Backtest
from restart_dask.api.inputs import BatchOptions, reading
from restart_dask.model.clock import parse_date
from restart_dask.model.errors import InputError
from restart_dask.model.options import Parsed, option_group, takes
from restart_dask.parallel.executor import ExecutorOptions
from restart_dask.simulate.options import SimulationOptions, count_of_nights


@option_group
class BacktestOptions(BatchOptions, SimulationOptions, ExecutorOptions):
    """The nights to judge.

    Parameters
    ----------
    since
        Judge every night from this date on.
    last
        Judge this many nights. By default 60.
    nights
        How many nights to simulate for each forecast.
    """

    since: Parsed[dt.date | str | None, dt.date | None] = Parsed(parse_date)
    last: int | None = None
    nights: Parsed[int, int] = Parsed(count_of_nights, BACKTEST_NIGHTS)

    def __post_init__(self) -> None:
        if self.last is not None and self.last < 1:
            raise InputError(f"--last must be at least 1, but is {self.last}")


@takes(BacktestOptions)
def backtest(options: BacktestOptions) -> Backtest:
    """How good would the forecasts have been on past nights?

    Returns
    -------
    Backtest
        Each night's forecast, made from earlier data only, beside simpler ways to forecast.
    """
    with reading(options) as inputs:
        day = inputs.batch_day(options.batch)
        with options.executor() as executor:
            found = judging.backtest(
                day,
                since=options.since,
                last=options.last,
                nights=options.nights,
                seed=options.seed,
                executor=executor,
            )
    return inputs.attached_to(found)
