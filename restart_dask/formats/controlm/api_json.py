"""The JSON of the Automation API. An object is what its `Type` says, whatever its key."""

import datetime as dt
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from restart_dask.formats.controlm import json_nodes, keys
from restart_dask.formats.controlm.items import (
    DatedEvent,
    Export,
    Force,
    Item,
    Outcome,
    exit_codes,
    interval,
    number,
    outcome_of,
    shift_of,
)
from restart_dask.formats.controlm.json_nodes import JsonNode
from restart_dask.formats.controlm.when import When
from restart_dask.formats.estate.conditions import Operator
from restart_dask.formats.estate.days import MONTHS
from restart_dask.formats.estate.entry import Entry, Kind
from restart_dask.formats.files import read_text
from restart_dask.model.calendars import Calendar
from restart_dask.model.errors import InputError, did_you_mean

_FOLDERS = ("Folder", "SimpleFolder", "SubFolder")
_OPERATORS: dict[str, Operator] = {"AND": "and", "OR": "or", "(": "(", ")": ")"}
_OS_TYPES = (*_FOLDERS, "Job", "Job:Command", "Job:Script", "Job:EmbeddedScript", "Job:Dummy")
_ACTIONS = {"SetToOK": "ok", "SetToNotOK": "notok", "StopCyclicRun": "stop", "Rerun": "rerun"}
_POLICIES = {
    "": "",
    "DoNotOrder": "",
    "OrderAnyway": "anyway",
    "OrderOnNextConfirmedDay": "next",
    "OrderOnPreviousConfirmedDay": "previous",
}
_LIMITS = {"GreaterThan": ">", "LessThan": "<"}


def read(path: str) -> Export:
    reader = _Reader()
    reader.add_contents(json_nodes.parse(read_text(Path(path)), path), None, [])
    reader.follow_flows()
    return reader.export


class _Reader:
    def __init__(self) -> None:
        self.export = Export()
        self._flows: list[tuple[JsonNode, Item | None]] = []

    def add_contents(self, node: JsonNode, owner: Item | None, defaults: list[JsonNode]) -> None:
        defaults = [*defaults, node.node("Defaults")] if node.get("Defaults") else defaults
        for name, child in node.typed():
            try:
                if child.type in _FOLDERS or child.type.startswith("Job"):
                    self._add_item(name, child, owner, defaults)
                elif child.type == "Flow":
                    self._flows.append((child, owner))
                elif child.type.startswith("Calendar"):
                    self._add_calendar(name, child)
                elif owner:
                    _add_part(owner, name, child)
                elif not child.type.startswith(keys.JSON_TYPES_WITHOUT_EFFECT):
                    raise InputError(f"'{name}' has the Type '{child.type}': no folder or calendar")
            except InputError as error:
                error.line = error.line or child.place.line
                raise

    def _add_item(
        self, name: str, written: JsonNode, folder: Item | None, defaults: list[JsonNode]
    ) -> None:
        if folder and not folder.entry.is_container:
            raise InputError(f"'{name}' is inside the job '{folder.title}'")
        node = _with_defaults(written, defaults)
        server = folder.server if folder else node.text("ControlmServer")
        item = Item(Entry(name, node.place, _kind(node)), server, folder)
        self.export.items.append(item)
        _check_keys(item, node)
        _set_properties(item, node)
        _set_execution(item, node)
        _set_reruns(item, node)
        self.add_contents(node, item, defaults)

    def _add_calendar(self, name: str, node: JsonNode) -> None:
        when = node.node("When")
        if node.type.startswith("Calendar:RuleBased"):
            self.export.rules[name] = _rule(when)
        elif node.type == "Calendar:Regular":
            years = [year for year in when.items("Years") if isinstance(year, JsonNode)]
            if dates := tuple(date for year in years for date in _dates(year)):
                self.export.calendars[name] = Calendar(dates=dates)

    def follow_flows(self) -> None:
        by_path = {item.path: item for item in self.export.items} if self._flows else {}
        for flow, owner in self._flows:
            scopes = [f"{item.path}/" for item in reversed(owner.lineage)] if owner else []
            chain = []
            for name in flow.texts("Sequence"):
                paths = [scope + name.replace(":", "/") for scope in (*scopes, "")]
                found = next((by_path[path] for path in paths if path in by_path), None)
                if found is None:
                    hint = did_you_mean(name, (item.title for item in self.export.items))
                    raise InputError(
                        f"a Flow names the unknown '{name}'{hint}", line=flow.place.line
                    )
                chain.append(found)
            for before, after in pairwise(chain):
                after.follows.append(before)


def _dates(year: JsonNode) -> Iterator[dt.date]:
    """Days are listed under their month, singly or as ``4-8``, or under `Dates` as MM/DD."""
    for key in dict(year.pairs).keys() - {"Year", "Dates"}:
        if key not in map(str.upper, MONTHS):
            raise InputError(f"'{key}' in a calendar's year is no month", line=year.place.line)
    yield from (_date(year, day) for day in year.texts("Dates"))
    for month, name in enumerate(MONTHS, 1):
        for days in re.findall(r"[^\s,]+", ",".join(year.texts(name.upper()))):
            first, last = (_date(year, f"{month}/{days.split('-')[at]}") for at in (0, -1))
            yield from (first + dt.timedelta(day) for day in range((last - first).days + 1))


