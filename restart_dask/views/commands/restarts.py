"""When to restart a slow try, and what that gains."""

import math
from collections.abc import Iterator
from itertools import groupby

from restart_dask.model.units import format_duration
from restart_dask.restarting.answer import Advice, BatchAdvice, PolicyOutcome
from restart_dask.restarting.learning import CONFIDENCE
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import RestartQuestion
from restart_dask.views import figures
from restart_dask.views.document import Chart, Document, InReport, Paragraph, ReportPart, Table
from restart_dask.views.words import chance, counted

MOST_CHOICES = 100


def document(advice: Advice | BatchAdvice) -> Document:
    if isinstance(advice, BatchAdvice):
        return _batch(advice)
    return Document(
        answer=_answer(advice),
        caveats=[*_doubt(advice)],
        remarks=[*_account(advice)],
        parts=[InReport(lambda: _charts(advice) if advice.try_time else ()), _comparison(advice)],
        notes=advice.notes,
        question=f"Restart limits for {_name(advice.question)}",
    )


def _answer(advice: Advice) -> str:
    if not advice.policy:
        reason = (
            "the tries are not independent" if advice.verdict == "dependent" else advice.verdict
        )
        return f"Do not restart: {reason}."
    question = advice.question
    before, after = (_objective(own, question) for own in (advice.baseline, advice.outcome))
    change = f"goes from {before} to {after}" if before != after else f"stays {before}"
    first = format_duration(advice.policy.limits[0])
    world = "" if advice.retries.trusted else ", if a new try is a fresh draw"
    return f"Restart a try that runs for {first}: {_name(question)} {change}{world}."


def _doubt(advice: Advice) -> Iterator[str]:
    if not advice.policy or advice.potential_gain is None:
        return
    yield str(advice.retries)
    yield f"If slow stays slow, the mean is {format_duration(advice.mean_if_slow_stays_slow)}."
    gain, potential = f"{advice.gain:.0%}", f"{advice.potential_gain:.0%}"
    if potential != gain and advice.potential_gain > (advice.gain or 0):
        yield f"Known fresh tries would allow a gain of {potential} instead of {gain}."
    yield advice.next_step


def _account(advice: Advice) -> Iterator[str]:
    yield advice.why
    policy = advice.policy
    measured = "" if advice.tries is None else f", from {counted(advice.tries, 'try', 'tries')}"
    basis = (
        f"Model: {advice.model}{measured}. Overhead: {format_duration(policy.overhead)} a restart."
    )
    if not policy:
        yield from (advice.next_step, basis)
        return
    yield f"Limits: {_limits(policy, most=20)}{'' if policy.endless else ', then none'}."
    yield basis
    if advice.gain is not None:
        of = " of late runs" if advice.question.objective == "deadline" else ""
        low, high = advice.interval or (0, 0)
        interval = f" ({CONFIDENCE:.0%} interval: {low:.0%} to {high:.0%})" if high else ""
        yield f"Gain: {_percent(advice.gain)}{of}{interval}."
    restarts, seconds = advice.extra_work
    yield f"Extra work: {restarts:.2g} restarts a run, which throw away {format_duration(seconds)}."
    if policy.endless:
        yield "Worst case: if a slow try stays slow, the job never ends."
    else:
        yield (
            f"Worst case: if a slow try stays slow, it ends {format_duration(advice.worst_delay)} "
            f"later, and the mean is {format_duration(advice.mean_if_slow_stays_slow)}."
        )
    if advice.approximations:
        left, bulk, right = (
            "none" if limit is None else format_duration(limit)
            for limit in advice.approximations[:3]
        )
        yield f"With many restarts, limits tend to {left} first, {bulk} (τ∞), and {right} last."


def _comparison(advice: Advice) -> Table:
    question = advice.question
    extra = [] if _name(question) == "the mean" else [_name(question).removeprefix("the ")]
    rows = [
        [
            name,
            format_duration(policy.limits[0]) if policy else "none",
            *(_objective(outcome, question) for _ in extra),
            format_duration(outcome.mean),
        ]
        for name, (policy, outcome) in advice.comparison.items()
    ]
    headers = ["policy", "first limit", *extra, "mean"]
    return Table("Compared", headers, rows if advice.try_time is not None else [])


