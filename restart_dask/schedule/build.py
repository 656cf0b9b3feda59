"""From a batch day and the run-time model to the flat `Problem`."""

from dataclasses import replace

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import some_of
from restart_dask.model.graph import Flags, Floats, Graph, Indices
from restart_dask.model.instances import Instances
from restart_dask.model.notes import Note
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.runtimes.quantiles import MEDIAN
from restart_dask.schedule.branches import Branches
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.progress import Progress, tries_by_node
from restart_dask.schedule.slas import ON_TIME_WITHIN, slas_of


def build_problem(day: BatchDay, model: RuntimeModel | None = None) -> Problem:
    """The typical night of a batch day. Without a `model`, one is fitted."""
    return problem_of(day, Medians.of(day, model))


def problem_of(day: BatchDay, medians: Medians) -> Problem:
    """The typical night, from the medians of that day."""
    instances = Instances.of(day)
    if np.isfinite(instances.until).any():
        instances = _timetabled(day, medians, instances)
    return _problem(day, medians, instances).with_hosts({})


def job_nodes(day: BatchDay, instances: Instances) -> Indices:
    """For each node, its job's place in the arrays of `Medians`; -1 at a gate."""
    return np.append(day.scheduled.graph.job_nodes, -1).astype(np.int32)[instances.job]


def _timetabled(day: BatchDay, medians: Medians, instances: Instances) -> Instances:
    """With the runs under `repeat.every` that fit on the typical night, each at its time there."""
    draft, paused = _problem(day, medians, instances), np.isfinite(instances.until)
    # A pause holds no slot.
    slots = replace(draft, runtime=np.where(paused, 0, draft.runtime)).with_hosts({}).slots
    to_rest = paused & ~draft.begun
    lag = draft.lag + np.where(to_rest, instances.pause, 0)
    release = np.where(to_rest, draft.release - instances.pause, draft.release)
    ready = replace(draft, release=release, lag=lag, slots=slots).times().start - draft.lag
    takes_place = (ready <= instances.until + ON_TIME_WITHIN) | draft.begun
    runs = {}
    for index in np.unique(instances.job[paused]).tolist():
        nodes = instances.by_job.of(index)
        runs[instances.jobs[index]] = (
            int(instances.run[nodes[takes_place[nodes]]].max(initial=0)) + 1
        )
    fitting = Instances.of(day, runs)
    later = np.flatnonzero(np.isfinite(fitting.until))
    same = instances.by_job.nodes[
        instances.by_job.first[fitting.job[later]] + fitting.number[later] - 1
    ]
    not_before = fitting.not_before.copy()
    not_before[later] = ready[same]
    return replace(fitting, not_before=not_before)


def _problem(day: BatchDay, medians: Medians, instances: Instances) -> Problem:
    """With unlimited slots."""
    graph, progress, source = (
        instances.graph,
        Progress.of(day, instances),
        job_nodes(day, instances),
    )
    runtime, lag = (np.append(it, 0)[source] for it in (medians.runtime, medians.lag))
    arrival, learned = (np.append(it, np.nan)[source] for it in (medians.arrival, medians.start))
    own = np.fmax(instances.not_before, np.where(instances.run == 0, learned, np.nan))
    arrival += since_first_run(instances)
    overtaken, taken = progress.overtaken(graph), progress.begun
    if day.replay:
        taken = _replay(day, instances, runtime)
        overtaken = overtaken if day.as_of is not None else ~taken
    branches = Branches.of(day.scheduled, instances, taken, overtaken)

    is_arrival = ~np.isnan(arrival) & ~branches.skipped
    release = np.fmax(own, np.where(is_arrival, arrival, np.nan))
    runtime[branches.skipped] = lag[branches.skipped] = 0
    release[branches.skipped] = skipped_release(graph)[branches.skipped]
    notes = list(medians.notes)
    if day.as_of is not None:
        to_come = ((runtime > 0) | is_arrival) & ~overtaken
        lag = np.where(to_come, np.maximum(lag - _ready_for(graph, progress, release), 0), lag)
        release = np.where(to_come, np.maximum(release, progress.now), release)
        notes += _given_time_passed(
            medians, source, progress, is_arrival & to_come, release, runtime
        )
        release = np.where(progress.begun, progress.start, release)
        lag[progress.begun] = 0
        runtime = np.where(progress.ended, progress.end - progress.start, runtime)
        notes += _about_tonights_history(day, progress)
    timeouts = [job.timeout or np.inf for job in day.scheduled.jobs.values()]
    return Problem(
        day.day,
        instances,
        progress,
        branches,
        _unsettled(graph, progress),
        release,
        lag,
        runtime,
        np.where(is_arrival & ~progress.begun, own, np.nan),
        np.array([*timeouts, np.inf])[instances.job],
        slas_of(day, instances),
        tuple(notes),
        medians,
    )


