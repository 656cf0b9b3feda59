"""What a restart policy is asked to achieve, and within which bounds."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from restart_dask.model.errors import InputError
from restart_dask.model.levers import MOST_RESTARTS

HIGHEST_MOMENT = 20
DEFAULT_RESTARTS = 10
DEFAULT_OVERHEAD = 0.05
"""Of the median, for measured jobs: no real restart is free."""
MARGIN = 0.05
"""A try counts on meeting its limit only if it would still do so when this much slower."""

Order = Literal["backward", "forward", "alternating"]


@dataclass(frozen=True, kw_only=True)
class Question:
    """The objective is the chance of missing a deadline, a quantile, or else a moment."""

    restarts: int | None = DEFAULT_RESTARTS
    """The most restarts, or None for as many as it takes."""
    moment: int = 1
    overhead: float | None = None
    """Seconds lost at each restart. By default 0 for a distribution, else 5% of the median."""
    deadline: float | None = None
    quantile: float | None = None
    timeout: float | None = None
    """A limit in use today, to compare the advice with."""
    order: Order = "backward"
    """In which order Algorithm 1 visits the limits. All reach the same optimum."""
    independent: bool = False
    """Whether to take the tries as independent, whatever the order of the sample suggests."""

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
