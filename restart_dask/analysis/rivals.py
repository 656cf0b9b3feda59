"""Forecasts of the batch's end that see only its past ends. A backtest shows them beside ours."""

import numpy as np

from restart_dask.model.graph import Floats

_HALF_LIFE = 10
_GAIN, _STEP, _ERRORS = 0.2, 0.01, 100
"""Of the conformal forecast: its moving average, its correction, and how many errors it keeps."""


def rivals(ends: Floats, nights: list[int], levels: Floats) -> dict[str, Floats]:
    """By method, ``[night, level]``: quantiles for some of the nights, each from earlier `ends`."""
    return {
        "conformal": adaptive_conformal(ends, levels)[nights],
        "weighted": np.array([_weighted(ends[:night], levels) for night in nights]),
        "last_60": np.array([np.quantile(ends[:night][-60:], levels) for night in nights]),
        "last_10": np.array([np.quantile(ends[:night][-10:], levels) for night in nights]),
    }


def adaptive_conformal(ends: Floats, levels: Floats) -> Floats:
    """Quantiles of the errors of a moving average of the logarithm (Gibbs and Candès, 2021).

    Each level is raised after a night that passed its quantile, and otherwise lowered.
    """
    logs = np.log(np.maximum(ends, 1e-3))
    found, errors = np.full((len(ends), len(levels)), np.nan), np.zeros(len(ends))
    average, asked = logs[0], levels.copy()
    for night in range(1, len(ends)):
        if night > 1:
            earlier = errors[max(night - _ERRORS, 1) : night]
            found[night] = average + np.quantile(earlier, np.clip(asked, 0, 1))
            asked += _STEP * ((logs[night] > found[night]) - (1 - levels))
        errors[night] = logs[night] - average
        average += _GAIN * errors[night]
    return np.asarray(np.exp(found))


def _weighted(ends: Floats, levels: Floats) -> Floats:
    order = np.argsort(ends)
    weights = 0.5 ** ((len(ends) - order) / _HALF_LIFE)
    return np.asarray(
        np.interp(levels, (weights.cumsum() - weights / 2) / weights.sum(), ends[order])
    )