def _batch(advice: BatchAdvice) -> Document:
    restarted = sorted(
        ((name, own) for name, own in advice.jobs.items() if own.policy),
        key=lambda row: -(row[1].gain or 1),
    )
    rows = [
        [
            name,
            _limits(own.policy, most=1),
            _objective(own.baseline, own.question),
            _objective(own.outcome, own.question),
            "" if own.gain is None else _percent(own.gain),
            format_duration(own.worst_delay),
        ]
        for name, own in restarted
    ]
    others = sorted((own.verdict, name) for name, own in advice.jobs.items() if not own.policy)
    title = f"Restart: {_name(restarted[0][1].question)}" if restarted else ""
    jobs = counted(len(advice.jobs), "restartable job")
    return Document(
        answer=f"On {advice.date}, restarts pay for {len(restarted) or 'none'} of {jobs}.",
        parts=[
            Table(title, ["job", "limits", "without", "with", "gain", "worst delay"], rows),
            InReport(lambda: _any_job(dict(restarted)) if restarted else ()),
            Table("Do not restart", ["job", "why"], [[name, why] for why, name in others]),
            *[Paragraph("To apply this, give a job `restart_after: auto`.")] * bool(restarted),
        ],
        notes=advice.notes,
        question=f"Restart limits for each job on {advice.date}",
    )


def _limits(policy: Policy, most: int) -> str:
    """``10m30s ×9, 12m``"""
    runs = [(text, len([*same])) for text, same in groupby(map(format_duration, policy.limits))]
    shown = [text if count == 1 else f"{text} ×{count}" for text, count in runs[:most]]
    if policy.endless and len(runs) <= most:
        shown[-1] = f"{runs[-1][0]} for ever"
    return ", ".join([*shown, "…"] if len(runs) > most else shown)


def _name(question: RestartQuestion) -> str:
    if question.deadline is not None:
        return f"the chance of ending within {format_duration(question.deadline)}"
    if question.quantile is not None:
        return f"P{100 * question.quantile:g}"
    return "the mean" if question.moment == 1 else f"moment {question.moment}"


def _objective(outcome: PolicyOutcome, question: RestartQuestion) -> str:
    if outcome.probability is not None:
        return "unknown" if math.isnan(outcome.probability) else chance(outcome.probability)
    if outcome.quantile is not None:
        return format_duration(outcome.quantile)
    if question.moment == 1 or not math.isfinite(outcome.moment):
        return format_duration(outcome.moment)
    return f"{outcome.moment:.4g} s^{question.moment}"


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else f"{100 * share:.2g}%"


def _charts(advice: Advice) -> Iterator[ReportPart]:
    drawn = figures.restarts.RestartFigures(advice, figures.restarts.restart_data(advice))
    caption = "On the left, when runs end. On the right, the share that take longer than a time."
    yield Chart("Time to finish", caption, drawn.time_to_finish())
    # Such a curve would promise a gain that the advice has found no ground for.
    if advice.verdict in ("restart", "no gain"):
        caption = "The objective if every try but the last had the same limit. Lower is better."
        yield Chart("What a limit gains", caption, drawn.objective)
    if advice.policy:
        caption = "When each try is killed."
        if advice.approximations:
            caption += " With many restarts, the first, middle and last limits tend to the lines."
        yield Chart("The limits", caption, drawn.limits)


def _any_job(restarted: dict[str, Advice]) -> Iterator[Chart]:
    """`restarted` has the jobs that gain most first."""
    layout = figures.restarts.any_advice(dict([*restarted.items()][:MOST_CHOICES]))
    caption = "The time to finish, what a limit gains, and the limit of each try."
    if len(restarted) > MOST_CHOICES:
        caption += f" The list has the {MOST_CHOICES} jobs that gain most."
    yield Chart("Each job that is restarted", caption, layout)
