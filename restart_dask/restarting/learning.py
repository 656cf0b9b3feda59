"""A policy learned from a sample, with the gain that it keeps on tries it has not seen.

A sample's own optimum looks better than it is. So each model learns again without each tenth of the
tries, and is judged on that tenth. An objective is no simple average over tries, and a tenth may
be three of them, so the judgement is the jackknife's: the policy's cost on all tries, less its
cost on the nine tenths that taught it, scaled up. For an average, that is its value on the tenth.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.restarting import kernels
from restart_dask.restarting.deadlines import horizon, windows_on_grid
from restart_dask.restarting.kaplan_meier import FEWEST_WITHIN_LIMIT, EventTable, StepDistribution
from restart_dask.restarting.measurements import Measurements
from restart_dask.restarting.moments import CompletionTime, repeated
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import RestartQuestion
from restart_dask.restarting.robust import robust_limits

CONFIDENCE = 0.95
FOLDS = 10
BAD_LUCK = 0.05
"""Kills in a row that fresh draws reach less often say that tonight the job is slow by nature.

Ending the limits there gives up at most this share of the gain.
"""

_RESAMPLES = 240
"""Six lie beyond each end of the interval."""
_RELEARNED = 60
"""Resamples that each learn anew. Only their mean and spread are used."""
_SPARES = 2
"""Restarts after those that a quantile needs."""
_CLEARLY_BETTER = 0.995
"""A fitted model must beat the sample's own distribution by this factor."""
_AS_GOOD = 1.001
"""Fewer restarts are advised where they cost no more than this factor."""
_ELAPSED = np.array([0, *2.0 ** np.arange(-1, 7)])
"""In medians: the states of the dynamic programme for a higher moment."""


class LearnedPolicy(NamedTuple):
    """A policy with its gain on held-out tries, if each is a fresh draw."""

    policy: Policy
    model: str
    optimism: float
    """How much more the policy costs on new tries than on those that taught it."""
    gain: float
    interval: tuple[float, float]


