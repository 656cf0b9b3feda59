"""Which invocations belong together, and which of them make up the batch.

A night may be `dbt seed`, `dbt run` and `dbt test` in turn, each perhaps with a `dbt retry`, and
a day may have several such runs. No artifact says so: it is told from their times and nodes.
"""

import datetime as dt
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from restart_dask.formats.dbt.artifacts import RunResults
from restart_dask.formats.estate.patterns import calendar_of
from restart_dask.formats.import_log import ImportLog
from restart_dask.formats.source import Place
from restart_dask.model.calendars import Calendar
from restart_dask.model.clock import Clock
from restart_dask.model.grouping import grouped

PASSED = ("success", "pass", "warn", "no-op", "reused")

_LONGEST_PAUSE = 15 * 60
"""Seconds between two commands of one script, for start-up and parsing."""
_RECENT_DAYS = 14


@dataclass(eq=False)
class ScriptLine:
    """One line of the script: invocations of one kind with mostly the same nodes."""

    invocations: list[RunResults] = field(default_factory=list)
    days: Calendar | None = None
    names: dict[str, str] = field(default_factory=dict)
    """In the batch: the job that each of its nodes is."""
    host: str = ""

    @property
    def which(self) -> str:
        return self.invocations[-1].args.which

    def is_like(self, invocation: RunResults) -> bool:
        ours, theirs = self.invocations[-1].selected, invocation.selected
        return self.which == invocation.args.which and 2 * len(ours & theirs) >= len(ours | theirs)


@dataclass(eq=False)
class ScriptRun:
    """Commands that ran in turn, each with its invocation and then its retries."""

    date: dt.date
    steps: dict[ScriptLine, list[RunResults]] = field(default_factory=dict)

    @property
    def invocations(self) -> list[RunResults]:
        return [invocation for own in self.steps.values() for invocation in own]


def real_work(invocations: Sequence[RunResults], log: ImportLog) -> list[RunResults]:
    """Without those whose times say nothing of a night's."""
    targets = Counter(each.args.target for each in invocations)
    kept = []
    for each in invocations:
        if (args := each.args).empty or args.sample or args.which == "clone":
            what = "`dbt clone` and runs with `--empty` or `--sample`"
        elif args.target and 2 * targets[args.target] < max(targets.values()):
            what = f"the few runs on the target '{args.target}'"
        elif not each.selected:
            what = "runs that selected nothing"
        else:
            kept.append(each)
            continue
        log.skipped(f"{what} are left out", Place(each.file))
    return kept


def script_runs(invocations: Sequence[RunResults], clock: Clock) -> list[ScriptRun]:
    """`invocations` are in the order of time."""
    commands: list[ScriptLine] = []
    runs: list[ScriptRun] = []
    for each in invocations:
        date = clock.day_at(dt.datetime.fromtimestamp(each.began, dt.UTC)).date
        earlier = runs[-1].invocations if runs else []
        is_prompt = bool(earlier) and each.began - earlier[-1].ended < _LONGEST_PAUSE
        may_follow = is_prompt or (bool(runs) and runs[-1].date == date)
        if earlier and _retries(each, earlier[-1], may_follow=may_follow):
            [*runs[-1].steps.values()][-1].append(each)
            continue
        command = next((known for known in reversed(commands) if known.is_like(each)), ScriptLine())
        commands += [] if command.invocations else [command]
        command.invocations.append(each)
        is_fresh = all(each.selected.isdisjoint(other.selected) for other in earlier)
        if not may_follow or command in runs[-1].steps or not (is_prompt or is_fresh):
            runs.append(ScriptRun(date))
        runs[-1].steps[command] = [each]
    return runs


def _retries(invocation: RunResults, earlier: RunResults, *, may_follow: bool) -> bool:
    """`dbt retry` may record the command that it repeats in place of its own name."""
    args = invocation.args
    words = [word for word in (args.invocation_command or "").split() if not word.startswith("-")]
    if "retry" in (args.which, *words[1:2]):
        is_recent = invocation.began - earlier.ended < 24 * 3600
        return is_recent and not invocation.selected.isdisjoint(earlier.selected)
    undone = {result.unique_id for result in earlier.results if result.status not in PASSED}
    return may_follow and (invocation.selected <= undone or "result:" in str(args.select))


def usual_script(runs: Sequence[ScriptRun]) -> list[ScriptLine]:
    """The longest command that runs on most days, and those that usually run with it, in order."""
    recent = sorted({run.date for run in runs})[-_RECENT_DAYS:]
    dates = grouped((it, run.date) for run in runs if run.date in recent for it in run.steps)
    main = max(dates, key=lambda it: (2 * len({*dates[it]}) >= len(recent), _usual_work(it)))
    with_main = [run for run in runs if main in run.steps]
    latest = [run for run in with_main if run.date in recent]
    orders = [list(run.steps) for run in with_main]
    positions = grouped((it, at - own.index(main)) for own in orders for at, it in enumerate(own))
    script = []
    for command in sorted(positions, key=lambda it: (median(positions[it]), it is main)):
        command.days = calendar_of([(run.date, command in run.steps) for run in with_main])
        if command.days or 2 * sum(command in run.steps for run in latest) >= len(latest):
            script.append(command)
    return script


def _usual_work(command: ScriptLine) -> float:
    return median(sum(it.execution_time for it in each.results) for each in command.invocations)
