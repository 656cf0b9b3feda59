"""What a restart draws afresh, and what lasts.

A try is slow by chance, or because the night is: its workload is large, or whatever slows the other
jobs of the batch, process or host slows it too. The night's part comes back with the next try.
Restart advice and the simulator both rest on this one split.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Floats, Indices
from restart_dask.runtimes.copula import Centres
from restart_dask.runtimes.ranks import Singles
from restart_dask.runtimes.series import medians, standardised, without_gaps

_BEYOND_CHANCE = 16.0
"""A χ² that three unrelated signs exceed once in a thousand times."""
_FEWEST_SHARED_NIGHTS = 5
"""With heavy tails, a night or two that coincide by chance would pass any such test."""
_IN_STEP = 0.8
"""A correlation that counts however few slow nights show it."""


class Restarts(NamedTuple):
    """For some jobs, a try after a kill: a fresh draw from its table, times the night's part."""

    tables: Singles
    of_the_night: Centres
    """``[job, centre + 128]``: the logarithm of that factor, by where the first try stands."""

    def on(self, centres: Centres) -> Centres:
        """``[job, analogue]``: `of_the_night` where the first tries have these centres."""
        return np.take_along_axis(self.of_the_night, centres + np.int16(128), axis=1)


@dataclass(frozen=True, eq=False)
class Residuals:
    """``[job, night]``: the logarithm of each first try, carried to tonight, over its median."""

    whole: Singles
    by_workload: Singles
    groups: tuple[Indices, ...]
    """Ways to number the jobs so that those which may be slow together share a number."""

    def lasting(self, jobs: NDArray[np.intp]) -> Floats:
        """The night's part: the workload's, and a regression on the *other* jobs of each group."""
        left = (self.whole[jobs] - self.by_workload[jobs]).astype(np.float64)
        own, gaps = standardised(left), 0 * left
        totals = zip(self.groups, self._totals, strict=True)
        others = [total[group[jobs]] - own for group, total in totals]
        x = np.stack([standardised(it.round(4) + gaps) for it in others], axis=1)
        gram = x @ x.transpose(0, 2, 1) + np.eye(len(others))
        shared = (np.linalg.solve(gram, x @ own[..., None]) * x).sum(axis=1)
        runs = np.maximum((~np.isnan(left)).sum(axis=1), 1)
        explained = (shared * own).sum(axis=1) / runs
        nights = (explained * runs) ** 2 / (((shared * own) ** 2).sum(axis=1) + 1e-12)
        is_real = explained * runs > _BEYOND_CHANCE
        is_real &= (nights >= _FEWEST_SHARED_NIGHTS) | (explained > _IN_STEP**2)
        spread = (without_gaps(left) * own).sum(axis=1) / runs
        shared = (shared - without_gaps(medians(shared + gaps))[:, None]) * (spread * is_real)[
            :, None
        ]
        return np.asarray(shared + self.by_workload[jobs])

    @cached_property
    def _totals(self) -> list[Floats]:
        scores, totals = standardised(np.asarray(self.whole - self.by_workload)), []
        for group in self.groups:
            order = np.argsort(group, kind="stable")
            totals.append(
                np.add.reduceat(scores[order], np.unique(group[order], return_index=True)[1])
            )
        return totals
