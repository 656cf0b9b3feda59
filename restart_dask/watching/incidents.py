"""Turning what is wrong at each look into one alert for each incident, and one for its end."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from restart_dask.watching.alert import Alert, AlertEvent

SOURCE = "source"
"""The key of the incident in which the source cannot be read. Others begin with their date."""


class Trouble(NamedTuple):
    """Something that is wrong now. Its alert is costly, and is made only if it is raised."""

    event: AlertEvent
    alert: Callable[[], Alert]
    probability: float | None = None
    is_standing: bool = False
    """Whether it is the risk of any night, and no event of this one is the cause."""


class Recovery(NamedTuple):
    """Something that is clearly well now. In between, an incident neither opens nor closes."""

    cause: str
    probability: float | None = None


class Incident(NamedTuple):
    alert: Alert
    is_standing: bool


Findings = Mapping[str, Trouble | Recovery]


def update(incidents: dict[str, Incident], findings: Findings, time: str) -> Iterator[Alert]:
    """Open and close `incidents` by the findings, and yield the alerts that this calls for."""
    for key, found in findings.items():
        known = incidents.get(key)
        if isinstance(found, Recovery):
            if known:
                yield _recovered(incidents.pop(key).alert, found, time)
        elif known is None or _is_news(found, known):
            incidents[key] = Incident(found.alert(), found.is_standing)
            yield incidents[key].alert
        elif found.event != known.alert.event:
            # A blocked job was rerun. Should that fail too, it is news again.
            incidents[key] = known._replace(alert=replace(known.alert, event=found.event))


def _is_news(found: Trouble, known: Incident) -> bool:
    """A standing risk, told at the opening, must not hide what goes wrong later that night."""
    if found.event == "blocked":
        return known.alert.event != "blocked"
    has_halved = 2 * (found.probability or 0) < (known.alert.probability or 0)
    return known.is_standing and not found.is_standing and has_halved


def _recovered(alert: Alert, recovery: Recovery, time: str) -> Alert:
    subject = alert.title.partition(": ")[2]
    return replace(
        alert,
        event="recovered",
        title=f"Recovered: {subject}",
        cause=recovery.cause,
        advice="No action is needed.",
        time=time,
        probability=recovery.probability,
        act_by=None,
    )