def _date(year: JsonNode, day: str) -> dt.date:
    try:
        return dt.datetime.strptime(f"{year.text('Year')}/{day}", "%Y/%m/%d").date()
    except ValueError:
        raise InputError(f"'{day}' of '{year.text('Year')}' is not a date as MM/DD") from None


def _with_defaults(node: JsonNode, defaults: list[JsonNode]) -> JsonNode:
    """Plain defaults apply to everything; those under `Job` or a type, to objects of that type.

    A plain `When` is for jobs. On their folder it would hold back those that override it.
    """
    shared = () if node.type in _FOLDERS else ("When",)
    parts = node.type.split(":")
    types = [":".join(parts[: length + 1]) for length in range(len(parts))]
    pairs = []
    for each in defaults:
        pairs += [
            pair for pair in each.pairs if not isinstance(pair[1], JsonNode) or pair[0] in shared
        ]
        pairs += [pair for name in types for pair in each.node(name).pairs]
    return JsonNode(pairs + node.pairs, node.place) if pairs else node


def _kind(node: JsonNode) -> Kind:
    if node.type in _FOLDERS:
        return "folder"
    if node.type in ("Job:Dummy", "Job:SLAManagement") or node.is_on("RunAsDummy"):
        return "milestone"
    return "wait" if node.type.startswith("Job:FileWatcher") else "work"


def _check_keys(item: Item, node: JsonNode) -> None:
    """Objects that have a `Type` are checked by it. A setting that is off has no effect."""
    typed = {id(child) for _, child in node.typed()}
    written = [
        key
        for key, value in node.pairs
        if (node.is_on(key) or not node.text(key))
        and not all(id(it) in typed for it in node.items(key))
    ]
    is_plug_in = node.type not in _OS_TYPES
    own = (key for key in written if not is_plug_in or key in keys.JSON_OF_ALL_JOBS)
    item.check_keys(own, keys.JSON, node.place)
    for key, known in keys.JSON_WITHIN.items():
        part = node.node(key)
        item.check_keys((name for name, value in part.pairs if value != "0"), known, part.place)


def _set_execution(item: Item, node: JsonNode) -> None:
    entry = item.entry
    if node.type == "Job:Script":
        script = shlex.quote(f"{node.text('FilePath').rstrip('/')}/{node.text('FileName')}")
        entry.command = " ".join([script, *node.texts("Arguments")])
    elif node.type in ("Job", "Job:Command"):
        entry.command = node.text("Command") or None
    entry.machine, entry.user = node.text("Host") or None, node.text("RunAs") or None
    entry.hold, entry.bypassed = node.is_on("Confirm"), node.is_on("RunAsDummy")
    entry.unsupported += (
        f"{key}: {node.text(key):.80}" for key in keys.JSON_NOT_RUNNABLE if node.text(key)
    )
    if entry.kind == "wait":
        entry.timeout = interval(node.text("TimeLimit")) or None
    for each in node.items("Variables"):
        item.variables |= (
            {key: each.text(key) for key, _ in each.pairs} if isinstance(each, JsonNode) else {}
        )


def _set_reruns(item: Item, node: JsonNode) -> None:
    cycle, sequence, limit = map(node.node, ("Rerun", "RerunIntervals", "RerunLimit"))
    item.set_run_times(node.node("RerunSpecificTimes").texts("At"))
    if written := cycle if cycle.pairs else sequence if sequence.pairs else None:
        intervals = [*map(interval, sequence.texts("Intervals"))]
        every = interval(cycle.text("Every"), cycle.text("Units"))
        reruns = number(written.text("Times"), "Times")
        item.set_cycle(intervals or [every], written.text("From"), reruns)
    delay = interval(limit.text("Every") or "1", limit.text("Units"))
    item.set_retries(number(limit.text("Times"), "RerunLimit"), delay, is_automatic=True)


def _set_properties(item: Item, node: JsonNode) -> None:
    entry, when = item.entry, node.node("When")
    item.when, item.adjusts = _when(when), node.is_on("AdjustEvents")
    rules = when.node("RuleBasedCalendars").typed()
    item.rules = {name: _rule(rule.node("When")) for name, rule in rules}
    item.is_manual = entry.is_container and node.text("OrderMethod") == "Manual"
    item.is_unscheduled = when.text("Schedule") == "Never" and not item.when.rules
    item.set_window(when.text("FromTime"), when.text("ToTime"), node.text("TimeZone"))
    item.set_priority(node.text("Priority"), is_critical=node.is_on("Critical"))
    if (due := node.node("MustEnd")).pairs:
        time = f"{due.text('Hours') or 0}:{due.text('Minutes'):0>2}"
        item.add_deadline("end_by", time, due.text("Days"), due.place)
    entry.priority = number(node.text("ServicePriority"), "ServicePriority")
    if (due := node.node("CompleteBy")).pairs:
        item.add_deadline("end_by", due.text("Time"), due.text("Days"), due.place)
    elif allowed := node.node("CompleteIn").text("Time"):
        item.add_time_allowed(allowed)


