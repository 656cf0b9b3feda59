"""On which nights a task is skipped. The code that decides is not stored, so history tells.

Tasks that are skipped together get one calendar where that explains their nights, and otherwise
one side of a branch with its chance.
"""

from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.runs import DagRun
from restart_dask.formats.airflow.tasks import behind_branches
from restart_dask.formats.airflow.timetables import YEAR
from restart_dask.formats.estate.conditions import Failed, outcomes
from restart_dask.formats.estate.dates import NO_DAY
from restart_dask.formats.estate.definitions import JobDefinition
from restart_dask.formats.estate.patterns import calendar_of
from restart_dask.model.calendars import Calendar
from restart_dask.model.job import Branch

Outcomes = dict[DagRun, bool]
"""Whether a task ran, for each run in which it either ran or was skipped."""

_RUNS_FOR_A_CHANCE = 60
"""The latest. More would be slow to follow a switch of sides."""


def add_branches(launch: DagLaunch) -> None:
    """The branches of the launches that start it must be known."""
    dag, runs = launch.dag, launch.runs[-YEAR:]
    if len(launch.causes) == 1:
        [(other, task)] = launch.causes
        launch.branch = other.jobs[task.task_id].branch or other.branch
    skippable = behind_branches(dag)
    sides: dict[str, list[tuple[Outcomes, Branch]]] = {}
    learned: dict[str, tuple[Outcomes, Calendar | Branch]] = {}
    recoveries: set[str] = set()
    for task_id, before in dag.upstream.items():
        job = launch.jobs[task_id]
        is_plain = dag.by_id[task_id].trigger_rule == "all_success"
        is_recovery = any(isinstance(it, Failed) for it in outcomes(job.condition))
        if is_recovery or (is_plain and recoveries.intersection(before)):
            recoveries.add(task_id)
            continue
        reached = (run for run in runs if task_id in run.attempts or task_id in run.skipped)
        ran = {run: task_id in run.attempts for run in reached}
        parents = (learned[name] for name in before if name in learned and (is_plain or ran))
        choice = next((own for theirs, own in parents if ran.items() <= theirs.items()), None)
        chooser = next((name for name in before if dag.by_id[name].branches), None)
        if choice is None and not all(ran.values()):
            of = launch.name_of(chooser or task_id)
            choice = _choice(job, ran, of, sides.setdefault(of, []))
        if isinstance(choice, Branch):
            job.branch = choice
        elif choice is not None:
            job.limit_days(choice)
        elif not ran and chooser:
            job.approximated("no run shows which way a branch goes, so each side is taken to run")
        if choice is not None:
            learned[task_id] = ran, choice
        if choice is not None or task_id in skippable:
            job.unrunnable.append("a branch or a short circuit may skip it")


def _choice(
    job: JobDefinition, ran: Outcomes, chooser: str, sides: list[tuple[Outcomes, Branch]]
) -> Calendar | Branch:
    """When a task runs that is often skipped. `sides` are those of its `chooser` so far."""
    recent = list(ran.values())[-_RUNS_FOR_A_CHANCE:]
    if days := calendar_of([(run.calendar_date, did) for run, did in ran.items()]):
        job.assumed("the `days` of tasks that are often skipped are those that history shows")
        return days
    if not any(recent):
        how = f"a task that was skipped in each of its last {len(recent)} runs is left out"
        job.approximated(how)
        return NO_DAY
    job.assumed("tasks that are skipped on no set days run as often as history shows")
    if same := next((side for theirs, side in sides if theirs == ran), None):
        return same
    chance = sum(recent) / len(recent)
    if any(did and theirs.get(run) for theirs, _ in sides for run, did in ran.items()):
        return Branch(of=job.name, side=job.name, chance=chance)
    left = 1 - sum(side.chance for _, side in sides)
    sides.append((ran, Branch(of=chooser, side=job.name, chance=max(min(chance, left), 0))))
    return sides[-1][1]
