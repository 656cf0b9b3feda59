import datetime as dt
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_dask.examples.bank import bank_batch
from restart_dask.examples.past_nights import past_nights
from restart_dask.history.clean import clean
from restart_dask.model.batch import Batch
from restart_dask.model.history import History, Status, Try

CHAIN = {"a": {}, "b": {"after": "a"}, "c": {"after": "b"}}
MONDAY = dt.date(2026, 1, 5)


def run(job, start, minutes=10, status=Status.SUCCESS, zone="UTC", **more):
    """`start` is written as ``05 23:30`` in January 2026, or with its month as ``03-28 23:30``."""
    written = f"2026-{start}" if "-" in start else f"2026-01-{start}"
    began = dt.datetime.fromisoformat(written).replace(tzinfo=ZoneInfo(zone)).timestamp()
    return Try(job, began, None if minutes is None else began + 60 * minutes, status, **more)


def tidied(tries, jobs=CHAIN, **keys):
    history, notes = clean(History.of(tries), Batch.from_dict({"jobs": jobs, **keys}))
    return history, " ".join(note.text for note in notes)


def days(tries, jobs=CHAIN, **keys):
    """The days of the month of each job's tries."""
    history, _ = tidied(tries, jobs, **keys)
    return {
        name: [date.day for date in history.date[history.job == at].tolist()]
        for at, name in enumerate(history.job_names)
    }


def test_a_night_keeps_its_date_past_midnight():
    tries = [run("a", "05 23:30"), run("b", "06 00:00"), run("c", "06 17:59")]
    assert days(tries, opens="18:00") == {"a": [5], "b": [5], "c": [5]}


def test_the_opening_follows_the_clocks():
    london = "Europe/London"
    starts = ("03-28 23:30", "03-29 23:30", "10-24 23:30", "10-25 23:30")
    tries = [run("a", start, zone=london) for start in starts]
    tries += [run("b", "03-29 23:29", zone=london), run("b", "10-25 23:29", zone=london)]
    assert days(tries, opens="23:30", timezone=london) == {"a": [28, 29, 24, 25], "b": [28, 24]}


def test_a_night_that_overruns_the_next_opening_keeps_its_jobs():
    #  5th: a, b ----------- 25 hours -----------> c
    #  6th:                                 a, b ----> c
    tries = [run("a", "05 18:00"), run("b", "05 18:10", 25 * 60), run("c", "06 19:11")]
    tries += [run("a", "06 18:00"), run("b", "06 18:10", 120), run("c", "06 20:11")]
    assert days(tries, opens="18:00") == {"a": [5, 6], "b": [5, 6], "c": [5, 6]}
    assert "1 try started outside" in tidied(tries, opens="18:00")[1]


def test_a_retry_after_the_next_opening_belongs_with_its_failure():
    tries = [run("a", "05 18:00"), run("b", "06 17:00", 50, Status.FAILED), run("b", "06 18:05")]
    assert days(tries, opens="18:00") == {"a": [5], "b": [5, 5]}


def test_a_job_is_not_given_to_a_night_on_which_it_is_not_scheduled():
    jobs = {"a": {"days": "* * mon"}, "b": {"after": "a", "days": "* * tue"}}
    tries = [run("a", "06 16:00"), run("b", "06 18:00")]
    assert days(tries, jobs, opens="18:00")["b"] == [6]


def test_a_night_may_start_before_it_opens():
    tries = [run("a", "05 17:40"), run("b", "05 17:50", 30), run("c", "05 18:20")]
    assert days(tries, opens="18:00") == {"a": [5], "b": [5], "c": [5]}
    assert days([run("a", "05 14:00")], {"a": {"start": "-4h"}}, opens="18:00") == {"a": [5]}


def test_a_job_that_is_due_late_in_the_day_is_not_early_for_the_next():
    jobs = {"a": {}, "z": {"start": "17:30"}}
    tries = [run("a", "05 18:00"), run("z", "06 17:30"), run("a", "06 18:00"), run("z", "07 18:20")]
    assert days(tries, jobs, opens="18:00") == {"a": [5, 6], "z": [5, 6]}


def test_a_last_rerun_stays_with_its_own_night():
    tries = [run("a", "05 18:00"), run("a", "06 17:00"), run("a", "06 18:00")]
    assert days(tries, opens="18:00") == {"a": [5, 5, 6]}


