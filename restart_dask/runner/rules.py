"""Whether a job gets another try, and for how long."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from restart_dask.formats.attempts import Attempt
from restart_dask.restarting.policy import Policy

JobStatus = Literal["success", "failed", "skipped", "unknown"]

GRACE = 1.0
"""Seconds from TERM to KILL, unless the user says otherwise."""


class Rules(NamedTuple):
    """Restarts and retries are counted apart: a failure uses up no limit, nor a restart a retry."""

    restartable: bool = False
    policy: Policy = Policy()
    retries: int = 0
    grace: float = GRACE

    def limit_after(self, tries: Sequence[Attempt]) -> float | None:
        """The time limit of the try that follows these."""
        restarts = sum(attempt.status == "restarted" for attempt in tries)
        limit = self.policy.limit(restarts + 1)
        return limit if self.restartable and limit < math.inf else None

    def verdict(self, tries: Sequence[Attempt]) -> JobStatus | None:
        """How a job stands after these tries, or None if it is due another."""
        if not tries:
            return None
        match tries[-1].status:
            case "success":
                return "success"
            case "aborted":
                return "failed"
            case "failed":
                failures = sum(attempt.status == "failed" for attempt in tries)
                return "failed" if failures > self.retries else None
        return None if self.restartable else "unknown"
