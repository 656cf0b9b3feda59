"""Run results as the rows of a history."""

from collections import Counter
from collections.abc import Iterator
from itertools import filterfalse

from restart_dask.formats.dbt.artifacts import RunResults
from restart_dask.formats.dbt.sequences import ScriptLine, ScriptRun
from restart_dask.formats.import_log import ImportLog
from restart_dask.formats.source import Place
from restart_dask.model.history import History, Status, Try

START_UP = ""
"""Stands among a command's nodes for the time between the one before and its first node."""

_STATUSES = {
    **dict.fromkeys(("success", "pass", "warn"), Status.SUCCESS),
    **dict.fromkeys(("error", "fail", "runtime error", "partial success"), Status.FAILED),
    "reused": Status.SKIPPED,
}
_NOT_RUN = ("skipped", "no-op")


def history_of(runs: list[ScriptRun], script: list[ScriptLine], log: ImportLog) -> History:
    """The tries of the runs of the usual `script`, and run times from other runs."""
    main = max(script, key=lambda command: len(command.names))
    own = [run for run in runs if main in run.steps or script[0] in run.steps]
    counts, seen = Counter(run.date for run in own), Counter[object]()
    tries = []
    for run in own:
        seen[run.date] += 1
        label = str(seen[run.date]) if max(counts.values()) > 1 else ""
        tries += [each._replace(run=label) for each in _tries(run, script, log)]
    measured = {each.job for each in tries if each.status == Status.SUCCESS}
    for run in filterfalse(set(own).__contains__, runs):
        remark = "runs apart from the usual commands only give run times that those lack"
        log.skipped(remark, Place(run.invocations[0].file))
        unnamed = {ScriptLine(): invocations for invocations in run.steps.values()}
        others = _tries(ScriptRun(run.date, unnamed), list(unnamed), log)
        tries += [
            each._replace(start=None, end=None, run=f"at {run.invocations[0].began:.0f}")
            for each in others
            if each.job not in measured and each.status == Status.SUCCESS
        ]
    return History.of(tries)


def _tries(run: ScriptRun, script: list[ScriptLine], log: ImportLog) -> Iterator[Try]:
    ended = None
    for command, invocations in run.steps.items():
        if command not in script:
            remark = "commands that seldom run are left out"
            log.skipped(remark, Place(invocations[0].file), *sorted(invocations[0].selected))
        elif ended is not None and START_UP in command.names:
            began = max(ended, invocations[0].began)
            yield Try(command.names[START_UP], ended, began, date=run.date, runtime=began - ended)
        ended = invocations[-1].ended
        for node, tries in _by_node(invocations, log).items() if command in script else ():
            job = command.names.get(node, node)
            for number, each in enumerate(tries, 1):
                yield each._replace(job=job, date=run.date, number=number)


def _by_node(invocations: list[RunResults], log: ImportLog) -> dict[str, list[Try]]:
    """The tries of one invocation and its retries."""
    tries: dict[str, list[Try]] = {}
    done_in_part: set[str] = set()
    for invocation in invocations:
        place, moved = Place(invocation.file), _unit_test_shifts(invocation)
        for result in invocation.results:
            node, runtime = result.unique_id, result.execution_time
            if result.status not in _STATUSES:
                report = log.skipped if result.status in _NOT_RUN else log.unsupported
                report(f"results with the status '{result.status}' have no run time", place, node)
                continue
            own = tries.setdefault(node, [])
            if own and node.startswith("operation.") and own[-1].status == Status.SUCCESS:
                continue
            start, end = (at and at + moved.get(node, 0.0) for at in (result.start, result.end))
            if node in done_in_part:
                # A retry runs only the batches that failed, so it is no try at the whole.
                earlier = own.pop()
                start, runtime = earlier.start, runtime + (earlier.runtime or 0.0)
                end = start and start + runtime
            done_in_part.discard(node)
            if result.status == "partial success":
                done_in_part.add(node)
            own.append(Try(node, start, end, _STATUSES[result.status], runtime=runtime))
    return tries


def _unit_test_shifts(invocation: RunResults) -> dict[str, float]:
    """By how much to move a model's unit tests, so that they follow each other by name.

    `dbt build` takes them in another order each time, which would read as waits.
    """
    by_model: dict[str, list[tuple[str, float, float]]] = {}
    for result in invocation.results if invocation.args.which == "build" else ():
        name, start, end = result.unique_id, result.start, result.end
        if name.startswith("unit_test.") and start and end:
            by_model.setdefault(name.rpartition(".")[0], []).append((name, start, end))
    shifts = {}
    for tests in by_model.values():
        free = min(start for _, start, _ in tests)
        for name, start, end in sorted(tests):
            shifts[name], free = free - start, free + end - start
    return shifts
