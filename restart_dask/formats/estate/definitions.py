"""A scheduler's definitions, in terms that belong to no one scheduler."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Self

from restart_dask.formats.estate.conditions import MET, Condition
from restart_dask.formats.estate.dates import EVERY_DAY, on_all
from restart_dask.formats.import_log import ImportLog
from restart_dask.formats.source import Place, ReadContext
from restart_dask.model.calendars import Calendar
from restart_dask.model.grouping import grouped
from restart_dask.model.job import Branch
from restart_dask.model.notes import NoteKind

DEEPEST_CONTAINER = 64

Kind = Literal["work", "wait", "milestone", "box", "folder"]
"""A `wait` watches for an input. A `box` always gets a job for its end; a `folder` if needed."""


class Deadline(NamedTuple):
    """Seconds after the midnight before the start if `on_clock`, and else after the start.

    Under order dates, the start is the moment of ordering.
    """

    seconds: float
    on_clock: bool = True


class Cycle(NamedTuple):
    """How a job runs again at intervals, in seconds."""

    intervals: tuple[float, ...]
    """One that goes on all day, or a sequence that is gone through once."""
    from_end: bool = False
    until: int | None = None
    """The last time at which it may start, after midnight."""
    reruns: int | None = None


@dataclass(slots=True, eq=False)
class JobDefinition:
    """A job, or a container of jobs. Its reader fills it in."""

    name: str
    place: Place
    kind: Kind = "work"
    parent: Self | None = None
    condition: Condition = MET
    triggered: bool = False
    """It runs whenever one of the jobs that it names does, and not by a calendar."""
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
    start_by: tuple[Deadline, ...] = ()
    """Paired with `starts` by position, as is `end_by`. The last serves for the rest."""
    end_by: tuple[Deadline, ...] = ()
    max_run: float | None = None
    min_run: float | None = None
    priority: int | None = None
    runtime: float | None = None
    bypassed: bool = False
    """It is a milestone that takes no time, whatever it took in the past."""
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
    """A container's covers its members, as do its `hold` and `unrunnable`."""
    hold: bool = False
    timeout: float | None = None
    retry_timeouts: bool = True
    retry_delay: float = 0.0
    env: dict[str, str] = field(default_factory=dict)
    user: str | None = None
    success_codes: tuple[int, ...] = (0,)
    unrunnable: list[str] = field(default_factory=list)
    """The gates and settings for which `run` must refuse it, whether or not a forecast minds."""
    notes: list[tuple[NoteKind, str, Place]] = field(default_factory=list)
    """For the import's log, which gets them once the job has its final name."""

    @property
    def is_container(self) -> bool:
        return self.kind in ("box", "folder")

    @property
    def lineage(self) -> list[Self]:
        """Itself and its containers, innermost first."""
        found = [job := self]
        while job.parent:
            found.append(job := job.parent)
            if len(found) > DEEPEST_CONTAINER + 1:
                deep = f"is nested deeper than the limit of {DEEPEST_CONTAINER} levels"
                loop = f"'{job.name}' is inside itself"
                raise self.place.error(loop if job in found[:-1] else f"'{self.name}' {deep}")
        return found

    def limit_days(self, days: Calendar | None) -> None:
        self.days = on_all([self.days or EVERY_DAY, days or EVERY_DAY])

    def note(self, kind: NoteKind, text: str, place: Place | None = None) -> None:
        self.notes.append((kind, text, place or self.place))

    def assumed(self, what: str, place: Place | None = None) -> None:
        self.note("assumed", what, place)

    def approximated(self, how: str, place: Place | None = None) -> None:
        self.note("approximated", how, place)

    def unsupported(self, what: str, place: Place | None = None) -> None:
        """Report a construct that neither a forecast nor `run` honours."""
        self.note("unsupported", what, place)
        self.unrunnable.append(what)

    def unknown_settings(self, keys: Iterable[str], place: Place | None = None) -> None:
        for key in keys:
            self.unsupported(f"unknown setting `{key}`", place)


@dataclass(eq=False)
class Estate:
    """All the definitions of an export, in its order."""

    context: ReadContext
    log: ImportLog = field(default_factory=ImportLog)
    jobs: dict[str, JobDefinition] = field(default_factory=dict)
    pool_sizes: dict[str, int] = field(default_factory=dict)
    order_dates: bool = False
    """Whether calendars and times refer to the scheduler's own batch day, as Control-M's do.

    The others follow the wall clock, and wait for the second of an hour that occurs twice.
    """

    @cached_property
    def members(self) -> dict[str, list[str]]:
        """What each container holds directly. Ask only once all jobs are in."""
        return grouped((job.parent.name, name) for name, job in self.jobs.items() if job.parent)

    def inside(self, name: str) -> Iterator[str]:
        for member in self.members.get(name, ()):
            yield member
            yield from self.inside(member)
