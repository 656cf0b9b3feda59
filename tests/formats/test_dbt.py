import datetime as dt
import json

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from restart_dask.api.forecast import forecast
from restart_dask.api.inputs import load
from restart_dask.formats.dbt import graph
from restart_dask.formats.dbt import project as dbt
from restart_dask.formats.dbt.artifacts import Manifest, read_artifact, unknowns
from restart_dask.formats.source import ReadContext
from restart_dask.model.errors import InputError
from tests.formats.exports import night_of, told

BUILDS = [
    "jaffle-shop/dbt-1.9",
    "nba-monte-carlo/2023-03-11T0247",
    "nba-monte-carlo/2023-04-08T1841",
    "nba-monte-carlo/2023-04-19T2240",
    "tuva/2024-02-07T0019",
    "tuva/2024-02-14T1857",
]


def metadata(kind, day=1):
    schema = f"https://schemas.getdbt.com/dbt/{kind}/v6.json"
    return {"dbt_schema_version": schema, "generated_at": f"2027-01-0{day}T22:00:00Z"}


def manifest(parents):
    nodes = {name: {"resource_type": name.split(".")[0]} for name in parents}
    units = {name: nodes.pop(name) for name in parents if name.startswith("unit_test")}
    graph = {"nodes": nodes, "unit_tests": units, "parent_map": parents}
    return {"metadata": metadata("manifest"), **graph}


def results(minutes, day=1, **arguments):
    rows = [
        {"unique_id": name, "status": "success", "execution_time": 60 * time}
        for name, time in minutes.items()
    ]
    return json.dumps(
        {"metadata": metadata("run-results", day), "results": rows, "args": arguments}
    )


@pytest.mark.parametrize("build", BUILDS)
def test_a_replay_of_a_real_build_takes_its_recorded_time(shared, build):
    folder = shared / "data/dbt" / build
    moments = [
        dt.datetime.fromisoformat(phase[key])
        for result in json.loads((folder / "run_results.json").read_text())["results"]
        for phase in result["timing"]
        for key in ("started_at", "completed_at")
    ]
    replay = forecast(folder, date=min(moments).date(), replay=True).to_json()
    assert replay["end"] == pytest.approx((max(moments) - min(moments)).total_seconds(), rel=0.1)


def test_the_sample_project(shared):
    folder = shared / "samples/dbt"
    night = night_of(folder / "manifest.json", history=folder / "run_results.json")
    jobs = night.batch.jobs
    [test] = (name for name in jobs if name.startswith("test."))
    assert set(jobs["model.shop.fct_orders"].after) == {"model.shop.stg_orders", test}
    assert jobs["seed.shop.raw_orders"].after == ("operation.shop.shop-on-run-start-0",)
    assert "model.shop.eph_orders" not in jobs
    assert "model.shop.after_broken" not in night.history.job_names
    assert night.batch.hosts["dbt"].slots == 2
    assert night.batch.to_overlay() == load(folder).to_overlay()


def test_results_of_docs_generate_are_refused(shared):
    folder = shared / "data/dbt/jaffle-shop/dbt-1.12"
    with pytest.raises(InputError, match=r"run_results.json.*docs generate"):
        load(folder / "manifest.json", history=folder / "run_results.json")


def test_threads_take_nodes_in_dbts_order(write):
    minutes = {"model.c": 20, "model.b": 10, "model.a": 10}
    path = write("manifest.json", json.dumps(manifest({name: [] for name in minutes})))
    history = write("r.json", results(minutes, threads=2))
    assert forecast(path, history=history).to_json()["end"] == 30 * 60


@pytest.mark.parametrize(("command", "end"), [("build", 15), ("run", 3)])
def test_tests_gate_only_a_build(write, command, end):
    parents = {"model.a": [], "model.b": ["model.a"], "test.a": ["model.a"]}
    parents["unit_test.b"] = ["model.b"]
    minutes = {"model.a": 1, "model.b": 2}
    minutes |= {"test.a": 4, "unit_test.b": 8} if command == "build" else {}
    files = [
        write("manifest.json", json.dumps(manifest(parents))),
        write("r.json", results(minutes, which=command, threads=1)),
    ]
    assert forecast(files).to_json()["end"] == 60 * end


