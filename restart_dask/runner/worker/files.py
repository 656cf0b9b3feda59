"""What one supervisor keeps on its machine's disk, so that any worker there can take over.

``N.control`` is a FIFO. Only the supervisor reads it, so it takes messages exactly as long as the
supervisor lives. ``N.tries`` has a line for each try, padded so that the outcome overwrites the
start in place and needs no room on a disk that has filled meanwhile. ``N.T.log`` is try T's output.
``N.lingers`` exists once the job has failed for good and left processes running.
"""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from restart_dask.formats.attempts import Attempt

_LINE = 128
"""Bytes for each try. A whole number of them fit a disk's sector, so no line is torn."""


class SupervisorFiles(NamedTuple):
    folder: Path
    launch: int

    @property
    def mark(self) -> str:
        return f"{self.folder.name}-{self.launch}"

    def log(self, number: int) -> Path:
        return self._file(f"{number}.log")

    @contextmanager
    def held(self) -> Iterator[int]:
        """Be the launch's supervisor. Gives the FIFO to read."""
        os.mkfifo(self._file("control"), 0o600)
        control = os.open(self._file("control"), os.O_RDWR)
        try:
            self._file("tries").touch(0o600)
            yield control
        finally:
            os.close(control)

    def write(self, index: int, attempt: Attempt) -> None:
        with self._file("tries").open("r+b") as file:
            file.seek(index * _LINE)
            file.write(json.dumps(attempt).ljust(_LINE - 1).encode() + b"\n")
            file.flush()
            os.fsync(file)
        if index == 0 and attempt.status == "running":
            # After the file, whose sync has mostly done this work too.
            for folder in (self.folder, self.folder.parent):
                with _opened(folder, os.O_RDONLY) as entries:
                    os.fsync(entries)

    def note_lingering(self) -> None:
        self._file("lingers").touch(0o600)

    def lingers(self) -> bool:
        return self._file("lingers").exists()

    def tell(self, message: str) -> bool:
        """Pass a line to the supervisor, and say whether there still is one."""
        try:
            with _opened(self._file("control"), os.O_WRONLY | os.O_NONBLOCK) as control:
                os.write(control, f"{message}\n".encode())
        except OSError as error:
            if error.errno not in (errno.ENXIO, errno.EPIPE, errno.EAGAIN):
                raise
            return error.errno == errno.EAGAIN
        return True

    def read(self) -> list[Attempt]:
        """A line that is not whole belongs to a try that has not started."""
        lines = self._file("tries").read_bytes().split(b"\n")[:-1]
        return [Attempt(*json.loads(line)) for line in lines]

    def output(self, number: int, offset: int, most: int) -> bytes:
        """A log that a power cut or a person has removed must not hide the outcome."""
        with suppress(FileNotFoundError), _opened(self.log(number), os.O_RDONLY) as log:
            return os.pread(log, most, offset)
        return b""

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self.tell("stop")
            logs = [self.log(attempt.number) for attempt in self.read()]
            for file in (*map(self._file, ("tries", "control", "lingers")), *logs):
                file.unlink(missing_ok=True)

    def _file(self, suffix: str) -> Path:
        return self.folder / f"{self.launch}.{suffix}"


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
