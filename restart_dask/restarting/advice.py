"""From a sample or a distribution to advice: a restart only where it is known to pay."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.model.history import Status
from restart_dask.model.notes import Note
from restart_dask.model.sample import Sample
from restart_dask.model.units import format_duration
from restart_dask.parallel.executor import Executor
from restart_dask.restarting import dependence
from restart_dask.restarting.answer import Advice
from restart_dask.restarting.completion import Completion, repeated
from restart_dask.restarting.curve import Curve
from restart_dask.restarting.deadlines import best_policy
from restart_dask.restarting.distributions import Distribution
from restart_dask.restarting.empirical import EventTable, Steps
from restart_dask.restarting.learning import Learned, Learner
from restart_dask.restarting.optimiser import IN_PROCESS, approximations, minimise_moment
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import DEFAULT_OVERHEAD, MARGIN, Question

FEWEST_COMPLETIONS = 10
LEAST_GAIN = 0.01
"""Killing real jobs is not worth a smaller share of the objective."""

_SURE_SHARE = 0.2
"""Of a gain, what the lower end of its interval must keep."""
_WORTH_MORE_DATA = 0.05
_LARGE_GAIN = 0.1
_SURELY_FALLING = 2.2
"""Standard errors."""
_USUAL = Question()


def optimise(
    law: Distribution,
    question: Question = _USUAL,
    *,
    executor: Executor = IN_PROCESS,
    least_gain: float = 0,
) -> Advice:
    """The global optimum for a known distribution, unless it gains less than `least_gain`."""
    curve, overhead = Curve.of(law, question.moment), question.overhead or 0.0
    if question.objective == "moment":
        policy = minimise_moment(curve, question.restarts, overhead, question.order, executor)
    else:
        policy = best_policy(curve, question, overhead)
    answer = partial(Advice, question=question, run=curve, model=str(law))
    before = float(Completion.of(curve, Policy()).cost(question))
    after = float(Completion.of(curve, policy).cost(question)) if policy else before
    notes = _infinite(question, policy, after) if math.isinf(before) else ()
    gain = 1 - after / before if before > 0 and after < math.inf else None
    if not policy or (gain is not None and gain < least_gain):
        why = f"Restarts would gain less than {least_gain:.0%}." if policy else _no_gain(question)
        return answer(policy=Policy((), overhead), verdict="no gain", why=why, notes=notes)
    why = "This is the optimum if each try is an independent draw from the distribution."
    if policy.endless and not overhead and approximations(curve, overhead).bulk == 0:
        why += " With no overhead, a shorter limit is always better: give --overhead."
    return answer(policy=policy, verdict="restart", why=why, gain=gain, notes=notes)


def advise(
    sample: Sample, question: Question = _USUAL, *, seed: int = 0, margin: float = MARGIN
) -> Advice:
    """The policy whose gain holds on tries that it did not learn from, or none, and why.

    >>> advise(Sample.of([600.0] * 90 + [12_000.0] * 10), Question(independent=True))
    <Advice: restart after 630, 630, 630, 630 s>
    """
    sample = _measurements(sample)
    completions = int((~sample.censored & (sample.runtime < math.inf)).sum())
    tally, assumed = _tally(sample, completions, question.deadline)
    run = None if tally is None else tally.steps(question.moment)
    overhead = question.overhead
    if overhead is None:
        overhead = DEFAULT_OVERHEAD * _median(sample, tally)
    needed = max(FEWEST_COMPLETIONS, round(1 / (1 - (question.quantile or 0))))
    nothing = Advice(
        question=question,
        policy=Policy((), overhead),
        verdict="too little data",
        why=f"Advice needs {needed:,} tries that finished, and has {completions:,}.",
        run=run,
        model="empirical",
        tries=len(sample),
        notes=(*sample.notes, *assumed),
    )
    if tally is None or run is None or completions < needed:
        return nothing
    no_gain = replace(nothing, verdict="no gain", why=_no_gain(question))
    if question.is_mean and _cannot_gain(run, overhead):
        return no_gain
    grouped = _finite(tally, question).grouped()
    learner = Learner(grouped, question, overhead, _resolution(tally), bool(assumed), margin)
    tempting, gain = learner.first_look()
    if gain < LEAST_GAIN:
        return no_gain
    evidence = "The tries were taken to be independent, as asked."
    if not question.independent:
        contradicted, evidence = dependence.check(sample, run, min(tempting.limits), seed)
        if contradicted:
            return replace(nothing, verdict="dependent", why=evidence)
    learned = _on_every_try(learner.learn(seed), run, question)
    backed = _in_force(sample, learner.open_ended) or (
        question.is_mean and grouped.falling_hazard(overhead) > _SURELY_FALLING
    )
    return _judged(nothing, learned, evidence, backed=backed)


def _in_force(sample: Sample, open_ended: bool) -> bool:
    """Whether a policy is cutting off a tail that earlier tries showed, or that many imply.

    It stops the evidence for itself from growing. Held to the bar that first admitted it, it would
    come and go from night to night.
    """
    finished, killed = sample.runtime[~sample.censored], sample.runtime[sample.censored]
    if sample.retry.any() and len(killed) and finished.max() > np.median(killed):
        return True
    return open_ended and len(killed) >= 0.1 * len(sample) and len(finished) >= 100


def _cannot_gain(run: Steps, overhead: float) -> bool:
    """A quick way out for most jobs: even endless restarts at the best time leave the mean."""
    means = repeated(run.beyond[1:], run.below[1:], run.times + overhead)[:, 1]
    return bool(means.min() > (1 - LEAST_GAIN) * run.whole[1])


def _on_every_try(learned: Learned, run: Steps, question: Question) -> Learned:
    """Without the small error of grouping, which would show in a large sample's interval."""
    before, after = (
        float(Completion.of(run, policy).cost(question)) for policy in (Policy(), learned.policy)
    )
    if not 0 < before < math.inf:
        return learned
    gain = 1 - (after + learned.optimism) / before
    low, high = (min(end + gain - learned.gain, 1.0) for end in learned.interval)
    return learned._replace(gain=gain, interval=(low, high))


