"""The inputs of one question: a batch, its history and a date."""

import datetime as dt
import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from restart_dask.model.batch import Batch
from restart_dask.model.clock import Day
from restart_dask.model.history import History
from restart_dask.model.notes import Note
from restart_dask.model.overlay import Overlay


@dataclass(frozen=True, eq=False)
class BatchDay:
    """A batch on one date, with all that is known of it."""

    batch: Batch
    date: dt.date
    history: History = field(default_factory=History.of)
    """Every try with its batch day, those of `date` and later included."""
    default_runtime: float | None = None
    as_of: float | None = None
    """Seconds into the night, up to which the night's own history is known."""
    replay: bool = False
    """Whether to use the run times recorded on `date` itself."""
    notes: tuple[Note, ...] = ()
    layers: tuple[Overlay, ...] = ()
    """The files behind `batch`, in order. History may have run under what a later one replaces."""
    usual: Batch | None = None
    """In a scenario, the batch as it was: its `cpus` are those behind the known run times."""

    @cached_property
    def clock(self) -> Day:
        """Turns this date's clock times into seconds since its opening, and back."""
        return self.batch.clock.day(self.date)

    @cached_property
    def scheduled(self) -> Batch:
        """The jobs that run on this date."""
        return self.batch.on(self.date)

    @cached_property
    def tonight(self) -> History:
        """The tries of the date: of the latest run of the batch at `as_of`, else of the first."""
        tries = self.history.on(self.date)
        until = -math.inf if self.as_of is None else self.clock.opening + self.as_of
        return tries.select(tries.run == tries.run.max(where=tries.start <= until, initial=0))

    def with_scenario(self, *overlays: Overlay) -> "BatchDay":
        batch = self.batch.overlaid(*(overlay.as_scenario() for overlay in overlays))
        return replace(self, batch=batch, usual=self.usual or self.batch)
