import datetime as dt
import json
import uuid
import zlib

import numpy as np
import pytest
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from restart_dask.api.forecast import forecast
from restart_dask.formats.airflow.database import opened
from restart_dask.model.errors import InputError
from restart_dask.model.history import Status
from tests.formats import postgres
from tests.formats.exports import clock_times, night_of, told

SAMPLES = ("airflow2.db", "airflow31.db", "airflow3.db")


@pytest.fixture(scope="module")
def port():
    with postgres.server() as port:
        yield port


def fresh_database(port):
    """An engine, and the URL as a user would paste it."""
    name = f"db{uuid.uuid4().hex}"
    url = sa.URL.create(
        "postgresql+psycopg", "ann", postgres.PASSWORD, "127.0.0.1", port, "postgres"
    )
    with sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as db:
        db.execute(sa.text(f"CREATE DATABASE {name}"))
    pasted = f"postgresql+psycopg2://ann:{postgres.PASSWORD}@127.0.0.1:{port}/{name}"
    return sa.create_engine(url.set(database=name), poolclass=sa.NullPool), pasted


TYPES = {
    dt.datetime: sa.DateTime(timezone=True),
    dict: sa.JSON().with_variant(JSONB, "postgresql"),
    uuid.UUID: sa.Uuid,
    bytes: sa.LargeBinary,
    bool: sa.Boolean,
    int: sa.BigInteger,
    str: sa.Text,
}


def fill(engine, tables):
    """Each column gets the type that Airflow gives such values."""
    with engine.begin() as connection:
        for name, rows in tables.items():
            types = {k: TYPES.get(type(v)) for row in rows for k, v in row.items() if v is not None}
            columns = [sa.Column(key, kind) for key, kind in types.items() if kind is not None]
            table = sa.Table(name, sa.MetaData(), *columns or [sa.Column("dag_id", sa.Text)])
            table.create(connection)
            for row in rows:
                connection.execute(table.insert(), {c.name: row.get(c.name) for c in columns})


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    def database(*dags, tries=(), **tables):
        location = str(tmp_path / "airflow.db")
        engine = sa.create_engine(f"sqlite:///{location}", poolclass=sa.NullPool)
        if request.param == "postgresql":
            engine, location = fresh_database(request.getfixturevalue("port"))
        runs = [
            {"dag_id": each["dag_id"], "run_id": "r", "run_type": "scheduled",
             "data_interval_end": moment("22:00")}
            for each in dags
        ]  # fmt: skip
        fill(engine, {"serialized_dag": dags, "task_instance": tries, "dag_run": runs} | tables)
        return location

    return database


def moment(clock):
    """In the night that begins on Friday 1 January 2027."""
    time = dt.time.fromisoformat(clock)
    return dt.datetime.combine(dt.date(2027, 1, 1 + (time.hour < 12)), time, dt.UTC)


def dag(name, schedule="0 22 * * *", **tasks):
    cron = {"__type": "CronTriggerTimetable", "__var": {"expression": schedule, "timezone": "UTC"}}
    keys = {
        "dag_id": name,
        "timetable": cron if isinstance(schedule, str) else schedule,
        "tasks": [{"__var": {"task_id": task} | own} for task, own in tasks.items()],
    }
    return {"dag_id": name, "data": {"dag": keys}}


def before(*tasks, **keys):
    return {"downstream_task_ids": list(tasks)} | keys


def attempt(name, number, state="success", start="22:00", end="22:10", **keys):
    dag_id, task_id = name.split(".")
    times = {"start_date": moment(start), "end_date": moment(end)}
    row = {"dag_id": dag_id, "task_id": task_id, "run_id": "r", "map_index": -1}
    return row | {"try_number": number, "state": state} | times | keys


def tries_of(night, name):
    return night.history.select(night.history.job == night.history.job_names.index(name))


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_true_graph_and_attempts_of_the_samples(shared, sample):
    night = night_of(shared / "samples/airflow" / sample, date="2026-03-28")
    jobs = night.batch.jobs
    nightly = [job for job in jobs.values() if job.process == "nightly"]
    assert (len(nightly), sum(len(job.after) for job in nightly)) == (9, 11 + 1)
    assert jobs["nightly.wait_feeds"].after == ("feeds.publish",)
    assert jobs.keys() - night.scheduled.jobs.keys() == {"nightly.page_oncall"}
    nights = 5 if sample == "airflow3.db" else 3
    assert list(tries_of(night, "nightly.flaky").status) == [Status.FAILED, Status.SUCCESS] * nights
    assert list(tries_of(night, "nightly.hangs").status).count(Status.KILLED) == 3
    assert len(tries_of(night, "nightly.report")) == nights - 1
    assert len(tries_of(night, "nightly.page_oncall")) == 1
    owners = [jobs["nightly.report"], *night.batch.processes.values()]
    deadlines = [
        night.day.moment(night.day.seconds(each.sla.end_by)) for each in owners if each.sla
    ]
    # Seven hours from 23:30 on the night when the clocks go forward.
    assert [f"{due:%H:%M}" for due in deadlines] == ([] if sample == "airflow31.db" else ["07:30"])


