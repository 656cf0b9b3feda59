import datetime as dt
from typing import Unpack

from restart_dask.analysis import backtest as judging
from restart_dask.analysis.backtest import Backtest
from restart_dask.analysis.forecast import NIGHTS
from restart_dask.api.inputs import Batches, Options, option, reading, where_from
from restart_dask.model.clock import parse_date
from restart_dask.model.errors import InputError
from restart_dask.parallel.executor import connect


def backtest(
    batch: Batches,
    *,
    since: dt.date | str | None = None,
    last: int | None = None,
    nights: int = NIGHTS,
    seed: int = 0,
    **options: Unpack[Options],
) -> Backtest:
    """How good the forecasts would have been on past nights, each made from earlier data only.

    The nights are those from `since`, or the `last` so many; by default the last 60.
    """
    first = option("since", parse_date, since)
    if last is not None and last < 1:
        raise InputError(f"--last must be at least 1, but is {last}")
    with reading(options) as inputs:
        night = inputs.night(batch)
        with connect(**where_from(options)) as executor:
            return judging.backtest(
                night, since=first, last=last, nights=nights, seed=seed, executor=executor
            )
