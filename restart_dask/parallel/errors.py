"""What can go wrong with a cluster, in words that say what to do."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from restart_dask.model.errors import InputError


class ClusterError(InputError):
    """The cluster that the options name cannot do the work."""


@contextmanager
def cluster_errors() -> Iterator[None]:
    """Report the loss of workers or of the scheduler as a `ClusterError`."""
    from distributed import KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm.core import CommClosedError

    try:
        yield
    except KilledWorker as error:
        raise ClusterError(
            f"each worker that took the task {error.task} died, last {error.last_worker.address}; "
            "it may be short of memory"
        ) from None
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise ClusterError(
            "the Dask scheduler was lost, or it cancelled the work; check it and try again"
        ) from error
