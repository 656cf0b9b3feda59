"""What to do about each job that is running."""

from restart_dask.analysis.wait_or_restart import LiveAdvice, RestartDecision
from restart_dask.model.clock import Day
from restart_dask.model.errors import some_of
from restart_dask.views.charts.slas import sla_name
from restart_dask.views.document import Document, Table
from restart_dask.views.words import chance, clock_time, counted

_HEADERS = "job", "action", "SLA", "if left", "restarted"


def document(advice: LiveAdvice) -> Document:
    day, decisions = advice.day, [*advice.running.values()]
    now = clock_time(day, advice.as_of)
    answer, caveats = f"No job is running at {now}.", []
    remarks = ["If some are, give a --history that lists them, with a start and no end."]
    if decisions and (first := decisions[0]).action != "wait":
        answer = f"{first.job}: {in_words(day, first)}"
        remarks = ["Each job is judged by itself, so ask again after you act."]
        if first.fresh < 0.95:
            caveats.append(
                f"That gives a new try a {first.fresh:.0%} chance of being a fresh draw; "
                "if you know that it is, give --fresh-tries."
            )
    elif decisions:
        answer = f"No restart is advised at {now}, with {counted(len(decisions), 'job')} running."
        barred = [it for it in decisions if it.gains and not it.restartable]
        remarks = [f"{it.job}: {in_words(day, it)}" for it in barred[:1]]
        remarks.append("Ask again later, or ask `if-what --as-of` what else would help.")
    if advice.blocked:
        caveats.append(
            f"The night is blocked by {some_of(advice.blocked)}, failed or on hold: "
            "`forecast --as-of` says by when to act."
        )
    listed = sorted(decisions, key=lambda it: (it.action == "wait", it.if_waiting if it.sla else 2))
    return Document(
        answer=answer,
        caveats=caveats,
        remarks=remarks,
        parts=[Table("Running", _HEADERS, [_row(day, it) for it in listed])],
        notes=advice.notes,
        question=f"Wait or restart, as of {now}",
    )


def _row(day: Day, decision: RestartDecision) -> tuple[str, ...]:
    if decision.sla is None:
        return decision.job, "wait", "none", "", ""
    is_barred = decision.gains and not decision.restartable
    action = "wait: not restartable" if is_barred else _action(day, decision)
    chances = chance(decision.if_waiting), chance(decision.if_restarted)
    return decision.job, action, decision.sla.name, *chances


def in_words(day: Day, decision: RestartDecision) -> str:
    """``restart now: 41.0% becomes 88.0% for report (end by Tue 04:00).``"""
    if decision.sla is None:
        return "wait: no SLA depends on it."
    sla = sla_name(day, decision.sla)
    waiting, restarted = chance(decision.if_waiting), chance(decision.if_restarted)
    if decision.action != "wait":
        return f"{_action(day, decision)}: {waiting} becomes {restarted} for {sla}."
    if decision.gains and not decision.restartable:
        return (
            f"wait: it is not marked restartable. If it is safe to kill, a restart now makes "
            f"{waiting} into {restarted} for {sla}."
        )
    return f"wait: the chance for {sla} is {waiting}, or {restarted} after a restart now."


def _action(day: Day, decision: RestartDecision) -> str:
    if decision.action == "restart now" or decision.at is None:
        return decision.action
    until = clock_time(day, decision.at // 60 * 60 if decision.at > 600 else decision.at)
    return f"wait until {until}, then restart"
