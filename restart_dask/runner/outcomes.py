"""How the jobs of a run stand, and what that means for its SLAs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from restart_dask.formats.attempts import Attempt
from restart_dask.model.result import Result
from restart_dask.runner.rules import LiveStatus

if TYPE_CHECKING:
    import pandas as pd

    from restart_dask.model.batch_day import BatchDay
    from restart_dask.schedule.slas import SlaConstraint


class JobRun(NamedTuple):
    """How one job instance stands, or ended. Its times are seconds since the day opens."""

    status: LiveStatus = "skipped"
    reason: str | None = None
    attempts: tuple[Attempt, ...] = ()
    settled: float | None = None
    """When it got an outcome that `--resume` would leave as it is."""
    blocked_by: str | None = None
    """The job that keeps it from starting until an operator acts."""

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

    def to_json(self) -> dict[str, Any]:
        tries = {"tries": len(self.attempts), "start": self.start, "end": self.end}
        return {"status": self.status, **tries, "reason": self.reason}


NOT_REACHED = "it has not had its turn"
"""The reason of a job that is skipped only because the run stopped."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunOutcomes(Result):
    """What `run` and `status` both say."""

    state: Path
    """The journal's folder."""
    jobs: Mapping[str, JobRun]
    stopped: str | None = None
    """Why the run ended before the batch did."""
    is_finished: bool = False
    """Whether the journal is free for another run."""

    @property
    def counts(self) -> Counter[LiveStatus]:
        return Counter(job.status for job in self.jobs.values())

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [job.to_json() for job in self.jobs.values()]
        return pd.DataFrame(rows, pd.Index([*self.jobs], name="job"), [*JobRun().to_json()])


class SlaVerdict(NamedTuple):
    sla: "SlaConstraint"
    late_by: float | None
    """Seconds, negative where there was time to spare. None where it is blocked or still open."""
    blocked_by: tuple[str, ...] = ()
    """The jobs for want of which it cannot be met."""

    @property
    def status(self) -> Literal["met", "broken", "blocked", "open"]:
        if self.late_by is None:
            return "blocked" if self.blocked_by else "open"
        return "broken" if self.late_by > 0 else "met"


def judge_slas(day: "BatchDay", jobs: Mapping[str, JobRun]) -> list[SlaVerdict]:
    """Each SLA of the day, during a run or after it. `jobs` may lack repeats that were dropped."""
    import numpy as np

    from restart_dask.model.instances import Instances
    from restart_dask.schedule.kernel import Times
    from restart_dask.schedule.slas import slas_of

    instances = Instances.of(day)
    times = Times(*np.full((2, len(instances.labels)), np.nan))
    for node, name in enumerate(instances.labels):
        if job := jobs.get(name):
            end = job.settled if job.status == "success" else None
            times.start[node], times.end[node] = end if job.start is None else job.start, end

    def judge(sla: "SlaConstraint") -> SlaVerdict:
        names = (instances.labels[node] for node in sla.nodes.tolist())
        own = {name: jobs[name] for name in names if name in jobs}
        if sla.kind != "start_by" or not any(job.attempts for job in own.values()):
            if lacking := {name: job for name, job in own.items() if not job.is_done}:
                causes = (job.blocked_by or name for name, job in lacking.items() if _is_stuck(job))
                return SlaVerdict(sla, None, tuple(dict.fromkeys(causes)))
            if {job.status for job in own.values()} == {"skipped"}:
                return SlaVerdict(sla, None, tuple(own))
        return SlaVerdict(sla, float(sla.late_by(times)))

    return [*map(judge, slas_of(day, instances))]


def _is_stuck(job: JobRun) -> bool:
    return bool(job.blocked_by) or job.status not in ("waiting", "running")
