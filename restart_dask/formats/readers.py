"""The registry of readers. A new source is one module, and one entry in `READERS`.

A reader's module has ``read(location, context) -> Source``. Where a source is several files that
name each other, it is ``read(locations, context, past)``. It is imported only when it is needed.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from restart_dask.formats import journal
from restart_dask.formats.files import as_utf8, first_bytes, reporting
from restart_dask.formats.locations import is_url, shown

_SQLITE = b"SQLite format 3\0"
_BINARY_TABLES = (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")


class Head(NamedTuple):
    """How a file begins."""

    path: Path
    raw: bytes
    text: str

    def has(self, pattern: str) -> bool:
        return re.search(pattern, self.text, re.MULTILINE) is not None

    @property
    def is_json(self) -> bool:
        return self.has(r"\A\s*[{\[]")


@dataclass(frozen=True)
class Reader:
    """A kind of input, how it is recognised, and how it is read."""

    name: str
    """That of its module, within this package."""
    has_history: bool = False
    """Whether it can hold past runs, and so be given as ``--history``."""
    recognises: Callable[[Head], bool] = lambda _: False
    suffixes: Sequence[str] = ()
    """These count where no reader recognises the content."""
    together: bool = False
    """Whether all its files are read in one call."""
    past: str | None = None
    """With `together`: the reader whose files it reads too, since they tell what the batch is."""
    sets_clock: bool = False
    """Whether it may name the time zone and opening that other inputs need."""
    qualifies_names: bool = False
    """Whether it puts a folder or the like before the names of jobs."""


def _is_dbt(head: Head) -> bool:
    """A tool that sorts keys moves dbt's `metadata` far from the start, so its name counts too."""
    is_named = head.path.name in ("manifest.json", "run_results.json") and not head.has('"jobs"')
    return head.is_json and (is_named or head.has('"dbt_schema_version"'))


def _is_control_m(head: Head) -> bool:
    types = r'"Type"\s*:\s*"(?:Folder|SimpleFolder|Job|Calendar|Flow)[":]'
    return head.has(types if head.is_json else r"\A\s*<")


def _is_autorep(head: Head) -> bool:
    return head.has(r"(?i)^\W{0,8}Job\W+Name\W+Last\W+Start\W+Last\W+End\W+ST")


def _is_table(head: Head) -> bool:
    return head.raw.startswith(_BINARY_TABLES) or head.has(r'\A\s*(?:\[\s*[-{"\d]|{.*}\s*\n{)')


JOURNAL = Reader("journal", has_history=True)
AIRFLOW = Reader(
    "airflow.reader",
    has_history=True,
    recognises=lambda head: head.raw.startswith(_SQLITE),
    suffixes=(".db", ".sqlite", ".sqlite3"),
    sets_clock=True,
    qualifies_names=True,
)
DBT = Reader(
    "dbt.project",
    has_history=True,
    recognises=_is_dbt,
    together=True,
    past="dbt.project",
    qualifies_names=True,
)
CONTROL_M = Reader(
    "controlm.reader",
    recognises=_is_control_m,
    suffixes=(".xml",),
    together=True,
    sets_clock=True,
    qualifies_names=True,
)
AUTOREP = Reader("autosys.autorep", has_history=True, recognises=_is_autorep)
AUTOSYS = Reader(
    "autosys.reader",
    recognises=lambda head: head.has(
        r"(?i)^[ \t]*(?:/\*.*\*/[ \t]*)?(?:(?:insert|update|delete|override)_"
        r"(?:job|box|machine|resource|global)|(?:ext_|extended_)?calendar|start_date)[ \t]*:"
    ),
    suffixes=(".jil",),
    together=True,
    past="autosys.autorep",
    sets_clock=True,
)
TABLE = Reader(
    "job_table",
    has_history=True,
    recognises=_is_table,
    suffixes=(
        *(".csv", ".tsv", ".tab", ".jtl", ".jsonl", ".ndjson", ".gz"),
        *(".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq"),
    ),
)
NATIVE = Reader(
    "native",
    recognises=lambda head: head.has(r'^(?:jobs *:|[{ \t]*"(?:jobs|workflow)"\s*:\s*{)'),
    suffixes=(".yaml", ".yml", ".json"),
)

READERS = (AIRFLOW, DBT, CONTROL_M, TABLE, NATIVE, AUTOREP, AUTOSYS)
"""The first that recognises a file reads it."""


def reader_of(location: str, *, as_history: bool = False) -> Reader | None:
    """A pipe is not looked into, since it can be read only once.

    `as_history`, JSON that defines no jobs is a log, and not a faulty batch file.
    """
    if is_url(location):
        return AIRFLOW
    if location == "-":
        return TABLE
    path = Path(location)
    by_name = reader_by_name(path)
    with reporting(shown(location)):
        if journal.recognises(path):
            return JOURNAL
        if not path.is_file():
            path.stat()
            return by_name
        head = head_of(path)
    # In YAML or the title of a table, `calendar:` is no statement of JIL.
    if by_name is TABLE or (by_name is NATIVE and not head.is_json):
        return by_name
    reader = next((reader for reader in READERS if reader.recognises(head)), by_name)
    is_log = reader is NATIVE and head.is_json and not head.has(r'\b(?:jobs|workflow)"?\s*:\s*{')
    return TABLE if is_log and as_history else reader


def reader_by_name(path: Path) -> Reader | None:
    return next((reader for reader in READERS if path.suffix.casefold() in reader.suffixes), None)


def head_of(path: Path | str) -> Head:
    raw = first_bytes(path)
    is_binary = raw.startswith((_SQLITE, *_BINARY_TABLES))
    return Head(Path(path), raw, "" if is_binary else as_utf8(raw).decode())
