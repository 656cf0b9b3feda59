"""Writing and querying the journal. `formats.journal` has its tables."""

import datetime as dt
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from restart_dask.formats.attempts import Attempt
from restart_dask.formats.files import reporting
from restart_dask.formats.journal import (
    FILE_NAME,
    FORMAT_VERSION,
    connected,
    copied,
    migrate,
    version,
)
from restart_dask.model.clock import Day
from restart_dask.model.errors import InputError
from restart_dask.runner.rules import LiveStatus

if TYPE_CHECKING:
    from restart_dask.model.job import Job

JobAction = Literal["hold", "release", "start", "skip", "kill", "rerun"]
MarkKind = JobAction | Literal["success", "failed"]

_Row = TypeVar("_Row", bound=NamedTuple)

_LOCK_WITHIN = 0.5
"""Seconds. `is_live` holds the lock for an instant."""
_TRY_COLUMNS = 'number, status, start, "end", exit_code, time_limit'


class RunEntry(NamedTuple):
    """One run of a batch, however often it is resumed; or one `exec`, which has no date."""

    id: int
    token: str
    """Names the run's folder in each worker's spool."""
    date: dt.date | None
    opening: float
    directory: str | None
    now: bool
    finished: float | None


class SessionEntry(NamedTuple):
    """One call of `run` that got as far as starting jobs."""

    id: int
    run: int
    batch: str | None
    timezone: str
    began: float
    ended: float | None
    stopped: str | None


class Launch(NamedTuple):
    """Permission for one supervisor to try a job. It is on disk before anything starts."""

    id: int
    job: str
    spool: str
    """The identity of the folder in which the supervisor keeps its record."""
    machine: str
    restartable: bool
    first_try: int


class JobMark(NamedTuple):
    """An operator's decision about a job."""

    job: str
    kind: MarkKind
    after_try: int
    """The tries up to this one no longer count towards the job's retries and restarts."""
    made: float


class JobRequest(NamedTuple):
    """What `job` asks of the live run."""

    id: int
    job: str
    action: JobAction
    user: str
    made: float
    answered: float | None
    refusal: str | None


class JobEntry(NamedTuple):
    """How a job stands."""

    job: str
    instance_of: str
    instance: int
    status: LiveStatus
    reason: str | None


