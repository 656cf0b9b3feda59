"""From what a caller gives, files or objects, to the `BatchDay` that is asked about."""

import datetime as dt
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from restart_dask.api.warm_up import warming_up
from restart_dask.formats.files import collector_paused
from restart_dask.formats.import_log import summarised
from restart_dask.formats.locations import without_passwords
from restart_dask.formats.places import add_place
from restart_dask.formats.source import ReadContext, Source, TableOptions
from restart_dask.formats.sources import read_scenario, read_sources
from restart_dask.history.clean import clean
from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.clock import parse_date
from restart_dask.model.errors import InputError
from restart_dask.model.history import History
from restart_dask.model.idle import idle_parts
from restart_dask.model.notes import Note
from restart_dask.model.options import (
    OptionalSeconds,
    Parsed,
    narrowed,
    option_group,
    parsed,
    takes,
)
from restart_dask.model.overlay import Overlay
from restart_dask.model.result import Result
from restart_dask.model.units import parse_duration
from restart_dask.parallel.executor import ExecutorOptions
from restart_dask.restarting.question import FreshTriesOptions

Location = str | os.PathLike[str]
BatchLike = Location | Batch | Overlay | Mapping[str, Any]
Batches = BatchLike | Sequence[BatchLike]
Histories = Location | History | Sequence[Location | History]

_R = TypeVar("_R", bound=Result)

_YEARS = range(1970, 3000)
_DAYS_TO_SEEK = 8 * 366
"""A calendar that holds any date holds one this soon, 29 February included."""


def _batch_date(given: dt.date | str) -> dt.date:
    date = parse_date(given)
    if date.year not in _YEARS:
        raise InputError(f"the year must be from {_YEARS[0]} to {_YEARS[-1]}, but is {date.year}")
    return date


@option_group
class InputOptions(TableOptions):
    """The batch.

    Parameters
    ----------
    history
        Past runs: a table, a journal or a scheduler's report. Repeatable.
    date
        The batch day, as YYYY-MM-DD. By default the first one after the history, or today.
    default_runtime
        The run time of jobs for which none is known.
    timezone
        The batch's time zone, such as Europe/London.
    opens
        When the batch day begins, such as 18:00.
    strict
        Refuse an export that holds anything approximated or unsupported.
    """

    history: Histories | None = None
    date: Parsed[dt.date | str | None, dt.date | None] = Parsed(_batch_date)
    default_runtime: OptionalSeconds = Parsed(parse_duration)
    timezone: str | None = None
    opens: str | None = None
    strict: bool = False

    def read_context(self) -> ReadContext:
        """What the options tell a reader."""
        return ReadContext(
            timezone=self.timezone, opens=self.opens, **vars(narrowed(self, TableOptions))
        )


@option_group
class BatchOptions(InputOptions):
    """The batch.

    Parameters
    ----------
    batch
        Files in any readable format. Later ones overlay earlier ones.
    """

    batch: Batches = field(kw_only=False)


@option_group
class TonightOptions(FreshTriesOptions):
    """The night.

    Parameters
    ----------
    as_of
        Start from what had happened by this time of the night, or by `now`.
    replay
        Use the run times and lags that were recorded on the date itself.
    """

    as_of: str | None = None
    replay: bool = False


