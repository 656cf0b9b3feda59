"""Making past nights stand for tonight, by whatever rule has lately forecast best.

A past night can stand for tonight *as it was*, or *carried*: moved by how far its series' level has
moved since. A carried value is tonight's level plus the error that the level made on that night, so
the spread is that of real errors on unseen nights (filtered historical simulation).

Each way to follow the level, with each rate of forgetting, is an expert. The experts forecast the
batch's recent ends, and are mixed by their pinball losses (exponentially weighted aggregation).
"""

from typing import NamedTuple

import numpy as np

from restart_dask.history.groups import Integers
from restart_dask.model.compiled import lean
from restart_dask.model.graph import Floats
from restart_dask.runtimes.quantiles import THIN
from restart_dask.runtimes.series import extremes, medians, without_gaps

SMOOTHERS = ((0.0, 5), (0.1, 3), (0.25, 2), (0.5, 2))
"""The gain of each exponential smoother, and after how many far values in a row it jumps."""
CARRIED_HALF_LIVES = (12.0, 400.0)
RECENT_HALF_LIVES = (3.0, 8.0)
"""Nights after which a night counts half, if it is carried and if it is taken as it was."""
RECENT_NIGHTS = 40
"""Five of the longer half-life."""

_LEAST_SHARE = 0.15
"""Of the longest memory, which knows rare nights, and of the shortest, which knows that a jump may
not last."""
_FOR_STEADINESS = 10.0
"""Prior odds on the steadiest smoother and the longest memory."""
_LATELY = 15
"""The half-life of an expert's past losses."""
_JUDGED = np.array([0.05, 0.5, 0.95])
_FAR = 2.5
"""Mean absolute errors: two standard deviations. A smoother believes no more of one value."""
_SCALE_GAIN = 0.1


class Memory(NamedTuple):
    """How much each past night counts."""

    carried: Floats
    recent: Floats
    """For the last nights, as they were. With `carried`, these add up to 1."""
    smoothers: Floats
    """The trust in each of `SMOOTHERS`."""
    horizon: int
    """How many nights after the last one tonight is."""

    @property
    def weights(self) -> Floats:
        return np.concatenate((self.carried, self.recent))


def memory_of(series: Floats, horizon: int) -> Memory:
    """Judge the experts on one series, such as the logarithm of each night's end."""
    nights, steadiest = len(series), np.eye(len(SMOOTHERS))[0]
    values = series[~np.isnan(series)]
    if nights <= THIN:
        return Memory(np.full(nights, 1 / nights), np.zeros(0), steadiest, 1)
    horizon = min(horizon, nights // 3)
    trust = np.ones((1 + len(SMOOTHERS), 2))
    trust[1, 1] = _FOR_STEADINESS
    if len(values) > THIN + horizon:
        levels = _foreseen(_smoothed(values[None]), horizon)[:, 0]
        trials = np.arange(THIN + horizon, len(values))[-4 * _LATELY :]
        losses = [_losses(values, RECENT_HALF_LIVES, trials, horizon)]
        losses += [_losses(values - it, CARRIED_HALF_LIVES, trials, horizon) for it in levels]
        lately = _decay(len(trials), _LATELY)
        evidence = -lately.sum() * np.log(np.array(losses) @ lately + 1e-12)
        trust *= np.exp(evidence - evidence.max())
    trust *= (1 - 2 * _LEAST_SHARE) / trust.sum()
    trust[[0, 1], [0, 1]] += _LEAST_SHARE

    def mixed(shares: Floats, half_lives: tuple[float, ...], count: int) -> Floats:
        decays = np.array([_decay(count, half_life) for half_life in half_lives])
        return np.asarray(shares / decays.sum(axis=1) @ decays)

    return Memory(
        mixed(trust[1:].sum(axis=0), CARRIED_HALF_LIVES, nights),
        mixed(trust[0], RECENT_HALF_LIVES, min(nights, RECENT_NIGHTS)),
        trust[1:].sum(axis=1),
        horizon,
    )


def shifts_to_tonight(table: Floats, memory: Memory, room: Floats) -> Floats:
    """``[row, night]``: what carries each value to tonight's level.

    Each row weighs the smoothers by the batch's trust in them and by its own errors. No value is
    carried further out of its row's range than by the row's steady drift and usual error, and
    the latter counts for no more than its `room`.
    """
    nights = table.shape[1]
    if nights <= THIN or np.isnan(table).all():
        return np.zeros(table.shape)
    smoothed, lately = _smoothed(table), _decay(nights, _LATELY)[-4 * _LATELY :]
    last = slice(-len(lately), None)
    errors = without_gaps(np.abs(table[:, last] - _foreseen(smoothed, memory.horizon, last)))
    evidence = -0.5 * (~np.isnan(table[:, last]) @ lately) * np.log(errors @ lately + 1e-12)
    trust = np.exp(evidence - evidence.max(axis=0)) * (memory.smoothers[:, None] + 1e-9)
    trust[0] *= _FOR_STEADINESS
    level = np.einsum("sr,srn->rn", trust / trust.sum(axis=0), smoothed)
    foreseen = _foreseen(level, memory.horizon)
    errors = table[:, last] - foreseen[:, last]
    drift = without_gaps(medians(errors))
    least, most = extremes(table)
    most += np.fmin(_FAR * medians(np.abs(errors)), room)
    down, up = (least + np.minimum(drift, 0))[:, None], (most + np.maximum(drift, 0))[:, None]
    return np.asarray(np.fmin(np.fmax(level[:, -1:] - foreseen, down - table), up - table))


def _decay(count: int, half_life: float) -> Floats:
    return np.asarray(0.5 ** (np.arange(count)[::-1] / half_life))


def _foreseen(levels: Floats, horizon: int, nights: slice = slice(None)) -> Floats:
    """For each night, the level as it was known `horizon` nights before."""
    known_on = np.maximum(np.arange(levels.shape[-1] - 1) + 1 - horizon, 0)
    return np.asarray(levels.take(known_on[nights], axis=-1))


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
    table = np.ascontiguousarray(table)
    if np.isnan(first := table[:, :THIN]).any():
        first = np.where(np.cumsum(~np.isnan(table), axis=1) <= THIN, table, np.nan)
    level = medians(first)
    scale = medians(np.abs(first - level[:, None]))
    levels = np.empty((len(SMOOTHERS), len(table), table.shape[1] + 1))
    for out, (gain, patience) in zip(levels, SMOOTHERS, strict=True):
        _smooth(table, level, scale, gain, patience, out)
    return levels


@lean
def _smooth(
    table: Floats, levels: Floats, scales: Floats, gain: float, patience: int, out: Floats
) -> None:
    """Huber's robust exponential smoothing, which restarts after a jump. Gain 0 is a plain mean."""
    for row in range(len(table)):
        level, scale, count = levels[row], scales[row], THIN
        far, nearest, previous = 0, 0.0, level
        out[row, 0] = level
        for night in range(table.shape[1]):
            value = table[row, night]
            if value == value:
                error, reach = value - level, _FAR * scale
                side = (error > reach) - (error < -reach)
                if side * far <= 0 or side * value < side * nearest:
                    nearest = value
                far = far + side if side * far > 0 else side
                if abs(far) >= patience:
                    level, count, far = nearest, patience, 0
                    scale = max(scale, abs(value - previous))
                else:
                    count += 1
                    level += max(gain, 1 / count) * min(max(error, -reach), reach)
                    scale += _SCALE_GAIN * (min(abs(error), reach) - scale)
                previous = value
            out[row, night + 1] = level
