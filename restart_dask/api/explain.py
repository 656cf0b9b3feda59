from dataclasses import replace
from typing import Unpack

from restart_dask.analysis import explain as explaining
from restart_dask.analysis.explain import Explanation
from restart_dask.api.inputs import Batches, Options, reading


def explain(batch: Batches, *, job: str | None = None, **options: Unpack[Options]) -> Explanation:
    """Why the night of `date`, or one `job` in it, ended when it did.

    Without a date, the night is the last in the history.
    """
    with reading(options) as inputs:
        night = inputs.night(batch)
        if options.get("date") is None:
            night = replace(night, date=explaining.last_night(night))
        return explaining.explain(night, job)
