import datetime as dt
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_dask.api.forecast import forecast
from restart_dask.api.importing import import_batch
from restart_dask.api.inputs import load
from restart_dask.formats.autosys import conditions
from restart_dask.formats.autosys.jil import statements
from restart_dask.formats.estate.conditions import Completed
from restart_dask.model.errors import InputError
from restart_dask.model.history import Status
from tests.formats import naive_autosys
from tests.formats.exports import FRIDAY, SATURDAY, at, clock_times, jil, night_of, told

BOX = "job_type: box\n"


@pytest.fixture
def times(write):
    return lambda text, *minutes, **options: clock_times(write("x.jil", text), *minutes, **options)


def test_the_made_up_gaps(shared):
    path = shared / "samples/made_up/gaps.jil"
    ran = clock_times(path, {"a": 10, "b": 60, "c": 30, "on_kill": 5}, default_runtime="5m")
    assert ran["left_to_right"] == "Mon 22:30-22:35"
    assert (ran["after_midnight"], ran["night"]) == ("Tue 01:00-01:05", "Tue 01:05-01:05")
    assert "on_kill" not in ran
    night = night_of(path)
    jobs = night.batch.jobs
    assert (len(jobs), jobs["a"].retries, jobs["a"].command) == (8, 2, "/bin/load /in/*.csv")
    assert night.clock.seconds(jobs["night"].sla.end_by) == 8 * 3600
    for construct in ("feed^PRD", "v(GO)", "lookback", "exit code"):
        assert construct in told(night, "unsupported") + told(night, "approximated")


def test_valid_input_that_other_parsers_lose(write):
    text = """insert_job: a job_type: c
permission:
command: cp /in/*.csv /out; ls /*.txt; echo note: done
n_retrys: 2 term_run_time: 90 /* minutes,
   not seconds */ max_run_alarm: 5
description: "two
insert: lines"
insert_job:b
command: "C\\:\\run.bat"
condition: s(a) &
   d(a)
"""
    night = night_of(write("plain", text))
    a, b = night.batch.jobs.values()
    assert a.command == "cp /in/*.csv /out; ls /*.txt; echo note: done"
    assert (a.retries, a.sla.max_run, a.restartable, a.restart_after) == (2, 300, False, ())
    assert (b.command, b.after) == ("C:\\run.bat", ("a",))
    assert (a.timeout, a.retry_timeouts) == (90 * 60, False)
    assert not told(night, "unsupported")


def test_an_or_waits_for_the_first(times):
    text = jil(A=at("00:00"), B=at("00:00"), C="condition: s(A) | s(B)")
    assert times(text, {"A": 60, "B": 180})["C"] == "Mon 01:00-01:10"


def test_a_member_after_midnight_needs_the_next_weekday(times):
    text = jil(box=BOX + at("22:00", "fr"), sa="box_name: box " + at("01:00", "sa"))
    text += jil(fr="box_name: box " + at("01:00", "fr"))
    assert times(text, date=FRIDAY).keys() == {"box", "sa"}
    assert times(text, date=FRIDAY, opens="00:00")["sa"] == "Sat 01:00-01:10"


def test_a_job_without_a_schedule_runs_when_its_trigger_does(times):
    text = jil(a=at("22:00", "mo"), daily=at("22:00"), b="condition: s(a)")
    text += jil(c="condition: s(a) & s(daily)")
    assert times(text).keys() == {"a", "b", "c", "daily"}
    assert times(text, date=SATURDAY).keys() == {"c", "daily"}


def test_recovery_neither_runs_nor_holds_anything_up(write):
    text = jil(
        load=at("22:00") + "condition: s(fix) | v(GO) = 1",
        fix="condition: f(load) | s(again)",
        again="condition: s(fix)",
        report="condition: s(load) | s(again)",
    )
    prices = {"jobs": {"fix": {"runtime": "1h", "levers": [{"cut": "50%", "cost": 1}]}}}
    assert clock_times([write("x.jil", text), prices]) == {
        "load": "Mon 22:00-22:10",
        "report": "Mon 22:10-22:20",
    }


def test_mutual_exclusion_is_no_cycle(times):
    text = jil(a=at("22:00") + "condition: n(b) & n(a)", b=at("22:00") + "condition: n(a)")
    assert times(text) == {"a": "Mon 22:00-22:10", "b": "Mon 22:10-22:20"}


