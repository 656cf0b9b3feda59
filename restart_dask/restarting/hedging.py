"""When to start a backup beside a slow call, within a budget of extra calls.

Backups start at set delays after the call, the first try to finish wins, and the others are
cancelled. With fresh tries the call is still running at time t with a chance of S(t) times the
product of S(t − delay). The search is over a first delay, an even gap and a number of backups.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.model.result import Result
from restart_dask.model.sample import Sample
from restart_dask.restarting.advice import check_independence
from restart_dask.restarting.answer import VOUCHED, PolicyOutcome, json_number, next_step
from restart_dask.restarting.dependence import RetryEvidence
from restart_dask.restarting.distributions import Distribution
from restart_dask.restarting.kaplan_meier import StepDistribution
from restart_dask.restarting.measurements import Measurements
from restart_dask.restarting.question import LEAST_GAIN, RestartQuestion
from restart_dask.restarting.tabulated import TabulatedDistribution

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_BUDGET = 0.1
MOST_BACKUPS = 4
"""As in gRPC, which allows five tries of a call."""

_GAPS = np.append(0, 2.0 ** np.arange(-4, 3.1, 0.5))
"""Between backups, as multiples of the first delay or of the median, whichever is longer."""
_OF_THE_BUDGET = np.append(np.linspace(1, 0.05, 39), [0.02, 0.01])
"""How much of it the first backup may take."""
_AS_GOOD = 1.005
"""Of the delays that come this close to the best, those with the least load are advised."""
_SEARCH_POINTS, _REPORT_POINTS = 512, 16_384
"""Times at which the survival is integrated."""


class HedgeOutcome(NamedTuple):
    """What some delays achieve, if each try is a fresh draw."""

    hedge_after: tuple[float, ...]
    outcome: PolicyOutcome
    p99: float
    extra_load: float
    """Backups for each call."""
    load_if_slow_stays_slow: float

    def to_json(self) -> dict[str, Any]:
        figures = {"p99": json_number(self.p99), "extra_load": self.extra_load}
        return {"hedge_after": [*self.hedge_after], **self.outcome.to_json(), **figures}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HedgeAdvice(Result):
    """When to start backups of a call that is still running, if at all."""

    question: RestartQuestion
    budget: float
    """The most extra calls, as a share."""
    try_time: StepDistribution | None
    verdict: str
    """``"hedge"``, or why not: as for `Advice`."""
    why: str
    hedge_after: tuple[float, ...] = ()
    """Seconds from the start of the call to that of each backup."""
    tries: int | None = None
    retries: RetryEvidence = VOUCHED

    @cached_property
    def comparison(self) -> Mapping[str, HedgeOutcome]:
        """The advice beside no backup, and beside the common rule of one at P95."""
        if self.try_time is None:
            return {}
        rows = {"advice": self.hedge_after} if self.hedge_after else {}
        rows["no backup"] = ()
        if self.verdict in ("hedge", "no gain"):
            rows["backup at P95"] = (float(_outlasted_by(self.try_time, np.array(0.05))),)
        return {name: _judged(self.try_time, it, self.question) for name, it in rows.items()}

    @property
    def gain(self) -> float:
        """The share of the objective that is saved, if tries are fresh draws."""
        if not self.hedge_after:
            return 0.0
        after, before = (self.comparison[it].outcome.cost for it in ("advice", "no backup"))
        return 1 - after / before

    @property
    def next_step(self) -> str:
        """What to do about the answer."""
        if self.hedge_after:
            return "In Python, `hedged` learns such delays by itself. For gRPC, add --for grpc."
        if self.verdict == "no gain":
            return "Send no backups, or ask again with a larger --budget."
        return next_step(self.verdict, self.why)

    def _answer(self) -> dict[str, Any]:
        rows = {name: row.to_json() for name, row in self.comparison.items()}
        advised = self.comparison.get("advice")
        return {
            **rows.get("advice", rows.get("no backup", {"hedge_after": []})),
            "baseline": rows.get("no backup"),
            "verdict": self.verdict,
            "why": self.why,
            "next_step": self.next_step,
            "objective": self.question.objective,
            "budget": self.budget,
            "gain": self.gain,
            "tries": self.tries,
            "fresh_tries": self.retries.to_json(),
            "if_slow_stays_slow": {"extra_load": advised.load_if_slow_stays_slow if advised else 0},
            "comparison": rows,
        }

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        rows = {name: row.to_json() for name, row in self.comparison.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("policy")


def advise_hedging(
    given: Sample | Distribution,
    question: RestartQuestion,
    budget: float = DEFAULT_BUDGET,
    *,
    seed: int = 0,
    evenly: bool = False,
) -> HedgeAdvice:
    """The best delays within the budget. With `evenly`, the gap equals the first delay.

    >>> advise_hedging(Sample.of([2.0] * 97 + [500.0] * 3), RestartQuestion(restarts=2)).hedge_after
    (2.5, 5.0)
    """
    why = "Within the budget, backups would gain next to nothing."
    nothing = HedgeAdvice(
        question=question, budget=budget, try_time=None, verdict="no gain", why=why
    )
    if isinstance(given, Distribution):
        measured, estimate = None, _discretised(given, question.moment)
        nothing, candidates = replace(nothing, try_time=estimate), estimate.times
    else:
        measured = Measurements.of(given, question)
        nothing = replace(
            nothing, tries=measured.tries, retries=measured.retries, notes=measured.sample.notes
        )
        if measured.shortage:
            return replace(nothing, verdict="too little data", why=measured.shortage)
        estimate = measured.finite.estimate(question.moment)
        nothing = replace(nothing, try_time=estimate)
        candidates = measured.limits_above(estimate.times, margin=0.0)
    delays = _best_delays(estimate, candidates, question, budget, evenly)
    advice = replace(nothing, hedge_after=delays, verdict="hedge")
    if not delays or not advice.gain >= LEAST_GAIN:
        return nothing
    if measured is None:
        return replace(advice, why="Each try is taken to be a fresh draw from the distribution.")
    dependent, why = check_independence(measured, estimate, delays[0], seed)
    return replace(nothing, verdict="dependent", why=why) if dependent else replace(advice, why=why)


def _best_delays(
    estimate: StepDistribution,
    candidates: Floats,
    question: RestartQuestion,
    budget: float,
    evenly: bool,
) -> tuple[float, ...]:
    """`candidates` holds a delay for each of the estimate's times, just above it."""
    most = min(MOST_BACKUPS if question.restarts is None else question.restarts, MOST_BACKUPS)
    shares = np.append(min(budget, 1) * _OF_THE_BUDGET, budget * 0.5 ** np.arange(1, 4))
    first = np.unique(candidates[estimate.times.searchsorted(_outlasted_by(estimate, shares))])
    median = _outlasted_by(estimate, np.array(0.5))
    gaps = first[:, None] if evenly else np.maximum(first, median)[:, None] * _GAPS
    delays = (first[:, None, None] + gaps[..., None] * np.arange(most)).reshape(gaps.size, most)
    times = _grid(estimate, question, _SEARCH_POINTS)
    running, overhead = estimate.survival(times), question.overhead or 0.0
    found: list[tuple[float, float, tuple[float, ...]]] = []
    found.append((float(_cost(times, running, question)), 0.0, ()))
    for count in range(1, most + 1):
        running = running * estimate.survival(times - delays[:, count - 1 : count] - overhead)
        loads, costs = _load(estimate, delays[:, :count], overhead), _cost(times, running, question)
        rows = zip(costs, loads, map(tuple, delays[:, :count].tolist()), strict=True)
        found += [row for row in rows if row[1] <= budget * (1 + 1e-9)]
    least = min(cost for cost, _, _ in found)
    good = (it for it in found if it[0] <= least * _AS_GOOD)
    return min(good, key=lambda it: (it[1], it[0]))[2]


