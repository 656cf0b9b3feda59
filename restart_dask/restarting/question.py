"""What a restart policy is asked to achieve, and within which bounds."""

import math
from typing import Literal, get_args

from restart_dask.model.errors import InputError
from restart_dask.model.levers import MOST_RESTARTS
from restart_dask.model.options import OptionalSeconds, OptionalShare, Parsed, option_group
from restart_dask.model.units import parse_duration, parse_fraction

HIGHEST_MOMENT = 20
DEFAULT_RESTARTS = 10
DEFAULT_OVERHEAD = 0.05
"""Of the median, for measured jobs: no real restart is free."""
LEAST_GAIN = 0.01
"""Killing real jobs is not worth a smaller share of the objective."""
MARGIN = 0.05
"""A try counts on meeting its limit only if it would still do so when this much slower."""

Order = Literal["backward", "forward", "alternating"]


def _count(given: float | str) -> int | None:
    text = str(given).strip().casefold()
    if text in ("unlimited", "inf"):
        return None
    if not text.removesuffix(".0").isdecimal():
        raise InputError(f"expected a whole number or 'unlimited', but found '{given}'")
    return int(text.removesuffix(".0")[:20])


def _quantile(given: float | str) -> float:
    """``P99`` is 99%."""
    text = str(given).strip()
    return parse_fraction(f"{text[1:]}%" if text[:1] in ("p", "P") else text)


@option_group
class FreshTriesOptions:
    """Restarts.

    Parameters
    ----------
    fresh_tries
        Vouch that a new try is a fresh draw of the run time. Otherwise, until recorded retries
        show it, the answer allows for a slow try staying slow.
    """

    fresh_tries: bool = False


@option_group
class RestartQuestion(FreshTriesOptions):
    """What to optimise.

    The objective is the chance of missing a deadline, a quantile, or else a moment.

    Parameters
    ----------
    restarts
        The most restarts, or 'unlimited'. The try after the last one has no limit.
    moment
        Which moment of the completion time to minimise. Higher ones weigh slow runs more.
    overhead
        The time lost at each restart. By default 0 for a distribution, else 5% of the median.
    deadline
        Maximise the chance of ending within this time instead.
    quantile
        Minimise this quantile instead, such as 99% or P99.
    timeout
        The limit that you use today, to compare with.
    independent
        Take the tries as independent, where the order of the rows means nothing.
    order
        The order in which the optimiser visits the limits. All reach the same optimum.
    """

    restarts: Parsed[int | str | None, int | None] = Parsed(_count, DEFAULT_RESTARTS)
    moment: int = 1
    overhead: OptionalSeconds = Parsed(parse_duration)
    deadline: OptionalSeconds = Parsed(parse_duration)
    quantile: OptionalShare = Parsed(_quantile)
    timeout: OptionalSeconds = Parsed(parse_duration)
    independent: bool = False
    order: Order = "backward"

    def __post_init__(self) -> None:
        if self.restarts is not None and self.restarts not in range(MOST_RESTARTS + 1):
            raise InputError(f"--restarts: expected 0 to {MOST_RESTARTS}, or 'unlimited'")
        if self.moment not in range(1, HIGHEST_MOMENT + 1):
            raise InputError(f"--moment: expected a whole number from 1 to {HIGHEST_MOMENT}")
        if self.overhead is not None and not 0 <= self.overhead < math.inf:
            raise InputError("--overhead: expected a duration of 0 or more")
        for name, seconds in (("deadline", self.deadline), ("timeout", self.timeout)):
            if seconds is not None and not 0 < seconds < math.inf:
                raise InputError(f"--{name}: expected a duration above 0")
        if self.quantile is not None and not 0 < self.quantile < 1:
            raise InputError("--quantile: expected a share above 0% and below 100%, such as 99%")
        if self.deadline is not None and self.quantile is not None:
            raise InputError("--deadline and --quantile are two objectives: give one")
        if self.order not in get_args(Order):
            raise InputError("--order: expected backward, forward or alternating")

    @property
    def objective(self) -> Literal["moment", "deadline", "quantile"]:
        if self.deadline is not None:
            return "deadline"
        return "moment" if self.quantile is None else "quantile"

    @property
    def is_mean(self) -> bool:
        return self.objective == "moment" and self.moment == 1
