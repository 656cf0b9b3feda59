"""Greedy repair: add whichever offer removes most lateness for its price, until none is left."""

import numpy as np

from restart_dask.ifwhat.menu import Offers
from restart_dask.ifwhat.offers import Offer, Plan, adding, cost_of, factors_of
from restart_dask.ifwhat.overruns import Overruns
from restart_dask.ifwhat.score import HOPELESS
from restart_dask.ifwhat.trial import Run, Trial
from restart_dask.ifwhat.watch import Watch

SHORTLIST = 6
"""Offers that are tried at each step; up to `PATIENCE` times as many while none helps."""
PATIENCE = 4


def repaired(trial: Trial, plan: Plan, offers: Offers, barred: Plan, watch: Watch) -> Plan | None:
    """The plan with what it lacks to meet the targets, or None where that is not found."""
    spent = set(barred | plan)
    while not (run := trial.run(plan)).met:
        # A lever seldom makes a good night late, so the others are looked at only afterwards.
        failing = run.missed[run.spare < 0]
        late_nights = trial.on(np.flatnonzero(failing.any(axis=0)))
        while not (run := late_nights.run(plan)).met:
            offer = None if watch.expired else _best_step(run, plan, offers, spent)
            if offer is None:
                return None
            spent.add(offer)
            plan = adding(plan, offer)
    return plan


def _best_step(run: Run, plan: Plan, offers: Offers, spent: set[Offer]) -> Offer | None:
    ranked = _promising(run, plan, offers, spent)
    hosts = [offer for offer in offers.hosts if offer not in spent]
    cost, best, best_worth = cost_of(plan), None, 0.0
    for first in range(0, SHORTLIST * PATIENCE, SHORTLIST):
        for offer in ranked[first : first + SHORTLIST] + hosts * (first == 0):
            more = adding(plan, offer)
            gain = run.shortfall - run.trial.run(more).shortfall
            worth = gain / max(cost_of(more) - cost, 1e-200)
            if worth > best_worth:
                best, best_worth = offer, worth
            elif gain <= 0 and not offer.cost and run.trial.nights > 1:
                spent.add(offer)
        if best is not None:
            return best
    # Where two paths are equally late, shortening one gains nothing until the other follows.
    return next((offer for offer in ranked if offer not in spent), None)


def _promising(run: Run, plan: Plan, offers: Offers, spent: set[Offer]) -> list[Offer]:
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
    return [offer for _, offer in sorted(ranking)]
