"""How far a night has got: the state of each job instance, from tonight's tries."""

import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Flags, Floats, Graph, Indices
from restart_dask.model.history import History, Status
from restart_dask.model.instances import Instances
from restart_dask.model.job import Job

RETRY_OVERDUE = 3600.0
"""Seconds past its delay after which a retry that has not started is taken never to come."""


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

    @classmethod
    def of(cls, day: BatchDay, instances: Instances) -> "Progress":
        nodes, jobs = len(instances.graph), list(day.scheduled.jobs.values())
        start, end, try_start = np.full((3, nodes), np.nan)
        kills, failures = np.zeros((2, nodes), np.int32)
        given_up = np.zeros(nodes, np.bool_)
        held = np.array([*(job.hold for job in jobs), False])[instances.job]
        now = -math.inf if day.as_of is None else day.as_of
        progress = cls(now, start, end, try_start, kills, failures, given_up, held)
        if day.as_of is not None:
            progress._record(jobs, instances, tries_by_node(day, instances, day.as_of))
            held &= ~progress.begun
        elif day.replay:
            for node, tries in tries_by_node(day, instances).items():
                given_up[node], held[node] = tries[-1][2] != Status.SUCCESS, False
        return progress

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

    def _record(
        self, jobs: list[Job], instances: Instances, tries: "dict[int, list[Span]]"
    ) -> None:
        for node, own in tries.items():
            job, (began, ended, status) = jobs[instances.job[node]], own[-1]
            self.start[node], self.try_start[node] = own[0][0], began
            if len(own) > 1 or status != Status.SUCCESS:
                statuses = [it for _, _, it in own]
                limits = math.inf if job.restart_after == "auto" else len(job.restart_after)
                self.kills[node] = min(
                    statuses.count(Status.KILLED), limits if job.restartable else 0
                )
                lost = statuses.count(Status.KILLED) + statuses.count(Status.FAILED)
                self.failures[node] = lost - self.kills[node]
            if status == Status.SUCCESS:
                self.end[node] = ended
            elif status != Status.RUNNING:
                due = ended + job.retry_delay
                lost = self.failures[node] > job.retries or self.now > due + RETRY_OVERDUE
                self.given_up[node], self.try_start[node] = lost, max(self.now, 0 if lost else due)
        for index, job in enumerate(jobs):
            if job.external and not job.after and not job.hold and not job.branch:
                # It has waited since its start time, though no record may say so yet.
                node = instances.by_job.of(index)[0]
                if node not in tries and instances.not_before[node] <= self.now:
                    self.start[node] = self.try_start[node] = instances.not_before[node]


Span = tuple[float, float, int]
"""A try's start and end in seconds since the day opens, and its status."""


def tries_by_node(
    day: BatchDay, instances: Instances, now: float = math.inf
) -> dict[int, list[Span]]:
    """The tries of the day's date as they stood at `now`, in order."""
    tries, opening = day.history.on(day.date), day.day.opening
    tries = tries.select(tries.start - opening <= now) if now < math.inf else tries
    tries = tries.select(np.argsort(tries.start, kind="stable"))
    status = np.where(
        (tries.end - opening <= now) | (now == math.inf), tries.status, Status.RUNNING
    )
    columns = (
        nodes_of_tries(tries, instances, opening),
        tries.start - opening,
        tries.end - opening,
        status,
    )
    found: dict[int, list[Span]] = {}
    for node, start, end, state in zip(*(it.tolist() for it in columns), strict=True):
        if node >= 0:
            found.setdefault(node, []).append((start, end, state))
    return found


def nodes_of_tries(tries: History, instances: Instances, opening: float) -> Indices:
    """The instance to which each of one night's tries belongs, or -1. They are in order of start.

    A try belongs to the instance that `Try.instance` names, and the last takes any surplus.
    """
    node_of = instances.graph.node
    nodes = np.array([node_of.get(name, -1) for name in tries.job_names], np.int32)[tries.job]
    several = np.flatnonzero(np.append(instances.is_one_of_several, False)[nodes])
    for first, group in groupby(sorted(several.tolist(), key=nodes.item), key=nodes.item):
        rows, own = list(group), instances.by_job.of(instances.job[first])
        nodes[rows] = own[np.clip(tries.instance[rows] - 1, 0, len(own) - 1)]
    return nodes