def test_many_results_count_once_each_and_differences_are_reported(write, tmp_path):
    write("manifest.json", json.dumps(manifest({"model.a": [], "model.new": []})))
    for name, day, more in (("1", 1, {}), ("copy", 1, {}), ("2", 2, {"model.gone": 1})):
        write(f"{name}.json", results({"model.a": day} | more, day))
    night = night_of(tmp_path)
    assert list(night.history.runtime) == [60, 120]
    assert "different nodes" in told(night, "approximated")
    assert "need a run time (model.new)" in told(night, "approximated")
    assert "manifest does not have" in told(night, "skipped")


@st.composite
def projects(draw):
    parents = {}
    for number in range(draw(st.integers(1, 9))):
        earlier = st.lists(st.sampled_from(list(parents)), max_size=2) if parents else st.just([])
        parents[f"model.{number}"] = draw(earlier)
    tested = st.lists(st.sampled_from(list(parents)), min_size=1, max_size=3)
    return parents | {
        f"test.{n}": each for n, each in enumerate(draw(st.lists(tested, max_size=4)))
    }


@given(projects())
def test_a_model_follows_each_test_whose_parents_are_all_upstream(parents):
    plain = nx.DiGraph(parents)
    expected = plain.copy()
    for model in (name for name in parents if name.startswith("model")):
        upstream = nx.descendants(plain, model)
        tests = (name for name in parents if name.startswith("test"))
        expected.add_edges_from((model, test) for test in tests if upstream >= {*parents[test]})
    found = graph.waits(Manifest(file="", **manifest(parents)), parents.keys(), is_build=True)
    closures = (nx.transitive_closure(each) for each in (nx.DiGraph(found), expected))
    assert nx.utils.edges_equal(*(closure.edges for closure in closures))


def invocation(spans, day=1, **arguments):
    """`spans` are each node's first and last minute after 02:00, and any bad status."""
    origin = dt.datetime(2027, 1, day, 2, tzinfo=dt.UTC)
    rows = [
        {
            "unique_id": name,
            "status": (*status, "success")[0],
            "execution_time": 60 * (last - first),
            "timing": [{"started_at": (origin + dt.timedelta(minutes=first)).isoformat()}],
        }
        for name, (first, last, *status) in spans.items()
    ]
    arguments = {"threads": 4} | arguments
    return {"metadata": metadata("run-results"), "results": rows, "args": arguments}


@pytest.fixture
def project(write):
    def project(parents, *invocations):
        documents = [manifest(parents), *invocations]
        return [write(f"{number}.json", json.dumps(it)) for number, it in enumerate(documents)]

    return project


def minutes_of(files, **options):
    return forecast(files, **options).to_json()["end"] / 60


CHAIN = {"model.a": [], "model.b": ["model.a"]}
BUILD = {"model.a": (0, 10), "model.b": (10, 30)}


def test_commands_run_in_turn_with_the_start_up_between(project):
    test = invocation({"test.a": (32, 47)}, which="test")
    files = project(CHAIN | {"test.a": ["model.a"]}, invocation(BUILD, which="run"), test)
    assert minutes_of(files) == 47
    assert minutes_of([*files, {"jobs": {"model.b": {"scale": 2}}}]) == 67


def test_a_free_thread_takes_the_node_that_has_been_ready_for_longest(project):
    parents = {"model.a": [], "model.b": [], "model.c": [], "model.x": ["model.a"]}
    parents["model.y"] = ["model.b"]
    spans = {"model.a": (0, 1), "model.b": (0, 5), "model.c": (1, 40), "model.x": (5, 6)}
    files = project(parents, invocation(spans | {"model.y": (6, 56)}, threads=2))
    slower = forecast([*files, {"jobs": {"model.a": {"scale": 10}, "model.x": {"scale": 10}}}])
    jobs = slower.to_json()["jobs"]
    assert (jobs["model.y"]["start"], jobs["model.x"]["start"]) == (10 * 60, 44 * 60)


def test_a_node_that_two_commands_run_counts_twice(project):
    build = invocation({"seed.s": (5, 10), "model.a": (10, 20)})
    files = project(
        {"seed.s": [], "model.a": ["seed.s"]}, invocation({"seed.s": (0, 5)}, which="seed"), build
    )
    assert load(files).jobs["model.a"].after == ("seed.s#2",)
    assert minutes_of(files) == 20


