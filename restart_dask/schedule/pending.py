"""The typical night from `as_of` on, with what is under way then lasting longer than it has."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from restart_dask.model.errors import some_of
from restart_dask.model.graph import Flags, Floats, Indices
from restart_dask.model.notes import Note
from restart_dask.runtimes.conditioning import Beyond, Tables, beyond
from restart_dask.runtimes.medians import Medians
from restart_dask.runtimes.quantiles import MEDIAN, SCORES
from restart_dask.schedule.problem import Problem
from restart_dask.schedule.progress import Pending

_RARE = SCORES.searchsorted(3.1)
"""The knot that one night in a thousand passes."""


def from_now(
    problem: Problem, medians: Medians, source: Indices, later: Floats, starts: Floats
) -> Problem:
    """A problem whose times are those before the night, brought up to its `progress`.

    `source` and `later` are `job_nodes` and `since_first_run`; `starts` are of tonight's tries.
    """
    progress, now = problem.progress, problem.now
    is_input = ~np.isnan(np.append(medians.arrival, np.nan)[source])
    takes_time = (problem.median > 0) | is_input
    to_come = takes_time & ~progress.begun & ~progress.overtaken(problem.instances.graph)
    ready = _ready(problem, takes_time & (problem.branches.chance > 0))
    is_ready = to_come & (ready < now)
    nodes = np.flatnonzero(progress.running | is_ready | (to_come & is_input)).astype(np.int32)

    # A wait says that the lag is long only if the history has lags, and nothing else explains it.
    is_limited = np.array([bool(it.slots or it.down) for it in problem.instances.hosts.values()])
    needs = problem.instances.needs.hosts
    is_excused = progress.held | ~np.append(medians.lag_varies, False)[source]
    is_excused |= problem.branches.chance < 1
    is_excused |= ready < starts.min(where=starts <= now, initial=np.inf)  # The batch began late.
    is_excused[needs.owners()[is_limited[needs.nodes] > 0]] = True
    is_late = is_ready & (is_input | ~is_excused)
    began = np.where(progress.begun, progress.try_start, ready)
    since = np.where(is_input, later, began)
    until = np.where(progress.running | is_late, np.fmax(now, progress.try_start), -np.inf)
    is_wait = is_input | ~progress.begun
    prior = _prior(nodes, source[nodes], is_wait[nodes], problem, medians).values
    columns = (it[nodes] for it in (source, is_wait, began, since, until))
    pending = Pending._make((nodes, *columns, prior[:, MEDIAN], prior[:, _RARE]))

    found, end = ends_of(pending, problem, medians)[0], progress.end.copy()
    end[nodes] = found.tables[:, MEDIAN]
    release = np.where(to_come, np.maximum(problem.release, now), problem.release)
    release = np.where(to_come & is_input, end, release)
    lag = np.where(is_ready & ~is_input, end - now, np.where(progress.begun, 0, problem.lag))
    overdue = [problem.graph.names[node] for node in nodes[found.is_overdue]]
    return replace(
        problem,
        progress=replace(progress, pending=pending),
        release=np.where(progress.begun, progress.start, release),
        lag=lag,
        runtime=np.where(progress.begun, end - progress.start, problem.runtime),
        notes=(*problem.notes, *_remarks(now, starts, overdue)),
    )


def ends_of(pending: Pending, problem: Problem, medians: Medians) -> tuple[Beyond, Indices]:
    """Tables of when each is over, and its row of `Medians.variation`."""
    prior = _prior(pending.nodes, pending.source, pending.is_wait, problem, medians)
    found = beyond(prior, pending.until - pending.since, medians.variation)
    ends = np.maximum(pending.since[:, None] + found.tables, problem.now)
    return found._replace(tables=ends), prior.rows


def _prior(
    nodes: Indices, source: Indices, is_wait: Flags, problem: Problem, medians: Medians
) -> Tables:
    """Copies and repeats differ from their job by a factor, and do not share its luck."""
    tables, usual = medians.tables(source, is_wait), medians.runtime[source]
    scaled = ~is_wait & (usual > 0)
    tables.values[scaled] *= (problem.median[nodes][scaled] / usual[scaled])[:, None]
    tables.rows[problem.instances.is_one_of_several[nodes]] = -1
    return tables


def _ready(problem: Problem, takes_time: Flags) -> Floats:
    """When each node had nothing left to wait for, or inf. Gates and milestones pass at once."""
    progress = problem.progress
    release = np.fmin(problem.release, problem.waits_from)
    release = np.where(progress.begun, np.fmax(progress.start, progress.end), release)
    unknown = (takes_time | progress.begun | progress.held) & ~progress.ended
    lag = np.where(takes_time | progress.begun, 0, problem.lag)
    return problem.lanes(release, lag, np.where(unknown, np.inf, 0)).start[:, 0]


def _remarks(now: float, starts: Floats, overdue: list[str]) -> Iterator[Note]:
    if overdue:
        text = f"{some_of(overdue, 3)} is overdue: the longer that lasts, the longer it may go on"
        yield Note("assumed", text, jobs=tuple(overdue), tonight=True)
    if np.isnan(starts).any():
        text = "tonight's runs that have no start time cannot be placed before --as-of"
        yield Note("skipped", text, tonight=True)
    elif now > 0 and not (starts <= now).any():
        text = "the history shows no run of tonight by then, so none is taken to have started"
        yield Note("assumed", text, tonight=True)
