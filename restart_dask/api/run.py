"""Running a batch."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast, get_args

from restart_dask.api.inputs import (
    Batches,
    Histories,
    Inputs,
    Location,
    Options,
    option,
    reading,
    where_from,
)
from restart_dask.formats.journal import Mark
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError
from restart_dask.model.units import DurationLike, parse_duration
from restart_dask.runner.client.session import PATIENCE, Session
from restart_dask.runner.plan import Plan
from restart_dask.runner.progress import Observer
from restart_dask.runner.result import Run
from restart_dask.runner.rules import GRACE
from restart_dask.runner.worker.logs import file_stem
from restart_dask.views.dashboard.batch import BatchPage

if TYPE_CHECKING:
    from dask.delayed import Delayed


def run(
    batch: Batches,
    *,
    state: Location | None = None,
    resume: bool = False,
    mark: Mapping[str, str] | None = None,
    abandon: bool = False,
    again: bool = False,
    now: bool = False,
    dry_run: bool = False,
    directory: Location | None = None,
    grace: DurationLike = GRACE,
    patience: DurationLike = PATIENCE,
    observer: Observer | None = None,
    **options: Unpack[Options],
) -> Run:
    """Run the batch on Dask with its restart policies, and journal every try under `state`.

    The options are those of the command, which `docs/run.md` explains. A job that fails raises
    nothing: see `Run.succeeded`. `observer` is given the records of `runner.progress`.
    """
    if state and (history := options.get("history")):
        kept = [each for each in _listed(history) if not _is_to_be(each, Path(state))]
        options["history"] = cast("Histories", kept)
    with reading(options) as inputs:
        night = inputs.night(batch, open_now=True)
        session = Session(
            state=Path(state) if state else _default_state(batch, night),
            where=where_from(options),
            date=night.date if options.get("date") else None,
            resume=resume,
            again=again,
            abandon=abandon,
            now=now,
            marks={job: _mark(text) for job, text in (mark or {}).items()},
            directory=os.fspath(directory) if directory else None,
            grace=option("grace", parse_duration, grace) or 0.0,
            patience=option("patience", parse_duration, patience) or 0.0,
            observer=BatchPage(observer),
        )
        return session.rehearse(night) if dry_run else session.run(night)


def to_delayed(
    batch: Batches, *, now: bool = False, grace: DurationLike = GRACE, **options: Unpack[Inputs]
) -> "Delayed":
    """The batch as one Dask graph, which computes to each job's status. It keeps no journal."""
    from restart_dask.runner.delayed import delayed_batch

    with reading(options) as inputs:
        night = inputs.night(batch, open_now=True)
        seconds = option("grace", parse_duration, grace) or 0.0
        return delayed_batch(Plan.of(night, now=now, grace=seconds))


def _mark(text: str) -> Mark:
    if (mark := text.strip().casefold()) not in get_args(Mark):
        raise InputError(f"--mark: a job is marked success, failed or rerun, not '{text}'")
    return cast("Mark", mark)


def _listed(given: object) -> Sequence[object]:
    return given if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def _is_to_be(history: object, state: Path) -> bool:
    """Whether this names the run's own journal on its first night, when there is none yet."""
    is_state = isinstance(history, str | os.PathLike) and Path(history).resolve() == state.resolve()
    return is_state and not any(state.glob("*"))


def _default_state(batch: Batches, night: BatchDay) -> Path:
    """A folder for each batch, so that one's jobs are never taken for another's."""
    first = _listed(batch)[0]
    is_file = isinstance(first, str | os.PathLike) and "://" not in str(first)
    name = night.batch.name or (Path(str(first)).stem if is_file else "batch")
    return Path(".restart-dask", file_stem(name))
