"""A cost that no plan at a confidence can beat.

A plan that is on time on most nights costs at least the optimum of each of those nights. So an
order statistic of such optima is a bound, once it is lowered for sampling error.
"""

import math
from dataclasses import replace

import numpy as np

from restart_dask.ifwhat.exact.relaxation import relaxed
from restart_dask.ifwhat.exact.solve import cheapest
from restart_dask.ifwhat.levers.actions import NodeChange
from restart_dask.ifwhat.planner.components import Component
from restart_dask.ifwhat.planner.confirmation import Standard
from restart_dask.ifwhat.scenarios import NightBlock, ScenarioSet
from restart_dask.ifwhat.targets import SAMPLING_ERRORS, Score, Targets, standard_error
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.queues import UNFINISHED

NIGHTS = 128


def cost_bound(standard: Standard, component: Component) -> float:
    """Only the latest nights of the least sure row are solved, and none that is free to mend."""
    if standard.searching.expired:
        return 0.0
    scenarios, risk = standard.scenarios(component._replace(screened=False)), standard.risk
    block = scenarios.draw(range(NIGHTS))
    risk += SAMPLING_ERRORS * standard_error(risk, NIGHTS) + 1 / NIGHTS
    free = [action for action in scenarios.actions if not action.cost]
    score = Score(scenarios.optimistic(block, free).late, risk, standard.joint)
    row = int(np.argmin(score.row_chances))
    excused = int(score.allowed[row])
    if score.missed[row].sum() <= excused:
        return 0.0
    targets = scenarios.targets if standard.joint else scenarios.targets[row : row + 1]
    nights = np.argsort(-score.rows[row], kind="stable")[: excused * 3 // 2 + 1].tolist()
    late = [night for night in nights if score.missed[row, night]]
    shared = scenarios, targets, block
    solved = standard.searching.map(
        standard.executor, _of_night, shared, late, name="bound-night", seconds_each=0.02
    )
    bounds = [*solved, *[0.0] * len(nights)]
    return sorted(bounds)[-1 - excused]


def _of_night(shared: tuple[ScenarioSet, Targets, NightBlock], night: int) -> float:
    scenarios, targets, block = shared
    problem = scenarios.problem
    tables = np.array([problem.release, problem.lag, problem.runtime])
    tables[:, scenarios.nodes] = [it[:, night] for it in (block.release, block.lag, block.runtime)]
    release, lag, runtime = tables

    def known(change: NodeChange) -> NodeChange:
        """On a known night, a restart is just another run time."""
        if not change.variant or scenarios.row[change.node] < 0:
            return change
        changed = scenarios.runtime_under(change, block)[night]
        return change._replace(factor=changed / max(runtime[change.node], 1e-9))

    actions = [
        replace(it, changes=tuple(map(known, it.changes)))
        if any(each.variant for each in it.changes)
        else it
        for it in scenarios.actions
    ]
    tonight = replace(problem, release=release, lag=lag, runtime=runtime)
    network = relaxed(tonight, targets, lambda _: actions, lambda _: -UNFINISHED).network
    return math.inf if network is None else cheapest(network, Executor(), TimeLimit(0.0)).bound
