"""Taking out of a plan what it does not need, and measuring what the rest is worth."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from restart_dask.ifwhat.actions import Action, Plan
from restart_dask.ifwhat.overruns import Overruns
from restart_dask.ifwhat.scenarios import ScenarioSet
from restart_dask.ifwhat.score import Score
from restart_dask.ifwhat.time_limit import TimeLimit
from restart_dask.schedule.slas import ON_TIME_WITHIN

JUMPS = 12


class Loss(NamedTuple):
    """How the goal fares without one action of a plan."""

    late_by: float
    chance: float


def trimmed(trial: ScenarioSet, plan: Plan, suspects: Iterable[Action], watch: TimeLimit) -> Plan:
    """Remove, the dearest first, each of `suspects` that the plan can do without.

    Needless offers come in runs, so twice as many are tried after each success.
    """
    pending = sorted(suspects, key=lambda offer: (-offer.cost, offer.key))
    size, screened, refused = 1, None, True
    while pending:
        if refused and screened is not plan and len(pending) > 2:
            (trial, pending), screened = _screened(trial, plan, pending), plan
        if watch.expired:
            pending = [offer for offer in pending if not offer.cost]
        if pending and trial.meets(smaller := plan.difference(pending[:size])):
            plan, pending, size, refused = smaller, pending[size:], 2 * size, False
        elif size > 1:
            size = max(min(size, len(pending)) // 2, 1)
        else:
            pending, refused = pending[1:], True
    return plan


def _screened(
    trial: ScenarioSet, plan: Plan, suspects: list[Action]
) -> tuple[ScenarioSet, list[Action]]:
    """The nights that are at stake, and the suspects that are not surely needed."""
    if not trial.plain:
        return trial, suspects
    run = trial.run(plan)
    spare = min(np.max(trial.misses), run.spare.sum())
    needed = {
        offer
        for offer, overrun in Overruns(run, ~run.missed).without(plan).items()
        if (overrun > 2 * ON_TIME_WITHIN).sum() > spare
    }
    left = [offer for offer in suspects if offer not in needed]
    if trial.nights == 1 or not trial.monotone or len(left) <= 2:
        return trial, left
    # A night that is on time with all of them and with none is taken to be so with some.
    nights = np.flatnonzero((run.missed | trial.run(plan.difference(left)).missed).any(axis=0))
    return trial.on(nights) if 0 < len(nights) < trial.nights / 2 else trial, left


def losses(trial: ScenarioSet, plan: Plan, offers: Iterable[Action]) -> dict[Action, Loss]:
    """What becomes of the goal without each of some offers of a plan."""
    run = trial.run(plan)
    in_one_row = trial.nights == 1 or len(run.judged) == 1
    known = Overruns(run).without(plan) if in_one_row else {}
    late = run.late.max(axis=0, keepdims=True, initial=-np.inf)
    found = {}
    for offer in offers:
        if offer in known:
            without = Score(np.maximum(late, known[offer]), int(np.max(trial.misses)), joint=False)
        else:
            without = trial.run(plan - {offer})
        found[offer] = Loss(without.worst, without.chance)
    return found


def with_least_shifts(trial: ScenarioSet, plan: Plan) -> Plan:
    """Move each start forward only as far as is needed.

    Without a shift the goal is missed by some time, so at least that much of it is needed.
    """
    shifts = sorted(offer for offer in plan if offer.shift)
    if not shifts:
        return plan
    least = {
        offer: _shifted(trial, offer, loss.late_by)
        for offer, loss in losses(trial, plan, shifts).items()
    }
    if trial.meets(eased := plan.difference(shifts).union(least.values())):
        return eased
    for offer in shifts:
        others = plan - {offer}
        plan = others | {_least_shift(trial, others, offer)}
    return plan


def _least_shift(trial: ScenarioSet, others: Plan, offer: Action) -> Action:
    """Jump ahead by what is still missing, which often lands on it exactly; then bisect."""
    short = replace(offer, shift=0.0)
    for _ in range(JUMPS):
        run = trial.run(others | {short})
        if run.met and short.shift:
            return short
        too_little = short.shift
        short = _shifted(trial, offer, short.shift + run.worst)
        if short == offer:
            break
    enough = offer
    while too_little < (half := _shifted(trial, offer, (too_little + enough.shift) / 2)).shift:
        if half.shift >= enough.shift:
            break
        if trial.meets(others | {half}):
            enough = half
        else:
            too_little = half.shift
    return enough


def _shifted(trial: ScenarioSet, offer: Action, seconds: float) -> Action:
    """To the microsecond where run times are known, and otherwise to the second."""
    exact = max(round(min(seconds, offer.shift), 6), 1e-6)
    shift = exact if trial.nights == 1 else math.ceil(exact)
    return replace(offer, shift=float(np.minimum(shift, offer.shift)))
