import json

import pytest

from restart_dask.api.forecast import forecast
from restart_dask.api.inputs import load
from restart_dask.model.errors import InputError
from tests.formats.exports import SATURDAY, clock_times, night_of, told


def job(name, *parts, **attributes):
    keys = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    return f'<JOB JOBNAME="{name}" {keys}>{"".join(parts)}</JOB>\n'


def waits(name, date="ODAT", join="A", bracket=""):
    return f'<INCOND NAME="{name}" ODATE="{date}" AND_OR="{join}" OP="{bracket}"/>'


def adds(name, date="ODAT", sign="+"):
    return f'<OUTCOND NAME="{name}" ODATE="{date}" SIGN="{sign}"/>'


def folder(*jobs, name="F", tag="SMART_FOLDER", keys='FOLDER_ORDER_METHOD="SYSTEM"'):
    return f'<{tag} FOLDER_NAME="{name}" {keys}>\n{"".join(jobs)}</{tag}>'


@pytest.fixture
def export(write):
    return lambda *folders: write("x.xml", f"<DEFTABLE>{''.join(folders)}</DEFTABLE>")


def test_the_made_up_gaps(shared):
    path = shared / "samples/made_up/gaps.xml"
    assert clock_times(path, {"A": 60, "B": 30, "REPORT": 20, "RECOVER": 5}, opens="06:00") == {
        "A": "Mon 22:00-23:00",
        "B": "Tue 01:00-01:30",
        "EITHER": "Mon 23:00-23:00",
        "REPORT": "Tue 01:30-01:50",
    }
    night = night_of(path, opens="06:00")
    assert len(night.batch.jobs) == 5
    assert night.clock.seconds(night.batch.jobs["REPORT"].sla.end_by) == 23 * 3600
    assert "'OPERATOR-GO'" in told(night, "unsupported")
    assert "pool 'DB'" in told(night, "unsupported")
    with pytest.raises(InputError, match=r"line 5.*New Day.*--opens"):
        load(path)


def test_two_producers_of_a_condition_are_an_or_and_a_deletion_is_no_edge(export):
    jobs = job("A", adds("go")), job("B", adds("go")), job("D", adds("go", sign="-"))
    path = export(folder(*jobs, job("C", waits("go"))))
    assert clock_times(path, {"A": 60, "B": 180})["C"] == "Mon 01:00-01:10"


def test_brackets_group_and_a_bare_mixture_is_reported(export):
    producers = [job(name, adds(name)) for name in "abc"]
    grouped = waits("a"), waits("b", join="O", bracket="("), waits("c", bracket=")")
    bare = waits("a"), waits("b", join="O"), waits("c")
    path = export(folder(*producers, job("grouped", *grouped), job("bare", *bare)))
    ran = clock_times(path, {"a": 30, "b": 20})
    assert (ran["grouped"], ran["bare"]) == ("Mon 00:30-00:40", "Mon 00:10-00:20")
    assert "left to right (bare)" in told(night_of(path), "approximated")
    assert "close after it (grouped)" in told(night_of(path), "approximated")


def test_a_mixture_in_the_last_mark_is_reported(export):
    path = export(folder(job("a", adds("a")), job("b", waits("a", join="O"), waits("x"))))
    assert "marked AND and OR" in told(night_of(path), "approximated")


def test_a_condition_stays_on_its_server(export):
    here = folder(job("a", adds("a")), keys='DATACENTER="1"')
    night = night_of(export(here, folder(job("b", waits("a")), name="G", keys='DATACENTER="2"')))
    assert night.batch.jobs["b"].after == ()
    assert "only another server" in told(night, "unsupported")


def test_a_window_that_spans_new_day_opens_at_its_start(export):
    path = export(folder(job("a", TIMEFROM="2200", TIMETO="0700")))
    assert clock_times(path, opens="06:00") == {"a": "Mon 22:00-22:10"}
    assert "spans New Day" in told(night_of(path, opens="06:00"), "approximated")


