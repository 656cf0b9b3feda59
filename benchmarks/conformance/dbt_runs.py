"""Seeded dbt projects whose SQL sleeps, run by the real dbt on DuckDB."""

import datetime as dt
import json
import os
import random
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_AT_ONCE = 12
_PLUGIN = """
import pathlib, time
from dbt.adapters.duckdb.plugins import BasePlugin

def nap(seconds: float) -> int:
    time.sleep(seconds)
    return 1

def fail_once(after: int) -> int:
    pathlib.Path("failed").exists() or pathlib.Path("failed").touch() or 1 / 0
    return 1

class Plugin(BasePlugin):
    def configure_connection(self, connection):
        connection.create_function("nap", nap, side_effects=True)
        connection.create_function("fail_once", fail_once, side_effects=True)
"""
_UNUSED = ("macros", "docs")


@dataclass
class ProjectSpec:
    name: str
    parents: dict[str, list[str]]
    seconds: dict[str, int]
    tests: dict[str, int]
    """The seconds of the data test on a model."""
    threads: int = 2
    unit_tests: list[str] = field(default_factory=list)
    ephemeral: list[str] = field(default_factory=list)
    failing: str = ""
    hook: int = 0
    script: list[str] = field(default_factory=lambda: ["build"])
    unmeasured: list[str] = field(default_factory=list)
    """Commands that run after the script, and must not count."""


def plain(project: ProjectSpec, rng: random.Random) -> None:
    pass


def unit_tests(project: ProjectSpec, rng: random.Random) -> None:
    project.unit_tests = [rng.choice(["m3", "m4"])] * 2


def excluded_type(project: ProjectSpec, rng: random.Random) -> None:
    unit_tests(project, rng)
    project.script = [f"build --exclude-resource-type {rng.choice(['unit_test', 'test'])}"]


def run_then_test(project: ProjectSpec, rng: random.Random) -> None:
    project.script = ["run", "test"]


def two_selections(project: ProjectSpec, rng: random.Random) -> None:
    project.script = ["run --select m0 m1 m2", "run --select m3 m4 m5 m6"]


def retry(project: ProjectSpec, rng: random.Random) -> None:
    project.failing, project.script = rng.choice(["m3", "m4"]), ["build", "retry"]


def empty_run(project: ProjectSpec, rng: random.Random) -> None:
    project.unmeasured = ["run --empty"]


def ephemeral_and_hooks(project: ProjectSpec, rng: random.Random) -> None:
    project.ephemeral, project.hook = ["m3"], rng.randint(15, 30)
    project.tests.pop("m3", None)


FEATURES: tuple[Callable[[ProjectSpec, random.Random], None], ...] = (
    *(plain, unit_tests, excluded_type, run_then_test),
    *(two_selections, retry, empty_run, ephemeral_and_hooks),
)


def record(python: Path, seed: int) -> dict[str, Any]:
    """Each feature twice: once with more threads as the change, once with a slower model."""
    rng, estates, specs = random.Random(seed), [], []
    for number, feature in enumerate(FEATURES * 2):
        project = _project(f"p{number:02}", rng)
        feature(project, rng)
        other = deepcopy(project)
        other.unmeasured = []
        change: dict[str, Any]
        if number < len(FEATURES):
            other.threads += 2
            change = {"hosts": {"dbt": {"slots": other.threads}}}
        else:
            other.seconds["m1"] *= 3
            change = {"jobs": {"model.shop.m1": {"scale": 3}}}
        estates.append({"name": project.name, "features": [feature.__name__], "change": change})
        specs += [project, other]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        runs = list(pool.map(lambda spec: _run(python, spec), specs))
    for estate, run, rerun in zip(estates, runs[::2], runs[1::2], strict=True):
        estate |= run | {"changed_seconds": rerun["seconds"]}
    return {"estates": estates}


def _project(name: str, rng: random.Random) -> ProjectSpec:
    models = [f"m{number}" for number in range(7)]
    parents = {
        model: sorted(rng.sample(models[:at], rng.randint(1, 2))) if at > 2 else []
        for at, model in enumerate(models)
    }
    seconds = {model: rng.randint(25, 90) for model in models}
    tests = {model: rng.randint(25, 60) for model in rng.sample(models[:5], 2)}
    return ProjectSpec(name, parents, seconds, tests)


def _files(project: ProjectSpec) -> dict[str, Any]:
    """JSON is YAML too."""
    output = {"type": "duckdb", "path": "shop.duckdb", "threads": project.threads}
    output |= {"module_paths": ["."], "plugins": [{"module": "nap"}]}
    settings = {"name": "shop", "profile": "shop", "models": {"+materialized": "table"}}
    hooks = [f"select nap({project.hook})"] * bool(project.hook)
    units = [
        {
            "name": f"unit{number}",
            "model": model,
            "given": [
                {"input": f"ref('{it}')", "rows": [{"n": 1}]} for it in project.parents[model]
            ],
            "expect": {"rows": [{"n": 1}]},
        }
        for number, model in enumerate(project.unit_tests)
    ]
    files = {
        "nap.py": _PLUGIN,
        "profiles.yml": {"shop": {"target": "prod", "outputs": {"prod": output}}},
        "dbt_project.yml": settings | {"on-run-start": hooks, "on-run-end": hooks},
        "models/units.yml": {"unit_tests": units},
    }
    for model, parents in project.parents.items():
        sources = ", ".join(f"{{{{ ref('{it}') }}}} as t{it}" for it in parents) or "range(1)"
        value = f"nap({project.seconds[model]})"
        if model in project.ephemeral:
            value = "{{ config(materialized='ephemeral') }} 1"
        value = f"fail_once({value})" if model == project.failing else value
        files[f"models/{model}.sql"] = f"select {value} as n from {sources}"
    for model, seconds in project.tests.items():
        check = f"select n from {{{{ ref('{model}') }}}} where nap({seconds}) <> n"
        files[f"tests/check_{model}.sql"] = check
    return files


def _run(python: Path, project: ProjectSpec) -> dict[str, Any]:
    env = os.environ | {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    artifacts = {}
    with tempfile.TemporaryDirectory(prefix="dbt-") as folder:
        for name, content in _files(project).items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(
                content if isinstance(content, str) else json.dumps(content)
            )

        def artifact(name: str) -> Any:
            text = Path(folder, "target", name).read_text().replace(folder, "/opt/shop")
            return {key: value for key, value in json.loads(text).items() if key not in _UNUSED}

        for number, line in enumerate([*project.script, *project.unmeasured]):
            command = [python.with_name("dbt"), "--no-version-check", *line.split()]
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
            if done.returncode != bool(project.failing and line == "build"):
                raise RuntimeError(f"dbt {line} failed:\n{done.stdout}{done.stderr}")
            artifacts[f"{number}.json"] = artifact("run_results.json")
        moments = [
            dt.datetime.fromisoformat(phase[key]).timestamp()
            for results in list(artifacts.values())[: len(project.script)]
            for result in results["results"]
            for phase in result["timing"]
            for key in ("started_at", "completed_at")
        ]
        artifacts["manifest.json"] = artifact("manifest.json")
    return {"artifacts": artifacts, "start": min(moments), "seconds": max(moments) - min(moments)}