@pytest.mark.parametrize("jobs", [CHAIN, {"a": {}, "b": {}, "c": {}}])
def test_without_an_opening_a_night_is_not_split_at_midnight(jobs):
    tries = [run("a", "05 22:00"), run("b", "05 23:50"), run("c", "06 08:00")]
    tries += [run("a", "06 22:00"), run("b", "07 00:10"), run("c", "07 01:00")]
    assert days(tries, jobs) == {"a": [5, 6], "b": [5, 6], "c": [5, 6]}
    assert "pass --opens" in tidied(tries, jobs)[1]


def test_without_an_opening_a_day_of_work_keeps_its_date():
    tries = [run("a", "05 01:00"), run("b", "05 20:00"), run("a", "06 01:00"), run("b", "06 20:00")]
    assert days(tries) == {"a": [5, 6], "b": [5, 6]}
    assert tidied(tries)[1] == ""


def test_the_dates_of_a_synthetic_year_are_recovered():
    batch = bank_batch()
    dated = past_nights(batch, nights=300)
    undated = replace(dated, date=np.full(len(dated), "NaT", "datetime64[D]"))
    np.testing.assert_equal(clean(undated, batch)[0].date, clean(dated, batch)[0].date)


def test_a_running_try_is_superseded_by_its_end_in_either_order():
    running = run("a", "05 19:00", None, Status.RUNNING, workload=7)
    ended = run("a", "05 19:00", 30, number=1)
    for tries in ([running, ended], [ended, running]):
        history, notes = tidied(tries)
        assert (history.runtime.tolist(), history.workload.tolist()) == ([1800], [7])
        assert "1 try is a duplicate" in notes


def test_of_two_outcomes_for_one_try_the_later_row_is_used():
    history, notes = tidied([run("a", "05 19:00", 30), run("a", "05 19:00", 40)])
    assert history.runtime == [2400]
    assert "different outcomes" in notes


def test_tries_within_one_second_are_not_duplicates():
    tries = [run("a", "05 19:00", 0, Status.FAILED), run("a", "05 19:00")]
    tries += [run("b", f"05 19:10:00.{tenths}", 0.001, Status.KILLED) for tenths in (1, 4)]
    assert tidied(tries)[0].number.tolist() == [1, 2, 1, 2]


def test_tries_without_a_start():
    killed = Try("a", status=Status.KILLED, date=MONDAY, runtime=600)
    night = [killed, killed, Try("a", date=MONDAY, runtime=90)]
    assert tidied(night)[0].runtime.tolist() == [600, 600, 90]
    running = Try("b", status=Status.RUNNING, date=MONDAY)
    tries = [running, Try("b", date=MONDAY, runtime=600), run("b", "05 19:00")]
    history, _ = tidied(tries)
    assert (history.runtime.tolist(), history.start.tolist()) == ([600], [tries[2].start])


def test_a_missing_try_is_reported_and_not_invented():
    first = run("a", "05 19:00", 5, Status.FAILED, number=1)
    history, notes = tidied([first, first, run("a", "05 20:00", None, Status.RUNNING, number=3)])
    assert history.number.tolist() == [1, 3]
    assert "1 try is missing" in notes
    assert "still running" in notes


def test_unknown_jobs_are_reported():
    history, notes = tidied(
        [run("laod", "05 19:00"), run("PRICE", "05 19:00")], {"load": {}, "price": {}}
    )
    assert history.job_names == ("price",)
    assert "does not have: laod; did you mean 'load'?" in notes
    assert "'PRICE' is 'price'" in notes


@settings(max_examples=50)
@given(st.data())
def test_neither_order_nor_overlap_of_files_matters(data):
    moments = st.tuples(st.sampled_from("abc"), st.integers(5, 8), st.integers(0, 23))
    tries = [
        run(job, f"0{day} {hour:02}:00", 30, data.draw(st.sampled_from(list(Status)[:3])))
        for job, day, hour in data.draw(st.lists(moments, min_size=1, max_size=12, unique=True))
    ]
    muddled = data.draw(st.permutations(tries + tries[::2]))
    opens = data.draw(st.sampled_from([{}, {"opens": "18:00"}]))
    once, again = tidied(tries, **opens)[0], tidied(muddled, **opens)[0]
    assert len(once) == len(tries)
    order = list(zip(once.job, once.date, once.number, strict=True))
    assert order == sorted(set(order))
    for column in ("job", "start", "date", "number", "status"):
        np.testing.assert_equal(getattr(once, column), getattr(again, column))


def builds(*hours, day="05", **more):
    """A run of the chain at each of these hours."""
    return [
        run(job, f"{day} {hour:02}:{10 * at:02}", **more)
        for hour in hours
        for at, job in enumerate(CHAIN)
    ]


