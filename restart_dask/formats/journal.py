"""The journal: every run and every try, in one SQLite file. `docs/run.md` gives the format."""

import datetime as dt
import os
import sqlite3
import time
from bisect import bisect
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from restart_dask.formats.attempts import Attempt
from restart_dask.formats.files import reporting
from restart_dask.formats.source import Known, Source
from restart_dask.model.clock import Day
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.history import History, Status, Try
from restart_dask.model.notes import Note

FILE_NAME = "journal.sqlite"
FORMAT_VERSION = 1
APPLICATION_ID = b"RDsk"
LONGEST_DAY = 25 * 3600
_SITTING = 3600
"""Runs that begin within so many seconds of each other are one series."""

Mark = Literal["success", "failed", "rerun"]

_SCHEMA = f"""
BEGIN IMMEDIATE;
PRAGMA application_id = {int.from_bytes(APPLICATION_ID)};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY, token TEXT NOT NULL, date TEXT, opening REAL, directory TEXT,
    now INTEGER NOT NULL, began REAL NOT NULL, finished REAL);
CREATE TABLE IF NOT EXISTS launches (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs, job TEXT NOT NULL,
    spool TEXT NOT NULL, machine TEXT NOT NULL, restartable INTEGER NOT NULL,
    first_try INTEGER NOT NULL, opened REAL NOT NULL, closed REAL);
CREATE INDEX IF NOT EXISTS launches_of_run ON launches (run);
CREATE TABLE IF NOT EXISTS tries (
    run INTEGER NOT NULL REFERENCES runs, job TEXT NOT NULL, number INTEGER NOT NULL,
    status TEXT NOT NULL, start REAL NOT NULL, "end" REAL, exit_code INTEGER, time_limit REAL,
    host TEXT, cpus REAL, workload REAL, PRIMARY KEY (run, job, number));
CREATE TABLE IF NOT EXISTS marks (
    run INTEGER NOT NULL REFERENCES runs, job TEXT NOT NULL, mark TEXT NOT NULL,
    after_try INTEGER NOT NULL, made REAL NOT NULL);
COMMIT;
"""


class RunEntry(NamedTuple):
    """One run of a batch, however often it is resumed; or one `exec`, which has no date."""

    id: int
    token: str
    """Names the run's folder in each worker's spool."""
    date: dt.date | None
    directory: str | None
    now: bool
    finished: bool


class Launch(NamedTuple):
    """Leave for one supervisor to try a job. It is on disk before anything starts."""

    id: int
    job: str
    spool: str
    """The identity of the folder in which the supervisor keeps its record."""
    machine: str
    restartable: bool
    first_try: int


class Setting(NamedTuple):
    """What the batch said of a job when it ran."""

    host: str | None = None
    cpus: float | None = None
    workload: float | None = None


class Journal:
    """Changes are durable once `commit` returns, and a crash before that undoes them all."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self._database = database

    def commit(self) -> None:
        self._database.commit()

    def batch_runs(self) -> list[RunEntry]:
        """Oldest first."""
        rows = self._database.execute(
            "SELECT id, token, date, directory, now, finished FROM runs"
            " WHERE date IS NOT NULL ORDER BY id"
        )
        return [
            RunEntry(number, token, dt.date.fromisoformat(date), directory, bool(now), bool(ended))
            for number, token, date, directory, now, ended in rows
        ]

    def begin(
        self, day: Day | None, directory: str | None = None, *, now: bool = False
    ) -> RunEntry:
        token = os.urandom(8).hex()
        date, opening = (day.date, day.opening) if day else (None, None)
        number = self._insert(
            "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL)",
            (token, date and date.isoformat(), opening, directory, now, time.time()),
        )
        return RunEntry(number, token, date, directory, now, finished=False)

    def set_finished(self, run: RunEntry, *, finished: bool) -> None:
        self._database.execute(
            "UPDATE runs SET finished = CASE WHEN ? THEN coalesce(finished, ?) END WHERE id = ?",
            (finished, time.time(), run.id),
        )

    def is_blank(self, run: RunEntry) -> bool:
        """Whether nothing was ever started or settled in it."""
        return not any(
            self._database.execute(f"SELECT 1 FROM {table} WHERE run = ?", (run.id,)).fetchone()
            for table in ("launches", "tries", "marks")
        )

    def open_launch(self, run: RunEntry, launch: Launch) -> Launch:
        """The launch, with the id that the journal gives it."""
        number = self._insert(
            "INSERT INTO launches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL)",
            (run.id, *launch[1:], time.time()),
        )
        return launch._replace(id=number)

    def close_launch(self, launch: Launch) -> None:
        self._database.execute(
            "UPDATE launches SET closed = ? WHERE id = ?", (time.time(), launch.id)
        )

    def open_launches(self, run: RunEntry) -> list[Launch]:
        rows = self._database.execute(
            "SELECT id, job, spool, machine, restartable, first_try FROM launches"
            " WHERE run = ? AND closed IS NULL",
            (run.id,),
        )
        return list(map(Launch._make, rows))

    def record(self, run: RunEntry, job: str, attempt: Attempt, setting: Setting) -> None:
        self._database.execute(
            "INSERT OR REPLACE INTO tries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (run.id, job, *attempt, *setting),
        )

    def attempts(self, run: RunEntry) -> Iterator[tuple[str, Attempt]]:
        rows = self._database.execute(
            'SELECT job, number, status, start, "end", exit_code, time_limit FROM tries'
            " WHERE run = ? ORDER BY job, number",
            (run.id,),
        )
        return ((job, Attempt(*columns)) for job, *columns in rows)

    def attempts_of(self, job: str) -> list[Attempt]:
        """In every run, oldest first."""
        rows = self._database.execute(
            'SELECT number, status, start, "end", exit_code, time_limit FROM tries'
            " WHERE job = ? ORDER BY start",
            (job,),
        )
        return list(map(Attempt._make, rows))

    def mark(self, run: RunEntry, job: str, mark: Mark, after_try: int) -> None:
        self._database.execute(
            "INSERT INTO marks VALUES (?, ?, ?, ?, ?)", (run.id, job, mark, after_try, time.time())
        )

    def marks(self, run: RunEntry) -> dict[str, tuple[Mark, int]]:
        """Each job's latest mark, and the number of the last try before it."""
        rows = self._database.execute(
            "SELECT job, mark, after_try FROM marks WHERE run = ? ORDER BY rowid", (run.id,)
        )
        return {job: (mark, after_try) for job, mark, after_try in rows}

    def output_folder(self, run: RunEntry) -> Path:
        return self.folder / "output" / f"{run.date}.{run.id}"

    def _insert(self, statement: str, values: tuple[object, ...]) -> int:
        return self._database.execute(statement, values).lastrowid or 0


