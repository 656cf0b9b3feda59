"""Restart advice as it is returned: the policy, what it achieves, and what it costs."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.model.result import Result
from restart_dask.restarting.dependence import RetryEvidence
from restart_dask.restarting.learning import CONFIDENCE
from restart_dask.restarting.moments import CompletionTime, TryTime
from restart_dask.restarting.optimiser import Approximations, approximations
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import DEFAULT_RESTARTS, RestartQuestion
from restart_dask.restarting.tabulated import TabulatedDistribution

if TYPE_CHECKING:
    import pandas as pd

Verdict = Literal["restart", "no gain", "too little data", "dependent"]

VOUCHED = RetryEvidence(vouched=True)
MIXED_JOBS = (
    "The rows are of several jobs, and a slow job stays slow when restarted: "
    "choose one with --job, or give --by."
)
_NEXT_STEPS = {
    MIXED_JOBS: "Ask again for one job with --job, or for each with --by job.",
    "restart": "Give the limits to `exec`, or ask for them --for your scheduler.",
    "no gain": "Let tries run. To end sooner, ask `if-what` for a batch, or --hedge for calls.",
    "too little data": "Measure more tries, killed ones included, and ask again.",
    "dependent": "Find what slow tries share. If the order means nothing, give --independent.",
}


def next_step(verdict: str, why: str) -> str:
    return _NEXT_STEPS.get(why) or _NEXT_STEPS[verdict]


@dataclass(frozen=True)
class PolicyOutcome:
    """The completion time under one policy. What the data cannot tell is NaN."""

    moment: float
    mean: float
    probability: float | None = None
    """Of ending by the deadline."""
    quantile: float | None = None

    @classmethod
    def of(
        cls, try_time: TryTime | None, policy: Policy, question: RestartQuestion, more: float = 0.0
    ) -> Self:
        """With `more` added to the cost in the question's objective."""
        moment = mean = cost = math.nan
        if try_time is not None:
            completion = CompletionTime.of(try_time, policy)
            mean, moment = completion.moments[[1, question.moment]].tolist()
            cost = float(completion.cost(question)) + more
        if question.objective == "deadline":
            return cls(moment, mean, probability=1 - cost)
        if question.objective == "quantile":
            return cls(moment, mean, quantile=cost)
        return cls(cost, cost if question.moment == 1 else mean)

    @property
    def cost(self) -> float:
        """The figure that the question minimises."""
        if self.probability is not None:
            return 1 - self.probability
        return self.moment if self.quantile is None else self.quantile

    def to_json(self) -> dict[str, Any]:
        return {key: json_number(value) for key, value in asdict(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Advice(Result):
    """When to kill a try and restart it, if at all."""

    question: RestartQuestion
    policy: Policy
    verdict: Verdict
    why: str
    """The reason for the verdict, in a sentence or two."""
    try_time: TryTime | None
    """The time of one try, as written or as measured. None if no try has ended."""
    model: str
    """The distribution behind the limits: the written one, or the best on held-out tries."""
    tries: int | None = None
    """How many were measured."""
    gain: float | None = 0.0
    """The share of the objective saved, if tries are fresh draws. None if it stays infinite."""
    interval: tuple[float, float] | None = None
    """Around a gain that was learned from a sample."""
    optimism: float = 0.0
    """How much worse the objective was on held-out tries. `outcome` includes it."""
    retries: RetryEvidence = VOUCHED
    """Whether a new try is known to be a fresh draw. For a written distribution it is."""
    potential_gain: float | None = None
    """Where that is in doubt: the gain of the best policy, if it were known."""

    def __repr__(self) -> str:
        limits = ", ".join(f"{limit:.4g}" for limit in self.policy.limits)
        return f"<Advice: {f'restart after {limits} s' if limits else 'do not restart'}>"

    @property
    def restart_after(self) -> tuple[float, ...]:
        """The limit of each try but the last, in seconds."""
        return self.policy.limits

    @property
    def next_step(self) -> str:
        """What to do about the answer."""
        if self.potential_gain is not None:
            return (
                "To find out, record the retries (a `try` column, or the journal of `run` or "
                "`exec`); if you know already, give --fresh-tries or the job key `fresh_tries`."
            )
        if self.verdict == "dependent" and self.retries.refuted:
            return "Find what slow runs share, such as a large input, and record it as `workload`."
        return next_step(self.verdict, self.why)

    @cached_property
    def outcome(self) -> PolicyOutcome:
        """Under the advice, if tries are fresh draws."""
        return PolicyOutcome.of(self.try_time, self.policy, self.question, self.optimism)

    @cached_property
    def baseline(self) -> PolicyOutcome:
        """Without restarts."""
        return PolicyOutcome.of(self.try_time, Policy(), self.question)

    @cached_property
    def extra_work(self) -> tuple[float, float]:
        """The restarts in the average run, and the seconds that they throw away."""
        if self.try_time is None:
            return 0.0, 0.0
        kills = CompletionTime.of(self.try_time, self.policy).kills
        return float(kills.sum()), float(kills @ np.add(self.policy.limits, self.policy.overhead))

    @property
    def worst_delay(self) -> float:
        """How much later a run ends whose every try is slow."""
        return math.inf if self.policy.endless else self.policy.starts[-1]

    @cached_property
    def mean_if_slow_stays_slow(self) -> float:
        """The mean if every try of a run would take exactly as long as its first."""
        if self.try_time is None or not self.policy:
            return self.baseline.mean
        limits = np.array(self.policy.limits)
        outlasts = self.try_time.survival(np.maximum.accumulate(limits))
        delay = math.inf if self.policy.endless else outlasts @ (limits + self.policy.overhead)
        return self.baseline.mean + float(delay)

    @cached_property
    def approximations(self) -> Approximations | None:
        """The paper's left, bulk and right limits, for a moment of a written distribution."""
        if (
            not isinstance(self.try_time, TabulatedDistribution)
            or self.question.objective != "moment"
        ):
            return None
        return approximations(self.try_time, self.policy.overhead)

    @cached_property
    def comparison(self) -> Mapping[str, tuple[Policy, PolicyOutcome]]:
        """The advice beside common practice. Restarts are left out where they are no fresh draw."""
        rows = {"no restart": (Policy(), self.baseline)}
        if self.policy:
            rows = {"advice": (self.policy, self.outcome)} | rows
        if self.try_time is None or self.verdict in ("dependent", "too little data"):
            return rows
        for name, policy in _rivals(self.try_time, self.question, self.policy.overhead).items():
            rows[name] = policy, PolicyOutcome.of(self.try_time, policy, self.question)
        return rows

    def completion(self, policy: Policy | None = None) -> CompletionTime | None:
        """The distribution of the time over all tries, if each is a fresh draw.

        Parameters
        ----------
        policy
            By default the advised one.

        Returns
        -------
        CompletionTime or None
            With `survival`, `quantile` and `moments`. None if no measured try has finished.
        """
        chosen = self.policy if policy is None else policy
        return None if self.try_time is None else CompletionTime.of(self.try_time, chosen)

    def cost_by_limit(self, limits: Floats) -> Floats:
        """The objective if every restart had the same limit.

        Parameters
        ----------
        limits
            The limits to try, in seconds.

        Returns
        -------
        numpy.ndarray
            The objective for each.
        """
        if self.try_time is None:
            return np.full(len(limits), math.nan)
        same = np.repeat(limits[:, None], self.question.restarts or 1, axis=1)
        endless = self.question.restarts is None
        return CompletionTime(self.try_time, same, self.policy.overhead, endless).cost(
            self.question
        )

    def _answer(self) -> dict[str, Any]:
        question, (restarts, seconds) = self.question, self.extra_work
        limits = self.approximations._asdict() if self.approximations else {}
        optional = {
            "deadline": question.deadline,
            "quantile_level": question.quantile,
            "tries": self.tries,
            "potential_gain": self.potential_gain,
            "gain_interval": self.interval and [*self.interval],
            "confidence": self.interval and CONFIDENCE,
            "approximations": {key: json_number(value) for key, value in limits.items()} or None,
        }
        return {
            **_judged(self.policy, self.outcome),
            "baseline": self.baseline.to_json(),
            "verdict": self.verdict,
            "why": self.why,
            "next_step": self.next_step,
            "fresh_tries": self.retries.to_json(),
            "objective": question.objective,
            "overhead": self.policy.overhead,
            "model": self.model,
            "gain": self.gain,
            "extra_work": {"restarts": json_number(restarts), "seconds": json_number(seconds)},
            "if_slow_stays_slow": {
                "delay": json_number(self.worst_delay),
                "mean": json_number(self.mean_if_slow_stays_slow),
            },
            "comparison": {name: _judged(*row) for name, row in self.comparison.items()},
        } | {key: value for key, value in optional.items() if value is not None}

    def to_pandas(self) -> "pd.DataFrame":
        """The comparison, with a row for each policy."""
        import pandas as pd

        rows = {name: _row(*row) for name, row in self.comparison.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("policy")


def luby(count: int) -> list[int]:
    """The start of the universal sequence of Luby, Sinclair and Zuckerman.

    >>> luby(10)
    [1, 1, 2, 1, 1, 2, 4, 1, 1, 2]
    """
    sequence = [1]
    while len(sequence) < count:
        sequence += [*sequence, 2 * sequence[-1]]
    return sequence[:count]


def _rivals(try_time: TryTime, question: RestartQuestion, overhead: float) -> dict[str, Policy]:
    median, p95, p99 = (
        CompletionTime.of(try_time, Policy()).quantile(np.array([0.5, 0.95, 0.99])).tolist()
    )
    endless = question.restarts is None
    count = 1 if question.restarts is None else question.restarts
    timeouts = {"timeout at P95": p95, "timeout at P99": p99, "your timeout": question.timeout}
    rivals = {
        name: Policy((limit,) * count, overhead, endless)
        for name, limit in timeouts.items()
        if limit and limit < math.inf
    }
    if 0 < median < math.inf:
        multiples = luby(DEFAULT_RESTARTS * 10 if endless else count)
        rivals["Luby's sequence"] = Policy(tuple(median * times for times in multiples), overhead)
    return rivals


def _judged(policy: Policy, outcome: PolicyOutcome) -> dict[str, Any]:
    endless = {"endless": True} if policy.endless else {}
    return {"restart_after": [*policy.limits], **endless, **outcome.to_json()}


def _row(policy: Policy, outcome: PolicyOutcome) -> dict[str, Any]:
    figures = {key: value for key, value in asdict(outcome).items() if value is not None}
    return {"restart_after": policy.limits, **figures}


def json_number(value: float | None) -> float | str | None:
    """JSON has neither infinity nor NaN."""
    if value is None or math.isnan(value):
        return None
    return "inf" if math.isinf(value) else value
