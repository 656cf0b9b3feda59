"""From a question about a night to its answer."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from restart_dask.analysis.fidelity import fidelity
from restart_dask.ifwhat.answer import IfWhat, PlannedAction, Proposal, Standing, Status
from restart_dask.ifwhat.levers.actions import NOTHING, Action, Found, Plan, affordable, cost_of
from restart_dask.ifwhat.levers.candidates import Candidates
from restart_dask.ifwhat.levers.kinds import RestartPolicy
from restart_dask.ifwhat.planner.base import Planner
from restart_dask.ifwhat.planner.best_effort import best_effort, obstacles
from restart_dask.ifwhat.planner.frontier import frontier
from restart_dask.ifwhat.planner.typical import TypicalPlanner
from restart_dask.ifwhat.question import DEFAULT_CONFIDENCE, Question
from restart_dask.ifwhat.targets import ForecastEnd, Targets, ending_by
from restart_dask.ifwhat.time_limit import Reporter, SearchProgress, TimeLimit
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.levers import name_matches
from restart_dask.model.notes import Note
from restart_dask.parallel.executor import Executor
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.schedule.blocked import Blocked, blocked
from restart_dask.schedule.queues import NEVER, UNFINISHED
from restart_dask.schedule.slas import ON_TIME_WITHIN, SlaConstraint
from restart_dask.simulate.simulation import Simulation

SURELY_FRESH = 0.9
"""The chance of a fresh draw from which a restart needs no note."""


def search(
    day: BatchDay,
    question: Question,
    executor: Executor,
    progress: Callable[[SearchProgress], None] | None = None,
) -> IfWhat:
    """The first Ctrl-C, like the time limit, ends the search with the best plan so far."""
    _check_left_jobs(day, question)
    limit = TimeLimit(time.time() + question.time_limit, report=Reporter(progress))
    with limit.taking_interrupts(executor.client):
        answer = _answer(_planner(day, question, executor, limit))
        bound = answer.bound if math.isfinite(answer.bound) else None
        limit.report("done", answer.cost, bound, tried=0)
    return answer


def _check_left_jobs(day: BatchDay, question: Question) -> None:
    """A slip in a pattern would put the very job into the plan that was to stay out of it."""
    names = [*day.batch.jobs, *day.batch.hosts]
    for pattern in question.leave:
        if not any(name_matches(name, pattern) for name in names):
            raise InputError(f"--leave: no job matches '{pattern}'{did_you_mean(pattern, names)}")


def _planner(day: BatchDay, question: Question, executor: Executor, limit: TimeLimit) -> Planner:
    medians, jobs = Medians.of(day, RuntimeModel.of(day, executor)), day.scheduled.jobs.values()
    candidates = Candidates(day, medians, question, executor, limit)
    if not question.typical and (
        medians.varies or any(it.branch or it.restart_after for it in jobs)
    ):
        simulation = Simulation.from_medians(day, medians, question.seed)
        candidates.simulation = simulation if simulation.varies else None
    if candidates.simulation is None:
        return TypicalPlanner(candidates, executor, limit)
    if question.method == "apriori":
        raise InputError("--method apriori needs known run times, and these vary: add --typical")
    from restart_dask.ifwhat.planner.chance_constrained import ChanceConstrainedPlanner

    confidence = question.confidence or DEFAULT_CONFIDENCE
    return ChanceConstrainedPlanner(candidates, executor, limit, confidence)


def _answer(planner: Planner) -> IfWhat:
    candidates, question = planner.candidates, planner.candidates.question
    checked, goal = fidelity(candidates.day), _goal(planner)
    found = planner.cheapest(goal, question.budget)
    # The searches that follow are for other goals, so their costs would mislead.
    planner = replace(planner, limit=planner.limit.silent())
    plan, kept = found.plan, goal
    if plan is None or not affordable(found.cost, question.budget):
        plan, kept = _best_effort(planner, goal, found)
        if plan and not planner.searching.expired and planner.holds(plan, goal):
            # A heuristic may miss a plan, and on simulated nights a bound may be unlucky.
            found, kept = Found(plan, found.bound if found.bound <= cost_of(plan) else 0.0), goal
    is_cut_short = planner.searching.expired
    plan = planner.finished(plan, kept)
    stuck = _blocked(planner, plan)
    proposal = _proposal(planner, plan, kept, goal, stuck, found if plan == found.plan else None)
    if any(each.blocked for each in proposal.standings):
        may_unblock = any(action.lever.drop for action in candidates.everything())
        found = Found(None, found.bound if may_unblock else math.inf)
    provable = planner.confidence is None or not found.cost
    status = _status(
        found, question.budget, provable=provable and (not checked or checked.reliable)
    )
    points = frontier(planner, goal, plan) if question.frontier else ()
    unchanged = _proposal(planner, NOTHING, goal, goal, _blocked(planner, NOTHING))
    is_cut_short = planner.searching.expired if points else is_cut_short and status != "optimal"
    is_cut_short |= (
        bool(planner.confidence) and min(unchanged.nights, proposal.nights) < question.nights
    )
    answer = IfWhat(
        candidates=candidates,
        status=status,
        bound=found.bound,
        confidence=planner.confidence,
        deadline=next((target.limit for target in goal if not target.name), None),
        unchanged=unchanged,
        proposal=proposal,
        frontier=points,
        blocked=stuck,
        fidelity=checked,
        restarts_suffice=found.cost > 0 and not stuck and planner.restarts_suffice(goal),
        stopped=("interrupt" if planner.limit.interrupted else "time limit")
        if is_cut_short
        else None,
    )
    if not answer.reached:
        needed = found.cost if found.plan is not None else None
        answer = replace(answer, cost_needed=needed, unmet=_unmet(proposal, planner))
    remarks = [Note("assumed", text, decisive=True) for text in _caveats(planner, answer)]
    if planner.confidence and (failing := planner.figures(plan, []).unfinished):
        text = (
            f"on {failing:.1%} of nights a job never ends: such nights miss the SLAs behind it "
            "and --finish-by, but are left out of the quantiles of the end"
        )
        remarks.append(Note("assumed", text))
    of_levers = candidates.notes(sorted({action.name for action in plan if action.lever.cpus}))
    notes = *candidates.day.notes, *remarks, *planner.problem.notes, *of_levers
    return replace(answer, notes=notes)


def _goal(planner: Planner) -> Targets:
    problem, question = planner.problem, planner.candidates.question
    slas = problem.slas if question.meet_slas else ()
    if question.shorten is None:
        deadline = question.deadline_on(problem.day)
        return (
            slas if deadline is None else (*slas, ending_by(problem.graph, deadline, SlaConstraint))
        )
    if (end := planner.figures(NOTHING, []).end) >= UNFINISHED:
        raise InputError(
            "--shorten: on every simulated night some job fails for good, so the batch has no end"
        )
    first_start = float(problem.times().start[problem.graph.job_nodes].min(initial=end))
    return *slas, ending_by(problem.graph, question.shortened(first_start, end))


def _best_effort(planner: Planner, goal: Targets, found: Found) -> tuple[Plan, Targets]:
    """With no time left for another search, it is where the first one stood."""
    budget = planner.candidates.question.budget
    if planner.searching.expired and found.attempt and affordable(cost_of(found.attempt), budget):
        return found.attempt, goal
    return best_effort(planner, goal, budget)


def _status(found: Found, budget: float, *, provable: bool) -> Status:
    if not affordable(found.cost, budget):
        return "unknown" if affordable(found.bound, budget) else "infeasible"
    return "optimal" if provable and found.cost <= found.bound else "feasible"


def _blocked(planner: Planner, plan: Plan) -> tuple[Blocked, ...]:
    """A plan may drop the wait for a blocked job, or move a run time past a timeout."""
    problem, candidates, timeouts = planner.problem, planner.candidates, planner.confidence is None
    stuck = blocked(problem, timeouts=timeouts)
    if plan and (stuck or (timeouts and np.isfinite(problem.timeout).any())):
        return blocked(candidates.under(candidates.overlay(plan)).problem, timeouts=timeouts)
    return stuck


def _proposal(
    planner: Planner,
    plan: Plan,
    kept: Targets,
    goal: Targets,
    stuck: tuple[Blocked, ...],
    found: Found | None = None,
) -> Proposal:
    """A plan that meets the `kept` targets, with its figures for those of the `goal`."""
    end, score, _ = planner.figures(plan, goal)
    lost = planner.losses(plan, goal) if plan else {}
    lost_of_kept = lost if kept is goal or not plan else planner.losses(plan, kept)

    def simulated(chance: float) -> float | None:
        return None if planner.confidence is None else float(np.clip(chance, 0, 1))

    def planned(action: Action) -> PlannedAction:
        if action not in lost or action not in lost_of_kept:
            return PlannedAction(action)
        late_by, chances = (
            score.row_late_by + lost[action].late_by,
            score.row_chances + lost[action].chance,
        )
        delay = float(lost_of_kept[action].late_by.max(initial=0))
        chance = chances.min(initial=found.chances_without.get(action, 1) if found else 1)
        return PlannedAction(action, float(late_by.max()), simulated(chance), delay)

    def standing(target: SlaConstraint, late_by: float, chance: float) -> Standing:
        if target.name:
            jobs = [
                it.job for it in stuck if any(planner.problem.slas[at] is target for at in it.slas)
            ]
        else:
            jobs = [] if isinstance(target, ForecastEnd) else [it.job for it in stuck]
        if jobs:
            return Standing(target, NEVER, simulated(0.0), tuple(jobs))
        return Standing(target, late_by, simulated(chance))

    standings = tuple(map(standing, goal, score.late_by.tolist(), score.chances))
    chance = simulated(0.0 if any(each.blocked for each in standings) else score.chance)
    return Proposal(tuple(map(planned, sorted(plan))), end, chance, standings, score.nights)


def _unmet(proposal: Proposal, planner: Planner) -> tuple[Standing, ...]:
    """By priority. Where each holds alone but not all at once, the least sure of them."""
    unmet = [each for each in proposal.standings if each.late_by > ON_TIME_WITHIN]
    if not unmet and planner.confidence and (proposal.probability or 0) < planner.confidence:
        unmet = [min(proposal.standings, key=lambda each: each.probability or 0)]
    unmet.sort(key=lambda each: each.target.priority or math.inf)
    if planner.reporting.expired:
        return tuple(unmet)
    chains = obstacles(planner.candidates, [each.target for each in unmet])
    return tuple(each._replace(obstacle=by) for each, by in zip(unmet, chains, strict=True))


def _caveats(planner: Planner, answer: IfWhat) -> Iterator[str]:
    slas, question, plan = planner.problem.slas, answer.question, answer.proposal.plan
    if question.meet_slas and not slas:
        yield "no job or process of this night has an SLA, so there is none to miss"
    if not (answer.reached or answer.stopped or answer.blocked or planner.candidates.everything()):
        yield "no lever applies: pass --cut or --start-earlier, or give jobs `levers`"
    # Doubt may be why a restart was passed over for a change that has a price.
    offered = planner.candidates.seen if cost_of(plan) else plan
    restarts = (it for it in offered if isinstance(it, RestartPolicy))
    if unsure := sorted({it.name for it in restarts if it.policy.fresh < SURELY_FRESH}):
        yield (
            f"this assumes that {some_of(unsure, 1)} may be slow again after a restart: "
            "if a new try is a fresh draw, --fresh-tries may find a far cheaper plan"
        )
    if plan and not question.meet_slas and slas:
        before, after = (planner.figures(each, slas).score for each in (NOTHING, plan))
        broken = (before.late_by <= ON_TIME_WITHIN) & (after.late_by > ON_TIME_WITHIN)
        if names := [f"{slas[at].kind} of {slas[at].name}" for at in np.flatnonzero(broken)]:
            yield f"this plan may break {some_of(names, 3)}: add --meet-slas to prevent it"