def test_jobs_that_avoid_one_job_do_not_wait_for_each_other(write):
    path = write("x.jil", jil(backup=at("23:00"), **dict.fromkeys("ab", "condition: n(backup)")))
    assert clock_times(path)["a"] == clock_times(path)["b"]
    assert "exclusion" in told(night_of(path), "approximated")


@pytest.mark.parametrize(
    ("condition", "runs"),
    [("s(late)", "20:00"), ("s(late,24.00)", "20:00"), ("s(late,00.30)", "23:10")],
)
def test_last_nights_success_counts_while_it_lasts(times, condition, runs):
    text = jil(early=at("20:00") + f"condition: {condition}", late=at("23:00"))
    assert times(text)["early"].startswith(f"Mon {runs}")


def test_a_loop_through_yesterday_is_cut_and_a_true_one_refused(times):
    text = jil(last="condition: s(first)", first=at("22:00") + "condition: s(last)")
    assert times(text)["last"] == "Mon 22:10-22:20"
    with pytest.raises(InputError, match=r"x.jil, line 1.*cycle: last -> first -> last"):
        times(text.replace(at("22:00"), ""))


def test_last_nights_run_meets_a_lookback_of_zero_and_a_box_its_own_member(times):
    text = jil(first=at("22:00") + "condition: s(last,0)", last="condition: s(first)")
    assert times(text)["last"] == "Mon 22:10-22:20"
    text = jil(box=BOX + at("22:00") + "condition: s(a)", a="box_name: box")
    assert times(text)["a"] == "Mon 22:00-22:10"


def test_a_window_sets_nothing_off(times):
    window = 'date_conditions: 1 run_window: "23:00-02:00" condition: s(a)'
    text = jil(a=at("23:30", "mo"), b=window)
    assert times(text, opens="18:00")["b"] == "Mon 23:40-23:50"
    assert times(text, opens="18:00", date=FRIDAY) == {}


def test_a_job_repeats_within_its_window_and_so_does_what_it_sets_off(write):
    hourly = 'date_conditions: 1 start_mins: 15,45 run_window: "21:00-22:20"'
    text = jil(poll=hourly, load="condition: s(poll)", once=at("23:00") + "condition: s(poll)")
    poll, load, once = night_of(write("x.jil", text), opens="18:00").batch.jobs.values()
    assert (poll.start, poll.repeat.at) == ("21:15", ("21:45", "22:15"))
    assert (load.repeat.with_predecessors, once.repeat) == (True, None)


def test_a_box_runs_again_only_when_it_has_ended(write):
    text = jil(box=BOX + at("20:00, 20:15"), a="box_name: box", b="box_name: box condition: s(a)")
    assert forecast(write("x.jil", text), default_runtime="10m").to_json()["end"] == 40 * 60


def test_a_member_runs_once_in_a_run_of_its_box(write):
    text = jil(box=BOX + at("20:00"), a="box_name: box " + at("21:00, 22:00"))
    assert load(write("x.jil", text)).jobs["a"].repeat is None


def test_the_repeated_hour_starts_a_job_the_second_time(write):
    path = write("x.jil", jil(a=at("01:30"), b=at("02:30")))
    options = {"timezone": "America/New_York", "opens": "00:00", "default_runtime": "1m"}
    for date, hours in {"2027-11-07": [2.5, 3.5], "2027-11-08": [1.5, 2.5]}.items():
        jobs = forecast(path, date=date, **options).to_json()["jobs"]
        assert [job["start"] / 3600 for job in jobs.values()] == hours


def test_a_global_waits_for_the_job_that_sets_it(times):
    text = jil(a="command: sendevent -E SET_GLOBAL -G GO=yes", b='condition: v(GO) = "yes"')
    assert times(text)["b"] == "Mon 00:10-00:20"


def test_deadlines_pair_with_the_modelled_start(write):
    both = at("08:00, 20:00") + 'must_start_times: +5 must_complete_times: "34:00, 45:00"'
    night = night_of(write("x.jil", jil(a=both)), opens="18:00")
    sla = night.batch.jobs["a"].sla
    assert [night.clock.seconds(due) / 60 for due in (sla.start_by, sla.end_by)] == [125, 27 * 60]


