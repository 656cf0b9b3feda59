"""What a supervisor is asked to do."""

import math
import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from restart_dask.formats.attempts import Attempt
from restart_dask.runner.rules import Rules
from restart_dask.runner.worker.files import SupervisorFiles


class Work(Protocol):
    def start(self, environment: Mapping[str, str], streams: Sequence[int]) -> int:
        """Start one try as a child in a process group of its own, and return its id."""


@dataclass(frozen=True)
class Command:
    arguments: tuple[str, ...]

    @classmethod
    def in_shell(cls, line: str) -> "Command":
        return cls(("/bin/sh", "-c", line))

    def start(self, environment: Mapping[str, str], streams: Sequence[int]) -> int:
        return os.posix_spawnp(
            self.arguments[0],
            self.arguments,
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in enumerate(streams)],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these.
        )


class Order(NamedTuple):
    job: str
    work: Work
    rules: Rules
    directory: str | None = None
    """By default that of the process that hands the order over."""
    earlier: tuple[Attempt, ...] = ()
    """Tries under other supervisors, which count towards the rules."""
    first_try: int = 1
    slip: SupervisorFiles | None = None
    lease: float = math.inf
    """On `lease_clock`. After it no try starts, and a restartable one is stopped."""
