"""Repeats and copies of a job that differ in the same way on every night.

One region's copy may always take ten times as long, or the run at midnight may do the day's
tidying. Pooled with the others, such an instance would pass for a rare straggler.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from restart_dask.model.graph import Flags, Floats
from restart_dask.model.history import History, Status

InstanceFactors = Mapping[str, Floats]
"""For each job that has such instances: the factor of each on the job's median run time."""

_FEWEST_RUNS = 3
_LATEST_RUNS = 30
_STANDARD_ERRORS = 4
"""Of an instance's median. A job may have hundreds of instances, so three would let noise in."""
_MEDIANS_ERROR = 1.86
"""Times the median absolute deviation, over the root of the count, for normal values."""


def instance_factors(history: History, counted: Flags) -> InstanceFactors:
    """From the `counted` tries. The history is in order of job and night."""
    rows = np.flatnonzero(counted & (history.instance > 0))
    rows = rows[(history.status[rows] == Status.SUCCESS) & (history.runtime[rows] > 0)]
    rows = rows[np.lexsort((history.instance[rows], history.job[rows]))]
    found = {}
    for own in np.split(rows, np.flatnonzero(np.diff(history.job[rows])) + 1):
        numbers, firsts = np.unique(history.instance[own], return_index=True)
        runs = zip(numbers, np.split(np.log(history.runtime[own]), firsts[1:]), strict=False)
        logs = {number: it[-_LATEST_RUNS:] for number, it in runs if len(it) >= _FEWEST_RUNS}
        if len(logs) < 2:
            continue
        medians = np.array([np.median(it) for it in logs.values()])
        # Deviations from a median of few values are too small, so neighbours are compared.
        steps = np.abs(np.concatenate([np.diff(it) for it in logs.values()]))
        errors = _MEDIANS_ERROR * np.median(steps) / np.sqrt([2 * len(it) for it in logs.values()])
        apart = medians - np.quantile(medians, 0.5, method="lower")
        apart[np.abs(apart) <= _STANDARD_ERRORS * errors] = 0
        if apart.any():
            factors = found[history.job_names[history.job[own[0]]]] = np.ones(numbers[-1])
            factors[np.array(list(logs)) - 1] = np.exp(apart)
    return found


def levelled(history: History, factors: InstanceFactors) -> History:
    """With each run time as an ordinary instance would have had it."""
    if not factors:
        return history
    runtime = history.runtime.copy()
    for name, own in factors.items():
        rows = history.rows_of(history.job_names.index(name))
        runtime[rows] /= np.r_[1, own, 1].take(history.instance[rows], mode="clip")
    return replace(history, runtime=runtime)
