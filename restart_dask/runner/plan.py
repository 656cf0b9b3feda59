"""A night's batch as what to start, where, not before when, and under which rules."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from restart_dask.formats.journal import Setting
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.clock import Day
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.graph import Graph
from restart_dask.model.job import Job
from restart_dask.model.notes import Note
from restart_dask.restarting.policy import Policy
from restart_dask.runner.rules import GRACE, Rules

EVERY_HOST = "*"


class Step(NamedTuple):
    """A node of the graph. A gate has no name, and neither it nor a milestone has a command."""

    job: str = ""
    command: str | None = None
    rules: Rules = Rules()
    setting: Setting = Setting()
    not_before: float = -math.inf
    """Seconds since the epoch."""
    queue: str | None = None
    """The host of whose slots it needs one."""
    rank: float = 0
    """The lowest gets a free slot."""


@dataclass(frozen=True, eq=False)
class Plan:
    day: Day
    graph: Graph
    steps: tuple[Step, ...]
    slots: Mapping[str, int]
    now: bool
    """Whether start times are ignored."""
    notes: tuple[Note, ...]

    @classmethod
    def of(cls, night: BatchDay, *, now: bool = False, grace: float = GRACE) -> "Plan":
        """Raises `InputError` for a job that cannot run. With `now`, start times are ignored."""
        batch, graph = night.scheduled, night.scheduled.graph
        _check_commands(batch.jobs)
        policies, ranks = _policies(night), _ranks(night)
        slots = {name: host.slots for name, host in batch.hosts.items() if host.slots}
        steps = [Step()] * len(graph)
        for name, job in batch.jobs.items():
            node = graph.node[name]
            start = job.start or (None if job.after else "+0")
            steps[node] = Step(
                name,
                job.command,
                Rules(_may_be_killed(job), policies.get(name, Policy()), job.retries, grace),
                Setting(job.host, job.cpus, job.workload if job.workload != 1 else None),
                -math.inf if now or not start else night.day.opening + night.day.seconds(start),
                job.host if job.host in slots and job.command and not job.external else None,
                ranks[node],
            )
        return cls(night.day, graph, tuple(steps), slots, now, _notes(night, policies))

    @cached_property
    def jobs(self) -> dict[str, Step]:
        """In the order of the file."""
        return {self.steps[node].job: self.steps[node] for node in self.graph.job_nodes.tolist()}

    def start_time(self, step: Step) -> float | None:
        """In seconds since the day opens."""
        return step.not_before - self.day.opening if step.not_before > -math.inf else None


def learns_from_history(night: BatchDay) -> bool:
    """Whether the plan depends on past runs."""
    return _orders_by_criticality(night) or any(
        job.restart_after == "auto" for job in night.scheduled.jobs.values()
    )


def serves(hosts: Collection[str], host: str | None) -> bool:
    """Whether a worker that declares these hosts may run a job of that one."""
    return host is None or host in hosts or EVERY_HOST in hosts


def check_hosts(steps: Iterable[Step], served: Collection[str]) -> None:
    for step in steps:
        if step.command and (host := step.setting.host) and not serves(served, host):
            raise InputError(
                f"no worker serves the host '{host}': "
                f"start one there with RESTART_DASK_HOSTS={host} in its environment",
                keys=("jobs", step.job, "host"),
            )


def _may_be_killed(job: Job) -> bool:
    return job.restartable and not job.external


def _check_commands(jobs: Mapping[str, Job]) -> None:
    lacking = [
        name
        for name, job in jobs.items()
        if not (job.command or "").strip() and (job.runtime != 0 or job.external)
    ]
    if lacking:
        raise InputError(
            f"there is no `command` for {some_of(lacking)}: "
            "only a milestone, with `runtime: 0`, can run without one, "
            "and an `external` job needs one that waits for its input",
            keys=("jobs", lacking[0]),
        )
    for name, job in jobs.items():
        if "\0" in name + (job.command or ""):
            raise InputError("no process can be given a NUL character", keys=("jobs", name))


def _policies(night: BatchDay) -> dict[str, Policy]:
    if not any(job.restart_after for job in night.scheduled.jobs.values()):
        return {}
    from restart_dask.runtimes.restart_advice import policies

    return policies(night)


def _orders_by_criticality(night: BatchDay) -> bool:
    return any(host.slots and host.order == "critical" for host in night.batch.hosts.values())


def _ranks(night: BatchDay) -> list[float]:
    graph = night.scheduled.graph
    if _orders_by_criticality(night):
        from restart_dask.schedule.problem import Problem

        return list(map(float, Problem.of(night).slots.rank))
    ranks = np.zeros(len(graph))
    ranks[graph.job_nodes] = np.arange(len(graph.job_nodes))
    return list(map(float, ranks))


def _notes(night: BatchDay, policies: Mapping[str, Policy]) -> tuple[Note, ...]:
    limited = {name: job for name, job in night.scheduled.jobs.items() if job.restart_after}
    spared = tuple(name for name, job in limited.items() if not _may_be_killed(job))
    unlearned = tuple(
        name for name, job in limited.items() if _may_be_killed(job) and name not in policies
    )
    ignored = f"`restart_after` of {some_of(spared)}: only a restartable job is ever killed"
    unlimited = f"no restarts for {some_of(unlearned)}: earlier nights show no gain from any"
    notes = Note("skipped", ignored, jobs=spared), Note("assumed", unlimited, jobs=unlearned)
    return tuple(note for note in notes if note.jobs)
