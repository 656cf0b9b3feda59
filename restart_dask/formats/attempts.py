"""One try of a job, as a supervisor sees it and as the journal keeps it."""

from typing import Literal, NamedTuple

TryStatus = Literal[
    "running",
    "stuck",  # It was sent KILL and is still there.
    "success",
    "failed",
    "timeout",  # Killed at the job's `timeout`, which is a failure.
    "restarted",  # Killed at its policy's limit.
    "stopped",  # Restartable, and killed because the run stopped or lost touch with it.
    "aborted",  # Killed by the operator.
    "lost",  # Nobody saw how it ended.
]


class Attempt(NamedTuple):
    """A try. Its times are seconds since the epoch."""

    number: int
    status: TryStatus
    start: float
    end: float | None = None
    """When its command exited, or when it was told to stop."""
    exit_code: int | None = None
    """Negative where a signal ended it."""
    limit: float | None = None

    def since(self, opening: float) -> "Attempt":
        """With its times counted from `opening`."""
        return self._replace(start=self.start - opening, end=self.end and self.end - opening)

    @property
    def is_live(self) -> bool:
        return self.status in ("running", "stuck")

    @property
    def is_failure(self) -> bool:
        """Whether it uses up a retry."""
        return self.status in ("failed", "timeout")
