"""Taking out of a plan what it does not need: whole actions, and the surplus of each shift."""

import math
from collections.abc import Iterable

from restart_dask.ifwhat.evaluate import Evaluator
from restart_dask.ifwhat.levers.actions import Action, Plan
from restart_dask.ifwhat.losses import losses, shows_in_slack
from restart_dask.schedule.slas import ON_TIME_WITHIN

JUMPS = 12
SHIFTING_WORK = 200_000_000
"""Nodes times nights, times the shifts that are shortened one by one: some seconds at most."""


def trimmed(evaluator: Evaluator, plan: Plan, suspects: Iterable[Action]) -> Plan:
    """Without each of `suspects`, the dearest first, that the plan can do without.

    Needless actions come in runs, so twice as many are tried after each success.
    """
    pending = sorted(suspects, key=lambda action: (-action.cost, action.key))
    size, screened, refused = 1, None, True
    while pending and not evaluator.limit.expired:
        if refused and screened is not plan and len(pending) > 2:
            easy = (action for action in pending if shows_in_slack(evaluator, action))
            late = _late_without(evaluator, plan, easy)
            pending, screened = (
                [it for it in pending if late.get(it, 0) <= 2 * ON_TIME_WITHIN],
                plan,
            )
        if pending and evaluator.meets(smaller := plan.difference(pending[:size])):
            plan, pending, size, refused = smaller, pending[size:], 2 * size, False
        elif size > 1:
            size = max(min(size, len(pending)) // 2, 1)
        else:
            pending, refused = pending[1:], True
    return plan


def with_least_shifts(evaluator: Evaluator, plan: Plan) -> Plan:
    """With each start moved forward only as far as is needed."""
    shifts = sorted(action for action in plan if action.shift)
    if shifts and len(evaluator.nights) == 1:
        # Without a shift the goal is missed by some time, so at least that much of it is needed.
        late = _late_without(evaluator, plan, shifts)
        eased = plan.difference(late).union(_shifted(evaluator, it, late[it]) for it in late)
        if evaluator.meets(eased):
            return eased
    for action in shifts[: SHIFTING_WORK // (evaluator.scenarios.work * len(evaluator.nights))]:
        others = plan - {action}
        plan = others | {_least_shift(evaluator, others, action)}
    return plan


def _late_without(
    evaluator: Evaluator, plan: Plan, actions: Iterable[Action]
) -> dict[Action, float]:
    late_by, lost = evaluator.score(plan).row_late_by, losses(evaluator, plan, actions)
    return {action: float((late_by + loss.late_by).max()) for action, loss in lost.items()}


def _least_shift(evaluator: Evaluator, others: Plan, action: Action) -> Action:
    """Jump ahead by what is still missing, which often lands on it exactly; then bisect."""
    short, too_little, enough = action.with_shift(0.0), 0.0, action
    for _ in range(JUMPS):
        if short == action or evaluator.limit.expired:
            break
        score = evaluator.score(others | {short})
        if score.met and short.shift and not evaluator.limit.expired:
            return short
        too_little, short = short.shift, _shifted(evaluator, action, short.shift + score.worst)
    while not evaluator.limit.expired:
        half = _shifted(evaluator, action, (too_little + enough.shift) / 2)
        if not too_little < half.shift < enough.shift:
            break
        if evaluator.meets(others | {half}):
            enough = half
        else:
            too_little = half.shift
    return enough


def _shifted(evaluator: Evaluator, action: Action, seconds: float) -> Action:
    """To the microsecond where run times are known, and otherwise to the second."""
    exact = max(round(min(seconds, action.shift), 6), 1e-6)
    shift = exact if len(evaluator.nights) == 1 else float(math.ceil(exact))
    return action.with_shift(min(shift, action.shift))
