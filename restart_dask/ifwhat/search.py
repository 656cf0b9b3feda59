"""From a question about a night to its answer."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from restart_dask.ifwhat.actions import NOTHING, Found, Plan, affordable, cost_of
from restart_dask.ifwhat.answer import IfWhat, PlannedAction, Point, Proposal, Standing, Status
from restart_dask.ifwhat.candidates import Candidates
from restart_dask.ifwhat.compromise import best_effort, by_priority, obstacles
from restart_dask.ifwhat.planner import Planner, Targets
from restart_dask.ifwhat.question import DEFAULT_CONFIDENCE, Question, ending_by
from restart_dask.ifwhat.time_limit import SearchProgress, TimeLimit
from restart_dask.ifwhat.tradeoff import sweep
from restart_dask.ifwhat.typical import Typical
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.levers import name_matches
from restart_dask.model.notes import Note
from restart_dask.parallel.executor import Executor
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import ON_TIME_WITHIN

CHANCES_ON_THE_FRONTIER = (0.5, 0.8, 0.9, 0.99)


def search(
    night: BatchDay,
    question: Question,
    executor: Executor,
    progress: Callable[[SearchProgress], None] | None = None,
) -> IfWhat:
    """The first Ctrl-C, like the time limit, ends the search with the best plan so far."""
    _check_left_jobs(night, question)
    watch = TimeLimit(time.time() + question.time_limit, listener=progress)
    with watch.taking_interrupts(executor.client):
        planner = _planner(Problem.of(night), question, executor, watch)
        answer = _answer(planner, question)
        expired = watch.expired
        answer = replace(answer, notes=night.notes + _notes(planner, answer))
        bound = answer.bound if math.isfinite(answer.bound) else None
        watch.report("done", answer.cost if answer.reached else answer.cost_needed, bound, tried=0)
    if not expired or (answer.status == "optimal" and not question.frontier):
        return answer
    return replace(answer, stopped="interrupt" if watch.interrupted else "time limit")


def _check_left_jobs(night: BatchDay, question: Question) -> None:
    """A slip in a pattern would put the very job into the plan that was to stay out of it."""
    names = [*night.batch.jobs, *night.batch.hosts]
    for pattern in question.leave:
        if not any(name_matches(name, pattern) for name in names):
            raise InputError(f"--leave: no job matches '{pattern}'{did_you_mean(pattern, names)}")


def _planner(
    timeline: Problem, question: Question, executor: Executor, watch: TimeLimit
) -> Planner:
    if question.typical or not timeline.outlook.varies:
        return Typical(Candidates(timeline, question), executor, watch)
    if question.method == "apriori":
        raise InputError("--method apriori needs known run times, and these vary: add --typical")
    from restart_dask.ifwhat.chance_constrained import ChanceConstrainedPlanner
    from restart_dask.simulate.simulation import Simulation

    simulation = Simulation.of(timeline.night, seed=question.seed)
    menu = Candidates(simulation.timeline, question, with_restarts=True)
    return ChanceConstrainedPlanner(
        menu, executor, watch, question.confidence or DEFAULT_CONFIDENCE, simulation
    )


def _answer(planner: Planner, question: Question) -> IfWhat:
    timeline = planner.menu.timeline
    targets = list(timeline.promises) if question.meet_slas else []
    if (deadline := _deadline(planner, question)) is not None:
        targets.append(ending_by(timeline.graph, deadline))
    found = planner.cheapest(targets, question.budget)
    if found.plan is not None and affordable(found.cost, question.budget):
        proposal = _proposal(planner, found.plan, targets, targets)
    else:
        proposal = _proposal(planner, *best_effort(planner, targets, question.budget), targets)
        if planner.figures(_plan(proposal), targets).score.met:
            # A heuristic may miss a plan, and on simulated nights a bound may be unlucky.
            found = Found(_plan(proposal), found.bound if found.bound <= proposal.cost else 0.0)
    answer = IfWhat(
        question=question,
        timeline=timeline,
        status=_status(found, question.budget, simulated=planner.confidence is not None),
        bound=found.bound,
        confidence=planner.confidence,
        deadline=deadline,
        unchanged=_proposal(planner, NOTHING, targets, targets),
        proposal=proposal,
        frontier=_frontier(planner, targets, proposal) if question.frontier else (),
    )
    if answer.reached:
        return answer
    needed = found.cost if found.plan is not None else None
    return replace(answer, cost_needed=needed, unmet=_unmet(proposal, planner))


def _deadline(planner: Planner, question: Question) -> float | None:
    if question.shorten is None:
        return question.deadline_on(planner.menu.timeline.day)
    end, timeline = planner.figures(NOTHING, []).end, planner.menu.timeline
    if end >= UNFINISHED:
        raise InputError(
            "--shorten: on every simulated night some job fails for good, so the batch has no end"
        )
    starts = timeline.times().start[timeline.graph.job_nodes]
    return question.shortened(float(starts.min(initial=end)), end)


def _status(found: Found, budget: float, *, simulated: bool) -> Status:
    if not affordable(found.cost, budget):
        return "unknown" if affordable(found.bound, budget) else "infeasible"
    return "optimal" if found.cost <= (0 if simulated else found.bound) else "feasible"


def _plan(proposal: Proposal) -> Plan:
    return frozenset(action.offer for action in proposal.actions)


def _proposal(planner: Planner, plan: Plan, meets: Targets, goal: Targets) -> Proposal:
    """A plan that `meets` some targets, with its figures for those of the `goal`."""

    def simulated(chance: float) -> float | None:
        return None if planner.confidence is None else float(chance)

    losses = planner.explained(plan, meets) if plan else {}
    end, score, _ = planner.figures(frozenset(losses), goal)
    return Proposal(
        tuple(
            PlannedAction(offer, loss.late_by, simulated(loss.chance))
            for offer, loss in losses.items()
        ),
        end,
        simulated(score.chance),
        tuple(map(Standing, goal, score.late_by.tolist(), map(simulated, score.chances))),
    )


def _unmet(proposal: Proposal, planner: Planner) -> tuple[Standing, ...]:
    """By priority. Where each holds alone but not all at once, the least sure of them."""
    unmet = [each for each in proposal.standings if each.late_by > ON_TIME_WITHIN]
    if not unmet and planner.confidence and (proposal.probability or 0) < planner.confidence:
        unmet = [min(proposal.standings, key=lambda each: each.probability or 0)]
    unmet.sort(key=lambda each: each.target.priority or math.inf)
    blocked = obstacles(planner.menu, [each.target for each in unmet])
    return tuple(each._replace(obstacle=by) for each, by in zip(unmet, blocked, strict=True))


def _frontier(planner: Planner, goal: Targets, proposal: Proposal) -> tuple[Point, ...]:
    """Plans that no cheaper one matches both in its end and in its chance of meeting the goal."""
    slas = by_priority(planner, [target for target in goal if target.name], math.inf)
    plans = [NOTHING, _plan(proposal)]
    plans += [stretch.plan or NOTHING for stretch in sweep(planner, slas.targets, slas.plan)]
    for chance in CHANCES_ON_THE_FRONTIER if planner.confidence else ():
        if not planner.watch.expired:
            plans.append(planner.at(chance).cheapest(goal, thorough=False).plan or NOTHING)
    measured = [(plan, planner.figures(plan, goal)) for plan in dict.fromkeys(plans)]
    merits = sorted(
        (cost_of(plan), end, -score.chance, index)
        for index, (plan, (end, score, _)) in enumerate(measured)
    )
    return tuple(
        Point(cost, end, planner.confidence and -against, tuple(sorted(measured[index][0])))
        for place, (cost, end, against, index) in enumerate(merits)
        if not any(other[1] <= end and other[2] <= against for other in merits[:place])
    )


def _notes(planner: Planner, answer: IfWhat) -> tuple[Note, ...]:
    timeline, question, plan = answer.timeline, answer.question, _plan(answer.proposal)
    remarks = []
    if question.meet_slas and not timeline.promises:
        remarks.append("no job or process of this night has an SLA, so there is none to miss")
    if not answer.reached and not any(True for _ in planner.menu.everything()):
        remarks.append("no lever applies: pass --cut or --start-earlier, or give jobs `levers`")
    if planner.confidence and (failing := planner.figures(NOTHING, []).unfinished):
        remarks.append(
            f"on {failing:.1%} of nights a job fails for good, which no lever mends: such nights "
            "count against SLAs, but not against the end of the batch"
        )
    if plan and not question.meet_slas and timeline.promises:
        before, after = (planner.figures(each, timeline.promises).score for each in (NOTHING, plan))
        broken = (before.late_by <= ON_TIME_WITHIN) & (after.late_by > ON_TIME_WITHIN)
        names = [
            f"{it.kind} of {it.name}"
            for it, new in zip(timeline.promises, broken, strict=True)
            if new
        ]
        if names:
            remarks.append(
                f"this plan may break {some_of(names, 3)}: add --meet-slas to prevent it"
            )
    own = tuple(Note("assumed", text) for text in remarks)
    return own + timeline.notes + planner.menu.notes(plan)
