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
from restart_dask.model.compiled import index, lean, step, wide
from restart_dask.model.graph import Edges, Flags, Floats, Indices
from restart_dask.schedule.slas import ON_TIME_WITHIN

MOVES_AN_ACTION = 300
"""For each action of the plan. Twice as many make plans under 1% cheaper."""
MOST_VISITS = 30_000_000
"""Entries that one run may visit: a tenth of a second, since nothing can interrupt it."""
PRICE_RANGE = 20.0
"""In one run, the price of a late night can move by so many powers of e."""
TOURNAMENT = 16
"""A new action is the one of up to so many on a path that saves most for its price. That
does as much for a plan as five times the moves."""
SWAPS, DROPS = 0.5, 0.2
"""Shares of the moves. The rest add an action."""

_STRIDE = 1_000_003
"""A prime, so that the groups are looked through in a scattered order."""
_NONE = wide(-1)
"""No action. A plain -1 would be compiled for as a type of its own."""

_PATH = np.dtype([("short", "f8"), ("event", "u4"), ("row", "u4")])
"""By how much a path is late. An *event* is a row of a `Score` on one night."""
_ROW = np.dtype([("excess", "i8"), ("allowed", "i8"), ("depth", "f8"), ("price", "f8")])
"""Its late events beyond those allowed, and the lateness of all of its paths."""


class PriceList(NamedTuple):
    """The actions on offer. A plan takes at most one of each group."""

    cost: Floats
    group: Indices


class _Walk(NamedTuple):
    paths_of: Edges
    """For each action."""
    saving: Floats
    """For each entry of `paths_of`."""
    paths: NDArray[np.void]
    late_paths: NDArray[np.int64]
    """For each event, which is late if any of its paths is."""
    rows: NDArray[np.void]
    cap: float
    """Seconds beyond which a path counts as no later, as its night will be excused."""


def annealed(
    paths: LatePaths,
    allowed: NDArray[np.int64],
    prices: PriceList,
    taken: Flags,
    *,
    late_by: float,
    temperature: float,
    seed: int,
) -> Flags:
    """The cheapest plan met on a walk from `taken` that is late on no more nights than `allowed`.

    Without one, it is where the walk ends. `late_by` is how far `taken` is from that goal.
    `temperature` is a share of the mean cost of its actions. At 0, actions are only added.
    """
    by_path, by_action = paths.savings, paths.savings.tocsc()
    if not by_path.nnz:
        return taken
    # A free action is not taken for nothing.
    cheapest = float(min(prices.cost[prices.cost > 0], default=1))
    cost, paid = prices.cost.clip(1e-6 * cheapest), prices.cost[taken & (prices.cost > 0)]
    scale = float(paid.mean()) if len(paid) else cheapest
    # So many seconds of lateness weigh as much as one more late event.
    unit = float(np.median(np.abs(by_path.data[:1000])))
    cap = 2 * max(late_by, 0) + 10 * unit
    paths_of, actions_of = (
        Edges(it.indptr.astype(np.int32), it.indices.astype(np.int32))
        for it in (by_action, by_path)
    )

    merits = by_path.data.clip(max=cap) / cost.clip(cheapest)[by_path.indices]

    def walked(taken: Flags, draws: Floats, heat: float, price: Floats | float) -> Flags:
        state = _Walk(paths_of, by_action.data, *_lateness(paths, taken, allowed, cap), cap)
        state.rows["price"] = price
        choice = np.full((2, prices.group.max() + 1), -1)
        choice[:, prices.group[taken]] = np.flatnonzero(taken)
        _anneal(
            state, actions_of, merits, np.append(cost, 0), prices.group, choice, draws, heat, unit
        )
        return np.isin(np.arange(len(cost)), choice[1], kind="table")

    draws = np.random.default_rng(seed).random(
        (_moves(np.diff(paths_of.first), len(paid)), 4 + TOURNAMENT)
    )
    price = scale * np.minimum((len(paid) + 1) / (allowed + 1), 1)
    if not temperature:
        # The price starts low, so that the best bargains come first.
        draws[:, 0] = 1
        return walked(taken, draws, 0.0, price / (1 + cap / unit))
    taken = walked(taken, draws, scale * temperature, price)
    # Heat leaves cheap actions lying about, so each is dropped if that costs no night.
    drops = np.full((taken.sum(), 4), SWAPS)
    drops[:, 2] = (prices.group[taken] + 0.5) / (prices.group.max() + 1)
    return walked(taken, drops, 1e-300, 1e100)


def _moves(sizes: Indices, paid: int) -> int:
    """From how many paths each action lies on, and how many actions are paid for."""
    useful = int(np.count_nonzero(sizes))
    moves = max(min(MOVES_AN_ACTION, 10 * useful) * (paid + 3), 4 * useful)
    # A move visits the paths of two actions twice, and busy actions are the likelier to be picked.
    visits = 4 * np.average(sizes, weights=sizes)
    return min(moves, max(int(MOST_VISITS / visits), MOVES_AN_ACTION))


