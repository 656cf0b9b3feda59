"""What an observer of a run is told. Of tries and outcomes it hears once they are journalled."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from restart_dask.formats.attempts import Attempt
from restart_dask.model.batch_day import BatchDay
from restart_dask.runner.plan import Plan
from restart_dask.runner.rules import JobStatus

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Began:
    """Always first. A resumed run then repeats what is known, as records that are not `fresh`."""

    night: BatchDay
    plan: Plan
    client: "Client"
    state: Path


@dataclass(frozen=True)
class Tried:
    """A try has started or ended. A short one may be seen only once it has ended."""

    job: str
    attempt: Attempt
    fresh: bool = True


@dataclass(frozen=True)
class Settled:
    job: str
    status: JobStatus
    fresh: bool = True


@dataclass(frozen=True)
class Notice:
    """Something that the operator should read now."""

    text: str


@dataclass(frozen=True)
class Ended:
    """Always last. The client is still open, and an observer may take a moment over this one."""


Event = Began | Tried | Settled | Notice | Ended
Observer = Callable[[Event], None]
"""Called by the thread that renews the leases, so it must return at once."""
