"""Weighted ranks of ``[row, night]`` series with gaps, as chances and as normal scores."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from restart_dask.model.compiled import index, lean
from restart_dask.model.graph import Floats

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


def normal_scores(table: Floats) -> Singles:
    """Each value's rank in its row, as a quantile of the normal distribution; 0 in a gap."""
    return Ranks.of(table, np.ones(table.shape[1]), spare=0).scores


class Ranks(NamedTuple):
    """Each row's values in order, with ties by night. Places past its count hold nothing."""

    values: Floats
    chances: Floats
    """Where each of those stands in its row's distribution."""
    scores: Singles
    """The normal scores of the chances, back in the order of the nights; 0 in a gap."""
    counts: NDArray[np.intp]
    concentration: Floats
    """The sum of the squared shares of weight: one over the nights that a row remembers."""

    @classmethod
    def of(cls, table: Floats, weights: Floats, spare: int) -> "Ranks":
        """With equal weights, the ith of n stands at (i - 1/2 + spare/2) / (n + spare)."""
        # Sorting keys that end in the night's number is several times faster than `np.argsort`.
        bits = np.fmin(table, np.inf, dtype=np.float32).view(np.int32)
        keys = np.empty((*table.shape, 2), "<i4")
        keys[..., 0], keys[..., 1] = np.arange(table.shape[1]), bits ^ ((bits >> 31) & 0x7FFFFFFF)
        keys.view("<i8")[..., 0].sort()
        ranks = cls(
            np.empty(table.shape),
            np.empty(table.shape),
            np.zeros(table.shape, np.float32),
            np.empty(len(table), np.intp),
            np.empty(len(table)),
        )
        _rank(np.ascontiguousarray(table), keys, weights, spare, _ROUGH_SCORES, *ranks)
        return ranks

    def quantiles(self, at: Floats) -> Floats:
        """At rising chances, with one row of them or one for each row; 0 for an empty row."""
        found = np.empty((len(self.values), at.shape[1]))
        _interpolate(self.values, self.chances, self.counts, at, found)
        return found


@lean
def _rank(
    table: Floats,
    order: NDArray[np.int32],
    weights: Floats,
    spare: int,
    rough_scores: Singles,
    values: Floats,
    chances: Floats,
    scores: Singles,
    counts: NDArray[np.intp],
    concentration: Floats,
) -> None:
    for row in range(len(table)):
        count, total, squares = 0, 1e-150, 0.0
        for place in range(table.shape[1]):
            night = index(order[row, place, 0])
            value, weight = table[row, night], weights[night]
            if value == value:
                values[row, place], chances[row, place] = value, total + weight / 2
                count, total, squares = count + 1, total + weight, squares + weight * weight
        counts[row], concentration[row] = count, squares / (total * total)
        least, slope = spare / 2 / (count + spare), count / (count + spare) / total
        for place in range(count):
            chances[row, place] = least + slope * chances[row, place]
            rough = index(chances[row, place] * (len(rough_scores) - 1e-6))
            scores[row, index(order[row, place, 0])] = rough_scores[rough]


@lean
def _interpolate(
    values: Floats, chances: Floats, counts: NDArray[np.intp], at: Floats, out: Floats
) -> None:
    for row in range(len(out)):
        above, last = 0, counts[row] - 1
        for knot in range(out.shape[1]):
            chance = at[row % len(at), knot]
            while above <= last and chances[row, above] < chance:
                above += 1
            if above == 0 or above > last:
                out[row, knot] = values[row, min(above, last)] if last >= 0 else 0.0
            else:
                low, high = index(above - 1), index(above)
                share = (chance - chances[row, low]) / (chances[row, high] - chances[row, low])
                out[row, knot] = values[row, low] + share * (values[row, high] - values[row, low])
