"""When to kill a try and start another: the object that optimiser, simulator and runner share."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple


class SparedWindow(NamedTuple):
    """When a try has no limit tonight, because killing it would lower the chance of an SLA."""

    number: int
    """Of the try, counted from 1."""
    earliest: float
    """Its start, in seconds since the batch day opens, as is `latest`."""
    latest: float


@dataclass(frozen=True, slots=True)
class Policy:
    """A time limit for each try but the last. With no limits it is false: do not restart.

    Parameters
    ----------
    limits
        Seconds from each try's own start. A try that ends exactly at its limit has finished.
    overhead
        Seconds lost between a kill and the next start. It is a cost, not a pause to make.
    endless
        Whether the last limit repeats for ever. Never so for a job of a batch.
    fresh
        The chance that a run's further tries are fresh draws. Otherwise slow stays slow.
    spared
        When a try has no limit tonight, for the sake of an SLA.

    Examples
    --------
    >>> policy = Policy((10.0, 20.0), overhead=1.0)
    >>> policy.limit(1), policy.limit(3), policy.completion([50, 15])
    (10.0, inf, 26.0)
    """

    limits: tuple[float, ...] = ()
    overhead: float = 0.0
    endless: bool = False
    fresh: float = 1.0
    spared: tuple[SparedWindow, ...] = ()

    def __post_init__(self) -> None:
        if not all(0 < limit < math.inf for limit in self.limits):
            raise ValueError(f"limits must be finite and above 0, but are {self.limits}")
        if not 0 <= self.overhead < math.inf:
            raise ValueError(f"the overhead must be finite and not negative: {self.overhead}")
        if self.endless and not self.limits:
            raise ValueError("an endless policy needs a limit to repeat")

    def __bool__(self) -> bool:
        return bool(self.limits)

    def limit(self, number: int, start: float = math.nan) -> float:
        """The limit of a try.

        Parameters
        ----------
        number
            Which try, counted from 1.
        start
            When it starts, in seconds since the batch day opens, if that is known.

        Returns
        -------
        float
            Seconds, infinite once the restarts are used up or where the try is `spared`.
        """
        if any(it.number == number and it.earliest <= start <= it.latest for it in self.spared):
            return math.inf
        if number <= len(self.limits):
            return self.limits[number - 1]
        return self.limits[-1] if self.endless else math.inf

    def lifted_by(self, runtimes: Sequence[float]) -> bool:
        """Whether a run ends the job's automatic limits for tonight.

        Parameters
        ----------
        runtimes
            How long each of its tries ran.

        Returns
        -------
        bool
            True if every limit was used and the last try was slow too.
        """
        return 0 < len(self.limits) < len(runtimes) and runtimes[-1] > self.limits[-1]

    @property
    def starts(self) -> tuple[float, ...]:
        """When each try starts if all before it are killed: one more than there are limits."""
        return tuple(accumulate((limit + self.overhead for limit in self.limits), initial=0.0))

    def completion(self, runtimes: Iterable[float]) -> float:
        """When a job ends under this policy.

        Parameters
        ----------
        runtimes
            How long each try would take if left alone.

        Returns
        -------
        float
            Seconds from the first start.
        """
        elapsed = 0.0
        for number, runtime in enumerate(runtimes, start=1):
            if runtime <= self.limit(number):
                return elapsed + runtime
            elapsed += self.limit(number) + self.overhead
        raise ValueError("every one of these tries is killed")

    def scaled(self, factor: float) -> "Policy":
        """The same policy for a job of another length.

        Parameters
        ----------
        factor
            How many times as long the job takes.

        Returns
        -------
        Policy
        """
        if not factor:
            return Policy()
        limits = tuple(limit * factor for limit in self.limits)
        return replace(self, limits=limits, overhead=self.overhead * factor)
