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

from restart_dask.model.compiled import lean, step, wide
from restart_dask.model.graph import Flags, Floats, Indices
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
_LAST_KNOT = np.float32(len(SCORES) - 1.001)

Singles = NDArray[np.float32]


class Sources(NamedTuple):
    """``[source, node]``: where a value comes from. Without a table it is just `size`."""

    table: Indices
    size: Floats
    """What the table's value is multiplied by."""
    centre: Indices
    """A row of centres. Row 0 is that of a job which is independent of all others."""
    factor: Indices
    """A row of centres that holds the logarithm of a further multiplier, or 0."""


class Tries(NamedTuple):
    """For each node. Chances are given as normal scores."""

    several: Flags
    """Whether a job may take more than one try, or has had one."""
    spent: Floats
    """Seconds on tries that are over, as `elapsed` are on the one that is running."""
    elapsed: Floats
    fails: Floats
    fails_again: Floats
    failing_share: Floats
    """How much of its run time a failing try takes."""
    pause: Floats
    """From a failure to the next try."""
    retries: Indices
    abandoned: Floats
    """That nobody reruns it once it has failed with no retry left."""
    timeout: Floats
    """For an input that is awaited: the time at which the last try gives up."""
    retry_timeouts: Flags
    fresh: Floats
    """That the tries after a kill are fresh draws. Otherwise they are as long as the killed one."""
    first_limit: Indices
    """The node's restart limits are those from here up to the next node's first."""
    limits: Floats
    spared: Floats
    """``[limit, window, from or to]``: a try that starts in one of these has no limit."""
    overhead: Floats


class SamplerTables(NamedTuple):
    """All that is needed to draw any night."""

    pool: Singles
    keys: NDArray[np.uint64]
    choice_keys: NDArray[np.uint64]
    tables: Singles
    centres: Centres
    noise: Singles
    """For each row of centres, the standard deviation of the fresh part of a score."""
    sources: Sources
    tries: Tries
    release: Floats
    """For an external job, when it begins to wait."""
    is_arrival: Flags
    lost: Flags
    """``[row, analogue]``: the nights on which a job never ends. Row 0 has none."""
    lost_row: Indices


class Scratch(NamedTuple):
    """Room for each lane."""

    places: NDArray[np.uint32]
    parts: Singles
    pairs: Singles

    @classmethod
    def of(cls, lanes: int) -> "Scratch":
        return cls(np.empty(lanes, np.uint32), *(np.empty(it * lanes, np.float32) for it in (1, 2)))


@cache
def pool() -> Singles:
    """In knots, scaled for a sum of three, and running on by a block so that no read wraps."""
    scores = score_of((np.arange(_POOL) + 0.5) / _POOL)
    shuffled = np.random.RandomState(0).permutation(scores / scores.std())
    return np.asarray(np.resize(shuffled, _POOL + BLOCK) * KNOTS_A_UNIT / 3**0.5, np.float32)


@lean
def draw_nights(
    tables: SamplerTables,
    nodes: NDArray[np.integer[Any]],
    night: int,
    lanes: int,
    at: int,
    scratch: Scratch,
    out: Floats,
) -> None:
    """Fill in ``out[0:3, i, at : at + lanes]``: the release, lag and run time of ``nodes[i]``.

    The first comes in holding the node's start, where `Tries.spared` needs it.
    """
    span = slice(at, at + lanes)
    for index in range(len(nodes)):
        node = nodes[index]
        release, lag, runtime = out[0, index][span], out[1, index][span], out[2, index][span]
        draw_first_try(tables, node, night, scratch, lag, runtime)
        if tables.tries.several[node]:
            add_further_tries(tables, node, night, release, lag, runtime)
        own = tables.release[node]
        for lane in range(lanes):
            release[lane] = own
        for lane in range(lanes if tables.is_arrival[node] else 0):
            release[lane], lag[lane] = max(own, lag[lane]), 0.0


@step
def draw_first_try(
    tables: SamplerTables, node: int, night: int, scratch: Scratch, wait: Floats, runtime: Floats
) -> None:
    """Fill in a node's lag or arrival, and the length of its first try, from `night` on."""
    sources, lanes = tables.sources, len(wait)
    for source in range(2):
        values = wait if source == WAIT else runtime
        table, size = sources.table[source, node], sources.size[source, node]
        if table < 0:
            for lane in range(lanes):
                values[lane] = size
            continue
        a, b, c = _places(tables.keys[node], night, source)
        first, second, third = tables.pool[a:], tables.pool[b:], tables.pool[c:]
        row = sources.centre[source, node]
        centres, noise = tables.centres[row][night % ANALOGUES :], tables.noise[row]
        # Only the look-up cannot be vectorised, so it has a loop to itself.
        below, part, pairs = scratch
        for lane in range(lanes):
            knot = _knot(first[lane] + second[lane] + third[lane], noise, centres[lane])
            below[lane], part[lane] = np.int32(knot), knot - np.float32(np.int32(knot))
        knots = tables.tables[table]
        for lane in range(lanes):
            pairs[2 * lane], pairs[2 * lane + 1] = knots[below[lane]], knots[below[lane] + 1]
        for lane in range(lanes):
            low, high = pairs[2 * lane], pairs[2 * lane + 1]
            values[lane] = size * (low + part[lane] * (high - low))
        for lane in range(lanes if sources.factor[source, node] else 0):
            values[lane] *= _factor(tables, source, node, night + lane)


