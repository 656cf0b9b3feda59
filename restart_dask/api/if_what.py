"""The `if-what` command."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from restart_dask.analysis.scenarios import Changes, overlays_for
from restart_dask.api.inputs import Batches, BatchOptions, Location, TonightOptions, reading
from restart_dask.formats import native
from restart_dask.formats.files import check_output
from restart_dask.ifwhat.answer import IfWhat
from restart_dask.ifwhat.question import Question
from restart_dask.ifwhat.search import search
from restart_dask.ifwhat.settings import plan_settings
from restart_dask.ifwhat.time_limit import SearchProgress
from restart_dask.model.errors import InputError
from restart_dask.model.notes import Note
from restart_dask.model.options import (
    PYTHON_ONLY,
    Flag,
    narrowed,
    option_group,
    takes,
)
from restart_dask.model.settings import Target
from restart_dask.parallel.executor import ExecutorOptions
from restart_dask.views.dashboard.search import search_page


@option_group
class IfWhatOptions(Question, TonightOptions, BatchOptions, ExecutorOptions):
    """The scenario and the plan.

    Parameters
    ----------
    scenario
        Ask it of the batch with this overlay. Repeatable.
    workload
        Ask it of this many times the workload.
    save_plan
        Write an overlay that applies the plan.
    save_frontier
        Write each plan of the frontier into this folder, as plan-1.yaml and so on.
    target
        Write the plan as this system's own settings.
    progress
        Called as the search goes on.
    announce
        On a cluster, called with the address of the search's live page.
    """

    scenario: Annotated[Batches | None, Flag("--with")] = None
    workload: float | None = None
    save_plan: Location | None = None
    save_frontier: Location | None = None
    target: Annotated[Target | None, Flag("--for")] = None
    progress: Annotated[Callable[[SearchProgress], None] | None, PYTHON_ONLY] = None
    announce: Annotated[Callable[[str], None] | None, PYTHON_ONLY] = None


@takes(IfWhatOptions)
def if_what(options: IfWhatOptions) -> IfWhat:
    """What is the cheapest set of changes that reaches a goal?

    Returns
    -------
    IfWhat
        The plan with its cost and status, or the best effort and what stands in the way.

    Examples
    --------
    >>> batch = {"jobs": {"load": {"runtime": "2h"}, "report": {"runtime": "1h", "after": "load"}}}
    >>> answer = if_what(batch, shorten="1h", cut="50%")
    >>> answer.status, [action.to_json() for action in answer.actions]
    ('optimal', [{'job': 'load', 'cut': 0.5, 'cost': 1.0}])
    """
    with reading(options) as inputs:
        day = inputs.batch_day(options.batch, as_of=options.as_of, replay=options.replay)
        day = inputs.scenario(day, options.scenario)
        if grown := overlays_for(day.batch, Changes(workload=options.workload)):
            day = day.with_scenario(*grown)
        if options.save_plan is not None:
            # Before the search, whose work would otherwise be lost.
            check_output(Path(options.save_plan), inputs.files)
        question = narrowed(options, Question)
        if options.save_frontier is not None:
            question = replace(question, frontier=True)
            if not Path(options.save_frontier).is_dir():
                raise InputError(f"--save-frontier: there is no folder {options.save_frontier}")
        with (
            options.executor() as executor,
            search_page(
                executor.client, day, question, inputs.files, options.progress, options.announce
            ) as listener,
        ):
            answer = search(day, question, executor, listener)
    if options.save_frontier is not None:
        _save_frontier(answer, Path(options.save_frontier), inputs.files)
    answer = inputs.attached_to(answer)
    if options.target is not None:
        answer = replace(answer, settings=plan_settings(answer, options.target))
    return answer if options.save_plan is None else _saved(answer, Path(options.save_plan))


def _save_frontier(answer: IfWhat, folder: Path, inputs: Collection[str]) -> None:
    paths = [folder / f"plan-{number + 1}.yaml" for number in range(len(answer.frontier))]
    for path in paths:
        check_output(path, inputs)
    for path, point in zip(paths, answer.frontier, strict=True):
        native.write(answer.overlay_of(point), path, comment=f"It costs {point.cost:,.10g}.")


def _saved(answer: IfWhat, path: Path) -> IfWhat:
    warning = "" if answer.reached else "The best effort: this plan does not reach its goal."
    native.write(answer.overlay, path, comment=warning)
    if answer.reached:
        return answer
    caveat = Note("approximated", f"{path} holds the best effort, which does not reach the goal")
    return replace(answer, notes=(caveat, *answer.notes))
