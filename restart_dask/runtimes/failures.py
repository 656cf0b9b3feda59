"""How often each job's tries fail, what a failure costs, and whether anyone makes it good."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.batch import Batch
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.history import Status

if TYPE_CHECKING:
    from restart_dask.runtimes.model import RuntimeModel


class Failures(NamedTuple):
    """Rows are those of `RuntimeModel`."""

    first: Floats
    """The chance that a try fails, as `again` is for a try that follows a failure."""
    again: Floats
    share: Floats
    """How much of its run time a failing try takes."""
    pause: Floats
    """Seconds from a failure to the next try."""
    abandoned: Floats
    """The chance that a failure with no retry left is not put right that night."""


def failures_of(past: "RuntimeModel") -> Failures:
    tries, jobs = past.profiles.tries, len(past.profiles.names)
    failed, ended = tries.status == Status.FAILED, tries.status != Status.RUNNING
    goes_on = np.append((np.diff(tries.job) == 0) & (tries.date[1:] == tries.date[:-1]), False)
    follows_failure = np.roll(failed & goes_on, 1)

    def mean(values: Floats | Flags, among: Flags, prior: Floats | float, runs: float) -> Floats:
        """For each job, with a `prior` that counts as so many `runs`."""
        among = among & np.isfinite(values)
        total = np.bincount(tries.job[among], values[among], jobs) + runs * prior
        return np.asarray(total / (np.bincount(tries.job[among], minlength=jobs) + runs))

    first = mean(failed, ended & ~follows_failure, 0, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = tries.runtime / past.profiles.expected
    pause = np.maximum(np.roll(tries.start, -1) - tries.end, 0)
    retries = np.array([past.batch.jobs[name].retries for name in tries.job_names], np.int64)
    last_failures = np.flatnonzero(failed & ~goes_on)
    left = np.zeros(len(tries), np.bool_)
    left[last_failures] = _held_up_the_batch(past, last_failures)
    return Failures(
        first,
        mean(failed, ended & follows_failure, first, 2),
        mean(share, failed, 0.5, 1e-9),
        mean(pause, failed & goes_on, 0, 1e-9),
        mean(left, failed & (~goes_on | (tries.number > retries[tries.job])), 1, 1e-9),
    )


def _held_up_the_batch(past: "RuntimeModel", rows: NDArray[np.intp]) -> list[bool]:
    """For tries that failed last: false where the jobs that need them ran all the same."""
    tries, record = past.profiles.tries, past.record
    nights = np.minimum(np.searchsorted(record.dates, tries.date[rows]), len(record.dates) - 1)
    needers = (
        past.profiles.index(_needing(past.batch, tries.job_names[job])) for job in tries.job[rows]
    )
    return [
        bool(np.isnan(record.length[jobs[jobs >= 0], night]).all())
        for jobs, night in zip(needers, nights, strict=True)
    ]


def _needing(batch: Batch, name: str) -> list[str]:
    graph = batch.graph
    return [graph.names[node] for node in graph.successors.of(graph.node[name])]
