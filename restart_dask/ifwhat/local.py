"""Local search, for what the exact network cannot hold: simulated nights, queues and alarms.

Starts come from the exact search on padded run times, with each deadline moved until the trial
agrees. Each is repaired greedily and trimmed. Then one action at a time is kicked out and the plan
repaired without it. Starts and kicks are Dask tasks, and effort is counted in work rather than in
seconds, so the answer is the same wherever it is computed.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from restart_dask.ifwhat.exact.network import NO_SOLUTION
from restart_dask.ifwhat.exact.solve import cheapest
from restart_dask.ifwhat.menu import Offers
from restart_dask.ifwhat.offers import HOST, NOTHING, Offer, Plan, adding, cost_of, strongest
from restart_dask.ifwhat.question import is_deadline
from restart_dask.ifwhat.relaxation import relaxed, spans_as_deadlines
from restart_dask.ifwhat.repair import repaired
from restart_dask.ifwhat.score import HOPELESS
from restart_dask.ifwhat.trial import Trial
from restart_dask.ifwhat.trimming import trimmed
from restart_dask.ifwhat.watch import Watch
from restart_dask.parallel.executor import Executor

ADJUSTMENTS = 4
KICKS_AT_ONCE = 4
MOST_KICKS = 64


class Start(NamedTuple):
    padding: float | None
    """The quantile of each run time that the exact search is given. None starts from `base`."""
    base: Plan


@dataclass(frozen=True, eq=False)
class Search:
    trial: Trial
    offers: Offers
    watch: Watch

    def best(self, executor: Executor, *, thorough: bool) -> Plan | None:
        """The cheapest plan that the search finds to meet the trial's targets."""
        if self.trial.meets(NOTHING):
            return NOTHING
        starts = self._starts(thorough)
        plans = executor.map(_from, self, starts, name="start-plan", seconds_each=self._seconds)
        found = [plan for plan in plans if plan is not None]
        if not found and self.trial.meets(everything := strongest(self.offers)):
            found = [trimmed(self.trial, everything, everything, self.watch)]
        if not found:
            return None
        best = min(found, key=cost_of)
        self.watch.report("searching", cost_of(best), tried=len(starts))
        return self._kicked(best, executor) if thorough else best

    @property
    def _seconds(self) -> float:
        """Roughly what one start or kick takes."""
        return 40 * (
            2e-4 + self.trial.runtime.size * (6e-8 if self.trial.timeline.queues else 3e-9)
        )

    def _starts(self, thorough: bool) -> list[Start]:
        free = strongest(offer for offer in self.offers if not offer.cost and offer.node != HOST)
        paddings = (0.8, 0.5, 0.95) if self.trial.nights > 1 and thorough else (0.8,)
        starts = [Start(padding, free) for padding in paddings]
        if hosts := strongest(offer for offer in self.offers.hosts if offer.kind != "cpus"):
            starts.append(Start(0.8, free | hosts))
        if thorough and len(self.trial.runtime) <= 1000:
            starts.append(Start(None, free))
        return starts

    def _kicked(self, best: Plan, executor: Executor) -> Plan:
        patience = 2.0 + len(self.trial.runtime) / 100
        kicks = min(MOST_KICKS, int(min(patience, 15.0) / self._seconds) + KICKS_AT_ONCE)
        tried: set[Offer] = set()
        improved = False
        while kicks > 0 and not self.watch.expired:
            untried = sorted((each for each in best - tried if each.cost), key=_dearest_first)
            items = [(best, offer) for offer in untried[:KICKS_AT_ONCE]]
            if not items:
                break
            plans = executor.map(_kick, self, items, name="kick-plan", seconds_each=self._seconds)
            better = min((best, *(plan for plan in plans if plan is not None)), key=cost_of)
            tried.update(untried[:KICKS_AT_ONCE])
            kicks -= len(items)
            improved |= better is not best
            best = better
            if improved and tried.issuperset(each for each in best if each.cost):
                tried, improved = set(), False
            self.watch.report("searching", cost_of(best), tried=len(items))
        return best

    def finished(self, trial: Trial, plan: Plan, barred: Plan = NOTHING) -> Plan | None:
        """A plan repaired until it meets the targets, and then trimmed of paid actions."""
        whole = repaired(trial, plan, self.offers, barred, self.watch)
        if whole is None:
            return None
        return trimmed(trial, whole, (offer for offer in whole if offer.cost), self.watch)


def _dearest_first(offer: Offer) -> tuple[float, tuple[int, int]]:
    return -offer.cost, offer.key


def _from(search: Search, start: Start) -> Plan | None:
    plan = start.base if start.padding is None else _padded(search, start.padding, start.base)
    return search.finished(search.trial, plan)


def _kick(search: Search, item: tuple[Plan, Offer]) -> Plan | None:
    plan, kicked = item
    free = strongest(each for each in search.offers.jobs.get(kicked.node, ()) if not each.cost)
    return search.finished(search.trial, adding(free, *(plan - {kicked})), frozenset({kicked}))


def _padded(search: Search, padding: float, base: Plan) -> Plan:
    """The exact plan for padded run times, with deadlines moved by what the trial shows."""
    trial = search.trial
    release, lag, runtime = (
        np.quantile(table[:, :512], padding, axis=1, method="lower")
        for table in (trial.release, trial.lag, trial.runtime)
    )
    timeline = replace(trial.timeline, release=release, lag=lag, runtime=runtime)
    padded = Trial.typical(timeline, spans_as_deadlines(timeline, trial.targets))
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
        solution = cheapest(relaxation.network, Executor(), Watch(), prove=False)
        if solution is NO_SOLUTION:
            break
        run = trial.run(candidate := adding(base, *relaxation.plan(solution)))
        late = np.clip(run.late_by, -HOPELESS, HOPELESS)
        distance = (abs(run.worst), cost_of(candidate))
        if distance < nearest:
            plan, nearest = candidate, distance
        margin += late + (run.worst - late.max())
    return plan
