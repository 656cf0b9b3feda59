"""Scoring plans on a set of nights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from restart_dask.ifwhat.levers.actions import Action, Plan
from restart_dask.ifwhat.scenarios import NightBlock, ScenarioSet
from restart_dask.ifwhat.targets import Score
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.model.graph import Floats
from restart_dask.parallel.executor import Executor

_Asked = TypeVar("_Asked")
_Value = TypeVar("_Value")

SECONDS_A_CELL = 1e-8
"""To draw and schedule one node on one night. It only sets the size of tasks."""


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Tries plans on some nights. Blocks of them are tasks, for as long as the `limit` lasts."""

    scenarios: ScenarioSet
    executor: Executor = field(default_factory=Executor)
    limit: TimeLimit = field(default_factory=TimeLimit)
    nights: range = range(1)
    risk: float | Floats = 0.0
    joint: bool = True
    """On one night it makes no difference, and one row is less work."""
    reused: bool = False
    """Whether many plans will be tried, so that the nights are worth keeping."""
    rebuilds: Callable[[Plan], Floats] | None = None
    """Gives the lateness under a plan, where a plan may change which runs take place."""

    def map(
        self,
        function: Callable[[ScenarioSet, NightBlock, _Asked], _Value],
        asked: _Asked,
        name: str,
    ) -> list[_Value]:
        """``function(scenarios, block, asked)`` for the blocks in order, and for at least one."""
        blocks = self.scenarios.blocks(self.nights)
        items = [(function, asked, nights, self.reused) for nights in blocks]
        if len(items) == 1:
            return [_on_block(self.scenarios, items[0])]
        seconds = SECONDS_A_CELL * self.scenarios.work * len(blocks[0])
        done = self.limit.map(
            self.executor, _on_block, self.scenarios, items, name=name, seconds_each=seconds
        )
        return list(done)

    def scored(self, late: Sequence[Floats]) -> Score:
        return Score(np.hstack(late), self.risk, self.joint)

    def score(self, plan: Plan) -> Score:
        if self.rebuilds:
            return self.scored([self.rebuilds(plan)])
        return self.scored(self.map(_late, plan, "simulate-plan"))

    def meets(self, plan: Plan) -> bool:
        score = self.score(plan)
        return score.met and score.nights == len(self.nights)

    def optimistic_bound(self, actions: Sequence[Action]) -> Score:
        """No plan of these actions does better, whatever it costs."""
        return self.scored(self.map(_least_late, actions, "simulate-best-case"))


def _on_block(
    scenarios: ScenarioSet,
    item: tuple[Callable[[ScenarioSet, NightBlock, _Asked], _Value], _Asked, range, bool],
) -> _Value:
    function, asked, nights, keep = item
    return function(scenarios, scenarios.draw(nights, keep=keep), asked)


def _late(scenarios: ScenarioSet, block: NightBlock, plan: Plan) -> Floats:
    return block.padded(scenarios.schedule(block, plan).late)


def _least_late(scenarios: ScenarioSet, block: NightBlock, actions: Sequence[Action]) -> Floats:
    return block.padded(scenarios.optimistic(block, actions).late)
