"""On which nights a task is skipped. The code that decides is not stored, so history tells.

Tasks that are skipped together get one calendar where that explains their nights, and otherwise
one side of a branch with its chance.
"""

from collections.abc import Sequence

from restart_dask.formats.airflow.launches import DagLaunch
from restart_dask.formats.airflow.nights import PlacedRun
from restart_dask.formats.airflow.tasks import behind_branches
from restart_dask.formats.airflow.timetables import YEAR
from restart_dask.formats.estate.conditions import Failed, atoms
from restart_dask.formats.estate.days import EVERY_DAY, NO_DAY, on_all
from restart_dask.formats.estate.entry import Entry, Estate
from restart_dask.formats.estate.patterns import calendar_of
from restart_dask.model.calendars import Calendar
from restart_dask.model.job import Branch

Outcomes = dict[PlacedRun, bool]
"""Whether a task ran, for each run in which it either ran or was skipped."""

_RUNS_FOR_A_CHANCE = 60
"""The latest. More would be slow to follow a switch of sides."""


def add_branches(launch: DagLaunch, runs: Sequence[PlacedRun], estate: Estate) -> None:
    """Its tasks must be in the estate, as must the branches of the launches that start it."""
    dag, runs = launch.dag, runs[-YEAR:]
    if len(launch.causes) == 1:
        cause = estate.entries[launch.causes[0].job]
        launch.entry.branch = cause.branch or launch.causes[0].launch.entry.branch
    skippable, sides = behind_branches(dag), _Sides(estate)
    learned: dict[str, tuple[Outcomes, Calendar | Branch]] = {}
    recoveries: set[str] = set()
    for task_id, before in dag.upstream.items():
        entry = estate.entries[launch.job(task_id)]
        is_plain = dag.by_id[task_id].trigger_rule == "all_success"
        if any(isinstance(atom, Failed) for atom in atoms(entry.condition)) or (
            is_plain and recoveries.intersection(before)
        ):
            recoveries.add(task_id)
            continue
        outcomes = {
            each: task_id in each.run.attempts
            for each in runs
            if task_id in each.run.attempts or task_id in each.run.skipped
        }
        parents = (learned[name] for name in before if name in learned and (is_plain or outcomes))
        choice = next((own for theirs, own in parents if outcomes.items() <= theirs.items()), None)
        chooser = next((name for name in before if dag.by_id[name].branches), None)
        if choice is None and not all(outcomes.values()):
            choice = sides.choice(entry, launch.job(chooser or task_id), outcomes)
        if isinstance(choice, Branch):
            entry.branch = choice
        elif choice is not None:
            entry.days = on_all([entry.days or EVERY_DAY, choice])
        elif not outcomes and chooser:
            how = "no run shows which way a branch goes, so each side is taken to run"
            estate.log.approximated(how, entry.place, entry.name)
        if choice is not None:
            learned[task_id] = outcomes, choice
        if choice is not None or task_id in skippable:
            entry.unsupported.append("a branch or a short circuit may skip it")


class _Sides:
    """The sides of a DAG's branches that have been found so far."""

    def __init__(self, estate: Estate) -> None:
        self._log = estate.log
        self._taken: dict[str, list[tuple[Outcomes, Branch]]] = {}

    def choice(self, entry: Entry, chooser: str, outcomes: Outcomes) -> Calendar | Branch:
        recent = list(outcomes.values())[-_RUNS_FOR_A_CHANCE:]
        if days := calendar_of([(each.calendar_date, ran) for each, ran in outcomes.items()]):
            remark = "the `days` of tasks that are often skipped are those that history shows"
            self._log.assumed(remark, entry.place, entry.name)
            return days
        if not any(recent):
            how = f"a task that was skipped in each of its last {len(recent)} runs is left out"
            self._log.approximated(how, entry.place, entry.name)
            return NO_DAY
        remark = "tasks that are skipped on no set days run as often as history shows"
        self._log.assumed(remark, entry.place, entry.name)
        rivals = self._taken.setdefault(chooser, [])
        for theirs, side in rivals:
            if theirs == outcomes:
                return side
        chance = sum(recent) / len(recent)
        if any(ran and theirs.get(each) for theirs, _ in rivals for each, ran in outcomes.items()):
            return Branch(of=entry.name, side=entry.name, chance=chance)
        left = 1 - sum(side.chance for _, side in rivals)
        side = Branch(of=chooser, side=entry.name, chance=max(min(chance, left), 0))
        rivals.append((outcomes, side))
        return side
