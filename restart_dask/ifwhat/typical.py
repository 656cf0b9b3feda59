"""Planning for known run times: the exact search, checked by the timeline's kernel."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from restart_dask.ifwhat import apriori
from restart_dask.ifwhat.actions import NOTHING, Action, Found, Plan, affordable, cost_of, new_roots
from restart_dask.ifwhat.candidates import Candidates
from restart_dask.ifwhat.exact.network import NO_SOLUTION
from restart_dask.ifwhat.exact.solve import cheapest
from restart_dask.ifwhat.local_search import Search
from restart_dask.ifwhat.planner import Figures, Targets
from restart_dask.ifwhat.relaxation import limits_a_span, relaxed, spans_as_deadlines
from restart_dask.ifwhat.scenarios import ScenarioSet
from restart_dask.ifwhat.score import Score
from restart_dask.ifwhat.subsets import first_to_meet
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.ifwhat.trimming import Loss, losses, trimmed, with_least_shifts
from restart_dask.model.graph import Floats
from restart_dask.parallel.executor import Executor

MOST_CASES = 20_000
"""Plans that are tried one by one for a proof, where the network's optimum fails the check."""
NODES_IN_CASES = 1_000_000


@dataclass(frozen=True)
class Typical:
    menu: Candidates
    executor: Executor
    watch: TimeLimit
    confidence = None

    def at(self, confidence: float) -> "Typical":
        return self

    def cheapest(
        self, targets: Targets, budget: float = math.inf, *, thorough: bool = True
    ) -> Found:
        trial = self._trial(targets)
        if trial.meets(NOTHING):
            return Found(NOTHING, 0.0)
        if self.menu.question.method == "apriori" and thorough:
            found = self._by_apriori(trial)
        else:
            found = self._by_network(trial, prove=thorough)
            if not thorough and found.bound < found.cost and affordable(found.bound, budget):
                found = self._by_network(trial, prove=True)
            if found.plan is None and found.bound < math.inf:
                found = self._beyond_the_network(trial, found, budget, thorough)
        if found.plan is None:
            return found
        proven = found.bound >= found.cost
        suspects = (offer for offer in found.plan if not (proven and offer.cost))
        plan = trimmed(trial, found.plan, suspects, self.watch)
        return Found(plan, min(found.bound, cost_of(plan)))

    def figures(self, plan: Plan, targets: Targets) -> Figures:
        run = self._trial(targets).run(plan)
        return Figures(run.times.last_end, run)

    def utmost(self, targets: Targets) -> Score:
        return self._trial(targets).utmost(self.menu.everything(), self.menu.dawn)

    def explained(self, plan: Plan, targets: Targets) -> dict[Action, Loss]:
        trial = self._trial(targets)
        plan = with_least_shifts(trial, plan)
        return losses(trial, plan, sorted(plan))

    def _trial(self, targets: Targets) -> ScenarioSet:
        return ScenarioSet.typical(self.menu.timeline, targets)

    def _by_network(self, trial: ScenarioSet, *, prove: bool) -> Found:
        """The network's bound, and its plan if the kernel agrees that it meets the targets."""
        timeline, targets = trial.timeline, list(trial.targets)
        if any(map(limits_a_span, targets)) and self._nothing_starts_later:
            targets = spans_as_deadlines(timeline, targets)
        relaxation = relaxed(timeline, targets, self.menu.of, self._opening)
        if relaxation.network is None:
            return Found(None, math.inf)
        solution = cheapest(relaxation.network, self.executor, self.watch, prove=prove)
        if solution is NO_SOLUTION:
            return Found(None, math.inf)
        plan = relaxation.plan(solution)
        bound = cost_of(plan) if solution.proven else solution.bound
        return Found(plan if trial.meets(plan) else None, bound)

    def _by_apriori(self, trial: ScenarioSet) -> Found:
        """Where the time runs out first, the network's quick plan stands in."""
        offers = apriori.search_space(trial, self.menu)
        if (plan := apriori.by_start_times(trial, offers)) is not None:
            return Found(plan, cost_of(plan))
        fallback = self._by_network(trial, prove=False)
        if fallback.bound == math.inf:
            return fallback
        found = first_to_meet(trial, offers, Found(None, 0.0), self.executor, self.watch)
        return found if found.plan is not None else fallback._replace(bound=found.bound)

    def _beyond_the_network(
        self, trial: ScenarioSet, known: Found, budget: float, thorough: bool
    ) -> Found:
        offers = self.menu.everything()
        search = Search(trial, offers, self.watch)
        found = known._replace(plan=search.best(self.executor, thorough=thorough))
        if found.cost <= found.bound * (1 + 1e-12):
            return found._replace(bound=found.cost)
        most = min(MOST_CASES, NODES_IN_CASES // len(trial.runtime)) // (1 if thorough else 10)
        return first_to_meet(trial, offers, found, self.executor, self.watch, most, budget)

    def _opening(self, node: int) -> float:
        if self.menu.dawn == 0:
            return 0.0
        return float(
            self._soonest_ends[self.menu.timeline.graph.predecessors.of(node)].min(initial=0)
        )

    @cached_property
    def _soonest_ends(self) -> Floats:
        utmost = self._trial([]).utmost(self.menu.everything(), self.menu.dawn)
        return np.asarray(utmost.times.end[:, 0])

    @cached_property
    def _nothing_starts_later(self) -> bool:
        """Whether no plan can make any job start later than it does now."""
        if self.menu.timeline.queues:
            return False
        offers = list(self.menu.everything())
        slower = any(
            factor > 1
            for each in offers
            for factor in (*each.factors.values(), *each.speedups.values())
        )
        return not slower and not (new_roots(offers) and self.menu.dawn < 0)