def test_a_later_run_with_less_time_is_not_overlooked(write):
    text = jil(a=at("20:00, 02:00") + 'must_complete_times: "21:00, 02:30"')
    answer = forecast(write("x.jil", text), opens="18:00", default_runtime="45m").to_json()
    assert answer["violations"] == [{"job": "a", "sla": "end_by", "by": 900}]


def test_a_box_alarm_is_on_its_span(write):
    text = jil(box=BOX + "max_run_alarm: 15", a="box_name: box", b="box_name: box condition: s(a)")
    answer = forecast(write("x.jil", text), default_runtime="10m").to_json()
    assert answer["violations"] == [{"process": "box", "sla": "max_run", "by": 300}]


def test_ice_releases_and_box_success_ends_early(times):
    text = jil(iced="status: ON_ICE", skipped=BOX + "status: ON_NOEXEC", long="box_name: skipped")
    text += jil(a="condition: s(iced) & s(skipped)")
    text += jil(box=BOX + "box_success: s(x)", x="box_name: box", y="box_name: box")
    ran = times(text, {"y": 60, "long": 60})
    assert (ran["a"], ran["box"]) == ("Mon 00:00-00:10", "Mon 00:10-00:10")


@pytest.mark.parametrize(("date", "start"), [("2027-01-04", "22:00"), ("2027-03-15", "21:00")])
def test_another_zone_follows_its_own_clock(times, date, start):
    text = jil(a=at("17:00") + "timezone: America/New_York", b=at("17:00") + "timezone: GMT+5")
    ran = times(text, timezone="Europe/London", opens="18:00", date=date)
    assert (ran["a"][4:9], ran["b"][4:9]) == (start, "22:00")


def test_asks_for_what_the_answer_depends_on(write):
    path = write("x.jil", jil(a=at("22:00"), b=at("02:00")))
    with pytest.raises(InputError, match="--opens"):
        load(path)
    assert clock_times([path, {"opens": "18:00"}])["b"] == "Tue 02:00-02:10"
    with pytest.raises(InputError, match="--timezone"):
        load(write("y.jil", jil(a=at("22:00") + "timezone: Asia/Tokyo", b=at("23:00"))))


def test_calendars_come_from_a_file_of_their_own(write):
    calendars = """calendar: hols
01/29/2027 00:00

extended_calendar: month_end
workday: mo,tu,we,th,fr
holcal: hols
condition: EOMWORK
"""
    timed = 'date_conditions: y start_times: "20:00" '
    text = jil(close=timed + "run_calendar: month_end", daily=timed + "exclude_calendar: hols")
    files = [write("x.jil", text), write("calendars.txt", calendars)]
    assert clock_times(files, date="2027-01-28").keys() == {"close", "daily"}
    assert clock_times(files, date="2027-01-29") == {}
    assert "'month_end' is missing" in told(night_of(files[0]), "unsupported")


@pytest.mark.parametrize(
    ("rules", "days"),
    [
        ("condition: MON", [4, 11, 25]),
        ("holiday: S\ncondition: MON", [4, 11, 18, 25]),
        ("holiday: O\ncondition: MON", [18]),
        ("holiday: N\ncondition: MON", [4, 11, 19, 25]),
        ("holiday: P\ncondition: MON", [4, 11, 15, 25]),
        ("non_workday: W\ncondition: MNTHD#16", [19]),
        ("workday: .....XX\ncondition: WORKD#2\ncondition: WORKDM02", [3, 30]),
        ("adjust: -1\ncondition: WED#1", [5]),
        ("condition: FRI & NOT FRI#1 & XFRIM1", [8, 15, 22]),
        ("cyccal: period\ncondition: CWRK#L", [15]),
    ],
)
def test_the_rules_of_extended_calendars(write, rules, days):
    text = (
        "calendar: hols\n01/18/2027\ncycle: period\nstart_date: 01/05/2027\nend_date: 01/18/2027\n"
    )
    text += f"extended_calendar: own\nholcal: hols\n{rules}\n"
    night = night_of(write("x.jil", text + jil(a="date_conditions: 1 run_calendar: own")))
    assert [day for day in range(1, 32) if night.batch.runs_on(night.date.replace(day=day))] == days


