"""From an estate to the content of a batch file.

The batch has no containers. Their conditions and start times go to the members that nothing else
in the container precedes, their ends become milestones, and their SLAs those of processes.
"""

from collections.abc import Container, Iterable
from operator import attrgetter
from typing import Any

from restart_dask.formats.estate import conditions
from restart_dask.formats.estate.conditions import And, Completed, Condition, Or, awaited, outcomes
from restart_dask.formats.estate.days import NEVER, Calendars
from restart_dask.formats.estate.definitions import Estate, JobDefinition
from restart_dask.formats.estate.pools import Gate, as_hosts, hold_oversized, placement
from restart_dask.formats.estate.steps import EstateStep, Steps, steps_of
from restart_dask.formats.estate.times import BatchClock
from restart_dask.formats.source import Place, Source
from restart_dask.model.dependencies import AllOf, AnyOf, Dependency
from restart_dask.model.job import Repeat
from restart_dask.model.levers import MOST_RESTARTS
from restart_dask.model.overlay import Overlay

_COPIED = (
    *("command", "env", "user", "success_codes", "queue_priority"),
    *("copies", "copy_chances", "timeout", "retry_delay", "retry_timeouts"),
)
_copied = attrgetter(*_COPIED)
_DEFAULTS = _copied(JobDefinition("", Place("")))


def to_source(estate: Estate, clock: BatchClock | None = None) -> Source:
    """The batch, with the notes on how each construct was taken."""
    clock, calendars = clock or BatchClock.of(estate), Calendars()
    steps = steps_of(estate, clock, calendars)
    hold_oversized(estate)
    gates = _gates(steps)
    hosts, room = as_hosts(estate, gates)
    names = _with_jobs(estate, steps, gates)
    slas = _process_slas(estate, steps, set(names))
    jobs = {}
    for name in names:
        others = gates[name]._asdict() | {"days": calendars.written(steps[name].days)}
        jobs[name] = _keys(steps[name], slas, others | placement(estate.jobs[name], room))
    promised = sum("sla" in keys for keys in jobs.values()) + len(slas)
    estate.log.modelled("jobs and containers with SLAs", promised)
    for name, job in estate.jobs.items():
        if steps[name].days == NEVER:
            _note_never_run(job, steps)
    for name, note in ((name, note) for name, job in estate.jobs.items() for note in job.notes):
        estate.log.add(*note, name)
    document = {"timezone": clock.zone, "opens": clock.opens, "calendars": calendars.named}
    processes = {name: {"sla": sla} for name, sla in slas.items()}
    overlay = Overlay.from_dict(_given(**document, hosts=hosts, processes=processes, jobs=jobs))
    places = {name: job.place for name, job in estate.jobs.items()}
    return Source(overlay, notes=estate.log.notes(estate.inside), places=places)


def _given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}


def _keys(step: EstateStep, slas: Container[str], others: dict[str, Any]) -> dict[str, Any]:
    """A job's keys in the batch file, without those that are at their default."""
    job, timing, lineage = step.job, step.timing, step.job.lineage
    is_span, is_work = job.is_container, job.kind in ("work", "wait")
    sla: dict[str, Any] = {"end_by": timing.end_by}
    if not is_span:
        sla |= {"start_by": timing.start_by, "max_run": job.max_run, "min_run": job.min_run}
    keys = _given(
        **others,
        process=_process(lineage if is_span else lineage[1:], slas),
        branch=next(filter(None, [each.branch for each in lineage]), None),
        unsupported=tuple({what: None for each in lineage for what in each.unrunnable}),
        priority=job.priority,
        sla=any(sla.values()) and _given(**sla),
        external=job.kind == "wait",
        runtime=job.runtime,
        retries=is_work and min(job.retries, MOST_RESTARTS),
    )
    if is_span or job.bypassed:
        # History may hold a container's span, which `runtime` alone would give way to.
        return keys | {"runtime": 0.0, "set_runtime": 0.0}
    if job.fixed:
        keys["levers"] = ()
    own = zip(_COPIED, _copied(job), _DEFAULTS, strict=True)
    changed = {key: value for key, value, default in own if value != default}
    return keys | (changed if is_work else {"runtime": 0.0})


def _dependencies(condition: Condition) -> tuple[Dependency, ...]:
    if isinstance(condition, Completed):
        return (condition.name,)
    if isinstance(condition, And):
        return tuple({it: None for part in condition.parts for it in _dependencies(part)})
    if isinstance(condition, Or):
        ways = [_dependencies(part) for part in condition.parts if part is not conditions.OUTSIDE]
        members = tuple(way[0] if len(way) == 1 else AllOf(all=way) for way in ways)
        return ways[0] if len(ways) == 1 else (AnyOf(any=members),)
    return ()