def _judged(nothing: Advice, learned: Learned, evidence: str, *, backed: bool) -> Advice:
    """A heavy tail makes the interval wide, so a large gain that is `backed` otherwise will do."""
    policy, model, optimism, gain, (low, high) = learned
    sure = low > _SURE_SHARE * gain
    if not policy or gain < (LEAST_GAIN if sure else _WORTH_MORE_DATA):
        why = "The gain that this sample suggests does not hold on tries that were held out."
        return replace(nothing, verdict="no gain", why=why)
    if not sure and not (backed and gain >= _LARGE_GAIN):
        why = f"With {nothing.tries:,} tries, the gain that they suggest could be chance."
        return replace(nothing, why=why)
    return replace(
        nothing,
        policy=policy,
        verdict="restart",
        why=f"The gain holds on tries that were held out. {evidence}",
        model=model,
        gain=gain,
        interval=(min(float(low), gain), max(float(high), gain)),
        optimism=optimism,
    )


def _no_gain(question: Question) -> str:
    if question.restarts == 0:
        return "No restart is allowed."
    if question.objective == "moment":
        return "A try that has run long is better left to finish than started again."
    return "No restart makes a late end less likely."


def _infinite(question: Question, policy: Policy, after: float) -> tuple[Note, ...]:
    if after < math.inf or not policy:
        return ()
    name = "mean" if question.moment == 1 else f"moment {question.moment}"
    text = (
        f"the {name} is infinite with any number of restarts but `unlimited`, since the last try "
        "has no limit; these limits are the best if the slowest try in a billion is left out"
    )
    return (Note("assumed", text),)


def _measurements(sample: Sample) -> Sample:
    """Without the tries that say nothing of how long the job takes."""
    failed = sample.status == Status.FAILED
    zero = ~failed & (sample.runtime == 0)
    if not (failed.any() or zero.any()):
        return sample
    # Beside ones, a zero is a short time rounded down. Elsewhere it is a try that did no work.
    positive = np.unique(sample.runtime[~failed & ~zero])
    if not len(positive) or positive[0] <= _unit(positive) * 1.001:
        zero &= sample.censored
    notes = [
        Note("skipped", f"{rows.sum():,} of {len(sample):,} tries {cause}")
        for rows, cause in (
            (failed, "failed, and a failure is no completion"),
            (zero, "took no time at all, so they did not do the job's work"),
        )
        if rows.any()
    ]
    return replace(sample.select(~failed & ~zero), notes=(*sample.notes, *notes))


def _tally(
    sample: Sample, completions: int, deadline: float | None
) -> tuple[EventTable | None, tuple[Note, ...]]:
    if not completions:
        return None, ()
    tally = EventTable.of(sample.runtime, sample.censored & (sample.runtime < math.inf))
    if tally.times[-1] == math.inf:
        text = (
            f"with {tally.completed[-1]:,.0f} of {len(sample):,} tries never ending, every moment "
            "is infinite unless restarts are unlimited; the gain counts such a try as ten times "
            "the longest of the others"
        )
        return tally, (Note("assumed", text),)
    if not tally.hides_its_tail():
        return tally, ()
    from restart_dask.restarting.tails import hidden_tail

    times, assumption = hidden_tail(tally, deadline)
    longest = format_duration(tally.times[-1])
    text = f"no try was seen beyond {longest}; those that were cut short {assumption}"
    return tally.ending(times), (Note("assumed", text),)


def _finite(tally: EventTable, question: Question) -> EventTable:
    if tally.times[-1] < math.inf:
        return tally
    times = np.append(tally.times[:-1], 10 * max(tally.times[-2], question.deadline or 0, 1e-9))
    return replace(tally, times=times, tops=times)


def _median(sample: Sample, tally: EventTable | None) -> float:
    """Of the run times; or the longest completion, if most tries take longer than that."""
    if tally is None:
        return 0.0
    median = float(np.median(sample.runtime))
    if tally.censored.any():
        median = tally.times[(tally.steps(0).beyond[1:] <= 0.5).argmax()]
    return float(min(median, tally.times[(tally.completed > 0) & (tally.times < math.inf)][-1]))


def _resolution(tally: EventTable) -> float:
    return _unit(tally.times[tally.completed > 0])


def _unit(times: Floats) -> float:
    """The coarsest of a second, a tenth and so on that divides the first times, or else 0."""
    units = 10.0 ** -np.arange(7)
    multiples = times[times < math.inf][:50, None] / units
    divides = np.isclose(multiples, multiples.round(), rtol=1e-12, atol=0).all(0)
    return float(units[divides.argmax()]) if divides.any() else 0.0
