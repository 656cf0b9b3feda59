"""The method of Batthala, Hubballi, Natu and Sadaphal: try sets of actions from the cheapest up.

With equal prices this is all sets of one, then all of two, and so on. It also proves a plan the
cheapest where the exact network cannot. Candidates are lanes of the kernel where they share a
graph, and bundles of them are Dask tasks.
"""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from enum import Enum, auto
from itertools import chain, islice, takewhile

import numpy as np

from restart_dask.ifwhat.evaluate import Evaluator
from restart_dask.ifwhat.levers.actions import (
    NOTHING,
    Action,
    Aspect,
    Found,
    Plan,
    affordable,
    changes_of,
    cost_of,
)
from restart_dask.ifwhat.levers.candidates import Candidates
from restart_dask.ifwhat.losses import overruns
from restart_dask.ifwhat.scenarios import BLOCK_CELLS, ScenarioSet, upstream
from restart_dask.ifwhat.targets import lateness, limits_a_span
from restart_dask.ifwhat.trimming import with_least_shifts
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.queues import NO_SLOTS
from restart_dask.schedule.slas import ON_TIME_WITHIN

MOST_LANES = 256


def search_space(scenarios: ScenarioSet, candidates: Candidates) -> list[Action]:
    """The actions of the jobs that are late, and of all that they wait for.

    With queues or alarms any job may matter.
    """
    if not scenarios.monotone:
        return candidates.everything()
    times, late = scenarios.problem.times(), []
    for target in scenarios.targets:
        time = (times.start if target.kind == "start_by" else times.end)[target.nodes]
        late.append(target._replace(nodes=target.nodes[time > target.limit + ON_TIME_WITHIN]))
    return candidates.of(np.flatnonzero(upstream(scenarios.problem, late)).tolist())


def by_start_times(evaluator: Evaluator, actions: Sequence[Action]) -> Plan | None:
    """The plan of the reverse-topological rule, where start times are all that can change.

    A job must end sooner by the most that any successor must, less the slack between them. Each
    job that its own start time then holds back has to move, so nothing cheaper will do.
    """
    scenarios, problem = evaluator.scenarios, evaluator.scenarios.problem
    one_way = scenarios.plain and scenarios.monotone and not problem.graph.waits_for_first.any()
    if not one_way or not all(action.shift and not action.changes[1:] for action in actions):
        return None
    schedule = scenarios.schedule(block := scenarios.draw(evaluator.nights), NOTHING)
    held_back = (
        overruns(scenarios, block, schedule) + block.release + block.lag - schedule.times.start
    )
    needed = held_back[:, 0] - ON_TIME_WITHIN
    enough = (it for it in actions if 0 < needed[it.changes[0].node] <= it.shift)
    plan = frozenset({it.group: it for it in sorted(enough, key=lambda it: -it.cost)}.values())
    return plan if evaluator.meets(plan) else None


def by_cost(actions: Iterable[Action]) -> Iterator[Plan]:
    """Every plan, from the cheapest to the dearest, and the smaller first."""
    ordered = sorted(actions, key=lambda action: (action.cost, action.key))
    costs, groups = [action.cost for action in ordered], [action.group for action in ordered]
    yield frozenset()
    # Each set is reached once, by adding the next action to a set or by exchanging its last.
    heap: list[tuple[float, int, tuple[int, ...]]] = [(costs[0], 1, (0,))] if ordered else []
    while heap:
        _, _, chosen = heapq.heappop(heap)
        allowed = all(groups[index] != groups[chosen[-1]] for index in chosen[:-1])
        if allowed:
            yield frozenset(ordered[index] for index in chosen)
        if chosen[-1] + 1 < len(ordered):
            for kept in (chosen[:-1], chosen)[: 1 + allowed]:
                successor = (*kept, chosen[-1] + 1)
                cost = math.fsum(costs[index] for index in successor)
                heapq.heappush(heap, (cost, len(successor), successor))


class _Verdict(Enum):
    MISSES = auto()
    UNDECIDED = auto()
    """The time ran out, or it misses as it stands but smaller shifts might not."""


