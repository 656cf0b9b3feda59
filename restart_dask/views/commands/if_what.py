"""A plan: whether it reaches the goal and at what cost, then each action and its worth."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from restart_dask.analysis.forecast import CONFIDENCE
from restart_dask.ifwhat.answer import IfWhat, PlannedAction, Point, Proposal, Standing
from restart_dask.ifwhat.levers.actions import Action
from restart_dask.model.errors import some_of
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import ON_TIME_WITHIN
from restart_dask.views import figures
from restart_dask.views.charts.comparison import ComparisonChart
from restart_dask.views.charts.rows import Line
from restart_dask.views.commands.forecast import REASONS
from restart_dask.views.commands.what_if import before_and_after
from restart_dask.views.document import Chart, Document, InReport, Listing, Part, Table
from restart_dask.views.escaping import printable
from restart_dask.views.words import chance, clock_time, counted, money, roughly, when

MOST_ACTIONS = 40
MOST_OBSTACLES = 3
MOST_IN_A_TOOLTIP = 12


def document(answer: IfWhat) -> Document:
    return Document(
        answer=_sentence(answer),
        caveats=[*_caveats(answer)],
        remarks=[*_details(answer)],
        parts=[
            _actions(answer),
            *_unmet(answer),
            InReport(lambda: _frontier_chart(answer)),
            *_frontier(answer),
            InReport(lambda: before_and_after(_compared(answer))),
        ],
        notes=answer.notes,
        question=f"The cheapest way to {_goal(answer)}",
    )


def _sentence(answer: IfWhat) -> str:
    goal, budget = _goal(answer), money(answer.question.budget)
    if answer.reached and not answer.actions:
        return f"No change is needed to {goal}."
    if answer.reached:
        changes = counted(len(answer.actions), "change")
        return f"To {goal}, make {changes} at a cost of {money(answer.proposal.cost)}."
    if any(each.blocked for each in answer.unmet):
        verdict = "can" if answer.status == "infeasible" else "was found to"
        return f"As things stand, no plan {verdict} {goal}."
    if answer.cost_needed is not None:
        verdict = "is too small" if answer.status == "infeasible" else "buys no plan that was found"
        return f"A budget of {budget} {verdict} to {goal}: {_needed(answer)}."
    if answer.status == "unknown":
        return (
            f"No plan was {'found' if answer.unmet else 'confirmed'} to {goal}, but one may exist."
        )
    within = "" if math.isinf(answer.bound) else f" within a budget of {budget}"
    return f"No plan can {goal}{within}."


def _caveats(answer: IfWhat) -> Iterator[str]:
    if answer.blocked:
        first, others = answer.blocked[0], [each.job for each in answer.blocked[1:]]
        also = f", and {some_of(others, 3)} cannot end either" if others else ""
        yield f"{first.job} {REASONS[first.reason]}{also}."
        yield "The figures below hold only if that is put right at once."
    if answer.restarts_suffice:
        yield "`restart_after: auto` on the restartable jobs would meet the goal for free."
    if answer.fidelity and answer.fidelity.caveat:
        yield f"{answer.fidelity.caveat} A plan may not do what it says."


def _goal(answer: IfWhat) -> str:
    parts = ["meet every SLA"] if answer.question.meet_slas else []
    if answer.deadline is not None:
        parts.append(f"end by {_deadline(answer, answer.deadline)}")
    together = answer.confidence and answer.question.joint and answer.question.meet_slas
    return " and ".join(parts) + (" at once" if together else "") + _nights(answer)


def _nights(answer: IfWhat) -> str:
    return "" if answer.confidence is None else f" on {100 * answer.confidence:g}% of nights"


def _needed(answer: IfWhat) -> str:
    needed = money(answer.cost_needed or 0.0)
    if answer.bound >= (answer.cost_needed or 0.0):
        return f"that takes {needed}"
    return f"{needed} is enough, and at least {money(answer.bound)} is needed"


def _time(answer: IfWhat, seconds: float) -> str:
    return when(answer.day.clock, seconds)


def _deadline(answer: IfWhat, seconds: float) -> str:
    """Exactly as it was given, unless it follows from a forecast."""
    return (when if answer.question.shorten else clock_time)(answer.day.clock, seconds)


def _details(answer: IfWhat) -> Iterator[str]:
    before, after, question = answer.unchanged, answer.proposal, answer.question
    batch, end = f"batch of {answer.day.date}", _time(answer, after.end)
    ends = f"ends at {end}" if answer.confidence is None else f"ends by {end}{_nights(answer)}"
    if not after.actions:
        yield f"The {batch} {ends}."
    else:
        how = "Then" if answer.reached else f"At best, for {money(after.cost)},"
        yield f"{how} the {batch} {ends}, against {_time(answer, before.end)} now."
    if after.probability is not None and before.probability is not None:
        what = "The least sure SLA" if question.meet_slas and not question.joint else "The goal"
        rise = f", against {chance(before.probability, before.nights)} now" if after.actions else ""
        unseen = f"{counted(after.nights, 'night')} that the search never saw"
        yield f"{what} held on {chance(after.probability, after.nights)} of {unseen}{rise}."
    if answer.actions and answer.status == "optimal":
        yield "No cheaper plan exists."
    elif answer.actions and answer.bound > 0:
        yield f"No plan costs less than {money(answer.bound)}."
    if answer.stopped:
        cause = "Ctrl-C" if answer.stopped == "interrupt" else "--time-limit"
        yield f"The search was stopped by {cause}, so a better answer may exist."


def _actions(answer: IfWhat) -> Table:
    def without(each: PlannedAction) -> str:
        if each.late_without is None or each.delay_without is None:
            return "not measured"
        if not answer.reached:
            return _late(each.delay_without, "later")
        if each.chance_without is not None:
            return f"{chance(each.chance_without)} on time"
        return _late(each.late_without)

    rows = [
        (_owner(each.action), each.action.describe(), money(each.lever.cost), without(each))
        for each in answer.proposal.actions
    ]
    title = "Actions" if answer.reached else "Best effort"
    return Table(title, ("job", "change", "cost", "without it"), rows, most=MOST_ACTIONS)


def _owner(action: Action) -> str:
    return action.name if action.owner == "job" else f"host {action.name}"


def _late(seconds: float, word: str = "late") -> str:
    if seconds <= ON_TIME_WITHIN:
        return "on time" if word == "late" else f"no {word}"
    return f"{roughly(seconds)} {word}" if seconds < UNFINISHED else "never ends"


def _unmet(answer: IfWhat) -> list[Part]:
    def name(standing: Standing) -> str:
        target = standing.target
        return f"{target.owner} {target.name}" if target.name else "the batch"

    def row(standing: Standing) -> tuple[str, ...]:
        by = "blocked" if standing.blocked else _late(standing.late_by).removesuffix(" late")
        return name(standing), standing.target.kind, by, _chance(standing.probability)

    obstacles = [
        f"With every lever, {name(each)} still waits for {_chain(each.obstacle.jobs)}, which "
        f"cannot start before {_time(answer, each.obstacle.start)} "
        f"and takes {roughly(each.obstacle.length)}."
        for each in answer.unmet[:MOST_OBSTACLES]
        if each.obstacle and not each.blocked
    ]
    headers = "for", "SLA", "missed by", "chance"
    return [Table("Unmet", headers, [*map(row, answer.unmet)]), *obstacles]


def _chance(probability: float | None) -> str:
    return "" if probability is None else chance(probability)


def _chain(jobs: tuple[str, ...]) -> str:
    shown = jobs if len(jobs) <= 6 else (*jobs[:3], f"({len(jobs) - 5:,} more)", *jobs[-2:])
    return " -> ".join(shown)


def _frontier(answer: IfWhat) -> list[Part]:
    """Each plan's figures, and then all of its actions."""

    def row(name: str, plan: Point | Proposal, why: str) -> tuple[str, ...]:
        return name, money(plan.cost), _time(answer, plan.end), _chance(plan.probability), why

    rows, entries, own = [], [], "advised" if answer.reached else "best effort"
    for number, point in enumerate(answer.frontier, 1):
        name = f"{number} ({own})" if point.advised else str(number)
        rows.append(row(name, point, _gain(point, answer.frontier[: number - 1])))
        if point.actions:
            title = f"Plan {name}: {counted(len(point.actions), 'change')} for {money(point.cost)}"
            entries.append((title, [", ".join(_described(point.actions))]))
    if rows and not any(point.advised for point in answer.frontier):
        place = sum(point.cost < answer.proposal.cost for point in answer.frontier)
        rows.insert(place, row(own, answer.proposal, "changes no more than it must"))
    headers = "plan", "cost", "end", "on time", "why"
    saving = "--save-frontier FOLDER writes each numbered plan as a file that --with applies."
    return [
        Table("What more or less money buys", headers, rows, most=MOST_ACTIONS, caption=saving),
        Listing("The plans", entries, MOST_ACTIONS),
    ]


