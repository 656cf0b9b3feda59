"""The XML of `exportdeffolder`, `exportdefcal` and a workspace's export."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

from restart_dask.formats.controlm.items import (
    Event,
    Export,
    Force,
    Item,
    Outcome,
    number,
    outcome_of,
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
_WITHOUT_EFFECT = frozenset({
    "VARIABLE", "AUTOEDIT", "AUTOEDIT2", "CAPTURE", "ADDITIONAL_FOLDER_DETAILS",
    "BUSINESS_PARAMETER", "STEP_RANGE", "WORKSPACE", "DOMAIL", "DOSHOUT", "DOREMEDY", "DOOUTPUT",
    "DOSYSOUT", "DOVARIABLE", "DOAUTOEDIT", "DOAUTOEDIT2", "DOACTION", "DO", "DOIFRERUN",
})  # fmt: skip
_MONTH_FLAGS = tuple(month.upper() for month in MONTHS)
_CRITERIA = (
    *_MONTH_FLAGS, "DAYS", "WEEKDAYS", "DAYS_AND_OR", "DATE", "DAYSCAL", "WEEKSCAL", "CONFCAL",
    "SHIFT", "SHIFTNUM", "ACTIVE_FROM", "ACTIVE_TILL", "RULE_BASED_CALENDAR_RELATIONSHIP",
    "TAG_RELATIONSHIP",
)  # fmt: skip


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
        export.calendars[element.get("NAME")] = Calendar(dates=dates)
    elif element.tag in _RULES:
        export.rules[element.get("NAME", "TAG_NAME")] = _when(element)
    elif element.tag in (*_FOLDERS, "JOB"):
        _add_item(element, None, export)
    elif element.tag not in _WITHOUT_EFFECT:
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
        if element.tag not in _PLAIN_FOLDERS:
            _set_attributes(item, element)
        for child in element.children:
            if child.tag in (*_FOLDERS, "JOB") and item.entry.is_container:
                _add_item(child, item, export)
            else:
                _add_part(item, child)
    item.is_manual = not folder and not element.get("FOLDER_ORDER_METHOD", "USERDAILY")
    item.waits = _waits(item, [child for child in element.children if child.tag == "INCOND"])


def _set_attributes(item: Item, element: Element) -> None:
    entry = item.entry
    item.when, item.adjusts = _when(element), element.is_on("ADJUST_COND")
    item.set_window(element.get("TIMEFROM"), element.get("TIMETO"), element.get("TIMEZONE"))
    script = "/".join(filter(None, (element.get("MEMLIB"), element.get("MEMNAME"))))
    is_script = element.get("MEMLIB").startswith("/") and entry.kind == "work"
    entry.command = element.get("CMDLINE") or (script if is_script else None)
    entry.machine = element.get("NODEID") or None
    if element.is_on("CONFIRM"):
        item.needs_confirming()
    if element.is_on("FROM_DAYSOFFSET"):
        item.unsupported("the offset in days of the start time is ignored")
    if due := element.get("DUE_OUT"):
        item.add_deadline("end_by", due, element.get("DUE_OUT_DAYSOFFSET"), element.place)
    if element.is_on("CYCLIC"):
        has_times = element.get("CYCLIC_TYPE").upper().startswith("S")
        item.set_cyclic([*element.words("CYCLIC_TIMES_SEQUENCE")] if has_times else [])
    elif reruns := number(element.get("MAXRERUN"), "MAXRERUN"):
        actions = (action.get("ACTION") for rule in element.children for action in rule.children)
        item.set_retries(reruns, is_automatic="RERUN" in actions)


def _when(element: Element) -> When:
    rules = tuple(
        child.get("NAME", "TAG_NAME")
        for child in element.children
        if child.tag in _RULE_NAMES or child.tag in _RULES
    )
    return _criteria(element.tag, tuple(map(element.attributes.get, _CRITERIA)), rules)


@lru_cache(maxsize=1024)
def _criteria(tag: str, values: tuple[str | None, ...], rules: tuple[str, ...]) -> When:
    """An estate has many jobs, but few ways to schedule them."""
    flags = {key: value for key, value in zip(_CRITERIA, values, strict=True) if value}
    element = Element(tag, flags, Place(""), [])
    dates = "".join(element.words("DATE"))
    is_shifted = not element.get("SHIFT").lower().startswith("ignore") and element.is_on("SHIFT")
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
        is_shifted=is_shifted or bool(element.get("SHIFTNUM").strip("+-0")),
        has_period=bool(element.get("ACTIVE_FROM", "ACTIVE_TILL")),
        rules=rules,
        needs_rules_too=element.get("RULE_BASED_CALENDAR_RELATIONSHIP", "TAG_RELATIONSHIP")
        .upper()
        .startswith("A"),
    )


def _add_part(item: Item, part: Element) -> None:
    match part.tag:
        case "OUTCOND":
            if _is_added(part):
                item.adds.append((_event(part), "normal"))
        case "ON":
            outcome = outcome_of(part.get("CODE"))
            is_on_text = outcome == "normal" and part.get("STMT") not in ("", "*")
            for action in part.children:
                _add_action(item, "output" if is_on_text else outcome, action)
        case "SHOUT":
            _add_alarm(item, part)
        case "QUANTITATIVE":
            item.entry.pools[part.get("NAME")] = number(part.get("QUANT"), "QUANT") or 1
        case "CONTROL":
            item.locks[part.get("NAME")] = not part.get("TYPE").upper().startswith("S")
        case "VARIABLE" | "AUTOEDIT2" | "AUTOEDIT":
            _add_service(item, part)
        case tag if tag in _RULES:
            if (when := _when(part)).names_days:
                item.rules[part.get("NAME", "TAG_NAME")] = when
        case tag if tag not in _WITHOUT_EFFECT and tag not in ("INCOND", *_RULE_NAMES):
            item.unsupported(f"the element <{tag}> is ignored", part.place)


def _event(condition: Element) -> Event:
    return Event.of(condition.get("NAME"), condition.get("ODATE"), condition.place)


def _is_added(condition: Element) -> bool:
    return condition.get("SIGN").upper() not in ("-", "DEL", "DELETE")


def _add_action(item: Item, outcome: Outcome, action: Element) -> None:
    if action.tag == "DOCOND":
        if _is_added(action):
            item.adds.append((_event(action), outcome))
    elif action.tag == "DOFORCEJOB":
        folder = action.get("TABLE_NAME", "FOLDER_NAME")
        item.forces.append(Force(folder, action.get("NAME"), outcome, action.place))
    elif action.tag not in _WITHOUT_EFFECT:
        item.unsupported(f"the action <{action.tag}> is ignored", action.place)
    elif action.get("ACTION") and outcome == "output":
        item.unsupported("a rule that sets the status by the output is ignored", action.place)


def _add_alarm(item: Item, shout: Element) -> None:
    when, time = shout.get("WHEN").upper(), shout.get("TIME")
    if when == "EXECTIME":
        item.add_run_alarm(time, shout.place)
    elif when in ("LATESUB", "LATETIME") and time == "*":
        item.unsupported("an alarm at the time that Control-M calculates is no SLA", shout.place)
    elif when == "LATESUB":
        item.add_deadline("start_by", time, shout.get("DAYSOFFSET"), shout.place)
    elif when == "LATETIME":
        item.add_deadline("end_by", time, shout.get("DAYSOFFSET"), shout.place)


def _add_service(item: Item, variable: Element) -> None:
    """Older releases write a variable as one expression."""
    name, _, value = variable.get("NAME", "EXP").partition("=")
    value = variable.get("VALUE") or value
    if name == "%%BIM-SERVICE_PRIORITY":
        item.entry.priority = number(value, name)
    elif name == "%%BIM-DUE_TIME" and value.startswith("+"):
        item.add_time_allowed(value)
    elif name == "%%BIM-DUE_TIME":
        time, _, days = value.partition(",")
        item.add_deadline("end_by", time, days, variable.place)


def _waits(item: Item, conditions: list[Element]) -> list[Event | Operator]:
    """Each condition's AND_OR joins it to the next."""
    tokens: list[Event | Operator] = []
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
