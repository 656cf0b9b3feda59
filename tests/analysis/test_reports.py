"""Cases that users of other schedulers have reported."""

import datetime as dt

import pytest

from restart_dask.api.forecast import forecast
from restart_dask.api.what_if import what_if

HOUR = 3600


def test_a_breach_after_midnight_belongs_to_the_night_that_opened_before_it():
    job = {"runtime": "6h50m", "sla": {"end_by": "06:00"}}
    found = forecast({"opens": "23:30", "jobs": {"ledger": job}}, date="2027-01-04").to_json()
    assert found["date"] == "2027-01-04"
    assert found["violations"] == [{"job": "ledger", "sla": "end_by", "by": 20 * 60}]


@pytest.mark.parametrize(
    ("date", "hours"), [("2026-03-28", 6), ("2026-06-01", 7), ("2026-10-24", 8)]
)
def test_the_window_follows_the_clocks(date, hours):
    job = {"runtime": "1h", "sla": {"end_by": "06:30"}}
    batch = {"timezone": "Europe/London", "opens": "23:30", "jobs": {"a": job}}
    assert forecast(batch, date=date).to_json()["jobs"]["a"]["sla_slack"] == (hours - 1) * HOUR


def test_seven_hours_into_the_spring_night_is_half_past_seven(cli, write):
    batch = {"timezone": "Europe/London", "opens": "23:30", "jobs": {"a": {"runtime": "7h"}}}
    assert "Sun 07:30" in cli("forecast", write("b.yaml", batch), "--date", "2026-03-28").stdout


@pytest.mark.parametrize("date", ["2022-10-29", "2022-10-30", "2022-10-31"])
def test_eight_in_the_evening_stays_eight(date):
    job = {"runtime": 60, "start": "20:00"}
    found = forecast({"timezone": "Europe/Paris", "opens": "00:00", "jobs": {"a": job}}, date=date)
    assert found.problem.day.moment(found.times.start[0]).time() == dt.time(20)


def test_an_eta_across_dags():
    #     / B(30) \
    # A(10)         D(5), due 23:00
    #     \ C(20) /
    jobs = {
        "A": {"runtime": "10m"},
        "B": {"runtime": "30m", "after": "A"},
        "C": {"runtime": "20m", "after": "A"},
        "D": {"runtime": "5m", "after": ["B", "C"], "sla": {"end_by": "23:00"}},
    }
    found = what_if({"opens": "22:00", "jobs": jobs}, runtime={"B": "10m"}).to_json()
    before = found["before"]
    assert (before["end"], before["critical_path"]) == (45 * 60, ["A", "B", "D"])
    assert (before["jobs"]["D"]["sla_slack"], before["jobs"]["C"]["slack"]) == (15 * 60, 10 * 60)
    assert found["delay"] == -10 * 60


def test_threads_and_their_order_decide_a_dbt_run():
    minutes = {"a": 10, "b": 10, "c": 20}
    jobs = {name: {"runtime": f"{it}m", "host": "dbt"} for name, it in minutes.items()}
    batch = {"hosts": {"dbt": {"slots": 2}}, "jobs": jobs}
    found = what_if(batch, {"hosts": {"dbt": {"order": "critical"}}})
    assert (found.before.end, found.after.end) == (30 * 60, 20 * 60)
    assert found.before.critical_path == ("a", "c")


def test_the_critical_path_is_the_slowest_and_not_the_longest():
    jobs = {
        "A": {"runtime": "1m"},
        "B": {"runtime": "1m", "after": ["A", "A"]},
        "C": {"runtime": "1m", "after": "B"},
        "D": {"runtime": "60m"},
    }
    found = forecast({"jobs": jobs})
    assert (found.critical_path, found.end) == (("D",), HOUR)


def test_an_empty_estate(cli, write):
    path = write("empty.yaml", {"jobs": {}})
    found = cli("forecast", path, "--json").json
    assert (found["end"], found["jobs"], found["critical_path"]) == (0, {}, [])
    assert "No job is scheduled" in cli("forecast", path).stdout


EITHER = {
    "opens": "00:00",
    "jobs": {
        "A": {"runtime": "1h"},
        "B": {"runtime": "3h"},
        "C": {"runtime": "10m", "after": {"any": ["A", "B"]}},
    },
}


def test_any_waits_for_the_first():
    assert forecast(EITHER).to_json()["jobs"]["C"]["end"] == HOUR + 600


@pytest.mark.parametrize("knowing", [{"replay": True}, {"as_of": "01:05"}])
def test_any_waits_for_the_other_when_the_first_fails(write, knowing):
    history = write(
        "history.csv",
        "job,start,end,status\n"
        "A,2027-01-04 00:00:00,2027-01-04 01:00:00,failed\n"
        "B,2027-01-04 00:00:00,2027-01-04 03:00:00,success\n",
    )
    found = forecast(EITHER, history=history, date="2027-01-04", **knowing)
    assert found.to_json()["jobs"]["C"]["end"] == 3 * HOUR + 600
