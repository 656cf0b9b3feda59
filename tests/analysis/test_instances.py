"""Repeats, copies, pools, branches and timeouts, on the typical night and on simulated ones."""

import datetime as dt
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from restart_dask.analysis.breaches import sla_lateness
from restart_dask.analysis.forecast import forecast
from restart_dask.model.errors import InputError
from restart_dask.model.history import History, Status, Try
from restart_dask.simulate.simulation import Simulation
from tests.analysis import naive
from tests.analysis.naive import DATE, batches, night_of

OPENING = dt.datetime.combine(DATE, dt.time(), dt.UTC).timestamp()
ONE_SLOT = {"db": {"slots": 1}}


def answer(jobs, nights=4000, tries=(), as_of=None, replay=False, **batch):
    day = night_of({"jobs": jobs, **batch}, history=History.of(tries), as_of=as_of, replay=replay)
    return forecast(day, nights).to_json()


def spans(job):
    return [(it["start"], it["end"]) for it in job.get("instances", [job])]


def tried(job, start, end, instance=1, status=Status.SUCCESS):
    return Try(job, OPENING + start, OPENING + end, status, DATE, instance=instance)


def lognormal(s, scale):
    return {"dist": "lognorm", "s": s, "scale": scale}


def written_out(jobs):
    """Each copy as a job of its own."""

    def each(name):
        return [f"{name}/{copy}" for copy in range(jobs[name].get("copies", 1))]

    def rewritten(dependency):
        if isinstance(dependency, str):
            return {"all": each(dependency)}
        return {kind: list(map(rewritten, group)) for kind, group in dependency.items()}

    return {
        copy: job | {"after": list(map(rewritten, job.get("after", [])))}
        for name, job in jobs.items()
        for copy in each(name)
    }


@given(batches(slots=True, slas=(), most=5), st.data())
@settings(max_examples=60)
def test_copies_equal_jobs_that_are_written_out(document, data):
    for job in document["jobs"].values():
        job["copies"] = data.draw(st.integers(1, 3))
    expected = naive.times(document | {"jobs": written_out(document["jobs"])})
    for name, job in answer(**document)["jobs"].items():
        assert spans(job) == [expected[f"{name}/{at}"] for at in range(len(spans(job)))]


@given(st.lists(st.integers(1, 60), min_size=1, max_size=4, unique=True), st.data())
@settings(max_examples=40)
def test_repeats_equal_jobs_that_are_written_out(times, data):
    starts = [f"+{time}s" for time in (0, *sorted(times))]
    load, check = (data.draw(st.integers(1, 20)) for _ in range(2))
    jobs = {
        "load": {"runtime": load, "host": "db", "start": "+0s", "repeat": {"at": starts[1:]}},
        "check": {"runtime": check, "host": "db", "after": "load"},
    }
    jobs["check"]["repeat"] = {"with_predecessors": True}
    plain = {}
    for run, start in enumerate(starts):
        plain[f"load{run}"] = jobs["load"] | {"start": start, "after": [f"load{run - 1}"][:run]}
        plain[f"check{run}"] = jobs["check"] | {
            "after": [f"load{run}", f"check{run - 1}"][: run + 1]
        }
    expected = naive.times({"jobs": plain, "hosts": ONE_SLOT})
    for name, job in answer(jobs, hosts=ONE_SLOT)["jobs"].items():
        assert spans(job) == [expected[f"{name}{run}"] for run in range(len(starts))]


HOURLY = {"runtime": 600, "start": "+0h", "repeat": {"at": ["+1h", "+2h", "+3h"]}}


def test_a_job_that_runs_once_waits_for_the_run_that_is_due_at_its_start():
    jobs = {
        "feed": HOURLY,
        "first": {"runtime": 1, "after": "feed"},
        "timed": {"runtime": 1, "after": "feed", "start": "+125m"},
    }
    found = answer(jobs)["jobs"]
    assert (found["first"]["start"], found["timed"]["start"]) == (600, 7800)


def test_a_deadline_covers_the_runs_that_are_due_before_it():
    [violation] = answer({"feed": HOURLY | {"sla": {"end_by": "+125m"}}})["violations"]
    assert violation["by"] == 300
    assert not answer({"feed": HOURLY | {"sla": {"end_by": "+2h"}}})["violations"]


def test_an_alarm_bears_on_each_run():
    job = HOURLY | {"runtime": lognormal(0.3, 600), "sla": {"max_run": 600}}
    assert answer({"feed": job})["slas"][0]["probability"] == pytest.approx(1 / 16, abs=0.015)


