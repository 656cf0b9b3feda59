"""Dask places the jobs: it spreads them, steals them, and scales for them."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.config
import pytest
from distributed import Client, LocalCluster

import restart_dask
from restart_dask import run, to_delayed
from restart_dask.runner.client.launches import LEASE
from restart_dask.runner.progress import Began
from tests.runner.rig import COUNT, PAYMENT, finish, lines, ran, start_run, until

ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}


@pytest.fixture
def workers():
    """A client on a new cluster of so many workers in this process."""
    opened = []

    def workers(count):
        with dask.config.set({"distributed.scheduler.work-stealing-interval": "50ms"}):
            cluster = LocalCluster(None, count, 1, processes=False, **ON_LOOPBACK)
        opened.extend([Client(cluster, set_as_default=False), cluster])
        return opened[0]

    yield workers
    for each in opened:
        each.close()


def test_successors_of_one_job_are_spread_over_the_workers(workers):
    client = workers(2)
    jobs = {"root": {"command": "true"}}
    jobs |= {f"leaf{n}": PAYMENT | {"after": ["root"]} for n in range(8)}
    with ThreadPoolExecutor(1) as thread:
        live = thread.submit(run, {"jobs": jobs}, state="state", client=client)
        until(lambda: all(ran(job) for job in jobs if job != "root"))
        tasks = list(client.cluster.scheduler.tasks.values())
        load = Counter(task.processing_on for task in tasks if task.processing_on)
        Path("go").touch()
    assert live.result().succeeded
    assert min(load.values()) >= 2
    assert len(load) == 2
    assert not any(task.worker_restrictions for task in tasks)


_release = threading.Event()


def _block():
    _release.wait(60)


def test_a_job_behind_a_busy_thread_is_stolen_and_runs_once(workers):
    client = workers(1)
    busy = client.submit(_block)
    with ThreadPoolExecutor(1) as thread:
        live = thread.submit(run, {"jobs": {"x": {"command": COUNT}}}, state="state", client=client)
        until(lambda: sum(map(len, client.processing().values())) == 2)
        client.cluster.scale(2)
        try:
            assert live.result(60).succeeded
            assert not busy.done()
        finally:
            _release.set()
    assert ran("x") == [1]
    assert any(message[0] == "confirm" for _, message in client.get_events("stealing"))


def test_an_adaptive_cluster_starts_a_worker_for_the_jobs_and_retires_it(workers):
    client = workers(0)
    client.cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=2)
    jobs = {"a": {"command": COUNT}, "b": {"command": f"sleep 0.5; {COUNT}", "after": "a"}}
    assert run({"jobs": jobs}, state="state", client=client).succeeded
    assert ran("a") == ran("b") == [1]
    until(lambda: not client.nthreads())
    assert client.compute(to_delayed({"jobs": jobs})).result(60) == dict.fromkeys(jobs, "success")


def test_a_job_gets_none_of_its_workers_dask_settings(spawn, cluster):
    Path("dask.yaml").touch()
    cluster.start_worker(DASK_CONFIG="dask.yaml", DASK_TEMPORARY_DIRECTORY=".", OTHER="kept")
    jobs = {
        "x": {"command": "env | grep -E '^(DASK_|OTHER)' | sort > seen", "env": {"DASK_X": "1"}}
    }
    assert finish(start_run(spawn, jobs, f"--scheduler={cluster.address}"))[0] == 0
    assert lines("seen") == ["DASK_X=1", "OTHER=kept"]


def test_workers_behind_a_firewall_are_polled_through_the_scheduler(client, monkeypatch):
    monkeypatch.setattr("restart_dask.runner.client.worker_pool.WorkerPool._ask", lambda *_: 1 / 0)
    assert run({"jobs": {"x": {"command": COUNT}}}, state="state", client=client).succeeded


def test_a_stalled_scheduler_delays_no_lease(cluster):
    """As by a slow dashboard page: on the run's own cluster, and at the same time on another."""
    cluster.start_worker()

    def stalled(name, **where):
        def observe(event):
            if isinstance(event, Began):
                threads.submit(stall, event.client)

        def stall(client):
            until(lambda: ran(name))
            time.sleep(1)
            try:
                client.run_on_scheduler(time.sleep, LEASE + 0.5)
            finally:
                Path(f"{name}.go").touch()

        command = f"{COUNT}; until [ -e {name}.go ]; do sleep 0.1; done"
        jobs = {name: {"command": command, "restartable": True}}
        return run({"jobs": jobs}, state=name, observer=observe, **where)

    with ThreadPoolExecutor(4) as threads:
        remote = threads.submit(stalled, "remote", scheduler=cluster.address)
        assert stalled("local").succeeded
        assert remote.result().succeeded
    assert ran("local") == ran("remote") == [1]


def test_a_run_stops_if_its_client_fails_to_reconnect_but_can_still_call(workers):
    address = workers(1).scheduler.address

    async def fail():
        raise ValueError("as from a handshake with a scheduler that is dying")

    def cut_off(event):
        if isinstance(event, Began):
            client = event.client
            client._reconnect = fail
            client.loop.add_callback(client.scheduler_comm.comm.abort)
            until(client.scheduler_comm.closed)

    jobs = {"x": {"command": COUNT}}
    result = run({"jobs": jobs}, state="state", scheduler=address, observer=cut_off, patience=0.3)
    assert "the scheduler is gone" in result.stopped
    assert ran("x") == []


def test_a_predecessors_task_that_never_ends_holds_up_no_job(client, monkeypatch):
    never = client.submit(abs, -1, workers=["tcp://127.0.0.1:0"], pure=False)
    monkeypatch.setattr("restart_dask.runner.client.tasks.JobTasks._edges", lambda *_: [never])
    monkeypatch.setattr("restart_dask.runner.client.tasks.EDGES_FOR", 0.2)
    assert restart_dask.run({"jobs": {"x": {"command": "true"}}}, client=client, now=True).succeeded
