"""Reading a file's text, and writing one whole or not at all."""

import gc
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from restart_dask.model.errors import InputError

LARGEST_TEXT = 128 * 2**20
"""Bytes in a batch definition: some hundred thousand jobs, and about 3 GB of memory."""
_ENCODINGS = ("utf-8", "windows-1252", "latin-1")
"""For text without a byte-order mark, in order. The last accepts any byte."""


@contextmanager
def reporting(path: Path | str) -> Iterator[None]:
    """Name the file in each error raised while it is read or written."""
    try:
        yield
    except InputError as error:
        error.file = error.file or path
        raise
    except OSError as error:
        raise InputError((error.strerror or str(error)).lower(), file=path) from None


def read_text(path: Path | str, limit: int = LARGEST_TEXT) -> str:
    with reporting(path):
        check_size(Path(path).stat().st_size, limit)
        return as_utf8(Path(path).read_bytes()).decode()


def first_bytes(path: Path | str) -> bytes:
    """As many as it takes to recognise a file, or to find a table's header."""
    with Path(path).open("rb") as file:
        return file.read(2**18)


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"the file is larger than the limit of {limit // 2**20:,} MiB")


def as_utf8(content: bytes) -> bytes:
    """Text that was saved as UTF-8, UTF-16 or Windows-1252, with ``\\n`` for each line end."""
    if not content.isascii():
        from bs4.dammit import UnicodeDammit

        text = UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup
        content = (text or "").encode()
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def check_output(path: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse a file that cannot be written, or that is one of `inputs` under any name."""
    with reporting(path):
        if path.is_dir():
            raise InputError("this is a folder; name a file in it")
        if not path.resolve().parent.is_dir():
            raise InputError(f"there is no folder {path.parent}")
        if path.is_file() and any(os.path.isfile(it) and path.samefile(it) for it in inputs):  # noqa: PTH113
            raise InputError("that would replace an input: name another file")


def write_text(path: Path, text: str) -> None:
    """Replace the file in one step, so that no failure leaves it half written."""
    with reporting(path):
        if path.exists() and not path.is_file():
            path.write_text(text, encoding="utf-8")
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
        try:
            draft.touch(target.stat().st_mode if target.exists() else 0o666, exist_ok=False)
            draft.write_text(text, encoding="utf-8")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Building millions of small objects is several times faster without the cycle collector."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            # This ages them all at once. As young objects they would be scanned three times.
            gc.freeze()
            gc.unfreeze()
            gc.enable()
