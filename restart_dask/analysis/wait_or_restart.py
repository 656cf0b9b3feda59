"""Whether to kill a running try, by what that does to tonight's SLAs.

Each choice is simulated on the same nights: let the try run, restart it now, or restart it at one
of some later times if it is still running then.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from restart_dask.analysis.live import live_nights
from restart_dask.model.batch_day import BatchDay
from restart_dask.model.clock import Day
from restart_dask.model.graph import Flags, Floats
from restart_dask.model.notes import Note
from restart_dask.parallel.executor import Executor
from restart_dask.restarting.groups import BatchAdvice
from restart_dask.restarting.policy import Policy
from restart_dask.runtimes.restart_advice import may_restart
from restart_dask.schedule.blocked import blocked
from restart_dask.schedule.slas import SlaConstraint
from restart_dask.simulate.draws import Nodes
from restart_dask.simulate.simulation import Simulation

if TYPE_CHECKING:
    import pandas as pd

_MOST_DRAWS, _FEWEST_JUDGED = 250_000_000, 5
"""Nodes times nights times the jobs judged: some ten seconds of one core. Each takes up to nine
simulations of the whole batch."""
WORTH_A_KILL = 0.02
"""The least rise in an SLA's chance for which a job is killed: twice its sampling error."""
_LIKELY_TO_END, _WORTH_A_WAIT = 0.25, 0.05
"""A restart is put off if the try has this chance of ending meanwhile, or if the SLAs gain that
much. Otherwise the earlier is better, since someone must be there to make it on time."""
_AS_GOOD = 0.005
"""Chances that differ by less are the same."""
_LATER = np.array([1 / 32, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4])
"""When else a restart is tried, as shares of the time left until the last deadline at stake."""
_AT_ONCE = 1e-9


