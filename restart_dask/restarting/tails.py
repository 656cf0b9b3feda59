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
from restart_dask.restarting.fits import FAMILIES, LogLinearFamily, LogLinearFit
from restart_dask.restarting.kaplan_meier import EventTable, StepDistribution

STRAGGLER = 3
"""A try of a slow mode whose end was never seen is taken to cost this many fresh starts."""

_SHARES = (np.arange(16, 0, -1) - 0.5) / 16
"""The quantiles that stand for a tail."""
_PLAUSIBLE = 1.5
"""A model whose log likelihood is within this of the best is not ruled out."""
_DECISIVE = 5.0
"""The lead in log likelihood that a second mode needs."""
_LOG_LONGEST = math.log(10 * LONGEST_DURATION)
_AROUND = np.linspace(-1, 1, 5)
_SHIFTS, _STRETCHES = (axis.reshape(-1, 1) for axis in np.meshgrid(_AROUND, _AROUND))


def hides_its_tail(table: EventTable) -> bool:
    """Whether the longest try was censored, or stands alone for several that were."""
    if table.censored[-1] or not table.censored.any():
        return bool(table.censored[-1])
    return bool(table.completed[-1] == 1 and table.estimate(0).mass[-1] * table.at_risk[0] > 3)


def with_tail(table: EventTable, deadline: float | None) -> tuple[EventTable, str]:
    """The table with ends for the tries that get to its last time, and the assumption in words."""
    ends, assumption = _hidden_ends(table, deadline)
    none, completed, censored = np.zeros(len(ends)), table.completed.copy(), table.censored.copy()
    if not censored[-1]:
        completed[-1], censored[-1] = 0, completed[-1]
    extended = EventTable(
        np.append(table.times, ends),
        np.append(table.upper, ends),
        np.append(completed, none),
        np.append(censored, none),
        np.append(np.zeros(len(table.times)), none + 1 / len(ends)),
    )
    return extended, assumption


def _hidden_ends(table: EventTable, deadline: float | None) -> tuple[Floats, str]:
    """Equally likely run times for those tries."""
    last, binned = table.times[-1], table.binned()
    estimate = binned.estimate(1)
    searched = {name: _searched(family, binned, estimate) for name, family in FAMILIES.items()}
    best = max(scores.max() for _, scores in searched.values())
    if _second_mode_score(binned, estimate) > best + _DECISIVE:
        ended = np.flatnonzero(binned.completed)[-1]
        spent = estimate.mass @ np.minimum(estimate.times, estimate.times[ended])
        straggler = STRAGGLER * spent / estimate.mass[: ended + 1].sum()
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


def _searched(
    family: LogLinearFamily, table: EventTable, estimate: StepDistribution
) -> tuple[LogLinearFit, Floats]:
    """Models ever closer around the likeliest, with the log likelihood of each."""
    _, centre, spread = LogLinearFit.of(family, table, estimate)
    tried = []
    for width in 0.5 ** np.arange(1, 7):
        fits = LogLinearFit(
            family, centre + spread * width * _SHIFTS, spread * np.exp(width * _STRETCHES)
        )
        scores = _log_likelihood(fits, table)
        centre, spread = fits.centre[scores.argmax()], fits.spread[scores.argmax()]
        tried.append((fits.centre, fits.spread, scores))
    centres, spreads, scores = map(np.concatenate, zip(*tried, strict=True))
    return LogLinearFit(family, centres, spreads), scores


def _second_mode_score(table: EventTable, estimate: StepDistribution) -> float:
    """The log likelihood if the tries left at the end are of another kind than the completions."""
    if not table.censored[-1]:
        return -math.inf
    finished = EventTable(table.times, table.upper, table.completed, 0 * table.censored, table.tail)
    slow = estimate.mass[-1] * table.censored[-1] / (table.censored[-1] + table.completed[-1])
    return max(
        float(
            _log_likelihood(LogLinearFit.of(family, finished, finished.estimate(0)), table, slow)[0]
        )
        for family in FAMILIES.values()
    )


def _log_likelihood(fits: LogLinearFit, table: EventTable, slow: float = 0.0) -> Floats:
    """Where a share `slow` of tries outlasts everything. Run times count as known to 0.1%."""
    before, after = (fits.survival(table.times * factor) for factor in (0.999, 1.001))
    ending, lasting = (1 - slow) * (before - after), (1 - slow) * after + slow
    logs = np.log(np.maximum([ending, lasting], 1e-30))
    return np.atleast_1d(logs[0] @ table.completed + logs[1] @ table.censored)


def _tails(fits: LogLinearFit, last: float) -> Floats:
    left = np.maximum(fits.survival(np.array([last])), 1e-12) * _SHARES
    times = np.exp(np.minimum(fits.centre + fits.spread * fits.family.score(left), _LOG_LONGEST))
    return np.asarray(np.maximum(times, last * (1 + 1e-9 / _SHARES)))
