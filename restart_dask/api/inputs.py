"""From what a caller gives, files or objects, to the `BatchDay` that is asked about."""

import datetime as dt
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict, TypeVar, Unpack, cast

from restart_dask.formats.account import accounted
from restart_dask.formats.files import collector_paused
from restart_dask.formats.places import add_place
from restart_dask.formats.source import DateOrder, Known, Source
from restart_dask.formats.sources import read_scenario, read_sources
from restart_dask.history.clean import clean
from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.clock import parse_date
from restart_dask.model.errors import InputError
from restart_dask.model.history import History
from restart_dask.model.idle import idle_parts
from restart_dask.model.notes import Note
from restart_dask.model.overlay import Overlay
from restart_dask.model.units import DurationLike, parse_duration
from restart_dask.parallel.where import Where

Location = str | os.PathLike[str]
BatchLike = Location | Batch | Overlay | Mapping[str, Any]
Batches = BatchLike | Sequence[BatchLike]
Histories = Location | History | Sequence[Location | History]

_Given = TypeVar("_Given")
_Parsed = TypeVar("_Parsed")

_YEARS = range(1970, 3000)
_DAYS_TO_SEEK = 8 * 366
"""A calendar that holds any date holds one this soon, 29 February included."""


class TableOptions(TypedDict, total=False):
    """How to read a table whose header, numbers or dates need explaining."""

    columns: Mapping[str, str] | None
    unit: str | None
    date_order: DateOrder | None
    decimal: Literal[".", ","] | None
    sheet: str | None


class Inputs(TableOptions, total=False):
    """What may be said of a batch besides its files, named as on the command line."""

    history: Histories | None
    date: dt.date | str | None
    default_runtime: DurationLike | None
    timezone: str | None
    opens: str | None
    strict: bool


class Options(Inputs, Where, total=False):
    """The options that every verb on a batch takes."""


def option(name: str, parse: Callable[[_Given], _Parsed], given: _Given | None) -> _Parsed | None:
    """Parse an option, if it was given, so that an error names it."""
    try:
        return None if given is None else parse(given)
    except InputError as error:
        raise InputError(f"--{name}: {error.cause}") from None


def known_from(options: Mapping[str, Any]) -> Known:
    return Known(**{key: options[key] for key in Known.__annotations__ if options.get(key)})


def where_from(options: Mapping[str, Any]) -> Where:
    return cast("Where", {key: options[key] for key in Where.__annotations__ if key in options})


@dataclass
class Reading:
    """The inputs of one call. Errors raised within `reading` get their file and line."""

    options: Inputs
    sources: list[Source] = field(default_factory=list)

    def night(
        self,
        batch: Batches,
        *,
        as_of: str | None = None,
        replay: bool = False,
        open_now: bool = False,
        needs_jobs: bool = True,
    ) -> BatchDay:
        """With `open_now` or `as_of`, the default date is the batch day that is open now."""
        histories = as_sources(self.options.get("history"))
        sources = read_sources(
            as_sources(batch), histories, known_from(self.options), needs_jobs=needs_jobs
        )
        self.sources += sources
        layers = (*(source.overlay for source in sources), self._clock())
        with collector_paused():
            whole = Batch().overlaid(*layers)
        history, remarks = clean(History.joined([source.history for source in sources]), whole)
        date = option("date", _batch_date, self.options.get("date"))
        night = BatchDay(
            whole,
            date or _default_date(whole, history, open_now=open_now or as_of is not None),
            history,
            option("default-runtime", parse_duration, self.options.get("default_runtime")),
            replay=replay,
            layers=layers,
            notes=(*self._account(sources, whole), *idle_parts(whole), *remarks),
        )
        return replace(night, as_of=option("as-of", night.day.seconds, as_of))

    def scenario(self, night: BatchDay, scenario: Batches | None) -> BatchDay:
        """The night under what was given as ``--with``."""
        if not (given := as_sources(scenario)):
            return night
        sources = read_scenario(given, self.sources, known_from(self.options))
        self.sources += sources
        changed = night.with_scenario(*(source.overlay for source in sources))
        notes = *night.notes, *self._account(sources, changed.batch), *idle_parts(changed.batch)
        return replace(changed, notes=tuple(dict.fromkeys(notes)))

    def _account(self, sources: Sequence[Source], batch: Batch) -> tuple[Note, ...]:
        notes = [note for source in sources for note in source.notes]
        return accounted(notes, batch, strict=self.options.get("strict", False))

    def _clock(self) -> Overlay:
        overlay = Overlay()
        for key in ("timezone", "opens"):
            if (given := self.options.get(key)) is not None:
                overlay = overlay.merged(option(key, Overlay.from_dict, {key: given}) or overlay)
        return overlay


@contextmanager
def reading(options: Inputs) -> Iterator[Reading]:
    for key in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{key}'")
    inputs = Reading(options)
    try:
        yield inputs
    except InputError as error:
        add_place(error, inputs.sources)
        raise


def load(batch: Batches, **options: Unpack[Inputs]) -> Batch:
    """Read a batch from one or more files in any readable format; later ones overlay earlier."""
    with reading(options) as inputs:
        return inputs.night(batch).batch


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


def _batch_date(given: dt.date | str) -> dt.date:
    date = parse_date(given)
    if date.year not in _YEARS:
        raise InputError(f"the year must be from {_YEARS[0]} to {_YEARS[-1]}, but is {date.year}")
    return date


def _default_date(batch: Batch, history: History, *, open_now: bool) -> dt.date:
    now = dt.datetime.now(batch.clock.zone)
    if open_now:
        return batch.clock.day_at(now).date
    if not len(history):
        return now.date()
    last = parse_date(str(history.date.max()))
    later = (last + dt.timedelta(days) for days in range(1, _DAYS_TO_SEEK))
    return next(filter(batch.runs_on, later), last + dt.timedelta(1))
