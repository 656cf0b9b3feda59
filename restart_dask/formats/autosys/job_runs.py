"""A table of past runs that may be a copy of `ujo_job_runs`, with AutoSys's own words."""

from dataclasses import replace

from restart_dask.formats import history_table
from restart_dask.formats.source import ReadContext, Source
from restart_dask.formats.tables.table import SourceTable, read_table

_USUAL = history_table.LAYOUT.columns
LAYOUT = replace(
    history_table.LAYOUT,
    columns={
        **_USUAL,
        "start": (*_USUAL["start"], "startime"),
        "host": (*_USUAL["host"], "run machine"),
        "run_num": (),
    },
)

_STATUSES = dict.fromkeys(map(str, range(20)), "skipped") | {
    "4": "success",
    "5": "failed",
    "6": "killed",
}


def read(path: str, context: ReadContext) -> Source:
    return from_table(read_table(path, context, LAYOUT))


def from_table(table: SourceTable) -> Source:
    """Only beside `run_num` and `ntry` is a numbered status known to be one of AutoSys."""
    if "run_num" in table and "try" in table and table.header("status").casefold() == "status":
        table = replace(
            table, context=replace(table.context, statuses=_STATUSES | table.context.statuses)
        )
    return history_table.from_table(table)
