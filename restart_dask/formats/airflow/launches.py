"""What starts each DAG: its timetable, a task that triggers it, or an update of an asset.

A DAG that is started in several of these ways runs once for each, and is in the batch as often:
as ``load``, ``load#2`` and so on.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median_high
from typing import Any, NamedTuple

from restart_dask.formats.airflow.database import Database
from restart_dask.formats.airflow.runs import DagRun
from restart_dask.formats.airflow.serialized import Dag, Task, unwrapped
from restart_dask.formats.airflow.timetables import add_habit, add_timetable, by_days, lifetime
from restart_dask.formats.estate.conditions import Completed, Condition, Constant, either, every
from restart_dask.formats.estate.days import EVERY_DAY, on_all
from restart_dask.formats.estate.entry import Entry, Estate
from restart_dask.formats.estate.loops import in_order
from restart_dask.formats.estate.times import DAY
from restart_dask.formats.source import Place

MOST_LAUNCHES = 100
"""Of one DAG. Triggers that fan out through several levels would multiply without end."""


class Cause(NamedTuple):
    """A task that starts another DAG."""

    launch: "DagLaunch"
    task: Task

    @property
    def job(self) -> str:
        return self.launch.job(self.task.task_id)


@dataclass(eq=False)
class DagLaunch:
    """A DAG as started in one way. Its entry is the container of its tasks."""

    dag: Dag
    entry: Entry
    causes: list[Cause] = field(default_factory=list)
    runs_a_day: int = 1

    @property
    def caller(self) -> Cause | None:
        """The task that triggers it and waits for its end."""
        waiting = (cause for cause in self.causes if cause.task.wait_for_completion is True)
        return next((c for c in waiting if c.task.trigger_dag_id == self.dag.dag_id), None)

    def job(self, task_id: str) -> str:
        return f"{self.entry.name}.{task_id}"


@dataclass
class LaunchFinder:
    """Finds the launches of DAGs, and adds their entries to the estate."""

    dags: Mapping[str, Dag]
    runs: Mapping[str, Sequence[DagRun]]
    producers: Mapping[str, list[tuple[str, Task]]]
    estate: Estate
    place: Place
    _found: dict[str, list[DagLaunch]] = field(default_factory=dict)

    def launches(self) -> list[DagLaunch]:
        """Each comes after those that start it."""
        triggers: dict[str, list[tuple[str, Task]]] = {}
        for dag in self.dags.values():
            for task in map(dag.by_id.__getitem__, dag.upstream):
                target, job = task.trigger_dag_id, f"{dag.dag_id}.{task.task_id}"
                if target and target not in self.dags:
                    self._report(f"the DAG '{target}' that it triggers is not known", job)
                elif target and task.is_mapped:
                    self._report(
                        f"of the runs of '{target}' that it triggers, one at most is modelled", job
                    )
                # The time of a mapped trigger that waits covers all its runs.
                if target in self.dags and not (task.is_mapped and task.wait_for_completion):
                    triggers.setdefault(target, []).append((dag.dag_id, task))
        for name in self._in_order(triggers):
            self._found[name] = self._launch(self.dags[name], triggers.get(name, []))
        return [launch for own in self._found.values() for launch in own]

    def _in_order(self, triggers: Mapping[str, list[tuple[str, Task]]]) -> list[str]:
        """A DAG after those that start it. A loop is entered at a DAG with a timetable."""
        starters: dict[str, list[str]] = {}
        for name, dag in self.dags.items():
            updates = (
                each for it in _asset_names(dag.assets) for each in self.producers.get(it, ())
            )
            starters[name] = [other for other, _ in (*triggers.get(name, ()), *updates)]
        order, tangled = in_order(starters)
        while tangled:
            timed = (name for name in tangled if self.dags[name].timetable.expressions)
            starters[next(timed, tangled[0])] = []
            order, tangled = in_order(starters)
        return order

    def _launch(self, dag: Dag, triggers: list[tuple[str, Task]]) -> list[DagLaunch]:
        runs, launches = self.runs.get(dag.dag_id, ()), []
        for table in by_days(dag.timetable):
            entry = Entry(dag.dag_id, self.place, "folder")
            add_timetable(entry, dag, table, runs, self.estate)
            if dag.assets and dag.is_gated:
                entry.condition = self._updated(dag.assets[0], entry, [])
            launches += (
                [DagLaunch(dag, entry, runs_a_day=len(entry.starts))] if entry.starts else []
            )
        blank = replace(entry, starts=(), days=None, triggered=True)
        if dag.assets and not dag.is_gated:
            launches += self._on_assets(dag, blank)
        launches += [_caused(dag, blank, [cause]) for cause in self._causes(triggers)]
        if len(launches) > MOST_LAUNCHES:
            self._report(f"runs beyond {MOST_LAUNCHES} triggers are left out", dag.dag_id)
        launches = launches[:MOST_LAUNCHES] or [self._from_outside(dag, entry)]
        last_due = max((run.due or run.began for run in runs), default=None)
        for number, launch in enumerate(launches, 1):
            entry = launch.entry
            entry.name += f"#{number}" * (number > 1)
            entry.max_runs = max(min(dag.max_active_runs, launch.runs_a_day), 1)
            entry.days = on_all([entry.days or EVERY_DAY, lifetime(entry, dag, dag, last_due)])
            self.estate.entries[entry.name] = entry
        return launches

    def _from_outside(self, dag: Dag, entry: Entry) -> DagLaunch:
        made = [run.created for run in self.runs.get(dag.dag_id, ()) if run.kind != "backfill"]
        if add_habit(entry, made, is_certain=False):
            how = "a DAG that is started from outside starts as it lately has"
            self.estate.log.approximated(how, self.place, dag.dag_id)
            entry.unsupported.append("a trigger from outside Airflow")
        return DagLaunch(dag, entry, runs_a_day=len(entry.starts) or 1)

    def _causes(self, tasks: Sequence[tuple[str, Task]]) -> list[Cause]:
        for dag, task in tasks:
            if dag not in self._found:
                what = "the runs that it starts in a loop of DAGs are left out"
                self._report(what, f"{dag}.{task.task_id}")
        return [Cause(each, task) for dag, task in tasks for each in self._found.get(dag, ())]

    def _on_assets(self, dag: Dag, blank: Entry) -> list[DagLaunch]:
        causes: list[Cause] = []
        condition = self._updated(dag.assets[0], blank, causes)
        causes = list({cause.job: cause for cause in causes}.values())
        if not causes:
            return []
        self.estate.log.modelled("DAGs on assets")
        if _needs_several(dag.assets[0]):
            count = min(cause.launch.runs_a_day for cause in causes)
            entry = replace(blank, condition=condition, triggered=count > 1)
            return [DagLaunch(dag, entry, causes, count)]
        runs = (run for run in self.runs.get(dag.dag_id, ()) if run.kind != "scheduled")
        by_day = Counter(run.created // DAY for run in runs)
        updates = sum(cause.launch.runs_a_day for cause in causes)
        if len(causes) > 1 and by_day and median_high(by_day.values()) < updates:
            how = "history has fewer runs than updates of its assets, so it runs after the last"
            self.estate.log.approximated(how, self.place, dag.dag_id)
            return [_caused(dag, blank, causes)]
        return [_caused(dag, blank, [cause]) for cause in causes]

    def _updated(self, condition: Any, entry: Entry, causes: list[Cause]) -> Condition:
        """When a condition on assets is first met. The tasks that update them join `causes`."""
        if (parts := _parts(condition)) is not None:
            join = either if _is_any(condition) else every
            return join([self._updated(part, entry, causes) for part in parts])
        names = _asset_names(condition)
        tasks = next((self.producers[name] for name in names if name in self.producers), [])
        own = self._causes(tasks)
        causes += own
        if not own:
            asset = next(iter(names), "?")
            self.estate.unsupported(f"no task updates '{asset}', so it holds no DAG back", entry)
        return either(Completed(cause.job) for cause in own) if own else Constant.OUTSIDE

    def _report(self, what: str, name: str) -> None:
        self.estate.log.unsupported(what, self.place, name)


def _caused(dag: Dag, blank: Entry, causes: list[Cause]) -> DagLaunch:
    ends = every(
        Completed(cause.job, "passes" if len(causes) > 1 else "blocks") for cause in causes
    )
    entry = replace(blank, condition=ends, unsupported=list(blank.unsupported))
    return DagLaunch(dag, entry, causes, max(cause.launch.runs_a_day for cause in causes))


def _parts(condition: Any) -> list[Any] | None:
    """The members of an `all` or an `any` of assets; None for a single asset."""
    inner = unwrapped(condition)
    parts = inner.get("objects") if isinstance(inner, dict) else inner
    return parts if isinstance(parts, list) else None


def _is_any(condition: Any) -> bool:
    return isinstance(condition, dict) and str(condition.get("__type")).endswith("any")


def _needs_several(condition: Any) -> bool:
    parts = _parts(condition) or []
    return (len(parts) > 1 and not _is_any(condition)) or any(map(_needs_several, parts))


def _asset_names(condition: Any) -> list[str]:
    """An asset goes by its URI and by its name."""
    if (parts := _parts(condition)) is not None:
        return [name for part in parts for name in _asset_names(part)]
    asset = unwrapped(condition)
    keys = asset if isinstance(asset, dict) else {}
    return [str(keys[key]) for key in ("uri", "name") if keys.get(key)]


def read_producers(
    database: Database, dags: Mapping[str, Dag]
) -> dict[str, list[tuple[str, Task]]]:
    """The tasks that update each asset or alias, with their DAGs."""
    outlets: dict[tuple[str, str], set[str]] = {}
    for dag, task, name in _outlet_rows(database):
        outlets.setdefault((dag, task), set()).add(name)
    producers: dict[str, list[tuple[str, Task]]] = {}
    for dag_id, own in dags.items():
        for each in map(own.by_id.__getitem__, own.upstream):
            for name in outlets.get((dag_id, each.task_id), set()).union(
                _asset_names(each.outlets)
            ):
                producers.setdefault(name, []).append((dag_id, each))
    return producers


def _outlet_rows(database: Database) -> Iterator[tuple[str, str, str]]:
    for word in ("asset", "dataset"):
        names = {row.id: (row.uri, row.name) for row in database.rows(word, "id", "uri", "name")}
        outlets = database.rows(f"task_outlet_{word}_reference", f"{word}_id", "dag_id", "task_id")
        for asset, dag, task in outlets:
            yield from ((dag, task, name) for name in names.get(asset, ()) if name)
