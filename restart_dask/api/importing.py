"""The `import` command."""

from dataclasses import field, replace
from pathlib import Path
from typing import Annotated

from restart_dask.api.inputs import Batches, InputOptions, Location, reading
from restart_dask.formats import imported
from restart_dask.formats.import_log import with_slas
from restart_dask.formats.imported import Imported
from restart_dask.model.batch import Batch
from restart_dask.model.options import Flag, option_group, takes


@option_group
class ImportOptions(InputOptions):
    """What to import.

    Parameters
    ----------
    source
        Files, folders or the URL of a database. Later ones overlay earlier ones.
    output
        The batch file to write, in YAML or JSON. Its history goes beside it.
    """

    source: Batches = field(kw_only=False)
    output: Annotated[Location, Flag("--output -o")] = field(kw_only=False)


@takes(ImportOptions)
def import_batch(options: ImportOptions) -> Imported:
    """Write any readable source as a native batch file.

    Returns
    -------
    Imported
        What was written, and what became of each construct of the source.
    """
    output = Path(options.output)
    with reading(options) as inputs:
        day = inputs.batch_day(options.source)
        batch = _with_default(day.batch, day.default_runtime)
        files = [file for each in inputs.sources for file in each.files]
        history_file = imported.write(batch, day.history, output, files)
    account = with_slas([note for each in inputs.sources for note in each.notes], batch)
    remarks = (note for note in day.notes if note.kind in ("assumed", "skipped"))
    return Imported(
        batch=batch,
        history=day.history,
        date=day.date,
        file=output,
        history_file=history_file,
        inputs=inputs.files,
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
