"""Turns made into launches, and closed launches into verdicts."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from functools import partial

from restart_dask.formats.attempts import Attempt
from restart_dask.runner.client.launches import LEASE, MOST_STARTING, Watch
from restart_dask.runner.client.ledger import Ledger
from restart_dask.runner.client.ready_queue import ReadyQueue
from restart_dask.runner.client.tasks import Tasks
from restart_dask.runner.client.worker_pool import Contact, WorkerPool
from restart_dask.runner.progress import Settled
from restart_dask.runner.rules import JobStatus
from restart_dask.runner.worker.files import SupervisorFiles
from restart_dask.runner.worker.orders import Command, Order
from restart_dask.runner.worker.spool import Reply

MOST_JOBS_ON_A_WORKER = 500
"""Each costs the worker a thread and a file descriptor."""
MOST_LOSSES = 5
"""A restartable job that is lost this often may be what kills the workers."""


class Dispatcher:
    def __init__(
        self,
        ledger: Ledger,
        watch: Watch,
        crew: WorkerPool,
        tasks: Tasks,
        done: Callable[..., None],
    ) -> None:
        self._ledger, self._watch, self._crew, self._tasks = ledger, watch, crew, tasks
        self._plan = plan = ledger.plan
        self._done = done
        self.due: dict[str | None, deque[int]] = defaultdict(deque)
        """Jobs whose turn it is and which wait for a worker, by host."""
        self._losses: Counter[str] = Counter()
        self._to_submit: list[Callable[[], None]] = []
        verdicts = {job: verdict for job in plan.jobs if (verdict := ledger.verdict(job))}
        taken = (verdicts.keys() | ledger.launches.keys()) & plan.jobs.keys()
        self.turns = ReadyQueue(plan, (plan.graph.node[job] for job in taken))
        watch.landed.clear()
        for job, verdict in verdicts.items():
            self._settle(plan.graph.node[job], verdict, fresh=False)

    def judge_landed(self) -> None:
        while self._watch.landed:
            launch = self._watch.landed.pop().launch
            if (node := self._plan.graph.node.get(launch.job)) is None:
                continue
            self._losses[launch.job] += len(self._ledger.tries(launch.job)) >= launch.first_try
            if verdict := self._ledger.verdict(launch.job):
                self._settle(node, verdict)
            elif self._losses[launch.job] >= MOST_LOSSES:
                self._settle(node, "unknown")
            else:
                self.due[self._plan.steps[node].setting.host].appendleft(node)

    def launch_due(self) -> None:
        """Journal the launches. They start with `submit`, once that is committed."""
        for node in self.turns.due(time.time()):
            step = self._plan.steps[node]
            if step.command:
                self.due[step.setting.host].append(node)
            else:
                self._pass(node)
        for host, nodes in list(self.due.items()):
            while nodes and (worker := self._least_busy(host)):
                self._launch(nodes.popleft(), *worker)
            if not nodes:
                del self.due[host]

    def submit(self) -> None:
        for submit in self._to_submit:
            submit()
        self._to_submit.clear()

    def _pass(self, node: int) -> None:
        if job := self._plan.steps[node].job:
            number, now = len(self._ledger.tries(job)) + 1, time.time()
            self._ledger.record(job, Attempt(number, "success", now, now))
        self._to_submit.append(partial(self._tasks.submit_gate, node))
        self._settle(node, "success")

    def _settle(self, node: int, status: JobStatus, *, fresh: bool = True) -> None:
        if status == "success":
            self._tasks.note_success(node)
        skipped = self.turns.end(node, succeeded=status == "success")
        for each in (node, *skipped):
            if job := self._plan.steps[each].job:
                self._ledger.announce(Settled(job, status if each == node else "skipped", fresh))

    def _least_busy(self, host: str | None) -> tuple[Contact, Reply] | None:
        load, starting = self._watch.load, self._watch.starting
        with_room = [
            (contact, reply)
            for contact, reply in self._crew.serving(host)
            if load[reply.worker] < MOST_JOBS_ON_A_WORKER and starting[reply.worker] < MOST_STARTING
        ]
        return min(with_room, key=lambda w: load[w[1].worker] / w[1].threads, default=None)

    def _launch(self, node: int, contact: Contact, reply: Reply) -> None:
        step = self._plan.steps[node]
        launch = self._ledger.open(step.job, reply.spool, reply.machine)
        self._watch.follow(launch, reply.worker, contact.heard)
        order = Order(
            step.job,
            Command.in_shell(step.command or ""),
            step.rules,
            self._ledger.run.directory,
            self._ledger.tries_that_count(step.job),
            launch.first_try,
            SupervisorFiles(reply.folder, launch.id),
            reply.clock + LEASE,
        )
        done = partial(self._done, contact, reply.machine)
        self._to_submit.append(
            partial(self._tasks.submit_job, node, contact.address, order, reply.worker, done)
        )
