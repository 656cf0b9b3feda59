"""How much later each job may end, if all others take their typical time.

With limited slots a delay can change who gets a slot, so a longer one may even do less harm than
a shorter. There the dependencies give only a ceiling. The floor is the delay that changes no
other job's turn, which is safe by construction. Between the two, a slack is accepted once the
night has been played again with each eighth of it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from restart_dask.model.graph import Edges, Floats, Indices
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.or_slack import Network, latest
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint

MOST_REPLAYED = 150_000
"""Jobs tried times nodes in the night. Other jobs than the tightest keep their floor."""

_ROUNDS = 5
_EIGHTHS = np.arange(1, 9) / 8


class Slack(NamedTuple):
    """Seconds, for each node."""

    to_end: Floats
    to_sla: Floats
    """Infinite where no delay breaks an SLA, and negative on a path that breaks one already."""


class _Deadlines(NamedTuple):
    on_ends: Floats
    on_starts: Sequence[tuple[Indices, float]]
    """Groups of nodes, of which one must start by a time."""


def slack(timeline: Problem, times: Times) -> Slack:
    nodes = len(timeline.graph)
    finish = SlaConstraint("process", "", "end_by", times.last_end, timeline.graph.job_nodes, None)
    deadlines = [it for it in timeline.promises if _can_be_delayed(it)]
    return Slack(
        _slack_to(timeline, times, [finish]) if nodes else np.zeros(0),
        _slack_to(timeline, times, deadlines) if deadlines else np.full(nodes, np.inf),
    )


def _can_be_delayed(promise: SlaConstraint) -> bool:
    """A job's own run-time alarms say nothing of when it may end."""
    return promise.kind != "min_run" and (promise.owner, promise.kind) != ("job", "max_run")


def _slack_to(timeline: Problem, times: Times, promises: list[SlaConstraint]) -> Floats:
    on_ends = np.full(len(times.end), np.inf)
    for promise in promises:
        if promise.kind != "start_by":
            since = times.start[promise.nodes].min() if promise.kind == "max_run" else 0
            on_ends[promise.nodes] = np.minimum(on_ends[promise.nodes], since + promise.limit)
    on_starts = [(it.nodes, it.limit) for it in promises if it.kind == "start_by"]
    ceiling = _room(timeline, times, _Deadlines(on_ends, on_starts))
    if not timeline.queues:
        return ceiling

    holders = np.flatnonzero(timeline.slots.host >= 0).astype(np.int32)
    turns = list(zip(holders[:, None], times.start[holders].tolist(), strict=True))
    on_ends = np.minimum(on_ends, _when_hosts_fill(timeline, times))
    floor = np.minimum(_room(timeline, times, _Deadlines(on_ends, on_starts + turns)), ceiling)
    allowed = [max(float(promise.late_by(times)), 0) for promise in promises]

    def overrun(tried: Times) -> Floats:
        each = (it.late_by(tried) - limit for it, limit in zip(promises, allowed, strict=True))
        return np.asarray(np.max(list(each), axis=0))

    horizon = max(times.last_end, *(promise.limit for promise in promises)) + times.last_end
    return _replayed(timeline, floor, ceiling, horizon - times.end, overrun)


def _room(timeline: Problem, times: Times, deadlines: _Deadlines) -> Floats:
    network, deadline = _with_start_marks(timeline, times, deadlines)
    room = latest(network, deadline)[: len(times.end)] - times.end
    return np.where(np.abs(room) <= ON_TIME_WITHIN, 0, room)


def _with_start_marks(
    timeline: Problem, times: Times, deadlines: _Deadlines
) -> tuple[Network, Floats]:
    """The night with a node for each start that has a deadline, and a gate for each group."""
    graph, groups = timeline.graph, deadlines.on_starts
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
    release = np.where(graph.is_job, times.end - timeline.runtime - timeline.lag, -np.inf)
    network = Network(
        Edges(np.cumsum(counts).astype(np.int32), rows.astype(np.int32)),
        np.concatenate((graph.waits_for_first, np.zeros(len(marked)), gates)).astype(np.bool_),
        np.concatenate((release, (times.start - timeline.lag)[marked], -np.inf * gates)),
        np.concatenate((timeline.lag + timeline.runtime, timeline.lag[marked], 0 * gates)),
        np.concatenate((times.end, times.start[marked], first_starts)),
    )
    on_marks = np.repeat(np.where(several, np.inf, limits), sizes)
    return network, np.concatenate((deadlines.on_ends, on_marks, limits[several]))


def _when_hosts_fill(timeline: Problem, times: Times) -> Floats:
    """For each job, the first time from its end at which its host has no slot to spare."""
    slots, fills = timeline.slots, np.full(len(times.end), np.inf)
    order = np.argsort(slots.host, kind="stable")
    bounds = np.searchsorted(slots.host[order], np.arange(len(slots.capacity) + 1))
    for host, capacity in enumerate(slots.capacity):
        nodes = order[bounds[host] : bounds[host + 1]]
        taken = np.sort(times.start[nodes] - timeline.lag[nodes]) + ON_TIME_WITHIN
        in_use = np.arange(1, len(nodes) + 1) - np.searchsorted(np.sort(times.end[nodes]), taken)
        downs = slots.spans[slots.outages.of(host), 0]
        full = np.sort([*taken[in_use >= capacity] - ON_TIME_WITHIN, *downs, np.inf])
        fills[nodes] = full[np.searchsorted(full, times.end[nodes] - ON_TIME_WITHIN)]
    return fills


def _replayed(
    timeline: Problem,
    floor: Floats,
    ceiling: Floats,
    endless: Floats,
    overrun: Callable[[Times], Floats],
) -> Floats:
    """Each floor, raised as far as playing the night again confirms. `endless` stands for inf."""
    confirmed = floor.copy()
    nodes = np.flatnonzero(timeline.graph.is_job & (ceiling > np.maximum(floor, 0)))
    nodes = nodes[np.argsort(ceiling[nodes], kind="stable")][: MOST_REPLAYED // len(floor)]
    hope = np.minimum(ceiling, endless)[nodes]
    for round_ in range(_ROUNDS):
        good, bad, over = np.zeros(len(nodes)), np.full(len(nodes), np.inf), np.zeros(len(nodes))
        for share in _EIGHTHS:
            lanes = np.flatnonzero(np.isinf(bad))
            delay = hope[lanes] * share
            runtime = np.repeat(timeline.runtime[:, None], len(lanes), axis=1)
            runtime[nodes[lanes], np.arange(len(lanes))] += delay
            over[lanes] = overrun(timeline.lanes(timeline.release, timeline.lag, runtime))
            fails = over[lanes] > ON_TIME_WITHIN
            good[lanes[~fails]], bad[lanes[fails]] = delay[~fails], delay[fails]
        holds = np.isinf(bad)
        confirmed[nodes[holds]] = ceiling[nodes[holds]] if round_ == 0 else hope[holds]
        # An overrun that grows with the delay says how much to take back; a jump does not.
        fallback = good if round_ >= _ROUNDS - 3 else (good + bad) / 2
        hope = np.where((bad - over >= good) & (round_ < _ROUNDS - 2), bad - over, fallback)
        going_on = ~holds & (hope > np.maximum(floor[nodes], ON_TIME_WITHIN))
        nodes, hope = nodes[going_on], hope[going_on]
    return confirmed