def runs_of(tries, job="c", jobs=CHAIN):
    history, _ = tidied(tries, jobs)
    own = history.select(history.job == history.job_names.index(job))
    return [
        (date.day, *rest)
        for date, *rest in zip(own.date.tolist(), own.run, own.number, strict=True)
    ]


class TestSeveralRunsADay:
    def test_the_graph_tells_them_apart(self):
        assert runs_of(builds(1, 5, 9)) == [(5, 0, 1), (5, 1, 1), (5, 2, 1)]

    def test_a_failed_run_is_not_retried_by_the_next(self):
        tries = [*builds(1, 9), run("a", "05 05:00"), run("b", "05 05:10", status=Status.FAILED)]
        assert runs_of(tries, "b") == [(5, 0, 1), (5, 1, 1), (5, 2, 1)]
        assert runs_of(tries) == [(5, 0, 1), (5, 2, 1)]

    def test_one_job_that_is_rerun_is_no_new_run(self):
        assert runs_of([*builds(1), run("a", "05 07:00")], "a") == [(5, 0, 1), (5, 0, 2)]

    def test_a_run_that_passes_midnight_stays_whole(self):
        late = [run("a", "05 23:45"), run("b", "05 23:55"), run("c", "06 00:05")]
        found = runs_of([*builds(1, 12), *late, *builds(1, 12, day="06")])
        assert [it[:2] for it in found] == [(5, 0), (5, 1), (5, 2), (6, 0), (6, 1)]

    def test_names_tell_them_apart_without_times(self):
        tries = [Try(job, date=MONDAY, runtime=60, run=name) for name in "xy" for job in CHAIN]
        assert runs_of(tries) == [(5, 0, 1), (5, 1, 1)]

    def test_invocations_that_share_no_completed_job_are_one_run(self):
        tries = [
            run("a", "05 01:00", run="seed"),
            run("b", "05 01:10", 1, Status.FAILED, run="build"),
        ]
        tries += [run("b", "05 01:20", run="retry"), *builds(9, run="again")]
        assert runs_of(tries, "b") == [(5, 0, 1), (5, 0, 2), (5, 1, 1)]


def test_copies_that_start_together_are_neither_duplicates_nor_retries():
    tries = [
        run("a", "05 01:00", 10),
        run("a", "05 01:00", 10),
        run("a", "05 01:00", 2, Status.FAILED),
    ]
    history, notes = tidied([*tries, run("a", "05 01:03")], {"a": {"copies": 3, "retries": 1}})
    assert (history.instance.tolist(), history.number.tolist()) == ([1, 2, 3, 3], [1, 1, 1, 2])
    assert not notes


def test_a_repeat_after_a_failure_is_no_retry():
    tries = [run("a", "05 01:00", status=Status.FAILED), run("a", "05 02:00"), run("a", "05 03:00")]
    job = {"start": "01:00", "repeat": {"at": ["02:00", "03:00"]}}
    history, _ = tidied(tries + tries, {"a": job}, opens="00:00")
    assert (history.instance.tolist(), history.run.any()) == ([1, 2, 3], False)


@pytest.mark.parametrize(
    ("new", "first_day", "minutes", "runs"),
    [
        ("load_trades_v2", 8, 10, 5),
        ("load_trades_v2", 7, 10, 2),
        ("load_trades_v2", 8, 60, 2),
        ("ingest", 8, 10, 5),
    ],
    ids=["renamed", "ran beside it", "another run time", "another name"],
)
def test_a_job_keeps_its_history_under_a_new_name(new, first_day, minutes, runs):
    tries = [run("load_trades", f"0{day} 01:00") for day in (5, 6, 7)]
    tries += [run(new, f"0{day} 01:00", minutes) for day in (first_day, 9)]
    history, notes = tidied(tries, {new: {}})
    assert (len(history), "renamed" in notes) == (runs, runs == 5)


def test_of_several_new_jobs_only_a_like_name_inherits():
    tries = [run("load_trades", f"0{day} 01:00") for day in (5, 6, 7)]
    for names, runs in ((["publish", "load_trades_v2"], [1, 4]), (["publish", "ingest"], [1, 1])):
        newer = [run(name, "08 01:00") for name in names]
        history, _ = tidied(tries + newer, {name: {} for name in names})
        assert np.bincount(history.job).tolist() == runs


def test_numbered_copies_in_overlapping_exports_count_once_each():
    tries = [run("a", "05 01:00", instance=copy) for copy in (1, 2)]
    assert tidied(tries + tries, {"a": {"copies": 2}})[0].instance.tolist() == [1, 2]
