import datetime as dt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_dask.analysis.causes import Causes
from restart_dask.api.explain import explain
from restart_dask.model.errors import InputError
from restart_dask.model.history import History, Status, Try
from restart_dask.schedule.critical_path import PathWalker
from tests.analysis.naive import night_of

DATE = dt.date(2026, 1, 5)
OPENING = dt.datetime(2026, 1, 5, 18, tzinfo=dt.UTC).timestamp()


def explained(jobs, *tries, job=None):
    """Each try is a job, its start and end in minutes since the opening, and perhaps a status."""
    rows = [
        Try(name, OPENING + 60 * start, end and OPENING + 60 * end, *(status or [0]), DATE)
        for name, start, end, *status in tries
    ]
    return explain({"opens": "18:00", "jobs": jobs}, history=History.of(rows), job=job)


def minutes(explanation):
    return Causes(*(seconds / 60 for seconds in explanation.causes))


def path(explanation):
    return [step.job for step in explanation.path]


@pytest.mark.parametrize("runtime", [{"runtime": "118m"}, {}])
def test_a_retry_is_blamed_on_the_failure_and_not_on_waiting(cli, write, runtime):
    batch = write("b.yaml", {"opens": "09:00", "jobs": {"load": {"start": "09:01", **runtime}}})
    history = write(
        "h.csv",
        "job,start,end,status\n"
        "load,2026-01-05 09:01,2026-01-05 13:00,failed\n"
        "load,2026-01-05 13:02,2026-01-05 15:00,success\n",
    )
    answer = cli("explain", batch, "--history", history, "--date", DATE, "--json").json
    [step] = answer["steps"]
    assert [each["runtime"] / 60 for each in step["tries"]] == [239, 118]
    assert step["end"] - step["start"] == 359 * 60
    assert answer["causes"] == Causes(failed_tries=241 * 60)._asdict()
    assert answer["lateness"] == 241 * 60


def test_a_breach_after_midnight_belongs_to_the_day_before(cli, write):
    jobs = {"post": {"runtime": "6h", "sla": {"end_by": "06:00"}}}
    batch = write("b.yaml", {"opens": "23:30", "jobs": jobs})
    history = write("h.csv", "job,start,end\npost,2026-01-05 23:30,2026-01-06 06:20\n")
    answer = cli("explain", batch, "--history", history, "--json").json
    assert answer["date"] == "2026-01-05"
    assert answer["violations"] == [{"job": "post", "sla": "end_by", "by": 1200}]
    text = cli("explain", batch, "--history", history).stdout
    assert text.startswith(
        "The batch of Mon 2026-01-05 ended at Tue 06:20, 50m later than typical."
    )
    assert (
        "from 2026-01-05 to"
        in cli("explain", batch, "--history", history, "--date", "2026-01-06").error
    )


CHAIN = {
    "feed": {"runtime": "60m", "external": True},
    "load": {"runtime": "30m", "after": "feed"},
    "post": {"runtime": "20m", "after": "load"},
}
LATE_CHAIN = [
    ("feed", 0, 75),
    ("load", 80, 90, Status.KILLED),
    ("load", 91, 121),
    ("post", 121, 148),
]


def test_each_cause_gets_its_own_minutes():
    explanation = explained(CHAIN, *LATE_CHAIN)
    assert minutes(explanation) == Causes(late_inputs=15, waiting=5, slow_jobs=7, failed_tries=11)
    assert (explanation.lateness, path(explanation)) == (38 * 60, ["feed", "load", "post"])
    assert explanation.to_pandas().loc["load", "tries"] == 2


def test_one_job_can_be_asked_about():
    assert explained(CHAIN, *LATE_CHAIN, job="load").lateness == 31 * 60
    with pytest.raises(InputError, match="did you mean 'load'"):
        explained(CHAIN, *LATE_CHAIN, job="laod")


