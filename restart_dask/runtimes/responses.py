"""How a run time responds to workload or CPUs, and whether history can tell."""

from typing import NamedTuple

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.runtimes.series import MAD_TO_SD, medians, without_gaps

LARGEST_ERROR = 0.2
"""The standard error of an exponent beyond which it says too little to act on."""

_DISTANCES = (1, 8, 64)
"""Runs between the two that are compared. Near ones share their level; far ones differ more."""
_HUBER = 1.345
"""Standard deviations beyond which a miss loses weight: 95% efficiency on normal noise."""


class Response(NamedTuple):
    """For each job, run time goes as ``amount ** exponent``."""

    exponent: Floats
    """0 where its `error` is beyond `LARGEST_ERROR`."""
    error: Floats


def response(logs: Floats, amounts: Floats) -> Response:
    """The response of ``[job, night]`` log run times to log amounts.

    Changes of the one are regressed on changes of the other, so that a shift of level or a trend
    hardly disturbs it. The shortest distance that gives a clear answer is used.
    """
    exponent, error = np.zeros(len(logs)), np.full(len(logs), np.inf)
    packed = np.argsort(np.isnan(logs + amounts), axis=1, kind="stable")
    y, x = (np.take_along_axis(it, packed, axis=1) for it in (logs + 0 * amounts, amounts))
    for distance in _DISTANCES:
        rows = np.flatnonzero(error > LARGEST_ERROR / 4)
        if distance < logs.shape[1] and len(rows):
            own, own_error = _huber(*(it[rows, distance:] - it[rows, :-distance] for it in (y, x)))
            better = own_error < error[rows]
            exponent[rows[better]], error[rows[better]] = own[better], own_error[better]
    return Response(np.where(error < LARGEST_ERROR, exponent, 0.0), error)


def _huber(y: Floats, x: Floats) -> tuple[Floats, Floats]:
    """Each row's slope through the origin, and its standard error, by reweighted least squares."""
    weight = 1.0 * ~np.isnan(y)
    pairs, xx, xy = weight.sum(axis=1), without_gaps(x * x), without_gaps(x * y)
    for _ in range(4):
        variation = (weight * xx).sum(axis=1) + 1e-12
        slope = (weight * xy).sum(axis=1) / variation
        miss = np.abs(y - slope[:, None] * x)
        noise = MAD_TO_SD * medians(miss) + 1e-3
        weight = without_gaps(np.minimum(1.0, _HUBER * noise[:, None] / (miss + 1e-12)))
    # Each run is in two pairs, and the noise of a few pairs is itself uncertain.
    error = np.sqrt(1.5 / variation) * noise * (1 + 6 / np.maximum(pairs - 1, 1))
    return slope, np.where((pairs >= 3) & (variation > 1e-4), error, np.inf)


class Cpus(NamedTuple):
    """For each job, the CPUs on record, which are NaN where there are none, and their effect."""

    usual: Floats
    """The latest."""
    fewest: Floats
    most: Floats
    response: Response

    def factor(self, job: int, cpus: float) -> float:
        """What so many CPUs multiply the job's run time by, where its response is known.

        Outside the range on record a power law would promise gains for ever. Amdahl's law, through
        the ends of that range, does not.
        """
        fewest, most, exponent = self.fewest[job], self.most[job], self.response.exponent[job]
        nearest = min(max(cpus, fewest), most)
        parallel = min(max((1 - (most / fewest) ** exponent) / (1 - fewest / most), 0), 1)
        asked, seen = (1 - parallel + parallel * fewest / each for each in (cpus, nearest))
        return float((nearest / self.usual[job]) ** exponent * asked / seen)
