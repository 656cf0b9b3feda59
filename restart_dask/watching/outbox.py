"""Open incidents and undelivered alerts. Both are saved before anything is sent.

So an alert survives the loss of the process. One that was being sent just then is sent again.
"""

import datetime as dt
import json
import logging
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from restart_dask.formats.files import reporting, write_text
from restart_dask.model.errors import InputError
from restart_dask.watching.alert import Alert
from restart_dask.watching.channels import Channel
from restart_dask.watching.incidents import Findings, Incident, update

FILE_NAME = "alerts.json"
FORMAT_VERSION = 1
MOST_UNDELIVERED = 10_000
"""Beyond these, the oldest are given up, so that a dead channel cannot fill the memory."""
RETRY_PAUSES = (1.0, 2.0)
"""Seconds between the tries to deliver, where there is no later look."""

logger = logging.getLogger(__name__)


class Outbox:
    def __init__(self, channels: Mapping[str, Channel], state: Path | None = None) -> None:
        self.incidents: dict[str, Incident] = {}
        self.undelivered: deque[tuple[Alert, list[str]]] = deque(maxlen=MOST_UNDELIVERED)
        """Each alert, with the channels that have taken it."""
        self._channels, self._file = channels, state and state / FILE_NAME
        self._failing: set[str] = set()
        if state:
            with reporting(state):
                state.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._load(state / FILE_NAME)

    def report(self, findings: Findings, now: dt.datetime) -> list[Alert]:
        """Raise the alerts that the findings call for, and deliver them and any earlier ones.

        Each is sent as soon as it is made: in a large batch the rest may take minutes.
        """
        before, working = dict(self.incidents), dict(self._channels)
        alerts = []
        for alert in update(self.incidents, findings, now.isoformat(timespec="seconds")):
            self.undelivered.append((alert, []))
            alerts.append(alert)
            self._save()
            self._deliver(working)
        if self.incidents != before:
            self._save()
        self._deliver(working)
        return alerts

    def _deliver(self, working: dict[str, Channel]) -> None:
        """In order. A channel that fails is taken out of `working`."""
        for name, send in [*working.items()]:
            try:
                for alert, taken in self.undelivered:
                    if name not in taken:
                        send(alert)
                        taken.append(name)
                        self._save()
                self._failing.discard(name)
            except Exception as error:
                if name not in self._failing:
                    # Only our own errors are known to quote no URL.
                    cause = error if isinstance(error, OSError) else type(error).__name__
                    logger.warning("an alert to %s failed, and will be retried: %s", name, cause)
                self._failing.add(name)
                del working[name]
        while self.undelivered and self._channels.keys() <= set(self.undelivered[0][1]):
            self.undelivered.popleft()

    def flush(self) -> bool:
        """Try a little longer. Returns whether all is delivered."""
        for pause in RETRY_PAUSES:
            if self.undelivered:
                time.sleep(pause)
                self._deliver(dict(self._channels))
        return not self.undelivered

    def forget_before(self, date: dt.date) -> None:
        self.incidents = {
            key: incident
            for key, incident in self.incidents.items()
            if (incident.alert.date or "9") >= date.isoformat()
        }

    def _save(self) -> None:
        if self._file is None:
            return
        state = {
            "version": FORMAT_VERSION,
            "incidents": {
                key: [it.alert.to_json(), it.is_standing] for key, it in self.incidents.items()
            },
            "undelivered": [
                [alert.to_json(), taken]
                for alert, taken in self.undelivered
                if self._channels.keys() - taken
            ],
        }
        try:
            write_text(self._file, json.dumps(state))
        except InputError as error:
            logger.warning("alerts are not remembered: %s", error)

    def _load(self, file: Path) -> None:
        try:
            state = json.loads(file.read_bytes())
            incidents = {
                key: Incident(_alert(it), own) for key, (it, own) in state["incidents"].items()
            }
            self.undelivered += [(_alert(it), taken) for it, taken in state["undelivered"]]
            self.incidents = incidents
        except FileNotFoundError:
            pass
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            logger.warning("%s cannot be read, so open incidents are raised again", file)


def _alert(keys: dict[str, Any]) -> Alert:
    return replace(Alert(**keys), jobs=tuple(keys["jobs"]))
