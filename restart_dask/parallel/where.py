"""The options that say where tasks run."""

import os
from typing import TYPE_CHECKING, TypedDict

from restart_dask.model.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

MOST_WORKERS = 256
"""Processes in a local cluster. Each takes some 200 MB, so more is a slip of the hand."""


class Where(TypedDict, total=False):
    """The options that choose an executor. Answers do not depend on them."""

    client: "Client | None"
    workers: int | None
    scheduler: str | None
    grain: int | None
    tls: str | os.PathLike[str] | None


def names_a_cluster(where: Where) -> bool:
    """Whether the options ask for a cluster. Refuses those that contradict each other."""
    given = [key for key in ("client", "scheduler", "workers") if where.get(key) is not None]
    if len(given) > 1:
        raise InputError(f"give either {given[0]} or {given[1]}, not both")
    if where.get("tls") is not None and where.get("scheduler") is None:
        raise InputError("--tls is for connecting to a --scheduler, and none is given")
    if (grain := where.get("grain")) is not None and grain < 1:
        raise InputError(f"--grain: must be at least 1, not {grain}")
    if (workers := where.get("workers")) is not None and not 1 <= workers <= MOST_WORKERS:
        raise InputError(f"--workers: must be from 1 to {MOST_WORKERS}, not {workers}")
    return bool(given)


def cores() -> int:
    """How many this process may use. Dask knows too, but takes 0.2 s to import."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