def test_slack_uses_up_part_of_a_delay_off_the_usual_path():
    #  long (60) --+-- last (10)
    #  short (20) -+               short took 90, and had 40 of slack
    jobs = {"long": {"runtime": "60m"}, "short": {"runtime": "20m"}}
    jobs["last"] = {"runtime": "10m", "after": ["long", "short"]}
    explanation = explained(jobs, ("long", 0, 60), ("short", 0, 90), ("last", 90, 100))
    assert path(explanation) == ["short", "last"]
    assert minutes(explanation) == Causes(slow_jobs=70, slack=-40)


def test_the_path_begins_at_a_start_time_that_held_a_job_back():
    jobs = {"a": {"runtime": "10m"}, "b": {"runtime": "10m", "after": "a", "start": "20:00"}}
    explanation = explained(jobs, ("a", 0, 100), ("b", 123, 133))
    assert (path(explanation), minutes(explanation)) == (["b"], Causes(waiting=3))


def test_the_path_follows_the_first_success_of_an_any():
    jobs = {"a": {"runtime": "10m"}, "b": {"runtime": "30m"}}
    jobs["c"] = {"runtime": "60m", "after": {"any": ["a", "b"]}}
    assert path(explained(jobs, ("a", 0, 10), ("b", 0, 30), ("c", 35, 95))) == ["a", "c"]
    failed = explained(jobs, ("a", 0, 5, Status.FAILED), ("b", 0, 30), ("c", 30, 90))
    assert path(failed) == ["b", "c"]
    assert minutes(failed) == Causes(failed_tries=20)


def test_a_night_that_did_not_finish_is_said_not_to_have():
    explanation = explained(CHAIN, ("feed", 0, 70), ("load", 70, None, Status.RUNNING))
    assert (explanation.unfinished, minutes(explanation)) == (("load",), Causes(late_inputs=10))
    assert "no run of post is recorded" in " ".join(note.text for note in explanation.notes)


def test_what_follows_a_failure_breaks_its_deadline():
    jobs = CHAIN | {"post": {"after": "load", "sla": {"end_by": "23:00"}}}
    answer = explained(jobs, ("feed", 0, 60), ("load", 60, 70, Status.FAILED)).to_json()
    assert answer["violations"] == [{"job": "post", "sla": "end_by", "by": None}]
    assert answer["unfinished"] == ["load"]


def test_jobs_without_a_record_are_not_mistaken_for_waiting():
    assert minutes(explained(CHAIN, ("feed", 0, 60), ("post", 90, 115))) == Causes(slow_jobs=5)
    boxed = CHAIN | {"load": {"runtime": 0, "after": "feed", "start": "21:00"}}
    explanation = explained(boxed, ("feed", 0, 100), ("post", 182, 202))
    assert (path(explanation), minutes(explanation)) == (["load", "post"], Causes(waiting=2))


def test_slas_that_were_met_and_those_of_a_milestone():
    jobs = CHAIN | {"done": {"runtime": 0, "after": "post", "sla": {"end_by": "20:00"}}}
    jobs["feed"] = {**jobs["feed"], "sla": {"end_by": "20:00"}}
    explanation = explained(jobs, *LATE_CHAIN)
    assert [(it.name, by / 60) for it, by in explanation.slas] == [("feed", -45), ("done", 28)]
    assert explanation.expected.end == explanation.typical_end


def test_the_report_of_a_night_whose_path_goes_through_a_milestone(tmp_path):
    jobs = CHAIN | {"loaded": {"runtime": 0, "after": "load"}}
    jobs["post"] = {**jobs["post"], "after": "loaded"}
    explanation = explained(jobs, *LATE_CHAIN)
    assert "loaded" in [step.job for step in explanation.path]
    explanation.write_report(tmp_path / "night.html")
    assert "loaded" in (tmp_path / "night.html").read_text()


def test_a_history_of_run_times_alone():
    runs = [("feed", 3600), ("load", 1800), ("post", 1200)]
    tries = [Try(job, date=DATE - dt.timedelta(1), runtime=runtime) for job, runtime in runs]
    tries += [Try(job, date=DATE, runtime=runtime + 60) for job, runtime in runs]
    explanation = explain({"jobs": CHAIN}, history=History.of(tries))
    assert minutes(explanation) == Causes(late_inputs=1, slow_jobs=2)


