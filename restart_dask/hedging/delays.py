"""How long a call runs before it gets another try.

The delay minimises the mean time of a call on the Kaplan–Meier estimate of recent tries, within
the budget. For restarts that is τ∞ of van Moorsel and Wolter. A backup leaves the try before it
running, so it pays somewhat sooner, but adds load, which is given a price. Where no delay shows a
gain, it lies beyond nearly all tries: that costs little, and catches a hang that is yet to be seen.
"""

from typing import NamedTuple

import numpy as np

from restart_dask.restarting.kaplan_meier import (
    FEWEST_WITHIN_LIMIT,
    EventTable,
    Flags,
    Floats,
    StepDistribution,
)

SHORTEST_DELAY = 0.005
"""Seconds: Python's switch interval. A call can be this late just from waiting for its turn."""
SHORTEST_LIMIT = 0.1
"""Seconds. A few times what it takes to stop a process and start the next."""
UNSEEN_TAIL = 2.0
"""A try that was cut off is taken to have needed this many times as long."""
PLANNED_SHARE = 0.9
"""Of the budget. The rest absorbs runs of bad luck."""
BACKUP_PRICE = 0.25
"""Medians that a backup must be expected to save. On a light tail none does."""
RESTART_MARGIN, RESTART_ERRORS = 0.15, 1.5
"""The gain that a limit must show, and the standard errors on top: a wrong kill loses work."""

_RANKS = 1 - np.geomspace(0.9, 0.002, 40)
"""The quantiles of the completed tries at which a delay is tried."""
_FURTHER_TRIES = np.arange(1, 5)
_POINTS = 48
"""At which a survival function is integrated."""


class Delay(NamedTuple):
    """When a call gets its further tries."""

    first: float
    """Seconds from the first try to the second."""
    late: float
    """The share of tries that outlast `first`."""
    longest: float
    """The longest time in which a try has completed."""

    def after(self, tries: int) -> float:
        """Seconds from the start of the last of so many tries to the next.

        The gaps double from the fourth try on, since that call is probably slow by nature.

        >>> [Delay(2.0, 0.1, 9.0).after(tries) for tries in range(1, 6)]
        [2.0, 2.0, 2.0, 4.0, 8.0]
        """
        return self.first * 2.0 ** max(tries - 3, 0)


def fit(runtime: Floats, censored: Flags, budget: float, *, kills: bool = False) -> Delay:
    """The delay for tries like these, of which at least one has completed.

    >>> runtime = np.array([1.0] * 95 + [30.0] * 5)
    >>> fit(runtime, runtime > 10, budget=0.1).first
    1.0
    """
    runtime = np.maximum(runtime, 1e-9)
    outlasts_all = censored & (runtime == runtime.max())
    table = EventTable.of(np.where(outlasts_all, UNSEEN_TAIL * runtime, runtime), censored)
    estimate, completed = table.estimate(), np.sort(runtime[~censored])
    ranks = np.unique(np.ceil(_RANKS * len(completed)).astype(int))
    delays = completed[ranks - 1]

    def quantile(share: float) -> float:
        return float(delays[min((estimate.survival(delays) > 1 - share).sum(), len(delays) - 1)])

    if kills:
        gain, load = _of_restarts(estimate, delays, ranks)
    else:
        gain, load = _of_backups(estimate, delays)
        gain -= BACKUP_PRICE * quantile(0.5) * load
    # Where the budget does not reach, only some of the calls that are due get their try.
    served = np.minimum(PLANNED_SHARE * budget / np.maximum(load, 1e-9), 1)
    worth = served * gain * (ranks >= FEWEST_WITHIN_LIMIT)

    beyond_most = quantile(0.9) * (2 + 2 / len(completed))
    best = float(delays[worth.argmax()]) if worth.max() > 0 else beyond_most
    first = max(best, SHORTEST_LIMIT if kills else SHORTEST_DELAY)
    return Delay(first, float(estimate.survival(np.array(first))), float(completed[-1]))


def _of_restarts(
    estimate: StepDistribution, limits: Floats, completions: Floats
) -> tuple[Floats, Floats]:
    """For each limit, the time that a call surely saves, and its number of restarts."""
    late = estimate.survival(limits)
    mean = (estimate.partial(limits)[:, 1] + limits * late) / (1 - late)
    margin = RESTART_MARGIN + RESTART_ERRORS / np.sqrt(completions)
    return estimate.moments[1] - mean * (1 + margin), late / (1 - late)


def _of_backups(estimate: StepDistribution, delays: Floats) -> tuple[Floats, Floats]:
    """For each delay d, the time that a call saves with backups at d, 2d, ..., and their number.

    A call is still running for as long as all its tries are.
    """
    starts = delays[:, None] * _FURTHER_TRIES
    edges = np.geomspace(delays, estimate.times[-1], _POINTS + 1, axis=1)
    times = (edges[:, 1:] + edges[:, :-1]) / 2
    backups_running = estimate.survival(times[..., None] - starts[:, None]).prod(axis=-1)
    saved = (estimate.survival(times) * (1 - backups_running) * np.diff(edges)).sum(axis=1)
    return saved, estimate.survival(starts).cumprod(axis=1).sum(axis=1)
