"""What Airflow's scheduler does with a DAG. Without history, each task takes ten minutes."""

import datetime as dt
import random
from functools import partial
from itertools import product

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from restart_dask.api.forecast import forecast
from restart_dask.formats.airflow.serialized import Dag
from restart_dask.formats.airflow.tasks import total_weights
from restart_dask.formats.estate.patterns import calendar_of
from restart_dask.model.history import Status
from tests.formats.airflow_databases import (
    FIRST_NIGHT,
    attempt,
    before,
    dag,
    moment,
    timetable,
    tries_of,
    write_database,
)
from tests.formats.exports import clock_times, night_of, told

SUNDAY, TUESDAY = "2027-02-07", "2027-02-09"
SENSOR = {"task_type": "ExternalTaskSensor", "external_dag_id": "up", "external_task_id": "a"}


@pytest.fixture
def database(tmp_path):
    return partial(write_database, tmp_path)


def starts(*arguments, **options):
    return {name: span[4:9] for name, span in clock_times(*arguments, **options).items()}


def end_of(*arguments, **options):
    return max(span[-5:] for span in clock_times(*arguments, **options).values())


def pools(**slots):
    return [
        {"pool": name, "slots": count} for name, count in {"default_pool": 128, **slots}.items()
    ]


def asset(name):
    return {"__type": "asset", "uri": name}


def on_assets(*names, join="all", kind="AssetTriggeredTimetable", **keys):
    condition = {"__type": f"asset_{join}", "objects": [asset(name) for name in names]}
    return timetable(kind, asset_condition=condition, **keys)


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


def test_the_task_with_most_behind_it_gets_the_slot(database):
    tasks = {"a": {}, "b": {"priority_weight": 2}, "x": before("y"), "y": before("z"), "z": {}}
    ran = starts(database(dag("d", settings={"max_active_tasks": 1}, **tasks)))
    assert (ran["d.x"], ran["d.b"], ran["d.y"]) == ("22:00", "22:10", "22:20")


@given(st.data())
def test_weights_add_up_over_all_relatives(data):
    names = [f"t{number}" for number in range(data.draw(st.integers(1, 7)))]
    tasks = [
        {
            "task_id": name,
            "downstream_task_ids": [it for it in names[at + 1 :] if data.draw(st.booleans())],
            "priority_weight": data.draw(st.integers(-2, 3)),
            "weight_rule": data.draw(st.sampled_from(["downstream", "upstream", "absolute"])),
        }
        for at, name in enumerate(names)
    ]
    graph = nx.DiGraph({task["task_id"]: task["downstream_task_ids"] for task in tasks})
    own = {task["task_id"]: task["priority_weight"] for task in tasks}
    relatives = {"downstream": nx.descendants, "upstream": nx.ancestors, "absolute": lambda *_: ()}
    assert total_weights(Dag(dag_id="d", timetable={}, tasks=tasks)) == {
        name: own[name] + sum(map(own.get, relatives[task["weight_rule"]](graph, name)))
        for name, task in zip(names, tasks, strict=True)
    }


def test_a_task_needs_its_amount_of_a_pool_and_a_slot_of_its_dag(database):
    big = {"pool": "db", "pool_slots": 2, "priority_weight": 2}
    tasks = {"a": big, "b": big, "c": {"pool": "db"}, "free": {}}
    location = database(dag("d", settings={"max_active_tasks": 2}, **tasks), slot_pool=pools(db=3))
    assert starts(location) == {"d.a": "22:00", "d.c": "22:00", "d.b": "22:10", "d.free": "22:10"}


def test_a_task_of_a_missing_or_closed_pool_is_held(database):
    location = database(dag("d", a={"pool": "typo"}, b={"pool": "db"}, c={}), slot_pool=pools(db=0))
    assert [job.hold for job in night_of(location).batch.jobs.values()] == [True, True, False]


def test_the_sites_defaults_come_from_its_tables(database):
    tasks = {f"t{number}": {} for number in range(20)}
    state = [{"dag_id": "d", "max_active_tasks": 64}]
    location = database(dag("d", **tasks), dag=state, tries=[attempt("d.t0", max_tries=3)])
    assert end_of(location) == "22:10"
    assert night_of(location).batch.jobs["d.t0"].retries == 3


