"""Restart advice as it is returned: the policy, what it achieves, and what it costs."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.model.result import Result
from restart_dask.restarting.completion import Completion, RunTime
from restart_dask.restarting.curve import Curve
from restart_dask.restarting.learning import CONFIDENCE
from restart_dask.restarting.optimiser import Approximations, approximations
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import DEFAULT_RESTARTS, Question

if TYPE_CHECKING:
    import datetime as dt

    import pandas as pd

Verdict = Literal["restart", "no gain", "too little data", "dependent"]


@dataclass(frozen=True)
class Outcome:
    """The completion time under one policy. What the data cannot tell is NaN."""

    moment: float
    mean: float
    probability: float | None = None
    """Of ending by the deadline."""
    quantile: float | None = None

    @classmethod
    def of(cls, run: RunTime | None, policy: Policy, question: Question, more: float = 0.0) -> Self:
        """With `more` added to the cost in the question's objective."""
        moment = mean = cost = math.nan
        if run is not None:
            completion = Completion.of(run, policy)
            mean, moment = completion.moments[[1, question.moment]].tolist()
            cost = float(completion.cost(question)) + more
        if question.objective == "deadline":
            return cls(moment, mean, probability=1 - cost)
        if question.objective == "quantile":
            return cls(moment, mean, quantile=cost)
        return cls(cost, cost if question.moment == 1 else mean)

    def to_json(self) -> dict[str, Any]:
        return {key: _number(value) for key, value in asdict(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Advice(Result):
    """When to kill a try and restart it, if at all."""

    question: Question
    policy: Policy
    verdict: Verdict
    why: str
    """The reason for the verdict, in a sentence or two."""
    run: RunTime | None
    """The time of one try, as written or as measured. None if no try has ended."""
    model: str
    """The distribution behind the limits: the written one, or the best on held-out tries."""
    tries: int | None = None
    """How many were measured."""
    gain: float | None = 0.0
    """The share of the objective that the policy saves. None if it is infinite either way."""
    interval: tuple[float, float] | None = None
    """Around a gain that was learned from a sample."""
    optimism: float = 0.0
    """How much worse the objective was on held-out tries. `outcome` includes it."""

    def __repr__(self) -> str:
        limits = ", ".join(f"{limit:.4g}" for limit in self.policy.limits)
        return f"<Advice: {f'restart after {limits} s' if limits else 'do not restart'}>"

    @property
    def restart_after(self) -> tuple[float, ...]:
        return self.policy.limits

    @cached_property
    def outcome(self) -> Outcome:
        return Outcome.of(self.run, self.policy, self.question, self.optimism)

    @cached_property
    def baseline(self) -> Outcome:
        """Without restarts."""
        return Outcome.of(self.run, Policy(), self.question)

    @cached_property
    def extra_work(self) -> tuple[float, float]:
        """The restarts in the average run, and the seconds that they throw away."""
        if self.run is None:
            return 0.0, 0.0
        kills = Completion.of(self.run, self.policy).kills
        return float(kills.sum()), float(kills @ np.add(self.policy.limits, self.policy.overhead))

    @property
    def worst_delay(self) -> float:
        """How much later a run ends whose every try is slow."""
        return math.inf if self.policy.endless else self.policy.starts[-1]

    @cached_property
    def mean_if_slow_stays_slow(self) -> float:
        """The mean if every try of a run would take exactly as long as its first."""
        if self.run is None or not self.policy:
            return self.baseline.mean
        limits = np.array(self.policy.limits)
        outlasts = self.run.survival(np.maximum.accumulate(limits))
        delay = math.inf if self.policy.endless else outlasts @ (limits + self.policy.overhead)
        return self.baseline.mean + float(delay)

    @cached_property
    def approximations(self) -> Approximations | None:
        """The paper's left, bulk and right limits, for a moment of a written distribution."""
        if not isinstance(self.run, Curve) or self.question.objective != "moment":
            return None
        return approximations(self.run, self.policy.overhead)

    @cached_property
    def comparison(self) -> Mapping[str, tuple[Policy, Outcome]]:
        """The advice beside common practice. Restarts are left out where they are no fresh draw."""
        rows = {"no restart": (Policy(), self.baseline)}
        if self.policy:
            rows = {"advice": (self.policy, self.outcome)} | rows
        if self.run is None or self.verdict in ("dependent", "too little data"):
            return rows
        for name, policy in _rivals(self.run, self.question, self.policy.overhead).items():
            rows[name] = policy, Outcome.of(self.run, policy, self.question)
        return rows

    def completion(self, policy: Policy | None = None) -> Completion | None:
        """The distribution of the completion time, by default under the advice."""
        chosen = self.policy if policy is None else policy
        return None if self.run is None else Completion.of(self.run, chosen)

    def cost_by_limit(self, limits: Floats) -> Floats:
        """The objective if every restart had the same limit, for each of `limits`."""
        if self.run is None:
            return np.full(len(limits), math.nan)
        same = np.repeat(limits[:, None], self.question.restarts or 1, axis=1)
        endless = self.question.restarts is None
        return Completion(self.run, same, self.policy.overhead, endless).cost(self.question)

    def _answer(self) -> dict[str, Any]:
        question, (restarts, seconds) = self.question, self.extra_work
        limits = self.approximations._asdict() if self.approximations else {}
        optional = {
            "deadline": question.deadline,
            "quantile_level": question.quantile,
            "tries": self.tries,
            "gain_interval": self.interval and [*self.interval],
            "confidence": self.interval and CONFIDENCE,
            "approximations": {key: _number(value) for key, value in limits.items()} or None,
        }
        return {
            **_judged(self.policy, self.outcome),
            "baseline": self.baseline.to_json(),
            "verdict": self.verdict,
            "why": self.why,
            "objective": question.objective,
            "overhead": self.policy.overhead,
            "model": self.model,
            "gain": self.gain,
            "extra_work": {"restarts": _number(restarts), "seconds": _number(seconds)},
            "if_slow_stays_slow": {
                "delay": _number(self.worst_delay),
                "mean": _number(self.mean_if_slow_stays_slow),
            },
            "comparison": {name: _judged(*row) for name, row in self.comparison.items()},
        } | {key: value for key, value in optional.items() if value is not None}

    def to_pandas(self) -> "pd.DataFrame":
        """The comparison, with a row for each policy."""
        import pandas as pd

        rows = {name: _row(*row) for name, row in self.comparison.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("policy")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BatchAdvice(Result):
    """Advice for each restartable job of a batch, at its level on one date."""

    date: "dt.date"
    jobs: Mapping[str, Advice]

    def __repr__(self) -> str:
        restarted = sum(bool(advice.policy) for advice in self.jobs.values())
        return f"<BatchAdvice for {self.date}: restart {restarted:,} of {len(self.jobs):,} jobs>"

    def _answer(self) -> dict[str, Any]:
        jobs = {name: advice.to_json() for name, advice in self.jobs.items()}
        return {"date": self.date.isoformat(), "jobs": jobs}

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        rows = {
            name: {"verdict": it.verdict, "gain": it.gain} | _row(it.policy, it.outcome)
            for name, it in self.jobs.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("job")


def luby(count: int) -> list[int]:
    """The start of the universal sequence of Luby, Sinclair and Zuckerman.

    >>> luby(10)
    [1, 1, 2, 1, 1, 2, 4, 1, 1, 2]
    """
    sequence = [1]
    while len(sequence) < count:
        sequence += [*sequence, 2 * sequence[-1]]
    return sequence[:count]


def _rivals(run: RunTime, question: Question, overhead: float) -> dict[str, Policy]:
    median, p95, p99 = Completion.of(run, Policy()).quantile(np.array([0.5, 0.95, 0.99])).tolist()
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


def _judged(policy: Policy, outcome: Outcome) -> dict[str, Any]:
    endless = {"endless": True} if policy.endless else {}
    return {"restart_after": [*policy.limits], **endless, **outcome.to_json()}


def _row(policy: Policy, outcome: Outcome) -> dict[str, Any]:
    figures = {key: value for key, value in asdict(outcome).items() if value is not None}
    return {"restart_after": policy.limits, **figures}


def _number(value: float | None) -> float | str | None:
    """JSON has neither infinity nor NaN."""
    if value is None or math.isnan(value):
        return None
    return "inf" if math.isinf(value) else value
