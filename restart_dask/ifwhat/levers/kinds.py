"""The kinds of lever. A new kind is a key of `Lever`, and one class here."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from restart_dask.analysis.wait_or_restart import restart_now
from restart_dask.ifwhat.levers.actions import Action, Aspect, NodeChange, Plan, Variant
from restart_dask.ifwhat.levers.tonight import Key, Tonight
from restart_dask.model.dependencies import names_in
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.levers import Lever
from restart_dask.model.units import format_duration
from restart_dask.restarting.policy import Policy
from restart_dask.schedule.problem import Problem


class _OfRuntime(Action):
    """A job takes at most one lever that changes its run time."""

    @classmethod
    def choice(cls, lever: Lever) -> str:
        return "runtime"


class _Speedup(_OfRuntime):
    """Multiplies a job's run time."""

    @classmethod
    def offered(cls, key: Key, name: str, lever: Lever, tonight: Tonight) -> Self | None:
        changes: list[NodeChange] = []
        for host, cpus in tonight.cpus_on_sale(name).items() if tonight.median(name) else ():
            factor = cls._factor(name, lever, cpus, tonight)
            changes += _scaled(name, factor, tonight, given=host)
        return cls(key, name, lever, tuple(changes)) if changes else None

    @staticmethod
    @abstractmethod
    def _factor(name: str, lever: Lever, host_cpus: float | None, tonight: Tonight) -> float:
        """On the job's run time, together with the CPUs that its host may buy."""


def _scaled(
    name: str, factor: float, tonight: Tonight, given: Key | None = None
) -> Iterator[NodeChange]:
    """Where a try may be killed at a limit, the time over all tries must be drawn again."""
    for node in tonight.to_run(name):
        if tonight.has_limits[node]:
            yield NodeChange(Aspect.RUNTIME, node, factor, Variant(node, scale=factor), given=given)
        else:
            yield NodeChange(Aspect.RUNTIME, node, factor, given=given)


class Cut(_Speedup):
    kind = "cut"

    @staticmethod
    def _factor(name: str, lever: Lever, host_cpus: float | None, tonight: Tonight) -> float:
        return tonight.by_cpus(name, None, host_cpus) * (1 - (lever.cut or 0))

    def describe(self) -> str:
        return f"cut by {100 * self.value:.4g}%"

    def overlay(self, tonight: Tonight, plan: Plan) -> dict[str, Any]:
        return {"scale": tonight.job(self.name).scale * (1 - self.value)}


class SetRuntime(_Speedup):
    kind = "runtime"

    @staticmethod
    def _factor(name: str, lever: Lever, host_cpus: float | None, tonight: Tonight) -> float:
        return (lever.runtime or 0) / tonight.median(name)

    def describe(self) -> str:
        return f"run in {format_duration(self.value)}"

    def overlay(self, tonight: Tonight, plan: Plan) -> dict[str, Any]:
        is_scaled = tonight.job(self.name).scale != 1
        return {"set_runtime": self.value} | ({"scale": 1.0} if is_scaled else {})

    def correction(self, tonight: Tonight, draft: Callable[[], Tonight]) -> dict[str, Any]:
        """The workload and the CPUs bear on `set_runtime` too."""
        median = draft().median(self.name)
        return {"scale": self.value / median} if median and median != self.value else {}


class JobCpus(_Speedup):
    kind = "cpus"

    @staticmethod
    def _factor(name: str, lever: Lever, host_cpus: float | None, tonight: Tonight) -> float:
        return tonight.by_cpus(name, lever.cpus, host_cpus)

    def describe(self) -> str:
        return f"{self.value:g} CPUs"


@dataclass(frozen=True, eq=False)
class RestartPolicy(_OfRuntime):
    """The advised restart policy. It changes only the tail, so the typical night has none."""

    kind = "restarts"
    policy: Policy

    @classmethod
    def offered(cls, key: Key, name: str, lever: Lever, tonight: Tonight) -> Self | None:
        if not (job := tonight.job(name)).restartable and job.levers:
            why = "the `restarts` lever needs `restartable: true`, so that of {} is not used"
            tonight.skip(name, why)
        policy = tonight.advised_policy(name, lever.restarts or 0)
        return cls._following(key, name, lever, policy, tonight.to_run(name), tonight)

    @classmethod
    def _following(
        cls,
        key: Key,
        name: str,
        lever: Lever,
        policy: Policy,
        nodes: list[int],
        tonight: Tonight,
    ) -> Self | None:
        changes = []
        for host, cpus in tonight.cpus_on_sale(name).items() if policy else ():
            factor = tonight.by_cpus(name, None, cpus)
            changes += [
                NodeChange(Aspect.RUNTIME, node, factor, Variant(node, policy, factor), given=host)
                for node in nodes
            ]
        return cls(key, name, lever, tuple(changes), policy) if changes else None

    def describe(self) -> str:
        return "restart after " + some_of(map(format_duration, self.policy.limits), 3)

    def overlay(self, tonight: Tonight, plan: Plan) -> dict[str, Any]:
        return {"restart_after": self.policy.limits}

    def benefit(self) -> dict[str, Any]:
        return {"restart_after": list(self.policy.limits)}


