"""A worker's answer to the client's poll.

A worker remembers nothing. All that it reports is read from the spool, a folder on the machine's
own disk, so any worker there can answer for jobs that a dead one started.
"""

import logging
import os
import shutil
import signal
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from distributed import Worker

from restart_dask import __version__
from restart_dask.formats.attempts import Attempt
from restart_dask.model.errors import InputError
from restart_dask.runner.worker import processes
from restart_dask.runner.worker.files import SupervisorFiles
from restart_dask.runner.worker.identity import WorkerIdentity

SPOOL_VARIABLE = "RESTART_DASK_SPOOL"

_OUTPUT_EACH_POLL = 2**20
_LEAST_OUTPUT_EACH_LAUNCH = 2**13
"""Bytes. A poll also renews the leases, so a flood of output must not make it slow."""

LaunchState = Literal["absent", "alive", "lingering", "over"]
"""`lingering`: its job has failed for good, and left processes running."""


class Spool(NamedTuple):
    """Where each worker keeps the files of one run."""

    token: str
    root: Path | None
    """If not where the worker keeps its spools."""

    @property
    def folder(self) -> Path:
        # Machines may share a home. One would take the other's live supervisors for dead.
        own = f"~/.local/state/restart-dask/spool/{socket.gethostname()}"
        root = self.root or Path(os.environ.get(SPOOL_VARIABLE) or own).expanduser()
        return root.absolute() / self.token

    def identity(self) -> str:
        """Made with the folder, so a spool that was wiped is not taken to say "never started"."""
        link = self.folder / "identity"
        if not link.is_symlink():
            self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.folder.mkdir(0o700, exist_ok=True)
            with suppress(FileExistsError):
                link.symlink_to(os.urandom(8).hex())
        return str(link.readlink())


class OutputCursor(NamedTuple):
    """A place in the output of a launch."""

    number: int
    offset: int


class LaunchQuery(NamedTuple):
    launch: int
    restartable: bool
    message: str
    """For the supervisor, if it lives."""
    cursor: OutputCursor


class LaunchReport(NamedTuple):
    launch: int
    state: LaunchState
    tries: tuple[Attempt, ...] = ()
    output: tuple[tuple[OutputCursor, bytes], ...] = ()
    has_more_output: bool = False


@dataclass(frozen=True)
class PollRequest:
    spool: Spool
    version: str
    spool_identity: str | None = None
    """Of the spool that the rest is about. Another one knows nothing of it."""
    queries: tuple[LaunchQuery, ...] = ()
    forget: tuple[int, ...] = ()
    """Launches that are closed, and claims that are refused."""
    clear: bool = False


@dataclass(frozen=True)
class PollReply:
    worker: str
    """Its id, which a later worker at the same address does not share."""
    identity: WorkerIdentity
    spool_identity: str
    clock: float
    reports: tuple[LaunchReport, ...]


def poll(request: PollRequest, dask_worker: Worker) -> PollReply | str:
    """The reply, or why this worker cannot run jobs."""
    logging.getLogger("distributed.worker").addFilter(_is_not_about_a_poll)
    if request.version != __version__:
        return f"it has restart-dask {__version__}, but the client has {request.version}"
    try:
        processes.require_linux()
        spool_identity, reports = request.spool.identity(), reports_for(request)
    except InputError as error:
        return error.cause
    except OSError as error:
        return f"its spool cannot be used (see {SPOOL_VARIABLE}): {error}"
    if request.clear:
        shutil.rmtree(request.spool.folder, ignore_errors=True)
    identity = WorkerIdentity.here(dask_worker)
    return PollReply(dask_worker.id, identity, spool_identity, processes.lease_clock(), reports)


def reports_for(request: PollRequest) -> tuple[LaunchReport, ...]:
    """Pass on the request's messages, and read the spool. Any process of its machine can."""
    if request.spool.identity() != request.spool_identity:
        return ()
    folder = request.spool.folder
    for launch in request.forget:
        SupervisorFiles(folder, launch).remove()
    share = max(_OUTPUT_EACH_POLL // max(len(request.queries), 1), _LEAST_OUTPUT_EACH_LAUNCH)
    return tuple(_report(SupervisorFiles(folder, it.launch), it, share) for it in request.queries)


def _report(files: SupervisorFiles, query: LaunchQuery, share: int) -> LaunchReport:
    # In this order: what is read after the supervisor is seen to be gone is its last word.
    try:
        is_alive, is_lingering = files.tell(query.message), files.lingers()
        tries = files.read()
    except FileNotFoundError:
        return LaunchReport(query.launch, "absent")
    if not is_alive and tries and (tries[-1].is_live or is_lingering):
        orphans = processes.marked(files.mark)
        is_alive = bool(orphans)
        if query.restartable or query.message == "abort":
            processes.send(signal.SIGKILL, orphans)
    output = []
    for number in range(query.cursor.number, tries[-1].number + 1 if tries else 0):
        cursor = max(query.cursor, OutputCursor(number, 0))
        output.append((cursor, files.output(number, cursor.offset, share)))
        if not (share := share - len(output[-1][1])):
            break
    state: LaunchState = "over" if not is_alive else "lingering" if is_lingering else "alive"
    return LaunchReport(query.launch, state, (*tries,), (*output,), not share)


def _is_not_about_a_poll(record: logging.LogRecord) -> bool:
    return record.getMessage() != "Run out-of-band function 'poll'"
