"""What a run did."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from restart_dask.formats.attempts import Attempt
from restart_dask.formats.journal import AS_HISTORY, LONGEST_DAY
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError
from restart_dask.model.result import Result
from restart_dask.runner.client.ledger import Ledger
from restart_dask.runner.client.ready_queue import ReadyQueue
from restart_dask.runner.outlook import with_earlier_runs
from restart_dask.runner.plan import Plan, Step
from restart_dask.runner.rules import JobStatus
from restart_dask.runner.worker.logs import log_file

if TYPE_CHECKING:
    import pandas as pd

    from restart_dask.analysis.actual import Actual, Kept
    from restart_dask.analysis.forecast import Forecast


@dataclass(frozen=True)
class JobRun:
    status: JobStatus = "skipped"
    attempts: tuple[Attempt, ...] = ()
    """Their times are seconds since the day opens."""
    reason: str | None = None
    is_settled: bool = False
    """Whether `--resume` would leave it as it is."""

    @classmethod
    def of(cls, ledger: Ledger, job: str) -> "JobRun":
        opening = ledger.plan.day.opening
        attempts = tuple(
            each._replace(start=each.start - opening, end=each.end and each.end - opening)
            for each in ledger.tries(job)
        )
        verdict = ledger.verdict(job)
        status, reason = _standing(ledger, job)
        return cls(verdict or status, attempts, reason, verdict is not None)

    @property
    def start(self) -> float | None:
        return self.attempts[0].start if self.attempts else None

    @property
    def end(self) -> float | None:
        return self.attempts[-1].end if self.attempts else None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Run(Result):
    """How each job ended, with all its tries."""

    night: BatchDay
    plan: Plan
    jobs: Mapping[str, JobRun]
    state: Path
    output: Path | None = None
    """The folder with each try's output."""
    stopped: str | None = None
    """Why the run ended before the batch did."""
    interrupted: bool = False
    is_finished: bool = False
    """Whether the journal is free for another run."""
    would_run: tuple[Step, ...] | None = None
    """In a dry run: the jobs that are left to do, each after those that it waits for."""

    @property
    def succeeded(self) -> bool:
        return all(job.status == "success" for job in self.jobs.values())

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

    @property
    def slas(self) -> tuple["Kept", ...]:
        """Every SLA that the run has settled, met or not."""
        return self._actual.slas(self.night)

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
            self.plan.graph.node[name]: [
                actual.Attempt(
                    it.start, math.nan if it.end is None else it.end, AS_HISTORY[it.status]
                )
                for it in job.attempts
                if it.status != "lost"
            ]
            for name, job in self.jobs.items()
        }
        return actual.Actual(self.plan.graph, {node: own for node, own in tries.items() if own})

    def left_to_run(self) -> tuple[Step, ...]:
        """The jobs without a verdict that no failure holds back, in an order that would do."""
        graph, steps = self.plan.graph, self.plan.steps
        settled = {graph.node[name]: job for name, job in self.jobs.items() if job.is_settled}
        turns = ReadyQueue(self.plan, settled)
        gone = set(settled)
        for node, job in settled.items():
            gone.update(turns.end(node, succeeded=job.status == "success"))
        return tuple(step for node, step in enumerate(steps) if step.job and node not in gone)

    def log(self, job: str, number: int) -> Path | None:
        """The file with a try's standard output and error. A milestone has none."""
        has_one = self.plan.jobs[job].command
        return log_file(self.output, job, number) if self.output and has_one else None

    def _answer(self) -> dict[str, Any]:
        answer = {
            "date": self.plan.day.date.isoformat(),
            "end": self.end,
            "state": str(self.state),
            "stopped": self.stopped,
            "jobs": {name: self._job_json(name, job) for name, job in self.jobs.items()},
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

    def _step_json(self, step: Step) -> dict[str, Any]:
        return {
            "command": step.command,
            "host": step.setting.host,
            "not_before": self.plan.start_time(step),
            "restartable": step.rules.restartable,
            "restart_after": list(step.rules.policy.limits),
            "retries": step.rules.retries,
        }

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [(job.status, len(job.attempts), job.start, job.end) for job in self.jobs.values()]
        index = pd.Index(list(self.jobs), name="job")
        return pd.DataFrame(rows, index=index, columns=["status", "tries", "start", "end"])


def _standing(ledger: Ledger, job: str) -> tuple[JobStatus, str | None]:
    """The status that a job has for want of a verdict, and what there is to explain."""
    mark, _ = ledger.marks.get(job, ("rerun", 0))
    if mark != "rerun":
        return mark, "marked so"
    if launch := ledger.launches.get(job):
        return "unknown", f"it may still be running on {launch.machine}"
    if not (tries := ledger.tries_that_count(job)):
        return "skipped", None
    last = tries[-1]
    if last.status == "success":
        return "success", None
    if last.status == "lost":
        return "unknown", "nobody saw how it ended"
    if last.status == "failed":
        code = last.exit_code or 0
        return "failed", f"exit status {code}" if code > 0 else f"ended by signal {-code}"
    return "failed", "aborted" if last.status == "aborted" else "stopped with the run"
