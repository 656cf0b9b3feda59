"""Small metadata databases, in the shape that Airflow writes. Their history is synthetic."""

import datetime as dt
import json
import sqlite3
import uuid
from contextlib import closing

FIRST_NIGHT = dt.date(2027, 1, 1)
"""A Friday."""

_TYPES = {
    dt.datetime: "timestamptz",
    dict: "jsonb",
    uuid.UUID: "uuid",
    bytes: "bytea",
    bool: "boolean",
    int: "bigint",
    float: "float8",
    str: "text",
}


def moment(clock, night=0):
    """Times before noon are on the morning after the night's date."""
    time = dt.time.fromisoformat(clock)
    return dt.datetime.combine(FIRST_NIGHT + dt.timedelta(night + (time.hour < 12)), time, dt.UTC)


def timetable(kind, **keys):
    return {"__type": f"airflow.timetables.{kind}", "__var": keys}


def dag(name, schedule="0 22 * * *", settings=None, version=1, **tasks):
    if isinstance(schedule, str):
        schedule = timetable("CronTriggerTimetable", expression=schedule, timezone="UTC")
    keys = {
        "dag_id": name,
        "timetable": schedule,
        "tasks": [{"__var": {"task_id": task} | own} for task, own in tasks.items()],
    }
    return {"dag_id": name, "data": {"__version": version, "dag": keys | (settings or {})}}


def before(*tasks, **keys):
    return {"downstream_task_ids": list(tasks)} | keys


def attempt(name, start="22:00", end="22:10", state="success", night=0, due="22:00", **keys):
    """A row of `task_instance`. Its run is the one that was `due` then."""
    dag_id, task_id = name.split(".")
    return {
        "dag_id": dag_id,
        "task_id": task_id,
        "run_id": f"{keys.pop('kind', 'scheduled')}__{moment(due, night).isoformat()}",
        "map_index": -1,
        "try_number": int(state not in ("skipped", "upstream_failed")),
        "state": state,
        "start_date": start and moment(start, night),
        "end_date": end and moment(end, night),
    } | keys


def tables_of(dags, tries, tables):
    runs = [
        {
            "dag_id": dag_id,
            "run_id": run_id,
            "run_type": run_id.partition("__")[0],
            "data_interval_end": dt.datetime.fromisoformat(run_id.partition("__")[2]),
        }
        for dag_id, run_id in dict.fromkeys((row["dag_id"], row["run_id"]) for row in tries)
    ]
    return {"serialized_dag": dags, "task_instance": tries, "dag_run": runs} | tables


def fill(connection, tables):
    """Each column gets the type that Airflow gives such values."""
    is_sqlite = isinstance(connection, sqlite3.Connection)

    def stored(value):
        if is_sqlite and isinstance(value, dt.datetime):
            return f"{value:%Y-%m-%d %H:%M:%S.%f}"
        if is_sqlite and isinstance(value, uuid.UUID):
            return value.hex
        return json.dumps(value) if isinstance(value, dict) else value

    with closing(connection):
        for name, rows in tables.items():
            types = {k: _TYPES[type(v)] for row in rows for k, v in row.items() if v is not None}
            columns = [f'"{key}" {"" if is_sqlite else kind}' for key, kind in types.items()]
            connection.execute(f"CREATE TABLE {name} ({', '.join(columns) or 'dag_id text'})")
            marks = ", ".join(["?" if is_sqlite else "%s"] * len(types))
            for row in rows:
                values = [stored(row.get(key)) for key in types]
                connection.execute(f"INSERT INTO {name} VALUES ({marks})", values)
        connection.commit()


def write_database(folder, *dags, tries=(), **tables):
    path = folder / f"airflow-{uuid.uuid4().hex[:8]}.db"
    fill(sqlite3.connect(path), tables_of(dags, tries, tables))
    return str(path)


def tries_of(night, name):
    return night.history.select(night.history.job == night.history.job_names.index(name))
