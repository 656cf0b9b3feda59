from typing import Literal

from restart_dask.cli.options import DEFAULTS, SharedFlags


def command(
    source: list[str] | None = None,
    /,
    *,
    dist: str | None = None,
    restarts: str = "10",
    moment: int = 1,
    overhead: str | None = None,
    deadline: str | None = None,
    quantile: str | None = None,
    timeout: str | None = None,
    job: str | None = None,
    independent: bool = False,
    order: Literal["backward", "forward", "alternating"] = "backward",
    shared: SharedFlags = DEFAULTS,
) -> int:
    """When should a try be killed and restarted, if at all?

    Parameters
    ----------
    source
        A table of run times (- is standard input), or the files of a batch.
    dist
        A continuous distribution of scipy.stats in seconds, such as lognorm:s=0.97,scale=0.1.
    restarts
        The most restarts, or 'unlimited'. The try after the last one has no limit.
    moment
        Which moment of the completion time to minimise. Higher ones weigh slow runs more.
    overhead
        The time lost at each restart. By default 0 for --dist, else 5% of the median.
    deadline
        Maximise the chance of ending within this time instead.
    quantile
        Minimise this quantile instead, such as 99% or P99.
    timeout
        The limit that you use today, to compare with.
    job
        Use only this job's rows of the sample.
    independent
        Take the tries as independent, where the order of the rows means nothing.
    order
        The order in which the optimiser visits the limits. All reach the same optimum.
    """
    from restart_dask.api import restarts as api
    from restart_dask.cli.output import show

    advice = api.restarts(
        source,
        dist=dist,
        restarts=restarts,
        moment=moment,
        overhead=overhead,
        deadline=deadline,
        quantile=quantile,
        timeout=timeout,
        job=job,
        independent=independent,
        order=order,
        seed=shared.simulation.seed,
        **shared.options(),
    )
    show(advice, shared.output)
    return 0
