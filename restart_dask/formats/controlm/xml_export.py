"""The XML of `exportdeffolder`, `exportdefcal` and a workspace's export."""

import datetime as dt
import shlex
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from functools import lru_cache

from restart_dask.formats.controlm import keys
from restart_dask.formats.controlm.execution import parameters
from restart_dask.formats.controlm.items import (
    DatedEvent,
    Export,
    Force,
    Item,
    exit_codes,
    interval,
    number,
    outcome_of,
    shift_of,
)
from restart_dask.formats.controlm.when import When
from restart_dask.formats.controlm.xml_elements import Element, parse
from restart_dask.formats.estate.conditions import Operator
from restart_dask.formats.estate.days import MONTHS
from restart_dask.formats.estate.entry import Entry, Kind
from restart_dask.formats.source import Place
from restart_dask.model.calendars import Calendar
from restart_dask.model.errors import InputError

_PLAIN_FOLDERS = ("FOLDER", "TABLE", "SCHED_TABLE")
_FOLDERS = (
    *_PLAIN_FOLDERS,
    "SMART_FOLDER",
    "SMART_TABLE",
    "SCHED_GROUP",
    "SUB_FOLDER",
    "SUB_TABLE",
)
_FOLDER_NAMES = ("FOLDER_NAME", "TABLE_NAME", "SMART_FOLDER_NAME")
_RULES = ("RULE_BASED_CALENDAR", "TAG")
_RULE_NAMES = ("RULE_BASED_CALENDARS", "TAG_NAMES")
_MONTH_FLAGS = tuple(month.upper() for month in MONTHS)
_POLICIES = {
    "": "",
    "ignorejob": "",
    "nextday": "next",
    "prevday": "previous",
    "noconfcal": "anyway",
}
_ACTIONS = {"spcyc": "stop", "stopcyclic": "stop"}


def read(path: str) -> Export:
    export = Export()
    parse(path, lambda element: _add_top(element, export))
    return export


@contextmanager
def _at(element: Element) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.line = error.line or element.place.line
        raise


def _add_top(element: Element, export: Export) -> None:
    if element.tag == "CALENDAR":
        with _at(element):
            dates = tuple(date for year in element.children for date in _dates_of(year))
        if dates and not element.get("TYPE").lower().startswith(("per", "rule")):
            export.calendars[element.get("NAME")] = Calendar(dates=dates)
    elif element.tag in _RULES:
        export.rules[element.get("NAME", "TAG_NAME")] = _when(element)
    elif element.tag in (*_FOLDERS, "JOB"):
        _add_item(element, None, export)
    elif element.tag not in keys.XML_ELEMENTS_WITHOUT_EFFECT:
        raise InputError(f"<{element.tag}> is no folder, job or calendar", line=element.place.line)