@contextmanager
def writing(folder: Path) -> Iterator[Journal]:
    """The journal in a folder. Both are made if need be, private to their owner."""
    with _connected(_private_file(folder, FILE_NAME)) as database:
        if _version(database) == 0:
            database.executescript(_SCHEMA)
        # Keeping the rollback file saves each commit two changes to the folder, and their syncs.
        database.executescript("PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL")
        yield Journal(folder, database)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other runs out. The lock ends with this process, however that ends."""
    with _connected(_private_file(folder, "lock"), patience=0) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise InputError(
                "another run is live here: wait for it, or stop it and pass --resume; "
                "another batch needs a --state of its own",
                file=folder,
            ) from None
        yield


def recognises(path: Path) -> bool:
    if path.is_dir():
        return (path / FILE_NAME).is_file()
    if not path.is_file():
        return False
    with reporting(path), path.open("rb") as file:
        header = file.read(72)
    return header.startswith(b"SQLite format 3\0") and header[68:] == APPLICATION_ID


AS_HISTORY = {
    "success": Status.SUCCESS,
    "failed": Status.FAILED,
    "running": Status.RUNNING,
    **dict.fromkeys(("stuck", "timeout", "restarted", "stopped", "aborted"), Status.KILLED),
}


def read(path: Path, known: Known) -> Source:
    """Every try, as history. Its times are absolute, so nothing `known` bears on them."""
    with (
        _connected(path / FILE_NAME if path.is_dir() else path) as file,
        closing(sqlite3.connect(":memory:")) as database,
    ):
        file.backup(database)  # A long query on the file itself would hold up a live run.
        if not _version(database):
            return Source(name=str(path))
        moves = _moves(database)
        database.create_function("move", 1, lambda run: moves.get(run, 0))
        rows = database.execute(
            'SELECT job, start + move(run), "end" + move(run), status, date, number, workload,'
            " cpus, host FROM tries JOIN runs ON run = id ORDER BY id, start"
        ).fetchall()
    history = History.of(
        Try(job, start, end, AS_HISTORY[status], date, None, number, workload, cpus, host or "")
        for job, start, end, status, date, number, workload, cpus, host in rows
        if status != "lost"
    )
    lost = tuple(dict.fromkeys(job for job, _, _, status, *_ in rows if status == "lost"))
    note = Note("skipped", f"tries whose end was lost, of {some_of(lost)}", str(path), jobs=lost)
    return Source(history=history, notes=(note,) if lost else (), name=str(path))


def _moves(database: sqlite3.Connection) -> dict[int, float]:
    """The runs whose times must be moved, and by how much.

    A run that was made on another day than its date is moved to that day's opening. Its clock
    times mean nothing, and would pass for days of waiting. So is one that was made in a series of
    such runs, and whose date only happened to be that day's.
    """
    runs = database.execute(
        "SELECT id, began, opening - min(start), now AND max(start) < opening"
        " OR began > opening + ? FROM runs JOIN tries ON run = id"
        " WHERE date IS NOT NULL GROUP BY id ORDER BY began",
        (LONGEST_DAY,),
    ).fetchall()
    astray = [began for _, began, _, is_astray in runs if is_astray]
    return {
        run: to_opening
        for run, began, to_opening, is_astray in runs
        if is_astray or bisect(astray, began + _SITTING) - bisect(astray, began - _SITTING) > 1
    }


def _private_file(folder: Path, name: str) -> Path:
    with reporting(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError("--state must be a folder, but this is a file")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / name).touch(0o600)
    return folder / name


@contextmanager
def _connected(file: Path, patience: float = 60) -> Iterator[sqlite3.Connection]:
    # Even a reader opens it to write, if it may, so as to undo a commit that a crash cut short.
    try:
        address = f"{file.resolve().as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, patience, uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise InputError(f"the journal cannot be used: {error}", file=file) from None


def _version(database: sqlite3.Connection) -> int:
    """0 for a database that is still empty."""
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != int.from_bytes(APPLICATION_ID):
        raise sqlite3.DatabaseError("it is another program's database")
    if version > FORMAT_VERSION:
        raise sqlite3.DatabaseError(
            f"it has format version {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade restart-dask"
        )
    return int(version)
