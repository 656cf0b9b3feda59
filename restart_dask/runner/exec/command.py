"""One command under a restart policy, standing in for that command towards its caller."""

import os
import signal
import stat
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from restart_dask.formats.attempts import Attempt
from restart_dask.restarting.policy import Policy
from restart_dask.runner.rules import Rules
from restart_dask.runner.signals import handling
from restart_dask.runner.worker.launcher import supervised
from restart_dask.runner.worker.orders import Command, Order, Work

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")
_CHUNK = 2**16


@dataclass(frozen=True)
class Execution:
    """The tries of one command, and the policy that they were under."""

    attempts: tuple[Attempt, ...]
    policy: Policy

    @property
    def exit_status(self) -> int:
        """As a shell gives it: 128 and the signal's number, where a signal ended the last try."""
        last = self.attempts[-1] if self.attempts else None
        if last and last.status in ("success", "failed") and last.exit_code is not None:
            return last.exit_code if last.exit_code >= 0 else 128 - last.exit_code
        return 128 + signal.SIGTERM


def wrap(job: str, arguments: Sequence[str], rules: Rules) -> Execution:
    """Run a command on our standard streams, and pass on the signals that we get."""
    work: Work = Command(tuple(arguments))
    if rules.policy or rules.retries:
        source = os.fstat(0).st_mode
        if stat.S_ISREG(source):
            work = _Rewound(work, os.lseek(0, 0, os.SEEK_CUR))
        elif stat.S_ISFIFO(source) or stat.S_ISSOCK(source):
            work = _Replayed(work)
    with (
        supervised(Order(job, work, rules), streams=(0, 1, 2)) as tether,
        handling(_PASSED_ON, tether.pass_on),
    ):
        return Execution(tuple(tether.wait()), rules.policy)


@dataclass(frozen=True)
class _Rewound:
    """Work whose input is a file: each try reads it from the same place."""

    work: Work
    position: int

    def start(self, environment: Mapping[str, str], streams: Sequence[int]) -> int:
        os.lseek(streams[0], self.position, os.SEEK_SET)
        return self.work.start(environment, streams)


@dataclass(frozen=True)
class _Replayed:
    """Work whose input is a pipe: each try gets what earlier ones consumed, and then the rest."""

    work: Work

    @cached_property
    def _recording(self) -> "_Recording":
        return _Recording()

    def start(self, environment: Mapping[str, str], streams: Sequence[int]) -> int:
        theirs, ours = os.pipe()
        threading.Thread(target=self._recording.play, args=(streams, ours), daemon=True).start()
        try:
            return self.work.start(environment, (theirs, *streams[1:]))
        finally:
            os.close(theirs)


class _Recording:
    def __init__(self) -> None:
        self._copy, name = tempfile.mkstemp()
        Path(name).unlink()
        self._length = 0
        self._reading = threading.Lock()

    def play(self, streams: Sequence[int], sink: int) -> None:
        position = 0
        try:
            while chunk := self._chunk_at(position, source=streams[0]):
                position += os.write(sink, chunk)
        except BrokenPipeError:
            pass
        except OSError as error:
            # The sink stays open: the command must not take part of its input for the whole.
            with suppress(OSError):
                os.write(streams[2], f"restart-dask: cannot keep the input: {error}\n".encode())
            os.kill(os.getpid(), signal.SIGTERM)
            return
        os.close(sink)

    def _chunk_at(self, position: int, source: int) -> bytes:
        if position == self._length:
            with self._reading:
                if position == self._length:
                    chunk = os.read(source, _CHUNK)
                    with os.fdopen(self._copy, "ab", closefd=False) as copy:
                        copy.write(chunk)
                    self._length += len(chunk)
        return os.pread(self._copy, min(_CHUNK, self._length - position), position)
