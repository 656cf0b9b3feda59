"""From a sample or a distribution to advice: a restart only where it is known to pay."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from restart_dask.model.notes import Note
from restart_dask.model.sample import Sample
from restart_dask.parallel.executor import Executor
from restart_dask.restarting import dependence
from restart_dask.restarting.answer import MIXED_JOBS, Advice
from restart_dask.restarting.deadlines import best_policy
from restart_dask.restarting.distributions import Distribution
from restart_dask.restarting.kaplan_meier import EventTable, StepDistribution
from restart_dask.restarting.learning import LearnedPolicy, PolicyLearner
from restart_dask.restarting.measurements import Measurements
from restart_dask.restarting.moments import CompletionTime
from restart_dask.restarting.optimiser import IN_PROCESS, approximations, minimise_moment
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import LEAST_GAIN, MARGIN, RestartQuestion
from restart_dask.restarting.robust import MOST_LOSS
from restart_dask.restarting.tabulated import TabulatedDistribution

_SURE_SHARE = 0.2
"""Of a gain, what the lower end of its interval must keep."""
_LARGE_GAIN = 0.1
"""A gain that is accepted with a wide interval, if a test or a policy in force supports it."""
_SURELY_FALLING = 2.2
"""Standard errors. The hazard of a job without memory falls so far in one sample of 70."""
_USUAL = RestartQuestion()


def optimise(
    distribution: Distribution,
    question: RestartQuestion = _USUAL,
    *,
    executor: Executor = IN_PROCESS,
    least_gain: float = 0,
) -> Advice:
    """The global optimum for a known distribution, unless it gains less than `least_gain`."""
    tabulated = TabulatedDistribution.of(distribution, question.moment)
    overhead = question.overhead or 0.0
    if question.objective == "moment":
        policy = minimise_moment(tabulated, question.restarts, overhead, question.order, executor)
    else:
        policy = best_policy(tabulated, question, overhead)
    answer = partial(Advice, question=question, try_time=tabulated, model=str(distribution))
    before = float(CompletionTime.of(tabulated, Policy()).cost(question))
    after = float(CompletionTime.of(tabulated, policy).cost(question)) if policy else before
    notes = _infinite(question) if policy and math.isinf(after) else ()
    gain = 1 - after / before if before > 0 and after < math.inf else None
    if not policy or (gain is not None and gain < least_gain):
        why = f"Restarts would gain less than {least_gain:.0%}." if policy else _no_gain(question)
        return answer(policy=Policy((), overhead), verdict="no gain", why=why, notes=notes)
    why = "This is the optimum if each try is an independent draw from the distribution."
    if policy.endless and not overhead and approximations(tabulated, overhead).bulk == 0:
        why += " With no overhead, a shorter limit is always better: give --overhead."
    return answer(policy=policy, verdict="restart", why=why, gain=gain, notes=notes)


def advise(
    sample: Sample,
    question: RestartQuestion = _USUAL,
    *,
    seed: int = 0,
    margin: float = MARGIN,
    nightly: bool = False,
) -> Advice:
    """The policy whose gain holds on tries that it did not learn from, or none, and why.

    A `nightly` policy is one that is applied automatically: a slow retry ends its limits.

    >>> advise(Sample.of([600.0] * 90 + [12_000.0] * 10))
    <Advice: restart after 630, 630 s>
    """
    measured = Measurements.of(sample, question)
    estimate = measured.table.estimate(question.moment) if measured.table else None
    nothing = Advice(
        question=question,
        policy=Policy((), measured.overhead),
        verdict="too little data",
        why=measured.shortage,
        try_time=estimate,
        model="empirical",
        tries=measured.tries,
        retries=measured.retries,
        notes=measured.sample.notes,
    )
    if estimate is None or measured.shortage:
        return nothing
    no_gain = replace(nothing, verdict="no gain", why=_no_gain(question))
    if question.is_mean and _cannot_gain(measured):
        return no_gain
    learner = PolicyLearner(measured, margin, nightly)
    optimum, gain = learner.in_sample()
    if gain < LEAST_GAIN:
        return no_gain
    dependent, evidence = check_independence(measured, estimate, min(optimum.limits), seed)
    if dependent:
        return replace(nothing, verdict="dependent", why=evidence)
    learned = _unbinned(learner.learn(seed), estimate, question)
    sure = learned.interval[0] > _SURE_SHARE * learned.gain
    if not learned.policy or learned.gain < (LEAST_GAIN if sure else _LARGE_GAIN / 2):
        why = "The gain that this sample suggests does not hold on tries that were held out."
        return replace(no_gain, why=why)
    if not sure and not (learned.gain >= _LARGE_GAIN and _has_heavy_tail(measured)):
        why = f"With {measured.tries:,} tries, the gain that they suggest could be chance."
        return replace(nothing, why=why)
    if not measured.retries.trusted:
        nothing = replace(nothing, potential_gain=learned.gain)
        robust = replace(learner, fresh=measured.retries.fresh)
        learned = _unbinned(robust.learn(seed), estimate, question)
        if not learned.policy or learned.gain < LEAST_GAIN:
            why = (
                f"Restarts would gain {nothing.potential_gain:.0%} if a new try is a fresh draw, "
                "but if slow stays slow they would lose as much, or add over "
                f"{MOST_LOSS:.0%} to the mean. {measured.retries}"
            )
            return replace(nothing, why=why)
    low, high = learned.interval
    return replace(
        nothing,
        policy=learned.policy,
        verdict="restart",
        why=f"The gain holds on tries that were held out. {evidence}",
        model=learned.model,
        gain=learned.gain,
        interval=(min(float(low), learned.gain), max(float(high), learned.gain)),
        optimism=learned.optimism,
    )


def check_independence(
    measured: Measurements, estimate: StepDistribution, limit: float, seed: int
) -> tuple[bool, str]:
    """Whether a try that outlasts `limit` is known to be slow again, and a sentence on why."""
    sample, retries, independent = measured.sample, measured.retries, measured.question.independent
    if not independent and dependence.mixes_jobs(sample, estimate, limit, seed):
        return True, MIXED_JOBS
    if retries.refuted or retries.trusted:
        return retries.refuted, str(retries)
    if independent:
        return False, "The order of the tries was ignored, as asked."
    if dependence.is_sorted(sample):
        return False, "The run times are sorted, so slow spells could not be seen."
    if correlation := dependence.slow_spells(sample, estimate, limit, seed):
        return True, (
            f"Slow tries come in spells (a correlation of {correlation:.2f} from one to the next), "
            "so a restart would be slow too."
        )
    return False, "The order of the tries shows no slow spells."


def falling_hazard(table: EventTable, overhead: float) -> float:
    """In standard errors, how much sooner the tries end than those of a job without memory.

    This is the test of total time on test. With each try charged the overhead, such a job is
    just where restarts begin to pay, and its completions fall evenly over the time spent.
    """
    spent = (table.at_risk * np.diff(table.times + overhead, prepend=0)).cumsum()
    shares = spent / max(spent[table.completed > 0][-1], 1e-300)
    earlier = table.completed.sum() - 1
    return float((0.5 - (table.completed @ shares - 1) / earlier) * np.sqrt(12 * earlier))


def _has_heavy_tail(measured: Measurements) -> bool:
    """Whether the hazard falls, or a policy cuts off a tail that earlier or many tries showed.

    A policy in force stops the evidence for itself from growing. Held to the bar that first
    admitted it, it would come and go from night to night.
    """
    sample = measured.sample
    finished, killed = sample.runtime[~sample.censored], sample.runtime[sample.censored]
    if sample.retry.any() and len(killed) and finished.max() > np.median(killed):
        return True
    if measured.open_ended and len(killed) >= 0.1 * len(sample) and len(finished) >= 100:
        return True
    score = falling_hazard(measured.binned, measured.overhead)
    return measured.question.is_mean and score > _SURELY_FALLING


def _cannot_gain(measured: Measurements) -> bool:
    """A quick way out for most jobs: even endless restarts at the best time leave the mean."""
    best = measured.binned.steady_limit(measured.overhead).mean
    return bool(best > (1 - LEAST_GAIN) * measured.binned.estimate().moments[1])


def _unbinned(
    learned: LearnedPolicy, estimate: StepDistribution, question: RestartQuestion
) -> LearnedPolicy:
    """Without the small error of binning, which would show in a large sample's interval."""
    before, after = (
        float(CompletionTime.of(estimate, it).cost(question)) for it in (Policy(), learned.policy)
    )
    if not 0 < before < math.inf:
        return learned
    gain = 1 - (after + learned.optimism) / before
    low, high = (min(end + gain - learned.gain, 1.0) for end in learned.interval)
    return learned._replace(gain=gain, interval=(low, high))


def _no_gain(question: RestartQuestion) -> str:
    if question.restarts == 0:
        return "No restart is allowed."
    if question.objective == "moment":
        return "A try that has run long is better left to finish than started again."
    return "No restart makes a late end less likely."


def _infinite(question: RestartQuestion) -> tuple[Note, ...]:
    name = "mean" if question.moment == 1 else f"moment {question.moment}"
    text = (
        f"the {name} is infinite with any number of restarts but `unlimited`, since the last try "
        "has no limit; these limits are the best if the slowest try in a billion is left out"
    )
    return (Note("assumed", text),)
