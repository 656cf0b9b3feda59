"""What a run did."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from restart_dask.formats.attempts import Attempt
from restart_dask.formats.journal import AS_HISTORY, LONGEST_DAY
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError
from restart_dask.runner.limits import written_slas
from restart_dask.runner.outcomes import JobRun, RunOutcomes, SlaVerdict, judge_slas
from restart_dask.runner.plan import RunPlan, RunStep
from restart_dask.runner.tonight import with_earlier_runs
from restart_dask.runner.worker.logs import log_file

if TYPE_CHECKING:
    from restart_dask.analysis.actual import Actual
    from restart_dask.analysis.forecast import Forecast


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Run(RunOutcomes):
    """How each job ended, with all its tries."""

    day: BatchDay
    plan: RunPlan
    output: Path | None = None
    """The folder with each try's output."""
    interrupted: bool = False
    would_run: tuple[RunStep, ...] | None = None
    """In a dry run: the jobs that are left to do, each after those that it waits for."""

    @property
    def succeeded(self) -> bool:
        """Whether every job succeeded, apart from those that an operator skipped."""
        return all(job.is_done for job in self.jobs.values())

    @property
    def start(self) -> float | None:
        return min((j.start for j in self.jobs.values() if j.start is not None), default=None)

    @property
    def end(self) -> float | None:
        return max((j.end for j in self.jobs.values() if j.end is not None), default=None)

    @property
    def critical_path(self) -> tuple[str, ...]:
        """Back from the last end, through the job that set each one off."""
        return self._actual.critical_path()

    @cached_property
    def slas(self) -> tuple[SlaVerdict, ...]:
        """Each SLA of the day: met, broken or blocked. A dry run has none."""
        has_slas = self.would_run is None and written_slas(self.day.scheduled)
        return tuple(judge_slas(self.day, self.jobs)) if has_slas else ()

    @cached_property
    def expected(self) -> "Forecast | None":
        """The forecast from earlier nights, if there can be one and the run kept to the clock."""
        from restart_dask.analysis.forecast import forecast

        if self.plan.now or (self.start or 0) > LONGEST_DAY:
            return None
        try:
            return forecast(with_earlier_runs(self.day, self.state))
        except InputError:
            return None

    @cached_property
    def _actual(self) -> "Actual":
        from restart_dask.analysis import actual

        tries = {
            self.plan.node[name]: [
                actual.TrySpan(
                    it.start, math.nan if it.end is None else it.end, AS_HISTORY[it.status]
                )
                for it in job.attempts
                if it.status != "lost"
            ]
            for name, job in self.jobs.items()
        }
        return actual.Actual(self.plan.graph, {node: own for node, own in tries.items() if own})

    def log(self, job: str, number: int) -> Path | None:
        """The file with a try's standard output and error.

        Parameters
        ----------
        job
            A key of `jobs`.
        number
            Which try, from 1.

        Returns
        -------
        Path or None
            None for a milestone, and in a dry run.
        """
        has_one = self.plan.jobs[job].command
        return log_file(self.output, job, number) if self.output and has_one else None

    def _answer(self) -> dict[str, Any]:
        answer = {
            "date": self.plan.day.date.isoformat(),
            "end": self.end,
            "state": str(self.state),
            "stopped": self.stopped,
            "jobs": {name: self._job_json(name, job) for name, job in self.jobs.items()},
            "slas": [
                it.sla.to_json()
                | {"status": it.status, "late_by": it.late_by, "blocked_by": [*it.blocked_by]}
                for it in self.slas
            ],
        }
        if self.would_run is None:
            return answer
        return answer | {"would_run": {step.job: self._step_json(step) for step in self.would_run}}

    def _job_json(self, name: str, job: JobRun) -> dict[str, Any]:
        def described(attempt: Attempt) -> dict[str, Any]:
            log = self.log(name, attempt.number)
            return attempt._asdict() | {"output": log and str(log)}

        return job.to_json() | {"attempts": [*map(described, job.attempts)]}

    def _step_json(self, step: RunStep) -> dict[str, Any]:
        return {
            "command": step.command,
            "host": step.definition.host,
            "not_before": self.plan.start_time(step),
            "restartable": step.rules.restartable,
            "restart_after": list(step.rules.policy.limits),
            "retries": step.rules.retries,
            "timeout": step.definition.timeout,
            "hold": step.definition.hold,
        }
