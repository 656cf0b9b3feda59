"""`autorep -J` reports as history, any number of them in one file.

Rows are read by the shape of their fields, since long names and run numbers overflow the columns.
"""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import inf

from restart_dask.formats.autosys.calendars import calendar_date
from restart_dask.formats.files import read_text
from restart_dask.formats.import_log import ImportLog
from restart_dask.formats.source import Place, ReadContext, Source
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


@dataclass
class _ReportRow:
    name: str
    place: Place
    state: str
    run: int
    number: int
    start: float | None
    end: float | None
    events: list[tuple[str, float, int]] = field(default_factory=list)
    """In a detailed report: the state, its time, and the number of the try."""


def read(path: str, context: ReadContext) -> Source:
    log = ImportLog()
    return Source(history=Reports([path], context, log).history(), notes=log.notes())


class Reports:
    """The rows of some files of reports."""

    def __init__(self, paths: Sequence[str], context: ReadContext, log: ImportLog) -> None:
        self._context, self._log = context, log
        self._rows: list[_ReportRow] = []
        self._boxes: set[str] = set()
        for path in paths:
            self._add_rows(path)

    def states(self) -> dict[str, tuple[str, Place]]:
        """The jobs whose latest row has them on ice, on hold or bypassed."""

        def recency(row: _ReportRow) -> tuple[int, int]:
            # Within one run, its end comes first. Of the states after it, the cautious one counts.
            after = {"OI": 1, "NE": 1, "OH": 3}.get(row.state, 2)
            return row.run, 0 if row.state[:2] in _STATUSES else after

        latest = {row.name: row for row in sorted(self._rows, key=recency)}.values()
        return {it.name: (_STATES[it.state], it.place) for it in latest if it.state in _STATES}

    def history(self) -> History:
        tries: dict[tuple[str, float | None], Try] = {}
        for row in self._rows:
            is_box = row.name in self._boxes
            if not (found := [] if is_box else list(_tries(row))):
                why = "are of boxes" if is_box else "show no run, or a bypassed one"
                self._log.skipped(f"rows of the report that {why}", row.place, row.name)
            for each in found:
                if each.status != Status.RUNNING or (each.job, each.start) not in tries:
                    tries[each.job, each.start] = each
        return History.of(tries.values())

    def _add_rows(self, path: str) -> None:
        rows: list[_ReportRow] = []
        depth = inf
        for number, line in enumerate(read_text(path).replace("\xa0", " ").split("\n"), 1):
            place = Place(path, number)
            if row := _ROW.fullmatch(line):
                # The members of a box are indented below it.
                self._boxes |= {rows[-1].name} if len(row["indent"]) > depth else set()
                depth, counts = len(row["indent"]), (int(row["run"]), int(row["number"]))
                start, end = (self._moment(row[key], place) or None for key in ("start", "end"))
                rows.append(_ReportRow(row["name"], place, row["state"], *counts, start, end))
            elif line.lstrip().lower().startswith("job name"):
                depth = inf
            elif rows and (event := _EVENT.match(line)):
                at = self._moment(event["at"], place)
                rows[-1].events.append((event["state"], at, int(event["number"])))
            elif rows and not _DECORATION.match(line) and re.search(r"\s\d+[/.-]\d", line):
                raise place.error("this is not a whole row of the report; is the file cut short?")
            elif not _DECORATION.match(line):
                self._log.skipped("lines that are no rows of the report", place)
        if not rows:
            raise InputError("this report has no row of a job", file=path)
        self._rows += rows

    def _moment(self, text: str | None, place: Place) -> float:
        """Seconds since the epoch, and 0 where there is no time."""
        if not text:
            return 0.0
        (date, clock), zone = text.split(), self._context.clock.zone
        try:
            time = dt.time.fromisoformat(clock.zfill(len(clock) + (clock[1] == ":")))
            day = calendar_date(date, self._context.date_order)
        except ValueError as error:
            raise place.error(getattr(error, "cause", f"'{clock}' is not a time")) from None
        return dt.datetime.combine(day, time, zone).timestamp()


def _tries(row: _ReportRow) -> Iterator[Try]:
    """Earlier tries are in the events of a detailed report. The row itself is the last."""
    began: dict[int, float] = {}
    for state, at, number in row.events:
        if state == "RUNNING":
            began[number] = at
        elif state in _ENDINGS and number in began and number != row.number:
            yield Try(row.name, began[number], at, _ENDINGS[state], number=number)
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