def test_parallelism_is_what_history_shows(database):
    dags = [dag(name, a={}, b={}) for name in "pq"]
    tries = [attempt(f"p.{task}") for task in "ab"] + [attempt("q.a")]
    location = database(*dags, tries=[*tries, attempt("q.b", "22:10", "22:20")])
    assert night_of(location).batch.hosts["airflow"].slots == 3
    assert "'airflow' has 3 slots" in told(night_of(location), "assumed")
    assert not night_of(database(*dags, tries=[*tries, attempt("q.b")])).batch.hosts


def test_a_whole_dag_that_waits_shows_parallelism_too(database):
    tries = [attempt("p.a"), attempt("p.b"), attempt("q.a", "22:10", "22:20")]
    location = database(dag("p", a={}, b={}), dag("q", a={}), tries=tries)
    assert night_of(location).batch.hosts["airflow"].slots == 2


def test_the_workers_of_a_queue_have_a_limit_of_their_own(database):
    tries = [attempt("d.a"), attempt("d.b", "22:10", "22:20")]
    tries += [attempt(f"d.{name}", "22:10", "22:20") for name in "yz"]
    gpu = {"queue": "gpu"}
    location = database(dag("d", a=before("y", "z") | gpu, b=gpu, y={}, z={}), tries=tries)
    assert {name: it.slots for name, it in night_of(location).batch.hosts.items()} == {
        "queue:gpu": 1
    }


def test_a_wait_for_a_pool_is_no_sign_of_a_site_limit(database):
    tries = [attempt("d.a"), attempt("d.c"), attempt("d.b", "22:10", "22:20")]
    tasks = {"a": {"pool": "db"}, "b": {"pool": "db"}, "c": {}}
    location = database(dag("d", **tasks), tries=tries, slot_pool=pools(db=1))
    assert list(night_of(location).batch.hosts) == ["db"]


def test_without_history_parallelism_is_airflows_default(database):
    dags = [dag(name, **{f"t{number}": {} for number in range(12)}) for name in "pqr"]
    assert end_of(database(*dags)) == "22:20"


@pytest.mark.parametrize(
    ("operator", "row", "counted", "end"),
    [
        ("RemoteOperator", {"queued_dttm": moment("22:09")}, False, "22:10"),
        ("RemoteOperator", {"queued_dttm": moment("22:09")}, True, "22:20"),
        ("RemoteOperator", {}, False, "22:10"),
        ("RemoteOperator", {"queued_dttm": moment("21:59")}, False, "22:20"),
        ("BashOperator", {}, False, "22:20"),
    ],
    ids=["queued again", "include_deferred", "overran", "pool has shrunk", "cannot defer"],
)
def test_a_deferred_task_gives_its_slot_back(database, operator, row, counted, end):
    task = {"task_type": operator, "pool": "db"}
    location = database(
        dag("d", a=task, b=task),
        tries=[attempt("d.a", **row), attempt("d.b", **row)],
        slot_pool=[{"pool": "db", "slots": 1, "include_deferred": counted}],
    )
    assert end_of(location) == end


@pytest.mark.parametrize(("reschedule", "start"), [(False, "22:10"), (True, "22:00")])
def test_only_a_poking_sensor_holds_a_slot(database, reschedule, start):
    sensor = {"task_type": "FileSensor", "reschedule": reschedule, "priority_weight": 9}
    location = database(dag("d", settings={"max_active_tasks": 1}, wait=sensor, work={}))
    assert starts(location)["d.work"] == start


@pytest.mark.parametrize(
    ("limit", "end"),
    [({}, "22:10"), ({"pool": "db"}, "22:30"), ({"max_active_tis_per_dagrun": 3}, "22:20")],
)
def test_mapped_instances_each_take_a_slot(database, limit, end):
    arguments = {"value": {"__var": {"x": [1, 2, 3], "y": [1, 2]}}}
    task = {"_is_mapped": True, "expand_input": arguments, "partial_kwargs": limit}
    assert end_of(database(dag("d", part=task), slot_pool=pools(db=2))) == end


