"""Tables with typed columns: Parquet files and data frames."""

import base64
import binascii
import glob
import struct
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from restart_dask.formats.tables.cells import Cells, ColumnType, connect, literal
from restart_dask.formats.tables.headers import Header, HeaderSearch, TextRow
from restart_dask.model.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from duckdb import DuckDBPyConnection

SIGNATURE = b"PAR1"
MOST_ROWS = 10_000_000

_NUMBERS = ("DOUBLE", "FLOAT", "BIGINT", "INTEGER")
_ARROW_DURATION = 18
_ARROW_UNITS = ("s", "ms", "us", "ns")


def read_parquet(path: Path, search: HeaderSearch) -> Cells:
    import duckdb

    database, file = connect(), literal(glob.escape(str(path.absolute())))
    try:
        database.sql(f"FROM read_parquet({file}, hive_partitioning = false)").to_view("stored")
        if database.sql("SELECT count(*) FROM stored").fetchall()[0][0] > MOST_ROWS:
            raise InputError(f"the table has more than the limit of {MOST_ROWS:,} rows")
        schemas = f"SELECT value FROM parquet_kv_metadata({file}) WHERE key = 'ARROW:schema'"
        found = database.sql(schemas).fetchall()
        units = {at: unit for (schema,) in found for at, unit in _durations(schema)}
        return _loaded(database, database.view("stored").columns, units, search)
    except (duckdb.Error, struct.error, binascii.Error, UnicodeError, IndexError) as error:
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


def read_frame(frame: "pd.DataFrame", search: HeaderSearch) -> Cells:
    database = connect()
    plain = frame.set_axis([f"c{at}" for at in range(frame.shape[1])], axis=1)
    texts = {name: "string" for name, kind in plain.dtypes.items() if kind.kind not in "fiumM"}
    database.register("stored", plain.astype(texts))
    return _loaded(database, [*map(str, frame.columns)], {}, search)


def _loaded(
    database: "DuckDBPyConnection", titles: list[str], units: dict[int, str], search: HeaderSearch
) -> Cells:
    """The view ``stored`` as cells. Its lines are its rows, counted from 1."""
    header = _header(titles, search)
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
    cells = Cells(database, header, np.arange(1, count + 1, dtype=np.int32), types, separator="")
    is_empty = cells.flags(" AND ".join(f"c{at} IS NULL" for at in types))
    # In a lone column it is a missing run time, which gets a note.
    return cells.without(is_empty) if len(types) > 1 else cells


def _header(titles: list[str], search: HeaderSearch) -> Header:
    titles = ["" if title.startswith("__index_level_") else title for title in titles]
    if header := search.find([TextRow(0, titles)]):
        return header
    own = [at for at, title in enumerate(titles) if title]
    if search.layouts[0].is_sample and len(own) == 1 and not search.named:
        return Header(search.layouts[0], 0, titles, {"runtime": own[0]})
    raise search.not_found([TextRow(0, titles)])
