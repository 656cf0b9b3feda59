"""The program of a local cluster's worker.

Its settings, the cluster's key among them, arrive on stdin, where no other user can see them.
The end of stdin means that the owner has finished or died.
"""

import asyncio
import os
import pickle
import sys
import threading
from dataclasses import dataclass
from typing import Any

import dask.config
from distributed import Worker

from restart_dask.parallel.logs import silenced


@dataclass(frozen=True)
class Settings:
    scheduler: str
    options: dict[str, Any]
    """The keyword arguments of `distributed.Worker`."""
    config: dict[str, Any]
    """The section `distributed` of Dask's configuration."""


def main() -> None:
    # Tasks and their subprocesses must not read from the pipe.
    owner = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if not owner.peek(1):
        return
    settings: Settings = pickle.load(owner)

    def leave_with_owner() -> None:
        owner.read()
        _leave()

    threading.Thread(target=leave_with_owner, daemon=True).start()
    # A task in plain Python would keep each of the worker's messages waiting 5 ms for the GIL.
    sys.setswitchinterval(0.0005)
    dask.config.set(distributed=settings.config)
    with silenced():
        asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    async with Worker(settings.scheduler, **settings.options) as worker:
        await worker.finished()
        _leave()


def _leave() -> None:
    """Exit without waiting for running tasks, whose results nobody wants any more."""
    os._exit(0)
