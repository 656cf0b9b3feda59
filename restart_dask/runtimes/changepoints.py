"""Cutting each job's series of log run times into pieces that are flat or straight.

Least squares alone sees a change in every straggler and every slow spell. So:

1. Runs far from the median of their neighbours are pulled in. A shift moves that median with it.
2. Cuts are proposed where a step fits best in overlapping intervals of every scale (seeded binary
   segmentation), and dynamic programming picks among them for a ladder of penalties.
3. Those models, and no change at all, compete on how well they predict each run *given the runs
   just before it*. Spells are predictable that way without any cut, so they earn none.
4. Each cut that is left must pass a rank test, whose level no skew or heavy tail can disturb.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.history.groups import Integers, medians, opens_group, quantiles, row_starts
from restart_dask.model.compiled import compiled
from restart_dask.model.graph import Flags, Floats
from restart_dask.runtimes.series import MAD_TO_SD

SHORTEST = 5
"""Runs in a piece."""
SHORTEST_TREND = 10
_SPELL = 3
"""A shift that comes back within this many shortest pieces is no change, but part of the tail."""
_WINDOW = 2 * SHORTEST - 1
_TREND_PENALTY = 9.0
_CUT_PENALTY, _CUT_PENALTY_GROWTH = 7.5, 1.6
"""What a cut must gain in twice the log likelihood, and how that grows with the log of the runs.
Like `_TREND_PENALTY`, they keep false findings in stationary series to a few percent."""
_RANK_BAR, _RANK_BAR_GROWTH, _SLOPE_BAR = 2.0, 2.05, 6.0
"""The same for the squared z of the rank tests."""
_FAR = 2.5
"""Standard deviations from its neighbours to which a run is pulled in."""
_LOWEST_PRICE = 0.7
"""The foot of the ladder of penalties, as a share of the noise."""
_MEMORIES = (0.0, 0.5, 0.8)
"""How much of the past each predictor of the next run keeps."""
_COMPARED = 128
"""The most runs on each side of a rank test. They are spread evenly."""

_NOISE_QUANTILE, _NOISE_TO_SD = 0.7, 1.466
"""Of the steps between runs: high enough to take a second mode for noise, if that is common."""

_LEAST_JUMP, _JUMP_IN_A_TREND = 1e-4, 0.1
"""A smaller shift is rounding; or, as a share of a neighbouring trend's rise, where that bends."""
_SPARE_PAIRS, _PAIRS_BEYOND_CHANCE = 1.5, 3
"""Slow runs come in spells if they pair up this many times as often as by chance, and then some."""
_WORTH_PROPOSING = 0.5
"""The share of the penalty that a step must save in one interval. It may save more among others."""
_NARROWEST = 40
"""No interval is shorter than the runs divided by this, which bounds the number of proposals."""
_FEW_RUNS, _MOST_FOR_PERSISTENCE = 100, 2.0
"""Full persistence doubles the penalties of this many runs, and at most triples those of fewer."""
_LEAST_NOISE = 0.01
"""The share of the noise that no model can remove, so that a perfect fit has a finite cost."""
_WAY_BACK = 0.5
"""A short piece is a spell if less than this share of its shift is left afterwards."""

Cuts = NDArray[np.intp]
"""Where each piece starts, and then the number of runs."""


class Pieces(NamedTuple):
    """For each run."""

    opens: Flags
    slope: Floats
    """Of its piece, a day."""
    level: Floats
    """Of its piece, on its day."""
    jump: Floats
    """On the first run after a change point, the shift in the level; else 0."""


