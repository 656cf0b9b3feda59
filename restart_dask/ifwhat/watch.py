"""The time limit, Ctrl-C and progress of a search."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Progress:
    """Where a search stands."""

    stage: str
    seconds: float
    cost: float | None
    """Of the best plan so far."""
    bound: float | None
    """No plan costs less."""
    candidates: int
    """How many plans, or parts of the problem, have been settled."""


class _AbandonedError(KeyboardInterrupt):
    pass


@dataclass(eq=False)
class Watch:
    """Searches ask whether it has `expired`, and then return the best that they have."""

    until: float = math.inf
    """Seconds since the epoch, so that it means the same on a worker."""
    listener: Callable[[Progress], None] | None = None
    interrupted: bool = False
    abandons: bool = False
    """Whether Ctrl-C should now raise, to end a wait for tasks that cannot hear it."""
    candidates: int = 0
    began: float = field(default_factory=time.time)

    def __reduce__(self) -> tuple[type["Watch"], tuple[float]]:
        return Watch, (0.0 if self.interrupted else self.until,)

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
            self.listener(Progress(stage, time.time() - self.began, cost, bound, self.candidates))

    @contextmanager
    def abandoning(self, remote: bool) -> Iterator[None]:
        """Ctrl-C leaves this block at once if the tasks that it waits for are `remote`."""
        with suppress(_AbandonedError):
            self.abandons = remote
            try:
                yield
            finally:
                self.abandons = False

    @contextmanager
    def taking_interrupts(self) -> Iterator[None]:
        """Let the first Ctrl-C end the search in good order. A second one acts as usual."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def stop(*_: object) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)
            if self.abandons:
                raise _AbandonedError

        signal.signal(signal.SIGINT, stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
