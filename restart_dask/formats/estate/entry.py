"""A scheduler's definitions, in terms that belong to no one scheduler."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from restart_dask.formats.estate.conditions import Condition, Constant
from restart_dask.formats.import_log import ImportLog
from restart_dask.formats.source import Place
from restart_dask.model.calendars import Calendar
from restart_dask.model.errors import InputError
from restart_dask.model.job import Branch

DEEPEST_CONTAINER = 64

Kind = Literal["work", "wait", "milestone", "box", "folder"]
"""A `wait` watches for an input. A `box` always gets a job for its end; a `folder` if needed."""


class Due(NamedTuple):
    """A deadline: on the clock, counted from the midnight before the start; or after the start,
    which under order dates is the ordering."""

    seconds: float
    on_clock: bool = True


class Cycle(NamedTuple):
    """How an entry runs again at intervals, in seconds."""

    intervals: tuple[float, ...]
    """One that goes on all day, or a sequence that is gone through once."""
    from_end: bool = False
    until: int | None = None
    """The last time at which it may start, after midnight."""
    reruns: int | None = None


@dataclass(slots=True, eq=False)
class Entry:
    """A job or a container. Its reader fills it in."""

    name: str
    place: Place
    kind: Kind = "work"
    parent: str | None = None
    condition: Condition = Constant.MET
    triggered: bool = False
    """It runs whenever one of the entries that it names does, and not by a calendar."""
    ends_when: Condition | None = None
    """For a container that does not simply end with its last member."""
    days: Calendar | None = None
    starts: tuple[int, ...] = ()
    """Seconds after midnight. There are several where it repeats within a day."""
    window: int = 0
    """Where its start time only opens a window and sets nothing off, the window's seconds."""
    zone: str | None = None
    cycle: Cycle | None = None
    max_runs: int = 1
    """How many of its runs may be going at once."""
    consumes: bool = False
    """It uses up what it waits for, so it runs again only when its predecessors do."""
    start_by: tuple[Due, ...] = ()
    """Paired with `starts` by position, as is `end_by`. The last serves for the rest."""
    end_by: tuple[Due, ...] = ()
    max_run: float | None = None
    min_run: float | None = None
    priority: int | None = None
    runtime: float | None = None
    bypassed: bool = False
    """It takes no time, whatever it took in the past."""
    fixed: bool = False
    """No lever can shorten it."""
    command: str | None = None
    retries: int = 0
    machine: str | None = None
    pools: dict[str, int] = field(default_factory=dict)
    """How much it takes of each."""
    queue_priority: float = 0.0
    copies: int = 1
    copy_chances: tuple[float, ...] = ()
    branch: Branch | None = None
    """A container's covers its members, as do its `hold` and `unsupported`."""
    hold: bool = False
    timeout: float | None = None
    retry_timeouts: bool = True
    retry_delay: float = 0.0
    env: dict[str, str] = field(default_factory=dict)
    user: str | None = None
    success_codes: tuple[int, ...] = (0,)
    unsupported: list[str] = field(default_factory=list)
    """The gates and settings for which `run` must refuse it, whether or not a forecast minds."""

    @property
    def is_container(self) -> bool:
        return self.kind in ("box", "folder")


@dataclass(eq=False)
class Estate:
    """All the entries of an export, in its order."""

    log: ImportLog = field(default_factory=ImportLog)
    entries: dict[str, Entry] = field(default_factory=dict)
    pool_sizes: dict[str, int] = field(default_factory=dict)
    order_dates: bool = False
    """Whether calendars and times refer to the scheduler's own batch day, as Control-M's do."""
    repeated_hour: Literal["first", "second"] = "first"
    """At which occurrence of a time that the clocks repeat the scheduler starts a job."""

    @cached_property
    def members(self) -> dict[str, list[str]]:
        """What each container holds directly. Ask only once all entries are in."""
        members: dict[str, list[str]] = {}
        for entry in self.entries.values():
            if entry.parent is not None:
                members.setdefault(entry.parent, []).append(entry.name)
        return members

    def unsupported(self, what: str, entry: Entry, place: Place | None = None) -> None:
        """Report a construct that neither a forecast nor `run` honours."""
        self.log.unsupported(what, place or entry.place, entry.name)
        entry.unsupported.append(what)

    def check_keys(
        self, entry: Entry, keys: Iterable[str], known: Container[str], place: Place | None = None
    ) -> None:
        """Report each key that is neither modelled nor known to have no effect."""
        for key in keys:
            if key not in known:
                self.unsupported(f"unknown setting `{key}`", entry, place)

    def inside(self, name: str) -> Iterator[str]:
        for member in self.members.get(name, ()):
            yield member
            yield from self.inside(member)

    def ancestors(self, entry: Entry) -> list[Entry]:
        """Its containers, innermost first."""
        found: list[Entry] = []
        parent = entry.parent
        while parent is not None:
            found.append(self.entries[parent])
            parent = found[-1].parent
            if len(found) > DEEPEST_CONTAINER:
                deep = f"is nested deeper than the limit of {DEEPEST_CONTAINER} levels"
                loop = f"'{found[-1].name}' is inside itself"
                cause = loop if found[-1] in found[:-1] else f"'{entry.name}' {deep}"
                raise InputError(cause, file=entry.place.file, line=entry.place.line)
        return found
