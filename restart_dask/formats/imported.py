"""A batch and its history, written as native files."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from restart_dask.formats import native
from restart_dask.formats.files import check_output, collector_paused, reporting
from restart_dask.formats.readers import NATIVE, head_of, reader_by_name
from restart_dask.model.batch import Batch
from restart_dask.model.errors import InputError
from restart_dask.model.history import History
from restart_dask.model.result import Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Imported(Result):
    """What `import` wrote. Its notes are the full account."""

    batch: Batch
    history: History
    date: dt.date
    """The night that a forecast of it would be for."""
    file: Path
    history_file: Path | None

    @property
    def unknown_runtimes(self) -> list[str]:
        """The jobs that neither the batch nor any past run gives a run time."""
        timed = {self.history.job_names[job] for job in set(self.history.job.tolist())}
        return [
            name
            for name, job in self.batch.jobs.items()
            if job.runtime is None and job.set_runtime is None and name not in timed
        ]

    def _answer(self) -> dict[str, Any]:
        return {
            "date": self.date.isoformat(),
            "file": str(self.file),
            "history": self.history_file and str(self.history_file),
            "jobs": len(self.batch.jobs),
            "tries": len(self.history),
            "unknown_runtimes": self.unknown_runtimes,
        }

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        columns = ["kind", "text", "file", "line", "jobs", "slas"]
        return pd.DataFrame([note.to_json() for note in self.notes], columns=columns)


def write(batch: Batch, history: History, file: Path, inputs: Sequence[str]) -> Path | None:
    """Write the batch so that it names its history, and return where that is."""
    if reader_by_name(file) not in (NATIVE, None):
        raise InputError("a batch file is YAML or JSON: end its name in .yaml or .json", file=file)
    check_output(file, inputs)
    overlay, history_file = batch.to_overlay(), None
    if len(history):
        from restart_dask.formats import history_table

        if file.exists() and not file.is_file():
            raise InputError("the history is written beside the batch, so name a file", file=file)
        history_file = file.with_name(f"{file.stem}.history.csv")
        check_output(history_file, inputs)
        if history_file.exists() and not _is_from_import(history_file, file):
            cause = "`import` did not write this history, or it has changed since"
            raise InputError(f"{cause}: move it, or choose another -o", file=history_file)
        history_table.write(history_file, history)
        overlay = overlay.model_copy(update={"history": (history_file.name,)})
    with collector_paused():
        native.write(overlay, file)
    return history_file


def _is_from_import(history: Path, batch: Path) -> bool:
    """Whether it has our header, and is no newer than a batch file that names it."""
    from restart_dask.formats import history_table

    with reporting(history):
        return (
            batch.is_file()
            and history.stat().st_mtime <= batch.stat().st_mtime
            and history.name in head_of(batch).text
            and history_table.is_our_header(head_of(history).text.partition("\n")[0])
        )
