"""A plan as text: whether the goal is reached and at what cost, then each action and its worth."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType

from restart_dask.ifwhat.actions import Action
from restart_dask.ifwhat.answer import IfWhat, PlannedAction, Proposal, Standing
from restart_dask.ifwhat.time_limit import SearchProgress
from restart_dask.model.errors import some_of
from restart_dask.model.units import format_duration
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import ON_TIME_WITHIN
from restart_dask.views.terminal.layout import answer as headline
from restart_dask.views.terminal.layout import console, line, table
from restart_dask.views.words import chance, clock_time, counted

MOST_ACTIONS = 40
MOST_OBSTACLES = 3


def render(answer: IfWhat) -> RenderableType:
    title = "Actions" if answer.reached else "Best effort"
    return Group(
        headline(sentence(answer)),
        *map(line, _details(answer)),
        _actions(title, answer.proposal),
        _unmet(answer),
        _frontier(answer),
    )


def sentence(answer: IfWhat) -> str:
    """The answer in one sentence."""
    goal, budget = _goal(answer), money(answer.question.budget)
    if answer.reached and not answer.actions:
        return f"No change is needed to {goal}."
    if answer.reached:
        changes = counted(len(answer.actions), "change")
        return f"To {goal}, make {changes} at a cost of {money(answer.proposal.cost)}."
    if answer.cost_needed is not None:
        verdict = "is too small" if answer.status == "infeasible" else "buys no plan that was found"
        return f"A budget of {budget} {verdict} to {goal}: {_needed(answer)}."
    if answer.status == "unknown":
        return f"No plan was found to {goal}, but one may exist."
    within = "" if math.isinf(answer.bound) else f" within a budget of {budget}"
    return f"No plan can {goal}{within}."


def money(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 1e15 or cost.is_integer() else f"{cost:,.10g}"


def describe(offer: Action) -> str:
    """What an action does, to follow the name of its job or host."""
    lever = offer.lever
    if lever.cut is not None:
        return f"cut by {100 * lever.cut:.4g}%"
    if lever.runtime is not None:
        return f"run in {format_duration(lever.runtime)}"
    if offer.limits:
        return "restart after " + some_of(map(format_duration, offer.limits), 3)
    if offer.shift:
        return f"start {format_duration(offer.shift)} earlier"
    if lever.drop is not None:
        return f"stop waiting for {lever.drop}"
    if lever.order is not None:
        return f"queue in {lever.order} order"
    return f"{lever.cpus:g} CPUs" if lever.cpus else counted(lever.slots or 0, "slot")


def _goal(answer: IfWhat) -> str:
    parts = ["meet every SLA"] if answer.question.meet_slas else []
    if answer.deadline is not None:
        parts.append(f"end by {_time(answer, answer.deadline)}")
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
    return clock_time(answer.timeline.day, seconds) if seconds < UNFINISHED else "never"


def _details(answer: IfWhat) -> Iterator[str]:
    before, after, question = answer.unchanged, answer.proposal, answer.question
    batch, end = f"batch of {answer.timeline.day.date}", _time(answer, after.end)
    ends = f"ends at {end}" if answer.confidence is None else f"ends by {end}{_nights(answer)}"
    if not after.actions:
        yield f"The {batch} {ends}."
    else:
        how = "Then" if answer.reached else f"At best, for {money(after.cost)},"
        yield f"{how} the {batch} {ends}, against {_time(answer, before.end)} now."
    if after.probability is not None and before.probability is not None:
        what = "The least sure SLA" if question.meet_slas and not question.joint else "The goal"
        rise = f", against {chance(before.probability)} now" if after.actions else ""
        unseen = f"{counted(question.nights, 'night')} that the search never saw"
        yield f"{what} held on {chance(after.probability)} of {unseen}{rise}."
    if answer.actions and answer.status == "optimal":
        yield "No cheaper plan exists."
    elif answer.actions and answer.bound > 0:
        yield f"No plan costs less than {money(answer.bound)}."
    if answer.stopped:
        cause = "Ctrl-C" if answer.stopped == "interrupt" else "--time-limit"
        yield f"The search was stopped by {cause}, so a better answer may exist."


def _actions(title: str, proposal: Proposal) -> RenderableType:
    def without(action: PlannedAction) -> str:
        if action.chance_without is not None:
            return f"{chance(action.chance_without)} on time"
        return _late(action.late_without)

    rows = [
        (
            each.name if each.owner == "job" else f"host {each.name}",
            describe(each.offer),
            money(each.lever.cost),
            without(each),
        )
        for each in proposal.actions
    ]
    return table(title, ("job", "change", "cost", "without it"), rows, most=MOST_ACTIONS)


def _late(seconds: float) -> str:
    if seconds <= ON_TIME_WITHIN:
        return "on time"
    return f"{format_duration(seconds)} late" if seconds < UNFINISHED else "never ends"


def _unmet(answer: IfWhat) -> RenderableType:
    def name(standing: Standing) -> str:
        target = standing.target
        return f"{target.owner} {target.name}" if target.name else "the batch"

    rows = [
        (name(each), each.target.kind, _late(each.late_by).removesuffix(" late"))
        + (() if each.probability is None else (chance(each.probability),))
        for each in answer.unmet
    ]
    headers = ("for", "SLA", "missed by", "chance")[: 3 + (answer.confidence is not None)]
    obstacles = [
        line(
            f"With every lever, {name(each)} still waits for {_chain(each.obstacle.jobs)}, which "
            f"cannot start before {_time(answer, each.obstacle.start)} "
            f"and takes {format_duration(each.obstacle.length)}."
        )
        for each in answer.unmet[:MOST_OBSTACLES]
        if each.obstacle
    ]
    return Group(table("Unmet", headers, rows), *obstacles)


def _chain(jobs: tuple[str, ...]) -> str:
    shown = jobs if len(jobs) <= 6 else (*jobs[:3], f"({len(jobs) - 5:,} more)", *jobs[-2:])
    return " -> ".join(shown)


def _frontier(answer: IfWhat) -> RenderableType:
    rows = [
        (money(point.cost), _time(answer, point.end), str(len(point.offers)))
        + (() if point.probability is None else (chance(point.probability),))
        for point in answer.frontier
    ]
    headers = ("cost", "end", "changes", "on time")[: 3 + (answer.confidence is not None)]
    return table("What more or less money buys", headers, rows, most=MOST_ACTIONS)


@contextmanager
def showing_progress() -> Iterator[Callable[[SearchProgress], None] | None]:
    """A line on stderr that follows the search and then vanishes; nothing where that is piped."""
    terminal = console(stderr=True)
    if not terminal.is_terminal:
        yield None
        return
    with terminal.status(line("searching")) as status:
        yield lambda progress: status.update(line(progress_line(progress)))


def announce(address: str) -> None:
    console(stderr=True).print(line(f"Follow the search at {address}"), soft_wrap=True)


def progress_line(progress: SearchProgress) -> str:
    figures = {"best": progress.cost, "at least": progress.bound}
    known = [f"{name} {money(cost)}" for name, cost in figures.items() if cost is not None]
    return ", ".join([progress.stage, *known, f"{progress.candidates:,} tried (Ctrl-C ends it)"])
