"""A distribution tabulated so finely that the optimiser never has to call it.

Time is cut into cells. In each, the survival function is the quintic that matches the true
survival and density at both ends and in the middle. A cell is split until the quintic also matches
at a fourth point, which finds the kinks, spikes and poles of any family at any scale. The table
ends where a run in a billion is left. That rest of each moment is integrated over log time, and
the power with which the density falls far out says whether the moment is infinite.
"""

import math
from typing import NamedTuple

import numpy as np

from restart_dask.model.errors import InputError
from restart_dask.model.graph import Floats
from restart_dask.restarting import kernels
from restart_dask.restarting.distributions import Distribution
from restart_dask.restarting.kernels import SurvivalSpline

_SCORES = np.linspace(-6, 6, 81)
_FAR_SCORES = np.linspace(-6, 24, 301)
"""Normal scores of the first edges: from a run in a billion, and further for a far moment."""
_TOLERANCE = 2e-10
"""In the survival: enough to reproduce the paper's optima to nine digits."""
_MOST_ROUNDS = 40
_MOST_CELLS = 3000
"""Of splitting, and in the table: bounds for a family whose own noise exceeds the tolerance."""

_PROBES = np.array([0.0, 0.5, 1.0, 0.2])
"""Where a cell is sampled, as shares of its width: three to fit the quintic and one to check it."""
_POWERS = np.arange(6)
_FIT = np.linalg.inv(
    [at**_POWERS for at in _PROBES[:3]]
    + [_POWERS * at ** np.maximum(_POWERS - 1, 0) for at in _PROBES[:3]]
).T

_GAUSS_AT, _GAUSS_WEIGHTS = kernels.GAUSS
_TAIL_EDGES = np.concatenate([[0], np.geomspace(1e-3, 200, 40)])
"""Panels of the tail, in log time after the table's end."""
_TAIL_AT = (_TAIL_EDGES[:-1, None] + np.diff(_TAIL_EDGES)[:, None] * _GAUSS_AT).ravel()
_TAIL_WEIGHTS = (np.diff(_TAIL_EDGES)[:, None] * _GAUSS_WEIGHTS).ravel()


class TabulatedDistribution(NamedTuple):
    """A continuous run time T with its moments up to some order."""

    cells: SurvivalSpline
    moments: Floats
    """E[Tⁿ] for n from 0. It may be infinite."""

    @classmethod
    def of(cls, distribution: Distribution, order: int) -> "TabulatedDistribution":
        """The table goes further out where nearly all of a finite moment would lie beyond it."""
        with np.errstate(all="ignore"):
            cells = _cells(distribution, _SCORES, order)
            tail = _tail_moments(distribution, cells.times[-1], cells.survival[-1], order)
            moments = np.append(1.0, (cells.partial[-1] + tail)[1:])
            if 1e3 * cells.partial[-1, -1] < moments[-1] < math.inf:
                further = _cells(distribution, _FAR_SCORES, order)
                cells = further if np.isfinite(further.partial[-1]).all() else cells
        if not np.isfinite(cells.partial[-1]).all():
            raise InputError(f"moment {order} of {distribution} is too large to compute")
        return cls(cells, moments)

    @property
    def has_one_mode(self) -> bool:
        """Whether the density over log time, once it has begun to fall, never rises again."""
        times, survival, _, _ = self.cells
        density = (survival[:-1] - survival[1:]) / np.log(times[1:] / times[:-1])
        peaks = np.minimum(
            np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
        )
        return bool((density >= 0.99 * peaks - 1e-9).all())

    def up_to(self, order: int) -> "TabulatedDistribution":
        """The same run time with fewer moments."""
        partial = self.cells.partial[:, : order + 1].copy()
        return TabulatedDistribution(
            self.cells._replace(partial=partial), self.moments[: order + 1]
        )

    def survival(self, times: Floats) -> Floats:
        edges, _, quintics, _ = self.cells
        cell = np.clip(np.searchsorted(edges, times, "right") - 1, 0, len(quintics) - 1)
        share = np.clip((times - edges[cell]) / (edges[cell + 1] - edges[cell]), 0, 1)
        inside = np.clip((quintics[cell] * share[..., None] ** _POWERS).sum(-1), 0, 1)
        return np.where(times < edges[0], 1.0, np.where(np.isinf(times), 0.0, inside))

    def partial(self, times: Floats) -> Floats:
        """The partial moments E[Tⁿ; T ≤ t], with n along a new last axis."""
        rows = [
            self.moments if time == math.inf else kernels.partial_at(self.cells, time)
            for time in times.ravel()
        ]
        return np.reshape(rows, (*times.shape, len(self.moments)))


