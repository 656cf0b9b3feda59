"""The `watch` command."""

import datetime as dt
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from restart_dask.api.inputs import BatchOptions, Location, reading
from restart_dask.formats.readers import JOURNAL, NATIVE
from restart_dask.formats.source import Source
from restart_dask.history.clean import clean
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError
from restart_dask.model.history import History
from restart_dask.model.options import (
    PYTHON_ONLY,
    OptionalSeconds,
    Parsed,
    Seconds,
    option_group,
    parsed,
    takes,
)
from restart_dask.model.units import parse_duration
from restart_dask.runner.control import read_status
from restart_dask.watching.alert import Alert
from restart_dask.watching.channels import AlertOptions
from restart_dask.watching.outbox import Outbox
from restart_dask.watching.watcher import Snapshot, Watcher

STALE_LOOKS = 10
"""Looks without a renewed file, by default. An export every five minutes must not be stale."""


@option_group
class WatchOptions(AlertOptions, BatchOptions):
    """Watching.

    Parameters
    ----------
    every
        The time between looks.
    once
        Look once and exit, as from cron.
    as_of
        Begin at this time of the night instead of now.
    state
        A folder in which to remember alerts, so that a restart neither repeats nor loses one.
    refresh
        Run this shell command before each look, to renew the files.
    stale_after
        Raise an alert if the files are not renewed for this long. By default ten looks.
    port
        The port on 127.0.0.1 of the live page and of /metrics. By default a free one.
    observer
        Called with each alert.
    announce
        Called with the address of the live page.
    """

    every: Seconds = Parsed(parse_duration, "1m")
    once: bool = False
    as_of: str | None = None
    state: Location | None = None
    refresh: str | None = None
    stale_after: OptionalSeconds = Parsed(parse_duration)
    port: int | None = None
    observer: Annotated[Callable[[Alert], None] | None, PYTHON_ONLY] = None
    announce: Annotated[Callable[[str], None] | None, PYTHON_ONLY] = None

    def __post_init__(self) -> None:
        if self.every <= 0:
            raise InputError("--every: must be above 0")
        if self.once and self.port is not None:
            raise InputError("--once serves no page, so it takes no --port")


@takes(WatchOptions)
def watch(options: WatchOptions) -> list[Alert]:
    """Follow each night as it runs, and raise an alert while there is time to act.

    Returns
    -------
    list of Alert
        With `once`, those that the look raised. Otherwise it runs until it is interrupted.
    """
    channels = ({"output": options.observer} if options.observer else {}) | options.channels()
    outbox = Outbox(channels, Path(options.state) if options.state else None)
    watcher = Watcher(
        reader := _Rereader(options),
        outbox,
        confidence=options.confidence,
        every=options.every,
        stale_after=options.stale_after or STALE_LOOKS * options.every,
        refresh=options.refresh,
    )
    if options.once:
        alerts = watcher.look()
        if not outbox.flush() and not options.state:
            raise InputError(
                "an alert was not delivered; with --state the next look would retry it"
            )
        return alerts
    from restart_dask.watching.server import serving

    with serving(watcher, options.port or 0, lambda: reader.files) as address:
        if options.announce:
            options.announce(address)
        while True:
            due = time.monotonic() + options.every
            watcher.look()
            time.sleep(max(due - time.monotonic(), 0))


class _Rereader:
    """Reads all files at each look, but of a live database only the open nights."""

    def __init__(self, options: WatchOptions) -> None:
        self._options = options
        self.files: tuple[str, ...] = ()
        self._whole: tuple[list[dt.date], BatchDay, list[Source]] | None = None

    def __call__(self, dates: list[dt.date]) -> Snapshot:
        if self._whole and self._whole[0] == dates:
            _, day, sources = self._whole
            tries = [it.reread(date) for it in sources if it.reread for date in dates]
            tonight, _ = clean(History.joined(tries), day.batch)
            return Snapshot(replace(day, history=tonight))
        as_of = None if str(self._options.as_of).casefold() == "now" else self._options.as_of
        with reading(self._options) as inputs:
            day = inputs.batch_day(self._options.batch, open_now=True)
        self.files = inputs.files
        day = replace(day, as_of=parsed("as_of", day.clock.seconds, as_of))
        past = [source for source in inputs.sources if len(source.history) or source.reread]
        if past and all(source.reread for source in past):
            self._whole = dates, day, past
        if any(source.reread for source in past):
            return Snapshot(day)
        if journals := [Path(it.files[0]) for it in inputs.sources if it.reader == JOURNAL.name]:
            fault = next(filter(None, map(_why_stopped, journals)), None)
            return Snapshot(day, fault=fault, as_operated=inputs.as_operated)
        # Tonight's table may have no row yet.
        files = [file for it in inputs.sources if it.reader != NATIVE.name for file in it.files]
        if not (files or past):
            return Snapshot(day, fault="Nothing shows tonight's runs: pass --history.")
        return Snapshot(day, max((Path(file).stat().st_mtime for file in files), default=None))


def _why_stopped(journal: Path) -> str | None:
    try:
        status = read_status(journal if journal.is_dir() else journal.parent)
    except InputError:  # Only `exec` has written to it.
        return None
    if status.is_finished or not (status.run == "died" or status.stopped):
        return None
    how = f"has stopped: {status.stopped}" if status.stopped else "has died"
    return f"The run of {status.day.date} {how}. No job starts until `run --resume`."