class Journal:
    """Changes are durable once `commit` returns, and a crash before that undoes them all."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self._database = database
        self._execute = database.execute

    def commit(self) -> None:
        self._database.commit()

    def output_folder(self, run: RunEntry) -> Path:
        return self.folder / "output" / f"{run.date}.{run.id}"

    def batch_runs(self) -> list[RunEntry]:
        """Oldest first."""
        rows = self._execute(
            "SELECT id, token, date, opening, directory, now, finished FROM runs"
            " WHERE date IS NOT NULL ORDER BY id"
        )
        return [
            RunEntry(number, token, dt.date.fromisoformat(date), *rest)
            for number, token, date, *rest in rows
        ]

    def begin(
        self, day: Day | None, directory: str | None = None, *, now: bool = False
    ) -> RunEntry:
        token = os.urandom(8).hex()
        date, opening = (day.date, day.opening) if day else (None, None)
        row = (None, token, date and date.isoformat(), opening, directory, now, time.time(), None)
        return RunEntry(self._insert("runs", row), token, date, opening or 0, directory, now, None)

    def set_finished(self, run: RunEntry, *, finished: bool) -> RunEntry:
        when = (run.finished or time.time()) if finished else None
        self._execute("UPDATE runs SET finished = ? WHERE id = ?", (when, run.id))
        return run._replace(finished=when)

    def is_blank(self, run: RunEntry) -> bool:
        """Whether nothing was ever started or settled in it."""
        return not any(
            self._execute(f"SELECT 1 FROM {table} WHERE run = ?", (run.id,)).fetchone()
            for table in ("launches", "tries", "marks")
        )

    def begin_session(self, run: RunEntry, batch: str | None, timezone: str) -> int:
        return self._insert("sessions", (None, run.id, batch, timezone, time.time(), None, None))

    def end_session(self, session: int, stopped: str | None) -> None:
        self._execute(
            "UPDATE sessions SET ended = ?, stopped = ? WHERE id = ?",
            (time.time(), stopped, session),
        )

    def sessions(self) -> list[SessionEntry]:
        """Oldest first."""
        return self._select(SessionEntry, "sessions")

    def open_launch(self, run: RunEntry, launch: Launch) -> None:
        self._insert("launches", (launch.id, run.id, *launch[1:], time.time(), None))

    def close_launch(self, launch: Launch) -> None:
        self._execute("UPDATE launches SET closed = ? WHERE id = ?", (time.time(), launch.id))

    def open_launches(self, run: RunEntry) -> list[Launch]:
        return self._select(Launch, "launches WHERE run = ? AND closed IS NULL", run.id)

    def record(self, run: RunEntry, name: str, attempt: Attempt, job: "Job | None" = None) -> None:
        """With what the batch says of the `job` tonight, which its history needs."""
        workload = job.workload if job and job.workload != 1 else None
        settings = job and job.host, job and job.cpus, workload
        self._insert("tries", (run.id, name, *attempt, *settings), "INSERT OR REPLACE")

    def attempts(self, run: RunEntry) -> Iterator[tuple[str, Attempt]]:
        rows = self._execute(
            f"SELECT job, {_TRY_COLUMNS} FROM tries WHERE run = ? ORDER BY job, number", (run.id,)
        )
        return ((job, Attempt(*columns)) for job, *columns in rows.fetchall())

    def attempts_of(self, job: str) -> list[Attempt]:
        """In every run, oldest first."""
        query = f"SELECT {_TRY_COLUMNS} FROM tries WHERE job = ? ORDER BY start"
        return list(map(Attempt._make, self._execute(query, (job,))))

    def mark(self, run: RunEntry, mark: JobMark) -> None:
        self._insert("marks", (run.id, *mark))

    def marks(self, run: RunEntry) -> list[JobMark]:
        """Oldest first."""
        query = "SELECT job, mark, after_try, made FROM marks WHERE run = ? ORDER BY rowid"
        return list(map(JobMark._make, self._execute(query, (run.id,))))

    def set_job(self, run: RunEntry, entry: JobEntry) -> None:
        self._execute(
            "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (run, job)"
            " DO UPDATE SET status = excluded.status, reason = excluded.reason",
            (run.id, *entry),
        )

    def drop_job(self, run: RunEntry, job: str) -> None:
        self._execute("DELETE FROM jobs WHERE run = ? AND job = ?", (run.id, job))

    def jobs(self, run: RunEntry) -> list[JobEntry]:
        return self._select(JobEntry, "jobs WHERE run = ?", run.id)

    def request(self, session: int, job: str, action: JobAction, user: str) -> int:
        return self._insert("requests", (None, session, job, action, user, time.time(), None, None))

    def answer(self, request: JobRequest, refusal: str | None) -> None:
        self._execute(
            "UPDATE requests SET answered = ?, refusal = ? WHERE id = ?",
            (time.time(), refusal, request.id),
        )

    def requests(self, session: int, after: int = 0) -> list[JobRequest]:
        """Oldest first, from the one that follows the id `after`."""
        return self._select(JobRequest, "requests WHERE session = ? AND id > ?", session, after)

    def _select(self, kind: type[_Row], source: str, *parameters: object) -> list[_Row]:
        """The columns that `kind` has as fields, oldest row first."""
        query = f"SELECT {', '.join(kind._fields)} FROM {source} ORDER BY rowid"
        return list(map(kind._make, self._execute(query, parameters)))

    def _insert(self, table: str, row: tuple[object, ...], verb: str = "INSERT") -> int:
        statement = f"{verb} INTO {table} VALUES ({', '.join('?' * len(row))})"
        return self._execute(statement, row).lastrowid or 0


@contextmanager
def writing(folder: Path) -> Iterator[Journal]:
    """The journal in a folder. Both are made if need be, private to their owner."""
    with connected(_private_file(folder, FILE_NAME)) as database:
        migrate(database)
        # Keeping the rollback file saves each commit two changes to the folder, and their syncs.
        database.executescript("PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL")
        yield Journal(folder, database)


@contextmanager
def reading(folder: Path) -> Iterator[Journal]:
    """The journal, for short queries. One of an earlier format is left as it is."""
    with connected(folder / FILE_NAME) as database:
        if version(database) == FORMAT_VERSION:
            yield Journal(folder, database)
        else:
            with copy_of(folder) as journal:
                yield journal


@contextmanager
def copy_of(folder: Path) -> Iterator[Journal]:
    """The journal in memory, where changes reach no file."""
    with copied(folder / FILE_NAME) as database:
        yield Journal(folder, database)


def in_memory() -> Journal:
    """An empty journal that reaches no file, for one thread at a time."""
    migrate(database := sqlite3.connect(":memory:", check_same_thread=False))
    return Journal(Path(), database)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other runs out. The lock ends with this process, however that ends."""
    with connected(_private_file(folder, "lock"), _LOCK_WITHIN) as lock:
        if _is_busy(lock, "PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE"):
            raise InputError(
                "another run is live here: see it with `status`, or stop it and pass --resume; "
                "another batch needs a --state of its own",
                file=folder,
            )
        yield


def is_live(folder: Path) -> bool:
    """Whether a run holds the lock."""
    if not (folder / "lock").exists():
        return False
    with connected(folder / "lock", 0) as lock:
        return _is_busy(lock, "PRAGMA schema_version")


def _is_busy(lock: sqlite3.Connection, script: str) -> bool:
    try:
        lock.executescript(script)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return True
    return False


def _private_file(folder: Path, name: str) -> Path:
    with reporting(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError("--state must be a folder, but this is a file")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / name).touch(0o600)
    return folder / name
