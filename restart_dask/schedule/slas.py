"""The SLAs of one night, in seconds."""

from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from restart_dask.model.batch import Batch, once_a_batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.instances import Instances
from restart_dask.model.job import Sla, SlaKind
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.queues import NEVER, UNFINISHED

ON_TIME_WITHIN = 1e-6
"""Seconds by which rounding may pass a deadline that is met."""

Owner = Literal["job", "process"]

WEIGHTS: dict[SlaKind, tuple[float, float, float]] = {
    "start_by": (1, 0, -1),
    "end_by": (0, 1, -1),
    "max_run": (-1, 1, -1),
    "min_run": (1, -1, 1),
}
"""By how much an SLA is broken, as weights of the first start, the last end and the limit."""


class SlaConstraint(NamedTuple):
    """One SLA. It bears on the first start and the last end of its `nodes`.

    A job's `max_run` and `min_run` bear on each of its instances by itself.
    """

    owner: Owner
    name: str
    kind: SlaKind
    limit: float
    nodes: Indices
    priority: int | None
    optional: Flags | None = None
    """Which of `nodes` may be skipped, if any. One of those that takes no time was."""

    @property
    def is_alarm_of_a_job(self) -> bool:
        return self.owner == "job" and self.kind in ("max_run", "min_run")

    def late_by(self, times: Times) -> Floats:
        """Seconds by which it is broken, or if negative to spare; in each lane, if any.

        It is -inf where all of its nodes were skipped.
        """
        of_start, of_end, of_limit = WEIGHTS[self.kind]
        start, end = times.start[self.nodes], times.end[self.nodes]
        if self.optional is not None:
            skipped = ((start == end).T & self.optional).T
            start, end = np.where(skipped, np.nan, start), np.where(skipped, np.nan, end)
        if self.is_alarm_of_a_job:
            late = np.fmax.reduce(of_start * start + of_end * end)
        else:
            late = of_start * np.fmin.reduce(start) + of_end * np.fmax.reduce(end)
        late = np.fmax(late + of_limit * self.limit, -np.inf)
        # Jobs that never start have run times all the same.
        never = np.fmin.reduce(start) > UNFINISHED
        return np.asarray(np.where(never, np.maximum(late, NEVER), late))

    def to_json(self) -> dict[str, str]:
        return {self.owner: self.name, "sla": self.kind}


def slas_of(
    day: BatchDay, instances: Instances, optional: Flags | None = None
) -> tuple[SlaConstraint, ...]:
    """Those of jobs and then those of processes, each in the order of the file.

    The `optional` nodes are those that take time unless they are skipped.
    """
    slas, seconds = [], cache(day.clock.seconds)
    for owner, name, sla, priority, _ in sla_owners(day.scheduled):
        nodes = instances.nodes_of(name) if owner == "job" else instances.by_process[name]
        for kind in WEIGHTS:
            if (written := getattr(sla, kind)) is None:
                continue
            limit = seconds(written) if isinstance(written, str) else written
            counted = instances.run[nodes] == 0
            if kind == "end_by":
                counted |= instances.due[nodes] < limit
            elif owner == "job" and kind != "start_by":
                counted[:] = True
            own = nodes[counted]
            may_lapse = optional[own] if optional is not None and optional[own].any() else None
            slas.append(SlaConstraint(owner, name, kind, limit, own, priority, may_lapse))
    return tuple(slas)


class SlaOwner(NamedTuple):
    """A job or process that has an SLA."""

    owner: Owner
    name: str
    sla: Sla
    priority: int | None
    jobs: list[str]


@once_a_batch
def sla_owners(batch: Batch) -> list[SlaOwner]:
    owners, members = [], dict[str | None, list[str]]()
    for name, job in batch.jobs.items():
        members.setdefault(job.process, []).append(name)
        if job.sla:
            process = batch.processes.get(job.process or "")
            priority = job.priority or (process.priority if process else None)
            owners.append(SlaOwner("job", name, job.sla, priority, [name]))
    for name, process in batch.processes.items():
        if process.sla and name in members:
            owners.append(SlaOwner("process", name, process.sla, process.priority, members[name]))
    return owners
