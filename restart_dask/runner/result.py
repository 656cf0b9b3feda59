"""What a run did."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from restart_dask.formats.attempts import Attempt
from restart_dask.formats.journal import AS_HISTORY, LONGEST_DAY
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError
from restart_dask.model.instances import Instances
from restart_dask.model.result import Result
from restart_dask.runner.limits import written_slas
from restart_dask.runner.plan import RunPlan, RunStep
from restart_dask.runner.rules import JobStatus
from restart_dask.runner.tonight import with_earlier_runs
from restart_dask.runner.worker.logs import log_file

if TYPE_CHECKING:
    import pandas as pd

    from restart_dask.analysis.actual import Actual
    from restart_dask.analysis.forecast import Forecast
    from restart_dask.schedule.slas import SlaConstraint


@dataclass(frozen=True)
class JobRun:
    """How one job instance ended. Its times are seconds since the day opens."""

    status: JobStatus = "skipped"
    attempts: tuple[Attempt, ...] = ()
    reason: str | None = None
    settled: float | None = None
    """When it got an outcome that `--resume` would leave as it is."""
    blocked_by: str | None = None
    """The failed job that kept it from starting."""

    @property
    def is_done(self) -> bool:
        """Whether it succeeded, or an operator skipped it."""
        return self.settled is not None and self.status in ("success", "skipped")

    @property
    def start(self) -> float | None:
        return self.attempts[0].start if self.attempts else None

    @property
    def end(self) -> float | None:
        return self.attempts[-1].end if self.attempts else None


class SlaOutcome(NamedTuple):
    sla: "SlaConstraint"
    late_by: float | None
    """Seconds, negative where there was time to spare. None where it is blocked."""
    blocked_by: tuple[str, ...] = ()
    """The jobs for want of which it cannot be met."""

    @property
    def status(self) -> str:
        return "blocked" if self.late_by is None else "broken" if self.late_by > 0 else "met"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Run(Result):
    """How each job ended, with all its tries."""

    night: BatchDay
    plan: RunPlan
    jobs: Mapping[str, JobRun]
    state: Path
    output: Path | None = None
    """The folder with each try's output."""
    stopped: str | None = None
    """Why the run ended before the batch did."""
    interrupted: bool = False
    is_finished: bool = False
    """Whether the journal is free for another run."""
    would_run: tuple[RunStep, ...] | None = None
    """In a dry run: the jobs that are left to do, each after those that it waits for."""

    @property
    def succeeded(self) -> bool:
        """Whether every job succeeded, apart from those that an operator skipped."""
        return all(job.is_done for job in self.jobs.values())

    @property
    def counts(self) -> Counter[JobStatus]:
        return Counter(job.status for job in self.jobs.values())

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
    def slas(self) -> tuple[SlaOutcome, ...]:
        """Each SLA of the day: met, broken or blocked. A dry run has none."""
        if self.would_run is not None or not written_slas(self.night.scheduled):
            return ()
        from restart_dask.schedule.kernel import Times
        from restart_dask.schedule.slas import slas_of

        times = Times(*np.full((2, len(self.plan.steps)), np.nan))
        for name, job in self.jobs.items():
            end = job.settled if job.status == "success" else None
            node = self.plan.node[name]
            times.start[node], times.end[node] = end if job.start is None else job.start, end
        outcomes = []
        for sla in slas_of(self.night, Instances.of(self.night)):
            blockers = self._blockers(sla)
            outcomes.append(
                SlaOutcome(sla, None if blockers else float(sla.late_by(times)), blockers)
            )
        return tuple(outcomes)

    def _blockers(self, sla: "SlaConstraint") -> tuple[str, ...]:
        names = (self.plan.steps[node].job for node in sla.nodes.tolist())
        jobs = {name: self.jobs[name] for name in names if name in self.jobs}
        if sla.kind == "start_by" and any(job.attempts for job in jobs.values()):
            return ()
        has_success = any(job.status == "success" for job in jobs.values())
        lacking = (it for it, job in jobs.items() if not (job.is_done and has_success))
        return tuple(dict.fromkeys(jobs[name].blocked_by or name for name in lacking))

    @cached_property
    def expected(self) -> "Forecast | None":
        """The forecast from earlier nights, if there can be one and the run kept to the clock."""
        from restart_dask.analysis.forecast import forecast

        if self.plan.now or (self.start or 0) > LONGEST_DAY:
            return None
        try:
            return forecast(with_earlier_runs(self.night, self.state))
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
        logs = (self.log(name, attempt.number) for attempt in job.attempts)
        return {
            "status": job.status,
            "tries": len(job.attempts),
            "start": job.start,
            "end": job.end,
            "reason": job.reason,
            "attempts": [
                attempt._asdict() | {"output": log and str(log)}
                for attempt, log in zip(job.attempts, logs, strict=True)
            ],
        }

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

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [(job.status, len(job.attempts), job.start, job.end) for job in self.jobs.values()]
        index = pd.Index(list(self.jobs), name="job")
        return pd.DataFrame(rows, index=index, columns=["status", "tries", "start", "end"])
