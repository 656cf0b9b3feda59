"""The `explain` command."""

from dataclasses import replace

from restart_dask.analysis import explain as explaining
from restart_dask.analysis.explain import Explanation
from restart_dask.api.inputs import (
    BatchOptions,
    reading,
)
from restart_dask.model.options import option_group, takes


@option_group
class ExplainOptions(BatchOptions):
    """What to explain.

    Parameters
    ----------
    job
        Explain the end of this job, not that of the whole batch.
    """

    job: str | None = None


@takes(ExplainOptions)
def explain(options: ExplainOptions) -> Explanation:
    """Why did that night end when it did? Without a date, the last night in the history.

    Returns
    -------
    Explanation
        The night's lateness, split into its causes along the critical path.
    """
    with reading(options) as inputs:
        day = inputs.batch_day(options.batch)
        if options.date is None:
            day = replace(day, date=explaining.last_night(day))
        return inputs.attached_to(explaining.explain(day, options.job))
