"""The best that can be had where the goal cannot: SLAs by priority, then the soonest end."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from restart_dask.ifwhat.levers.actions import NOTHING, Plan, affordable
from restart_dask.ifwhat.levers.candidates import Candidates
from restart_dask.ifwhat.planner.base import Planner
from restart_dask.ifwhat.planner.sweep import sweep
from restart_dask.ifwhat.scenarios import ScenarioSet
from restart_dask.ifwhat.targets import Targets, ending_by, is_deadline
from restart_dask.schedule.critical_path import PathWalker
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint


class Compromise(NamedTuple):
    plan: Plan
    targets: list[SlaConstraint]
    """What the plan does meet."""


def best_effort(planner: Planner, targets: Targets, budget: float) -> Compromise:
    slas = [target for target in targets if target.name]
    best = by_priority(planner, slas, budget)
    if len(slas) == len(targets):
        return best
    stretches = sweep(planner, best.targets, best.plan, budget)
    soonest = next(stretch for stretch in stretches if affordable(stretch.cost, budget))
    deadline = ending_by(planner.problem.graph, soonest.end)
    return Compromise(soonest.plan or NOTHING, [*best.targets, deadline])


def by_priority(planner: Planner, slas: Targets, budget: float) -> Compromise:
    """Keep each SLA that fits with all that rank above it.

    Of equal priority, those that hold now come first, and then those that are nearest to holding.
    """
    best = Compromise(NOTHING, [])
    if not slas:
        return best
    now = planner.figures(NOTHING, slas).score.late_by
    soonest = now if planner.searching.expired else planner.optimistic_bound(slas).late_by
    ranked = sorted(
        (sla.priority or math.inf, max(now[index], 0.0), index)
        for index, sla in enumerate(slas)
        if min(soonest[index], now[index]) <= ON_TIME_WITHIN
    )
    # A group that does not fit is halved, so a few SLAs that stand in the way cost a few solves.
    pending = [[slas[index] for *_, index in ranked]]
    while pending:
        group = pending.pop()
        wanted = [*best.targets, *group]
        if planner.figures(best.plan, wanted).score.met:
            best = best._replace(targets=wanted)
            continue
        # The search for all of them was thorough already.
        thorough = len(group) == len(ranked) < len(slas)
        out_of_time = planner.searching.expired
        found = None if out_of_time else planner.cheapest(wanted, budget, thorough=thorough)
        if found and found.plan is not None and affordable(found.cost, budget):
            best = Compromise(found.plan, wanted)
        elif len(group) > 1:
            pending += group[len(group) // 2 :], group[: len(group) // 2]
    return best


class Obstacle(NamedTuple):
    """The chain of jobs that still decides a target when every lever is pulled."""

    jobs: tuple[str, ...]
    start: float
    """The time before which the first of them cannot start."""
    length: float


def obstacles(candidates: Candidates, targets: Targets) -> list[Obstacle | None]:
    """On the typical night. None where no such chain stands in a target's way."""
    scenarios = ScenarioSet(candidates.problem, tuple(targets))
    best = scenarios.optimistic(scenarios.draw(range(1)), candidates.everything())
    times, release = Times(*(it[:, 0] for it in best.times)), best.release[:, 0]
    walker = PathWalker.of(candidates.problem, times, release, np.zeros(0, np.int32))
    walker = replace(walker, graph=best.graph)

    def chain_to(target: SlaConstraint, late: float) -> Obstacle | None:
        first = int(target.nodes[np.argmin(times.start[target.nodes])])
        path = walker.path_to(
            first if target.kind == "start_by" else walker.last(target.nodes.tolist())
        )
        jobs = tuple(best.graph.names[node] for node in path)
        start = float(release[path[0]]) if path else -math.inf
        return Obstacle(jobs, start, target.limit + late - start) if start > -math.inf else None

    return [
        chain_to(target, late)
        if late > ON_TIME_WITHIN and is_deadline(target) and len(target.nodes)
        else None
        for target, late in zip(targets, best.late[:, 0].tolist(), strict=True)
    ]
