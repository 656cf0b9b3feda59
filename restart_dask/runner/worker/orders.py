"""What a supervisor is asked to do."""

import errno
import math
import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from restart_dask.formats.attempts import Attempt
from restart_dask.runner.rules import Rules
from restart_dask.runner.worker.files import SupervisorFiles

UNCLAIMED = -math.inf
"""The lease of a launch that must be granted one before it starts."""


class Work(Protocol):
    def start(self, environment: Mapping[str, str], streams: Sequence[int], *, last: bool) -> int:
        """Start one try as a child in a process group of its own, and return its id.

        `last` says that no try can follow this one, however it ends.
        """

    def finish(self, streams: Sequence[int], *, decides: bool) -> None:
        """Called when a try is over. `decides` says that it ended by itself, and none follows."""
        return


@dataclass(frozen=True)
class Command(Work):
    arguments: tuple[str, ...]
    descriptors: tuple[int, ...] = ()
    """The numbers under which it gets the streams that follow the three standard ones."""

    @classmethod
    def in_shell(cls, line: str) -> "Command":
        return cls(("/bin/sh", "-c", line))

    def start(self, environment: Mapping[str, str], streams: Sequence[int], *, last: bool) -> int:
        import fcntl  # Windows has none, and imports this module too.

        targets = (0, 1, 2, *self.descriptors)
        # Copies above every target, so that placing one stream cannot close another.
        copies = [fcntl.fcntl(it, fcntl.F_DUPFD_CLOEXEC, max(targets) + 1) for it in streams]
        try:
            return os.posix_spawnp(
                self.arguments[0],
                self.arguments,
                environment,
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, *it) for it in zip(copies, targets, strict=True)
                ],
                setpgroup=0,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these.
            )
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # A script without ``#!``, which a shell runs itself.
            script = replace(self, arguments=("/bin/sh", "-c", 'exec "$0" "$@"', *self.arguments))
            return script.start(environment, streams, last=last)
        finally:
            for copy in copies:
                os.close(copy)


class Order(NamedTuple):
    """A job, with all that its supervisor needs to decide alone."""

    job: str
    work: Work
    rules: Rules
    directory: str | None = None
    """By default that of the process that hands the order over."""
    earlier: tuple[Attempt, ...] = ()
    """Tries under other supervisors, which count towards the rules."""
    first_try: int = 1
    files: SupervisorFiles | None = None
    lease: float = math.inf
    """On `lease_clock`. After it no try starts, and a restartable one is stopped."""
    environment: tuple[tuple[str, str], ...] = ()
    """Variables that each try gets besides the supervisor's."""
    client: int | None = None
    """The id of a process on the same machine, with whose end the lease ends."""