@step
def add_further_tries(
    tables: SamplerTables, node: int, night: int, start: Floats, wait: Floats, runtime: Floats
) -> None:
    """Turn the length of the first try into the time over all tries, or into `NEVER`."""
    tries, lost = tables.tries, tables.lost[tables.lost_row[node]][night % ANALOGUES :]
    a, b, c = _places(tables.keys[node], night, wide(_FAILS))
    has_limit = tries.first_limit[node] < tries.first_limit[node + 1]
    safe = min(tries.timeout[node], tries.limits[tries.first_limit[node]] if has_limit else np.inf)
    risk, spent = tries.fails[node] * KNOTS_A_UNIT, tries.spent[node]
    for lane in range(len(runtime)):
        fails = tables.pool[a + lane] + tables.pool[b + lane] + tables.pool[c + lane] < risk
        if tables.is_arrival[node]:
            runtime[lane] = NEVER if lost[lane] or wait[lane] > safe else 0.0
        elif lost[lane]:
            runtime[lane] = NEVER
        elif fails or runtime[lane] > safe:
            runtime[lane] = _all_tries(
                tables, node, night + lane, start[lane], runtime[lane], fails
            )
        else:
            runtime[lane] += spent


@step
def _all_tries(
    tables: SamplerTables, node: int, night: int, start: float, length: float, fails: bool
) -> float:
    """A policy's kill uses up a limit. A failure, or a kill at the timeout, uses up a retry."""
    tries, key, pool = tables.tries, tables.keys[node], tables.pool
    spent, least, timeout = tries.spent[node], tries.elapsed[node], tries.timeout[node]
    next_limit, retries, stream = wide(tries.first_limit[node]), wide(tries.retries[node]), wide(0)
    is_fresh = _normal(pool, key, night, wide(_FRESH)) < tries.fresh[node] * KNOTS_A_UNIT
    while True:
        took = max(length * tries.failing_share[node], least) if fails else length
        limit, stream, source = np.inf, stream + 8, wide(RESTART)
        if next_limit < tries.first_limit[node + 1]:
            limit, windows = tries.limits[next_limit], tries.spared[next_limit]
            for window in range(len(windows)):
                if windows[window, 0] <= start + spent <= windows[window, 1]:
                    limit = np.inf
        if took > limit and limit < timeout:
            spent, next_limit = spent + max(limit, least) + tries.overhead[node], next_limit + 1
        elif took > timeout or fails:
            spent, retries = spent + max(min(took, timeout), least) + tries.pause[node], retries - 1
            source = RESTART if took > timeout else RETRY
            luck = _normal(pool, key, night, stream + _ABANDONED)
            if took > timeout and not tries.retry_timeouts[node]:
                return NEVER
            is_final = took > timeout or luck < tries.abandoned[node] * KNOTS_A_UNIT
            if retries < -_MOST_RERUNS or (retries < 0 and is_final):
                return NEVER
        else:
            return float(spent + length)
        if source == RETRY or is_fresh:
            length = _further_try(tables, source, node, night, _normal(pool, key, night, stream))
        risk = tries.fails_again[node] if source == RETRY else tries.fails[node]
        fails, least = _normal(pool, key, night, stream + _FAILS) < risk * KNOTS_A_UNIT, 0.0


@step
def _further_try(
    tables: SamplerTables, source: int, node: int, night: int, fresh: np.float32
) -> float:
    size, row = tables.sources.size[source, node], tables.sources.centre[source, node]
    if tables.sources.table[source, node] < 0:
        return float(size)
    table = tables.tables[tables.sources.table[source, node]]
    knot = _knot(fresh, tables.noise[row], tables.centres[row, night % ANALOGUES])
    low, high = table[int(knot)], table[int(knot) + 1]
    size *= _factor(tables, source, node, night)
    return float(size * (low + (knot - int(knot)) * (high - low)))


@step
def _factor(tables: SamplerTables, source: int, node: int, night: int) -> float:
    steps = tables.centres[tables.sources.factor[source, node], night % ANALOGUES]
    return math.exp(steps / STEPS_A_UNIT)


@step
def _places(key: np.uint64, night: int, stream: int) -> tuple[np.int64, ...]:
    """Where a night reads the pool. The mixing is that of SplitMix64."""
    bits = key + np.uint64(night // BLOCK * 2**16 + stream) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed, lane = np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(16)), night % BLOCK
    return mixed % _POOL + lane, mixed // _POOL % _POOL + lane, mixed // _POOL**2 + lane


@step
def _normal(pool: Singles, key: np.uint64, night: int, stream: int) -> np.float32:
    a, b, c = _places(key, night, stream)
    return np.float32(pool[a] + pool[b] + pool[c])


@step
def _knot(fresh: np.float32, noise: np.float32, centre: np.int8) -> np.float32:
    """A score, as a place in a table."""
    shift = np.float32(centre) * np.float32(KNOTS_A_UNIT / STEPS_A_UNIT) + np.float32(MEDIAN)
    return min(max(fresh * noise + shift, np.float32(0)), _LAST_KNOT)
