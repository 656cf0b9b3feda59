"""How far each job's run time and lag may stray tonight, and which stray together.

Each has a table of its own, from its past values. Each simulated night takes after some past
night, its *analogue*: a job's normal score is centred near where the job stood on that night,
with fresh noise added. So whatever went together on real nights goes together here, with no
factor or group to be guessed, and yet tables have whole tails and no two nights are the same.

A restarted try keeps only the slowness that other jobs, or its workload, show to belong to the
analogue night. The rest is drawn afresh.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.history.groups import evenly_spread
from restart_dask.model.graph import Flags, Floats
from restart_dask.runtimes.quantiles import learned, score_of
from restart_dask.runtimes.weights import (
    as_if,
    centred,
    in_tonights_spell,
    recency,
    winsorize,
)

if TYPE_CHECKING:
    from restart_dask.runtimes.model import RuntimeModel

ANALOGUES = 512
"""Simulated night n takes after analogue n modulo this."""

STEPS_A_UNIT = 32
"""Centres are stored in whole steps, a byte each."""

SPREAD_OF_ONE_RUN = 0.2
"""In the logarithm: what is assumed where no job has run twice."""

_KEPT = 0.99
"""How much of its own score on the analogue a job keeps."""

_BLEND = 0.3
"""How much of a second night is in each analogue, where the memory is long."""

_SHORT_MEMORY = 60
"""Nights, in effect."""

_JUMPY = 4.0
"""A kurtosis. That of a normal distribution is 3."""

_BEYOND_CHANCE = 12.0
"""A χ² that three unrelated signs exceed less than once in a hundred times."""
_LONGEST_LOG = 8.0

Centres = NDArray[np.int8]


class Variation(NamedTuple):
    """Rows are those of `RuntimeModel`: first the run times, and then the lags or arrivals."""

    tables: NDArray[np.float32]
    """``[row, knot]``, in seconds."""
    centres: Centres
    """``[row, analogue]``."""
    noise: NDArray[np.float32]
    """For each row, the standard deviation of the fresh part of its score."""
    longest: Floats
    """The score past which each row's table goes beyond all that was seen."""
    residual: Floats
    """``[job, night]``: what the run times were learned from, with these `weights`."""
    weights: Floats


class Restarts(NamedTuple):
    """For each job, a try after a kill: a fresh draw from its table, times the night's part."""

    tables: NDArray[np.float32]
    of_the_night: Centres
    """``[job, analogue]``: the logarithm of that factor."""


def variation_of(past: "RuntimeModel") -> Variation:
    profiles, importance = past.profiles, np.nan_to_num(past.runtime) + 1e-9
    residual = _uncensored(past.by_night(profiles.residual), past.by_night(profiles.censored) == 1)
    residual, weights = _remembered(residual, past.drift, importance)
    residual = in_tonights_spell(residual, importance, weights)
    residual = _given_tonight(residual, past.residual_tonight, importance, weights)

    runs = learned(residual, weights, SPREAD_OF_ONE_RUN)
    waits = learned(past.lags_or_arrivals, weights)
    lags = np.where(past.is_arrival[:, None], waits.tables, np.maximum(waits.tables, 0))
    scores = np.concatenate((runs.scores, waits.scores))
    centres, noise = _Analogues.of(weights).centres(_standardised(scores, weights))
    return Variation(
        np.concatenate((_in_seconds(runs.tables, past), lags), dtype=np.float32),
        centres,
        noise.astype(np.float32),
        np.nan_to_num(np.fmax.reduce(scores, axis=1)),
        residual,
        weights,
    )


def restarts_of(past: "RuntimeModel") -> Restarts:
    """The night's part is a regression on the *other* jobs of each group, and on the workload."""
    residual, weights = past.variation.residual, past.variation.weights
    signs = [np.nan_to_num(past.by_night(past.profiles.residual - past.profiles.unexplained))]
    scores = _standardised(residual, weights)
    for group in past.groups:
        totals = np.zeros((group.max() + 1, len(weights)))
        np.add.at(totals, group, scores)
        signs.append(totals[group] - scores)
    x = np.stack([_standardised(sign, weights) for sign in signs], axis=1)
    weighted, y = x * weights, centred(residual, weights)[0][..., None]
    gram = weighted @ x.transpose(0, 2, 1) + (weights**2).sum() * np.eye(len(signs))
    of_the_night = (np.linalg.solve(gram, weighted @ y) * x).sum(axis=1)
    # Among few jobs some stragglers coincide by chance, which must not make a restart look futile.
    explained, left = of_the_night**2 @ weights, (y[..., 0] - of_the_night) ** 2 @ weights
    of_the_night[explained < _BEYOND_CHANCE * left * (weights**2).sum()] = 0
    own = learned(residual - of_the_night, weights, SPREAD_OF_ONE_RUN).tables
    return Restarts(
        _in_seconds(own, past).astype(np.float32),
        _in_steps(of_the_night[:, _Analogues.of(weights).main]),
    )


def _in_seconds(logs: Floats, past: "RuntimeModel") -> Floats:
    level, offset = np.nan_to_num(past.runtime)[:, None], past.profiles.offset[:, None]
    factors = np.exp(np.clip(logs, -_LONGEST_LOG, _LONGEST_LOG))
    return np.asarray(np.maximum((level + offset) * factors - offset, 0))


