"""Greedy repair: add whichever offer removes most lateness for its price, until none is left."""

from dataclasses import replace

import numpy as np

from restart_dask.ifwhat.actions import Action, Plan, adding, cost_of, factors_of
from restart_dask.ifwhat.candidates import Offers
from restart_dask.ifwhat.overruns import Overruns
from restart_dask.ifwhat.scenarios import Run, ScenarioSet
from restart_dask.ifwhat.score import HOPELESS
from restart_dask.ifwhat.time_limit import TimeLimit

SHORTLIST = 4
"""Offers that are tried at each step; up to `PATIENCE` times as many while none helps."""
PATIENCE = 5


def repaired(
    trial: ScenarioSet, plan: Plan, offers: Offers, barred: Plan, ceiling: float, watch: TimeLimit
) -> Plan | None:
    """The plan with what it lacks to meet the targets; None if not found below the `ceiling`."""
    spent, haste = set(barred | plan), 1
    while not (run := trial.run(plan)).met:
        late_nights = _late_nights(run)
        while not (run := late_nights.run(plan)).met:
            if watch.expired:
                # With no time left to compare offers, ever more of the likeliest are taken at once.
                step, haste = [*promising(run, plan, offers, spent)][:haste], 2 * haste
            else:
                step = _best_step(run, plan, offers, spent)
            if not step and run.trial.nights > 1:
                # The nights that counted are beyond help, but excused or unsampled ones may not be.
                step = _best_step(replace(trial, misses=0).run(plan), plan, offers, spent)
                late_nights = replace(late_nights, misses=late_nights.nights)
            if not step or cost_of(plan) > ceiling:
                return None
            spent.update(step)
            plan = adding(plan, *step)
    return plan


def _late_nights(run: Run) -> ScenarioSet:
    """A lever seldom makes a good night late. Far from the goal, a sample of the rest will do."""
    trial = run.trial
    nights = np.flatnonzero(run.missed[run.spare < 0].any(axis=0))
    stride = max(1, len(nights) // max(int(np.max(trial.misses)), 64))
    if (run.missed[:, nights[::stride]].sum(axis=1) <= trial.misses // stride).all():
        stride = 1
    return replace(trial.on(nights[::stride]), misses=trial.misses // stride)


def _best_step(run: Run, plan: Plan, offers: Offers, spent: set[Action]) -> list[Action]:
    """Offers are tried until none of the rest can hope to beat the best."""
    ranked = promising(run, plan, offers, spent)
    hopes = dict.fromkeys((offer for offer in offers.hosts if offer not in spent), np.inf)
    best: list[Action] = []
    cost, best_worth = cost_of(plan), 0.0
    for tries, (offer, hope) in enumerate((hopes | ranked).items(), -len(hopes)):
        if hope < best_worth or tries >= SHORTLIST * (1 if best else PATIENCE):
            break
        more = adding(plan, offer)
        gain = run.shortfall - run.trial.run(more).shortfall
        worth = gain / max(cost_of(more) - cost, 1e-200)
        if worth > best_worth:
            best, best_worth = [offer], worth
        elif gain <= 0 and not offer.cost and run.trial.nights > 1:
            spent.add(offer)
    # Where two paths are equally late, shortening one gains nothing until the other follows.
    return best or [offer for offer in ranked if offer not in spent][:1]


def promising(run: Run, plan: Plan, offers: Offers, spent: set[Action]) -> dict[Action, float]:
    """Offers on late paths, by the most that each could gain for what it adds to the cost."""
    overruns = Overruns(run, run.counts)
    overrun = np.maximum(overruns.through, 0.0)
    nights = (overrun > 0).sum(axis=1)
    late = np.flatnonzero(nights)
    weight = overrun[late] > 0
    usual_overrun = np.minimum(overrun[late], HOPELESS).sum(axis=1) / nights[late]
    usual_runtime = np.where(weight, run.runtime[late], 0.0).sum(axis=1) / nights[late]
    factors, paid = factors_of(plan), {offer.group: offer.cost for offer in plan}
    ranking = []
    for node, count, over, runtime in zip(
        late.tolist(),
        nights[late].tolist(),
        usual_overrun.tolist(),
        usual_runtime.tolist(),
        strict=True,
    ):
        for offer in offers.jobs.get(node, ()):
            if offer in spent:
                continue
            if offer.limits:
                saving = runtime / 2
            elif offer.factors:
                saving = runtime * (
                    1 - min(offer.factors.values()) / (factors.get(node, 1) or 1e-9)
                )
            else:
                holds = run.release[node] if offer.shift else run.times.end[offer.dropped]
                binding = overrun[node] > overruns.began[node] - holds
                saving = (offer.shift or over) * int(binding.sum()) / count
            if saving > 0:
                price = max(offer.cost - paid.get(offer.group, 0.0), 1e-200)
                ranking.append((-count * min(saving, over) / price, offer))
    return {offer: -against for against, offer in sorted(ranking)}
