import datetime as dt
import json

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from restart_dask.api.forecast import forecast
from restart_dask.api.inputs import load
from restart_dask.formats.dbt import graph
from restart_dask.formats.dbt.artifacts import Manifest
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
