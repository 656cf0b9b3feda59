"""A whole batch: overlays merged in order, and checked."""

import datetime as dt
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from restart_dask.model.calendars import Calendar, calendar_for
from restart_dask.model.checks import Faults, clock_times, group_faults, job_faults
from restart_dask.model.clock import Clock, parse_opening, parse_zone
from restart_dask.model.errors import InputError
from restart_dask.model.graph import Graph
from restart_dask.model.job import Job
from restart_dask.model.levers import Lever, Price, name_matches
from restart_dask.model.merging import merged_groups, merged_jobs, present, without
from restart_dask.model.networks import from_networkx, to_networkx
from restart_dask.model.overlay import Host, Overlay, Process

if TYPE_CHECKING:
    import networkx as nx

_MOST_KEPT = 16
"""Results of one function for one batch: two weeks' worth, if each date has its own."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True, kw_only=True, repr=False)
class Batch:
    """Jobs and their dependencies. Every name in it resolves, and it has no cycle.

    >>> batch = Batch(jobs={"load": Job(runtime="10m"), "report": Job(runtime=60, after="load")})
    >>> list(batch.overlaid({"jobs": {"load": None}}).jobs)
    ['report']
    """

    name: str | None = None
    timezone: str = "UTC"
    opens: str | None = None
    days: str | Calendar | None = None
    calendars: Mapping[str, Calendar] = field(default_factory=dict)
    hosts: Mapping[str, Host] = field(default_factory=dict)
    processes: Mapping[str, Process] = field(default_factory=dict)
    prices: tuple[Price, ...] = ()
    jobs: Mapping[str, Job] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _ = self.graph, self.clock
        for cause, keys in self._faults():
            raise InputError(cause, keys=keys)

    def _faults(self) -> Faults:
        users = {job.days: ("jobs", name) for name, job in reversed([*self.jobs.items()])}
        for days, keys in (users | {self.days: ()}).items():
            try:
                _ = days is None or calendar_for(days, self.calendars)
            except InputError as error:
                yield error.cause, (*keys, "days")
        yield from group_faults("host", self.hosts, self.jobs, self.prices)
        yield from group_faults("process", self.processes, self.jobs, self.prices)
        yield from job_faults(self.jobs, self.hosts)
        if self.opens is None:
            yield from clock_times(self.jobs, self.processes, self.hosts)

    def __repr__(self) -> str:
        return f"<Batch {self.name or 'unnamed'}: {len(self.jobs):,} jobs>"

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> "Batch":
        """Check a document, or raise `InputError`.

        Parameters
        ----------
        document
            A mapping shaped like the batch file.

        Returns
        -------
        Batch
            The batch that it describes.
        """
        return cls().overlaid(document)

    def to_overlay(self) -> Overlay:
        """The batch as the content of one file.

        Returns
        -------
        Overlay
            Its `to_dict` can be saved as YAML or JSON.
        """
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        return Overlay(**{key: value for key, value in parts.items() if value})

    def overlaid(self, *overlays: Overlay | Mapping[str, Any]) -> "Batch":
        """Apply overlays in turn. Only the result has to be whole.

        Parameters
        ----------
        *overlays
            Each an `Overlay`, or a mapping shaped like the batch file.

        Returns
        -------
        Batch
            A new batch.
        """
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        for given in overlays:
            overlay = given if isinstance(given, Overlay) else Overlay.from_dict(given)
            for key in overlay.model_fields_set & {"name", "timezone", "opens", "days"}:
                parts[key] = getattr(overlay, key)
            parts["calendars"] = present({**parts["calendars"], **overlay.calendars})
            parts["hosts"] = merged_groups(parts["hosts"], overlay.hosts, Host())
            parts["processes"] = merged_groups(parts["processes"], overlay.processes, Process())
            replaced = {price.selector for price in overlay.prices}
            kept = [price for price in parts["prices"] if price.selector not in replaced]
            parts["prices"] = (*kept, *overlay.prices)
            parts["jobs"] = merged_jobs(parts["jobs"], overlay.jobs)
        return Batch(**parts)

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.jobs)

    @cached_property
    def clock(self) -> Clock:
        return Clock(parse_zone(self.timezone), parse_opening(self.opens) if self.opens else None)

    def holds(self, days: str | Calendar | None, date: dt.date) -> bool:
        """Whether a value of `days` includes a date."""
        return days is None or date in calendar_for(days, self.calendars)

    def runs_on(self, date: dt.date) -> bool:
        """Whether the batch's own calendar holds the date, and some job's does."""
        calendars = self._job_calendars or {None}
        return self.holds(self.days, date) and any(self.holds(days, date) for days in calendars)

    def on(self, date: dt.date) -> "Batch":
        """The jobs that are scheduled on a date.

        Parameters
        ----------
        date
            The batch day.

        Returns
        -------
        Batch
            A job that waited for one of the others waits for its predecessors instead.
        """
        if not self.holds(self.days, date):
            return replace(self, jobs={})
        idle = frozenset(days for days in self._job_calendars if not self.holds(days, date))
        return _without_calendars(self, idle) if idle else self

    def levers_of(self, name: str) -> tuple[Lever, ...] | None:
        """A job's own levers, else those of the `prices` that cover it, else None."""
        job = self.jobs[name]
        if job.levers is not None:
            return job.levers
        if (place := (job.process, job.host)) not in self._prices_at:
            self._prices_at[place] = [price for price in self.prices if price.applies_at(*place)]
        covering = [price for price in self._prices_at[place] if name_matches(name, price.jobs)]
        return tuple(lever for price in covering for lever in price.levers) if covering else None

    def to_networkx(self) -> "nx.DiGraph[str]":
        """The batch as a graph.

        Returns
        -------
        networkx.DiGraph
            It has a node for each job, whose attributes are the job's keys.
        """
        return to_networkx(self.to_overlay())

    @classmethod
    def from_networkx(cls, graph: "nx.DiGraph[Any]", *, runtime: str = "runtime") -> "Batch":
        """The inverse of `to_networkx`.

        Parameters
        ----------
        graph
            Its edges lead from a job to those that wait for it.
        runtime
            The node attribute that has the run time.

        Returns
        -------
        Batch
            With a job for each node. Attributes that are no keys of a job are left out.
        """
        return cls().overlaid(from_networkx(graph, runtime))

    @cached_property
    def _prices_at(self) -> dict[tuple[str | None, str | None], list[Price]]:
        """What `levers_of` has found for each process and host."""
        return {}

    @cached_property
    def _derived(self) -> dict[str, dict[Hashable, Any]]:
        """For `once_a_batch`, by function and arguments."""
        return {}

    @cached_property
    def _job_calendars(self) -> set[str | Calendar | None]:
        return {job.days for job in self.jobs.values()}


def once_a_batch(function: _Function) -> _Function:
    """Keep what a function of a batch returns with the batch. Most dates ask for the same."""

    @wraps(function)
    def remembering(batch: Batch, *arguments: Hashable) -> Any:
        kept = batch._derived.setdefault(function.__qualname__, {})
        if (result := kept.get(arguments)) is None:
            if len(kept) >= _MOST_KEPT:
                kept.clear()
            result = kept[arguments] = function(batch, *arguments)
        return result

    return cast("_Function", remembering)


@once_a_batch
def _without_calendars(batch: Batch, idle: frozenset[str | Calendar | None]) -> Batch:
    gone = {name for name, job in batch.jobs.items() if job.days in idle}
    return replace(batch, jobs=without(batch.jobs, gone))
