"""How far a night has got, and what that settles."""

from dataclasses import dataclass, replace

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import some_of
from restart_dask.model.graph import Edges, Flags, Floats, Graph, Indices
from restart_dask.model.history import History, Status
from restart_dask.model.notes import Note
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.quantiles import MEDIAN


@dataclass(frozen=True, eq=False)
class Progress:
    """The state of each node at `now`. Before the night, `now` is -inf and nothing has begun."""

    now: float
    start: Floats
    """Of the first try, or NaN."""
    end: Floats
    """Of the try that succeeded, or NaN."""
    try_start: Floats
    """Of the try that is running, or `now` for a job that is between tries."""
    kills: Indices
    failures: Indices
    given_up: Flags
    """Failed or killed, with no retry left."""
    notes: tuple[Note, ...] = ()

    @classmethod
    def of(cls, outlook: Medians) -> "Progress":
        night, nodes = outlook.night, len(outlook.runtime)
        start, end, try_start = np.full((3, nodes), np.nan)
        kills, failures = np.zeros((2, nodes), np.int32)
        now = -np.inf if night.as_of is None else night.as_of
        progress = cls(now, start, end, try_start, kills, failures, np.zeros(nodes, np.bool_))
        tonight = night.history.on(night.date)
        if night.as_of is not None:
            progress = progress._after(night, tonight)
            return replace(progress, notes=(*progress.notes, *progress._overdue(outlook)))
        if night.replay:
            for job, status in zip(tonight.job.tolist(), tonight.status.tolist(), strict=True):
                if (node := night.scheduled.graph.node.get(tonight.job_names[job])) is not None:
                    progress.given_up[node] = status != Status.SUCCESS
        return progress

    @property
    def begun(self) -> Flags:
        return ~np.isnan(self.start)

    @property
    def ended(self) -> Flags:
        return ~np.isnan(self.end)

    @property
    def running(self) -> Flags:
        return self.begun & ~self.ended

    def applied(self, outlook: Medians, own_release: Floats) -> tuple[Floats, Floats, Floats]:
        """The release, lag and run time of each node on the typical night."""
        arrival = np.where(self.begun, np.nan, outlook.arrival)
        release, lag, runtime = np.fmax(own_release, arrival), outlook.lag, outlook.runtime.copy()
        if self.now == -np.inf:
            return release, lag, runtime
        is_arrival, graph = ~np.isnan(outlook.arrival), outlook.night.scheduled.graph
        to_come = ((runtime > 0) | is_arrival) & ~self._overtaken(graph)
        lag = np.where(to_come, np.maximum(lag - self._ready_for(graph, release), 0), lag)
        release = np.where(to_come, np.maximum(release, self.now), release)
        for node in np.flatnonzero(is_arrival & to_come & ~self.ended).tolist():
            release[node] = max(release[node], outlook.arrivals_beyond(node, self.now)[MEDIAN])
            runtime[node] = release[node] - self.start[node] if self.begun[node] else 0
        for node in np.flatnonzero(self.running & ~is_arrival).tolist():
            this_try = outlook.runtimes_beyond(node, self.now - self.try_start[node])[MEDIAN]
            runtime[node] = self.try_start[node] - self.start[node] + this_try
        return (
            np.where(self.begun, self.start, release),
            np.where(self.begun, 0, lag),
            np.where(self.ended, self.end - self.start, runtime),
        )

    def rest_of(self, graph: Graph) -> Graph:
        """A job that has begun waits for nothing, and one that was given up leaves its races."""
        waiter, before = graph.predecessors.owners(), graph.predecessors.nodes
        has_another_way = np.bincount(waiter[~self.given_up[before]], minlength=len(graph)) > 0
        lapsed = self.given_up[before] & (graph.waits_for_first & has_another_way)[waiter]
        kept = ~(self.begun[waiter] | lapsed)
        if kept.all():
            return graph
        first = np.concatenate(([0], np.cumsum(kept)))[graph.predecessors.first]
        return replace(graph, predecessors=Edges(first.astype(np.int32), before[kept]))

    def _ready_for(self, graph: Graph, release: Floats) -> Floats:
        """How long each node has had nothing to wait for, which counts towards its lag."""
        ready, end = release.copy(), np.where(self.ended, self.end, np.inf)
        np.maximum.at(ready, graph.predecessors.owners(), end[graph.predecessors.nodes])
        return np.maximum(self.now - ready, 0)

    def _overtaken(self, graph: Graph) -> Flags:
        """Nodes that must be over, recorded or not, since a job that needs them has begun."""
        over = np.zeros(len(graph), np.bool_)
        begun = self.begun
        for node in range(len(graph) - 1, -1, -1):
            if (begun[node] or over[node]) and not graph.waits_for_first[node]:
                over[graph.predecessors.of(node)] = True
        return over & ~begun

    def _after(self, night: BatchDay, tonight: History) -> "Progress":
        """Filled in from the tries that had started by `now`."""
        graph, jobs, opening = night.scheduled.graph, night.scheduled.jobs, night.day.opening
        seen = tonight.select(tonight.start - opening <= self.now)
        columns = seen.job, seen.start - opening, seen.end - opening, seen.status
        for job, start, end, status in zip(*(it.tolist() for it in columns), strict=True):
            name = seen.job_names[job]
            if (node := graph.node.get(name)) is None:
                continue
            is_over = end <= self.now and status != Status.RUNNING
            self.start[node] = np.fmin(self.start[node], start)
            self.end[node] = end if is_over and status == Status.SUCCESS else np.nan
            self.try_start[node] = self.now if is_over else start
            self.kills[node] += (killed := is_over and status == Status.KILLED)
            self.failures[node] += (failed := is_over and status == Status.FAILED)
            retries, by_policy = jobs[name].retries, bool(jobs[name].restart_after)
            self.given_up[node] = (failed and self.failures[node] > retries) or (
                killed and not by_policy and self.failures[node] + self.kills[node] > retries
            )
        self._open_waits(night)
        return replace(self, notes=self._remarks(night, tonight, seen))

    def _open_waits(self, night: BatchDay) -> None:
        """An external root has waited since its start time, though no record may say so yet."""
        for name, job in night.scheduled.jobs.items():
            if job.external and not job.after:
                node, since = night.scheduled.graph.node[name], night.day.seconds(job.start or "+0")
                if np.isnan(self.start[node]) and since <= self.now:
                    self.start[node] = self.try_start[node] = since

    def _overdue(self, outlook: Medians) -> list[Note]:
        """Nothing says how much longer a job needs whose run time has never varied."""
        names = [
            outlook.night.scheduled.graph.names[node]
            for node in np.flatnonzero(self.running & np.isnan(outlook.arrival)).tolist()
            if (so_far := self.now - self.try_start[node]) > outlook.runtime[node]
            and outlook.runtimes_beyond(node, so_far)[-1] <= so_far
        ]
        text = f"{some_of(names, 3)} is overdue, and taken to end at once: the batch may be later"
        return [Note("assumed", text, jobs=tuple(names))] if names else []

    def _remarks(self, night: BatchDay, tonight: History, seen: History) -> tuple[Note, ...]:
        notes = []
        if np.isnan(tonight.start).any():
            text = "tonight's runs that have no start time cannot be placed before --as-of"
            notes.append(Note("skipped", text))
        elif not len(seen) and self.now > 0:
            text = f"the history shows no run of {night.date} by then, so none has started"
            notes.append(Note("assumed", text))
        if failed := [night.scheduled.graph.names[node] for node in np.flatnonzero(self.given_up)]:
            text = f"{some_of(failed, 3)} failed with no retry left: taken to be rerun at once"
            notes.append(Note("assumed", text, jobs=tuple(failed)))
        return tuple(notes)
