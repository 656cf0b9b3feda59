"""Distributions as tables of their quantiles at evenly spaced normal scores.

Drawing from any of them is then one interpolation at a normal number, the tails are as finely
resolved as the middle, and jobs are made slow together by correlating those numbers.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from restart_dask.model.graph import Floats
from restart_dask.runtimes.weights import shares

KNOTS_A_UNIT = 16
REACH = 7
SCORES = np.linspace(-REACH, REACH, 2 * REACH * KNOTS_A_UNIT + 1)
MEDIAN = len(SCORES) // 2

THIN = 10
"""With fewer runs than this, a job borrows its shape and spread from the others."""

_FINE = np.linspace(-12, 12, 24 * 64 + 1)
_CHANCES = np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in _FINE])


def chance_below(scores: ArrayLike) -> Floats:
    """The normal distribution function, without the cost of importing SciPy."""
    return np.asarray(np.exp(np.interp(np.asarray(scores, float), _FINE, np.log(_CHANCES))))


def score_of(chances: ArrayLike) -> Floats:
    """The inverse of `chance_below`."""
    return np.asarray(np.interp(np.asarray(chances, float), _CHANCES, _FINE))


class Learned(NamedTuple):
    tables: Floats
    """``[row, knot]``: what the next value may be."""
    scores: Floats
    """``[row, night]``: where each past value stands in its table, or NaN."""


def learned(values: Floats, weights: Floats, spread_of_one: float | None = None) -> Learned:
    """Tables from ``[row, night]`` values with gaps, where some nights weigh more.

    The ith of n values stands at i / (n + 1), which leaves the next one its due chance of being
    a new extreme. Give `spread_of_one` where rows are alike enough for thin ones to borrow.
    """
    known = ~np.isnan(values)
    order = np.argsort(values, axis=1, kind="stable")
    ordered = np.take_along_axis(values, order, axis=1)
    share, counts = shares(values, weights), known.sum(axis=1)
    share = np.take_along_axis(share, order, axis=1)
    one = 1 / np.maximum(counts, 1)[:, None]
    standing = score_of((np.cumsum(share, axis=1) - share / 2 + one / 2) / (1 + one))
    scores = np.empty_like(standing)
    np.put_along_axis(scores, order, standing, axis=1)

    filled = np.nan_to_num(ordered)
    mean = (share * filled).sum(axis=1, keepdims=True)
    variance = (share * (filled - mean) ** 2).sum(axis=1) / np.maximum(1 - one[:, 0], 0.5)
    varies = (counts > 1) & (variance > 1e-18)
    tables = np.repeat(mean, len(SCORES), axis=1)
    for row in np.flatnonzero(varies):
        seen = slice(counts[row])
        tables[row] = _table(standing[row, seen], ordered[row, seen], math.sqrt(variance[row]))
    if spread_of_one is not None:
        usual = variance[counts > 1].mean() if (counts > 1).any() else spread_of_one**2
        thin = (counts == 1) | (varies & (counts < THIN))
        tables[thin] = _borrowing(tables[thin], counts[thin, None], variance[thin, None], usual)
    return Learned(tables, np.where(known, scores, np.nan))


def _table(standing: Floats, ordered: Floats, spread: float) -> Floats:
    """Past the extremes, the table goes on as a normal one would, and then ever faster."""
    table = np.interp(SCORES, standing, ordered)
    above, below = np.maximum(SCORES - standing[-1], 0), np.maximum(standing[0] - SCORES, 0)
    lower_spread = min(spread, (table[MEDIAN] - table[MEDIAN - 2 * KNOTS_A_UNIT]) / 2)
    return np.asarray(table + spread * above * (1 + above / 4) - lower_spread * below)


def _borrowing(tables: Floats, runs: Floats, variance: Floats, usual: float) -> Floats:
    """Blended with Student's prediction, for which the usual variance counts as two runs."""
    freedom = runs + 1
    spread = np.sqrt(((runs - 1) * variance + 2 * usual) / freedom * (1 + 1 / runs))
    student = SCORES * (1 + np.minimum(SCORES**2 + 1, 16) / (4 * freedom))
    own = (runs - 1) / (THIN - 1)
    return np.asarray(own * tables + (1 - own) * (tables[:, [MEDIAN]] + spread * student))


def beyond(table: Floats, least: float, *, trusted: float = REACH - 2) -> Floats:
    """The table of a value that is known to exceed `least`.

    Past the `trusted` score the table knows too little, and the longer something is overdue the
    longer it is likely to go on: on average for half as long again as it is overdue.
    """
    if least <= table[0] or table[-1] == table[0]:
        return np.maximum(table, least)
    passed = float(np.interp(least, table, SCORES))
    survival = chance_below(-SCORES)
    given = np.interp(-score_of(survival * chance_below(-passed)), SCORES, table)
    overdue = least - table[MEDIAN] if passed > trusted else 0
    return np.asarray(np.maximum(given, least - overdue / 2 * np.log(survival)))
