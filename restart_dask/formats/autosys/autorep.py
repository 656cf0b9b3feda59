"""`autorep -J` reports as history, any number of them in one file.

Rows are read by the shape of their fields, since long names and run numbers overflow the columns.
"""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from restart_dask.formats.autosys.calendars import calendar_date
from restart_dask.formats.files import read_text, reporting
from restart_dask.formats.import_log import ImportLog
from restart_dask.formats.source import Place, ReadContext, Source
from restart_dask.model.clock import parse_zone
from restart_dask.model.errors import InputError
from restart_dask.model.history import History, Status, Try

_MOMENT = r"\d{1,4}[/.-]\d\d?[/.-]\d{1,4}\s+\d\d?:\d\d(?::\d\d)?"
_ROW = re.compile(
    rf"(?P<indent>\s*)(?P<name>\S+)\s+(?:(?P<start>{_MOMENT})|-+)\s+(?:(?P<end>{_MOMENT})|-+)\s+"
    r"(?P<state>[A-Z]{2}(?:/NE)?)(?:/\S*)?\s+(?P<run>\d{1,12})/(?P<number>\d{1,6})(?:\s+\S+)?\s*",
    re.ASCII,
)
_EVENT = re.compile(
    rf"\s+\[?(?P<state>\w+)\]?\s+(?P<at>{_MOMENT})\s+(?P<number>\d{{1,6}})\s", re.ASCII
)
_DECORATION = re.compile(r"[\s_-]*$|\s*(?:Status/|<|\[)", re.IGNORECASE)
_STATUSES = {"SU": Status.SUCCESS, "FA": Status.FAILED, "TE": Status.KILLED, "RU": Status.RUNNING}
_ENDINGS = {"SUCCESS": Status.SUCCESS, "FAILURE": Status.FAILED, "TERMINATED": Status.KILLED}
_STATES = {"OI": "ON_ICE", "NE": "ON_NOEXEC", "OH": "ON_HOLD"}


class _Event(NamedTuple):
    state: str
    at: float
    number: int


@dataclass
class _ReportRow:
    name: str
    place: Place
    report: int
    """The line of the header above it."""
    depth: int
    start: float | None
    end: float | None
    state: str
    run: int
    number: int
    events: list[_Event] = field(default_factory=list)


def read(path: str, context: ReadContext) -> Source:
    return Reports([path], context).as_source()


class Reports:
    """The rows of some files of reports."""

    def __init__(self, paths: Sequence[str], context: ReadContext) -> None:
        self._log = ImportLog()
        self._rows: list[_ReportRow] = []
        for path in paths:
            with reporting(Path(path)):
                self._rows += _rows(read_text(Path(path)), context, self._log, path)

    def states(self) -> dict[str, tuple[str, Place]]:
        """The jobs whose latest row has them on ice, on hold or bypassed."""

        def recency(row: _ReportRow) -> tuple[int, int]:
            # Within one run, its end comes first. Of the states after it, the cautious one counts.
            after = {"OI": 1, "NE": 1, "OH": 3}.get(row.state, 2)
            return row.run, 0 if row.state[:2] in _STATUSES else after

        latest = {row.name: row for row in sorted(self._rows, key=recency)}
        return {
            name: (_STATES[row.state], row.place)
            for name, row in latest.items()
            if row.state in _STATES
        }

    def as_source(self) -> Source:
        boxes = {
            row.name
            for row, below in pairwise(self._rows)
            if below.depth > row.depth
            and (below.report, below.place.file) == (row.report, row.place.file)
        }
        tries: dict[tuple[str, float | None], Try] = {}
        for row in self._rows:
            found = [] if row.name in boxes else list(_tries(row))
            if not found:
                why = "are of boxes" if row.name in boxes else "show no run, or a bypassed one"
                self._log.skipped(f"rows of the report that {why}", row.place, row.name)
            for each in found:
                if each.status != Status.RUNNING or (each.job, each.start) not in tries:
                    tries[each.job, each.start] = each
        return Source(history=History.of(tries.values()), notes=self._log.notes())


def _rows(text: str, context: ReadContext, log: ImportLog, path: str) -> list[_ReportRow]:
    rows: list[_ReportRow] = []
    report = 0
    for number, line in enumerate(text.replace("\N{NO-BREAK SPACE}", " ").split("\n"), 1):
        try:
            if row := _ROW.fullmatch(line):
                start, end = (row[key] and _moment(row[key], context) for key in ("start", "end"))
                fields = (
                    start or None,
                    end or None,
                    row["state"],
                    int(row["run"]),
                    int(row["number"]),
                )
                place = Place(path, number)
                rows.append(_ReportRow(row["name"], place, report, len(row["indent"]), *fields))
            elif line.lstrip().lower().startswith("job name"):
                report = number
            elif rows and (event := _EVENT.match(line)):
                at = _moment(event["at"], context)
                rows[-1].events.append(_Event(event["state"], at, int(event["number"])))
            elif rows and not _DECORATION.match(line) and re.search(r"\s\d+[/.-]\d", line):
                raise InputError("this is not a whole row of the report; is the file cut short?")
            elif not _DECORATION.match(line):
                log.skipped("lines that are no rows of the report", Place(path, number))
        except InputError as error:
            raise InputError(error.cause, line=number) from None
    if not rows:
        raise InputError("this report has no row of a job")
    return rows


def _moment(text: str, context: ReadContext) -> float:
    date, clock = text.split()
    try:
        time = dt.time.fromisoformat(clock.zfill(len(clock) + (clock[1] == ":")))
    except ValueError:
        raise InputError(f"'{clock}' is not a time") from None
    zone = parse_zone(context.timezone or "UTC")
    return dt.datetime.combine(calendar_date(date, context.date_order), time, zone).timestamp()


def _tries(row: _ReportRow) -> Iterator[Try]:
    """Earlier tries are in the events of a detailed report. The row itself is the last."""
    began: dict[int, float] = {}
    for event in row.events:
        if event.state == "RUNNING":
            began[event.number] = event.at
        elif event.state in _ENDINGS and event.number in began and event.number != row.number:
            start = began[event.number]
            yield Try(row.name, start, event.at, _ENDINGS[event.state], number=event.number)
    status = _STATUSES.get(row.state)
    if row.start is None or status is None:
        return
    start = began.get(row.number, row.start) if row.number > 1 else row.start
    if status == Status.RUNNING:
        yield Try(row.name, start, None, status, number=row.number)
    elif row.end is not None:
        # A run that ends before it starts has crossed the hour that the clocks repeat.
        end = row.end + 3600 if 0 < start - row.end < 3600 else row.end
        yield Try(row.name, start, end, status, number=row.number)
