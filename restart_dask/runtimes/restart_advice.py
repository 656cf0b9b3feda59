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
from restart_dask.model.graph import Floats
from restart_dask.model.history import Status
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

if TYPE_CHECKING:
    from restart_dask.restarting.answer import Advice
    from restart_dask.runtimes.profiles import Profiles

_NEARLY_ALL_NIGHTS = 0.99
_SURELY_SHARED = 4.0
"""Standard errors from which a job counts as slow when the others are."""
_FEWEST_SHARED_NIGHTS = 5
_IN_STEP = 0.8
"""A correlation that counts however few slow nights show it."""


class Measured(NamedTuple):
    """A job's past tries as they would have gone tonight, and the margin that its limits need."""

    sample: Sample
    margin: float = MARGIN
    vouched: bool = False


def policies(
    night: BatchDay,
    profiles: "Profiles | None" = None,
    *,
    medians: Mapping[str, float] | None = None,
    restarts: Mapping[str, int] | None = None,
) -> dict[str, Policy]:
    """The policy, written or learned, of each scheduled job that may be restarted and has one.

    `medians` are the jobs' run times tonight, if they are at hand. With `restarts`, only the jobs
    that it names are answered, each as if it had `auto` with at most so many restarts.
    """
    evidence, found = _Evidence(night, profiles, medians), {}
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


def _go_together(x: Floats, y: Floats) -> bool:
    """Of centred series. With heavy tails, a night or two that coincide by chance look sure."""
    together, most = x @ y, np.sqrt((x @ x) * (y @ y))
    if not together > _SURELY_SHARED * most / np.sqrt(len(x)) > 0:
        return False
    nights = together**2 / ((x * y) ** 2).sum()
    return bool(nights >= _FEWEST_SHARED_NIGHTS or together > _IN_STEP * most)


@dataclass(frozen=True, eq=False)
class _Evidence:
    """What is known of each job's run time on one night. Nothing is fitted until it is needed."""

    night: BatchDay
    fitted: "Profiles | None" = None
    medians: Mapping[str, float] | None = None

    def of(self, name: str) -> Distribution | Measured | float:
        """History if there is any, else what the file says."""
        job, row = self.night.scheduled.jobs[name], self._rows[name]
        if row >= 0 and not np.isnan(self._levels[row]):
            measured = self._measured(row, self._tonight(name, self._levels[row]))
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
        profiles = self._profiles
        own = slice(*profiles.first[row : row + 2])
        status, date = profiles.tries.status[own], profiles.tries.date[own]
        retry = np.append(False, (status[:-1] == Status.KILLED) & (date[:-1] == date[1:]))
        residual, unexplained = self._profiles.residual[own], self._profiles.unexplained[own]
        timed = ~np.isnan(unexplained)
        chance = (unexplained - self._shared(row, date))[timed]
        lasting = np.sort(residual[timed] - chance)
        headroom = np.exp(max(lasting[int(_NEARLY_ALL_NIGHTS * len(lasting))], 0))
        offset = profiles.offset[row]
        runtime = np.maximum((median + offset) * np.exp(chance) - offset, 0)
        sample = Sample(runtime, status[timed], retry[timed], dated=True)
        return Measured(sample, float(headroom * (1 + MARGIN) - 1))

    def _shared(self, row: int, date: np.ndarray) -> Floats | float:
        """The part of a job's tries that goes with how slow the other jobs were that night."""
        dates, by_night, total, count = self._nights
        ran = ~np.isnan(by_night[row])
        own = np.where(ran, by_night[row], 0)
        others = (total - own) / np.maximum(count - ran, 1)
        x, y = others[ran] - others[ran].mean(), own[ran] - own[ran].mean()
        if not _go_together(x, y):
            return 0.0
        shared = (x @ y) / (x @ x) * (others - np.median(others[ran]))
        return np.asarray(shared[dates.searchsorted(date)])

    @cached_property
    def _nights(self) -> tuple[np.ndarray, Floats, Floats, Floats]:
        dates, by_night = self._profiles.by_night(self._profiles.unexplained)
        return dates, by_night, np.nansum(by_night, axis=0), (~np.isnan(by_night)).sum(axis=0)

    @cached_property
    def _profiles(self) -> "Profiles":
        from restart_dask.runtimes.fit import fit

        return self.fitted or fit(self.night.history, self.night.batch, before=self.night.date)

    @cached_property
    def _rows(self) -> dict[str, int]:
        names = self.night.scheduled.jobs
        if not len(self.night.history):
            return dict.fromkeys(names, -1)
        return dict(zip(names, self._profiles.index(names).tolist(), strict=True))

    @cached_property
    def _levels(self) -> Floats:
        return self._profiles.level(self.night.date)

    @cached_property
    def _effects(self) -> tuple[dict[str, float], list[Note]]:
        profiles = self._profiles if len(self.night.history) else None
        rows = np.array([*self._rows.values()], np.int32)
        factors, notes = Effects(self.night, profiles, rows).tonight()
        return dict(zip(self._rows, factors.tolist(), strict=True)), notes