def test_the_number_of_mapped_instances_varies_as_it_has(database):
    tries = [
        attempt("d.part", f"22:{index}0", f"22:{index + 1}0", night=night, map_index=index)
        for night, count in enumerate([2, 2, 5, 2, 1] * 4)
        for index in range(count)
    ]
    task = {"_is_mapped": True, "pool": "db"}
    location = database(dag("d", part=task), tries=tries, slot_pool=pools(db=1))
    found = forecast(location, date=TUESDAY, nights=400).to_json()
    assert (found["end"], found["fidelity"]["error"]) == (1200, 0)
    assert list(found["end_quantiles"].values()) == pytest.approx([600, 1200, 3000], abs=30)
    tonight = forecast(location, date="2027-01-18", as_of="22:05", nights=400).to_json()
    assert tonight["end"] == 3000


@pytest.mark.parametrize(("longer", "end"), [(10, 6000), (1, 600)])
def test_an_instance_that_is_always_longer_is_no_straggler(database, longer, end):
    rng, tries = random.Random(1), []
    for night, index in product(range(20), range(8)):
        row = attempt("d.part", night=night, map_index=index)
        seconds = 600 * rng.uniform(0.97, 1.03) * (longer if index == 3 else 1)
        tries.append(row | {"end_date": row["start_date"] + dt.timedelta(seconds=seconds)})
    auto = {"jobs": {"d.part": {"restartable": True, "restart_after": "auto"}}}
    batch = [database(dag("d", part={"_is_mapped": True}), tries=tries), auto]
    for tonight in ({}, {"date": "2027-01-20", "as_of": "22:09"}):
        found = forecast(batch, nights=300, **tonight).to_json()
        assert [found["end"], *found["end_quantiles"].values()] == pytest.approx([end] * 4, rel=0.1)


