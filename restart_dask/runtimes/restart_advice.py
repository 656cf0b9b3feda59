"""Restart policies for the jobs of a batch.

A restart draws again only what is chance in a try. The calendar, a shift of level, the night's
workload and whatever slows all jobs that night come back with the next try. So advice rests on the
model's sample of past tries without those, scaled to tonight's median: the same split from which
the simulator draws retries. The last two are not known in advance, so limits get headroom for them.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import tee
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.job import Job
from restart_dask.model.sample import Sample
from restart_dask.parallel.executor import Executor
from restart_dask.restarting.dependence import RetryEvidence
from restart_dask.restarting.distributions import Distribution, LogNormal
from restart_dask.restarting.groups import BatchAdvice
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import (
    DEFAULT_OVERHEAD,
    DEFAULT_RESTARTS,
    LEAST_GAIN,
    MARGIN,
    RestartQuestion,
)
from restart_dask.runtimes.medians import Medians

if TYPE_CHECKING:
    from restart_dask.restarting.answer import Advice

_SECONDS_A_JOB = 4e-3


class PastTries(NamedTuple):
    """A job's past tries as they would have gone tonight, and the margin that its limits need."""

    sample: Sample
    margin: float = MARGIN
    vouched: bool = False


Evidence = PastTries | Distribution | float
"""What is known of a job's run time: its history, a written distribution, or a constant."""


def tonights_policies(day: BatchDay, medians: Medians) -> dict[str, Policy]:
    """The policy, written or learned, of each scheduled job that may be restarted and has one."""
    jobs = {name: job for name, job in day.scheduled.jobs.items() if may_restart(job)}
    auto = [(name, DEFAULT_RESTARTS) for name, job in jobs.items() if job.restart_after == "auto"]
    written = {
        name: replace(unlimited(day, medians, name), limits=job.restart_after, overhead=0.0)
        for name, job in jobs.items()
        if job.restart_after and job.restart_after != "auto"
    }
    return {name: it for (name, _), it in advised_policies(day, medians, auto).items()} | written


def advised_policies(
    day: BatchDay,
    medians: Medians,
    restarts: Iterable[tuple[str, int]],
    executor: Executor | None = None,
) -> dict[tuple[str, int], Policy]:
    """What `auto` would give each job with at most so many restarts, where that is any limit.

    Jobs are taken from `restarts` only as tasks are ready for them.
    """
    jobs = day.scheduled.jobs
    possible = (it for it in restarts if it[0] in jobs and may_restart(jobs[it[0]]))
    keys, wanted = tee(it for it in possible if not _is_steady(day, medians, it[0]))
    asked = ((_evidence(day, medians, name), count) for name, count in wanted)
    found = (executor or Executor()).stream(
        _policy, None, asked, name="advice", seconds_each=_SECONDS_A_JOB, ordered=True
    )
    return {key: policy for (_, policy), key in zip(found, keys, strict=True) if policy}


def unlimited(day: BatchDay, medians: Medians, name: str) -> Policy:
    """A policy without limits, which says what a kill would cost and whether it could help."""
    median, evidence = (
        medians.runtime[day.scheduled.graph.node[name]],
        _evidence(day, medians, name),
    )
    overhead = 0.0 if math.isnan(median) else DEFAULT_OVERHEAD * float(median)
    if isinstance(evidence, Distribution):
        return Policy((), overhead)
    # A job that outlasts a written constant shows no more than that it can be slow.
    sample = evidence.sample if isinstance(evidence, PastTries) else Sample.of([])
    retries = RetryEvidence.of(sample, vouched=day.scheduled.jobs[name].fresh_tries)
    return Policy((), overhead, fresh=retries.fresh)


def advise_batch(
    day: BatchDay, medians: Medians, question: RestartQuestion, seed: int, executor: Executor
) -> BatchAdvice:
    """Advice for every restartable job that is scheduled, whatever policy it has now."""
    names = [name for name, job in day.scheduled.jobs.items() if may_restart(job)]
    evidence = [_evidence(day, medians, name) for name in names]
    advice = executor.map(
        _advice, (question, seed), evidence, name="advice", seconds_each=_SECONDS_A_JOB
    )
    jobs = dict(zip(names, advice, strict=True))
    return BatchAdvice(date=day.date, jobs=jobs, notes=(*day.notes, *medians.notes))


def advise_job(day: BatchDay, medians: Medians, name: str, restarts: int) -> "Advice":
    """The advice behind one of `advised_policies`."""
    return _advice((RestartQuestion(restarts=restarts), 0), _evidence(day, medians, name))


def may_restart(job: Job) -> bool:
    return job.restartable and not job.external


def _is_steady(day: BatchDay, medians: Medians, name: str) -> bool:
    """A quick way out for most jobs: no run outlasts the shortest by as much as the mean."""
    node, model = day.scheduled.graph.node[name], medians.model
    row = medians.row[node]
    if row < 0 or node in medians.distributions or model.offset[row]:
        return False
    runs = np.exp(model.residuals.whole[row])
    runs = runs[~np.isnan(runs)]
    return len(runs) > 0 and bool(np.ptp(runs) < runs.mean()) and not model.longest_cut_short[row]


def _evidence(day: BatchDay, medians: Medians, name: str) -> Evidence:
    node, model = day.scheduled.graph.node[name], medians.model
    row, median = int(medians.row[node]), float(medians.runtime[node])
    if math.isnan(median):
        return PastTries(Sample.of([]))
    if written := medians.distributions.get(node):
        return written.scaled(median / written.median) if median and written.median else 0.0
    if row < 0 or math.isnan(model.runtime[row]):
        return median
    # One policy serves all instances of a job, so it must spare the longest.
    longest = float(max(model.instance_factors.get(name, [1.0])))
    sample, headroom = model.sample(row, median * longest)
    return PastTries(sample, headroom * (1 + MARGIN) - 1, day.scheduled.jobs[name].fresh_tries)


def _advice(asked: tuple[RestartQuestion, int], evidence: Evidence) -> "Advice":
    from restart_dask.restarting.advice import advise, optimise

    question, seed = asked
    if isinstance(evidence, PastTries):
        question = replace(question, fresh_tries=question.fresh_tries or evidence.vouched)
        return advise(evidence.sample, question, seed=seed, margin=evidence.margin, nightly=True)
    if not isinstance(evidence, Distribution):
        constant = advise(Sample.of([evidence]), question)
        why = "Its run time is written as a constant, and it has no history."
        return replace(constant, verdict="no gain", why=why, model="constant", tries=None)
    if question.overhead is None:
        question = replace(question, overhead=DEFAULT_OVERHEAD * evidence.median)
    return optimise(evidence, question, least_gain=LEAST_GAIN)


def _policy(_: None, asked: tuple[Evidence, int]) -> Policy:
    evidence, restarts = asked
    if isinstance(evidence, LogNormal):
        shape = LogNormal(evidence.s, round(evidence.loc / evidence.scale, 12))
        return _policy_of_shape(shape, restarts).scaled(evidence.scale)
    if isinstance(evidence, float):
        return Policy()
    return _advice((RestartQuestion(restarts=restarts), 0), evidence).policy


@lru_cache(maxsize=4096)
def _policy_of_shape(distribution: LogNormal, restarts: int) -> Policy:
    return _advice((RestartQuestion(restarts=restarts), 0), distribution).policy