@dataclass(frozen=True, eq=False)
class PolicyLearner:
    """Chooses limits by cross-validation, and bounds their gain by the bootstrap."""

    measured: Measurements
    margin: float
    """A try counts on meeting its limit only if it would still do so when this much slower."""
    nightly: bool = False
    """Whether the policy is for a job's run in a batch."""
    fresh: float = 1.0
    """The weight of fresh draws. Below 1, the policy is the robust one."""

    @property
    def table(self) -> EventTable:
        return self.measured.binned

    @property
    def question(self) -> RestartQuestion:
        return self.measured.question

    @property
    def overhead(self) -> float:
        return self.measured.overhead

    def in_sample(self) -> tuple[Policy, float]:
        """The sample's own optimum and its gain, which no honest estimate exceeds by much."""
        estimate = self.table.estimate(self.question.moment)
        limits = self._limits(replace(estimate, mass=estimate.mass[None]), self.table.upper)[0]
        return self._policy(limits), float(self._gain(estimate, limits))

    def learn(self, seed: int) -> LearnedPolicy:
        """The policy of the model that does best on held-out tries."""
        from restart_dask.restarting.fits import FAMILIES, LogLinearFit

        random = np.random.default_rng(seed)
        parts = _without_folds(self.table, random)
        taught = parts.estimate(self.question.moment)
        whole = self.table.estimate(self.question.moment)
        tries = (parts.completed + parts.censored).sum(-1)
        limits = {"empirical": self._limits(taught, self.table.upper)}
        for name, family in FAMILIES.items() if self.fresh == 1 else ():
            fitted = LogLinearFit.of(family, parts, taught).on_grid(self.table.times, taught.order)
            limits[name] = self._limits(fitted, fitted.times)
        seen = {name: float(self._cost(whole, own[-1])) for name, own in limits.items()}
        held_out = {
            name: self._held_out(own, seen[name], whole, taught, tries / tries[-1])
            for name, own in limits.items()
        }
        model = min(
            limits, key=lambda name: held_out[name] * (_CLEARLY_BETTER ** (name == "empirical"))
        )
        baseline = float(self._baseline(whole))
        optimism = held_out[model] - seen[model]
        best = self._trimmed(self._lifted(limits[model][-1], whole), whole)
        interval = self._interval(best, optimism / max(seen[model], 1e-300), random)
        gain = 1 - (float(self._cost(whole, best)) + optimism) / baseline
        return LearnedPolicy(self._policy(best), model, optimism, gain, interval)

    def _held_out(
        self,
        limits: Floats,
        seen: float,
        whole: StepDistribution,
        taught: StepDistribution,
        shares: Floats,
    ) -> float:
        """The cost on the folds of what was learned without each, but never less than `seen`."""
        if self.question.quantile is None:
            costs = self._cost(whole, limits) - shares * self._cost(taught, limits)
            return max(float(costs.sum()), seen)
        # A quantile moves in jumps, which the jackknife would magnify. A chance does not.
        on_all, on_taught = (
            CompletionTime(estimate, limits, self.overhead) for estimate in (whole, taught)
        )
        for time in np.geomspace(seen + 1e-300, 2 * max(float(self._baseline(whole)), seen), 150):
            late = on_all.survival(time) - shares * on_taught.survival(time)
            if late.sum() <= (1 - self.question.quantile) * (1 + 1e-9):
                break
        return float(time)

    def _lifted(self, limits: Floats, estimate: StepDistribution) -> Floats:
        """A job of a batch has no more limits once a retry was slow too, beyond likely luck."""
        if not self.nightly or self._endless:
            return limits
        reached = CompletionTime(estimate, limits, self.overhead).reached
        return limits[: max(int((reached > BAD_LUCK).sum()), 2)]

    def _trimmed(self, limits: Floats, estimate: StepDistribution) -> Floats:
        """Without last restarts that gain next to nothing, since each adds to the worst case.

        All stay where some tries were never seen to end, as they may hang for good.
        """
        if self.measured.open_ended or self.question.objective != "moment" or len(limits) < 2:
            return limits
        costs = self._cost(estimate, np.where(np.tri(len(limits), dtype=bool), limits, math.inf))
        return limits[: int((costs <= costs[-1] * _AS_GOOD).argmax()) + 1]

    def _interval(
        self, limits: Floats, optimism: float, random: np.random.Generator
    ) -> tuple[float, float]:
        """The bootstrap interval of the gain.

        Most samples of a heavy tail miss its worst, so the top end allows one more such try.
        """
        rows = _resampled(self.table, _RESAMPLES, random)
        outside = int(_RESAMPLES * (1 - CONFIDENCE) / 2)
        low = np.sort(self._gain(rows.estimate(self.question.moment), limits))[outside]
        low = 1 - (1 - low) * (1 + optimism)
        if low > 0 and self.question.objective != "moment":
            low = min(low, self._least_gain_relearned(random))
        if low <= 0 and not self.measured.open_ended:
            return low, 1.0
        worse = rows.completed + random.standard_exponential((_RESAMPLES, 1)) * rows.tail
        estimate = replace(rows, completed=worse).estimate(self.question.moment)
        return low, np.sort(self._gain(estimate, limits))[-1 - outside]

    def _least_gain_relearned(self, random: np.random.Generator) -> float:
        """The gain that is left after the most optimism that resamples show.

        The chance of a late end multiplies the sample's luck at every limit, and folds share most
        of that luck. So here each resample learns anew, and is then judged on the sample itself.
        """
        whole = self.table.estimate(1)
        resamples = _resampled(self.table, _RELEARNED, random).estimate(1)
        limits = self._limits(resamples, self.table.upper)
        believed, real = (1 - self._gain(estimate, limits) for estimate in (resamples, whole))
        optimism = np.log(np.maximum(real, 1e-300) / np.maximum(believed, 1e-300))
        most = min(optimism.mean() + 2 * optimism.std(), 100)
        return 1 - (1 - self.in_sample()[1]) * math.exp(most)

    def _gain(self, estimate: StepDistribution, limits: Floats) -> Floats:
        baseline = self._baseline(estimate)
        return np.asarray((baseline - self._cost(estimate, limits)) / np.maximum(baseline, 1e-300))

    def _baseline(self, estimate: StepDistribution) -> Floats:
        if self.question.objective == "moment":
            return estimate.moments[..., -1]
        return self._cost(estimate, np.empty(0))

    def _cost(self, estimate: StepDistribution, limits: Floats) -> Floats:
        endless = self._endless and limits.shape[-1] > 0
        return CompletionTime(estimate, limits, self.overhead, endless).cost(self.question)

    @property
    def _endless(self) -> bool:
        unlimited = self.question.restarts is None and self.fresh == 1
        return unlimited and self.question.objective == "moment"

    def _policy(self, limits: Floats) -> Policy:
        kept = tuple(limits[limits < math.inf].tolist())
        return Policy(
            kept, self.overhead, self._endless and bool(kept), self.measured.retries.fresh
        )

    def _limits(self, estimate: StepDistribution, upper: Floats) -> Floats:
        """The best limits for each row, each a margin above one of `upper`."""
        supported = self.table.completed.cumsum().searchsorted(FEWEST_WITHIN_LIMIT)
        first = int(upper.searchsorted(self.table.upper[supported]))
        times = self.measured.limits_above(upper[first:], self.margin)
        if self.fresh < 1:
            tries = self.table.at_risk[0]
            return robust_limits(estimate, times, self.question, self.overhead, self.fresh, tries)
        survival, below = estimate.beyond[:, first + 1 :], estimate.below[:, first + 1 :]
        if self.question.objective != "moment":
            return self._for_a_deadline(estimate, times, survival)
        if self.question.restarts is None:
            costs = repeated(survival, below, times + self.overhead)[..., -1]
            helps = costs.min(-1) < estimate.moments[:, -1] * kernels.WORTHWHILE
            return np.where(helps, times[costs.argmin(-1)], math.inf)[:, None]
        if estimate.order == 1:
            spent = below[..., 1] + survival * (times + self.overhead)
            return _for_the_mean(
                times, survival, spent, estimate.moments[:, 1], self.question.restarts
            )
        middle = estimate.times[(estimate.beyond[-1, 1:] < 0.5).argmax()]
        asked = self.overhead, _ELAPSED * middle, self.question.restarts
        rows = zip(survival, below, estimate.moments, strict=True)
        return np.array(
            [kernels.plan_on_grid(times, left, own, last, last, *asked) for left, own, last in rows]
        )

    def _for_a_deadline(
        self, estimate: StepDistribution, times: Floats, survival: Floats
    ) -> Floats:
        rows = []
        for row, deadline in enumerate(horizon(estimate, self.question).tolist()):
            limited = partial(_stepwise, times, np.append(1.0, survival[row]))
            windows = windows_on_grid(
                estimate.row(row), limited, self.question, self.overhead, deadline
            )
            limits = times[times.searchsorted(windows[:-1], "right") - 1].tolist()
            rows.append(self._with_spares(limits, windows[-1]))
        longest = max(map(len, rows))
        return np.array([own + [math.inf] * (longest - len(own)) for own in rows])

    def _with_spares(self, limits: list[float], last_window: float) -> list[float]:
        """A plan that only just reaches a quantile often misses it, and must then not wait long."""
        if self.question.quantile is None or not limits:
            return limits
        spare = max(*limits, last_window * (1 + self.margin))
        return [*limits, *[spare] * _SPARES][: self.question.restarts]