@pytest.mark.parametrize(
    ("kind", "starts"), [("R", ["00:00", "00:00", "00:10"]), ("T", ["00:00"] * 3)]
)
def test_jobs_take_their_amount_of_a_resource_but_none_of_a_threshold(times, kind, starts):
    pool = f"insert_resource: db res_type: {kind} amount: 4\n"
    text = pool + jil(**dict.fromkeys("abc", "machine: m resources: (db, QUANTITY=2, FREE=A)"))
    assert [span[4:9] for span in times(text).values()] == starts


def test_the_lowest_priority_number_gets_the_machine_first(times):
    text = "insert_machine: m max_load: 100\n" + jil(free="machine: m")
    text += jil(**{f"p{n}": f"machine: m job_load: 60 priority: {n}" for n in (9, 2)})
    starts = {name: span[4:9] for name, span in times(text).items()}
    assert starts == {"free": "00:00", "p9": "00:10", "p2": "00:00"}


def test_how_a_command_runs(write):
    text = """insert_job: a
command: clean $STAGE
owner: batch@host
envvars: STAGE=/data/stage, NOTE="a, b"
envvars: MODE=full
max_exit_success: 2
std_out_file: >/logs/$AUTO_JOB_NAME.out
std_err_file: /logs/err
insert_job: b fail_codes: 2-255 auto_hold: y
insert_job: c success_codes: 0,4-5 status: ON_HOLD
"""
    a, b, c = load(write("x.jil", text)).jobs.values()
    assert a.command == 'exec >"/logs/$AUTO_JOB_NAME.out" 2>>"/logs/err"; clean $STAGE'
    assert a.env == {"STAGE": "/data/stage", "NOTE": "a, b", "MODE": "full", "AUTO_JOB_NAME": "a"}
    assert (a.user, a.unsupported, a.hold, b.hold, c.hold) == ("batch", (), False, True, True)
    assert [job.success_codes for job in (a, b, c)] == [(0, 1, 2), (0, 1), (0, 4, 5)]


@pytest.mark.parametrize(
    ("attributes", "named"),
    [
        ('condition: s(timed) & v(RECON) = "CLEAN"', 'v(RECON) = "CLEAN"'),
        ("condition: s(timed) & s(feed^PRD)", "feed^PRD"),
        ("condition: s(timed,00.30)", "s(timed,00.30)"),
        ("condition: e(timed) < 4", "e(timed) < 4"),
        ("condition: d(timed)", "d(timed)"),
        (at("22:00") + "\ninsert_job: mend condition: f(a)", "failure starts 'mend'"),
        (at("22:00") + "command: clean STAGE=$STAGE/tmp", "$STAGE"),
        (at("22:00") + "command: STAGE=/x rm -r $STAGE/tmp", "$STAGE"),
        (at("22:00") + "command: sh -c 'D=$(date); rm -r $STAGE/$D'", "$STAGE"),
        ("box_name: gated", "v(GO)"),
        ("box_name: elsewhere", "elsewhere"),
        ("", "by hand"),
        (at("22:00") + "profile: /etc/p", "profile: /etc/p"),
        (at("22:00") + "command: load $$BUSDATE", "BUSDATE"),
        (at("22:00") + "command: rm -r $STAGE/tmp; x=1; echo $x '$y' ${z:-0} $HOME $$", "$STAGE"),
        (at("22:00") + "envvars: PATH=$PATH:/opt", "envvars"),
        (at("22:00") + "chk_files: /tmp 100", "chk_files"),
        (at("22:00") + "exclude_calendar: hols", "hols"),
        (at("22:00") + "resources: (seats, QUANTITY=1, FREE=N)", "seats"),
        (at("22:00") + "new_gate: 1", "new_gate"),
        (at("22:00") + "\noverride_job: a command: other", "override_job"),
    ],
)
def test_what_run_cannot_honour_survives_an_import(write, tmp_path, attributes, named):
    text = jil(timed=at("22:00"), gated=BOX + at("22:00") + "condition: v(GO) = 1", a=attributes)
    import_batch(write("x.jil", text), tmp_path / "night.yaml")
    jobs = load(tmp_path / "night.yaml").jobs
    assert [named in entry for entry in jobs["a"].unsupported] == [True]
    assert jobs["timed"].unsupported == ()


