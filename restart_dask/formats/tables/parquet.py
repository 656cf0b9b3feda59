"""Tables with typed columns: Parquet files and data frames."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from restart_dask.formats.tables.cells import Cells, connect, trimmed
from restart_dask.formats.tables.headers import Header, Layout, Row, find_header, no_header
from restart_dask.model.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

SIGNATURE = b"PAR1"
MOST_ROWS = 50_000_000


def read_parquet(content: bytes, layouts: Sequence[Layout], named: Mapping[str, str]) -> Cells:
    """Through Arrow, which alone knows that a column of integers holds durations."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        if file.metadata.num_rows > MOST_ROWS:
            raise InputError(f"the table has more than the limit of {MOST_ROWS:,} rows")
        header = _header(file.schema_arrow.names, layouts, named)
        stored = file.read([header.titles[at] for at in header.positions.values()])
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"this is not a readable Parquet file: {error}") from None
    return _as_text(stored, header)


def read_frame(frame: "pd.DataFrame", layouts: Sequence[Layout], named: Mapping[str, str]) -> Cells:
    import pyarrow as pa

    header = _header([*map(str, frame.columns)], layouts, named)
    try:
        columns = {
            name: pa.array(np.asarray(frame[frame.columns[at]]), from_pandas=True)
            for name, at in header.positions.items()
        }
    except pa.ArrowException as error:
        raise InputError(f"each column must hold values of one type: {error}") from None
    return _as_text(pa.table(columns), header)


def _as_text(stored: "pa.Table", header: Header) -> Cells:
    import pyarrow as pa

    spelt = dict.fromkeys(range(len(header.titles)), "NULL::VARCHAR")
    for at, field in zip(header.positions.values(), stored.schema, strict=True):
        is_duration = pa.types.is_duration(field.type)
        spelt[at] = f"printf('%.6fs', epoch(c{at}))" if is_duration else trimmed(f"c{at}::VARCHAR")
    database = connect()
    database.register(
        "stored", stored.rename_columns([f"c{at}" for at in header.positions.values()])
    )
    columns = ", ".join(f"{sql} AS c{at}" for at, sql in spelt.items())
    database.execute(f"CREATE TABLE cells AS SELECT {columns} FROM stored")
    database.unregister("stored")
    return Cells(database, header, np.arange(1, len(stored) + 1))


def _header(titles: list[str], layouts: Sequence[Layout], named: Mapping[str, str]) -> Header:
    if header := find_header([Row(0, titles)], layouts, named):
        return header._replace(titles=titles)
    own = [at for at, title in enumerate(titles) if not title.startswith("__index_level_")]
    for layout in layouts:
        if layout.lone and len(own) == 1 and not named:
            return Header(layout, 0, titles, {layout.lone: own[0]})
    raise no_header([Row(0, titles)], layouts)
