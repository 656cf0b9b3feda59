"""Inside a warm process: load a call, make it, send back its outcome, and wait for the next."""

import os
import pickle
import random
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

import cloudpickle

from restart_dask.runner.worker import processes
from restart_dask.runner.worker.launcher import Surroundings, import_quietly
from restart_dask.runner.worker.orders import Work

IDLE_SECONDS = 60.0
"""After which a process gives its memory back."""


class CallServer(Work):
    """Its fourth stream is the socket to the caller."""

    def start(self, environment: Mapping[str, str], streams: Sequence[int], *, last: bool) -> int:
        if child := os.fork():
            os.close(streams[3])  # So that the caller sees the socket close when the child dies.
            return child
        try:
            _leave_the_supervisor(streams[0])
            _serve(streams[3])
        finally:
            os._exit(1)


def _leave_the_supervisor(nothing: int) -> None:
    processes.signal_me_when_parent_dies(signal.SIGKILL)
    processes.adopt_orphans()
    os.setpgid(0, 0)
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    os.dup2(nothing, 0)


def _serve(descriptor: int) -> None:
    caller, channel = socket.socket(fileno=os.dup(descriptor)), Connection(descriptor)
    caller.setblocking(True)
    while channel.poll(IDLE_SECONDS) and (outputs := socket.recv_fds(caller, 1, 2)[1]):
        for target, output in enumerate(outputs, start=1):
            os.dup2(output, target)
            os.close(output)
        surroundings, imports = channel.recv()
        outcome = _outcome(partial(_call, surroundings, imports, channel.recv_bytes(), channel))
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        channel.send_bytes(outcome)
        del outcome
        channel.send(not _has_children())


def _call(
    caller: Surroundings, imports: Sequence[str], pickled: bytes, channel: Connection
) -> object:
    try:
        mark = os.environ[processes.MARK]
        caller.enter()
        os.environ[processes.MARK] = mark
        import_quietly(imports)
        invocation = pickle.loads(pickled)
        # Or every fork would repeat the same unlucky try.
        random.seed()
        if legacy_random := sys.modules.get("numpy.random"):
            legacy_random.seed()
    finally:
        channel.send_bytes(b"")  # The try's clock starts.
    return invocation()


def _outcome(call: Callable[[], object]) -> bytes:
    """The pickled pair of a value and an error."""
    try:
        value = call()
    except BaseException as error:
        return _pickled_error(error)
    try:
        pickled: bytes = cloudpickle.dumps((value, None))
    except Exception as error:
        return _pickled_error(TypeError(f"the result cannot be sent back to the caller: {error}"))
    return pickled


def _pickled_error(error: BaseException) -> bytes:
    """With its traceback as a note, and as plain text if it would not survive the trip."""
    text = "".join(traceback.format_exception(error))
    error.add_note(f"In the supervised process:\n{text}")
    try:
        pickled: bytes = cloudpickle.dumps((None, error))
        pickle.loads(pickled)
    except Exception:
        return pickle.dumps((None, ChildProcessError(text)))
    return pickled


def _has_children() -> bool:
    """Those that a try leaves must not outlive it, so its process is then stopped with them."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
