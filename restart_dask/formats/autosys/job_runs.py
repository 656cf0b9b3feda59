"""A table of past runs that may be a copy of `ujo_job_runs`, with AutoSys's own words."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from restart_dask.formats import history_table
from restart_dask.formats.source import Known, Source
from restart_dask.formats.tables import Table, read_table
from restart_dask.model.history import Status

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

_FINISHED = {"4": Status.SUCCESS, "5": Status.FAILED, "6": Status.KILLED}


class _JobRuns(Table):
    def statuses(self, name: str) -> NDArray[np.int8]:
        return np.array([_FINISHED[code] for code in self.strings(name)], np.int8)


def read(path: str, known: Known) -> Source:
    return from_table(read_table(path, known, LAYOUT))


def from_table(table: Table) -> Source:
    """Only beside `run_num` and `ntry` is a numbered status known to be one of AutoSys."""
    is_numbered = (
        "run_num" in table
        and "try" in table
        and table.header("status").casefold() == "status"
        and any(map(str.isdecimal, table.texts("status").values))
    )
    if not is_numbered:
        return history_table.from_table(table)
    unfinished = ~np.isin(table.strings("status"), list(_FINISHED))
    notes = (*table.notes, *table.note("skipped", unfinished, "with no finished run"))
    return history_table.from_table(
        _JobRuns(table.file, table.known, table.cells.without(unfinished), notes)
    )
