"""A manifest and its run results as a batch with its history. Threads are the slots of a host."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from restart_dask.formats.dbt import artifacts, graph
from restart_dask.formats.dbt.artifacts import NODE_TYPES, Manifest, Node, RunResults
from restart_dask.formats.dbt.history import START_UP, history_of
from restart_dask.formats.dbt.sequences import ScriptLine, real_work, script_runs, usual_script
from restart_dask.formats.files import reporting
from restart_dask.formats.import_log import ImportLog
from restart_dask.formats.source import Place, ReadContext, Source
from restart_dask.model.overlay import Overlay

HOST = "dbt"

_NEVER_QUEUED = ("analysis", "operation", "sql_operation", "rpc")
_RECENT = 3
"""A command has the nodes of so many of its latest invocations, as one may be cut short."""


def read(paths: Sequence[str], context: ReadContext, histories: Sequence[str] = ()) -> Source:
    """Run results tell what the batch is, so those given as `histories` count here too."""
    log = ImportLog()
    defining = [artifacts.read_artifact(path) for path in paths]
    manifests = [each for each in defining if isinstance(each, Manifest)]
    manifests.sort(key=lambda each: each.metadata.generated_at)
    manifest = manifests.pop() if manifests else None
    for other in manifests:
        log.skipped("of several manifests only the latest is used", Place(other.file))
    given = (*defining, *map(artifacts.read_artifact, histories))
    results = (each for each in given if isinstance(each, RunResults))
    by_id = {each.metadata.invocation_id or each.began: each for each in results}
    invocations = sorted(by_id.values(), key=lambda each: each.began)
    used: list[Manifest | RunResults] = [*filter(None, [manifest]), *invocations]
    unknown = {what: each.file for each in used for what in artifacts.unknowns(each)}
    for what, file in unknown.items():
        log.unsupported(what, Place(file))

    runs = script_runs(real_work(invocations, log), context.clock)
    script = usual_script(runs) if runs else [ScriptLine()]
    _name_jobs(_nodes(script, manifest, invocations, log))
    history = history_of(runs, script, log)
    if not context.opens:
        # dbt has no schedule, so its clock times mean nothing until the day's opening is known.
        history = replace(history, start=np.array(np.nan), end=np.array(np.nan))
    if manifest is None:
        return Source(history=history, notes=log.notes())
    with reporting(manifest.file):
        overlay = _batch(manifest, script, log)
    place = Place(manifest.file)
    if not overlay.hosts and HOST not in context.sized_hosts:
        log.unsupported(f"the number of threads is unknown: give '{HOST}' `slots`", place)
    return Source(overlay, history, log.notes(), places=dict.fromkeys(overlay.jobs, place))


def _nodes(
    script: list[ScriptLine], manifest: Manifest | None, every: list[RunResults], log: ImportLog
) -> dict[ScriptLine, set[str]]:
    """What each command lately ran, and new nodes that it is going to."""
    lately = {command: command.invocations[-_RECENT:] for command in script}
    chosen = {it: {one.unique_id for each in lately[it] for one in each.results} for it in script}
    if manifest is None:
        return chosen
    nodes, place = manifest.all_nodes, Place(manifest.file)
    runnable = _runnable(manifest, log)
    results = (it for each in every for it in each.results if it.status != "no-op")
    ran = {result.unique_id for result in results}
    if strangers := sorted(ran - nodes.keys()):
        log.skipped("results of nodes that the manifest does not have", place, *strangers)
    left = runnable.difference(*chosen.values())
    for command, own in chosen.items():
        if len({each.selected for each in lately[command]}) > 1:
            log.approximated("the runs selected different nodes; the batch has them all", place)
        types = command.invocations[-1].whole_types if command.invocations else NODE_TYPES["build"]
        new = {name for name in left if nodes[name].resource_type in types}
        if unrun := sorted(new - ran) if every else []:
            log.approximated("nodes without results need a run time", place, *unrun)
        hooks = {name for name in own & nodes.keys() if nodes[name].resource_type == "operation"}
        chosen[command], left = own & runnable | new | hooks, left - new
    if left:
        how = "nodes that the usual runs do not select are left out"
        log.approximated(how, place, *sorted(left))
    return chosen


def _runnable(manifest: Manifest, log: ImportLog) -> set[str]:
    nodes, place = manifest.all_nodes, Place(manifest.file)
    log.modelled("ephemeral models", sum(node.is_ephemeral for node in nodes.values()))
    runnable = set()
    for name, node in nodes.items():
        config, kind = node.config, node.resource_type
        if kind in NODE_TYPES["build"] and config.enabled and not node.is_ephemeral:
            runnable.add(name)
        elif kind not in (*NODE_TYPES["build"], *_NEVER_QUEUED):
            log.unsupported(f"nodes of the type '{kind}' are left out", place, name)
        if config.incremental_strategy == "microbatch" and config.concurrent_batches is not False:
            how = "a microbatch model takes one thread, though its batches may take more"
            log.approximated(how, place, name)
    return runnable


def _name_jobs(nodes: Mapping[ScriptLine, set[str]]) -> None:
    """A node that runs again in a later command is ``NAME#2`` there."""
    seen: Counter[str] = Counter()
    for position, (command, own) in enumerate(nodes.items()):
        start_up = {START_UP: f"start-up.{command.which}"} if position else {}
        for node, name in ({node: node for node in own} | start_up).items():
            seen[name] += 1
            command.names[node] = name if seen[name] == 1 else f"{name}#{seen[name]}"


