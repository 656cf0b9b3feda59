"""The cheapest set of changes that reaches a goal."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from restart_dask.analysis.scenarios import overlays_for
from restart_dask.api.inputs import Batches, Location, Options, option, reading, where_from
from restart_dask.formats import native
from restart_dask.ifwhat.answer import IfWhat
from restart_dask.ifwhat.question import (
    DEFAULT_CONFIDENCE,
    DEFAULT_TIME_LIMIT,
    Method,
    Question,
    Shortening,
)
from restart_dask.ifwhat.search import search
from restart_dask.ifwhat.time_limit import SearchProgress
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.errors import InputError
from restart_dask.model.levers import Lever
from restart_dask.model.notes import Note
from restart_dask.model.units import DurationLike, parse_duration, parse_fraction
from restart_dask.parallel.executor import connect
from restart_dask.views.dashboard.search import search_page


def if_what(
    batch: Batches,
    *,
    shorten: DurationLike | None = None,
    finish_by: str | None = None,
    meet_slas: bool = False,
    cut: float | str | None = None,
    start_earlier: DurationLike | None = None,
    budget: float | None = None,
    leave: str | Sequence[str] = (),
    scenario: Batches | None = None,
    workload: float | None = None,
    confidence: float | str | None = None,
    joint: bool = False,
    typical: bool = False,
    method: Method = "auto",
    time_limit: DurationLike = DEFAULT_TIME_LIMIT,
    frontier: bool = False,
    as_of: str | None = None,
    replay: bool = False,
    save_plan: Location | None = None,
    nights: int = 10_000,
    seed: int = 0,
    progress: Callable[[SearchProgress], None] | None = None,
    announce: Callable[[str], None] | None = None,
    **options: Unpack[Options],
) -> IfWhat:
    """The cheapest set of changes that reaches a goal. `docs/if-what.md` explains each option.

    Where run times vary, the plan holds at a `confidence`, by default 95%. `scenario` is the
    command's ``--with``, `progress` is called as the search goes on, and on a cluster `announce`
    gets the address of its live page.

    >>> batch = {"jobs": {"load": {"runtime": "2h"}, "report": {"runtime": "1h", "after": "load"}}}
    >>> answer = if_what(batch, shorten="1h", cut="50%")
    >>> answer.status, [action.to_json() for action in answer.actions]
    ('optimal', [{'job': 'load', 'cut': 0.5, 'cost': 1.0}])
    """
    if typical and confidence is not None:
        raise InputError("--typical plans for one night, so it takes no --confidence")
    level = option("confidence", parse_fraction, confidence)
    with reading(options) as inputs:
        night = inputs.night(batch, as_of=as_of, replay=replay)
        night = _under_load(inputs.scenario(night, scenario), workload)
        if save_plan is not None:
            _check_destination(Path(save_plan), [batch, scenario, options.get("history")])
        question = Question(
            shorten=option("shorten", _shortening, shorten),
            finish_by=option("finish-by", night.day.seconds, finish_by),
            meet_slas=meet_slas,
            cut=option("cut", _cut, cut),
            start_earlier=option("start-earlier", _earlier_start, start_earlier),
            budget=math.inf if budget is None else float(budget),
            leave=(leave,) if isinstance(leave, str) else tuple(leave),
            confidence=None if typical else DEFAULT_CONFIDENCE if level is None else level,
            joint=joint,
            method=method,
            time_limit=option("time-limit", parse_duration, time_limit) or 0.0,
            frontier=frontier,
            nights=nights,
            seed=seed,
        )
        with (
            connect(**where_from(options)) as executor,
            search_page(executor.client, progress, announce) as listener,
        ):
            answer = search(night, question, executor, listener)
    return answer if save_plan is None else _saved(answer, Path(save_plan))


def _shortening(given: DurationLike) -> Shortening:
    if isinstance(given, str) and given.strip().endswith("%"):
        return Shortening(share=parse_fraction(given))
    return Shortening(seconds=parse_duration(given))


def _cut(given: float | str) -> Lever:
    return Lever(cut=parse_fraction(given), cost=1)


def _earlier_start(given: DurationLike) -> Lever:
    return Lever(start_earlier=parse_duration(given), cost=1)


def _under_load(night: BatchDay, workload: float | None) -> BatchDay:
    grown = overlays_for(night.batch, {} if workload is None else {"workload": workload})
    return night.with_scenario(*grown) if grown else night


def _check_destination(path: Path, inputs: list[object]) -> None:
    """Before the search, whose work would otherwise be lost."""
    if not path.parent.is_dir():
        raise InputError(f"--save-plan: there is no folder {path.parent}")
    for given in inputs:
        for each in given if isinstance(given, list | tuple) else [given]:
            if isinstance(each, str | Path) and Path(each).resolve() == path.resolve():
                raise InputError(f"--save-plan: {path} is an input, and would be overwritten")


def _saved(answer: IfWhat, path: Path) -> IfWhat:
    warning = "" if answer.reached else "The best effort: this plan does not reach its goal."
    native.write(answer.overlay, path, comment=warning)
    if answer.reached:
        return answer
    caveat = Note("approximated", f"{path} holds the best effort, which does not reach the goal")
    return replace(answer, notes=(caveat, *answer.notes))
