"""A table's cells in DuckDB, each row with its line.

DuckDB guesses nothing here. It is told the separator and the type of each column, and serves to
do the same thing to millions of cells at once.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats.tables.headers import Header
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.grouping import factorized

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MISSING = frozenset({"", "-", "--", "n/a", "#n/a", "na", "nan", "nat", "null", "none", "\\n"})
"""What stands for an empty cell where a number, a time or a status is expected."""

_QUERY = re.compile(r"\?\S*")
_ID = re.compile(r"(?<=/)(\d+|(?=[a-f-]*\d)[\da-f-]{8,})(?=[/\s]|$)", re.IGNORECASE)

ColumnType = Literal["text", "number", "date", "local", "utc"]
"""The last two are timestamps."""


class Categorical(NamedTuple):
    """A column of text: row r holds ``values[codes[r]]``."""

    values: tuple[str, ...]
    codes: Indices

    @classmethod
    def of(cls, values: Iterable[str], codes: Indices) -> "Categorical":
        """From values that need not be distinct."""
        distinct, recoded = factorized(values)
        return cls(distinct, codes if len(distinct) == len(recoded) else recoded[codes])

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def as_routes(self) -> "Categorical":
        """With the addresses of one endpoint as one value: ``/item/7?x=1`` is ``/item/{id}``."""
        routes = (_ID.sub("{id}", _QUERY.sub("", it)) if "/" in it else it for it in self.values)
        return Categorical.of(routes, self.codes)

    def paired(self, other: "Categorical") -> tuple[list[tuple[str, str]], Indices]:
        """The pairs of values that occur in a row, and each row's pair."""
        size = len(other.values)
        both = self.codes.astype(np.int64) * size + other.codes
        found, codes = np.unique(both, return_inverse=True)
        pairs = [(self.values[it // size], other.values[it % size]) for it in found.tolist()]
        return pairs, codes.astype(np.int32)


@dataclass
class CellError(Exception):
    """A cell cannot be read. The table adds its line, value and column."""

    row: int
    complaint: str


def connect() -> "DuckDBPyConnection":
    import duckdb

    settings = ("autoinstall_known_extensions", "autoload_known_extensions")
    database = duckdb.connect(config={**dict.fromkeys(settings, False), "temp_directory": ""})
    database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return database


def literal(text: object) -> str:
    """Text as a constant of SQL."""
    return "'" + str(text).replace("'", "''") + "'"


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows whose columns are ``c0``, ``c1``... A user's text enters SQL only as a `literal`."""

    database: "DuckDBPyConnection"
    header: Header
    lines: Indices
    types: Mapping[int, ColumnType]
    """Of each column that was kept."""
    separator: str = ","
    skipped: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The lines that hold no data, by what they hold."""
    table: str = "cells"

    def __len__(self) -> int:
        return len(self.lines)

    def as_text(self, at: int) -> str:
        """SQL for a column as text, with NULL for an empty cell."""
        if self.types[at] == "text":
            return f"c{at}"
        zone = " || 'Z'" * (self.types[at] == "utc")
        return rf"regexp_replace(c{at}::VARCHAR, '\.0$', ''){zone}"

    def derived(self, query: str) -> "Cells":
        """The result of a query that gives one row for each of these. It replaces the last one."""
        self.database.execute(f"CREATE OR REPLACE TABLE derived AS {query}")
        return replace(self, table="derived")

    def floats(self, sql: str) -> Floats:
        """An expression's value in each row, with NaN for NULL."""
        return self._column(f"coalesce(({sql})::DOUBLE, 'nan')")

    def flags(self, sql: str) -> Flags:
        return self._column(f"coalesce({sql}, false)")

    def coded(self, sql: str) -> Categorical:
        """An expression's trimmed text, with "" for NULL. Values are in order of appearance."""
        if not len(self):
            return Categorical((), np.zeros(0, np.int32))
        self.database.execute(
            f"""CREATE OR REPLACE TYPE seen AS ENUM (
                SELECT coalesce({sql}, '') AS value FROM {self.table}
                GROUP BY value ORDER BY min(rowid))"""
        )
        [(values,)] = self.database.execute("SELECT enum_range(NULL::seen)").fetchall()
        codes = self._column(f"enum_code(coalesce({sql}, '')::seen)::INTEGER")
        return Categorical.of((unicodedata.normalize("NFC", it).strip() for it in values), codes)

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

    def _column(self, sql: str) -> NDArray[Any]:
        found = self.database.sql(f"SELECT {sql} AS value FROM {self.table}")
        return np.asarray(found.fetchnumpy()["value"])

    def _one(self, query: str) -> Any:
        return self.database.execute(query).fetchall()[0][0]


def trimmed(cell: str) -> str:
    """SQL for a cell without the spaces around it, and NULL where that leaves nothing."""
    # Looking is several times quicker than trimming.
    tests = (f"{end}({cell}, '{space}')" for end in ("prefix", "suffix") for space in " \xa0")
    return f"nullif(CASE WHEN {' OR '.join(tests)} THEN trim({cell}) ELSE {cell} END, '')"
