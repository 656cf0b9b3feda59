"""Simulated annealing: the cheapest actions that satisfy the late paths of enough nights.

A move adds an action, drops one, or trades one for another on a path that they share. Its effect
is worked out on the paths of those actions alone. Too many late nights are penalised, at a price
that rises while there are too many and falls while there are not.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.ifwhat.local_search.late_paths import LatePaths
from restart_dask.model.compiled import lean, step, wide
from restart_dask.model.graph import Edges, Flags, Floats, Indices
from restart_dask.schedule.slas import ON_TIME_WITHIN

MOVES_AN_ACTION = 300
"""For each action of the plan. Five times as many make plans no cheaper."""
MOST_VISITS = 30_000_000
"""Entries that one run may visit: a tenth of a second, since nothing can interrupt it."""
PRICE_RANGE = 20.0
"""In one run, the price of a late night can move by so many powers of e."""
GREEDY_DISCOUNT = 10.0
"""Where actions are only added, the price starts so low that the best bargains come first."""
COOLING = 4.0
"""How many times colder a run ends than it begins."""
SWAPS, DROPS = 0.5, 0.2
"""Shares of the moves. The rest add an action."""

_STRIDE = 1_000_003
"""A prime, so that the groups are looked through in a scattered order."""
_NONE = wide(-1)
"""No action. A plain -1 would be compiled for as a type of its own."""


class Covering(NamedTuple):
    """An *event* is one row of a `Score` on one night. It is late if any of its paths is."""

    paths_of: Edges
    """For each action."""
    saving: Floats
    """For each entry of `paths_of`."""
    actions_of: Edges
    """For each path."""
    need: Floats
    event: Indices
    row: Indices
    """Of each path."""
    allowed: NDArray[np.int64]
    """Late events, for each row."""
    cost: Floats
    group: Indices
    unit: float
    """Seconds of lateness that weigh as much as one more late event."""
    cap: float
    """Seconds beyond which a path counts as no later, as its night will be excused."""

    @classmethod
    def of(
        cls,
        paths: LatePaths,
        row: NDArray[np.int64],
        allowed: NDArray[np.int64],
        cost: Floats,
        group: Indices,
        late_by: float,
    ) -> "Covering":
        """`late_by` is how far the present plan is from its goal."""
        by_path, by_action = paths.savings, paths.savings.tocsc()
        unit = float(np.median(np.abs(by_path.data[:1000]))) if by_path.nnz else 1.0
        return cls(
            Edges(by_action.indptr.astype(np.int32), by_action.indices.astype(np.int32)),
            by_action.data,
            Edges(by_path.indptr.astype(np.int32), by_path.indices.astype(np.int32)),
            paths.need - ON_TIME_WITHIN,
            (paths.night * len(allowed) + row).astype(np.int32),
            row.astype(np.int32),
            allowed,
            # A free action is not taken for nothing.
            np.where(cost > 0, cost, 1e-6 * cost[cost > 0].min(initial=1)),
            group,
            unit,
            2 * max(late_by, 0) + 10 * unit,
        )


class AnnealingRun(NamedTuple):
    taken: Flags
    temperature: float
    """As a share of the mean cost of the actions `taken`. At 0, actions are only added."""
    seed: int


class _Walk(NamedTuple):
    choice: NDArray[np.int64]
    """For each group, its action or -1."""
    best: NDArray[np.int64]
    short: Floats
    """By how much each path is late."""
    late_paths: Indices
    """For each event."""
    misses: NDArray[np.int64]
    depth: Floats
    """For each row, the lateness of all of its paths."""
    price: Floats


def annealed(covering: Covering, run: AnnealingRun) -> tuple[float, Flags]:
    """The cheapest plan met on the way, and its cost; else the last plan, and infinity."""
    cost, rows, taken = covering.cost, len(covering.allowed), np.flatnonzero(run.taken)
    short = covering.need.copy()
    late = short > 0
    late_paths = np.bincount(covering.event[late], minlength=covering.event.max(initial=0) + 1)
    misses = np.bincount(np.flatnonzero(late_paths) % rows, minlength=rows)
    depth = np.bincount(covering.row, short.clip(0, covering.cap), rows).astype(np.float64)
    choice = np.full(covering.group.max() + 1, -1)
    start = choice.copy()
    start[covering.group[taken]] = taken

    paid = taken[cost[taken] > 1e-3 * cost[taken].max(initial=0)]
    scale = float(cost[paid].mean() if len(paid) else cost.min())
    price = scale * np.minimum((len(paid) + 1) / (covering.allowed + 1), 1)
    price /= 1 if run.temperature else GREEDY_DISCOUNT * (1 + covering.cap / covering.unit)
    useful = int(np.count_nonzero(np.diff(covering.paths_of.first)))
    moves = max(min(MOVES_AN_ACTION, 10 * useful) * (len(paid) + 3), 4 * useful)
    # A move visits the paths of two actions twice, and busy actions are the likelier to be picked.
    sizes = np.diff(covering.paths_of.first).astype(np.float64)
    moves = min(moves, max(int(MOST_VISITS * sizes.sum() / (4 * sizes @ sizes + 1)), 300))
    state = _Walk(choice, start, short, late_paths.astype(np.int32), misses, depth, price)
    draws = np.random.default_rng(run.seed).random((moves if useful else 0, 5))
    least = _walk(covering, state, draws, scale * run.temperature)
    return least, np.isin(np.arange(len(cost)), state.choice, kind="table")


@lean
def _walk(covering: Covering, state: _Walk, draws: Floats, temperature: float) -> float:
    """Start from `state.best`, and leave the result in `state.choice`."""
    choice, group_of, growth = (
        state.choice,
        covering.group,
        math.exp(PRICE_RANGE / (len(draws) + 1)),
    )
    cost, least = _restore(covering, state), np.inf
    for move in range(len(draws) + 1):
        for row in range(len(state.price)):
            state.price[row] *= growth if state.misses[row] > covering.allowed[row] else 1 / growth
        penalty = _penalty(covering, state)
        if penalty == 0 and cost < least * (1 - 1e-12):
            least = cost
            for group in range(len(choice)):
                state.best[group] = choice[group]
        if move == len(draws) or (temperature == 0 and penalty == 0):
            break
        kind, luck = draws[move, 0] if temperature else 1.0, -math.log(1 - draws[move, 1])
        out, new = _proposal(covering, state, kind, draws[move, 2:], penalty > 0)
        old = choice[group_of[new]] if new >= 0 else _NONE
        out = _NONE if out == old else out
        extra = _cost(covering, new) - _cost(covering, old) - _cost(covering, out)
        most = luck * temperature / COOLING ** (move / len(draws)) + penalty - extra
        if most < 0 or (new == old and out < 0) or (temperature == 0 and extra < 0):
            continue
        _exchange(covering, state, old, new)
        _exchange(covering, state, out, _NONE)
        if _penalty(covering, state) < most:
            cost += extra
        else:
            _exchange(covering, state, _NONE, out)
            _exchange(covering, state, new, old)
    if least < np.inf:
        least = _restore(covering, state)
        for group in range(len(choice) if temperature else 0):
            out = choice[group]
            _exchange(covering, state, out, _NONE)
            if _penalty(covering, state) > 0:
                _exchange(covering, state, _NONE, out)
            else:
                least -= _cost(covering, out)
    return least


@step
def _proposal(
    covering: Covering, state: _Walk, kind: float, draws: Floats, is_late: bool
) -> tuple[int, int]:
    """An action to drop and one to take. Either may be -1."""
    out, path, groups, paths = _NONE, _NONE, len(state.choice), len(state.short)
    if kind < SWAPS + DROPS:
        first = int(draws[0] * groups)
        for offset in range(groups):
            out = state.choice[(first + offset * _STRIDE) % groups]
            if out >= 0:
                break
        if out >= 0 and kind < SWAPS:
            path = _any_of(covering.paths_of, out, draws[1])
    else:
        first = int(draws[0] * paths)
        for offset in range(paths):
            path = (first + offset) % paths
            row = covering.row[path]
            failing = state.misses[row] > covering.allowed[row]
            if not is_late or (failing and state.short[path] > 0):
                break
    return out, _any_of(covering.actions_of, path, draws[2]) if path >= 0 else _NONE


@step
def _any_of(edges: Edges, owner: int, draw: float) -> int:
    count = edges.first[owner + 1] - edges.first[owner]
    return wide(edges.nodes[edges.first[owner] + int(draw * count)]) if count else _NONE


@step
def _cost(covering: Covering, action: int) -> float:
    return float(covering.cost[action]) if action >= 0 else 0.0


@step
def _penalty(covering: Covering, state: _Walk) -> float:
    """The depth of lateness shows the way where no single action would put a night on time."""
    total = 0.0
    for row in range(len(state.price)):
        excess = state.misses[row] - covering.allowed[row]
        if excess > 0:
            depth = max(state.depth[row], 0.0) / (covering.unit * state.misses[row])
            total += state.price[row] * excess * (1 + depth)
    return total


@step
def _restore(covering: Covering, state: _Walk) -> float:
    """Go to `state.best`, and return its cost."""
    cost = 0.0
    for group in range(len(state.choice)):
        if state.choice[group] != state.best[group]:
            _exchange(covering, state, state.choice[group], state.best[group])
        cost += _cost(covering, state.best[group])
    return cost


@step
def _exchange(covering: Covering, state: _Walk, old: int, new: int) -> None:
    """Give up one action and take another of its group. Either may be -1."""
    (first, paths), cap = covering.paths_of, covering.cap
    for action, sign in ((old, 1.0), (new, -1.0)):
        if action < 0:
            continue
        state.choice[covering.group[action]] = action if sign < 0 else -1
        for entry in range(first[action], first[action + 1]):
            path = paths[entry]
            before = state.short[path]
            state.short[path] = after = before + sign * covering.saving[entry]
            # No branch here, as none could be predicted.
            row, event = covering.row[path], covering.event[path]
            state.depth[row] += min(max(after, 0.0), cap) - min(max(before, 0.0), cap)
            others = state.late_paths[event] - (before > 0)
            state.late_paths[event] = others + (after > 0)
            state.misses[row] += (others == 0) * ((after > 0) - (before > 0))
