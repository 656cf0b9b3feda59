"""The JSON of the Automation API. An object is what its `Type` says, whatever its key."""

import datetime as dt
import re
import shlex
from collections.abc import Iterator
from itertools import filterfalse, pairwise

from restart_dask.formats.controlm import jobs, json_nodes, keys
from restart_dask.formats.controlm.jobs import ControlMJob, DatedEvent, Export, interval, number
from restart_dask.formats.controlm.json_nodes import JsonNode
from restart_dask.formats.controlm.when import When
from restart_dask.formats.estate.conditions import Operator
from restart_dask.formats.estate.dates import MONTHS
from restart_dask.formats.estate.definitions import Kind
from restart_dask.formats.files import read_text
from restart_dask.model.calendars import Calendar
from restart_dask.model.errors import InputError, did_you_mean

_FOLDERS = ("Folder", "SimpleFolder", "SubFolder")
_OPERATORS: dict[str, Operator] = {"AND": "and", "OR": "or", "(": "(", ")": ")"}
_OS_TYPES = (*_FOLDERS, "Job", "Job:Command", "Job:Script", "Job:EmbeddedScript", "Job:Dummy")
_ACTIONS = {"SetToOK": "ok", "SetToNotOK": "notok", "StopCyclicRun": "stop", "Rerun": "rerun"}
_LIMITS = {"GreaterThan": ">", "LessThan": "<"}


_Flows = list[tuple[JsonNode, ControlMJob | None]]
"""Each with the folder that it is in."""


def read(path: str) -> Export:
    export, flows = Export([], {}, {}), _Flows()
    _add_contents(json_nodes.parse(read_text(path), path), None, [], export, flows)
    by_path = {job.path: job for job in export.jobs if flows}
    for flow, folder in flows:
        scopes = [f"{each.path}/" for each in (folder.lineage if folder else ())]
        chain = []
        for name in flow.texts("Sequence"):
            paths = (scope + name.replace(":", "/") for scope in (*scopes, ""))
            if (found := next(filter(None, map(by_path.get, paths)), None)) is None:
                hint = did_you_mean(name, (job.title for job in export.jobs))
                raise flow.place.error(f"a Flow names the unknown '{name}'{hint}")
            chain.append(found)
        for before, after in pairwise(chain):
            after.follows.append(before)
    return export


def _add_contents(
    node: JsonNode, owner: ControlMJob | None, defaults: list[JsonNode], into: Export, flows: _Flows
) -> None:
    defaults = [*defaults, node.node("Defaults")] if "Defaults" in node else defaults
    for name, child in node.typed():
        with child.place.blamed():
            if child.type in _FOLDERS or child.type.startswith("Job"):
                whole = _with_defaults(child, defaults)
                into.jobs.append(job := _job(name, whole, owner))
                _add_contents(whole, job, defaults, into, flows)
            elif child.type == "Flow":
                flows.append((child, owner))
            elif child.type.startswith("Calendar:RuleBased"):
                into.rules[name] = _rule(child.node("When"))
            elif child.type.startswith("Calendar"):
                if child.type == "Calendar:Regular" and (dates := tuple(_dates(child))):
                    into.calendars[name] = Calendar(dates=dates)
            elif owner:
                _add_part(owner, name, child)
            elif not child.type.startswith(keys.JSON_TYPES_WITHOUT_EFFECT):
                raise InputError(f"'{name}' has the Type '{child.type}': no folder or calendar")


def _job(name: str, node: JsonNode, folder: ControlMJob | None) -> ControlMJob:
    if folder and not folder.is_container:
        raise InputError(f"'{name}' is inside the job '{folder.title}'")
    job = ControlMJob(name, node.place, _kind(node), folder, server=node.text("ControlmServer"))
    for step in (_check_keys, _set_properties, _set_execution, _set_reruns):
        step(job, node)
    return job


def _dates(calendar: JsonNode) -> Iterator[dt.date]:
    """Days are listed under their month, singly or as ``4-8``, or under `Dates` as MM/DD."""
    for year in calendar.node("When").nodes("Years"):
        for key in year.keys() - {"Year", "Dates", *map(str.upper, MONTHS)}:
            raise year.place.error(f"'{key}' in a calendar's year is no month")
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
        pairs += [it for it in each.pairs if not isinstance(it[1], JsonNode) or it[0] in shared]
        pairs += [pair for name in types for pair in each.node(name).pairs]
    return JsonNode(pairs + node.pairs, node.place) if pairs else node


