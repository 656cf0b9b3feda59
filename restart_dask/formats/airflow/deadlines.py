"""By when a DAG run must end: its deadline alerts, and `dagrun_timeout`."""

import re
from collections.abc import Mapping
from itertools import islice, pairwise
from statistics import median_high
from typing import Any

from restart_dask.formats.airflow.database import Database, document
from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.serialized import unwrapped
from restart_dask.formats.airflow.timetables import dues_after
from restart_dask.formats.estate.definitions import Deadline
from restart_dask.formats.import_log import ImportLog
from restart_dask.model.errors import InputError


def read_alerts(database: Database) -> dict[str, Any]:
    """From Airflow 3.2 a DAG holds only the keys of its alerts."""
    rows = database.rows("deadline_alert", "id", "reference", "interval")
    try:
        return {
            str(key).replace("-", ""): {"reference": reference, "interval": document(interval)}
            for key, reference, interval in rows
        }
    except ValueError:
        raise InputError("the table `deadline_alert` holds an interval that is no JSON") from None


def add_deadlines(launch: DagLaunch, alerts: Mapping[str, Any], log: ImportLog) -> None:
    """Give a DAG its SLAs. It must have its timetable."""
    dag, allowed = launch.dag, []
    for written in dag.deadline:
        alert = alerts.get(written.replace("-", "")) if isinstance(written, str) else written
        keys = unwrapped(alert) if isinstance(unwrapped(alert), dict) else {}
        reference, interval = str(keys.get("reference")), unwrapped(keys.get("interval"))
        after_start = 0.0
        if isinstance(interval, int | float) and re.search("Queued|LogicalDate", reference):
            after_start = interval - (0 if "Queued" in reference else _age_when_due(launch))
        if after_start > 0:
            log.modelled("deadlines")
            allowed.append(after_start)
        else:
            what = "a deadline that is no fixed time after the start of the run is left out"
            launch.note("unsupported", what)
    launch.end_by = (Deadline(min(allowed), on_clock=False),) if allowed else ()
    if dag.dagrun_timeout and len(launch.starts) < 2:
        launch.max_run = dag.dagrun_timeout
    if dag.dagrun_timeout:
        fate = "is an SLA on the length of the run" if launch.max_run else "is left out"
        launch.approximated(f"`dagrun_timeout` {fate}; it ends no task")
        launch.unrunnable.append(f"dagrun_timeout={dag.dagrun_timeout:g}s")


def _age_when_due(launch: DagLaunch) -> float:
    """How long before a run its logical date lies."""
    dag, table = launch.dag, launch.dag.timetable
    if "DataInterval" not in table.kind:
        return table.interval if isinstance(table.interval, int | float) else 0.0
    dues = islice(dues_after(launch, dag.next_due or dag.start_date or 0.0), 8)
    lengths = [later - due for due, later in pairwise(dues)] or [0.0]
    if len(set(lengths)) > 1:
        how = "a deadline after the logical date counts from the usual length of the interval"
        launch.approximated(how)
    return median_high(lengths)
