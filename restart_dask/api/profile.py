from typing import Unpack

from restart_dask.analysis import profile as profiling
from restart_dask.analysis.profile import Profile
from restart_dask.api.inputs import Batches, Options, reading, where_from
from restart_dask.parallel.executor import connect


def profile(batch: Batches, **options: Unpack[Options]) -> Profile:
    """What is normal for each job and what has changed, by the history before `date`."""
    with reading(options) as inputs:
        night = inputs.night(batch, needs_jobs=False)
        with connect(**where_from(options)) as executor:
            return profiling.profile(night, executor=executor)