def _kind(node: JsonNode) -> Kind:
    if node.type in _FOLDERS:
        return "folder"
    if node.type in ("Job:Dummy", "Job:SLAManagement") or node.is_on("RunAsDummy"):
        return "milestone"
    return "wait" if node.type.startswith("Job:FileWatcher") else "work"


def _check_keys(job: ControlMJob, node: JsonNode) -> None:
    """Objects that have a `Type` are checked by it. A setting that is off has no effect."""
    typed = {id(child) for _, child in node.typed()}
    for key in filterfalse(keys.JSON.__contains__, node):
        is_off = node.text(key) and not node.is_on(key)
        is_typed = all(id(it) in typed for it in node.listed(key))
        is_of_plug_in = node.type not in _OS_TYPES and key not in keys.JSON_OF_ALL_JOBS
        if not (is_off or is_typed or is_of_plug_in):
            job.unknown_settings([key], node.place)
    for key in filter(node.__contains__, keys.JSON_WITHIN):
        part, known = node.node(key), keys.JSON_WITHIN[key]
        job.unknown_settings((it for it in part if part[it] != "0" and it not in known), part.place)


def _set_execution(job: ControlMJob, node: JsonNode) -> None:
    if node.type == "Job:Script":
        script = shlex.quote(f"{node.text('FilePath').rstrip('/')}/{node.text('FileName')}")
        job.command = " ".join([script, *node.texts("Arguments")])
    elif node.type in ("Job", "Job:Command"):
        job.command = node.text("Command") or None
    job.machine, job.user = node.text("Host") or None, node.text("RunAs") or job.user
    job.hold, job.bypassed = node.is_on("Confirm"), node.is_on("RunAsDummy")
    written = filter(node.text, keys.JSON_NOT_RUNNABLE)
    job.unrunnable += [f"{key}: {node.text(key):.80}" for key in written]
    if job.kind == "wait":
        job.timeout = interval(node.text("TimeLimit")) or None
    job.variables = {key: it.text(key) for it in node.nodes("Variables") for key in it}


def _set_reruns(job: ControlMJob, node: JsonNode) -> None:
    cycle, sequence, limit = map(node.node, ("Rerun", "RerunIntervals", "RerunLimit"))
    job.set_run_times(node.node("RerunSpecificTimes").texts("At"))
    if written := cycle or sequence:
        intervals = [*map(interval, sequence.texts("Intervals"))]
        every = interval(cycle.text("Every"), cycle.text("Units"))
        reruns = number(written.text("Times"), "Times")
        job.set_cycle(intervals or [every], written.text("From"), reruns)
    delay = interval(limit.text("Every") or "1", limit.text("Units"))
    job.set_retries(number(limit.text("Times"), "RerunLimit"), delay)
    job.reruns_failures = True


def _set_properties(job: ControlMJob, node: JsonNode) -> None:
    when = node.node("When")
    job.set_when(_when(when), adjusts=node.is_on("AdjustEvents"))
    rules = when.node("RuleBasedCalendars").typed()
    job.rules = {name: _rule(rule.node("When")) for name, rule in rules}
    job.is_manual = job.is_container and node.text("OrderMethod") == "Manual"
    job.is_unscheduled = when.text("Schedule") == "Never" and not job.when.rules
    job.set_window(when.text("FromTime"), when.text("ToTime"), node.text("TimeZone"))
    job.set_priority(node.text("Priority"), is_critical=node.is_on("Critical"))
    if due := node.node("MustEnd"):
        time = f"{due.text('Hours') or 0}:{due.text('Minutes'):0>2}"
        job.add_deadline("end_by", time, due.text("Days"), due.place)
    job.priority = number(node.text("ServicePriority"), "ServicePriority")
    if due := node.node("CompleteBy"):
        job.add_deadline("end_by", due.text("Time"), due.text("Days"), due.place)
    elif allowed := node.node("CompleteIn").text("Time"):
        job.add_time_allowed(allowed)


