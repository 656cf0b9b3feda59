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
from restart_dask.formats.estate.conditions import OUTSIDE, Completed, Condition, all_of, any_of
from restart_dask.formats.estate.definitions import Estate, JobDefinition
from restart_dask.formats.estate.loops import in_order
from restart_dask.formats.estate.times import DAY
from restart_dask.formats.source import Place
from restart_dask.model.grouping import grouped

RECENT_RUNS = 30
"""Settings change, so what history must tell of them is taken from so many runs."""
MOST_LAUNCHES = 100
"""Of one DAG. Triggers that fan out through several levels would multiply without end."""

Producers = dict[str, list[tuple[str, Task]]]
"""The tasks that update each asset or alias, with their DAGs."""


class Cause(NamedTuple):
    """A task that starts another DAG."""

    launch: "DagLaunch"
    task: Task

    @property
    def name(self) -> str:
        return self.launch.name_of(self.task.task_id)


@dataclass(eq=False, kw_only=True)
class DagLaunch(JobDefinition):
    """A DAG as started in one way: the container of its tasks."""

    dag: Dag
    causes: Sequence[Cause] = ()
    runs_a_day: int = 1
    jobs: dict[str, JobDefinition] = field(default_factory=dict)
    """By the id of their task."""
    runs: list[DagRun] = field(default_factory=list)
    """Oldest first."""

    @property
    def recent(self) -> list[DagRun]:
        return self.runs[-RECENT_RUNS:]

    @property
    def caller(self) -> Cause | None:
        """The task that triggers it and waits for its end."""
        waiting = (cause for cause in self.causes if cause.task.wait_for_completion is True)
        return next((c for c in waiting if c.task.trigger_dag_id == self.dag.dag_id), None)

    def name_of(self, task_id: str) -> str:
        return f"{self.name}.{task_id}"


