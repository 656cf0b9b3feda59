"""Seeing and operating a run from another terminal."""

import datetime as dt
from dataclasses import field, replace
from pathlib import Path
from typing import Annotated, get_args

from restart_dask.model.clock import parse_date
from restart_dask.model.errors import InputError
from restart_dask.model.options import Flag, Parsed, option_group, takes
from restart_dask.runner.control import RunStatus, ask, read_status
from restart_dask.runner.folders import only_state
from restart_dask.runner.journal import JobAction


@option_group
class StatusOptions:
    """The run.

    Parameters
    ----------
    state
        The run's folder. By default the only default folder that has a live run, or any run.
    date
        The batch day, as YYYY-MM-DD. By default that of the latest run.
    """

    state: str | Path | None = None
    date: Parsed[dt.date | str | None, dt.date | None] = Parsed(parse_date)


@option_group
class JobOptions:
    """The run.

    Parameters
    ----------
    action
        What to do.
    name
        The job, or one of its instances, such as load#2.
    state
        The run's folder, which `run` and `status` print.
    """

    action: JobAction = field(kw_only=False)
    name: str = field(kw_only=False)
    state: Annotated[str | Path, Flag("--state")]


@takes(StatusOptions)
def status(options: StatusOptions) -> RunStatus:
    """Show each job of a live or ended run, why it waits, and why it failed.

    Returns
    -------
    RunStatus
    """
    return read_status(Path(options.state) if options.state else only_state(), options.date)


@takes(JobOptions)
def job(options: JobOptions) -> RunStatus:
    """Hold, release, start, skip, kill or rerun one job of a live run.

    Returns
    -------
    RunStatus
        The run, once it has journalled the action. A refusal raises `InputError`.
    """
    if options.action not in get_args(JobAction):
        raise InputError(
            f"expected one of {', '.join(get_args(JobAction))}, not '{options.action}'"
        )
    request = ask(folder := Path(options.state), options.name, options.action)
    return replace(read_status(folder), answered=request)
