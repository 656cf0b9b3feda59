"""One night's tries, gathered by job instance."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import History, Status
from restart_dask.model.instances import Instances

_NO_TRY = -1


@dataclass(frozen=True, eq=False)
class Recorded:
    """For each node. Times are seconds since the day opens, or NaN."""

    start: Floats
    """Of the first try."""
    done: Floats
    """The end of the first try that succeeded."""
    last_start: Floats
    end: Floats
    """Of the last try, as are `status` and `retries_left`."""
    status: NDArray[np.int8]
    retries_left: Indices
    worked: Floats
    """The sum of the tries' run times."""
    kills: Indices
    failures: Indices

    @classmethod
    def of(
        cls, tries: History, instances: Instances, opening: float, now: float = math.inf
    ) -> "Recorded":
        """From the tries of one night, as they stood at `now`."""
        nodes, size = nodes_of_tries(tries, instances), len(instances.graph)
        start, end, status = tries.start - opening, tries.end - opening, tries.status
        seen = nodes >= 0
        if now < math.inf:
            seen &= start <= now
            status = np.where(end <= now, status, np.int8(Status.RUNNING))
        end = np.where(status == Status.RUNNING, np.nan, end)
        rows = np.flatnonzero(seen)
        rows = rows[np.lexsort((start[rows], nodes[rows]))]
        nodes = nodes[rows]
        recorded, at, count = np.unique(nodes, return_index=True, return_counts=True)
        first, last = rows[at], rows[at + count - 1]

        def by_node(values: NDArray[Any], missing: float) -> NDArray[Any]:
            column = np.full(size, missing, values.dtype)
            column[recorded] = values
            return column

        done, succeeded = np.full(size, np.nan), status[rows] == Status.SUCCESS
        np.fmin.at(done, nodes[succeeded], end[rows[succeeded]])
        kills, failures = (
            np.bincount(nodes[status[rows] == it], minlength=size).astype(np.int32)
            for it in (Status.KILLED, Status.FAILED)
        )
        # A report may show only the last try. Its number tells how many failed before.
        failures[recorded] += np.maximum(tries.number[last] - count, 0)
        return cls(
            by_node(start[first], np.nan),
            done,
            by_node(start[last], np.nan),
            by_node(end[last], np.nan),
            by_node(status[last], _NO_TRY),
            by_node(tries.retries_left[last], -1),
            np.asarray(np.bincount(nodes, tries.runtime[rows], size), np.float64),
            kills,
            failures,
        )

    @cached_property
    def ran(self) -> Flags:
        return np.asarray((self.status != _NO_TRY) & ~self.skipped)

    @cached_property
    def skipped(self) -> Flags:
        return np.asarray(self.status == Status.SKIPPED)

    @cached_property
    def failed(self) -> Flags:
        """Whether the last try failed or was killed."""
        return np.asarray((self.status == Status.FAILED) | (self.status == Status.KILLED))

    @cached_property
    def released(self) -> Floats:
        """When its successors could start: at its first success, or else at its last end."""
        return np.fmin(self.done, self.end)

    @cached_property
    def length(self) -> Floats:
        """From `start` to `released`, or where those are unknown the sum of the tries."""
        lasted = self.released - self.start
        return np.where(self.ran, np.where(np.isnan(lasted), self.worked, lasted), np.nan)


def nodes_of_tries(tries: History, instances: Instances) -> Indices:
    """The node of each try, or -1: the instance that it names, or the last if there are fewer."""
    place = {name: at for at, name in enumerate(instances.jobs)}
    job = np.array([place.get(name, -1) for name in tries.job_names], np.int32)[tries.job]
    first, nodes = instances.by_job
    at = np.clip(first[job] + tries.instance - 1, first[job], first[job + 1] - 1)
    return np.append(nodes, np.int32(-1))[np.where(job < 0, -1, at)]
