import socket
import stat
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

import psutil
import pytest
from distributed import LocalCluster, Security
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

from restart_dask import __version__
from restart_dask.api.certificates import certificates
from restart_dask.model.errors import InputError
from restart_dask.parallel import ClusterError, Executor, connect, remote
from tests.parallel.work import die_once


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_WORKER_SECONDS", 0.2)
    monkeypatch.delenv(remote.TLS_VARIABLE, raising=False)


@contextmanager
def running(workers=1, tls=None):
    """A cluster in this process, reached by its address."""
    files = {f"tls_{role}_cert": f"{tls}/{role}.pem" for role in ("scheduler", "worker")}
    with LocalCluster(
        n_workers=workers,
        processes=False,
        protocol="tls://" if tls else "tcp://",
        security=Security(
            tls_ca_file=f"{tls}/ca.pem", tls_client_cert=files["tls_worker_cert"], **files
        )
        if tls
        else None,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        yield cluster


def refusal(**where):
    with pytest.raises(InputError) as caught, connect(**where):
        pass
    return str(caught.value)


def powers(executor):
    return executor.map(pow, 2, [3, 4], name="power", seconds_each=1)


def test_a_local_cluster_listens_on_loopback_alone(client):
    workers = map(psutil.Process, client.run(lambda: psutil.Process().pid).values())
    sockets = [s for process in (psutil.Process(), *workers) for s in process.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


def test_workers_have_the_resources_asked_for(client):
    assert client.submit(abs, -1, resources={"licence": 1}).result(60) == 1


def test_nobody_else_can_use_a_local_cluster(client, tmp_path):
    address = client.scheduler.address
    certificates(tmp_path)
    assert "needs the cluster's certificates" in refusal(scheduler=address)
    assert "of another cluster" in refusal(scheduler=address, tls=tmp_path)


def test_the_dashboard_shows_no_logs(client):
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    page = Executor(client).dashboard
    with browser.open(page) as reply:
        assert reply.status == 200
    for route in ("info/main/logs.html", "json/identity.json", "metrics", "eventstream"):
        with pytest.raises(urllib.error.HTTPError, match="404"):
            browser.open(page.replace("status", route))


def test_the_dashboard_refuses_the_pages_of_other_sites(client):
    page = Executor(client).dashboard

    async def open_socket(origin):
        request = HTTPRequest(page.replace("http", "ws") + "/ws", headers={"Origin": origin})
        (await websocket_connect(request, subprotocols=["bokeh", "token"])).close()

    client.sync(open_socket, page.removesuffix("/status"))
    with pytest.raises(HTTPClientError, match="403"):
        client.sync(open_socket, "http://elsewhere.invalid")


def test_a_dead_worker_is_replaced_and_its_work_done_again(client, tmp_path):
    assert Executor(client, 1).map(die_once, tmp_path, range(9), name="x", seconds_each=1) == [
        *range(9)
    ]
    assert (tmp_path / "died").exists()
    client.wait_for_workers(2, timeout=60)


def test_workers_exit_when_their_owner_is_killed():
    program = """
import os, time
from restart_dask.parallel import local_cluster
with local_cluster(1, dashboard=False) as client:
    print(client.submit(os.getpid).result(), flush=True)
    time.sleep(3600)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as owner:
        assert owner.stdout.readline().strip().isdigit()
        owner.kill()
        # The worker holds stderr open for as long as it lives.
        assert owner.communicate(timeout=60) == ("", "")


def test_an_unreachable_scheduler_is_one_clear_error(monkeypatch):
    monkeypatch.setattr(remote, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert f"cannot reach a Dask scheduler at {address}" in refusal(scheduler=address)
        unused.listen()
        assert "does not answer as one" in refusal(scheduler=address)


@pytest.mark.parametrize("address", ["127.0.0.1:port", "http://127.0.0.1:0", ""])
def test_a_malformed_address_is_refused(address):
    assert "expected an address such as" in refusal(scheduler=address)


def test_a_cluster_without_workers_is_an_error_not_a_hang():
    with running(workers=0) as cluster:
        assert "has no workers" in refusal(scheduler=cluster.scheduler_address)


def test_a_workers_address_is_not_a_schedulers():
    with running() as cluster:
        assert "is a Dask worker" in refusal(scheduler=cluster.workers[0].address)


def test_a_lost_scheduler_is_one_clear_error():
    with running() as cluster, connect(scheduler=cluster.scheduler_address, grain=1) as executor:
        stream = executor.stream(max, 0, range(10**9), name="endless", seconds_each=1)
        next(stream)
        cluster.close()
        with pytest.raises(ClusterError, match="scheduler was lost"):
            list(stream)


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ("restart_dask.__version__ = '0.0.1'", "found restart-dask 0.0.1 on the worker"),
        ("sys.modules['restart_dask'] = None", "found no restart-dask on the worker"),
    ],
)
def test_a_worker_with_another_version_is_named(client, change, found):
    worker = min(client.nthreads())
    client.run(
        exec, f"import sys, restart_dask; sys.kept = restart_dask; {change}", workers=[worker]
    )
    try:
        assert f"{found} {worker}. Install the same" in refusal(client=client)
    finally:
        undo = f"sys.modules['restart_dask'] = sys.kept; sys.kept.__version__ = '{__version__}'"
        client.run(exec, f"import sys; {undo}", workers=[worker])


def test_each_task_checks_the_version(client, monkeypatch):
    monkeypatch.setattr("restart_dask.parallel.on_cluster.__version__", "9.9")
    with pytest.raises(ClusterError, match=r"this is restart-dask 9\.9, but found"):
        powers(Executor(client))


def test_certificates_let_a_client_in(cli, tmp_path, monkeypatch):
    folder = tmp_path / "tls"
    files = cli("certificates", folder, "--json").json["files"]
    assert sorted(files) == ["ca", "client", "scheduler", "worker"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    with running(tls=folder) as cluster:
        with connect(scheduler=cluster.scheduler_address, tls=folder) as executor:
            assert powers(executor) == [8, 16]
        monkeypatch.setenv("RESTART_DASK_TLS", str(folder))
        with connect(scheduler=cluster.scheduler_address) as executor:
            assert powers(executor) == [8, 16]


def test_the_scheduler_refuses_a_client_of_another_cluster(tmp_path):
    ours, theirs = (certificates(tmp_path / name).files for name in ("ours", "theirs"))
    with running(tls=tmp_path / "ours") as cluster:
        ours["client"].write_bytes(theirs["client"].read_bytes())
        assert "cannot reach" in refusal(scheduler=cluster.scheduler_address, tls=tmp_path / "ours")


def test_missing_or_damaged_certificates_are_named(tmp_path):
    where = {"scheduler": "tls://127.0.0.1:0", "tls": tmp_path}
    assert "ca.pem: no such file" in refusal(**where)
    certificates(tmp_path).files["client"].write_text("damaged")
    assert f"the certificates in {tmp_path} cannot be used" in refusal(**where)


def test_certificates_are_never_overwritten_or_half_written(cli, tmp_path):
    (tmp_path / "worker.pem").write_text("in use")
    assert "worker.pem: a cluster may still rely on this" in cli("certificates", tmp_path).error
    assert [path.read_text() for path in tmp_path.iterdir()] == ["in use"]
