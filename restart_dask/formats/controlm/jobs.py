"""Folders and jobs as either format gives them, before their events are matched."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from string import ascii_uppercase, digits
from typing import Literal, NamedTuple, Self

from restart_dask.formats.controlm.when import When
from restart_dask.formats.estate.commands import EXIT_CODES
from restart_dask.formats.estate.conditions import COMPARISONS, Operator
from restart_dask.formats.estate.definitions import Cycle, Deadline, JobDefinition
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
_PRIORITY_DIGITS = str.maketrans(ascii_uppercase + digits, digits + ascii_uppercase)
"""A priority is a number in base 36, from AA for the lowest to 99 for the highest."""
_PRIORITIES = {"VERYLOW": "AA", "LOW": "JA", "MEDIUM": "SA", "HIGH": "0A", "VERYHIGH": "99"}


class DatedEvent(NamedTuple):
    """A condition, in the older word. Its date is days from the order date, or text."""

    name: str
    date: int | str
    place: Place

    @classmethod
    def of(cls, name: str, date: str, place: Place) -> "DatedEvent":
        if not name:
            raise InputError("a condition has no name", line=place.line)
        is_offset = date[:1] in "+-" and re.fullmatch(r"[+-][0-9]{1,3}", date)
        return cls(name, int(date) if is_offset else _DATES.get(date.lower(), date), place)


def exit_codes(test: str) -> set[int] | None:
    """The exit codes for which a rule's test holds; None if it tests something else."""
    word = test.lower().replace(" ", "").removeprefix("compstat").removeprefix("ended")
    if compared := re.fullmatch(r"(eq|ne|gt|ge|lt|le|[<>!]=|[<>=])?([0-9]{1,9})", word):
        holds = COMPARISONS[_COMPARISONS.get(compared[1], compared[1] or "=")]
        return {code for code in EXIT_CODES if holds(code, int(compared[2]))}
    named = {"ok": EXIT_CODES[:1], "notok": EXIT_CODES[1:], "odd": EXIT_CODES[1::2]}
    named |= {"even": EXIT_CODES[::2], **dict.fromkeys(("", "*", "any"), EXIT_CODES)}
    return set(named[word]) if word in named else None


def outcome_of(test: str) -> Outcome:
    if (codes := exit_codes(test)) is not None:
        return "normal" if 0 in codes else "failure"
    failures = ("notok", "rerun", "failcount", "jnsub", "jlost", "*ukn", "exerr")
    return "failure" if test.lower().startswith(failures) else "output"


@lru_cache
def interval(amount: str, unit: str = "") -> float:
    """Seconds in ``15``, ``00002H`` or ``+12m``. Without a unit it is in minutes."""
    match = re.fullmatch(r"\+?([0-9]{0,6})([mhd]?)[a-z]*", (amount + unit).strip().lower())
    if not match:
        raise InputError(f"'{amount:.40}{unit:.10}' is not an interval in minutes, hours or days")
    return int(match[1] or 0) * {"h": HOUR, "d": DAY}.get(match[2], 60)