class RestartNow(RestartPolicy):
    """Kill the running try: a policy whose limit for it is the time that it has taken so far."""

    kind = "restart_now"

    @classmethod
    def offered(cls, key: Key, name: str, lever: Lever, tonight: Tonight) -> Self | None:
        progress, nodes = tonight.problem.progress, tonight.problem.instances.nodes_of(name)
        running = nodes[progress.running[nodes] & (progress.try_start[nodes] < progress.now)]
        if tonight.simulation is None or len(running) != 1 or not tonight.job(name).restartable:
            return None
        policy = restart_now(tonight.simulation, int(running[0]))
        to_end = nodes[~progress.ended[nodes]].tolist()
        return cls._following(key, name, lever, policy, to_end, tonight)

    def describe(self) -> str:
        return "restart now"


class StartEarlier(Action):
    """Moves the start time of a job's first run."""

    kind = "start_earlier"

    @classmethod
    def offered(cls, key: Key, name: str, lever: Lever, tonight: Tonight) -> Self | None:
        problem, instances = tonight.problem, tonight.problem.instances
        nodes = [node for node in tonight.to_run(name) if not instances.run[node]]
        if not nodes:
            return None
        most, release = lever.start_earlier or 0.0, cls._release(nodes[0], problem)
        if release > -math.inf:
            # Any sooner, it would follow an earlier run of a repeating job, and read older data.
            awaited = [instances.nodes_of(other) for other in names_in(tonight.job(name).after)]
            later_runs = (instances.due[own[instances.run[own] > 0]] for own in awaited)
            due = [time for times in later_runs for time in times if time <= release]
            most = min(most, release - max([problem.now, *due]))
        elif not set(tonight.job(name).after) <= {each.drop for each in tonight.levers(name)}:
            return None
        changes = tuple(NodeChange(Aspect.RELEASE, node) for node in nodes)
        return cls(key, name, lever, changes).with_shift(most) if most > 0 else None

    @staticmethod
    def _release(node: int, problem: Problem) -> float:
        is_skipped = problem.branches.skipped[node]
        return float((problem.instances.not_before if is_skipped else problem.release)[node])

    def describe(self) -> str:
        return f"start {format_duration(self.shift)} earlier"

    def overlay(self, tonight: Tonight, plan: Plan) -> dict[str, Any]:
        return self._start(tonight, 0.0)

    def correction(self, tonight: Tonight, draft: Callable[[], Tonight]) -> dict[str, Any]:
        """A root without a `start` has its usual wait as lag, which a `start` then explains."""
        lag = tonight.lag(self.name)
        learned = lag and not tonight.job(self.name).start
        return self._start(tonight, lag - draft().lag(self.name)) if learned else {}

    def _start(self, tonight: Tonight, waited: float) -> dict[str, Any]:
        """A clock time where one means this moment, since it still will when the clocks change."""
        day, release = tonight.problem.day, self._release(self.changes[0].node, tonight.problem)
        seconds = (0.0 if release == -math.inf else release) + waited - self.shift
        is_offset = (tonight.job(self.name).start or "").lstrip().startswith(("+", "-"))
        if day.clock.opens is not None and not is_offset:
            clock = day.moment(seconds).strftime("%H:%M:%S")
            if day.seconds(clock) == seconds:
                return {"start": clock.removesuffix(":00")}
        return {"start": f"{seconds:+.9f}".rstrip("0").rstrip(".") + "s"}


