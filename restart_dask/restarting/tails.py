"""How long the killed tries would have taken, where none as long was seen to end.

Taking them to end at once would say that a policy in force gains nothing, and a heavy tail would
promise a gain that no data show. So the tail is the lightest, among lognormal and Weibull models,
that the likelihood of the sample allows. The exception is a sample whose completions have all but
stopped well before the kills: its killed tries are a second, slow mode.
"""

import math

import numpy as np

from restart_dask.model.graph import Floats
from restart_dask.model.units import LONGEST_DURATION
from restart_dask.restarting.empirical import EventTable, Steps
from restart_dask.restarting.fits import FAMILIES, Family, Fit

STRAGGLER = 3
"""A try of a slow mode whose end was never seen is taken to cost this many fresh starts."""

_SHARES = (np.arange(16, 0, -1) - 0.5) / 16
_PLAUSIBLE = 1.5
"""A model whose log likelihood is within this of the best is not ruled out."""
_DECISIVE = 5.0
"""The lead in log likelihood that a second mode needs."""
_LOG_LONGEST = math.log(10 * LONGEST_DURATION)
_AROUND = np.linspace(-1, 1, 5)
_SHIFTS, _STRETCHES = (axis.reshape(-1, 1) for axis in np.meshgrid(_AROUND, _AROUND))


def hidden_tail(tally: EventTable, deadline: float | None) -> tuple[Floats, str]:
    """Equally likely ends of the tries that get to the last time, and the assumption in words."""
    last, grouped = tally.times[-1], tally.grouped()
    steps = grouped.steps(1)
    searched = {name: _searched(family, grouped, steps) for name, family in FAMILIES.items()}
    best = max(scores.max() for _, scores in searched.values())
    if _second_mode_score(grouped, steps) > best + _DECISIVE:
        ended = np.flatnonzero(grouped.completed)[-1]
        spent = steps.mass @ np.minimum(steps.times, steps.times[ended])
        straggler = STRAGGLER * spent / steps.mass[: ended + 1].sum()
        if deadline is not None and deadline >= max(straggler, last):
            return np.array([deadline * (1 + 1e-9)]), "are taken to miss the deadline"
        if straggler <= last:
            return np.array([last * (1 + 1e-9)]), "are taken to end just then"
        return np.array([straggler]), f"are taken to cost as much as {STRAGGLER} fresh starts"
    tails = [
        (tail, name)
        for name, (fits, scores) in searched.items()
        for tail in _tails(fits, last)[scores >= best - _PLAUSIBLE]
    ]
    tail, name = min(tails, key=lambda pair: pair[0].mean())
    return tail, f"are taken to end as the lightest {name} tail that fits"


def _searched(family: Family, tally: EventTable, steps: Steps) -> tuple[Fit, Floats]:
    """Models ever closer around the likeliest, with the log likelihood of each."""
    _, centre, spread = Fit.of(family, tally, steps)
    tried = []
    for width in 0.5 ** np.arange(1, 7):
        fits = Fit(family, centre + spread * width * _SHIFTS, spread * np.exp(width * _STRETCHES))
        scores = _log_likelihood(fits, tally)
        centre, spread = fits.centre[scores.argmax()], fits.spread[scores.argmax()]
        tried.append((fits.centre, fits.spread, scores))
    centres, spreads, scores = map(np.concatenate, zip(*tried, strict=True))
    return Fit(family, centres, spreads), scores


def _second_mode_score(tally: EventTable, steps: Steps) -> float:
    """The log likelihood if the tries left at the end are of another kind than the completions."""
    if not tally.censored[-1]:
        return -math.inf
    finished = EventTable(tally.times, tally.tops, tally.completed, 0 * tally.censored, tally.tail)
    slow = steps.mass[-1] * tally.censored[-1] / (tally.censored[-1] + tally.completed[-1])
    return max(
        float(_log_likelihood(Fit.of(family, finished, finished.steps(0)), tally, slow)[0])
        for family in FAMILIES.values()
    )


def _log_likelihood(fits: Fit, tally: EventTable, slow: float = 0.0) -> Floats:
    """Where a share `slow` of tries outlasts everything. Run times count as known to 0.1%."""
    before, after = (fits.survival(tally.times * factor) for factor in (0.999, 1.001))
    ending, lasting = (1 - slow) * (before - after), (1 - slow) * after + slow
    logs = np.log(np.maximum([ending, lasting], 1e-30))
    return np.atleast_1d(logs[0] @ tally.completed + logs[1] @ tally.censored)


def _tails(fits: Fit, last: float) -> Floats:
    left = np.maximum(fits.survival(np.array([last])), 1e-12) * _SHARES
    times = np.exp(np.minimum(fits.centre + fits.spread * fits.family.score(left), _LOG_LONGEST))
    return np.asarray(np.maximum(times, last * (1 + 1e-9 / _SHARES)))
