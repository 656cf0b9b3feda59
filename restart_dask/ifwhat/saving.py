"""A plan as an overlay: what it changes, and the levers that are left."""

import math
from collections import defaultdict
from typing import Any

from restart_dask.ifwhat.actions import HOST, Action, Plan
from restart_dask.model.dependencies import Dependency
from restart_dask.model.job import Job
from restart_dask.model.levers import Lever
from restart_dask.model.overlay import Host, Overlay
from restart_dask.schedule.problem import Problem

_RUN_TIME_KINDS = {"cut", "runtime", "cpus", "restarts"}


def overlay_of(plan: Plan, timeline: Problem) -> Overlay:
    """Laid over the timeline's batch, it gives the times that the plan was chosen for."""
    of_hosts: dict[str, list[Action]] = defaultdict(list)
    of_jobs: dict[str, list[Action]] = defaultdict(list)
    for offer in sorted(plan):
        (of_hosts if offer.node == HOST else of_jobs)[offer.name].append(offer)
    hosts = {name: _host(timeline, name, offers) for name, offers in of_hosts.items()}
    jobs = {name: _job(timeline, name, offers) for name, offers in of_jobs.items()}
    if any(offer.kind == "runtime" or _learns_its_start(timeline, offer) for offer in plan):
        draft = timeline.changed(timeline.night.with_scenario(_overlay(hosts, jobs)))
        for offer in plan:
            if offer.node != HOST:
                jobs[offer.name] |= _correction(timeline, draft, offer)
    return _overlay(hosts, jobs)


def _overlay(hosts: dict[str, Host], jobs: dict[str, dict[str, Any]]) -> Overlay:
    parts = {"hosts": hosts, "jobs": {name: Job(**keys) for name, keys in jobs.items()}}
    return Overlay.from_dict({key: part for key, part in parts.items() if part})


def _host(timeline: Problem, name: str, offers: list[Action]) -> Host:
    changes = {offer.kind: getattr(offer.lever, offer.kind) for offer in offers}
    levers = timeline.night.batch.hosts[name].levers
    return Host(**changes, levers=tuple(each for each in levers if each.kind not in changes))


def _job(timeline: Problem, name: str, offers: list[Action]) -> dict[str, Any]:
    batch = timeline.night.batch
    job, keys = batch.jobs[name], dict[str, Any]()
    for offer in offers:
        lever = offer.lever
        if lever.cut is not None:
            keys["scale"] = job.scale * (1 - lever.cut)
        elif lever.runtime is not None:
            keys |= {"set_runtime": lever.runtime} | ({} if job.scale == 1 else {"scale": 1.0})
        elif lever.cpus is not None:
            keys["cpus"] = lever.cpus
        elif offer.limits:
            keys["restart_after"] = offer.limits
        elif offer.shift:
            keys["start"] = _time(timeline, job, _release(timeline, offer) - offer.shift)
    if dropped := {offer.lever.drop for offer in offers if offer.lever.drop}:
        after: tuple[Dependency, ...] = tuple(each for each in job.after if each not in dropped)
        keys["after"] = after
    used = {_choice(offer.lever) for offer in offers}
    left = tuple(each for each in batch.levers_of(name) or () if _choice(each) not in used)
    return keys | {"levers": left}


def _choice(lever: Lever) -> tuple[str, str | None]:
    """Levers that make the same choice are alternatives: taking one uses up all."""
    return "run" if lever.kind in _RUN_TIME_KINDS else lever.kind, lever.drop


def _release(timeline: Problem, offer: Action) -> float:
    release = float(timeline.release[offer.node])
    return 0.0 if release == -math.inf else release


def _time(timeline: Problem, job: Job, seconds: float) -> str:
    """A clock time where one means this moment, since it still will when the clocks change."""
    day = timeline.day
    if day.clock.opens is not None and not (job.start or "").lstrip().startswith(("+", "-")):
        clock = day.moment(seconds).strftime("%H:%M:%S")
        if day.seconds(clock) == seconds:
            return clock.removesuffix(":00")
    return f"{seconds:+.9f}".rstrip("0").rstrip(".") + "s"


def _learns_its_start(timeline: Problem, offer: Action) -> bool:
    """A root without a `start` has its usual wait as lag, which a `start` then explains."""
    return bool(offer.shift and timeline.lag[offer.node] and not _written(timeline, offer).start)


def _written(timeline: Problem, offer: Action) -> Job:
    return timeline.night.batch.jobs[offer.name]


def _correction(timeline: Problem, draft: Problem, offer: Action) -> dict[str, Any]:
    """What makes up for the workload, CPUs or lag that bear on a key once it is written."""
    node = draft.graph.node[offer.name]
    if offer.lever.runtime and draft.runtime[node] != offer.lever.runtime:
        return {"scale": offer.lever.runtime / float(draft.runtime[node])}
    if _learns_its_start(timeline, offer):
        waited = float(timeline.lag[offer.node] - draft.lag[node])
        start = _release(timeline, offer) + waited - offer.shift
        return {"start": _time(timeline, _written(timeline, offer), start)}
    return {}