def _when(when: JsonNode) -> When:
    def words(key: str) -> tuple[str, ...]:
        return tuple(word.lower() for word in when.texts(key))

    rules, confirmation = when.node("RuleBasedCalendars"), when.node("ConfirmationCalendars")
    included = ("*" if name == "USE PARENT" else name for name in rules.texts("Included"))
    months = words("Months")
    return When(
        month_days=words("MonthDays"),
        weekdays=words("WeekDays"),
        needs_both=when.text("DaysRelation").upper() != "OR",
        months=tuple(month for month in MONTHS if not months or {month, "all"} & {*months}),
        listed=words("SpecificDates"),
        month_calendar=when.text("MonthDaysCalendar"),
        week_calendar=when.text("WeekDaysCalendar"),
        confirmation=confirmation.text("Calendar"),
        policy=confirmation.text("ExceptionPolicy"),
        shift=jobs.shift_of(confirmation.text("ShiftBy")),
        period=(when.text("StartDate"), when.text("EndDate")),
        is_active=when.text("ActivePeriod").lower() != "false",
        rules=(*included, *(f"!{name}" for name in rules.texts("Excluded"))),
        needs_rules_too=rules.text("Relationship").upper() == "AND",
    )


def _rule(when: JsonNode) -> When:
    return When(month_days=("none",)) if when.text("Schedule") == "Never" else _when(when)


def _event(node: JsonNode) -> DatedEvent:
    date = node.text("Date") or node.text("OrderDate")
    return DatedEvent.of(node.text("Event"), date, node.place)


def _add_part(job: ControlMJob, name: str, part: JsonNode) -> None:
    if known := keys.JSON_OF_TYPE.get(part.type):
        job.unknown_settings((key for key in part if key not in known), part.place)
    match part.type:
        case "WaitForEvents":
            _add_waits(job, part)
        case "AddEvents":
            job.adds += [(_event(event), "normal") for event in part.nodes("Events")]
        case "Resource:Pool" | "Resource:Semaphore":
            is_returned = {part.text("IfOk"), part.text("IfFail")} <= {"", "Release"}
            job.add_pool(name, part.text("Quantity"), is_returned=is_returned)
        case "DeleteEvents":
            job.deletes.update(event.text("Event") for event in part.nodes("Events"))
        case "Resource:Lock" | "Resource:Mutex":
            job.locks[name] = "Shared" not in (part.text("LockType"), part.text("MutexType"))
        case "Notify:DoesNotStart" | "Notify:DoesNotEnd" as kind:
            due = part.text("By"), part.text("Days")
            job.add_deadline("end_by" if kind.endswith("End") else "start_by", *due, part.place)
        case "Notify:ExecutionTime":
            limit = _LIMITS.get(part.text("Criteria"), "") + part.text("Value")
            job.add_run_alarm(limit, part.place)
        case kind if kind.partition(":")[0] == "If":
            _add_actions(job, part)
        case kind if not kind.startswith(keys.JSON_TYPES_WITHOUT_EFFECT):
            job.unsupported(f"an object of the Type '{kind}' is ignored", part.place)


def _add_waits(job: ControlMJob, part: JsonNode) -> None:
    """Neighbours with no word between them are joined by AND."""
    for written in part.listed("Events"):
        is_event = isinstance(written, JsonNode)
        token = _event(written) if is_event else _OPERATORS.get(str(written).upper())
        if token is None:
            raise InputError(f"expected an event, AND, OR or a bracket, but found {written!r:.40}")
        follows_operand = job.waits and job.waits[-1] not in ("and", "or", "(")
        if follows_operand and token not in ("and", "or", ")"):
            job.waits.append("and")
        job.waits.append(token)


def _add_actions(job: ControlMJob, rule: JsonNode) -> None:
    outcome: jobs.Outcome = "failure"
    codes = None
    if rule.type in ("If", "If:CompletionStatus"):
        test = rule.text("CompletionStatus")
        outcome, codes = jobs.outcome_of(test), jobs.exit_codes(test)
    elif rule.type in ("If:Output", "If:VariableValue", "If:NumberOfExecutions"):
        outcome = "output"
    for _, action in rule.typed():
        kind = action.type.removeprefix("Action:")
        if kind == "Event:Add":
            job.adds.append((_event(action), outcome))
        elif kind == "Run":
            job.forces.append((action.text("Folder"), action.text("Job"), outcome, action.place))
        elif kind in _ACTIONS:
            job.add_action(_ACTIONS[kind], codes, action.place)
        elif not action.type.startswith(keys.JSON_TYPES_WITHOUT_EFFECT):
            job.unsupported(f"the action '{action.type}' is ignored", action.place)