def test_an_overlay_does_not_add_a_job_by_shortening_a_name(export):
    path = export(folder(job("a")), folder(job("a"), name="G"))
    with pytest.raises(InputError, match="no job 'a': write F/a, G/a"):
        clock_times(path, {"a": 5})
    assert clock_times(path, {"F/a": 5, "new": 1}).keys() == {"F/a", "G/a", "new"}


@pytest.mark.parametrize(("adjust", "running"), [("N", {"a"}), ("Y", {"a", "c"})])
def test_an_unscheduled_predecessor_blocks_unless_the_folder_adjusts(export, adjust, running):
    jobs = job("a", adds("a")), job("b", waits("a"), adds("b"), WEEKDAYS="1"), job("c", waits("b"))
    path = export(folder(*jobs, keys=f'ADJUST_COND="{adjust}"'))
    assert clock_times(path, date=SATURDAY).keys() == running
    notes = "".join(note.text for note in night_of(path).notes if note.jobs == ("c",))
    assert ("keeps the order" if adjust == "Y" else "left out that day") in notes


def test_a_folder_gates_its_jobs_and_others_wait_for_its_end(export):
    late = '<SHOUT WHEN="LATETIME" TIME="2300"/>'
    inner = folder(job("a", TIMEFROM="2000"), job("b", TIMEFROM="0100"), adds("done"), late,
                   keys='TIMEFROM="2200"')  # fmt: skip
    path = export(inner, folder(job("a", waits("done")), name="G", tag="FOLDER"))
    assert clock_times(path, opens="06:00") == {
        "F": "Tue 01:10-01:10",
        "F/a": "Mon 22:00-22:10",
        "b": "Tue 01:00-01:10",
        "G/a": "Tue 01:10-01:20",
    }
    assert load(path, opens="06:00").jobs["F"].sla.end_by == "23:00"


def test_a_cyclic_train_is_no_cycle_but_a_deadlock_is(export):
    def train(cyclic):
        first = job("a", waits("b"), adds("a"), CYCLIC=cyclic)
        return export(folder(first, job("b", waits("a"), adds("b"), CYCLIC=cyclic)))

    assert [job.after for job in load(train(1)).jobs.values()] == [(), ("a",)]
    with pytest.raises(InputError, match=r"x.xml, line 2.*cycle"):
        load(train(0))


def test_a_condition_for_the_next_order_date_is_yesterdays(export):
    path = export(folder(job("a", waits("b"), adds("a")), job("b", waits("a"), adds("b", "NEXT"))))
    assert clock_times(path)["b"] == "Mon 00:10-00:20"


def test_a_folder_that_a_failure_forces_does_not_run(export):
    force = '<ON STMT="*" CODE="COMPSTAT!=0"><DOFORCEJOB TABLE_NAME="FIX"/></ON>'
    path = export(folder(job("a", force)), folder(job("fix"), name="FIX", keys=""))
    assert clock_times(path).keys() == {"a"}


def test_locks_and_pools_of_a_given_size_are_slots(export):
    lock, pool = '<CONTROL NAME="L" TYPE="E"/>', '<QUANTITATIVE NAME="DB" QUANT="1"/>'
    path = export(folder(job("a", lock), job("b", lock), job("c", pool), job("d", pool)))
    sized = [path, {"hosts": {"DB": {"slots": 1}}}]
    assert [span[4:9] for span in clock_times(sized).values()] == ["00:00", "00:10"] * 2
    assert not told(night_of(sized, strict=True), "unsupported")


