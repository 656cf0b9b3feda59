"""The Kaplan–Meier estimate of a run time, and the best constant restart limit on it.

A try that was killed, or is still running, is *censored*: it says only "longer than this". This is
the one place where such tries are estimated. It imports nothing but NumPy, so that a worker can
use it at no cost.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

FEWEST_WITHIN_LIMIT = 5
"""Completions that a limit must let through, so that a few lucky tries cannot set it."""

_BIN_RANKS = 1 / (1 + np.exp(-np.sinh(np.linspace(-3, 3, 96))))
"""Where a large sample is cut into bins: finely in the middle, and far into both tails."""
_BIN_RATIOS = 48
"""Further cuts at equal ratios, so that no bin spans the gap between two modes."""
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class SteadyLimit(NamedTuple):
    """τ∞ of van Moorsel and Wolter, and the mean time to a success when every try has it."""

    limit: float
    mean: float


@dataclass(frozen=True, eq=False)
class StepDistribution:
    """A discrete distribution on ascending `times`. `mass` may hold many, one in each row."""

    times: Floats
    mass: Floats
    order: int = 1
    """The highest moment wanted."""

    @cached_property
    def beyond(self) -> Floats:
        """The survival before the first time and after each."""
        beyond = np.zeros((*self.mass.shape[:-1], len(self.times) + 1))
        beyond[..., :-1] = self.mass[..., ::-1].cumsum(-1)[..., ::-1]
        return beyond

    @cached_property
    def below(self) -> Floats:
        """The partial moments before the first time and after each, by time and n."""
        below = np.zeros((*self.beyond.shape, self.order + 1))
        terms = self.mass
        for n in range(self.order + 1):
            terms.cumsum(-1, out=below[..., 1:, n])
            if n < self.order:
                terms = terms * self.times
        return below

    @property
    def moments(self) -> Floats:
        """E[Tⁿ], with n from 0 along the last axis."""
        return self.below[..., -1, :]

    def survival(self, times: Floats) -> Floats:
        """P(T > t)."""
        return self._at(self.beyond, times)

    def partial(self, times: Floats) -> Floats:
        """E[Tⁿ; T ≤ t], with n along a new last axis."""
        return self._at(self.below, times)

    def row(self, index: int) -> "StepDistribution":
        return StepDistribution(self.times, self.mass[index], self.order)

    def _at(self, table: Floats, times: Floats) -> Floats:
        passed = self.times.searchsorted(np.minimum(times, 1e308), "right")
        passed = np.where(times == np.inf, len(self.times), passed)
        if self.mass.ndim == 1:
            return table[passed]
        return table[np.arange(len(self.mass))[:, None], passed]


@dataclass(frozen=True, eq=False)
class EventTable:
    """How many tries ended, and how many were censored, at each of some ascending times.

    The counts may have a row for each fold or resample, so judging a million tries costs no more
    than judging two hundred.
    """

    times: Floats
    upper: Floats
    """The longest run time that each of `times` stands for, once neighbours are merged."""
    completed: Floats
    censored: Floats
    tail: Floats
    """Where a try ends that outlasts every completion: shares that add up to 1."""

    @classmethod
    def of(cls, runtime: Floats, censored: Flags) -> "EventTable":
        """The table of one or more tries. One that outlasts them all ends at the last time."""
        times, counts = np.unique(runtime, return_counts=True)
        cut = np.bincount(times.searchsorted(np.sort(runtime[censored])), minlength=len(times))
        tail = np.zeros(len(times))
        tail[-1] = 1
        return cls(times, times, (counts - cut).astype(float), cut.astype(float), tail)

    @property
    def at_risk(self) -> Floats:
        """How many tries got as far as each time."""
        return (self.completed + self.censored)[..., ::-1].cumsum(-1)[..., ::-1]

    @property
    def survival(self) -> Floats:
        """The product-limit estimate of the share of tries that go on after each time."""
        return (1 - self.completed / np.maximum(self.at_risk, 1e-300)).cumprod(-1)

    def estimate(self, order: int = 1) -> StepDistribution:
        """The Kaplan–Meier distribution, with its moments up to `order`."""
        if self.censored.any():
            left = self.survival
            mass = -np.diff(left, prepend=1.0) + left[..., -1:] * self.tail
        else:
            mass = self.completed / self.completed.sum(-1, keepdims=True)
        return StepDistribution(self.times, mass, order)

    def binned(self) -> "EventTable":
        """Neighbouring times merged at their mean, leaving at most about 150."""
        if len(self.times) <= len(_BIN_RANKS):
            return self
        counts = self.completed + self.censored
        seen = self.times[counts > 0]
        cuts = (
            counts.cumsum().searchsorted(_BIN_RANKS * counts.sum()),
            self.times.searchsorted(np.geomspace(seen[seen > 0][0], seen[-1], _BIN_RATIOS)),
            np.flatnonzero(self.tail),
        )
        first = np.unique(np.concatenate([[0], *cuts]).clip(max=len(counts) - 1))
        weights = self.completed + 1e-9
        total, weight, *sums = (
            np.add.reduceat(column, first)
            for column in (weights * self.times, weights, self.completed, self.censored, self.tail)
        )
        upper = np.maximum.reduceat(self.upper * (self.completed > 0), first)
        return EventTable(total / weight, np.maximum(upper, total / weight), *sums)

    def steady_limit(self, overhead: float = 0.0, fewest: int = FEWEST_WITHIN_LIMIT) -> SteadyLimit:
        """The constant limit τ with the least mean, (E[min(T, τ)] + overhead · S(τ)) / F(τ).

        It lets at least `fewest` completions through, and needs no assumption about the tail. It
        is infinite where no limit beats letting every try run.

        >>> runtime = np.array([1.0] * 9 + [30.0])
        >>> limit, mean = EventTable.of(runtime, runtime > 10).steady_limit()
        >>> limit, round(mean, 3)
        (1.0, 1.111)
        """
        left = self.survival
        spent = (np.append(1.0, left[:-1]) * np.diff(self.times, prepend=0.0)).cumsum()
        means = (spent + overhead * left) / np.maximum(1 - left, 1e-12)
        means[(self.completed.cumsum() < fewest) | (self.completed == 0)] = math.inf
        best = int(means.argmin())
        # Tries that outlast the table are taken to end there, which favours no limit.
        if not means[best] < spent[-1]:
            return SteadyLimit(math.inf, float(spent[-1]))
        return SteadyLimit(float(self.upper[best]), float(means[best]))


def impute(log_runtime: Floats, censored: Flags) -> Floats:
    """Complete each censored try by a quantile of the estimate, given how long it had lasted.

    The quantiles are spread evenly, so the result is deterministic. A try that outlasts all that
    were seen gets a Pareto tail: it needed twice as long, or often much more.

    >>> impute(np.log([10.0, 20, 15, 40]), np.array([False, False, True, False])).round(2)
    array([2.3 , 3.  , 3.69, 3.69])
    """
    if not censored.any():
        return log_runtime
    table = EventTable.of(log_runtime, censored)
    left, bounds = table.survival, log_runtime[censored]
    shares = (0.5 + np.arange(len(bounds)) * _GOLDEN_RATIO) % 1
    wanted = left[table.times.searchsorted(bounds)] * np.maximum(shares, 1e-3) * (1 - 1e-12)
    ends = np.minimum((-left).searchsorted(-wanted), len(left) - 1)
    filled = log_runtime.copy()
    filled[censored] = table.times[ends] + np.log(np.maximum(left[-1] / wanted, 1))
    return filled
