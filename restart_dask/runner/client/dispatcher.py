"""Decide which jobs are due, record how each ended, and say why the others wait.

This is the engine of `run`, of a dry run and of `to_delayed`. It makes no call to Dask.
"""

import time
from collections import defaultdict
from itertools import islice

from restart_dask.formats.attempts import Attempt
from restart_dask.model.units import format_duration
from restart_dask.restarting.policy import Policy
from restart_dask.runner.client.ready_queue import ReadyQueue
from restart_dask.runner.client.run_record import RunRecord
from restart_dask.runner.journal import JobEntry, Launch
from restart_dask.runner.outcomes import NOT_REACHED, JobRun
from restart_dask.runner.plan import RunStep
from restart_dask.runner.progress import Settled, Waiting
from restart_dask.runner.rules import JobStatus, LiveStatus, how_it_ended
from restart_dask.runner.worker.identity import Placement, WorkerIdentity
from restart_dask.runner.worker.orders import Command, Order

MOST_LOSSES = 5
"""A restartable job that is lost this often may be what kills the workers."""
MOST_JOBS_ON_A_WORKER = 500
"""Each costs the worker a thread and a file descriptor."""
MOST_UNCLAIMED = 32
"""For each worker, so that each claim is answered well before its supervisor gives up."""


class Dispatcher:
    """Each job waits, is due, is claimed by one supervisor, and ends or is due again."""

    def __init__(self, record: RunRecord, most_losses: int = MOST_LOSSES) -> None:
        self.record, self.plan = record, record.plan
        self.out_of_reach: set[str] = set()
        """The running jobs that no worker can report on."""
        self._most_losses = most_losses
        self._losses_count_after = {job: len(record.tries(job)) for job in self.plan.jobs}
        self._published: dict[int, tuple[LiveStatus, str | None]] = {}
        self._claimed: dict[str, set[str]] = defaultdict(set)
        """The jobs that each worker has claimed, by its address."""
        self._lifted: set[str] = set()
        self.rebuild()

    def rebuild(self) -> None:
        """Work everything out afresh from the run's record, as after an operator's action."""
        record, nodes = self.record, self.plan.node
        forced = {job for job in nodes if record.marked(job) == "start"} - record.held
        # Or a skip would let its successors overtake its predecessors.
        bypassed = {job for job in nodes if record.marked(job) == "skip" and not record.tries(job)}
        begun = {job for job in nodes if job in record.launches or self.verdict(job)}
        self.due: dict[Placement, dict[int, None]] = defaultdict(dict)
        """The nodes whose turn it is, in order, until a worker claims their launch."""
        self._active = {nodes[job] for job in (begun | forced) - bypassed}
        self.queue = ReadyQueue(
            self.plan,
            self._active,
            held={nodes[job] for job in record.held & nodes.keys()},
            bypassed={nodes[job] for job in bypassed},
        )
        record.changed.clear()
        for node in sorted(self._active):
            self._review(node)

    @property
    def has_holds(self) -> bool:
        held = self.record.held & self.plan.node.keys()
        return any(self.verdict(job) != "success" for job in held)

    @property
    def is_done(self) -> bool:
        """Whether no job is running, can still start, or is held."""
        return not (self._active or self.queue.waiting or self.has_holds)

    def update(self, now: float, *, starts: bool = True) -> list[int]:
        """Take in what has happened. Returns the gates and milestones that are now passed."""
        changed, self.record.changed = self.record.changed, set()
        for node in sorted(self.plan.node[job] for job in changed if job in self.plan.node):
            self.queue.changed.add(node)
            if node in self._active:
                self._review(node)
        passed = []
        for node in self.queue.due(now) if starts else ():
            self._active.add(node)
            self._review(node)
            passed += [] if node in self._active else [node]
        return passed

    def order(self, node: int) -> Order:
        """What the supervisor of a node that is due must do."""
        step, record = self.plan.steps[node], self.record
        is_lifted = step.instance_of in self._lifted
        instance = {"RESTART_DASK_INSTANCE": str(step.instance or 1)}
        return Order(
            step.instance_of,
            Command.in_shell(step.command or ""),
            step.rules._replace(policy=Policy()) if is_lifted else step.rules,
            record.run.directory,
            record.tries_that_count(step.job),
            len(record.tries(step.job)) + 1,
            environment=tuple(((step.definition.env or {}) | instance).items()),
        )

    def is_due(self, node: int) -> bool:
        return node in self.due.get(self.plan.steps[node].placement, ())

    def offered(self, workers: int) -> dict[Placement, list[int]]:
        """The first nodes that are due: as many as should have a task on so many workers."""
        room = MOST_JOBS_ON_A_WORKER * workers - len(self.record.launches)
        count = max(min(MOST_UNCLAIMED * workers, room), 0)
        return {where: [*islice(nodes, count)] for where, nodes in self.due.items() if nodes}

    def may_run(self, placement: Placement, worker: WorkerIdentity) -> bool:
        """Whether a worker serves such jobs, and has room for one more."""
        self._claimed[worker.address] &= self.record.launches.keys()
        has_room = len(self._claimed[worker.address]) < MOST_JOBS_ON_A_WORKER
        return has_room and worker.serves(placement)

    def claim(
        self, node: int, worker: WorkerIdentity, launch_id: int, spool: str = ""
    ) -> Launch | None:
        """Grant a claim, or refuse it. The node is then due no more, so no other can get it."""
        step = self.plan.steps[node]
        if not (self.is_due(node) and self.may_run(step.placement, worker)):
            return None
        del self.due[step.placement][node]
        self._claimed[worker.address].add(step.job)
        return self.record.open(step.job, launch_id, spool, worker.machine)

    def verdict(self, job: str) -> JobStatus | None:
        if (verdict := self.record.verdict(job)) or job in self.record.launches:
            return verdict
        losses = sum(
            it.status in ("lost", "stopped") and it.number > self._losses_count_after[job]
            for it in self.record.tries_that_count(job)
        )
        return "unknown" if losses >= self._most_losses else None

    def outcome(self, node: int) -> JobRun:
        """How a job is left if the run ends now."""
        record, job = self.record, self.plan.steps[node].job
        status, reason = self._standing(node)
        if status in ("waiting", "held", "running"):
            status, reason = self._if_cut_short(job)
        failure, opening = self.queue.blocked.get(node), self.plan.day.opening
        return JobRun(
            status,
            reason,
            tuple(attempt.since(opening) for attempt in record.tries(job)),
            record.ended(job) - opening if record.verdict(job) else None,
            None if failure is None else self.plan.steps[failure].job,
        )

    def takes_place(self, node: int) -> bool:
        return node not in self.queue.dropped

    def left_to_run(self) -> list[RunStep]:
        """The jobs without a verdict that no failure blocks, in an order that would do."""
        return [
            step
            for node, step in enumerate(self.plan.steps)
            if step.job and self.takes_place(node) and node not in self.queue.blocked
            if not self.verdict(step.job)
        ]

    def publish(self, *, fresh: bool = True) -> None:
        """Tell the journal and the observer of each job that stands otherwise than before."""
        changed, self.queue.changed = self.queue.changed, set()
        for node in sorted(changed):
            if self.plan.steps[node].job:
                self._publish(node, *self._standing(node), fresh=fresh)

    def publish_outcomes(self) -> None:
        for node in self.plan.node.values():
            outcome = self.outcome(node)
            self._publish(node, outcome.status, outcome.reason, fresh=False)

    def _standing(self, node: int) -> tuple[LiveStatus, str | None]:
        """A job's status while the run is live, and the reason for it."""
        step, record = self.plan.steps[node], self.record
        job, tries = step.job, record.tries_that_count(step.job)
        if not self.takes_place(node):
            return "skipped", "it is past the job's `until`"
        if verdict := self.verdict(job):
            return verdict, self._cause_of_verdict(job)
        if launch := record.launches.get(job):
            if job in self.out_of_reach:
                return "running", f"on {launch.machine}, which is out of reach"
            if tries and tries[-1].is_failure and step.rules.retry_delay:
                delay = format_duration(step.rules.retry_delay)
                return "waiting", f"waits {delay} to retry: {how_it_ended(tries[-1])}"
            return "running", f"on {launch.machine}"
        if job in record.held:
            return "held", "waits for `job release`"
        if (failure := self.queue.blocked.get(node)) is not None:
            cause = self.plan.steps[failure].job
            fate = "failed" if self.verdict(cause) == "failed" else "ended unseen"
            return "skipped", f"waits for {cause}, which {fate}"
        awaited = step.placement if self.is_due(node) else self.queue.reason(node, time.time())
        return "waiting", f"waits for {awaited}"

    def _if_cut_short(self, job: str) -> tuple[JobStatus, str | None]:
        if launch := self.record.launches.get(job):
            return "unknown", f"it may still be running on {launch.machine}"
        if tries := self.record.tries_that_count(job):
            return "unknown" if tries[-1].status == "lost" else "failed", how_it_ended(tries[-1])
        return "skipped", "it is held" if job in self.record.held else NOT_REACHED

    def _publish(self, node: int, status: LiveStatus, reason: str | None, *, fresh: bool) -> None:
        step, record = self.plan.steps[node], self.record
        if (status, reason) == self._published.get(node):
            return
        self._published[node] = status, reason
        if not self.takes_place(node):
            record.journal.drop_job(record.run, step.job)
            record.announce(Settled(step.job, "skipped", False, reason, time.time()))
            return
        entry = JobEntry(step.job, step.instance_of, step.instance, status, reason)
        record.journal.set_job(record.run, entry)
        if status in ("waiting", "held"):
            record.announce(Waiting(step.job, status, reason or ""))
        elif status != "running":
            at = record.ended(step.job) if record.verdict(step.job) else None
            record.announce(Settled(step.job, status, fresh, reason, at))

    def _review(self, node: int) -> None:
        """A node that has had its turn has ended, is running, or is due."""
        step, record = self.plan.steps[node], self.record
        if not step.job:
            self._active.remove(node)
            self.queue.end(node)
            return
        if not step.command and not self.verdict(step.job):
            now = time.time()
            record.add_try(step.job, Attempt(len(record.tries(step.job)) + 1, "success", now, now))
        if verdict := self.verdict(step.job):
            self._end(node, verdict)
        elif step.job not in record.launches:
            self.due[step.placement][node] = None

    def _end(self, node: int, verdict: JobStatus) -> None:
        step = self.plan.steps[node]
        tries = self.record.tries_that_count(step.job)
        times = [it.end - it.start for it in tries if it.end and not it.is_failure]
        if step.definition.restart_after == "auto" and step.rules.policy.lifted_by(times):
            self._lifted.add(step.instance_of)
        self._active.remove(node)
        self.queue.end(node, self.record.ended(step.job), passed=verdict in ("success", "skipped"))

    def _cause_of_verdict(self, job: str) -> str | None:
        record = self.record
        mark, tries = record.marked(job), record.tries_that_count(job)
        if mark in ("success", "failed", "skip"):
            return "by an operator" if mark == "skip" else "marked so"
        if mark == "kill" and record.verdict(job) == "failed":
            return "killed by an operator"
        cause = how_it_ended(tries[-1])
        if launch := record.launches.get(job):
            return f"{cause}, and its processes may still be running on {launch.machine}"
        return cause
