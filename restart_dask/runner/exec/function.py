"""A restart policy for a Python callable.

A thread cannot be killed, and a signal handler never runs while C code holds the interpreter. So
the call is pickled and sent to a supervisor, which loads it once and forks for each try: imports
do not count against the limit, and a restart costs a fork.
"""

import functools
import os
import pickle
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import cloudpickle

from restart_dask.runner.rules import Rules
from restart_dask.runner.worker import processes
from restart_dask.runner.worker.launcher import supervised
from restart_dask.runner.worker.orders import Order, Work

_P = ParamSpec("_P")
_R = TypeVar("_R")


@dataclass(frozen=True)
class Call(Work):
    """Its fourth stream takes the pickled result, or the exception."""

    wrapper: Any
    """The function's own name now leads to its wrapper, so that is what pickle can find."""
    args: tuple[object, ...]
    kwargs: Mapping[str, object]

    def __reduce__(self) -> tuple[Callable[[bytes], "Call"], tuple[bytes]]:
        return _loaded, (cloudpickle.dumps((self.wrapper, self.args, self.kwargs)),)

    def start(self, environment: Mapping[str, str], streams: Sequence[int], *, last: bool) -> int:
        os.ftruncate(streams[3], 0)
        os.lseek(streams[3], 0, os.SEEK_SET)
        if child := os.fork():
            return child
        exit_code = 1
        try:
            _become_a_try(environment, streams[:3])
            exit_code = self._call(streams[3])
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(exit_code)

    def _call(self, result: int) -> int:
        try:
            value = self.wrapper.__wrapped__(*self.args, **self.kwargs)
            exit_code, outcome = 0, cloudpickle.dumps(value)
        except BaseException as error:
            exit_code, outcome = 1, _pickled_error(error)
        with os.fdopen(result, "wb") as file:
            file.write(outcome)
        return exit_code


def with_rules(function: Callable[_P, _R], rules: Rules) -> Callable[_P, _R]:
    name = getattr(function, "__name__", type(function).__name__)

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return cast("_R", _result_of(Order(name, Call(wrapper, args, kwargs), rules)))

    return wrapper


def _result_of(order: Order) -> object:
    with tempfile.TemporaryFile() as result, Path(os.devnull).open() as nothing:
        with supervised(order, (nothing.fileno(), 1, 2, result.fileno())) as tether:
            last = tether.wait()[-1]
        result.seek(0)
        outcome = result.read()
    if not outcome or last.status == "stopped" or last.exit_code not in (0, 1):
        raise ChildProcessError(f"{order.job} ended its process, with exit code {last.exit_code}")
    if last.status == "failed":
        raise pickle.loads(outcome)
    return pickle.loads(outcome)


def _loaded(parts: bytes) -> Call:
    return Call(*pickle.loads(parts))


def _become_a_try(environment: Mapping[str, str], streams: Sequence[int]) -> None:
    processes.signal_me_when_parent_dies(signal.SIGKILL)
    os.setpgid(0, 0)
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    for target, stream in enumerate(streams):
        os.dup2(stream, target)
    os.environ.update(environment)
    if legacy_random := sys.modules.get("numpy.random"):
        legacy_random.seed()  # Or every fork would repeat the same unlucky try.


def _pickled_error(error: BaseException) -> bytes:
    """With its traceback as a note, and as plain text if it would not survive the trip."""
    text = "".join(traceback.format_exception(error))
    error.add_note(f"In the supervised process:\n{text}")
    try:
        pickled: bytes = cloudpickle.dumps(error)
        pickle.loads(pickled)
    except Exception:
        return pickle.dumps(ChildProcessError(text))
    return pickled
