"""Reading the database: its releases, its two engines, and the tries that it holds."""

import datetime as dt
import json
import os
import sqlite3
import uuid
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from restart_dask.formats.airflow import reader
from restart_dask.formats.airflow.database import opened
from restart_dask.formats.airflow.serialized import Dag, SerializedGroup, Task
from restart_dask.formats.source import ReadContext
from restart_dask.model.errors import InputError
from restart_dask.model.history import Status
from tests.formats import postgres
from tests.formats.airflow_databases import (
    FIRST_NIGHT,
    attempt,
    before,
    dag,
    fill,
    moment,
    tables_of,
    timetable,
    tries_of,
    write_database,
)
from tests.formats.exports import clock_times, night_of, told

SAMPLES = ("airflow2.db", "airflow31.db", "airflow3.db")


@pytest.fixture(scope="module")
def port():
    with postgres.server() as port:
        yield port


def in_postgresql(port, tables):
    """The URL, as a user would paste it."""
    import psycopg

    name = f"db{uuid.uuid4().hex}"
    login = {"host": "127.0.0.1", "port": port, "user": "ann", "password": postgres.PASSWORD}
    with psycopg.connect(**login, dbname="postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    fill(psycopg.connect(**login, dbname=name), tables)
    return f"postgresql+psycopg2://ann:{postgres.PASSWORD}@127.0.0.1:{port}/{name}"


@pytest.fixture(params=["sqlite", "postgresql"])
def either_database(request, tmp_path):
    def database(*dags, tries=(), **tables):
        if request.param == "sqlite":
            return write_database(tmp_path, *dags, tries=tries, **tables)
        return in_postgresql(request.getfixturevalue("port"), tables_of(dags, tries, tables))

    return database


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_true_graph_and_attempts_of_the_samples(shared, sample):
    night = night_of(shared / "samples/airflow" / sample, date="2026-03-28")
    jobs = night.batch.jobs
    nightly = [job for job in jobs.values() if job.process == "nightly"]
    assert (len(nightly), sum(len(job.after) for job in nightly)) == (9, 11 + 1)
    assert jobs["nightly.wait_feeds"].after == ("feeds.publish",)
    assert jobs.keys() - night.scheduled.jobs.keys() == {"nightly.page_oncall"}
    assert "unknown" not in told(night, "unsupported")

    def statuses(name):
        return [each for each in tries_of(night, name).status if each != Status.SKIPPED]

    nights = 5 if sample == "airflow3.db" else 3
    assert statuses("nightly.flaky") == [Status.FAILED, Status.SUCCESS] * nights
    assert statuses("nightly.hangs").count(Status.KILLED) == 3
    assert len(statuses("nightly.report")) == nights - 1
    assert len(statuses("nightly.page_oncall")) == 1
    slas = [each.sla for each in (jobs["nightly.report"], *night.batch.processes.values())]
    deadlines = [
        night.clock.moment(night.clock.seconds(it.end_by)) for it in slas if it and it.end_by
    ]
    # Seven hours from 23:30 on the night when the clocks go forward.
    assert [f"{due:%H:%M}" for due in deadlines] == ([] if sample == "airflow31.db" else ["07:30"])


@pytest.mark.parametrize("sample", SAMPLES)
def test_postgresql_gives_what_sqlite_does(shared, port, sample):
    def typed(value, kind):
        if value is None or kind not in ("TIMESTAMP", "JSON", "BOOLEAN"):
            return value
        if kind == "JSON":
            return json.loads(value) if str(value).startswith("{") else str(value)
        return bool(value) if kind == "BOOLEAN" else dt.datetime.fromisoformat(f"{value}Z")

    path, tables = shared / "samples/airflow" / sample, {}
    wanted = (
        "dag dag_run serialized_dag slot_pool deadline_alert task_instance task_instance_history"
    )
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as source:
        for name in wanted.split():
            if columns := source.execute(f"PRAGMA table_info({name})").fetchall():
                tables[name] = [
                    {it[1]: typed(value, it[2]) for it, value in zip(columns, row, strict=True)}
                    for row in source.execute(f"SELECT * FROM {name}")
                ]
    there, here = night_of(in_postgresql(port, tables)), night_of(path)
    assert there.batch.to_overlay() == here.batch.to_overlay()
    for column in ("job", "date", "runtime", "status"):
        np.testing.assert_array_equal(getattr(there.history, column), getattr(here.history, column))


def test_a_try_in_both_tables_counts_once_and_a_lost_one_is_reported(tmp_path):
    waiting = attempt("d.a", state="up_for_retry")
    location = write_database(
        tmp_path,
        dag("d", a={}, b={}),
        tries=[waiting, attempt("d.b", "23:00", "23:20", try_number=3)],
        task_instance_history=[waiting | {"state": "failed"}, attempt("d.b", state="failed")],
    )
    night = night_of(location)
    assert list(night.history.number) == [1, 1, 3]
    assert list(night.history.runtime) == [600, 600, 1200]
    assert "missing" in told(night, "skipped")


def test_airflow_29_keeps_earlier_tries_in_task_fail(tmp_path):
    failure = attempt("d.a", state=None, try_number=None)
    tries = [attempt("d.a", "22:15", "22:45", try_number=2)]
    history = night_of(
        write_database(tmp_path, dag("d", a={}), tries=tries, task_fail=[failure])
    ).history
    assert list(zip(history.number, history.status, strict=True)) == [(1, Status.FAILED), (2, 0)]


@pytest.mark.parametrize(
    ("latest", "archived", "is_over"),
    [
        ({"state": "failed"}, None, True),
        ({"state": "failed", "start_date": None}, None, True),
        ({"state": "up_for_retry"}, None, False),
        ({"state": "scheduled", "try_number": 2}, {"state": "failed"}, False),
        ({"state": None, "try_number": 3}, {"state": "failed", "try_number": 3}, False),
    ],
    ids=["despite retries", "in the queue", "awaits a retry", "retry is queued", "cleared"],
)
def test_a_failure_is_final_only_where_airflow_says_so(tmp_path, cli, latest, archived, is_over):
    row = attempt("d.a", max_tries=2)
    location = write_database(
        tmp_path,
        dag("d", a=before("b", retries=2), b={"sla": 6 * 3600}),
        tries=[row | latest],
        task_instance_history=[row | archived] if archived else [],
    )
    history = night_of(location).history
    assert (list(history.status), history.retries_left[0] == 0) == ([Status.FAILED], is_over)
    tonight = ("--date", FIRST_NIGHT, "--as-of", "22:12", "--default-runtime", "10m")
    assert cli("forecast", location, *tonight, "--check").status == is_over


@pytest.mark.parametrize("state", ["deferred", "scheduled", "awaiting_input"])
def test_a_task_that_has_deferred_is_running(tmp_path, state):
    tries = [attempt("d.a", end=None, state=state, next_method="done")]
    history = night_of(write_database(tmp_path, dag("d", a={}), tries=tries)).history
    assert list(history.status) == [Status.RUNNING]


def test_a_success_without_an_end_ends_when_its_successor_starts(tmp_path):
    tries = [attempt("d.a", end=None), attempt("d.b", "23:00", "23:10")]
    night = night_of(write_database(tmp_path, dag("d", a=before("b"), b={}), tries=tries))
    assert list(tries_of(night, "d.a").runtime) == [3600]


def test_a_task_marked_as_a_success_is_done_and_has_no_run_time(tmp_path):
    tries = [attempt("d.a", end="22:00", try_number=0)]
    night = night_of(write_database(tmp_path, dag("d", a={}), tries=tries))
    assert list(night.history.status) == [Status.SKIPPED]
    assert "d.a" in night.scheduled.jobs


def test_a_failed_task_that_was_marked_as_a_success_blocks_nothing(tmp_path, cli):
    dags = dag("d", a=before("b"), b={"sla": 6 * 3600})
    archived = [attempt("d.a", state="failed", max_tries=0)]
    location = write_database(
        tmp_path, dags, tries=[attempt("d.a")], task_instance_history=archived
    )
    tonight = ("--date", FIRST_NIGHT, "--as-of", "22:12", "--default-runtime", "10m")
    found = json.loads(cli("forecast", location, *tonight, "--json").stdout)
    assert (found["blocked"], found["jobs"]["d.b"]["start"]) == ([], 720)


def test_a_run_that_timed_out_killed_its_tasks_and_took_no_branch(tmp_path):
    tries = [
        attempt("d.a", end="23:00", state="skipped", try_number=1),
        attempt("d.b", "23:00", "23:00", "skipped"),
    ]
    dags = [dag("d", settings={"dagrun_timeout": 3600}, a=before("b"), b={})]
    [run] = tables_of(dags, tries, {})["dag_run"]
    run |= {"state": "failed", "start_date": moment("22:00"), "end_date": moment("23:00")}
    night = night_of(write_database(tmp_path, *dags, tries=tries, dag_run=[run]))
    assert (list(night.history.status), list(night.history.retries_left)) == ([Status.KILLED], [0])
    assert "d.b" in night.scheduled.jobs
    assert night.batch.processes["d"].sla.max_run == 3600


def test_runs_of_an_earlier_schedule_keep_their_night_and_lose_their_clock_times(tmp_path):
    history = night_of(
        write_database(tmp_path, dag("d", "0 23 * * *", a={}), tries=[attempt("d.a")])
    ).history
    assert (history.date[0], history.runtime[0]) == (np.datetime64(FIRST_NIGHT), 600)
    assert np.isnan(history.start[0])


@pytest.mark.parametrize("release", [2, 3])
def test_a_rescheduled_sensor_is_an_input_that_arrives(either_database, release):
    key = uuid.uuid4()
    check = attempt("d.wait") if release == 2 else {"ti_id": key, "start_date": moment("22:00")}
    location = either_database(
        dag("d", wait=before("load", task_type="FileSensor"), load={}),
        tries=[attempt("d.wait", "00:59:58", "01:00", id=key)],
        task_reschedule=[check],
    )
    assert list(night_of(location).history.runtime) == [3 * 3600]
    earlier = {"jobs": {"d.wait": {"start": "21:00"}}}
    for batch in ([location], [location, earlier]):
        assert clock_times(batch, opens="18:00")["d.load"] == "Tue 01:00-01:10"


def test_a_compressed_dag_with_a_mapped_task(either_database):
    plain = dag("d", part={"_is_mapped": True, "partial_kwargs": {"retries": 2}})
    packed = {"dag_id": "d", "data_compressed": zlib.compress(json.dumps(plain["data"]).encode())}
    tries = [attempt("d.part", map_index=index) for index in range(2)]
    job = night_of(either_database(packed, tries=tries)).batch.jobs["d.part"]
    assert (job.retries, job.copies) == (2, 2)


def test_a_second_read_takes_only_the_recent_runs(either_database):
    tries = [attempt("d.a", night=night) for night in range(5)]
    runs = tables_of([], tries, {})["dag_run"]
    for night, run in enumerate(runs[:-1]):
        run["end_date"] = moment("22:10", night)
    location = either_database(dag("d", a={}), tries=tries, dag_run=runs)
    source, tonight = reader.read(location, ReadContext()), FIRST_NIGHT + dt.timedelta(4)
    assert list(source.reread(tonight).start) == list(source.history.on(tonight).start) != []
    with opened(location) as database:
        since = moment("12:00", 3).timestamp()
        assert len(list(database.rows("task_instance", "task_id", since=since))) == 2


def test_what_is_not_known_is_reported_and_keeps_run_from_starting(tmp_path):
    task = {"gpus": 2, "template_fields": ["sql"], "sql": "select 1", "ui_color": "#fff"}
    location = write_database(
        tmp_path,
        dag(
            "d",
            timetable("CronTriggerTimetable", expression="0 22 * * *", jitter=60),
            {"curfew": 1, "task_group": {"children": {"g": ["taskgroup", {"serial": True}]}}},
            version=4,
            a=task | {"trigger_rule": "most_done", "deps": ["site.QuotaDep"]},
        ),
        tries=[attempt("d.a", state="hibernating", kind="replayed")],
    )
    reported = [
        note.text
        for note in reader.read(location, ReadContext()).notes
        if note.kind == "unsupported"
    ]
    words = ("gpus", "jitter", "curfew", "serial", "version 4", "most_done", "QuotaDep")
    assert len(reported) == len(words) + 2
    assert all(word in str(reported) for word in (*words, "hibernating", "replayed"))
    assert all(word in str(night_of(location).batch.jobs["d.a"].unsupported) for word in words)


@pytest.mark.parametrize("variable", ["RESTART_DASK_AIRFLOW2", "RESTART_DASK_AIRFLOW3"])
def test_each_key_of_airflows_own_schema_is_known(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name an Airflow's python")
    [path] = Path(os.environ[variable]).parents[1].glob("lib/*/*/airflow/serialization/schema.json")
    definitions = json.loads(path.read_text())["definitions"]
    for name, model in (("dag", Dag), ("operator", Task), ("task_group", SerializedGroup)):
        assert definitions[name]["properties"].keys() - model.known_keys() == set()


def test_the_database_is_opened_read_only(either_database):
    location = either_database(dag("d", a={}))
    statement = "DELETE FROM serialized_dag"
    if location.startswith("postgresql"):
        statement = "SELECT 1 FROM serialized_dag FOR UPDATE"
    with pytest.raises(InputError, match=r"read-?only"), opened(location) as database:
        list(database.execute(statement))


def test_a_password_is_in_no_output(cli, port, tmp_path):
    url = in_postgresql(port, tables_of([dag("d", a={"depends_on_past": True})], [], {}))
    in_query = url.replace(f":{postgres.PASSWORD}", "") + f"?password={postgres.PASSWORD}"
    outcomes = [
        cli("import", url, "-o", tmp_path / "o.yaml"),
        cli("import", in_query, "-o", tmp_path / "o.yaml", "--json"),
        cli("forecast", url),
        cli("forecast", url, "--strict"),
        cli("forecast", url.replace("word", "wrong")),
        cli("forecast", url.replace(str(port), "port")),
        cli("forecast", url.replace("postgresql+psycopg2", "mysql")),
    ]
    assert [outcome.status for outcome in outcomes] == [0, 0, 2, 2, 2, 2, 2]
    assert "authentication failed" in outcomes[4].error
    said = "".join(outcome.stdout + outcome.stderr for outcome in outcomes)
    assert "ann@127.0.0.1" in said
    assert not any(part in said + (tmp_path / "o.yaml").read_text() for part in ("s3cr", "t/w"))


def test_a_database_that_is_cut_short_is_refused(shared, tmp_path):
    (tmp_path / "cut.db").write_bytes(
        (shared / "samples/airflow/airflow3.db").read_bytes()[:99_000]
    )
    with pytest.raises(InputError, match=r"cut.db.*cannot be read"):
        night_of(tmp_path / "cut.db")