@pytest.mark.parametrize("sample", SAMPLES)
def test_postgresql_gives_what_sqlite_does(shared, port, sample):
    path = shared / "samples/airflow" / sample
    tables = {}
    with sa.create_engine(f"sqlite:///file:{path}?mode=ro&uri=true").connect() as source:
        wanted = (
            "dag",
            "dag_run",
            "serialized_dag",
            "slot_pool",
            "deadline_alert",
            "task_instance",
        )
        for name in filter(sa.inspect(source).has_table, (*wanted, "task_instance_history")):
            table = sa.Table(name, sa.MetaData(), autoload_with=source, resolve_fks=False)
            tables[name] = [
                {
                    k: v.replace(tzinfo=dt.UTC) if isinstance(v, dt.datetime) else v
                    for k, v in row.items()
                }
                for row in source.execute(table.select()).mappings()
            ]
    engine, url = fresh_database(port)
    fill(engine, tables)
    there, here = night_of(url), night_of(path)
    assert there.batch.to_overlay() == here.batch.to_overlay()
    for column in ("job", "date", "runtime", "status"):
        np.testing.assert_array_equal(getattr(there.history, column), getattr(here.history, column))


def test_a_try_in_both_tables_counts_once_and_a_lost_one_is_reported(database):
    waiting = attempt("d.a", 1, "up_for_retry")
    location = database(
        dag("d", a={}, b={}),
        tries=[waiting, attempt("d.b", 3, start="23:00", end="23:20")],
        task_instance_history=[waiting | {"state": "failed"}, attempt("d.b", 1, "failed")],
    )
    night = night_of(location)
    assert list(night.history.number) == [1, 1, 3]
    assert list(night.history.runtime) == [600, 600, 1200]
    assert "missing" in told(night, "skipped")


@pytest.mark.parametrize("release", [2, 3])
def test_a_rescheduled_sensor_is_an_input_that_arrives(database, release):
    key = uuid.uuid4()
    check = attempt("d.wait", 1) if release == 2 else {"ti_id": key, "start_date": moment("22:00")}
    location = database(
        dag("d", wait=before("load", task_type="FileSensor"), load={}),
        tries=[attempt("d.wait", 1, start="00:59:58", end="01:00", id=key)],
        task_reschedule=[check],
    )
    assert list(night_of(location).history.runtime) == [3 * 3600]
    earlier = {"jobs": {"d.wait": {"start": "21:00"}}}
    for batch in ([location], [location, earlier]):
        assert clock_times(batch, opens="18:00")["d.load"] == "Tue 01:00-01:10"


def test_trigger_rules(database):
    location = database(
        dag(
            "d",
            quick=before("first", "page"),
            slow=before("first", "page"),
            first={"trigger_rule": "one_success"},
            page=before("tidy", "log", trigger_rule="one_failed"),
            log={},
            tidy={"trigger_rule": "all_done"},
        )
    )
    assert clock_times(location, {"d.slow": 60}) == {
        "d.quick": "Mon 22:00-22:10",
        "d.slow": "Mon 22:00-23:00",
        "d.first": "Mon 22:10-22:20",
        "d.tidy": "Mon 23:00-23:10",
    }


def test_assets_triggers_and_pools_join_dags(database):
    on_asset = {
        "__var": {"asset_condition": {"__type": "asset_all", "objects": [{"uri": "s3://x"}]}}
    }
    call = before("after", trigger_dag_id="child", wait_for_completion=True)
    location = database(
        dag("d", a=before("call", pool="db"), b={"pool": "db"}, call=call, after={}),
        dag("child", None, c={}),
        dag("consumer", on_asset, e={}),
        dag("by_hand", None, never={}),
        asset=[{"id": 1, "uri": "s3://x"}],
        task_outlet_asset_reference=[{"asset_id": 1, "dag_id": "d", "task_id": "b"}],
        slot_pool=[{"pool": "db", "slots": 1}, {"pool": "default_pool", "slots": -1}],
    )
    ran = {name: span[4:9] for name, span in clock_times(location).items()}
    assert "by_hand.never" not in ran
    starts = [ran[name] for name in ("d.b", "child.c", "consumer.e", "d.after")]
    assert starts == ["22:10", "22:10", "22:20", "22:20"]


@pytest.mark.parametrize(("passed", "after"), [("22:01", ()), ("23:01", ("up.a",))])
def test_history_tells_which_night_a_sensor_awaits(database, passed, after):
    sensor = {"task_type": "ExternalTaskSensor", "external_dag_id": "up", "external_task_id": "a"}
    tries = [attempt("up.a", 1, end="23:00"), attempt("d.wait", 1, end=passed)]
    night = night_of(database(dag("up", a={}), dag("d", wait=sensor), tries=tries))
    assert night.batch.jobs["d.wait"].after == after


def test_a_compressed_dag_with_a_mapped_task(database):
    plain = dag("d", part={"_is_mapped": True, "partial_kwargs": {"retries": 2}})
    packed = {"dag_id": "d", "data_compressed": zlib.compress(json.dumps(plain["data"]).encode())}
    tries = [attempt("d.part", 1, map_index=0), attempt("d.part", 1, end="22:30", map_index=1)]
    location = database(packed, tries=tries)
    assert night_of(location).batch.jobs["d.part"].retries == 2
    assert forecast(location).to_json()["end"] == 1800


def test_the_database_is_opened_read_only(database):
    location = database(dag("d", a={}))
    with pytest.raises(InputError, match=r"read-?only"), opened(location) as reader:
        reader._connection.execute(sa.text("DELETE FROM serialized_dag"))


def test_a_password_is_in_no_output(cli, port, tmp_path):
    engine, url = fresh_database(port)
    fill(engine, {"serialized_dag": [dag("d", a={"depends_on_past": True})], "task_instance": []})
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
