"""JIL files, with the calendars that they name and the reports of past runs, as a batch."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from restart_dask.formats.autosys import autorep, conditions
from restart_dask.formats.autosys.attributes import is_known
from restart_dask.formats.autosys.calendars import read_calendars
from restart_dask.formats.autosys.conditions import Test
from restart_dask.formats.autosys.database import JilDatabase, is_box
from restart_dask.formats.autosys.execution import add_execution
from restart_dask.formats.autosys.jil import Statement, statements
from restart_dask.formats.autosys.load import add_load
from restart_dask.formats.autosys.schedule import add_schedule, is_on, minutes, parsed, whole_number
from restart_dask.formats.estate.conditions import (
    Completed,
    Condition,
    Constant,
    Failed,
    atoms,
    awaited,
    either,
)
from restart_dask.formats.estate.days import NO_DAY
from restart_dask.formats.estate.entry import Entry, Estate, Kind
from restart_dask.formats.estate.lowering import lower
from restart_dask.formats.estate.pools import keep_apart
from restart_dask.formats.estate.times import DAY, BatchClock
from restart_dask.formats.files import read_text, reporting
from restart_dask.formats.source import Place, ReadContext, Source
from restart_dask.model.errors import InputError, did_you_mean

_MOST_TO_SUGGEST_FROM = 300
_WATCHERS = ("f", "fw", "ft", "omtf", "dbtrig", "dbmon")
_SETS_GLOBAL = re.compile(r"""SET_GLOBAL\s+-G\s+["']?(\w+)=["']?([^\s"';]*)""")
_NOT_FOLLOWED = {
    "box_failure": "a box fails when one of its jobs does",
    "box_terminator": "a failure kills no other job",
    "job_terminator": "a failure kills no other job",
    "continuous": "the watcher ends at its first event",
}


def read(paths: Sequence[str], context: ReadContext, reports: Sequence[str] = ()) -> Source:
    """Only `reports` tell which jobs an operator has put on ice or on hold."""
    estate = Estate(repeated_hour="second")
    database = JilDatabase(estate.log)
    for path in paths:
        with reporting(Path(path)):
            database.apply(statements(read_text(Path(path)), path))
    if not database.jobs:
        raise InputError("this defines no job; give it with the JIL of the jobs", file=paths[-1])
    _add_entries(database, estate, context)
    batch_clock = BatchClock.of(estate, context)
    past = autorep.Reports(reports, replace(context, timezone=batch_clock.zone))
    states = {name: job.get("status").upper() for name, job in database.jobs.items()}
    for name, (state, place) in past.states().items():
        if name in states and state != states[name]:
            states[name] = state
            estate.log.assumed(f"jobs stay {state}, as last reported", place, name)
    _add_states(states, estate)
    _Linker(database.jobs, states, estate).link()
    source, history = lower(estate, context, batch_clock), past.as_source()
    return replace(source, history=history.history, notes=source.notes + history.notes)


def _add_entries(database: JilDatabase, estate: Estate, context: ReadContext) -> None:
    calendars = read_calendars(database.calendars, context.date_order)
    for job in database.jobs.values():
        entry = estate.entries[job.name] = _entry(job, database.jobs, estate)
        add_schedule(entry, job, calendars, estate)
        add_load(entry, job, database, estate, context.sized_hosts)
        add_execution(entry, job)
        _add_timeout(entry, job, estate)
        _account_for_the_rest(entry, job, estate)
    for statement in database.ignored:
        what = f"`{statement.verb}` is ignored"
        if statement.name in estate.entries:
            estate.unsupported(what, estate.entries[statement.name], statement.place)
        else:
            estate.log.unsupported(what, statement.place, statement.name)


def _kind(job: Statement) -> Kind:
    return "box" if is_box(job) else "wait" if job.get("job_type").lower() in _WATCHERS else "work"


def _entry(job: Statement, jobs: dict[str, Statement], estate: Estate) -> Entry:
    entry = Entry(job.name, job.place, _kind(job), job.get("box_name") or None)
    estate.log.modelled({"box": "boxes", "wait": "file watchers"}.get(entry.kind, "jobs"))
    if entry.parent and entry.parent not in jobs:
        what = f"the box '{entry.parent}' is not in the export, so nothing holds its jobs back"
        estate.unsupported(what, entry, job.attributes["box_name"].place)
        entry.parent = None
    elif entry.parent and not is_box(jobs[entry.parent]):
        raise job.attributes["box_name"].error(f"'{entry.parent}' is not a box")
    entry.machine, entry.hold = job.get("machine") or None, is_on(job, "auto_hold")
    if entry.hold:
        remark = "jobs with `auto_hold` wait for an operator; `hold: false` in an overlay frees one"
        estate.log.assumed(remark, job.attributes["auto_hold"].place, job.name)
    entry.retries = parsed(job, "n_retrys", whole_number) or 0
    entry.runtime = parsed(job, "avg_runtime", minutes)
    entry.max_run = parsed(job, "max_run_alarm", minutes)
    entry.min_run = parsed(job, "min_run_alarm", minutes)
    return entry


def _add_timeout(entry: Entry, job: Statement, estate: Estate) -> None:
    entry.timeout = parsed(job, "term_run_time", minutes) or None
    if entry.timeout and entry.is_container:
        what = "`term_run_time` of a box kills nothing"
        estate.unsupported(what, entry, job.attributes["term_run_time"].place)
    # `n_retrys` covers failures, and a job that is terminated has not failed.
    entry.retry_timeouts = not (entry.timeout and entry.retries)


def _account_for_the_rest(entry: Entry, job: Statement, estate: Estate) -> None:
    for key, attribute in job.attributes.items():
        if not is_known(key):
            estate.unsupported(f"unknown attribute `{key}`", entry, attribute.place)
        elif key in _NOT_FOLLOWED and (job.get(key) if key == "box_failure" else is_on(job, key)):
            how = f"`{key}` is ignored: {_NOT_FOLLOWED[key]}"
            estate.log.approximated(how, attribute.place, job.name)
            entry.unsupported.append(f"{key}: {job.get(key):.80}")


def _add_states(states: Mapping[str, str], estate: Estate) -> None:
    for name, state in states.items():
        entry = estate.entries[name]
        if state == "ON_ICE":
            entry.days = NO_DAY
        elif state == "ON_HOLD":
            entry.hold = True
        elif state == "ON_NOEXEC":
            for each in map(estate.entries.__getitem__, (name, *estate.inside(name))):
                each.bypassed, each.unsupported = True, []
                each.kind = each.kind if each.is_container else "milestone"
        elif state not in ("", "INACTIVE"):
            estate.unsupported(f"`status: {state}` is ignored", entry)


class _Linker:
    """Gives each entry its condition, once all are known."""

    def __init__(
        self, jobs: dict[str, Statement], states: Mapping[str, str], estate: Estate
    ) -> None:
        self._jobs, self._states = jobs, states
        self._estate, self._log = estate, estate.log
        self._has_schedule = any(entry.starts for entry in estate.entries.values())
        self._setters: dict[tuple[str, str], list[str]] = {}
        for name, job in jobs.items():
            for setting in _SETS_GLOBAL.findall(job.get("command")):
                self._setters.setdefault(setting, []).append(name)
        self._outermost = {
            name: [entry, *estate.ancestors(entry)][-1].name
            for name, entry in estate.entries.items()
        }
        self._exclusions: list[tuple[str, str]] = []

    def link(self) -> None:
        for entry in self._estate.entries.values():
            entry.condition = self._condition(entry, "condition") or Constant.MET
            entry.triggered = entry.parent is None and (not entry.starts or entry.window > 0)
            if entry.triggered:
                self._account_for_trigger(entry)
            if entry.is_container:
                self._override_end(entry)
        if self._exclusions:
            keep_apart(self._estate, self._exclusions)

    def _account_for_trigger(self, entry: Entry) -> None:
        if isinstance(entry.condition, Constant):
            if entry.condition is not Constant.UNMET and not entry.starts:
                remark = "jobs that no time or other job starts begin when the day opens"
                self._log.assumed(remark, entry.place, entry.name)
                if self._has_schedule and entry.days is None and not entry.unsupported:
                    entry.unsupported.append("no time or condition starts it: it is run by hand")
        elif (
            sum(isinstance(it, Completed) and it.lasts >= DAY for it in atoms(entry.condition)) > 1
        ):
            remark = "a condition without a lookback waits for tonight's run, not an earlier one"
            self._log.assumed(remark, entry.place, entry.name)

    def _override_end(self, box: Entry) -> None:
        if (condition := self._condition(box, "box_success")) is None:
            return
        place = self._jobs[box.name].attributes["box_success"].place
        if awaited(condition):
            box.ends_when = condition
            how = "the box ends as soon as `box_success` holds"
            self._log.approximated(how, place, box.name)
        else:
            what = "`box_success` names no job of the export, so the box ends with its last job"
            self._estate.unsupported(what, box, place)

    def _condition(self, entry: Entry, key: str) -> Condition | None:
        job = self._jobs[entry.name]
        if key not in job.attributes:
            return None
        # The box whose start resets the statuses that are tested. Its own condition comes before.
        box = self._outermost[entry.name] if entry.parent or key == "box_success" else None
        meaning = partial(self._meaning, entry, box, job.attributes[key].place)
        return parsed(job, key, lambda text: conditions.parse(text, meaning))

    def _meaning(self, entry: Entry, box: str | None, place: Place, test: Test) -> Condition:
        if test.kind == "value" and (setters := self._setters.get((test.name, test.value))):
            how = f"v({test.name}) waits for tonight's run of a job whose command sets it"
            self._log.approximated(how, place, entry.name)
            entry.unsupported.append(f"condition: {test.text}")
            return either(Completed(name, "passes", DAY) for name in setters)
        if test.kind == "value" or test.name not in self._jobs:
            self._log.unsupported(self._outside(test), place, entry.name)
            entry.unsupported.append(f"condition: {test.text}")
            return Constant.OUTSIDE if test.is_normal else Constant.UNMET
        if test.kind == "notrunning":
            if test.name != entry.name:
                self._exclusions.append((entry.name, test.name))
            return Constant.OUTSIDE
        if test.kind in ("exitcode", "done") or 0 < test.lookback < DAY / 2:
            entry.unsupported.append(f"condition: {test.text}")
        if test.kind == "exitcode":
            how = f"the exit code of '{test.name}' is taken to be 0"
            self._log.approximated(how, place, entry.name)
        else:
            self._log.modelled(f"conditions on {test.kind}")
        if not test.is_normal:
            return Failed(test.name)
        if self._states[test.name] == "ON_ICE":
            return Constant.MET
        return self._end_of(test, entry, box, place)

    def _end_of(self, test: Test, entry: Entry, box: str | None, place: Place) -> Completed:
        if test.lookback < math.inf:
            how = f"the lookback on '{test.name}' is taken to mean tonight's run"
            self._log.approximated(how, place, entry.name)
        if self._outermost[test.name] == box:
            return Completed(test.name)
        if test.lookback == math.inf and (entry.parent or entry.starts):
            how = "a condition on a job outside the box means tonight's run, if that is due first"
            self._log.approximated(how, place, entry.name)
        # A lookback of 0 is met by any end since this job's own, so in a loop by last night's.
        return Completed(
            test.name, "passes" if test.lookback >= DAY else "blocks", test.lookback or 1
        )

    def _outside(self, test: Test) -> str:
        fate = "holds no job back" if test.is_normal else "is taken not to hold"
        if test.kind == "value":
            return f"the condition on the global variable v({test.name}) {fate}"
        if "^" in test.name:
            return f"the condition on {test.name}, a job of another instance, {fate}"
        hint = (
            did_you_mean(test.name, self._jobs) if len(self._jobs) < _MOST_TO_SUGGEST_FROM else ""
        )
        return f"'{test.name}' is undefined in the export, so the condition on it {fate}{hint}"
