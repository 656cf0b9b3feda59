"""Larger searches: real workflows, clusters, hubs, time limits and Ctrl-C."""

import signal
import threading
import time
from functools import partial

import pytest
from distributed import LocalCluster, get_task_stream

from benchmarks import estates
from benchmarks.if_what_peers import by_highs, model_of
from restart_dask.api.if_what import if_what
from restart_dask.ifwhat.exact import solve
from restart_dask.ifwhat.scenarios import ScenarioSet
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.parallel.clusters import local_cluster


@pytest.fixture(scope="module")
def client():
    with local_cluster(2, dashboard=False) as client:
        yield client


@pytest.fixture(scope="module")
def scheduler():
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, processes=False, **options) as cluster:
        yield cluster.scheduler_address


def test_every_real_workflow_is_proven_and_the_same_everywhere(shared, client, scheduler):
    paths = sorted((shared / "data" / "wfformat").glob("*.json"))
    assert paths
    for path in paths:
        here, *elsewhere = (
            if_what(path, shorten="20%", cut="50%", **where).to_json()
            for where in ({}, {"client": client}, {"scheduler": scheduler})
        )
        assert here["status"] == "optimal"
        assert here["end_after"] <= 0.8 * here["end_before"] + 1e-6
        assert elsewhere == [here, here]


def test_a_plan_at_a_confidence_is_the_same_on_a_cluster(client):
    options = {"shorten": "20m", "nights": 2000, "date": "2026-01-05"}
    batch = estates.uncertain(90, seed=1)
    assert if_what(batch, client=client, **options).to_json() == if_what(batch, **options).to_json()


def test_at_grain_1_each_candidate_is_a_task(client):
    jobs = {name: {"runtime": 10} for name in "abc"}
    with get_task_stream(client) as stream:
        answer = if_what(
            {"jobs": jobs}, shorten=5, cut=0.5, method="apriori", client=client, grain=1
        )
    assert answer.cost == 3
    assert sum(str(task["key"]).strip("('").startswith("candidate") for task in stream.data) == 2**3


@pytest.mark.parametrize(
    "batch", [estates.estate(900, 1), estates.estate(1800, 2, hub=True), estates.dense(200, 3)]
)
def test_the_optimum_is_that_of_highs_on_the_whole_model(batch):
    answer = if_what(batch, meet_slas=True)
    assert (answer.status, answer.cost) == ("optimal", by_highs(model_of(batch), 200.0).cost)


def test_a_hub_does_not_tie_the_processes_into_one_search(monkeypatch):
    sizes, search = [], solve.BranchAndBound
    monkeypatch.setattr(solve.BranchAndBound, "prove", lambda *_: pytest.fail("a long search"))
    monkeypatch.setattr(solve, "BranchAndBound", lambda net: sizes.append(len(net)) or search(net))
    assert if_what(estates.estate(4500, 2, hub=True), meet_slas=True).status == "optimal"
    assert sizes[-1] < sizes[0] / 5


def check_stopped(answer, cause):
    assert (answer.status, answer.stopped) == ("feasible", cause)
    assert 0 < answer.bound < answer.cost
    assert not answer.after.violations


@pytest.mark.parametrize("method", ["auto", "apriori"])
def test_the_time_limit_leaves_a_plan_and_a_bound(method):
    check_stopped(
        if_what(estates.dense(600, 3), meet_slas=True, time_limit=0.2, method=method), "time limit"
    )


@pytest.fixture
def ctrl_c():
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield partial(signal.pthread_kill, threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, usual)


def test_ctrl_c_leaves_a_plan_and_a_bound(ctrl_c):
    seen = []

    def press_once(progress):
        seen.append(progress)
        if len(seen) == 1:
            ctrl_c()

    answer = if_what(estates.dense(600, 3), meet_slas=True, time_limit="1h", progress=press_once)
    check_stopped(answer, "interrupt")
    assert seen[0].bound <= answer.bound < answer.cost <= seen[0].cost


def test_ctrl_c_stops_the_workers_too(client, ctrl_c):
    def press_once_busy():
        while "solve-component" not in str(client.call_stack()):
            time.sleep(0.02)
        ctrl_c()

    threading.Thread(target=press_once_busy, daemon=True).start()
    batch = estates.dense(2000, 3, share=0.4)
    check_stopped(if_what(batch, meet_slas=True, time_limit="2m", client=client), "interrupt")
    assert "solve-component" not in str(client.call_stack())


@pytest.mark.parametrize("options", [{"confidence": "99%", "frontier": True}, {"typical": True}])
def test_with_no_time_a_search_with_slots_does_little_and_claims_nothing(monkeypatch, options):
    schedules, schedule = [], ScenarioSet.schedule
    monkeypatch.setattr(ScenarioSet, "schedule", lambda *a: schedules.append(1) or schedule(*a))
    monkeypatch.setattr(TimeLimit, "seconds_left", 0.0)
    batch = estates.with_slots(estates.uncertain(900, seed=1), seed=1, slots=2)
    answer = if_what(batch, shorten="15%", **options)
    assert (answer.status, answer.stopped) == ("unknown", "time limit")
    assert len(schedules) < 20


def test_the_components_of_a_plan_are_tasks_and_the_same_on_a_cluster(client):
    job = {"runtime": {"dist": "lognorm", "s": 0.3, "scale": 1000}}
    jobs = dict.fromkeys("abc", job)
    jobs |= {f"{name}2": job | {"after": name, "sla": {"end_by": "+2000s"}} for name in "abc"}
    batch = {"jobs": jobs, "prices": [{"levers": [{"cut": 0.5, "cost": 2}]}]}
    options = {"meet_slas": True, "confidence": 0.8, "nights": 2000, "date": "2026-01-05"}
    with get_task_stream(client) as stream:
        there = if_what(batch, client=client, **options)
    assert there.to_json() == if_what(batch, **options).to_json()
    assert there.cost == 6
    assert sum("plan-component" in str(task["key"]) for task in stream.data) >= 3


def test_idle_workers_steal_the_subtrees_of_a_proof(client):
    batch, busy = estates.tangle(110, seed=4, share=0.2), min(client.nthreads())
    before = len(client.get_events("stealing"))
    # Equal workers end their shares together. So one has other work, which Dask cannot foresee.
    chores = [None]
    for _ in range(200):
        chore = client.submit(
            lambda _: time.sleep(0.2), chores[-1], pure=False, workers=busy, priority=100
        )
        chores.append(chore)
    there = if_what(batch, meet_slas=True, client=client, time_limit="10m")
    client.cancel(chores[1:])
    events = [event for _, event in client.get_events("stealing")[before:]]
    assert any(event[0] == "confirm" and "forked" in event[1] for event in events)
    assert there.status == "optimal"
    assert there.to_json() == if_what(batch, meet_slas=True, time_limit="10m").to_json()
