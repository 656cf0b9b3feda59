import numpy as np
import pandas as pd
import pytest

from restart_dask.formats import sample_table
from restart_dask.formats.source import ReadContext
from restart_dask.model.errors import InputError
from restart_dask.model.history import Status


@pytest.fixture
def read(write):
    return lambda text, by=(), **context: sample_table.read(
        write("s.csv", text), ReadContext(**context), by=by
    )


def log(slower, title="operation"):
    times = np.random.default_rng(0).lognormal(0, 0.5, 200) * np.tile([1, slower], 100)
    return f"{title},runtime\n" + "".join(
        f"{'ab'[at % 2]},{time}\n" for at, time in enumerate(times)
    )


def test_rows_of_different_kinds_are_pooled_only_on_request(read):
    with pytest.raises(InputError, match=r"by 'operation'.* for 'a' and .* for 'b'. Pass --by"):
        read(log(10))
    assert {name: len(it) for name, it in read(log(10), ["operation"]).items()} == {
        "a": 100,
        "b": 100,
    }
    assert len(read(log(10), where={"Operation": "b"})[""]) == 100
    assert len(read(log(10), ["none"])[""]) == 200


def test_a_column_that_makes_no_difference_or_that_a_restart_redraws_is_pooled(read):
    assert len(read(log(1))[""]) == len(read(log(10, "hostname"))[""]) == 200


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("latency_ms,count\n5,0\n10,290\n25,9168\n", {}, "'count' makes this a histogram"),
        ("timeStamp,elapsed\n1780300000000,184\n", {}, "milliseconds: pass --unit ms"),
        ("latency\n71.5\n52.1\n", {}, "milliseconds: pass --unit ms"),
        ("duration\n" + "".join(f"{n}{n + 20}\n" for n in range(10, 30)), {}, "--unit hhmmss"),
        (log(1), {"where": ["operation=c"]}, "no row has operation=c"),
        (log(1), {"where": ["path=c"]}, "no column is headed 'path'"),
        (log(1), {"by": ["operatoin"]}, "did you mean 'operation'"),
        ("runtime,status\n1,x\n", {"statuses": ["x=dead"]}, "'dead' is none of"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    "text",
    [
        "timeStamp,runtime\n1780300000000,184\n",
        "n\truntime\n1\t184\n",
        "Calendar: 2026\nruntime\n184\n",
        '{"runtime": 184, "note": "a\\r\\nb\\rc \\ud800"}',
        "duration,unit\n184000,ms\n",
        "started_at,completed_at\n2026-06-01T00:00:00Z,2026-06-01T00:03:04Z\n",
        "start,end\n23:59:00,00:02:04\n",
    ],
)
def test_spellings_of_one_run_time(read, text):
    assert read(text)[""].runtime.tolist() == [184]


@pytest.mark.parametrize(
    ("failures", "killed"),
    [([30.0, 30.1, 30.05, 0.2], 3), ([0.2, 0.2, 0.2], 0), ([5, 5, 5], 0), ([20, 30, 40], 0)],
)
def test_failures_heaped_beyond_the_successes_were_cut_off(read, failures, killed):
    rows = [*(f"{time},ok\n" for time in range(1, 11)), *(f"{time},error\n" for time in failures)]
    assert (read("runtime,status\n" + "".join(rows))[""].status == Status.KILLED).sum() == killed


def test_a_data_frame_keeps_its_types():
    frame = pd.DataFrame(
        {"elapsed": pd.to_timedelta([1.5, 2], "s"), "status": [200, 504], "tags": [{}, "x"]}
    )
    sample = sample_table.read(frame, ReadContext())[""]
    assert (sample.runtime.tolist(), sample.censored.tolist()) == ([1.5, 2], [False, True])


@pytest.mark.parametrize(
    ("title", "quick", "slow"),
    [
        ("elb_status_code", "200", "504"),
        ("status", "200 OK", "504 Gateway Timeout"),
        ("code", "OK", "DeadlineExceeded"),
        ("rc", "0", "124"),
        ("is_timeout", "false", "true"),
        ("error", "<nil>", "context deadline exceeded"),
        ("phase,reason", "Succeeded,Completed", "Failed,DeadlineExceeded"),
    ],
)
def test_a_cut_off_try_is_censored_whichever_column_tells(read, title, quick, slow):
    sample = read(f"runtime,{title}\n1,{quick}\n2,{quick}\n30,{slow}\n")[""]
    assert sample.status.tolist() == [Status.SUCCESS, Status.SUCCESS, Status.KILLED]


def test_a_timeout_without_a_time_outlasts_the_others_and_a_cancellation_is_left_out(read):
    sample = read("runtime,status\n1,200\n-1,504\n7,200\n,cancelled\n")[""]
    assert (sample.runtime.tolist(), sample.censored.tolist()) == ([1, 7, 7], [False, True, False])


