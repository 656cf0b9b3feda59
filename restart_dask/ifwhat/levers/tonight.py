"""What the kinds of lever need to know of one night."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any, TypeAlias

import numpy as np

from restart_dask.ifwhat.question import Question
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.dependencies import Bypass
from restart_dask.model.errors import some_of
from restart_dask.model.graph import Flags
from restart_dask.model.job import Job
from restart_dask.model.levers import Lever, name_matches
from restart_dask.model.notes import Note
from restart_dask.parallel.executor import Executor
from restart_dask.restarting.policy import Policy
from restart_dask.runtimes.effects import Effects
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.restart_advice import advised_policies, may_restart
from restart_dask.schedule.build import problem_of
from restart_dask.schedule.problem import Problem
from restart_dask.simulate.simulation import Simulation

_FREE_RESTART = Lever(restart_now=True, cost=0)

Key: TypeAlias = tuple[int, int]
"""Of a lever: the first node of its job, or -1 for a host, and its place among the levers there."""


@dataclass(eq=False)
class Tonight:
    """A batch day with its run times and the question, and what had to be skipped or assumed."""

    day: BatchDay
    medians: Medians
    question: Question
    executor: Executor = field(default_factory=Executor)
    limit: TimeLimit = field(default_factory=TimeLimit)
    simulation: Simulation | None = None
    """None where the plan is for the typical night."""
    _policies: dict[tuple[str, int], Policy] = field(default_factory=dict)
    _skipped: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    _assumptions: dict[str, Note] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"executor": Executor()}

    @cached_property
    def problem(self) -> Problem:
        return self.simulation.problem if self.simulation else problem_of(self.day, self.medians)

    @property
    def restartable(self) -> list[str]:
        """The jobs that may be restarted, and have no policy yet."""
        jobs = self.day.scheduled.jobs
        return [name for name in jobs if self._may_restart(name) and not jobs[name].restart_after]

    def notes(self, by_cpus: Iterable[str]) -> tuple[Note, ...]:
        """Levers that could not be used, and what the effect of CPUs on some owners rests on."""
        skipped = (
            Note("skipped", text.format(some_of(sorted(jobs), 3)), jobs=tuple(sorted(jobs)))
            for text, jobs in sorted(self._skipped.items())
        )
        return *skipped, *(self._assumptions[it] for it in by_cpus if it in self._assumptions)

    def job(self, name: str) -> Job:
        return self.day.scheduled.jobs[name]

    def levers(self, name: str) -> list[Lever]:
        """Those of the files, and those that options add."""
        question, job = self.question, self.job(name)
        levers = list(self.day.batch.levers_of(name) or ())
        if question.cut is not None and not levers:
            levers.append(Lever(cut=question.cut, cost=1))
        if question.start_earlier and not job.after:
            levers.append(Lever(start_earlier=question.start_earlier, cost=1))
        if self.day.as_of is not None and job.restartable:
            levers += [] if any(it.restart_now for it in levers) else [_FREE_RESTART]
        return levers

    def to_run(self, name: str) -> list[int]:
        """A job's instances that have not begun and may take place; none, while one is running."""
        return self._to_run.get(name, [])

    def median(self, name: str) -> float:
        return float(self.medians.runtime[self.day.scheduled.graph.node[name]])

    def lag(self, name: str) -> float:
        return float(self.medians.lag[self.day.scheduled.graph.node[name]])

    def by_cpus(self, name: str, own: float | None, of_host: float | None) -> float:
        """The factor on a run time if the job, its host or both get other CPUs."""
        if not (own or of_host):
            return 1.0
        factor, assumption = self._effects.of_cpus(name, own, of_host)
        if assumption:
            self._assumptions.setdefault(name if own else self.job(name).host or "", assumption)
        return factor

    def cpus_on_sale(self, name: str) -> dict[Key | None, float | None]:
        """The CPUs of each lever that a job's host may buy, after None for buying none."""
        return {None: None, **self._cpus_on_sale.get(self.job(name).host, {})}

    def advised_policy(self, name: str, restarts: int) -> Policy:
        return self._policies.get((name, restarts), Policy())

    def skip(self, name: str, why: str) -> None:
        """Note that a lever is not used. `why` has ``{}`` for the names of the jobs."""
        self._skipped[why][name] = None

    @cached_property
    def host_levers(self) -> list[tuple[Key, str, Lever]]:
        hosts = self.day.batch.hosts
        levers = [(name, it) for name in hosts if not self._left(name) for it in hosts[name].levers]
        return [((-1, index), name, lever) for index, (name, lever) in enumerate(levers)]

    @cached_property
    def has_limits(self) -> Flags:
        nodes = len(self.problem.graph)
        return self.simulation.has_limits if self.simulation else np.zeros(nodes, np.bool_)

    @cached_property
    def jobs_on(self) -> dict[str | None, list[str]]:
        jobs = defaultdict(list)
        for name, job in self.day.scheduled.jobs.items():
            jobs[None if job.external else job.host].append(name)
        return jobs

    @cached_property
    def bypass(self) -> Bypass:
        jobs = self.day.batch.jobs
        return Bypass({name: jobs[name].after for name in jobs.keys() - self.day.scheduled.jobs})

    @cached_property
    def _effects(self) -> Effects:
        return Effects(self.day, self.medians.model)

    @cached_property
    def _cpus_on_sale(self) -> dict[str | None, dict[Key | None, float | None]]:
        by_host = defaultdict[str | None, dict[Key | None, float | None]](dict)
        for key, name, lever in self.host_levers:
            by_host[name] |= {key: lever.cpus} if lever.cpus else {}
        return by_host

    @cached_property
    def _to_run(self) -> dict[str, list[int]]:
        problem, nodes = self.problem, defaultdict(list)
        job, branches = problem.instances.job, problem.branches
        taken = branches.chance > 0 if self.simulation else ~branches.skipped
        free = taken & ~problem.begun & ~np.isin(job, job[problem.progress.running])
        for node in np.flatnonzero(free).tolist():
            nodes[problem.graph.names[node]].append(node)
        return nodes

    def _advise(self, names: list[str]) -> None:
        """Work out the policies of these jobs' `restarts` levers, as far as the time allows."""
        wanted = (
            (name, restarts)
            for name in filter(self._may_restart, names if self.simulation else ())
            for restarts in filter(None, {lever.restarts for lever in self.levers(name)})
        )
        in_time = takewhile(lambda _: not self.limit.expired, wanted)
        self._policies |= advised_policies(self.day, self.medians, in_time, self.executor)

    def _may_restart(self, name: str) -> bool:
        return may_restart(self.job(name)) and not self._left(name)

    def _left(self, name: str) -> bool:
        return any(name_matches(name, pattern) for pattern in self.question.leave)