def _batch(manifest: Manifest, script: list[ScriptLine], log: ImportLog) -> Overlay:
    hosts = _hosts(script, log)
    jobs: dict[str, dict[str, Any]] = {}
    last: list[str] = []
    for command in script:
        added: dict[str, dict[str, Any]] = {}
        if START_UP in command.names:
            log.modelled("commands that follow another")
            added[command.names[START_UP]] = {"after": last, "runtime": 0.0, "levers": []}
        added |= _jobs(manifest, command, [*added], log)
        awaited = {name for keys in added.values() for name in keys["after"]}
        last = [name for name in added if name not in awaited]
        days = command.days and command.days.model_dump(exclude_unset=True)
        for name, keys in added.items():
            jobs[name] = {k: v for k, v in keys.items() if v or k != "after"}
            jobs[name] |= {"days": days} if days else {}
    parts = {"name": manifest.metadata.project_name, "hosts": hosts}
    return Overlay.from_dict({key: part for key, part in parts.items() if part} | {"jobs": jobs})


def _jobs(
    manifest: Manifest, command: ScriptLine, after: list[str], log: ImportLog
) -> dict[str, dict[str, Any]]:
    """The keys of one command's jobs: hooks, then nodes on its threads, then hooks."""
    names = command.names
    nodes = {name: manifest.all_nodes[name] for name in names if name != START_UP}
    first, last = (_hooks(nodes, tag) for tag in ("on-run-start", "on-run-end"))
    queued = {name for name, node in nodes.items() if node.resource_type != "operation"}
    is_build = not command.invocations or command.which == "build"
    waits = graph.waits(manifest, queued, is_build=is_build)
    units = graph.unit_tests_of(manifest, queued) if is_build else {}
    in_a_thread = {name for model, tests in units.items() for name in (*tests[1:], model)}
    awaited = {name for before in waits.values() for name in before}
    leaves = [name for name in waits if name not in awaited]
    parents = {hook: [before] for hooks in (first, last) for before, hook in pairwise(hooks)}
    parents |= {name: before or first[-1:] for name, before in waits.items()}
    parents |= dict.fromkeys(last[:1], leaves)
    jobs: dict[str, dict[str, Any]] = {}
    for name in (*first, *waits, *last):
        log.modelled(f"{nodes[name].resource_type}s".replace("operation", "hook").replace("_", " "))
        keys = jobs[names[name]] = {"after": [names[it] for it in parents.get(name, ())] or after}
        keys |= {"host": command.host or HOST} if name in waits else {}
        keys |= {"queue_priority": 1} if name in in_a_thread else {}
    return jobs


def _hooks(nodes: Mapping[str, Node], tag: str) -> list[str]:
    """Only recent releases record their times."""
    hooks = [it for it in nodes if nodes[it].resource_type == "operation" and tag in nodes[it].tags]
    return sorted(hooks, key=lambda name: (nodes[name].index or 0, name))


def _hosts(script: list[ScriptLine], log: ImportLog) -> dict[str, Any]:
    """The largest command's threads are the host `dbt`. Another number is a host of its own."""
    latest = {command: command.invocations[-1] for command in script if command.invocations}
    given = {it: 1 if own.args.single_threaded else own.args.threads for it, own in latest.items()}
    unsaid = [each for command, each in latest.items() if not given[command]]
    seen = max([1, *(len({it.thread_id for it in own.results} - {"main", None}) for own in unsaid)])
    if unsaid:
        remark = f"dbt has {seen} threads, the slots of the host '{HOST}'"
        log.assumed(f"{remark}: so many are in its results", Place(unsaid[0].file))
    threads = {command: given[command] or seen for command in latest}
    for command, count in threads.items():
        usual = threads[max(latest, key=lambda command: len(latest[command].results))]
        command.host = HOST if count == usual else f"{HOST}:{count}"
    return {command.host: {"slots": count, "order": "ready"} for command, count in threads.items()}
