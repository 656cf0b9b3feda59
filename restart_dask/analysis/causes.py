"""The causes of lateness along a path.

The night is set beside the typical night for its date, as forecast from earlier history. Along the
path that really decided the end, each job's wait and run differ from their typical lengths, and
those differences are the causes. They add up to the lateness if that path is also the typical
night's. If it is not, it had slack, which used up part of them and is the one further term.

What the date itself adds, as a month's end does, is the typical night's end less an ordinary one's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from restart_dask.analysis.actual import CLOCK_SKEW, Actual, Ending, TrySpan, in_ticks
from restart_dask.model.batch import Batch
from restart_dask.model.history import Status
from restart_dask.schedule.kernel import Times
from restart_dask.schedule.problem import Problem

_NO_WAIT = 60.0
"""Seconds. An external job that ends this soon found its input already there."""


class Causes(NamedTuple):
    """Seconds of lateness. A negative part made the night earlier."""

    late_inputs: float = 0.0
    waiting: float = 0.0
    slow_jobs: float = 0.0
    failed_tries: float = 0.0
    """With the pauses between them."""
    slack: float = 0.0
    calendar: float = 0.0
    """Of the whole night, and of no one step."""


class Step(NamedTuple):
    """A job on the actual critical path."""

    job: str
    ready: float
    tries: tuple[TrySpan, ...]
    typical_start: float
    typical_end: float
    causes: Causes

    def to_json(self) -> dict[str, Any]:
        return {
            "job": self.job,
            "ready": self.ready,
            "start": self.tries[0].start,
            "end": self.tries[-1].end,
            "typical_start": self.typical_start,
            "typical_end": self.typical_end,
            **{key: it for key, it in self.causes._asdict().items() if key != "calendar"},
            "tries": [
                {"start": start, "end": end, "runtime": end - start, "status": status.name.lower()}
                for start, end, status in self.tries
            ],
        }


@dataclass(frozen=True)
class Comparison:
    """A night as it went, beside the typical one."""

    batch: Batch
    problem: Problem
    actual: Actual
    typical: Times

    def path_to(self, last: Ending) -> tuple[Step, ...]:
        steps = []
        ending: Ending | None = last
        while ending:
            step, ending = self._step(ending)
            steps.append(step)
        return tuple(reversed(steps))

    def _step(self, ending: Ending) -> tuple[Step, Ending | None]:
        """A job's part in the lateness, and the job before it on the path."""
        node, name, first = ending.node, self.actual.graph.names[ending.node], ending.tries[0]
        job, cause = self.batch.jobs[name], self.actual.cause(node)
        usual_start, usual_end = float(self.typical.start[node]), float(self.typical.end[node])
        not_before = float(in_ticks(self.problem.instances.not_before[node]))
        release = [not_before] if job.start or (job.repeat and not_before > 0) else []
        befores = self.typical.end[self.actual.graph.predecessors.of(node)].tolist()
        usual_ready = max([*befores, *release], default=0.0)
        if cause and release and cause.end < release[0] <= first.start + CLOCK_SKEW:
            cause = None
        ready = cause.end if cause else max(release, default=usual_ready)
        if job.external and (cause is None or ending.end - first.start > _NO_WAIT):
            cause, causes = None, Causes(late_inputs=ending.end - usual_end)
        else:
            lost = ending.tries[-1].start - first.start
            waited = (first.start - ready) - (usual_start - usual_ready)
            detour = (float(self.typical.end[cause.node]) if cause else ready) - usual_ready
            causes = total(
                Causes(waiting=waited, failed_tries=lost),
                self._blame(
                    node, ending.end - first.start - lost - (usual_end - usual_start), ending
                ),
                self._detour(node, detour),
            )
        return Step(name, ready, tuple(ending.tries), usual_start, usual_end, causes), cause

    def _detour(self, node: int, seconds: float) -> Causes:
        """The job was set off by another than usual, which typically ends `seconds` after that."""
        usual = seconds and self._as_usual.cause(node)
        if usual and usual.node not in self.actual.tries:
            # What seemed a wait was the run of a job that has no record.
            return Causes(waiting=seconds)
        if not usual or seconds < 0:
            return Causes(slack=seconds)
        # The usual winner of an `any` is to blame for losing it.
        return self._blame(usual.node, seconds, self.actual.ending(usual.node))

    def _blame(self, node: int, seconds: float, ending: Ending | None) -> Causes:
        if self.batch.jobs[self.actual.graph.names[node]].external:
            return Causes(late_inputs=seconds)
        failed = ending and ending.tries[-1].status != Status.SUCCESS
        return Causes(failed_tries=seconds) if failed else Causes(slow_jobs=seconds)

    @cached_property
    def _as_usual(self) -> Actual:
        graph, (start, end) = self.actual.graph, (each.tolist() for each in self.typical)
        nodes = np.flatnonzero(graph.is_job & ~self.problem.branches.skipped).tolist()
        return Actual(graph, {at: [TrySpan(start[at], end[at], Status.SUCCESS)] for at in nodes})


def total(*parts: Causes) -> Causes:
    return Causes(*map(sum, zip(*parts, strict=True)))
