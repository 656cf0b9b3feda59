"""Jobs that will not end unless an operator acts, and the SLAs behind them."""

import math
from functools import reduce
from operator import or_
from typing import Any, Literal, NamedTuple

import numpy as np

from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slack import sla_slack
from restart_dask.schedule.slas import SlaConstraint

Reason = Literal["failed", "hold", "timeout"]


class Blocked(NamedTuple):
    """A job that failed with no retry left, is on hold, or needs longer than its timeout."""

    job: str
    reason: Reason
    slas: tuple[int, ...]
    """The places in `Problem.slas` of those that cannot be met without it."""
    rerun_by: float | None
    """The latest start that meets them at typical run times, if any. It may be past."""

    def to_json(self, slas: tuple[SlaConstraint, ...]) -> dict[str, Any]:
        return self._asdict() | {"slas": [slas[at].to_json() for at in self.slas]}


def blocked(problem: Problem, *, timeouts: bool = False) -> tuple[Blocked, ...]:
    """Each blocked job, the most urgent first.

    The problem's own times are those of a night on which all of them start at once. Count
    `timeouts` where run times are certain: otherwise simulated nights give their chance.
    """
    progress, runs = problem.progress, problem.branches.chance > 0
    this_try = problem.runtime - np.nan_to_num(progress.try_start - progress.start)
    reasons: dict[Reason, Flags] = {
        "timeout": (this_try > problem.timeout) & ~progress.ended & timeouts,
        "hold": progress.held & runs,
        "failed": progress.given_up,
    }
    reason_of = {node: why for why, its in reasons.items() for node in np.flatnonzero(its).tolist()}
    if not reason_of:
        return ()
    # A job is blocked once, by its first instance: the later ones cannot start before it.
    names, first = problem.graph.names, dict[str, int]()
    for node in sorted(reason_of):
        first.setdefault(names[node], node)
    bits = {name: 1 << at for at, name in enumerate(first)}
    causes = _causes(problem, {node: bits[names[node]] for node in reason_of})
    of_slas = [_causes_of(sla, causes, problem) for sla in problem.slas]
    latest = _latest_starts(problem, np.array(list(first.values()), np.int32))
    found = []
    for name, node in first.items():
        slas = tuple(at for at, own in enumerate(of_slas) if own & bits[name])
        by = float(latest[node]) if slas and reason_of[node] != "timeout" else math.inf
        found.append(Blocked(name, reason_of[node], slas, by if by < math.inf else None))
    return tuple(sorted(found, key=lambda it: (not it.slas, it.rerun_by is None, it.rerun_by)))


def _causes(problem: Problem, own: dict[int, int]) -> list[int]:
    """For each node, the blocked jobs that keep it from ending, as bits."""
    graph, causes = problem.graph, [0] * len(problem.graph)
    stuck = graph.behind(np.isin(np.arange(len(graph)), list(own)))
    for node in np.flatnonzero(stuck).tolist():
        befores = graph.predecessors.of(node).tolist()
        causes[node] = reduce(or_, (causes[it] for it in befores), own.get(node, 0))
    return causes


def _causes_of(sla: SlaConstraint, causes: list[int], problem: Problem) -> int:
    """A deadline to start is blocked only if all of its jobs are, and none has started."""
    nodes = sla.nodes[problem.branches.chance[sla.nodes] > 0]
    each = [causes[node] for node in nodes.tolist()]
    if sla.kind == "start_by" and (not all(each) or problem.progress.given_up[nodes].any()):
        return 0
    return reduce(or_, each, 0)


def _latest_starts(problem: Problem, nodes: Indices) -> Floats:
    times = problem.times()
    start = np.fmax(times.start, problem.progress.try_start)
    latest = start + sla_slack(problem, times, nodes)
    for sla in problem.slas:
        if sla.kind == "start_by" and not problem.begun[sla.nodes].any() and len(sla.nodes) == 1:
            latest[sla.nodes] = np.minimum(latest[sla.nodes], sla.limit)
    return latest
