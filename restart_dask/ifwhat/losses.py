"""What each action of a plan is worth: how the targets would fare without it.

Where lateness passes only along dependencies, one backward pass gives the longest path through
each node, and so the loss of every action at once. Elsewhere the plan is scheduled again.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from restart_dask.ifwhat.evaluate import Evaluator
from restart_dask.ifwhat.levers.actions import Action, Aspect, Plan
from restart_dask.ifwhat.scenarios import SCREENED_BLOCKS, NightBlock, ScenarioSet, Schedule
from restart_dask.ifwhat.targets import Score, is_deadline
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.model.graph import Flags, Floats
from restart_dask.schedule.kernel import backward_pass

MEASURING_WORK = 200_000_000
"""Nodes times nights that may be scheduled to measure a plan's actions: about a second."""
FEWEST_NIGHTS, MOST_NIGHTS = 128, 2048
"""An action is measured against the plan on the same nights, so few are needed."""


class Loss(NamedTuple):
    """What is added to each row of a `Score` if its plan does without one action."""

    late_by: Floats
    chance: Floats


class _Measurement(NamedTuple):
    plan: Plan
    by_slack: list[Action]
    others: list[Action]
    joint: bool
    limit: TimeLimit


def losses(evaluator: Evaluator, plan: Plan, actions: Iterable[Action]) -> dict[Action, Loss]:
    """For as many of these actions of a plan as work and time allow, the dearest first."""
    by_slack, others = list[Action](), list[Action]()
    for action in sorted(actions, key=lambda each: (-each.cost, each.key)):
        (by_slack if shows_in_slack(evaluator, action) else others).append(action)
    runs = MEASURING_WORK // evaluator.scenarios.work
    # Drawing a night and passing back through it costs as much as some ten schedules.
    count = int(np.clip(runs // (len(others) + 10), FEWEST_NIGHTS, MOST_NIGHTS))
    nights = evaluator.nights[: count * (SCREENED_BLOCKS if evaluator.scenarios.screened else 1)]
    others = others[: runs // min(count, len(nights))]
    asked = _Measurement(plan, by_slack, others, evaluator.joint, evaluator.limit)
    parts = replace(evaluator, nights=nights).map(_late_without, asked, "measure-actions")
    tables = np.concatenate([it for it in parts if len(it) == len(parts[0])], axis=2)
    plans, rows, _ = tables.shape
    risk = np.tile(np.broadcast_to(evaluator.risk, rows), plans)
    score = Score(tables.reshape(plans * rows, tables.shape[2]), risk, joint=False)
    late_by, chance = (it.reshape(plans, rows) for it in (score.late_by, score.chances))
    with np.errstate(invalid="ignore"):  # An SLA of a skipped job is -inf either way.
        later = np.nan_to_num(late_by[1:] - late_by[0])
    return dict(zip([*by_slack, *others], map(Loss, later, chance[1:] - chance[0]), strict=False))


def shows_in_slack(evaluator: Evaluator, action: Action) -> bool:
    """Whether the longest path through its node is likely to tell what an action's loss does."""
    one_row = evaluator.joint or len(evaluator.scenarios.targets) == 1
    return (
        one_row and evaluator.scenarios.plain and action.owner == "job" and not action.changes[1:]
    )


def _late_without(scenarios: ScenarioSet, block: NightBlock, asked: _Measurement) -> Floats:
    """``[action, row, night]``, after the same for the whole plan."""
    schedule = scenarios.schedule(block, asked.plan)
    tables = [Score(schedule.late, 0, asked.joint).rows]
    slack = _Slack(scenarios, block, schedule) if asked.by_slack else None
    for place, action in enumerate([*asked.by_slack, *asked.others]):
        if slack and place < len(asked.by_slack) and (late := slack.without(action)) is not None:
            tables.append(np.maximum(tables[0], late))
        elif asked.limit.expired:
            break
        else:
            late = scenarios.schedule(block, asked.plan - {action}).late
            tables.append(Score(late, 0, asked.joint).rows)
    return block.padded(np.array(tables))


def overruns(
    scenarios: ScenarioSet, block: NightBlock, schedule: Schedule, binding: Flags | None = None
) -> Floats:
    """How late the worst path through each node is, along the `binding` edges or along all."""
    runtime, edges = schedule.runtime, schedule.graph.predecessors
    binding = np.ones(len(edges.nodes), np.bool_) if binding is None else binding
    latest = np.full(runtime.shape, np.inf)
    for target in filter(is_deadline, scenarios.row_targets):
        due = target.limit + (runtime[target.nodes] if target.kind == "start_by" else 0)
        latest[target.nodes] = np.minimum(latest[target.nodes], due)
    by_night = latest.T.copy()
    for length, night in zip((block.lag + runtime).T.copy(), by_night, strict=True):
        backward_pass(edges, binding, length, night)
    return np.asarray(schedule.times.end - by_night.T)


class _Slack:
    def __init__(self, scenarios: ScenarioSet, block: NightBlock, schedule: Schedule) -> None:
        self.scenarios, self.block, self.schedule = scenarios, block, schedule
        edges = schedule.graph.predecessors
        outright = ~schedule.graph.waits_for_first[edges.owners()]
        self.overrun = overruns(scenarios, block, schedule)
        # A path through an `any` group may not be what decides it.
        certain = self.overrun if outright.all() else overruns(scenarios, block, schedule, outright)
        self.exact = (certain == self.overrun).all(axis=1)
        for target in scenarios.row_targets:
            self.exact[target.nodes] &= target.kind == "end_by"

    def without(self, action: Action) -> Floats | None:
        """The overrun of an action's node once it is taken out, where that follows exactly."""
        scenarios, schedule, change = self.scenarios, self.schedule, action.changes[0]
        row, (start, end) = scenarios.row[change.node], schedule.times
        if change.aspect is Aspect.RUNTIME:
            delay, exact = self.block.runtime[row] - schedule.runtime[row], change.factor <= 1
        elif change.aspect is Aspect.RELEASE:
            delay = schedule.release[row] + change.seconds + self.block.lag[row] - start[row]
            exact = True
        else:
            before = scenarios.row[scenarios.problem.graph.predecessors.nodes[change.edge]]
            delay = end[before] + self.block.lag[row] - start[row]
            # A job that had become a root would stop waiting for the opening.
            exact = len(schedule.graph.predecessors.of(row)) > 0
        return self.overrun[row] + delay if exact and self.exact[row] else None
