"""Whether a job gets another try, when, and for how long."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from restart_dask.formats.attempts import Attempt
from restart_dask.model.units import format_duration
from restart_dask.restarting.policy import Policy

JobStatus = Literal["success", "failed", "skipped", "unknown"]
"""How a job stands when a run is over."""
LiveStatus = JobStatus | Literal["waiting", "held", "running"]

GRACE = 1.0
"""Seconds from TERM to KILL, unless the user says otherwise."""


class Rules(NamedTuple):
    """Restarts and retries are counted apart: a failure uses up no limit, nor a restart a retry."""

    restartable: bool = False
    policy: Policy = Policy()
    retries: int = 0
    grace: float = GRACE
    retry_delay: float = 0.0
    timeout: float = math.inf
    retry_timeouts: bool = True
    success_codes: tuple[int, ...] = (0,)
    opening: float = math.nan
    """Of the batch day, in seconds since the epoch. The policy's times count from it."""

    def limit_after(self, tries: Sequence[Attempt], start: float) -> float | None:
        """The time limit of the try that follows these and begins at `start`."""
        restarts = sum(attempt.status == "restarted" for attempt in tries)
        limit = min(self.policy.limit(restarts + 1, start - self.opening), self.timeout)
        return limit if self.restartable and limit < math.inf else None

    def earliest_after(self, tries: Sequence[Attempt]) -> float:
        """When the try that follows these may start, in seconds since the epoch."""
        if tries and tries[-1].is_failure:
            return (tries[-1].end or 0) + self.retry_delay
        return -math.inf

    def verdict(self, tries: Sequence[Attempt]) -> JobStatus | None:
        """How a job stands after these tries, or None if it is due another."""
        if not tries:
            return None
        if tries[-1].status == "success":
            return "success"
        if tries[-1].status == "aborted" or (
            tries[-1].status == "timeout" and not self.retry_timeouts
        ):
            return "failed"
        if tries[-1].is_failure:
            return "failed" if sum(it.is_failure for it in tries) > self.retries else None
        return None if self.restartable else "unknown"


def how_it_ended(attempt: Attempt) -> str | None:
    """Why a try was no success."""
    if attempt.status == "failed":
        code = attempt.exit_code or 0
        return f"exit status {code}" if code >= 0 else f"ended by signal {-code}"
    return {
        "success": None,
        "timeout": f"timed out after {format_duration(attempt.limit or 0)}",
        "aborted": "aborted",
        "lost": "nobody saw how it ended",
    }.get(attempt.status, "stopped with the run")