def _gates(steps: Steps) -> dict[str, Gate]:
    gates: dict[str, Gate] = {}
    for key, step in steps.items():
        after, start = _dependencies(step.condition), step.timing.start
        if step.days == NEVER and not after:
            # So that it runs in its proper place if an overlay gives it days.
            named = dict.fromkeys(outcome.name for outcome in outcomes(step.job.condition))
            after = tuple(name for name in named if name in gates or steps[name].days != NEVER)
        hold, repeat = (False, None) if step.is_end else (step.job.hold, _own_repeat(step, gates))
        if step.opening in gates:
            container = gates[step.opening]
            if not _follows_a_sibling(step, steps[step.opening], steps):
                after = tuple(dict.fromkeys(container.after + after))
                start, hold = start or container.start, hold or container.hold
                repeat = container.repeat or repeat
            elif container.repeat:
                repeat = _following([container])
        gates[key] = Gate(after, start, hold, repeat)
    return gates


def _own_repeat(step: EstateStep, gates: dict[str, Gate]) -> Repeat | None:
    """A container's next run waits for the end of the whole container."""
    job, repeat = step.job, step.timing.repeat
    if (job.consumes or (job.triggered and not repeat)) and (triggers := awaited(step.condition)):
        repeat = _following(map(gates.get, triggers))
    last = {"after": (job.name,)} if repeat and job.is_container else {}
    return repeat and repeat.model_copy(update=_overlap(job.max_runs) | last)


def _following(gates: Iterable[Gate | None]) -> Repeat | None:
    """How a job repeats that runs once for each run of others."""
    runs = [gate.repeat.max_runs or 1 for gate in gates if gate and gate.repeat]
    return Repeat(with_predecessors=True, **_overlap(max(runs))) if runs else None


def _overlap(max_runs: int) -> dict[str, Any]:
    return {"overlap": True, "max_runs": max_runs} if max_runs > 1 else {}


def _follows_a_sibling(step: EstateStep, container: EstateStep, steps: Steps) -> bool:
    """Whether it waits for a member of its own container that runs whenever it does."""
    return any(
        isinstance(part, Completed)
        and steps[part.name].job.parent is container.job
        and (part.if_absent == "blocks" or steps[part.name].days in (container.days, step.days))
        for part in conditions.conjuncts(step.condition)
    )


def _with_jobs(estate: Estate, steps: Steps, gates: dict[str, Gate]) -> list[str]:
    """The definitions that become jobs. A folder does if something needs its end."""
    folders = {name for name, job in estate.jobs.items() if job.kind == "folder"}
    needed = [it.name for job in estate.jobs.values() if folders for it in outcomes(job.condition)]
    needed += [name for name in folders if steps[name].timing.end_by and steps[name].job.parent]
    needed += [name for name in folders if gates[name].repeat]
    unneeded = folders.difference(needed, *map(estate.inside, folders.intersection(needed)))
    return [name for name in estate.jobs if name not in unneeded]


def _process_slas(estate: Estate, steps: Steps, jobs: set[str]) -> dict[str, dict[str, Any]]:
    """The SLAs on the spans of containers. One that is among `jobs` has its deadline there."""
    slas = {}
    for name, box in ((name, job) for name, job in estate.jobs.items() if job.is_container):
        timing, limits = steps[name].timing, {"max_run": box.max_run, "min_run": box.min_run}
        end_by = None if name in jobs else timing.end_by
        slas[name] = _given(start_by=timing.start_by, end_by=end_by, **limits)
    return {name: sla for name, sla in slas.items() if sla}


def _process(containers: list[JobDefinition], slas: Container[str]) -> str | None:
    """A job's process is its nearest container with an SLA on its span, else its outermost."""
    chosen = [each for each in containers if each.name in slas] or containers[-1:]
    for outer in chosen[1:]:
        inner = chosen[0].name
        outer.approximated(f"its SLA leaves out the jobs of '{inner}', which has one of its own")
    return chosen[0].name if chosen else None


def _note_never_run(job: JobDefinition, steps: Steps) -> None:
    job.assumed("jobs that run only after a failure, or are switched off, have `days: never`")
    box = job.parent
    is_held = box and box.kind == "box" and steps[box.name].days != NEVER and not box.ends_when
    if box and is_held and job.days is None:
        how = "a member that never starts would keep its box running; here the box ends"
        box.approximated(how, job.place)
