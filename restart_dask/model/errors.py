"""The one error that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

KeyPath = tuple[str | int, ...]


class InputError(ValueError):
    """A file or an option cannot be used. The message names file, place and cause.

    Code that sees a batch but not its files gives only `keys`, such as
    ``("jobs", "price", "after")``. Whoever read the files adds the file and the line.
    """

    def __init__(
        self,
        cause: str,
        *,
        file: Path | str | None = None,
        line: int | None = None,
        keys: KeyPath = (),
    ) -> None:
        super().__init__(cause)
        self.cause, self.file, self.line, self.keys = cause, file, line, keys

    def __str__(self) -> str:
        line, keys = self.line and f"line {self.line}", ".".join(map(str, self.keys))
        where = ", ".join(map(str, filter(None, (self.file, line, keys))))
        return f"{where}: {self.cause}" if where else self.cause


def did_you_mean(name: str, known: Iterable[str], *, likeness: float = 0.6) -> str:
    """The tail of a message that suggests the nearest known name, or nothing.

    >>> did_you_mean("orders", ["model.jaffle_shop.orders"])
    "; did you mean 'model.jaffle_shop.orders'?"
    """
    by_folded = {candidate.casefold(): candidate for candidate in known}
    # People leave out the DAG, folder or package before a job's name.
    endings = (f".{name.casefold()}", f"/{name.casefold()}")
    nearest = [folded for folded in by_folded if folded.endswith(endings)]
    nearest = nearest or get_close_matches(name.casefold(), by_folded, n=1, cutoff=likeness)
    return f"; did you mean '{by_folded[nearest[0]]}'?" if nearest else ""


def some_of(names: Iterable[str], most: int = 5) -> str:
    """Names for a message: the first few, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
