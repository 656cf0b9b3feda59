"""Whether a restart is a fresh draw, which every gain from restarting assumes.

A slow try is either bad luck, and the next is a fresh draw; or slow by nature, and the next takes
just as long. Only retries can tell the two apart. The order of a sample can still show that slow
tries come in spells, or belong to different jobs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from restart_dask.model.graph import Flags, Floats
from restart_dask.model.sample import Sample
from restart_dask.restarting.kaplan_meier import EventTable, StepDistribution

_SHARES = np.linspace(0, 1, 101)
_PRIOR = 0.48 * np.isin(_SHARES, (0, 1)) + 0.04 / len(_SHARES)
"""On the share of slow runs that a retry draws afresh: none or all, or seldom something between."""
_TRUSTED = 0.85
_FEWEST_RETRIES = 5
"""Retries show fresh draws once so many put the weight at `_TRUSTED`."""
_REFUTED = 0.004
"""The weight under which slow is known to stay slow. Four or five slow stragglers get there."""
_MOST_SLOW_RETRIES = 10
"""So many without a quick one end the advice, unless the user vouches and it may be bad luck."""
_UNLUCKY = math.log(1e-3)
_KILL_JITTER = 0.95
"""A try that was killed at this share of the one before it was killed at the same limit."""

_MATERIAL = 0.1
"""The least correlation that counts, however sure a large sample is of a smaller one."""
_SIGNIFICANT = 3.0
"""Standard errors: independent tries pass it about once in a thousand samples."""
_SHUFFLES = 400


class RetryEvidence(NamedTuple):
    """What the recorded retries of a job say of whether a new try is a fresh draw."""

    retries: int = 0
    quick: int = 0
    """The retries that finished in less time than the try before them had run."""
    posterior: float = 0.5
    """The chance that the next slow run is drawn afresh, on the retries alone."""
    vouched: bool = False

    @classmethod
    def of(cls, sample: Sample, *, vouched: bool = False) -> "RetryEvidence":
        """Bayes's rule, with each run that was retried as one observation.

        A run that stays slow has no quick retry. In a fresh one, each retry is slow as often as
        first tries are.
        """
        bound, quick, slow = _retries(sample)
        if not (quick | slow).any() or sample.retry.all():
            return cls(vouched=vouched)
        first = EventTable.of(sample.runtime[~sample.retry], sample.censored[~sample.retry])
        by_luck = np.append(1, first.survival)[first.times.searchsorted(_KILL_JITTER * bound)]
        log_luck = np.log(np.maximum(by_luck, 1 / len(sample))) * slow
        run = np.cumsum(~sample.retry)
        cured, log_luck = np.bincount(run, quick) > 0, np.bincount(run, log_luck)
        # Runs of about the same luck share a row, so a million cost no more than a hundred.
        logs, runs = np.unique(log_luck[~cured].round(2), return_counts=True)
        uncured = 1 - _SHARES + _SHARES * np.exp(logs)[:, None]
        log_likelihood = runs @ np.log(np.maximum(uncured, 1e-300))
        log_likelihood += cured.sum() * np.log(np.maximum(_SHARES, 1e-300))
        weights = _PRIOR * np.exp(log_likelihood - log_likelihood.max())
        posterior = float(weights @ _SHARES / weights.sum())
        excused = vouched and log_luck.sum() > _UNLUCKY
        if slow.sum() >= _MOST_SLOW_RETRIES and not quick.any() and not excused:
            posterior = 0.0
        return cls(int((quick | slow).sum()), int(quick.sum()), posterior, vouched)

    @property
    def refuted(self) -> bool:
        """Whether slow stays slow. Such a record outweighs the user's word."""
        return self.posterior < _REFUTED

    @property
    def trusted(self) -> bool:
        """Whether advice may count on fresh draws."""
        # A lone quick retry may be a run that stays slow, but takes about as long as its limit.
        shown = (
            self.retries >= _FEWEST_RETRIES * (1 if self.quick > 1 else 3)
            and self.posterior >= _TRUSTED
        )
        return shown or (self.vouched and not self.refuted)

    @property
    def fresh(self) -> float:
        """The weight of fresh draws, against slow staying slow."""
        return 1.0 if self.vouched and not self.refuted else self.posterior

    def to_json(self) -> dict[str, Any]:
        known = {"known": self.trusted, "weight": self.fresh}
        return known | {"retries": self.retries, "quick_retries": self.quick}

    def __str__(self) -> str:
        if self.vouched and not self.refuted:
            return "A new try is taken to be a fresh draw, as you vouch."
        if not self.retries:
            return "No retry is on record yet."
        if self.refuted:
            slow = self.retries - self.quick
            return f"Slow stays slow: {slow:,} of {self.retries:,} recorded retries were slow too."
        verdict = "so" if self.trusted else "which does not yet show that"
        return (
            f"Of the retries on record, {self.quick:,} of {self.retries:,} were quick, "
            f"{verdict} a new try is a fresh draw."
        )


