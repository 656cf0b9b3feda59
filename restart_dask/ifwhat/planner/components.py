"""Splitting targets into sets that no action links, which can be planned for apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from restart_dask.ifwhat.levers.actions import Action, group_numbers
from restart_dask.ifwhat.scenarios import upstream
from restart_dask.ifwhat.targets import Targets
from restart_dask.model.graph import Graph


class Linked(NamedTuple):
    targets: list[int]
    """Places among those that were given."""
    actions: tuple[Action, ...]


def independent(graph: Graph, targets: Targets, actions: Sequence[Action]) -> list[Linked]:
    """Each set of targets with the actions that bear on it. Queues are ignored."""
    pairs = [(each.node, at) for at, action in enumerate(actions) for each in action.changes]
    node, action = np.reshape(pairs, (-1, 2)).T.astype(np.int64)
    group = group_numbers(actions)
    reached = [np.unique(group[action[upstream(graph, [target])[node]]]) for target in targets]
    count = len(actions) + len(targets)
    rows = np.repeat(np.arange(len(actions), count), [len(each) for each in reached])
    links = sparse.coo_array((np.ones(len(rows)), (rows, np.concatenate(reached))), (count, count))
    _, label = connected_components(links, directed=False)
    of_action, of_target = label[group], label[len(actions) :]
    return [
        Linked(
            np.flatnonzero(of_target == each).tolist(),
            tuple(actions[at] for at in np.flatnonzero(of_action == each).tolist()),
        )
        for each in dict.fromkeys(of_target.tolist())
    ]
