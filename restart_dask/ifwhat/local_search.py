"""Local search, for what the exact network cannot hold: simulated nights, queues and alarms.

Starts come from the exact search on padded run times, with each deadline moved until the trial
agrees. Each is repaired greedily and trimmed. Then one offer at a time is kicked out or pushed in,
and the plan is made whole again. Starts and kicks are Dask tasks, and effort is counted in work
rather than in seconds, so the answer is the same wherever it is computed.
"""

import math
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from restart_dask.ifwhat.actions import HOST, NOTHING, Action, Plan, adding, cost_of, strongest
from restart_dask.ifwhat.candidates import Offers
from restart_dask.ifwhat.exact.network import NO_SOLUTION
from restart_dask.ifwhat.exact.solve import cheapest
from restart_dask.ifwhat.question import is_deadline
from restart_dask.ifwhat.relaxation import relaxed, spans_as_deadlines
from restart_dask.ifwhat.repair import promising, repaired
from restart_dask.ifwhat.scenarios import ScenarioSet
from restart_dask.ifwhat.score import HOPELESS
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.ifwhat.trimming import trimmed
from restart_dask.parallel.executor import Executor

ADJUSTMENTS = 4
KICKS_AT_ONCE = 6
CHECKS = 2
"""Of the plans that kicks find, how many are tried on all nights."""
FOCUS = 4
"""Nights that a kick is tried on, for each one that may be missed."""


class Start(NamedTuple):
    padding: float | None
    """The quantile of each run time that the exact search is given. None starts from `base`."""
    base: Plan


