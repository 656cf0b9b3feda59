"""Splitting targets into sets that no action links, which can be planned for apart."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from restart_dask.ifwhat.levers.actions import Action, Plan, group_numbers
from restart_dask.ifwhat.scenarios import upstream
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.slas import SlaConstraint


class Component(NamedTuple):
    """Some targets with the actions that bear on them. It is small enough to send with a task."""

    places: list[int]
    """Of its targets, among all."""
    targets: tuple[SlaConstraint, ...]
    actions: tuple[Action, ...]
    screened: bool = False

    def share(self, plan: Plan) -> Plan:
        """Those of a plan's actions that are its own."""
        keys = {action.key for action in self.actions}
        return frozenset(action for action in plan if action.key in keys)


def independent(
    problem: Problem, targets: Mapping[int, SlaConstraint], actions: Sequence[Action]
) -> list[Component]:
    """`targets` are given by their places."""
    pairs = [(each.node, at) for at, action in enumerate(actions) for each in action.changes]
    node, action = np.reshape(pairs, (-1, 2)).T.astype(np.int64)
    group = group_numbers(actions)
    of_target, of_group = np.arange(len(targets)), np.full(len(actions), -1)
    for at, target in enumerate(targets.values()):
        reached = group[action[upstream(problem, [target])[node]]]
        linked = np.setdiff1d(of_group[reached], -1)
        of_target[np.isin(of_target, linked)] = at
        of_group[np.isin(of_group, linked)] = of_group[reached] = at
    components = []
    for label in dict.fromkeys(of_target.tolist()):
        places = list(compress(targets, of_target == label))
        own = tuple(actions[at] for at in np.flatnonzero(of_group[group] == label).tolist())
        components.append(Component(places, tuple(targets[at] for at in places), own))
    return components
