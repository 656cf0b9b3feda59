"""Distributions as tables of their quantiles at evenly spaced normal scores.

Drawing from any of them is then one interpolation at a normal number, the tails are as finely
resolved as the middle, and jobs are made slow together by correlating those numbers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Floats
from restart_dask.runtimes.ranks import Ranks, Singles, chance_below, score_of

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

_KNOT_CHANCES = chance_below(SCORES)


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
    ranks = Ranks.of(values, weights, spare=1)
    rows, count = np.arange(len(values))[:, None], ranks.counts[:, None]
    ends = np.where(count > 0, ranks.chances[rows, [0, 1] * (count - 1)], 0.5)
    lowest, highest = np.hsplit(score_of(ends), 2)
    tables = ranks.quantiles(_KNOT_CHANCES[None])
    falls = ranks.quantiles(chance_below(lowest + 1)) - tables[:, :1]
    # The least values are often tied, and yet a series that is falling goes below them.
    falls = np.maximum(falls, (tables[:, [MEDIAN]] - tables[:, :1]) / np.maximum(-lowest, 1))
    rises = tables[:, -1:] - ranks.quantiles(chance_below(highest - 1))
    above = np.maximum(SCORES - highest, 0)
    tables += rises * above * (1 + above / 4) + falls * np.minimum(SCORES - lowest, 0)
    tail = MEDIAN + _TAIL_FROM
    spread = (tables[:, tail] - tables[:, MEDIAN]) / SCORES[tail]
    spread = np.minimum(spread, _WIDEST_TAIL * np.abs(tables[:, tail]))
    doubt = _TAIL_DOUBT * np.sqrt(ranks.concentration)
    tables[:, tail:] += np.outer(doubt * spread, SCORES[tail:] - SCORES[tail])
    return Learned(tables, ranks.scores, highest[:, 0])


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
