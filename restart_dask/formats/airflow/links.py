"""Dependencies across DAGs: sensors on other DAGs' tasks, triggered DAGs, and assets."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from restart_dask.formats.airflow.database import Database
from restart_dask.formats.airflow.schedules import asset_condition
from restart_dask.formats.airflow.serialized import Dag, Task
from restart_dask.formats.airflow.tries import Run, job_name
from restart_dask.formats.estate.conditions import Condition, Ended, Fact, either, every
from restart_dask.formats.estate.entry import Entry, Estate


@dataclass
class Linker:
    estate: Estate
    nights: Mapping[tuple[str, dt.date], Run]
    """The runs that were on time."""
    links: set[str] = field(default_factory=set)
    """The tasks that only wait for jobs of the batch, and so take no time of their own."""

    def link(self, dags: list[Dag], tasks: Mapping[str, Task], database: Database) -> None:
        triggers: dict[str, list[str]] = {}
        for name, task in tasks.items():
            if task.is_sensor and task.external_dag_id:
                self._sense(self.estate.entries[name], task)
            elif task.trigger_dag_id:
                triggers.setdefault(task.trigger_dag_id, []).append(name)
        for target, names in triggers.items():
            self._trigger(target, names, waits=tasks[names[0]].wait_for_completion is True)
        producers = _producers(database, self.estate)
        for dag in dags:
            entry = self.estate.entries[dag.dag_id]
            if not entry.starts and (assets := asset_condition(dag)):
                entry.condition = self._updated(assets, producers, entry)

    def _sense(self, sensor: Entry, task: Task) -> None:
        account, dag = self.estate.account, task.external_dag_id
        targets = [
            job_name(dag, each)
            for each in task.external_task_ids or [task.external_task_id]
            if each
        ]
        if group := task.external_task_group_id:
            targets = [n for n in self.estate.entries if n.startswith(job_name(dag, f"{group}."))]
        targets = targets or [dag]
        if not all(name in self.estate.entries for name in targets):
            what = f"what a sensor awaits in '{dag}' is not in the database, so it is an input"
            account.unsupported(what, sensor.place, sensor.name)
            return
        sensor.kind = "milestone"
        self.links.add(sensor.name)
        if self._passes_before(sensor, dag, targets):
            how = f"history shows that the sensor awaits an earlier night of '{dag}'"
        else:
            how = f"`execution_delta` is not stored; the sensor is taken to await tonight's '{dag}'"
            # Where two DAGs sense each other, the earlier one must mean an earlier night.
            ends = (Ended(name, lasts=1) for name in targets)
            sensor.condition = every([sensor.condition, *ends])
        account.approximated(how, sensor.place, sensor.name)

    def _passes_before(self, sensor: Entry, dag: str, targets: list[str]) -> bool:
        """Whether on most nights the sensor was done before its targets were."""
        early = []
        for (owner, date), run in self.nights.items():
            if owner == sensor.parent and (other := self.nights.get((dag, date))):
                passed = _last_end(run, [sensor.name])
                ended = _last_end(other, [*other.attempts] if targets == [dag] else targets)
                early += [passed < ended] if passed and ended else []
        return 2 * sum(early) > len(early)

    def _trigger(self, target: str, names: list[str], *, waits: bool) -> None:
        dag, first = self.estate.entries.get(target), self.estate.entries[names[0]]
        if dag is None or dag.starts or dag in self.estate.ancestors(first):
            what = f"the extra run of '{target}' that it triggers is left out"
            self.estate.account.unsupported(what, first.place, *names)
            return
        how = f"'{target}' runs once a night, when it is first triggered"
        self.estate.account.approximated(how, first.place, *names)
        if waits and len(names) == 1:
            dag.parent, dag.condition = first.parent, first.condition
            first.kind, first.condition = "milestone", Ended(target)
            self.links.add(first.name)
        else:
            dag.condition = either(map(Ended, names))

    def _updated(self, assets: Any, producers: Mapping[str, list[str]], dag: Entry) -> Condition:
        keys = assets if isinstance(assets, dict) else {}
        if isinstance(keys.get("objects"), list):
            join = either if str(keys.get("__type")).endswith("any") else every
            return join(self._updated(each, producers, dag) for each in keys["objects"])
        asset = str(keys.get("uri") or keys.get("name"))
        if asset not in producers:
            what = f"no task updates the asset '{asset}', so it holds no DAG back"
            self.estate.account.unsupported(what, dag.place, dag.name)
            return Fact.OUTSIDE
        how = "a DAG on assets runs once a night, after tonight's updates"
        self.estate.account.approximated(how, dag.place, dag.name)
        return either(map(Ended, producers[asset]))


def _last_end(run: Run, names: list[str]) -> float:
    attempts = (each for name in names for each in run.attempts.get(name, {}).values())
    return max((each.end or 0.0 for each in attempts), default=0.0)


def _producers(database: Database, estate: Estate) -> dict[str, list[str]]:
    """The tasks that update each asset, by its URI and by its name."""
    producers: dict[str, list[str]] = {}
    for word in ("asset", "dataset"):
        names = {row.id: {row.uri, row.name} for row in database.rows(word, "id", "uri", "name")}
        outlets = database.rows(f"task_outlet_{word}_reference", f"{word}_id", "dag_id", "task_id")
        for asset, dag, task in outlets:
            for name in names.get(asset, ()) if job_name(dag, task) in estate.entries else ():
                producers.setdefault(name, []).append(job_name(dag, task))
    return producers
