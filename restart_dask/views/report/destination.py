"""Where a report may be written."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from restart_dask.formats.files import check_output, reporting
from restart_dask.model.errors import InputError

_SIGNATURE = b'<meta name="generator" content="restart-dask '


def check_destination(path: Path, others: Sequence[Path] = ()) -> None:
    """Raise `InputError` unless the file can be written, and nothing is lost by that.

    `others` are the files that the same command reads or writes. Some inputs are named only inside
    other files, so of all that exists only an HTML file or an earlier report is ever replaced.
    """
    check_output(path, others)
    with reporting(path):
        target = path.resolve()
        if any(os.path.realpath(other) == str(target) for other in others):
            raise InputError("the report would replace a file that this command uses")
        if path.exists() and not path.is_file():
            return
        if target.is_file() and not _is_replaceable(target):
            raise InputError("the report would replace a file that is not HTML: name another")
        tempfile.TemporaryFile(dir=target.parent).close()


def _is_replaceable(path: Path) -> bool:
    with path.open("rb") as file:
        opening = file.read(256)
    return path.suffix.casefold() in (".html", ".htm") or not opening or _SIGNATURE in opening
