"""Slack where slots are limited, by parametric simulation.

There a delay can change who gets a slot, so a long delay may do less harm than a short one, and no
sample of delays proves a slack. But as one job's delay grows, every time of the night either stays
or moves with it, until a moving event overtakes another. So the delay is raised from one such
breakpoint to the next, and the night is played again at each, until a deadline is passed.
"""

import numpy as np

from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slas import ON_TIME_WITHIN

MOST_REPLAYED = 3_000_000
"""Nodes times replays: about a quarter of a second. A slack stays at what was proven by then.

Where that would not try each job once, none is tried."""

_MOST_CELLS = 100_000
"""Nodes times jobs that are tried side by side, which keeps the arrays in the cache."""

_NUDGE = 2.0**-13
"""Seconds: the delay that shows what moves. A power of two keeps whole seconds exact."""


def proven_delays(
    problem: Problem, deadlines: Times, nodes: Indices, floor: Floats, ceiling: Floats
) -> tuple[Floats, Indices]:
    """How far each of `nodes` may be delayed: from its `floor`, which is safe, up to its `ceiling`.

    No node may start or end after its `deadlines`. The first nodes are tried first. Also gives
    those that were not tried to the end, and so may have more.
    """
    size = len(problem.graph)
    delay, pending, budget = floor.copy(), np.arange(len(nodes)), MOST_REPLAYED
    if 2 * size * len(nodes) > budget:
        return floor, nodes
    while len(pending) and budget > 0:
        lanes, pending = np.split(pending, [_MOST_CELLS // size + 1])
        # A replay costs Python about as much as a thousand nodes cost the kernel.
        budget -= 2 * size * len(lanes) + 2000
        at, nudged = (_delayed(problem, nodes[lanes], delay[lanes] + it) for it in (0, _NUDGE))
        holds, holds_on = (_room(deadlines, it, True) >= -ON_TIME_WITHIN for it in (at, nudged))
        shift = [(after - before) / _NUDGE for before, after in zip(at, nudged, strict=True)]
        moves = [it > 0.5 for it in shift]
        jumps = np.any(
            [(abs(a - b) > 0.25).any(axis=0) for a, b in zip(shift, moves, strict=True)], axis=0
        )
        step = np.minimum(_room(deadlines, nudged, *moves), _to_breakpoint(problem, at, nudged))
        step = _NUDGE + np.where(jumps, 0, np.maximum(step, 0))
        delay[lanes] += np.where(holds, np.where(holds_on, step, 0), -_NUDGE)
        going_on = holds & holds_on & (delay[lanes] < ceiling[lanes] + _NUDGE)
        pending = np.concatenate((lanes[going_on & np.isfinite(delay[lanes])], pending))
    # The delay that a pending job has reached is a breakpoint, and has not been played itself.
    delay[pending] -= _NUDGE
    return np.clip(delay, floor, ceiling), nodes[pending]


def _delayed(problem: Problem, nodes: Indices, delay: Floats) -> Times:
    """A lane for each node. The delay of an external job is that of its input."""
    release, runtime = (
        np.repeat(it[:, None], len(nodes), 1) for it in (problem.release, problem.runtime)
    )
    is_input, lanes = ~np.isnan(problem.waits_from[nodes]), np.arange(len(nodes))
    release[nodes, lanes] += delay * is_input
    runtime[nodes, lanes] += delay * ~is_input
    return problem.lanes(release, problem.lag, runtime)


def _room(
    deadlines: Times, times: Times, starts: Flags | bool, ends: Flags | bool = True
) -> Floats:
    """For each lane, the least time to a deadline among some starts and ends."""
    to_start, to_end = (limit[:, None] - time for limit, time in zip(deadlines, times, strict=True))
    least = (
        to_start.min(0, where=starts, initial=np.inf),
        to_end.min(0, where=ends, initial=np.inf),
    )
    return np.asarray(np.minimum(*least))


def _to_breakpoint(problem: Problem, at: Times, nudged: Times) -> Floats:
    """For each lane, how far past the nudge a moving event overtakes one that bears on it."""
    edges, slots = problem.graph.predecessors, problem.slots
    waiter, holder = edges.owners(), slots.needs.owners()
    (ready_at, ready), ends = map(problem.ready, (at, nudged)), nudged.end
    ready_moves, end_moves = ready - ready_at > _NUDGE / 2, ends - at.end > _NUDGE / 2
    with np.errstate(invalid="ignore"):
        gaps = np.abs(ready[waiter] - ends[edges.nodes])
    is_race = problem.graph.waits_for_first[waiter, None]
    closes = (end_moves[edges.nodes] != is_race) & (ready_moves[waiter] == is_race)
    least = gaps.min(0, where=closes, initial=np.inf)
    to_input = (ends - nudged.start).min(
        0, where=(nudged.start > at.start) & ~end_moves, initial=np.inf
    )

    # Each host's events are sorted in a stretch of time of its own.
    spans = np.broadcast_to(slots.spans.reshape(-1, 1), (slots.spans.size, ends.shape[1]))
    host = np.concatenate((slots.needs.nodes, slots.needs.nodes, slots.outages.owners().repeat(2)))
    events = np.concatenate((ready[holder], ends[holder], spans))
    stretch = 2.0 ** np.ceil(np.log2(2 * np.ptp(events) + 1))
    order = np.argsort((events + stretch * host[:, None]).T.copy(), axis=1).T
    moving = np.concatenate(
        (ready_moves[holder], end_moves[holder], np.zeros(spans.shape, np.bool_))
    )
    events, moving = np.take_along_axis(events, order, 0), np.take_along_axis(moving, order, 0)
    closes = moving[:-1] & ~moving[1:] & (np.diff(np.sort(host)) == 0)[:, None]
    on_hosts = np.diff(events, axis=0).min(0, where=closes, initial=np.inf)
    return np.asarray(np.min([least, to_input, on_hosts], axis=0))
