"""A sample of tries, made ready for advice."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.model.history import Status
from restart_dask.model.notes import Note
from restart_dask.model.sample import Sample
from restart_dask.model.units import format_duration
from restart_dask.restarting.dependence import RetryEvidence, repeated_kills
from restart_dask.restarting.kaplan_meier import EventTable
from restart_dask.restarting.question import DEFAULT_OVERHEAD, RestartQuestion

FEWEST_COMPLETIONS = 10
"""With fewer, some fold of the cross-validation would hold none."""
_NEVER_ENDING = 10
"""A try that never ends counts as this many times the longest of the others."""


@dataclass(frozen=True, eq=False)
class Measurements:
    """The tries that say how long a job takes, with what their retries say of fresh draws."""

    sample: Sample
    tries: int
    """How many were timed. `sample` has fewer where slow retries would count one run twice."""
    retries: RetryEvidence
    table: EventTable | None
    """None if no try has finished."""
    open_ended: bool
    """Whether the longest tries were never seen to end."""
    question: RestartQuestion

    @classmethod
    def of(cls, sample: Sample, question: RestartQuestion) -> "Measurements":
        sample = _timed(sample)
        tries, retries = len(sample), RetryEvidence.of(sample, vouched=question.fresh_tries)
        if not retries.trusted and sample.retry.any():
            sample = sample.select(~repeated_kills(sample))
        table, assumed = _event_table(sample, question.deadline)
        if assumed:
            sample = replace(sample, notes=(*sample.notes, Note("assumed", assumed)))
        return cls(sample, tries, retries, table, bool(assumed), question)

    @property
    def shortage(self) -> str:
        """Why there are too few tries to answer the question, or nothing."""
        needed = max(FEWEST_COMPLETIONS, round(1 / (1 - (self.question.quantile or 0))))
        if (finished := _finished(self.sample)) >= needed:
            return ""
        return f"Advice needs {needed:,} tries that finished, and has {finished:,}."

    @cached_property
    def overhead(self) -> float:
        """As asked, or a share of the median: of the longest completion, if that is less."""
        if self.question.overhead is not None or self.table is None:
            return self.question.overhead or 0.0
        table, median = self.table, float(np.median(self.sample.runtime))
        if table.censored.any():
            median = table.times[(table.estimate(0).beyond[1:] <= 0.5).argmax()]
        longest = table.times[(table.completed > 0) & (table.times < math.inf)][-1]
        return DEFAULT_OVERHEAD * float(min(median, longest))

    @cached_property
    def finite(self) -> EventTable:
        """The table, with an end for the tries that never end."""
        table = self.table
        assert table is not None
        if table.times[-1] == math.inf:
            longest = max(table.times[-2], self.question.deadline or 0, 1e-9)
            times = np.append(table.times[:-1], _NEVER_ENDING * longest)
            table = replace(table, times=times, upper=times)
        return table

    @cached_property
    def binned(self) -> EventTable:
        """A small table to optimise on."""
        return self.finite.binned()

    @cached_property
    def resolution(self) -> float:
        """The unit to which the run times were rounded, or 0."""
        return _unit(self.table.times[self.table.completed > 0]) if self.table else 0.0

    def limits_above(self, times: Floats, margin: float) -> Floats:
        """The limits that tries of these lengths meet, even when rounded or a margin slower."""
        return times + np.maximum(margin * times, self.resolution / 2)


def _finished(sample: Sample) -> int:
    return int((~sample.censored & (sample.runtime < math.inf)).sum())


def _timed(sample: Sample) -> Sample:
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


def _event_table(sample: Sample, deadline: float | None) -> tuple[EventTable | None, str]:
    """The table, and what had to be assumed of its longest tries."""
    if not _finished(sample):
        return None, ""
    table = EventTable.of(sample.runtime, sample.censored & (sample.runtime < math.inf))
    if table.times[-1] == math.inf:
        return table, (
            f"with {table.completed[-1]:,.0f} of {len(sample):,} tries never ending, every moment "
            "is infinite unless restarts are unlimited; the gain counts such a try as "
            f"{_NEVER_ENDING} times the longest of the others"
        )
    if not table.censored.any():
        return table, ""
    from restart_dask.restarting import tails

    if not tails.hides_its_tail(table):
        return table, ""
    extended, assumption = tails.with_tail(table, deadline)
    longest = format_duration(table.times[-1])
    return extended, f"no try was seen beyond {longest}; those that were cut short {assumption}"


def _unit(times: Floats) -> float:
    """The coarsest of a second, a tenth and so on that divides the first times, or else 0."""
    units = 10.0 ** -np.arange(7)
    multiples = times[times < math.inf][:50, None] / units
    divides = np.isclose(multiples, multiples.round(), rtol=1e-12, atol=0).all(0)
    return float(units[divides.argmax()]) if divides.any() else 0.0