def _gain(point: Point, cheaper: Sequence[Point]) -> str:
    """How a plan is better than all that cost less."""
    gains = []
    if "end" in point.better:
        gains.append(f"ends {roughly(min(it.end for it in cheaper) - point.end)} sooner")
    if "probability" in point.better:
        more = (point.probability or 0) - (cheaper[-1].probability or 0)
        gains.append(f"on time on {100 * more:.2g} more nights in 100")
    return ", ".join(gains) or "costs least"


def _compared(answer: IfWhat) -> ComparisonChart:
    confidence = answer.confidence or CONFIDENCE
    before, after = (replace(it, confidence=confidence) for it in (answer.before, answer.after))
    return ComparisonChart(before, after, _lines(answer))


def _lines(answer: IfWhat) -> list[Line]:
    deadlines = [] if answer.deadline is None else [answer.deadline]
    return [Line(it, f"Deadline {_deadline(answer, it)}") for it in deadlines if it < UNFINISHED]


def _frontier_chart(answer: IfWhat) -> Iterator[Chart]:
    day, chosen = answer.day.clock, answer.proposal
    plans = [
        (it.end, it.cost, str(number), f"Plan {number}: {money(it.cost)}", _listed(it.actions))
        for number, it in enumerate(answer.frontier, 1)
        if it.end < UNFINISHED
    ]
    if len(plans) > 1 and chosen.end < UNFINISHED:
        own = "Advised" if answer.reached else "Best effort"
        figure = figures.ends.frontier(day, plans, (chosen.end, chosen.cost, own), _lines(answer))
        yield Chart("What time costs", "Each plan's cost, against the end that it buys.", figure)


def _described(actions: Iterable[Action]) -> list[str]:
    return [f"{_owner(action)}: {action.describe()}" for action in actions]


def _listed(actions: Iterable[Action]) -> str:
    """For a tooltip, which has little room."""
    return printable(some_of(_described(actions), MOST_IN_A_TOOLTIP)) or "No change"
