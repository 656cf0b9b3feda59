"""What can be bought for one night. A job's offers are worked out once it matters."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from restart_dask.ifwhat.actions import HOST, Action
from restart_dask.ifwhat.question import Question
from restart_dask.model.dependencies import Bypass, names_in
from restart_dask.model.errors import some_of
from restart_dask.model.graph import Indices
from restart_dask.model.job import Job
from restart_dask.model.levers import Lever, name_matches
from restart_dask.model.notes import Note
from restart_dask.schedule.problem import Problem

_IN_A_GROUP = "only a dependency outside any group can be dropped, so a lever of {} is not used"
_PASSED_ON = "a job that does not run that night cannot be dropped, so a lever of {} is not used"
_NOT_RESTARTABLE = "the `restarts` lever needs `restartable: true`, so that of {} is not used"


@dataclass(frozen=True)
class Offers:
    """The offers of some nodes and of all hosts."""

    jobs: Mapping[int, tuple[Action, ...]]
    hosts: tuple[Action, ...]

    def __iter__(self) -> Iterator[Action]:
        yield from self.hosts
        for offers in self.jobs.values():
            yield from offers

    def of(self, nodes: Iterable[int]) -> "Offers":
        return Offers({node: self.jobs[node] for node in nodes if node in self.jobs}, self.hosts)

    def renumbered(self, row: Indices) -> "Offers":
        """For a graph in which node n is ``row[n]``, or is absent if that is -1."""
        new = row.tolist()

        def moved(offers: Iterable[Action]) -> Iterator[Action]:
            for offer in offers:
                if offer.node == HOST:
                    kept = {new[n]: factor for n, factor in offer.speedups.items() if new[n] >= 0}
                    yield replace(offer, speedups=kept)
                elif offer.kind != "drop":
                    yield replace(offer, node=new[offer.node])
                elif new[offer.dropped] >= 0:
                    yield replace(offer, node=new[offer.node], dropped=new[offer.dropped])

        jobs = {
            new[node]: (*moved(offers),) for node, offers in self.jobs.items() if new[node] >= 0
        }
        return Offers(jobs, (*moved(self.hosts),))


@dataclass(eq=False)
class Candidates:
    timeline: Problem
    question: Question
    with_restarts: bool = False
    """Restarts change only the tail, so they do nothing for the typical night."""
    _known: dict[int, tuple[Action, ...]] = field(default_factory=dict)
    _remarks: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    _assumptions: dict[str, Note] = field(default_factory=dict)

    def of(self, nodes: Iterable[int]) -> Offers:
        """The offers of some nodes, and of all hosts."""
        listed = list(nodes)
        new = {node: (*self._offers(node),) for node in listed if node not in self._known}
        self._known |= self._with_policies(new) if self.with_restarts else new
        return Offers({node: self._known[node] for node in listed if self._known[node]}, self.hosts)

    def everything(self) -> Offers:
        return self.of(range(len(self.timeline.graph)))

    def original(self, offer: Action) -> Action:
        """An offer that was `renumbered` as it stands here, but with its own shift."""
        same = self.hosts if offer.node == HOST else self._known[offer.key[0]]
        return next(replace(each, shift=offer.shift) for each in same if each.key == offer.key)

    def notes(self, used: Iterable[Action]) -> tuple[Note, ...]:
        """Levers that could not be used in full, and what the effect of those `used` rests on."""
        remarks = [
            Note("skipped", text.format(some_of(jobs, 3)), jobs=tuple(jobs))
            for text, jobs in self._remarks.items()
        ]
        by_cpus = {offer.name for offer in used if offer.kind == "cpus"}
        return *remarks, *(note for name, note in self._assumptions.items() if name in by_cpus)

    @cached_property
    def hosts(self) -> tuple[Action, ...]:
        hosts = self.timeline.night.batch.hosts
        levers = [(name, lever) for name, host in hosts.items() for lever in host.levers]
        return tuple(
            Action(
                (HOST, index),
                name=name,
                lever=lever,
                kind=lever.kind,
                node=HOST,
                speedups=self._speedups(name, lever.cpus) if lever.cpus else {},
            )
            for index, (name, lever) in enumerate(levers)
            if not self._left(name)
        )

    def _left(self, name: str) -> bool:
        return any(name_matches(name, pattern) for pattern in self.question.leave)

    def _levers(self, name: str, job: Job) -> list[Lever]:
        question, levers = self.question, list(self.timeline.night.batch.levers_of(name) or ())
        if question.cut is not None and not levers:
            levers.append(Lever(cut=question.cut, cost=1))
        if question.start_earlier and not job.after:
            levers.append(Lever(start_earlier=question.start_earlier, cost=1))
        return levers

    def _offers(self, node: int) -> Iterator[Action]:
        timeline, name = self.timeline, self.timeline.graph.names[node]
        if not name or timeline.begun[node] or (self.question.leave and self._left(name)):
            return
        job = timeline.night.scheduled.jobs[name]
        for index, lever in enumerate([] if job.external else self._levers(name, job)):
            kind = lever.kind
            if kind in ("start_earlier", "drop"):
                offer = Action((node, index), name=name, lever=lever, kind=kind, node=node)
                work_out = self._without_waiting if kind == "drop" else self._earlier
                yield from work_out(offer, job)
            elif factors := self._factors(name, job, lever, float(timeline.runtime[node])):
                yield Action(
                    (node, index),
                    name=name,
                    lever=lever,
                    kind=kind,
                    node=node,
                    host=job.host,
                    factors=factors,
                )

    def _earlier(self, offer: Action, job: Job) -> Iterator[Action]:
        release, most = float(self.timeline.release[offer.node]), offer.lever.start_earlier or 0.0
        if release > -math.inf:
            most = min(most, release - self.timeline.now)
        elif not set(job.after) <= {lever.drop for lever in self._levers(offer.name, job)}:
            return
        if most > 0:
            yield replace(offer, shift=most)

    def _without_waiting(self, offer: Action, job: Job) -> Iterator[Action]:
        night, graph, other = self.timeline.night, self.timeline.graph, offer.lever.drop or ""
        if other not in job.after:
            if other in names_in(job.after):
                self._remarks[_IN_A_GROUP][offer.name] = None
            elif other not in night.scheduled.jobs and self._bypass([other]):
                self._remarks[_PASSED_ON][offer.name] = None
            return
        # A job that is not scheduled tonight may pass the same dependency on.
        written = [each for each in night.batch.jobs[offer.name].after if each != other]
        waits = graph.predecessors.of(offer.node)
        if graph.node[other] in waits and other not in self._bypass(written):
            untimed = self.timeline.release[offer.node] == -math.inf
            yield replace(offer, dropped=graph.node[other], root_after=len(waits) * bool(untimed))

    def _factors(
        self, name: str, job: Job, lever: Lever, runtime: float
    ) -> dict[float | None, float]:
        """As `Action.factors`, and empty where the lever can do nothing."""
        if lever.restarts and not job.restartable and job.levers:
            self._remarks[_NOT_RESTARTABLE][name] = None
        if runtime == 0 or (lever.restarts and not (job.restartable and self.with_restarts)):
            return {}
        return {
            bought: self._by_cpus(name, job, lever.cpus, bought) * (1 - (lever.cut or 0))
            if lever.runtime is None
            else lever.runtime / runtime
            for bought in (None, *self._cpus_on_sale.get(job.host, ()))
        }

    def _by_cpus(self, name: str, job: Job, own: float | None, of_host: float | None) -> float:
        """The factor on a run time if the job, its host or both get other CPUs."""
        if not (own or of_host):
            return 1.0
        factor, assumption = self.timeline.outlook.effects.of_cpus(name, own, of_host)
        if assumption:
            self._assumptions[name if own else job.host or ""] = assumption
        return factor

    def _speedups(self, host: str, cpus: float) -> dict[int, float]:
        node_of = self.timeline.graph.node
        return {
            node_of[name]: self._by_cpus(name, job, None, cpus)
            for name, job in self._jobs_on[host]
            if not job.external and not self.timeline.begun[node_of[name]]
        }

    def _with_policies(self, new: dict[int, tuple[Action, ...]]) -> dict[int, tuple[Action, ...]]:
        """Give each `restarts` offer its limits, and leave out those where none is advised."""
        from restart_dask.runtimes.restart_advice import policies

        wanted: dict[int, list[Action]] = defaultdict(list)
        for offer in (offer for offers in new.values() for offer in offers):
            if offer.lever.restarts:
                wanted[offer.lever.restarts].append(offer)
        past = self.timeline.outlook.past
        limits: dict[Action, tuple[float, ...]] = {}
        for most, offers in wanted.items():
            advised = policies(
                self.timeline.night,
                past.profiles if past else None,
                medians={offer.name: float(self.timeline.runtime[offer.node]) for offer in offers},
                restarts={offer.name: most for offer in offers},
            )
            limits |= {each: advised[each.name].limits for each in offers if each.name in advised}
        return {
            node: tuple(
                replace(offer, limits=limits[offer]) if offer in limits else offer
                for offer in offers
                if offer in limits or not offer.lever.restarts
            )
            for node, offers in new.items()
        }

    @cached_property
    def _cpus_on_sale(self) -> dict[str | None, list[float]]:
        return {
            name: cpus
            for name, host in self.timeline.night.batch.hosts.items()
            if (cpus := [lever.cpus for lever in host.levers if lever.cpus])
        }

    @cached_property
    def _jobs_on(self) -> dict[str | None, list[tuple[str, Job]]]:
        jobs = defaultdict(list)
        for name, job in self.timeline.night.scheduled.jobs.items():
            jobs[job.host].append((name, job))
        return jobs

    @cached_property
    def _bypass(self) -> Bypass:
        night = self.timeline.night
        idle = night.batch.jobs.keys() - night.scheduled.jobs.keys()
        return Bypass({name: night.batch.jobs[name].after for name in idle})

    @cached_property
    def dawn(self) -> float:
        """No job can start sooner than this, and it is never after the opening."""
        release, batch = self.timeline.release, self.timeline.night.scheduled
        lists = (
            *(job.levers or () for job in batch.jobs.values()),
            *(p.levers for p in batch.prices),
        )
        may_move = (release > -np.inf) | any(lever.drop for levers in lists for lever in levers)
        if not (
            self.question.start_earlier or any(x.start_earlier for each in lists for x in each)
        ):
            may_move[:] = False
        start = np.where(release > -np.inf, release, 0.0)
        moved = [
            start[each.node] - each.shift
            for each in self.of(np.flatnonzero(may_move).tolist())
            if each.shift
        ]
        return float(min([start.min(initial=0.0), *moved]))
