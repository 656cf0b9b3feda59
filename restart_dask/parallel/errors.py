"""What can go wrong with a cluster, in words that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

from restart_dask.model.errors import InputError


class ClusterError(InputError):
    """The cluster that the options name cannot do the work."""


@contextmanager
def cluster_errors() -> Iterator[None]:
    """Report the loss of workers or of the scheduler as a `ClusterError`."""
    from distributed import KilledWorker, client
    from distributed.client import FutureCancelledError
    from distributed.comm.core import CommClosedError

    closed = getattr(client, "ClosedClientError", FutureCancelledError)  # Not in Dask 2025.1.
    try:
        yield
    except KilledWorker as error:
        raise ClusterError(
            f"each worker that took the task {error.task} died, last {error.last_worker.address}; "
            "it may be short of memory"
        ) from None
    except (FutureCancelledError, closed, OSError) as error:
        # A task's own OSError goes on as it is. Dask has no class for its failure to connect.
        if isinstance(error, OSError) and not (
            isinstance(error, CommClosedError)
            or str(error).startswith("Timed out trying to connect")
        ):
            raise
        raise ClusterError(
            "the Dask scheduler was lost, or it cancelled the work; check it and try again"
        ) from error