def test_addresses_that_differ_only_in_a_number_are_one_endpoint(read):
    rows = (f"/{'ab'[n % 2]}/{n}?page={n},{1 + 9 * (n % 2) + n / 100}\n" for n in range(60))
    text = "path,runtime\n" + "".join(rows)
    with pytest.raises(InputError, match=r"--where 'path=/b/{id}'"):
        read(text)
    assert list(read(text, ["path"])) == ["/a/{id}", "/b/{id}"]
    assert len(read(text, where={"path": "/b/{id}"})[""]) == 30


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (log(10, "backend"), "different kinds"),
        (log(10, "node_id"), "different kinds"),
        ("duration,status\n143,200\n97,200\n", "--unit ms"),
        ("duration\n429173\n381190\n", "--unit ms"),
        ("launched,duration\n2026-03-02T10:00:00.120GMT,143\n", "--unit ms"),
        ("le\n0.1\n0.5\n", "buckets"),
        ("duration,builds\n" + "".join(f"{n}0,{90 // n}\n" for n in range(1, 9)), "histogram"),
        ("Percentage served,latency_ms\n0,5\n1,5\n2,5\n3,9\n", "histogram"),
    ],
    ids=lambda value: value[:20],
)
def test_what_would_give_a_plausible_wrong_answer_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "ms_elapsed\n90000\n",
        "start,end\n02/Mar/2026:10:00:00 +0100,02/Mar/2026:10:01:30 +0100\n",
        "start,end\nMon Mar  2 10:00:00 UTC 2026,Mon Mar  2 10:01:30 UTC 2026\n",
        "start_ts,end_ts\n2026-03-02 10:00:00 +0000 UTC,2026-03-02 11:01:30 +0100 CET\n",
        "StartTime,CompletionTime\n/Date(1772445600000)/,/Date(1772445690000)/\n",
    ],
)
def test_times_as_other_tools_write_them(read, text):
    assert read(text)[""].runtime.tolist() == [90]


def test_a_column_that_may_be_the_status_is_read_or_named(read):
    assert read("runtime,result_state\n1,SUCCESS\n2,FAILED\n")[""].status[1] == Status.FAILED
    [note] = read("runtime,ended_status\n1,16\n2,32\n")[""].notes
    assert "--column 'status=ended_status'" in note.text


def test_a_numerical_error_is_no_failure(read):
    assert not read("runtime,error\n1,1e-5\n2,3e-6\n3,0.1\n")[""].status.any()


def lines_of(times, title="runtime"):
    return f"{title}\n" + "".join(f"{time}\n" for time in times)


def test_times_heaped_at_a_limit_were_cut_off_though_no_column_says_so(read):
    random = np.random.default_rng(0)
    whole = random.lognormal(1, 1.5, 500)
    text = lines_of(np.minimum(whole, 30 + random.uniform(0, 0.1, 500)).round(3))
    sample = read(text)[""]
    assert sample.censored.tolist() == (whole > 29.5).tolist()
    assert "--status =success" in sample.notes[0].text
    assert not read(text, statuses=["=success"])[""].censored.any()


@pytest.mark.parametrize(
    "times",
    [[1, 1, 1, 1, 2, 2, 3] * 20, np.linspace(0.01, 1, 500), 5 + np.arange(50) / 1000],
    ids=["rounded", "uniform", "steady"],
)
def test_a_sample_that_merely_has_an_upper_end_was_not_cut_off(read, times):
    assert not read(lines_of(times))[""].censored.any()


@pytest.mark.parametrize("decimals", [6, 9, 17])
def test_a_spreadsheet_s_fractions_of_a_day_are_not_taken_for_seconds(read, decimals):
    seconds = np.array([754, 1203, 3600, 899, 4021])
    text = lines_of((seconds / 86400).round(decimals))
    with pytest.raises(InputError, match=r"line 2: .* fraction of a day.*--unit d"):
        read(text)
    assert read(text, unit="d")[""].runtime == pytest.approx(seconds, abs=0.05)
    assert len(read(lines_of((seconds / 91237).round(decimals)))[""]) == 5


def test_a_workbook_s_text_may_have_a_decimal_comma_but_its_numbers_never_do(tmp_path):
    def read(*times):
        pd.DataFrame({"runtime": times}).to_excel(tmp_path / "s.xlsx", index=False)
        return sample_table.read(tmp_path / "s.xlsx", ReadContext())[""].runtime.tolist()

    assert read("3,25", "1.200,5", 7) == [3.25, 1200.5, 7]
    with pytest.raises(InputError, match=r"line 3: .*decimal mark"):
        read("3,25", 1.234)


def test_an_empty_row_of_a_frame_is_passed_over():
    frame = pd.DataFrame({"runtime": [1.0, None, 2.0], "status": ["ok", None, "ok"]})
    sample = sample_table.read(frame, ReadContext())[""]
    assert (sample.runtime.tolist(), sample.notes) == ([1, 2], ())
