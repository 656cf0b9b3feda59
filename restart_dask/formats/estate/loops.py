"""Loops among conditions, which schedulers allow and one night does not have.

A chain of jobs may start itself again, or wait for its own last job of the night before. Each
strongly connected component is played through once, and a wait that could be met only on a later
lap is cut. One that cannot begin at all is a true cycle: it is left for the batch to refuse.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping

from restart_dask.formats.estate import conditions
from restart_dask.formats.estate.conditions import MET, UNMET, Completed, Condition, awaited
from restart_dask.model.grouping import grouped

Carried = Callable[[str, Completed], bool]
"""Whether a job's wait may be met by an earlier lap."""


def in_order(awaits: Mapping[str, list[str]]) -> tuple[list[str], list[str]]:
    """The names, each after all that it awaits; and those on or behind a loop. Kahn's algorithm."""
    missing = {name: len(others) for name, others in awaits.items()}
    waiters = grouped((other, name) for name, others in awaits.items() for other in others)
    order = [name for name, count in missing.items() if not count]
    for name in order:
        for waiter in waiters.get(name, ()):
            missing[waiter] -= 1
            if not missing[waiter]:
                order.append(waiter)
    return order, [name for name, count in missing.items() if count]


def cuts(waits: Mapping[str, Condition], carried: Carried) -> dict[str, Condition]:
    """New conditions for the jobs that close a loop. Earlier jobs begin a loop first."""
    import networkx as nx

    graph = nx.DiGraph((other, name) for name, it in waits.items() for other in awaited(it))
    position = {name: number for number, name in enumerate(waits)}
    changed: dict[str, Condition] = {}
    for component in nx.strongly_connected_components(graph):
        if any(waiter in component for name in component for waiter in graph[name]):
            names = sorted(component, key=position.__getitem__)
            pending = {name: waits[name] for name in names}
            changed |= _first_lap(pending, graph.adj, carried)
    return changed


def _first_lap(
    pending: dict[str, Condition], waiters: Mapping[str, Mapping[str, object]], carried: Carried
) -> dict[str, Condition]:
    def so_far(name: str, *, begins: bool, may_fail: bool) -> Condition:
        def meaning(wait: Completed) -> Condition:
            if wait.name not in pending:
                return wait
            return MET if begins and carried(name, wait) else UNMET

        return conditions.rewritten(pending[name], meaning, may_fail=may_fail)

    changed = {}
    parts = ((name, conditions.conjuncts(condition)) for name, condition in pending.items())
    named = {name: {it.name for it in own if isinstance(it, Completed)} for name, own in parts}
    needs = {name: own & pending.keys() for name, own in named.items()}
    # Jobs are tried as they stand; then as the one that begins a lap; then after a failure.
    as_they_stand, _, after_a_failure = queues = [OrderedDict.fromkeys(pending) for _ in range(3)]
    while queue := next(filter(None, queues), None):
        name, begins = queue.popitem(last=False)[0], queue is not as_they_stand
        if name not in pending or (needs[name] and not begins):
            continue
        if so_far(name, begins=begins, may_fail=queue is after_a_failure) is UNMET:
            continue
        if (condition := so_far(name, begins=begins, may_fail=True)) != pending.pop(name):
            changed[name] = condition
        for waiter in filter(pending.__contains__, waiters[name]):
            needs[waiter].discard(name)
            for each in queues:
                each[waiter] = None
    return changed
