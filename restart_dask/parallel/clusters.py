"""Getting a Dask client: the caller's own, one for an address, or one on a new local cluster."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from restart_dask.parallel.nannies import start_nannies
from restart_dask.parallel.where import ClusterOptions, cores

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def cluster_client(
    where: ClusterOptions, *, resources: Mapping[str, float] | None = None, processes: bool = True
) -> Iterator["Client"]:
    """A client on the cluster that `where` names, or else on a new local one with `resources`.

    Unless `where` gives their number, that has a worker for each core or, without `processes`,
    one worker in this process.
    """
    processes |= where.names_a_cluster()
    if where.client is None and where.scheduler is None:
        workers = where.workers or (cores() if processes else 1)
        opening = local_cluster(workers, resources=resources, processes=processes)
    else:
        from restart_dask.parallel.remote import checked, remote_client

        if where.client is not None:
            yield checked(where.client)
            return
        opening = remote_client(str(where.scheduler), where.tls)
    with opening as client:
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
    """A client on a new cluster that other users of the machine cannot give work.

    Parameters
    ----------
    workers
        How many.
    threads
        Of each worker.
    resources
        Each worker's Dask resources.
    environment
        Variables that workers get besides ours.
    dashboard
        Whether to serve one, on loopback.
    processes
        Whether each worker is a process, which is replaced if it dies. They then connect on
        loopback, under TLS with a key made for the occasion. Otherwise all is in this process.

    Yields
    ------
    distributed.Client
        The cluster ends with the ``with`` block.
    """
    with ExitStack() as stack:
        # Started first, so that its imports overlap ours.
        nannies = stack.enter_context(start_nannies(environment or {})) if processes else None
        from restart_dask.parallel.local import local_client

        options = {"nthreads": threads, "resources": dict(resources or {})}
        yield stack.enter_context(local_client(workers, nannies, options, dashboard))
