"""Simulated nights of a batch: their draws, and what comes of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from restart_dask.model.batch_day import BatchDay
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.job import Job
from restart_dask.parallel.executor import Executor
from restart_dask.restarting.policy import Policy
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.schedule.build import likeliest, with_every_side
from restart_dask.schedule.kernel import Draws
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.simulate.draws import Nodes, drawn
from restart_dask.simulate.monte_carlo import MonteCarlo, Tally
from restart_dask.simulate.sampler import BLOCK, RESTART, RETRY, RUNTIME, SamplerTables
from restart_dask.simulate.sampler_tables import sampler_tables, with_limits
from restart_dask.simulate.sparing import spared_policies

CHANCES = (0.05, 0.5, 0.95)
"""The quantiles that are reported of every end."""

TRACED_BLOCKS = 10
"""Of nights on which criticality is counted: enough for a standard error under one point."""

DETAILED_DRAWS = 30_000_000
"""Each job's ends are counted on the traced nights, and on more up to so many jobs times nights."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """What came of some nights."""

    first_start: Floats
    end: Floats
    """Above `UNFINISHED` on a night when a job failed for good."""
    all_met: Flags
    chances: Floats
    """For each SLA, the share of nights on which it was met."""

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

    problem: Problem
    seed: int
    plain_tables: SamplerTables
    """Without restart policies."""
    policies: Mapping[int, Policy]
    """The restart policy of each node that has one, written or learned."""
    learned: Flags
    """The nodes whose policy is learned, and so follows their run time."""
    runtimes_vary: bool

    @classmethod
    def of(
        cls, day: BatchDay, seed: int = 0, model: RuntimeModel | None = None, *, final: bool = False
    ) -> "Simulation":
        """Without a `model`, one is fitted. See `from_medians` for `final`."""
        return cls.from_medians(day, Medians.of(day, model), seed, final=final)

    @classmethod
    def from_medians(
        cls, day: BatchDay, medians: Medians, seed: int = 0, *, final: bool = False
    ) -> "Simulation":
        """A `final` one is quicker to make, but is not prepared for further restart policies."""
        whole = with_every_side(day, medians)
        learned = whole.instances.by_node(day.scheduled, _learns_its_limits)
        policies = {} if day.replay else _policies(day, medians, whole, final)
        may_restart = np.isin(np.arange(len(learned)), list(policies))
        if not final:
            may_restart |= whole.instances.by_node(day.scheduled, "restartable") > 0
        tables = sampler_tables(day, medians, whole, seed, may_restart)
        simulation = cls(
            likeliest(whole),
            seed,
            tables,
            policies,
            learned > 0,
            medians.varies or bool((tables.sources.table[RUNTIME] >= 0).any()),
        )
        automatic = {node: it for node, it in simulation.policies.items() if learned[node]}
        return simulation.with_policies(
            spared_policies(simulation.problem, simulation.tables, automatic)
        )

    @property
    def varies(self) -> bool:
        """Whether simulated nights can differ from the typical one, in which no try is killed."""
        runtime = self.problem.runtime
        kills = (it.limit(1) < runtime[node] for node, it in self.policies.items())
        return self.runtimes_vary or self.problem.branches.vary or any(kills)

    @property
    def has_limits(self) -> Flags:
        """The nodes whose time is not in proportion to their speed, as a try may be killed."""
        nodes = self.tables.nodes
        return np.asarray(np.isfinite(nodes.timeout) | (nodes.first_limit < nodes.last_limit))

    def with_policies(self, policies: Mapping[int, Policy]) -> "Simulation":
        """With these nodes' policies replaced."""
        return replace(self, policies={**self.policies, **policies})

    def draws(self, nights: range, nodes: Nodes | None = None) -> Draws:
        """Those of some nodes, or of all. A run time covers all tries; a skipped job has none."""
        return drawn(self.problem, self.tables, nights, nodes)

    def varied(self, policies: Mapping[int, Policy], scales: Mapping[int, float]) -> "Simulation":
        """The same nights, with other policies or with run times multiplied, for some nodes.

        A factor applies before limits and timeouts. The `problem` stays as it is.
        """
        sources = self.plain_tables.sources.copy()
        for source in (RUNTIME, RETRY, RESTART):
            sources["size"][source, list(scales)] *= list(scales.values())
        following = {
            node: self.policies[node].scaled(factor)
            for node, factor in scales.items()
            if self.learned[node] and node in self.policies
        }
        tables = self.plain_tables._replace(sources=sources)
        return replace(self, plain_tables=tables).with_policies({**following, **policies})

    def outcome(self, nights: range, executor: Executor | None = None) -> Outcome:
        monte_carlo = MonteCarlo.of(self.problem, self.tables)
        return _outcome(monte_carlo.tally(nights, executor or Executor()))

    def summary(self, nights: range, executor: Executor | None = None) -> SimulationSummary:
        """The `outcome` of the same nights, with the figures of each job and process."""
        nodes = len(self.problem.graph)
        blocks = TRACED_BLOCKS, max(TRACED_BLOCKS, DETAILED_DRAWS // (BLOCK * nodes))
        traced, detailed = (nights[: it * BLOCK - nights.start % BLOCK] for it in blocks)
        monte_carlo = MonteCarlo.of(self.problem, self.tables).with_bins()
        monte_carlo = replace(monte_carlo, traced=traced, detailed=detailed)
        tally = monte_carlo.tally(nights, executor or Executor())
        quantiles = monte_carlo.quantiles(tally, CHANCES)
        return SimulationSummary(
            _outcome(tally),
            quantiles[:nodes],
            dict(zip(self.problem.instances.by_process, quantiles[nodes:], strict=False)),
            tally.critical / len(traced),
        )

    @cached_property
    def tables(self) -> SamplerTables:
        progress, tables = self.problem.progress, self.plain_tables
        to_run = {node: it for node, it in self.policies.items() if np.isnan(progress.end[node])}
        return with_limits(tables, to_run, progress.kills) if to_run else tables


def _learns_its_limits(job: Job) -> bool:
    return job.restart_after == "auto"


def _policies(day: BatchDay, medians: Medians, problem: Problem, final: bool) -> dict[int, Policy]:
    """A job that a timeout or an operator may kill has one too, for what the next try would be."""
    jobs = day.scheduled.jobs
    running = (
        problem.graph.names[node] for node in np.flatnonzero(problem.progress.running) if not final
    )
    killed = {*running, *(name for name, job in jobs.items() if job.timeout and job.retries)}
    if not killed and not any(job.restart_after for job in jobs.values()):
        return {}
    from restart_dask.runtimes.restart_advice import tonights_policies, unlimited

    found = {name: unlimited(day, medians, name) for name in sorted(killed)}
    return {
        node: policy
        for name, policy in (found | tonights_policies(day, medians)).items()
        for node in problem.instances.nodes_of(name).tolist()
    }


def _outcome(tally: Tally) -> Outcome:
    return Outcome(tally.first_start, tally.end, tally.all_met, tally.met / len(tally.end))
