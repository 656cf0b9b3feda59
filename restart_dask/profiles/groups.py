"""Statistics for every job at once, on columns that are sorted by job."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Flags

Integers = NDArray[np.integer[Any]]


def opens_group(*keys: NDArray[Any]) -> Flags:
    """Whether each row differs from the one before it in any key."""
    differs = np.zeros(len(keys[0]), np.bool_)
    differs[:1] = True
    for key in keys:
        differs[1:] |= key[1:] != key[:-1]
    return differs


def row_starts(group: Integers, groups: int) -> NDArray[np.intp]:
    """Group g has the rows from ``result[g]`` up to ``result[g + 1]``."""
    return np.searchsorted(group, np.arange(groups + 1))