def _when(when: JsonNode) -> When:
    def words(key: str) -> tuple[str, ...]:
        return tuple(word.lower() for word in when.texts(key))

    rules, confirmation = when.node("RuleBasedCalendars"), when.node("ConfirmationCalendars")
    included = ("*" if name == "USE PARENT" else name for name in rules.texts("Included"))
    months, policy = words("Months"), confirmation.text("ExceptionPolicy")
    return When(
        month_days=words("MonthDays"),
        weekdays=words("WeekDays"),
        needs_both=when.text("DaysRelation").upper() != "OR",
        months=tuple(month for month in MONTHS if not months or {month, "all"} & {*months}),
        dates=words("SpecificDates"),
        month_calendar=when.text("MonthDaysCalendar"),
        week_calendar=when.text("WeekDaysCalendar"),
        confirmation=confirmation.text("Calendar"),
        policy=_POLICIES.get(policy, policy),
        shift=shift_of(confirmation.text("ShiftBy")),
        period=(when.text("StartDate"), when.text("EndDate")),
        is_active=when.text("ActivePeriod").lower() != "false",
        rules=(*included, *(f"!{name}" for name in rules.texts("Excluded"))),
        needs_rules_too=rules.text("Relationship").upper() == "AND",
    )


def _rule(when: JsonNode) -> When:
    return When(month_days=("none",)) if when.text("Schedule") == "Never" else _when(when)


def _event(node: JsonNode) -> DatedEvent:
    return DatedEvent.of(
        node.text("Event"), node.text("Date") or node.text("OrderDate"), node.place
    )


def _add_part(item: Item, name: str, part: JsonNode) -> None:
    if part.type in keys.JSON_OF_TYPE:
        item.check_keys(dict(part.pairs), keys.JSON_OF_TYPE[part.type], part.place)
    match part.type:
        case "WaitForEvents":
            _add_waits(item, part)
        case "AddEvents":
            events = (event for event in part.items("Events") if isinstance(event, JsonNode))
            item.adds += [(_event(event), "normal") for event in events]
        case "Resource:Pool" | "Resource:Semaphore":
            is_returned = {part.text("IfOk"), part.text("IfFail")} <= {"", "Release"}
            item.add_pool(name, part.text("Quantity"), is_returned=is_returned)
        case "DeleteEvents":
            events = (event for event in part.items("Events") if isinstance(event, JsonNode))
            item.deletes.update(event.text("Event") for event in events)
        case "Resource:Lock" | "Resource:Mutex":
            item.locks[name] = "Shared" not in (part.text("LockType"), part.text("MutexType"))
        case "Notify:DoesNotStart":
            item.add_deadline("start_by", part.text("By"), part.text("Days"), part.place)
        case "Notify:DoesNotEnd":
            item.add_deadline("end_by", part.text("By"), part.text("Days"), part.place)
        case "Notify:ExecutionTime":
            limit = _LIMITS.get(part.text("Criteria"), "") + part.text("Value")
            item.add_run_alarm(limit, part.place)
        case kind if kind.partition(":")[0] == "If":
            _add_actions(item, part)
        case kind if not kind.startswith(keys.JSON_TYPES_WITHOUT_EFFECT):
            item.unsupported(f"an object of the Type '{kind}' is ignored", part.place)


def _add_waits(item: Item, part: JsonNode) -> None:
    """Neighbours with no word between them are joined by AND."""
    for written in part.items("Events"):
        token = (
            _event(written)
            if isinstance(written, JsonNode)
            else _OPERATORS.get(str(written).upper())
        )
        if token is None:
            raise InputError(f"expected an event, AND, OR or a bracket, but found {written!r:.40}")
        if (
            item.waits
            and item.waits[-1] not in ("and", "or", "(")
            and token not in ("and", "or", ")")
        ):
            item.waits.append("and")
        item.waits.append(token)


def _add_actions(item: Item, rule: JsonNode) -> None:
    outcome: Outcome = "failure"
    codes = None
    if rule.type in ("If", "If:CompletionStatus"):
        test = rule.text("CompletionStatus")
        outcome, codes = outcome_of(test), exit_codes(test)
    elif rule.type in ("If:Output", "If:VariableValue", "If:NumberOfExecutions"):
        outcome = "output"
    for _, action in rule.typed():
        kind = action.type.removeprefix("Action:")
        if kind == "Event:Add":
            item.adds.append((_event(action), outcome))
        elif kind == "Run":
            force = Force(action.text("Folder"), action.text("Job"), outcome, action.place)
            item.forces.append(force)
        elif kind in _ACTIONS:
            item.add_action(_ACTIONS[kind], codes, action.place)
        elif not action.type.startswith(keys.JSON_TYPES_WITHOUT_EFFECT):
            item.unsupported(f"the action '{action.type}' is ignored", action.place)
