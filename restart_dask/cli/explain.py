from restart_dask.cli.options import DEFAULTS, SharedFlags


def command(batch: list[str], /, *, job: str | None = None, shared: SharedFlags = DEFAULTS) -> int:
    """Why did that night end when it did? Without --date, the last night in the history.

    Parameters
    ----------
    batch
        Files in any readable format. Later ones overlay earlier ones.
    job
        Explain the end of this job, not that of the whole batch.
    """
    from restart_dask.api.explain import explain
    from restart_dask.cli.output import show

    show(explain(batch, job=job, **shared.options()), shared.output)
    return 0
