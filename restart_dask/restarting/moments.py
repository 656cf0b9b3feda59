"""The completion time of a job under a policy: equations (1) and (2) of van Moorsel and Wolter.

Every function broadcasts. `limits` has the tries along its last axis, padded with infinity, and a
run time may hold a row for each fold or resample of the data.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from restart_dask.model.graph import Floats
from restart_dask.restarting.kernels import BINOMIAL
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import RestartQuestion


class TryTime(Protocol):
    """The time T that one try takes if it is left alone."""

    @property
    def moments(self) -> Floats:
        """E[Tⁿ], with n from 0 along the last axis."""

    def survival(self, times: Floats) -> Floats:
        """P(T > t)."""

    def partial(self, times: Floats) -> Floats:
        """E[Tⁿ; T ≤ t], with n along a new last axis."""


@dataclass(frozen=True, eq=False)
class CompletionTime:
    """The time until a job ends, over all its tries."""

    try_time: TryTime
    limits: Floats
    overhead: float
    endless: bool = False

    @classmethod
    def of(cls, try_time: TryTime, policy: Policy) -> "CompletionTime":
        return cls(try_time, np.array(policy.limits), policy.overhead, policy.endless)

    @cached_property
    def starts(self) -> Floats:
        """When each try starts, the one after the last limit included."""
        lost = np.where(np.isinf(self.limits), 0, self.limits + self.overhead)
        return _led_by(0.0, lost.cumsum(-1))

    @cached_property
    def reached(self) -> Floats:
        """The chance that each of those tries is needed."""
        return _led_by(1.0, self.try_time.survival(self.limits).cumprod(-1))

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def moments(self) -> Floats:
        """Equation (2), with the moments from 0 along the last axis."""
        partial = self.try_time.partial(self.limits)
        last = self.try_time.moments
        if self.endless:
            final = self.limits[..., -1:]
            last = endless_moments(self.try_time, final, self.overhead)[..., 0, :]
        finite = np.broadcast_to(_finite(last), (*partial.shape[:-2], last.shape[-1]))
        tries = np.concatenate([partial, finite[..., None, :]], axis=-2)
        powers = np.arange(last.shape[-1])
        shifts = self.reached[..., None] * self.starts[..., None] ** powers
        mixed = shifts.swapaxes(-1, -2) @ tries
        moments = [mixed[..., n::-1, :].diagonal(0, -2, -1) @ BINOMIAL[n, : n + 1] for n in powers]
        return np.where(np.isfinite(last), np.stack(moments, axis=-1), math.inf)

    def survival(self, times: ArrayLike) -> Floats:
        """Equation (1): the chance that the job has not ended by each time."""
        into = np.asarray(times, float)[..., None] - self.starts
        windows = np.minimum(into, _ended_by(math.inf, self.limits))
        if not self.endless:
            return np.asarray(self.try_time.survival(windows).prod(-1))
        final = self.limits[..., -1:]
        rounds, rest = np.divmod(np.maximum(into[..., -1:], 0), final + self.overhead)
        windows[..., -1:] = np.minimum(np.minimum(rest, final), into[..., -1:])
        repeated = self.try_time.survival(final) ** rounds
        return np.asarray(self.try_time.survival(windows).prod(-1) * repeated[..., 0])

    def density(self, edges: Floats) -> Floats:
        """Equation (1): the density between neighbouring times, averaged so that gaps show."""
        return -np.diff(self.survival(edges)) / np.diff(edges)

    def quantile(self, share: float | Floats) -> Floats:
        """The earliest time by which this share of jobs has ended, by bisection of its log."""
        low, high = np.array(-700.0), np.array(700.0)
        for _ in range(52):
            middle = (low + high) / 2
            with np.errstate(over="ignore", invalid="ignore"):
                early = self.survival(np.exp(middle)) > (1 - share) * (1 + 1e-12)
            low, high = np.where(early, middle, low), np.where(early, high, middle)
        return np.where(high < 700, np.exp(high) * (low > -700), math.inf)

    def cost(self, question: RestartQuestion) -> Floats:
        """The value of the question's objective. Lower is better."""
        if question.deadline is not None:
            return self.survival(question.deadline)
        if question.quantile is not None:
            return self.quantile(question.quantile)
        return self.moments[..., question.moment]

    @property
    def kills(self) -> Floats:
        """How often each limit fires in the average run."""
        kills = self.reached[..., 1:].copy()
        if self.endless:
            with np.errstate(divide="ignore"):
                kills[..., -1:] /= 1 - self.try_time.survival(self.limits[..., -1:])
        return kills


def endless_moments(try_time: TryTime, limits: Floats, overhead: float) -> Floats:
    """The moments when every try has the same limit, for each of `limits`."""
    return repeated(try_time.survival(limits), try_time.partial(limits), _finite(limits) + overhead)


def repeated(survival: Floats, partial: Floats, lost: Floats) -> Floats:
    """The fixed point of recursion (3), for tries that are killed with a chance of `survival`."""
    moments = np.ones(partial.shape)
    with np.errstate(all="ignore"):
        for n in range(1, partial.shape[-1]):
            lower = sum(BINOMIAL[n, m] * lost ** (n - m) * moments[..., m] for m in range(n))
            moments[..., n] = (partial[..., n] + survival * lower) / (1 - survival)
    return np.where(np.isnan(moments), math.inf, moments)


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)


def _led_by(value: float, rest: Floats) -> Floats:
    return np.concatenate([np.full((*rest.shape[:-1], 1), value), rest], axis=-1)


def _ended_by(value: float, rest: Floats) -> Floats:
    return np.concatenate([rest, np.full((*rest.shape[:-1], 1), value)], axis=-1)
