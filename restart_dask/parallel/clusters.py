"""Getting a Dask client: the caller's own, one for an address, or one on a new local cluster."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from restart_dask.parallel.nannies import NannyProcess
from restart_dask.parallel.where import ClusterOptions, cores

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def cluster_client(
    where: ClusterOptions,
    *,
    threads: int = 1,
    resources: Mapping[str, float] | None = None,
    dashboard: bool = True,
    processes: bool = True,
) -> Iterator["Client"]:
    """A client on the cluster that `where` names, or else on a new local one.

    That has a worker for each core or, without `processes`, one worker in this process. The other
    arguments are those of `local_cluster`, and apply to local clusters alone.
    """
    named = where.names_a_cluster()
    if (given := where.client) is not None:
        from restart_dask.parallel.remote import checked

        yield checked(given)
    elif (address := where.scheduler) is not None:
        from restart_dask.parallel.remote import remote_client

        with remote_client(address, where.tls) as client:
            yield client
    else:
        with local_cluster(
            where.workers or (cores() if processes else 1),
            threads=threads,
            resources=resources,
            dashboard=dashboard,
            processes=processes or named,
        ) as client:
            yield client


@contextmanager
def local_cluster(
    workers: int,
    *,
    threads: int = 1,
    resources: Mapping[str, float] | None = None,
    environment: Mapping[str, str] | None = None,
    dashboard: bool = True,
    processes: bool = True,
) -> Iterator["Client"]:
    """A client on a new cluster of `workers`, each with `threads` and Dask `resources`.

    It listens on loopback alone, and under TLS with a key made for the occasion, so other users of
    the machine cannot give it work. Workers are processes, with `environment` added to ours, and
    one that dies is replaced. Without `processes` they live in this one.
    """
    with ExitStack() as stack:
        # Started first, so that its imports overlap ours.
        nannies = NannyProcess(environment or {}) if processes else None
        if nannies:
            stack.callback(nannies.close)
        from restart_dask.parallel.local import local_client

        options = {"nthreads": threads, "resources": dict(resources or {})}
        yield stack.enter_context(local_client(workers, nannies, options, dashboard))
