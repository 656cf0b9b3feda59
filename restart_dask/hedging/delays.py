"""How long a call runs before it gets another try.

The delay is τ∞ of van Moorsel and Wolter on the Kaplan–Meier estimate of recent tries, or as soon
after it as the budget allows. Where that shows no clear gain, the delay lies beyond nearly all
tries, so that it costs little and still catches a hang that has not been seen yet.
"""

from typing import NamedTuple

import numpy as np

from restart_dask.restarting.kaplan_meier import FEWEST_WITHIN_LIMIT, EventTable, Flags, Floats

SHORTEST_DELAY = 0.005
"""Seconds: Python's switch interval. A call can be this late just from waiting for its turn."""
SHORTEST_LIMIT = 0.1
"""Seconds. A few times what it takes to stop a process and start the next."""
UNSEEN_TAIL = 2.0
"""A try that was cut off is taken to have needed this many times as long."""
PLANNED_SHARE = 0.9
"""Of the budget. The rest absorbs runs of bad luck."""
_LEAST_GAIN = 1.15
"""In the mean time, beyond sampling error, for which τ∞ is used."""
_ERRORS = 1.5
_PLANNED_BACKUPS = 5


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
    outlasts_all = censored & (runtime == runtime.max())
    table = EventTable.of(np.where(outlasts_all, UNSEEN_TAIL * runtime, runtime), censored)
    estimate, seen = table.estimate(), table.completed > 0
    times, completions = table.times[seen], table.completed[seen].cumsum()
    late = estimate.survival(times)

    # With further tries at d, 2d, ..., the kth is needed if none of the k before it has completed.
    ages = times[:, None] * (
        np.ones(_PLANNED_BACKUPS) if kills else 1 + np.arange(_PLANNED_BACKUPS)
    )
    load = estimate.survival(ages).cumprod(axis=1).sum(axis=1)
    served = np.minimum(PLANNED_SHARE * budget / np.maximum(load, 1e-9), 1)

    # The mean when every try has the limit d, which τ∞ minimises, raised by its sampling error.
    mean = (estimate.partial(times)[:, 1] + times * late) / (1 - late)
    gain = estimate.moments[1] - mean * (_LEAST_GAIN + _ERRORS / np.sqrt(completions))
    worth = served * gain * (completions >= FEWEST_WITHIN_LIMIT)

    if worth.max() > 0:
        first = times[worth.argmax()]
    else:
        p90 = times[min((late > 0.1).sum(), len(times) - 1)]
        first = p90 * (2 + 2 / completions[-1])
    first = max(float(first), SHORTEST_LIMIT if kills else SHORTEST_DELAY)
    return Delay(first, float(estimate.survival(np.array(first))), float(times[-1]))
