"""Finding and signalling whole process trees, as Linux allows."""

import ctypes
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from restart_dask.model.errors import InputError

PLATFORM: str = sys.platform
MARK = "RESTART_DASK_LAUNCH"
"""In the environment of a job's processes, so that they can be found if their supervisor dies."""

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def require_linux() -> None:
    if PLATFORM != "linux":
        raise InputError(
            f"jobs run only on Linux, and this is {PLATFORM}: without Linux's child subreapers "
            "and /proc, nothing can make sure that a try has left no process behind"
        )


def lease_clock() -> float:
    """The same in every process of a machine, never set back, and running while it sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def adopt_orphans() -> None:
    """From now on no descendant can leave this process's tree, not even by daemonising."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def signal_me_when_parent_dies(number: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, number)


def descendants() -> list[int]:
    """Parents come first, so that a shell is stopped before it can go on to its next line."""
    children = defaultdict(list)
    for pid, stat in _each_process("stat"):
        children[int(stat.rpartition(b")")[2].split()[1])].append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def exists(pid: int) -> bool:
    return Path("/proc", str(pid)).exists()


def marked(mark: str) -> list[int]:
    entry = f"{MARK}={mark}".encode()
    return [pid for pid, environ in _each_process("environ") if entry in environ.split(b"\0")]


def send(number: int, pids: Iterable[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _each_process(file: str) -> Iterator[tuple[int, bytes]]:
    for entry in os.scandir("/proc"):
        if entry.name.isdigit():
            with suppress(OSError):
                if content := Path(entry.path, file).read_bytes():
                    yield int(entry.name), content


def _prctl(option: int, value: int) -> None:
    arguments = map(ctypes.c_ulong, (value, 0, 0, 0))
    if ctypes.CDLL(None, use_errno=True).prctl(option, *arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
