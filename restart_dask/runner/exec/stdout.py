"""Holding back a try's output until it is known to be the last."""

import os
import shutil
import tempfile
import threading


class HeldOutput:
    """What a try writes to `sink`, kept in a temporary file.

    The try gets a pipe and not the file, which ``> /dev/stdout`` would truncate.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._error: OSError | None = None
        source, self.sink = os.pipe()
        self._copier = threading.Thread(target=self._copy, args=(source,), daemon=True)
        self._copier.start()

    def release_to(self, destination: int) -> None:
        """Once the try's processes are gone. Raises `OSError` if any output was lost."""
        os.close(self.sink)
        self._copier.join()
        with self._file, os.fdopen(destination, "wb", closefd=False) as output:
            if self._error:
                raise self._error
            self._file.seek(0)
            shutil.copyfileobj(self._file, output)

    def _copy(self, source: int) -> None:
        with os.fdopen(source, "rb") as pipe:
            try:
                shutil.copyfileobj(pipe, self._file)
            except OSError as error:
                self._error = error
