"""The SLAs of one night, in seconds."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Floats, Indices
from restart_dask.model.job import Sla, SlaKind
from restart_dask.schedule.kernel import Times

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
    """One SLA. It bears on the first start and the last end of its `nodes`."""

    owner: Owner
    name: str
    kind: SlaKind
    limit: float
    nodes: Indices
    priority: int | None

    def late_by(self, times: Times) -> Floats:
        """Seconds by which it is broken, or if negative to spare; in each lane, if any."""
        of_start, of_end, of_limit = WEIGHTS[self.kind]
        start, end = times.start[self.nodes].min(axis=0), times.end[self.nodes].max(axis=0)
        return np.asarray(of_start * start + of_end * end + of_limit * self.limit)

    def to_json(self) -> dict[str, str]:
        return {self.owner: self.name, "sla": self.kind}


def promises_of(night: BatchDay) -> tuple[SlaConstraint, ...]:
    """Those of jobs and then those of processes, each in the order of the file."""
    return tuple(
        SlaConstraint(
            owner,
            name,
            kind,
            night.day.seconds(limit) if isinstance(limit, str) else limit,
            np.array(nodes, np.int32),
            priority,
        )
        for owner, name, sla, nodes, priority in _owners(night)
        for kind in get_args(SlaKind)
        if (limit := getattr(sla, kind)) is not None
    )


def _owners(night: BatchDay) -> Iterator[tuple[Owner, str, Sla, list[int], int | None]]:
    batch = night.scheduled
    members: dict[str | None, list[int]] = {}
    for (name, job), node in zip(batch.jobs.items(), batch.graph.job_nodes.tolist(), strict=True):
        members.setdefault(job.process, []).append(node)
        if job.sla:
            own = batch.processes.get(job.process or "")
            yield "job", name, job.sla, [node], job.priority or (own.priority if own else None)
    for name, process in batch.processes.items():
        if process.sla and name in members:
            yield "process", name, process.sla, members[name], process.priority
