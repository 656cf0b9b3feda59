"""A batch day as what to start, where, not before when, and under which rules."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.clock import Day
from restart_dask.model.errors import InputError
from restart_dask.model.graph import Graph, Indices
from restart_dask.model.instances import Instances
from restart_dask.model.job import Job
from restart_dask.model.notes import Note
from restart_dask.restarting.policy import Policy
from restart_dask.runner.limits import TonightsLimits
from restart_dask.runner.refusals import may_be_killed
from restart_dask.runner.rules import GRACE, Rules
from restart_dask.runner.worker.identity import Placement

SlotNeeds = tuple[tuple[str, float], ...]
"""Hosts, each with how many of its slots."""


class RunStep(NamedTuple):
    """A job instance or a gate. A gate has no name, and neither it nor a milestone a command."""

    job: str
    """``load#2`` for one of several instances, and else the job's name."""
    instance_of: str
    instance: int
    """From 1, or 0 where the job has only one."""
    definition: Job
    rules: Rules
    not_before: float
    """Seconds since the epoch, as is `until`."""
    pause: float
    """How long it rests once all that it waits for has ended."""
    until: float
    """It does not take place if that pause ends later."""
    is_uncertain: bool
    """Whether it takes place only if the runs that it follows do."""
    needs: SlotNeeds
    rank: int
    """The lowest gets a free slot."""

    @property
    def placement(self) -> Placement:
        return Placement(self.definition.host, self.definition.user)

    @property
    def command(self) -> str | None:
        return self.definition.command


@dataclass(frozen=True, eq=False)
class RunPlan:
    day: Day
    graph: Graph
    steps: tuple[RunStep, ...]
    """For each node."""
    slots: Mapping[str, float]
    """Of the hosts on which a job may have to wait."""
    outages: Mapping[str, list[tuple[float, float]]]
    """When nothing starts on each host, in seconds since the epoch."""
    now: bool
    """Whether start times are ignored."""
    notes: tuple[Note, ...]

    @classmethod
    def of(cls, day: BatchDay, *, now: bool = False, grace: float = GRACE) -> "RunPlan":
        """With `now`, start times and outages are ignored."""
        instances, today, jobs = Instances.of(day), day.clock, day.scheduled.jobs
        slots = {
            name: it.slots or math.inf
            for name, it in instances.hosts.items()
            if it.slots or it.down
        }
        outages = {
            name: [
                (today.opening + today.seconds(it.start), today.opening + today.seconds(it.end))
                for it in host.down
            ]
            for name, host in instances.hosts.items()
            if host.down and not now
        }
        limits, rank, gate = TonightsLimits.of(day), _ranks(day, instances), Job()

        def step(node: int, name: str) -> RunStep:
            job = jobs.get(name, gate)
            number = int(instances.number[node])
            needs = job.needs if job.command else {}
            return RunStep(
                instances.labels[node],
                name,
                number if instances.is_one_of_several[node] else 0,
                job,
                _rules(job, limits.policy(name, number), grace, today),
                -math.inf if now else today.opening + float(instances.not_before[node]),
                float(instances.pause[node]),
                today.opening + float(instances.until[node]),
                not name or bool(instances.due[node] == math.inf),
                tuple((it, min(count, slots[it])) for it, count in needs.items() if it in slots),
                int(rank[node]),
            )

        steps = tuple(step(*each) for each in enumerate(instances.graph.names))
        for each in steps:
            if each.instance and each.job in jobs:
                cause = f"this is also the name of an instance of {each.instance_of}: rename it"
                raise InputError(cause, keys=("jobs", each.job))
        return cls(today, instances.graph, steps, slots, outages, now, limits.notes)

    @cached_property
    def node(self) -> dict[str, int]:
        """Of each job instance, by name, in the order of the file."""
        return {self.steps[node].job: node for node in self.graph.job_nodes.tolist()}

    @cached_property
    def jobs(self) -> dict[str, RunStep]:
        return {name: self.steps[node] for name, node in self.node.items()}

    def start_time(self, step: RunStep) -> float | None:
        """In seconds since the day opens."""
        return step.not_before - self.day.opening if step.not_before > -math.inf else None

    def on_the_clock(self, time: float) -> str:
        """A time since the epoch, for a message."""
        return f"{self.day.moment(time - self.day.opening):%Y-%m-%d %H:%M:%S}".removesuffix(":00")


def learns_from_history(day: BatchDay) -> bool:
    """Whether the plan depends on past runs."""
    return _ranks_by_run_times(day) or any(
        job.restart_after == "auto" for job in day.scheduled.jobs.values()
    )


def _rules(job: Job, policy: Policy, grace: float, day: Day) -> Rules:
    return Rules(
        restartable=may_be_killed(job),
        policy=policy,
        retries=job.retries,
        grace=grace,
        retry_delay=job.retry_delay,
        timeout=job.timeout or math.inf,
        retry_timeouts=job.retry_timeouts,
        success_codes=job.success_codes,
        opening=day.opening,
    )


def _ranks_by_run_times(day: BatchDay) -> bool:
    return any(host.slots and host.order != "file" for host in day.batch.hosts.values())


def _ranks(day: BatchDay, instances: Instances) -> Indices:
    if not _ranks_by_run_times(day):
        return instances.rank()
    from restart_dask.schedule.build import build_problem

    # A forecast has only the repeats that fit its run times. Later ones rank as its last.
    problem, rank = build_problem(day), np.zeros(len(instances.graph), np.int32)
    for job in range(len(instances.jobs)):
        nodes, forecast = instances.by_job.of(job), problem.instances.by_job.of(job)
        rank[nodes] = problem.slots.rank[forecast.take(range(len(nodes)), mode="clip")]
    return rank
