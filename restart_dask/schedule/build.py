"""From a batch day and the run-time model to the flat `Problem`."""

import math
from dataclasses import replace

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Floats, Graph, Indices
from restart_dask.model.history import History
from restart_dask.model.instances import Instances
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.schedule.branches import Branches, skip
from restart_dask.schedule.pending import from_now
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.progress import Progress
from restart_dask.schedule.recorded import Recorded
from restart_dask.schedule.slas import ON_TIME_WITHIN, slas_of


def build_problem(day: BatchDay, model: RuntimeModel | None = None) -> Problem:
    """The typical night of a batch day. Without a `model`, one is fitted."""
    return problem_of(day, Medians.of(day, model))


def problem_of(day: BatchDay, medians: Medians) -> Problem:
    """The typical night, from the medians of that day."""
    return likeliest(with_every_side(day, medians))


def with_every_side(day: BatchDay, medians: Medians) -> Problem:
    """The night on which no job is skipped, and slots are unlimited."""
    instances = Instances.of(day)
    if np.isfinite(instances.until).any():
        instances = _timetabled(day, medians, instances)
    return _problem(day, medians, instances)


def likeliest(problem: Problem) -> Problem:
    """`with_every_side` made typical: the likeliest sides are taken, and slots are limited."""
    release, lag, runtime = (it.copy() for it in (problem.release, problem.lag, problem.runtime))
    is_root = np.diff(problem.graph.predecessors.first) == 0
    skip(is_root, problem.branches.skipped, release, lag, runtime)
    return replace(problem, release=release, lag=lag, runtime=runtime).with_hosts({})


def as_recorded(
    day: BatchDay,
    instances: Instances,
    recorded: Recorded,
    release: Floats,
    runtime: Floats,
    waits_from: Floats,
) -> Problem:
    """A past night with these times and no lag. It skips what the night skipped."""
    none = np.zeros(len(runtime))
    progress = Progress.of(day, instances, recorded, none > 0)
    problem = Problem(
        day.clock,
        instances,
        progress,
        Branches.as_recorded(day.scheduled, instances, recorded.ran),
        _unsettled(instances.graph, progress),
        release,
        none,
        runtime,
        runtime,
        waits_from,
        none + np.inf,
        slas_of(day, instances),
        (),
    )
    return likeliest(problem)


def job_nodes(day: BatchDay, instances: Instances) -> Indices:
    """For each node, its job's place in the arrays of `Medians`; -1 at a gate."""
    return np.append(day.scheduled.graph.job_nodes, -1).astype(np.int32)[instances.job]


def _timetabled(day: BatchDay, medians: Medians, instances: Instances) -> Instances:
    """With the runs under `repeat.every` that fit on the typical night, each at its time there."""
    draft, paused = likeliest(_problem(day, medians, instances)), np.isfinite(instances.until)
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
    graph, source, opening = instances.graph, job_nodes(day, instances), day.clock.opening
    runtime, lag = (np.append(it, 0)[source] for it in (medians.runtime, medians.lag))
    own_factor = factors_by_node(medians, instances)
    runtime, median = runtime * own_factor, runtime * own_factor
    arrival, learned = (np.append(it, np.nan)[source] for it in (medians.arrival, medians.start))
    own = np.fmax(instances.not_before, np.where(instances.run == 0, learned, np.nan))
    arrival += (later := since_first_run(instances))

    tries = day.tonight if day.replay or day.as_of is not None else History.of()
    recorded = Recorded.of(tries, instances, opening, math.inf if day.as_of is None else day.as_of)
    progress = Progress.of(day, instances, recorded, np.append(medians.tolerated, False)[source])
    overtaken = progress.overtaken(graph)
    if day.replay:
        recorded = Recorded.of(tries, instances, opening)
        branches = Branches.as_recorded(day.scheduled, instances, recorded.ran)
        several = instances.is_one_of_several & recorded.ran
        arrival = np.where(several & ~np.isnan(arrival), recorded.released, arrival)
        factor = np.append(medians.factor, np.nan)[source]
        replayed = recorded.length * factor
        runtime = np.where(several & np.isnan(arrival) & ~np.isnan(replayed), replayed, runtime)
    else:
        branches = Branches.of(day.scheduled, instances, recorded.ran, overtaken | recorded.skipped)

    is_arrival = ~np.isnan(arrival)
    timeout = instances.by_node(day.scheduled, "timeout")
    problem = Problem(
        day.clock,
        instances,
        progress,
        branches,
        _unsettled(graph, progress),
        np.fmax(own, arrival),
        lag,
        runtime,
        median,
        np.where(is_arrival & ~progress.begun, own, np.nan),
        np.where(timeout > 0, timeout, np.inf),
        slas_of(day, instances, (branches.chance < 1) & (runtime > 0)),
        medians.notes,
    )
    if day.as_of is None:
        return problem
    return from_now(problem, medians, source, later, tries.start - opening)


def factors_by_node(medians: Medians, instances: Instances) -> Floats:
    """By how much each repeat or copy always differs from its job's median run time."""
    by_node, factors = np.ones(len(instances.graph)), medians.model.instance_factors
    for name in filter(instances.graph.node.__contains__, factors):
        nodes = instances.nodes_of(name)[: len(factors[name])]
        by_node[nodes] = factors[name][: len(nodes)]
    return by_node


def since_first_run(instances: Instances) -> Floats:
    """How long after its job's first run each node is due. Its input comes that much later."""
    first = np.append(instances.due[instances.by_job.nodes[instances.by_job.first[:-1]]], 0)
    with np.errstate(invalid="ignore"):
        later: Floats = instances.due - first[instances.job]
    return np.nan_to_num(later, posinf=0, neginf=0)


def _unsettled(graph: Graph, progress: Progress) -> Graph:
    """A job that has begun waits for nothing. A blocked or skipped one leaves its `any` groups."""
    graph = graph.only(~progress.begun[graph.predecessors.owners()])
    waiter, before = graph.predecessors.owners(), graph.predecessors.nodes
    is_out = (graph.behind(progress.given_up | progress.held) | progress.skipped)[before]
    has_another_way = np.bincount(waiter[~is_out], minlength=len(graph)) > 0
    return graph.only(~(is_out & (graph.waits_for_first & has_another_way)[waiter]))
