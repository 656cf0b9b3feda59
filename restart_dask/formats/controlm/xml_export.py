"""The XML of `exportdeffolder`, `exportdefcal` and a workspace's export."""

import datetime as dt
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from restart_dask.formats.controlm import jobs, keys
from restart_dask.formats.controlm.jobs import ControlMJob, DatedEvent, Export, interval, number
from restart_dask.formats.controlm.when import When
from restart_dask.formats.controlm.xml_elements import Element, parse
from restart_dask.formats.estate.conditions import Operator
from restart_dask.formats.estate.dates import MONTHS
from restart_dask.formats.estate.definitions import Kind
from restart_dask.formats.source import Place
from restart_dask.model.calendars import Calendar

_PLAIN_FOLDERS = ("FOLDER", "TABLE", "SCHED_TABLE")
_SMART_FOLDERS = ("SMART_FOLDER", "SMART_TABLE", "SCHED_GROUP", "SUB_FOLDER", "SUB_TABLE")
_DEFINITIONS = frozenset({"JOB", *_PLAIN_FOLDERS, *_SMART_FOLDERS})
_FOLDER_NAMES = ("FOLDER_NAME", "TABLE_NAME", "SMART_FOLDER_NAME")
_RULES = ("RULE_BASED_CALENDAR", "TAG")
_RULE_USES = frozenset({*_RULES, "RULE_BASED_CALENDARS", "TAG_NAMES"})
_NO_PARTS = _RULE_USES | {"INCOND"} | keys.XML_ELEMENTS_WITHOUT_EFFECT
"""Elements that are read with others, or that have no effect."""
_MONTH_FLAGS = tuple(month.upper() for month in MONTHS)
_ACTIONS = {"spcyc": "stop", "stopcyclic": "stop"}


def read(path: str) -> Export:
    export = Export([], {}, {})
    parse(path, lambda element: _add_top(element, export))
    return export


def _add_top(element: Element, export: Export) -> None:
    if element.tag == "CALENDAR":
        with element.place.blamed():
            dates = tuple(date for year in element.children for date in _dates_of(year))
        if dates and not element.get("TYPE").lower().startswith(("per", "rule")):
            export.calendars[element.get("NAME")] = Calendar(dates=dates)
    elif element.tag in _RULES:
        export.rules[element.get("NAME", "TAG_NAME")] = _when(element)
    elif element.tag in _DEFINITIONS:
        _add_job(element, None, export)
    elif element.tag not in keys.XML_ELEMENTS_WITHOUT_EFFECT:
        raise element.place.error(f"<{element.tag}> is no folder, job or calendar")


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


def _add_job(element: Element, folder: ControlMJob | None, export: Export) -> None:
    names = ("JOBNAME", "MEMNAME") if element.tag == "JOB" else _FOLDER_NAMES
    name = (folder and element.get("JOBNAME")) or element.get(*names, "GROUP", "JOBNAME")
    job = ControlMJob(name, element.place, _kind(element), folder, server=element.get("DATACENTER"))
    export.jobs.append(job)
    with element.place.blamed():
        _check_keys(job, element, keys.XML)
        if element.tag not in _PLAIN_FOLDERS:
            _set_attributes(job, element)
        for child in element.children:
            if child.tag in _DEFINITIONS and job.is_container:
                _add_job(child, job, export)
            else:
                _add_part(job, child)
    job.command = _command(job, element)
    is_outermost = element.tag != "JOB" and not folder
    job.is_manual = is_outermost and not element.get("FOLDER_ORDER_METHOD", "USERDAILY")
    job.waits = _waits(job, [child for child in element.children if child.tag == "INCOND"])


def _check_keys(job: ControlMJob, element: Element, known: frozenset[str]) -> None:
    """An attribute that is off has no effect."""
    if not known.issuperset(element.attributes):
        unknown = sorted(element.attributes.keys() - known)
        job.unknown_settings(filter(element.is_on, unknown), element.place)


