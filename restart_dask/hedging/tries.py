"""The tries of a call, and what is kept of them."""

import operator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Outcome = Literal["running", "success", "failed", "killed"]


@dataclass(slots=True, eq=False)
class CallTry:
    """One try of a call. Its times are on the monotonic clock."""

    start: float
    end: float = 0.0
    status: Outcome = "running"
    is_remote: bool = False
    """Whether it was sent to another worker."""
    is_late: bool = False
    """Whether it has been seen to outlast the delay."""
    after: float = 0.0
    """How long the oldest try that was then running had lasted when it started."""

    def runtime(self, now: float) -> float:
        return (now if self.status == "running" else self.end) - self.start


class TryRow(NamedTuple):
    """A try as it stood when its call returned."""

    number: int
    runtime: float
    status: str
    """One that was still running counts as killed: nobody waits for it."""


@dataclass
class CallCounts:
    """Totals for one function. Times are in seconds."""

    calls: int = 0
    backups: int = 0
    restarts: int = 0
    wins: int = 0
    """Calls that a backup or restart made clearly quicker."""
    moved: int = 0
    """Backups that were sent to another worker."""
    time_saved: float = 0.0
    extra_time: float = 0.0
    """Spent in tries whose result was not used."""

    @property
    def further(self) -> int:
        return self.backups + self.restarts

    def __add__(self, other: "CallCounts") -> "CallCounts":
        return CallCounts(*map(operator.add, vars(self).values(), vars(other).values()))

    def __sub__(self, other: "CallCounts") -> "CallCounts":
        return CallCounts(*map(operator.sub, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class FunctionRecord:
    """What one function's calls have done."""

    name: str
    delay: float | None
    """Seconds after which a call gets its second try, where that is known."""
    counts: CallCounts
    tries: list[TryRow] = field(repr=False)
    """The latest, call by call."""
