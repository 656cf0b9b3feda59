"""The journal's file, and its tries as history. `docs/journal.md` gives the format."""

import datetime as dt
import sqlite3
from bisect import bisect
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from restart_dask.formats.files import reporting
from restart_dask.formats.source import Intervention, ReadContext, Source
from restart_dask.model.errors import InputError, some_of
from restart_dask.model.history import History, Status, Try
from restart_dask.model.notes import Note

FILE_NAME = "journal.sqlite"
FORMAT_VERSION = 2
APPLICATION_ID = b"RDsk"
LONGEST_DAY = 25 * 3600
_SERIES_WITHIN = 3600
"""Runs that begin within so many seconds of each other are one series."""

# Version 1 lacks the last three tables, so this is also its migration.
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
CREATE TABLE IF NOT EXISTS sessions (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs, batch TEXT,
    timezone TEXT NOT NULL, began REAL NOT NULL, ended REAL, stopped TEXT);
CREATE TABLE IF NOT EXISTS jobs (
    run INTEGER NOT NULL REFERENCES runs, job TEXT NOT NULL, instance_of TEXT NOT NULL,
    instance INTEGER NOT NULL, status TEXT NOT NULL, reason TEXT, PRIMARY KEY (run, job));
CREATE TABLE IF NOT EXISTS requests (
    id INTEGER PRIMARY KEY, session INTEGER NOT NULL REFERENCES sessions, job TEXT NOT NULL,
    action TEXT NOT NULL, user TEXT NOT NULL, made REAL NOT NULL, answered REAL, refusal TEXT);
COMMIT;
"""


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
    "passed": Status.SKIPPED,
    **dict.fromkeys(("stuck", "timeout", "restarted", "stopped", "aborted", "lost"), Status.KILLED),
}
RETRIES_LEFT = {"failed": 0, "unknown": 0, "waiting": 1, "running": 1}
"""After a job's last try, by the job's status. `retries` cannot tell after a kill or a rerun."""
_AS_KEYS: dict[str, dict[str, object]] = {
    "hold": {"hold": True},
    **{mark: {"hold": False} for mark in ("release", "start")},
    **{mark: {"hold": False, "set_runtime": 0} for mark in ("skip", "success")},
}

# A job that an operator passed after a failure gets a last try that is skipped.
_TRIES = """
WITH steps AS (
    SELECT run, job, number, status, start, CASE status WHEN 'lost' THEN start ELSE "end" END "end",
        host, cpus, workload FROM tries
    UNION ALL
    SELECT run, job, max(number) + 1, 'passed', made, made, host, cpus, workload
    FROM marks JOIN tries USING (run, job)
    WHERE mark IN ('success', 'skip') AND start < made GROUP BY marks.rowid
)
SELECT coalesce(instance_of, job), start + move(run), "end" + move(run), steps.status,
    CASE WHEN number = max(number) OVER (PARTITION BY run, job) THEN jobs.status END,
    date, NULL, number, workload, cpus, coalesce(host, ''),
    CASE WHEN date IN (
        SELECT date FROM runs WHERE id IN (SELECT run FROM tries) GROUP BY date HAVING count(*) > 1
    ) THEN '' || run ELSE '' END,
    coalesce(instance, 0)
FROM steps JOIN runs ON run = id LEFT JOIN jobs USING (run, job) ORDER BY id, start
"""
_MARKS = """
SELECT date, made + move(run), coalesce(instance_of, job), mark
FROM marks JOIN runs ON run = id LEFT JOIN jobs USING (run, job)
WHERE run IN (SELECT max(id) FROM runs GROUP BY date)
    AND (mark IN ('hold', 'release', 'start') OR jobs.status IN ('success', 'skipped')
        AND NOT instance AND (run, job) NOT IN (SELECT run, job FROM tries))
ORDER BY made
"""


def read(location: str | Path, context: ReadContext) -> Source:
    """Every try, as history. Its times are absolute, so the `context` has no bearing."""
    path = Path(location)
    with copied(path / FILE_NAME if path.is_dir() else path) as database:
        moves = _moves(database)
        database.create_function("move", 1, lambda run: moves.get(run, 0))
        rows, marks = (database.execute(query).fetchall() for query in (_TRIES, _MARKS))
    history = History.of(
        Try(job, start, end, AS_HISTORY[status], *rest)._replace(
            retries_left=RETRIES_LEFT.get(outcome, -1)
        )
        for job, start, end, status, outcome, *rest in rows
        if status != "lost" or outcome == "unknown"
    )
    interventions = tuple(
        Intervention(dt.date.fromisoformat(date), made, job, _AS_KEYS[mark])
        for date, made, job, mark in marks
        if mark in _AS_KEYS
    )
    lost = tuple(dict.fromkeys(job for job, _, _, status, *_ in rows if status == "lost"))
    note = Note("skipped", f"tries whose end was lost, of {some_of(lost)}", str(path), jobs=lost)
    notes = (note,) if lost else ()
    return Source(history=history, notes=notes, name=str(path), interventions=interventions)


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
    misdated = [began for _, began, _, is_misdated in runs if is_misdated]
    return {
        run: to_opening
        for run, began, to_opening, is_misdated in runs
        if is_misdated
        or bisect(misdated, began + _SERIES_WITHIN) - bisect(misdated, began - _SERIES_WITHIN) > 1
    }


@contextmanager
def connected(file: Path, timeout: float = 60) -> Iterator[sqlite3.Connection]:
    """A connection whose errors name the file."""
    # Even a reader opens it to write, if it may, so as to undo a commit that a crash cut short.
    try:
        address = f"{file.resolve().as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, timeout, uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise InputError(f"the journal cannot be used: {error}", file=file) from None


@contextmanager
def copied(file: Path) -> Iterator[sqlite3.Connection]:
    """The journal in memory, in the latest format. A long query on the file would hold up a run."""
    with connected(file) as original, closing(sqlite3.connect(":memory:")) as database:
        original.backup(database)
        migrate(database)
        yield database


def migrate(database: sqlite3.Connection) -> None:
    """Bring a journal, or a database that is still empty, to the latest format."""
    if version(database) < FORMAT_VERSION:
        database.executescript(_SCHEMA)


def version(database: sqlite3.Connection) -> int:
    """0 for a database that is still empty."""
    application, number, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != int.from_bytes(APPLICATION_ID):
        raise sqlite3.DatabaseError("it is another program's database")
    if number > FORMAT_VERSION:
        raise sqlite3.DatabaseError(
            f"it has format version {number}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade restart-dask"
        )
    return int(number)
