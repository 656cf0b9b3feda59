"""The text of a `condition`, and what each of its tests means on a normal night."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from restart_dask.formats.autosys.jil import Statement
from restart_dask.formats.estate import conditions
from restart_dask.formats.estate.conditions import Completed, Condition, Failed, Operator, any_of
from restart_dask.formats.estate.definitions import Estate, JobDefinition
from restart_dask.formats.estate.pools import add_lock
from restart_dask.formats.estate.times import DAY
from restart_dask.formats.source import Place
from restart_dask.model.errors import InputError, did_you_mean
from restart_dask.model.grouping import grouped

_TOKEN = re.compile(
    r"""(?P<operator> &&? | \|\|? | [()] | and\b | or\b )
      | (?P<kind> [a-z]++ ) \s* \( \s* (?P<name> [^\s(),]+ ) \s*
        (?: , \s* (?P<hours> \d{1,4} ) (?: [.:] (?P<minutes> \d\d? ) )? \s* )? \)
        (?: \s* (?P<comparison> [<>!]=|[<>=] ) \s* (?P<operand> "[^"]*" | [^\s()&|]+ ) )?
      | (?P<rest> \S .* )""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_OPERATORS: dict[str, Operator] = {"&": "and", "a": "and", "|": "or", "o": "or", "(": "(", ")": ")"}
_TESTS = ("success", "failure", "terminated", "done", "notrunning", "exitcode", "value")
_KINDS = {spelling: kind for kind in _TESTS for spelling in (kind, kind[0])}
_SETS_GLOBAL = re.compile(r"""SET_GLOBAL\s+-G\s+["']?(\w+)=["']?([^\s"';]*)""")
_MOST_TO_SUGGEST_FROM = 300
"""Jobs. Seeking the nearest name for each undefined one takes quadratic time."""


class Test(NamedTuple):
    """Such as ``s(load, 12.00)``."""

    kind: str
    name: str
    lookback: float
    """Seconds; infinite where there is none."""
    is_normal: bool
    """Whether it holds once the job has ended as it does on a normal night."""
    value: str
    """What it must equal, if that is the test."""
    text: str


def parse(text: str, meaning: Callable[[Test], Condition]) -> Condition:
    tokens: Iterator[Operator | Condition] = (
        _OPERATORS[token[0][0].lower()] if token["operator"] else meaning(_test(token))
        for token in _TOKEN.finditer(text)
    )
    return conditions.left_to_right(tokens, conditions.all_of, any_of)


def _test(token: re.Match[str]) -> Test:
    _, written, name, hours, minutes, comparison, operand, rest = token.groups()
    if rest:
        raise InputError(f"expected a test such as s(job) at '{rest.strip():.30}'")
    if (kind := _KINDS.get(written.lower())) is None:
        raise InputError(f"'{written}' is none of the tests s, f, t, d, n, e and v")
    if bool(comparison) != (kind in ("exitcode", "value")):
        raise InputError(f"{written}({name}) {'takes no' if comparison else 'needs a'} comparison")
    is_normal = kind not in ("failure", "terminated")
    if kind == "exitcode":
        if not re.fullmatch(r"[+-]?[0-9]{1,10}", operand):
            raise InputError(f"the exit code '{operand}' is not a whole number")
        is_normal = conditions.COMPARISONS[comparison](0, int(operand))
    lookback = math.inf if hours in (None, "9999") else 3600.0 * int(hours) + 60 * int(minutes or 0)
    value = operand.strip('"') if comparison == "=" else ""
    return Test(kind, name, lookback, is_normal, value, token[0])


class Linker:
    """Gives each job its condition, once all are known."""

    def __init__(self, jils: Mapping[str, Statement], on_ice: set[str], estate: Estate) -> None:
        self._jils, self._on_ice, self._estate = jils, on_ice, estate
        self._has_schedule = any(job.starts for job in estate.jobs.values())
        commands = ((name, jil.get("command")) for name, jil in jils.items())
        settings = ((it, job) for job, text in commands for it in _SETS_GLOBAL.findall(text))
        self._setters = grouped(settings)
        self._outermost = {name: job.lineage[-1] for name, job in estate.jobs.items()}
        self._avoided_by: dict[str, set[str]] = {}
        """For each job in an ``n()``: itself, and the jobs that do not start while it runs."""

    def link(self) -> None:
        for job in self._estate.jobs.values():
            job.condition = self._condition(job, "condition") or conditions.MET
            job.triggered = job.parent is None and (not job.starts or job.window > 0)
            if job.triggered:
                self._note_trigger(job)
            if job.is_container and (ending := self._condition(job, "box_success")):
                self._override_end(job, ending, self._jils[job.name].at("box_success"))
        for name, group in self._avoided_by.items():
            self._keep_apart(self._estate.jobs[name], group)

    def _note_trigger(self, job: JobDefinition) -> None:
        waits = conditions.outcomes(job.condition)
        if sum(isinstance(it, Completed) and it.lasts >= DAY for it in waits) > 1:
            remark = "a condition without a lookback waits for tonight's run, not an earlier one"
            job.assumed(remark)
        elif not waits and job.condition is not conditions.UNMET and not job.starts:
            job.assumed("jobs that no time or other job starts begin when the day opens")
            if self._has_schedule and job.days is None and not job.unrunnable:
                job.unrunnable.append("no time or condition starts it: it is run by hand")

    def _override_end(self, box: JobDefinition, ending: Condition, place: Place) -> None:
        if conditions.awaited(ending):
            box.ends_when = ending
            box.approximated("the box ends as soon as `box_success` holds", place)
        else:
            what = "`box_success` names no job of the export, so the box ends with its last job"
            box.unsupported(what, place)

    def _keep_apart(self, job: JobDefinition, group: set[str]) -> None:
        is_mutual = all(self._avoided_by.get(name) == group for name in group)
        others = [] if is_mutual else [self._estate.jobs[name] for name in group - {job.name}]
        add_lock(self._estate, min(group) if is_mutual else job.name, [job], others)
        for other in (it for it in others if job.name not in self._avoided_by.get(it.name, ())):
            other.approximated("one-sided exclusion is taken as mutual")

    def _condition(self, job: JobDefinition, key: str) -> Condition | None:
        if key not in (jil := self._jils[job.name]).attributes:
            return None
        # The box whose start resets the statuses that are tested. Its own condition comes before.
        box = self._outermost[job.name] if job.parent or key == "box_success" else None
        meaning = partial(self._meaning, job, box, jil.at(key))
        return jil.parsed(key, partial(parse, meaning=meaning))

    def _meaning(
        self, job: JobDefinition, box: JobDefinition | None, place: Place, test: Test
    ) -> Condition:
        kind, name, lookback, is_normal, _, text = test
        if kind == "value" or name not in self._jils:
            job.unrunnable.append(f"condition: {text}")
            return self._from_outside(job, place, test)
        if kind == "notrunning":
            if name != job.name and (job.is_container or self._jils[name].is_box):
                job.unsupported(f"the exclusion of a box, n({name}), is ignored")
            elif name != job.name:
                self._avoided_by.setdefault(name, {name}).add(job.name)
            return conditions.OUTSIDE
        if kind in ("exitcode", "done") or 0 < lookback < DAY / 2:
            job.unrunnable.append(f"condition: {text}")
        if kind == "exitcode":
            job.approximated(f"the exit code of '{name}' is taken to be 0", place)
        else:
            self._estate.log.modelled(f"conditions on {kind}")
        if not is_normal or name in self._on_ice:
            return conditions.MET if is_normal else Failed(name)
        if lookback < math.inf:
            job.approximated(f"the lookback on '{name}' is taken to mean tonight's run", place)
        if self._outermost[name] is box:
            return Completed(name)
        if lookback == math.inf and (job.parent or job.starts):
            how = "a condition on a job outside the box means tonight's run, if that is due first"
            job.approximated(how, place)
        # A lookback of 0 is met by any end since this job's own, so in a loop by last night's.
        return Completed(name, "passes" if lookback >= DAY else "blocks", lookback or 1)

    def _from_outside(self, job: JobDefinition, place: Place, test: Test) -> Condition:
        """For a test of a global variable, or of a job that the export lacks."""
        name, fate = test.name, "holds no job back" if test.is_normal else "is taken not to hold"
        if test.kind == "value" and (setters := self._setters.get((name, test.value))):
            how = f"v({name}) waits for tonight's run of a job whose command sets it"
            job.approximated(how, place)
            return any_of(Completed(setter, "passes", DAY) for setter in setters)
        if test.kind == "value":
            what = f"the condition on the global variable v({name}) {fate}"
        elif "^" in name:
            what = f"the condition on {name}, a job of another instance, {fate}"
        else:
            hint = did_you_mean(name, self._jils if len(self._jils) < _MOST_TO_SUGGEST_FROM else ())
            what = f"'{name}' is undefined in the export, so the condition on it {fate}{hint}"
        job.note("unsupported", what, place)
        return conditions.OUTSIDE if test.is_normal else conditions.UNMET
