"""The best timeout for a system that gives every try the same one, the last included.

Such a system fails the job once its retries run out. A job that does is charged all its tries, and
then a rerun by hand without a limit.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from restart_dask.restarting.answer import Advice, json_number
from restart_dask.restarting.moments import CompletionTime
from restart_dask.restarting.policy import Policy
from restart_dask.restarting.question import MARGIN

RUNNING_OUT = 1e-3
"""The most runs that may use up their retries, if tries are fresh: one night in three years."""
MOST_KILLED_IN_DOUBT = 0.2
"""If slow stays slow, every run that is killed once fails. So until retries show otherwise, only
stragglers are killed, however much a tighter timeout would gain."""
_CANDIDATES = 200


class Timeout(NamedTuple):
    """One limit for all tries, and what comes of it."""

    timeout: float
    retries: int
    retry_delay: float
    mean: float
    """If tries are fresh draws, as is `runs_out`."""
    runs_out: float
    """The chance that every try is killed, so that the job fails."""
    runs_out_if_slow_stays_slow: float

    def to_json(self) -> dict[str, Any]:
        return {key: json_number(value) for key, value in self._asdict().items()}


def best_timeout(
    advice: Advice, *, most_retries: int, retry_delay: float = 0.0, latency: float = 0.0
) -> Timeout | None:
    """The timeout that serves the advice's objective best, or None if none is safe and gains.

    Each retry costs its delay, the system's `latency` and the advice's overhead. There are as few
    retries as keep the chance of running out below `RUNNING_OUT`.
    """
    try_time, question = advice.try_time, advice.question
    if try_time is None or not advice.policy:
        return None
    if question.restarts is not None:
        most_retries = min(most_retries, question.restarts)
    margin, shortest = 1 + MARGIN * (advice.tries is not None), min(advice.policy.limits)
    plain = CompletionTime.of(try_time, Policy())
    longest = min(float(plain.quantile(1 - RUNNING_OUT)) * margin, 1e6 * shortest)
    limits = np.geomspace(shortest, max(longest, shortest), _CANDIDATES)
    # A try counts on meeting its timeout only with the margin to spare.
    killed = try_time.survival(limits / margin * (1 + 1e-9))
    needed = math.log(RUNNING_OUT) / np.log(np.clip(killed, 1e-300, 1 - 1e-12))
    tries = np.maximum(np.ceil(needed - 1e-9), 2)
    overhead = advice.policy.overhead + retry_delay + latency
    padded = np.where(np.arange(most_retries + 1) < tries[:, None], limits[:, None], math.inf)
    completion = CompletionTime(try_time, padded, overhead)
    cost, allowed = completion.cost(question), tries <= most_retries + 1
    if not advice.retries.trusted:
        allowed &= killed <= MOST_KILLED_IN_DOUBT
    if question.is_mean and np.isfinite(plain.cost(question)):
        if_slow = plain.cost(question) + killed * tries * (limits + overhead)
        cost = advice.retries.fresh * cost + (1 - advice.retries.fresh) * if_slow
    elif question.objective == "moment" and not np.isfinite(plain.cost(question)):
        # The rerun by hand may never end, so the tries before it decide.
        cost = CompletionTime(try_time, limits[:, None], overhead, endless=True).cost(question)
    best = int(np.where(allowed, cost, math.inf).argmin())
    if not (allowed[best] and cost[best] < plain.cost(question)):
        return None
    slow = float(try_time.survival(limits[best : best + 1])[0])
    mean, count = float(completion.moments[best, 1]), int(tries[best])
    return Timeout(float(limits[best]), count - 1, retry_delay, mean, slow**count, slow)
