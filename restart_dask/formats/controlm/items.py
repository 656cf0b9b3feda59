"""Folders and jobs as either format gives them, before their events are matched."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from restart_dask.formats.controlm.when import When
from restart_dask.formats.estate.conditions import Operator, accepts_exit_zero
from restart_dask.formats.estate.entry import Due, Entry
from restart_dask.formats.estate.times import DAY, HOUR, zone_named
from restart_dask.formats.source import Place
from restart_dask.model.calendars import Calendar
from restart_dask.model.errors import InputError

Outcome = Literal["normal", "failure", "output"]
"""What sets an action off. Whether a job's `output` matches a pattern cannot be known."""

_DATES: dict[str, int | str] = {
    **dict.fromkeys(("", "odat", "orderdate", "rundate"), 0),
    **dict.fromkeys(("prev", "previousorderdate", "previousrundate"), -1),
    **dict.fromkeys(("next", "nextorderdate", "nextrundate"), 1),
    **dict.fromkeys(("stat", "nodate"), "none"),
    **dict.fromkeys(("****", "$$$$", "anydate"), "any"),
}
_COMPARISONS = {"eq": "=", "ne": "!=", "gt": ">", "ge": ">=", "lt": "<", "le": "<="}


class Event(NamedTuple):
    """A condition, in the older word. Its date is days from the order date, or text."""

    name: str
    date: int | str
    place: Place

    @classmethod
    def of(cls, name: str, date: str, place: Place) -> "Event":
        if not name:
            raise InputError("a condition has no name", line=place.line)
        is_offset = re.fullmatch(r"[+-][0-9]{1,3}", date)
        return cls(name, int(date) if is_offset else _DATES.get(date.lower(), date), place)


class Force(NamedTuple):
    """An action that orders a folder, or one job of it."""

    folder: str
    job: str
    outcome: Outcome
    place: Place


def outcome_of(code: str) -> Outcome:
    word = code.lower().replace(" ", "").removeprefix("compstat")
    if word in ("", "*", "ok", "endedok", "any", "even"):
        return "normal"
    if test := re.fullmatch(r"(eq|ne|gt|ge|lt|le|[<>!]=|[<>=])?([0-9]{1,9})", word):
        comparison = _COMPARISONS.get(test[1], test[1] or "=")
        return "normal" if accepts_exit_zero(comparison, int(test[2])) else "failure"
    failures = (
        "notok",
        "endednotok",
        "odd",
        "rerun",
        "failcount",
        "jnsub",
        "jlost",
        "*ukn",
        "exerr",
    )
    return "failure" if word.startswith(failures) else "output"


def number(text: str, what: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{0,9}", text.strip()):
        raise InputError(f"{what} is '{text:.40}', which is not a whole number")
    return int(text.strip(" +") or 0)


def time_of_day(text: str) -> int:
    match = re.fullmatch(r"([01]?[0-9]|2[0-4]):?([0-5][0-9])", text.strip())
    if not match:
        raise InputError(f"'{text:.40}' is not a time as HHMM")
    return int(match[1]) * HOUR + int(match[2]) * 60


@dataclass(slots=True, eq=False)
class Item:
    entry: Entry
    server: str
    folder: "Item | None"
    folders: list["Item"] = field(init=False)
    """All that hold it, outermost first."""
    title: str = field(init=False)
    """Its name as written. That of its entry is made unique."""
    waits: list[Event | Operator] = field(default_factory=list)
    adds: list[tuple[Event, Outcome]] = field(default_factory=list)
    follows: list["Item"] = field(default_factory=list)
    forces: list[Force] = field(default_factory=list)
    locks: dict[str, bool] = field(default_factory=dict)
    """Whether each is held exclusively."""
    when: When = field(default_factory=When)
    rules: dict[str, When] = field(default_factory=dict)
    """The rule-based calendars that a folder defines."""
    is_manual: bool = False
    adjusts: bool = False
    """Whether its jobs go on without predecessors that are not scheduled."""
    doubts: list[tuple[bool, str, Place]] = field(default_factory=list)
    """Whether it is unsupported, the text and the place of notes that await its final name."""

    def __post_init__(self) -> None:
        self.title = self.entry.name
        self.folders = self.folder.lineage if self.folder else []
        if not self.title:
            raise InputError("a job or folder has no name", line=self.entry.place.line)

    @property
    def lineage(self) -> list["Item"]:
        return [*self.folders, self]

    @property
    def path(self) -> str:
        return "/".join(item.title for item in self.lineage)

    @property
    def is_dated(self) -> bool:
        """Whether it or a folder of it has scheduling criteria."""
        return any(item.when.names_days or item.when.rules for item in self.lineage)

    def approximated(self, how: str, place: Place | None = None) -> None:
        self.doubts.append((False, how, place or self.entry.place))

    def unsupported(self, what: str, place: Place | None = None) -> None:
        self.doubts.append((True, what, place or self.entry.place))

    def set_window(self, earliest: str, latest: str, zone: str) -> None:
        if earliest:
            self.entry.starts = (time_of_day(earliest) % DAY,)
        if latest not in ("", ">"):
            self.entry.window = (time_of_day(latest) - time_of_day(earliest or latest)) % DAY
            self.approximated("the latest start time is not enforced: a late job still runs")
        if zone:
            self.entry.zone = zone_named(zone)
            if self.entry.zone:
                self.approximated(f"the site's time zone code '{zone}' is read as an IANA name")
            else:
                self.unsupported(f"the time zone '{zone}' is unknown, so the batch's is used")

    def set_cyclic(self, times: list[str]) -> None:
        self.entry.repeats = True
        self.entry.starts = tuple(time_of_day(time) % DAY for time in times) or self.entry.starts

    def set_retries(self, count: int, *, is_automatic: bool) -> None:
        self.entry.retries = count
        if count and not is_automatic:
            self.approximated("the most reruns allowed are taken as retries after a failure")

    def needs_confirming(self) -> None:
        self.unsupported("it waits for an operator's confirmation, who is taken to act at once")

    def add_deadline(
        self, kind: Literal["start_by", "end_by"], time: str, days: str, place: Place
    ) -> None:
        offset = number(days, "the offset in days")
        if getattr(self.entry, kind):
            self.approximated("of several deadlines of one kind only the first is kept", place)
            return
        if offset:
            self.approximated("a deadline's offset in days is counted from the order date", place)
        setattr(self.entry, kind, (Due(time_of_day(time) + offset * DAY),))

    def add_time_allowed(self, duration: str) -> None:
        hours, _, minutes = duration.partition(":")
        seconds = HOUR * number(hours, "the hours") + 60 * number(minutes, "the minutes")
        self.entry.end_by = (Due(seconds, on_clock=False),)

    def add_run_alarm(self, limit: str, place: Place) -> None:
        """`limit` is minutes after ``>`` or ``<``. Other alarms refer to the job's average."""
        if not re.fullmatch(r"[<>] *[0-9]{1,9}", limit):
            self.unsupported("an alarm relative to the average run time is no SLA here", place)
            return
        seconds = 60.0 * int(limit[1:])
        if limit[0] == ">":
            self.entry.max_run = min(seconds, self.entry.max_run or seconds)
        else:
            self.entry.min_run = max(seconds, self.entry.min_run or seconds)


@dataclass
class Export:
    """What one file holds."""

    items: list[Item] = field(default_factory=list)
    calendars: dict[str, Calendar] = field(default_factory=dict)
    rules: dict[str, When] = field(default_factory=dict)
