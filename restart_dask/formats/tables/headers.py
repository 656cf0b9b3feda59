"""Finding the header: the first row that names the columns of a layout."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import MappingProxyType
from typing import NamedTuple

from restart_dask.model.errors import InputError, did_you_mean, some_of
from restart_dask.model.units import SECONDS_IN

JOB = ("job name", "task", "task id", "task name", "name")
START = (
    *("start time", "started", "started at", "start date", "begin", "start utc", "start ts"),
    *("start timestamp", "run start", "start time unix nano"),
)
END = (
    *("end time", "ended", "ended at", "end date", "end utc", "finish", "finish time"),
    *("finished", "finished at", "completed at", "completion time", "stopped at", "stop time"),
    *("end ts", "end timestamp", "run end", "end time unix nano"),
)
RUNTIME = (
    *("duration", "elapsed", "elapsed time", "latency", "response time", "execution time"),
    *("run duration", "request time", "time taken", "times", "durations", "latencies", "runtimes"),
)
STATUS = (
    *("state", "result", "outcome", "conclusion", "run status", "status code", "response code"),
    *("http status", "exit code", "exit codes", "exit status", "return code", "rc", "exitval"),
)
"""Of several, the first is the status, and the others say more of it."""
TRY = ("try number", "attempt", "ntry")

HEADER_WITHIN = 100
"""Rows."""
MOST_COLUMNS = 2000


@dataclass(frozen=True, eq=False)
class Layout:
    """A kind of table."""

    what: str
    """For messages, such as ``a sample``."""
    columns: Mapping[str, tuple[str, ...]]
    """Our name for each column, and the other headers that mean it."""
    needs: tuple[tuple[str, ...], ...]
    """The header must name all the columns of one of these."""
    amounts: tuple[str, ...] = ()
    """The columns that hold numbers or times, and never names."""
    is_sample: bool = False
    """Whether it is the only table of its call, so that every option is meant for it.

    A single column then holds run times, whatever its header.
    """


class TextRow(NamedTuple):
    line: int
    """The first line that it covers."""
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


class Header(NamedTuple):
    layout: Layout
    line: int
    """The rows of the table follow this line."""
    titles: list[str]
    positions: dict[str, int]
    """Where each of our columns is."""
    dates: Mapping[str, int] = MappingProxyType({})
    """Where the date of a timestamp is, if it has a column of its own."""

    def position_of(self, title: str) -> int | None:
        """Where the column is that an option names, by its own header or by our name for it."""
        return next(iter(_titled(title, self.titles)), self.positions.get(title.strip().casefold()))


@dataclass(frozen=True)
class HeaderSearch:
    """Seeks the header of any of some layouts."""

    layouts: Sequence[Layout]
    named: Mapping[str, str]
    """The user's own header for some of our columns."""

    def check_names(self) -> None:
        """Refuse a misspelt name. Any other may be meant for another table of the same call."""
        ours = [name for layout in self.layouts for name in layout.columns]
        for name in self.named:
            if name not in ours and (hint := did_you_mean(name, ours)):
                raise InputError(f"--column: there is no column '{name}'{hint}")

    def find(self, rows: Sequence[TextRow]) -> Header | None:
        """The first row that names the columns."""
        for at, row in enumerate(rows):
            for layout in self.layouts if len(row.cells) <= MOST_COLUMNS else ():
                found = _candidates(row.cells, layout, self.named)
                if not any(all(found[name] for name in need) for need in layout.needs):
                    continue
                # A title may be the name of a column too.
                following = rows[at + 1 : at + 4] if len(row.filled) == 1 else []
                below = HeaderSearch([layout], self.named).find(following)
                if below and sum(map(bool, below.titles)) > 1:
                    return below
                titles = [cell.strip() for cell in row.cells]
                dates = _own_dates(found, titles)
                positions = _settled(found, titles, self.named, row.line)
                return Header(layout, row.line, titles, positions, dates)
        return None

    def require(self, rows: Sequence[TextRow]) -> Header:
        if header := self.find(rows) or self.lone(rows):
            return header
        raise self.not_found(rows)

    def lone(self, rows: Sequence[TextRow]) -> Header | None:
        """The header of a table with one column, which ends where the numbers begin."""
        layout, rows = self.layouts[0], [row for row in rows if row.filled]
        first = next((at for at, row in enumerate(rows) if is_amount(row.filled[0])), None)
        if self.named or not layout.is_sample or first is None:
            return None
        above = rows[first - 1] if first else TextRow(0, [])
        position = rows[first].cells.index(next(filter(str.strip, rows[first].cells)))
        is_title = above.cells[:1] != [] and not above.cells[0].startswith("#")
        if len(above.filled if is_title else rows[first].filled) > 1:
            return None
        titles = [""] * position + [above.filled[0] if is_title else "runtime"]
        return Header(layout, above.line, titles, {"runtime": position})

    def not_found(self, rows: Iterable[TextRow]) -> InputError:
        """The error that says which columns were sought, and which were found."""
        widest = max(rows, key=lambda row: len(row.filled), default=TextRow(0, []))
        if not widest.filled:
            return InputError("the table is empty")
        needs, found = self.layouts[0].needs, _candidates(widest.cells, self.layouts[0], {})
        lacking = min(([name for name in need if not found[name]] for need in needs), key=len)
        ways = ((it.what, " or ".join(map(" + ".join, it.needs))) for it in self.layouts)
        return InputError(
            f"no row names the columns ({'; '.join(map(' needs '.join, ways))}). "
            f"Found {some_of(map(quoted, widest.filled), 12)}: "
            f"name yours with --column {(lacking or needs[0])[0]}=HEADER",
            line=widest.line,
        )


