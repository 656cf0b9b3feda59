"""`forecast`, `what-if` and `backtest` as a user calls them."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pytest

from restart_dask.analysis.backtest import Backtest, backtest
from restart_dask.api.backtest import backtest as backtest_files
from tests.analysis.histories import Habits, day, synthetic

# feed(30) - load(20) - price(40), due 20:00
#                     \ audit(10)
BATCH = {
    "opens": "18:00",
    "hosts": {"db": {"cpus": 4}},
    "jobs": {
        "feed": {"runtime": "30m", "external": True},
        "load": {"runtime": "20m", "after": "feed", "host": "db"},
        "price": {"runtime": "40m", "after": "load", "host": "db", "sla": {"end_by": "20:00"}},
        "audit": {"runtime": "10m", "after": "load", "host": "db", "process": "books"},
    },
}
VARIES = {"jobs": {"price": {"runtime": {"dist": "lognorm", "s": 0.5, "scale": "40m"}}}}


@pytest.fixture
def batch(write):
    return write("batch.yaml", BATCH)


@pytest.mark.parametrize(
    ("flags", "minutes"),
    [
        ("--runtime price=15m", 65),
        ("--scale price=+50%", 110),
        ("--scale books=5", 100),
        ("--workload 2", 150),
        ("--workload p*=2", 130),
        ("--cpus price=16", 70),
        ("--cpus db=2", 150),
        ("--start feed=-1h", 30),
        ("--remove load", 70),
        ("--add sign=5m --add-dependency sign=price --add-dependency sign=audit", 95),
        ("--drop-dependency price=load", 60),
        ("--slots db=1", 100),
        ("--outage db=19:00..21:00", 220),
    ],
)
def test_each_scenario(cli, batch, flags, minutes):
    found = cli("what-if", batch, *flags.split(), "--json").json
    assert (found["before"]["end"], found["after"]["end"]) == (90 * 60, minutes * 60)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "say what changes"),
        ("--runtime prise=5m", "did you mean 'price'"),
        ("--runtime price=soon", "--runtime: 'soon' is not a duration"),
        ("--workload lots", "--workload: 'lots' is not a factor"),
        ("--add-dependency feed=price", "cycle"),
        ("--drop-dependency price=feed", "'price' does not wait for 'feed'"),
        ("--slots bd=1", "unknown host 'bd'"),
        ("--outage db=21:00..19:00", "must end after it starts"),
        ("--add load=5m", "is a job already"),
    ],
)
def test_a_bad_scenario(cli, batch, flags, message):
    assert message in cli("what-if", batch, *flags.split()).error


def test_before_and_after_meet_the_same_nights(cli, batch, write):
    overlay = write("slower.yaml", {"jobs": {"load": {"runtime": "21m"}}})
    found = cli("what-if", batch, write("varies.yaml", VARIES), "--with", overlay, "--json").json
    before, after = (found[side]["end_quantiles"] for side in ("before", "after"))
    assert [after[key] - before[key] for key in before] == pytest.approx([60] * 3)


def test_check_fails_where_an_sla_is_below_the_confidence(cli, batch, write):
    files = batch, write("varies.yaml", VARIES)
    assert cli("forecast", *files, "--json").json["slas"] == [
        {"job": "price", "sla": "end_by", "probability": pytest.approx(0.868, abs=0.01)}
    ]
    assert cli("forecast", *files).status == 0
    assert cli("forecast", *files, "--check").status == 1
    assert cli("forecast", *files, "--check", "--confidence", "80%").status == 0
    assert cli("forecast", batch, "--check").status == 0
    assert cli("what-if", batch, "--workload", 2, "--check").status == 1


def test_the_terminal_gives_the_answer_first(cli, batch):
    shown = cli("what-if", batch, "--workload", 2, "--date", "2027-01-04").stdout
    assert shown.startswith("The batch of 2027-01-04 would end at Mon 20:30, 1h later.")
    assert "broken by 30m" in shown


def test_a_backtest_needs_history(cli, batch):
    assert "no night can be judged" in cli("backtest", batch).error


def test_a_backtest_of_run_times_alone(cli, batch, write):
    rows = (f"{job},{day(night)},{600 + night % 3}" for night in range(14) for job in BATCH["jobs"])
    history = write("history.csv", "\n".join(["job,date,runtime", *rows]))
    found = cli("backtest", batch, "--history", history, "--nights", 300, "--json").json
    assert [night["end"] for night in found["forecasts"]] == [1803, 1806, 1800, 1803]
    assert "of 4 nights" in cli("backtest", batch, "--history", history, "--nights", 300).stdout


def test_a_backtest_never_sees_the_night_that_it_forecasts():
    night = synthetic(Habits(), jobs=6, nights=30)
    history = night.history
    extra = 1000 * (history.date == np.datetime64(day(29)))
    slower = replace(history, end=history.end + extra, runtime=history.runtime + extra)
    plain, spoilt = (
        backtest(replace(night, history=it), last=1, nights=300).trials[0]
        for it in (history, slower)
    )
    assert spoilt.end == pytest.approx(plain.end + 1000)
    np.testing.assert_equal(spoilt.quantiles, plain.quantiles)


def test_nine_nights_in_ten_are_covered_with_patterns_shifts_and_a_common_factor():
    habits = Habits(common=0.1, spell=0.6, patterns=0.35, shifts=0.5)
    nights = [synthetic(habits, jobs=10, nights=150, seed=seed) for seed in range(4)]
    trials = tuple(trial for night in nights for trial in backtest(night, nights=512).trials)
    found = Backtest(day=nights[0], trials=trials)
    assert 0.85 <= found.marks().coverage <= 0.95
    assert found.marks().loss < found.marks("last_60").loss


def test_a_real_workflow_through_its_changes_of_regime(shared):
    folder = shared / "data" / "flowbench" / "eht_imaging"
    since = dt.date(2024, 1, 1) + dt.timedelta(350)
    found = backtest_files(
        folder / "batch.yaml", history=folder / "history.csv", since=since, nights=512
    )
    assert 0.85 <= found.marks().coverage <= 0.95
    assert found.marks().loss < 0.8 * found.marks("last_60").loss


def test_a_job_that_repeats_is_replayed_as_its_first_run(cli, write):
    rows = [f"poll,2026-03-02T{hour}:00,2026-03-02T{hour}:10" for hour in (19, 20, 21)]
    history = write("history.csv", "\n".join(["job,start,end", *rows]))
    batch = write("batch.yaml", {"opens": "19:00", "jobs": {"poll": {}}})
    options = "--history", history, "--date", "2026-03-02", "--replay", "--json"
    assert cli("forecast", batch, *options).json["end"] == 600
    assert cli("profile", history, "--json").json["jobs"]["poll"]["runs"] == 3
