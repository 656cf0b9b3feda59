"""The best that can be had where the goal cannot: SLAs by priority, then the soonest end."""

import math
from typing import NamedTuple

import numpy as np

from restart_dask.ifwhat.actions import NOTHING, Plan, affordable
from restart_dask.ifwhat.candidates import Candidates
from restart_dask.ifwhat.planner import Planner, Targets
from restart_dask.ifwhat.question import ending_by, is_deadline
from restart_dask.ifwhat.scenarios import Run, ScenarioSet
from restart_dask.ifwhat.tradeoff import sweep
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
    deadline = ending_by(planner.menu.timeline.graph, soonest.end)
    return Compromise(soonest.plan or NOTHING, [*best.targets, deadline])


def by_priority(planner: Planner, slas: Targets, budget: float) -> Compromise:
    """Keep each SLA that fits with all that rank above it.

    Of equal priority, those that hold now come first, and then those that are nearest to holding.
    """
    best = Compromise(NOTHING, [])
    if not slas:
        return best
    soonest, now = planner.utmost(slas).late_by, planner.figures(NOTHING, slas).score.late_by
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
        out_of_time = planner.watch.expired and bool(best.plan)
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


def obstacles(menu: Candidates, targets: Targets) -> list[Obstacle | None]:
    """On the typical night. None where no such chain stands in a target's way."""
    offers = (offer for offer in menu.everything() if not offer.limits)
    run = ScenarioSet.typical(menu.timeline, targets).utmost(offers, menu.dawn)
    return [
        _chain_to(run, target, late)
        if late > ON_TIME_WITHIN and is_deadline(target) and len(target.nodes)
        else None
        for target, late in zip(targets, run.late[:, 0].tolist(), strict=True)
    ]


def _chain_to(run: Run, target: SlaConstraint, late: float) -> Obstacle:
    graph = run.timeline.graph
    start, end, release = run.times.start[:, 0], run.times.end[:, 0], run.release[:, 0]
    by_start = target.kind == "start_by"
    node = int(
        target.nodes[np.argmin(start[target.nodes]) if by_start else np.argmax(end[target.nodes])]
    )
    chain = [node]
    while len(before := graph.predecessors.of(node)):
        pick = np.argmin if graph.waits_for_first[node] else np.argmax
        cause = int(before[pick(end[before])])
        if end[cause] <= release[node]:
            break
        chain.append(node := cause)
    jobs = tuple(filter(None, (graph.names[each] for each in reversed(chain))))
    reached = target.limit + late
    return Obstacle(jobs, float(release[node]), reached - float(release[node]))
