"""A night that cannot end by itself is never called safe, and a late SLA's cause is named."""

import datetime as dt

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_dask.analysis.forecast import forecast
from restart_dask.analysis.live import reforecast
from restart_dask.model.history import History, Status, Try
from restart_dask.runtimes.model import RuntimeModel
from tests.analysis.naive import DATE, batches, met_at, night_of

OPENING = dt.datetime.combine(DATE, dt.time(), dt.UTC).timestamp()
VARYING = {"dist": "lognorm", "s": 0.1, "scale": 600}
JOBS = {
    "load": {"runtime": 1800},
    "report": {"runtime": 600, "after": "load", "sla": {"end_by": "+6h"}},
    "other": {"runtime": 60, "sla": {"end_by": "+6h"}},
}


def tonight(jobs=JOBS, now=3600.0, status=Status.FAILED, retries_left=-1, **keys):
    failure = Try("load", OPENING, OPENING + 3000, status, DATE, retries_left=retries_left)
    document = {"jobs": jobs | {"load": jobs["load"] | keys}}
    return night_of(document, history=History.of([failure]), as_of=now)


@pytest.mark.parametrize("status", [Status.FAILED, Status.KILLED])
def test_a_failure_with_no_retry_left_blocks_the_slas_behind_it(status):
    found = forecast(tonight(status=status)).to_json()
    report = {"job": "report", "sla": "end_by"}
    assert found["blocked"] == [
        {"job": "load", "reason": "failed", "slas": [report], "rerun_by": 6 * 3600 - 2400}
    ]
    assert (found["at_risk"], found["end"]) == ([report], 6000)


def test_a_blocked_sla_has_no_chance_unless_the_job_is_rerun():
    day = tonight(JOBS | {"report": JOBS["report"] | {"runtime": VARYING}})
    found = reforecast(day, RuntimeModel.of(day)).to_json()
    assert [it["probability"] for it in found["slas"]] == [0, 1]
    assert (found["slas"][0]["probability_if_rerun"], found["all_slas_probability"]) == (1, 0)


def test_a_retry_that_is_left_comes_after_its_delay_unless_it_is_long_overdue():
    found = forecast(tonight(retries=1, retry_delay=1000))
    assert (found.blocked, found.end) == ((), 6400)
    assert forecast(tonight(now=9000.0, retries=1)).blocked
    assert forecast(tonight(retries=1, retries_left=0)).blocked
    assert not forecast(tonight(retries_left=2)).blocked


def test_a_job_that_needs_longer_than_its_timeout_is_blocked():
    found = forecast(night_of({"jobs": JOBS | {"load": {"runtime": 1800, "timeout": 900}}}))
    assert ([it[:2] for it in found.blocked], found.chances.tolist()) == (
        [("load", "timeout")],
        [0, 1],
    )


@given(batches(slas=("end_by",)), st.data())
@settings(max_examples=60)
def test_an_sla_is_blocked_if_it_cannot_be_met_without_the_jobs_on_hold(document, data):
    jobs = document["jobs"]
    for name in data.draw(st.sets(st.sampled_from(list(jobs)), max_size=3)):
        jobs[name]["hold"] = True

    def never_ends(name):
        waits = (met_at(it, never_ends) for it in jobs[name].get("after", []))
        return jobs[name].get("hold", False) or any(waits)

    found = forecast(night_of(document))
    names = found.problem.graph.names
    for at, sla in enumerate(found.slas):
        assert (at in found.blocked_by) == any(never_ends(names[node]) for node in sla.nodes)


def test_the_headline_and_check_say_that_a_hold_blocks(cli, write):
    batch = write(
        "b.yaml", {"opens": "20:00", "jobs": JOBS | {"load": {"runtime": 1800, "hold": True}}}
    )
    for command in (["forecast"], ["what-if", "--runtime", "other=2m"]):
        ran = cli(*command, batch, "--date", DATE, "--check")
        text = " ".join(ran.stdout.split())
        assert ran.status == 1
        assert "is blocked: load is on hold. That blocks report (end by Tue 02:00)." in text
        assert "It must be released by Tue 01:20" in text


def test_as_of_now_is_the_present_moment(cli, write):
    found = cli("forecast", write("b.yaml", {"jobs": JOBS}), "--as-of", "now", "--json").json
    midnight = dt.datetime.fromisoformat(found["date"]).replace(tzinfo=dt.UTC)
    since = (dt.datetime.now(dt.UTC) - midnight).total_seconds()
    assert found["jobs"]["load"]["start"] == pytest.approx(since, abs=120)


def test_the_job_that_varies_is_blamed_and_not_the_one_that_is_long():
    jobs = {
        "long": {"runtime": 5000},
        "jumpy": {"runtime": {"dist": "lognorm", "s": 1, "scale": 100}, "after": "long"},
        "report": {"runtime": VARYING | {"s": 0.01}, "after": "jumpy", "sla": {"end_by": "+5900s"}},
    }
    found = forecast(night_of({"jobs": jobs}))
    assert found.to_json()["blame"] == [{"job": "report", "sla": "end_by", "jobs": ["jumpy"]}]
    jobs["long"]["runtime"] = 6000
    assert forecast(night_of({"jobs": jobs})).blame == {0: ("long",)}


@pytest.mark.parametrize(
    ("sla", "of_the_process", "culprit"),
    [
        ({"start_by": "+200s"}, False, "rival"),
        ({"max_run": 200}, False, "report"),
        ({"max_run": 200}, True, "report"),
    ],
)
def test_blame_follows_the_slot_and_keeps_to_the_time_that_an_sla_covers(
    sla, of_the_process, culprit
):
    jumpy = {"runtime": {"dist": "lognorm", "s": 1, "scale": 100}, "host": "db"}
    jobs = {"rival": jumpy, "report": jumpy | {"process": "books"}}
    document = {"jobs": jobs, "hosts": {"db": {"slots": 1}}, "processes": {"books": {}}}
    (document["processes"]["books"] if of_the_process else jobs["report"])["sla"] = sla
    assert forecast(night_of(document), 500).blame == {0: (culprit,)}


def test_the_headline_names_the_worst_sla_and_what_if_its_scenario(cli, write):
    batch = write("b.yaml", {"hosts": {"db": {}}, "jobs": JOBS})
    changes = "--runtime", "load=6h", "--outage", "db=+1h..+2h", "--remove", "other"
    text = " ".join(cli("what-if", batch, *changes).stdout.split())
    assert (
        "The worst SLA is report (end by +6h): broken by 10m; the longest on its path: load" in text
    )
    assert "The scenario: other: removed; load: runtime 6h; db: down from +1h to +2h." in text
