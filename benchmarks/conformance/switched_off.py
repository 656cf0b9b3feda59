"""Would `fidelity` have caught a misreading? Each of the readers' rules is switched off in turn,
on the shared case that needs it, where that case has a history with clock times.

A replay takes the recorded run times, so it cannot see a rule that only decides which times to
learn from, or how a delay that has never happened would spread."""

from collections.abc import Iterator
from contextlib import ExitStack, chdir
from typing import Any, NamedTuple
from unittest.mock import patch

import restart_dask as rd
from benchmarks.measure import SHARED
from restart_dask.formats.dbt.project import _jobs
from restart_dask.formats.estate.conditions import Completed
from restart_dask.formats.estate.dates import EVERY_DAY
from restart_dask.model.history import Status

CASES = SHARED / "cases/schedulers"


class Rule(NamedTuple):
    case: str
    files: str
    stand_ins: dict[str, Any]
    """For functions of `restart_dask.formats`."""
    options: dict[str, str] = {}  # noqa: RUF012


def _nothing(*_: object) -> None:
    return None


_NO_PRIORITIES = {
    "airflow.tasks.total_weights": lambda dag: dict.fromkeys(dag.by_id, 1),
    "airflow.tasks._usual_start": lambda task, runs: task.task_id,
}
_NO_BRANCHES = {
    "airflow.reader.add_branches": _nothing,
    "airflow.history._skips": lambda *_: [],
    "airflow.tasks._can_race": lambda *_: True,
}
_BYPASSES_RUN = dict.fromkeys(("SU", "SU/NE"), Status.SUCCESS)

RULES = (
    Rule("airflow-branch-one-success", "airflow2.db", _NO_BRANCHES, {"default_runtime": "1m"}),
    Rule("airflow-weekly-short-circuit", "airflow.db", _NO_BRANCHES),
    Rule("airflow-deferrable", "airflow2.db", {"airflow.limits._defer": _nothing}),
    Rule(
        "airflow-deferred-no-end",
        "airflow.db",
        {"airflow.runs._complete_ends": lambda run: run.attempts.pop("until_midnight")},
        {"default_runtime": "1s"},
    ),
    Rule("airflow-mapped-in-pool", "airflow.db", {"airflow.tasks._add_copies": _nothing}),
    Rule("airflow-max-active-tasks", "airflow2.db", {"airflow.serialized._states": lambda _: {}}),
    Rule("airflow-priority-weight", "airflow.db", _NO_PRIORITIES),
    Rule("airflow-priority-weight-2-and-3", "airflow2.db", _NO_PRIORITIES),
    Rule(
        "airflow-sensor-weekly",
        "airflow2.db",
        {"airflow.sensors.Completed": lambda name, *_: Completed(name)},
        {"date": "2026-12-29"},
    ),
    Rule(
        "airflow-submit-then-sensor", "airflow.db", {"airflow.sensors._watches_own_work": _nothing}
    ),
    Rule("airflow-task-end-date", "airflow.db", {"airflow.tasks.lifetime": lambda *_: EVERY_DAY}),
    Rule(
        "autosys-on-ice", "jobs.jil runs.txt", {"autosys.autorep._STATES": {}}, {"timezone": "UTC"}
    ),
    Rule("autorep-noexec", "estate.jil runs.txt", {"autosys.autorep._STATUSES": _BYPASSES_RUN}),
    Rule(
        "dbt-unit-tests",
        "manifest.json build.json threads.yaml",
        {"dbt.graph.unit_tests_of": lambda *_: {}},
        {"opens": "12:35:07"},
    ),
    Rule(
        "dbt-exclude-resource-type",
        "manifest.json build.json",
        {"dbt.artifacts.RunResults.whole_types": {"model", "unit_test"}},
        {"opens": "12:35:31", "default_runtime": "2s"},
    ),
    Rule(
        "dbt-run-then-test",
        "manifest.json runs",
        {"dbt.project._jobs": lambda manifest, line, _, log: _jobs(manifest, line, [], log)},
        {"opens": "02:00"},
    ),
    Rule(
        "dbt-empty-clone",
        "manifest.json 1-build.json 2-empty.json",
        {"dbt.project.real_work": lambda given, _: given},
        {"opens": "12:44"},
    ),
    Rule(
        "dbt-retry-partial",
        "manifest.json runs",
        {"dbt.sequences._retries": lambda *_, **__: False},
        {"opens": "02:00"},
    ),
)


def flags() -> Iterator[tuple[str, bool, bool]]:
    """Each case, and whether it is flagged with its rule and without."""
    for rule in RULES:
        with chdir(CASES / rule.case), ExitStack() as stack:
            with_rule = _is_flagged(rule)
            for name, stand_in in rule.stand_ins.items():
                stack.enter_context(patch(f"restart_dask.formats.{name}", stand_in))
            yield rule.case, with_rule, _is_flagged(rule)


def _is_flagged(rule: Rule) -> bool:
    fidelity = rd.forecast(rule.files.split(), nights=1, **rule.options).to_json()["fidelity"]
    return bool(fidelity) and not fidelity["reliable"]
