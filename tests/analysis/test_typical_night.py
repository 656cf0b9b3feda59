import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_dask.analysis.forecast import forecast
from restart_dask.model.errors import InputError
from restart_dask.schedule.build import build_problem
from tests.analysis import naive
from tests.analysis.naive import batches, night_of

ALL_KINDS = ("start_by", "end_by", "max_run", "min_run")
either = st.booleans().flatmap(lambda slots: batches(slots=slots, slas=ALL_KINDS))


def answer(document):
    return forecast(night_of(document)).to_json()


def never_down(document):
    hosts = {name: {"slots": host["slots"]} for name, host in document["hosts"].items()}
    return document | {"hosts": hosts}


def longest_harmless_delay(document, name, harms):
    delays = (d for d in range(1, 200) if harms(naive.times(document, {name: d})))
    return None if (first := next(delays, None)) is None else first - 1


@given(either)
@settings(max_examples=120)
def test_times_and_violations_match_the_twin(document):
    found, expected = answer(document), naive.times(document)
    assert {name: (job["start"], job["end"]) for name, job in found["jobs"].items()} == expected
    assert found["end"] == naive.last_end(expected)
    assert {
        (*next(iter(violation.items())), violation["sla"]): violation["by"]
        for violation in found["violations"]
    } == naive.broken(document, expected)


@given(batches())
@settings(max_examples=120)
def test_slack_is_the_longest_harmless_delay(document):
    found = answer(document)
    for name, job in found["jobs"].items():
        assert job["slack"] == longest_harmless_delay(
            document, name, lambda known: naive.last_end(known) > found["end"]
        )
        if not found["violations"]:
            assert job["sla_slack"] == longest_harmless_delay(
                document, name, lambda known: naive.broken(document, known)
            )


@given(batches(slots=True))
@settings(max_examples=80)
def test_slack_with_slots_is_never_overstated(document):
    found = answer(document)
    for (name, job), share in itertools.product(found["jobs"].items(), np.arange(1, 14) / 13):
        delayed = naive.times(document, {name: job["slack"] * share})
        assert naive.last_end(delayed) <= found["end"] + 1e-5
        if not found["violations"]:
            delay = 500 if job["sla_slack"] is None else job["sla_slack"]
            delayed = naive.times(document, {name: delay * share})
            assert all(by < 1e-5 for by in naive.broken(document, delayed).values())


@given(batches(slots=True))
@settings(max_examples=60)
def test_slack_with_slots_is_not_understated_in_a_small_batch(document):
    found = answer(document := never_down(document))
    for name, job in found["jobs"].items():
        if document["jobs"][name]["runtime"]:
            longer = (naive.times(document, {name: job["slack"] + it}) for it in (2**-13, 0.01))
            assert max(map(naive.last_end, longer)) > found["end"]


def test_a_short_delay_that_takes_a_slot_at_the_wrong_time_bounds_the_slack():
    # If `feed` ends between 101 and 151, `long` still has the slot when `urgent` needs it.
    jobs = {
        "filler": {"runtime": 99, "host": "db", "start": "+1s"},
        "feed": {"runtime": 1},
        "long": {"runtime": 50, "host": "db", "after": "feed", "queue_priority": 1},
        "urgent": {"runtime": 1, "host": "db", "start": "+151s", "queue_priority": 2},
        "rest": {"runtime": 5000, "after": "urgent"},
    }
    document = {"hosts": {"db": {"slots": 1}}, "jobs": jobs}
    assert answer(document)["jobs"]["feed"]["slack"] == 100


@given(either)
def test_the_critical_path_has_no_gap_and_reaches_the_end(document):
    found = answer(never_down(document))
    path = [found["jobs"][name] for name in found["critical_path"]]
    assert path[-1]["end"] == found["end"]
    assert all(before["end"] == after["start"] for before, after in itertools.pairwise(path))


@given(batches(slots=True))
def test_the_queue_with_slots_to_spare_equals_the_plain_pass(document):
    problem = build_problem(night_of(never_down(document)))
    roomy = problem.slots._replace(capacity=problem.slots.capacity + 100)
    runtime, lag = np.random.default_rng(0).random((2, len(problem.graph), 5))
    runtime, lag = (it * problem.graph.is_job[:, None] for it in (runtime, lag))
    queued = replace(problem, slots=roomy).lanes(problem.release, lag, runtime)
    plain = build_problem(night_of(document | {"hosts": {}})).lanes(problem.release, lag, runtime)
    np.testing.assert_array_equal(queued, plain)


