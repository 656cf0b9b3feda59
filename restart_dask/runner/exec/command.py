"""One command under a restart policy, standing in for that command towards its caller."""

import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from restart_dask.formats.attempts import Attempt
from restart_dask.restarting.policy import Policy
from restart_dask.runner.exec.stdin import Input, is_read_only
from restart_dask.runner.exec.stdout import HeldOutput
from restart_dask.runner.rules import Rules
from restart_dask.runner.signals import handling
from restart_dask.runner.worker.launcher import supervised
from restart_dask.runner.worker.orders import Command, Order, Work

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")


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


def wrap(job: str, arguments: Sequence[str], rules: Rules, *, stream: bool = False) -> Execution:
    """Run a command on our open descriptors, and pass on the signals that we get."""
    numbers = {*filter(_is_passed_on, [int(it.name) for it in Path("/proc/self/fd").iterdir()])}
    others = sorted(numbers - {0, 1, 2})
    command = Command(tuple(arguments), tuple(others))
    with Path(os.devnull).open("r+") as nothing:
        standard = [number if number in numbers else nothing.fileno() for number in (0, 1, 2)]
        # Where a killed try's output would end up in the same place, holding it only delays it.
        holds = not (stream or os.isatty(standard[1]) or os.path.sameopenfile(*standard[1:]))
        work = _Repeatable(command, holds) if rules.policy or rules.retries else command
        with (
            supervised(Order(job, work, rules), streams=(*standard, *others)) as supervisor,
            handling(_PASSED_ON, supervisor.pass_on),
        ):
            return Execution(tuple(supervisor.wait()), rules.policy)


def _is_passed_on(descriptor: int) -> bool:
    """Python's own descriptors are not inheritable; those that our caller opened are."""
    try:
        return os.get_inheritable(descriptor)
    except OSError:
        return False


class _Repeatable(Work):
    """A command whose tries all get the same input, and only the last one's output is output."""

    def __init__(self, command: Command, holds_output: bool) -> None:
        self._command, self._holds_output = command, holds_output
        self._inputs: dict[int, Input] = {}
        """By their place among the streams."""
        self._output: HeldOutput | None = None
        self._feeding = ExitStack()

    def start(self, environment: Mapping[str, str], streams: Sequence[int], *, last: bool) -> int:
        self._inputs = self._inputs or {
            place: Input(stream, streams[2])
            for place, stream in enumerate(streams)
            if place == 0 or (place > 2 and is_read_only(stream))
        }
        self._output = HeldOutput() if self._holds_output and not last else None
        own = [streams[0], self._output.sink if self._output else streams[1], *streams[2:]]
        for place, source in self._inputs.items():
            own[place] = self._feeding.enter_context(source.for_a_try())
        return self._command.start(environment, own, last=last)

    def finish(self, streams: Sequence[int], *, decides: bool) -> None:
        self._feeding.close()
        if self._output and decides:
            self._output.release_to(streams[1])
        elif self._output:
            with suppress(OSError):
                self._output.release_to(streams[2])
