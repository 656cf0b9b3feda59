"""A manifest and its run results as a batch with its history. Threads are the slots of a host."""

import datetime as dt
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from restart_dask.formats.account import Account
from restart_dask.formats.dbt import graph
from restart_dask.formats.dbt.artifacts import Invocation, Manifest, Node, read_artifact
from restart_dask.formats.files import reporting
from restart_dask.formats.source import Known, Place, Source
from restart_dask.model.clock import Clock, parse_opening, parse_zone
from restart_dask.model.history import History, Status, Try
from restart_dask.model.job import Job
from restart_dask.model.overlay import Host, Overlay

HOST = "dbt"

_RUNNABLE = ("model", "seed", "snapshot", "test", "unit_test", "function")
_NEVER_QUEUED = ("analysis", "operation", "sql_operation", "rpc")
_STATUSES = {
    **dict.fromkeys(("success", "pass", "warn"), Status.SUCCESS),
    **dict.fromkeys(("error", "fail", "runtime error", "partial success"), Status.FAILED),
}


def read(paths: Sequence[str], known: Known, histories: Sequence[str] = ()) -> Source:
    """Run results tell what the batch is, so those given as `histories` count here too."""
    account = Account()
    defining = [read_artifact(path) for path in paths]
    artifacts = [*defining, *map(read_artifact, histories)]
    by_id = {
        each.metadata.invocation_id or each.began: each
        for each in artifacts
        if isinstance(each, Invocation)
    }
    invocations = sorted(by_id.values(), key=lambda each: each.began)
    history = _history(invocations, known, account)
    manifests = [each for each in defining if isinstance(each, Manifest)]
    if not manifests:
        return Source(history=history, notes=account.notes())
    manifest = max(reversed(manifests), key=lambda each: each.metadata.generated_at)
    for other in (each for each in manifests if each is not manifest):
        account.skipped("of several manifests only the latest is used", Place(other.file))
    with reporting(Path(manifest.file)):
        overlay = _batch(manifest, invocations, known, account)
    places = dict.fromkeys(overlay.jobs, Place(manifest.file))
    return Source(overlay, history, account.notes(), places=places)


def _history(invocations: list[Invocation], known: Known, account: Account) -> History:
    """dbt has no schedule. Until the day's opening is known, its clock times would mean nothing."""
    opens = parse_opening(known.opens) if known.opens else None
    clock = Clock(parse_zone(known.timezone or "UTC"), opens)
    tries = []
    numbers: dict[tuple[str, dt.date], int] = {}
    for invocation in invocations:
        date = clock.day_at(dt.datetime.fromtimestamp(invocation.began, dt.UTC)).date
        for result in invocation.results:
            name, runtime = result.unique_id, result.execution_time
            if result.status not in _STATUSES:
                remark = f"results with the status '{result.status}' have no run time"
                account.skipped(remark, Place(invocation.file), name)
                continue
            number = numbers[name, date] = numbers.get((name, date), 0) + 1
            start = result.start if opens else None
            end = start and start + runtime
            tries.append(Try(name, start, end, _STATUSES[result.status], date, runtime, number))
    return History.of(tries)


def _batch(
    manifest: Manifest, invocations: list[Invocation], known: Known, account: Account
) -> Overlay:
    nodes = manifest.nodes | manifest.unit_tests
    ran = {result.unique_id for each in invocations for result in each.results}
    is_build = not invocations or any(each.args.which == "build" for each in invocations)
    after = graph.waits(manifest, _selected(manifest, invocations, account), is_build=is_build)
    first, last = (_hooks(nodes, ran, tag) for tag in ("on-run-start", "on-run-end"))
    awaited = {name for before in after.values() for name in before}
    leaves = [name for name in after if name not in awaited]
    jobs: dict[str, Job | None] = {}
    jobs |= _chain(first, [])
    for name, before in after.items():
        account.modelled(f"{nodes[name].resource_type}s".replace("_", " "))
        waits = tuple(before or first[-1:])
        jobs[name] = Job(after=waits, host=HOST) if waits else Job(host=HOST)
    jobs |= _chain(last, leaves)
    account.modelled("hooks", len(first + last))
    threads = _threads(invocations, Place(manifest.file), known, account)
    parts = {
        "name": manifest.metadata.project_name,
        "hosts": threads and {HOST: Host(slots=threads)},
    }
    return Overlay.from_dict({key: part for key, part in parts.items() if part} | {"jobs": jobs})


def _selected(manifest: Manifest, invocations: list[Invocation], account: Account) -> set[str]:
    """All that can run; but where no result is of a whole build, only what has a result."""
    nodes, place = manifest.nodes | manifest.unit_tests, Place(manifest.file)
    runnable = {
        name
        for name, node in nodes.items()
        if node.resource_type in _RUNNABLE and node.config.enabled and not node.is_ephemeral
    }
    account.modelled("ephemeral models", sum(node.is_ephemeral for node in nodes.values()))
    for name, node in nodes.items():
        if node.resource_type not in _RUNNABLE + _NEVER_QUEUED:
            account.unsupported(
                f"nodes of the type '{node.resource_type}' are left out", place, name
            )
    if not invocations:
        return runnable
    selections = [{result.unique_id for result in each.results} for each in invocations]
    ran = set[str]().union(*selections)
    if len({frozenset(selection) for selection in selections}) > 1:
        account.approximated("the runs selected different nodes; the batch has them all", place)
    if strangers := sorted(ran - nodes.keys()):
        account.skipped("results of nodes that the manifest does not have", place, *strangers)
    is_partial = all(each.is_partial for each in invocations)
    if unrun := sorted(runnable - ran):
        fate = "are left out, as no run selected them" if is_partial else "need a run time"
        account.approximated(f"nodes without results {fate}", place, *unrun)
    return runnable & ran if is_partial else runnable


def _hooks(nodes: dict[str, Node], ran: set[str], tag: str) -> list[str]:
    """Only recent releases record their times."""
    hooks = (name for name in ran if name in nodes and tag in nodes[name].tags)
    return sorted(hooks, key=lambda name: (nodes[name].index or 0, name))


def _chain(hooks: list[str], after: list[str]) -> dict[str, Job]:
    first = {name: Job(after=tuple(after)) if after else Job() for name in hooks[:1]}
    return first | {name: Job(after=(before,)) for before, name in pairwise(hooks)}


def _threads(
    invocations: list[Invocation], place: Place, known: Known, account: Account
) -> int | None:
    """Those of the latest of the largest runs."""
    if not invocations:
        if HOST not in known.sized_hosts:
            account.unsupported(f"the number of threads is unknown: give '{HOST}' `slots`", place)
        return None
    largest = max(len(each.results) for each in invocations)
    latest = [each for each in invocations if 2 * len(each.results) >= largest][-1]
    if latest.args.threads:
        return latest.args.threads
    seen = len({result.thread_id for result in latest.results} - {"main", None}) or 1
    remark = f"dbt has {seen} threads, the slots of the host '{HOST}': so many are in its results"
    account.assumed(remark, Place(latest.file))
    return seen
