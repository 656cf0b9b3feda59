"""Measured tries of one job."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from restart_dask.model.errors import InputError
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.history import Status
from restart_dask.model.notes import Note
from restart_dask.model.units import LONGEST_DURATION


@dataclass(frozen=True, eq=False)
class Sample:
    """Run times in the order in which they were measured, with how each try ended."""

    runtime: Floats
    """Seconds. A lower bound for a killed or running try; infinite for one that never ends."""
    status: NDArray[np.int8]
    retry: Flags
    """Whether the try is known to be the restart of one that was killed."""
    job: Indices | None = None
    """A code for each row's job, where the rows may be those of several."""
    notes: tuple[Note, ...] = ()
    dated: bool = False
    """Whether the order is known to be that of time, as in a history. Other rows may be sorted."""

    @classmethod
    def of(
        cls,
        runtime: ArrayLike,
        status: ArrayLike | None = None,
        *,
        retry: ArrayLike | None = None,
        job: Indices | None = None,
        notes: tuple[Note, ...] = (),
    ) -> "Sample":
        """A checked sample. By default every try is a first one, and a success.

        >>> len(Sample.of([3.0, 60.0, 2.5], [Status.SUCCESS, Status.KILLED, Status.SUCCESS]))
        3
        """
        seconds = _seconds(runtime)
        ended = np.zeros(len(seconds), np.int8) if status is None else np.asarray(status, np.int8)
        again = np.zeros(len(seconds), bool) if retry is None else np.asarray(retry, bool)
        if not ended.shape == again.shape == seconds.shape:
            raise InputError("run times, statuses and retries must be equal in number")
        if not (missing := np.isnan(seconds)).any():
            return cls(seconds, ended, again, job, notes)
        note = Note("skipped", f"{missing.sum():,} of {len(seconds):,} run times are missing")
        return cls(seconds, ended, again, job, (*notes, note)).select(~missing)

    def __len__(self) -> int:
        return len(self.runtime)

    @cached_property
    def censored(self) -> Flags:
        """The tries that would have taken longer than recorded."""
        return np.isin(self.status, (Status.KILLED, Status.RUNNING))

    def select(self, rows: Flags) -> "Sample":
        job = None if self.job is None else self.job[rows]
        runtime, status, retry = self.runtime[rows], self.status[rows], self.retry[rows]
        return Sample(runtime, status, retry, job, self.notes, self.dated)


def _seconds(runtime: ArrayLike) -> Floats:
    given = np.asarray(runtime)
    if given.ndim != 1:
        raise InputError(f"expected one column of run times, but the shape is {given.shape}")
    if given.dtype.kind in "Mb":
        raise InputError(f"expected run times, but the values are of type {given.dtype}")
    try:
        seconds = given / np.timedelta64(1, "s") if given.dtype.kind == "m" else given.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"run times must be numbers of seconds: {error}") from None
    wrong = (seconds < 0) | ((seconds > LONGEST_DURATION) & np.isfinite(seconds))
    if wrong.any():
        at = int(wrong.argmax())
        raise InputError(
            f"the run time at index {at} is {seconds[at]:g}, "
            f"but must be from 0 to {LONGEST_DURATION:g} seconds"
        )
    return seconds
