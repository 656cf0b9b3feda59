"""From an estate to the content of a batch file.

The batch has no containers. Their conditions and start times go to the members that nothing else
in the container precedes, their ends become milestones, and their SLAs those of processes.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from restart_dask.formats.estate.conditions import (
    Completed,
    Condition,
    Constant,
    Either,
    Every,
    atoms,
    awaited,
    conjuncts,
)
from restart_dask.formats.estate.days import NEVER, Calendars
from restart_dask.formats.estate.entry import Entry, Estate
from restart_dask.formats.estate.pools import Precedence, as_hosts, hold_oversized, placement
from restart_dask.formats.estate.steps import EstateStep, steps_of
from restart_dask.formats.estate.times import BatchClock
from restart_dask.formats.source import ReadContext, Source
from restart_dask.model.dependencies import AllOf, AnyOf, Dependency
from restart_dask.model.job import Job, Repeat, Sla
from restart_dask.model.levers import MOST_RESTARTS
from restart_dask.model.overlay import Overlay, Process

_COPIED = (
    *("runtime", "command", "env", "user", "success_codes"),
    *("queue_priority", "copies", "copy_chances", "timeout", "retry_delay", "retry_timeouts"),
)
_DEFAULTS = {"copies": 1, "success_codes": (0,), "retry_timeouts": True}


class _Gate(NamedTuple):
    """All that holds a step back, its containers' share included."""

    after: tuple[Dependency, ...]
    start: str | None
    hold: bool
    repeat: Repeat | None


def lower(estate: Estate, context: ReadContext, batch_clock: BatchClock | None = None) -> Source:
    batch_clock = batch_clock or BatchClock.of(estate, context)
    calendars = Calendars()
    steps = steps_of(estate, batch_clock, calendars)
    hold_oversized(estate, context.sized_hosts)
    gates = _gates(steps)
    waits = {key: Precedence(gate.after, gate.repeat) for key, gate in gates.items()}
    hosts, pools = as_hosts(estate, context.sized_hosts, waits)
    shown = _with_jobs(estate, steps, gates)
    process_of, processes = _processes(estate, steps, shown)
    jobs: dict[str, Job | None] = {}
    for name in shown:
        step, gate = steps[name], gates[name]
        chain = [step.entry, *estate.ancestors(step.entry)]
        keys = {
            **gate._asdict(),
            "days": calendars.written(step.days),
            "process": process_of.get(name),
            "branch": next((each.branch for each in chain if each.branch), None),
            "unsupported": tuple(dict.fromkeys(it for each in chain for it in each.unsupported)),
            **placement(step.entry, pools),
        }
        jobs[name] = Job(**_given(keys), **_own_keys(step))
    _account_for_idle(estate, steps)
    promised = sum(bool(job and job.sla) for job in jobs.values()) + len(processes)
    estate.log.modelled("jobs and containers with SLAs", promised)
    parts = {"timezone": batch_clock.zone, "opens": batch_clock.opens, "calendars": calendars.named}
    overlay = Overlay(**_given(parts | {"hosts": hosts, "processes": processes, "jobs": jobs}))
    places = {name: entry.place for name, entry in estate.entries.items()}
    return Source(overlay, notes=estate.log.notes(estate.inside), places=places)


def _given(keys: dict[str, Any]) -> dict[str, Any]:
    """The keys that are not at their default, which for most is empty."""
    return {
        key: it for key, it in keys.items() if (it != _DEFAULTS[key] if key in _DEFAULTS else it)
    }


def _sla(**limits: str | float | None) -> Sla | None:
    given = _given(limits)
    return Sla(**given) if given else None


def _own_keys(step: EstateStep) -> dict[str, Any]:
    entry, timing = step.entry, step.timing
    keys = {"priority": entry.priority, "sla": _sla(end_by=timing.end_by)}
    if entry.is_container:
        # History may hold a container's span, which `runtime` alone would give way to.
        return {"runtime": 0.0, "set_runtime": 0.0, **_given(keys)}
    keys |= {
        "external": entry.kind == "wait",
        "sla": _sla(
            start_by=timing.start_by,
            end_by=timing.end_by,
            max_run=entry.max_run,
            min_run=entry.min_run,
        ),
    }
    levers = {"levers": ()} if entry.fixed else {}
    if entry.bypassed:
        return {"runtime": 0.0, "set_runtime": 0.0, **_given(keys)}
    if entry.kind == "milestone":
        return {"runtime": 0.0, **_given(keys), **levers}
    keys |= {key: getattr(entry, key) for key in _COPIED}
    return _given(keys | {"retries": min(entry.retries, MOST_RESTARTS)}) | levers


def _dependencies(condition: Condition) -> tuple[Dependency, ...]:
    if isinstance(condition, Completed):
        return (condition.name,)
    if isinstance(condition, Every):
        return tuple(dict.fromkeys(d for part in condition.parts for d in _dependencies(part)))
    if isinstance(condition, Either):
        ways = [_dependencies(part) for part in condition.parts if part is not Constant.OUTSIDE]
        members = tuple(way[0] if len(way) == 1 else AllOf(all=way) for way in ways)
        return ways[0] if len(ways) == 1 else (AnyOf(any=members),)
    return ()


