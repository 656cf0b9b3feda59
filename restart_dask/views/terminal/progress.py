"""What the terminal shows while a search runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from restart_dask.ifwhat.time_limit import SearchProgress
from restart_dask.views.terminal import console, line
from restart_dask.views.words import money


@contextmanager
def showing_progress() -> Iterator[Callable[[SearchProgress], None] | None]:
    """A line on stderr that follows the search and then vanishes; nothing where that is piped."""
    terminal = console(stderr=True)
    if not terminal.is_terminal:
        yield None
        return
    with terminal.status(line("searching")) as status:
        yield lambda progress: status.update(line(progress_line(progress)))


def progress_line(progress: SearchProgress) -> str:
    figures = {"best": progress.cost, "at least": progress.bound}
    known = [f"{name} {money(cost)}" for name, cost in figures.items() if cost is not None]
    return ", ".join([progress.stage, *known, f"{progress.candidates:,} tried (Ctrl-C ends it)"])