def unit_in(title: str) -> str | None:
    """The unit with which a header ends, or a fraction of a second anywhere in it.

    >>> unit_in("Elapsed (ms)"), unit_in("runtime_min"), unit_in("minutes"), unit_in("runtime")
    ('ms', 'min', 'minutes', None)
    """
    *others, last = _words(title) or [""]
    fractions = (word for word in others if SECONDS_IN.get(word, 1) < 1 and word != "us")
    return last if last in SECONDS_IN else next(fractions, None)


def mentions(title: str, words: str) -> bool:
    """Whether a word of a header matches the regular expression.

    >>> mentions("failureReason", "error|reason"), mentions("backend", "start|end")
    (True, False)
    """
    return any(re.fullmatch(words, word) for word in _words(title))


def is_titled(title: str, *names: str) -> bool:
    """Whether a header is one of the names, but for its case, its spacing and a unit."""
    return not _spellings(title).isdisjoint("".join(_words(name)) for name in names)


def _titled(title: str, cells: Sequence[str]) -> list[int]:
    """The cells that are the title; failing that, those that have its words."""
    exact = [at for at, cell in enumerate(cells) if cell.strip() == title.strip()]
    return exact or [at for at, cell in enumerate(cells) if _words(cell) == _words(title) != []]


def quoted(text: str) -> str:
    return f"'{text if len(text) <= 60 else text[:57] + '...'}'"


def is_amount(text: str) -> bool:
    return re.fullmatch(r"[-+.]?\d[\d.,:\s]*(e[-+]?\d+|(\s*[a-zμµ]+\d*)*)?", text, re.I) is not None


@lru_cache(maxsize=1024)
def _words(title: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", title[:200]))
    return re.findall(r"[^\W_]+", spaced.casefold())


def _spellings(title: str) -> set[str]:
    """A header without case or spacing, and also without its unit or a leading ``job``."""
    words = _words(title)
    unit = unit_in(title)
    bare = [word for word in words if not (unit and word in (unit, "in"))]
    return {"".join(words), "".join(bare), "".join(bare[bare[:1] == ["job"] :])} - {""}


def _candidates(
    cells: Sequence[str], layout: Layout, named: Mapping[str, str]
) -> dict[str, list[int]]:
    """For each column, the cells that name it: as the user says, else as we do, else otherwise."""
    spellings = [_spellings(cell) for cell in cells]
    chosen = {name: _titled(title, cells) for name, title in named.items()}
    taken = {at for positions in chosen.values() for at in positions}

    def meaning(*titles: str) -> list[int]:
        sought = {"".join(_words(title)) for title in titles}
        return [at for at, own in enumerate(spellings) if own & sought and at not in taken]

    def usual(name: str, others: tuple[str, ...]) -> list[int]:
        own = meaning(name)
        if name == "status":
            return own or next(filter(None, map(meaning, others)), [])
        # "Run time" may also be the time of day of the run.
        is_vague = any(_words(cells[at]) == ["run", "time"] for at in own)
        return own if own and not is_vague else own + meaning(*others)

    return {it: chosen.get(it) or usual(it, others) for it, others in layout.columns.items()}


def _own_dates(found: dict[str, list[int]], titles: list[str]) -> dict[str, int]:
    """Take out of `found` each column such as ``Start Date`` that goes with a ``Start Time``."""
    dates = {}
    for name, positions in found.items():
        by_last_word = {"".join(_words(titles[at])[-1:]): at for at in positions}
        if len(positions) == 2 and by_last_word.keys() == {"date", "time"}:
            dates[name], found[name] = by_last_word["date"], [by_last_word["time"]]
    return dates


def _settled(
    found: dict[str, list[int]], titles: list[str], named: Mapping[str, str], line: int
) -> dict[str, int]:
    for name, positions in found.items():
        own, asked = [titles[at] for at in positions], named.get(name)
        if len(own) > 1:
            fix = f"choose with --column {name}=HEADER" if len(set(own)) > 1 else "rename one"
            cause = f"the columns {some_of(map(quoted, own))} could each be '{name}': {fix}"
            raise InputError(cause, line=line)
        # With our own name in the header, the option may be meant for another file.
        if asked is not None and not (own and (_titled(asked, own) or name in _spellings(own[0]))):
            cause = f"--column: no column is headed '{asked}'{did_you_mean(asked, titles)}"
            raise InputError(cause, line=line)
    return {name: positions[0] for name, positions in found.items() if positions}
