"""Trying sets of offers from the cheapest up: the paper's apriori search, and a proof by cases.

With equal prices this is all sets of one, then all of two, and so on. Candidates are lanes of the
kernel where they share a graph, and bundles of them are Dask tasks.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from enum import Enum, auto
from itertools import chain, islice, takewhile

import numpy as np

from restart_dask.ifwhat.actions import HOST, Action, Found, Plan, affordable, cost_of
from restart_dask.ifwhat.question import is_deadline
from restart_dask.ifwhat.scenarios import ScenarioSet
from restart_dask.ifwhat.score import lateness
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.ifwhat.trimming import with_least_shifts
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.slas import ON_TIME_WITHIN

MOST_LANES = 256
CELLS_AT_ONCE = 1_000_000


class _Verdict(Enum):
    MISSES = auto()
    UNDECIDED = auto()
    """It misses as it stands, but smaller shifts of its start times might not."""


def by_cost(offers: Iterable[Action]) -> Iterator[Plan]:
    """Every plan, from the cheapest to the dearest, and the smaller first."""
    ordered = sorted(offers, key=lambda offer: (offer.cost, offer.key))
    costs, groups = [offer.cost for offer in ordered], [offer.group for offer in ordered]
    yield frozenset()
    # Each set is reached once, by adding the next offer to a set or by exchanging its last.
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


def first_to_meet(
    trial: ScenarioSet,
    offers: Iterable[Action],
    known: Found,
    executor: Executor,
    watch: TimeLimit,
    most: int | None = None,
    budget: float = math.inf,
) -> Found:
    """Improve on what is `known` by trying the plans that cost less than it.

    If there are more than `most`, it cannot be proven the cheapest. Those within the `budget` are
    then tried if they are few enough, and otherwise only the very cheapest.
    """
    cheaper: Iterator[Plan] = takewhile(lambda plan: cost_of(plan) < known.cost, by_cost(offers))
    if most is not None:
        first = list(islice(cheaper, most + 1))
        cheaper = chain(first, cheaper)
        if len(first) > most:
            within = sum(affordable(cost_of(plan), budget) for plan in first)
            most = max(most // 20, within if within <= most else 0)
    fitting = max(1, CELLS_AT_ONCE // max(trial.runtime.size, 1))
    lanes = 1 if executor.grain else min(MOST_LANES, fitting)
    limited = islice(cheaper, most)
    bundles = iter(lambda: list(islice(limited, lanes)), [])
    results = executor.stream(
        _judge, trial, bundles, name="candidate", seconds_each=0.05, ordered=True
    )
    undecided, reached = math.inf, 0.0
    with closing(results):
        for _, verdicts in results:
            for reached, verdict in verdicts:
                if isinstance(verdict, frozenset):
                    return Found(verdict, max(known.bound, min(undecided, reached)))
                if verdict is _Verdict.UNDECIDED and reached >= known.bound:
                    undecided = min(undecided, reached)
            watch.report("trying subsets", None, max(known.bound, reached), len(verdicts))
            if watch.expired:
                break
        else:
            following = next(cheaper, None)
            reached = known.cost if following is None else cost_of(following)
    return known._replace(bound=max(known.bound, min(undecided, reached)))


def _judge(trial: ScenarioSet, plans: list[Plan]) -> list[tuple[float, Plan | _Verdict]]:
    """The cost of each plan, and the plan if it meets the targets."""
    return [
        (cost_of(plan), plan if met else _second_look(trial, plan))
        for plan, met in zip(plans, _meet(trial, plans), strict=True)
    ]


def _meet(trial: ScenarioSet, plans: list[Plan]) -> list[bool]:
    reshapes = any(offer.dropped >= 0 or offer.node == HOST for plan in plans for offer in plan)
    if reshapes or trial.nights > 1 or trial.timeline.queues:
        return [trial.meets(plan) for plan in plans]
    release, runtime = (np.repeat(it, len(plans), axis=1) for it in (trial.release, trial.runtime))
    for lane, plan in enumerate(plans):
        for offer in plan:
            release[offer.node, lane] -= offer.shift
            runtime[offer.node, lane] *= offer.factors.get(None, 1.0)
    late = lateness(trial.targets, trial.timeline.lanes(release, trial.lag, runtime))
    return [bool(met) for met in np.asarray((late <= ON_TIME_WITHIN).all(axis=0))]


def _second_look(trial: ScenarioSet, plan: Plan) -> Plan | _Verdict:
    """With queues or alarms on spans, part of a shift may work where all of it does not."""
    spans = any(not is_deadline(each) and len(each.nodes) > 1 for each in trial.targets)
    if not (spans or trial.timeline.queues) or not any(offer.shift for offer in plan):
        return _Verdict.MISSES
    safer = [each for each in trial.targets if is_deadline(each) or len(each.nodes) == 1]
    unhindered = replace(trial.unqueued(), targets=tuple(safer))
    if not unhindered.meets(plan):
        return _Verdict.MISSES
    eased = with_least_shifts(unhindered, plan)
    return eased if trial.meets(eased) else _Verdict.UNDECIDED
