"""Planning for known run times: the exact search, checked by the kernel that forecasts use."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

from restart_dask.ifwhat import apriori
from restart_dask.ifwhat.evaluate import Evaluator
from restart_dask.ifwhat.exact.network import NO_SOLUTION
from restart_dask.ifwhat.exact.relaxation import relaxed, spans_as_deadlines
from restart_dask.ifwhat.exact.solve import cheapest
from restart_dask.ifwhat.levers.actions import (
    NOTHING,
    Action,
    Aspect,
    Found,
    Plan,
    affordable,
    cost_of,
)
from restart_dask.ifwhat.levers.candidates import Candidates
from restart_dask.ifwhat.losses import Loss, losses
from restart_dask.ifwhat.planner.base import Figures, Planner
from restart_dask.ifwhat.scenarios import ScenarioSet
from restart_dask.ifwhat.targets import Score, Targets, ending_by, lateness, limits_a_span, moved_to
from restart_dask.ifwhat.trimming import trimmed, with_least_shifts
from restart_dask.model.graph import Floats
from restart_dask.schedule.blocked import blocked
from restart_dask.schedule.slas import SlaConstraint

MOST_CASES = 20_000
"""Plans that are tried one by one for a proof, where the network's optimum fails the check."""
NODES_IN_CASES = 1_000_000
FEW_ACTIONS = 10
"""Up to so many, all plans can be tried."""
REBUILDING_WORK = 20
"""How many times longer it takes to build the problem again than to schedule a plan."""


