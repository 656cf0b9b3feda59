"""How often each job's tries fail, what a failure costs, and which nights never ended."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.history.groups import opens_group
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import Status
from restart_dask.runtimes.copula import ANALOGUES, EVENLY
from restart_dask.runtimes.record import ABSENT, Record

_BY_CHANCE = 0.001
"""A streak of lost nights that is rarer than this at the job's earlier rate is a lasting fault."""


class Failures(NamedTuple):
    """For each job, the failures after which the night went on."""

    first: Floats
    """The chance that a try fails, as `again` is for a try that follows a failure."""
    again: Floats
    share: Floats
    """How much of its run time a failing try takes."""
    pause: Floats
    """Seconds from a failure to the next try."""
    abandoned: Floats
    """1 unless history shows that a failure with no retry left is put right."""


def failures_of(record: Record, level: Floats, retries: Indices) -> Failures:
    """`level` is each job's median run time."""
    jobs, tries = len(level), record.attempts
    tries = tries.select(record.succeeded[tries.job, tries.night])
    failed, opens = tries.status == Status.FAILED, opens_group(tries.job, tries.night)
    follows_failure = np.roll(failed, 1) & ~opens

    def count(values: Floats | Flags) -> Floats:
        return np.bincount(tries.job, np.nan_to_num(values), jobs).astype(np.float64)

    def mean(values: Floats, otherwise: float) -> Floats:
        known = failed & np.isfinite(values)
        found = count(np.where(known, values, 0)) / np.maximum(count(known), 1)
        return np.where(count(known) > 0, found, otherwise)

    fresh = record.succeeded.sum(axis=1) + count(~opens & ~follows_failure)
    first = count(failed & ~follows_failure) / (fresh + 1)
    retried, failed_again = count(follows_failure), count(failed & follows_failure)
    # A job's own few retries say little. All jobs' show how a retry compares with a first try, and
    # that counts as two more of its own.
    expected = first * (failed_again.sum() + 1) / (retried @ first + 1)
    again = (failed_again + 2 * np.minimum(expected, 1)) / (retried + 2)
    number = np.arange(len(opens)) - np.maximum.accumulate(np.arange(len(opens)) * opens) + 1
    with np.errstate(divide="ignore", invalid="ignore"):
        share = mean(tries.runtime / level[tries.job], 0.5)
    put_right = count(failed & (number > retries[tries.job])) > 0
    return Failures(
        first, again, share, mean(np.maximum(tries.pause, 0), 0), np.where(put_right, 0.0, 1)
    )


def lost_nights(record: Record) -> NDArray[np.int8]:
    """``[job, analogue]``: the status in which a job is left for good, and else `SUCCESS`.

    Jobs that were lost together are so here. A job that is running on the last night may yet end,
    and a kill at its `timeout` is simulated as such.
    """
    left = record.outcome * record.unended
    left[(left == Status.KILLED) & record.censored] = Status.SUCCESS
    left[left[:, -1] == Status.RUNNING, -1] = Status.SUCCESS
    night = np.cumsum(_shares(left != Status.SUCCESS))[:-1].searchsorted(EVENLY, "right")
    lost = np.zeros((len(left), ANALOGUES), np.int8)
    for job in np.flatnonzero(left.any(axis=1)):
        ran = record.outcome[job] != ABSENT
        own, gaps = left[job, ran], ~ran[night]
        lost[job] = left[job, night]
        lost[job, gaps] = own[np.arange(gaps.sum()) * len(own) // max(gaps.sum(), 1)]
    return lost


def _shares(lost: Flags) -> Floats:
    """Of each night: equal, unless a job has been lost on each of the last few, beyond chance.

    Such a streak goes on with the chance that Laplace's rule of succession gives.
    """
    nights, lost = lost.shape[1], lost[lost[:, -1]]
    streak = lost[:, ::-1].argmin(axis=1)
    rate = (lost.sum(axis=1) - streak + 1) / (nights - streak + 2)
    shares = np.full(nights, 1 / nights)
    if len(lasting := streak[(streak > 1) & (rate**streak < _BY_CHANCE)]):
        last = lasting.min()
        shares /= last + 1
        shares[-last:] += 1 / (last + 1)
    return shares