def repeated_kills(sample: Sample) -> Flags:
    """The killed tries whose retry was slow too. If slow stays slow, both time the same run."""
    return np.asarray(np.append(_retries(sample)[2][1:], False) & sample.censored)


def _retries(sample: Sample) -> tuple[Floats, Flags, Flags]:
    """How long the last killed try before each had run, and the quick and the slow retries."""
    rows = np.arange(len(sample))
    killed = np.maximum.accumulate(np.where(np.roll(sample.censored, 1), rows - 1, -1))
    bound, retry = sample.runtime[killed], sample.retry & (killed >= 0)
    quick = retry & ~sample.censored & (sample.runtime < bound)
    return bound, quick, retry & ~quick & (sample.runtime >= _KILL_JITTER * bound)


def mixes_jobs(sample: Sample, estimate: StepDistribution, limit: float, seed: int) -> bool:
    """Whether the tries that outlast `limit` belong to some jobs more than to others."""
    if sample.job is None or sample.job.min() == sample.job.max():
        return False
    jobs, scores = sample.job[~sample.retry], _slowness(sample, estimate, limit)[~sample.retry]
    order = jobs.argsort(kind="stable")
    return _correlation(scores[order], np.flatnonzero(np.diff(jobs[order]) == 0), seed) > 0


def slow_spells(sample: Sample, estimate: StepDistribution, limit: float, seed: int) -> float:
    """The rank correlation of successive tries, or 0 unless it is large and significant."""
    return _correlation(_slowness(sample, estimate, limit), np.arange(len(sample) - 1), seed)


def is_sorted(sample: Sample) -> bool:
    """Times that were measured one after another go both up and down, even within a spell."""
    later, earlier = sample.runtime[1:], sample.runtime[:-1]
    return not sample.dated and bool((later >= earlier).all() or (later <= earlier).all())


def _slowness(sample: Sample, estimate: StepDistribution, limit: float) -> Floats:
    """Gehan's rank scores, with all tries that beat the limit tied.

    Among independent tries a score says nothing of the next one, whatever limits were in force.
    """
    left = estimate.survival(np.maximum(sample.runtime, limit))
    slow = sample.runtime > limit
    scores = np.where(slow | sample.censored, 1 - left, -left)
    finished = slow & ~sample.censored
    scores[finished] -= estimate.survival(np.nextafter(sample.runtime[finished], 0))
    early = sample.censored & ~slow
    scores[early] = left[early] * (1 / estimate.survival(sample.runtime[early]) - 1)
    return scores


def _correlation(scores: Floats, pairs: np.ndarray, seed: int) -> float:
    """Of each score at `pairs` with the next, or 0 unless it is large and significant."""
    centred = scores - scores.mean()
    scale = len(pairs) * centred.var()
    if not scale > 0:
        return 0.0
    together = centred[pairs] @ centred[pairs + 1]
    if together / scale < max(_MATERIAL, _SIGNIFICANT / math.sqrt(len(pairs))):
        return 0.0
    # With few slow tries, two that are neighbours by chance look significant: test by permutation.
    if len(scores) <= 5000:
        shuffled = np.random.default_rng(seed).permuted(np.tile(centred, (_SHUFFLES, 1)), axis=1)
        by_chance = (shuffled[:, pairs] * shuffled[:, pairs + 1]).sum(1) >= together * (1 - 1e-9)
        if by_chance.sum() > 1:
            return 0.0
    return min(float(together / scale), 1.0)
