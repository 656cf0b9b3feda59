"""The profiles of jobs whose slow tries are often killed.

Levels are found in completed runs, and a restart policy lets only the quick ones complete. So its
first night looks like a drop in level, and each tighter limit like a trend, which would tighten the
next limit in turn. Here each killed try stands in as one of the job's completed runs that outlasted
it, so that the level moves only if the job does.
"""

from dataclasses import replace

import numpy as np

from restart_dask.model.graph import Flags, Floats
from restart_dask.model.history import History, Status
from restart_dask.model.night import Night
from restart_dask.profiles.fit import fit
from restart_dask.profiles.profiles import Profiles

_OFTEN = 0.1
_GOLDEN = (5**0.5 - 1) / 2
"""Its multiples spread evenly over the unit interval, in any stretch of nights."""


def residuals_as_if_uncut(profiles: Profiles, night: Night) -> tuple[Floats, Floats]:
    """Each try's `residual` and `unexplained`, against the levels that `profiles` gives `night`."""
    often = (profiles.kills > _OFTEN * profiles.runs) & (profiles.runs > 0)
    if not often.any():
        return profiles.residual, profiles.unexplained
    rows = often[profiles.tries.job]
    uncut = fit(_with_stand_ins(profiles, often).select(rows), night.batch)
    job = uncut.tries.job

    def logs(seconds: Floats) -> Floats:
        return np.log(np.maximum(seconds + profiles.offset[job], 1e-12))

    shift = logs(profiles.tries.runtime[rows]) - logs(uncut.tries.runtime)
    shift += logs(uncut.level(night.date)[job]) - logs(profiles.level(night.date)[job])
    residual, unexplained = profiles.residual.copy(), profiles.unexplained.copy()
    residual[rows], unexplained[rows] = uncut.residual + shift, uncut.unexplained + shift
    return residual, unexplained


def _with_stand_ins(profiles: Profiles, jobs: Flags) -> History:
    runtime, status = profiles.tries.runtime.copy(), profiles.tries.status.copy()
    for job in np.flatnonzero(jobs):
        own = np.arange(*profiles.first[job : job + 2])
        cut, completed = own[profiles.censored[own]], own[profiles.completed[own]]
        runtime[cut] = _stand_ins(runtime[cut], np.sort(runtime[completed]))
        status[cut] = Status.SUCCESS
    return replace(profiles.tries, runtime=runtime, status=status)


def _stand_ins(killed: Floats, completed: Floats) -> Floats:
    """For each kill, one of the sorted `completed` that is longer, or itself if there is none."""
    first = completed.searchsorted(killed)
    shares = np.arange(1, len(killed) + 1) * _GOLDEN % 1
    chosen = first + (shares * (len(completed) - first)).astype(int)
    longer: Floats = np.append(completed, 0.0)[chosen]
    return np.maximum(killed, longer)
