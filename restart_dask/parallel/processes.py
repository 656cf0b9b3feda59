"""The processes of a local cluster's workers.

Dask starts workers through `multiprocessing`, which runs the user's script again in each, and
shares the terminal's Ctrl-C with them. These are plain subprocesses in sessions of their own.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

STDERR = 2
REPLACE_AFTER = 0.5
"""Seconds, so that a worker that cannot start does not take a whole core."""

_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; from restart_dask.parallel.worker import main; main()"
)


class WorkerProcess:
    """Starts at once, and waits for `configure`."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = os.environ | dict(environment)
        self._lock = threading.Lock()
        self._closed = False
        self._process = self._spawn()
        self.deaths = 0

    def configure(self, settings: bytes) -> None:
        """Join the cluster, and do so again whenever the process dies."""
        threading.Thread(target=self._keep_alive, args=(settings,), daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._process.kill()
            self._reap()

    def _spawn(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-u", "-c", _PROGRAM, *map(str, sys.path)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=STDERR,  # What a task prints must not mix with the answer.
            env=self._environment,
            start_new_session=True,
        )

    def _keep_alive(self, settings: bytes) -> None:
        while True:
            with suppress(OSError, ValueError):
                assert self._process.stdin
                self._process.stdin.write(settings)
            self._process.wait()
            self.deaths += 1
            time.sleep(REPLACE_AFTER)
            with self._lock:
                if self._closed:
                    return
                self._reap()
                self._process = self._spawn()

    def _reap(self) -> None:
        with self._process:
            pass
