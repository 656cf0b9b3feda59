"""The time limit, Ctrl-C and progress of a search.

All work that grows with the batch is done in short pieces, through `TimeLimit.map` or in a loop
that asks `TimeLimit.expired`. So each stage ends soon after its limit, with what it has by then.
"""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import TYPE_CHECKING, TypeVar

from restart_dask.parallel.executor import Executor

if TYPE_CHECKING:
    from distributed import Client

_Shared = TypeVar("_Shared")
_Item = TypeVar("_Item")
_Value = TypeVar("_Value")

_interrupted: dict[bytes, float] = {}
"""When Ctrl-C ended each search. Each worker has a record of its own."""


@dataclass(frozen=True, slots=True)
class SearchProgress:
    """Where a search stands."""

    stage: str
    seconds: float
    cost: float | None
    """Of the best plan so far."""
    bound: float | None
    """No plan costs less."""
    candidates: int
    """How many plans, or parts of the problem, have been settled."""


@dataclass(eq=False)
class Reporter:
    """Passes progress on to a listener, from the thread that asked the question only."""

    listener: Callable[[SearchProgress], None] | None = None
    candidates: int = 0
    began: float = field(default_factory=time.time)
    thread: int = field(default_factory=threading.get_ident)

    def __reduce__(self) -> tuple[type["Reporter"], tuple[()]]:
        return Reporter, ()

    def __call__(
        self, stage: str, cost: float | None = None, bound: float | None = None, tried: int = 1
    ) -> None:
        self.candidates += tried
        if self.listener and threading.get_ident() == self.thread:
            seconds = time.time() - self.began
            self.listener(SearchProgress(stage, seconds, cost, bound, self.candidates))


@dataclass(frozen=True, eq=False)
class TimeLimit:
    until: float = math.inf
    """Seconds since the epoch, so that it means the same on a worker."""
    grace: float = 0.0
    """Seconds for which work may go on after that, or after Ctrl-C."""
    search: bytes = field(default_factory=lambda: os.urandom(16))
    report: Reporter = field(default_factory=Reporter)

    @property
    def interrupted(self) -> bool:
        return self.search in _interrupted

    @property
    def seconds_left(self) -> float:
        end = min(self.until, _interrupted.get(self.search, math.inf)) + self.grace
        return max(0.0, end - time.time())

    @property
    def expired(self) -> bool:
        return self.seconds_left == 0

    def leaving(self, seconds: float, grace: float = 0.0) -> "TimeLimit":
        """The limit of a stage that must leave some time for those after it."""
        return replace(self, until=self.until - seconds, grace=grace)

    def silent(self) -> "TimeLimit":
        """For a search whose costs are not those of the question, and so are not reported."""
        return replace(self, report=Reporter())

    def map(
        self,
        executor: Executor,
        function: Callable[[_Shared, _Item], _Value],
        shared: _Shared,
        items: Iterable[_Item],
        *,
        name: str,
        seconds_each: float,
    ) -> Generator[_Value, None, None]:
        """As `Executor.map`, but only as far as the time lasts. The first item is always done."""
        numbered = takewhile(lambda each: not (each[0] and self.expired), enumerate(items))
        in_time = (item for _, item in numbered)
        results = executor.stream(
            function, shared, in_time, name=name, seconds_each=seconds_each, ordered=True
        )
        with closing(results):
            for _, value in results:
                yield value
                if self.expired:
                    return

    @contextmanager
    def taking_interrupts(self, client: "Client | None") -> Iterator[None]:
        """Let the first Ctrl-C end the search in good order. A second one acts as usual."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        # The signal may have broken into a call of the client, so a thread tells the workers.
        messenger = threading.Thread(target=_tell_workers, args=(client, self.search), daemon=True)

        def stop(*_: object) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            _interrupt(self.search)
            messenger.start()

        signal.signal(signal.SIGINT, stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if messenger.is_alive():
            messenger.join()


def _interrupt(search: bytes) -> None:
    _interrupted.setdefault(search, time.time())


def _tell_workers(client: "Client | None", search: bytes) -> None:
    if client is not None:
        client.run(_interrupt, search, on_error="ignore")
