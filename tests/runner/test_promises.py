"""The four promises, with real processes that are killed, frozen and interrupted."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.runner.rig import (
    COUNT,
    NOTE_PID,
    PAYMENT,
    STRAGGLER,
    alive,
    finish,
    journalled,
    pids,
    ran,
    start_run,
    statuses,
    until,
)

# first ─┬─ pay ── last
#        └─ search
NIGHT = {
    "first": {"command": COUNT},
    "pay": PAYMENT | {"after": ["first"]},
    "search": STRAGGLER | {"after": ["first"]},
    "last": {"command": COUNT, "after": ["pay"]},
}


def wait_for_midnight():
    """Until `first` is done and both its successors are under way."""
    until(lambda: pids("pay") and len(pids("search")) == 2)
    until(lambda: journalled("pay") == journalled("search") == ["running"])


def assert_night_completed(process):
    status, result = finish(process)
    assert status == 0
    assert {job["status"] for job in result["jobs"].values()} == {"success"}
    assert ran("first") == ran("pay") == ran("last") == [1]
    assert ran("search") == [1, 2]
    assert not Path("overlap").exists()
    assert Path(result["jobs"]["pay"]["attempts"][0]["output"]).read_text() == "paid\n"


def assert_only_the_payment_survives():
    until(lambda: not alive("search"), seconds=10)
    assert alive("pay")


@pytest.mark.parametrize("options", [[], ["--workers=1"]])
def test_client_killed_with_its_local_cluster(spawn, options):
    client = start_run(spawn, NIGHT, *options)
    wait_for_midnight()
    os.killpg(client.pid, signal.SIGKILL)
    assert_only_the_payment_survives()
    Path("go").touch()
    until(lambda: not alive("pay"))
    assert_night_completed(start_run(spawn, NIGHT, "--resume"))


def test_client_killed_while_the_cluster_lives(spawn, cluster, cli):
    cluster.start_worker()
    where = f"--scheduler={cluster.address}"
    client = start_run(spawn, NIGHT, where)
    wait_for_midnight()
    again = ("run", "batch.json", "--state=state", where)
    assert "another run is live" in cli(*again, "--resume").error
    client.kill()
    assert_only_the_payment_survives()
    assert "is unfinished: continue it with --resume" in cli(*again).error
    assert "pay is still running" in cli(*again, "--resume", "--mark=pay=rerun").error
    resumed = start_run(spawn, NIGHT, where, "--resume")
    until(lambda: ran("search") == [1, 2])
    Path("go").touch()
    assert_night_completed(resumed)


def test_worker_killed_and_replaced(spawn, cluster):
    """Dask alone would run `first` and `pay` again (dask/distributed#847)."""
    worker = cluster.start_worker()
    client = start_run(spawn, NIGHT, f"--scheduler={cluster.address}")
    wait_for_midnight()
    worker.kill()
    assert_only_the_payment_survives()
    cluster.start_worker()
    Path("go").touch()
    assert_night_completed(client)


def test_frozen_worker_loses_its_restartable_try_to_another_machine(spawn, cluster):
    worker = cluster.start_worker()
    client = start_run(spawn, NIGHT, f"--scheduler={cluster.address}")
    wait_for_midnight()
    worker.send_signal(signal.SIGSTOP)
    cluster.start_worker(RESTART_DASK_SPOOL="elsewhere")
    until(lambda: ran("search") == [1, 2])
    assert_only_the_payment_survives()
    worker.send_signal(signal.SIGCONT)
    Path("go").touch()
    assert_night_completed(client)


def test_scheduler_killed(spawn, cluster):
    cluster.start_worker()
    client = start_run(spawn, NIGHT, f"--scheduler={cluster.address}", "--patience=1s")
    wait_for_midnight()
    cluster.scheduler.kill()
    assert_only_the_payment_survives()
    status, result = finish(client)
    assert status == 1
    assert "scheduler is gone" in result["stopped"]
    assert [job["status"] for job in result["jobs"].values()] == [
        *("success", "unknown", "unknown", "skipped")
    ]
    Path("go").touch()
    cluster.start_scheduler()
    cluster.start_worker()
    assert_night_completed(start_run(spawn, NIGHT, f"--scheduler={cluster.address}", "--resume"))


def test_ctrl_c_waits_for_the_payment(spawn):
    client = start_run(spawn, NIGHT)
    wait_for_midnight()
    os.killpg(client.pid, signal.SIGINT)
    assert_only_the_payment_survives()
    Path("go").touch()
    status, result = finish(client)
    assert status == 130
    assert (result["jobs"]["pay"]["status"], ran("last")) == ("success", [])
    assert_night_completed(start_run(spawn, NIGHT, "--resume"))


def test_only_a_second_ctrl_c_aborts(spawn):
    """Even where a script has started it in the background, which has the signal ignored."""
    client = start_run(partial(spawn, on_interrupt=signal.SIG_IGN), NIGHT, "--workers=1")
    wait_for_midnight()
    os.killpg(client.pid, signal.SIGINT)
    assert_only_the_payment_survives()
    time.sleep(0.2)
    os.killpg(client.pid, signal.SIGINT)
    _, result = finish(client)
    assert not alive("pay")
    assert (result["jobs"]["pay"]["status"], journalled("pay")) == ("failed", ["aborted"])


def test_term_leaves_the_payment_running(spawn):
    client = start_run(spawn, NIGHT)
    wait_for_midnight()
    client.terminate()
    _, result = finish(client)
    assert result["jobs"]["pay"]["status"] == "unknown"
    assert_only_the_payment_survives()


def test_outcome_is_unknown_where_the_spool_is_lost_too(spawn, cli):
    """A payment is made and then its machine goes, disk and all."""
    jobs = {"pay": PAYMENT | {"retries": 3}, "last": {"command": COUNT, "after": ["pay"]}}
    client = start_run(spawn, jobs)
    until(lambda: pids("pay"))
    client.kill()
    client.wait()
    shutil.rmtree("state/spool")
    shell = psutil.Process(pids("pay")[0])
    shell.parent().kill()
    shell.kill()
    resume = ("run", "batch.json", "--state=state", "--json", "--resume", "--patience=0")
    outcome = cli(*resume)
    assert (outcome.status, outcome.json["jobs"]["pay"]["status"]) == (1, "unknown")
    assert "--mark JOB=success" in cli(*resume[:3], *resume[4:]).stdout
    assert cli(*resume, "--mark=pay=success").status == 0
    assert ran("pay") == ran("last") == [1]


def test_job_that_kills_its_supervisor_starts_once(run):
    jobs = {"pay": {"command": f"{COUNT}; kill -9 $PPID; sleep 1; touch done", "retries": 3}}
    assert statuses(run(jobs)) == {"pay": "unknown"}
    assert Path("done").exists(), "it was neither killed nor given up on while it ran"
    assert statuses(run(jobs, resume=True)) == {"pay": "unknown"}
    assert ran("pay") == [1]


def test_restartable_job_that_kills_its_supervisor_is_cleared_away_and_given_up(run):
    command = f"{COUNT}; {NOTE_PID}; kill -9 $PPID; exec sleep 600"
    assert statuses(run({"x": {"command": command, "restartable": True}})) == {"x": "unknown"}
    assert (ran("x"), alive("x")) == ([1, 2, 3, 4, 5], [])


def test_full_disk_stops_new_work_and_loses_nothing():
    on_own_disk = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = "mkdir -p disk; mount -t tmpfs -o size=1m none disk"
    if not shutil.which("unshare") or subprocess.run([*on_own_disk, mount]).returncode:
        pytest.skip("a small disk cannot be mounted here")
    jobs = {
        "fill": {"command": f"{COUNT}; cat /dev/zero > disk/filler 2> /dev/null; true"},
        "last": {"command": COUNT, "after": ["fill"]},
    }
    Path("batch.json").write_text(json.dumps({"jobs": jobs}))
    run = f"{sys.executable} -m restart_dask run batch.json --state disk/state --json"
    script = f"{mount}; ! {run} > full.json; [ ! -e last.ran ]; rm disk/filler; {run} --resume"
    done = subprocess.run([*on_own_disk, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "disk is full" in done.stderr or "No space left" in done.stderr
    assert "nothing more can be recorded" in json.loads(Path("full.json").read_text())["stopped"]
    assert ran("fill") == ran("last") == [1]
