"""A batch whose jobs give evidence of themselves, so that nothing rests on the runner's word.

Each try appends its beginning and its end to a trace. It also takes two file locks, which all its
descendants inherit and the kernel frees only with the last of them: one shows whether anything of
the try is left, and the other whether anything of an earlier try of the job was.
"""

import fcntl
import random
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.faults.site import WORKERS

PREAMBLE = """
note() { echo "$1 $RESTART_DASK_JOB $$ $RESTART_DASK_HOSTS $(date +%s.%N)" >> trace; }
exec 8> "try-$$.lock" 9> "$RESTART_DASK_JOB.lock"
flock 8
flock --nonblock 9 || note overlap
note begin
"""
DAEMON = """(setsid sh -c 'trap "" TERM; exec sleep 600' &)"""
CHAIN = 14


class Entry(NamedTuple):
    event: str
    job: str
    pid: str
    machine: str
    time: float


def batch(rng: random.Random) -> dict[str, dict[str, Any]]:
    """A chain of short jobs, so that faults meet launches, long jobs, and some to operate."""

    def job(work: str, *, restartable: bool, **more: object) -> dict[str, Any]:
        lines = [PREAMBLE, DAEMON if restartable else "", work, 'echo "all done"', "note end"]
        return {"command": "\n".join(lines), "restartable": restartable, **more}

    jobs = {}
    for link in range(CHAIN):
        jobs[f"link{link}"] = job(
            f"sleep {rng.uniform(0, 0.6):.2f}",
            restartable=rng.random() < 0.4,
            after=[f"link{link - 1}"] if link else [],
        )
    for worker in WORKERS:
        jobs[f"pay-{worker}"] = job(
            f"sleep {rng.uniform(2, 12):.2f}", restartable=False, host=worker
        )
        jobs[f"wait-{worker}"] = job("flock --shared storm.lock true", restartable=True)
    hang_twice = '[ "$RESTART_DASK_TRY" -gt 2 ] || flock --shared storm.lock true'
    jobs["straggler"] = job(hang_twice, restartable=True, restart_after=[1, 2])
    for name in ("hold", "skip", "start"):
        jobs[f"to-{name}"] = job("true", restartable=False, after=[f"wait-{WORKERS[0]}"])
    jobs["report"] = job("true", restartable=False, after=list(jobs))
    return jobs


def trace(folder: Path) -> list[Entry]:
    path = folder / "trace"
    rows = map(str.split, path.read_text().splitlines() if path.exists() else [])
    return [Entry(*row[:4], float(row[4])) for row in rows if len(row) == 5]


def has_processes(folder: Path, begin: Entry) -> bool:
    with (folder / f"try-{begin.pid}.lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
