"""Simulated nights: those that a search sees, and the others on which its plan is confirmed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from restart_dask.ifwhat.actions import NOTHING, Action
from restart_dask.ifwhat.candidates import Candidates, Offers
from restart_dask.ifwhat.overruns import Overruns
from restart_dask.ifwhat.planner import Targets
from restart_dask.ifwhat.question import is_deadline
from restart_dask.ifwhat.scenarios import ScenarioSet, only
from restart_dask.ifwhat.score import lateness
from restart_dask.model.graph import Edges, Flags, Floats, Graph, Indices
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import SlaConstraint
from restart_dask.simulate.simulation import Simulation

FIRST_SEARCH_NIGHT = 2**30
"""Far beyond the nights of any forecast."""

CELLS_AT_ONCE = 1_000_000
MOST_CELLS = 12_000_000
"""Nodes times nights in a trial, which holds several tables of that size."""


def trial_on(
    simulation: Simulation, nights: range, targets: Targets, offers: Iterable[Action]
) -> ScenarioSet:
    """A trial of the whole batch."""
    restarted = _restarted(simulation, nights, offers)
    return ScenarioSet(simulation.timeline, tuple(targets), *simulation.draws(nights), restarted)


def nights_that_count(latest: Floats, targets: Targets) -> Flags:
    """As in a forecast, a night on which a job fails for good breaks SLAs, but has no end.

    `latest` is the end of each night, or its longest run time.
    """
    finished = latest < UNFINISHED
    return finished | (any(target.name for target in targets) or not finished.any())


def search_trial(
    simulation: Simulation, menu: Candidates, targets: Targets, confidence: float
) -> tuple[ScenarioSet, Offers]:
    """A trial of only the nodes that are on a late path on one of its nights, and their offers."""
    _keep_freed_memory()
    timeline = simulation.timeline
    whole = timeline.queues or not all(map(is_deadline, targets))
    matters = np.full(len(timeline.graph), whole)
    nights = range(FIRST_SEARCH_NIGHT, FIRST_SEARCH_NIGHT)
    while len(nights) < (wanted := _nights_for(int(matters.sum()), timeline.queues, confidence)):
        more = range(nights.stop, nights.start + wanted)[: _chunk(timeline)]
        if not whole:
            run = trial_on(simulation, more, targets, ()).run(NOTHING)
            matters |= (Overruns(run, run.late > 0).through > 0).any(axis=1)
        nights = range(nights.start, more.stop)
    offers, nodes = menu.of(np.flatnonzero(matters).tolist()), np.flatnonzero(matters)
    tables = np.empty((3, len(nodes), len(nights)))
    for some in _chunks(nights, _chunk(timeline)):
        for table, drawn in zip(tables, simulation.draws(some), strict=True):
            table[:, some.start - nights.start : some.stop - nights.start] = drawn[nodes]
    (release, lag, runtime), restarted = tables, _restarted(simulation, nights, offers)
    if whole:
        return ScenarioSet(timeline, tuple(targets), release, lag, runtime, restarted), offers
    row = np.where(matters, np.cumsum(matters) - 1, -1).astype(np.int32)
    # A job may now wait for nothing, and its times must stay finite.
    np.maximum(release, -UNFINISHED, out=release)
    part, offers = _restricted(timeline, matters, row), offers.renumbered(row)
    moved = tuple(_last_only(_within(target, row), part.graph, offers) for target in targets)
    return ScenarioSet(part, moved, release, lag, runtime, restarted), offers


def _keep_freed_memory() -> None:
    """glibc keeps up to twice the largest block that was ever freed, if that was under 32 MiB.

    Otherwise each run of a trial would get its tables from the system afresh, which takes longer
    than the run. The block is never touched, so it costs nothing.
    """
    np.empty(31 * 2**20, np.uint8)


def _last_only(target: SlaConstraint, graph: Graph, offers: Offers) -> SlaConstraint:
    """A job cannot be the last of a target to end if another must wait for it."""
    if target.kind != "end_by" or len(target.nodes) == 1:
        return target
    must_wait = np.zeros(len(graph), np.bool_)
    must_wait[target.nodes] = True
    must_wait[[offer.node for offer in offers if offer.kind == "drop"]] = False
    edges = graph.predecessors
    return target._replace(nodes=np.setdiff1d(target.nodes, edges.nodes[must_wait[edges.owners()]]))


def _within(target: SlaConstraint, row: Indices) -> SlaConstraint:
    """One of whose nodes is never late is always met, if only the first has to start in time."""
    nodes = row[target.nodes]
    met = (nodes < 0).any() if target.kind == "start_by" else (nodes < 0).all()
    return (
        target._replace(nodes=nodes[:0], limit=np.inf)
        if met
        else target._replace(nodes=nodes[nodes >= 0])
    )


def _nights_for(nodes: int, queues: bool, confidence: float) -> int:
    """As many as are cheap, and enough to see some hundred misses if they fit in memory."""
    cheap = min(8192, (200_000 if queues else 500_000) // max(nodes, 1))
    enough = round((50 if queues else 200) / (1 - confidence))
    return max(128, min(max(cheap, enough), MOST_CELLS // max(nodes, 1), 200_000))


def _chunk(timeline: Problem) -> int:
    return max(16, min(1024, CELLS_AT_ONCE // max(len(timeline.graph), 1)))


def _chunks(nights: range, size: int) -> Iterator[range]:
    return (nights[first : first + size] for first in range(0, len(nights), size))


def _restarted(
    simulation: Simulation, nights: range, offers: Iterable[Action]
) -> dict[Action, Floats]:
    return {
        offer: simulation.runtimes(offer.node, nights, restart_after=offer.limits)
        for offer in offers
        if offer.limits
    }


def _restricted(timeline: Problem, kept: Flags, row: Indices) -> Problem:
    """Enough of a timeline for its `lanes`."""
    graph, nodes = timeline.graph, np.flatnonzero(kept)
    edges = graph.predecessors
    edges = only(edges, kept[edges.nodes] & kept[edges.owners()])
    part = Graph(
        tuple(graph.names[node] for node in nodes),
        Edges(np.append(edges.first[nodes], edges.first[-1]), row[edges.nodes]),
        graph.waits_for_first[nodes],
        row[graph.job_nodes[kept[graph.job_nodes]]],
    )
    columns = ("release", "lag", "runtime", "waits_from")
    return replace(timeline, graph=part, **{key: getattr(timeline, key)[nodes] for key in columns})


def confirmed(
    simulation: Simulation, targets: Targets, nights: int, executor: Executor
) -> tuple[Floats, Floats]:
    """The end and the `lateness` on each of the nights that `forecast` would simulate."""
    size = _chunk(simulation.timeline)
    seconds = size * len(simulation.timeline.graph) * 2e-8
    parts = list(_chunks(range(nights), size))
    shared = simulation, tuple(targets)
    found = executor.map(_confirm, shared, parts, name="confirm-nights", seconds_each=seconds)
    return np.concatenate([end for end, _ in found]), np.hstack([late for _, late in found])


def _confirm(shared: tuple[Simulation, Targets], nights: range) -> tuple[Floats, Floats]:
    simulation, targets = shared
    times = simulation.timeline.lanes(*simulation.draws(nights))
    return times.end.max(axis=0), lateness(targets, times)
