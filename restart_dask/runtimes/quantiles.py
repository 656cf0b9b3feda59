"""Distributions as tables of their quantiles at evenly spaced normal scores.

Drawing from any of them is then one interpolation at a normal number, the tails are as finely
resolved as the middle, and jobs are made slow together by correlating those numbers.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from restart_dask.model.graph import Floats
from restart_dask.runtimes.series import without_gaps

KNOTS_A_UNIT = 16
REACH = 7
SCORES = np.linspace(-REACH, REACH, 2 * REACH * KNOTS_A_UNIT + 1)
MEDIAN = len(SCORES) // 2

THIN = 10
"""With fewer runs than this, a job borrows some of its spread from the others."""

ASSUMED_SPREAD = 0.2
"""In the logarithm: the most that a job borrows, and what it gets where none has run twice."""

_TAIL_FROM, _TAIL_DOUBT, _WIDEST_TAIL = 28, 14.0, 0.1
"""Real nights pass their record more often than chance would have it. So from this many knots above
the median (P96) a table rises faster: by so many spreads for each unit of score, over the square
root of the nights remembered. A spread counts up to this share of the value, as a gap between two
modes is none."""

_FINE = np.linspace(-12, 12, 24 * 64 + 1)
_CHANCES = np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in _FINE])

Singles = NDArray[np.float32]


def chance_below(scores: ArrayLike) -> Floats:
    """The normal distribution function, without the cost of importing SciPy."""
    return np.asarray(np.exp(np.interp(np.asarray(scores, float), _FINE, np.log(_CHANCES))))


def score_of(chances: ArrayLike) -> Floats:
    """The inverse of `chance_below`."""
    return np.asarray(np.interp(np.asarray(chances, float), _CHANCES, _FINE))


_ROUGH_SCORES = score_of((np.arange(4096) + 0.5) / 4096).astype(np.float32)
_KNOT_CHANCES = chance_below(SCORES)


def normal_scores(table: Floats) -> Singles:
    """Each value's rank in its row, as a quantile of the normal distribution; 0 in a gap."""
    count = np.maximum((~np.isnan(table)).sum(axis=1, keepdims=True), 1)
    return _scores(table, _order(table), (np.arange(table.shape[1]) + 0.5) / count)


def _order(table: Floats) -> NDArray[np.intp]:
    """Indices into the flat table that sort each row, with ties by night and gaps last.

    Sorting keys that end in the night's number is several times faster than `np.argsort`.
    """
    bits = np.where(np.isnan(table), np.inf, table).astype(np.float32).view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64) << 32
    keys += np.arange(table.size).reshape(table.shape)
    keys.sort()
    return keys & 0xFFFFFFFF


def _scores(table: Floats, order: NDArray[np.intp], chances: Floats) -> Singles:
    scores = np.empty(table.size, np.float32)
    scores[order] = _ROUGH_SCORES.take((chances * len(_ROUGH_SCORES)).astype(np.intp), mode="clip")
    return np.asarray(scores.reshape(table.shape) * ~np.isnan(table))


class Learned(NamedTuple):
    """The distribution of each row's next value."""

    tables: Floats
    """``[row, knot]``; 0 for a row without values."""
    scores: Singles
    """``[row, night]``: where each past value stands in its table; 0 in a gap."""
    longest: Floats
    """The score of each row's greatest value."""


def learned(values: Floats, weights: Floats) -> Learned:
    """Weighted empirical quantiles of ``[row, night]`` values with gaps.

    The ith of n values stands at i / (n + 1), so that the next is a new extreme as often as it
    should be. Past the extremes a table goes on as steeply as it ended, and upwards ever faster.
    """
    order, known = _order(values), ~np.isnan(values)
    ordered, count = without_gaps(values).take(order), known.sum(axis=1, keepdims=True)
    share = (known * weights).take(order)
    share /= np.maximum(share.sum(axis=1, keepdims=True), 1e-300)
    one = 1 / np.maximum(count, 1)
    chances = (share.cumsum(axis=1) - share / 2 + one / 2) / (1 + one)
    least, most = chances[:, :1], np.take_along_axis(chances, np.maximum(count - 1, 0), axis=1)
    apart = 2.0 * np.arange(len(values))[:, None]  # So that one interpolation serves all rows.
    known_points = np.append(-1, chances + apart), np.append(0, ordered)

    def quantiles(at: Floats) -> Floats:
        places = np.minimum(np.maximum(at, least), most) + apart
        return np.asarray(np.interp(places, *known_points))

    lowest, highest = score_of(least), score_of(most)
    tables = quantiles(_KNOT_CHANCES)
    inner = quantiles(chance_below(np.hstack((lowest + 1, highest - 1))))
    above, below = np.maximum(SCORES - highest, 0), np.maximum(lowest - SCORES, 0)
    upwards = (tables[:, -1:] - inner[:, 1:]) * above * (1 + above / 4)
    tables += upwards - (inner[:, :1] - tables[:, :1]) * below
    spread = (tables[:, [MEDIAN + _TAIL_FROM]] - tables[:, [MEDIAN]]) / SCORES[MEDIAN + _TAIL_FROM]
    spread = np.minimum(spread, _WIDEST_TAIL * np.abs(tables[:, [MEDIAN + _TAIL_FROM]]))
    doubt = _TAIL_DOUBT * np.sqrt((share**2).sum(axis=1, keepdims=True))
    tables += doubt * spread * np.maximum(SCORES - SCORES[MEDIAN + _TAIL_FROM], 0)
    return Learned(tables, _scores(values, order, chances), highest[:, 0])


def with_borrowed_spread(tables: Singles, runs: NDArray[np.intp]) -> Singles:
    """Tables of run times, in which those of few runs are blended with Student's prediction."""
    thin, telling = (runs > 0) & (runs < THIN), (runs > 1) & (tables[:, MEDIAN] > 0)
    if not thin.any():
        return tables
    spreads = np.log(tables[telling, MEDIAN + KNOTS_A_UNIT] / tables[telling, MEDIAN])
    spread = min(np.median(spreads), ASSUMED_SPREAD) if telling.any() else ASSUMED_SPREAD
    thin &= (runs == 1) | (tables[:, 0] != tables[:, -1])
    count, own, blended = runs[thin, None], tables[thin], tables.copy()
    student = SCORES * (1 + (np.minimum(SCORES**2, 16) + 1) / (4 * (count + 1)))
    borrowed = own[:, [MEDIAN]] * np.exp(spread * np.sqrt(1 + 1 / count) * student)
    blended[thin] = own + (THIN - count) / (THIN - 1) * (borrowed - own)
    return blended


def beyond(table: Floats, least: float, *, trusted: float = REACH - 2) -> Floats:
    """The table of a value that is known to exceed `least`.

    Past the `trusted` score the table knows too little, and the longer something is overdue the
    longer it is likely to go on: on average for half as long again as it is overdue.
    """
    if least <= table[0] or table[-1] == table[0]:
        return np.maximum(table, least)
    passed = float(np.interp(least, table, SCORES))
    survival = _KNOT_CHANCES[::-1]
    given = np.interp(-score_of(survival * chance_below(-passed)), SCORES, table)
    overdue = least - table[MEDIAN] if passed > trusted else 0
    return np.asarray(np.maximum(given, least - overdue / 2 * np.log(survival)))
