"""What an observer of a run is told. Of tries and outcomes it hears once they are journalled."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from restart_dask.formats.attempts import Attempt
from restart_dask.model.batch_day import BatchDay
from restart_dask.runner.plan import RunPlan
from restart_dask.runner.rules import JobStatus

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Began:
    """Always first. A resumed run then repeats what is known, as records that are not `fresh`."""

    day: BatchDay
    plan: RunPlan
    client: "Client"
    state: Path


@dataclass(frozen=True)
class Waiting:
    """A job waits, or waits for another reason than before. A rerun makes a settled job wait."""

    job: str
    status: Literal["waiting", "held"]
    reason: str


@dataclass(frozen=True)
class Tried:
    """A try has started or ended. A short one may be seen only once it has ended."""

    job: str
    attempt: Attempt
    fresh: bool = True
    log: Path | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Settled:
    """A job's outcome. A run that stops early settles the rest, as records that are not `fresh`."""

    job: str
    status: JobStatus
    fresh: bool = True
    reason: str | None = field(default=None, compare=False)
    at: float | None = field(default=None, compare=False)
    """When it got the outcome, in seconds since the epoch. None if `--resume` may change it."""

    @property
    def is_done(self) -> bool:
        """Whether its successors may go on: it succeeded, or was skipped on purpose."""
        return self.at is not None and self.status in ("success", "skipped")


@dataclass(frozen=True)
class Workers:
    """The number of workers that answer has changed."""

    in_reach: int
    lost: str | None = None
    """The machine of the worker that no longer does."""


@dataclass(frozen=True)
class Notice:
    """Something that the operator should read now."""

    text: str


@dataclass(frozen=True)
class Ended:
    """Always last. The client is still open, and an observer may take a moment over this one."""

    stopped: str | None = None
    """Why the run ended before the batch did."""
    interrupted: bool = False


Event = Began | Waiting | Tried | Settled | Workers | Notice | Ended
Observer = Callable[[Event], None]
"""Called by the thread that renews the leases, so it must return at once."""