def first_to_meet(
    evaluator: Evaluator,
    actions: Iterable[Action],
    known: Found,
    most: int | None = None,
    budget: float = math.inf,
) -> Found:
    """Improve on what is `known` by trying the plans that cost less than it.

    If there are more than `most`, it cannot be proven the cheapest. Those within the `budget` are
    then tried if they are few enough, and otherwise only the very cheapest.
    """
    cheaper: Iterator[Plan] = takewhile(lambda plan: cost_of(plan) < known.cost, by_cost(actions))
    if most is not None:
        first = list(islice(cheaper, most + 1))
        cheaper = chain(first, cheaper)
        if len(first) > most:
            within = sum(affordable(cost_of(plan), budget) for plan in first)
            most = max(most // 20, within if within <= most else 0)
    executor, limit = evaluator.executor, evaluator.limit
    fitting = BLOCK_CELLS // (evaluator.scenarios.work * len(evaluator.nights))
    lanes = 1 if executor.grain else int(np.clip(fitting, 1, MOST_LANES))
    limited = islice(cheaper, most)
    bundles = iter(lambda: list(islice(limited, lanes)), [])
    judge = replace(evaluator, executor=Executor())
    results = limit.map(executor, _judged, judge, bundles, name="candidate", seconds_each=0.05)
    undecided, reached = math.inf, 0.0
    with closing(results):
        for verdicts in results:
            for reached, verdict in verdicts:
                if isinstance(verdict, frozenset):
                    return Found(verdict, max(known.bound, min(undecided, reached)))
                if verdict is _Verdict.UNDECIDED and reached >= known.bound:
                    undecided = min(undecided, reached)
            limit.report("trying subsets", None, max(known.bound, reached), len(verdicts))
    if not limit.expired:
        following = next(cheaper, None)
        reached = known.cost if following is None else cost_of(following)
    return known._replace(bound=max(known.bound, min(undecided, reached)))


def _judged(evaluator: Evaluator, plans: list[Plan]) -> list[tuple[float, Plan | _Verdict]]:
    """The cost of each plan, and the plan if it meets the targets."""
    return [
        (cost_of(plan), plan if met else _second_look(evaluator, plan))
        for plan, met in zip(plans, _meet(evaluator, plans), strict=True)
    ]


def _meet(evaluator: Evaluator, plans: list[Plan]) -> Iterable[bool]:
    scenarios, problem = evaluator.scenarios, evaluator.scenarios.problem
    changes = [(lane, each) for lane, plan in enumerate(plans) for each in changes_of(plan)]
    reshapes = problem.queues or any(each.aspect is Aspect.DEPENDENCY for _, each in changes)
    if reshapes or scenarios.simulation or evaluator.rebuilds:
        return (not evaluator.limit.expired and evaluator.meets(plan) for plan in plans)
    release, runtime = (
        np.tile(it[:, None], len(plans)) for it in (problem.release, problem.runtime)
    )
    for lane, change in changes:
        release[change.node, lane] -= change.seconds
        if change.aspect is Aspect.RUNTIME:
            runtime[change.node, lane] = problem.runtime[change.node] * change.factor
    late = lateness(scenarios.targets, problem.lanes(release, problem.lag, runtime))
    return map(bool, np.ravel((late <= ON_TIME_WITHIN).all(axis=0)))


def _second_look(evaluator: Evaluator, plan: Plan) -> Plan | _Verdict:
    """With queues or alarms on spans, part of a shift may work where all of it does not."""
    scenarios = evaluator.scenarios
    if evaluator.limit.expired:
        return _Verdict.UNDECIDED
    safer = tuple(target for target in scenarios.targets if not limits_a_span(target))
    hindered = scenarios.problem.queues or len(safer) < len(scenarios.targets)
    if not hindered or not any(action.shift for action in plan):
        return _Verdict.MISSES
    unqueued = replace(scenarios.problem, slots=NO_SLOTS)
    unhindered = replace(evaluator, scenarios=replace(scenarios, problem=unqueued, targets=safer))
    if not unhindered.meets(plan):
        return _Verdict.MISSES
    eased = with_least_shifts(unhindered, plan)
    return eased if evaluator.meets(eased) else _Verdict.UNDECIDED
