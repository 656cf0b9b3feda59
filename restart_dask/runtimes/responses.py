"""How a run time answers to workload or CPUs, and whether history can tell."""

from typing import NamedTuple

import numpy as np

from restart_dask.history.groups import MAD_TO_SD, Integers, medians, ratio, sums
from restart_dask.model.graph import Flags, Floats

LARGEST_ERROR = 0.2
"""The standard error of an exponent beyond which it says too little to act on."""


class Response(NamedTuple):
    """For each job, run time goes as ``amount ** exponent``."""

    exponent: Floats
    """0 where it is not `known`."""
    error: Floats
    known: Flags


class Loaded(NamedTuple):
    """Tries with their workloads, and where each stands in the model of its job's run time."""

    jobs: int
    job: Integers
    amount: Floats
    """The logarithm of the workload, or NaN."""
    day: Integers
    """0 in a piece without a trend."""
    piece: Integers
    kind: Integers
    """The same for tries in one piece and under the same patterns; -1 where there is no model."""


def workload_response(
    tries: Loaded, done: Flags, residual: Floats, value: Floats, spread: Floats
) -> tuple[Response, Floats]:
    """The response to workload, and how much of each `residual` of the log run time it explains.

    Workload has trends and month ends of its own, whose effect the model already holds. So only
    what the same model leaves of the workload can explain a residual (Frisch and Waugh). Where it
    leaves little, workload is believed if it alone fits the `value` as well as the model does.
    """
    rows = ~np.isnan(tries.amount) & (tries.kind >= 0)
    job, amount, piece, ended = tries.job[rows], tries.amount[rows], tries.piece[rows], done[rows]
    kind, kinds = tries.kind[rows], int(tries.kind.max(initial=0)) + 1
    count = sums(ended, kind, kinds)
    x, t = (
        each - ratio(sums(each * ended, kind, kinds), count)[kind]
        for each in (amount, tries.day[rows].astype(np.float64))
    )
    surprise = x - t * ratio(sums(x * t, piece, kinds), sums(t * t, piece, kinds))[piece]
    within = response(residual[rows], np.where(ended, surprise, np.nan), job, kind, tries.jobs)
    alone = np.where(ended & (within.error > LARGEST_ERROR / 4)[job], amount, np.nan)
    overall = response(value[rows], alone, job, job, tries.jobs)
    left = (value[rows] - overall.exponent[job] * amount)[ended]
    miss = np.abs(left - medians(left, job[ended], tries.jobs)[job[ended]])
    fits = overall.known & (
        MAD_TO_SD * medians(miss, job[ended], tries.jobs) <= 1.2 * spread + 1e-3
    )
    fits &= ~within.known | (np.abs(overall.exponent - within.exponent) < 2 * within.error)
    fitted = Response(
        np.where(fits, overall.exponent, within.exponent),
        np.where(fits, overall.error, within.error),
        fits | within.known,
    )
    explained = np.zeros(len(residual))
    explained[rows] = fitted.exponent[job] * surprise * (count[kind] > 0)
    return fitted, explained


def response(left: Floats, amount: Floats, job: Integers, part: Integers, jobs: int) -> Response:
    """Huber's regression of log run times on log amounts, with a level for each `part` of a job.

    Rows whose amount is NaN take no part.
    """
    rows = ~np.isnan(amount)
    left, amount, job, part = left[rows], amount[rows], job[rows], part[rows]
    parts = int(part.max(initial=0)) + 1
    weight = np.ones(len(left))
    for _ in range(4):
        mass = sums(weight, part, parts)
        x, y = (
            each - ratio(sums(weight * each, part, parts), mass)[part] for each in (amount, left)
        )
        variation = sums(weight * x * x, job, jobs)
        exponent = ratio(sums(weight * x * y, job, jobs), variation)
        miss = np.abs(y - exponent[job] * x)
        noise = MAD_TO_SD * medians(miss, job, jobs) + 1e-3
        weight = np.minimum(1.0, 1.345 * noise[job] / (miss + 1e-12))
    count = np.bincount(job, minlength=jobs)
    varies = (count >= 4) & (variation > 1e-4)
    # The noise of a few runs is itself uncertain.
    inflated = 1.1 * noise * (1 + 6 / np.maximum(count - 2, 1))
    error = np.where(varies, ratio(inflated, np.sqrt(variation)), np.inf)
    known = error < LARGEST_ERROR
    return Response(np.where(known, exponent, 0.0), error, known)


def beyond_range(cpus: Floats, fewest: Floats, most: Floats, exponent: Floats) -> Floats:
    """The further factor on a run time outside the range of CPUs that history has seen.

    A power law would promise gains for ever. Amdahl's law, through the range's ends, does not.
    """
    with np.errstate(all="ignore"):
        parallel = np.clip((1 - (most / fewest) ** exponent) / (1 - fewest / most), 0, 1)
        asked, nearest = (
            1 - parallel + parallel * fewest / each for each in (cpus, np.clip(cpus, fewest, most))
        )
        factor: Floats = asked / nearest
    return factor
