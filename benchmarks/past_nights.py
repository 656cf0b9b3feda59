"""Completed nights of real and synthetic histories, to be forecast again as they run."""

import datetime as dt
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from benchmarks.measure import SHARED
from restart_dask.api.inputs import InputOptions, reading
from restart_dask.history.clean import clean
from restart_dask.model.batch import Batch
from restart_dask.model.history import History, Try
from restart_dask.runtimes.model import RuntimeModel
from restart_dask.schedule.build import build_problem
from tests.analysis.histories import Habits, synthetic

REAL = {
    "eht_imaging": "flowbench/eht_imaging/history.csv",
    "somospie": "flowbench/somospie/history.csv",
    "sm2": "histories/sm2/history.csv",
    "land": "histories/land/all_success.csv.gz",
    "julia": "histories/julia/history.csv",
    "ufs_hercules": "histories/ufs_hercules/history.csv",
}
HABITS = (
    Habits(common=0.15, spell=0.8),
    Habits(by_process=0.2, stragglers=0.01),
    Habits(common=0.1, spell=0.6, patterns=0.35, shifts=0.5, growth=0.4, stragglers=0.005),
)
EARLIER = 30
"""Nights before the first that is forecast."""


class PastNight(NamedTuple):
    date: dt.date
    start: float
    end: float
    earlier_ends: list[float]


def real(name):
    """The day after a real history."""
    history = SHARED / "data" / REAL[name]
    with reading(InputOptions(history=history)) as inputs:
        day = inputs.batch_day(history.with_name("batch.yaml"))
    return _with_times(day) if np.isnan(day.history.start).all() else day


def invented():
    return [synthetic(habits, seed=seed) for seed, habits in enumerate(HABITS, 17)]


def _with_times(day):
    """For a history of durations: each job starts as soon as it is ready."""
    model, tries = RuntimeModel.of(day), []
    for date in np.unique(day.history.date).tolist():
        night = replace(_on(day, date), replay=True)
        problem = build_problem(night, model)
        starts, ends = night.clock.opening + np.array(problem.times())
        spans = zip(problem.graph.names, starts, ends, strict=True)
        tries += [Try(*span, date=date) for span in spans if span[0]]
    return replace(day, history=clean(History.of(tries), day.batch)[0])


def nights_of(day):
    """Those on which every try succeeded, from the first that has `EARLIER` ones before it."""
    nights = []
    for date in np.unique(day.history.date).tolist():
        tries, opening = day.history.on(date), day.batch.clock.day(date).opening
        if not tries.status.any():
            span = tries.start.min() - opening, tries.end.max() - opening
            nights.append(PastNight(date, *span, [it.end for it in nights[-EARLIER:]]))
    return nights[EARLIER:]


def as_known(day, night):
    """A night with only its own tries, and the model of the nights before."""
    tonight = _on(day, night.date)
    return tonight, RuntimeModel.of(replace(tonight, history=day.history.before(night.date)))


def _on(day, date):
    """Without the jobs that did not yet exist. One that is new is expected to take a minute."""
    history = day.history
    born = {history.job_names[it] for it in np.unique(history.job[history.date <= date])}
    batch = day.batch.overlaid({"jobs": dict.fromkeys(day.batch.jobs.keys() - born)})
    tries = history.on(date)
    if batch.name == "land":  # One chain, whose order changed over the years.
        order = [tries.job_names[it] for it in tries.job[np.lexsort((tries.end, tries.start))]]
        chain = {name: {"after": before} for before, name in pairwise(order)}
        batch = Batch.from_dict({"opens": "00:00", "jobs": {order[0]: {}, **chain}})
    return replace(day, batch=batch, date=date, history=tries, default_runtime=60.0)
