"""The critical paths of late nights, as linear constraints on a plan.

A path that ends D seconds late says that the plan must save D on it. A night is on time if the
plan satisfies all of its paths, so nights that were never late need not be kept at all, and the
effect of one action reaches only the paths that it lies on.

Along plain dependencies these constraints are exact. Through a queue, an `any` group or an alarm
they hold only near the plan that they came from, and later simulations correct them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from restart_dask.ifwhat.levers.actions import Aspect, Plan
from restart_dask.ifwhat.scenarios import NightBlock, ScenarioSet, Schedule
from restart_dask.ifwhat.targets import Score
from restart_dask.model.compiled import lean, step, wide
from restart_dask.model.graph import Edges, Flags, Floats, Indices
from restart_dask.schedule.queues import UNFINISHED
from restart_dask.schedule.slas import ON_TIME_WITHIN, WEIGHTS, SlaConstraint

_Numbers = NDArray[np.int64]

_RUNTIME, _RELEASE, _QUEUE, _DEPENDENCY = map(int, Aspect)


@dataclass(frozen=True, eq=False)
class LatePaths:
    savings: sparse.csr_array
    """``[path, action]``, in seconds."""
    need: Floats
    """What a plan must save on each path."""
    target: _Numbers
    night: _Numbers

    @classmethod
    def joined(cls, parts: Sequence["LatePaths"]) -> "LatePaths":
        columns = zip(*((it.need, it.target, it.night) for it in parts), strict=True)
        savings = sparse.vstack([it.savings for it in parts], format="csr")
        return cls(savings, *map(np.concatenate, columns))

    def distinct(self) -> "LatePaths":
        """Of paths with the same savings on the same night and target, the one that needs most."""
        fingerprint = self.savings @ np.random.default_rng(0).random(self.savings.shape[1])
        keys = np.array([fingerprint, self.target, self.night])
        order = np.lexsort((-self.need, *keys))
        kept = order[np.diff(keys[:, order], prepend=np.nan).any(axis=0)]
        return LatePaths(self.savings[kept], self.need[kept], self.target[kept], self.night[kept])

    def corrected(self, taken: Floats, score: Score) -> "LatePaths":
        """No path is later than its night was under the plan that has the actions `taken`."""
        unknown = np.full((len(score.late), 1), np.nan)
        late = np.hstack([score.late, unknown])[self.target, self.night.clip(max=score.nights)]
        return replace(self, need=np.fmin(self.need, self.savings @ taken + late.clip(-UNFINISHED)))


class Savings(NamedTuple):
    """What actions save where a path passes an *element*: one aspect of a row, or an edge.

    That is ``share * runtime + seconds``, less the run time of a `variant` if there is one.
    """

    first: Indices
    """The entries of element e are ``first[e]`` up to ``first[e + 1]``."""
    action: Indices
    share: Floats
    seconds: Floats
    variant: Indices

    @classmethod
    def of(cls, scenarios: ScenarioSet) -> "Savings":
        rows, entries = len(scenarios.nodes), []
        for place, action in enumerate(scenarios.actions):
            for change in scenarios.within(it for it in action.changes if it.given is None):
                drops, element = change.edge >= 0, change.aspect * rows
                edge = scenarios.edges.searchsorted(change.edge) if drops else -1
                element += int(edge if drops else scenarios.row[change.node])
                variant = scenarios.variants.get(change.variant, -1) if change.variant else -1
                share = 1 - change.factor * (variant < 0)
                entries.append(
                    (element, place, share, change.seconds + drops * UNFINISHED, variant)
                )
        element, actions, shares, seconds, variants = np.reshape(sorted(entries), (-1, 5)).T.copy()
        elements = _DEPENDENCY * rows + len(scenarios.edges)
        first = np.searchsorted(element, np.arange(elements + 1))
        return cls(
            first.astype(np.int32),
            actions.astype(np.int32),
            shares,
            seconds,
            variants.astype(np.int32),
        )


class Tracing(NamedTuple):
    plan: Plan
    taken: Floats
    """1 for each action that is in the plan, and else 0."""
    savings: Savings


def traced(scenarios: ScenarioSet, block: NightBlock, asked: Tracing) -> tuple[Floats, LatePaths]:
    """The lateness of a block of nights under a plan, and the paths behind it."""
    schedule = scenarios.schedule(block, asked.plan)
    tracer, targets = _Tracer(block, schedule, asked), scenarios.row_targets
    late = [(at, np.flatnonzero(row > ON_TIME_WITHIN)) for at, row in enumerate(schedule.late)]
    late = [(at, nights) for at, nights in late if len(nights) and len(targets[at].nodes)]
    parts = [
        tracer.of_ends([(at, targets[at], it) for at, it in late if targets[at].kind == "end_by"])
    ]
    parts += [
        tracer.of_span(at, targets[at], it) for at, it in late if targets[at].kind != "end_by"
    ]
    return block.padded(schedule.late), parts[0] if len(parts) == 1 else LatePaths.joined(parts)


class _Tables(NamedTuple):
    predecessors: Edges
    edge_row: Indices
    """The place that each edge had before any was dropped."""
    waits_for_first: Flags
    release: Floats
    end: Floats
    blocker: Indices
    runtime: Floats
    """With no lever pulled."""
    variants: Floats


class _Tracer:
    def __init__(self, block: NightBlock, schedule: Schedule, asked: Tracing) -> None:
        self.schedule, self.asked = schedule, asked
        self.tables = _Tables(
            schedule.graph.predecessors,
            np.flatnonzero(schedule.kept_edges).astype(np.int32),
            schedule.graph.waits_for_first,
            schedule.release,
            schedule.times.end,
            schedule.blocker,
            block.runtime,
            block.variants,
        )

    def of_ends(self, missed: list[tuple[int, SlaConstraint, _Numbers]]) -> LatePaths:
        """The path to each night's last end, and those to other late ends that are mostly new."""
        origins, late = [np.zeros((3, 0), np.int64)], [np.zeros(0)]
        for place, target, nights in missed:
            ends = self._times(target, nights)[1].T - target.limit
            ends = np.hstack([ends.max(axis=1, keepdims=True), ends])
            lane, column = np.nonzero(ends > ON_TIME_WITHIN)
            index = np.where(column, column - 1, ends[:, 1:].argmax(axis=1)[lane])
            origins.append(np.array([target.nodes[index], nights[lane], np.full(len(lane), place)]))
            late.append(ends[lane, column])
        node, night, targets = np.hstack(origins)
        savings, kept = self._chains(node, night, targets, to_end=True)
        need = np.concatenate(late)[kept] + savings @ self.asked.taken
        return LatePaths(savings, need, targets[kept], night[kept])

    def of_span(self, place: int, target: SlaConstraint, nights: _Numbers) -> LatePaths:
        """The path to the last end and that to the first start, weighted as the target has them."""
        (start, end), (of_start, of_end, _) = self._times(target, nights), WEIGHTS[target.kind]
        first, last = start.argmin(axis=0), end.argmax(axis=0)
        if target.is_alarm_of_a_job:
            first = last = np.where(end < start, -np.inf, of_end * (end - start)).argmax(axis=0)
        targets = np.full(len(nights), place)
        nodes = target.nodes.astype(np.int64)
        to_start, _ = self._chains(nodes[first], nights, targets, to_end=False)
        to_end, _ = self._chains(nodes[last], nights, targets, to_end=True)
        savings = sparse.csr_array(of_start * to_start + of_end * to_end)
        need = self.schedule.late[place, nights] + savings @ self.asked.taken
        return LatePaths(savings, need, targets, nights)

    def _times(self, target: SlaConstraint, nights: _Numbers) -> tuple[Floats, Floats]:
        """A job that is skipped is never the first to start, nor the last to end."""
        start, end = (it[np.ix_(target.nodes, nights)] for it in self.schedule.times)
        if target.optional is not None:
            skipped = (start == end) & target.optional[:, None]
            start[skipped], end[skipped] = UNFINISHED, -UNFINISHED
        return start, end

    def _chains(
        self, node: _Numbers, night: _Numbers, target: _Numbers, *, to_end: bool
    ) -> tuple[sparse.csr_array, Flags]:
        savings, (rows, nights) = self.asked.savings, self.tables.end.shape
        event, room = target * nights + night, 2**16
        first, kept = np.zeros(len(node) + 1, np.int32), np.zeros(len(node), np.bool_)
        while True:
            out = _Chains(first, np.empty(room, np.int32), np.empty(room), kept, np.full(rows, -1))
            if (size := _trace(self.tables, savings, node, night, event, to_end, out)) <= room:
                break
            room = size
        starts = np.append(0, first[1:][kept]).astype(np.int32)
        parts = out.saving[:size].copy(), out.action[:size].copy(), starts
        return sparse.csr_array(parts, shape=(len(starts) - 1, len(self.asked.taken))), kept


