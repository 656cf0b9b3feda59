"""Counter-based sampling: a draw depends on the seed, the job's name, the night and the try.

No draw depends on any other, so answers are the same however nights are split over tasks, and
every scenario meets the same nights.

A normal number is the scaled sum of three entries of a fixed, shuffled pool of normal quantiles.
The counter's hash picks the three places, and the nights of one block read on from there, so a
whole block costs one hash and three contiguous loads. On any one night the jobs' numbers are
independent, and they reach past seven standard deviations.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.compiled import index, lean, prefetch, step, wide
from restart_dask.model.graph import Flags, Floats
from restart_dask.runtimes.copula import ANALOGUES, STEPS_A_UNIT, Centres
from restart_dask.runtimes.quantiles import KNOTS_A_UNIT, MEDIAN, SCORES
from restart_dask.runtimes.ranks import score_of
from restart_dask.schedule.queues import NEVER

BLOCK = 256
"""Nights that are drawn together. No call below may cross from one block into the next."""

RUNTIME, WAIT, RETRY, RESTART = range(4)
"""A node's sources: the first try, its lag or arrival, and a try after a failure or a kill."""

_FAILS, _ABANDONED, _FRESH = 4, 5, 6
"""Further streams of random numbers. Each try has eight."""

_POOL = 2**16
_MOST_RERUNS = 20
_LAST_KNOT, _MEDIAN = np.float32(len(SCORES) - 1.001), np.float32(MEDIAN)
_KNOTS_A_STEP = np.float32(KNOTS_A_UNIT / STEPS_A_UNIT)

Singles = NDArray[np.float32]

SOURCE = np.dtype(
    [
        ("table", "i4"),  # Without one, which is -1, the value is just `size`.
        ("size", "f8"),  # What the table's value is multiplied by.
        ("centre", "i4"),  # A row of centres. Row 0 is that of an independent job.
        ("factor", "i4"),  # A row of centres that holds the logarithm of a further factor, or 0.
    ],
    align=True,
)
"""Where a value comes from."""

NODE = np.dtype(
    [
        ("key", "u8"),
        ("release", "f8"),  # For an external job, when it begins to wait.
        ("is_arrival", "?"),
        ("several", "?"),  # Whether it may take more than one try, or has had one.
        ("retry_timeouts", "?"),
        ("retries", "i4"),
        ("lost_row", "i4"),
        ("first_limit", "i4"),
        ("last_limit", "i4"),
        ("spent", "f8"),  # Seconds on tries that are over.
        ("elapsed", "f8"),  # On the one that is running.
        ("fails", "f8"),
        ("fails_again", "f8"),
        ("failing_share", "f8"),  # How much of its run time a failing try takes.
        ("pause", "f8"),  # From a failure to the next try.
        ("abandoned", "f8"),  # That nobody reruns it once it has failed with no retry left.
        ("timeout", "f8"),  # For an input that is awaited: when the last try gives up.
        ("fresh", "f8"),  # That tries after a kill are fresh draws, not as long as the killed one.
        ("overhead", "f8"),
    ],
    align=True,
)
"""A node and its tries. Chances are given as normal scores."""

Records = np.recarray[Any, np.dtype[np.record]]


class SamplerTables(NamedTuple):
    """All that is needed to draw any night. Records compile faster than as many arrays would."""

    nodes: Records
    sources: Records
    """``[source, node]``."""
    limits: Floats
    """A row for each restart limit: itself, then from and to when a try that starts is spared."""
    pool: Singles
    tables: Singles
    centres: Centres
    noise: Singles
    """For each row of centres, the standard deviation of the fresh part of a score."""
    lost: Flags
    """``[row, analogue]``: the nights on which a job never ends. Row 0 has none."""
    choice_keys: NDArray[np.uint64]


class Scratch(NamedTuple):
    """Room for each lane of a block."""

    places: NDArray[np.uint32]
    singles: Singles

    @classmethod
    def new(cls) -> "Scratch":
        return cls(np.empty(BLOCK, np.uint32), np.empty(3 * BLOCK, np.float32))


@cache
def pool() -> Singles:
    """In knots, scaled for a sum of three, and running on by a block so that no read wraps."""
    scores = score_of((np.arange(_POOL) + 0.5) / _POOL)
    shuffled = np.random.RandomState(0).permutation(scores / scores.std())
    return np.asarray(np.resize(shuffled, _POOL + BLOCK) * KNOTS_A_UNIT / 3**0.5, np.float32)


@lean
def draw_nights(
    tables: SamplerTables,
    nodes: NDArray[np.int64],
    night: int,
    lanes: int,
    at: int,
    scratch: Scratch,
    out: Floats,
) -> None:
    """Fill in ``out[0:3, i, at : at + lanes]``: the release, lag and run time of ``nodes[i]``.

    The first comes in holding the node's start, where that decides whether a try is spared.
    """
    span = slice(at, at + lanes)
    for place in range(len(nodes)):
        node, own = nodes[place], tables.nodes[nodes[place]]
        release, lag, runtime = out[0, place][span], out[1, place][span], out[2, place][span]
        draw(tables, node, wide(WAIT), night, wide(WAIT), scratch, lag)
        draw(tables, node, wide(RUNTIME), night, wide(RUNTIME), scratch, runtime)
        if own.several:
            add_further_tries(tables, node, night, scratch, release, lag, runtime)
        earliest, is_arrival = own.release, own.is_arrival
        for lane in range(lanes):
            release[lane] = max(earliest, lag[lane] if is_arrival else earliest)
            lag[lane] = 0.0 if is_arrival else lag[lane]


