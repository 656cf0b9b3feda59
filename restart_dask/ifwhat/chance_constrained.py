"""Planning at a confidence: search on some simulated nights, and confirm on others.

The confirmation applies the plan as the overlay that would be saved, and simulates the nights
of `forecast`. A plan that fails it is held to a stricter standard on the search's nights.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from restart_dask.ifwhat.actions import NOTHING, Action, Found, Plan, affordable, cost_of, strongest
from restart_dask.ifwhat.candidates import Candidates, Offers
from restart_dask.ifwhat.exact.solve import cheapest
from restart_dask.ifwhat.local_search import Search
from restart_dask.ifwhat.nights import confirmed, nights_that_count, search_trial, trial_on
from restart_dask.ifwhat.planner import Figures, Targets
from restart_dask.ifwhat.relaxation import relaxed
from restart_dask.ifwhat.saving import overlay_of
from restart_dask.ifwhat.scenarios import ScenarioSet
from restart_dask.ifwhat.score import Score, misses_allowed
from restart_dask.ifwhat.subsets import first_to_meet
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.ifwhat.trimming import Loss, losses, trimmed, with_least_shifts
from restart_dask.model.graph import Floats
from restart_dask.model.job import SlaKind
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import Owner
from restart_dask.simulate.simulation import Simulation

MARGIN = 0.5
"""Standard errors by which the search aims above the confidence."""
SAMPLING_ERROR = 3.0
"""Standard errors within which a plan might yet reach it."""
CONFIRMATIONS = 6
NIGHTS_FOR_A_BOUND = 128
CELLS_IN_CASES = 200_000_000


class Played(NamedTuple):
    """How a plan does on each of the nights that confirm it."""

    ends: Floats
    late: dict[tuple[Owner, str, SlaKind], Floats]


@dataclass(frozen=True)
class ChanceConstrainedPlanner:
    menu: Candidates
    executor: Executor
    watch: TimeLimit
    confidence: float
    simulation: Simulation
    _played: dict[tuple[Plan, bool], Played] = field(default_factory=dict)

    def at(self, confidence: float) -> "ChanceConstrainedPlanner":
        return replace(self, confidence=confidence)

    def cheapest(
        self, targets: Targets, budget: float = math.inf, *, thorough: bool = True
    ) -> Found:
        if self.figures(NOTHING, targets).score.met:
            return Found(NOTHING, 0.0)
        trial, offers = search_trial(self.simulation, self.menu, targets, self.confidence)
        trial = _counting(trial)
        lenient = self._held_to(trial, SAMPLING_ERROR)
        if not lenient.utmost(offers, self.menu.dawn).met:
            return Found(None, math.inf)
        search = Search(self._held_to(trial, -MARGIN), offers, self.watch)
        plan = search.best(self.executor, thorough=thorough)
        if plan is None:  # The margin may be all that is out of reach.
            search = replace(search, trial=self._held_to(trial, 1.0))
            plan = search.best(self.executor, thorough=False)
        found = Found(self._confirmed(search, plan, targets, thorough), 0.0)
        if not thorough:
            return found
        found = found._replace(bound=min(found.cost, self._bound(trial, offers)))
        if affordable(found.cost, budget) or not affordable(found.bound, budget):
            return found
        most = min(
            2000, CELLS_IN_CASES // (trial.runtime.size * (20 if trial.timeline.queues else 1) + 1)
        )
        near = first_to_meet(lenient, offers, found, self.executor, self.watch, most, budget)
        if near.cost < found.cost:
            plan = self._confirmed(replace(search, trial=lenient), near.plan, targets, thorough)
            found = min(found, Found(plan, 0.0), key=lambda each: each.cost)
        return found._replace(bound=min(near.bound, found.cost))

    def figures(self, plan: Plan, targets: Targets) -> Figures:
        question = self.menu.question
        ends, of_slas = self._play(plan, question.meet_slas or any(each.name for each in targets))
        rows = [of_slas[each[:3]] if each.name else ends - each.limit for each in targets]
        late = np.reshape(rows, (len(targets), len(ends)))[:, nights_that_count(ends, targets)]
        score = Score(late, misses_allowed(late.shape[1], self.confidence), question.joint)
        finished = ends[nights_that_count(ends, [])]
        end = np.sort(finished)[-1 - misses_allowed(len(finished), self.confidence)]
        return Figures(float(end), score, float(np.mean(ends >= UNFINISHED)))

    def _play(self, plan: Plan, with_slas: bool) -> Played:
        if (plan, with_slas) not in self._played:
            simulation, timeline = self.simulation, self.simulation.timeline
            if plan:
                night = timeline.night.with_scenario(overlay_of(plan, timeline))
                simulation = simulation.changed(night)
            slas = simulation.timeline.promises if with_slas else ()
            ends, late = confirmed(simulation, slas, self.menu.question.nights, self.executor)
            by_sla = {sla[:3]: row for sla, row in zip(slas, late, strict=True)}
            self._played[plan, with_slas] = Played(ends, by_sla)
        return self._played[plan, with_slas]

    def utmost(self, targets: Targets) -> Score:
        offers = self.menu.everything()
        return self._whole_trial(targets, frozenset(offers)).utmost(offers, self.menu.dawn)

    def explained(self, plan: Plan, targets: Targets) -> dict[Action, Loss]:
        return losses(self._whole_trial(targets, plan), plan, sorted(plan)) if plan else {}

    def _whole_trial(self, targets: Targets, plan: Plan) -> ScenarioSet:
        timeline = self.simulation.timeline
        cells = 500_000 if timeline.queues else 3_000_000
        affordable_nights = max(100, cells // len(timeline.graph))
        nights = range(min(self.menu.question.nights, affordable_nights))
        return self._held_to(_counting(trial_on(self.simulation, nights, targets, plan)), 0.0)

    def _held_to(self, trial: ScenarioSet, errors: float) -> ScenarioSet:
        misses = misses_allowed(trial.nights, self.confidence, errors)
        return replace(trial, misses=misses, joint=self.menu.question.joint)

    def _confirmed(
        self, search: Search, plan: Plan | None, targets: Targets, least_shifts: bool
    ) -> Plan | None:
        """The plan, in the menu's own offers, strengthened until unseen nights bear it out."""
        trial, everything = search.trial, strongest(search.offers)
        error = misses_allowed(trial.nights, self.confidence, 1.0) - misses_allowed(
            trial.nights, self.confidence
        )
        for attempt in range(CONFIRMATIONS):
            if plan is None:
                break
            lean = trimmed(trial, plan, (offer for offer in plan if not offer.cost), self.watch)
            lean = with_least_shifts(trial, lean) if least_shifts else lean
            own = frozenset(map(self.menu.original, lean))
            self.watch.report("confirming", cost_of(own))
            score = self.figures(own, targets).score
            if score.met:
                return own
            failed, short = score.spare < 0, -score.spare * trial.nights // score.late.shape[1]
            # A large plan is overfitted, and falls short by more than chance explains.
            step = np.maximum(max(1, error * 2**attempt // 2), short)
            missed, least = (trial.run(each).missed.sum(axis=1) for each in (lean, everything))
            stricter = np.maximum(missed - step, least)
            if (stricter >= missed)[failed].all():
                break
            trial = replace(trial, misses=np.where(failed, stricter, trial.misses))
            # A plan that is nearly there is worth finishing even when the time is up.
            plan = replace(search, watch=TimeLimit()).finished(trial, plan)
            if plan is None and trial.meets(everything):
                plan = search.finished(trial, everything)
        # The search's nights have no more to teach, but every lever at once may still hold.
        own = frozenset(map(self.menu.original, everything))
        return own if self.figures(own, targets).score.met else None

    def _bound(self, trial: ScenarioSet, offers: Offers) -> float:
        """A plan that is on time on most nights costs at least the optimum of each of those."""
        sample = self._held_to(
            trial.on(np.arange(trial.nights)[:NIGHTS_FOR_A_BOUND]), SAMPLING_ERROR
        )
        run = sample.run(NOTHING)
        row, excused = int(np.argmin(run.spare)), int(np.max(sample.misses))
        targets = sample.targets if sample.joint else sample.targets[row : row + 1]
        nights = np.argsort(-run.judged[row], kind="stable")[: excused * 3 // 2 + 1].tolist()
        shared = replace(sample, targets=targets), offers, self.menu.dawn, self.watch
        seconds = 2e-3 + 2e-5 * len(sample.runtime)
        bounds = self.executor.map(
            _night_bound, shared, nights, name="bound-night", seconds_each=seconds
        )
        return sorted(bounds)[-1 - excused]


def _counting(trial: ScenarioSet) -> ScenarioSet:
    counts = nights_that_count(trial.runtime.max(axis=0, initial=0), trial.targets)
    return trial if counts.all() else trial.on(np.flatnonzero(counts))


def _night_bound(shared: tuple[ScenarioSet, Offers, float, TimeLimit], night: int) -> float:
    trial, offers, dawn, watch = shared
    if watch.expired:
        return 0.0
    runtime: Floats = trial.runtime[:, night]

    def tonight(offer: Action) -> Action:
        """On a known night, a restart is just another run time."""
        if not offer.limits:
            return offer
        ratio = trial.restarted[offer][night] / max(runtime[offer.node], 1e-9)
        return replace(offer, limits=(), factors={k: v * ratio for k, v in offer.factors.items()})

    known = Offers({node: (*map(tonight, own),) for node, own in offers.jobs.items()}, offers.hosts)
    timeline = replace(
        trial.timeline, release=trial.release[:, night], lag=trial.lag[:, night], runtime=runtime
    )
    network = relaxed(timeline, trial.targets, known.of, lambda _: dawn).network
    return math.inf if network is None else cheapest(network, Executor(), TimeLimit(0.0)).bound
