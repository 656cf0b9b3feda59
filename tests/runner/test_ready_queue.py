"""`ReadyQueue` against the forecast, and against a plain reading of the dependencies."""

import datetime as dt
from heapq import heappop, heappush

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restart_dask.model.batch import Batch
from restart_dask.model.batch_day import BatchDay
from restart_dask.runner.client.ready_queue import ReadyQueue
from restart_dask.runner.plan import RunPlan
from restart_dask.schedule.build import build_problem

REPEATS = [{"at": ["+5s", "+9s"]}, {"with_predecessors": True}]


@st.composite
def batches(draw, *, instances=False):
    jobs = {}
    for number in range(draw(st.integers(1, 9))):
        earlier = st.lists(st.sampled_from(list(jobs)), min_size=1, max_size=3, unique=True)
        groups = st.one_of(st.sampled_from(list(jobs) or [""]), earlier.map(lambda m: {"any": m}))
        job = {
            "after": draw(st.lists(groups, max_size=2)) if jobs else [],
            "runtime": draw(st.integers(0, 4)),
            "host": draw(st.sampled_from([None, "a", "a", "b"])),
            "start": draw(st.sampled_from([None, None, "+1s", "+3s"])),
        }
        if instances:
            job |= {
                "pools": draw(st.sampled_from([None, None, {"b": 1}, {"a": 0.5, "b": 0.5}])),
                "queue_priority": draw(st.sampled_from([0, 0, 1])),
                "copies": draw(st.sampled_from([1, 1, 2])),
                "repeat": draw(st.sampled_from([None, None, *REPEATS[: 1 + bool(job["after"])]])),
            }
        jobs[f"j{number}"] = job | ({"command": "true"} if job["runtime"] else {})
    orders = st.sampled_from(["file", "critical", "ready"])
    hosts = {name: {"slots": draw(st.integers(1, 2)), "order": draw(orders)} for name in "ab"}
    return {"jobs": dict(draw(st.permutations(list(jobs.items())))), "hosts": hosts}


def night_of(document):
    return BatchDay(Batch.from_dict(document), dt.date(1970, 1, 1))


def starts(document, failing=()):
    """When each job would start if it took exactly its run time."""
    plan = RunPlan.of(night_of(document))
    turns, now, running, started = ReadyQueue(plan), 0.0, [], {}
    while True:
        for node in turns.due(now):
            step = plan.steps[node]
            started[step.job] = now
            if step.command:
                heappush(running, (now + step.definition.runtime, node))
            else:
                turns.end(node, now if step.job else None)
        if not turns.waiting:
            return {job: start for job, start in started.items() if job}
        now = min(running[0][0] if running else float("inf"), turns.next_time(now))
        assert now < float("inf"), "jobs are left that will never get a turn"
        while running and running[0][0] == now:
            node = heappop(running)[1]
            turns.end(node, now, passed=plan.steps[node].job not in failing)


@given(batches(instances=True))
def test_jobs_start_when_the_forecast_says(document):
    problem = build_problem(night_of(document))
    predicted = problem.times().start
    labels = enumerate(problem.instances.labels)
    assert starts(document) == pytest.approx({job: predicted[node] for node, job in labels if job})


@given(batches(), st.sets(st.sampled_from([f"j{number}" for number in range(9)])))
def test_a_job_runs_exactly_if_its_dependencies_are_met(document, failing):
    jobs = document["jobs"]

    def met(wanted):
        if isinstance(wanted, dict):
            return any(map(met, wanted["any"]))
        return runs(wanted) and not (wanted in failing and "command" in jobs[wanted])

    def runs(job):
        return all(map(met, jobs[job]["after"]))

    assert starts(document, failing).keys() == set(filter(runs, jobs))


def test_a_pause_counts_from_the_last_end_and_no_run_starts_after_until():
    jobs = {
        "poll": {"command": "x", "runtime": 30, "repeat": {"every": "60s", "until": "+200s"}},
        "load": {"command": "x", "runtime": 1, "after": "poll", "repeat": REPEATS[1]},
    }
    assert starts({"jobs": jobs}) == {
        "poll#1": 0,
        "poll#2": 90,
        "poll#3": 180,
        "load#1": 30,
        "load#2": 120,
        "load#3": 210,
    }


def test_nothing_starts_on_a_host_that_is_down():
    jobs = {"x": {"command": "x", "runtime": 1, "host": "db", "start": "+2s"}}
    hosts = {"db": {"down": [{"start": "+1s", "end": "+7s"}]}}
    assert starts({"jobs": jobs, "hosts": hosts}) == {"x": 7}
