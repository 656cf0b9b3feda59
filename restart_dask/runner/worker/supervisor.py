"""The process that stands over one job's tries.

Nothing inside a worker can stop a command that hangs, or outlive the worker to say how it ended.
So each job gets a small process of its own. It adopts every orphan below it, which makes "no child
is left" mean that the whole tree is gone. It waits for one of four things:

- the command exits;
- the try's time limit passes;
- its *tether*, a connection to whoever asked, carries a signal to pass on or breaks;
- its *lease* runs out, or its slip's FIFO says ``stop`` or ``abort``.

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
from restart_dask.runner.worker.orders import Order
from restart_dask.runner.worker.processes import lease_clock

LONGEST_GRACE_OUT_OF_TOUCH = 2.0
"""Others count on a try being gone this soon after its lease ends, whatever its own grace."""
STUCK_AFTER = 5.0

_TERMINAL_SIGNALS = ("SIGHUP", "SIGINT", "SIGQUIT")
"""Passed on to the command's whole process group, as a terminal would send them."""
_NOT_FOUND, _CANNOT_RUN = 127, 126


class Supervisor:
    def __init__(self, order: Order, tether: Connection, streams: Sequence[int]) -> None:
        self._order = order
        self._tether = tether
        self._streams = streams
        self._directory = Path(order.directory or ".").absolute()
        self._tries: list[Attempt] = []
        self._lease = order.lease
        self._signalled = self._stopped = self._aborted = False
        self._command = 0
        self._exit_code: int | None = None
        self._inputs = select.poll()
        self._inputs.register(tether, select.POLLIN)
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
            if order.slip:
                self._inputs.register(stack.enter_context(order.slip.held()), select.POLLIN)
            while self._is_due_a_try() and self._may_go_on():
                self._try()
        return self._tries

    def _is_due_a_try(self, *latest: Attempt) -> bool:
        return self._order.rules.verdict([*self._order.earlier, *self._tries, *latest]) is None

    def _may_go_on(self) -> bool:
        self._listen(until=0)
        return lease_clock() < self._lease and not self._signalled

    def _try(self) -> None:
        order = self._order
        limit = order.rules.limit_after([*order.earlier, *self._tries])
        attempt = Attempt(order.first_try + len(self._tries), "running", time.time(), limit=limit)
        began = lease_clock()
        self._start(attempt)
        status = self._watch(deadline=began + (limit or math.inf))
        attempt = attempt._replace(status=status, end=attempt.start + lease_clock() - began)
        if status == "failed" and not order.rules.restartable and self._is_due_a_try(attempt):
            self._outwait_tree()
        if order.rules.restartable or self._aborted:
            self._kill_tree(attempt)
        self._tries.append(attempt._replace(exit_code=self._exit_code))
        self._record(self._tries[-1])
        is_followed = self._is_due_a_try() and self._may_go_on()
        order.work.finish(
            self._streams, decides=status in ("success", "failed") and not is_followed
        )

    def _start(self, attempt: Attempt) -> None:
        order = self._order
        own = {"RESTART_DASK_JOB": order.job, "RESTART_DASK_TRY": str(attempt.number)}
        with ExitStack() as stack:
            streams = self._streams
            if order.slip:
                log = stack.enter_context(appending(order.slip.log(attempt.number))).fileno()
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

    def _watch(self, deadline: float) -> TryStatus:
        while True:
            self._reap()
            lease = self._lease if self._order.rules.restartable else math.inf
            if self._signalled:
                deadline = math.inf  # No restart will follow, so this is the last try.
            if self._exit_code is not None:
                return "failed" if self._exit_code else "success"
            if lease_clock() >= lease:
                return "stopped"
            if self._aborted:
                return "aborted"
            if lease_clock() >= deadline:
                return "restarted"
            self._listen(until=min(deadline, lease))

    def _outwait_tree(self) -> None:
        """What a failed try left running may not be killed, and may not meet the retry either."""
        while self._reap() and not self._aborted:
            self._listen(until=math.inf)

    def _kill_tree(self, attempt: Attempt) -> None:
        if not self._reap():
            return
        tree = processes.descendants()
        processes.send(signal.SIGTERM, tree)
        processes.send(signal.SIGCONT, tree)
        end_of_grace = lease_clock() + self._order.rules.grace
        while self._reap():
            until = min(end_of_grace, self._lease + LONGEST_GRACE_OUT_OF_TOUCH)
            if lease_clock() >= until:
                break
            self._listen(until)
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
        if self._order.slip:
            self._order.slip.write(attempt.number - self._order.first_try, attempt)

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
            if source == self._tether.fileno():
                self._heed_tether()
            elif source == self._wakeup:
                os.read(source, 4096)
            else:
                for message in os.read(source, 2**20).decode().split():
                    self._obey(message)

    def _heed_tether(self) -> None:
        try:
            number = self._tether.recv()
        except (EOFError, OSError):
            self._inputs.unregister(self._tether)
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