def _set_attributes(job: ControlMJob, element: Element) -> None:
    job.set_when(_when(element), adjusts=element.is_on("ADJUST_COND"))
    job.set_window(element.get("TIMEFROM"), element.get("TIMETO"), element.get("TIMEZONE"))
    job.set_priority(element.get("PRIORITY"), is_critical=element.is_on("CRITICAL"))
    job.lacks_days = element.tag == "JOB" and not job.is_dated
    # In a file that Control-M wrote, and no person, criteria are missing on purpose.
    job.is_unscheduled = job.lacks_days and "VERSION_SERIAL" in element.attributes
    job.machine, job.hold = element.get("NODEID") or None, element.is_on("CONFIRM")
    job.user = element.get("RUN_AS", "OWNER") or job.user
    if override := element.get("OVERLIB", "OVERRIDE_PATH"):
        job.unrunnable.append(f"the override path {override}")
    if due := element.get("DUE_OUT"):
        job.add_deadline("end_by", due, element.get("DUE_OUT_DAYSOFFSET"), element.place)
    _set_reruns(job, element)


def _set_reruns(job: ControlMJob, element: Element) -> None:
    reruns, pause = number(element.get("MAXRERUN"), "MAXRERUN"), interval(element.get("INTERVAL"))
    kind = element.get("CYCLIC_TYPE").upper()
    if not element.is_on("CYCLIC"):
        job.set_retries(reruns, pause)
    elif kind.startswith("S"):
        job.set_run_times(element.words("CYCLIC_TIMES_SEQUENCE"))
    else:
        is_sequence = kind == "V" or kind.endswith("SEQUENCE")
        sequence = element.words("CYCLIC_INTERVAL_SEQUENCE") if is_sequence else ()
        job.set_cycle([*map(interval, sequence)] or [pause], element.get("IND_CYCLIC"), reruns)


def _command(job: ControlMJob, element: Element) -> str | None:
    """Only that of an OS job. An embedded script, or the job of a plug-in, has none."""
    if element.get("APPL_TYPE").upper() not in ("", "OS") or element.is_on("USE_INSTREAM_JCL"):
        return None
    folder, name = element.get("MEMLIB", "FILE_PATH"), element.get("MEMNAME", "FILE_NAME")
    is_script = folder.startswith(("/", "%%")) and element.get("TASKTYPE").lower() != "command"
    if element.get("CMDLINE") and not (is_script and element.get("TASKTYPE")):
        return element.get("CMDLINE")
    # A script's arguments are the variables PARM1, PARM2...
    numbers = sorted((it[4:] for it in job.variables if re.fullmatch(r"PARM\d{1,3}", it)), key=int)
    words = [shlex.quote(f"{folder}/{name}"), *(f"%%PARM{it}" for it in numbers)]
    return " ".join(words) if is_script else None


def _when(element: Element) -> When:
    rules = tuple([it.get("NAME", "TAG_NAME") for it in element.children if it.tag in _RULE_USES])
    return _criteria(element.tag, tuple(map(element.attributes.get, keys.XML_CRITERIA)), rules)


@lru_cache(maxsize=1024)
def _criteria(tag: str, values: tuple[str | None, ...], rules: tuple[str, ...]) -> When:
    """An estate has many jobs, but few ways to schedule them."""
    flags = {key: value for key, value in zip(keys.XML_CRITERIA, values, strict=True) if value}
    element = Element(tag, flags, Place(""), [])
    dates = "".join(element.words("DATE"))
    relation = element.get("RULE_BASED_CALENDAR_RELATIONSHIP", "TAG_RELATIONSHIP")
    # An export has all twelve flags. Where people write some, the rest are the opposite.
    unwritten = "0" if {flags[flag] for flag in _MONTH_FLAGS if flag in flags} == {"1"} else "1"
    return When(
        # A folder that has rule-based calendars is scheduled by them alone.
        month_days=() if rules and element.tag != "JOB" else element.words("DAYS"),
        weekdays=element.words("WEEKDAYS"),
        needs_both=element.get("DAYS_AND_OR").upper().startswith("A"),
        months=tuple(flag.lower() for flag in _MONTH_FLAGS if flags.get(flag, unwritten) != "0"),
        listed=tuple(dates[at : at + 4] for at in range(0, len(dates), 4)),
        month_calendar=element.get("DAYSCAL"),
        week_calendar=element.get("WEEKSCAL"),
        confirmation=element.get("CONFCAL"),
        policy=element.get("SHIFT"),
        shift=jobs.shift_of(element.get("SHIFTNUM")),
        period=(element.get("ACTIVE_FROM"), element.get("ACTIVE_TILL")),
        rules=rules,
        needs_rules_too=relation.upper().startswith("A"),
    )


