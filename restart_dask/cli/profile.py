from functools import partial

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
    from restart_dask.views.terminal.profile import render, render_jobs

    result = profile(batch, **shared.options())
    show(result, partial(render_jobs, names=result.matching(job)) if job else render, shared.output)
    return 0
