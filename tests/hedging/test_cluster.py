import asyncio
import contextvars
import threading
import time
from urllib.request import urlopen

import pytest
from distributed import get_worker, worker_client

from restart_dask.api.hedging import hedged, stragglers
from tests.hedging.rig import HANG, hang_at_first


def seconds_here(slow):
    return slow if get_worker().name == 0 else 0.02


def counts(client, name):
    return next(it.counts for it in stragglers(client).functions if it.name == name)


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_a_slow_workers_backups_run_on_another(client, kind):
    def plain(key):
        time.sleep(seconds_here(HANG))
        return key, get_worker().name

    async def coroutine(key):
        await asyncio.sleep(seconds_here(HANG))
        return key, get_worker().name

    function = hedged(plain if kind == "plain" else coroutine, budget=1)
    assert client.gather(client.map(function, range(40))) == [(key, 1) for key in range(40)]
    assert counts(client, function.__name__).moved >= 2


@pytest.mark.parametrize("tie", ["worker", "resource", "context", "argument"])
def test_a_backup_stays_where_its_call_is_tied(client, tie):
    @hedged(budget=1)
    def where(argument=None):
        time.sleep(seconds_here(0.6))
        return get_worker().name

    def task():
        if tie == "context":
            contextvars.ContextVar("user").set("ada")
        return where(threading.Lock() if tie == "argument" else None), get_worker().name

    client.gather(client.map(where, range(10), workers=[1]))
    options = {"workers": [0], "allow_other_workers": tie != "worker"}
    resources = {"gpu": 1} if tie == "resource" else None
    assert client.submit(task, pure=False, resources=resources, **options).result() == (0, 0)


def test_a_worker_learns_from_the_others_before_its_own_first_call_ends(client, tmp_path):
    @hedged
    def fetch(key):
        if key == "stalls":
            hang_at_first(tmp_path, key)
        time.sleep(0.02)
        return get_worker().name

    client.gather(client.map(fetch, range(20), workers=[1]))
    stragglers(client)
    assert client.submit(fetch, "stalls", workers=[0]).result() == 0
    assert counts(client, "fetch").calls == 21


def test_a_try_that_launches_tasks_gives_up_its_workers_thread(client):
    @hedged
    def parent(key):
        with worker_client() as inner:
            return inner.submit(abs, -key).result()

    assert client.gather(client.map(parent, range(6))) == [*range(6)]


def test_the_dashboard_shows_each_function_as_text(client, tmp_path):
    def shown(key):
        if key == 9:
            hang_at_first(tmp_path, key)

    shown.__name__ = "<b>shown"
    client.gather(client.map(hedged(shown), range(10)))
    assert counts(client, "<b>shown").backups >= 1
    with urlopen(client.dashboard_link.replace("status", "stragglers")) as response:
        page = response.read().decode()
    assert "of extra work" in page
    assert "b&gt;shown" in page
    assert "<b>shown" not in page
