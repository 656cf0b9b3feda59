"""Steady growth, for a date some way past the history.

A step is no growth, and must not be taken again. So a window of nights is cut into blocks, and its
slope is the median of those between the blocks' medians, but at most twice the least of them and
zero if they differ in sign (a slope limiter). The longest window is used unless a shorter one
contradicts it (Lepski's method).
"""

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.runtimes.series import MAD_TO_SD, medians, without_gaps

_BLOCKS = 4
"""A step within one block can lift two of the three slopes, but not all."""
_FEWEST_IN_A_BLOCK = 5
"""Nights: enough for a median to pass over two stragglers."""
_SHORTEST_WINDOW = 40
"""Nights of a longer history. A rise that is shorter may be a spell."""
_CONTRADICTS = 3.0
"""Standard errors."""


def growth_to_tonight(table: Floats, age: Floats) -> Floats:
    """``[row, night]``: what steady growth adds between each night and tonight.

    `age` is in days before tonight. Growth goes on for no longer than it has been seen, nor past
    `furthest_ahead`.
    """
    window, (slope, seen) = len(age), np.zeros((2, len(table), 1))
    if window < _BLOCKS * _FEWEST_IN_A_BLOCK:
        return np.zeros(table.shape)
    noise = MAD_TO_SD * medians(np.abs(np.diff(table)))[:, None]
    while window == len(age) or window >= _SHORTEST_WINDOW:
        size, span = window // _BLOCKS, max(age[-window] - age[-1], 1)
        levels = medians(table[:, -size * _BLOCKS :].reshape(len(table), _BLOCKS, size))
        rise = _limited(np.diff(levels))[:, None]
        differs = np.abs(rise - slope * span / _BLOCKS) > _CONTRADICTS * noise / np.sqrt(size)
        is_used = differs | (window == len(age))
        slope, seen = np.where(is_used, rise * _BLOCKS / span, slope), np.where(is_used, span, seen)
        window //= 2
    ahead = min(age[-1], furthest_ahead(age))
    return np.asarray(slope * (np.minimum(age - age[-1], seen) + np.minimum(ahead, seen)))


def furthest_ahead(age: Floats) -> float:
    """Days: half the history's length, as a trend need not last."""
    return float(age[0] - age[-1]) / 2


def _limited(rises: Floats) -> Floats:
    rises = without_gaps(rises)
    least, most = np.minimum(rises.max(axis=1), 0), np.maximum(rises.min(axis=1), 0)
    return np.asarray(np.clip(np.median(rises, axis=1), 2 * least, 2 * most))
