"""Conditioning the run-time model on what tonight has shown so far.

Three things change in mid-batch. The jobs that have run tell of those to come (`given`). Whatever
is under way lasts longer than it has so far (`beyond`, `ranks_under_way`). And a few simulated
nights go on unlike any in the history (`with_surprises`), so that no chance is surer than that.

`python -m benchmarks.midbatch` measures whether such forecasts come true.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.parallel.blas import one_blas_thread
from restart_dask.runtimes.copula import (
    ANALOGUES,
    EVENLY,
    KEPT,
    STEPS_A_UNIT,
    Centres,
    Variation,
    in_steps,
)
from restart_dask.runtimes.quantiles import KNOTS_A_UNIT, MEDIAN, REACH, SCORES
from restart_dask.runtimes.ranks import chance_below, score_of

_MOST_WITNESSES = 128
"""The longest of tonight's runs that the others are regressed on. More cost time and add little."""
_SHRINKAGE = 5.0
"""The ridge penalty for each witness per night remembered. With less, chance correlations in a
short history would pass for knowledge."""
_FURTHEST_SCORE = 3.0
"""A run counts as no more unusual than this, so one wild job cannot carry the others away."""

PARETO = 1.5
"""The tail index of a job that has outlasted its record. The median job then needs a further 0.6
of the time by which it is overdue, and one in twenty 6 times that time, as real jobs do."""
_LEAST_SURVIVAL = 1e-4
"""Where that tail is cut off, so that a simulated night still ends."""

_QUICK_NIGHTS, _SLOW_NIGHTS = slice(0, None, 50), slice(25, None, 256)
"""The analogues, 2% and 0.4%, on which all that remains moves by `_FURTHEST_SCORE`. Fewer are
slow because the tables' upper tails are stretched already."""

_SHUFFLED = np.random.RandomState(0).permutation(EVENLY)

RANK_NOISE = float(np.sqrt(1 - KEPT**2))
"""The standard deviation of the fresh part that goes with `ranks_under_way`."""


def given(
    variation: Variation, rows: NDArray[np.intp], took: Floats, running: Flags, nights: float
) -> Variation:
    """The variation once some rows `took` so long or, if still `running`, take longer.

    This is an ensemble Kalman update: each analogue moves by a ridge regression on how far it
    stands from tonight's runs. `nights` is how many the model remembers.
    """
    tables, took = variation.tables[rows], took[:, None]
    twice_the_knot = (tables < took).sum(axis=1) + (tables <= took).sum(axis=1) - 1
    seen = np.clip(twice_the_knot / (2 * KNOTS_A_UNIT) - REACH, -_FURTHEST_SCORE, _FURTHEST_SCORE)
    telling = np.flatnonzero((tables[:, 0] != tables[:, -1]) & (~running | (seen > 0)))
    chosen = telling[np.argsort(-tables[telling, MEDIAN], kind="stable")[:_MOST_WITNESSES]]
    if not len(chosen):
        return variation
    scores = variation.centres * np.float32(1 / STEPS_A_UNIT)
    witnesses = scores[rows[chosen]]
    misses = seen[chosen, None] - witnesses
    misses[running[chosen]] = np.maximum(misses[running[chosen]], 0)
    penalty = _SHRINKAGE * len(chosen) / nights * ANALOGUES * np.eye(len(chosen))
    with one_blas_thread():
        precision = np.linalg.inv(witnesses @ witnesses.T + penalty)
        weights = precision @ misses
        scores += scores @ witnesses.T @ weights.astype(np.float32)
    # A witness moves only by the others, as `beyond` allows for its own time.
    scores[rows[chosen]] = witnesses + misses - weights / precision.diagonal()[:, None]
    return variation._replace(centres=in_steps(scores))


class Beyond(NamedTuple):
    """Values that are known to exceed a bound."""

    tables: Floats
    passed: Floats
    """The score of the bound in the table that each had before."""
    is_overdue: Flags
    """Whether the bound is past all that was seen or written."""


class Tables(NamedTuple):
    """The distributions of some run times or waits."""

    values: Floats
    longest: Floats
    """The score past which each goes beyond all that was seen."""
    rows: Indices
    """The row of a `Variation` that each moves with, or -1."""