def _for_the_mean(
    times: Floats, survival: Floats, spent: Floats, mean: Floats, restarts: int
) -> Floats:
    """Backward induction for each row. `spent` is the mean time that a try with each limit uses."""
    limits, rest = np.empty((len(mean), restarts)), mean
    for number in reversed(range(restarts)):
        costs = spent + survival * rest[:, None]
        helps = (least := costs.min(-1)) < mean * kernels.WORTHWHILE
        limits[:, number] = np.where(helps, times[costs.argmin(-1)], math.inf)
        rest = np.where(helps, least, mean)
    return limits


def _stepwise(times: Floats, values: Floats, at: Floats) -> Floats:
    return values[times.searchsorted(at, "right")]


def _without_folds(table: EventTable, random: np.random.Generator) -> EventTable:
    """A row for each random fold, of the tries outside it, and a last row of all tries."""
    counts = np.array([table.completed, table.censored])
    held = np.zeros((2, FOLDS + 1, len(table.times)))
    held[:, :-1] = random.multinomial(counts.astype(int), np.full(FOLDS, 1 / FOLDS)).swapaxes(1, 2)
    completed, censored = counts[:, None] - held
    return replace(table, completed=completed, censored=censored)


def _resampled(table: EventTable, rows: int, random: np.random.Generator) -> EventTable:
    """Rubin's Bayesian bootstrap: each try gets an exponential weight, so none vanishes."""
    shape = rows, len(table.times)
    table = replace(table, completed=random.standard_gamma(table.completed, shape))
    if not table.censored.any():
        return table
    return replace(table, censored=random.standard_gamma(table.censored, shape))