def test_statements_apply_in_order_across_files(write):
    first = jil(box=BOX, a="box_name: box", b="n_retrys: 1") + jil(b="n_retrys: 9")
    night = night_of([write("1.jil", first), write("2.jil", "delete_box: box\nupdate_job: b\n")])
    assert {name: job.retries for name, job in night.batch.jobs.items()} == {"b": 1}
    assert "inserted twice" in told(night, "unsupported")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("insert_job: a\ncondition: s(a) &", "line 2.*operand is missing"),
        ("insert_job: a\ncondition: (s(a)", "line 2.*not closed"),
        ("insert_job: a\ncondition: s(a) & s(b", "line 2.*expected a test"),
        ("insert_job: a\ncondition: " + "(" * 9999, "nested deeper"),
        ("insert_job: a\ncondition: s(a)" + "|s(b)&s(c)" * 99, "nested deeper"),
        ('insert_job: a\ndescription: "cut', "line 2.*never closed"),
        ("insert_job: a\n/* cut", "line 2.*never closed"),
        ("insert_job: a\njob_type: c\nmach", "line 3.*expected `attribute: value`"),
        ("insert_job: a\n" + at("25:00"), "line 2.*not a time"),
        ("insert_job: a job_type: b box_name: a", "inside itself"),
        ("insert_job: a " + "owner: x " * 99_999, "longer than the limit"),
        ("update_job: a", "nothing has inserted"),
        ("insert_job: a date_conditions: 1\ndays_of_week: ,", "line 2.*none of mo"),
        ("insert_job: a\ncycle: p\nstart_date:\nend_date: 01/18/2027", "line 2.*each period"),
        (jil(**{f"b{n}": f"{BOX}box_name: b{n + 1}" for n in range(99)}), "nested deeper"),
    ],
    ids=lambda value: value[-20:],
)
def test_refusals(write, text, message):
    with pytest.raises(InputError, match=f"x.jil.*{message}"):
        load(write("x.jil", text))


WORDS = st.sampled_from(
    [
        *("\ninsert_job: ", "\nupdate_job: ", "\ndelete_box: ", "\ncalendar: ", "\ncondition: "),
        *("\nextended_calendar: ", "\nbox_name: ", "\njob_type: b", "\ndate_conditions: 1"),
        *("\nstart_times: ", "\nstart_mins: ", "\nrun_window: ", "\nmust_complete_times: "),
        *(
            "\ndays_of_week: ",
            "\nrun_calendar: ",
            "\ntimezone: ",
            "\nbox_success: ",
            "\nresources: ",
        ),
        *("a", "b", "s(a)", "f(b)", "n(a)", "e(a)", "v(a)", "s(b,1.5)", "workd#", "mo", "22:00"),
        *("01/31/2027", "+", "-", "9", "=", "(", ")", "&", "|", '"', "/*", "*/", ",", " ", "\\"),
    ]
)


@settings(max_examples=400)
@given(
    st.lists(WORDS | st.text(st.characters(codec="utf-8"), max_size=3), max_size=25).map("".join)
)
def test_any_text_is_read_or_refused(tmp_path, text):
    path = tmp_path / "x.jil"
    path.write_text(f"insert_job: b job_type: b\ninsert_job: a date_conditions: 1{text}", "utf-8")
    for parse in (
        lambda: statements(text, "x.jil"),
        lambda: conditions.parse(text, lambda test: Completed(test.name)),
        lambda: load(path, opens="18:00"),
    ):
        try:
            parse()
        except InputError as error:
            assert error.cause


@settings(max_examples=150)
@given(naive_autosys.estates(), st.integers(4, 6))
def test_nested_boxes_end_as_a_plain_simulation_says(tmp_path, estate, day):
    date = dt.date(2027, 1, day)
    (tmp_path / "x.jil").write_text(naive_autosys.as_jil(estate))
    answer = forecast(tmp_path / "x.jil", date=date, opens="18:00").to_json()
    expected = naive_autosys.ends(estate, date)
    assert {name: job["end"] for name, job in answer["jobs"].items()} == {
        name: 3600 * (end - 18) for name, end in expected.items() if end < math.inf
    }


REPORT = """
Job Name   Last Start           Last End             ST Run/Ntry Pri/Xit
__________ ____________________ ____________________ __ ________ _______
box        01/04/2027 22:00:00  01/04/2027 23:00:00  SU 7/1      0
 a         01/04/2027 22:00:00  01/04/2027 22:30:00  SU 123456789/2 0

   Status/[Event]  Time                 Ntry ES  ProcessTime           Machine
   RUNNING         01/04/2027 22:00:00    1  PD  01/04/2027 22:00:01   m1
   FAILURE         01/04/2027 22:05:00    1  PD  01/04/2027 22:05:01   m1
   RUNNING         01/04/2027 22:10:00    2  PD  01/04/2027 22:10:01   m1
 b         01/04/2027 22:30:00  01/04/2027 23:00:00  TE 7/1      15
 c         12/01/2026 22:30:00  12/01/2026 23:00:00  OI 3/1
"""


