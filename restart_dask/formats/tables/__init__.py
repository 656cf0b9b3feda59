"""The one reader of tables: samples, history and lists of jobs, as people really save them."""

from restart_dask.formats.tables.cells import Coded
from restart_dask.formats.tables.headers import JOB, RUNTIME, STATUS, Layout
from restart_dask.formats.tables.statuses import NOT_RUN, UNSTATED
from restart_dask.formats.tables.table import Table, frame_table, read_table
from restart_dask.formats.tables.times import localise

SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq"})

__all__ = [
    "JOB",
    "NOT_RUN",
    "RUNTIME",
    "STATUS",
    "SUFFIXES",
    "UNSTATED",
    "Coded",
    "Layout",
    "Table",
    "frame_table",
    "localise",
    "read_table",
]
