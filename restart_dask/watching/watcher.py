"""The loop of `watch`: read the source, assess each open night, and raise what is new."""

import datetime as dt
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError
from restart_dask.model.history import Status
from restart_dask.model.instances import Instances
from restart_dask.schedule.slas import slas_of
from restart_dask.views.words import roughly
from restart_dask.watching.alert import Alert, stale_alert
from restart_dask.watching.assessment import NightWatch
from restart_dask.watching.channels import CommandError, run_in_shell
from restart_dask.watching.diagnosis import Diagnosis
from restart_dask.watching.incidents import SOURCE, Recovery, Trouble
from restart_dask.watching.outbox import Outbox

LEAST_PATIENCE = 120.0
"""Seconds for a refresh or a reading, however often we look: a large export takes a minute."""
_DAY = dt.timedelta(1)


class Snapshot(NamedTuple):
    """The source as it was just read."""

    day: BatchDay
    """Its date and `as_of` are those that the options give."""
    renewed: float | None = None
    """When its files of past runs were last written, where it is files that must be renewed."""
    fault: str | None = None
    """Why it will not be renewed."""
    as_operated: Callable[[BatchDay], BatchDay] = lambda day: day


class Watcher:
    """`read` is told the dates whose tries it must have anew, once these are known."""

    def __init__(
        self,
        read: Callable[[list[dt.date]], Snapshot],
        outbox: Outbox,
        *,
        confidence: float,
        every: float,
        stale_after: float,
        refresh: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.outbox = outbox
        self.nights: list[Diagnosis] = []
        self.looked_at: float | None = None
        """When the nights were last assessed."""
        self._read, self._refresh, self._clock = read, refresh, clock
        self._new_night = partial(NightWatch, confidence=confidence, margin=every)
        self._stale_after, self._patience = stale_after, max(stale_after, LEAST_PATIENCE)
        self._reading: Future[Snapshot] | None = None
        self._watches: dict[dt.date, NightWatch] = {}
        self._dates: list[dt.date] = []
        self._begun: set[dt.date] = set()
        """The nights that had tries at the last look."""
        self._began = clock()
        self._ahead = 0.0
        """Seconds by which ``--as-of`` has set our clock."""
        self._was_stale = True
        self._lists_running: bool | None = None
        """Whether the source shows a try before it has ended, once that is known."""

    def look(self) -> list[Alert]:
        """One round. Whatever goes wrong in it becomes an alert."""
        findings: dict[str, Trouble | Recovery] = {}
        fault = self._refreshed()
        try:
            dates, snapshot = self._dates, self._snapshot()
            nights = self._open_nights(snapshot.day)
            if dates and dates != self._dates:
                # A new night is fitted to the whole history, which is now read anew.
                nights = self._open_nights(self._snapshot().day)
            self._check_not_emptied(nights, is_suspect=fault is not None)
            for day in nights:
                day = snapshot.as_operated(self._as_written(day, snapshot.renewed))
                self._learn_what_is_listed(day, is_table=snapshot.renewed is not None)
                findings |= self._assess(day)
            self.looked_at = self._clock()
            fault = fault or snapshot.fault or self._not_renewed(snapshot.renewed)
        except Exception as error:
            why = error if isinstance(error, InputError | TimeoutError) else repr(error)
            fault = fault or f"The source cannot be read or forecast: {why}."
        if fault:
            # On old data every job looks overdue.
            findings = {key: it for key, it in findings.items() if it[0] != "overdue"}
        now = dt.datetime.fromtimestamp(self._clock() + self._ahead).astimezone()
        # A file may be caught half written, so one fault after a good look is not yet an incident.
        if fault is None:
            findings[SOURCE] = Recovery("It is up to date again.")
        elif self._was_stale:
            findings[SOURCE] = Trouble("stale", partial(stale_alert, fault, now))
        self._was_stale = fault is not None
        try:
            return self.outbox.report(findings, now)
        except Exception as error:
            alert = partial(stale_alert, f"An alert cannot be made: {error!r}.", now)
            return self.outbox.report({SOURCE: Trouble("stale", alert)}, now)

    def _refreshed(self) -> str | None:
        try:
            if self._refresh:
                run_in_shell(self._refresh, self._patience)
        except CommandError as error:
            return f"The command of --refresh failed: {error}."
        return None

    def _snapshot(self) -> Snapshot:
        """Read aside, since a database or a network disk may never answer."""
        if self._reading is None or self._reading.done():
            self._reading = Future()
            threading.Thread(target=self._read_into, args=[self._reading], daemon=True).start()
        try:
            return self._reading.result(self._patience)
        except TimeoutError:
            raise TimeoutError(f"it has not answered in {roughly(self._patience)}") from None

    def _read_into(self, reading: "Future[Snapshot]") -> None:
        try:
            reading.set_result(self._read(self._dates))
        except BaseException as error:
            reading.set_exception(error)

    def _open_nights(self, given: BatchDay) -> list[BatchDay]:
        """Tonight, and before it the last night if that is still open."""
        is_first = not self._dates
        if is_first and given.as_of is not None:
            self._ahead = given.clock.opening + given.as_of - self._clock()
        now = dt.datetime.fromtimestamp(self._clock() + self._ahead, dt.UTC)
        date = given.date if is_first else max(given.batch.clock.day_at(now).date, self._dates[-1])
        before, tonight = (replace(given, date=it) for it in (date - _DAY, date))
        nights = [before, tonight] if self._is_open(before) else [tonight]
        self._dates = [day.date for day in nights]
        self._watches = {date: it for date, it in self._watches.items() if date in self._dates}
        self.nights = [it for it in self.nights if it.day.date in self._dates]
        self.outbox.forget_before(self._dates[0])
        return [replace(day, as_of=day.clock.seconds_at(now)) for day in nights]

    def _is_open(self, day: BatchDay) -> bool:
        """Until its last deadline has been seen to pass, or while it is the only one at work."""
        since, tries = (self.looked_at or self._clock()) + self._ahead, day.tonight
        is_latest = len(day.history) > 0 and day.history.date.max() <= np.datetime64(day.date)
        lately = self._clock() + self._ahead - self._stale_after
        if is_latest and (np.isnan(tries.runtime) | (tries.end >= lately)).any():
            return True
        slas = slas_of(day, Instances.of(day))
        last = max((it.limit for it in slas if it.kind.endswith("_by")), default=0)
        was_due = is_latest or day.date in self._dates or len(tries) > 0
        return bool(was_due and day.clock.opening + last >= since)

    def _check_not_emptied(self, nights: list[BatchDay], *, is_suspect: bool) -> None:
        """An export that is caught half written, or has failed, looks like a night not begun."""
        begun = {day.date for day in nights if len(day.tonight)}
        if not begun and (is_suspect or self._begun.intersection(self._dates)):
            raise InputError("tonight's runs are gone from it")
        self._begun = begun

    def _as_written(self, day: BatchDay, renewed: float | None) -> BatchDay:
        """As of when its files were last renewed. Since then every job would seem to have hung."""
        is_fresh = renewed and not self._ahead and 0 < self._clock() - renewed <= self._stale_after
        return replace(day, as_of=renewed - day.clock.opening) if renewed and is_fresh else day

    def _learn_what_is_listed(self, day: BatchDay, *, is_table: bool) -> None:
        """A table lists finished runs only if a try appears that was running at the last look."""
        tries, opening = day.tonight, day.clock.opening
        # A try that ends after `as_of` is running, where a past night is watched again.
        is_running = (tries.status == Status.RUNNING) | (tries.end > opening + (day.as_of or 0))
        if not is_table or is_running.any():
            self._lists_running = True
        for last in self.nights if self._lists_running is None else ():
            then = opening + last.problem.now
            if (
                last.day.date == day.date
                and ((tries.start < then - last.margin) & (tries.end > then)).any()
            ):
                self._lists_running = False

    def _assess(self, day: BatchDay) -> dict[str, Trouble | Recovery]:
        if day.date not in self._watches:
            # A night that is still open would pass for one that never ended.
            ended = day.history.before(self._dates[0])
            self._watches[day.date] = self._new_night(replace(day, history=ended))
        night, findings = self._watches[day.date].look(day, lists_running=self._lists_running)
        self.nights = [*(it for it in self.nights if it.day.date != day.date), night]
        return findings

    def _not_renewed(self, renewed: float | None) -> str | None:
        """Files need no renewing before the first job is due, or after the last has ended."""
        if renewed is None:
            return None
        for night in self.nights:
            if night.awaited.any():
                first = night.day.clock.opening + night.first_due
                first = max(first - self._ahead, self._began if self._ahead else 0)
                if self._clock() - max(renewed, first) > self._stale_after:
                    age = roughly(self._clock() - renewed)
                    return f"The files of tonight's runs were last written {age} ago."
        return None
