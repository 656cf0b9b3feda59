from restart_dask.cli.options import DEFAULTS, SharedFlags


def command(
    batch: list[str], /, *, job: tuple[str, ...] = (), shared: SharedFlags = DEFAULTS
) -> int:
    """What is normal for each job, and what has changed?

    Parameters
    ----------
    batch
        Files in any readable format. Later ones overlay earlier ones.
    job
        Show all that is known of the jobs that match, such as 'risk_*'. Repeatable.
    """
    from restart_dask.api.profile import profile
    from restart_dask.cli.output import show

    result = profile(batch, **shared.options())
    object.__setattr__(result, "selected", tuple(result.matching(job)))
    show(result, shared.output)
    return 0
