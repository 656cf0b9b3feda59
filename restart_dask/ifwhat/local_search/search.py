"""Row generation: simulate a plan, add its late paths as constraints, anneal, and repeat.

It begins on a few of the nights and goes on to more. Blocks of nights are Dask tasks, and effort
is counted in rounds and moves, so the answer is the same wherever it is computed.
"""

from dataclasses import replace

import numpy as np

from restart_dask.ifwhat.evaluate import Evaluator
from restart_dask.ifwhat.levers.actions import (
    NOTHING,
    Plan,
    cost_of,
    group_numbers,
    strongest,
)
from restart_dask.ifwhat.local_search.annealing import PriceList, annealed
from restart_dask.ifwhat.local_search.late_paths import LatePaths, Savings, Tracing, traced
from restart_dask.ifwhat.targets import Score, standard_error
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.model.graph import Flags, Floats

STAGES = ((16, 0.3), (4, 0.2), (1, 0.1))
"""One in how many of the nights each stage uses, and its temperature."""
FEWEST_MISSES = 8
"""That a stage must allow, or its nights say nothing of the confidence."""
ROUNDS = 6
"""Of a stage."""
SLOW_WORK = 40_000_000
"""Nodes times nights from which a stage has half as many rounds, and repairs are bolder."""
HURRIED_ERRORS = 2.0
"""Standard errors by which to aim higher once the time is up, as one short confirmation must do."""