def since_first_run(instances: Instances) -> Floats:
    """How long after its job's first run each node is due. Its input comes that much later."""
    first = np.append(instances.due[instances.by_job.nodes[instances.by_job.first[:-1]]], 0)
    with np.errstate(invalid="ignore"):
        later: Floats = instances.due - first[instances.job]
    return np.nan_to_num(later, posinf=0, neginf=0)


def skipped_release(graph: Graph) -> Floats:
    """The start time of a skipped job lapses."""
    return np.where(np.diff(graph.predecessors.first) == 0, 0.0, -np.inf)


def _replay(day: BatchDay, instances: Instances, runtime: Floats) -> Flags:
    """Give each of several instances its own recorded time. Return the nodes that ran."""
    ran = np.zeros(len(runtime), np.bool_)
    ran[list(tries_by_node(day, instances))] = True
    return ran


def _ready_for(graph: Graph, progress: Progress, release: Floats) -> Floats:
    """How long each node has had nothing to wait for, which counts towards its lag."""
    ready, end = release.copy(), np.where(progress.ended, progress.end, np.inf)
    np.maximum.at(ready, graph.predecessors.owners(), end[graph.predecessors.nodes])
    return np.maximum(progress.now - ready, 0)


def _given_time_passed(
    medians: Medians,
    source: Indices,
    progress: Progress,
    awaited: Flags,
    release: Floats,
    runtime: Floats,
) -> list[Note]:
    """Condition `release` and `runtime` on what has not come or ended by now."""
    for node in np.flatnonzero(awaited & ~progress.ended).tolist():
        comes = max(release[node], medians.arrivals_beyond(source[node], progress.now)[MEDIAN])
        release[node], runtime[node] = comes, np.nan_to_num(comes - progress.start[node])
    overdue = []
    for node in np.flatnonzero(progress.running & ~awaited).tolist():
        so_far = max(progress.now - progress.try_start[node], 0)
        this_try = medians.runtimes_beyond(source[node], so_far)
        if so_far > runtime[node] and this_try[-1] <= so_far:
            overdue.append(medians.night.scheduled.graph.names[source[node]])
        runtime[node] = progress.try_start[node] - progress.start[node] + this_try[MEDIAN]
    text = f"{some_of(overdue, 3)} is overdue, and taken to end at once: the batch may be later"
    return [Note("assumed", text, jobs=tuple(overdue), tonight=True)] if overdue else []


def _about_tonights_history(day: BatchDay, progress: Progress) -> list[Note]:
    starts = day.history.start[day.history.date == np.datetime64(day.date)] - day.day.opening
    if np.isnan(starts).any():
        text = "tonight's runs that have no start time cannot be placed before --as-of"
        return [Note("skipped", text, tonight=True)]
    if progress.now > 0 and not (starts <= progress.now).any():
        text = f"the history shows no run of {day.date} by then, so none has started"
        return [Note("assumed", text, tonight=True)]
    return []


def _unsettled(graph: Graph, progress: Progress) -> Graph:
    """A job that has begun waits for nothing, and one that is blocked leaves its races."""
    waiter, before = graph.predecessors.owners(), graph.predecessors.nodes
    if progress.begun.any():
        graph = replace(graph, predecessors=graph.predecessors.only(~progress.begun[waiter]))
        waiter, before = graph.predecessors.owners(), graph.predecessors.nodes
    stuck = graph.behind(progress.given_up | progress.held)
    lapsed = stuck[before] & ~stuck[waiter]
    return replace(graph, predecessors=graph.predecessors.only(~lapsed)) if lapsed.any() else graph