def test_a_loop_takes_the_time_of_all_its_rounds(database):
    members = {name: ["operator", name] for name in "ab"}
    group = {"children": {"g": ["taskgroup", {"children": members, "loop": {"max_iterations": 2}}]}}
    spans = [("a", "22:00", "22:10"), ("b", "22:10", "22:20")]
    spans += [("a", "22:20", "22:30"), ("b", "22:30", "22:40")]
    tries = [attempt(f"d.{t}", s, e, map_index=n // 2) for n, (t, s, e) in enumerate(spans)]
    location = database(dag("d", settings={"task_group": group}, a=before("b"), b={}), tries=tries)
    assert end_of(location) == "22:40"


@pytest.mark.parametrize(("runs", "end"), [(1, "23:40"), (16, "23:20")])
def test_max_active_runs_holds_a_run_until_the_last_has_ended(database, runs, end):
    location = database(dag("d", "0,30 22 * * *", {"max_active_runs": runs}, a=before("b"), b={}))
    assert end_of(location, {"d.b": 40}) == end


def test_each_run_of_a_dag_loads_its_pool_and_starts_its_consumers(database):
    sync = {"pool": "db", "priority_weight": 9, "outlets": [asset("x")]}
    location = database(
        dag("often", "0,30 22 * * *", sync=sync),
        dag("d", "30 22 * * *", load={"pool": "db"}),
        dag("consumer", on_assets("x"), e={}),
        tries=[attempt("often.sync"), attempt("often.sync", "22:30", "22:40", due="22:30")],
        slot_pool=pools(db=1),
    )
    assert list(night_of(location, opens="22:00").history.instance) == [1, 2]
    times = clock_times(location, opens="22:00")
    assert (times["d.load"], times["consumer.e"][-5:]) == ("Mon 22:40-22:50", "22:50")


def branching(database, takes_full):
    tries = []
    for night in range(28):
        taken, other = ("full", "quick") if takes_full(night) else ("quick", "full")
        end = "23:10" if taken == "full" else "22:20"
        tries += [
            attempt("d.pick", night=night),
            attempt(f"d.{taken}", "22:10", end, night=night),
            attempt(f"d.{other}", "22:10", "22:10", "skipped", night),
            attempt("d.join", end, end[:3] + "30", night=night),
        ]
    tasks = {
        "pick": before("full", "quick", task_type="BranchPythonOperator"),
        "full": before("join", "new"),
        "quick": before("join"),
        "join": {"trigger_rule": "one_success"},
        "new": {},
    }
    return database(dag("d", **tasks), tries=tries)


def test_a_branch_is_taken_on_the_days_that_history_shows(database):
    location = branching(database, lambda night: night % 7 == 2)
    assert starts(location, date=TUESDAY) == {
        "d.pick": "22:00",
        "d.quick": "22:10",
        "d.join": "22:20",
    }
    sunday = starts(location, date=SUNDAY)
    assert (sunday.keys(), sunday["d.join"]) == ({"d.pick", "d.full", "d.join", "d.new"}, "23:10")


def test_a_branch_without_a_calendar_has_chances(database):
    night = night_of(branching(database, {0, 3, 4, 9, 15, 19, 27}.__contains__))
    full, quick, new = (night.batch.jobs[f"d.{name}"] for name in ("full", "quick", "new"))
    assert (full.branch.chance, quick.branch.chance) == (0.25, 0.75)
    assert (full.branch.of, new.branch) == (quick.branch.of, full.branch)
    assert full.unsupported
    assert list(tries_of(night, "d.full").status).count(Status.SKIPPED) == 21


def test_a_skipped_side_does_not_release_one_success(database):
    location = branching(database, lambda night: True)
    assert "d.quick" not in starts(location)
    assert starts([location, {"jobs": {"d.full": {"scale": 2}}}])["d.join"] == "00:10"


@pytest.mark.parametrize(
    "rule",
    [
        lambda date: date.weekday() == 6,
        lambda date: date.weekday() < 5,
        lambda date: date.day == 1,
        lambda date: (date + dt.timedelta(1)).day == 1,
        lambda date: date.day in (10, 25),
        lambda date: date.weekday() == 5 and date.day < 8,
    ],
)
def test_a_calendar_learned_from_four_months_holds_for_a_year(rule):
    dates = [FIRST_NIGHT + dt.timedelta(day) for day in range(365)]
    calendar = calendar_of([(date, rule(date)) for date in dates[:120]])
    assert [date in calendar for date in dates] == [rule(date) for date in dates]


def test_chance_is_seldom_taken_for_a_calendar():
    rng, dates = random.Random(0), [FIRST_NIGHT + dt.timedelta(day) for day in range(30)]
    found = [calendar_of([(date, rng.random() < 0.15) for date in dates]) for _ in range(200)]
    assert sum(calendar is not None for calendar in found) <= 8


@pytest.mark.parametrize(
    ("sensor", "ends", "is_input"),
    [
        ({"task_type": "EmrStepSensor"}, None, False),
        ({"task_type": "WaitSensor"}, None, False),
        ({"task_type": "S3KeySensor"}, None, True),
        ({"task_type": "TimeDeltaSensor"}, None, True),
        (
            {"_is_sensor": True, "template_fields": ["url"], "url": "{{ ti.xcom_pull() }}"},
            None,
            False,
        ),
        ({"task_type": "S3KeySensor"}, "23:{}0", False),
        ({"task_type": "EmrStepSensor"}, "23:50", True),
    ],
)
def test_a_sensor_follows_our_own_work_or_the_clock(database, sensor, ends, is_input):
    tries = [
        row
        for n in range(6 if ends else 0)
        for row in (
            attempt("d.submit", end=f"22:{n}0", night=n),
            attempt("d.wait", f"22:{n}0", ends.format(n), night=n),
        )
    ]
    location = database(dag("d", submit=before("wait"), wait=sensor), tries=tries)
    assert night_of(location).batch.jobs["d.wait"].external == is_input


@pytest.mark.parametrize(("passed", "after"), [("22:01", ()), ("23:01", ("up.a",))])
def test_history_tells_which_night_a_sensor_awaits(database, passed, after):
    tries = [attempt("up.a", end="23:00"), attempt("d.wait", end=passed)]
    night = night_of(database(dag("up", a={}), dag("d", wait=SENSOR), tries=tries))
    assert night.batch.jobs["d.wait"].after == after
    assert list(tries_of(night, "d.wait").runtime) == [60]


def test_a_daily_dag_that_senses_a_weekly_one_runs_daily(database):
    location = database(dag("up", "0 22 * * 0", a={}), dag("d", wait=before("b") | SENSOR, b={}))
    assert [starts(location, date=date)["d.b"] for date in (SUNDAY, TUESDAY)] == ["22:10", "22:00"]


def test_a_sensor_on_an_hourly_dag_awaits_the_run_of_its_own_hour(database):
    tasks = {"first": before("wait"), "wait": before("b") | SENSOR, "b": {}}
    location = database(dag("up", "0 20-23 * * *", a={}), dag("d", **tasks))
    assert starts(location, {"up.a": 30}, opens="20:00")["d.b"] == "22:30"


def test_a_pause_holds_what_is_awaited_and_retires_the_rest(database):
    location = database(
        *(dag("up", a={}), dag("d", wait=SENSOR), dag("due", a={"sla": 3600})),
        dag=[{"dag_id": name, "is_paused": True} for name in ("up", "due")],
        tries=[attempt("due.a")],
    )
    assert {name: job.hold for name, job in night_of(location).scheduled.jobs.items()} == {
        "d.wait": True,
        "due.a": True,
    }


@pytest.mark.parametrize("state", ["success", "failed"])
def test_depends_on_past_holds_a_task_whose_last_run_failed(database, state):
    location = database(dag("d", a={"depends_on_past": True}), tries=[attempt("d.a", state=state)])
    assert night_of(location).batch.jobs["d.a"].hold == (state == "failed")


def test_a_timeout_comes_with_its_retries_and_spares_start_up(database):
    task = {"execution_timeout": 590, "retries": 2, "run_as_user": "etl"}
    job = night_of(database(dag("d", a=task), tries=[attempt("d.a")])).batch.jobs["d.a"]
    assert (job.timeout, job.retries, job.retry_delay, job.user) == (601, 2, 300, "etl")


def test_an_empty_user_is_no_user(database):
    assert night_of(database(dag("d", a={"run_as_user": ""}))).batch.jobs["d.a"].user is None


def test_a_dag_runs_once_for_each_trigger(database):
    call = {"trigger_dag_id": "child", "wait_for_completion": True}
    tries = [
        attempt("d.first", end="22:21"),
        attempt("child.c", end="22:20", kind="manual"),
        attempt("d.second", "22:21", "23:02"),
        attempt("child.c", "22:21", "23:01", kind="manual", due="22:21"),
    ]
    parent = dag("d", first=before("second") | call, second=before("last") | call, last={})
    location = database(parent, dag("child", None, c={}), dag("idle", None, c={}), tries=tries)
    ran = starts(location)
    assert [ran.get(f"{it}.c") for it in ("child", "child#2", "idle")] == ["22:00", "22:21", None]
    assert ran["d.last"] == "23:02"


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (on_assets("x", "y"), ["22:20"]),
        (on_assets("x", "y", join="any"), ["22:10", "22:20"]),
        (on_assets("y", kind="AssetAndTimeSchedule"), ["22:20"]),
        (on_assets("y", kind="AssetOrTimeSchedule"), ["22:00", "22:20"]),
    ],
)
def test_assets_start_or_hold_a_dag(database, schedule, expected):
    if "Time" in schedule["__type"].removesuffix("Timetable"):
        schedule["__var"]["timetable"] = timetable("CronTriggerTimetable", expression="0 22 * * *")
    location = database(
        dag("d", a=before("b", outlets=[asset("x")]), b={}),
        dag("consumer", schedule, e={}),
        asset=[{"id": 1, "uri": "y"}],
        task_outlet_asset_reference=[{"asset_id": 1, "dag_id": "d", "task_id": "b"}],
    )
    assert [at for name, at in starts(location).items() if "consumer" in name] == expected


