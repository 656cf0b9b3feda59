"""Simulated nights of a batch: their draws, and what comes of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Flags, Floats
from restart_dask.parallel.executor import Executor
from restart_dask.restarting.policy import Policy
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.simulate.monte_carlo import MonteCarlo, Score, drawn
from restart_dask.simulate.sampler import BLOCK, SamplerTables
from restart_dask.simulate.sampler_tables import dice_for, tries_for

CHANCES = (0.05, 0.5, 0.95)
"""The quantiles that are reported of every end."""

TRACED_BLOCKS = 10
"""Of nights on which criticality is counted: enough for a standard error under one point."""


class Draws(NamedTuple):
    """``[node, night]``, as `Problem.lanes` takes them."""

    release: Floats
    lag: Floats
    runtime: Floats


@dataclass(frozen=True, eq=False)
class Outcome:
    """What came of some nights."""

    first_start: Floats
    end: Floats
    """Above `UNFINISHED` on a night when a job failed for good."""
    all_met: Flags
    chances: Floats
    """For each promise, the share of nights on which it was met."""

    @property
    def all_met_chance(self) -> float:
        return float(self.all_met.mean())

    @property
    def unfinished_chance(self) -> float:
        return float((self.end > UNFINISHED).mean())

    def end_quantile(self, chance: float) -> float:
        """The end of one of the nights that finished, by which that share of them had."""
        finished = self.end[self.end <= UNFINISHED]
        return float(
            np.quantile(finished if len(finished) else self.end, chance, method="inverted_cdf")
        )


@dataclass(frozen=True, eq=False)
class SimulationSummary:
    """An outcome, and how each job fared. Quantiles are at `CHANCES`."""

    outcome: Outcome
    end_quantiles: Floats
    """``[node, chance]``."""
    process_quantiles: dict[str, Floats]
    criticality: Floats
    """For each node, the share of nights on which it was on the critical path."""


@dataclass(frozen=True, eq=False)
class Simulation:
    """A night's number and the seed decide all its draws, in every scenario."""

    timeline: Problem
    seed: int = 0

    @classmethod
    def of(cls, night: BatchDay, seed: int = 0) -> "Simulation":
        return cls(Problem.of(night), seed)

    def changed(self, night: BatchDay) -> "Simulation":
        """A scenario of the same night, for which history need not be fitted again."""
        return Simulation(self.timeline.changed(night), self.seed)

    @property
    def varies(self) -> bool:
        """Whether simulated nights can differ from the typical one, in which no try is killed."""
        outlook = self.timeline.outlook
        return outlook.varies or (
            not outlook.night.replay
            and any(
                policy.limits and policy.limits[0] < outlook.runtime[node]
                for node, policy in self.policies.items()
            )
        )

    @cached_property
    def policies(self) -> dict[int, Policy]:
        """The restart policy of each node that has one, written or learned."""
        night, outlook = self.timeline.night, self.timeline.outlook
        names = [name for name, job in night.scheduled.jobs.items() if job.restart_after]
        if not names:
            return {}
        from restart_dask.runtimes.restart_advice import policies

        node = self.timeline.graph.node
        medians = {name: float(outlook.runtime[node[name]]) for name in names}
        found = policies(night, outlook.past.profiles if outlook.past else None, medians=medians)
        return {node[name]: policy for name, policy in found.items()}

    def draws(self, nights: range) -> Draws:
        return Draws(*drawn(self._dice, np.arange(len(self.timeline.graph)), nights))

    def runtimes(self, node: int, nights: range, restart_after: tuple[float, ...]) -> Floats:
        """One job's row of `draws`, if these were its restart limits."""
        tries = tries_for(self.timeline, {node: Policy(tuple(restart_after))})
        dice = self._dice_for_any_policy._replace(tries=tries)
        return np.asarray(drawn(dice, np.array([node]), nights)[2, 0])

    def outcome(self, nights: range, executor: Executor | None = None) -> Outcome:
        return _outcome(
            MonteCarlo.of(self.timeline, self._dice).score(nights, executor or Executor())
        )

    def odds(self, nights: range, executor: Executor | None = None) -> SimulationSummary:
        """The `outcome` of the same nights, with the figures of each job and process."""
        game, nodes = MonteCarlo.of(self.timeline, self._dice).sighted(), len(self.timeline.graph)
        traced = nights[: TRACED_BLOCKS * BLOCK - nights.start % BLOCK]
        score = replace(game, traced=traced).score(nights, executor or Executor())
        quantiles = game.quantiles(score, CHANCES)
        return SimulationSummary(
            _outcome(score),
            quantiles[:nodes],
            dict(zip(game.processes, quantiles[nodes:], strict=False)),
            score.counts.critical / len(traced),
        )

    @cached_property
    def _dice(self) -> SamplerTables:
        return dice_for(self.timeline, self.policies, self.seed, restarts=bool(self.policies))

    @cached_property
    def _dice_for_any_policy(self) -> SamplerTables:
        return dice_for(self.timeline, {}, self.seed, restarts=True)


def _outcome(score: Score) -> Outcome:
    return Outcome(score.first_start, score.end, score.all_met, score.counts.met / len(score.end))
