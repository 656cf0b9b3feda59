"""Statistics for every group of rows at once. A group is a job, or a part of its runs."""

from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Flags, Floats

Integers = NDArray[np.integer[Any]]

MAD_TO_SD = 1.4826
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


def sums(values: Floats | Flags, group: Integers, groups: int) -> Floats:
    return np.bincount(group, values, groups).astype(np.float64, copy=False)


def ratio(above: Floats, below: Floats | Integers) -> Floats:
    """The quotient, and 0 where it has none."""
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below != 0)


def evenly_spread(count: int) -> Floats:
    """Numbers in (0, 1) of which any run is spread evenly."""
    return np.asarray((0.5 + np.arange(count) * (5**0.5 - 1) / 2) % 1)


def medians(values: Floats, group: Integers, groups: int) -> Floats:
    return quantiles(values, group, groups, 0.5)


def quantiles(values: Floats, group: Integers, groups: int, share: float) -> Floats:
    """To about nine decimals, and 0 for an empty group."""
    keys = np.sort(_keys(values, group))
    lower, upper, present = _around(group, groups, share)
    found = np.zeros(groups)
    found[present] = (keys[lower] + keys[upper]) / 2 - 2 * _WIDEST * np.flatnonzero(present)
    return found


def middle_rows(values: Floats, group: Integers, groups: int) -> tuple[Integers, Integers, Flags]:
    """For each group that has rows, the two whose mean is its median; and which groups have."""
    order = np.argsort(_keys(values, group))
    lower, upper, present = _around(group, groups, 0.5)
    return order[lower], order[upper], present


def normal_scores(values: Floats, group: Integers, groups: int) -> Floats:
    """Each value's rank in its group, as a quantile of the normal distribution. Ties share one."""
    keys = _keys(np.round(values, 6), group)
    order = np.argsort(keys)
    counts = np.bincount(group, minlength=groups)
    own = group[order]
    share = (np.arange(len(order)) - (np.cumsum(counts) - counts)[own] + 0.5) / counts[own]
    ranked = _normal_quantiles()[(share * len(_normal_quantiles())).astype(np.intp)]
    tie = np.cumsum(opens_group(keys[order])) - 1
    scores = np.empty(len(order))
    scores[order] = (np.bincount(tie, ranked) / np.bincount(tie))[tie]
    return scores


def _keys(values: Floats, group: Integers) -> Floats:
    """One sort of these orders all groups, several times faster than a sort on two keys."""
    keys: Floats = 2 * _WIDEST * group + np.clip(values, 1 - _WIDEST, _WIDEST - 1)
    return keys


def _around(group: Integers, groups: int, share: float) -> tuple[Integers, Integers, Flags]:
    counts = np.bincount(group, minlength=groups)
    present = counts > 0
    place = (np.cumsum(counts) - counts + share * (counts - 1))[present]
    return np.floor(place).astype(np.intp), np.ceil(place).astype(np.intp), present


@cache
def _normal_quantiles() -> Floats:
    return np.array([NormalDist().inv_cdf((at + 0.5) / 4096) for at in range(4096)])