@pytest.mark.parametrize(
    ("criteria", "days"),
    [
        ({"DAYS": "L1,L2"}, [30, 31]),
        ({"DAYS": "1,2,3,4", "WEEKDAYS": "0,6", "DAYS_AND_OR": "A"}, [2, 3]),
        ({"DAYS": "1", "WEEKDAYS": "1", "DAYS_AND_OR": "O"}, [1, 4, 11, 18, 25]),
        ({"DAYS": "ALL", "JAN": "0"}, []),
        ({"DAYS": "ALL", "FEB": "1"}, []),
        ({"DAYSCAL": "WORK"}, [4, 5, 6]),
        ({"DAYSCAL": "WORK", "DAYS": "D2,L1,+9"}, [5, 6, 9]),
        ({"WEEKDAYS": "2", "CONFCAL": "WORK"}, [5]),
        ({"DAYSCAL": "WORK", "DAYS": "&gt;2,&lt;9"}, [4, 6]),
        ({"WEEKSCAL": "WORK", "WEEKDAYS": "L1"}, [6]),
        ({"DAYS": "2", "CONFCAL": "WORK", "SHIFT": "Next Day"}, [4]),
        ({"DAYS": "9", "CONFCAL": "WORK", "SHIFT": "Prev Day", "SHIFTNUM": "-01"}, [5]),
        ({"DAYS": "ALL", "ACTIVE_FROM": "20270110", "ACTIVE_TILL": "20270111"}, [10, 11]),
        ({"DAYS": "ALL", "ACTIVE_FROM": "20270131", "ACTIVE_TILL": "20270101"}, [1, 31]),
        ({"VERSION_SERIAL": "1"}, []),
        ({"DATE": "01070231"}, [7]),
    ],
)
def test_scheduling_criteria(export, write, criteria, days):
    year = '<CALENDAR NAME="WORK"><YEAR NAME="2027" DAYS="NNNYYY"/></CALENDAR>'
    files = [export(folder(job("a", **criteria))), write("c.xml", f"<DEFCAL>{year}</DEFCAL>")]
    night = night_of(files)
    assert [day for day in range(1, 32) if night.batch.runs_on(night.date.replace(day=day))] == days


@pytest.mark.parametrize(
    ("cycle", "end"),
    [
        ({"INTERVAL": "00030M", "TIMETO": "2100"}, "21:10"),
        ({"INTERVAL": "00001H", "MAXRERUN": "2"}, "22:10"),
        ({"INTERVAL": "00015M", "IND_CYCLIC": "E", "TIMETO": "2100"}, "21:00"),
        ({"CYCLIC_TYPE": "V", "CYCLIC_INTERVAL_SEQUENCE": "+30M,+2H"}, "22:40"),
        ({"CYCLIC_TYPE": "S", "CYCLIC_TIMES_SEQUENCE": "2000,0100"}, "01:10"),
    ],
)
def test_when_a_cyclic_job_last_ends(export, cycle, end):
    path = export(folder(job("a", CYCLIC="1", TIMEFROM="2000", **cycle)))
    seconds = forecast(path, opens="06:00", default_runtime="10m").to_json()["end"]
    assert seconds == night_of(path, opens="06:00").clock.seconds(end)


def test_a_cyclic_job_that_deletes_its_condition_follows_each_run(export):
    stop = '<ON STMT="*" CODE="OK"><DOACTION ACTION="SPCYC"/></ON>'
    path = export(
        folder(
            job("a", adds("a"), CYCLIC="1", INTERVAL="6H"),
            job("b", waits("a"), adds("a", sign="-"), CYCLIC="1"),
            job("c", waits("a")),
            job("d", stop, CYCLIC="1"),
        )
    )
    a, b, c, d = (each.repeat for each in load(path).jobs.values())
    assert (len(a.at), b.with_predecessors, c, d) == (3, True, None, None)


def test_priority_decides_who_gets_a_lock_and_sharers_run_together(export):
    alone, shared = (f'<CONTROL NAME="L" TYPE="{kind}"/>' for kind in "ES")
    jobs = job("low", alone, PRIORITY="ZZ"), job("s", shared, PRIORITY="0A")
    path = export(folder(*jobs, job("t", shared, PRIORITY="0A"), job("top", alone, CRITICAL="1")))
    starts = {name: span[4:9] for name, span in clock_times(path).items()}
    assert starts == {"top": "00:00", "s": "00:10", "t": "00:10", "low": "00:20"}


