"""Statistics of ``[row, night]`` tables. A row is one job's series, with NaN in its gaps."""

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Floats

MAD_TO_SD = 1.4826
"""From the median absolute deviation to the standard deviation of a normal distribution."""

_WINDOW = 15
"""Nights in a local median: two weeks, and a night so that no weekday keeps its place."""


def medians(table: Floats) -> Floats:
    """Along the last axis. NaN where there is no value."""
    ordered, width = np.sort(table).ravel(), table.shape[-1]
    count = _counts(table)
    first = np.arange(0, table.size, width).reshape(count.shape)
    return np.asarray(
        (ordered[first + np.maximum(count - 1, 0) // 2] + ordered[first + count // 2]) / 2
    )


def _counts(table: Floats) -> NDArray[np.intp]:
    """Of values along the last axis. A product is several times quicker than a sum of flags."""
    return np.asarray((table == table) @ np.ones(table.shape[-1], np.float32), np.intp)


def local_medians(table: Floats) -> Floats:
    """A robust level for each night: straight lines through the medians of windows of nights."""
    nights = table.shape[1]
    windows = max(nights // _WINDOW, 1)
    window_of = np.arange(nights) * windows // nights
    first = window_of.searchsorted(np.arange(windows + 1))
    places = first[:-1, None] + np.arange(-(-nights // windows))
    cut = table.take(places, axis=1, mode="clip")
    cut[:, places >= first[1:, None]] = np.nan
    level, is_thin = medians(cut), _counts(cut) < _WINDOW // 3
    thin = is_thin.any(axis=1)
    level[thin] = np.where(is_thin[thin], medians(table[thin])[:, None], level[thin])
    place = np.clip((np.arange(nights) + 0.5) * windows / nights - 0.5, 0, windows - 1)
    left, right = (level.take(it.astype(np.intp), axis=1) for it in (place, np.ceil(place)))
    return np.asarray(left + place % 1 * (right - left))


def latest(table: Floats) -> Floats:
    """Each row's last value, or NaN."""
    return np.asarray(table[np.arange(len(table)), -1 - np.isnan(table[:, ::-1]).argmin(axis=1)])


def extremes(table: Floats) -> tuple[Floats, Floats]:
    """Each row's least and greatest value, or NaN."""
    return np.fmin.reduce(table, axis=1), np.fmax.reduce(table, axis=1)


def without_gaps(table: Floats) -> Floats:
    """With 0 for NaN."""
    return np.where(np.isnan(table), 0, table)


def standardised(table: Floats) -> Floats:
    """With mean 0 and variance 1 over the nights that each row has, and 0 in its gaps."""
    count = np.maximum((~np.isnan(table)).sum(axis=1, keepdims=True), 1).astype(table.dtype)
    centred = without_gaps(table - without_gaps(table).sum(axis=1, keepdims=True) / count)
    return np.asarray(centred / (np.sqrt((centred**2).sum(axis=1, keepdims=True) / count) + 1e-6))
