"""Making past nights stand for tonight: how much each counts, and how it would look tonight.

Values here are ``[row, night]`` with NaN for gaps, and a row is one job's residuals or lags.
"""

import numpy as np

from restart_dask.model.graph import Floats

HALF_LIVES = np.array([3.0, 6.0, 12.0, 24.0, 48.0, 400.0])
"""Nights after which a night counts half."""

_JUDGED = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_TRIALS = 60
_GAINS = (1.0, 0.5, 0.25)
_FEWEST_NIGHTS = 12
_FOR_LONG_MEMORY = 5.0
"""Prior odds."""
_LATELY = 15
"""The half-life of a trial's weight."""


def recency(series: Floats) -> Floats:
    """A weight for each night. Memory is as short as has lately paid off in forecasting `series`.

    Each half-life forecasts each recent night from those before it. They are then mixed by their
    losses, with the benefit of the doubt going to the longest.
    """
    nights = len(series)
    decay = 0.5 ** (np.arange(nights)[::-1] / HALF_LIVES[:, None])
    trust = np.ones(len(HALF_LIVES))
    trust[-1] = _FOR_LONG_MEMORY
    trials = np.arange(max(nights - _TRIALS, _FEWEST_NIGHTS), nights)
    if len(trials):
        order = np.argsort(series, kind="stable")
        below = np.cumsum(decay[:, None, order] * (order < trials[:, None]), axis=2)
        places = (below[..., None] < below[..., -1:, None] * _JUDGED).sum(axis=2)
        miss = series[trials, None] - series[order][places]
        loss = np.maximum(_JUDGED * miss, (_JUDGED - 1) * miss).sum(axis=2)
        lately = 0.5 ** ((nights - trials) / _LATELY)
        # An asymmetric Laplace likelihood, in which a night's five quantiles count as two.
        evidence = -2 * lately.sum() * np.log(loss @ lately + 1e-12)
        trust *= np.exp(evidence - evidence.max())
    weights = trust @ (decay / decay.sum(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum())


def shares(values: Floats, weights: Floats) -> Floats:
    """The weight of each value within its row: 0 in a gap, and 1 in all."""
    share = ~np.isnan(values) * weights
    return np.asarray(share / np.maximum(share.sum(axis=1, keepdims=True), 1e-300))


def centred(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The values less their row's mean, with 0 in the gaps, and each row's standard deviation."""
    share = shares(values, weights)
    values = np.nan_to_num(values - (share * np.nan_to_num(values)).sum(axis=1, keepdims=True))
    return values, np.sqrt((share * values**2).sum(axis=1))


def winsorize(values: Floats) -> Floats:
    """With stragglers pulled in to the row's 5th and 95th percentiles, and gaps as 0."""
    ordered, counts = np.sort(values, axis=1), (~np.isnan(values)).sum(axis=1, keepdims=True)
    lowest = np.take_along_axis(ordered, counts // 20, axis=1)
    highest = np.take_along_axis(ordered, np.maximum(counts - 1 - counts // 20, 0), axis=1)
    return np.nan_to_num(np.clip(values, lowest, highest))


def in_tonights_spell(values: Floats, importance: Floats, weights: Floats) -> Floats:
    """Each night as if the nights before it had been like those before tonight.

    That is done first for the batch as a whole, and then for each job's own spells.
    """
    if values.shape[1] < _FEWEST_NIGHTS:
        return values
    together = importance @ winsorize(values) / importance.sum()
    moods = [_smoothed(together[None], gain) for gain in _GAINS]
    mood = min(moods, key=lambda mood: float(_unexplained(together, mood[0, :-1], weights)))
    values = as_if(values, mood[:, :-1], mood[:, -1:], weights)
    own = _smoothed(winsorize(values), _GAINS[1])
    return as_if(values, own[:, :-1], own[:, -1:], weights)


def as_if(values: Floats, sign: Floats, sign_tonight: Floats, weights: Floats) -> Floats:
    """The values moved along their regression on a `sign`, to where it stands tonight.

    A row's slope is drawn to the common one as far as its own evidence is weak, and the common
    one to 0 likewise.
    """
    share = shares(values, weights)
    x, y = (it - (share * it).sum(axis=1, keepdims=True) for it in (sign, winsorize(values)))
    xx, xy, yy = ((share * a * b).sum(axis=1) for a, b in ((x, x), (x, y), (y, y)))
    runs = 1 / np.maximum((share**2).sum(axis=1), 1e-300)
    telling = (xx > 1e-18) & (yy > 1e-18) & (runs > 4) & share.any(axis=1)
    if not telling.any():
        return values
    xx, xy, yy, runs = xx[telling], xy[telling], yy[telling], runs[telling]
    own, doubt = xy / xx, np.maximum(yy - xy**2 / xx, 1e-6 * yy) / xx / (runs - 3)
    common = _believed(np.median(own), np.median(doubt) / min(len(own), 4))
    slope = np.zeros((len(values), 1))
    slope[telling, 0] = np.maximum(common + _believed(own - common, doubt), 0)
    return np.asarray(values + slope * (sign_tonight - sign))


def _believed(estimate: Floats, variance: Floats) -> Floats:
    """Nothing of an estimate within two standard errors of 0, and nearly all of a clear one."""
    return np.asarray(estimate * np.maximum(1 - 4 * variance / (estimate**2 + 1e-300), 0))


def _smoothed(values: Floats, gain: float) -> Floats:
    """Before each night, and then before tonight, an exponential average of those gone by."""
    state = np.zeros((values.shape[1] + 1, len(values)))
    for night, value in enumerate(values.T):
        state[night + 1] = state[night] + gain * (value - state[night])
    return state.T


def _unexplained(series: Floats, sign: Floats, weights: Floats) -> float:
    (xx, xy), (_, yy) = np.cov(sign, series, aweights=weights, ddof=0)
    return float(yy - max(xy, 0) ** 2 / max(xx, 1e-300))
