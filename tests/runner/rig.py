"""Shell lines that show what really ran, and a cluster whose processes a test may kill."""

import getpass
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from subprocess import DEVNULL

import psutil

COUNT = 'echo "$RESTART_DASK_TRY" >> "$RESTART_DASK_JOB.ran"'
NOTE_PID = 'echo $$ >> "$RESTART_DASK_JOB.pids"'
WAIT_FOR_GO = "until [ -e go ]; do sleep 0.05; done"
DAEMON = f"""(setsid sh -c 'trap "" TERM; {NOTE_PID}; exec sleep 600' &)"""
"""Leaves the process group, the session and its parent, ignores TERM, and keeps stdout open."""
NONE_ALIVE = (
    'for p in $(cat "$RESTART_DASK_JOB.pids"); do kill -0 $p && echo $p >> overlap; done; true'
)
PAYMENT = {"command": f"{COUNT}; {NOTE_PID}; {WAIT_FOR_GO}; echo paid"}
"""Not restartable. It runs until the file `go` exists."""


def first_try(slow, then="true"):
    return f'if [ "$RESTART_DASK_TRY" = 1 ]; then {slow}; else {then}; fi'


LEAVES_A_CHILD = {
    "command": first_try(f'({WAIT_FOR_GO}) & echo $! > "$RESTART_DASK_JOB.pids"; false')
}
"""Its first try fails, and a process of that try runs on until the file `go` exists."""


STRAGGLER = {
    "command": f"{COUNT}; {first_try(f'{NOTE_PID}; {DAEMON}; exec sleep 600', NONE_ALIVE)}",
    "restartable": True,
}
"""Its first try has two processes and never ends. A later one notes any of them in `overlap`."""


SETTINGS = {
    "tidy": {"command": 'echo "$STAGE/tmp" > seen', "env": {"STAGE": "$HOME"}},
    "warn": {"command": "exit 4", "success_codes": [0, 4], "user": getpass.getuser()},
    "silent": {"command": "true", "success_codes": [1]},
}
OUTCOMES = {"tidy": "success", "warn": "success", "silent": "failed"}


def lines(file):
    return Path(file).read_text().split() if Path(file).exists() else []


def ran(job):
    return list(map(int, lines(f"{job}.ran")))


def pids(job):
    return list(map(int, lines(f"{job}.pids")))


def alive(job):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_alive, pids(job)))


def until(is_so, seconds=60):
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline, "it did not come about"
        time.sleep(0.05)


def journalled(job):
    """The status of each of its tries."""
    with closing(sqlite3.connect("file:state/journal.sqlite?mode=rw", 30, uri=True)) as journal:
        rows = journal.execute("SELECT status FROM tries WHERE job = ? ORDER BY number", (job,))
        return [status for (status,) in rows]


def statuses(result):
    return {name: job.status for name, job in result.jobs.items()}


def start_run(spawn, jobs, *options):
    Path("batch.json").write_text(json.dumps({"jobs": jobs}))
    return spawn("-m", "restart_dask", "run", "batch.json", "--state=state", "--json", *options)


def finish(process):
    """A run's exit status and its JSON."""
    stdout, stderr = process.communicate(timeout=120)
    assert "Traceback" not in stderr
    assert stdout, stderr
    return process.returncode, json.loads(stdout)


class Cluster:
    """Dask's own commands, on loopback."""

    def __init__(self, spawn):
        self._spawn = spawn
        self.start_scheduler()

    def start_scheduler(self):
        Path("scheduler.json").unlink(missing_ok=True)
        self.scheduler = self._dask("scheduler", "--port=0")

    def start_worker(self, **env):
        return self._dask("worker", "--no-nanny", "--nthreads=1", env=env)

    @property
    def address(self):
        file = Path("scheduler.json")
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        return json.loads(file.read_text())["address"]

    def _dask(self, role, *options, env=None):
        return self._spawn(
            *("-m", f"distributed.cli.dask_{role}", "--scheduler-file=scheduler.json", *options),
            *("--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"),
            env=env,
            stdout=DEVNULL,
            stderr=DEVNULL,
        )
