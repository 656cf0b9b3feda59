"""Giving every try the same input, and taking no more of it than the command reads.

A pipe cannot be rewound, so what a try reads is recorded for the next. Nor can bytes be put back,
and the caller may want the rest, as ``while read`` does. So input is only peeked at, a page at a
time, and is taken from the caller's pipe once the command has read it from ours.
"""

import ctypes
import fcntl
import os
import select
import signal
import socket
import stat
import struct
import tempfile
import termios
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_LIBC = ctypes.CDLL(None, use_errno=True)


class Input:
    """One of the caller's inputs, as each try in turn is to see it."""

    def __init__(self, source: int, errors: int) -> None:
        self._source, self._errors = source, errors
        self._kind = stat.S_IFMT(os.fstat(source).st_mode)
        self._start = os.lseek(source, 0, os.SEEK_CUR) if self._kind == stat.S_IFREG else 0
        self._recording: int | None = None

    @contextmanager
    def for_a_try(self) -> Iterator[int]:
        """The descriptor that the try reads."""
        if self._kind == stat.S_IFREG:
            os.lseek(self._source, self._start, os.SEEK_SET)
        if self._kind not in (stat.S_IFIFO, stat.S_IFSOCK):
            yield self._source
            return
        theirs, ours = os.pipe()
        with _pipe() as (ended, end):
            feeder = threading.Thread(target=self._feed, args=(ours, ended), daemon=True)
            feeder.start()
            try:
                yield theirs
            finally:
                os.write(end, b".")
                feeder.join()
                os.close(theirs)

    def _feed(self, sink: int, ended: int) -> None:
        try:
            self._replay_and_record(sink, ended)
        except OSError as error:
            # The sink stays open: the command must not take part of its input for the whole.
            with suppress(OSError):
                os.write(self._errors, f"restart-dask: cannot keep the input: {error}\n".encode())
            os.kill(os.getpid(), signal.SIGTERM)
        else:
            os.close(sink)

    def _replay_and_record(self, sink: int, ended: int) -> None:
        page = fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, 1)
        if self._recording is None:
            self._recording = _unnamed_file()
        position = 0
        while chunk := os.pread(self._recording, page, position):
            position += os.write(sink, chunk)
            if not _await_empty(sink, ended):
                return
        with ExitStack() as stack:
            scratch = stack.enter_context(_pipe())
            recording = stack.enter_context(os.fdopen(self._recording, "ab", closefd=False))
            while _await(self._source, select.POLLIN, ended):
                if not (chunk := self._peek(page, scratch)):
                    return
                os.write(sink, chunk)
                _await_empty(sink, ended)
                recording.write(os.read(self._source, len(chunk) - _unread_in(sink)))

    def _peek(self, size: int, scratch: tuple[int, int]) -> bytes:
        if self._kind == stat.S_IFSOCK:
            with socket.socket(fileno=os.dup(self._source)) as connection:
                return connection.recv(size, socket.MSG_PEEK)
        copied = _LIBC.tee(self._source, scratch[1], ctypes.c_size_t(size), 0)
        if copied < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return os.read(scratch[0], copied)


def is_read_only(descriptor: int) -> bool:
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY


def _unnamed_file() -> int:
    """A temporary file, which goes with its descriptor."""
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _unread_in(pipe: int) -> int:
    return int(struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))[0])


def _await_empty(pipe: int, ended: int) -> bool:
    """A pipe of one page is writable only when it is empty. A reader may enlarge it, as pv does."""
    while _await(pipe, select.POLLOUT, ended):
        if not _unread_in(pipe):
            return True
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1)
    return False


def _await(descriptor: int, event: int, ended: int) -> bool:
    """Wait for the event. False if the try ended first."""
    events = select.poll()
    events.register(descriptor, event)
    events.register(ended, select.POLLIN)
    return ended not in dict(events.poll())


@contextmanager
def _pipe() -> Iterator[tuple[int, int]]:
    ends = os.pipe()
    try:
        yield ends
    finally:
        for end in ends:
            os.close(end)