@dataclass
class Reading:
    """The inputs of one call. Errors raised within `reading` get their file and line."""

    options: InputOptions
    sources: list[Source] = field(default_factory=list)
    batch_name: str | None = None

    def batch_day(
        self,
        batch: Batches,
        *,
        as_of: str | None = None,
        replay: bool = False,
        open_now: bool = False,
        needs_jobs: bool = True,
    ) -> BatchDay:
        """With `open_now` or `as_of`, the default date is the batch day that is open now."""
        histories = as_sources(self.options.history)
        will_fit = histories and isinstance(self.options, ExecutorOptions)
        with warming_up() if will_fit else nullcontext():
            sources = read_sources(
                as_sources(batch), histories, self.options.read_context(), needs_jobs=needs_jobs
            )
        # One try shows that a source has history. All of them would double the memory in use.
        self.sources += [replace(it, history=it.history.head(1)) for it in sources]
        layers = (*(source.overlay for source in sources), self._clock())
        with collector_paused():
            whole = Batch().overlaid(*layers)
            if isinstance(self.options, FreshTriesOptions) and self.options.fresh_tries:
                vouched = {name: {"fresh_tries": True} for name in whole.jobs}
                whole = whole.overlaid({"jobs": vouched})
        self.batch_name = whole.name
        history, remarks = clean(History.joined([source.history for source in sources]), whole)
        day = BatchDay(
            whole,
            self.options.date
            or _default_date(whole, history, open_now=open_now or as_of is not None),
            history,
            self.options.default_runtime,
            replay=replay,
            layers=layers,
            notes=(*self._account(sources, whole), *idle_parts(whole), *remarks),
        )
        if as_of is not None and as_of.strip().casefold() == "now":
            day = replace(day, as_of=day.clock.seconds_at(dt.datetime.now(dt.UTC)))
        else:
            day = replace(day, as_of=parsed("as_of", day.clock.seconds, as_of))
        return self.as_operated(day)

    def as_operated(self, day: BatchDay) -> BatchDay:
        """The night with the holds, releases and skips that operators had made by its `as_of`."""
        if day.as_of is None:
            return day
        now = day.clock.opening + day.as_of
        changes: dict[str, dict[str, Any]] = {}
        for it in (each for source in self.sources for each in source.interventions):
            if it.date == day.date and it.time <= now and it.job in day.batch.jobs:
                changes.setdefault(it.job, {}).update(it.keys)
        return day.with_scenario(Overlay.from_dict({"jobs": changes})) if changes else day

    def scenario(self, day: BatchDay, scenario: Batches | None) -> BatchDay:
        """The night under what was given as ``--with``."""
        if not (given := as_sources(scenario)):
            return day
        sources = read_scenario(given, self.sources, self.options.read_context())
        self.sources += sources
        changed = day.with_scenario(*(source.overlay for source in sources))
        notes = *day.notes, *self._account(sources, changed.batch), *idle_parts(changed.batch)
        return replace(changed, notes=tuple(dict.fromkeys(notes)))

    @property
    def files(self) -> tuple[str, ...]:
        """All that has been read so far, as messages may show it."""
        read = [file for source in self.sources for file in source.files]
        return tuple(dict.fromkeys(without_passwords(file, [file]) for file in read))

    def attached_to(self, result: _R) -> _R:
        """The result, knowing its inputs: its report names them, and never replaces one."""
        return replace(result, inputs=self.files, batch_name=self.batch_name)

    def _account(self, sources: Sequence[Source], batch: Batch) -> tuple[Note, ...]:
        notes = [note for source in sources for note in source.notes]
        return summarised(notes, batch, strict=self.options.strict)

    def _clock(self) -> Overlay:
        overlay = Overlay()
        for key in ("timezone", "opens"):
            if (given := getattr(self.options, key)) is not None:
                overlay = overlay.merged(parsed(key, Overlay.from_dict, {key: given}) or overlay)
        return overlay


@contextmanager
def reading(options: InputOptions) -> Iterator[Reading]:
    inputs = Reading(options)
    try:
        yield inputs
    except InputError as error:
        add_place(error, inputs.sources)
        raise


@takes(BatchOptions)
def load(options: BatchOptions) -> Batch:
    """Read a batch from one or more files.

    Returns
    -------
    Batch
        The files merged and checked.
    """
    with reading(options) as inputs:
        return inputs.batch_day(options.batch).batch


def as_sources(given: Batches | Histories | None) -> list[str | Source]:
    """Objects as if they had been read, and the locations that remain to be."""
    if isinstance(given, Sequence) and not isinstance(given, str):
        return [_as_source(each) for each in given]
    return [] if given is None else [_as_source(given)]


def _as_source(given: BatchLike | History) -> str | Source:
    match given:
        case History():
            return Source(history=given)
        case Batch():
            return Source(given.to_overlay())
        case Overlay():
            return Source(given)
        case Mapping():
            with collector_paused():
                return Source(Overlay.from_dict(given))
    return os.fspath(given)


def _default_date(batch: Batch, history: History, *, open_now: bool) -> dt.date:
    now = dt.datetime.now(batch.clock.zone)
    if open_now:
        return batch.clock.day_at(now).date
    if not len(history):
        return now.date()
    last = parse_date(str(history.date.max()))
    later = (last + dt.timedelta(days) for days in range(1, _DAYS_TO_SEEK))
    return next(filter(batch.runs_on, later), last + dt.timedelta(1))
