"""A policy learned from a sample, with the gain that it keeps on tries it has not seen.

The best policy for a sample flatters itself. So each model learns again without each tenth of the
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
from restart_dask.restarting import kernel
from restart_dask.restarting.completion import Completion, repeated
from restart_dask.restarting.deadlines import horizon, windows_on_grid
from restart_dask.restarting.empirical import EventTable, Steps
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import MARGIN, Question

CONFIDENCE = 0.95
FOLDS = 10

_RESAMPLES = 240
_SPARES = 2
_RELEARNED = 60
_SUPPORT = 5
"""The fewest completions that a limit must let through."""
_CLEARLY_BETTER = 0.995
"""A fitted model must beat the sample's own distribution by this factor."""
_AS_GOOD = 1.001
_ELAPSED = np.array([0, *2.0 ** np.arange(-1, 7)])


class Learned(NamedTuple):
    policy: Policy
    model: str
    optimism: float
    """How much more the policy costs on new tries than on those that taught it."""
    gain: float
    interval: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Learner:
    tally: EventTable
    question: Question
    overhead: float
    resolution: float
    """The unit to which the run times were rounded."""
    open_ended: bool
    """Whether the longest tries were never seen to end."""
    margin: float = MARGIN

    def first_look(self) -> tuple[Policy, float]:
        """The sample's own optimum and its gain, which no honest estimate exceeds by much."""
        steps = self.tally.steps(self.question.moment)
        limits = self._limits(Steps(steps.times, steps.mass[None], steps.order), self.tally.tops)[0]
        return self._policy(limits), float(self._gain(steps, limits))

    def learn(self, seed: int) -> Learned:
        """The policy of the model that does best on held-out tries."""
        from restart_dask.restarting.fits import FAMILIES, Fit

        random = np.random.default_rng(seed)
        parts = self.tally.without_folds(FOLDS, random)
        taught, whole = parts.steps(self.question.moment), self.tally.steps(self.question.moment)
        tries = (parts.completed + parts.censored).sum(-1)
        limits = {"empirical": self._limits(taught, self.tally.tops)}
        for name, family in FAMILIES.items():
            fitted = Fit.of(family, parts, taught).steps(self.tally.times, taught.order)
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
        optimism, best = held_out[model] - seen[model], self._trimmed(limits[model][-1], whole)
        interval = self._interval(best, optimism / max(seen[model], 1e-300), random)
        gain = 1 - (float(self._cost(whole, best)) + optimism) / baseline
        return Learned(self._policy(best), model, optimism, gain, interval)

    def _held_out(
        self, limits: Floats, seen: float, whole: Steps, taught: Steps, shares: Floats
    ) -> float:
        """The cost on the folds of what was learned without each, but never less than `seen`."""
        if self.question.quantile is None:
            costs = self._cost(whole, limits) - shares * self._cost(taught, limits)
            return max(float(costs.sum()), seen)
        # A quantile moves in jumps, which the jackknife would magnify. A chance does not.
        on_all, on_taught = (Completion(steps, limits, self.overhead) for steps in (whole, taught))
        for time in np.geomspace(seen + 1e-300, 2 * max(float(self._baseline(whole)), seen), 150):
            late = on_all.survival(time) - shares * on_taught.survival(time)
            if late.sum() <= (1 - self.question.quantile) * (1 + 1e-9):
                break
        return float(time)

    def _trimmed(self, limits: Floats, steps: Steps) -> Floats:
        """Without last restarts that gain next to nothing, since each adds to the worst case.

        All stay where some tries were never seen to end, as they may hang for good.
        """
        if self.open_ended or self.question.objective != "moment" or len(limits) < 2:
            return limits
        costs = self._cost(steps, np.where(np.tri(len(limits), dtype=bool), limits, math.inf))
        return limits[: int((costs <= costs[-1] * _AS_GOOD).argmax()) + 1]

    def _interval(
        self, limits: Floats, optimism: float, random: np.random.Generator
    ) -> tuple[float, float]:
        """Most samples of a heavy tail miss its worst, so the top end allows one more such try."""
        rows = self.tally.resampled(_RESAMPLES, random)
        outside = int(_RESAMPLES * (1 - CONFIDENCE) / 2)
        low = np.sort(self._gain(rows.steps(self.question.moment), limits))[outside]
        low = 1 - (1 - low) * (1 + optimism)
        if low > 0 and self.question.objective != "moment":
            low = min(low, self._least_gain_relearned(random))
        if low <= 0 and not self.open_ended:
            return low, 1.0
        worse = rows.completed + random.standard_exponential((_RESAMPLES, 1)) * rows.tail
        steps = replace(rows, completed=worse).steps(self.question.moment)
        return low, np.sort(self._gain(steps, limits))[-1 - outside]

    def _least_gain_relearned(self, random: np.random.Generator) -> float:
        """The gain that is left after the most self-flattery that resamples show.

        The chance of a late end multiplies the sample's luck at every limit, and folds share most
        of that luck. So here each resample learns anew, and is then judged on the sample itself.
        """
        whole = self.tally.steps(1)
        resamples = self.tally.resampled(_RELEARNED, random).steps(1)
        limits = self._limits(resamples, self.tally.tops)
        believed, real = (1 - self._gain(steps, limits) for steps in (resamples, whole))
        flattery = np.log(np.maximum(real, 1e-300) / np.maximum(believed, 1e-300))
        most = min(flattery.mean() + 2 * flattery.std(), 100)
        return 1 - (1 - self.first_look()[1]) * math.exp(most)

    def _gain(self, steps: Steps, limits: Floats) -> Floats:
        baseline = self._baseline(steps)
        return np.asarray((baseline - self._cost(steps, limits)) / np.maximum(baseline, 1e-300))

    def _baseline(self, steps: Steps) -> Floats:
        if self.question.objective == "moment":
            return steps.whole[..., -1]
        return self._cost(steps, np.empty(0))

    def _cost(self, steps: Steps, limits: Floats) -> Floats:
        endless = self._endless and limits.shape[-1] > 0
        return Completion(steps, limits, self.overhead, endless).cost(self.question)

    @property
    def _endless(self) -> bool:
        return self.question.restarts is None and self.question.objective == "moment"

    def _policy(self, limits: Floats) -> Policy:
        kept = tuple(limits[limits < math.inf].tolist())
        return Policy(kept, self.overhead, self._endless and bool(kept))

    def _limits(self, steps: Steps, tops: Floats) -> Floats:
        """The best limits for each row, each a margin above one of `tops`."""
        supported = self.tally.tops[self.tally.completed.cumsum().searchsorted(_SUPPORT)]
        first = int(tops.searchsorted(supported))
        times = (tops + np.maximum(self.margin * tops, self.resolution / 2))[first:]
        survival, below = steps.beyond[:, first + 1 :], steps.below[:, first + 1 :]
        if self.question.objective != "moment":
            return self._in_time(steps, times, survival)
        if self.question.restarts is None:
            costs = repeated(survival, below, times + self.overhead)[..., -1]
            helps = costs.min(-1) < steps.whole[:, -1] * kernel.WORTHWHILE
            return np.where(helps, times[costs.argmin(-1)], math.inf)[:, None]
        middle = steps.times[(steps.beyond[-1, 1:] < 0.5).argmax()]
        elapsed = _ELAPSED * middle if steps.order > 1 else np.zeros(1)
        asked = self.overhead, elapsed, self.question.restarts
        rows = zip(survival, below, steps.whole, strict=True)
        return np.array(
            [kernel.plan_on_grid(times, left, own, last, last, *asked) for left, own, last in rows]
        )

    def _in_time(self, steps: Steps, times: Floats, survival: Floats) -> Floats:
        rows = []
        for row, deadline in enumerate(horizon(steps, self.question).tolist()):
            limited = partial(_stepwise, times, np.append(1.0, survival[row]))
            windows = windows_on_grid(
                steps.row(row), limited, self.question, self.overhead, deadline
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


def _stepwise(times: Floats, values: Floats, at: Floats) -> Floats:
    return values[times.searchsorted(at, "right")]
