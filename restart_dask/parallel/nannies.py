"""The process in which a local cluster's nannies live.

Dask's nanny starts its worker through `multiprocessing`, which would run the user's script again
and share the terminal's Ctrl-C. So the nannies get a process and a session of their own. Their
settings, the cluster's key among them, arrive on stdin, where no other user can see them. The end
of stdin means that the owner has finished or died.
"""

import asyncio
import multiprocessing.forkserver
import multiprocessing.util
import os
import pickle
import shutil
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

STDERR = 2
SWITCH_INTERVAL = 0.0005
"""Seconds. A task in plain Python would keep each of its worker's messages waiting 5 ms."""

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import main; main()"
_FOR_LIFE = ExitStack()


class NannySettings(NamedTuple):
    scheduler: str
    workers: int
    options: dict[str, Any]
    """The keyword arguments of `distributed.Nanny`."""
    config: dict[str, Any]
    """The section `distributed` of Dask's configuration."""


def start_nannies(environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """It waits for pickled `NannySettings`. Leaving its ``with`` block ends all the workers."""
    return subprocess.Popen(
        [sys.executable, "-PuWignore:resource_tracker", "-c", _PROGRAM, *map(str, sys.path)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=STDERR,  # What a task prints must not mix with the answer.
        env=os.environ | dict(environment),
        start_new_session=True,
    )


def main() -> None:
    # Tasks and their subprocesses must not read from the pipe.
    owner = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _start_fork_server()
    import dask.config

    from restart_dask.parallel.logs import silenced

    if not owner.peek(1):
        return
    settings: NannySettings = pickle.load(owner)

    def leave_with_owner() -> None:
        owner.read()
        # Nobody wants the results of running tasks any more.
        for worker in multiprocessing.active_children():
            worker.kill()
        shutil.rmtree(multiprocessing.util.get_temp_dir(), ignore_errors=True)
        os._exit(0)

    threading.Thread(target=leave_with_owner, daemon=True).start()
    dask.config.set(distributed=settings.config)
    # The default method. If it were named, Dask would first import pandas for the fork server.
    dask.config.set({"distributed.worker.multiprocessing-method": None})
    with silenced():
        asyncio.run(_serve(settings))


def _start_fork_server() -> None:
    """Have Dask imported once for all workers, while this process imports it too.

    Windows has no fork server, and the path of its socket may be too long. Workers then spawn.
    """
    method = "spawn"
    with suppress(OSError, ValueError):
        multiprocessing.get_context("forkserver").set_forkserver_preload(["distributed", __name__])
        multiprocessing.forkserver.ensure_running()
        method = "forkserver"
    multiprocessing.set_start_method(method, force=True)


async def _serve(settings: NannySettings) -> None:
    from distributed import Nanny

    options: dict[str, Any] = settings.options | {"worker_class": _worker}
    nannies = [Nanny(settings.scheduler, **options) for _ in range(settings.workers)]
    await asyncio.gather(*(nanny.start() for nanny in nannies))
    await asyncio.gather(*(nanny.finished() for nanny in nannies))


def _worker(*args: Any, **kwargs: Any) -> object:
    """A nanny calls this in each process that it starts."""
    from distributed import Worker

    from restart_dask.parallel.logs import silenced

    sys.setswitchinterval(SWITCH_INTERVAL)
    _FOR_LIFE.enter_context(silenced())
    return Worker(*args, **kwargs)