def pieces_of(value: Floats, job: Integers, day: Floats, jobs: int) -> Pieces:
    """Runs are sorted by job and day."""
    # Ties say nothing of the noise: a job timed in whole seconds may have little else.
    follows = job[1:] == job[:-1]
    steps, owner = np.diff(value)[follows], job[1:][follows]
    counted = np.abs(steps) > 1e-9
    scale = quantiles(np.abs(steps[counted]), owner[counted], jobs, _NOISE_QUANTILE) / _NOISE_TO_SD
    step = medians(steps, owner, jobs)
    step[np.abs(step) < scale] = 0  # Only a trend that outruns the noise matters.
    opens, slope = _find_pieces(row_starts(job, jobs), day, value, scale, step)
    piece = np.cumsum(opens) - 1
    drift = slope * (day - day[opens][piece])
    level = medians(value - drift, piece, int(opens.sum()))[piece] + drift
    # Pieces also meet where a trend only bends. That is no change point.
    jump = level - np.roll(level, 1) - np.roll(slope, 1) * np.diff(day, prepend=0)
    whole_drift = np.abs(drift[np.roll(opens, -1)])
    bend = np.maximum(whole_drift[piece], whole_drift[piece - 1])
    noise = MAD_TO_SD * medians(np.abs(value - level), job, jobs)[job]
    least = np.where(bend > 0, np.maximum(noise, bend * _JUMP_IN_A_TREND), _LEAST_JUMP)
    return Pieces(opens, slope, level, jump * (opens & ~opens_group(job) & (np.abs(jump) > least)))


@compiled
def _find_pieces(
    first: NDArray[np.intp], day: Floats, values: Floats, scale: Floats, step: Floats
) -> tuple[Flags, Floats]:
    """For each run: whether it opens a piece, and its piece's slope a day.

    Job j has the runs from ``first[j]`` up to ``first[j + 1]``, noise of about ``scale[j]``,
    and usually goes up by ``step[j]`` from one run to the next.
    """
    opens, slope = np.zeros(len(values), np.bool_), np.zeros(len(values))
    winsorized = values.copy()
    for job in range(len(scale)):
        a, b = first[job], first[job + 1]
        if b > a:
            opens[a] = True
        if b - a >= 2 * SHORTEST and scale[job] > 0:
            _pull_in(values[a:b], _FAR * scale[job], step[job], winsorized[a:b])
            shortest = SHORTEST * (_SPELL if _restore_spells(values[a:b], winsorized[a:b]) else 1)
            _cut(
                day[a:b], values[a:b], winsorized[a:b], min(shortest, b - a), opens[a:b], slope[a:b]
            )
    return opens, slope


