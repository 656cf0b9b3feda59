"""Which run times and waits are slow together: a smoothed empirical copula.

Each simulated night takes after some past night, its *analogue*: a job's normal score is centred
near where the job stood on that night, with fresh noise added. So whatever went together on real
nights goes together here, with no factor or group to be guessed, and no two nights are the same.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Floats
from restart_dask.runtimes.ranks import Singles, score_of

ANALOGUES = 512
"""Simulated night n takes after analogue n modulo this."""

STEPS_A_UNIT = 32
"""Centres are stored in whole steps, a byte each."""

EVENLY = (np.arange(ANALOGUES) * 317 % ANALOGUES + 0.5) / ANALOGUES
"""Shares in (0, 1), in an order in which any run is spread evenly: 317 / 512 is near golden."""

KEPT = 0.99
"""How much of its own score on the analogue a job keeps."""
_BLEND = 0.3
"""How much of a second night is in each analogue, so that jobs meet in new combinations."""
_WIDENING = 0.2
"""For the error in all that was fitted. It falls with the square root of the nights remembered."""

Centres = NDArray[np.int8]


class Variation(NamedTuple):
    """Rows are those of `RuntimeModel`: first the run times, and then the lags or arrivals."""

    tables: Singles
    """``[row, knot]``, in seconds."""
    centres: Centres
    """``[row, analogue]``."""
    noise: Singles
    """For each row, the standard deviation of the fresh part of its score."""
    longest: Floats
    """The score past which each row's table goes beyond all that was seen."""


class Analogues(NamedTuple):
    """Each is a past night with a little of another, which keeps all covariances as they were."""

    main: NDArray[np.intp]
    other: NDArray[np.intp]
    blend: Singles
    unseen: Singles
    """A score common to all jobs, for when too few nights have shown what they share."""
    widening: float

    @classmethod
    def of(cls, weights: Floats) -> "Analogues":
        nights, rng = 1 / (weights**2).sum(), np.random.RandomState(0)
        main = np.minimum(np.searchsorted(np.cumsum(weights), EVENLY), len(weights) - 1)
        blend = rng.choice((-_BLEND, _BLEND), ANALOGUES) * nights / (nights + 10)
        unseen = score_of(rng.permutation(EVENLY)) / nights
        singles = blend.astype(np.float32), unseen.astype(np.float32)
        return cls(main, rng.permutation(main), *singles, float(1 + _WIDENING / np.sqrt(nights)))

    def centres(self, scores: Singles, present: Floats) -> tuple[Centres, Singles]:
        """The centres and the noise, from each row's scores and the weight of its nights."""
        centres = scores.take(self.main, 1) + self.blend * scores.take(self.other, 1) + self.unseen
        centres -= centres.mean(axis=1, keepdims=True)
        kept = (KEPT * np.sqrt(np.minimum(present, 1))).astype(np.float32)
        centres *= (self.widening * kept / (centres.std(axis=1) + 1e-6))[:, None]
        return in_steps(centres), np.sqrt(1 - kept**2)


def in_steps(values: NDArray[np.floating]) -> Centres:
    steps = values * STEPS_A_UNIT
    return np.asarray(np.rint(steps, out=steps).clip(-127, 127, out=steps), np.int8, order="C")
