from dataclasses import replace
from pathlib import Path
from typing import Unpack

from restart_dask.api.inputs import Batches, Inputs, Location, reading
from restart_dask.formats import imported
from restart_dask.formats.account import in_full
from restart_dask.formats.imported import Imported
from restart_dask.model.batch import Batch


def import_batch(source: Batches, output: Location, **options: Unpack[Inputs]) -> Imported:
    """Write any readable source as a native batch file, with its history beside it."""
    with reading(options) as inputs:
        night = inputs.night(source)
        batch = _with_default(night.batch, night.default_runtime)
        files = [file for each in inputs.sources for file in each.files]
        history_file = imported.write(batch, night.history, Path(output), files)
    account = in_full([note for each in inputs.sources for note in each.notes], batch)
    remarks = (note for note in night.notes if note.kind in ("assumed", "skipped"))
    return Imported(
        batch=batch,
        history=night.history,
        date=night.date,
        file=Path(output),
        history_file=history_file,
        notes=tuple(dict.fromkeys((*account, *remarks))),
    )


def _with_default(batch: Batch, runtime: float | None) -> Batch:
    if runtime is None:
        return batch
    jobs = {
        name: job.model_copy(update={"runtime": runtime}) if job.runtime is None else job
        for name, job in batch.jobs.items()
    }
    return replace(batch, jobs=jobs)
