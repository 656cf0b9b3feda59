"""Which failures the batch tolerated. Tables are ``[job, night]``."""

import numpy as np

from restart_dask.history.batch_days import is_scheduled
from restart_dask.model.batch import Batch
from restart_dask.model.graph import Flags
from restart_dask.runtimes.seasonality import Dates


def tolerated(
    batch: Batch, names: tuple[str, ...], dates: Dates, failed: Flags, ran: Flags, absent: Flags
) -> Flags:
    """Where a job `failed` for good, some job behind it ran, and no successor was held up.

    The last condition matters where a final job, such as a clean-up, runs whatever happened.
    """
    graph, row_of = batch.graph, {name: row for row, name in enumerate(names)}
    nodes, nights = [graph.node[name] for name in names], np.flatnonzero(failed.any(axis=0))
    went_on, has_run = np.zeros((2, len(graph), len(nights)), np.bool_)
    has_run[nodes] = ran[:, nights]
    for node in np.flatnonzero(~graph.waits_for_first)[::-1].tolist():
        went_on[graph.predecessors.of(node)] |= went_on[node] | has_run[node]
    found = np.zeros(ran.shape, np.bool_)
    found[:, nights] = went_on[nodes] & failed[:, nights]
    for row in np.flatnonzero(found.any(axis=1)).tolist():
        for name in (graph.names[node] for node in graph.successors.of(nodes[row])):
            if (successor := row_of.get(name)) is not None:
                missed = found[row] & absent[successor] & _expected(failed[row], ran[successor])
                for night in np.flatnonzero(missed):
                    found[row, night] = not is_scheduled(batch, name, dates[night].item())
    return found


def _expected(failed: Flags, ran: Flags) -> Flags:
    """Whether a successor's absence is the failure's doing, and not because it is new or retired.

    It is if the successor ran on the last night before these failures began, and not since.
    """
    nights = np.arange(len(failed))
    last_sound = np.maximum.accumulate(np.where(failed, -1, nights))
    last_run = np.maximum.accumulate(np.where(ran, nights, -1))
    return np.asarray(np.where(last_sound < 0, ran[failed.argmin()], last_run == last_sound))
