"""Making past nights stand for tonight, by whatever rule has lately forecast best.

A past night can stand for tonight *as it was*, or *carried*: moved by how far its series' level has
moved since. A carried value is tonight's level plus the error that the level made on that night, so
the spread is that of real errors on unseen nights (filtered historical simulation).

Each way to follow the level is an expert, and so is each rate of forgetting. They forecast the
batch's recent ends, and are mixed by their losses (exponentially weighted aggregation).
"""

from typing import NamedTuple

import numpy as np

from restart_dask.history.groups import Integers
from restart_dask.model.compiled import lean
from restart_dask.model.graph import Flags, Floats
from restart_dask.runtimes.quantiles import THIN
from restart_dask.runtimes.series import extremes, medians, without_gaps

SMOOTHERS = ((0.0, 5), (0.15, 3), (0.4, 2), (0.7, 2))
"""The gain of each exponential smoother, and after how many far values in a row it jumps."""
BLENDS = np.array(
    [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0.4, 0, 0.6, 0], [0.25, 0, 0, 0.75]]
)
"""The ways to follow a level: by one smoother, or partly by the steadiest, as spells pass."""
CARRIED_HALF_LIVES = (12.0, 400.0)
RECENT_HALF_LIVES = (3.0, 8.0)
"""Nights after which a night counts half, if it is carried and if it is taken as it was."""
RECENT_NIGHTS = 40
"""Five of the longer half-life."""
NEAR = 14
"""Up to so many nights ahead, growth shows in the usual error. Further off, a step would too."""

_LEAST_SHARE = 0.15
"""Of the longest memory, which knows rare nights, and of the recent nights, which know that a jump
may not last."""
_FOR_STEADINESS = 20.0
"""Prior odds on the steadiest smoother, and on the longest memory."""
_LATELY = 15
"""The half-life of an expert's past losses. Four of them are looked at."""
_JUDGED = np.array([0.05, 0.5, 0.95])
_OWN_SAY = 0.5
"""The weight of a row's own errors beside the batch's, of which they are a part."""
_MOST_AGAINST = 6.0
"""The batch's log odds against a blend count up to this, so that a job can overrule them."""
_FAR = 2.5
"""Mean absolute errors: two standard deviations. A smoother believes no more of one value."""
_SCALE_GAIN = 0.1
"""The mean absolute error is that of about the last ten values."""
_IDLE, _LONGEST_IDLE = 0.05, 10
"""A run below this share of the median had nothing to do, unless more than so many come in a row.
That is longer than a break for holidays, and so a new level."""
_BUSY = 0.25
"""A run above this share of the median ends such a spell. Noise about `_IDLE` must not."""


class Memory(NamedTuple):
    """How much each past night counts."""

    carried: Floats
    recent: Floats
    """For the last nights, as they were. With `carried`, these add up to 1."""
    evidence: Floats
    """The logarithm of the odds on each of `BLENDS`."""
    horizon: int
    """How many nights after the last one tonight is."""

    @property
    def weights(self) -> Floats:
        return np.concatenate((self.carried, self.recent))


