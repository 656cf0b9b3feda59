"""Drawing run times and lags from a counter: the seed, the job's name, the night and the try.

No draw depends on any other, so answers are the same however nights are split over tasks, and
every scenario meets the same nights.

A normal number is the scaled sum of three entries of a fixed, shuffled pool of normal quantiles.
The counter's hash picks the three places, and the nights of one block read on from there, so a
whole block costs one hash and three contiguous loads. On any one night the jobs' numbers are
independent, and they reach past seven standard deviations.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restart_dask.model.compiled import compiled, step
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.runtimes.copula import ANALOGUES, STEPS_A_UNIT, Centres
from restart_dask.runtimes.quantiles import KNOTS_A_UNIT, MEDIAN, SCORES, score_of
from restart_dask.schedule.queues import NEVER

BLOCK = 256
"""Nights that are drawn together. No call below may cross from one block into the next."""

RUNTIME, WAIT, RETRY, RESTART = range(4)
"""A node's sources: the first try, its lag or arrival, and a try after a failure or a kill."""

_FAILS, _ABANDONED = 4, 5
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
    """A row of centres. Row 0 is that of a job which is independent of all others.

    For a restart it holds the logarithm of a factor instead.
    """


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
    pause: Floats
    retries: Indices
    abandoned: Floats
    first_limit: Indices
    """The node's restart limits are those from here up to the next node's first."""
    limits: Floats
    overhead: Floats


class SamplerTables(NamedTuple):
    """All that is needed to draw any night."""

    pool: Singles
    keys: NDArray[np.uint64]
    tables: Singles
    centres: Centres
    noise: Singles
    """For each row of centres, the standard deviation of the fresh part of a score."""
    sources: Sources
    tries: Tries
    release: Floats
    is_arrival: Flags


@cache
def pool() -> Singles:
    """In knots, scaled for a sum of three, and running on by a block so that no read wraps."""
    scores = score_of((np.arange(_POOL) + 0.5) / _POOL)
    shuffled = np.random.RandomState(0).permutation(scores / scores.std())
    return np.asarray(np.resize(shuffled, _POOL + BLOCK) * KNOTS_A_UNIT / 3**0.5, np.float32)


@compiled
def draw_nights(
    dice: SamplerTables, nodes: NDArray[np.int64], night: int, lanes: int, out: Floats, at: int
) -> None:
    """Fill in ``out[0:3, i, at : at + lanes]``: the release, lag and run time of ``nodes[i]``."""
    scratch, span = np.empty(4 * lanes, np.float32), slice(at, at + lanes)
    for index, node in enumerate(nodes):
        release, lag, runtime = out[0, index][span], out[1, index][span], out[2, index][span]
        draw_node(dice, node, night, scratch, lag, runtime)
        for lane in range(lanes):
            release[lane] = dice.release[node]
            if dice.is_arrival[node]:
                release[lane], lag[lane] = max(release[lane], lag[lane]), 0.0


@step
def draw_node(
    dice: SamplerTables, node: int, night: int, scratch: Singles, wait: Floats, runtime: Floats
) -> None:
    """Fill in a node's lag or arrival, and its time over all tries, from `night` on."""
    for source in range(2):
        values = wait if source == WAIT else runtime
        table, size = dice.sources.table[source, node], dice.sources.size[source, node]
        if table < 0:
            for lane in range(len(values)):
                values[lane] = size
            continue
        a, b, c = _places(dice.keys[node], night, source)
        first, second, third = dice.pool[a:], dice.pool[b:], dice.pool[c:]
        row = dice.sources.centre[source, node]
        centres, noise = dice.centres[row][night % ANALOGUES :], dice.noise[row]
        # Only the look-up cannot be vectorised, so it has a loop to itself.
        lanes = len(values)
        part, below, pairs = scratch[:lanes], scratch[lanes:].view(np.uint32), scratch[2 * lanes :]
        for lane in range(lanes):
            knot = _knot(first[lane] + second[lane] + third[lane], noise, centres[lane])
            below[lane], part[lane] = np.int32(knot), knot - np.float32(np.int32(knot))
        knots = dice.tables[table]
        for lane in range(lanes):
            pairs[2 * lane], pairs[2 * lane + 1] = knots[below[lane]], knots[below[lane] + 1]
        for lane in range(lanes):
            low, high = pairs[2 * lane], pairs[2 * lane + 1]
            values[lane] = size * (low + part[lane] * (high - low))
    if dice.tries.several[node]:
        _add_further_tries(dice, node, night, runtime)


@step
def _add_further_tries(dice: SamplerTables, node: int, night: int, runtime: Floats) -> None:
    tries, key = dice.tries, dice.keys[node]
    first_limit, no_limit = tries.first_limit[node], tries.first_limit[node + 1]
    a, b, c = _places(key, night, _FAILS)
    for lane in range(len(runtime)):
        length, spent, least = runtime[lane], tries.spent[node], tries.elapsed[node]
        luck = dice.pool[a + lane] + dice.pool[b + lane] + dice.pool[c + lane]
        fails = luck < tries.fails[node] * KNOTS_A_UNIT
        next_limit, failures, counter = first_limit, 0, 0
        while fails or (next_limit < no_limit and length > tries.limits[next_limit]):
            took = max(length * tries.failing_share[node], least) if fails else length
            counter += 8
            if next_limit < no_limit and took > tries.limits[next_limit]:
                spent += max(tries.limits[next_limit], least) + tries.overhead[node]
                next_limit, source, risk = next_limit + 1, RESTART, tries.fails[node]
            else:
                spent += took + tries.pause[node]
                failures, source, risk = failures + 1, RETRY, tries.fails_again[node]
                luck = _normal(dice.pool, key, night + lane, counter + _ABANDONED)
                reruns = failures - tries.retries[node]
                if reruns > _MOST_RERUNS or (
                    reruns > 0 and luck < tries.abandoned[node] * KNOTS_A_UNIT
                ):
                    length = NEVER
                    break
            fresh = _normal(dice.pool, key, night + lane, counter + RUNTIME)
            length, least = _further_try(dice, source, node, night + lane, fresh), 0.0
            fails = _normal(dice.pool, key, night + lane, counter + _FAILS) < risk * KNOTS_A_UNIT
        runtime[lane] = spent + length


@step
def _further_try(
    dice: SamplerTables, source: int, node: int, night: int, fresh: np.float32
) -> float:
    size, row = dice.sources.size[source, node], dice.sources.centre[source, node]
    if dice.sources.table[source, node] < 0:
        return float(size)
    table = dice.tables[dice.sources.table[source, node]]
    centre = dice.centres[row, night % ANALOGUES]
    if source == RESTART:
        size, row, centre = size * math.exp(centre / STEPS_A_UNIT), 0, np.int8(0)
    knot = _knot(fresh, dice.noise[row], centre)
    low, high = table[int(knot)], table[int(knot) + 1]
    return float(size * (low + (knot - int(knot)) * (high - low)))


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