def test_airflow_29_keeps_datasets_beside_the_timetable(database):
    triggers = {"__type": "dataset_all", "__var": [{"__var": {"uri": "x"}, "__type": "dataset"}]}
    consumer = dag(
        "c", timetable("DatasetTriggeredTimetable"), {"dataset_triggers": triggers}, e={}
    )
    assert starts(database(dag("d", a={"outlets": [asset("x")]}), consumer))["c.e"] == "22:10"


def test_dags_that_trigger_each_other_are_reported(database):
    location = database(
        dag("p", a={"trigger_dag_id": "q"}), dag("q", None, b={"trigger_dag_id": "p"})
    )
    assert starts(location) == {"p.a": "22:00", "q.b": "22:10"}
    assert "loop" in told(night_of(location), "unsupported")


def test_a_dag_that_is_started_from_outside_keeps_its_habit(database):
    tries = [attempt("out.a", f"23:0{n}", "23:30", night=n, kind="manual") for n in range(5)]
    location = database(dag("d", a={}), dag("out", None, a={}), tries=tries)
    assert starts(location)["out.a"] == "23:02"


def runs_on(location, job="d.a"):
    """The days of January 2027, up to the 10th."""
    nights = (night_of(location, date=f"2027-01-{day:02}") for day in range(1, 11))
    return [night.clock.date.day for night in nights if job in night.scheduled.jobs]


