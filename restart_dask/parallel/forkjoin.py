"""Fork and join: calls that run as Dask tasks, and may fork in their turn.

Outside a `fork_join` block a fork is an ordinary call, so the same code also runs serially.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import ParamSpec, Protocol, TypeVar

from restart_dask.model.options import option_group, takes
from restart_dask.parallel.clusters import cluster_client
from restart_dask.parallel.context import FORKS_IN_FLIGHT, current_frame
from restart_dask.parallel.executor import Executor, ExecutorOptions

_P = ParamSpec("_P")
_R = TypeVar("_R")
_R_co = TypeVar("_R_co", covariant=True)


class Fork(Protocol[_R_co]):
    """A call that has been set going."""

    def join(self) -> _R_co:
        """Wait for its value, or raise its error: `CancelledError`, if it was cancelled."""

    def done(self) -> bool:
        """Whether it has returned, failed or been cancelled."""

    def cancel(self) -> None:
        """Give it up, with all that it forked. Running code stops at its next fork or join."""


@option_group
class ForkJoinOptions(ExecutorOptions):
    """Forking.

    Parameters
    ----------
    in_flight
        The most unfinished forks of one process. Past that, the block waits, and a task makes the
        call itself.
    """

    in_flight: int = FORKS_IN_FLIGHT


@takes(ForkJoinOptions)
@contextmanager
def fork_join(options: ForkJoinOptions) -> Iterator[Executor]:
    """Run this block's forks on the cluster that the options name, or on a new local one.

    Returns
    -------
    A context manager that gives an `Executor`, and cancels unfinished forks when it ends.
    """
    if options.in_flight < 1:
        raise ValueError(f"in_flight must be at least 1, not {options.in_flight}")
    with cluster_client(options) as client:
        executor = Executor(client, options.grain)
        with executor.forking(options.in_flight):
            yield executor


def fork(function: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> Fork[_R]:
    """Start ``function(*args, **kwargs)``. It is cancelled if the caller's task ends first.

    >>> fork(pow, 2, 10).join()
    1024
    """
    call = partial(function, *args, **kwargs)
    frame = current_frame.get()
    return (frame and frame.fork(call)) or _Called(call)


def invoke_all(*calls: Callable[[], _R]) -> list[_R]:
    """Fork and join them all. The first error, in their order, cancels the rest and is raised.

    >>> invoke_all(partial(pow, 2, 3), partial(pow, 3, 2))
    [8, 9]
    """
    frame = current_frame.get()
    if frame is None:
        return [call() for call in calls]
    # A task would only wait, so it makes the first call itself.
    own = 1 if frame.in_task else 0
    with ExitStack() as unfinished:
        forks = []
        for call in calls[own:]:
            forks.append(forked := frame.fork(call))
            if forked is not None:
                unfinished.callback(forked.cancel)
        return [
            call() if forked is None else forked.join()
            for call, forked in zip(calls, [None] * own + forks, strict=False)
        ]


class _Called(Fork[_R]):
    """A fork that its caller ran. Its error still waits for the join."""

    def __init__(self, call: Callable[[], _R]) -> None:
        self._outcome: Future[_R] = Future()
        self._cancelled = False
        try:
            self._outcome.set_result(call())
        except Exception as error:
            self._outcome.set_exception(error)

    def join(self) -> _R:
        if self._cancelled:
            raise CancelledError
        return self._outcome.result()

    def done(self) -> bool:
        return True

    def cancel(self) -> None:
        self._cancelled = True