class LocalSearch:
    """A search among the `actions` of an evaluator's scenarios. It keeps the paths it has seen."""

    def __init__(self, evaluator: Evaluator, finishing: TimeLimit) -> None:
        """Once the evaluator's limit expires, plans are only repaired, until `finishing` does."""
        self.limit, self.evaluator = evaluator.limit, replace(evaluator, limit=finishing)
        self.actions, self.savings = evaluator.scenarios.actions, Savings.of(evaluator.scenarios)
        costs = np.array([action.cost for action in self.actions])
        self.prices = PriceList(costs, group_numbers(self.actions))
        self.first_risk = float(np.max(evaluator.risk))
        self.paths: LatePaths
        self.simulations, self.latest, self.least_risk = 0, NOTHING, np.ones(1)

    def cheapest(self, start: Plan = NOTHING) -> Plan | None:
        """The cheapest plan that is found to meet the targets, as far as any plan could."""
        taken = {action.group for action in start}
        plan = start | strongest(it for it in self.actions if not it.cost and it.group not in taken)
        whole, best = self.evaluator, None
        for part, temperature in STAGES:
            nights = whole.nights[: len(whole.nights) // part]
            if part == 1 or len(nights) * np.max(whole.risk) >= FEWEST_MISSES:
                self.evaluator = replace(whole, nights=nights)
                self._aim_at(whole.risk, leeway=0.5)
                # The paths that a plan has mended are the ones that keep it from shrinking.
                if plan:
                    self._observe(NOTHING)
                best = self.improved(plan, temperature)
                plan = self.latest if best is None else best
                if self.limit.expired:
                    self._aim_at(self.evaluator.risk - HURRIED_ERRORS * self._error, leeway=0.5)
                    return self.improved(plan) or best
        return best

    def stricter(self, plan: Plan, shortfall: Floats) -> Plan | None:
        """A plan whose chance in each row should beat this one's by more than its `shortfall`."""
        score = self.evaluator.score(plan)
        risk = 1 - score.row_chances
        margin = self._error * (HURRIED_ERRORS if self.limit.expired else 0.5)
        lower = risk * self.first_risk / (self.first_risk + shortfall.clip(0) + 1e-12) - margin
        self._aim_at(np.where(shortfall > 0, lower, np.maximum(risk, score.risk)))
        if replace(score, risk=self.evaluator.risk).met:
            return None
        # With whole shifts, which are shortened again afterwards.
        return self.improved(self._plan(self._taken(plan)))

    def from_above(self) -> Plan | None:
        """Where adding actions finds no plan: take all, and drop what the targets can spare.

        If even all of them miss the aim, it is a plan that does as well as they do.
        """
        plan = strongest(self.actions)
        self._aim_at(np.maximum(self.evaluator.risk, 1 - self.evaluator.score(plan).row_chances))
        return self.improved(plan)

    @property
    def _is_slow(self) -> bool:
        return self.evaluator.scenarios.work * len(self.evaluator.nights) > SLOW_WORK

    @property
    def _error(self) -> float:
        return standard_error(float(np.max(self.evaluator.risk)), len(self.evaluator.nights))

    def _aim_at(self, risk: float | Floats, leeway: float = 0.0) -> None:
        """Ask for no less risk than any plan runs, plus so many standard errors.

        Next to that limit, the last few nights may cost more than all the others.
        """
        if len(self.evaluator.nights) > 1 and np.any(self.least_risk > np.divide(risk, 2)):
            self.least_risk = 1 - self.evaluator.optimistic_bound(self.actions).row_chances
            risk = np.maximum(risk, self.least_risk + leeway * self._error)
        self.evaluator = replace(self.evaluator, risk=np.maximum(risk, 0.0))

    def improved(self, plan: Plan, temperature: float = STAGES[-1][1]) -> Plan | None:
        """A plan near this one that meets the targets, and is as cheap as can be found."""
        best, rounds = None, ROUNDS // 2 if self._is_slow else ROUNDS
        score = self._observe(plan)
        for number in range(rounds):
            if score.met:
                best = plan
            if self.limit.expired:
                break
            # The plan moves less from round to round, so that it settles among known paths.
            found = self._anneal(plan, score, temperature * (1 - number / rounds) ** 2)
            if best is not None and _price(found) >= _price(best):
                plan = best
                break
            if found == plan:
                break
            plan, score = found, self._observe(found)
        if best is None or _price(plan) < _price(best):
            repaired = self._repaired(plan, score)
            best = min((it for it in (best, repaired) if it is not None), key=_price, default=None)
        if best is not None:
            self.limit.report("searching", cost_of(best), tried=number + 1)
        return best

    def _repaired(self, plan: Plan, score: Score) -> Plan | None:
        """Add actions until the targets are met.

        Each round aims further beyond them, since other paths take the place of those it mends.
        """
        for number in range(2 * ROUNDS):
            if score.met or self.evaluator.limit.expired:
                break
            is_bold = self.limit.expired or self._is_slow
            beyond = 2.0 ** min(number - 1, 8) if is_bold else number / 4
            if (found := self._anneal(plan, score, 0.0, beyond)) == plan:
                return None
            plan, score = found, self._observe(found)
        return plan if score.met else None

    def _observe(self, plan: Plan) -> Score:
        """Simulate a plan, and learn its late paths."""
        taken = self._taken(plan).astype(np.float64)
        parts = self.evaluator.map(traced, Tracing(plan, taken, self.savings), "trace-late-nights")
        score = self.evaluator.scored([late for late, _ in parts])
        firsts = np.cumsum([0, *(late.shape[1] for late, _ in parts)])
        new = [replace(it, night=it.night + at) for (_, it), at in zip(parts, firsts, strict=False)]
        known = [self.paths.corrected(taken, score)] if self.simulations else []
        self.paths, self.latest = LatePaths.joined([*known, *new]).distinct(), plan
        self.simulations += 1
        return score

    def _anneal(self, plan: Plan, score: Score, temperature: float, beyond: float = 0.0) -> Plan:
        """`beyond` is the share of its lateness by which a target is to be met early."""
        row = self.paths.target * (not score.joint)
        paths = replace(self.paths, need=self.paths.need + beyond * score.row_late_by.clip(0)[row])
        taken = annealed(
            paths,
            score.allowed,
            self.prices,
            self._taken(plan),
            late_by=score.worst,
            temperature=temperature,
            seed=self.simulations,
        )
        return self._plan(taken)

    def _plan(self, taken: Flags) -> Plan:
        return frozenset(self.actions[place] for place in np.flatnonzero(taken))

    def _taken(self, plan: Plan) -> Flags:
        keys = {action.key for action in plan}
        return np.array([action.key in keys for action in self.actions], np.bool_)


def _price(plan: Plan) -> tuple[float, int]:
    return cost_of(plan), len(plan)