@pytest.mark.parametrize(
    ("schedule", "days"),
    [
        ("0 22 */4 * 1", [1, 4, 5, 9]),
        (timetable("DeltaDataIntervalTimetable", delta=3 * 86400.0), [1, 4, 7, 10]),
        (timetable("DeltaTriggerTimetable", delta={"days": 7}), [1, 8]),
        (timetable("EventsTimetable", event_dates=["2027-01-06T22:00:00+00:00"]), [6]),
    ],
)
def test_the_days_of_a_timetable(database, schedule, days):
    assert runs_on(database(dag("d", schedule, a={}), tries=[attempt("d.a")])) == days


def test_each_cron_expression_keeps_its_own_days(database):
    schedule = timetable("MultipleCronTriggerTimetable", expressions=["0 22 * * 1-5", "0 20 * * 0"])
    tries = [attempt("d.a"), attempt("d.a", "20:00", "21:00", night=2, due="20:00")]
    location = database(dag("d", schedule, a={}), tries=tries)
    assert clock_times(location, date=TUESDAY) == {"d.a": "Tue 22:00-22:10"}
    assert clock_times(location, date=SUNDAY) == {"d#2.a": "Sun 20:00-21:00"}


def test_a_new_trigger_borrows_the_run_times_of_its_dag(database):
    dags = dag("d", call={"trigger_dag_id": "other"}), dag("other", a={})
    location = database(*dags, tries=[attempt("other.a", end="23:00")])
    assert clock_times(location)["other#2.a"] == "Mon 22:10-23:10"


def test_a_timetable_of_the_sites_own_runs_as_it_has(database):
    tries = [attempt("d.a", night=-n) for n in range(28) if moment("22:00", -n).weekday() < 5]
    location = database(dag("d", timetable("WorkdayTimetable"), a={}), tries=tries)
    assert runs_on(location) == [1, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(("kind", "days"), [("Trigger", [3, 4]), ("DataInterval", [4, 5])])
def test_start_and_end_dates_bound_the_logical_date(database, kind, days):
    dates = {
        "start_date": moment("12:00", 2).timestamp(),
        "end_date": moment("12:00", 4).timestamp(),
    }
    schedule = timetable(f"Cron{kind}Timetable", expression="0 22 * * *")
    dags = dag("d", schedule, a=dates, b={}), dag("whole", schedule, dates, a={})
    location = database(*dags, tries=[attempt("d.b"), attempt("whole.a")])
    assert runs_on(location) == runs_on(location, "whole.a") == days


@pytest.mark.parametrize(("offset", "start"), [(9 * 3600, "21:00"), (19800, "00:30")])
def test_a_zone_may_be_a_fixed_offset(database, offset, start):
    schedule = timetable("CronTriggerTimetable", expression="0 6 * * *", timezone=offset)
    assert starts(database(dag("d", schedule, a={})), timezone="UTC", opens="18:00")["d.a"] == start


def test_a_run_in_the_repeated_hour_starts_at_its_second_occurrence(database):
    schedule = timetable(
        "CronTriggerTimetable", expression="30 1 * * *", timezone="America/Chicago"
    )
    night = night_of(database(dag("d", schedule, a={})), date="2026-10-31", opens="18:00")
    assert night.clock.seconds(night.batch.jobs["d.a"].start) == 8.5 * 3600
