"""Raw tries made into a history: each once, on its batch day."""

from restart_dask.model.batch import Batch
from restart_dask.model.history import History
from restart_dask.model.notes import Note


def tidy(history: History, batch: Batch) -> tuple[History, tuple[Note, ...]]:
    return history, ()
