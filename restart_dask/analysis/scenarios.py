"""Common scenarios, and the overlays that they are short for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

from restart_dask.model.batch import Batch
from restart_dask.model.checks import users_of
from restart_dask.model.dependencies import AllOf, AnyOf, Dependency, members, names_in
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.levers import name_matches
from restart_dask.model.merging import without
from restart_dask.model.options import NamedValues, Parsed, named_values, option_group, pairs, texts
from restart_dask.model.overlay import Overlay
from restart_dask.model.part import Part

Document = dict[str, Any]
Pairs = Iterable[tuple[str, ...]]


def _workloads(given: float | str | Mapping[str, Any] | Sequence[str]) -> dict[str, Any]:
    each: Any = [given] if isinstance(given, str | float | int) else given
    if not isinstance(each, Mapping):
        each = [it if "=" in str(it) else ("*", it) for it in each]
    return dict(pairs(each, "price=2"))


def _outages(given: Sequence[Any]) -> list[tuple[str, ...]]:
    outages = []
    for host, *span in pairs(given, "db1=23:00..01:00"):
        times = span if len(span) > 1 else span[0].split(".." if ".." in span[0] else "-")
        if len(times) != 2:
            raise InputError(f"expected two times like 23:00..01:00, but found '{span[0]}'")
        outages.append((host, *times))
    return outages


_Dependencies = Parsed[Sequence[tuple[str, str] | str] | None, Pairs]
_dependencies = partial(pairs, example="report=audit")


@option_group
class Changes:
    """The change (JOB may be a pattern or a process, and each option may be repeated).

    Parameters
    ----------
    add
        JOB=DURATION: a new job.
    add_dependency
        JOB=OTHER: the job also waits for the other.
    drop_dependency
        JOB=OTHER: the job no longer waits for the other.
    runtime
        JOB=DURATION: a new median run time.
    scale
        JOB=FACTOR: multiply the run time.
    workload
        FACTOR, or JOB=FACTOR: more or less work.
    cpus
        JOB=N or HOST=N.
    start
        JOB=TIME: a new start time.
    slots
        HOST=N: how many jobs run on it at once.
    outage
        HOST=FROM..UNTIL, such as db1=23:00..01:00.
    remove
        JOB: its successors then wait for its predecessors.
    """

    add: NamedValues = named_values("audit=20m")
    add_dependency: _Dependencies = Parsed(_dependencies)
    drop_dependency: _Dependencies = Parsed(_dependencies)
    runtime: NamedValues = named_values("price=40m")
    scale: NamedValues = named_values("price=1.5")
    workload: Parsed[float | Mapping[str, Any] | Sequence[str] | None, Document] = Parsed(
        _workloads
    )
    cpus: NamedValues = named_values("price=16")
    start: NamedValues = named_values("extract=19:00")
    slots: NamedValues = named_values("db1=8")
    outage: Parsed[Sequence[tuple[str, str, str] | str] | None, object] = Parsed(_outages)
    remove: Parsed[str | Sequence[str] | None, tuple[str, ...]] = Parsed(texts)


def overlays_for(batch: Batch, changes: Changes) -> list[Overlay]:
    """One overlay for each kind of change, in the order of `Changes`."""
    overlays = []
    for kind in (option.name for option in fields(Changes)):
        if given := getattr(changes, kind):
            try:
                overlays.append(Overlay.from_dict(_document(batch, kind, given)))
                batch = batch.overlaid(overlays[-1])
            except InputError as error:
                raise InputError(f"--{kind.replace('_', '-')}: {error.cause}") from None
    return overlays


def _document(batch: Batch, kind: str, given: Any) -> Document:
    match kind:
        case "add":
            for name in given.keys() & batch.jobs.keys():
                raise InputError(f"'{name}' is a job already; change it with --runtime")
            return {"jobs": {name: {"runtime": runtime} for name, runtime in given.items()}}
        case "add_dependency" | "drop_dependency":
            return {"jobs": _rewired(batch, given, adding=kind == "add_dependency")}
        case "slots":
            return {"hosts": {_host(batch, name): {"slots": it} for name, it in given.items()}}
        case "outage":
            return {"hosts": _with_outages(batch, given)}
        case "remove":
            return {"jobs": {name: None for it in given for name in _jobs(batch, it)}}
        case _:
            return _with_key(batch, kind, given)


def _with_key(batch: Batch, key: str, values: Mapping[str, Any]) -> Document:
    """A pattern passes over external jobs, which only wait. Factors multiply those in the file."""
    document: Document = {"jobs": {}, "hosts": {}}
    for pattern, value in values.items():
        if key == "cpus" and pattern not in batch.jobs and pattern in _hosts(batch):
            document["hosts"][pattern] = {key: value}
            continue
        for name in _jobs(batch, pattern):
            job = batch.jobs[name]
            if name == pattern or key == "start" or not job.external:
                is_factor = key in ("scale", "workload")
                written = getattr(job, key) * _factor(value) if is_factor else value
                document["jobs"][name] = {"set_runtime" if key == "runtime" else key: written}
    return document


def _factor(given: float | str) -> float:
    text = str(given).strip().removesuffix("x")
    try:
        factor = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(f"'{given}' is not a factor: write 1.2, 120% or +20%") from None
    return factor + (text.endswith("%") and text.startswith(("+", "-")))


def _rewired(batch: Batch, pairs: Pairs, *, adding: bool) -> Document:
    after: dict[str, tuple[Dependency, ...]] = {}
    for pattern, other in pairs:
        befores, found = _jobs(batch, other), False
        for name in _jobs(batch, pattern):
            present = after.get(name, batch.jobs[name].after)
            found |= not set(befores).isdisjoint(names_in(present))
            added = (before for before in befores if before != name or other == pattern)
            after[name] = (*present, *added) if adding else tuple(_without(present, set(befores)))
        if not (adding or found):
            raise InputError(f"'{pattern}' does not wait for '{other}'")
    return {name: {"after": waits} for name, waits in after.items()}


def _without(after: Iterable[Dependency], gone: set[str]) -> Iterator[Dependency]:
    for dependency in after:
        if isinstance(dependency, str):
            yield from {dependency} - gone
        elif kept := tuple(_without(members(dependency), gone)):
            yield AnyOf(any=kept) if isinstance(dependency, AnyOf) else AllOf(all=kept)


def _with_outages(batch: Batch, outages: Iterable[tuple[str, str, str]]) -> Document:
    hosts: Document = {}
    for name, start, end in outages:
        planned = batch.hosts[name].down if _host(batch, name) in batch.hosts else ()
        hosts.setdefault(name, {"down": [*planned]})["down"].append({"start": start, "end": end})
    return hosts


def _jobs(batch: Batch, pattern: str) -> list[str]:
    if pattern in batch.jobs:
        return [pattern]
    jobs = batch.jobs.items()
    found = [name for name, job in jobs if job.process == pattern or name_matches(name, pattern)]
    if not found and pattern != "*":
        raise InputError(
            f"no job or process is called '{pattern}'{did_you_mean(pattern, batch.jobs)}"
        )
    return found


def _hosts(batch: Batch) -> set[str]:
    return {*batch.hosts, *users_of("host", batch.jobs)}


def _host(batch: Batch, name: str) -> str:
    if name not in (hosts := _hosts(batch)):
        others = f"; there are {some_of(sorted(hosts))}" if hosts else ""
        raise InputError(f"unknown host '{name}'{did_you_mean(name, hosts) or others}")
    return name


def described(before: Batch, after: Batch) -> tuple[str, ...]:
    """A scenario in words: each change, with all that it applies to."""
    gone = [name for name in before.jobs if name not in after.jobs]
    new = [name for name in after.jobs if name not in before.jobs]
    changes = {"removed": gone, "added": new}
    for was, now in (
        (without(before.jobs, set(gone)), after.jobs),
        (before.hosts, after.hosts),
        (before.processes, after.processes),
    ):
        for name, entry in now.items():
            old = was.get(name) or (entry if name in new else type(entry)())
            if old is not entry:
                for change in _changed_keys(old, entry):
                    changes.setdefault(change, []).append(name)
    for key in ("timezone", "opens", "days", "calendars"):
        changes[f"other {key}"] = ["the batch"] * (getattr(before, key) != getattr(after, key))
    return tuple(f"{some_of(names, 2)}: {change}" for change, names in changes.items() if names)


def _changed_keys(old: Part, new: Part) -> Iterator[str]:
    keys = [key for key in type(new).model_fields if getattr(old, key) != getattr(new, key)]
    for key, value in new.model_dump(mode="json", include=set(keys)).items():
        if key in ("scale", "workload") and getattr(old, key):
            yield f"{key} {value / getattr(old, key) - 1:+.0%}"
        elif key == "down":
            yield "down " + (
                ", ".join(f"from {it['start']} to {it['end']}" for it in value) or "never"
            )
        elif key != "runtime" or "set_runtime" not in keys:
            yield f"{key.removeprefix('set_').replace('_', ' ')} {_plainly(value)}"


def _plainly(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key} {_plainly(it)}" for key, it in value.items() if it)
    if isinstance(value, list):
        return some_of(map(_plainly, value), 3) or "none"
    return f"{value:g}" if isinstance(value, float) else "none" if value is None else str(value)