def test_a_pause_counts_from_the_end_of_the_whole_run_until_the_last_start():
    jobs = {
        "poll": {"runtime": 100, "repeat": {"every": 50, "until": "+700s", "after": "post"}},
        "post": {"runtime": 200, "after": "poll", "repeat": {"with_predecessors": True}},
    }
    found = answer(jobs)["jobs"]
    assert spans(found["poll"]) == [(0, 100), (350, 450), (700, 800)]
    assert found["post"]["end"] == 1000


def test_a_pause_goes_on_from_tonights_last_run():
    jobs = {"poll": {"runtime": 100, "repeat": {"every": 100, "until": "+900s"}}}
    found = answer(jobs, tries=[tried("poll", 0, 450)], as_of=500.0)
    assert spans(found["jobs"]["poll"]) == [(0, 450), (550, 650), (750, 850)]


@pytest.mark.parametrize(
    ("keys", "last_start"),
    [({}, 300), ({"overlap": True}, 30), ({"overlap": True, "max_runs": 2}, 110)],
)
def test_runs_overlap_only_as_far_as_they_may(keys, last_start):
    job = {"runtime": 100, "repeat": {"at": ["+10s", "+20s", "+30s"], **keys}}
    assert spans(answer({"a": job})["jobs"]["a"])[-1][0] == last_start


def test_a_replay_gives_each_run_its_own_time_and_leaves_out_those_that_did_not_happen():
    tries = [tried("feed", 0, 100), tried("feed", 3600, 4000, instance=2)]
    found = answer({"feed": HOURLY}, tries=tries, replay=True)
    assert (spans(found["jobs"]["feed"]), found["end"]) == ([(0, 100), (3600, 4000)], 4000)


@pytest.mark.parametrize(("numbers", "lag"), [((3, 4), 7), ((1, 2), 7), ((1, 2, 3, 4), 7207)])
def test_a_history_that_begins_in_mid_day_shows_no_lag_for_the_runs_that_it_lacks(numbers, lag):
    opening, yesterday = OPENING - 86400, DATE - dt.timedelta(1)
    jobs = {
        "feed": {"start": "+0s", "repeat": {"at": ["+1h", "+2h", "+3h"]}},
        "load": {"after": "feed", "repeat": {"with_predecessors": True}},
    }
    tries = [
        Try(job, start + after, start + after + 60, date=yesterday, instance=number)
        for job, after in (("feed", 7), ("load", 70))
        for hour, number in enumerate(numbers, 2)
        for start in [opening + 3600 * hour]
    ]
    found = answer(jobs, tries=tries)["jobs"]
    assert (spans(found["feed"])[0], spans(found["load"])[0][0]) == ((lag, lag + 60), lag + 63)


def test_a_first_run_that_waits_for_a_late_predecessor_passes_no_lag_on():
    jobs = {
        "extract": {},
        "feed": {"after": "extract", "repeat": {"at": ["+1h"]}},
        "report": {"after": "feed"},
    }
    tries = [tried("extract", 0, 4000), tried("feed", 4000, 4060), tried("report", 4060, 4100)]
    assert answer(jobs, tries=tries, replay=True)["end"] == 4100


@pytest.mark.parametrize(("has_run_before", "late_by"), [(True, [1860]), (False, [])])
def test_a_repeating_job_that_misses_its_first_run_breaks_its_sla(has_run_before, late_by):
    feed = {"runtime": 60, "start": "+0s", "repeat": {"at": ["+1h"]}, "sla": {"end_by": "+30m"}}
    earlier = Try("feed", OPENING - 86400, OPENING - 86340, date=DATE - dt.timedelta(1))
    tries = [*[earlier] * has_run_before, tried("feed", 3600, 3660)]
    day = night_of({"jobs": {"feed": feed}}, history=History.of(tries))
    assert [it.late_by for it in sla_lateness(day)] == late_by


def test_copies_are_drawn_apart_and_their_job_ends_with_the_last():
    job = {"runtime": lognormal(0.5, 100), "copies": 5}
    ends = answer({"a": job}, 20_000)["jobs"]["a"]["end_quantiles"]
    assert ends["0.5"] == pytest.approx(stats.lognorm(0.5, scale=100).ppf(0.5**0.2), rel=0.02)


