"""JIL files, with the calendars that they name, as a batch."""

import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from restart_dask.formats.autosys import conditions
from restart_dask.formats.autosys.attributes import is_known
from restart_dask.formats.autosys.calendars import read_calendars
from restart_dask.formats.autosys.conditions import Test
from restart_dask.formats.autosys.database import Database, is_box
from restart_dask.formats.autosys.jil import Statement, statements
from restart_dask.formats.autosys.schedule import add_schedule, is_on, minutes, parsed, whole_number
from restart_dask.formats.estate.conditions import Condition, Ended, Fact, Failed, atoms, awaited
from restart_dask.formats.estate.days import NO_DAY
from restart_dask.formats.estate.entry import Entry, Estate, Kind
from restart_dask.formats.estate.lowering import lower
from restart_dask.formats.estate.pools import keep_apart
from restart_dask.formats.estate.times import DAY
from restart_dask.formats.files import read_text, reporting
from restart_dask.formats.source import Known, Place, Source
from restart_dask.model.errors import InputError, did_you_mean

_MOST_TO_SUGGEST_FROM = 300
_WATCHERS = ("f", "fw", "ft", "omtf", "dbtrig", "dbmon")
_RESOURCE = re.compile(r"\(\s*([^\s,()]+)\s*,\s*quantity\s*=\s*([0-9]{1,9})", re.IGNORECASE)


def read(paths: Sequence[str], known: Known) -> Source:
    return lower(_estate(paths, known), known)


def _estate(paths: Sequence[str], known: Known) -> Estate:
    estate = Estate()
    database = Database(estate.account, pool_sizes=estate.pool_sizes)
    for path in paths:
        with reporting(Path(path)):
            database.apply(statements(read_text(Path(path)), path))
    if not database.jobs:
        raise InputError("this defines no job; give it with the JIL of the jobs", file=paths[-1])
    calendars = read_calendars(database.calendars, known.date_order)
    for job in database.jobs.values():
        entry = estate.entries[job.name] = _entry(job, database.jobs, estate)
        add_schedule(entry, job, calendars, estate.account)
        _add_load(entry, job, estate)
        _account_for_the_rest(entry, job, estate)
    _Linker(database.jobs, estate).link()
    return estate


def _status(job: Statement) -> str:
    return job.get("status").upper()


def _kind(job: Statement) -> Kind:
    if is_box(job):
        return "box"
    if _status(job) == "ON_NOEXEC":
        return "milestone"
    return "wait" if job.get("job_type").lower() in _WATCHERS else "work"


def _entry(job: Statement, jobs: dict[str, Statement], estate: Estate) -> Entry:
    entry = Entry(job.name, job.place, _kind(job), job.get("box_name") or None)
    estate.account.modelled({"box": "boxes", "wait": "file watchers"}.get(entry.kind, "jobs"))
    if entry.parent and entry.parent not in jobs:
        what = f"the box '{entry.parent}' is not in the export, so nothing holds its jobs back"
        estate.account.unsupported(what, job.attributes["box_name"].place, job.name)
        entry.parent = None
    elif entry.parent and not is_box(jobs[entry.parent]):
        raise job.attributes["box_name"].error(f"'{entry.parent}' is not a box")
    entry.command, entry.machine = job.get("command") or None, job.get("machine") or None
    entry.retries = parsed(job, "n_retrys", whole_number) or 0
    entry.runtime = parsed(job, "avg_runtime", minutes)
    entry.max_run = parsed(job, "max_run_alarm", minutes)
    entry.min_run = parsed(job, "min_run_alarm", minutes)
    return entry


def _add_load(entry: Entry, job: Statement, estate: Estate) -> None:
    if resources := job.get("resources"):
        entry.pools |= {name: int(amount) for name, amount in _RESOURCE.findall(resources)}
        if len(entry.pools) < resources.count("(") or not entry.pools or entry.is_container:
            what = "`resources` of a box, or without a number as `quantity`, are ignored"
            estate.account.unsupported(what, job.attributes["resources"].place, job.name)
    # A job of priority 0 starts whatever the machine's load.
    load = parsed(job, "job_load", whole_number)
    if load and entry.machine and parsed(job, "priority", whole_number):
        entry.pools[entry.machine] = load
        how = "`job_load` takes a slot of the machine, in the order of the file, not by `priority`"
        estate.account.approximated(how, job.attributes["job_load"].place, job.name)
    elif load:
        remark = "`job_load` without `priority` holds no job back, as in AutoSys"
        estate.account.assumed(remark, job.attributes["job_load"].place, job.name)


