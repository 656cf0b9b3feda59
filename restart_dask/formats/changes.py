"""The overlay that turns one export into another, for a changed export given as a scenario."""

from collections.abc import Mapping
from typing import TypeVar

from restart_dask.model.overlay import Overlay
from restart_dask.model.part import Part

_P = TypeVar("_P", bound=Part)


def changes(before: Overlay, after: Overlay) -> Overlay:
    """Only the keys that differ are set, so what other files add to a job survives."""
    renamed = {name: f"{name} (changed)" for name in after.calendars}
    for name, calendar in after.calendars.items():
        same = (old for old, known in before.calendars.items() if known == calendar)
        renamed[name] = next(same, renamed[name])
    jobs = {
        name: job.model_copy(update={"days": renamed[job.days]})
        if job and isinstance(job.days, str) and job.days in renamed
        else job
        for name, job in after.jobs.items()
    }
    return Overlay(
        calendars={renamed[name]: calendar for name, calendar in after.calendars.items()},
        hosts=_differences(before.hosts, after.hosts),
        processes=_differences(before.processes, after.processes),
        jobs=_differences(before.jobs, jobs),
    )


def _differences(
    before: Mapping[str, _P | None], after: Mapping[str, _P | None]
) -> dict[str, _P | None]:
    changed: dict[str, _P | None] = {name: None for name in before if name not in after}
    for name, new in after.items():
        old = before.get(name)
        if old is None or new is None:
            changed[name] = new
        elif keys := {key: value for key, value in new if value != getattr(old, key)}:
            changed[name] = type(new).model_validate(keys)
    return changed
