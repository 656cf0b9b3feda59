import os
import signal
import time
from pathlib import Path

import dask
import pytest
from dask.utils import key_split

from restart_dask.api.run import to_delayed
from restart_dask.model.errors import InputError
from restart_dask.parallel.clusters import local_cluster
from tests.runner.rig import (
    COUNT,
    OUTCOMES,
    PAYMENT,
    SETTINGS,
    STRAGGLER,
    alive,
    lines,
    pids,
    ran,
    until,
)

DIAMOND = {
    "a": {"command": COUNT},
    "b": STRAGGLER | {"restart_after": [0.5], "after": ["a"]},
    "c": {"command": "false", "after": ["a"]},
    "d": {"command": COUNT, "after": ["b", "c"]},
}


def test_a_task_for_each_job_and_an_edge_for_each_dependency():
    graph = dict(to_delayed({"jobs": DIAMOND}).dask)
    edges = {
        key_split(key): sorted(map(key_split, task.dependencies)) for key, task in graph.items()
    }
    assert edges == {
        "open": [],
        "a": ["open"],
        "b": ["a"],
        "c": ["a"],
        "d": ["b", "c"],
        "batch": ["a", "b", "c", "d"],
    }
    assert ran("a") == []


@pytest.mark.parametrize("scheduler", [None, "sync"])
def test_it_computes_within_a_graph_of_the_users(scheduler):
    statuses = dask.delayed(list)(to_delayed({"jobs": DIAMOND}, grace=0.1).values())
    assert statuses.compute(scheduler=scheduler) == ["success", "success", "failed", "skipped"]
    assert (ran("b"), alive("b")) == ([1, 2], [])


@pytest.mark.parametrize("scheduler", [None, "threads"])
def test_it_honours_the_settings_and_starts_nothing_that_is_held(scheduler):
    held = {
        "approve": {"command": COUNT, "hold": True},
        "pay": {"command": COUNT, "after": "approve"},
    }
    outcomes = to_delayed({"jobs": SETTINGS | held}).compute(scheduler=scheduler)
    assert outcomes == OUTCOMES | {"approve": "skipped", "pay": "skipped"}
    assert (lines("seen"), ran("approve"), ran("pay")) == (["$HOME/tmp"], [], [])


def test_slots_start_times_and_any_hold_no_thread():
    sign = 'mkdir slot; echo "$RESTART_DASK_JOB" >> order; rmdir slot'
    start = time.time() + 1
    jobs = {
        "slow": PAYMENT,
        "opens": {"command": "touch go", "after": [{"any": ["slow", "timed"]}]},
        **{name: {"command": sign, "host": "db"} for name in "zyx"},
        "timed": {"command": "date +%s.%N > at", "start": f"+{start % 86400}s", "after": ["x"]},
    }
    statuses = to_delayed({"jobs": jobs, "hosts": {"db": {"slots": 1}}}).compute()
    assert set(statuses.values()) == {"success"}
    assert lines("order") == ["z", "y", "x"]
    assert float(lines("at")[0]) >= start - 1e-3


def test_a_worker_gets_no_more_jobs_at_once_than_in_a_run(client, monkeypatch):
    monkeypatch.setattr("restart_dask.runner.client.dispatcher.MOST_JOBS_ON_A_WORKER", 1)
    jobs = {name: {"command": "mkdir slot && sleep 0.1 && rmdir slot"} for name in "abc"}
    assert client.compute(to_delayed({"jobs": jobs})).result(60) == dict.fromkeys(jobs, "success")


def test_on_threads_a_job_gets_the_callers_environment_without_the_alerts_url(monkeypatch):
    monkeypatch.setenv("DASK_MINE", "kept")
    monkeypatch.setenv("RESTART_DASK_NOTIFY", "secret")
    job = {"command": 'echo "$DASK_MINE$RESTART_DASK_NOTIFY" > seen'}
    to_delayed({"jobs": {"x": job}}).compute(scheduler="sync")
    assert lines("seen") == ["kept"]


def test_host_that_no_worker_serves_is_an_error(client):
    with pytest.raises(InputError, match="no worker serves the host 'mars'"):
        client.compute(to_delayed({"jobs": {"x": {"command": COUNT, "host": "mars"}}})).result()


def test_dasks_local_schedulers_are_refused_where_they_would_ignore_slots():
    batch = {"jobs": {"x": {"command": COUNT, "host": "db"}}, "hosts": {"db": {"slots": 1}}}
    with pytest.raises(InputError, match="need a Dask cluster"):
        to_delayed(batch).compute(scheduler="sync")


def test_no_job_runs_twice_when_its_worker_dies_and_a_new_worker_takes_the_rest():
    jobs = {
        "first": {"command": COUNT},
        "pay": PAYMENT | {"after": ["first"]},
        "last": {"command": COUNT, "after": ["pay"]},
        "next": {"command": COUNT, "after": ["first"], "host": "db"},
    }
    jobs["pay"]["host"] = "db"
    with local_cluster(1, resources={"db": 1}, dashboard=False) as client:
        statuses = client.compute(to_delayed({"jobs": jobs, "hosts": {"db": {"slots": 1}}}))
        until(lambda: pids("pay"))
        (worker,) = client.run(os.getpid).values()
        os.kill(worker, signal.SIGKILL)
        assert statuses.result(60) == {
            "first": "success",
            "pay": "unknown",
            "last": "skipped",
            "next": "success",
        }
    assert ran("first") == ran("pay") == [1]
    assert alive("pay")
    Path("go").touch()
