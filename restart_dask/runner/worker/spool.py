"""What runs on a worker: the task of a job, and the visits by which the client keeps in touch.

A worker remembers nothing. All that a visit reports is read from the spool, a folder on the
machine's own disk, so any worker there can answer for jobs that a dead one started.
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

import dask.config
from distributed import Status, Worker, get_worker, secede
from distributed.metrics import context_meter

from restart_dask import __version__
from restart_dask.formats.attempts import Attempt
from restart_dask.model.errors import InputError
from restart_dask.runner.worker import processes
from restart_dask.runner.worker.files import SupervisorFiles
from restart_dask.runner.worker.launcher import SupervisorLostError, supervised
from restart_dask.runner.worker.orders import Order

SPOOL_VARIABLE = "RESTART_DASK_SPOOL"
HOSTS_VARIABLE = "RESTART_DASK_HOSTS"

_OUTPUT_EACH_VISIT = 2**20
_LEAST_OUTPUT_EACH_LAUNCH = 2**13


class Cursor(NamedTuple):
    """A place in the output of a launch."""

    number: int
    offset: int


class Query(NamedTuple):
    launch: int
    restartable: bool
    message: str
    """For the supervisor, if it lives."""
    cursor: Cursor


@dataclass(frozen=True)
class PollRequest:
    token: str
    root: Path | None
    """Where spools are kept, if not where the worker keeps them."""
    spool: str | None = None
    """The spool that the rest is about. Another one knows nothing of it."""
    queries: tuple[Query, ...] = ()
    forget: tuple[int, ...] = ()
    clear: bool = False
    version: str = ""


class Report(NamedTuple):
    launch: int
    state: Literal["absent", "alive", "over"]
    tries: tuple[Attempt, ...] = ()
    output: tuple[tuple[Cursor, bytes], ...] = ()
    has_more_output: bool = False


@dataclass(frozen=True)
class Reply:
    worker: str
    """Its id, which a later worker at the same address does not share."""
    machine: str
    hosts: frozenset[str]
    threads: int
    takes_work: bool
    folder: Path
    spool: str
    clock: float
    reports: tuple[Report, ...]


def perform(order: Order, worker: str, *_predecessors: object) -> None:
    """The Dask task of a job. However often Dask calls it, it starts one supervisor at most."""
    if get_worker().id != worker:
        return  # The lease is on another machine's clock.
    # The next visit finds out what became of the job.
    with suppress(FileExistsError, SupervisorLostError):
        supervise_on_worker(order)


def supervise_on_worker(order: Order, streams: tuple[int, ...] = ()) -> list[Attempt]:
    # A nanny limits its worker to one thread in each numerical library. That is not for jobs.
    imposed = dask.config.get("distributed.nanny.pre-spawn-environ") if get_worker().nanny else {}
    environment = {
        name: value for name, value in os.environ.items() if value != str(imposed.get(name, "\0"))
    }
    with supervised(order, streams, environment) as tether:
        # Or the next task would inherit our metrics' callbacks, and so on down the queue.
        with context_meter.clear_callbacks():
            secede()
        return tether.wait()


def hosts_served(dask_worker: Worker) -> frozenset[str]:
    listed = map(str.strip, os.environ.get(HOSTS_VARIABLE, "").split(","))
    return frozenset({*listed, *dask_worker.state.total_resources, str(dask_worker.name)})


def visit(errand: PollRequest, dask_worker: Worker) -> Reply | str:
    """The answer to an errand, or why this worker cannot run jobs."""
    logging.getLogger("distributed.worker").addFilter(_is_not_about_a_visit)
    if errand.version != __version__:
        return f"it has restart-dask {__version__}, but the client has {errand.version}"
    try:
        processes.require_linux()
        return _answer(errand, dask_worker)
    except InputError as error:
        return error.cause
    except OSError as error:
        return f"its spool cannot be used (see {SPOOL_VARIABLE}): {error}"


def _answer(errand: PollRequest, worker: Worker) -> Reply:
    folder = (errand.root or _default_root()) / errand.token
    spool = _identity(folder)
    reports: tuple[Report, ...] = ()
    if spool == errand.spool:
        share = max(_OUTPUT_EACH_VISIT // max(len(errand.queries), 1), _LEAST_OUTPUT_EACH_LAUNCH)
        reports = tuple(
            _report(SupervisorFiles(folder, each.launch), each, share) for each in errand.queries
        )
        for launch in errand.forget:
            SupervisorFiles(folder, launch).remove()
    if errand.clear:
        shutil.rmtree(folder, ignore_errors=True)
    return Reply(
        worker.id,
        socket.gethostname(),
        hosts_served(worker),
        worker.state.nthreads,
        worker.status == Status.running,
        folder,
        spool,
        processes.lease_clock(),
        reports,
    )


def _default_root() -> Path:
    # Machines may share a home. One would take the other's live supervisors for dead.
    own = f"~/.local/state/restart-dask/spool/{socket.gethostname()}"
    return Path(os.environ.get(SPOOL_VARIABLE) or own).expanduser().absolute()


def _identity(folder: Path) -> str:
    """Made with the folder, so a spool that was wiped is not taken to say "never started"."""
    link = folder / "identity"
    if not link.is_symlink():
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(os.urandom(8).hex())
    return str(link.readlink())


def _report(slip: SupervisorFiles, query: Query, share: int) -> Report:
    # In this order: what is read after the supervisor is seen to be gone is its last word.
    if not slip.was_taken():
        return Report(query.launch, "absent")
    alive = slip.tell(query.message)
    tries = slip.read()
    if not alive and tries and tries[-1].is_live:
        orphans = processes.marked(slip.mark)
        alive = bool(orphans)
        if query.restartable or query.message == "abort":
            processes.send(signal.SIGKILL, orphans)
    output = []
    for number in range(query.cursor.number, tries[-1].number + 1 if tries else 0):
        cursor = max(query.cursor, Cursor(number, 0))
        output.append((cursor, slip.output(number, cursor.offset, share)))
        if not (share := share - len(output[-1][1])):
            break
    return Report(query.launch, "alive" if alive else "over", (*tries,), (*output,), not share)


def _is_not_about_a_visit(record: logging.LogRecord) -> bool:
    return record.getMessage() != "Run out-of-band function 'visit'"