def _account_for_the_rest(entry: Entry, job: Statement, estate: Estate) -> None:
    account, status = estate.account, _status(job)
    for key, attribute in job.attributes.items():
        if not is_known(key):
            account.unsupported(f"unknown attribute `{key}`", attribute.place, job.name)
        elif key == "term_run_time" and (limit := parsed(job, key, whole_number)):
            how = f"`term_run_time` of {limit} minutes is not enforced: a long run is not killed"
            account.approximated(how, attribute.place, job.name)
        elif key == "box_failure" and attribute.text:
            how = "`box_failure` is ignored: a box fails when one of its jobs does"
            account.approximated(how, attribute.place, job.name)
        elif key in ("box_terminator", "job_terminator") and is_on(job, key):
            how = f"`{key}` is ignored: a failure kills no other job"
            account.approximated(how, attribute.place, job.name)
        elif key == "auto_hold" and is_on(job, key):
            what = "`auto_hold` waits for an operator, who is taken to act at once"
            account.unsupported(what, attribute.place, job.name)
    if status in ("ON_ICE", "ON_HOLD"):
        entry.days = NO_DAY
    if status == "ON_HOLD":
        how = "a job on hold stays so, and neither it nor what needs it runs"
        place = job.attributes["status"].place
        account.approximated(how, place, job.name)
        if entry.parent:
            how = "a member on hold would keep its box running; here the box ends"
            account.approximated(how, place, job.name, entry.parent)
    elif status not in ("", "INACTIVE", "ON_ICE") and entry.kind != "milestone":
        what = f"`status: {job.get('status')}` is ignored"
        account.unsupported(what, job.attributes["status"].place, job.name)


class _Linker:
    """Gives each entry its condition, once all are known."""

    def __init__(self, jobs: dict[str, Statement], estate: Estate) -> None:
        self._jobs, self._estate, self._account = jobs, estate, estate.account
        self._outermost = {
            name: [entry, *estate.ancestors(entry)][-1].name
            for name, entry in estate.entries.items()
        }
        self._exclusions: list[tuple[str, str]] = []

    def link(self) -> None:
        for entry in self._estate.entries.values():
            entry.condition = self._condition(entry, "condition") or Fact.MET
            entry.triggered = entry.parent is None and (not entry.starts or entry.window > 0)
            if entry.triggered:
                self._account_for_trigger(entry)
            if entry.is_container:
                self._override_end(entry)
        if self._exclusions:
            keep_apart(self._estate, self._exclusions)

    def _account_for_trigger(self, entry: Entry) -> None:
        if isinstance(entry.condition, Fact):
            if entry.condition is not Fact.UNMET and not entry.starts:
                remark = "jobs that no time or other job starts begin when the day opens"
                self._account.assumed(remark, entry.place, entry.name)
        elif sum(isinstance(it, Ended) and it.lasts >= DAY for it in atoms(entry.condition)) > 1:
            remark = "a condition without a lookback waits for tonight's run, not an earlier one"
            self._account.assumed(remark, entry.place, entry.name)

    def _override_end(self, box: Entry) -> None:
        if (condition := self._condition(box, "box_success")) is None:
            return
        place = self._jobs[box.name].attributes["box_success"].place
        if awaited(condition):
            box.ends_when = condition
            how = "the box ends as soon as `box_success` holds"
            self._account.approximated(how, place, box.name)
        else:
            what = "`box_success` names no job of the export, so the box ends with its last job"
            self._account.unsupported(what, place, box.name)

    def _condition(self, entry: Entry, key: str) -> Condition | None:
        job = self._jobs[entry.name]
        if key not in job.attributes:
            return None
        # The box whose start resets the statuses that are tested. Its own condition comes before.
        box = self._outermost[entry.name] if entry.parent or key == "box_success" else None
        meaning = partial(self._meaning, entry, box, job.attributes[key].place)
        return parsed(job, key, lambda text: conditions.parse(text, meaning))

    def _meaning(self, entry: Entry, box: str | None, place: Place, test: Test) -> Condition:
        if test.kind == "value" or test.name not in self._jobs:
            self._account.unsupported(self._outside(test), place, entry.name)
            return Fact.OUTSIDE if test.is_normal else Fact.UNMET
        if test.kind == "notrunning":
            if test.name != entry.name:
                self._exclusions.append((entry.name, test.name))
            return Fact.OUTSIDE
        if test.kind == "exitcode":
            how = f"the exit code of '{test.name}' is taken to be 0"
            self._account.approximated(how, place, entry.name)
        else:
            self._account.modelled(f"conditions on {test.kind}")
        if not test.is_normal:
            return Failed(test.name)
        if _status(self._jobs[test.name]) == "ON_ICE":
            return Fact.MET
        return self._end_of(test, entry, box, place)

    def _end_of(self, test: Test, entry: Entry, box: str | None, place: Place) -> Ended:
        if test.lookback < math.inf:
            how = f"the lookback on '{test.name}' is taken to mean tonight's run"
            self._account.approximated(how, place, entry.name)
        if self._outermost[test.name] == box:
            return Ended(test.name)
        if test.lookback == math.inf and (entry.parent or entry.starts):
            how = "a condition on a job outside the box means tonight's run, if that is due first"
            self._account.approximated(how, place, entry.name)
        # A lookback of 0 is met by any end since this job's own, so in a loop by last night's.
        return Ended(test.name, "passes" if test.lookback >= DAY else "blocks", test.lookback or 1)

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
