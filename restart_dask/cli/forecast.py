from restart_dask.cli.options import DEFAULTS, SharedFlags


def command(batch: list[str], /, *, shared: SharedFlags = DEFAULTS) -> int:
    """When does the batch end, what is critical, and which SLAs break?

    Parameters
    ----------
    batch
        Files in any readable format. Later ones overlay earlier ones.
    """
    from restart_dask.api.forecast import forecast
    from restart_dask.cli.output import show
    from restart_dask.views.terminal.forecast import render

    show(forecast(batch, **shared.options()), render, shared.output)
    return 0
