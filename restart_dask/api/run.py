"""Running a batch."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from restart_dask.api.inputs import BatchOptions, Histories, Location, reading
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError
from restart_dask.model.options import (
    PYTHON_ONLY,
    NamedValues,
    OptionalSeconds,
    Parsed,
    Seconds,
    named_values,
    narrowed,
    option_group,
    takes,
)
from restart_dask.model.units import parse_duration
from restart_dask.parallel.where import ClusterOptions
from restart_dask.restarting.question import FreshTriesOptions
from restart_dask.runner.client.recovery import default_date
from restart_dask.runner.client.session import PATIENCE, RunSession
from restart_dask.runner.folders import default_state
from restart_dask.runner.journal import MarkKind
from restart_dask.runner.plan import RunPlan
from restart_dask.runner.progress import Observer
from restart_dask.runner.refusals import check_jobs
from restart_dask.runner.result import Run
from restart_dask.runner.rules import GRACE
from restart_dask.views.dashboard.batch import BatchPage
from restart_dask.watching.channels import AlertOptions
from restart_dask.watching.of_a_run import RunAlerts

if TYPE_CHECKING:
    from dask.delayed import Delayed


@option_group
class StartOptions(BatchOptions, FreshTriesOptions):
    """Running.

    Parameters
    ----------
    now
        Ignore start times.
    grace
        The time from TERM to KILL.
    """

    now: bool = False
    grace: Seconds = Parsed(parse_duration, GRACE)


@option_group
class RunOptions(StartOptions, AlertOptions, ClusterOptions):
    """Running.

    Parameters
    ----------
    state
        The folder of the journal and of each try's output. By default the batch's own,
        under ~/.local/state/restart-dask/runs.
    resume
        Continue the journal's latest run.
    mark
        With --resume, settle a job: JOB=success, JOB=failed or JOB=rerun. Repeatable.
    abandon
        With --resume, start nothing more and close the run.
    again
        Run a date that has already run to its end.
    dry_run
        Show what would run.
    directory
        Where commands run. By default here, or with --scheduler in each worker's directory.
    patience
        How long to wait for a worker when nothing can move without one.
    keep_logs
        Delete the output of runs that finished longer ago than this, such as 30d.
    observer
        Called with each record of `restart_dask.runner.progress`. It must return at once.
    """

    state: Location | None = None
    resume: bool = False
    mark: NamedValues = named_values("load=success")
    abandon: bool = False
    again: bool = False
    dry_run: bool = False
    directory: Location | None = None
    patience: Seconds = Parsed(parse_duration, PATIENCE)
    keep_logs: OptionalSeconds = Parsed(parse_duration)
    observer: Annotated[Observer | None, PYTHON_ONLY] = None


@takes(RunOptions)
def run(options: RunOptions) -> Run:
    """Run the batch on Dask, with restart policies.

    Returns
    -------
    Run
        How each job ended. A job that fails raises nothing: see `Run.succeeded`.
    """
    if (state := options.state) and options.history:
        kept = [each for each in _listed(options.history) if not _is_to_be(each, Path(state))]
        options = replace(options, history=cast("Histories", kept))
    with reading(options) as inputs:
        day = inputs.batch_day(options.batch, open_now=True)
        if not (options.date or options.again or options.resume):
            day = replace(day, date=default_date(day))
        page = BatchPage(options.observer, inputs.files)
        options = replace(
            options,
            state=Path(state) if state else _default_state(options, day),
            mark={job: _mark(text) for job, text in options.mark.items()},
            observer=RunAlerts(page, options.channels(), options.confidence),
        )
        session = narrowed(options, RunSession)
        return inputs.attached_to(session.dry_run(day) if options.dry_run else session.run(day))


@takes(StartOptions)
def to_delayed(options: StartOptions) -> "Delayed":
    """The batch as one Dask graph. It keeps no journal.

    Returns
    -------
    Delayed
        It computes to each job's status.
    """
    from restart_dask.runner.delayed import delayed_batch

    with reading(options) as inputs:
        day = inputs.batch_day(options.batch, open_now=True)
        day = replace(day, date=options.date or default_date(day))
        check_jobs(day.scheduled.jobs)
        plan = RunPlan.of(day, now=options.now, grace=options.grace)
        return delayed_batch(plan, day.scheduled.jobs)


def _mark(text: str) -> MarkKind:
    if (mark := text.strip().casefold()) not in ("success", "failed", "rerun"):
        raise InputError(f"--mark: a job is marked success, failed or rerun, not '{text}'")
    return cast("MarkKind", mark)


def _listed(given: object) -> Sequence[object]:
    return given if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def _is_to_be(history: object, state: Path) -> bool:
    """Whether this names the run's own journal on its first night, when there is none yet."""
    is_state = isinstance(history, str | os.PathLike) and Path(history).resolve() == state.resolve()
    return is_state and not any(state.glob("*"))


def _default_state(options: RunOptions, day: BatchDay) -> Path:
    first = _listed(options.batch)[0]
    source = os.fspath(first) if isinstance(first, str | os.PathLike) else None
    return default_state(day.batch, source, links=not options.dry_run)