def test_how_a_command_runs(export):
    parts = (
        '<VARIABLE NAME="%%PARM1" VALUE="%%DIR/in"/>',
        '<ON STMT="*" CODE="COMPSTAT=4"><DOACTION ACTION="OK"/></ON>',
        '<ON STMT="*" CODE="NOTOK"><DOACTION ACTION="RERUN"/></ON>',
    )
    keys = {"MEMLIB": "/opt", "MEMNAME": "a.sh", "MAXRERUN": "2", "INTERVAL": "00005M"}
    script = job("a", *parts, DAYS="ALL", CONFIRM="1", RUN_AS="batch", **keys)
    a = load(export(folder('<VARIABLE NAME="%%DIR" VALUE="/data"/>', script))).jobs["a"]
    assert (a.command, a.user, a.success_codes) == ("/opt/a.sh /data/in", "batch", (0, 4))
    assert (a.hold, a.retries, a.retry_delay, a.unsupported) == (True, 2, 300, ())


def as_json(write, folder_keys=(), others=(), **keys):
    own = {"Type": "Job:Command", "Command": "true"} | keys
    folders = {"F": {"Type": "Folder", "a": own, **dict(folder_keys)}, **dict(others)}
    return write("x.json", json.dumps(folders))


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"Command": "load %%$ODATE"}, "%%$ODATE"),
        ({"Command": "rm -r $STAGE/tmp"}, "$STAGE"),
        ({"PreCommand": "mount"}, "PreCommand"),
        ({"RunOnAllAgentsInGroup": True, "EndFolder": False}, "RunOnAllAgentsInGroup"),
        ({"When": {"ToTime": "0400"}}, "0400"),
        ({"When": {"Fortnights": ["1"]}}, "Fortnights"),
        ({"w": {"Type": "WaitForEvents", "Events": [{"Event": "GO"}]}}, "GO"),
        ({"if": {"Type": "If:Output", "Code": "x", "do": {"Type": "Action:SetToNotOK"}}}, "rule"),
        ({"folder_keys": {"OrderMethod": "Manual"}}, "by hand"),
    ],
)
def test_what_run_cannot_honour_is_named(write, keys, named):
    a = load(as_json(write, **keys), opens="06:00").jobs["a"]
    assert [named in entry for entry in a.unsupported] == [True]


def test_a_job_that_is_never_ordered_does_not_run(write):
    assert load(as_json(write, When={"Schedule": "Never"})).jobs["a"].days == "never"


def test_a_json_calendar_lists_days_under_their_months(write):
    years = {"Years": [{"Year": "2027", "JAN": ["4-6", "11"]}]}
    calendar = {"WORK": {"Type": "Calendar:Regular", "When": years}}
    night = night_of(as_json(write, others=calendar, When={"MonthDaysCalendar": "WORK"}))
    days = [day for day in range(1, 32) if night.batch.runs_on(night.date.replace(day=day))]
    assert days == [4, 5, 6, 11]


