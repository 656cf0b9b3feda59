"""What restart or hedging advice minimises, in words."""

import math

from restart_dask.model.units import format_duration
from restart_dask.restarting.answer import PolicyOutcome
from restart_dask.restarting.question import RestartQuestion
from restart_dask.views.words import chance, roughly


def objective_name(question: RestartQuestion) -> str:
    if question.deadline is not None:
        return f"the chance of ending within {format_duration(question.deadline)}"
    if question.quantile is not None:
        return f"P{100 * question.quantile:g}"
    return "the mean" if question.moment == 1 else f"moment {question.moment}"


def objective_header(question: RestartQuestion) -> str:
    return objective_name(question).removeprefix("the ")


def objective_value(outcome: PolicyOutcome, question: RestartQuestion) -> str:
    if outcome.probability is not None:
        return "unknown" if math.isnan(outcome.probability) else chance(outcome.probability)
    if outcome.quantile is not None:
        return roughly(outcome.quantile)
    if question.moment == 1 or not math.isfinite(outcome.moment):
        return roughly(outcome.moment)
    return f"{outcome.moment:.4g} s^{question.moment}"
