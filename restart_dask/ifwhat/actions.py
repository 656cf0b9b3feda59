"""A lever as it would work on one night, and plans, which are sets of them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from restart_dask.model.levers import Lever

HOST = -1
"""The `node` of an offer to a host."""


@dataclass(frozen=True, order=True, slots=True)
class Action:
    """One lever of one job or host. Offers sort in the order of the graph, hosts first."""

    key: tuple[int, int]
    shift: float = 0.0
    """Seconds by which the start moves forward."""
    name: str = field(compare=False, kw_only=True)
    lever: Lever = field(compare=False, kw_only=True)
    kind: str = field(compare=False, kw_only=True)
    node: int = field(compare=False, kw_only=True)
    host: str | None = field(compare=False, default=None)
    factors: Mapping[float | None, float] = field(compare=False, default_factory=dict)
    """On a job's run time, for each number of CPUs that its host may buy, and for `None`."""
    speedups: Mapping[int, float] = field(compare=False, default_factory=dict)
    """A host's factor on the run time of each node."""
    limits: tuple[float, ...] = field(compare=False, default=())
    """The restart policy."""
    dropped: int = field(compare=False, default=-1)
    """The node that is no longer waited for."""
    root_after: int = field(compare=False, default=0)
    """If not 0, so many drops leave the job to start when the day opens."""

    @property
    def cost(self) -> float:
        return self.lever.cost

    @property
    def owner(self) -> Literal["job", "host"]:
        return "host" if self.node == HOST else "job"

    @property
    def group(self) -> tuple[int, str, str]:
        """A plan takes at most one offer of each group."""
        return self.node, "run" if self.factors else self.kind, self.lever.drop or self.name


Plan: TypeAlias = frozenset[Action]

NOTHING: Plan = frozenset()


class Found(NamedTuple):
    """The best plan that a search has, and a cost that none beats: infinite if none exists."""

    plan: Plan | None
    bound: float

    @property
    def cost(self) -> float:
        return math.inf if self.plan is None else cost_of(self.plan)


def cost_of(plan: Iterable[Action]) -> float:
    return math.fsum(offer.cost for offer in plan)


def affordable(cost: float, budget: float) -> bool:
    """Prices such as 0.1 and 0.2 fit a budget of 0.3."""
    return cost < math.inf and cost <= budget * (1 + 1e-12)


def adding(plan: Plan, *offers: Action) -> Plan:
    """The plan with these offers in place of any of their groups. Later ones win."""
    return frozenset({offer.group: offer for offer in (*plan, *offers)}.values())


def strongest(offers: Iterable[Action]) -> Plan:
    """The offer of each group that seems to do most."""

    def strength(offer: Action) -> tuple[float, float]:
        size = offer.shift or offer.lever.slots or offer.lever.cpus or 0.0
        return -min(offer.factors.values()) if offer.factors else size, -offer.cost

    helpful = (offer for offer in offers if min(offer.factors.values(), default=0) <= 1)
    return adding(NOTHING, *sorted(sorted(helpful), key=strength))


def factors_of(plan: Plan) -> dict[int, float]:
    """What a plan multiplies each node's run time by."""
    bought = [offer for offer in plan if offer.node == HOST and offer.kind == "cpus"]
    cpus: dict[str | None, float | None] = {offer.name: offer.lever.cpus for offer in bought}
    factors = {node: factor for offer in bought for node, factor in offer.speedups.items()}
    return factors | {
        offer.node: offer.factors[cpus.get(offer.host)] for offer in plan if offer.factors
    }


def new_roots(offers: Iterable[Action]) -> list[int]:
    """The nodes that lose every dependency and have no start time of their own."""
    distinct = {(each.node, each.root_after, each.dropped) for each in offers if each.root_after}
    drops = Counter(drop[:2] for drop in distinct)
    return [node for (node, needed), count in drops.items() if count == needed]
