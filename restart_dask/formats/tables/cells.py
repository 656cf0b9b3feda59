"""A table's cells as text in DuckDB, each row with its line.

DuckDB guesses nothing here. It is told the separator and the columns, keeps every cell as text,
and serves to do the same thing to millions of cells at once.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats.tables.headers import Header
from restart_dask.model.graph import Flags, Floats, Indices

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MISSING = frozenset({"", "-", "--", "n/a", "#n/a", "na", "nan", "nat", "null", "none", "\\n"})
"""What stands for an empty cell where a number, a time or a status is expected."""


class Coded(NamedTuple):
    """A column of text: row r holds ``values[codes[r]]``."""

    values: tuple[str, ...]
    codes: Indices

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


class CellError(Exception):
    """A cell cannot be read. The table adds its line, value and column."""

    def __init__(self, row: int, complaint: str) -> None:
        super().__init__(complaint)
        self.row = row
        self.complaint = complaint


def connect() -> "DuckDBPyConnection":
    import duckdb

    settings = ("autoinstall_known_extensions", "autoload_known_extensions")
    database = duckdb.connect(config={**dict.fromkeys(settings, False), "temp_directory": ""})
    database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return database


def trimmed(cell: str) -> str:
    """SQL for a cell without the spaces around it, and NULL where that leaves nothing."""
    # Looking is several times quicker than trimming.
    padded = " OR ".join(
        f"{end}({cell}, '{space}')" for end in ("prefix", "suffix") for space in " \xa0"
    )
    return f"nullif(CASE WHEN {padded} THEN trim({cell}) ELSE {cell} END, '')"


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows whose columns are ``c0``, ``c1``... No text of a user's ever becomes SQL."""

    database: "DuckDBPyConnection"
    header: Header
    lines: NDArray[np.int64]
    separator: str = ","
    table: str = "cells"

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def columns(self) -> list[str]:
        return self.database.table(self.table).columns

    def derived(self, query: str) -> "Cells":
        """The result of a query that gives one row for each of these. It replaces the last one."""
        self.database.execute(f"CREATE OR REPLACE TABLE derived AS {query}")
        return replace(self, table="derived")

    def floats(self, sql: str) -> Floats:
        """An expression's value in each row, with NaN for NULL."""
        return self._column(f"coalesce(({sql})::DOUBLE, 'nan')")

    def flags(self, sql: str, *parameters: str) -> Flags:
        return self._column(f"coalesce({sql}, false)", *parameters)

    def coded(self, sql: str) -> Coded:
        """An expression's text in each row, with "" for NULL. Values are in order of appearance."""
        if not len(self):
            return Coded((), np.zeros(0, np.int32))
        self.database.execute(
            f"""CREATE OR REPLACE TYPE seen AS ENUM (
                SELECT coalesce({sql}, '') AS value FROM {self.table}
                GROUP BY value ORDER BY min(rowid))"""
        )
        [(values,)] = self.database.execute("SELECT enum_range(NULL::seen)").fetchall()
        codes = self._column(f"enum_code(coalesce({sql}, '')::seen)::INTEGER")
        return Coded(tuple(values), codes)

    def first_row(self, sql: str) -> int | None:
        """The first row in which a condition holds."""
        found = self._one(f"SELECT min(rowid) FROM {self.table} WHERE {sql}")
        return None if found is None else int(found)

    def text(self, row: int, sql: str) -> str:
        return self._one(f"SELECT {sql} FROM {self.table} WHERE rowid = {row}") or ""

    def without(self, rows: Flags) -> "Cells":
        if rows.any():
            listed = ",".join(map(str, np.flatnonzero(rows)))
            self.database.execute(
                """CREATE OR REPLACE TABLE cells AS FROM cells
                WHERE rowid NOT IN (SELECT unnest(string_split(?, ','))::BIGINT) ORDER BY rowid""",
                [listed],
            )
        return replace(self, lines=self.lines[~rows])

    def _column(self, sql: str, *parameters: str) -> NDArray[Any]:
        found = self.database.execute(f"SELECT {sql} AS value FROM {self.table}", parameters)
        return np.asarray(found.fetchnumpy()["value"])

    def _one(self, query: str) -> Any:
        return self.database.execute(query).fetchall()[0][0]
