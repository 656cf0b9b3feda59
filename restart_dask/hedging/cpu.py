"""Telling a try that computes, which a backup would only slow down, from one that waits."""

import sys
import threading
import time
from pathlib import Path

_LEAST_SHARE = 1 / 8
"""Of its fair share of a core. A thread that polls uses less."""
_MOST_RIVALS = 32
"""Threads with which a computing try is taken to share the interpreter."""


class CpuMeter:
    """Watches the thread that made it. Only Linux lets one thread read another's clock."""

    def __init__(self) -> None:
        self._thread = threading.get_native_id()
        if sys.platform == "linux":
            self._clock = time.pthread_getcpuclockid(threading.get_ident())
        self._since, self._used = time.monotonic(), time.thread_time()
        self._was_computing = False

    def is_computing(self, rivals: int) -> bool:
        """Whether it has been at work since it was last judged, among so many other calls."""
        if sys.platform != "linux":
            return False
        try:
            if self._is_runnable():
                return True
            now, used = time.monotonic(), time.clock_gettime(self._clock)
        except OSError:  # The thread has ended.
            return False
        # A thread that waits for the interpreter wakes once in each switch interval to ask for
        # it, but needs a whole round of its rivals to get its share. A blocked one never wakes.
        rivals = min(rivals, _MOST_RIVALS)
        intervals = 2 if used == self._used else 2 * rivals
        if self._was_computing and now - self._since < intervals * sys.getswitchinterval():
            return True
        self._was_computing = used - self._used > _LEAST_SHARE / rivals * (now - self._since)
        self._since, self._used = now, used
        return self._was_computing

    def _is_runnable(self) -> bool:
        stat = Path(f"/proc/self/task/{self._thread}/stat").read_bytes()
        return stat.rpartition(b") ")[2].startswith(b"R")
