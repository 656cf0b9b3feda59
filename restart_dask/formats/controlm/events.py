"""Dependencies, found by matching the events that jobs wait for with those that others add."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from restart_dask.formats.controlm.items import DatedEvent, Item, Outcome
from restart_dask.formats.controlm.when import When
from restart_dask.formats.estate.conditions import (
    Completed,
    Condition,
    Constant,
    Failed,
    Operator,
    either,
    every,
    left_to_right,
)
from restart_dask.formats.estate.times import DAY
from restart_dask.formats.import_log import ImportLog
from restart_dask.model.errors import InputError


class _Producer(NamedTuple):
    item: Item
    date: int | str
    outcome: Outcome


def link(items: Sequence[Item], log: ImportLog) -> Container[Item]:
    """Set the condition of each item's entry, and return those that run when they are forced."""
    producers: dict[str, list[_Producer]] = {}
    for item in items:
        for event, outcome in item.adds:
            producers.setdefault(event.name, []).append(_Producer(item, event.date, outcome))
    forced = _forced(items)
    for item in items:
        log.modelled("waits for events", sum(isinstance(each, DatedEvent) for each in item.waits))
        flows = (_end_of(before, item) for before in item.follows)
        ordered = either(forced[item]) if item in forced else Constant.MET
        used_up = (each.name in item.deletes for each in item.waits if isinstance(each, DatedEvent))
        item.entry.consumes = bool(item.entry.cycle and (item.follows or any(used_up)))
        item.entry.condition = every([_waits(item, producers), *flows, ordered])
    return forced


def _waits(item: Item, producers: dict[str, list[_Producer]]) -> Condition:
    if not item.waits:
        return Constant.MET
    if _is_mixed(item.waits):
        item.approximated("AND and OR without brackets are read from left to right")
    tokens: list[Operator | Condition] = [
        _wait(item, token, producers.get(token.name, []))
        if isinstance(token, DatedEvent)
        else token
        for token in item.waits
    ]
    try:
        return left_to_right(tokens, every, either)
    except InputError as error:
        cause = f"the conditions of '{item.title}': {error.cause}"
        raise InputError(cause, file=item.entry.place.file, line=item.entry.place.line) from None


def _is_mixed(waits: list[DatedEvent | Operator]) -> bool:
    """Whether AND and OR stand side by side, with no bracket to say which binds first."""
    levels: list[set[str]] = [set()]
    for token in waits:
        if token == "(":
            levels.append(set())
        elif token == ")":
            levels = levels[:-1] or levels
        elif isinstance(token, str):
            levels[-1].add(token)
            if len(levels[-1]) > 1:
                return True
    return False


def _wait(item: Item, event: DatedEvent, producers: list[_Producer]) -> Condition:
    """Whichever producer comes first adds the event."""
    dated = [each for each in producers if _nights_ago(event, each) is not None]
    local = [each for each in dated if each.item.server == item.server] or [
        each for each in dated if not (each.item.server and item.server)
    ]
    if not local:
        who = "only another server" if dated else "no job of the export"
        what = f"{who} adds the condition '{event.name}', so it holds no job back"
        item.unsupported(what, event.place)
        return Constant.OUTSIDE
    if "%%" in event.name:
        item.approximated(f"the variable in '{event.name}' is matched as text", event.place)
    return either(_added_by(producer, item, event) for producer in local)


def _nights_ago(event: DatedEvent, producer: _Producer) -> int | None:
    """Which run of the producer adds the event with the date that is awaited, if any does."""
    if isinstance(event.date, int) and isinstance(producer.date, int):
        nights = producer.date - event.date
        return nights if nights >= 0 else None
    return 0 if event.date in ("any", producer.date) else None


def _added_by(producer: _Producer, item: Item, event: DatedEvent) -> Condition:
    name = producer.item.entry.name
    if producer.outcome == "failure":
        return Failed(name)
    if producer.outcome == "output":
        what = f"'{event.name}' depends on a job's output, and is taken to be added"
        item.unsupported(what, event.place)
    if _nights_ago(event, producer):
        how = f"'{event.name}' of an earlier order date is taken to be there"
        item.approximated(how, event.place)
        item.entry.unsupported.append(f"the condition '{event.name}' of an earlier order date")
        return Constant.MET
    if isinstance(event.date, str):
        how = f"'{event.name}' has no order date; it is taken to be added tonight, not earlier"
        item.approximated(how, event.place)
        return Completed(name, "passes", DAY)
    return _end_of(producer.item, item)


def _end_of(before: Item, item: Item) -> Completed:
    """Only a folder that holds both can adjust the event of a job that is not scheduled."""
    adjusted = any(folder.adjusts and folder in before.folders for folder in item.folders)
    if adjusted and before.when not in (item.when, When()):
        item.approximated("an adjusted condition keeps the order: it waits for the jobs before")
    return Completed(before.entry.name, "passes" if adjusted else "blocks")


def _forced(items: Sequence[Item]) -> dict[Item, list[Condition]]:
    """What orders each item that is not ordered by the calendar."""
    forcing = [(item, force) for item in items for force in item.forces]
    if not forcing:
        return {}
    targets = {(each.lineage[0].title, each.title if each.folder else ""): each for each in items}
    forced: dict[Item, list[Condition]] = {}
    for item, force in forcing:
        target = targets.get((force.folder, force.job))
        name = "/".join(filter(None, (force.folder, force.job)))
        if target is None or (target.is_dated and not target.is_on_demand):
            say = item.approximated if force.outcome == "failure" else item.unsupported
            say(f"the extra run of '{name}' that it forces is left out", force.place)
            continue
        item.approximated(f"'{name}' runs only when it is forced", force.place)
        if force.outcome == "output":
            target.unsupported("a job's output decides whether it is forced; it is taken to be")
        ended = Failed if force.outcome == "failure" else Completed
        forced.setdefault(target, []).append(ended(item.entry.name))
    return forced
