"""Where alerts go. A channel raises an error if it did not deliver, and never shows its URL."""

import hashlib
import json
import logging
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from restart_dask.formats.locations import NOTIFY_VARIABLE
from restart_dask.model.errors import InputError
from restart_dask.model.options import Parsed, option_group, texts
from restart_dask.model.units import parse_fraction
from restart_dask.watching.alert import Alert

PATIENCE = 30.0
"""Seconds for a webhook or a command to take an alert. Later looks wait meanwhile."""
STDERR = 2

Channel = Callable[[Alert], None]


class CommandError(OSError):
    """A command of the user's failed or took too long."""


@option_group
class AlertOptions:
    """Alerts.

    Parameters
    ----------
    notify
        Send alerts to this webhook, or to any URL of Apprise, such as slack://, mailto:// or
        pagerduty://. Repeatable. By default those in $RESTART_DASK_NOTIFY.
    on_alert
        Run this shell command for each alert, which it gets as JSON on standard input.
    confidence
        The chance below which an SLA is at risk.
    """

    notify: Parsed[str | Sequence[str], tuple[str, ...]] = Parsed(texts, ())
    on_alert: str | None = None
    confidence: Parsed[float | str, float] = Parsed(parse_fraction, 0.95)

    def channels(self) -> dict[str, Channel]:
        """By a name that may be shown and stored."""
        urls = self.notify or os.environ.get(NOTIFY_VARIABLE, "").split()
        found = {_name_of(url): _channel_for(url, place) for place, url in enumerate(urls, 1)}
        if self.on_alert:
            found["--on-alert"] = partial(_to_command, self.on_alert)
        return found


def run_in_shell(command: str, timeout: float, given: str = "") -> None:
    """Run a command of the user's. What it prints goes to stderr, apart from the alerts."""
    environment = {name: it for name, it in os.environ.items() if name != NOTIFY_VARIABLE}
    with subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.PIPE,
        stdout=STDERR,
        env=environment,
        start_new_session=True,
    ) as process:
        try:
            process.communicate(given.encode(), timeout)
        except subprocess.TimeoutExpired:
            raise CommandError(f"it did not end in {timeout:g} seconds") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise CommandError(f"it exited with status {process.returncode}")


def _name_of(url: str) -> str:
    scheme = url.partition("://")[0]
    return f"{scheme}:// {hashlib.sha256(url.encode()).hexdigest()[:6]}"


def _channel_for(url: str, place: int) -> Channel:
    import apprise

    # Its messages quote URLs, and so their tokens.
    logging.getLogger("apprise").disabled = True
    if service := apprise.Apprise.instantiate(url):
        return partial(_to_service, apprise.Apprise(service))
    if url.casefold().startswith(("http://", "https://")):
        return partial(_to_webhook, url)
    raise InputError(f"--notify: URL number {place} is neither a webhook's nor one of Apprise's")


def _to_service(service: Any, alert: Alert) -> None:
    kind = {"recovered": "success", "overdue": "warning"}.get(alert.event, "failure")
    body = f"{alert.cause} {alert.advice}"
    if not service.notify(body, alert.title, notify_type=kind, body_format="text"):
        raise OSError("the service did not take it")


def _to_webhook(url: str, alert: Alert) -> None:
    import requests

    try:
        reply = requests.post(
            url,
            json=alert.to_json() | {"text": alert.text},
            timeout=PATIENCE,
            allow_redirects=False,
        )
    except requests.RequestException as error:
        raise OSError(f"it was not reached ({type(error).__name__})") from None
    if reply.status_code >= 300:
        raise OSError(f"it answered with status {reply.status_code}")


def _to_command(command: str, alert: Alert) -> None:
    run_in_shell(command, PATIENCE, json.dumps(alert.to_json()) + "\n")
