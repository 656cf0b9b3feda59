"""Statistics for every group of rows at once. A group is a job, or a part of its runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Flags, Floats

Integers = NDArray[np.integer[Any]]

_WIDEST = 64.0
"""Values are logarithms of run times, or differences of them, so none is larger than this."""


def opens_group(*keys: NDArray[Any]) -> Flags:
    """Whether each row differs from the one before it in any key."""
    differs = np.zeros(len(keys[0]), np.bool_)
    differs[:1] = True
    for key in keys:
        differs[1:] |= key[1:] != key[:-1]
    return differs


def night_keys(job: Integers, day: NDArray[Any]) -> NDArray[np.int64]:
    """One number for each job and day, in that order. The next day has the next number."""
    return np.asarray((job.astype(np.int64) << 32) + day.astype(np.int64))


def row_starts(group: Integers, groups: int) -> NDArray[np.intp]:
    """Where `group` is sorted, group g has the rows from ``result[g]`` up to ``result[g + 1]``."""
    return np.searchsorted(group, np.arange(groups + 1))


def medians(values: Floats, group: Integers, groups: int) -> Floats:
    return quantiles(values, group, groups, 0.5)


def quantiles(values: Floats, group: Integers, groups: int, share: float) -> Floats:
    """To about nine decimals, and 0 for an empty group."""
    keys = np.sort(_keys(values, group))
    lower, upper, present = _around(group, groups, share)
    found = np.zeros(groups)
    found[present] = (keys[lower] + keys[upper]) / 2 - 2 * _WIDEST * np.flatnonzero(present)
    return found


def _keys(values: Floats, group: Integers) -> Floats:
    """One sort of these orders all groups, several times faster than a sort on two keys."""
    keys: Floats = 2 * _WIDEST * group + np.clip(values, 1 - _WIDEST, _WIDEST - 1)
    return keys


def _around(group: Integers, groups: int, share: float) -> tuple[Integers, Integers, Flags]:
    counts = np.bincount(group, minlength=groups)
    present = counts > 0
    place = (np.cumsum(counts) - counts + share * (counts - 1))[present]
    return np.floor(place).astype(np.intp), np.ceil(place).astype(np.intp), present