@step
def draw(
    tables: SamplerTables,
    node: int,
    source: int,
    night: int,
    stream: int,
    scratch: Scratch,
    values: Floats,
) -> None:
    """Fill in the values of one of a node's sources, from `night` on."""
    own, lanes = tables.sources[source, node], range(index(len(values)))
    size, noise, analogue = own.size, tables.noise[own.centre], index(night % ANALOGUES)
    if own.table < 0:
        for lane in lanes:
            values[lane] = size
        return
    a, b, c = _places(tables.nodes[node].key, night, stream)
    pool, centres, knots = tables.pool, tables.centres[own.centre], tables.tables[own.table]
    # The next job's table most often follows. A standard deviation of it fills a cache line.
    for score in range(-4, 4):
        prefetch(knots, len(SCORES) + MEDIAN + score * KNOTS_A_UNIT + KNOTS_A_UNIT // 2)
    below, parts, pairs = scratch.places, scratch.singles, scratch.singles[BLOCK:]
    for lane in lanes:
        fresh = pool[a + lane] + pool[b + lane] + pool[c + lane]
        knot = fresh * noise + (np.float32(centres[analogue + lane]) * _KNOTS_A_STEP + _MEDIAN)
        knot = min(max(knot, np.float32(0)), _LAST_KNOT)
        below[lane], parts[lane] = np.int32(knot), knot - np.float32(np.int32(knot))
    # Only the look-up cannot be vectorised, so it has a loop to itself.
    for at in range(len(values)):
        pairs[2 * at], pairs[2 * at + 1] = knots[below[at]], knots[below[at] + 1]
    for at in range(len(values)):
        low, high = pairs[2 * at], pairs[2 * at + 1]
        values[at] = size * (low + parts[at] * (high - low))
    if own.factor:
        for lane in lanes:
            values[lane] *= math.exp(tables.centres[own.factor, analogue + lane] / STEPS_A_UNIT)


@step
def add_further_tries(
    tables: SamplerTables,
    node: int,
    night: int,
    scratch: Scratch,
    start: Floats,
    wait: Floats,
    runtime: Floats,
) -> None:
    """Turn the length of the first try into the time over all tries, or into `NEVER`."""
    own, pool = tables.nodes[node], tables.pool
    lost, (a, b, c) = (
        tables.lost[own.lost_row, night % ANALOGUES :],
        _places(own.key, night, wide(_FAILS)),
    )
    limit = tables.limits[own.first_limit, 0] if own.first_limit < own.last_limit else np.inf
    safe, risk = min(own.timeout, limit), own.fails * KNOTS_A_UNIT
    for lane in range(len(runtime)):
        fails = pool[a + index(lane)] + pool[b + index(lane)] + pool[c + index(lane)] < risk
        if lost[lane] or own.is_arrival:
            runtime[lane] = NEVER if lost[lane] or wait[lane] > safe else 0.0
        elif fails or runtime[lane] > safe:
            length = runtime[lane : lane + 1]
            length[0] = _all_tries(tables, node, night + lane, scratch, start[lane], length, fails)
        else:
            runtime[lane] += own.spent


@step
def _all_tries(
    tables: SamplerTables,
    node: int,
    night: int,
    scratch: Scratch,
    start: float,
    length: Floats,
    fails: bool,
) -> float:
    """A policy's kill uses up a limit. A failure, or a kill at the timeout, uses up a retry.

    `length` holds that of the try in hand.
    """
    own, limits, pool = tables.nodes[node], tables.limits, tables.pool
    spent, least, timeout = own.spent, own.elapsed, own.timeout
    next_limit, retries, stream = wide(own.first_limit), wide(own.retries), wide(0)
    is_fresh = _happens(pool, own.key, night, wide(_FRESH), own.fresh)
    while True:
        took = max(length[0] * own.failing_share, least) if fails else length[0]
        limit, stream, source = np.inf, stream + 8, wide(RESTART)
        if next_limit < own.last_limit:
            limit, window = limits[next_limit, 0], 1
            while window < limits.shape[1] and limit < np.inf:
                if limits[next_limit, window] <= start + spent <= limits[next_limit, window + 1]:
                    limit = np.inf
                window += 2
        if took > limit and limit < timeout:
            spent, next_limit = spent + max(limit, least) + own.overhead, next_limit + 1
        elif took > timeout or fails:
            spent, retries = spent + max(min(took, timeout), least) + own.pause, retries - 1
            source = RESTART if took > timeout else RETRY
            if took > timeout and (retries < 0 or not own.retry_timeouts):
                return NEVER
            is_abandoned = _happens(pool, own.key, night, stream + _ABANDONED, own.abandoned)
            if retries < (0 if is_abandoned else -_MOST_RERUNS):
                return NEVER
        else:
            return float(spent + length[0])
        if source == RETRY or is_fresh:
            draw(tables, node, source, night, stream, scratch, length)
        risk = own.fails_again if source == RETRY else own.fails
        fails, least = _happens(pool, own.key, night, stream + _FAILS, risk), 0.0


@step
def _places(key: np.uint64, night: int, stream: int) -> tuple[int, int, int]:
    """Where a night reads the pool. The mixing is that of SplitMix64."""
    bits = key + np.uint64(night // BLOCK * 2**16 + stream) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed, lane = np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(16)), night % BLOCK
    a, b, c = mixed % _POOL, mixed // _POOL % _POOL, mixed // _POOL**2
    return index(a + lane), index(b + lane), index(c + lane)


@step
def _happens(pool: Singles, key: np.uint64, night: int, stream: int, score: float) -> bool:
    """Whether something with the chance of this normal score does."""
    a, b, c = _places(key, night, stream)
    return bool(pool[a] + pool[b] + pool[c] < score * KNOTS_A_UNIT)