def _gates(steps: dict[str, EstateStep]) -> dict[str, _Gate]:
    gates: dict[str, _Gate] = {}
    for key, step in steps.items():
        after, start = _dependencies(step.condition), step.timing.start
        if step.days == NEVER and not after:
            # So that it runs in its proper place if an overlay gives it days.
            named = (atom.name for atom in atoms(step.entry.condition))
            after = tuple(
                dict.fromkeys(name for name in named if name in gates or steps[name].days != NEVER)
            )
        hold, repeat = step.entry.hold and not step.is_end, _own_repeat(step, gates)
        if step.opening in gates:
            container = gates[step.opening]
            if not _follows_a_sibling(step, steps):
                after = tuple(dict.fromkeys(container.after + after))
                start, hold = start or container.start, hold or container.hold
                repeat = container.repeat or repeat
            elif container.repeat:
                repeat = _following([container])
        gates[key] = _Gate(after, start, hold, repeat)
    return gates


def _own_repeat(step: EstateStep, gates: dict[str, _Gate]) -> Repeat | None:
    """A container's next run waits for the end of the whole container."""
    entry, repeat, triggers = step.entry, step.timing.repeat, awaited(step.condition)
    if step.is_end:
        return None
    if triggers and (entry.consumes or (entry.triggered and not repeat)):
        repeat = _following(map(gates.get, triggers))
    last = {"after": (entry.name,)} if entry.is_container else {}
    return repeat and repeat.model_copy(update=_overlap(entry.max_runs) | last)


def _following(gates: Iterable[_Gate | None]) -> Repeat | None:
    """How a job repeats that runs once for each run of others."""
    runs = [gate.repeat.max_runs or 1 for gate in gates if gate and gate.repeat]
    return Repeat(with_predecessors=True, **_overlap(max(runs))) if runs else None


def _overlap(max_runs: int) -> dict[str, Any]:
    return {"overlap": True, "max_runs": max_runs} if max_runs > 1 else {}


def _follows_a_sibling(step: EstateStep, steps: dict[str, EstateStep]) -> bool:
    """Whether it waits for a member of its own container that runs whenever it does."""
    container = steps[step.opening or ""]
    return any(
        isinstance(part, Completed)
        and steps[part.name].entry.parent == container.entry.name
        and (part.if_absent == "blocks" or steps[part.name].days in (container.days, step.days))
        for part in conjuncts(step.condition)
    )


def _with_jobs(estate: Estate, steps: dict[str, EstateStep], gates: dict[str, _Gate]) -> list[str]:
    """The entries that become jobs. A folder does if something needs its end."""
    folders = {name for name, entry in estate.entries.items() if entry.kind == "folder"}
    if not folders:
        return list(estate.entries)
    needed = [atom.name for entry in estate.entries.values() for atom in atoms(entry.condition)]
    needed += [name for name in folders if steps[name].timing.end_by and steps[name].entry.parent]
    needed += [name for name in folders if gates[name].repeat]
    unneeded = folders.difference(
        inner for name in folders.intersection(needed) for inner in (name, *estate.inside(name))
    )
    return [name for name in estate.entries if name not in unneeded]


def _processes(
    estate: Estate, steps: dict[str, EstateStep], shown: list[str]
) -> tuple[dict[str, str], dict[str, Process | None]]:
    """A job's process is its nearest container with an SLA on its span, else its outermost."""
    has_job = set(shown)
    slas: dict[str, Sla] = {}
    for entry in filter(lambda entry: entry.is_container, estate.entries.values()):
        timing = steps[entry.name].timing
        end_by = None if entry.name in has_job else timing.end_by
        limits = {"max_run": entry.max_run, "min_run": entry.min_run}
        if sla := _sla(start_by=timing.start_by, end_by=end_by, **limits):
            slas[entry.name] = sla

    def nearest(entry: Entry) -> str:
        chain = [*([entry] if entry.is_container else []), *estate.ancestors(entry)]
        inner, *outer = [each for each in chain if each.name in slas] or chain[-1:]
        for container in outer:
            how = f"its SLA leaves out the jobs of '{inner.name}', which has one of its own"
            estate.log.approximated(how, container.place, container.name)
        return inner.name

    entries = (estate.entries[name] for name in shown)
    process_of = {e.name: nearest(e) for e in entries if e.parent or e.is_container}
    return process_of, {name: Process(sla=sla) for name, sla in slas.items()}


def _account_for_idle(estate: Estate, steps: dict[str, EstateStep]) -> None:
    for name, entry in estate.entries.items():
        if steps[name].days != NEVER:
            continue
        remark = "jobs that run only after a failure, or are switched off, have `days: never`"
        estate.log.assumed(remark, entry.place, name)
        box = steps[entry.parent] if entry.parent else None
        is_held = box and box.entry.kind == "box" and box.days != NEVER and not box.entry.ends_when
        if box and is_held and entry.days is None:
            how = "a member that never starts would keep its box running; here the box ends"
            estate.log.approximated(how, entry.place, name, box.entry.name)