@dataclass
class LaunchFinder:
    """Finds the launches of DAGs, and adds them to the estate."""

    dags: Mapping[str, Dag]
    runs: Mapping[str, Sequence[DagRun]]
    producers: Producers
    estate: Estate
    place: Place
    _found: dict[str, list[DagLaunch]] = field(default_factory=dict)

    def launches(self) -> list[DagLaunch]:
        """Each comes after those that start it."""
        triggers: dict[str, list[tuple[str, Task]]] = {}
        for dag in self.dags.values():
            for task in map(dag.by_id.__getitem__, dag.upstream):
                target, name = task.trigger_dag_id, f"{dag.dag_id}.{task.task_id}"
                if target and target not in self.dags:
                    self._report(f"the DAG '{target}' that it triggers is not known", name)
                elif target and task.is_mapped:
                    what = f"of the runs of '{target}' that it triggers, one at most is modelled"
                    self._report(what, name)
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
            updates = (it for one in _asset_names(dag.assets) for it in self.producers.get(one, ()))
            starters[name] = [other for other, _ in (*triggers.get(name, ()), *updates)]
        order, tangled = in_order(starters)
        while tangled:
            timed = (name for name in tangled if self.dags[name].timetable.expressions)
            starters[next(timed, tangled[0])] = []
            order, tangled = in_order(starters)
        return order

    def _launch(self, dag: Dag, triggers: list[tuple[str, Task]]) -> list[DagLaunch]:
        runs, launches = self.runs.get(dag.dag_id, ()), []
        plain = DagLaunch(dag.dag_id, self.place, "folder", dag=dag)
        for table in by_days(dag.timetable):
            timed = replace(plain, unrunnable=[])
            add_timetable(timed, dag, table, runs, self.estate.log)
            if dag.assets and dag.is_gated:
                timed.condition = self._updated(dag.assets, timed, [])
            launches += [replace(timed, runs_a_day=len(timed.starts))] if timed.starts else []
        untimed = replace(timed, starts=(), days=None, triggered=True)
        if dag.assets and not dag.is_gated:
            launches += self._on_assets(dag, untimed)
        launches += [_caused(untimed, [cause]) for cause in self._causes(triggers)]
        if len(launches) > MOST_LAUNCHES:
            self._report(f"runs beyond {MOST_LAUNCHES} triggers are left out", dag.dag_id)
        launches = launches[:MOST_LAUNCHES] or [_from_outside(timed, runs)]
        for number, launch in enumerate(launches, 1):
            launch.name += f"#{number}" * (number > 1)
            launch.max_runs = max(min(dag.max_active_runs, launch.runs_a_day), 1)
            launch.limit_days(lifetime(launch, dag, dag, runs))
            # So far the launches of a DAG have shared these.
            launch.notes, launch.unrunnable = [*launch.notes], [*launch.unrunnable]
            launch.jobs, launch.runs = {}, []
            self.estate.jobs[launch.name] = launch
        return launches

    def _causes(self, tasks: Sequence[tuple[str, Task]]) -> list[Cause]:
        for dag, task in tasks:
            if dag not in self._found:
                what = "the runs that it starts in a loop of DAGs are left out"
                self._report(what, f"{dag}.{task.task_id}")
        return [Cause(each, task) for dag, task in tasks for each in self._found.get(dag, ())]

    def _on_assets(self, dag: Dag, untimed: DagLaunch) -> list[DagLaunch]:
        causes: list[Cause] = []
        condition = self._updated(dag.assets, untimed, causes)
        causes = list({cause.name: cause for cause in causes}.values())
        if not causes:
            return []
        self.estate.log.modelled("DAGs on assets")
        if _needs_several(dag.assets):
            count = min(cause.launch.runs_a_day for cause in causes)
            launch = replace(untimed, causes=causes, runs_a_day=count, triggered=count > 1)
            return [replace(launch, condition=condition)]
        runs = (run for run in self.runs.get(dag.dag_id, ()) if run.kind != "scheduled")
        by_day = Counter(run.created // DAY for run in runs)
        updates = sum(cause.launch.runs_a_day for cause in causes)
        if len(causes) > 1 and by_day and median_high(by_day.values()) < updates:
            how = "history has fewer runs than updates of its assets, so it runs after the last"
            untimed.approximated(how)
            return [_caused(untimed, causes)]
        return [_caused(untimed, [cause]) for cause in causes]

    def _updated(self, condition: Any, job: JobDefinition, causes: list[Cause]) -> Condition:
        """When a condition on assets is first met. The tasks that update them join `causes`."""
        if (parts := _parts(condition)) is not None:
            join = any_of if _is_any(condition) else all_of
            return join([self._updated(part, job, causes) for part in parts])
        names = _asset_names(condition)
        tasks = next((self.producers[name] for name in names if name in self.producers), [])
        own = self._causes(tasks)
        causes += own
        if not own:
            asset = next(iter(names), "?")
            job.unsupported(f"no task updates '{asset}', so it holds no DAG back")
        return any_of(Completed(cause.name) for cause in own) if own else OUTSIDE

    def _report(self, what: str, name: str) -> None:
        self.estate.log.unsupported(what, self.place, name)


def _caused(untimed: DagLaunch, causes: list[Cause]) -> DagLaunch:
    ends = all_of(Completed(it.name, "passes" if len(causes) > 1 else "blocks") for it in causes)
    runs_a_day = max(cause.launch.runs_a_day for cause in causes)
    return replace(untimed, condition=ends, causes=causes, runs_a_day=runs_a_day)


def _from_outside(launch: DagLaunch, runs: Sequence[DagRun]) -> DagLaunch:
    if add_habit(launch, [run.created for run in runs if run.kind != "backfill"], is_certain=False):
        launch.approximated("a DAG that is started from outside starts as it lately has")
        launch.unrunnable.append("a trigger from outside Airflow")
    return replace(launch, runs_a_day=len(launch.starts) or 1)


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


def read_producers(database: Database, dags: Mapping[str, Dag]) -> Producers:
    outlets = grouped(((dag, task), name) for dag, task, name in _outlet_rows(database))
    return grouped(
        (name, (dag_id, task))
        for dag_id, dag in dags.items()
        for task in map(dag.by_id.__getitem__, dag.upstream)
        for name in {*outlets.get((dag_id, task.task_id), ()), *_asset_names(task.outlets)}
    )


def _outlet_rows(database: Database) -> Iterator[tuple[str, str, str]]:
    for word in ("asset", "dataset"):
        names = {row.id: (row.uri, row.name) for row in database.rows(word, "id", "uri", "name")}
        outlets = database.rows(f"task_outlet_{word}_reference", f"{word}_id", "dag_id", "task_id")
        for asset, dag, task in outlets:
            yield from ((dag, task, name) for name in names.get(asset, ()) if name)
