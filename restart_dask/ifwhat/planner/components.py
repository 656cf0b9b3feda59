"""Splitting targets into sets that no action links, which can be planned for apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from restart_dask.ifwhat.levers.actions import Action, group_numbers
from restart_dask.ifwhat.scenarios import upstream
from restart_dask.ifwhat.targets import Targets
from restart_dask.schedule.problem import Problem


class Linked(NamedTuple):
    targets: list[int]
    """Places among those that were given."""
    actions: tuple[Action, ...]


def independent(problem: Problem, targets: Targets, actions: Sequence[Action]) -> list[Linked]:
    """Each set of targets with the actions that bear on it."""
    pairs = [(each.node, at) for at, action in enumerate(actions) for each in action.changes]
    node, action = np.reshape(pairs, (-1, 2)).T.astype(np.int64)
    group = group_numbers(actions)
    of_target, of_group = np.arange(len(targets)), np.full(len(actions), -1)
    for at, target in enumerate(targets):
        reached = group[action[upstream(problem, [target])[node]]]
        linked = np.setdiff1d(of_group[reached], -1)
        of_target[np.isin(of_target, linked)] = at
        of_group[np.isin(of_group, linked)] = of_group[reached] = at
    of_action = of_group[group]
    return [
        Linked(
            np.flatnonzero(of_target == each).tolist(),
            tuple(actions[at] for at in np.flatnonzero(of_action == each).tolist()),
        )
        for each in dict.fromkeys(of_target.tolist())
    ]