def _cells(distribution: Distribution, scores: Floats, order: int) -> SurvivalSpline:
    table = _tabulated(distribution, scores)
    return SurvivalSpline(*table, kernels.partial_moments(*table, order))


def _tabulated(distribution: Distribution, scores: Floats) -> tuple[Floats, Floats, Floats]:
    """The cells' edges, the survival there, and each cell's quintic in its share of the width."""
    edges = distribution.at_scores(scores)
    edges = np.unique(edges[np.isfinite(edges) & (edges > 1e-300)])
    if len(edges) < 2:
        edges = distribution.median * np.array([1 - 1e-12, 1 + 1e-12]) + [0, 1e-300]
    lows, highs = edges[:-1], edges[1:]
    done: list[tuple[Floats, Floats]] = []
    for attempt in range(_MOST_ROUNDS):
        quintics, error, least = _fitted(distribution, lows, highs)
        # Some families are computed by quadrature, whose noise no split can remove.
        allowed = _TOLERANCE * min(1.3**attempt, 100) * np.minimum(1, 1e3 * least) + 1e-15
        split = (error > allowed) & (highs - lows > 1e-13 * highs)
        cells = sum(len(own) for own, _ in done) + len(lows) + split.sum()
        if attempt == _MOST_ROUNDS - 1 or cells > _MOST_CELLS:
            split[:] = False
        done.append((lows[~split], quintics[~split]))
        if not split.any():
            break
        lows, highs = lows[split], highs[split]
        middles = np.sqrt(lows) * np.sqrt(highs)
        lows, highs = np.concatenate([lows, middles]), np.concatenate([middles, highs])
    lows, quintics = map(np.concatenate, zip(*done, strict=True))
    order = lows.argsort()
    quintics = quintics[order]
    survival = np.append(quintics[:, 0], max(quintics[-1].sum(), 0))
    return np.append(lows[order], edges[-1]), survival, quintics


def _fitted(
    distribution: Distribution, lows: Floats, highs: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each cell's quintic, its error at the fourth probe, and the survival at the cell's end."""
    widths = (highs - lows)[:, None]
    times = lows[:, None] + widths * _PROBES
    survival = distribution.survival(times)
    slopes = -widths * np.exp(distribution.log_density(times[:, :3]))
    drops = survival[:, :3] - survival[:, :1]
    quintics = np.concatenate([drops, slopes], axis=1) @ _FIT
    # Beside a pole of the density, a straight line is the safer guess.
    wild = ~(slopes.min(axis=1) >= 20 * drops[:, 2] - 1e-15)
    quintics[wild] = drops[wild, 2:] * (_POWERS == 1)
    quintics[:, 0] = survival[:, 0]
    return quintics, np.abs(quintics @ _PROBES[3] ** _POWERS - survival[:, 3]), survival[:, 2]


def _tail_moments(distribution: Distribution, start: float, chance: float, order: int) -> Floats:
    """E[Tⁿ; T > start], where `chance` is that of T > start."""
    powers = np.arange(order + 1)
    logs = math.log(start) + _TAIL_AT
    log_density = distribution.log_density(np.exp(logs))
    known = np.flatnonzero(np.isfinite(log_density))
    least = chance * start**powers
    if len(known) < 2:
        return least
    heights = np.exp((powers[:, None] + 1) * logs[known] + log_density[known])
    # Past the last point the density is taken to go on falling as the same power of time.
    before, last = known[max(len(known) - 5, 0)], known[-1]
    decay = (log_density[before] - log_density[last]) / (logs[last] - logs[before]) - (powers + 1)
    if last < len(logs) - 1 and logs[last] - logs[0] < 1:
        decay[:] = math.inf  # The support ends here.
    reach = _TAIL_WEIGHTS[: last + 1].sum() - _TAIL_AT[last]
    beyond = np.where(decay > 1e-7, heights[:, -1] * np.exp(-decay * reach) / decay, math.inf)
    moments: Floats = heights @ _TAIL_WEIGHTS[known] + np.nan_to_num(beyond, posinf=math.inf)
    return np.fmax(moments, least)