def test_a_job_that_feeds_both_sides_of_a_race_is_not_excused():
    #        / fast(10) \
    # source             any - report(5), due at 40
    #        \ slow(15) /
    jobs = {
        "source": {"runtime": 10},
        "fast": {"runtime": 10, "after": "source"},
        "slow": {"runtime": 15, "after": "source"},
        "report": {"runtime": 5, "after": {"any": ["fast", "slow"]}, "sla": {"end_by": "+40s"}},
    }
    slacks = {name: job["sla_slack"] for name, job in answer({"jobs": jobs})["jobs"].items()}
    assert slacks == {"source": 15, "fast": None, "slow": None, "report": 15}


def test_a_path_that_breaks_an_sla_has_negative_sla_slack():
    jobs = {"a": {"runtime": 30}, "b": {"runtime": 20, "after": "a", "sla": {"end_by": "+40s"}}}
    assert [job["sla_slack"] for job in answer({"jobs": jobs})["jobs"].values()] == [-10, -10]


def test_slack_with_slots_counts_the_queue():
    jobs = {name: {"runtime": 10, "host": "db"} for name in "abc"} | {"long": {"runtime": 45}}
    found = answer({"hosts": {"db": {"slots": 1}}, "jobs": jobs})["jobs"]
    assert [found[name]["slack"] for name in "abc"] == [15, 15, 15]


@pytest.mark.parametrize("names", ["bcd", "cdb", "dcb"])
def test_ties_go_by_name(names):
    middle = {name: {"runtime": 5, "after": "a"} for name in names}
    jobs = {"a": {"runtime": 1}, **middle, "e": {"runtime": 0, "after": list(names)}}
    assert answer({"jobs": jobs})["critical_path"] == ["a", "b", "e"]


def test_an_early_root_pulls_its_successors_before_the_opening():
    jobs = {"root": {"runtime": 60, "start": "-1h"}, "next": {"runtime": 60, "after": "root"}}
    assert answer({"jobs": jobs})["jobs"]["next"]["start"] == -3540


def test_an_outage_holds_back_new_jobs_and_reruns_a_running_one():
    hosts = {"db": {"down": {"start": "+10s", "end": "+50s"}}}
    jobs = {
        "in_time": {"runtime": 10, "host": "db"},
        "caught": {"runtime": 20, "host": "db"},
        "held": {"runtime": 5, "host": "db", "start": "+30s"},
    }
    ends = [job["end"] for job in answer({"hosts": hosts, "jobs": jobs})["jobs"].values()]
    assert ends == [10, 70, 55]


def test_keys_apply_in_order_and_assumptions_are_stated():
    night = night_of({"jobs": {"a": {"runtime": 999, "cpus": 2}}})
    keys = {"set_runtime": 100, "workload": 3, "cpus": 8, "scale": 0.5}
    found = forecast(night.with_scenario(night_of({"jobs": {"a": keys}}).batch.to_overlay()))
    assert found.end == 100 * 3 / 2 * 0.5
    assert [note.kind for note in found.notes] == ["assumed", "assumed"]


def test_an_unknown_run_time_is_never_zero():
    with pytest.raises(InputError, match="no run time is known for a"):
        answer({"jobs": {"a": {}}})
    assert forecast(night_of({"jobs": {"a": {}}}, default_runtime=7.0)).end == 7


def test_a_chain_of_100_000_jobs():
    jobs = {f"j{n}": {"runtime": 1, "after": [f"j{n - 1}"] if n else []} for n in range(100_000)}
    found = forecast(night_of({"jobs": jobs}))
    assert found.end == len(found.critical_path) == 100_000
    assert not found.slack.to_end.any()


def test_long_queues_on_separate_and_shared_hosts_match_the_twin():
    rng, jobs = np.random.default_rng(0), {}
    for number in range(220):
        earlier = rng.integers(number, size=rng.integers(2)) if number else []
        jobs[f"j{number}"] = {
            "runtime": int(rng.integers(1, 4)),
            "after": [f"j{it}" for it in earlier],
            "host": "db" if number < 150 else None if number < 160 else "app",
            "pools": {"licences": int(rng.integers(1, 3))} if 100 < number < 150 else {},
            "queue_priority": int(rng.integers(3)),
        }
    hosts = {"db": {"slots": 40}, "app": {"slots": 9}, "licences": {"slots": 7}}
    times = build_problem(night_of({"jobs": jobs, "hosts": hosts})).times()
    expected = naive.times({"jobs": jobs, "hosts": hosts})
    assert list(zip(*times, strict=True)) == [expected[name] for name in jobs]
