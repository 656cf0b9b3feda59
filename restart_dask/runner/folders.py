"""Where a batch keeps its journal by default, and for how long its logs."""

import hashlib
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from restart_dask.formats.files import reporting
from restart_dask.formats.journal import recognises
from restart_dask.model.batch import Batch
from restart_dask.model.errors import InputError, some_of
from restart_dask.runner.journal import Journal, RunEntry, is_live
from restart_dask.runner.worker.logs import file_stem

_BESIDE = ".restart-dask"
"""Where release 0.1.0 kept a folder for each batch, in the working directory."""


def default_state(batch: Batch, source: str | None, *, links: bool = True) -> Path:
    """One folder for a batch, wherever it is started from.

    A batch is known by its `name`, or else by its first file or URL, or else by its jobs. A journal
    in the working directory or beside the file stays where it is, and with `links` is linked to.
    """
    file = Path(source).resolve() if source and "://" not in source else None
    name = file_stem(batch.name or (Path(source).stem if source and file else "batch"))
    known_by = os.fsencode(file or source or "\0".join(sorted(batch.jobs)))
    own = _home() / (name if batch.name else f"{name}-{hashlib.sha256(known_by).hexdigest()[:8]}")
    older = [Path(_BESIDE, name), *([file.parent / _BESIDE / name] if file else [])]
    found = {folder.resolve(): folder for folder in (own, *reversed(older)) if recognises(folder)}
    if len(found) > 1:
        raise InputError(
            f"this batch has several journals ({some_of(map(str, found))}): "
            "name one with --state, or move the others away"
        )
    for target, folder in found.items():
        if links and not os.path.lexists(own):
            with reporting(own), suppress(FileExistsError):
                own.parent.mkdir(0o700, parents=True, exist_ok=True)
                own.symlink_to(target)
        return folder
    return own


def only_state() -> Path:
    """Of the default folders, the only one with a live run, or else the only one."""
    folders = {it.resolve() for it in (*_home().glob("*"), *Path(_BESIDE).glob("*"))}
    journals = sorted(filter(recognises, folders))
    candidates = list(filter(is_live, journals)) or journals
    if len(candidates) != 1:
        known = some_of(map(str, candidates)) or f"none in {_home()}"
        raise InputError(f"name the run's folder with --state; found {known}")
    return candidates[0]


def prune_logs(journal: Journal, older_than: float, *, spare: RunEntry) -> None:
    """Delete the output of the runs that finished so many seconds ago. Their tries stay."""
    for run in journal.batch_runs():
        if run.id != spare.id and run.finished and run.finished < time.time() - older_than:
            shutil.rmtree(journal.output_folder(run), ignore_errors=True)


def _home() -> Path:
    base = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".local/state") / "restart-dask/runs"
