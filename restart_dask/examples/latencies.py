"""Synthetic response times of a service whose slow answers are independent of each other."""

import numpy as np

from restart_dask.model.graph import Floats


def latencies(*, count: int = 500, seed: int = 0) -> Floats:
    """Seconds: most near 0.2, and one in twelve stuck for some seconds."""
    rng = np.random.default_rng(seed)
    stuck = rng.random(count) < 1 / 12
    return rng.lognormal(np.log(np.where(stuck, 4.0, 0.2)), np.where(stuck, 0.6, 0.3)).round(3)
