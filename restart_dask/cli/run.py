import sys
from pathlib import Path

from restart_dask.cli.options import DEFAULTS, SharedFlags, pairs

JOB_FAILED = 1


def command(
    batch: list[str],
    /,
    *,
    state: Path | None = None,
    resume: bool = False,
    mark: tuple[str, ...] = (),
    abandon: bool = False,
    again: bool = False,
    now: bool = False,
    dry_run: bool = False,
    directory: Path | None = None,
    grace: str = "1s",
    patience: str = "30s",
    quiet: bool = False,
    shared: SharedFlags = DEFAULTS,
) -> int:
    """Run the batch on Dask, with restart policies.

    Parameters
    ----------
    batch
        Files in any readable format. Later ones overlay earlier ones.
    state
        The folder of the journal and of each try's output. By default .restart-dask/NAME.
    resume
        Continue the journal's latest run.
    mark
        With --resume, settle a job: JOB=success, JOB=failed or JOB=rerun. Repeatable.
    abandon
        With --resume, start nothing more and close the run.
    again
        Run a date that has already run to its end.
    now
        Ignore start times.
    dry_run
        Show what would run.
    directory
        Where commands run. By default here, or with --scheduler in each worker's directory.
    grace
        The time from TERM to KILL.
    patience
        How long to wait for a worker when nothing can move without one.
    quiet
        Print no line for each try.
    """
    from restart_dask.api.run import run
    from restart_dask.cli.app import INTERRUPTED
    from restart_dask.cli.output import show
    from restart_dask.views.terminal.commentary import Commentary

    result = run(
        batch,
        state=state,
        resume=resume,
        mark=pairs("mark", mark, "load=success"),
        abandon=abandon,
        again=again,
        now=now,
        dry_run=dry_run,
        directory=directory,
        grace=grace,
        patience=patience,
        observer=(commentary := Commentary(sys.stderr, quiet=quiet)),
        **shared.options(),
    )
    commentary.close(result)
    show(result, shared.output)
    if result.interrupted and not result.succeeded:
        return INTERRUPTED
    return 0 if dry_run or result.succeeded else JOB_FAILED
