"""One night of a batch as arrays over the nodes of its graph."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from restart_dask.model.clock import Day
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.graph import Floats, Graph, Indices
from restart_dask.model.job import Sla, SlaKind
from restart_dask.model.night import Night
from restart_dask.timeline.kernel import start_times

ON_TIME_WITHIN = 1e-6
"""Seconds by which rounding may pass a deadline that is met."""


class Promise(NamedTuple):
    """One SLA, in seconds. It bears on the first start and the last end of its `nodes`."""

    owner: Literal["job", "process"]
    name: str
    kind: SlaKind
    limit: float
    nodes: Indices
    priority: int | None


class Times(NamedTuple):
    """When each node starts and ends."""

    start: Floats
    end: Floats


@dataclass(frozen=True, eq=False)
class Timeline:
    """The typical night. Gates take no time."""

    day: Day
    graph: Graph
    release: Floats
    """Not before: a job's `start`, else the opening for a root and -inf for any other node."""
    lag: Floats
    """From being ready and released to starting."""
    runtime: Floats
    promises: tuple[Promise, ...]

    @classmethod
    def of(cls, night: Night) -> "Timeline":
        batch, graph = night.scheduled, night.scheduled.graph
        release = np.where(np.diff(graph.predecessors.first) == 0, 0.0, -np.inf)
        for name, job in batch.jobs.items():
            if job.start is not None:
                release[graph.node[name]] = night.day.seconds(job.start)
        runtime = np.zeros(len(graph))
        runtime[graph.job_nodes] = _known_runtimes(night)
        return cls(night.day, graph, release, np.zeros(len(graph)), runtime, _promises(night))

    def times(self) -> Times:
        lanes = (column.reshape(-1, 1) for column in (self.release, self.lag, self.runtime))
        start = start_times(self.graph.predecessors, self.graph.waits_for_first, *lanes)[:, 0]
        return Times(start, start + self.runtime)


def _known_runtimes(night: Night) -> list[float]:
    runtimes, unknown = [], []
    for name, job in night.scheduled.jobs.items():
        given = (job.set_runtime, job.runtime, night.default_runtime)
        runtime = next((value for value in given if isinstance(value, float)), None)
        if runtime is None:
            unknown.append(name)
        else:
            runtimes.append(runtime * job.scale)
    if unknown:
        raise InputError(
            f"no run time is known for {some_of(unknown)}: "
            "set `runtime`, or pass --history or --default-runtime",
            keys=("jobs", unknown[0]),
        )
    return runtimes


def _promises(night: Night) -> tuple[Promise, ...]:
    batch = night.scheduled
    members: dict[str | None, list[str]] = {}
    for name, job in batch.jobs.items():
        members.setdefault(job.process, []).append(name)
    promises = []
    for name, job in batch.jobs.items():
        if job.sla:
            process = batch.processes.get(job.process or "")
            priority = job.priority or (process.priority if process else None)
            promises += _promises_of(night, "job", name, job.sla, [name], priority)
    for name, process in batch.processes.items():
        if process.sla and name in members:
            promises += _promises_of(
                night, "process", name, process.sla, members[name], process.priority
            )
    return tuple(promises)


def _promises_of(
    night: Night,
    owner: Literal["job", "process"],
    name: str,
    sla: Sla,
    jobs: list[str],
    priority: int | None,
) -> list[Promise]:
    nodes = np.array([night.scheduled.graph.node[job] for job in jobs], np.int32)
    limits = {
        kind: limit for kind in get_args(SlaKind) if (limit := getattr(sla, kind)) is not None
    }
    return [
        Promise(
            owner,
            name,
            kind,
            night.day.seconds(limit) if isinstance(limit, str) else limit,
            nodes,
            priority,
        )
        for kind, limit in limits.items()
    ]