def _add_part(job: ControlMJob, part: Element) -> None:
    if part.tag in keys.XML_WITHIN:
        _check_keys(job, part, keys.XML_WITHIN[part.tag])
    match part.tag:
        case "OUTCOND" if _is_added(part):
            job.adds.append((_event(part), "normal"))
        case "OUTCOND":
            job.deletes.add(part.get("NAME"))
        case "ON":
            _add_actions(job, part)
        case "SHOUT":
            _add_alarm(job, part)
        case "QUANTITATIVE":
            is_returned = {part.get("ONOK")[:1], part.get("ONFAIL")[:1]} <= {"", "R"}
            job.add_pool(part.get("NAME"), part.get("QUANT"), is_returned=is_returned)
        case "CONTROL":
            job.locks[part.get("NAME")] = not part.get("TYPE").upper().startswith("S")
        case "VARIABLE" | "AUTOEDIT2" | "AUTOEDIT":
            _add_variable(job, part)
        case tag if tag in _RULES:
            if (when := _when(part)).names_days:
                job.rules[part.get("NAME", "TAG_NAME")] = when
        case tag if tag not in _NO_PARTS:
            job.unsupported(f"the element <{tag}> is ignored", part.place)


def _event(condition: Element) -> DatedEvent:
    return DatedEvent.of(condition.get("NAME"), condition.get("ODATE"), condition.place)


def _is_added(condition: Element) -> bool:
    return condition.get("SIGN").upper() not in ("-", "DEL", "DELETE")


def _add_actions(job: ControlMJob, rule: Element) -> None:
    outcome, codes = jobs.outcome_of(rule.get("CODE")), jobs.exit_codes(rule.get("CODE"))
    if outcome == "normal" and rule.get("STMT") not in ("", "*"):
        outcome, codes = "output", None
    for action in rule.children:
        if action.tag == "DOCOND":
            job.adds += [(_event(action), outcome)] if _is_added(action) else []
        elif action.tag == "DOFORCEJOB":
            folder = action.get("TABLE_NAME", "FOLDER_NAME")
            job.forces.append((folder, action.get("NAME"), outcome, action.place))
        elif action.tag in ("DOACTION", "DO"):
            word = action.get("ACTION").lower().replace("_", "")
            job.add_action(_ACTIONS.get(word, word), codes, action.place)
        elif action.tag not in keys.XML_ELEMENTS_WITHOUT_EFFECT:
            job.unsupported(f"the action <{action.tag}> is ignored", action.place)


def _add_alarm(job: ControlMJob, shout: Element) -> None:
    when, time = shout.get("WHEN").upper(), shout.get("TIME")
    if when == "EXECTIME":
        job.add_run_alarm(time, shout.place)
    elif when in ("LATESUB", "LATETIME") and time == "*":
        job.approximated("an alarm at the time that Control-M calculates is no SLA", shout.place)
    elif when in ("LATESUB", "LATETIME"):
        due = time, shout.get("DAYSOFFSET")
        job.add_deadline("start_by" if when == "LATESUB" else "end_by", *due, shout.place)


def _add_variable(job: ControlMJob, variable: Element) -> None:
    """Older releases write a variable as one expression."""
    name, _, value = variable.get("NAME", "EXP").partition("=")
    value = variable.get("VALUE") or value
    job.variables[name.removeprefix("%%")] = value
    if name == "%%BIM-SERVICE_PRIORITY":
        job.priority = number(value, name)
    elif name == "%%BIM-DUE_TIME" and value.startswith("+"):
        job.add_time_allowed(value)
    elif name == "%%BIM-DUE_TIME":
        time, _, days = value.partition(",")
        job.add_deadline("end_by", time, days, variable.place)


def _waits(job: ControlMJob, conditions: list[Element]) -> list[DatedEvent | Operator]:
    """Each condition's AND_OR joins it to the next."""
    tokens: list[DatedEvent | Operator] = []
    for condition in conditions:
        if (bracket := condition.get("OP")).strip("()"):
            job.unsupported(f"`OP` is '{bracket}', which is no bracket", condition.place)
        tokens += ["(", _event(condition)] if "(" in bracket else [_event(condition)]
        if ")" in bracket:
            tokens.append(")")
        tokens.append("or" if condition.get("AND_OR").upper().startswith("O") else "and")
    if "(" in tokens:
        how = "the brackets in `OP` are taken to open before their condition, and close after it"
        job.approximated(how, conditions[0].place)
    elif len(conditions) > 1 and tokens[-1] not in tokens[:-1]:
        how = "of conditions marked AND and OR, each mark joins its condition to the next"
        job.approximated(how, conditions[-1].place)
    return tokens[:-1]