def _dates_of(year: Element) -> Iterator[dt.date]:
    """A flag for each day of the year, or for each of 31 days in every month."""
    flags = year.get("DAYS")
    new_year = dt.date(min(max(number(year.get("NAME"), "the year"), 1), 9000), 1, 1)
    for day in (day for day, flag in enumerate(flags[: 12 * 31]) if flag not in "N -"):
        if len(flags) < 12 * 31:
            yield new_year + dt.timedelta(day)
        else:
            with suppress(ValueError):
                yield new_year.replace(month=day // 31 + 1, day=day % 31 + 1)


def _kind(element: Element) -> Kind:
    application = element.get("APPL_TYPE").lower()
    if element.tag != "JOB":
        return "folder"
    if application == "bim" or element.get("TASKTYPE").lower() == "dummy":
        return "milestone"
    is_watcher = application == "filewatch" or element.get("CMDLINE").startswith("ctmfw ")
    return "wait" if is_watcher else "work"


def _add_item(element: Element, folder: Item | None, export: Export) -> None:
    names = ("JOBNAME", "MEMNAME") if element.tag == "JOB" else _FOLDER_NAMES
    name = element.get(*(("JOBNAME",) if folder else ()), *names, "GROUP", "JOBNAME")
    server = folder.server if folder else element.get("DATACENTER")
    item = Item(Entry(name, element.place, _kind(element)), server, folder)
    export.items.append(item)
    with _at(element):
        _check_keys(item, element, keys.XML)
        if element.tag not in _PLAIN_FOLDERS:
            _set_attributes(item, element)
        for child in element.children:
            if child.tag in (*_FOLDERS, "JOB") and item.entry.is_container:
                _add_item(child, item, export)
            else:
                _add_part(item, child)
    item.entry.command = _command(item, element)
    item.is_manual = (
        element.tag != "JOB" and not folder and not element.get("FOLDER_ORDER_METHOD", "USERDAILY")
    )
    item.waits = _waits(item, [child for child in element.children if child.tag == "INCOND"])


def _check_keys(item: Item, element: Element, known: Set[str]) -> None:
    """An attribute that is off has no effect."""
    unknown = sorted(element.attributes.keys() - known)
    item.check_keys(filter(element.is_on, unknown), known, element.place)


def _set_attributes(item: Item, element: Element) -> None:
    entry = item.entry
    item.when, item.adjusts = _when(element), element.is_on("ADJUST_COND")
    item.set_window(element.get("TIMEFROM"), element.get("TIMETO"), element.get("TIMEZONE"))
    item.set_priority(element.get("PRIORITY"), is_critical=element.is_on("CRITICAL"))
    item.lacks_days = element.tag == "JOB" and not item.is_dated
    # In a file that Control-M wrote, and no person, criteria are missing on purpose.
    item.is_unscheduled = item.lacks_days and "VERSION_SERIAL" in element.attributes
    entry.machine, entry.user = (
        element.get("NODEID") or None,
        element.get("RUN_AS", "OWNER") or None,
    )
    entry.hold = element.is_on("CONFIRM")
    if override := element.get("OVERLIB", "OVERRIDE_PATH"):
        entry.unsupported.append(f"the override path {override}")
    if due := element.get("DUE_OUT"):
        item.add_deadline("end_by", due, element.get("DUE_OUT_DAYSOFFSET"), element.place)
    _set_reruns(item, element)


def _set_reruns(item: Item, element: Element) -> None:
    reruns, pause = number(element.get("MAXRERUN"), "MAXRERUN"), interval(element.get("INTERVAL"))
    kind = element.get("CYCLIC_TYPE").upper()
    if not element.is_on("CYCLIC"):
        is_automatic = any(
            action.get("ACTION") == "RERUN" and exit_codes(rule.get("CODE")) == exit_codes("NOTOK")
            for rule in element.children
            for action in rule.children
        )
        item.set_retries(reruns, pause, is_automatic=is_automatic)
    elif kind.startswith("S"):
        item.set_run_times(element.words("CYCLIC_TIMES_SEQUENCE"))
    else:
        is_sequence = kind == "V" or kind.endswith("SEQUENCE")
        sequence = element.words("CYCLIC_INTERVAL_SEQUENCE") if is_sequence else ()
        item.set_cycle([*map(interval, sequence)] or [pause], element.get("IND_CYCLIC"), reruns)


def _command(item: Item, element: Element) -> str | None:
    """Only that of an OS job. An embedded script, or the job of a plug-in, has none."""
    if element.get("APPL_TYPE").upper() not in ("", "OS") or element.is_on("USE_INSTREAM_JCL"):
        return None
    folder, name = element.get("MEMLIB", "FILE_PATH"), element.get("MEMNAME", "FILE_NAME")
    is_script = folder.startswith(("/", "%%")) and element.get("TASKTYPE").lower() != "command"
    if element.get("CMDLINE") and not (is_script and element.get("TASKTYPE")):
        return element.get("CMDLINE")
    return " ".join([shlex.quote(f"{folder}/{name}"), *parameters(item)]) if is_script else None


def _when(element: Element) -> When:
    rules = tuple(
        child.get("NAME", "TAG_NAME")
        for child in element.children
        if child.tag in _RULE_NAMES or child.tag in _RULES
    )
    return _criteria(element.tag, tuple(map(element.attributes.get, keys.XML_CRITERIA)), rules)


@lru_cache(maxsize=1024)
def _criteria(tag: str, values: tuple[str | None, ...], rules: tuple[str, ...]) -> When:
    """An estate has many jobs, but few ways to schedule them."""
    flags = {key: value for key, value in zip(keys.XML_CRITERIA, values, strict=True) if value}
    element = Element(tag, flags, Place(""), [])
    dates = "".join(element.words("DATE"))
    policy, shift = element.get("SHIFT").lower().replace(" ", ""), element.get("SHIFTNUM")
    # An export has all twelve flags. Where people write some, the rest are the opposite.
    unwritten = "0" if {flags[flag] for flag in _MONTH_FLAGS if flag in flags} == {"1"} else "1"
    return When(
        # A folder that has rule-based calendars is scheduled by them alone.
        month_days=() if rules and element.tag != "JOB" else element.words("DAYS"),
        weekdays=element.words("WEEKDAYS"),
        needs_both=element.get("DAYS_AND_OR").upper().startswith("A"),
        months=tuple(flag.lower() for flag in _MONTH_FLAGS if flags.get(flag, unwritten) != "0"),
        dates=tuple(dates[at : at + 4] for at in range(0, len(dates), 4)),
        month_calendar=element.get("DAYSCAL"),
        week_calendar=element.get("WEEKSCAL"),
        confirmation=element.get("CONFCAL"),
        policy=_POLICIES.get(policy, policy),
        shift=shift_of(shift),
        period=(element.get("ACTIVE_FROM"), element.get("ACTIVE_TILL")),
        rules=rules,
        needs_rules_too=element.get("RULE_BASED_CALENDAR_RELATIONSHIP", "TAG_RELATIONSHIP")
        .upper()
        .startswith("A"),
    )


def _add_part(item: Item, part: Element) -> None:
    _check_keys(item, part, keys.XML_WITHIN.get(part.tag, part.attributes.keys()))
    match part.tag:
        case "OUTCOND":
            if _is_added(part):
                item.adds.append((_event(part), "normal"))
            else:
                item.deletes.add(part.get("NAME"))
        case "ON":
            _add_actions(item, part)
        case "SHOUT":
            _add_alarm(item, part)
        case "QUANTITATIVE":
            is_returned = {part.get("ONOK")[:1], part.get("ONFAIL")[:1]} <= {"", "R"}
            item.add_pool(part.get("NAME"), part.get("QUANT"), is_returned=is_returned)
        case "CONTROL":
            item.locks[part.get("NAME")] = not part.get("TYPE").upper().startswith("S")
        case "VARIABLE" | "AUTOEDIT2" | "AUTOEDIT":
            _add_variable(item, part)
        case tag if tag in _RULES:
            if (when := _when(part)).names_days:
                item.rules[part.get("NAME", "TAG_NAME")] = when
        case tag if tag not in keys.XML_ELEMENTS_WITHOUT_EFFECT and tag not in (
            "INCOND",
            *_RULE_NAMES,
        ):
            item.unsupported(f"the element <{tag}> is ignored", part.place)


def _event(condition: Element) -> DatedEvent:
    return DatedEvent.of(condition.get("NAME"), condition.get("ODATE"), condition.place)


def _is_added(condition: Element) -> bool:
    return condition.get("SIGN").upper() not in ("-", "DEL", "DELETE")


def _add_actions(item: Item, rule: Element) -> None:
    outcome, codes = outcome_of(rule.get("CODE")), exit_codes(rule.get("CODE"))
    if outcome == "normal" and rule.get("STMT") not in ("", "*"):
        outcome, codes = "output", None
    for action in rule.children:
        if action.tag == "DOCOND":
            if _is_added(action):
                item.adds.append((_event(action), outcome))
        elif action.tag == "DOFORCEJOB":
            folder = action.get("TABLE_NAME", "FOLDER_NAME")
            item.forces.append(Force(folder, action.get("NAME"), outcome, action.place))
        elif action.tag in ("DOACTION", "DO"):
            word = action.get("ACTION").lower().replace("_", "")
            item.add_action(_ACTIONS.get(word, word), codes, action.place)
        elif action.tag not in keys.XML_ELEMENTS_WITHOUT_EFFECT:
            item.unsupported(f"the action <{action.tag}> is ignored", action.place)


def _add_alarm(item: Item, shout: Element) -> None:
    when, time = shout.get("WHEN").upper(), shout.get("TIME")
    if when == "EXECTIME":
        item.add_run_alarm(time, shout.place)
    elif when in ("LATESUB", "LATETIME") and time == "*":
        item.approximated("an alarm at the time that Control-M calculates is no SLA", shout.place)
    elif when == "LATESUB":
        item.add_deadline("start_by", time, shout.get("DAYSOFFSET"), shout.place)
    elif when == "LATETIME":
        item.add_deadline("end_by", time, shout.get("DAYSOFFSET"), shout.place)


def _add_variable(item: Item, variable: Element) -> None:
    """Older releases write a variable as one expression."""
    name, _, value = variable.get("NAME", "EXP").partition("=")
    value = variable.get("VALUE") or value
    item.variables[name.removeprefix("%%")] = value
    if name == "%%BIM-SERVICE_PRIORITY":
        item.entry.priority = number(value, name)
    elif name == "%%BIM-DUE_TIME" and value.startswith("+"):
        item.add_time_allowed(value)
    elif name == "%%BIM-DUE_TIME":
        time, _, days = value.partition(",")
        item.add_deadline("end_by", time, days, variable.place)


def _waits(item: Item, conditions: list[Element]) -> list[DatedEvent | Operator]:
    """Each condition's AND_OR joins it to the next."""
    tokens: list[DatedEvent | Operator] = []
    for condition in conditions:
        if (bracket := condition.get("OP")).strip("()"):
            item.unsupported(f"`OP` is '{bracket}', which is no bracket", condition.place)
        tokens += ["(", _event(condition)] if "(" in bracket else [_event(condition)]
        if ")" in bracket:
            tokens.append(")")
        tokens.append("or" if condition.get("AND_OR").upper().startswith("O") else "and")
    if "(" in tokens:
        how = "the brackets in `OP` are taken to open before their condition, and close after it"
        item.approximated(how, conditions[0].place)
    elif len(conditions) > 1 and tokens[-1] not in tokens[:-1]:
        how = "of conditions marked AND and OR, each mark joins its condition to the next"
        item.approximated(how, conditions[-1].place)
    return tokens[:-1]