def test_a_sensor_holds_its_pools_until_its_input_comes():
    day_before = DATE - dt.timedelta(1)
    tries = [Try("wait", OPENING - 86400, OPENING - 86400 + 500, date=day_before)]
    jobs = {"wait": {"external": True, "pools": {"db": 1}}, "load": {"runtime": 9, "host": "db"}}
    assert answer(jobs, tries=tries, hosts=ONE_SLOT)["jobs"]["load"]["start"] == 500


BRANCHES = {
    "quick": {"runtime": 10, "branch": {"of": "mode", "side": "quick", "chance": 0.7}},
    "full": {
        "runtime": 500,
        "start": "+100s",
        "branch": {"of": "mode", "side": "full", "chance": 0.3},
        "sla": {"min_run": 400},
    },
    "report": {"runtime": 5, "after": {"any": ["quick", "full"]}, "sla": {"end_by": "+60s"}},
}


def test_each_night_takes_one_side_and_the_typical_night_the_likeliest():
    found = answer(BRANCHES)
    assert (found["end"], found["critical_path"]) == (15, ["quick", "report"])
    assert (found["jobs"]["full"]["skipped"], found["end_quantiles"]["0.95"]) == (True, 605)
    assert [it["probability"] for it in found["slas"]] == pytest.approx([1, 0.7], abs=0.02)


def test_the_side_that_has_begun_is_taken_for_certain():
    found = answer(BRANCHES, tries=[tried("full", 100, 900, status=Status.RUNNING)], as_of=200.0)
    assert (found["end"], found["jobs"]["quick"]["run_probability"]) == (605, 0)


def test_a_skipped_job_takes_no_slot():
    jobs = {
        "rare": {"runtime": 50, "host": "db", "branch": {"of": "x", "side": "y", "chance": 0.2}}
    }
    jobs["load"] = {"runtime": 10, "host": "db", "sla": {"end_by": "+10s"}}
    assert answer(jobs, hosts=ONE_SLOT)["slas"][0]["probability"] == pytest.approx(0.8, abs=0.02)


def test_sides_do_not_depend_on_how_nights_are_split():
    simulation = pickle.loads(pickle.dumps(Simulation.of(night_of({"jobs": BRANCHES}))))
    whole = simulation.draws(range(600)).runtime
    assert np.array_equal(
        simulation.draws(range(255, 600), np.array([1])).runtime, whole[1:2, 255:]
    )


@pytest.mark.parametrize(("keys", "tries"), [({}, 3), ({"retry_timeouts": False}, 1)])
def test_a_timeout_uses_up_the_retries_and_then_loses_the_night(keys, tries):
    job = {"runtime": lognormal(1, 100), "timeout": 100, "retries": 2, "retry_delay": 30, **keys}
    times = Simulation.of(night_of({"jobs": {"a": job}})).draws(range(20_000)).runtime[0]
    rng, expected = np.random.default_rng(0), []
    for lengths in rng.lognormal(np.log(100), 1, (20_000, tries)):
        short = np.flatnonzero(lengths <= 100)
        expected.append(130 * short[0] + lengths[short[0]] if len(short) else np.inf)
    assert (times > 1e9).mean() == pytest.approx(0.5**tries, abs=0.01)
    assert stats.ks_2samp(np.minimum(times, 1e9), np.minimum(expected, 1e9)).statistic < 0.02


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pools": {"db": 2}}, "could never start: it needs 2 of the 1 slots"),
        ({"pools": {"DB": 1}}, "unknown host 'DB'"),
        ({"repeat": {}}, "exactly one of"),
        ({"repeat": {"every": 5}}, "`every` and `until` go together"),
        ({"repeat": {"at": "02:00"}}, "set `opens`"),
        ({"repeat": {"at": "+1h", "after": "nobody"}}, "unknown job 'nobody'"),
        ({"branch": {"of": "mode", "side": "quick", "chance": 0.5}}, "a chance of 0.7"),
        ({"branch": {"of": "mode", "side": "third", "chance": 0.5}}, "over 100%"),
        ({"timeout": 0}, "above 0"),
        ({"copies": 2_000_000}, "limit of 500,000 instances"),
    ],
)
def test_keys_that_cannot_hold_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        answer(BRANCHES | {"odd": {"runtime": 1, **keys}}, hosts=ONE_SLOT)


def test_a_milestone_on_a_branch_is_not_mistaken_for_a_skipped_job():
    done = {"runtime": 0, "after": "full", "branch": BRANCHES["full"]["branch"]}
    found = answer(BRANCHES | {"done": done | {"sla": {"end_by": "+60s"}}})
    assert found["slas"][-1]["probability"] == pytest.approx(0.7, abs=0.02)
