"""How much later each job may end, if all others take their typical time.

With limited slots the dependencies give only a ceiling. The floor is the delay that changes no
other job's turn, which is safe by construction. `queue_slack` proves what it can between the two.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from restart_dask.model.graph import Edges, Flags, Floats, Indices
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.or_slack import TimedGraph, latest
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queue_slack import proven_delays
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint


class Slack(NamedTuple):
    """Seconds, for each node."""

    to_end: Floats
    to_sla: Floats
    """Infinite where no delay breaks an SLA, and negative on a path that breaks one already."""
    unproven: Flags
    """``[to_end or to_sla, node]``: where there may be more slack than could be proven."""


class _Deadlines(NamedTuple):
    on_ends: Floats
    on_starts: Sequence[tuple[Indices, float]]
    """Groups of nodes, of which one must start by a time."""


def slack(problem: Problem, times: Times, nodes: Indices | None = None) -> Slack:
    """Where slots are limited, the effort of proving slack goes to some `nodes`, or to all jobs."""
    jobs = problem.graph.job_nodes
    finish = SlaConstraint("process", "", "end_by", times.last_end, jobs, None)
    (to_end, open_end), (to_sla, open_sla) = (
        _slack_to(problem, times, slas, jobs if nodes is None else nodes)
        for slas in ([finish], _delayable(problem))
    )
    return Slack(to_end, to_sla, np.array([open_end, open_sla]))


def sla_slack(problem: Problem, times: Times, nodes: Indices) -> Floats:
    """For each node. Where slots are limited, only those of `nodes` are raised above the floor."""
    return _slack_to(problem, times, _delayable(problem), nodes)[0]


def _delayable(problem: Problem) -> list[SlaConstraint]:
    """A job's own run-time alarms say nothing of when it may end."""
    runs = ~problem.branches.skipped
    return [
        sla._replace(nodes=sla.nodes[runs[sla.nodes]], optional=None)
        for sla in problem.slas
        if sla.kind != "min_run" and not sla.is_alarm_of_a_job and runs[sla.nodes].any()
    ]


def _slack_to(
    problem: Problem, times: Times, slas: list[SlaConstraint], nodes: Indices
) -> tuple[Floats, Flags]:
    unproven = np.zeros(len(times.end), np.bool_)
    if not slas or not len(nodes):
        return np.full(len(unproven), np.inf), unproven
    on_starts = [(it.nodes, it.limit) for it in slas if it.kind == "start_by"]
    on_ends = _deadlines(times, slas, as_now=False).end
    ceiling = _room(problem, times, _Deadlines(on_ends, on_starts))
    if not problem.queues:
        return ceiling, unproven

    holders = np.unique(problem.slots.needs.owners())
    turns = list(zip(holders[:, None], times.start[holders].tolist(), strict=True))
    on_ends = np.minimum(on_ends, _when_hosts_fill(problem, times))
    floor = np.minimum(_room(problem, times, _Deadlines(on_ends, on_starts + turns)), ceiling)
    nodes = nodes[(ceiling[nodes] > np.maximum(floor[nodes], 0)) & ~problem.progress.ended[nodes]]
    nodes = nodes[np.argsort(ceiling[nodes], kind="stable")]
    deadlines = _deadlines(times, slas, as_now=True)
    floor[nodes], pending = proven_delays(
        problem, deadlines, nodes, np.maximum(floor[nodes], 0), ceiling[nodes]
    )
    unproven[pending] = True
    return floor, unproven


def _deadlines(times: Times, slas: list[SlaConstraint], *, as_now: bool) -> Times:
    """For each node. With `as_now`, an SLA that is broken may stay broken by as much."""
    on_starts, on_ends = np.full((2, len(times.end)), np.inf)
    for sla in slas:
        first = sla.nodes[times.start[sla.nodes].argmin()]
        limit = sla.limit + (max(float(sla.late_by(times)), 0) if as_now else 0)
        if sla.kind == "start_by":
            on_starts[first] = min(on_starts[first], limit)
        else:
            since = times.start[first] if sla.kind == "max_run" else 0
            on_ends[sla.nodes] = np.minimum(on_ends[sla.nodes], since + limit)
    return Times(on_starts, on_ends)


def _room(problem: Problem, times: Times, deadlines: _Deadlines) -> Floats:
    network, deadline = _with_start_marks(problem, times, deadlines)
    room = latest(network, deadline)[: len(times.end)] - times.end
    return np.where(np.abs(room) <= ON_TIME_WITHIN, 0, room)


def _with_start_marks(
    problem: Problem, times: Times, deadlines: _Deadlines
) -> tuple[TimedGraph, Floats]:
    """The night with a node for each start that has a deadline, and a gate for each group."""
    graph, groups = problem.graph, deadlines.on_starts
    marked = np.concatenate([np.zeros(0, np.int32), *(nodes for nodes, _ in groups)])
    sizes = np.array([len(nodes) for nodes, _ in groups], np.int64)
    limits = np.array([limit for _, limit in groups])
    offsets, several = np.cumsum(sizes) - sizes, sizes > 1
    first_starts: Floats = np.minimum.reduceat(times.start[marked], offsets)[several]
    marks = len(graph) + np.flatnonzero(np.repeat(several, sizes))

    inputs = np.diff(graph.predecessors.first)
    counts = np.concatenate(([0], inputs, inputs[marked], sizes[several]))
    rows = np.concatenate([graph.predecessors.nodes, *map(graph.predecessors.of, marked), marks])
    gates = np.ones(several.sum())
    # Waiting for a slot or an input counts as a release, so the network ends as the night does.
    release = np.where(graph.is_job, times.end - problem.runtime - problem.lag, -np.inf)
    network = TimedGraph(
        Edges(np.cumsum(counts).astype(np.int32), rows.astype(np.int32)),
        np.concatenate((graph.waits_for_first, np.zeros(len(marked)), gates)).astype(np.bool_),
        np.concatenate((release, (times.start - problem.lag)[marked], -np.inf * gates)),
        np.concatenate((problem.lag + problem.runtime, problem.lag[marked], 0 * gates)),
        np.concatenate((times.end, times.start[marked], first_starts)),
    )
    on_marks = np.repeat(np.where(several, np.inf, limits), sizes)
    return network, np.concatenate((deadlines.on_ends, on_marks, limits[several]))


def _when_hosts_fill(problem: Problem, times: Times) -> Floats:
    """For each job, the first time from its end at which a host of its has no room to spare."""
    slots, fills = problem.slots, np.full(len(times.end), np.inf)
    holder, order = slots.needs.owners(), np.argsort(slots.needs.nodes, kind="stable")
    bounds = np.searchsorted(slots.needs.nodes[order], np.arange(len(slots.capacity) + 1))
    for host in np.flatnonzero(np.diff(bounds)).tolist():
        edges = order[bounds[host] : bounds[host + 1]]
        nodes, amounts = holder[edges], slots.amounts[edges]
        taken = times.start[nodes] - problem.lag[nodes]
        events = np.concatenate((times.end[nodes] - ON_TIME_WITHIN, taken))
        in_turn = np.argsort(events, kind="stable")
        in_use = np.cumsum(np.concatenate((-amounts, amounts))[in_turn])
        is_full = (in_use + amounts.max() > slots.capacity[host]) & (in_turn >= len(nodes))
        downs = slots.spans[slots.outages.of(host), 0]
        full = np.sort(np.concatenate((events[in_turn][is_full], downs, [np.inf])))
        own = full[np.searchsorted(full, times.end[nodes] - ON_TIME_WITHIN)]
        fills[nodes] = np.minimum(fills[nodes], own)
    return fills
