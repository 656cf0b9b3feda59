"""When a DAG starts, and by when it must end."""

import datetime as dt
import json
from collections.abc import Mapping
from typing import Any

from cronsim import CronSim, CronSimError

from restart_dask.formats.account import Account
from restart_dask.formats.airflow.serialized import Dag, unwrapped
from restart_dask.formats.estate.days import cron, on_any
from restart_dask.formats.estate.entry import Due, Entry
from restart_dask.formats.estate.times import DAY, HOUR, zone_named
from restart_dask.model.clock import parse_zone

_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}
_UNTIMED = (
    "",
    "NullTimetable",
    "OnceTimetable",
    "DatasetTriggeredTimetable",
    "AssetTriggeredTimetable",
)


def asset_condition(dag: Dag) -> Any:
    return dag.timetable.get("asset_condition") or dag.timetable.get("dataset_condition")


def add_schedule(entry: Entry, dag: Dag, last_due: float | None, account: Account) -> None:
    """`last_due` is when its latest scheduled run was due."""
    timetable = unwrapped(dag.timetable.get("timetable")) or dag.timetable
    kind = dag.timetable_type.rpartition(".")[2]
    written = timetable.get("expressions") or [timetable.get("expression") or dag.schedule_interval]
    expressions = [
        text for text in written if isinstance(text, str) and text not in ("@once", "Dataset")
    ]
    delta = timetable.get("delta", dag.schedule_interval)
    entry.zone = zone_named(str(timetable.get("timezone") or dag.timezone or "UTC"))
    if expressions and _add_cron(entry, expressions):
        account.modelled("cron schedules")
        if asset_condition(dag):
            what = "the runs that assets start besides the timetable's are left out"
            account.unsupported(what, entry.place, entry.name)
    elif kind not in _UNTIMED or expressions or isinstance(delta, int | float):
        if last_due is not None:
            due = dt.datetime.fromtimestamp(last_due, parse_zone(entry.zone or "UTC"))
            entry.starts = (due.hour * HOUR + due.minute * 60,)
        entry.repeats = isinstance(delta, int | float) and delta < DAY
        how = "it starts daily at the time of its last scheduled run"
        if delta == DAY and entry.starts:
            account.approximated(f"a DAG with an interval of a day: {how}", entry.place, entry.name)
        else:
            what = f"the schedule {expressions or kind or delta} is not read: {how}, if any"
            account.unsupported(what, entry.place, entry.name)


def _add_cron(entry: Entry, expressions: list[str]) -> bool:
    starts, days = set(), []
    for expression in expressions:
        fields = _PRESETS.get(expression, expression).replace("?", "*").split()
        try:
            times = CronSim(f"{' '.join(fields[:2])} * * *", dt.datetime.now())
            days.append(cron(*fields[2:5]))
        except (CronSimError, ValueError):
            return False
        starts |= {hour * HOUR + 60 * minute for hour in times.hours for minute in times.minutes}
    entry.starts, entry.days = tuple(sorted(starts)), on_any(days)
    return True


def add_deadlines(entry: Entry, dag: Dag, alerts: Mapping[str, Any], account: Account) -> None:
    """A deadline is written in the DAG, or is the key of one of the `alerts`."""
    allowed = []
    for written in dag.deadline:
        alert = alerts.get(written.replace("-", "")) if isinstance(written, str) else written
        keys = unwrapped(alert) or {}
        reference, interval = json.dumps(keys.get("reference")), unwrapped(keys.get("interval"))
        is_logical = "LogicalDate" in reference
        if (
            isinstance(interval, int | float)
            and is_logical
            and "DataInterval" in dag.timetable_type
        ):
            interval -= DAY
            how = "the logical date of a deadline is taken to lie one day before the run"
            account.approximated(how, entry.place, entry.name)
        if (
            isinstance(interval, int | float)
            and interval > 0
            and (is_logical or "Queued" in reference)
        ):
            account.modelled("deadlines")
            allowed.append(interval)
        else:
            what = "a deadline that is no fixed time after the start of the run is left out"
            account.unsupported(what, entry.place, entry.name)
    entry.end_by = (Due(min(allowed), on_clock=False),) if allowed else ()