FLOW = """{
 "Defaults": {"Host": "h", "Job": {"When": {"WeekDays": ["MON"]}}},
 "F": {
  "Type": "Folder",
  "a": {"Type": "Job:Command", "Command": "a", "When": {"FromTime": "2200"},
        "e": {"Type": "AddEvents", "Events": [{"Event": "x"}]},
        "e": {"Type": "AddEvents", "Events": [{"Event": "a"}]},
        "if": {"Type": "If", "CompletionStatus": "NOTOK",
               "do": {"Type": "Event:Add", "Event": "broken"}}},
  "Jobs": [{"Type": "Job:FileWatcher:Create", "Name": "b", "When": {"FromTime": "0100"},
            "e": {"Type": "AddEvents", "Events": [{"Event": "b"}]}}],
  "c": {"Type": "Job:Command", "RerunLimit": {"Times": "2"},
        "w": {"Type": "WaitForEvents",
              "Events": ["(", {"Event": "a"}, "OR", {"Event": "b"}, ")", {"Event": "x"},
                         {"Event": "nobody"}]}},
  "fix": {"Type": "Job:Command", "w": {"Type": "WaitForEvents", "Events": [{"Event": "broken"}]}},
  "sla": {"Type": "Job:SLAManagement", "ServicePriority": "2", "CompleteIn": {"Time": "17:00"}},
  "flow": {"Type": "Flow", "Sequence": ["c", "sla"]}
 }
}"""


def test_the_json_of_the_automation_api(write):
    path = write("jobs.json", FLOW)
    assert clock_times(path, opens="06:00") == {
        "a": "Mon 22:00-22:10",
        "b": "Tue 01:00-01:10",
        "c": "Mon 22:10-22:20",
        "sla": "Mon 22:20-22:20",
    }
    assert clock_times(path, opens="06:00", date=SATURDAY) == {}
    night = night_of(path, opens="06:00")
    _, b, c, _, sla = night.batch.jobs.values()
    assert (b.external, c.retries, c.host, sla.priority) == (True, 2, "h", 2)
    assert night.clock.seconds(sla.sla.end_by) == 17 * 3600
    [note] = (note for note in night.notes if note.kind == "unsupported")
    assert (note.line, note.jobs, note.slas) == (15, ("c",), ("sla",))


def test_a_job_overrides_the_default_time_and_an_sla_counts_from_the_ordering(write):
    early = {"Type": "Job:Command", "When": {"FromTime": "2000"}}
    sla = {"Type": "Job:SLAManagement", "CompleteIn": {"Time": "17:00"}}
    folders = {
        "F": {"Type": "Folder", "early": early},
        "G": {"Type": "Folder", "When": {"FromTime": "2100"}, "sla": sla},
    }
    path = write("x.json", json.dumps({"Defaults": {"When": {"FromTime": "2200"}}} | folders))
    assert clock_times(path, opens="06:00")["early"] == "Mon 20:00-20:10"
    night = night_of(path, opens="06:00")
    assert night.clock.seconds(night.batch.jobs["sla"].sla.end_by) == 17 * 3600


def test_lines_are_right_in_a_long_file(export):
    path = export("\n" * 70_000, folder(job("a", NEW_GATE="1")))
    assert [note.line for note in night_of(path).notes if note.kind == "unsupported"] == [70_002]


BOMB = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.xml", f"<DEFTABLE>{folder(job('a'))}"[:-9], "cut short"),
        ("x.xml", f'<!DOCTYPE d [<!ENTITY e0 "x">{BOMB}]><DEFTABLE a="&e12;"/>', "entities"),
        ("x.xml", '<!DOCTYPE d [<!ENTITY e SYSTEM "other.xml">]><DEFTABLE/>', "entities"),
        ("x.xml", "<DEFTABLE>" + "<SUB_FOLDER>" * 99_999, "nested deeper"),
        ("x.xml", "<html/>", "no Control-M export"),
        ("x.xml", f"<DEFTABLE>{folder(job('a', TIMEFROM='2575'))}</DEFTABLE>", "line 2.*HHMM"),
        ("x.json", FLOW[:-40], "not valid JSON"),
        ("x.json", '{"F": {"Type": "Folder", "x": ' + "[" * 99_999, "nested deeper"),
        ("x.json", FLOW.replace('["c", "sla"]', '["c", "slo"]'), "line 18.*did you mean 'sla'"),
        ("x.json", json.dumps({"F": {"Type": "Folder"}}), "defines no job"),
    ],
    ids=lambda value: value[-15:],
)
def test_refusals(write, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load(write(name, text), opens="06:00")
