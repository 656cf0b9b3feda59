"""The alerts of `run`, which is its own source."""

import datetime as dt
import logging
import threading
import time
from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from restart_dask.model.errors import InputError
from restart_dask.runner.limits import written_slas
from restart_dask.runner.progress import Began, Ended, Event, Notice, Observer
from restart_dask.runner.tonight import so_far
from restart_dask.views.dashboard.publisher import CPU_SHARE
from restart_dask.views.dashboard.state import RunState
from restart_dask.watching.alert import Alert, stale_alert
from restart_dask.watching.channels import Channel
from restart_dask.watching.incidents import SOURCE, Recovery, Trouble
from restart_dask.watching.outbox import Outbox

if TYPE_CHECKING:
    from restart_dask.watching.assessment import NightWatch

EVERY = 2.0
"""Seconds between looks, where they are cheap. A shorter run never loads the simulator."""
MARGIN = 60.0
"""Seconds by which a job must be late to be overdue."""

logger = logging.getLogger(__name__)


class RunAlerts:
    """An observer of a run. It passes each event on, and adds a `Notice` for each alert.

    The run's thread, which renews the leases, only queues the events.
    """

    _state: RunState
    _began: float

    def __init__(self, observer: Observer, channels: Mapping[str, Channel], confidence: float):
        self._observer, self._confidence, self._is_asked_for = observer, confidence, bool(channels)
        self._outbox = Outbox({"observer": lambda alert: observer(Notice(alert.text)), **channels})
        self._events: deque[Event] = deque()
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None
        self._watch: NightWatch | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Began):
            self._observer(event)
            if written_slas(event.day.scheduled) or self._is_asked_for:
                self._state, self._began = RunState(event), time.time()
                self._thread = threading.Thread(target=self._follow, name="alerts")
                self._thread.start()
            return
        if self._thread:
            self._events.append(event)
            if isinstance(event, Ended):
                self._ended.set()
                self._thread.join()
        self._observer(event)

    def _follow(self) -> None:
        pause = EVERY
        while not self._ended.wait(pause) and threading.main_thread().is_alive():
            began = time.thread_time()
            self._look()
            pause = min(max(EVERY, (time.thread_time() - began) / CPU_SHARE), MARGIN)
        if self._is_asked_for:
            self._look()
            if not self._outbox.flush():
                logger.warning("the run has ended, and an alert was not delivered")

    def _look(self) -> None:
        while self._events:
            self._state.record(self._events.popleft())
        now = dt.datetime.now(self._state.began.day.batch.clock.zone)
        try:
            self._outbox.report(self._findings(now), now)
        except Exception:
            logger.exception("the run goes on, but this look for alerts failed")

    def _findings(self, now: dt.datetime) -> dict[str, Trouble | Recovery]:
        from restart_dask.watching.assessment import NightWatch

        state = self._state
        day = so_far(state.began, state.jobs(), now.timestamp())
        since = self._began - day.clock.opening
        try:
            self._watch = self._watch or NightWatch(day, self._confidence, MARGIN, since)
            findings, stuck = self._watch.look(day)[1], {"unknown"}
        except InputError:
            # Run times are unknown, as on a first night. A failure is still worth an alert.
            findings, stuck = {}, {"unknown", "failed"}
        for job, status in state.statuses.items():
            if status in stuck:
                findings[f"outcome {job}"] = Trouble("blocked", partial(self._stuck, job, now))
            elif status in ("running", "success"):
                findings[f"outcome {job}"] = Recovery("It was tried again.")
        if state.stopped:
            cause = f"The run has stopped: {state.stopped}. No job starts until `run --resume`."
            findings[SOURCE] = Trouble("stale", partial(stale_alert, cause, now))
        return findings

    def _stuck(self, job: str, now: dt.datetime) -> Alert:
        state = self._state
        return Alert(
            event="blocked",
            title=f"Blocked: {job}",
            cause=f"{job} ended as {state.statuses[job]}: {state.reasons[job]}.",
            advice="See its log with `status`, and then use `job rerun` or `job skip`.",
            time=now.isoformat(timespec="seconds"),
            date=state.began.day.date.isoformat(),
            job=job,
            jobs=(job,),
        )