def _judged(
    estimate: StepDistribution, delays: tuple[float, ...], question: RestartQuestion
) -> HedgeOutcome:
    times, overhead = _grid(estimate, question, _REPORT_POINTS), question.overhead or 0.0
    starts = np.array([0, *np.add(delays, overhead)])
    running = estimate.survival(times - starts[:, None]).prod(0)
    plain = RestartQuestion()
    questions = (
        question,
        replace(plain, moment=question.moment),
        plain,
        replace(plain, quantile=0.99),
    )
    cost, moment, mean, p99 = (float(_cost(times, running, it)) for it in questions)
    probability = None if question.deadline is None else 1 - cost
    outcome = PolicyOutcome(moment, mean, probability, None if question.quantile is None else cost)
    load = float(_load(estimate, np.array(delays), overhead))
    return HedgeOutcome(
        delays, outcome, p99, load, float(estimate.survival(np.array(delays)).sum())
    )


def _load(estimate: StepDistribution, delays: Floats, overhead: float) -> Floats:
    """The expected backups: each is sent unless the call or an earlier backup has finished."""
    ages = delays[..., :, None] - delays[..., None, :] - overhead
    earlier = np.where(np.tri(delays.shape[-1], k=-1), estimate.survival(ages), 1)
    return np.asarray((estimate.survival(delays) * earlier.prod(-1)).sum(-1))


def _cost(times: Floats, running: Floats, question: RestartQuestion) -> Floats:
    """The objective, from the chance that the call is still running at each time."""
    if question.deadline is not None:
        return running[..., times.searchsorted(question.deadline)]
    if question.quantile is not None:
        return np.asarray(times[(running <= (1 - question.quantile) * (1 + 1e-9)).argmax(-1)])
    return np.asarray((running[..., 1:] + running[..., :-1]) / 2 @ np.diff(times**question.moment))


def _grid(estimate: StepDistribution, question: RestartQuestion, points: int) -> Floats:
    longest = max(estimate.times[-1], 1e-9)
    shortest = max(float(_outlasted_by(estimate, np.array(0.999))), longest * 1e-12)
    return np.union1d(np.geomspace(shortest * 0.999, longest, points), [0, question.deadline or 0])


def _outlasted_by(estimate: StepDistribution, shares: Floats) -> Floats:
    """The earliest times that at most these shares of tries outlast."""
    return np.asarray(estimate.times[(-estimate.beyond[1:]).searchsorted(-shares * (1 + 1e-9))])


def _discretised(distribution: Distribution, order: int) -> StepDistribution:
    """Finely, up to the run in a billion that is slowest."""
    tabulated = TabulatedDistribution.of(distribution, 0)
    times = np.geomspace(tabulated.cells.times[0], tabulated.cells.times[-1], _REPORT_POINTS)
    left = np.minimum.accumulate(tabulated.survival(np.sqrt(times[:-1]) * np.sqrt(times[1:])))
    return StepDistribution(times, -np.diff(left, prepend=1.0, append=0.0), order)
