import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from restart_dask.api.run import run as run_batch
from restart_dask.parallel.clusters import local_cluster
from tests.runner.rig import Cluster


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    """Each test works in its folder, and ends whatever its jobs left running."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RESTART_DASK_SPOOL", str(tmp_path / "spool"))
    monkeypatch.setenv("OWNING_TEST", str(tmp_path))
    yield
    for file in tmp_path.glob("*.pids"):
        for pid in map(int, file.read_text().split()):
            with suppress(psutil.Error, ProcessLookupError):
                if psutil.Process(pid).environ().get("OWNING_TEST") == str(tmp_path):
                    os.kill(pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def client():
    with local_cluster(1, resources={"db": 1}, dashboard=False, processes=False) as client:
        yield client


@pytest.fixture
def run(client):
    """Run jobs on a cluster in this process, with the journal in `state`."""

    def run(jobs, *, batch=None, **options):
        return run_batch({"jobs": jobs, **(batch or {})}, state="state", client=client, **options)

    return run


@pytest.fixture
def spawn():
    """Start Python in a session of its own, and kill it when the test ends."""
    started = []

    def spawn(*arguments, env=None, on_interrupt=signal.SIG_DFL, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | (env or {}),
            text=True,
            start_new_session=True,
            # A test suite that runs in the background has inherited it as ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, on_interrupt),
            **streams,
        )
        started.append(process)
        return process

    yield spawn
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def cluster(spawn):
    return Cluster(spawn)