def memory_of(series: Floats, horizon: int) -> Memory:
    """Judge the experts on one series, such as the logarithm of each night's end."""
    nights, values = len(series), series[~np.isnan(series)]
    evidence = np.log(_FOR_STEADINESS) * (np.arange(len(BLENDS)) == 0)
    if nights <= THIN:
        return Memory(np.full(nights, 1 / nights), np.zeros(0), evidence, 1)
    horizon, trust = min(horizon, nights // 3), np.array([[1, 1], [1, _FOR_STEADINESS]])
    if len(values) > THIN + horizon:
        smoothed = _smoothed(values[None])
        evidence += _evidence(values[None], smoothed, horizon, 2 * _LATELY)[:, 0]
        level = (_odds(evidence) @ BLENDS @ smoothed[:, 0])[_known_on(len(values), horizon)]
        trials = np.arange(THIN + horizon, len(values))[-4 * _LATELY :]
        losses = [
            _losses(values, RECENT_HALF_LIVES, trials, horizon),
            _losses(values - level, CARRIED_HALF_LIVES, trials, horizon),
        ]
        lately = _decay(len(trials), _LATELY)
        trust *= _odds(-lately.sum() * np.log(np.vstack(losses) @ lately + 1e-12)).reshape(2, 2)
    trust = trust * (1 - 2 * _LEAST_SHARE) / trust.sum() + _LEAST_SHARE * np.array(
        [[0.5, 0.5], [0, 1]]
    )

    def mixed(shares: Floats, half_lives: tuple[float, ...], count: int) -> Floats:
        decays = np.array([_decay(count, half_life) for half_life in half_lives])
        return np.asarray(shares / decays.sum(axis=1) @ decays)

    return Memory(
        mixed(trust[1], CARRIED_HALF_LIVES, nights),
        mixed(trust[0], RECENT_HALF_LIVES, min(nights, RECENT_NIGHTS)),
        evidence - evidence.max(),
        horizon,
    )


def idle(logs: Floats) -> Flags:
    """``[row, night]``: the nights with nothing to do. They recur, but say nothing of the level."""
    share = np.exp(logs - medians(logs)[:, None])
    low = share < _IDLE
    rows = np.flatnonzero(low.any(axis=1))
    own, busy = share[rows] <= _BUSY, share[rows] > _BUSY
    spell = np.cumsum(busy, axis=1) + (logs.shape[1] + 1) * np.arange(len(rows))[:, None]
    low[rows] &= np.bincount(spell.ravel(), own.ravel())[spell] <= _LONGEST_IDLE
    return np.asarray(low)


def shifts_to_tonight(table: Floats, memory: Memory, room: Floats) -> Floats:
    """``[row, night]``: what carries each value to tonight's level.

    Each row weighs the blends by the batch's trust in them and by its own errors. No value is
    carried further out of its row's range than by the row's steady drift and usual error, and
    the latter counts for no more than its `room`.
    """
    nights = table.shape[1]
    if nights <= THIN or np.isnan(table).all():
        return np.zeros(table.shape)
    smoothed, last = _smoothed(table), slice(-4 * _LATELY, None)
    own = _evidence(table, smoothed, memory.horizon, _LATELY)
    odds = _odds(_OWN_SAY * own + np.maximum(memory.evidence, -_MOST_AGAINST)[:, None])
    level = np.ascontiguousarray(np.einsum("sr,srn->rn", BLENDS.T @ odds, smoothed))
    foreseen = level.take(_known_on(nights, memory.horizon), axis=1)
    errors = table[:, last] - level.take(_known_on(nights, min(memory.horizon, NEAR))[last], axis=1)
    drift = without_gaps(medians(errors))
    least, most = extremes(table)
    most += np.fmin(_FAR * medians(np.abs(errors)), room)
    down, up = (least + np.minimum(drift, 0))[:, None], (most + np.maximum(drift, 0))[:, None]
    shifts = np.subtract(level[:, -1:], foreseen, out=foreseen)
    np.fmax(shifts, down - table, out=shifts)
    return np.asarray(np.fmin(shifts, up - table, out=shifts))


def _evidence(table: Floats, smoothed: Floats, horizon: int, half_life: int) -> Floats:
    """``[blend, row]``: the Laplace log likelihood of the latest values, less a constant."""
    last = slice(-4 * half_life, None)
    latest, known_on = np.ascontiguousarray(table[:, last].T), _known_on(table.shape[1], horizon)
    misses = BLENDS @ smoothed.transpose(2, 0, 1)[known_on[last]] - without_gaps(latest)[:, None]
    weights = _decay(len(latest), half_life)[:, None] * ~np.isnan(latest)
    errors = np.einsum("nbr,nr->br", np.abs(misses, out=misses), weights)
    return np.asarray(-weights.sum(axis=0) * np.log(errors + 1e-12))


def _odds(evidence: Floats) -> Floats:
    odds = np.exp(evidence - evidence.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


def _decay(count: int, half_life: float) -> Floats:
    return np.asarray(0.5 ** (np.arange(count)[::-1] / half_life))


def _known_on(nights: int, horizon: int) -> Integers:
    """For each night, the place of the level that was known `horizon` nights before."""
    return np.maximum(np.arange(nights) + 1 - horizon, 0)


def _losses(
    errors: Floats, half_lives: tuple[float, ...], trials: Integers, horizon: int
) -> Floats:
    """``[half-life, trial]``: the pinball loss of the weighted quantiles of earlier errors."""
    order = np.argsort(errors, kind="stable")
    weights = np.array([_decay(len(errors), half_life)[order] for half_life in half_lives])
    below = np.cumsum(weights[:, None] * (order <= trials[:, None] - horizon), axis=2)
    places = np.array([(below < level * below[..., -1:]).sum(axis=2) for level in _JUDGED])
    miss = np.moveaxis(errors[trials] - errors[order][places], 0, -1)
    return np.asarray(np.maximum(_JUDGED * miss, (_JUDGED - 1) * miss).sum(axis=2))


def _smoothed(table: Floats) -> Floats:
    """``[smoother, row, night]``: the level before each night, and then before tonight."""
    if np.isnan(first := table[:, :THIN]).any():
        first = np.where(np.cumsum(~np.isnan(table), axis=1) <= THIN, table, np.nan)
    level = medians(first)
    scale = medians(np.abs(first - level[:, None]))
    start = np.array(np.broadcast_arrays(level, scale, THIN, 0, 0, level))
    by_night = np.ascontiguousarray(table.T)
    levels = np.empty((len(SMOOTHERS), len(by_night) + 1, len(table)))
    levels[:, 0] = level
    for own, (gain, patience) in zip(levels, SMOOTHERS, strict=True):
        _smooth(by_night, gain, patience, start.copy(), own)
    return levels.transpose(0, 2, 1)


@lean
def _smooth(table: Floats, gain: float, patience: int, state: Floats, levels: Floats) -> None:
    """Huber's robust exponential smoothing, which restarts after a jump. Gain 0 is a plain mean.

    Tables are ``[night, row]``, so that the inner loop is vectorised. A row's state is its level,
    its mean absolute error, its count of values, its streak of far values (negative below the
    level), the nearest of those, and its latest value.
    """
    for night in range(len(table)):
        for row in range(table.shape[1]):
            level, scale, count = state[0, row], state[1, row], state[2, row]
            far, nearest, previous = state[3, row], state[4, row], state[5, row]
            value = table[night, row]
            if value == value:
                error, reach = value - level, _FAR * scale
                side = 1.0 if error > reach else -1.0 if error < -reach else 0.0
                if (side * far <= 0) | (side * value < side * nearest):
                    nearest = value
                far = far + side if side * far > 0 else side
                if abs(far) >= patience:
                    level, count, far = nearest, patience, 0.0
                    scale = max(scale, abs(value - previous))
                else:
                    count += 1
                    level += max(gain, 1 / count) * min(max(error, -reach), reach)
                    scale += _SCALE_GAIN * (min(abs(error), reach) - scale)
                previous = value
            levels[night + 1, row] = level
            state[0, row], state[1, row], state[2, row] = level, scale, count
            state[3, row], state[4, row], state[5, row] = far, nearest, previous
