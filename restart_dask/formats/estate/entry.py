"""A scheduler's definitions, in terms that belong to no one scheduler."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from restart_dask.formats.account import Account
from restart_dask.formats.estate.conditions import Condition, Fact
from restart_dask.formats.source import Place
from restart_dask.model.calendars import Calendar
from restart_dask.model.errors import InputError

DEEPEST_CONTAINER = 64

Kind = Literal["work", "wait", "milestone", "box", "folder"]
"""A `wait` watches for an input. A `box` always gets a job for its end; a `folder` if needed."""


class Due(NamedTuple):
    """A deadline: on the clock, counted from the midnight before the start; or after the start,
    which under order dates is the ordering."""

    seconds: float
    on_clock: bool = True


@dataclass(slots=True, eq=False)
class Entry:
    """A job or a container. Its reader fills it in."""

    name: str
    place: Place
    kind: Kind = "work"
    parent: str | None = None
    condition: Condition = Fact.MET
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
    repeats: bool = False
    start_by: tuple[Due, ...] = ()
    """Paired with `starts` by position, as is `end_by`. The last serves for the rest."""
    end_by: tuple[Due, ...] = ()
    max_run: float | None = None
    min_run: float | None = None
    priority: int | None = None
    runtime: float | None = None
    command: str | None = None
    retries: int = 0
    machine: str | None = None
    pools: dict[str, int] = field(default_factory=dict)
    """How much it takes of each."""

    @property
    def is_container(self) -> bool:
        return self.kind in ("box", "folder")


@dataclass(eq=False)
class Estate:
    """All the entries of an export, in its order."""

    account: Account = field(default_factory=Account)
    entries: dict[str, Entry] = field(default_factory=dict)
    pool_sizes: dict[str, int] = field(default_factory=dict)
    order_dates: bool = False
    """Whether calendars and times refer to the scheduler's own batch day, as Control-M's do."""

    @cached_property
    def members(self) -> dict[str, list[str]]:
        """What each container holds directly. Ask only once all entries are in."""
        members: dict[str, list[str]] = {}
        for entry in self.entries.values():
            if entry.parent is not None:
                members.setdefault(entry.parent, []).append(entry.name)
        return members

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
