from dataclasses import asdict

from restart_dask.cli.options import DEFAULTS, SharedFlags


def command(
    batch: list[str],
    /,
    *,
    since: str | None = None,
    last: int | None = None,
    shared: SharedFlags = DEFAULTS,
) -> int:
    """How good would the forecasts have been on past nights?

    Parameters
    ----------
    batch
        Files in any readable format. Later ones overlay earlier ones.
    since
        Judge every night from this date on.
    last
        Judge this many nights. By default 60.
    """
    from restart_dask.api.backtest import backtest
    from restart_dask.cli.output import show

    found = backtest(batch, since=since, last=last, **asdict(shared.simulation), **shared.options())
    show(found, shared.output)
    return 0
