"""The process that stands over one job's tries.

Nothing inside a worker can stop a command that hangs, or outlive the worker to say how it ended.
So each job gets a small process of its own. It adopts every orphan below it, which makes "no child
is left" mean that the whole tree is gone. It waits for one of four things:

- the command exits;
- the try's time limit passes;
- its connection to the process that started it carries a signal to pass on, or breaks;
- its lease runs out, or its FIFO says ``stop`` or ``abort``.

Once it has lost touch or is told to stop, it starts no further try and kills a restartable one.
Any other it sees through, unless it is told to abort.
"""

import math
import os
import select
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from restart_dask.formats.attempts import Attempt, TryStatus
from restart_dask.runner.worker import processes
from restart_dask.runner.worker.logs import appending
from restart_dask.runner.worker.orders import UNCLAIMED, Order
from restart_dask.runner.worker.processes import lease_clock

LONGEST_GRACE_OUT_OF_TOUCH = 2.0
"""Others count on a try being gone this soon after its lease ends, whatever its own grace."""
STUCK_AFTER = 5.0
"""Seconds after which processes that survive KILL, as on a hung disk, are reported."""
CLAIM_EVERY, CLAIM_FOR = 0.25, 10.0
"""Seconds. A claim can be lost on its way, and a client that is gone answers none."""

_TERMINAL_SIGNALS = ("SIGHUP", "SIGINT", "SIGQUIT")
"""Passed on to the command's whole process group, as a terminal would send them."""
_NOT_FOUND, _CANNOT_RUN = 127, 126


