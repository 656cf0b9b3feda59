"""A lever as it works on one night, and plans, which are sets of such actions.

An action lists its `NodeChange`s to the arrays of the `Problem`. Simulation, the exact network and
the local search read only those, so none of them knows the kinds of lever.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import total_ordering
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from restart_dask.ifwhat.levers.tonight import Key, Tonight
from restart_dask.model.graph import Indices
from restart_dask.model.levers import Lever
from restart_dask.restarting.policy import Policy


class Aspect(IntEnum):
    """What a `NodeChange` bears on."""

    RUNTIME, RELEASE, QUEUE, DEPENDENCY = range(4)


class Variant(NamedTuple):
    """Another way to draw a node's run time, for a change that is not in proportion to it."""

    node: int
    policy: Policy | None = None
    scale: float = 1.0


class NodeChange(NamedTuple):
    """What an action does to one node."""

    aspect: Aspect
    node: int
    factor: float = 1.0
    """On the run time. For a queue, a guess at that on the time for which it holds others up."""
    variant: Variant | None = None
    """If given, simulated nights take the run time from this, and not from the `factor`."""
    seconds: float = 0.0
    """By which the release moves forward."""
    edge: int = -1
    """The dependency that is dropped, as a place in the graph's predecessors."""
    given: Key | None = None
    """It holds only if the plan has this action too, and then replaces the earlier changes."""


@total_ordering
@dataclass(frozen=True, eq=False)
class Action(ABC):
    """One lever of one job or host. It acts on all of a job's instances, and is paid for once.

    Actions sort in the order of the graph, hosts first.
    """

    owner: ClassVar[str] = "job"
    kind: ClassVar[str]
    """The key of `Lever` that it stands for."""

    key: Key
    name: str
    lever: Lever
    changes: tuple[NodeChange, ...]

    @classmethod
    @abstractmethod
    def offered(cls, key: Key, name: str, lever: Lever, tonight: Tonight) -> Self | None:
        """The lever as an action, or None where it can do nothing on this night."""

    @abstractmethod
    def describe(self) -> str:
        """What it does, in words that can follow the name of its job or host."""

    def overlay(self, tonight: Tonight, plan: "Plan") -> dict[str, Any]:
        """The keys of its job or host that apply it, given the owner's other actions."""
        return {self.kind: self.value}

    def correction(self, tonight: Tonight, draft: Callable[[], Tonight]) -> dict[str, Any]:
        """Keys that make up for what a `draft` of the plan's overlay does besides."""
        return {}

    def benefit(self) -> dict[str, Any]:
        """What the lever's own keys do not tell, for JSON."""
        return {}

    @classmethod
    def choice(cls, lever: Lever) -> str:
        """Levers of one owner that make the same choice are alternatives."""
        return cls.kind

    @property
    def group(self) -> tuple[str, str, str]:
        """A plan takes at most one action of each group."""
        return self.owner, self.name, self.choice(self.lever)

    @property
    def strength(self) -> float:
        """Ranks the actions of a group by how much they seem to help."""
        return self.shift or 1 - min((each.factor for each in self.changes), default=1.0)

    @property
    def value(self) -> Any:
        return getattr(self.lever, self.kind)

    @property
    def cost(self) -> float:
        return self.lever.cost

    @property
    def shift(self) -> float:
        """Seconds by which it moves a start, of which a plan may take only a part."""
        return self.changes[0].seconds

    def with_shift(self, seconds: float) -> Self:
        changes = tuple(each._replace(seconds=seconds) for each in self.changes)
        lever = self.lever.model_copy(update={self.kind: seconds})
        return replace(self, lever=lever, changes=changes)

    def to_json(self) -> dict[str, Any]:
        return {self.owner: self.name} | self.lever.to_json()

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Action) and self.key == other.key and self.shift == other.shift

    def __lt__(self, other: "Action") -> bool:
        return self.key < other.key


Plan: TypeAlias = frozenset[Action]

NOTHING: Plan = frozenset()


class Found(NamedTuple):
    """The best plan that a search has, and a cost that none beats: infinite if none exists."""

    plan: Plan | None
    bound: float
    attempt: Plan = NOTHING
    """Without a `plan`, where the search stood when the time ran out."""
    chances_without: Mapping[Action, float] = {}
    """For the actions that were tried and found to be needed, the chance that showed it."""

    @property
    def cost(self) -> float:
        return math.inf if self.plan is None else cost_of(self.plan)


def cost_of(plan: Iterable[Action]) -> float:
    return math.fsum(action.cost for action in plan)


def affordable(cost: float, budget: float) -> bool:
    """Prices such as 0.1 and 0.2 fit a budget of 0.3."""
    return cost < math.inf and cost <= budget * (1 + 1e-12)


def strongest(actions: Iterable[Action]) -> Plan:
    """The action of each group that seems to help most, unless it seems to do harm."""
    ranked = sorted(actions, key=lambda each: (each.strength, -each.cost, each.key))
    return frozenset({each.group: each for each in ranked if each.strength >= 0}.values())


def group_numbers(actions: Iterable[Action]) -> Indices:
    """A number for each action's group, from 0."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(it.group, len(numbers)) for it in actions], np.int32)


def changes_of(plan: Plan) -> Iterator[NodeChange]:
    """Those that hold in a plan. Of two that set the same run time, the later one counts."""
    given = {None, *(action.key for action in plan)}
    for action in sorted(plan, key=attrgetter("key")):
        yield from (each for each in action.changes if each.given in given)
