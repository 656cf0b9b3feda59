"""Seeded Airflow estates: a random DAG in a small pool, and two features around it.

Tasks are few and sleep for minutes, so that the scheduler's own seconds count for little.
"""

import random
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any


@dataclass
class TaskSpec:
    kind: str = "sleep"
    """One of those that `airflow_dags` makes."""
    seconds: int = 0
    after: list[str] = field(default_factory=list)
    target: Any = None
    """The task or DAG that it names, or the number of its mapped instances."""
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass
class DagSpec:
    tasks: dict[str, TaskSpec]
    minutes: list[int] = field(default_factory=list)
    """Its starts, counted from the estate's."""
    asset: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass
class EstateSpec:
    name: str
    dags: dict[str, DagSpec]
    slots: int = 2
    """Of its pool, `db`."""
    features: list[str] = field(default_factory=list)

    @property
    def tasks(self) -> dict[str, TaskSpec]:
        return self.dags["main"].tasks


Feature = Callable[[EstateSpec, random.Random], None]
CORE = ("a", "b", "c", "d", "e")


def _work(rng: random.Random, *after: str, **settings: Any) -> TaskSpec:
    return TaskSpec("sleep", rng.randint(80, 170), list(after), None, settings)


def priorities(estate: EstateSpec, rng: random.Random) -> None:
    rule = rng.choice(["downstream", "upstream", "absolute"])
    for name in CORE:
        estate.tasks[name].settings |= {"priority_weight": rng.randint(1, 50), "weight_rule": rule}


def pool_slots(estate: EstateSpec, rng: random.Random) -> None:
    estate.slots = 3
    for name in rng.sample(CORE, 3):
        estate.tasks[name].settings["pool_slots"] = 2


def max_active_tasks(estate: EstateSpec, rng: random.Random) -> None:
    estate.dags["main"].settings["max_active_tasks"] = 3
    estate.tasks.update(free1=_work(rng), free2=_work(rng), free3=_work(rng))


def mapped(estate: EstateSpec, rng: random.Random) -> None:
    task = estate.tasks[rng.choice(CORE[2:])]
    task.kind, task.target = "mapped", 3


def task_limit(estate: EstateSpec, rng: random.Random) -> None:
    limit = {rng.choice(["max_active_tis_per_dag", "max_active_tis_per_dagrun"]): 1}
    estate.tasks["parts"] = TaskSpec("mapped", rng.randint(110, 140), ["a"], 3, limit)


def branch(estate: EstateSpec, rng: random.Random) -> None:
    rule = rng.choice(["one_success", "none_failed_min_one_success"])
    estate.tasks.update(
        pick=TaskSpec("branch", after=["c"], target="full"),
        full=_work(rng, "pick"),
        nothing=TaskSpec("empty", after=["pick"]),
        join=_work(rng, "full", "nothing", trigger_rule=rule),
    )


def short_circuit(estate: EstateSpec, rng: random.Random) -> None:
    estate.tasks.update(check=TaskSpec("short_circuit", after=["e"]), rebuild=_work(rng, "check"))


def deferred(estate: EstateSpec, rng: random.Random) -> None:
    for name in ("remote1", "remote2"):
        first = {"pool": "db", "priority_weight": 500}
        estate.tasks[name] = TaskSpec("defer", rng.randint(180, 260), settings=first)


def _input(estate: EstateSpec, rng: random.Random, mode: str) -> None:
    settings = {"pool": "db", "mode": mode, "priority_weight": 500}
    estate.tasks[mode] = TaskSpec("input", rng.randint(180, 260), settings=settings)
    estate.tasks["e"].after.append(mode)


def poking(estate: EstateSpec, rng: random.Random) -> None:
    _input(estate, rng, "poke")


def rescheduled(estate: EstateSpec, rng: random.Random) -> None:
    _input(estate, rng, "reschedule")


def watched_work(estate: EstateSpec, rng: random.Random) -> None:
    estate.tasks["watch"] = TaskSpec("watch", rng.randint(200, 300), ["c"], "c")


def external_sensor(estate: EstateSpec, rng: random.Random) -> None:
    tasks = {"wait": TaskSpec("sense", target="d"), "mart": _work(rng, "wait", pool="db")}
    estate.dags["down"] = DagSpec(tasks, [0])


def assets(estate: EstateSpec, rng: random.Random) -> None:
    for name in ("a", "d"):
        estate.tasks[name].settings["outlets"] = "sales"
    estate.dags["consumer"] = DagSpec({"report": _work(rng, pool="db")}, asset="sales")


def triggers(estate: EstateSpec, rng: random.Random) -> None:
    waits = {"wait_for_completion": True}
    estate.tasks["call1"] = TaskSpec("trigger", 0, ["b"], "child", waits)
    estate.tasks["call2"] = TaskSpec("trigger", 0, ["call1"], "child", waits)
    estate.dags["child"] = DagSpec({"job": _work(rng)})


def timeout(estate: EstateSpec, rng: random.Random) -> None:
    settings = {"execution_timeout": 150, "retries": 1, "retry_delay": rng.randint(60, 120)}
    estate.tasks["flaky"] = TaskSpec("hang", rng.randint(80, 120), ["b"], None, settings)


def repeats(estate: EstateSpec, rng: random.Random) -> None:
    tasks = {"sync": _work(rng, pool="db", priority_weight=500), "index": _work(rng, "sync")}
    tasks["sync"].seconds //= 2
    estate.dags["often"] = DagSpec(
        tasks, [1, 3, 5], settings={"max_active_runs": rng.choice([1, 3])}
    )


FEATURES: tuple[Feature, ...] = (
    *(priorities, pool_slots, max_active_tasks, mapped, task_limit, branch, short_circuit),
    *(deferred, poking, rescheduled, watched_work, external_sensor, assets, triggers),
    *(timeout, repeats),
)


def estates(seed: int) -> list[EstateSpec]:
    """One for each feature, with another besides."""
    rng = random.Random(seed)
    shift = rng.randrange(1, len(FEATURES))
    return [
        _estate(f"e{number:02}", rng, feature, FEATURES[number - shift])
        for number, feature in enumerate(FEATURES)
    ]


def site_limit_estate(seed: int) -> EstateSpec:
    """For a scheduler of its own, whose `parallelism` is smaller than any pool."""
    estate = _estate("site", random.Random(seed))
    estate.slots, estate.features = 8, ["site_limit"]
    for task in estate.tasks.values():
        task.seconds //= 2
    return estate


def _estate(name: str, rng: random.Random, *features: Feature) -> EstateSpec:
    tasks = {task: _work(rng, pool="db") for task in CORE}
    tasks["d"].after, tasks["e"].after = [rng.choice("abc")], rng.sample("abc", rng.randint(1, 2))
    estate = EstateSpec(name, {"main": DagSpec(tasks, [0])})
    for feature in features:
        feature(estate, rng)
        estate.features.append(feature.__name__)
    return estate


def changed(estate: EstateSpec, *, more_slots: bool) -> tuple[EstateSpec, dict[str, Any]]:
    """The estate after a change, and that change as an overlay."""
    other = deepcopy(estate)
    other.name = f"{estate.name}x"
    if more_slots:
        other.slots += 2
        return other, {"hosts": {f"{estate.name}_db": {"slots": other.slots}}}
    other.tasks["b"].seconds *= 2
    return other, {"jobs": {f"{estate.name}_main.b": {"scale": 2}}}