def beyond(prior: Tables, least: Floats, variation: Variation) -> Beyond:
    """The tables of values that exceed `least`, on a night that varies so.

    Past a job's longest run, a table knows too little. There the time by which the job is overdue
    has a Pareto tail: the longer it has hung, the longer it is likely to go on.
    """
    centres, noise = _scores(variation, prior.rows)
    mean = centres.mean(axis=1, keepdims=True)
    spread = np.hypot(centres.std(axis=1, keepdims=True), noise)
    tables, longest = prior.values, prior.longest[:, None]
    least, median = least[:, None], tables[:, [MEDIAN]]
    passed = _last_score_of(tables, least)
    survival = chance_below(-SCORES)
    left = survival * chance_below(np.maximum((mean - passed) / spread, -REACH))
    scores = np.maximum(mean - spread * score_of(left), passed)
    is_overdue = (passed >= longest) & (least > median)
    past_record = np.where(is_overdue, survival, chance_below(-scores) / chance_below(-longest))
    overdue = np.maximum(_values_at(tables, longest), least) - median
    tail = median + overdue * np.maximum(past_record, _LEAST_SURVIVAL) ** (-1 / PARETO)
    within = np.maximum(_values_at(tables, scores), least)
    found = np.where(past_record < 1, np.maximum(within, tail), within)
    return Beyond(found, passed[:, 0], is_overdue[:, 0])


def ranks_under_way(variation: Variation, rows: Indices, keys: Indices, passed: Floats) -> Centres:
    """``[row, analogue]``: where each value stands in its table from `beyond`.

    Jobs that are late at the same moment mostly have one cause, and end when it does. So the later
    a job is, the more often it takes a rank that all of them share. Drawn apart, the last of a
    dozen late jobs would be almost sure to go on for long. `keys` tell the values apart.
    """
    centres, noise = _scores(variation, rows)
    turns, strides = keys[:, None], 1 + 2 * (keys[:, None] // ANALOGUES)
    fresh = score_of(_SHUFFLED)[(1 + turns + strides * np.arange(ANALOGUES)) % ANALOGUES]
    own = _standardised(centres + noise * fresh)
    share = chance_below(passed[:, None]) ** 2
    shared = _standardised((share * own).sum(axis=0, keepdims=True))
    return in_steps(KEPT * np.where(share > _SHUFFLED, shared, own))


def with_surprises(centres: Centres) -> Centres:
    """With a few analogues on which everything is far quicker, or far slower, than expected."""
    moved = centres.copy()
    for nights, by in ((_QUICK_NIGHTS, -_FURTHEST_SCORE), (_SLOW_NIGHTS, _FURTHEST_SCORE)):
        moved[:, nights] = in_steps(centres[:, nights] / STEPS_A_UNIT + by)
    return moved


def _scores(variation: Variation, rows: Indices) -> tuple[Floats, Floats]:
    """The centres and the noise of some rows. Row -1 is all noise."""
    centres, known = np.zeros((len(rows), ANALOGUES)), rows >= 0
    centres[known] = variation.centres[rows[known]] / STEPS_A_UNIT
    return centres, np.append(variation.noise, 1.0)[rows, None]


def _standardised(scores: Floats) -> Floats:
    scores = scores - scores.mean(axis=1, keepdims=True)
    return np.asarray(scores / np.maximum(scores.std(axis=1, keepdims=True), 1e-30))


def _values_at(tables: Floats, scores: Floats) -> Floats:
    knots = np.clip((scores + REACH) * KNOTS_A_UNIT, 0, len(SCORES) - 1)
    below = np.minimum(knots.astype(np.intp), len(SCORES) - 2)
    low, high = (np.take_along_axis(tables, below + it, axis=1) for it in (0, 1))
    return np.asarray(low + (knots - below) * (high - low))


def _last_score_of(tables: Floats, values: Floats) -> Floats:
    """The inverse of `_values_at`; where a table is flat, the highest such score."""
    below = np.clip((tables <= values).sum(axis=1, keepdims=True) - 1, 0, len(SCORES) - 2)
    low, high = (np.take_along_axis(tables, below + it, axis=1) for it in (0, 1))
    part = np.divide(values - low, high - low, out=1.0 * (values >= low), where=high > low)
    return np.asarray((below + np.clip(part, 0, 1)) / KNOTS_A_UNIT - REACH)