class RestartDecision(NamedTuple):
    """What to do about one running job."""

    job: str
    action: Literal["restart now", "wait until", "wait"]
    at: float | None
    """When to restart it if it is still running, in seconds since the day opens."""
    sla: SlaConstraint | None
    """The one that gains most; else the one behind the job that is most at risk, if any."""
    if_waiting: float
    """That SLA's chance if the try runs to its end, or NaN."""
    if_restarted: float
    """And if it is restarted `at` that time, or without one now."""
    restartable: bool
    """If not, the action is to wait, whatever a restart would gain."""
    fresh: float
    """The chance that a new try is a fresh draw, which `if_restarted` allows for."""

    @property
    def gains(self) -> bool:
        """Whether a restart is worth making, were the job `restartable`."""
        return self.at is not None or self.if_restarted >= self.if_waiting + WORTH_A_KILL

    def to_json(self) -> dict[str, Any]:
        chances = {"probability": self.if_waiting, "probability_if_restarted": self.if_restarted}
        return {
            "action": self.action,
            "restart_at": self.at,
            "restartable": self.restartable,
            "fresh": self.fresh,
        } | (self.sla.to_json() | chances if self.sla else {})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LiveAdvice(BatchAdvice):
    """Advice for a batch, and for each job that is running at `as_of`."""

    day: Day
    as_of: float
    running: Mapping[str, RestartDecision]
    """The most urgent first."""
    blocked: tuple[str, ...] = ()
    """The jobs that have failed for good or are on hold, for which no wait helps."""

    def _answer(self) -> dict[str, Any]:
        running = {
            name: {"sla": None} | decision.to_json() for name, decision in self.running.items()
        }
        return super()._answer() | {
            "as_of": self.as_of,
            "running": running,
            "blocked": [*self.blocked],
        }

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        rows = {name: decision.to_json() for name, decision in self.running.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("job")


def restart_now(simulation: Simulation, node: int) -> Policy:
    """The policy that kills a node's running try at once, and lets the next one run."""
    return _restart_at(simulation, node, simulation.problem.now)


def wait_or_restart(
    day: BatchDay,
    simulation: Simulation,
    *,
    jobs: Iterable[str] | None = None,
    executor: Executor | None = None,
) -> tuple[list[RestartDecision], list[Note]]:
    """A decision for each try that is running at `day.as_of`, or for those of some `jobs`.

    Each job is judged by itself, with the others left as they are. The most urgent comes first.
    Where too many are running, a note says that only the likeliest to gain were judged.
    """
    problem, progress = simulation.problem, simulation.problem.progress
    is_input = problem.instances.by_node(day.scheduled, "external") > 0
    trying = progress.running & (progress.try_start < problem.now) & ~is_input
    names, nights, notes = problem.graph.names, range(live_nights(day)), []
    nodes: Nodes = np.flatnonzero(trying & (jobs is None or np.isin(names, [*jobs])))
    most = max(_MOST_DRAWS // (max(len(names), 1) * len(nights)), _FEWEST_JUDGED)
    if len(nodes) > most:
        text = (
            f"a further {len(nodes) - most:,} running jobs are not judged: in a batch this large, "
            f"only the {most} that are furthest behind, before an SLA at risk if any"
        )
        notes.append(Note("skipped", text, tonight=True))
        nodes = _furthest_behind_first(simulation, nights, nodes)[:most]
    asked = [(node, may_restart(day.scheduled.jobs[names[node]])) for node in nodes.tolist()]
    decisions = (executor or Executor()).map(
        _decided, (simulation, nights), asked, name="wait-or-restart", seconds_each=0.05
    )
    return sorted(decisions, key=_urgency), notes


def _furthest_behind_first(simulation: Simulation, nights: range, nodes: Nodes) -> Nodes:
    problem, chances = simulation.problem, simulation.outcome(nights).chances
    at_stake = (problem.slas[it].nodes for it in np.flatnonzero(chances < 1 - WORTH_A_KILL))
    matters = problem.graph.predecessors.reachable(chain.from_iterable(at_stake))
    overrun = problem.now - problem.progress.try_start - problem.median
    return nodes[np.lexsort((-overrun[nodes], ~matters[nodes]))]


def _decided(shared: tuple[Simulation, range], asked: tuple[int, bool]) -> RestartDecision:
    (simulation, nights), (node, restartable) = shared, asked
    problem, own = simulation.problem, simulation.policies[node]
    lost = [place for it in blocked(problem) for place in it.slas]

    def played(policy: Policy) -> Floats:
        chances = simulation.with_policies({node: policy}).outcome(nights).chances.copy()
        chances[lost] = 0
        return chances

    label, behind = problem.instances.labels[node], _slas_behind(simulation, node)
    left_alone = replace(own, limits=(), spared=())
    wait = RestartDecision(label, "wait", None, None, np.nan, np.nan, restartable, own.fresh)
    if not behind.any():
        return wait
    waiting, times = played(left_alone), [problem.now]
    at_stake = [problem.slas[it] for it in np.flatnonzero(behind & (waiting < 1 - WORTH_A_KILL))]
    deadline = max((it.limit for it in at_stake if it.kind.endswith("_by")), default=problem.now)
    if deadline > problem.now and restartable:
        times += (problem.now + (deadline - problem.now) * _LATER).tolist()
    gains = np.array([played(_restart_at(simulation, node, at)) for at in times]) - waiting
    helps = (gains.min(axis=1) > -_AS_GOOD) & (gains.max(axis=1) >= WORTH_A_KILL)
    choice, place = 0, int(np.where(behind, waiting, np.inf).argmin())
    if helps.any():
        total = np.where(helps, gains.sum(axis=1), -np.inf)
        choice = int(np.flatnonzero(total >= total.max() - _AS_GOOD)[-1])
        took = simulation.with_policies({node: left_alone}).draws(nights, np.array([node])).runtime
        may_end = (problem.progress.start[node] + took <= times[choice]).mean()
        if may_end < _LIKELY_TO_END:
            choice = int((total >= total.max() - _WORTH_A_WAIT).argmax())
        place = int(gains[choice].argmax())
        if restartable:
            wait = wait._replace(action="wait until" if choice else "restart now", at=times[choice])
    chances = float(waiting[place]), float(waiting[place] + gains[choice, place])
    return wait._replace(sla=problem.slas[place], if_waiting=chances[0], if_restarted=chances[1])


def _restart_at(simulation: Simulation, node: int, time: float) -> Policy:
    progress = simulation.problem.progress
    limit = max(time - float(progress.try_start[node]), _AT_ONCE)
    # The sampler skips as many limits as there have been kills.
    limits = (limit,) * (int(progress.kills[node]) + 1)
    return replace(simulation.policies[node], limits=limits, spared=())


def _slas_behind(simulation: Simulation, node: int) -> Flags:
    """Those of the job and of all that wait for it, or with limited slots those of any job."""
    problem = simulation.problem
    reached = problem.graph.successors.reachable([node])
    behind = np.array([reached[sla.nodes].any() for sla in problem.slas], np.bool_)
    return behind if behind.any() or not problem.queues else ~behind


def _urgency(decision: RestartDecision) -> tuple[float, float]:
    gain = decision.if_restarted - decision.if_waiting if decision.sla else -1.0
    return np.inf if decision.at is None else decision.at, -gain