class Supervisor:
    def __init__(self, order: Order, connection: Connection, streams: Sequence[int]) -> None:
        self._order = order
        self._connection = connection
        self._streams = streams
        self._directory = Path(order.directory or ".").absolute()
        self._tries: list[Attempt] = []
        self._lease = order.lease
        self._signalled = self._stopped = self._aborted = False
        self._command = 0
        self._exit_code: int | None = None
        self._inputs = select.poll()
        self._inputs.register(connection, select.POLLIN)
        self._wakeup, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._inputs.register(self._wakeup, select.POLLIN)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: self._obey("stop"))

    def run(self) -> list[Attempt]:
        """Try the job until its rules are satisfied or it must stop."""
        order = self._order
        processes.adopt_orphans()
        with ExitStack() as stack:
            if order.files:
                self._inputs.register(stack.enter_context(order.files.held()), select.POLLIN)
            self._claim()
            while self._is_due_a_try() and self._wait_for_next_try():
                self._try()
            if order.files and self._tries and self._tries[-1].is_failure and self._reap():
                order.files.note_lingering()
                self._outwait_tree()
                self._kill_tree(self._tries[-1])
                self._record(self._tries[-1])
        return self._tries

    def _claim(self) -> None:
        give_up = lease_clock() + CLAIM_FOR
        while self._lease == UNCLAIMED and not self._stopped and lease_clock() < give_up:
            self._connection.send(None)
            self._listen(until=lease_clock() + CLAIM_EVERY)

    def _is_due_a_try(self, *latest: Attempt) -> bool:
        return self._order.rules.verdict([*self._order.earlier, *self._tries, *latest]) is None

    def _may_go_on(self) -> bool:
        self._listen(until=0)
        return lease_clock() < self._lease and not self._signalled

    def _wait_for_next_try(self) -> bool:
        """Sit out the retry delay, and say whether a try may still start."""
        earliest = self._order.rules.earliest_after([*self._order.earlier, *self._tries])
        while self._may_go_on():
            if time.time() >= earliest:
                return True
            self._listen(until=lease_clock() + earliest - time.time())
        return False

    def _try(self) -> None:
        order, start, began = self._order, time.time(), lease_clock()
        limit = order.rules.limit_after([*order.earlier, *self._tries], start)
        attempt = Attempt(order.first_try + len(self._tries), "running", start, limit=limit)
        status = self._watch(began + (limit or math.inf)) if self._start(attempt) else "failed"
        if status == "restarted" and limit == order.rules.timeout:
            status = "timeout"
        attempt = attempt._replace(status=status, end=attempt.start + lease_clock() - began)
        if status == "failed" and not order.rules.restartable and self._is_due_a_try(attempt):
            self._outwait_tree()
        if order.rules.restartable and status in ("success", "failed"):
            # Such as the `tee` of ``exec > >(tee log)``, which still has output to write.
            self._outwait_within_grace()
        if order.rules.restartable or self._aborted:
            self._kill_tree(attempt)
        self._tries.append(attempt._replace(exit_code=self._exit_code))
        self._record(self._tries[-1])
        is_followed = self._is_due_a_try() and self._may_go_on()
        order.work.finish(
            self._streams, decides=status in ("success", "failed") and not is_followed
        )

    def _start(self, attempt: Attempt) -> bool:
        order = self._order
        own = {
            **dict(order.environment),
            "RESTART_DASK_JOB": order.job,
            "RESTART_DASK_TRY": str(attempt.number),
        }
        with ExitStack() as stack:
            streams = self._streams
            if order.files:
                log = stack.enter_context(appending(order.files.log(attempt.number))).fileno()
                streams = (streams[0], log, log)
            self._record(attempt)
            try:
                os.chdir(self._directory)
                last = not (attempt.limit or self._is_due_a_try(attempt._replace(status="failed")))
                self._command = order.work.start(os.environ | own, streams, last=last)
                self._exit_code = None
            except OSError as error:
                self._exit_code = _NOT_FOUND if type(error) is FileNotFoundError else _CANNOT_RUN
                os.write(streams[2], f"restart-dask: cannot start: {error}\n".encode())
        return self._exit_code is None

    def _watch(self, deadline: float) -> TryStatus:
        while True:
            self._reap()
            lease = self._lease if self._order.rules.restartable else math.inf
            if self._signalled:
                deadline = math.inf  # No restart will follow, so this is the last try.
            if self._exit_code is not None:
                return "success" if self._exit_code in self._order.rules.success_codes else "failed"
            if self._aborted:
                return "aborted"
            if lease_clock() >= lease:
                return "stopped"
            if lease_clock() >= deadline:
                return "restarted"
            self._listen(until=min(deadline, lease))

    def _outwait_tree(self) -> None:
        """What a failed try left running may not be killed, and may meet no later try."""
        while self._reap() and not self._aborted:
            self._listen(until=math.inf)

    def _outwait_within_grace(self) -> None:
        end_of_grace = lease_clock() + self._order.rules.grace
        while self._reap():
            until = min(end_of_grace, self._lease + LONGEST_GRACE_OUT_OF_TOUCH)
            if lease_clock() >= until:
                break
            self._listen(until)

    def _kill_tree(self, attempt: Attempt) -> None:
        if not self._reap():
            return
        tree = processes.descendants()
        processes.send(signal.SIGTERM, tree)
        processes.send(signal.SIGCONT, tree)
        self._outwait_within_grace()
        stuck_at = lease_clock() + STUCK_AFTER
        while self._reap():
            processes.send(signal.SIGKILL, processes.descendants())
            self._listen(until=lease_clock() + 0.1)
            if lease_clock() >= stuck_at:
                stuck_at = math.inf
                self._report_stuck(attempt)

    def _report_stuck(self, attempt: Attempt) -> None:
        self._record(attempt._replace(status="stuck"))
        with suppress(OSError):
            text = f"restart-dask: waiting for {processes.descendants()}, which survive KILL\n"
            os.write(self._streams[2], text.encode())

    def _record(self, attempt: Attempt) -> None:
        if self._order.files:
            self._order.files.write(attempt.number - self._order.first_try, attempt)

    def _reap(self) -> bool:
        """Collect the dead, and say whether any process is left."""
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self._command and self._exit_code is None:
                    self._exit_code = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            return False
        return True

    def _listen(self, until: float) -> None:
        """Wait for anything to happen, but not past `until`."""
        seconds = min(max(until - lease_clock(), 0), 1)
        for source, _ in self._inputs.poll(1000 * seconds):
            if source == self._connection.fileno():
                self._heed_connection()
            elif source == self._wakeup:
                os.read(source, 4096)
            else:
                for message in os.read(source, 2**20).decode().split():
                    self._obey(message)
        if self._order.client and not processes.exists(self._order.client):
            self._obey("stop")

    def _heed_connection(self) -> None:
        try:
            number = self._connection.recv()
        except (EOFError, OSError):
            self._inputs.unregister(self._connection)
            self._obey("stop")
            return
        to_group = signal.Signals(number).name in _TERMINAL_SIGNALS
        self._signalled |= to_group or number == signal.SIGTERM
        if self._command and self._exit_code is None:
            processes.send(number, [-self._command if to_group else self._command])

    def _obey(self, message: str) -> None:
        """``stop``, ``abort``, or the new end of the lease."""
        if message in ("stop", "abort"):
            self._stopped = True
            self._aborted |= message == "abort"
            self._lease = min(self._lease, lease_clock())
        elif not self._stopped:
            self._lease = max(self._lease, float(message))