def test_a_weekly_command_runs_on_its_day(project):
    nightly = [invocation(BUILD, day, which="run") for day in range(1, 22)]
    weekly = [invocation({"snapshot.s": (30, 90)}, day, which="snapshot") for day in (3, 10, 17)]
    files = project(CHAIN | {"snapshot.s": []}, *nightly, *weekly)
    assert [minutes_of(files, date=f"2027-01-{day}") for day in (24, 25)] == [90, 30]


def test_unit_tests_run_one_after_another_in_their_models_thread(project):
    units = {f"unit_test.u{number}": (10 + number, 11 + number) for number in range(3)}
    spans = {"model.a": (0, 10), **units, "model.b": (13, 33)}
    assert minutes_of(project(CHAIN | dict.fromkeys(units, ("model.b",)), invocation(spans))) == 33


@pytest.mark.parametrize(
    "arguments", [{"exclude_resource_types": ["unit_test"]}, {"resource_types": ["model"]}]
)
def test_an_excluded_type_is_no_part_of_the_batch(project, arguments):
    assert (
        minutes_of(project(CHAIN | {"unit_test.u": ["model.b"]}, invocation(BUILD, **arguments)))
        == 30
    )


@pytest.mark.parametrize(
    "arguments", [{"empty": True}, {"sample": "3 days"}, {"which": "clone"}, {"target": "dev"}]
)
def test_runs_that_do_no_real_work_give_no_run_times(project, arguments):
    quick = invocation({"model.a": (0, 1), "model.b": (1, 2)}, 4, **arguments)
    night = night_of(project(CHAIN, *(invocation(BUILD, day) for day in (1, 2, 3)), quick))
    assert sorted(set(night.history.runtime)) == [600, 1200]
    assert "left out" in told(night, "skipped")


@pytest.mark.parametrize(
    "arguments", [{"which": "retry"}, {"invocation_command": "dbt -q retry"}, {}]
)
@pytest.mark.parametrize(
    ("status", "minutes"), [("error", [8, 3, 20]), ("partial success", [11, 20])]
)
def test_a_retry_is_a_further_try_or_the_rest_of_a_partial_one(project, arguments, status, minutes):
    first = invocation({"model.a": (0, 8, status), "model.b": (8, 8, "skipped")})
    night = night_of(
        project(CHAIN, first, invocation({"model.a": (9, 12), "model.b": (12, 32)}, **arguments))
    )
    assert list(night.history.runtime / 60) == minutes
    assert (list(night.batch.jobs), len(night.history.run_names)) == (list(CHAIN), 1)


def test_several_builds_in_a_day_are_runs_of_their_own(project):
    builds = [
        invocation({"model.a": (at, at + 10), "model.b": (at + 10, at + 30)}) for at in (0, 40, 300)
    ]
    files = project(CHAIN, *builds)
    history = night_of(files).history
    assert (len(history.run_names), set(history.number)) == (3, {1})
    assert minutes_of(files) == 30


def test_quick_runs_by_day_do_not_pass_for_the_nightly_build(project):
    hourly = [invocation({"model.a": (at, at + 1)}, select=["a"]) for at in (300, 360, 420)]
    build = invocation(BUILD | {"model.c": (0, 5)})
    assert minutes_of(project(CHAIN | {"model.c": []}, build, *hourly)) == 30


def test_what_is_not_known_is_reported(project):
    newer = invocation(BUILD | {"model.c": (0, 1, "parked")}, warp=True, use_colors=True)
    newer["metadata"]["dbt_schema_version"] = "https://schemas.getdbt.com/dbt/run-results/v7.json"
    newer["results"][0]["queued_for"] = 5
    source = dbt.read([*map(str, project(CHAIN, newer))], ReadContext())
    reported = [note.text for note in source.notes if note.kind == "unsupported"]
    assert len(reported) == 4
    assert all(word in str(reported) for word in ("warp", "v7", "queued_for", "parked"))


@pytest.mark.parametrize("build", BUILDS)
def test_real_artifacts_hold_nothing_unknown(shared, build):
    files = (shared / "data/dbt" / build).glob("*.json")
    assert [what for file in files for what in unknowns(read_artifact(str(file)))] == []


def test_what_dbt_compiles_into_its_folder_is_passed_over_in_silence(write, tmp_path):
    others = {"a.sql": "select 1", "catalog.json": "{}", "slas.yaml": "jobs: {}"}
    for name, text in {"manifest.json": json.dumps(manifest({"model.p.a": []})), **others}.items():
        write(name, text)
    assert told(night_of(tmp_path), "skipped").endswith("not read: slas.yaml")
