"""Whether a restart is a fresh draw, which every promised gain assumes.

Each try gets a score for how slow it was: its rank, with all that beat the limit tied, since the
differences among those do not matter. A killed try gets the mean rank of the times that it could
have had. Among independent tries a score says nothing of the next one, whatever limits were used.
"""

import math
from typing import NamedTuple

import numpy as np

from restart_dask.model.graph import Flags, Floats
from restart_dask.model.sample import Sample
from restart_dask.restarting.empirical import Steps

_MATERIAL = 0.1
"""The least correlation that counts, however sure a large sample is of a smaller one."""
_SIGNIFICANT = 3.0
"""Standard errors: independent tries pass it about once in a thousand samples."""
_SHUFFLES = 400
_FEWEST_RETRIES = 20
_FRESH_ENOUGH = 0.3


class Dependence(NamedTuple):
    contradicted: bool
    evidence: str
    """A sentence on what was found."""


def check(sample: Sample, steps: Steps, limit: float, seed: int) -> Dependence:
    """What the retries, the jobs' names and the order of a sample say of independence."""
    left = steps.survival(np.maximum(sample.runtime, limit))
    slow = sample.runtime > limit
    scores = np.where(slow | sample.censored, 1 - left, -left)
    finished = slow & ~sample.censored
    scores[finished] -= steps.survival(np.nextafter(sample.runtime[finished], 0))
    early = sample.censored & ~slow
    scores[early] = left[early] * (1 / steps.survival(sample.runtime[early]) - 1)
    random = np.random.default_rng(seed)
    if sample.job is not None and (mixed := _among_jobs(scores, sample, random)):
        return mixed
    if retried := _among_retries(scores, sample.retry, sample.censored):
        return retried
    if not sample.dated and _is_sorted(sample.runtime):
        return Dependence(False, "The run times are sorted, so slow spells could not be seen.")
    if (correlation := _correlation(scores, np.arange(len(scores) - 1), random)) > 0:
        return Dependence(
            True,
            f"Slow tries come in spells (a correlation of {correlation:.2f} from one to the next), "
            "so a restart would be slow too.",
        )
    return Dependence(False, "The order of the tries shows no slow spells.")


def _among_jobs(scores: Floats, sample: Sample, random: np.random.Generator) -> Dependence | None:
    jobs = np.asarray(sample.job)[~sample.retry]
    order = jobs.argsort(kind="stable")
    same = np.flatnonzero(np.diff(jobs[order]) == 0)
    if jobs.min() == jobs.max() or not _correlation(scores[~sample.retry][order], same, random):
        return None
    return Dependence(
        True,
        "The rows are of several jobs, and a slow job stays slow when restarted: "
        "choose one with --job.",
    )


def _among_retries(scores: Floats, retry: Flags, censored: Flags) -> Dependence | None:
    """Retries are direct evidence, so where they are conclusive the order does not matter."""
    again, first, killed = scores[retry], scores[~retry], scores[~retry & censored]
    if not len(again) or not len(killed) or (span := killed.mean() - first.mean()) <= 0:
        return None
    # 0 if a retry is like any first try, 1 if it is like the one that was killed.
    kept = (again.mean() - first.mean()) / span
    error = scores.std() * math.sqrt(1 / len(again) + 1 / len(first)) / span
    # Where slow tries are rare, one or two slow retries look surer than they are.
    skew = 2 / len(again)
    if kept > max(_MATERIAL, _SIGNIFICANT * error + skew):
        return Dependence(
            True,
            f"The {len(again):,} recorded retries were slower than first tries, "
            "so a slow try tends to stay slow.",
        )
    if len(again) >= _FEWEST_RETRIES and kept + 2 * error < _FRESH_ENOUGH:
        return Dependence(
            False, f"The {len(again):,} recorded retries were as fast as first tries."
        )
    return None


def _is_sorted(runtime: Floats) -> bool:
    """Times that were measured one after another go both up and down, even within a spell."""
    return bool((runtime[1:] >= runtime[:-1]).all() or (runtime[1:] <= runtime[:-1]).all())


def _correlation(scores: Floats, pairs: np.ndarray, random: np.random.Generator) -> float:
    """Of each score at `pairs` with the next, or 0 unless it is both large and sure."""
    centred = scores - scores.mean()
    scale = len(pairs) * centred.var()
    if not scale > 0:
        return 0.0
    together = centred[pairs] @ centred[pairs + 1]
    if together / scale < max(_MATERIAL, _SIGNIFICANT / math.sqrt(len(pairs))):
        return 0.0
    # With few slow tries, two that are neighbours by chance look very sure. Shuffles know better.
    if len(scores) <= 5000:
        shuffled = random.permuted(np.tile(centred, (_SHUFFLES, 1)), axis=1)
        by_chance = (shuffled[:, pairs] * shuffled[:, pairs + 1]).sum(1) >= together * (1 - 1e-9)
        if by_chance.sum() > 1:
            return 0.0
    return min(float(together / scale), 1.0)
