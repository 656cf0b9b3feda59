"""Dependencies, found by matching the events that jobs wait for with those that others add."""

from collections.abc import Container, Sequence

from restart_dask.formats.controlm.jobs import ControlMJob, DatedEvent, Outcome
from restart_dask.formats.controlm.when import When
from restart_dask.formats.estate import conditions
from restart_dask.formats.estate.conditions import Completed, Condition, Failed, all_of, any_of
from restart_dask.formats.estate.times import DAY
from restart_dask.formats.import_log import ImportLog
from restart_dask.model.errors import InputError
from restart_dask.model.grouping import grouped

_Producer = tuple[ControlMJob, int | str, Outcome]
"""A job that adds an event, with the event's date and the outcome on which it does."""


def link(jobs: Sequence[ControlMJob], log: ImportLog) -> Container[ControlMJob]:
    """Give each job its condition, and return those that run when they are forced."""
    producers = grouped((it.name, (job, it.date, on)) for job in jobs for it, on in job.adds)
    forced = _forced(jobs)
    for job in jobs:
        events = [token.name for token in job.waits if not isinstance(token, str)]
        log.modelled("waits for events", len(events))
        job.cycle = None if job.stops_cycle else job.cycle
        job.consumes = bool(job.cycle and (job.follows or not job.deletes.isdisjoint(events)))
        job.condition = _waits(job, producers) if job.waits else conditions.MET
        if job.follows or job in forced:
            flows = (_end_of(before, job) for before in job.follows)
            ordered = any_of(forced[job]) if job in forced else conditions.MET
            job.condition = all_of([job.condition, *flows, ordered])
    return forced


def _waits(job: ControlMJob, producers: dict[str, list[_Producer]]) -> Condition:
    def note_mix() -> None:
        job.approximated("AND and OR without brackets are read from left to right")

    tokens: list[conditions.Operator | Condition] = [
        it if isinstance(it, str) else _wait(job, it, producers.get(it.name, []))
        for it in job.waits
    ]
    try:
        return conditions.left_to_right(tokens, all_of, any_of, note_mix)
    except InputError as error:
        raise job.place.error(f"the conditions of '{job.title}': {error.cause}") from None


def _wait(job: ControlMJob, event: DatedEvent, producers: list[_Producer]) -> Condition:
    """Whichever producer comes first adds the event."""
    dated = [each for each in producers if _nights_ago(event.date, each[1]) >= 0]
    local = [each for each in dated if each[0].server == job.server]
    if not (local := local or [each for each in dated if not (each[0].server and job.server)]):
        who = "only another server" if dated else "no job of the export"
        what = f"{who} adds the condition '{event.name}', so it holds no job back"
        job.unsupported(what, event.place)
        return conditions.OUTSIDE
    if "%%" in event.name:
        job.approximated(f"the variable in '{event.name}' is matched as text", event.place)
    ways = [_added_by(*producer, job, event) for producer in local]
    return any_of(ways) if len(ways) > 1 else ways[0]


def _nights_ago(awaited: int | str, added: int | str) -> int:
    """Which run of a producer adds an event with the awaited date; negative if none does."""
    if isinstance(awaited, int) and isinstance(added, int):
        return added - awaited
    return 0 if awaited in ("any", added) else -1


def _added_by(
    producer: ControlMJob, date: int | str, outcome: Outcome, job: ControlMJob, event: DatedEvent
) -> Condition:
    name, awaited, place = event
    if outcome == "failure":
        return Failed(producer.name)
    if outcome == "output":
        job.unsupported(f"'{name}' depends on a job's output, and is taken to be added", place)
    if _nights_ago(awaited, date):
        job.approximated(f"'{name}' of an earlier order date is taken to be there", place)
        job.unrunnable.append(f"the condition '{name}' of an earlier order date")
        return conditions.MET
    if isinstance(awaited, str):
        how = f"'{name}' has no order date; it is taken to be added tonight, not earlier"
        job.approximated(how, place)
        return Completed(producer.name, "passes", DAY)
    return _end_of(producer, job)


def _end_of(before: ControlMJob, job: ControlMJob) -> Completed:
    """Only a folder that holds both can adjust the event of a job that is not scheduled."""
    if job.adjusted_by is None or job.adjusted_by is not before.adjusted_by:
        return Completed(before.name)
    if before.when not in (job.when, When()):
        job.approximated("an adjusted condition keeps the order: it waits for the jobs before")
    return Completed(before.name, "passes")


def _forced(jobs: Sequence[ControlMJob]) -> dict[ControlMJob, list[Condition]]:
    """What orders each job that is not ordered by the calendar."""
    forcing = [(job, *force) for job in jobs for force in job.forces]
    targets = {(it.lineage[-1].title, it.title * bool(it.parent)): it for it in jobs if forcing}
    forced: dict[ControlMJob, list[Condition]] = {}
    for job, folder, title, outcome, place in forcing:
        target, name = targets.get((folder, title)), "/".join(filter(None, (folder, title)))
        on_demand = target and any(it.is_manual or it.is_unscheduled for it in target.lineage)
        if target is None or (target.is_dated and not on_demand):
            say = job.approximated if outcome == "failure" else job.unsupported
            say(f"the extra run of '{name}' that it forces is left out", place)
            continue
        job.approximated(f"'{name}' runs only when it is forced", place)
        if outcome == "output":
            target.unsupported("a job's output decides whether it is forced; it is taken to be")
        ended = Failed if outcome == "failure" else Completed
        forced.setdefault(target, []).append(ended(job.name))
    return forced
