"""Run times as counts on a few distinct values, and the distribution that the counts estimate.

Once a sample is tallied, a fold or a resample is just another row of counts, so judging a million
tries costs no more than judging two hundred.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from restart_dask.model.graph import Flags, Floats

_RANKS = 1 / (1 + np.exp(-np.sinh(np.linspace(-3, 3, 96))))
"""Where a large sample is cut into groups: finely in the middle, and far into both tails."""
_SEVERAL = 3
_RATIOS = 48
"""Further cuts at equal ratios, so that no group spans the gap between two modes."""


@dataclass(frozen=True, eq=False)
class Steps:
    """A distribution on a few times. `mass` may hold many, one in each row."""

    times: Floats
    mass: Floats
    order: int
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
    def whole(self) -> Floats:
        return self.below[..., -1, :]

    def survival(self, times: Floats) -> Floats:
        return self._at(self.beyond, times)

    def partial(self, times: Floats) -> Floats:
        return self._at(self.below, times)

    def row(self, index: int) -> "Steps":
        return Steps(self.times, self.mass[index], self.order)

    def _at(self, table: Floats, times: Floats) -> Floats:
        passed = self.times.searchsorted(np.minimum(times, 1e308), "right")
        passed = np.where(times == np.inf, len(self.times), passed)
        if self.mass.ndim == 1:
            return table[passed]
        return table[np.arange(len(self.mass))[:, None], passed]


@dataclass(frozen=True, eq=False)
class EventTable:
    """How many tries ended, and how many were cut short, at each of some ascending times."""

    times: Floats
    tops: Floats
    """The longest run time that each of `times` stands for."""
    completed: Floats
    censored: Floats
    tail: Floats
    """Where a try ends that outlasts every completion: shares that add up to 1."""

    @classmethod
    def of(cls, runtime: Floats, censored: Flags) -> "EventTable":
        times, counts = np.unique(runtime, return_counts=True)
        cut = np.bincount(times.searchsorted(np.sort(runtime[censored])), minlength=len(times))
        tail = np.zeros(len(times))
        tail[-1] = 1
        return cls(times, times, (counts - cut).astype(float), cut.astype(float), tail)

    def hides_its_tail(self) -> bool:
        """Whether the longest try was cut short, or stands alone for several that were."""
        if self.censored[-1] or not self.censored.any():
            return bool(self.censored[-1])
        tries = self.completed.sum() + self.censored.sum()
        return bool(self.completed[-1] == 1 and self.steps(0).mass[-1] * tries > _SEVERAL)

    def falling_hazard(self, overhead: float) -> float:
        """In standard errors, how much sooner the tries end than those of a job without memory.

        This is the test of total time on test. With each try charged the overhead, such a job is
        just where restarts begin to pay, and its completions fall evenly over the time spent.
        """
        at_risk = (self.completed + self.censored)[::-1].cumsum()[::-1]
        spent = (at_risk * np.diff(self.times + overhead, prepend=0)).cumsum()
        shares = spent / max(spent[self.completed > 0][-1], 1e-300)
        earlier = self.completed.sum() - 1
        return float((0.5 - (self.completed @ shares - 1) / earlier) * np.sqrt(12 * earlier))

    def ending(self, times: Floats) -> "EventTable":
        """With the tries that get as far as the last time spread evenly over these later ones."""
        none, completed, censored = (
            np.zeros(len(times)),
            self.completed.copy(),
            self.censored.copy(),
        )
        if not censored[-1]:
            completed[-1], censored[-1] = 0, completed[-1]
        return EventTable(
            np.append(self.times, times),
            np.append(self.tops, times),
            np.append(completed, none),
            np.append(censored, none),
            np.append(np.zeros(len(self.times)), none + 1 / len(times)),
        )

    def grouped(self) -> "EventTable":
        """Neighbouring times merged at their mean, leaving at most about 150."""
        if len(self.times) <= len(_RANKS):
            return self
        counts = self.completed + self.censored
        seen = self.times[counts > 0]
        ratios = np.geomspace(seen[seen > 0][0], seen[-1], _RATIOS)
        cuts = (
            counts.cumsum().searchsorted(_RANKS * counts.sum()),
            self.times.searchsorted(ratios),
            np.flatnonzero(self.tail),
        )
        first = np.unique(np.concatenate([[0], *cuts]).clip(max=len(counts) - 1))
        weights = self.completed + 1e-9
        total, weight, *sums = (
            np.add.reduceat(column, first)
            for column in (weights * self.times, weights, self.completed, self.censored, self.tail)
        )
        tops = np.maximum.reduceat(self.tops * (self.completed > 0), first)
        return EventTable(total / weight, np.maximum(tops, total / weight), *sums)

    def steps(self, order: int) -> Steps:
        """The Kaplan–Meier estimate. Without censoring, it is each time's share of the tries."""
        if not self.censored.any():
            return Steps(self.times, self.completed / self.completed.sum(-1, keepdims=True), order)
        at_risk = (self.completed + self.censored)[..., ::-1].cumsum(-1)[..., ::-1]
        left = (1 - self.completed / np.maximum(at_risk, 1e-300)).cumprod(-1)
        return Steps(self.times, -np.diff(left, prepend=1.0) + left[..., -1:] * self.tail, order)

    def without_folds(self, folds: int, random: np.random.Generator) -> "EventTable":
        """A row for each random fold, of the tries outside it, and a last row of all tries."""
        counts = np.array([self.completed, self.censored])
        held = np.zeros((2, folds + 1, len(self.times)))
        dealt = random.multinomial(counts.astype(int), np.full(folds, 1 / folds))
        held[:, :-1] = dealt.swapaxes(1, 2)
        completed, censored = counts[:, None] - held
        return replace(self, completed=completed, censored=censored)

    def resampled(self, rows: int, random: np.random.Generator) -> "EventTable":
        """Rubin's Bayesian bootstrap: each try gets an exponential weight, so none vanishes."""
        shape = rows, len(self.times)
        completed = random.standard_gamma(self.completed, shape)
        censored = random.standard_gamma(self.censored, shape) if self.censored.any() else None
        return replace(
            self, completed=completed, censored=self.censored if censored is None else censored
        )
