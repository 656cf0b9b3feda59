import datetime as dt

import numpy as np
import pytest

from benchmarks.series import history_of
from restart_dask.api.profile import profile
from restart_dask.examples.bank import bank_batch
from restart_dask.examples.past_nights import past_nights
from restart_dask.formats import history_table
from restart_dask.model.history import History
from tests.analysis.histories import day, ran

NIGHT = np.arange(100)
TODAY = dt.date(2025, 4, 11)


def test_the_keys_of_the_contract(cli, write, tmp_path):
    runtimes = np.where(NIGHT < 60, 600, 900) + NIGHT % 3
    runtimes[20] = 6000
    history_table.write(tmp_path / "h.csv", history_of(runtimes))
    arguments = (
        "profile",
        write("b.yaml", {"jobs": {"job0": {}, "new": {}}}),
        "--history",
        tmp_path / "h.csv",
    )
    answer = cli(*arguments, "--json").json
    job = answer["jobs"]["job0"]
    assert (answer["date"], job["runs"], job["median"]) == (str(TODAY), 100, 602)
    assert job["level"] == pytest.approx(901, abs=1)
    assert (job["change_points"], job["outliers"]) == (["2025-03-02"], ["2025-01-21"])
    assert (answer["jobs"]["new"]["runs"], answer["jobs"]["new"]["median"]) == (0, None)
    assert cli(*arguments, "--date", "2025-01-11", "--json").json["jobs"]["job0"]["runs"] == 10
    assert "+50% on 2025-03-02" in cli(*arguments, "--job", "j*", "--job", "new").stdout
    assert "did you mean 'job0'" in cli(*arguments, "--job", "job1").error
    assert "begins on 2025-01-01" in cli(*arguments, "--date", "2025-01-01").error
    assert "pass --history" in cli(*arguments[:2]).error


def test_jobs_that_grow_on_one_path_share_its_slack():
    #  job0 -> job1 (due at 5,000 s), beside job2. Each of the first two gains about 2 s a day.
    growing = 2000 * 1.001 ** (NIGHT - 100)
    jobs = {"job0": {}, "job1": {"after": "job0", "sla": {"end_by": "+5000s"}}, "job2": {}}
    result = profile({"jobs": jobs}, history=history_of([growing, growing, 0 * NIGHT + 4400]))
    assert [each.job for each in result.growing] == ["job0", "job1"]
    first = result.growing[0]
    assert first.seconds_per_month == pytest.approx(60, rel=0.01)
    assert (first.slack, first.sla_slack) == pytest.approx((400, 1000), abs=0.1)
    assert (first.delays_end_from - TODAY).days == pytest.approx(100, abs=1)
    assert (first.slack_runs_out - TODAY).days == pytest.approx(250, abs=1)


def test_growth_is_shown_although_slack_cannot_be():
    result = profile({"jobs": {"job0": {}, "new": {}}}, history=history_of(600.0 + NIGHT))
    assert [(each.job, each.slack) for each in result.growing] == [("job0", None)]
    assert "no run time is known for new" in result.notes[-1].text


def test_past_breaches_and_alarms(write):
    sla = {"start_by": "23:45", "end_by": "06:00", "max_run": "7h", "min_run": "1h"}
    batch = {
        "timezone": "Europe/London",
        "opens": "23:30",
        "processes": {"books": {"sla": {"end_by": "06:10"}}},
        "jobs": {"post": {"sla": sla, "process": "books"}},
    }
    history = write(
        "h.csv",
        "job,start,end,status\n"
        "post,2026-03-23 23:30,2026-03-24 06:20,success\n"
        "post,2026-03-24 23:50,2026-03-25 00:20,success\n"
        "post,2026-03-25 23:30,2026-03-25 23:31,failed\n"
        "post,2026-03-28 23:30,2026-03-29 06:05,success\n"
        "post,2026-03-29 23:30,,running\n",
    )
    found = {
        (each.name, each.kind): (each.nights, [(date.day, by) for date, by in each.breaches])
        for each in profile(batch, history=history).slas
    }
    assert found == {
        ("post", "start_by"): (5, [(24, 300)]),
        ("post", "end_by"): (4, [(23, 1200), (25, None), (28, 300)]),
        ("post", "max_run"): (3, []),
        ("post", "min_run"): (3, [(24, 1800)]),
        ("books", "end_by"): (4, [(23, 600), (25, None)]),
    }


def test_the_bank_batch():
    batch = bank_batch()
    history = past_nights(batch, nights=120)
    result = profile(batch, history=history)
    assert len(result.to_pandas()) == 270
    assert result.to_pandas()["failures"].sum() == (history.number > 1).sum()

    assert repr(result).startswith("<Profile: In 120 nights to 2026-12-14, of 270 jobs")


def test_a_change_that_jobs_share_is_one_event_and_those_that_delay_an_sla_lead(
    cli, write, tmp_path
):
    #  job0..job5 slow down together, off the SLA's path; job6, which has the SLA, did so earlier.
    steps = np.array([70, 70, 71, 70, 69, 70, 30])[:, None]
    noise = np.random.default_rng(0).lognormal(0, 0.02, (7, 100))
    jobs = {f"job{at}": {} for at in range(6)} | {"job6": {"sla": {"end_by": "+1000s"}}}
    history_table.write(tmp_path / "h.csv", history_of(np.where(steps > NIGHT, 600, 900) * noise))
    arguments = "profile", write("b.yaml", {"jobs": jobs}), "--history", tmp_path / "h.csv"
    own, shared = cli(*arguments, "--json").json["events"]
    assert (own["jobs"], own["sla"], len(shared["jobs"]), shared["sla"]) == (
        ["job6"],
        "job6",
        6,
        None,
    )
    assert (own["sla_delay"], shared["factor"]) == pytest.approx((300, 1.5), rel=0.05)
    assert "matters most: job6" in cli(*arguments).stdout
    cli(*arguments, "--job", "job3", "--report", tmp_path / "r.html")
    assert "History of job3" in (tmp_path / "r.html").read_text()


def test_a_milestone_breaks_its_sla_when_what_it_waits_for_is_late():
    jobs = {"a": {}, "ready": {"after": "a", "runtime": 0, "sla": {"end_by": "+150s"}}}
    history = History.of(ran("a", night, 0, end) for night, end in enumerate([100, 200, 120]))
    [sla] = profile({"jobs": jobs}, history=history).slas
    assert (sla.nights, sla.breaches) == (3, ((day(1), 50),))