def _in_steps(values: Floats) -> Centres:
    return np.asarray(np.clip(np.rint(values * STEPS_A_UNIT), -127, 127), np.int8, order="C")


def _uncensored(residual: Floats, censored: Flags) -> Floats:
    """A killed try is completed by one of the job's longer runs, as in Kaplan and Meier's estimate.

    Where there is none, it is taken to have needed about twice as long, or much more.
    """
    filled = residual.copy()
    for job in np.flatnonzero(censored.any(axis=1)):
        nights = np.flatnonzero(censored[job])
        picks = evenly_spread(len(nights))
        filled[job, nights] = np.nan
        for night, pick in zip(nights[np.argsort(-residual[job, nights])], picks, strict=True):
            bound = residual[job, night]
            longer = np.sort(filled[job, filled[job] > bound])
            # Tries that one limit killed are no evidence of each other's lengths.
            seen = (~censored[job] & (residual[job] > bound)).any()
            filled[job, night] = longer[int(pick * len(longer))] if seen else bound - np.log(pick)
    return filled


def _remembered(residual: Floats, drift: Floats, importance: Floats) -> tuple[Floats, Floats]:
    """Past runs relative to tonight's level, and the weight of each night.

    A run from before a change of level is carried to the new level. Gradual spells and trends are
    modelled, so they are no reason to forget. But where times jump about so that only a short
    memory pays, a job more often swings between states than changes its level, and a slow run
    carried to a slow level would be slower than any that was seen. There runs stay as they were,
    unless the levels clearly explain them.
    """
    as_they_were = residual + drift
    weights = recency(_overall(as_they_were, importance))
    if _is_short(weights):
        unforeseen = _beyond_spells(as_they_were, importance)
        if not (_jumps(unforeseen) or _is_short(recency(unforeseen))):
            return residual, recency(_beyond_spells(residual, importance))
        swings = centred(residual, weights)[1] > centred(as_they_were, weights)[1] / 2
        residual = np.where(swings[:, None], as_they_were, residual)
    return residual, recency(_overall(residual, importance))


def _is_short(weights: Floats) -> bool:
    return bool(1 / (weights**2).sum() < _SHORT_MEMORY)


def _beyond_spells(residual: Floats, importance: Floats) -> Floats:
    """`_overall`, less what the nights before each night foretold of it."""
    evenly = np.full(residual.shape[1], 1 / residual.shape[1])
    return _overall(in_tonights_spell(residual, importance, evenly), importance)


def _jumps(series: Floats) -> bool:
    squares = (series - series.mean()) ** 2
    return bool((squares**2).mean() > _JUMPY * squares.mean() ** 2)


def _overall(residual: Floats, importance: Floats) -> Floats:
    """The logarithm of each night's total work, relative to what was expected."""
    work = importance @ np.exp(np.nan_to_num(residual))
    return np.asarray(np.log(work / importance.sum()))


def _given_tonight(
    residual: Floats, tonight: Floats, importance: Floats, weights: Floats
) -> Floats:
    """Each night as if the jobs that have finished tonight had been as slow as they were."""
    done = ~np.isnan(tonight)
    if not done.any():
        return residual
    both = winsorize(np.column_stack((residual[done], tonight[done])))
    sign = (importance[done] @ both / importance[done].sum())[None]
    return as_if(residual, sign[:, :-1], sign[:, -1:], weights)


def _standardised(scores: Floats, weights: Floats) -> Floats:
    """With mean 0 and variance 1 over the nights that each row has, and 0 in its gaps."""
    scores, spread = centred(scores, weights)
    return np.asarray(scores / (spread[:, None] + 1e-6))


class _Analogues(NamedTuple):
    """Each is a past night with a little of another, which keeps all covariances as they were."""

    main: NDArray[np.intp]
    mix: Floats
    """``[night, analogue]``."""
    unseen: Floats
    """A score common to all jobs, for when too few nights have shown what they share."""
    widening: float
    """For the error in all that was fitted, which the nights it was fitted to cannot show."""

    @classmethod
    def of(cls, weights: Floats) -> "_Analogues":
        nights, columns = 1 / (weights**2).sum(), np.arange(ANALOGUES)
        evenly = (np.argsort(np.argsort(evenly_spread(ANALOGUES))) + 0.5) / ANALOGUES
        main = np.searchsorted(np.cumsum(weights), evenly)
        rng = np.random.RandomState(0)
        other, sign = rng.permutation(main), rng.choice((-1, 1), ANALOGUES)
        prior, blend = 1 / (1 + nights**2), _BLEND * nights / (nights + 10)
        mix = np.zeros((len(weights), ANALOGUES))
        mix[main, columns] = np.sqrt(1 - blend**2)
        mix[other, columns] += sign * blend
        unseen = np.sqrt(prior) * score_of(rng.permutation(evenly))
        return cls(main, mix * np.sqrt(1 - prior), unseen, 1 + 0.3 / np.sqrt(nights))

    def centres(self, scores: Floats) -> tuple[Centres, Floats]:
        """The centres, and the noise that each row lacks to have a variance of 1."""
        centres = scores @ self.mix + self.unseen
        centres -= centres.mean(axis=1, keepdims=True)
        centres *= _KEPT / np.maximum(centres.std(axis=1, keepdims=True), 1)
        return _in_steps(centres * self.widening), np.sqrt(1 - centres.var(axis=1))