@dataclass(frozen=True, eq=False)
class TypicalPlanner(Planner):
    def cheapest(
        self, targets: Targets, budget: float = math.inf, *, thorough: bool = True
    ) -> Found:
        evaluator = self._evaluator([*targets, *self._timeouts(targets)])
        if evaluator.meets(NOTHING):
            return Found(NOTHING, 0.0)
        if self.candidates.question.method == "apriori" and thorough:
            found = self._by_apriori(evaluator)
        else:
            found = self._by_network(evaluator, prove=thorough)
            if not thorough and found.bound < found.cost and affordable(found.bound, budget):
                found = self._by_network(evaluator, prove=True)
            if found.plan is None and found.bound < math.inf:
                found = self._beyond_the_network(evaluator, found, budget, thorough)
        if found.plan is None:
            return found
        proven = found.bound >= found.cost
        suspects = (action for action in found.plan if not (proven and action.cost))
        plan = trimmed(evaluator, found.plan, suspects)
        return Found(plan, min(found.bound, cost_of(plan)))

    def figures(self, plan: Plan, targets: Targets) -> Figures:
        late = self._evaluator([ending_by(self.problem.graph, 0.0), *targets]).score(plan).late
        return Figures(float(late[0, 0]), Score(late[1:], 0.0, joint=True))

    def optimistic_bound(self, targets: Targets) -> Score:
        return self._evaluator(targets).optimistic_bound(self.candidates.everything())

    def losses(self, plan: Plan, targets: Targets) -> dict[Action, Loss]:
        return losses(self._evaluator(targets), plan, plan)

    def finished(self, plan: Plan, targets: Targets) -> Plan:
        return with_least_shifts(self._evaluator(targets), plan)

    def _evaluator(self, targets: Targets) -> Evaluator:
        return Evaluator(
            ScenarioSet(self.problem, tuple(targets)),
            self.executor,
            self.reporting,
            rebuilds=partial(_rebuilt_lateness, self.candidates, targets)
            if self._retimed
            else None,
        )

    def _timeouts(self, targets: Targets) -> list[SlaConstraint]:
        """A job that the targets need, and that its timeout would kill, has to get shorter."""
        problem, alarms = self.problem, []
        wanted, whole = {target[:3] for target in targets}, not all(it.name for it in targets)
        for job, reason, slas, _ in blocked(problem, timeouts=True):
            if reason == "timeout" and (
                whole or any(problem.slas[at][:3] in wanted for at in slas)
            ):
                nodes = problem.instances.nodes_of(job)
                limit = float(problem.timeout[nodes[0]])
                alarms.append(SlaConstraint("job", job, "max_run", limit, nodes, None))
        return alarms

    def _by_network(self, evaluator: Evaluator, *, prove: bool) -> Found:
        """The network's bound, and its plan if the kernel agrees that it meets the targets."""
        targets: Targets = evaluator.scenarios.targets
        if any(map(limits_a_span, targets)) and self._nothing_starts_later:
            targets = spans_as_deadlines(self.problem, targets)
        relaxation = relaxed(self.problem, targets, self.candidates.of, self._opening)
        if relaxation.network is None:
            return Found(None, math.inf)
        solution = cheapest(relaxation.network, self.executor, self.searching, prove=prove)
        if solution is NO_SOLUTION:
            return Found(None, math.inf)
        plan = relaxation.plan(solution)
        bound = cost_of(plan) if solution.proven else solution.bound
        return Found(plan if evaluator.meets(plan) else None, bound, plan)

    def _by_apriori(self, evaluator: Evaluator) -> Found:
        """Where the time runs out first, the network's quick plan stands in."""
        actions = apriori.search_space(evaluator.scenarios, self.candidates)
        if (plan := apriori.by_start_times(evaluator, actions)) is not None:
            return Found(plan, cost_of(plan))
        fallback = self._by_network(evaluator, prove=False)
        if fallback.bound == math.inf:
            return fallback
        evaluator = replace(evaluator, limit=self.searching)
        found = apriori.first_to_meet(evaluator, actions, Found(None, 0.0))
        if found.plan is not None:
            return found
        return fallback._replace(bound=max(found.bound, fallback.bound))

    def _beyond_the_network(
        self, evaluator: Evaluator, known: Found, budget: float, thorough: bool
    ) -> Found:
        """Local search from the network's plan, and then the cheaper plans one by one."""
        from restart_dask.ifwhat.local_search.one_night import polished
        from restart_dask.ifwhat.local_search.search import LocalSearch

        actions = tuple(self.candidates.everything())
        scenarios = replace(evaluator.scenarios, actions=actions)
        evaluator = replace(evaluator, scenarios=scenarios, limit=self.searching)
        search = LocalSearch(evaluator, self.reporting)
        plan = search.cheapest(known.attempt)
        worth_polishing = thorough and len(actions) > FEW_ACTIONS and not evaluator.rebuilds
        if plan and worth_polishing and cost_of(plan) > known.bound:
            plan = polished(evaluator, trimmed(evaluator, plan, plan))
        found = Found(plan if plan and evaluator.meets(plan) else None, known.bound, search.latest)
        if found.cost <= found.bound * (1 + 1e-12):
            return found._replace(bound=found.cost)
        most = min(MOST_CASES, NODES_IN_CASES // len(scenarios.nodes))
        most //= (1 if thorough else 10) * (REBUILDING_WORK if evaluator.rebuilds else 1)
        return apriori.first_to_meet(evaluator, actions, found, most, budget)

    def _opening(self, node: int) -> float:
        return float(self._soonest_ends[self.problem.graph.predecessors.of(node)].min(initial=0))

    @cached_property
    def _retimed(self) -> bool:
        """Whether run times decide how often some job runs, and when."""
        return any(
            it.repeat and it.repeat.until for it in self.candidates.day.scheduled.jobs.values()
        )

    @cached_property
    def _soonest_ends(self) -> Floats:
        scenarios = ScenarioSet(self.problem, ())
        best = scenarios.optimistic(scenarios.draw(range(1)), self.candidates.everything())
        return best.times.end[:, 0]

    @cached_property
    def _nothing_starts_later(self) -> bool:
        """Whether no plan can make any job start later than it does now."""
        changes = [each for action in self.candidates.everything() for each in action.changes]
        drops = any(each.aspect is Aspect.DEPENDENCY for each in changes)
        held_to_the_opening = drops and self._soonest_ends.min(initial=0) < 0
        slower = any(each.factor > 1 for each in changes)
        return not (self.problem.queues or slower or held_to_the_opening)


def _rebuilt_lateness(candidates: Candidates, targets: Targets, plan: Plan) -> Floats:
    problem = candidates.under(candidates.overlay(plan)).problem
    times = problem.lanes(problem.release, problem.lag, problem.runtime)
    return lateness(moved_to(problem, targets), times)
