"""Lognormal and Weibull models of a sample, and the tail that its killed tries hide.

In both families log time is linear in a score of the survival. So a fit is a weighted regression
on the Kaplan–Meier estimate, which handles censoring and is done for every fold at once.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from restart_dask.model.graph import Floats
from restart_dask.restarts.empirical import Steps, Tally

_BEYOND = np.geomspace(1, 1000, 25)[1:]
_TAIL_SHARES = (np.arange(16, 0, -1) - 0.5) / 16
_PLAUSIBLE = 2.5
"""A model whose log likelihood is within this of the best is not ruled out."""
STRAGGLER = 3
"""A try of a slow mode whose end was never seen is taken to cost this many fresh starts."""


class Family(NamedTuple):
    score: Callable[[Floats], Floats]
    """From the survival."""
    survival: Callable[[Floats], Floats]
    """From the score."""


FAMILIES = {
    "lognormal": Family(lambda survival: -ndtri(survival), lambda score: ndtr(-score)),
    "Weibull": Family(
        lambda survival: np.log(-np.log(survival)),
        lambda score: np.exp(-np.exp(np.minimum(score, 50))),
    ),
}


class Fit(NamedTuple):
    """log T = centre + spread × score, with a row of each for each row of the sample."""

    family: Family
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, family: Family, tally: Tally, steps: Steps) -> "Fit":
        weights = steps.mass * (tally.completed > 0) * (tally.times > 0)
        weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
        middles = (steps.beyond[..., 1:] + steps.mass / 2).clip(1e-12, 1 - 1e-12)
        scores, logs = family.score(middles), np.log(np.maximum(tally.times, 1e-300))

        def mean(values: Floats) -> Floats:
            return np.asarray((weights * values).sum(-1, keepdims=True))

        middle = mean(scores)
        scores = scores - middle
        spread = np.maximum(mean(scores * logs) / np.maximum(mean(scores**2), 1e-9), 1e-4)
        return cls(family, mean(logs) - spread * middle, spread)

    def survival(self, times: Floats) -> Floats:
        logs = np.log(np.maximum(times, 1e-300))
        return self.family.survival((logs - self.centre) / self.spread)

    def steps(self, times: Floats, order: int) -> Steps:
        """The model on a grid over the range of `times`, and a coarser one far beyond."""
        low, high = math.log(times[times > 0][0]), math.log(times[-1])
        grid = np.append(np.exp(np.linspace(low, high + 1e-6, 96)), times[-1] * _BEYOND)
        left = np.zeros((len(self.centre), len(grid) + 1))
        left[:, 0], left[:, 1:-1] = 1, self.survival(np.sqrt(grid[:-1] * grid[1:]))
        return Steps(grid, left[:, :-1] - left[:, 1:], order)


def hidden_tail(tally: Tally) -> tuple[Floats, str]:
    """When the tries that outlast all completions would end, and that assumption in words.

    A heavy tail is what makes restarts pay, so this is the lightest one that the data allow.
    """
    last = tally.times[-1]
    grouped = tally.grouped()
    steps = grouped.steps(1)
    if _has_stalled(tally):
        ended = np.flatnonzero(grouped.completed)[-1]
        killed = steps.beyond[ended + 1] if ended + 1 < len(steps.times) else steps.mass[-1]
        fresh = steps.mass @ np.minimum(steps.times, steps.times[ended]) / max(1 - killed, 1e-9)
        if last >= STRAGGLER * fresh:
            return np.array([last * (1 + 1e-9)]), "would have ended just after the longest of them"
        return np.array([STRAGGLER * fresh]), f"are stragglers that cost {STRAGGLER} fresh starts"
    mean = (tally.completed + tally.censored) @ tally.times / tally.completed.sum()
    fits = {"exponential": Fit(FAMILIES["Weibull"], np.log([mean]), np.ones(1))}
    fits |= {name: Fit.of(family, grouped, steps) for name, family in FAMILIES.items()}
    scores = {name: _log_likelihood(fit, grouped) for name, fit in fits.items()}
    scores["exponential"] += 1  # It has one parameter fewer.
    tails = {
        name: _tail(fit, last)
        for name, fit in fits.items()
        if scores[name] >= max(scores.values()) - _PLAUSIBLE
    }
    name = min(tails, key=lambda name: tails[name].mean())
    return tails[name], f"would have ended as a fitted {name} tail says"


def _has_stalled(tally: Tally) -> bool:
    """Whether completions had all but stopped well before the tries were cut short."""
    done = tally.completed.cumsum()
    middle, late = done.searchsorted([done[-1] / 2, done[-1] - max(1, done[-1] // 50)])
    counts = tally.completed + tally.censored
    before = counts @ (tally.times.clip(*tally.times[[middle, late]]) - tally.times[middle])
    after = counts @ np.maximum(tally.times - tally.times[late], 0)
    rate_by_exposure = max(done[late] - done[middle], 1) * after
    return bool(rate_by_exposure > (3 * (done[-1] - done[late]) + 5) * before)


def _log_likelihood(fit: Fit, tally: Tally) -> float:
    around = fit.survival(tally.times * 0.999) - fit.survival(tally.times * 1.001)
    chances = np.maximum([around, fit.survival(tally.times)], 1e-30)
    return float((np.log(chances) * [tally.completed, tally.censored]).sum())


def _tail(fit: Fit, last: float) -> Floats:
    left = np.maximum(fit.survival(np.array([last])), 1e-12) * _TAIL_SHARES
    times = np.exp(np.minimum(fit.centre + fit.spread * fit.family.score(left), 60))
    return np.asarray(np.maximum(times, last * (1 + 1e-9 / _TAIL_SHARES)))
