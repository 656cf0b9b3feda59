"""The options that say where tasks run."""

import os
from typing import TYPE_CHECKING, Annotated

from restart_dask.model.errors import InputError
from restart_dask.model.options import PYTHON_ONLY, option_group

if TYPE_CHECKING:
    from distributed import Client

MOST_WORKERS = 256
"""Processes in a local cluster. Each takes some 200 MB, so more is a slip of the hand."""


@option_group
class ClusterOptions:
    """Where to compute.

    Parameters
    ----------
    workers
        Start a local Dask cluster with this many workers.
    scheduler
        The address of an existing Dask scheduler.
    tls
        The folder that `certificates` made, for a tls:// scheduler. By default $RESTART_DASK_TLS.
    client
        A Dask client of your own.
    """

    workers: int | None = None
    scheduler: str | None = None
    tls: str | os.PathLike[str] | None = None
    client: Annotated["Client | None", PYTHON_ONLY] = None

    def names_a_cluster(self) -> bool:
        """Whether the options ask for a cluster. Refuses those that contradict each other."""
        given = [it for it in ("client", "scheduler", "workers") if getattr(self, it) is not None]
        if len(given) > 1:
            raise InputError(f"give either {given[0]} or {given[1]}, not both")
        if self.tls is not None and self.scheduler is None:
            raise InputError("--tls is for connecting to a --scheduler, and none is given")
        if self.workers is not None and not 1 <= self.workers <= MOST_WORKERS:
            raise InputError(f"--workers: must be from 1 to {MOST_WORKERS}, not {self.workers}")
        return bool(given)


def cores() -> int:
    """How many this process may use. Dask knows too, but takes 0.2 s to import."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
