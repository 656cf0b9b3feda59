"""The restart policy for a job whose retries may or may not be fresh draws.

There are two worlds. In one, each try is a fresh draw. In the other, slow stays slow: every try of
a run takes as long as its first, so each kill is pure loss. The policy has the least expected cost
over both, among those that raise the mean by at most `MOST_LOSS` in the second. It repeats one
limit a number of times, for which both costs have closed forms.
"""

import math
from collections.abc import Iterator

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.restarting.kaplan_meier import StepDistribution
from restart_dask.restarting.kernels import BINOMIAL
from restart_dask.restarting.question import RestartQuestion

MOST_LOSS = 0.1
"""The share by which the mean may rise if slow stays slow."""
_ERRORS = 1.3
"""Standard errors, so that the bound holds on new runs for nine samples in ten."""
_NEAR_THE_BOUND = 1.05
"""A policy that is within the bound by less than that must be better by this factor."""
_MOST_RESTARTS = 20
"""More are never worth their risk while it is in doubt whether they help at all."""


def robust_limits(
    estimate: StepDistribution,
    limits: Floats,
    question: RestartQuestion,
    overhead: float,
    fresh: float,
    tries: float,
) -> Floats:
    """The best limits for each row of `estimate`, padded with infinity.

    `limits` are the candidates, one for each of the estimate's last times. `fresh` is the weight
    of the first world. The estimate comes from only so many `tries`, so a policy is preferred that
    keeps the bound on the loss with its sampling error added.
    """
    survival = estimate.beyond[:, -len(limits) :]
    rate, error = _killed_per_second(estimate, len(limits), tries)
    loss, upper_loss = rate * (limits + overhead), (rate + _ERRORS * error) * (limits + overhead)
    most = min(_MOST_RESTARTS if question.restarts is None else question.restarts, _MOST_RESTARTS)
    if question.deadline is not None:
        costs = _chances_late(estimate, limits, overhead, question.deadline)
    elif question.quantile is not None:
        often = np.minimum(survival + np.sqrt(survival * (1 - survival) / tries), 1)
        costs = _quantiles(estimate, limits, overhead, question.quantile, often)
    else:
        costs = _moments(estimate, limits, overhead)
    expected = np.hstack(
        [
            np.where(count * loss <= MOST_LOSS, fresh * if_fresh + (1 - fresh) * if_slow, math.inf)
            * np.where(count * upper_loss <= MOST_LOSS, 1, _NEAR_THE_BOUND)
            for count, (if_fresh, if_slow) in zip(range(most + 1), costs, strict=False)
        ]
    )
    # Of policies that are as good, the first has the fewest restarts.
    best = (expected <= expected.min(1, keepdims=True) * (1 + 1e-9)).argmax(1)
    counts, chosen = np.divmod(best[:, None], len(limits))
    return np.where(np.arange(max(counts.max(), 1)) < counts, limits[chosen], math.inf)


def _killed_per_second(
    estimate: StepDistribution, count: int, tries: float
) -> tuple[Floats, Floats]:
    """S(τ) / E[T] at the last `count` times, and its standard error by the delta method."""
    survival, mean = estimate.beyond[:, -count:], np.maximum(estimate.moments[:, 1:2], 1e-300)
    spread = (estimate.mass * (estimate.times / mean) ** 2).sum(-1, keepdims=True)
    slow_share = 1 - estimate.below[:, -count:, 1] / mean
    variance = survival + survival**2 * spread - 2 * survival * slow_share
    return survival / mean, np.sqrt(np.maximum(variance, 0) / tries) / mean


# Each of these yields the costs ``[row, limit]`` in both worlds, for 0, 1, 2, ... restarts.


def _moments(
    estimate: StepDistribution, limits: Floats, overhead: float
) -> Iterator[tuple[Floats, Floats]]:
    survival, met = estimate.beyond[:, -len(limits) :], estimate.below[:, -len(limits) :]
    powers, lost = np.arange(estimate.order + 1), limits + overhead
    # Equation (4) as a matrix for each limit: it turns the moments of X into those of X + lost.
    shift = BINOMIAL[np.ix_(powers, powers)] * lost[:, None, None] ** abs(powers[:, None] - powers)
    if_fresh = np.broadcast_to(estimate.moments[:, None], met.shape)
    killed = if_fresh - met
    while True:
        yield if_fresh[..., -1], (met + killed)[..., -1]
        if_fresh = met + survival[..., None] * np.einsum("tnm,rtm->rtn", shift, if_fresh)
        killed = np.einsum("tnm,rtm->rtn", shift, killed)


def _chances_late(
    estimate: StepDistribution, limits: Floats, overhead: float, deadline: float
) -> Iterator[tuple[Floats, Floats]]:
    survival = estimate.beyond[:, -len(limits) :]
    left, reached = np.full(survival.shape, deadline), np.ones(survival.shape)
    never_killed = np.maximum(estimate.survival(left) - survival, 0)
    while True:
        late = estimate.survival(left)
        yield reached * late, never_killed + np.minimum(late, survival)
        left, reached = left - limits - overhead, reached * np.maximum(survival, late)


def _quantiles(
    estimate: StepDistribution, limits: Floats, overhead: float, share: float, killed: Floats
) -> Iterator[tuple[Floats, Floats]]:
    def outlasted_by(chance: Floats) -> Floats:
        passed = (estimate.beyond[:, None, 1:-1] > chance[..., None] * (1 + 1e-12)).sum(-1)
        return np.asarray(estimate.times[passed])

    late, start = np.full(killed.shape, 1 - share), np.zeros(killed.shape)
    if_slow = plain = outlasted_by(late)
    while True:
        yield start + outlasted_by(late), if_slow
        again = (killed > late) & (plain > limits)
        late, start = late / np.where(again, killed, 1), start + again * (limits + overhead)
        if_slow = if_slow + (plain > limits) * (limits + overhead)
