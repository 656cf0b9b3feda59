"""The `profile` command."""

from collections.abc import Sequence
from dataclasses import replace

from restart_dask.analysis import profile as profiling
from restart_dask.analysis.profile import Profile
from restart_dask.api.inputs import (
    BatchOptions,
    reading,
)
from restart_dask.model.options import (
    Parsed,
    option_group,
    takes,
    texts,
)
from restart_dask.parallel.executor import ExecutorOptions


@option_group
class ProfileOptions(BatchOptions, ExecutorOptions):
    """What to show.

    Parameters
    ----------
    job
        Show all that is known of the jobs that match, such as 'risk_*'. Repeatable.
    """

    job: Parsed[str | Sequence[str], tuple[str, ...]] = Parsed(texts, ())


@takes(ProfileOptions)
def profile(options: ProfileOptions) -> Profile:
    """What is normal for each job, and what has changed?

    Returns
    -------
    Profile
        What the history before the date says of each job and each SLA.
    """
    with reading(options) as inputs:
        day = inputs.batch_day(options.batch, needs_jobs=False)
        with options.executor() as executor:
            found = profiling.profile(day, executor=executor)
    return inputs.attached_to(replace(found, selected=tuple(found.matching(options.job))))
