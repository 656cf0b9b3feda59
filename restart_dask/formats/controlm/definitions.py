"""Control-M exports, in either format and with their calendars, as a batch."""

from collections import ChainMap, Counter
from collections.abc import Callable, Container, Sequence
from pathlib import Path

from restart_dask.formats.controlm import api_json, xml_export
from restart_dask.formats.controlm.events import link
from restart_dask.formats.controlm.execution import settle_command
from restart_dask.formats.controlm.items import Export, Item
from restart_dask.formats.controlm.when import Schedules
from restart_dask.formats.estate.days import NO_DAY
from restart_dask.formats.estate.entry import Estate
from restart_dask.formats.estate.lowering import lower
from restart_dask.formats.estate.pools import add_lock
from restart_dask.formats.files import reporting
from restart_dask.formats.readers import head_of
from restart_dask.formats.source import ReadContext, Source
from restart_dask.model.errors import InputError

_CONSTRUCTS = {"folder": "folders", "wait": "file watchers", "milestone": "dummy and SLA jobs"}


def read(paths: Sequence[str], context: ReadContext, past: Sequence[str] = ()) -> Source:
    return lower(_estate(paths), context)


def _estate(paths: Sequence[str]) -> Estate:
    estate = Estate(order_dates=True)
    export = _merged(paths, estate)
    if all(item.entry.is_container for item in export.items):
        raise InputError("this defines no job; give it with the export of the jobs", file=paths[-1])
    _name_uniquely(export.items)
    for item in export.items:
        settle_command(item)
        item.entry.cycle = None if item.stops_cycle else item.entry.cycle
    _schedule(export, estate, link(export.items, estate.log))
    _lock(export.items, estate)
    for item in export.items:
        entry = estate.entries[item.entry.name] = item.entry
        if item.folder:
            entry.parent, entry.zone = item.folder.entry.name, entry.zone or item.folder.entry.zone
        if entry.is_container and entry.pools:
            item.unsupported("the pools and locks of a folder are ignored")
        if entry.hold:
            remark = (
                "jobs wait for an operator's confirmation; `hold: false` in an overlay gives it"
            )
            estate.log.assumed(remark, entry.place, entry.name)
        estate.log.modelled(_CONSTRUCTS.get(entry.kind, "jobs"))
        for is_unsupported, text, place in item.doubts:
            note = estate.log.unsupported if is_unsupported else estate.log.approximated
            note(text, place, entry.name)
    return estate


def _merged(paths: Sequence[str], estate: Estate) -> Export:
    """A later file's folder replaces the earlier one, as deploying it would."""
    whole = Export()
    for path in paths:
        with reporting(Path(path)):
            export = (api_json if head_of(Path(path)).is_json else xml_export).read(path)
        folders = {(item.server, item.title) for item in export.items if not item.folder}
        kept = []
        for item in whole.items:
            if (item.server, item.lineage[0].title) not in folders:
                kept.append(item)
            elif not item.folder:
                remark = "folders that a later file replaces"
                estate.log.skipped(remark, item.entry.place, item.title)
        whole = Export(
            kept + export.items, whole.calendars | export.calendars, whole.rules | export.rules
        )
    return whole


def _name_uniquely(items: Sequence[Item]) -> None:
    """The shortest of name, path and server with path that tells an item from the others."""
    spellings: list[Callable[[Item], str]] = [
        lambda item: item.title,
        lambda item: item.path,
        lambda item: f"{item.server}/{item.path}" if has_servers else item.path,
    ]
    has_servers = len({item.server for item in items}) > 1
    taken: set[str] = set()
    for is_folder in (False, True):
        unnamed = [item for item in items if item.entry.is_container == is_folder]
        for spell in spellings:
            counts = Counter(map(spell, unnamed))
            for item in unnamed:
                name = spell(item)
                item.entry.name = name if counts[name] == 1 and name not in taken else ""
                taken.add(item.entry.name)
            unnamed = [item for item in unnamed if not item.entry.name]
        seen: Counter[str] = Counter()
        for item in unnamed:
            while item.entry.name in taken:
                seen[name := spellings[-1](item)] += 1
                item.entry.name = f"{name}#{seen[name]}"
            taken.add(item.entry.name)


def _schedule(export: Export, estate: Estate, forced: Container[Item]) -> None:
    schedules = Schedules(export.calendars)
    for item in export.items:
        entry = item.entry
        rules = ChainMap(*(each.rules for each in reversed(item.lineage)), export.rules)
        entry.days, problems = schedules.days(item.when, rules)
        for problem in problems:
            item.unsupported(problem)
        if any(word.isdigit() for word in item.when.weekdays):
            remark = "weekday 1 is Monday, though a site may count otherwise"
            estate.log.assumed(remark, entry.place, entry.name)
        if any(each in forced for each in item.lineage):
            continue
        if item.is_unscheduled:
            entry.days = NO_DAY
        elif item.is_manual:
            remark = "folders without automatic ordering are ordered on the days of their jobs"
            estate.log.assumed(remark, entry.place, entry.name)
            entry.unsupported.append(f"the folder '{item.title}' is ordered by hand")
        elif not item.is_dated and not entry.is_container:
            remark = "jobs without scheduling criteria run every day"
            estate.log.assumed(remark, entry.place, entry.name)
            entry.unsupported += ["it has no scheduling criteria"] * item.lacks_days


def _lock(items: Sequence[Item], estate: Estate) -> None:
    holders: dict[str, list[Item]] = {}
    for item in items:
        for name in item.locks:
            holders.setdefault(name, []).append(item)
    for name, own in holders.items():
        if exclusive := [item.entry for item in own if item.locks[name]]:
            add_lock(estate, name, exclusive, [item.entry for item in own if not item.locks[name]])
