"""Run the estates on a real Airflow, and keep what it wrote in its database."""

import datetime as dt
import json
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.conformance.airflow_estates import EstateSpec, changed, estates, site_limit_estate
from benchmarks.conformance.airflow_site import AirflowSite, airflow_site

_TABLES = (
    *("dag", "dag_run", "serialized_dag", "slot_pool", "asset", "dataset"),
    *("task_instance", "task_instance_history", "task_reschedule"),
    *("task_outlet_asset_reference", "task_outlet_dataset_reference"),
)
_OF_THIS_MACHINE = ("hostname", "unixname")
_STARTS_A_MINUTE = 3
_LEAD_MINUTES = 2
"""For parsing and for the services to come up."""
_LAST_MINUTE = 54
"""One cron expression cannot name a repeating DAG's starts in two hours."""


def record(python: Path, seed: int, only: Sequence[str] = ()) -> dict[str, Any]:
    """Estates share a scheduler but no pool, and start a few at a time."""
    pairs = [(each, *changed(each, more_slots=n % 2 == 0)) for n, each in enumerate(estates(seed))]
    pairs = [pair for pair in pairs if pair[0].name in only or not only]
    minutes = [number // _STARTS_A_MINUTE for number in range(2 * len(pairs))]
    return _session(python, pairs, minutes, parallelism=80)


def record_site_limit(python: Path, seed: int) -> dict[str, Any]:
    """The changed estate starts when the first has ended."""
    estate = site_limit_estate(seed)
    return _session(python, [(estate, *changed(estate, more_slots=False))], [0, 4], parallelism=2)


def _session(
    python: Path,
    pairs: list[tuple[EstateSpec, EstateSpec, dict[str, Any]]],
    minutes: list[int],
    parallelism: int,
) -> dict[str, Any]:
    specs = [spec for pair in pairs for spec in pair[:2]]
    with airflow_site(python, core__parallelism=parallelism) as site:
        starts = _starts(specs, minutes)
        files = {
            f"{spec.name}.py": "from airflow_dags import build\n\n"
            f"DAGS = build({asdict(spec)!r}, {starts[spec.name]})\n"
            for spec in specs
        }
        files["airflow_dags.py"] = Path(__file__).with_name("airflow_dags.py").read_text()
        site.deploy(files, {f"{spec.name}_db": spec.slots for spec in specs})
        site.start(triggerer=len(pairs) > 1)
        site.wait_until(lambda: time.time() > max(starts.values()) + 120 and _is_idle(site))
        return {
            "database": _dump(site),
            "estates": [
                {
                    "name": estate.name,
                    "features": estate.features,
                    "start": starts[estate.name],
                    "change": change,
                    "seconds": _length(site, estate, starts),
                    "changed_seconds": _length(site, other, starts),
                }
                for estate, other, change in pairs
            ],
        }


def _starts(specs: list[EstateSpec], minutes: list[int]) -> dict[str, int]:
    starts, first = {}, round(time.time() / 60) + _LEAD_MINUTES
    for spec, minute in zip(specs, minutes, strict=True):
        at = first + minute
        if "often" in spec.dags and at % 60 > _LAST_MINUTE:
            at += -at % 60
        starts[spec.name] = 60 * at
    return starts


def _is_idle(site: AirflowSite) -> bool:
    """Long enough for an asset's last update to have started its run."""
    recent = "end_date IS NULL OR end_date > now() - interval '20 seconds'"
    return not site.query(f"SELECT 1 FROM dag_run WHERE {recent}")


def _length(site: AirflowSite, spec: EstateSpec, starts: dict[str, int]) -> float:
    """From the scheduled start to the end of the last task, by Airflow's own record."""
    [(end,)] = site.query(
        "SELECT max(end_date) FROM task_instance WHERE dag_id = ANY(%s)",
        [f"{spec.name}_{dag}" for dag in spec.dags],
    )
    return float(end.timestamp() - starts[spec.name])


def _dump(site: AirflowSite) -> str:
    """The tables as SQL for SQLite, without this machine's names and paths."""
    copy = sqlite3.connect(":memory:")
    listing = "SELECT column_name FROM information_schema.columns WHERE table_name = %s"
    for table in _TABLES:
        names = [f'"{it}"' for (it,) in site.query(listing, table) if it not in _OF_THIS_MACHINE]
        if names:
            columns, marks = ", ".join(names), ", ".join("?" * len(names))
            rows = [[*map(_plain, row)] for row in site.query(f"SELECT {columns} FROM {table}")]
            copy.execute(f"CREATE TABLE {table} ({columns})")
            copy.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
    return "\n".join(copy.iterdump()).replace(str(site.home), "/opt/airflow")


def _plain(value: object) -> object:
    if isinstance(value, dt.datetime):
        return f"{value.astimezone(dt.UTC):%Y-%m-%d %H:%M:%S.%f}"
    if isinstance(value, dict | list):
        return json.dumps(value)
    return value if isinstance(value, str | int | float | bytes | None) else str(value)
