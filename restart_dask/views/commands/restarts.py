"""When to restart a slow try, and what that gains."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from restart_dask.model.errors import some_of
from restart_dask.model.units import format_duration
from restart_dask.restarting.answer import Advice
from restart_dask.restarting.groups import BatchAdvice, GroupAdvice
from restart_dask.restarting.hedging import HedgeAdvice
from restart_dask.restarting.learning import CONFIDENCE
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.robust import MOST_LOSS
from restart_dask.views import figures
from restart_dask.views.commands import hedging
from restart_dask.views.document import Chart, Document, InReport, Listing, Part, ReportPart, Table
from restart_dask.views.objectives import objective_header, objective_name, objective_value
from restart_dask.views.words import counted, roughly

MOST_CHOICES = 100


def document(advice: Advice | BatchAdvice | GroupAdvice) -> Document:
    if isinstance(advice, GroupAdvice):
        return _groups(advice)
    if isinstance(advice, BatchAdvice):
        return _batch(advice)
    return Document(
        answer=_answer(advice),
        caveats=[*_doubt(advice)],
        remarks=[*_account(advice)],
        parts=[InReport(lambda: _charts(advice) if advice.try_time else ()), _comparison(advice)],
        notes=advice.notes,
        question=f"Restart limits for {objective_name(advice.question)}",
    )


def _answer(advice: Advice) -> str:
    if not advice.policy:
        reason = (
            "the tries are not independent" if advice.verdict == "dependent" else advice.verdict
        )
        return f"Do not restart: {reason}."
    question = advice.question
    before, after = (objective_value(own, question) for own in (advice.baseline, advice.outcome))
    change = f"goes from {before} to {after}" if before != after else f"stays {before}"
    first = format_duration(advice.policy.limits[0])
    world = "" if advice.retries.trusted else ", if a new try is a fresh draw"
    return f"Restart a try that runs for {first}: {objective_name(question)} {change}{world}."


def _doubt(advice: Advice) -> Iterator[str]:
    if not advice.policy or advice.potential_gain is None:
        return
    yield str(advice.retries)
    yield f"If slow stays slow, the mean is {roughly(advice.mean_if_slow_stays_slow)}."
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
    yield f"Extra work: {restarts:.2g} restarts a run, which throw away {roughly(seconds)}."
    if policy.endless:
        yield "Worst case: if a slow try stays slow, the job never ends."
    else:
        mean = f", and the mean is {roughly(advice.mean_if_slow_stays_slow)}"
        delay = f"{roughly(advice.worst_delay)} later{mean * advice.retries.trusted}"
        yield f"Worst case: if a slow try stays slow, it ends {delay}."
    if advice.approximations:
        left, bulk, right = (
            "none" if limit is None else format_duration(limit)
            for limit in advice.approximations[:3]
        )
        yield f"With many restarts, limits tend to {left} first, {bulk} (τ∞), and {right} last."


def _comparison(advice: Advice) -> Table:
    question = advice.question
    rows = [
        [
            name,
            format_duration(policy.limits[0]) if policy else "none",
            "" if question.is_mean else objective_value(outcome, question),
            roughly(outcome.mean),
        ]
        for name, (policy, outcome) in advice.comparison.items()
    ]
    title = "Compared" + ", if a new try is a fresh draw" * (not advice.retries.trusted)
    headers = "policy", "first limit", objective_header(question), "mean"
    return Table(title, headers, rows if advice.try_time is not None and len(rows) > 1 else [])


def _batch(advice: BatchAdvice) -> Document:
    restarted = sum(bool(own.policy) for own in advice.jobs.values())
    jobs = counted(len(advice.jobs), "restartable job")
    step = "Mark the jobs that are safe to kill `restartable: true`, and ask again."
    if restarted:
        step = "To apply this, give a job `restart_after: auto`, or ask --for your scheduler."
    found = f"restarts pay for {restarted or 'none'} of {jobs}"
    return Document(
        answer=f"On {advice.date}, {found if advice.jobs else 'no job is restartable'}.",
        caveats=[*_doubts(advice.jobs)],
        remarks=[step] if restarted or not advice.jobs else [],
        parts=_several(advice.jobs, "job"),
        notes=advice.notes,
        question=f"Restart limits for each job on {advice.date}",
    )


def _groups(advice: GroupAdvice) -> Document:
    restarts = {name: it for name, it in advice.groups.items() if isinstance(it, Advice)}
    hedges = {name: it for name, it in advice.groups.items() if isinstance(it, HedgeAdvice)}
    paying = sum(it.verdict in ("restart", "hedge") for it in advice.groups.values())
    what, groups = "Backups" if hedges else "Restarts", counted(len(advice.groups), "group")
    notes = [(name, note) for name, it in advice.groups.items() for note in it.notes]
    shared = Counter(note for _, note in notes)
    return Document(
        answer=f"{what} pay for {paying or 'none'} of {groups}.",
        caveats=[*_doubts(restarts), *hedging.doubts(hedges.values())],
        parts=[hedging.table(hedges), _left_alone(hedges, "group")]
        if hedges
        else _several(restarts, "group"),
        notes=[
            *(note for note, count in shared.items() if count == len(advice.groups)),
            *(
                replace(note, text=f"{name}: {note.text}")
                for name, note in notes
                if shared[note] < len(advice.groups)
            ),
        ],
        question=f"{what} for each group",
    )


def _doubts(each: Mapping[str, Advice]) -> Iterator[str]:
    doubted = [it for it in each.values() if it.policy and it.potential_gain is not None]
    if doubted:
        yield (
            f"For {len(doubted):,} of them the gain assumes that a new try is a fresh draw, which "
            f"no record shows yet; if slow stays slow, no mean rises by more than {MOST_LOSS:.0%}."
        )
        yield doubted[0].next_step


def _several(each: Mapping[str, Advice], noun: str) -> list[Part]:
    restarted = {name: own for name, own in each.items() if own.policy}
    restarted = dict(sorted(restarted.items(), key=lambda row: -(row[1].gain or 1)))
    rows = [
        [
            name,
            _limits(own.policy, most=1),
            objective_value(own.baseline, own.question),
            objective_value(own.outcome, own.question),
            "" if own.gain is None else _percent(own.gain),
            "" if own.potential_gain is None else _percent(own.potential_gain),
            roughly(own.worst_delay),
        ]
        for name, own in restarted.items()
    ]
    title = "".join(f"Restart: {objective_name(own.question)}" for own in [*restarted.values()][:1])
    headers = [noun, "limits", "without", "with", "gain", "if fresh", "worst delay"]
    return [
        Table(title, headers, rows),
        InReport(lambda: _any_job(restarted) if restarted else ()),
        _left_alone(each, noun),
    ]


def _left_alone(each: Mapping[str, Advice | HedgeAdvice], noun: str) -> Listing:
    """Those without advice, by the reason, each with its next step."""
    names: dict[tuple[str, str], list[str]] = {}
    for name, own in each.items():
        if own.verdict not in ("restart", "hedge"):
            names.setdefault((own.verdict, own.next_step), []).append(name)
    entries = [
        (f"{verdict}: {some_of(alike, 8)}", [step]) for (verdict, step), alike in names.items()
    ]
    return Listing(f"Leave these {noun}s alone", entries)


def _limits(policy: Policy, most: int) -> str:
    """``10m30s ×9, 12m``"""
    runs = [(text, len([*same])) for text, same in groupby(map(format_duration, policy.limits))]
    shown = [text if count == 1 else f"{text} ×{count}" for text, count in runs[:most]]
    if policy.endless and len(runs) <= most:
        shown[-1] = f"{runs[-1][0]} for ever"
    return ", ".join([*shown, "…"] if len(runs) > most else shown)


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else f"{100 * share:.2g}%"


def _charts(advice: Advice) -> Iterator[ReportPart]:
    drawn = figures.restarts.RestartFigures(advice, figures.restarts.restart_data(advice))
    caption = "Above, when runs end. Below, the share that take longer than a time."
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
