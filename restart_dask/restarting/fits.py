"""Lognormal and Weibull models of a sample.

In both families log time is linear in a score of the survival. So a fit is a weighted regression
on the Kaplan–Meier estimate, which handles censoring and is done for every fold at once.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from restart_dask.model.graph import Floats
from restart_dask.restarting.kaplan_meier import EventTable, StepDistribution

_BEYOND = np.geomspace(1, 100, 25)[1:]
"""Multiples of the longest try at which a model's tail is evaluated."""


class LogLinearFamily(NamedTuple):
    """A family of distributions in which log time is linear in a score."""

    score: Callable[[Floats], Floats]
    """From the survival."""
    survival: Callable[[Floats], Floats]
    """From the score."""


FAMILIES = {
    "lognormal": LogLinearFamily(lambda survival: -ndtri(survival), lambda score: ndtr(-score)),
    "Weibull": LogLinearFamily(
        lambda survival: np.log(-np.log(survival)),
        lambda score: np.exp(-np.exp(np.minimum(score, 50))),
    ),
}


class LogLinearFit(NamedTuple):
    """log T = centre + spread × score, with a row of each for each row of the sample."""

    family: LogLinearFamily
    centre: Floats
    spread: Floats

    @classmethod
    def of(
        cls, family: LogLinearFamily, table: EventTable, estimate: StepDistribution
    ) -> "LogLinearFit":
        weights = estimate.mass * (table.completed > 0) * (table.times > 0)
        weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
        middles = (estimate.beyond[..., 1:] + estimate.mass / 2).clip(1e-12, 1 - 1e-12)
        scores, logs = family.score(middles), np.log(np.maximum(table.times, 1e-300))

        def mean(values: Floats) -> Floats:
            return np.asarray((weights * values).sum(-1, keepdims=True))

        middle = mean(scores)
        scores = scores - middle
        spread = np.maximum(mean(scores * logs) / np.maximum(mean(scores**2), 1e-9), 1e-4)
        return cls(family, mean(logs) - spread * middle, spread)

    def survival(self, times: Floats) -> Floats:
        logs = np.log(np.maximum(times, 1e-300))
        return self.family.survival((logs - self.centre) / self.spread)

    def on_grid(self, times: Floats, order: int) -> StepDistribution:
        """The model on a grid over the range of `times`, and a coarser one far beyond."""
        low, high = math.log(times[times > 0][0]), math.log(times[-1])
        grid = np.append(np.exp(np.linspace(low, high + 1e-6, 96)), times[-1] * _BEYOND)
        left = np.zeros((len(self.centre), len(grid) + 1))
        left[:, 0], left[:, 1:-1] = 1, self.survival(np.sqrt(grid[:-1] * grid[1:]))
        return StepDistribution(grid, left[:, :-1] - left[:, 1:], order)
