"""Loops among conditions, which schedulers allow and one night does not have.

A train of jobs may start itself again, or wait for its own last job of the night before. Each
strongly connected component is played through once, and a wait that could be met only on a later
lap is cut. One that cannot begin at all is a true cycle: it is left for the batch to refuse.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping

import numpy as np

from restart_dask.formats.estate.conditions import (
    Atom,
    Completed,
    Condition,
    Constant,
    awaited,
    conjuncts,
    rewritten,
)

Carried = Callable[[str, Completed], bool]
"""Whether an entry's wait may be met by an earlier lap."""


def in_order(awaits: Mapping[str, list[str]]) -> tuple[list[str], list[str]]:
    """The names, each after all that it awaits; and those on or behind a loop."""
    missing = {name: len(others) for name, others in awaits.items()}
    waiters: dict[str, list[str]] = {}
    for name, others in awaits.items():
        for other in others:
            waiters.setdefault(other, []).append(name)
    order = [name for name, count in missing.items() if not count]
    for name in order:
        for waiter in waiters.get(name, ()):
            missing[waiter] -= 1
            if not missing[waiter]:
                order.append(waiter)
    return order, [name for name, count in missing.items() if count]


def cuts(conditions: Mapping[str, Condition], carried: Carried) -> dict[str, Condition]:
    """New conditions for the entries that close a loop. Earlier entries begin a loop first."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    position = {name: number for number, name in enumerate(conditions)}
    waiters: dict[str, list[str]] = {name: [] for name in conditions}
    for name, condition in conditions.items():
        for other in filter(conditions.__contains__, awaited(condition)):
            waiters[other].append(name)
    edges = np.array([(position[one], position[it]) for one in waiters for it in waiters[one]])
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(len(position),) * 2)
    _, labels = connected_components(graph, connection="strong")
    components: dict[int, dict[str, Condition]] = {}
    for name, label in zip(conditions, labels.tolist(), strict=True):
        components.setdefault(label, {})[name] = conditions[name]
    changed: dict[str, Condition] = {}
    for component in components.values():
        if any(waiter in component for name in component for waiter in waiters[name]):
            changed |= _first_lap(component, waiters, carried)
    return {name: changed[name] for name in conditions if name in changed}


def _first_lap(
    pending: dict[str, Condition], waiters: Mapping[str, list[str]], carried: Carried
) -> dict[str, Condition]:
    def so_far(name: str, *, begins: bool) -> Condition:
        def meaning(atom: Atom) -> Condition:
            if not isinstance(atom, Completed) or atom.name not in pending:
                return atom
            return Constant.MET if begins and carried(name, atom) else Constant.UNMET

        return rewritten(pending[name], meaning)

    changed = {}
    needs = {
        name: {part.name for part in conjuncts(condition) if isinstance(part, Completed)}
        & pending.keys()
        for name, condition in pending.items()
    }
    # Entries are tried as they stand; then as the one that begins a lap; then after a failure.
    as_they_stand, _beginning, after_a_failure = queues = [
        OrderedDict.fromkeys(pending) for _ in range(3)
    ]
    while queue := next(filter(None, queues), None):
        name, _ = queue.popitem(last=False)
        if name not in pending or (needs[name] and queue is as_they_stand):
            continue
        condition = so_far(name, begins=queue is not as_they_stand)
        if (
            condition if queue is after_a_failure else _barring_failure(condition)
        ) is Constant.UNMET:
            continue
        if condition != pending.pop(name):
            changed[name] = condition
        for waiter in filter(pending.__contains__, waiters[name]):
            needs[waiter].discard(name)
            for each in queues:
                each[waiter] = None
    return changed


def _barring_failure(condition: Condition) -> Condition:
    return rewritten(
        condition, lambda atom: atom if isinstance(atom, Completed) else Constant.UNMET
    )