@settings(max_examples=80)
@given(st.data())
def test_the_causes_add_up_exactly_whatever_happened(data):
    jobs, tries, lengths = {}, [], st.floats(0, 100)
    for name in "abcde":
        after = data.draw(st.lists(st.sampled_from(list(jobs)), unique=True)) if jobs else []
        jobs[name] = {
            "runtime": 60 * data.draw(lengths),
            "after": {"any": after} if after and data.draw(st.booleans()) else after,
            "external": data.draw(st.booleans()),
            "start": data.draw(st.sampled_from([None, "19:00"])),
        }
        clock = 3 * data.draw(lengths)
        for _ in range(data.draw(st.integers(name == "e", 2))):
            start, clock = clock + 1, clock + 1 + data.draw(lengths)
            tries.append((name, start, clock, data.draw(st.sampled_from(list(Status)[:3]))))
    explanation = explained(jobs, *tries)
    assert sum(explanation.causes) == explanation.lateness
    assert explanation.end == pytest.approx(60 * max(each[2] for each in tries))


def test_a_group_that_was_only_partly_met_set_nothing_off():
    jobs = {name: {"runtime": f"{time}m"} for name, time in {"a": 10, "b": 240, "c": 120}.items()}
    jobs["z"] = {"runtime": "180m", "after": {"any": ["c", {"all": ["a", "b"]}]}}
    explanation = explained(jobs, ("a", 0, 10), ("b", 0, 240), ("c", 0, 180), ("z", 180, 360))
    assert (path(explanation), minutes(explanation)) == (["c", "z"], Causes(slow_jobs=60))
    assert explanation.culprit == ("c", "slow_jobs", 3600)


def test_a_job_that_only_this_date_has_is_the_calendars_part():
    jobs = CHAIN | {"close": {"runtime": "4h", "after": "post", "days": "5 * *"}}
    explanation = explained(
        jobs, ("feed", 0, 60), ("load", 60, 90), ("post", 90, 115), ("close", 115, 355)
    )
    assert minutes(explanation) == Causes(slow_jobs=5, calendar=240)
    assert "the calendar, which adds 4h, most of all through close" in repr(explanation)


def test_a_learned_weekday_is_the_calendars_part():
    dates = [DATE - dt.timedelta(days) for days in range(71)]
    tries = [
        Try("load", date=date, runtime=(9000.0 if date.weekday() == 0 else 1800.0) + date.day)
        for date in dates
    ]
    explanation = explain({"jobs": {"load": {}}}, history=History.of(tries))
    assert explanation.causes.calendar == pytest.approx(7200, rel=0.1)
    assert explanation.culprit[:2] == ("load", "calendar")


def test_a_long_ladder_of_jobs_without_a_record_is_seen_through_at_once():
    # Each rung waits for both jobs of the one before, so there are 2**60 ways down.
    rungs = {
        f"{side}{n}": {"runtime": 1, "after": [f"a{n - 1}", f"b{n - 1}"] if n else ["first"]}
        for n in range(60)
        for side in "ab"
    }
    jobs = {"first": {"runtime": 1}, **rungs, "last": {"runtime": 1, "after": "a59"}}
    graph = night_of({"jobs": jobs}).batch.graph
    first, last, end = graph.node["first"], graph.node["last"], np.full(len(graph), np.nan)
    end[[first, last]] = 1, 62
    walker = PathWalker(graph, end, end - 1, np.full(len(graph), -np.inf))
    assert walker.path_to(last) == [first, last]


def test_runs_that_are_not_recorded_yet_are_not_put_down_to_the_calendar():
    jobs = {"poll": {"runtime": "10m", "start": "18:00", "repeat": {"at": ["19:00", "23:00"]}}}
    found = explained(jobs, ("poll", 0, 15))
    assert minutes(found) == Causes(slow_jobs=5)
    assert "the night is incomplete" in found.notes[-1].text