class _Chains(NamedTuple):
    first: Indices
    action: Indices
    saving: Floats
    kept: Flags
    visited: _Numbers
    """For each row, the last event whose paths passed it."""


@lean
def _trace(
    tables: _Tables,
    savings: Savings,
    origin: _Numbers,
    night: _Numbers,
    event: _Numbers,
    to_end: bool,
    out: _Chains,
) -> int:
    """Walk back from each origin through what it waited for. Returns the room that is needed."""
    rows, edges, size = len(tables.end), tables.predecessors, wide(0)
    for path in range(len(origin)):
        row, lane, runs = origin[path], night[path], to_end
        begun, novelty = size, 0
        while row >= 0 and novelty >= 0:
            novelty += 1 if out.visited[row] != event[path] else -1
            out.visited[row] = event[path]
            if runs:
                size = _note(tables, savings, _RUNTIME * rows + row, row, lane, out, size)
            cause, link, runs = wide(-1), _RELEASE * rows + row, True
            if len(tables.blocker) and tables.blocker[row, lane] >= 0:
                cause = wide(tables.blocker[row, lane])
                size = _note(tables, savings, _QUEUE * rows + cause, cause, lane, out, size)
            else:
                ready, sign = -np.inf, -1.0 if tables.waits_for_first[row] else 1.0
                for edge in range(edges.first[row], edges.first[row + 1]):
                    if sign * tables.end[edges.nodes[edge], lane] > ready:
                        cause, link = (
                            wide(edges.nodes[edge]),
                            _DEPENDENCY * rows + tables.edge_row[edge],
                        )
                        ready = sign * tables.end[cause, lane]
                if sign * ready < tables.release[row, lane]:
                    cause, link = wide(-1), _RELEASE * rows + row
                size = _note(tables, savings, link, row, lane, out, size)
            row = cause
        out.kept[path] = novelty >= 0
        size = size if novelty >= 0 else begun
        out.first[path + 1] = size
    return size


@step
def _note(
    tables: _Tables, savings: Savings, element: int, row: int, lane: int, out: _Chains, size: int
) -> int:
    for entry in range(savings.first[element], savings.first[element + 1]):
        saving = savings.share[entry] * tables.runtime[row, lane] + savings.seconds[entry]
        if savings.variant[entry] >= 0:
            saving -= tables.variants[savings.variant[entry], lane]
        if saving != 0 and size < len(out.action):
            out.action[size], out.saving[size] = savings.action[entry], saving
        size += saving != 0
    return size
