"""How far a night has got: the state of each job instance, from tonight's tries."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Flags, Floats, Graph, Indices
from restart_dask.model.history import Status
from restart_dask.model.instances import Instances
from restart_dask.model.job import Job
from restart_dask.schedule.recorded import Recorded

RETRY_OVERDUE = 3600.0
"""Seconds past its delay after which a retry that has not started is taken never to come."""


class Pending(NamedTuple):
    """The tries that are running, the inputs that are awaited, and the lags of ready jobs."""

    nodes: Indices
    source: Indices
    """Each one's job, as a place in the arrays of `Medians`."""
    is_wait: Flags
    """Whether it is a lag or an arrival, and no run time."""
    began: Floats
    """When the try started or the job became ready; inf if it has not."""
    since: Floats
    """The time from which its distribution counts."""
    until: Floats
    """The time that it is known to outlast, or -inf."""
    usual: Floats
    """How long after `since` it was expected to be over."""
    rare: Floats
    """The same on one night in a thousand."""


@dataclass(frozen=True, eq=False)
class Progress:
    """The state of each node at `now`. Before the night, `now` is -inf and nothing has begun."""

    now: float
    start: Floats
    """Of the first try, or NaN."""
    end: Floats
    """Of the try that succeeded, or NaN."""
    try_start: Floats
    """Of the try that is running, or of the next one for a job that is between tries."""
    kills: Indices
    """By its restart policy."""
    failures: Indices
    """Tries that failed or were killed by anything else. They use up its `retries`."""
    given_up: Flags
    """Failed or killed, and no retry is coming. The typical night reruns it at once."""
    held: Flags
    """On hold, and not begun. The typical night releases it at once."""
    skipped: Flags
    """Passed over by the scheduler, and so ended."""
    pending: Pending | None = None
    """Known once run times are: see `pending.from_now`."""

    @classmethod
    def of(
        cls, day: BatchDay, instances: Instances, recorded: Recorded, tolerated: Flags
    ) -> "Progress":
        """`recorded` holds the tries up to `as_of`, or all those of a replayed night.

        A job whose failure is `tolerated` has ended once it has failed for good.
        """
        by_node = partial(instances.by_node, day.scheduled)
        held = (by_node("hold") > 0) & ~recorded.ran & ~recorded.skipped
        if (now := day.as_of) is None:
            never, none = np.full(len(held), np.nan), np.zeros(len(held), np.int32)
            lost = (
                recorded.ran & (recorded.status != Status.SUCCESS) & ~(recorded.failed & tolerated)
            )
            return cls(-math.inf, never, never, never, none, none, lost, held, recorded.skipped)

        kills = np.minimum(recorded.kills, by_node(_restarts)).astype(np.int32)
        failures = recorded.failures + recorded.kills - kills
        left = recorded.retries_left
        none_left = np.where(left < 0, failures > by_node("retries"), left == 0)
        none_left |= (recorded.status == Status.KILLED) & (by_node(_ends_when_killed) > 0)
        retry_due = recorded.end + by_node("retry_delay")
        given_up = recorded.failed & (none_left | (now > retry_due + RETRY_OVERDUE))
        next_try = np.where(given_up, now, np.fmax(retry_due, now))
        # An input has been awaited since its start time, though no record may say so yet.
        waits = (by_node(_waits_by_the_clock) > 0) & (instances.run == 0)
        since = np.where(waits & (instances.not_before <= now), instances.not_before, np.nan)
        start = np.where(np.isnan(recorded.start), since, recorded.start)
        return cls(
            now,
            start,
            np.where(recorded.failed & ~(given_up & tolerated), np.nan, recorded.end),
            np.where(recorded.failed, next_try, np.fmax(recorded.last_start, start)),
            kills,
            failures,
            given_up & ~tolerated,
            held,
            recorded.skipped,
        )

    @property
    def begun(self) -> Flags:
        return ~np.isnan(self.start)

    @property
    def ended(self) -> Flags:
        return ~np.isnan(self.end)

    @property
    def running(self) -> Flags:
        """Begun and not ended, which includes the jobs between tries and those `given_up`."""
        return self.begun & ~self.ended

    def overtaken(self, graph: Graph) -> Flags:
        """Nodes that must be over, recorded or not, since a job that needs them has begun."""
        first, before = (it.tolist() for it in graph.predecessors)
        over, is_race = self.begun.tolist(), graph.waits_for_first.tolist()
        for node in range(len(graph) - 1, -1, -1) if any(over) else ():
            if over[node] and not is_race[node]:
                for edge in range(first[node], first[node + 1]):
                    over[before[edge]] = True
        return np.array(over, np.bool_) & ~self.begun


def _restarts(job: Job) -> float:
    """How many kills its policy may make."""
    return math.inf if job.restart_after == "auto" else len(job.restart_after)


def _ends_when_killed(job: Job) -> bool:
    return not (job.retry_timeouts or job.restart_after)


def _waits_by_the_clock(job: Job) -> bool:
    return job.external and not (job.after or job.hold or job.branch)
