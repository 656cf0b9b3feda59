"""What kind of input something is, told by how it begins and, failing that, by its name."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from restart_dask.formats import journal
from restart_dask.formats.files import reporting
from restart_dask.formats.locations import is_url, shown

Kind = Literal[
    "native", "table", "journal", "autosys", "autorep", "control-m", "airflow", "dbt", "unknown"
]

_HEAD = 2**18
_DBT_FILES = ("manifest.json", "run_results.json")
_DOCUMENTS = (".yaml", ".yml", ".json")
_TABLES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq")
_BY_SUFFIX: dict[str, Kind] = {
    ".jil": "autosys",
    ".xml": "control-m",
    **dict.fromkeys((".db", ".sqlite", ".sqlite3"), "airflow"),
    **dict.fromkeys(_DOCUMENTS, "native"),
    **dict.fromkeys(_TABLES, "table"),
}
_JSON = re.compile(rb"\s*[{\[]")
_JIL = re.compile(
    rb"^[ \t]*(?:/\*.*\*/[ \t]*)?(?:(?:insert|update|delete|override)_(?:job|box|machine|resource)"
    rb"|(?:extended_)?calendar)[ \t]*:",
    re.IGNORECASE | re.MULTILINE,
)
_AUTOREP = re.compile(rb"^\W{0,8}Job\W+Name\W+Last\W+Start\W+Last\W+End\W+ST", re.I | re.MULTILINE)
_CONTROL_M = re.compile(rb'"Type"\s*:\s*"(?:Folder|SimpleFolder|Job|Calendar|Flow)[":]')
_BINARY_TABLES = (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")


def kind_of(location: str) -> Kind:
    """A pipe is not looked into, since it can be read only once."""
    path = Path(location)
    if is_url(location):
        return "airflow"
    if location == "-":
        return "table"
    by_suffix = kind_by_name(path)
    with reporting(Path(shown(location))):
        if journal.recognises(path):
            return "journal"
        if not path.is_file():
            path.stat()
            return by_suffix
        head = _head(path)
        if head.startswith(b"SQLite format 3\0"):
            return "airflow"
        if by_suffix == "table" or head.startswith(_BINARY_TABLES):
            return "table"
        if _JSON.match(head) and (kind := _kind_of_json(head, path)):
            return kind
    if by_suffix == "native":
        return by_suffix
    if head.lstrip().startswith(b"<"):
        return "control-m"
    return "autorep" if _AUTOREP.search(head) else "autosys" if _JIL.search(head) else by_suffix


def kind_by_name(path: Path) -> Kind:
    return _BY_SUFFIX.get(path.suffix.casefold(), "unknown")


def is_xml(path: Path) -> bool:
    return not _JSON.match(_head(path))


def files_in(folder: Path) -> Iterator[Path]:
    """At any depth and in order of name, but for hidden ones. A journal counts as one file."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")):
            continue
        if not path.is_dir() or journal.recognises(path):
            yield path
        elif not path.is_symlink():
            yield from files_in(path)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD).removeprefix(b"\xef\xbb\xbf")


def _kind_of_json(head: bytes, path: Path) -> Kind | None:
    """A tool that sorts keys moves dbt's `metadata` far from the start, so its name counts too."""
    if b'"dbt_schema_version"' in head or (path.name in _DBT_FILES and b'"jobs"' not in head):
        return "dbt"
    return "control-m" if _CONTROL_M.search(head) else None
