"""Restart policies for the jobs of a batch.

A restart only draws again what is chance in a try. The weekday, the month's end, a shift of level,
the night's workload and whatever slows all jobs that night come back with the next try. So advice
rests on what remains of each past try once those are taken out, scaled to the night asked about.
The last two are not known in advance, so limits also get the headroom that nearly all nights need.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.job import DistributionSpec, Job
from restart_dask.model.notes import Note
from restart_dask.model.sample import Sample
from restart_dask.parallel.executor import Executor
from restart_dask.restarting.distributions import Distribution, LogNormal, distribution_of
from restart_dask.restarting.groups import BatchAdvice
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import (
    DEFAULT_OVERHEAD,
    DEFAULT_RESTARTS,
    LEAST_GAIN,
    MARGIN,
    RestartQuestion,
)
from restart_dask.runtimes.effects import Effects
from restart_dask.runtimes.model import RuntimeModel

if TYPE_CHECKING:
    from restart_dask.restarting.answer import Advice


class Measured(NamedTuple):
    """A job's past tries as they would have gone tonight, and the margin that its limits need."""

    sample: Sample
    margin: float = MARGIN
    vouched: bool = False


def policies(
    night: BatchDay,
    model: RuntimeModel | None = None,
    *,
    medians: Mapping[str, float] | None = None,
    restarts: Mapping[str, int] | None = None,
) -> dict[str, Policy]:
    """The policy, written or learned, of each scheduled job that may be restarted and has one.

    `medians` are the jobs' run times tonight, if they are at hand. With `restarts`, only the jobs
    that it names are answered, each as if it had `auto` with at most so many restarts.
    """
    evidence, found = _Evidence(night, model, medians), {}
    for name in night.scheduled.jobs if restarts is None else restarts:
        job = night.scheduled.jobs.get(name)
        if job is None or not _may_restart(job):
            continue
        if restarts is None and job.restart_after != "auto":
            policy = Policy(job.restart_after)
        else:
            most = DEFAULT_RESTARTS if restarts is None else restarts[name]
            policy = _learned(evidence.of(name), most)
        if policy:
            found[name] = policy
    return found


def advise_batch(
    night: BatchDay, question: RestartQuestion, seed: int, executor: Executor
) -> BatchAdvice:
    """Advice for every restartable job that is scheduled, whatever policy it has now."""
    evidence = _Evidence(night)
    names = [name for name, job in night.scheduled.jobs.items() if _may_restart(job)]
    advice = executor.map(
        _advice, (question, seed), [*map(evidence.of, names)], name="advice", seconds_each=1e-3
    )
    notes = evidence.assumptions if names else []
    if not names:
        notes.append(Note("skipped", "only a job with `restartable: true` gets advice"))
    jobs = dict(zip(names, advice, strict=True))
    return BatchAdvice(date=night.date, jobs=jobs, notes=(*night.notes, *notes))


def _may_restart(job: Job) -> bool:
    return job.restartable and not job.external


def _advice(
    asked: tuple[RestartQuestion, int], evidence: Distribution | Measured | float
) -> "Advice":
    from restart_dask.restarting import advice

    question, seed = asked
    if isinstance(evidence, Measured):
        question = replace(question, fresh_tries=question.fresh_tries or evidence.vouched)
        return advice.advise(
            evidence.sample, question, seed=seed, margin=evidence.margin, nightly=True
        )
    if not isinstance(evidence, Distribution):
        constant = advice.advise(Sample.of([evidence]), question)
        why = "Its run time is written as a constant, and it has no history."
        return replace(constant, verdict="no gain", why=why, model="constant", tries=None)
    if question.overhead is None:
        question = replace(question, overhead=DEFAULT_OVERHEAD * evidence.median)
    return advice.optimise(evidence, question, least_gain=LEAST_GAIN)


def _learned(evidence: Distribution | Measured | float, restarts: int) -> Policy:
    if isinstance(evidence, LogNormal):
        shape = LogNormal(evidence.s, round(evidence.loc / evidence.scale, 12))
        return _of_shape(shape, restarts).scaled(evidence.scale)
    if isinstance(evidence, float):
        return Policy()
    return _advice((RestartQuestion(restarts=restarts), 0), evidence).policy


@lru_cache(maxsize=4096)
def _of_shape(distribution: LogNormal, restarts: int) -> Policy:
    return _advice((RestartQuestion(restarts=restarts), 0), distribution).policy


@dataclass(frozen=True, eq=False)
class _Evidence:
    """What is known of each job's run time on one night. Nothing is fitted until it is needed."""

    night: BatchDay
    fitted: RuntimeModel | None = None
    medians: Mapping[str, float] | None = None

    def of(self, name: str) -> Distribution | Measured | float:
        """History if there is any, else what the file says."""
        job, row = self.night.scheduled.jobs[name], self._model.row.get(name, -1)
        if row >= 0 and not np.isnan(self._model.runtime[row]):
            measured = self._measured(row, self._tonight(name, self._model.runtime[row]))
            return measured._replace(vouched=job.fresh_tries)
        if isinstance(job.runtime, DistributionSpec):
            distribution = distribution_of(job.runtime, job=name)
            median = self._tonight(name, distribution.median)
            return (
                distribution.scaled(median / distribution.median)
                if median and distribution.median
                else 0.0
            )
        usual = self.night.default_runtime if job.runtime is None else job.runtime
        if usual is None and job.set_runtime is None:
            return Measured(Sample.of([]))
        return self._tonight(name, usual or 0.0)

    @property
    def assumptions(self) -> list[Note]:
        return self._effects[1]

    def _tonight(self, name: str, usual: float) -> float:
        if self.medians is not None and name in self.medians:
            return float(self.medians[name])
        replaced = self.night.scheduled.jobs[name].set_runtime
        return float((usual if replaced is None else replaced) * self._effects[0][name])

    def _measured(self, row: int, median: float) -> Measured:
        margin = self._model.headroom(row) * (1 + MARGIN) - 1
        return Measured(self._model.sample(row, median), margin)

    @cached_property
    def _model(self) -> RuntimeModel:
        return self.fitted or RuntimeModel.of(self.night)

    @cached_property
    def _effects(self) -> tuple[dict[str, float], list[Note]]:
        factors, notes = Effects(self.night, self._model).tonight()
        return dict(zip(self.night.scheduled.jobs, factors.tolist(), strict=True)), notes
