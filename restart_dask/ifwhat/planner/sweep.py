"""Cost against the end of the batch: the whole curve, or its best point within a budget.

Each solve for a deadline gives a plan that is the cheapest from its own end up to that deadline.
The gaps between those stretches are probed in the middle, and then just below their upper end,
which closes a gap that holds nothing.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

from restart_dask.ifwhat.levers.actions import Plan, affordable, cost_of
from restart_dask.ifwhat.planner.base import Planner
from restart_dask.ifwhat.targets import Targets, ending_by
from restart_dask.schedule.queues import UNFINISHED

PROBES, PROBES_FOR_A_SKETCH, SIMULATED_PROBES = 60, 20, 6
SKETCHED_FROM = 50
"""Nodes from which a frontier has too many points to list them all."""
RESOLUTION = 1e-3
"""Seconds. Ends that are nearer than this count as the same."""


@dataclass(frozen=True)
class Stretch:
    """From `end` to `until`, no plan is known to cost less. Without a `plan`, none is known."""

    end: float
    until: float
    cost: float
    plan: Plan | None
    stalled: bool = False
    """Whether the last probe above it found nothing cheaper."""


def sweep(
    planner: Planner, kept: Targets, base: Plan, budget: float | None = None
) -> list[Stretch]:
    """Plans from the soonest to the cheapest, which is `base`. All meet the `kept` targets.

    With a `budget`, only the soonest that it buys is looked for. Without one, no plan is worth a
    long proof.
    """
    graph = planner.problem.graph
    simulated = planner.confidence is not None

    def probe(deadline: float) -> Stretch:
        targets = [*kept, ending_by(graph, deadline)]
        found = planner.cheapest(targets, budget or 0.0, thorough=False)
        end = deadline if found.plan is None else planner.figures(found.plan, kept).end
        return Stretch(end, deadline, found.cost, found.plan)

    latest = planner.figures(base, kept).end
    stretches = [Stretch(latest, math.inf, cost_of(base), base)]
    if planner.searching.expired or latest >= UNFINISHED:
        return stretches
    soonest = planner.optimistic_bound([ending_by(graph, 0.0)]).worst
    if soonest >= latest - RESOLUTION:
        return stretches
    # Simulated ends are only good to a little of the range.
    resolution = max(RESOLUTION, simulated * (latest - soonest) / 50)
    stretches = _efficient([*stretches, probe(soonest + simulated * resolution)])
    probes = PROBES_FOR_A_SKETCH if budget is None and len(graph) >= SKETCHED_FROM else PROBES
    for _ in range(SIMULATED_PROBES if simulated else probes):
        gaps = [
            (sooner, later)
            for sooner, later in pairwise(stretches)
            if later.end - sooner.until > 1.5 * resolution
            and (budget is None or affordable(later.cost, budget) > affordable(sooner.cost, budget))
        ]
        if not gaps or planner.searching.expired:
            break
        sooner, later = max(gaps, key=lambda gap: gap[1].end - gap[0].until)
        middle = sooner.until + (later.end - sooner.until) / 2
        found = probe(later.end - resolution if sooner.stalled and not simulated else middle)
        if found.cost >= sooner.cost:
            found = replace(sooner, until=found.until, stalled=not sooner.stalled)
            stretches.remove(sooner)
        stretches = _efficient([*stretches, found])
    return [stretch for stretch in stretches if stretch.plan is not None]


def _efficient(stretches: list[Stretch]) -> list[Stretch]:
    kept: list[Stretch] = []
    for stretch in sorted(stretches, key=lambda each: (each.end, each.cost)):
        if not kept or stretch.cost < kept[-1].cost:
            kept.append(stretch)
    return kept
