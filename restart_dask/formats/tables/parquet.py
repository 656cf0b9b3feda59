"""Tables with typed columns: Parquet files and data frames."""

import base64
import glob
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from restart_dask.formats.tables.cells import Cells, ColumnType, connect, literal
from restart_dask.formats.tables.headers import Header, Layout, TextRow, find_header, no_header
from restart_dask.model.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from duckdb import DuckDBPyConnection

SIGNATURE = b"PAR1"
MOST_ROWS = 10_000_000

_NUMBERS = ("DOUBLE", "FLOAT", "BIGINT", "INTEGER")
_ARROW_DURATION = 18
_ARROW_UNITS = ("s", "ms", "us", "ns")


def read_parquet(path: Path, layouts: Sequence[Layout], named: Mapping[str, str]) -> Cells:
    import duckdb

    database, file = connect(), literal(glob.escape(str(path.absolute())))
    try:
        database.execute(
            f"CREATE VIEW stored AS FROM read_parquet({file}, hive_partitioning = false)"
        )
        if database.sql("SELECT count(*) FROM stored").fetchall()[0][0] > MOST_ROWS:
            raise InputError(f"the table has more than the limit of {MOST_ROWS:,} rows")
        schemas = database.sql(
            f"SELECT value FROM parquet_kv_metadata({file}) WHERE key = 'ARROW:schema'"
        )
        units = {at: unit for (schema,) in schemas.fetchall() for at, unit in _durations(schema)}
        return _loaded(database, database.view("stored").columns, units, layouts, named)
    except (duckdb.Error, struct.error, ValueError, IndexError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"this is not a readable Parquet file: {error}") from None


def _durations(encoded: bytes) -> list[tuple[int, str]]:
    """The columns that hold durations, with their units.

    Parquet stores these as bare integers. Only the schema that Arrow adds, a FlatBuffer, tells.
    """
    data = base64.b64decode(encoded)[8:]

    def number(kind: str, at: int) -> int:
        return int(struct.unpack_from(f"<{kind}", data, at)[0])

    def followed(at: int) -> int:
        return at + number("I", at)

    def member(table: int, index: int) -> int:
        """Where a table's nth member is, or 0 if it has its default."""
        layout, entry = table - number("i", table), 4 + 2 * index
        offset = number("H", layout + entry) if entry < number("H", layout) else 0
        return offset and table + offset

    fields = followed(member(followed(member(followed(0), 2)), 1))
    found = []
    for at in range(number("I", fields)):
        field = followed(fields + 4 + 4 * at)
        if data[member(field, 2)] == _ARROW_DURATION:
            unit = member(followed(member(field, 3)), 0)
            found.append((at, _ARROW_UNITS[number("h", unit) if unit else 1]))
    return found


def read_frame(frame: "pd.DataFrame", layouts: Sequence[Layout], named: Mapping[str, str]) -> Cells:
    database = connect()
    plain = frame.set_axis([f"c{at}" for at in range(frame.shape[1])], axis=1)
    texts = {name: "string" for name, kind in plain.dtypes.items() if kind.kind not in "fiumM"}
    database.register("stored", plain.astype(texts))
    return _loaded(database, [*map(str, frame.columns)], {}, layouts, named)


def _loaded(
    database: "DuckDBPyConnection",
    titles: list[str],
    units: Mapping[int, str],
    layouts: Sequence[Layout],
    named: Mapping[str, str],
) -> Cells:
    """The view ``stored`` as cells. Its lines are its rows, counted from 1."""
    header = _header(titles, layouts, named)
    amounts = {at for name, at in header.positions.items() if name in header.layout.amounts}
    types: dict[int, ColumnType] = {}
    columns = []
    for at, stored in enumerate(map(str, database.sql("FROM stored").types)):
        cell = f"#{at + 1}"
        if at in units:
            types[at], sql = "text", f"{cell} || '{units[at]}'"
        elif stored == "INTERVAL":
            types[at], sql = "text", f"printf('%.6fs', epoch({cell}))"
        elif stored.startswith("TIMESTAMP"):
            types[at], sql = "utc" if "ZONE" in stored else "local", f"{cell}::TIMESTAMP"
        elif stored == "DOUBLE" or (stored in _NUMBERS and at in amounts):
            types[at], sql = "number", f"{cell}::DOUBLE"
        else:
            types[at], sql = "text", f"{cell}::VARCHAR"
        columns.append(f"{sql} AS c{at}")
    query = f"CREATE TABLE cells AS SELECT {', '.join(columns)} FROM stored"
    [(count,)] = database.execute(query).fetchall()
    return Cells(database, header, np.arange(1, count + 1), types, separator="")


def _header(titles: list[str], layouts: Sequence[Layout], named: Mapping[str, str]) -> Header:
    titles = ["" if title.startswith("__index_level_") else title for title in titles]
    if header := find_header([TextRow(0, titles)], layouts, named):
        return header
    own = [at for at, title in enumerate(titles) if title]
    for layout in layouts:
        if layout.lone and len(own) == 1 and not named:
            return Header(layout, 0, titles, {layout.lone: own[0]})
    raise no_header([TextRow(0, titles)], layouts)