@lru_cache
def number(text: str, what: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{0,9}", text.strip()):
        raise InputError(f"{what} is '{text:.40}', which is not a whole number")
    return int(text.strip(" +") or 0)


def shift_of(text: str) -> int:
    if not re.fullmatch(r"[+-]?0*([0-5]?[0-9]|6[0-2])?", text):
        raise InputError(f"the shift '{text:.40}' is not a number of days from -62 to 62")
    return int(text) if text.strip("+-") else 0


def time_of_day(text: str) -> int:
    match = re.fullmatch(r"([01]?[0-9]|2[0-4]):?([0-5][0-9])", text.strip())
    if not match:
        raise InputError(f"'{text:.40}' is not a time as HHMM")
    return int(match[1]) * HOUR + int(match[2]) * 60


@dataclass(slots=True, eq=False)
class ControlMJob(JobDefinition):
    """A job or a folder. It inherits from its folder what it does not set itself."""

    title: str = ""
    """Its name as written. Its `name` is made unique."""
    server: str = ""
    waits: list[DatedEvent | Operator] = field(default_factory=list)
    adds: list[tuple[DatedEvent, Outcome]] = field(default_factory=list)
    deletes: set[str] = field(default_factory=set)
    variables: dict[str, str] = field(default_factory=dict)
    """By name, without the ``%%``."""
    follows: list[Self] = field(default_factory=list)
    forces: list[tuple[str, str, Outcome, Place]] = field(default_factory=list)
    """The folder and the job, if only one, that each of its actions orders."""
    locks: dict[str, bool] = field(default_factory=dict)
    """Whether each is held exclusively."""
    when: When = When()  # noqa: RUF009
    is_dated: bool = False
    """Whether it or a folder of it has scheduling criteria."""
    rules: dict[str, When] = field(default_factory=dict)
    """The rule-based calendars that a folder defines."""
    lacks_days: bool = False
    """Whether it has no scheduling criteria in a format where that means ordering by hand."""
    is_manual: bool = False
    """Whether it is a folder that New Day does not order."""
    is_unscheduled: bool = False
    """Whether its own criteria say that it is never ordered."""
    latest: int | None = None
    """The last time at which it may start, in seconds after midnight."""
    reruns_failures: bool = False
    """Whether any failure leads to a rerun, as long as `retries` are left."""
    stops_cycle: bool = False
    """Whether a normal run is its last."""
    adjusts: bool = False
    """Whether its jobs go on without predecessors that are not scheduled."""
    adjusted_by: Self | None = None
    """The outermost folder around it that `adjusts`."""

    def __post_init__(self) -> None:
        self.title = self.name
        if not self.title:
            raise self.place.error("a job or folder has no name")
        if folder := self.parent:
            self.server, self.zone, self.user = folder.server, folder.zone, folder.user
            self.queue_priority, self.is_dated = folder.queue_priority, folder.is_dated
            self.adjusted_by = folder.adjusted_by or (folder if folder.adjusts else None)

    @property
    def path(self) -> str:
        return "/".join(job.title for job in reversed(self.lineage))

    def set_when(self, when: When, *, adjusts: bool) -> None:
        self.when, self.adjusts = when, adjusts
        self.is_dated = self.is_dated or when.names_days or bool(when.rules)

    def set_window(self, earliest: str, latest: str, zone: str) -> None:
        if earliest:
            self.starts = (time_of_day(earliest) % DAY,)
        if latest not in ("", ">"):
            self.latest = time_of_day(latest) % DAY
            self.window = (self.latest - time_of_day(earliest or latest)) % DAY
            self.approximated("the latest start time is not enforced: a late job still runs")
            self.unrunnable.append(f"the latest start time {latest}")
        if known := zone and zone_named(zone):
            self.zone = known
            self.approximated(f"the site's time zone code '{zone}' is read as an IANA name")
        elif zone:
            self.unsupported(f"the time zone '{zone}' is unknown, so the batch's is used")

    def set_priority(self, written: str, *, is_critical: bool) -> None:
        """A critical job goes before all that are not."""
        code = written.upper().replace(" ", "").replace("_", "")
        if code and re.fullmatch("[A-Z0-9]{1,2}", code := _PRIORITIES.get(code, code)):
            self.queue_priority = int(code.translate(_PRIORITY_DIGITS), 36)
        elif written:
            self.unsupported(f"the priority '{written:.40}' is not understood")
        self.queue_priority += 36**2 * is_critical

    def set_cycle(self, intervals: Sequence[float], counted_from: str, reruns: int) -> None:
        """Call it after `set_window`. No limit of `reruns` is 0."""
        from_end = counted_from.upper().startswith("E")
        self.cycle = Cycle(tuple(intervals) or (0.0,), from_end, self.latest, reruns or None)

    def set_run_times(self, times: Iterable[str]) -> None:
        self.starts = tuple(time_of_day(time) % DAY for time in times) or self.starts

    def set_retries(self, count: int, delay: float) -> None:
        self.retries, self.retry_delay = count, delay if count else 0.0

    def add_pool(self, name: str, quantity: str, *, is_returned: bool) -> None:
        self.pools[name] = number(quantity, "the quantity") or 1
        if not is_returned:
            self.unsupported(f"what the job takes of '{name}' is given back, not kept or discarded")

    def add_action(self, action: str, codes: set[int] | None, place: Place) -> None:
        """Follow a rule's change of status. `codes` are the exit codes that set it off."""
        if action == "rerun" and codes and 0 not in codes:
            self.reruns_failures |= codes == {*EXIT_CODES[1:]}
        elif codes is None or action not in ("ok", "notok", "stop"):
            self.unsupported(f"a rule that sets the status to '{action}' is ignored", place)
        elif action == "stop":
            self.stops_cycle |= 0 in codes
        else:
            change = set.union if action == "ok" else set.difference
            self.success_codes = tuple(sorted(change({*self.success_codes}, codes)))
            if not self.success_codes:
                self.unsupported("a rule fails every run, which is taken to succeed", place)

    def add_deadline(
        self, kind: Literal["start_by", "end_by"], time: str, days: str, place: Place
    ) -> None:
        offset = number(days, "the offset in days")
        if getattr(self, kind):
            self.approximated("of several deadlines of one kind only the first is kept", place)
            return
        if offset:
            self.approximated("a deadline's offset in days is counted from the order date", place)
        setattr(self, kind, (Deadline(time_of_day(time) + offset * DAY),))

    def add_time_allowed(self, duration: str) -> None:
        hours, _, minutes = duration.partition(":")
        seconds = HOUR * number(hours, "the hours") + 60 * number(minutes, "the minutes")
        self.end_by = (Deadline(seconds, on_clock=False),)

    def add_run_alarm(self, limit: str, place: Place) -> None:
        """`limit` is minutes after ``>`` or ``<``. Other alarms refer to the job's average."""
        if not re.fullmatch(r"[<>] *[0-9]{1,9}", limit):
            self.approximated("an alarm relative to the average run time is no SLA here", place)
            return
        seconds = 60.0 * int(limit[1:])
        if limit[0] == ">":
            self.max_run = min(seconds, self.max_run or seconds)
        else:
            self.min_run = max(seconds, self.min_run or seconds)


class Export(NamedTuple):
    """What one file holds."""

    jobs: list[ControlMJob]
    calendars: dict[str, Calendar]
    rules: dict[str, When]
