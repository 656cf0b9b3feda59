"""The files that hold each try's output."""

import hashlib
import os
import re
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote


def file_stem(name: str) -> str:
    """A different file name for each name, which cannot lead out of its folder.

    >>> file_stem("load.eu"), file_stem("../x")
    ('load.eu', '%2E.%2Fx')
    """
    stem = re.sub(r"^\.", "%2E", quote(name, safe=""))
    if len(stem) > 200:
        return f"{stem[:160]}+{hashlib.sha256(name.encode()).hexdigest()[:32]}"
    return stem


def log_file(folder: Path, job: str, number: int) -> Path:
    return folder / f"{file_stem(job)}.{number}.log"


def appending(log: Path) -> BinaryIO:
    """Only its owner may read it."""
    return open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600))


def extend(log: Path, offset: int, data: bytes) -> None:
    """Add what the file lacks of the bytes that belong at `offset`."""
    if not log.parent.is_dir():
        log.parent.parent.mkdir(0o700, exist_ok=True)
        log.parent.mkdir(0o700)
    with appending(log) as file:
        file.write(data[max(file.tell() - offset, 0) :])