@dataclass(frozen=True, eq=False)
class Search:
    trial: ScenarioSet
    offers: Offers
    watch: TimeLimit
    ceiling: float = math.inf
    """The cost at which a repair is given up."""

    def best(self, executor: Executor, *, thorough: bool) -> Plan | None:
        """The cheapest plan that the search finds to meet the trial's targets."""
        if self.trial.meets(NOTHING):
            return NOTHING
        starts, best = self._starts(thorough), None
        while starts and best is None:
            best = _from(self, starts.pop(0))
        if best is None:
            everything = strongest(self.offers)
            best = self.finished(self.trial, everything) if self.trial.meets(everything) else None
        if best is None or not cost_of(best) or self.watch.expired:
            return best
        focus = self._around(best)
        plans = executor.map(_from, focus, starts, name="start-plan", seconds_each=focus._seconds)
        best = self._best_of(best, plans)
        return self._kicked(best, executor) if thorough else best

    def _around(self, plan: Plan) -> "Search":
        """On only the nights that come nearest to being late under a plan, which is far quicker."""
        late = self.trial.run(plan).judged
        nearest = np.argsort(-late, axis=1, kind="stable")[
            :, : FOCUS * (np.max(self.trial.misses) + 1)
        ]
        nights = np.unique(nearest)
        trial = self.trial if 2 * len(nights) > self.trial.nights else self.trial.on(nights)
        return replace(self, trial=trial, ceiling=1.5 * cost_of(plan))

    def _best_of(self, best: Plan, plans: list[Plan | None]) -> Plan:
        """Plans that were found `_around` another are first finished on all nights."""
        for plan in sorted((plan for plan in plans if plan is not None), key=cost_of)[:CHECKS]:
            if cost_of(plan) < cost_of(best):
                whole = plan if self.trial.meets(plan) else self.finished(self.trial, plan)
                best = best if whole is None else min(best, whole, key=cost_of)
        self.watch.report("searching", cost_of(best), tried=len(plans))
        return best

    @property
    def _seconds(self) -> float:
        """Roughly what one start or kick takes."""
        cell = 8e-8 if self.trial.timeline.queues else 4e-9
        return 20 * (5e-4 + 1e-3 * self.trial.timeline.queues + self.trial.runtime.size * cell)

    def _starts(self, thorough: bool) -> list[Start]:
        free = strongest(offer for offer in self.offers if not offer.cost and offer.node != HOST)
        several = thorough and self.trial.nights > 1 and not self.trial.timeline.queues
        paddings = (0.8, 0.5, 0.95) if several else (0.8,)
        starts = [Start(padding, free) for padding in paddings]
        if hosts := strongest(offer for offer in self.offers.hosts if offer.kind != "cpus"):
            starts.insert(0, Start(0.8, free | hosts))
        if thorough and len(self.trial.runtime) <= 1000:
            starts.append(Start(None, free))
        return starts

    def _kicked(self, best: Plan, executor: Executor) -> Plan:
        """Kick out each action and push in each likely offer, for as long as that pays."""
        patience = min(1.0 + len(self.trial.runtime) / 300, 10.0)
        tried: set[Action] = set()
        focus, improved = self._around(best), False
        while patience > 0 and not self.watch.expired:
            kicks = [offer for offer in focus._kicks(best) if offer not in tried][:KICKS_AT_ONCE]
            if not kicks and not improved:
                break
            if not kicks:
                tried, focus, improved = set(), self._around(best), False
                continue
            items = [(best, offer) for offer in kicks]
            plans = executor.map(_kick, focus, items, name="kick-plan", seconds_each=focus._seconds)
            before, best = best, self._best_of(best, plans)
            improved |= best is not before
            tried.update(kicks)
            checked = sum(plan is not None and cost_of(plan) < cost_of(before) for plan in plans)
            patience -= len(kicks) * focus._seconds + min(checked, CHECKS) * self._seconds
        return best

    def _kicks(self, plan: Plan) -> list[Action]:
        paid = sorted(
            (offer for offer in plan if offer.cost), key=lambda each: (-each.cost, each.key)
        )
        strict = replace(self.trial, misses=self.trial.misses // 3)
        likely = [*promising(strict.run(plan), plan, self.offers, set(plan))][: max(len(paid), 8)]
        mixed = zip_longest(paid, [*self.offers.hosts, *likely] if paid else [])
        return [offer for pair in mixed for offer in pair if offer]

    def finished(self, trial: ScenarioSet, plan: Plan, barred: Plan = NOTHING) -> Plan | None:
        """A plan repaired until it meets the targets, and then trimmed of paid actions."""
        whole = repaired(trial, plan, self.offers, barred, self.ceiling, self.watch)
        if whole is None:
            return None
        return trimmed(trial, whole, (offer for offer in whole if offer.cost), self.watch)


def _from(search: Search, start: Start) -> Plan | None:
    plan = start.base if start.padding is None else _padded(search, start.padding, start.base)
    return search.finished(search.trial, plan)


def _kick(search: Search, item: tuple[Plan, Action]) -> Plan | None:
    plan, offer = item
    trial = search.trial
    if offer in plan:
        free = strongest(each for each in search.offers.jobs.get(offer.node, ()) if not each.cost)
        return search.finished(trial, adding(free, *(plan - {offer})), frozenset({offer}))
    others = (each for each in plan if each.cost and each.group != offer.group)
    return search.finished(trial, trimmed(trial, adding(plan, offer), others, search.watch))


def _padded(search: Search, padding: float, base: Plan) -> Plan:
    """The exact plan for padded run times, with deadlines moved by what the trial shows."""
    trial = search.trial
    release, lag, runtime = (
        np.quantile(table[:, :512], padding, axis=1, method="lower")
        for table in (trial.release, trial.lag, trial.runtime)
    )
    timeline = replace(trial.timeline, release=release, lag=lag, runtime=runtime)
    padded = ScenarioSet.typical(timeline, spans_as_deadlines(timeline, trial.targets))
    most = -padded.utmost((o for o in search.offers if not o.limits), 0.0).late_by
    movable = np.array(list(map(is_deadline, padded.targets)))
    margin, plan, nearest = np.zeros(len(most)), base, (math.inf, math.inf)
    for _ in range(ADJUSTMENTS):
        margin = np.where(movable, np.minimum(margin, most), 0.0)
        targets = [
            target._replace(limit=target.limit - by)
            for target, by in zip(padded.targets, margin.tolist(), strict=True)
        ]
        relaxation = relaxed(timeline, targets, search.offers.of, lambda _: 0.0)
        if relaxation.network is None or search.watch.expired:
            break
        solution = cheapest(relaxation.network, Executor(), TimeLimit(), prove=False)
        if solution is NO_SOLUTION:
            break
        run = trial.run(candidate := adding(base, *relaxation.plan(solution)))
        late = np.clip(run.late_by, -HOPELESS, HOPELESS)
        distance = (abs(run.worst), cost_of(candidate))
        if distance < nearest:
            plan, nearest = candidate, distance
        margin += late + (run.worst - late.max())
    return plan
