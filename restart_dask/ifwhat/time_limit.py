"""The time limit, Ctrl-C and progress of a search."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client

_interrupted: set[bytes] = set()
"""The searches that Ctrl-C has ended. Each worker has a set of its own."""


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
class TimeLimit:
    """Searches ask whether it has `expired`, and then return the best that they have."""

    until: float = math.inf
    """Seconds since the epoch, so that it means the same on a worker."""
    search: bytes = field(default_factory=lambda: os.urandom(16))
    listener: Callable[[SearchProgress], None] | None = None
    candidates: int = 0
    began: float = field(default_factory=time.time)

    def __reduce__(self) -> tuple[type["TimeLimit"], tuple[float, bytes]]:
        return TimeLimit, (0.0 if self.interrupted else self.until, self.search)

    @property
    def interrupted(self) -> bool:
        return self.search in _interrupted

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.interrupted else max(0.0, self.until - time.time())

    @property
    def expired(self) -> bool:
        return self.seconds_left == 0

    def report(
        self, stage: str, cost: float | None = None, bound: float | None = None, tried: int = 1
    ) -> None:
        self.candidates += tried
        if self.listener:
            self.listener(
                SearchProgress(stage, time.time() - self.began, cost, bound, self.candidates)
            )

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
    _interrupted.add(search)


def _tell_workers(client: "Client | None", search: bytes) -> None:
    if client is not None:
        client.run(_interrupt, search, on_error="ignore")