class Drop(Action):
    """Stops waiting for a job. With no dependency left, the job starts when the day opens."""

    kind = "drop"

    @classmethod
    def offered(cls, key: Key, name: str, lever: Lever, tonight: Tonight) -> Self | None:
        job, other, graph = tonight.job(name), lever.drop or "", tonight.problem.graph
        if why := cls._obstacle(name, other, tonight):
            tonight.skip(name, why + ", so a lever of {} is not used")
        # A job that is not scheduled tonight may pass the same dependency on.
        written = [each for each in tonight.day.batch.jobs[name].after if each != other]
        if why or other not in job.after or other in tonight.bypass(written):
            return None
        edges, changes = graph.predecessors, []
        for node in tonight.to_run(name):
            for edge, before in enumerate(edges.of(node).tolist(), edges.first[node]):
                # A gate stands for all copies of a run.
                members = [before] if graph.names[before] else edges.of(before).tolist()
                if {graph.names[member] for member in members} == {other}:
                    changes.append(NodeChange(Aspect.DEPENDENCY, node, edge=int(edge)))
        return cls(key, name, lever, tuple(changes)) if changes else None

    @staticmethod
    def _obstacle(name: str, other: str, tonight: Tonight) -> str | None:
        job = tonight.job(name)
        if other in job.after:
            follows = job.repeat and (job.repeat.with_predecessors or other in job.repeat.after)
            return "a job that sets the pace of repeats cannot be dropped" if follows else None
        if other in names_in(job.after):
            return "only a dependency outside any group can be dropped"
        if other not in tonight.day.scheduled.jobs and tonight.bypass([other]):
            return "a job that does not run that night cannot be dropped"
        return None

    @classmethod
    def choice(cls, lever: Lever) -> str:
        return f"drop {lever.drop}"

    def describe(self) -> str:
        return f"stop waiting for {self.value}"

    def overlay(self, tonight: Tonight, plan: Plan) -> dict[str, Any]:
        dropped = {each.lever.drop for each in plan if each.name == self.name}
        written = tonight.day.batch.jobs[self.name].after
        return {"after": tuple(each for each in written if each not in dropped)}


class HostCpus(Action):
    """They go to those of the host's jobs that have no `cpus` of their own."""

    owner, kind = "host", "cpus"

    @classmethod
    def offered(cls, key: Key, name: str, lever: Lever, tonight: Tonight) -> Self | None:
        changes = tuple(
            change
            for job in tonight.jobs_on[name]
            for change in _scaled(job, tonight.by_cpus(job, None, lever.cpus), tonight)
        )
        return cls(key, name, lever, changes) if changes else None

    def describe(self) -> str:
        return f"{self.value:g} CPUs"


class _OfQueue(Action):
    """Replaces a key of a host on which jobs may have to wait."""

    owner = "host"

    @classmethod
    def offered(cls, key: Key, name: str, lever: Lever, tonight: Tonight) -> Self | None:
        problem = tonight.problem
        host = list(problem.instances.hosts).index(name)
        holders = problem.slots.holders(host).tolist()
        if not holders:
            return None
        factor = cls._factor(float(problem.slots.capacity[host]), lever)
        return cls(
            key, name, lever, tuple(NodeChange(Aspect.QUEUE, node, factor) for node in holders)
        )

    @staticmethod
    @abstractmethod
    def _factor(slots: float, lever: Lever) -> float:
        """As `NodeChange.factor`. It only guides the search, and should err on the hopeful side."""


class SlotCount(_OfQueue):
    kind = "slots"

    @staticmethod
    def _factor(slots: float, lever: Lever) -> float:
        return slots / (lever.slots or slots)

    def describe(self) -> str:
        return "1 slot" if self.value == 1 else f"{self.value:,} slots"


class QueueOrder(_OfQueue):
    kind = "order"

    @staticmethod
    def _factor(slots: float, lever: Lever) -> float:
        return 0.0

    def describe(self) -> str:
        return f"queue in {self.value} order"


def kind_of(owner: str, lever: Lever) -> type[Action]:
    """The class for a lever of a ``"job"`` or a ``"host"``."""
    try:
        return _KINDS[owner, lever.kind]
    except KeyError:
        raise InputError(f"if-what knows no lever `{lever.kind}` of a {owner}") from None


def _subclasses(parents: list[type[Action]]) -> list[type[Action]]:
    return [it for parent in parents for it in (parent, *_subclasses(parent.__subclasses__()))]


_KINDS = {
    (cls.owner, cls.kind): cls
    for cls in _subclasses(Action.__subclasses__())
    if "kind" in vars(cls)
}
