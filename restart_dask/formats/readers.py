"""The registry of readers. A new source is one module, and one entry in `READERS`.

A reader's module has ``read(location, context) -> Source``. Where a source is several files that
name each other, it is ``read(locations, context, past)``. It is imported only when it is needed.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from restart_dask.formats import journal
from restart_dask.formats.files import as_utf8, first_bytes, reporting
from restart_dask.formats.locations import is_url, shown

_DATABASE = r"\ASQLite format 3\0"
_BINARY_TABLE = r"\A(?:PK\x03\x04|PAR1|\xd0\xcf\x11\xe0|\x1f\x8b)"
"""A workbook, Parquet, an old workbook, or gzip."""


class Head(NamedTuple):
    """How a file begins. Of a binary file, it is only the signature."""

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
    pattern: str = "(?!)"
    """What is found in the `Head` of its files."""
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


_DBT_FILES = ("manifest.json", "run_results.json")
_IN_JSON = r"\A\s*[{\[][\s\S]*"

JOURNAL = Reader("journal", has_history=True)
AIRFLOW = Reader(
    "airflow.reader",
    has_history=True,
    pattern=_DATABASE,
    suffixes=(".db", ".sqlite", ".sqlite3"),
    sets_clock=True,
    qualifies_names=True,
)
DBT = Reader(
    "dbt.project",
    has_history=True,
    pattern=rf'{_IN_JSON}"dbt_schema_version"',
    together=True,
    past="dbt.project",
    qualifies_names=True,
)
CONTROL_M = Reader(
    "controlm.reader",
    pattern=rf'\A\s*<|{_IN_JSON}"Type"\s*:\s*"(?:Folder|SimpleFolder|Job|Calendar|Flow)[":]',
    suffixes=(".xml",),
    together=True,
    sets_clock=True,
    qualifies_names=True,
)
_REPORT_HEADER = r"(?i)^\W{0,8}Job\W+Name\W+Last\W+Start\W+Last\W+End\W+ST"
AUTOREP = Reader("autosys.autorep", has_history=True, pattern=_REPORT_HEADER)
AUTOSYS = Reader(
    "autosys.reader",
    pattern=r"(?i)^[ \t]*(?:/\*.*\*/[ \t]*)?(?:(?:insert|update|delete|override)_"
    r"(?:job|box|machine|resource|global)|(?:ext_|extended_)?calendar|start_date)[ \t]*:",
    suffixes=(".jil",),
    together=True,
    past="autosys.autorep",
    sets_clock=True,
)
TABLE = Reader(
    "job_table",
    has_history=True,
    pattern=_BINARY_TABLE + r'|\A\s*(?:\[\s*[-{"\d]|{.*}\s*\n{)',
    suffixes=(
        *(".csv", ".tsv", ".tab", ".jtl", ".jsonl", ".ndjson", ".gz"),
        *(".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq"),
    ),
)
NATIVE = Reader(
    "native",
    pattern=r'^(?:jobs *:|[{ \t]*"(?:jobs|workflow)"\s*:\s*{)',
    suffixes=(".yaml", ".yml", ".json"),
)

READERS = (AIRFLOW, DBT, CONTROL_M, TABLE, NATIVE, AUTOREP, AUTOSYS)
"""The first that recognises a file reads it."""


def reader_of(location: str, *, as_history: bool = False) -> Reader | None:
    """A pipe is not looked into, since it can be read only once.

    With `as_history`, JSON that defines no jobs is a log, and not a faulty batch file.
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
    # A tool that sorts keys moves dbt's `metadata` far from the start.
    if path.name in _DBT_FILES and head.is_json and not head.has('"jobs"'):
        return DBT
    reader = next((reader for reader in READERS if head.has(reader.pattern)), by_name)
    is_log = reader is NATIVE and head.is_json and not head.has(r'\b(?:jobs|workflow)"?\s*:\s*{')
    return TABLE if is_log and as_history else reader


def reader_by_name(path: Path) -> Reader | None:
    return next((reader for reader in READERS if path.suffix.casefold() in reader.suffixes), None)


def head_of(path: Path | str) -> Head:
    raw = first_bytes(path)
    signature = re.match(f"{_DATABASE}|{_BINARY_TABLE}", raw[:16].decode("latin-1"))
    return Head(signature[0] if signature else as_utf8(raw).decode())
