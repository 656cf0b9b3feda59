"""Seeing and operating a run from another terminal."""

import datetime as dt
from dataclasses import field, replace
from pathlib import Path
from typing import get_args

from restart_dask.model.clock import parse_date
from restart_dask.model.errors import InputError
from restart_dask.model.options import Parsed, option_group, takes
from restart_dask.runner.control import RunStatus, ask, read_status
from restart_dask.runner.folders import only_state
from restart_dask.runner.journal import JobAction


@option_group
class StateOptions:
    """The run.

    Parameters
    ----------
    state
        The run's folder. By default the only one of the default folders that has a live run, or
        else the only one.
    """

    state: str | Path | None = None

    @property
    def folder(self) -> Path:
        return Path(self.state) if self.state else only_state()


@option_group
class StatusOptions(StateOptions):
    """The run.

    Parameters
    ----------
    date
        The batch day, as YYYY-MM-DD. By default that of the latest run.
    """

    date: Parsed[dt.date | str | None, dt.date | None] = Parsed(parse_date)


@option_group
class JobOptions(StateOptions):
    """The run.

    Parameters
    ----------
    action
        What to do.
    name
        The job, or one of its instances, such as load#2.
    """

    action: JobAction = field(kw_only=False)
    name: str = field(kw_only=False)


@takes(StatusOptions)
def status(options: StatusOptions) -> RunStatus:
    """Show each job of a live or ended run, why it waits, and why it failed.

    Returns
    -------
    RunStatus
    """
    return read_status(options.folder, options.date)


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
    request = ask(folder := options.folder, options.name, options.action)
    return replace(read_status(folder), answered=request)