def _lateness(
    paths: LatePaths, taken: Flags, allowed: NDArray[np.int64], cap: float
) -> tuple[NDArray[np.void], NDArray[np.int64], NDArray[np.void]]:
    """The `paths`, `late_paths` and `rows` of a walk that starts from the actions `taken`."""
    table, rows = np.zeros(len(paths.need), _PATH), np.zeros(len(allowed), _ROW)
    table["short"] = short = paths.need - ON_TIME_WITHIN - paths.savings @ taken
    table["row"] = row = paths.target * (len(rows) > 1)
    table["event"] = event = paths.night * len(rows) + row
    late_paths = np.bincount(event[short > 0], minlength=event.max() + 1)
    misses = np.bincount(np.flatnonzero(late_paths) % len(rows), minlength=len(rows))
    rows["excess"], rows["allowed"] = misses - allowed, allowed
    rows["depth"] = np.bincount(row, short.clip(0, cap), len(rows))
    return table, late_paths, rows


@lean
def _anneal(
    state: _Walk,
    actions_of: Edges,
    merits: Floats,
    cost: Floats,
    group_of: Indices,
    choice: NDArray[np.int64],
    draws: Floats,
    heat: float,
    unit: float,
) -> None:
    """``choice[0]`` has each group's action, or -1 at no cost. The result is ``choice[1]``."""
    rows, growth = state.rows, math.exp(PRICE_RANGE / (len(draws) + 1))
    spent, least = 0.0, np.inf
    for move in range(len(draws) + 1):
        for row in range(len(rows)):
            rows[row]["price"] *= growth if rows[row]["excess"] > 0 else 1 / growth
        penalty = _penalty(rows, unit)
        is_best = penalty == 0 and spent < least - 1e-9 * heat
        if is_best or (move == len(draws) and least == np.inf):
            least = spent
            for group in range(choice.shape[1]):
                choice[1, group] = choice[0, group]
        if move == len(draws) or (heat == 0 and penalty == 0):
            break
        kind, out, path = draws[move, 0], _NONE, _NONE
        if kind >= SWAPS + DROPS:
            path = _late_path(state.paths, rows, draws[move, 2], penalty > 0)
        else:
            out = _taken(choice[0], draws[move, 2])
            entry = _any_of(state.paths_of, out if kind < SWAPS else _NONE, draws[move, 3])
            path = wide(state.paths_of.nodes[entry]) if entry >= 0 else _NONE
        new = _bargain(actions_of, merits, path, draws[move][4 : 5 + move % TOURNAMENT])
        old = choice[0, group_of[new]] if new >= 0 else _NONE
        out = _NONE if out == old else out
        extra = cost[new] - cost[old] - cost[out]
        luck = -math.log(1 - draws[move, 1]) * heat
        most = luck + penalty - extra
        if most < 0 or (new == old and out < 0) or (heat == 0 and extra < 0):
            continue
        _exchange(state, old, out, new, 1.0)
        if _penalty(rows, unit) >= most:
            _exchange(state, old, out, new, -1.0)
            continue
        spent += extra
        if out >= 0:
            choice[0, group_of[out]] = _NONE
        if new >= 0:
            choice[0, group_of[new]] = new


@step
def _taken(choice: NDArray[np.int64], draw: float) -> int:
    """A random action of the plan, or -1."""
    action, first = _NONE, wide(draw * len(choice))
    for offset in range(len(choice)):
        action = choice[(first + offset * _STRIDE) % len(choice)]
        if action >= 0:
            break
    return action


@step
def _bargain(actions_of: Edges, merits: Floats, path: int, draws: Floats) -> int:
    """Of some random actions on a path, that of most merit; or -1."""
    best = _NONE
    for draw in range(len(draws)):
        entry = _any_of(actions_of, path, draws[draw])
        best = entry if best < 0 or merits[entry] > merits[best] else best
    return wide(actions_of.nodes[best]) if best >= 0 else _NONE


@step
def _late_path(paths: NDArray[np.void], rows: NDArray[np.void], draw: float, late: bool) -> int:
    """A random path; if the plan is `late`, one that has a part in that."""
    path = wide(draw * len(paths))
    for _ in range(len(paths) if late else 0):
        if paths[path]["short"] > 0 and rows[paths[path]["row"]]["excess"] > 0:
            break
        path = (path + 1) % len(paths)
    return path


@step
def _any_of(edges: Edges, owner: int, draw: float) -> int:
    """The place of a random one of its edges, or -1."""
    count = edges.first[owner + 1] - edges.first[owner] if owner >= 0 else 0
    return wide(edges.first[owner] + wide(draw * count)) if count else _NONE


@step
def _penalty(rows: NDArray[np.void], unit: float) -> float:
    """The depth of lateness shows the way where no single action would put a night on time."""
    total = 0.0
    for at in range(len(rows)):
        row = rows[at]
        if row["excess"] > 0:
            depth = max(row["depth"], 0.0) / (unit * (row["excess"] + row["allowed"]))
            total += row["price"] * row["excess"] * (1 + depth)
    return total


@step
def _exchange(state: _Walk, old: int, out: int, new: int, sign: float) -> None:
    """Give up two actions and take a new one, any of which may be -1. A `sign` of -1 undoes it."""
    (first, places), savings, paths, late_paths, rows, cap = state
    for turn in range(3):
        action, weight = (old if turn == 0 else out, sign) if turn < 2 else (new, -sign)
        for entry in range(index(first[action]), index(first[action + 1] if action >= 0 else 0)):
            path = paths[index(places[entry])]
            before, row = path["short"], rows[path["row"]]
            path["short"] = after = before + weight * savings[entry]
            # No branch here, as none could be predicted.
            row["depth"] += min(max(after, 0.0), cap) - min(max(before, 0.0), cap)
            others = late_paths[path["event"]] - (before > 0)
            late_paths[path["event"]] = others + (after > 0)
            row["excess"] += (others == 0) * ((after > 0) - (before > 0))
