"""Annealing by simulation, for a single night with queues.

There a small change can reorder a queue and so move the end by much more, or the other way. Paths
cannot foresee that, but one night is cheap enough to schedule again for every move.
"""

import math
from dataclasses import replace
from random import Random

import numpy as np

from restart_dask.ifwhat.evaluate import Evaluator
from restart_dask.ifwhat.levers.actions import Action, Plan, cost_of
from restart_dask.ifwhat.local_search.annealing import DROPS, SWAPS
from restart_dask.ifwhat.local_search.late_paths import Savings, Tracing, traced
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.slas import ON_TIME_WITHIN

MOVES_AN_ACTION = 250
MOST_WORK = 60_000_000
"""Nodes times moves in a run: a second or two."""
TEMPERATURE = 1.0
"""At the start, as a share of the mean cost of the plan's actions."""
COOLING = 16.0
"""How many times colder a run ends than it begins."""
GROWTH = 1.01
"""Of the price of lateness, in each move for which the plan is late. Otherwise it falls as fast."""
ON_THE_PATH = 0.5
"""The share of new actions that come from a late path. Any other may reorder a queue."""
TOURNAMENT = 4
"""A new action is the cheapest of so many."""
RUNS, MOST_ROUNDS = 2, 5
"""A run can end a fifth dearer than another, so each round has several from the best plan."""


def polished(evaluator: Evaluator, plan: Plan) -> Plan:
    """The cheapest plan on time that rounds of runs from this one meet. Each run is a Dask task."""
    in_task = replace(evaluator, executor=Executor())
    for first in range(0, RUNS * MOST_ROUNDS, RUNS):
        starts = [(plan, seed) for seed in range(first, first + RUNS)]
        runs = evaluator.executor.map(
            _annealed, in_task, starts, name="anneal-plan", seconds_each=1
        )
        if (best := min(runs, key=cost_of)) == plan:
            break
        plan = best
    return plan


def _annealed(evaluator: Evaluator, start: tuple[Plan, int]) -> Plan:
    best, random = start[0], Random(start[1])
    scenarios, plan = evaluator.scenarios, best
    block, savings = scenarios.draw(evaluator.nights), Savings.of(scenarios)
    moves = min(MOVES_AN_ACTION * (len(plan) + 3), MOST_WORK // scenarios.work)
    late, price, helpful = 0.0, cost_of(plan) / (len(plan) or 1) / 100, list[Action]()
    for move in range(moves):
        if evaluator.limit.expired or not cost_of(best):
            break
        scale = cost_of(best) / len(best)
        price *= GROWTH if late else 1 / GROWTH
        kind, trial = random.random(), plan
        if kind < SWAPS + DROPS and plan:
            trial -= {random.choice(sorted(plan))}
        if helpful and not SWAPS <= kind < SWAPS + DROPS:
            pool = helpful if random.random() < ON_THE_PATH else scenarios.actions
            new = min(random.choices(pool, k=TOURNAMENT), key=lambda it: it.cost)
            trial = frozenset(it for it in trial if it.group != new.group) | {new}
        luck = -math.log(1 - random.random()) * scale * TEMPERATURE / COOLING ** (move / moves)
        most = luck + price * late + cost_of(plan) - cost_of(trial)
        if most < 0 or trial == plan:
            continue
        lateness = scenarios.schedule(block, trial).late
        total = float(lateness[lateness > ON_TIME_WITHIN].sum())
        if price * total < most:
            plan, late = trial, total
            if late:
                _, paths = traced(
                    scenarios, block, Tracing(plan, np.zeros(len(scenarios.actions)), savings)
                )
                helpful = [scenarios.actions[at] for at in paths.savings.indices] or helpful
            elif cost_of(plan) < cost_of(best):
                best = plan
    return best