def test_a_report_gives_each_try_once_and_no_box(write):
    batch = write("x.jil", jil(box=BOX + at("22:00"), **dict.fromkeys("abc", "box_name: box")))
    night = night_of(batch, history=write("report.txt", REPORT * 2), timezone="Asia/Tokyo")
    history = night.history
    assert history.job_names == ("a", "b")
    assert list(history.runtime) == [300, 1200, 1800]
    assert list(history.status) == [Status.FAILED, Status.SUCCESS, Status.KILLED]
    assert history.start[0] == night.clock.opening


def test_the_latest_report_tells_what_is_on_ice_or_hold_and_a_bypass_is_no_run(write):
    rows = [
        ("iced", "OI 8/1"), ("iced", "SU 8/1"), ("held", "OH 8/1"),
        ("thawed", "SU/NE 10/1"), ("thawed", "SU 9/1"), ("thawed", "OI 8/1"),
    ]  # fmt: skip
    report = REPORT.splitlines()[1] + "".join(
        f"\n{name} 01/0{day}/2027 22:00:00 01/0{day}/2027 22:30:00 {state}"
        for day, (name, state) in enumerate(rows, 1)
    )
    text = jil(iced="", held="", thawed="condition: s(iced)")
    night = night_of(write("x.jil", text), history=write("report.txt", report))
    iced, held, thawed = night.batch.jobs.values()
    assert (iced.days, held.hold, thawed.after, thawed.days) == ("never", True, (), None)
    assert len(night.history) == 2


def test_a_report_before_the_jil_is_read_in_its_zone(write):
    batch = write("x.jil", jil(a=at("22:00") + "timezone: Asia/Tokyo"))
    night = night_of([write("report.txt", REPORT), batch])
    assert night.history.start[0] == night.clock.opening


def test_the_table_of_job_runs(write):
    runs = """JOB_NAME,RUN_NUM,NTRY,STARTIME,ENDTIME,STATUS,EXIT_CODE
a,7,1,1798840800,1798841100,5,1
a,7,2,1798841160,1798841760,6,15
a,7,3,1798841820,1798843020,4,0
a,8,1,1798927200,0,1,-656
"""
    night = night_of(write("x.jil", jil(a=at("22:00"))), history=write("runs.csv", runs))
    assert list(night.history.runtime) == [300, 600, 1200]
    assert list(night.history.status) == [Status.FAILED, Status.KILLED, Status.SUCCESS]
    assert "1 row for a job that did not run" in told(night, "skipped")


def test_the_last_job_of_a_report_is_no_box_of_the_next(write):
    header, box, member = (REPORT.splitlines()[line] + "\n" for line in (1, 3, 4))
    reports = write("report.txt", header + box.replace("box", "job") + header + member)
    history = night_of(write("x.jil", jil(job="", a="")), history=reports).history
    assert history.job_names == ("job", "a")


def test_a_report_that_is_cut_short_is_refused(write):
    with pytest.raises(InputError, match=r"report.txt, line 12.*cut short"):
        night_of(write("x.jil", jil(a="")), history=write("report.txt", REPORT[:-20]))


def test_the_public_reports(shared, write):
    batch = write("x.jil", jil(filter_data="", test_job4_run="", test_box3="", p2_job1=""))
    history = night_of(batch, history=shared / "samples/autosys_autorep").history
    assert history.job_names == ("filter_data", "test_job4_run", "p2_job1")
    assert list(history.status) == [Status.SUCCESS, Status.RUNNING, Status.SUCCESS]


def test_a_range_of_weekdays_is_those_days(write):
    job = 'insert_job: a\ndate_conditions: 1\nstart_times: "22:00"\ndays_of_week: '
    ranged, listed = (load(write("x.jil", job + days)) for days in ("fr-mo,we", "mo,we,fr,sa,su"))
    assert ranged.jobs["a"].days == listed.jobs["a"].days
