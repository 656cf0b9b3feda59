"""How a run stands, from the events so far."""

from collections import deque
from functools import cached_property

import numpy as np

from restart_dask.formats.attempts import Attempt
from restart_dask.runner.outcomes import JobRun
from restart_dask.runner.progress import (
    Began,
    Ended,
    Event,
    Notice,
    Settled,
    Tried,
    Waiting,
    Workers,
)
from restart_dask.runner.rules import LiveStatus

MOST_NOTICES = 3
_NEEDS_AN_OPERATOR = ("failed", "unknown", "held")


class RunState:
    def __init__(self, began: Began) -> None:
        self.began = began
        self.tries: dict[str, list[Attempt]] = {}
        self.statuses: dict[str, LiveStatus] = dict.fromkeys(began.plan.jobs, "waiting")
        self.reasons: dict[str, str] = {}
        """Why a job waits, or ended as it did."""
        self._settled: dict[str, Settled] = {}
        self.logs: dict[str, str] = {}
        self.notices: deque[str] = deque(maxlen=MOST_NOTICES)
        self.stopped: str | None = None
        """Why the run ended before the batch did."""
        self.has_workers = True
        self.lost_worker: str | None = None
        """The machine of the last worker to go, until one comes."""

    def record(self, event: Event) -> None:
        vars(self).pop("blockers", None)
        match event:
            case Waiting(job, status, reason):
                self._settled.pop(job, None)
                self.statuses[job], self.reasons[job] = status, reason
            case Tried(job, attempt, log=log):
                earlier = [it for it in self.tries.get(job, ()) if it.number != attempt.number]
                self.tries[job], self.logs[job] = [*earlier, attempt], str(log or "")
                if attempt.is_live and job not in self._settled:
                    self.statuses[job], self.reasons[job] = "running", ""
            case Settled(job, "skipped", fresh=False) if self.statuses[job] == "held":
                pass  # The run has stopped, and the hold is still why the job did not run.
            case Settled(job, outcome, reason=reason):
                self.statuses[job], self.reasons[job] = outcome, reason or ""
                self._settled[job] = event
            case Workers(in_reach, lost):
                self.has_workers, self.lost_worker = in_reach > 0, lost
            case Ended(stopped):
                self.stopped = stopped
            case Notice(text):
                self.notices.append(text)

    @property
    def done(self) -> set[str]:
        """The jobs that succeeded, or were skipped on purpose."""
        return {job for job, outcome in self._settled.items() if outcome.is_done}

    def jobs(self) -> dict[str, JobRun]:
        """How each job stands now."""
        opening = self.began.plan.day.opening
        settled = {job: it.at - opening for job, it in self._settled.items() if it.at}
        return {
            job: JobRun(
                status,
                attempts=tuple(it.since(opening) for it in self.tries.get(job, ())),
                settled=settled.get(job),
                blocked_by=self.blockers.get(job),
            )
            for job, status in self.statuses.items()
        }

    @cached_property
    def blockers(self) -> dict[str, str]:
        """Each job that cannot end until an operator acts, and the job that holds it up."""
        graph, names = self.began.plan.graph, [step.job for step in self.began.plan.steps]
        stuck = np.array([self.statuses.get(it) in _NEEDS_AN_OPERATOR for it in names], np.bool_)
        done = self.done
        is_past = [self.statuses.get(it) == "running" or it in done for it in names]
        waiting = graph.only(~np.array(is_past, np.bool_)[graph.predecessors.owners()])
        found: dict[int, str] = {}
        for node in np.flatnonzero(waiting.behind(stuck)).tolist():
            causes = (found[it] for it in graph.predecessors.of(node).tolist() if it in found)
            found[node] = names[node] if stuck[node] else next(causes)
        skipped = {job: job for job, status in self.statuses.items() if status == "skipped"}
        return skipped | {names[node]: by for node, by in found.items() if names[node]}
