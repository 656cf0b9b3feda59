"""The alerts about a night: the cause of each, the best action, and the last moment for it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from restart_dask.analysis.blame import MOST_JOBS, jobs_to_blame
from restart_dask.analysis.forecast import Forecast
from restart_dask.analysis.wait_or_restart import RestartDecision, wait_or_restart
from restart_dask.history.clean import clean
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import some_of
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import History, Status, Try
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.schedule.blocked import Blocked
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slack import sla_slack
from restart_dask.schedule.slas import SlaConstraint
from restart_dask.simulate.simulation import Simulation
from restart_dask.views.charts.slas import sla_label
from restart_dask.views.commands.wait_or_restart import in_words
from restart_dask.views.words import chance, clock_time, roughly
from restart_dask.watching.alert import Alert, AlertEvent

OVERDUE_FACTOR = 1.5
"""Of its median, that a job may always take: a history without spread proves no limit."""

_BLOCKAGES = {
    "failed": ("failed, and has no retry left", "Rerun"),
    "hold": ("is on hold", "Release"),
    "timeout": ("needs longer than its timeout", "Raise the timeout of"),
}


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """A night at one moment, with the forecast of its rest."""

    day: BatchDay
    model: RuntimeModel
    forecast: Forecast
    margin: float
    """Seconds of delay that say nothing, as the source may be that far behind."""
    since: float
    """No job could have started before this: its scheduler was not running."""
    lists_running: bool
    """Whether the source is known to show a try before it has ended."""

    @property
    def problem(self) -> Problem:
        return self.forecast.problem

    @cached_property
    def _expected(self) -> Floats:
        """By node: when its try or wait began, and when that is over usually and at the latest."""
        problem, pending = self.problem, self.problem.progress.pending
        assert pending is not None
        nodes, began = pending.nodes, pending.began
        unstarted = ~problem.begun[nodes]
        has_slots = any(host.slots for host in problem.instances.hosts.values())
        # The last job to end may have freed the slot.
        earliest = np.fmax.reduce(problem.progress.end if has_slots else [], initial=self.since)
        began = np.where(unstarted, np.maximum(began, earliest), began)
        is_queued = self.forecast.times.start[nodes] > problem.now + problem.lag[nodes]
        began = np.where(unstarted & is_queued, np.inf, began)
        since = np.where(pending.since == pending.began, began, pending.since)
        rare = np.maximum(pending.rare, OVERDUE_FACTOR * pending.usual * ~pending.is_wait)
        times = np.full((3, len(problem.graph)), np.inf)
        times[:, nodes] = np.maximum(began, [began, since + pending.usual, since + rare])
        is_watched = self.awaited & ~(problem.progress.given_up | problem.progress.held)
        return np.where(is_watched, times, np.inf)

    @property
    def first_due(self) -> float:
        """When the night's first job started, or should."""
        starts = np.minimum(self.forecast.times.start, self._expected[0])
        return float(starts[self.problem.graph.is_job].min())

    @cached_property
    def awaited(self) -> Flags:
        """The nodes whose end the source has yet to show. It never shows a milestone's."""
        problem, progress = self.problem, self.problem.progress
        takes_time = (problem.median > 0) | progress.begun | ~np.isnan(problem.waits_from)
        is_over = progress.ended | progress.overtaken(problem.instances.graph)
        return np.asarray(takes_time & ~is_over & (problem.branches.chance == 1))

    @cached_property
    def overrun(self) -> Floats:
        """Seconds by which each node is later than usual to end or, if it has not, to start."""
        return np.asarray(self.problem.now - self._expected[1])

    @property
    def is_overdue(self) -> Flags:
        """The nodes that are later than on all but one night in a thousand."""
        return np.asarray(self.problem.now > self._expected[2] + self.margin)

    @cached_property
    def before_risks(self) -> Flags:
        """The nodes that some SLA at risk still waits for."""
        nodes = [sla.nodes for sla in self.forecast.at_risk]
        return (
            self._ancestors(np.concatenate(nodes)) if nodes else np.zeros_like(self.problem.begun)
        )

    def with_unlisted_tries(self) -> BatchDay:
        """The day, with a running try for each job that would usually have started."""
        graph, day, due = self.problem.graph, self.day, self._expected[1]
        numbers, opening = self.problem.instances.number, day.clock.opening
        tries = [
            Try(
                graph.names[it],
                opening + due[it],
                None,
                Status.RUNNING,
                day.date,
                instance=numbers[it],
            )
            for it in np.flatnonzero((self.overrun > 0) & ~self.problem.begun)
        ]
        return replace(
            day, history=clean(History.joined([day.tonight, History.of(tries)]), day.batch)[0]
        )

    def is_standing(self, place: int) -> bool:
        """Whether the typical night still meets an SLA, and no job before it is behind."""
        return bool(self.forecast.late_by[place] <= 0) and not self._behind(place)

    def blocked_sla(self, place: int) -> Alert:
        sla, jobs = self.forecast.slas[place], self.forecast.blocked_by[place]
        if_rerun = chance(self.forecast.chances_if_rerun[place], self.forecast.nights_behind)
        first = self.blocked_job(jobs[0])
        return self._alert(
            "blocked",
            sla,
            probability=0.0,
            cause=" ".join(f"{it.job} {_BLOCKAGES[it.reason][0]}." for it in jobs[:MOST_JOBS]),
            jobs=tuple(it.job for it in jobs),
            act_by=first.act_by,
            advice=f"{first.advice} If that is done at once, the chance is {if_rerun}.",
        )

    def blocked_job(self, job: Blocked) -> Alert:
        state, action = _BLOCKAGES[job.reason]
        return self._alert(
            "blocked",
            job.job,
            cause=f"{job.job} {state}.",
            jobs=(job.job,),
            act_by=job.rerun_by,
            advice=self._by(job.rerun_by, f"{action} {job.job}"),
        )

    def sla_at_risk(self, place: int) -> Alert:
        problem, sla = self.problem, self.forecast.slas[place]
        met, behind = float(self.forecast.chances[place]), self._behind(place)
        jobs = tuple(dict.fromkeys(problem.graph.names[node] for node in behind))
        if not (cause := " ".join(map(self._state_of, behind))):
            jobs = self._to_blame(place)
            is_late = self.forecast.late_by[place] > 0
            cause = "It is due too early." if is_late else "Some nights never get that far."
            cause = f"Most of the delay is in {some_of(jobs)}." if jobs else cause
        pending = [node for job in jobs for node in self._unfinished(job)]
        is_lost = problem.progress.ended[sla.nodes].all() or (
            sla.kind.endswith("_by") and problem.now > sla.limit
        )
        act_by, advice = (
            (None, "It can no longer be met: tell those who depend on it.")
            if is_lost
            else self._action(sla, behind or pending)
        )
        return self._alert(
            "at_risk",
            sla,
            probability=met,
            cause=f"Its chance is {chance(met, self.forecast.nights_behind)}. {cause}",
            jobs=jobs,
            act_by=act_by,
            advice=advice,
        )

    def overdue(self, node: int) -> Alert:
        name = self.problem.graph.names[node]
        waiting, slas = self.problem.graph.successors.reachable([node]), self.forecast.slas
        after = [place for place in self.forecast.worst_first if waiting[slas[place].nodes].any()]
        act_by = self._last_fresh_start(self.problem.slas, node)
        return self._alert(
            "overdue",
            name,
            probability=float(self.forecast.chances[after[0]]) if after else None,
            cause=self._state_of(node),
            jobs=(name,),
            act_by=act_by,
            advice=f"No SLA is at risk yet. {self._by(act_by, self._inquiry(node))}",
        )

    def _alert(self, event: AlertEvent, about: SlaConstraint | str, **rest: Any) -> Alert:
        day, heading = self.problem.day, event.replace("_", " ").capitalize()
        rest |= {"job": about} if isinstance(about, str) else about.to_json()
        return Alert(
            event=event,
            title=f"{heading}: {about if isinstance(about, str) else sla_label(day, about)}",
            time=day.moment(self.problem.now).isoformat(timespec="seconds"),
            date=day.date.isoformat(),
            **rest,
        )

    def _action(self, sla: SlaConstraint, nodes: list[int]) -> tuple[float, str]:
        """A restart if one helps. Else what can be done about the first of `nodes`."""
        problem = self.problem
        decisions = self._decisions(frozenset(problem.graph.names[node] for node in nodes))
        restart = " ".join(
            f"{it.job}: {in_words(problem.day, it)}" for it in decisions[:1] if it.gains
        )
        if decisions and decisions[0].at is not None:
            return decisions[0].at, restart
        act_by = self._last_fresh_start((sla,), nodes[0]) if nodes else None
        act_by = problem.now if act_by is None else act_by
        action = "Find the cheapest change with `if-what --as-of now --meet-slas`"
        if nodes and self.overrun[nodes[0]] > 0:
            action = self._inquiry(nodes[0])
        return act_by, f"{self._by(act_by, action)} {restart}".rstrip()

    @cached_property
    def _decisions(self) -> Callable[[frozenset[str]], list[RestartDecision]]:
        """Whether to restart some jobs. One slow job may put thousands of SLAs at risk."""
        day, simulation = self.day, self._simulation
        return cache(lambda jobs: wait_or_restart(day, simulation, jobs=jobs)[0])

    def _last_fresh_start(self, slas: tuple[SlaConstraint, ...], node: int) -> float | None:
        """The latest start of a new try that meets the SLAs at typical run times; at least now."""
        problem, times = replace(self.problem, slas=slas), self.forecast.times
        slack = sla_slack(problem, times, np.array([node], np.int32))[node]
        needs = problem.median[node] if np.isnan(problem.waits_from[node]) else 0
        return (
            None if math.isinf(slack) else max(float(times.end[node] + slack - needs), problem.now)
        )

    def _behind(self, place: int) -> list[int]:
        """The nodes before an SLA that are behind, the worst first."""
        late = self._ancestors(self.forecast.slas[place].nodes) & (self.overrun > self.margin)
        return sorted(np.flatnonzero(late).tolist(), key=lambda it: -self.overrun[it])[:MOST_JOBS]

    def _to_blame(self, place: int) -> tuple[str, ...]:
        if place in self.forecast.blame:
            return self.forecast.blame[place]
        nights = len(self.forecast.simulated.outcome.end) if self.forecast.simulated else 0
        return jobs_to_blame(self._simulation, nights, [place])[place]

    def _unfinished(self, job: str) -> list[int]:
        instances = self.problem.instances
        nodes = instances.by_job.of(instances.jobs.index(job))
        return [int(node) for node in nodes[~self.problem.progress.ended[nodes]][:1]]

    def _ancestors(self, nodes: Indices) -> Flags:
        return self.problem.graph.predecessors.reachable(nodes.tolist())

    def _state_of(self, node: int) -> str:
        problem, label = self.problem, self.problem.instances.labels[node]
        began, usual, _ = self._expected[:, node]
        if not problem.begun[node]:
            doubt = "" if self.lists_running else ", unless the source lists finished runs only"
            return f"{label} could have started at {self._time(began)}, and has not{doubt}."
        if self._is_input(node):
            return f"{label} still waits for its input, which was due at {self._time(usual)}."
        ran, usually = roughly(problem.now - began), roughly(usual - began)
        return f"{label} has run for {ran}, and usually takes {usually}."

    def _inquiry(self, node: int) -> str:
        label = self.problem.instances.labels[node]
        if self._is_input(node):
            return f"Chase the input of {label}"
        state = "is slow" if self.problem.begun[node] else "has not started"
        return f"Find out why {label} {state}"

    def _is_input(self, node: int) -> bool:
        return self.day.batch.jobs[self.problem.graph.names[node]].external

    def _by(self, time: float | None, action: str) -> str:
        """The time comes first, since "has not started by 01:00" would read as a fact."""
        if time is None:
            return f"{action}."
        when = f"By {self._time(time)}" if time > self.problem.now else "At once"
        return f"{when}, {action[0].lower()}{action[1:]}."

    def _time(self, seconds: float) -> str:
        """Rounded down: to the minute, unless the whole night is a matter of minutes."""
        step = 60 if self.forecast.end - self.forecast.times.start.min() > 600 else 1
        return clock_time(self.problem.day, seconds // step * step)

    @cached_property
    def _simulation(self) -> Simulation:
        return Simulation.of(self.day, 0, self.model)
