"""What more or less money buys."""

import math
from dataclasses import replace

from restart_dask.ifwhat.answer import Point
from restart_dask.ifwhat.levers.actions import NOTHING, Plan, cost_of
from restart_dask.ifwhat.planner.base import Planner
from restart_dask.ifwhat.planner.best_effort import by_priority
from restart_dask.ifwhat.planner.sweep import RESOLUTION, sweep
from restart_dask.ifwhat.targets import Targets

CHANCES = (0.5, 0.8, 0.9, 0.95, 0.98, 0.99)


def frontier(planner: Planner, goal: Targets, advised: Plan) -> tuple[Point, ...]:
    """From the cheapest plan up. None is less often on time than a cheaper one.

    Each ends sooner, or is on time more often, than every cheaper one. The `advised` plan is among
    them, unless another of the same cost does better.
    """
    plans = [advised, NOTHING]
    for chance in CHANCES if planner.confidence else ():
        if chance != planner.confidence and not planner.searching.expired:
            found = replace(planner, confidence=chance).cheapest(goal, thorough=False)
            plans.append(found.plan or NOTHING)
    slas = [target for target in goal if target.name]
    # A sooner end is no gain to a goal of SLAs, if it comes with a worse chance of those.
    if planner.confidence is None or len(slas) < len(goal):
        base = by_priority(planner, slas, math.inf)
        plans += [stretch.plan or NOTHING for stretch in sweep(planner, base.targets, base.plan)]
    points = []
    for plan in dict.fromkeys(plans):
        end, score, _ = planner.figures(plan, goal)
        on_time = planner.confidence and score.chance
        points.append(Point(cost_of(plan), end, on_time, tuple(sorted(plan)), plan == advised))
    chosen, kept = points[0], list[Point]()
    for point in sorted(points, key=lambda it: (it.cost, -(it.probability or 0), it.end)):
        chance, best_chance = point.probability or 0, kept[-1].probability or 0 if kept else 0
        sooner = bool(kept) and point.end < min(it.end for it in kept) - RESOLUTION / 2
        better = ("end",) * sooner + ("probability",) * (bool(kept) and chance > best_chance)
        # Such a plan was lucky on these nights: it has not been confirmed for the goal.
        outdoes_the_advice = point.cost < chosen.cost and chance > (chosen.probability or 0)
        is_efficient = not kept or (better and chance >= best_chance and not outdoes_the_advice)
        if is_efficient:
            kept.append(point._replace(better=better))
    return tuple(kept)