@compiled
def _pull_in(values: Floats, reach: float, step: float, winsorized: Floats) -> None:
    window = np.full(_WINDOW, np.inf)
    done = 0
    for at in range(len(values)):
        # The new value takes the place of the oldest, and sinks or rises to its own.
        slot, oldest = 0, values[at - _WINDOW] if at >= _WINDOW else np.inf
        while window[slot] != oldest:
            slot += 1
        while slot > 0 and window[slot - 1] > values[at]:
            window[slot] = window[slot - 1]
            slot -= 1
        while slot < _WINDOW - 1 and window[slot + 1] < values[at]:
            window[slot] = window[slot + 1]
            slot += 1
        window[slot] = values[at]
        while at >= _WINDOW - 1 and done <= (at if at == len(values) - 1 else at - _WINDOW // 2):
            middle = window[_WINDOW // 2] + step * (done - (at - _WINDOW // 2))
            winsorized[done] = min(max(values[done], middle - reach), middle + reach)
            done += 1


@compiled
def _restore_spells(values: Floats, winsorized: Floats) -> bool:
    """Whether slow runs come in company. If so they are put back, as they excuse a longer spell."""
    far = np.zeros(len(values) + 1, np.bool_)
    count = pairs = 0
    for at in range(len(values)):
        far[at] = values[at] > winsorized[at]
        count += far[at]
        pairs += far[at] and far[at - 1]
    in_spells = pairs > _SPARE_PAIRS + _PAIRS_BEYOND_CHANCE * count * count / len(values)
    for at in range(len(values)):
        if in_spells and far[at] and (far[at - 1] or far[at + 1]):
            winsorized[at] = values[at]
    return in_spells


@compiled
def _cut(
    day: Floats, values: Floats, winsorized: Floats, shortest: int, opens: Flags, slope: Floats
) -> None:
    count = len(values)
    totals, noise = np.zeros((count + 1, 5)), 1e-18
    for at in range(count):
        t, z = day[at] - day[0], winsorized[at] - winsorized[0]
        for column, term in enumerate((t, z, t * t, t * z, z * z)):
            totals[at + 1, column] = totals[at, column] + term
        noise += (winsorized[at] - winsorized[max(at - 1, 0)]) ** 2 / (2 * count)
    penalty = _CUT_PENALTY + _CUT_PENALTY_GROWTH * math.log(count)
    candidates = _candidates(totals, _WORTH_PROPOSING * penalty * noise)
    best, best_bar = _ends(count), np.inf
    least = _cost(totals, best, best_bar, penalty, noise)
    price = _LOWEST_PRICE * noise
    while True:
        bar = price * _TREND_PENALTY
        cuts = _partition(totals, candidates, shortest, price * penalty, bar)
        for trend_bar in (_LOWEST_PRICE * noise * _TREND_PENALTY, 2 * bar, np.inf):
            cost = _cost(totals, cuts, trend_bar, penalty, noise)
            if cost < least:
                best, best_bar, least = cuts, trend_bar, cost
        if len(cuts) == 2:
            break
        price *= 2
    best = _confirmed(totals, best, best_bar, _SPELL * shortest, day, values)
    for piece in range(len(best) - 1):
        opens[best[piece]] = True
        own = _slope(totals, best[piece], best[piece + 1], best_bar, day, values)
        for at in range(best[piece], best[piece + 1]):
            slope[at] = own


@compiled
def _ends(count: int) -> Cuts:
    cuts = np.zeros(2, np.intp)
    cuts[1] = count
    return cuts


@compiled
def _line(totals: Floats, a: int, b: int, bar: float) -> tuple[float, float, float, float]:
    """The mean day and value, the slope if it saves more than `bar`, and the squares then left."""
    share = 1 / (b - a)
    t, z = totals[b, 0] - totals[a, 0], totals[b, 1] - totals[a, 1]
    tt = totals[b, 2] - totals[a, 2] - t * t * share
    tz = totals[b, 3] - totals[a, 3] - t * z * share
    zz = totals[b, 4] - totals[a, 4] - z * z * share
    if b - a >= SHORTEST_TREND and tt > 0.5 and tz * tz > bar * tt:
        return t * share, z * share, tz / tt, zz - tz * tz / tt + bar
    return t * share, z * share, 0.0, zz


@compiled
def _candidates(totals: Floats, least_gain: float) -> Flags:
    """The best place for a step in each interval, where one would save enough squares."""
    count = len(totals) - 1
    found = np.zeros(count + 1, np.bool_)
    found[0] = found[count] = True
    width = count
    while width >= max(2 * SHORTEST, count // _NARROWEST):
        for begin in range(0, count - width + width // 2, width // 2):
            a = min(begin, count - width)
            whole = totals[a + width, 1] - totals[a, 1]
            best, most = 0, least_gain
            for left in range(SHORTEST, width - SHORTEST + 1):
                excess = (totals[a + left, 1] - totals[a, 1]) * width - whole * left
                weight = float(left) * (width - left) * width
                if excess * excess > most * weight:
                    best, most = a + left, excess * excess / weight
            found[best] = True
        width //= 2
    return found


@compiled
def _partition(totals: Floats, candidates: Flags, shortest: int, price: float, bar: float) -> Cuts:
    """The cuts that leave the fewest squares, where each costs `price` and each slope `bar`."""
    places, known = np.zeros(len(candidates), np.intp), 1
    cost, previous = np.zeros(len(candidates)), np.zeros(len(candidates), np.intp)
    pieces = np.zeros(len(candidates), np.intp)
    for b in range(1, len(candidates)):
        if candidates[b]:
            cost[b] = np.inf
            for a in places[:known]:
                own = cost[a] + price + _line(totals, a, b, bar)[3]
                if b - a >= shortest and own < cost[b]:
                    cost[b], previous[b], pieces[b] = own, a, pieces[a] + 1
            places[known] = b
            known += 1
    place = len(candidates) - 1
    cuts = np.zeros(pieces[place] + 1, np.intp)
    while place > 0:
        cuts[pieces[place]] = place
        place = previous[place]
    return cuts


@compiled
def _cost(totals: Floats, cuts: Cuts, bar: float, penalty: float, noise: float) -> float:
    """Twice the penalised negative log likelihood, where what is left is an ARMA(1, 1) process."""
    count, charged, least, persistence = len(totals) - 1, 0.0, np.inf, 0.0
    for memory in _MEMORIES:
        recent = squares = along = recent_squares = charged = 0.0
        for piece in range(len(cuts) - 1):
            mean_day, mean, slope, _ = _line(totals, cuts[piece], cuts[piece + 1], bar)
            charged += (penalty if piece else 0.0) + (_TREND_PENALTY if slope else 0.0)
            for at in range(cuts[piece], cuts[piece + 1]):
                day, value = totals[at + 1, 0] - totals[at, 0], totals[at + 1, 1] - totals[at, 1]
                left = value - mean - slope * (day - mean_day)
                squares += left * left
                along += left * recent
                recent_squares += recent * recent
                recent = memory * recent + (1 - memory) * left
        weight = min(max(along, 0.0) / (recent_squares + 1e-30), 1.0)
        least = min(least, squares - 2 * weight * along + weight * weight * recent_squares)
        persistence = max(persistence, weight)
    # Every cut hides some of the persistence of what it is cut from, most of all in few runs.
    charged *= 1 + persistence * min(_FEW_RUNS / count, _MOST_FOR_PERSISTENCE)
    return count * math.log(max(least, 0.0) / count + _LEAST_NOISE * noise) + charged


@compiled
def _confirmed(
    totals: Floats, cuts: Cuts, bar: float, spell_length: int, day: Floats, values: Floats
) -> Cuts:
    """The cuts across which ranks differ, once the weakest have gone in turn."""
    while len(cuts) > 2:
        weakest, least = 0, _RANK_BAR + _RANK_BAR_GROWTH * math.log(len(values))
        for cut in range(1, len(cuts) - 1):
            slope = _slope(totals, cuts[cut - 1], cuts[cut], bar, day, values)
            evidence = _rank_test(cuts[cut - 1], cuts[cut], cuts[cut + 1], slope, day, values)
            if evidence < least:
                weakest, least = cut, evidence
        spell = 0 if weakest else _spell(totals, cuts, spell_length)
        if not (weakest or spell):
            break
        gone = 1 if weakest else 2
        for cut in range(weakest or spell, len(cuts) - gone):
            cuts[cut] = cuts[cut + gone]
        cuts = cuts[:-gone]
    return cuts


@compiled
def _spell(totals: Floats, cuts: Cuts, length: int) -> int:
    """The first short piece after which the level goes most of the way back, or 0."""
    for piece in range(1, len(cuts) - 2):
        a, b = cuts[piece], cuts[piece + 1]
        before = _line(totals, max(cuts[piece - 1], a - length), a, np.inf)[1]
        after = _line(totals, b, min(cuts[piece + 2], b + length), np.inf)[1]
        during = _line(totals, a, b, np.inf)[1]
        if b - a < length and abs(after - before) < _WAY_BACK * abs(during - before):
            return piece
    return 0


@compiled
def _slope(totals: Floats, a: int, b: int, bar: float, day: Floats, values: Floats) -> float:
    """The slope of a piece, if the ranks of its two halves bear it out."""
    slope = _line(totals, a, b, bar)[2]
    return slope if slope and _rank_test(a, (a + b) // 2, b, 0.0, day, values) > _SLOPE_BAR else 0.0


@compiled
def _rank_test(a: int, middle: int, b: int, slope: float, day: Floats, values: Floats) -> float:
    """Mann and Whitney's squared z for the runs on either side of `middle`, less a trend."""
    earlier = range(a, middle, (middle - a) // _COMPARED + 1)
    later = range(middle, b, (b - middle) // _COMPARED + 1)
    rises = 0
    for after in later:
        for before in earlier:
            rise = values[after] - values[before] - slope * (day[after] - day[before])
            rises += int(rise > 1e-9) - int(rise < -1e-9)
    return 3 * rises**2 / (len(earlier) * len(later) * (len(earlier) + len(later) + 1))
