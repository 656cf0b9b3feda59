import csv
import datetime as dt
import gzip
import io
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_dask.formats.source import ReadContext
from restart_dask.formats.tables.headers import RUNTIME, START, STATUS, Layout
from restart_dask.formats.tables.statuses import NOT_RUN, UNSTATED
from restart_dask.formats.tables.table import read_table
from restart_dask.formats.tables.times import localise
from restart_dask.model.errors import InputError
from restart_dask.model.history import Status

RUNS = Layout(
    "a sample",
    {"runtime": RUNTIME, "status": STATUS, "job": (), "start": START},
    needs=(("runtime",), ("start",)),
    is_sample=True,
    amounts=("runtime", "start"),
)
NAN = float("nan")


@pytest.fixture
def read(tmp_path):
    def read(content, **context):
        path = tmp_path / "runs [1].csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadContext(**context), RUNS)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "runtime\n90\n1200.5\n",
        "90\n1200.5",
        "Runtime\n\njob,runtime\na,90\nb,1200.5",
        "\ufeffjob,runtime\r\na,90\r\nb,1200.5\r\n",
        "job,runtime\ra,90\rb,1200.5\r",
        "Nightly runs,\n,\nJob ,Run Time\na, 90\n\n,\n  \nb ,1200.5\n,\n",
        "# Exported today\nsep=;\njob;runtime;\na;90;\nb;1.200,5;\n",
        "job\tElapsed (ms)\na\t90000\nb\t1\u00a0200\u00a0500\n",
        'job|duration\n"a|b"|1m30s\n"c\nd"|00:20:00.5\n',
        'runtime\n90\n"1,200.5"\n',
        "seconds\n90\n1200,5\n",
        "runtime\n９０\n1.2005E+03\n",
        "job,runtime\nZürich,90\nb,1200.5\n".encode("cp1252"),
        "job\truntime\r\nZürich\t90\r\nb\t1200.5\r\n".encode("utf-16"),
        gzip.compress(b"job,runtime\na,90\nb,1200.5\n"),
        '{"http": {"latency_ms": 90000}}\n\n{"http": {"latency_ms": 1200500}, "x": []}\n',
        "[90, 1200.5]",
        '{"unit": "s", "samples": [90, 1200.5]}',
        '{"results": [{"command": "a", "mean": 3, "times": [90, 1200.5], "exit_codes": [0, 0]}]}',
        '{"total": 2, "jobs": [{"name": "a", "duration": 90}, {"duration": "20m0.5s"}]}',
        " job | runtime\n-----+--------\n a   |      90\n b   |  1200.5\n(2 rows)\n",
        "| job | runtime |\n|---|---|\n| a | 90 |\n| b | 1200.5 |\n",
        "Job Name     Elapsed\n-------- -----------\nlong one    00:01:30\n          00:20:00.5\n",
        "Job Name  Start                Runtime\n"
        "a         2026-01-31 21:05:00  90\n"
        "b   c     2026-01-31 21:05:00  1200.5\n",
        "job runtime\nalpha 90\nb 1200.5\n",
        "runtime\nPT1M30S\n0 days 00:20:00.5\n",
    ],
)
def test_spellings_of_one_table(read, text):
    assert read(text).durations("runtime").tolist() == [90, 1200.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the table is empty"),
        ("a,b\n1,2\n", "line 1: no row names the columns.*'a', 'b'.*--column runtime=HEADER"),
        ("latency,duration\n1,2\n", "'latency', 'duration' could each be 'runtime'"),
        ("runtime,runtime\n1,2\n", "rename one"),
        ("runtime\n1\n\n2\nabout 3\n", "line 5: 'about 3' in column 'runtime' is not a duration"),
        ("runtime\n1:30\n", "hours or minutes"),
        ('runtime\n5\n"1,234"\n', "line 3: '1,234' .* pass --decimal"),
        ("job;runtime\na;1.234\nb;987\n", "line 2: '1.234' .* pass --decimal"),
        ("job;runtime\na;1,5\nb;2.5\n", "line 3: '2.5' .* decimal mark ',', as line 2 has"),
        ("job,runtime\na,1\nb,2,5\n", "line 3: this row has more cells"),
        ("job,runtime\na,1\nb,2,,,,,,5\n", "line 3: this row has more cells"),
        ('job,runtime\na,1\n"b,2\nc,3\n', "line 3: a quoted cell is not closed"),
        ('job,runtime\na,1\nb,"2\n', "line 3: a quoted cell is not closed"),
        (gzip.compress(b"runtime\n1\n")[:-6], "not a whole gzip file"),
        ('{"runtime": 1}\n{"runtime": \n', "line 3: not valid JSON"),
        ("job  runtime\n---- -------\na b  1\nlong one 2\nlonger 3 3\n", "line 5: .* not line up"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
        (b"PAR1 and no more", "not a readable Parquet"),
    ],
)
def test_refusals_name_file_place_and_cause(read, text, message):
    with pytest.raises(InputError, match=rf"runs \[1\].csv.*{message}"):
        read(text).durations("runtime")


def test_options_settle_what_is_ambiguous(read):
    text = "a;b\n1.234;7\n"
    named = {"columns": {"runtime": "A"}, "unit": "min"}
    assert read(text, decimal=",", **named).durations("runtime") == [1234 * 60]
    assert read(text, decimal=".", **named).durations("runtime") == [1.234 * 60]
    with pytest.raises(InputError, match="no column is headed 'Reslt'; did you mean 'Result'"):
        read("runtime,Result\n1,ok\n", columns={"status": "Reslt"})
    with pytest.raises(InputError, match="did you mean 'status'"):
        read("runtime\n1\n", columns={"stauts": "Result"})


def test_rows_that_are_no_data_are_reported(read):
    table = read("job,runtime\na,1\n# paused\njob,runtime\nb,2\nc,n/a\nTotal,3\n")
    np.testing.assert_equal(table.durations("runtime"), [1, 2, NAN])
    assert table.lines.tolist() == [2, 5, 6]
    assert [note.line for note in table.notes] == [3, 4, 7]


def test_a_job_may_be_called_total(read):
    assert read("job,runtime\na,1\nb,2\ntotal,9\n").strings("job") == ["a", "b", "total"]


def test_statuses(read):
    words = ["SU", "Ended Not OK", "timed-out", "Running", "upstream_failed", "", "503"]
    table = read("runtime,status\n" + "".join(f"1,{word}\n" for word in words))
    assert table.statuses().tolist() == [*list(Status)[:4], NOT_RUN, UNSTATED, Status.FAILED]
    with pytest.raises(InputError, match=r"line 2: '1' in column 'status' .* --status '1=failed'"):
        read("runtime,status\n5,1\n").statuses()
    assert read("runtime,status\n5,1\n", statuses=["1=killed"]).statuses() == [Status.KILLED]


@pytest.mark.parametrize(
    ("titles", "rows"),
    [
        ("exit_code", ["0", "1", "124"]),
        ("status", ["200", "500", "504"]),
        ("State,ExitCode", ["COMPLETED,0:0", "FAILED,1:0", "CANCELLED by 7,0:15"]),
        ("status", ["OK", "ERROR", "DEADLINE_EXCEEDED"]),
        ("status,conclusion", ["completed,success", "completed,failure", "completed,cancelled"]),
        ("status,exit code", ["success,4", "failed,1", "failed,137"]),
        ("responseCode,success", ["200,true", "200,false", "SocketTimeoutException,false"]),
        ("ok,timed_out,timeout", ["yes,no,30", "no,no,30", "no,yes,30"]),
    ],
)
def test_a_success_a_failure_and_a_try_that_was_cut_off(read, titles, rows):
    table = read(f"runtime,{titles}\n" + "".join(f"1,{row}\n" for row in rows))
    assert table.statuses().tolist() in ([Status.SUCCESS, 1, 2], [UNSTATED, 1, 2])


def instants(table):
    return table.stamps("start").instants(table.context.clock.zone)


def test_a_date_and_its_time_may_be_two_columns(read):
    for clock in ("02:05:00", "20500"):
        assert instants(read(f"Start Date,Start Time\n2026-02-01,{clock}\n")) == [1769911500]


def test_a_column_may_mix_the_forms_of_iso_8601(read):
    forms = ["T02:05:00", "T03:05:00+01:00", " 02:05:00.0Z"]
    for first in forms:
        text = "start\n" + "".join(f"2026-02-01{form}\n" for form in (first, *forms))
        assert instants(read(text)).tolist() == [1769911500] * 4


@pytest.mark.parametrize(
    "written",
    [
        "2026-01-31T21:05:00",
        "2026-01-31 21:05",
        "2026-02-01T02:05:00Z",
        "2026-02-01T07:35:00.000+05:30",
        "2026-01-31 21:05:00,000 -0500",
        "2026/01/31 21:05:00 EST",
        "31.01.2026 21:05",
        "1/31/26 9:05 PM",
        "Sat, 31 Jan 2026 21:05:00",
        "January 31st, 2026 9:05:00 p.m.",
        "31-JAN-26 21:05:00",
        "20260131210500",
        "1769911500",
        "1769911500000",
    ],
)
def test_spellings_of_one_instant(read, written):
    table = read(f'job,start\na,"{written}"\nb,\n', timezone="America/New_York")
    np.testing.assert_equal(instants(table), [1769911500, NAN])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2026 10:00", "01/02/2026 10:00"], "line 3: .* pass --date-order"),
        (["13/01/2026 10:00", "01/13/2026 10:00"], "line 3: .* in another order"),
        (["2026-02-30 10:00:00"], "is not a date"),
        (["2026-02-03 25:00:00"], "no valid time of day"),
        (["2026-02-03 10:0"], "no valid time of day"),
        (["2026-02-03 10:00 IST"], "unknown time zone"),
        (["26-06-13"], "--date-order dmy or --date-order ymd"),
        (["Jan 2026"], "is not a date"),
        (["46090.5"], "is not a date"),
        (["10:00"], "has no date"),
    ],
)
def test_doubtful_times_are_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read("job,start\n" + "".join(f"a,{cell}\n" for cell in cells)).dates("start")


def test_one_date_settles_the_order_of_all(read):
    text = "start\n01/02/2026\n"
    assert str(read(text + "01/13/2026").dates("start")[0]) == "2026-01-02"
    assert str(read(text + "13/01/2026").dates("start")[0]) == "2026-02-01"
    assert str(read(text, date_order="mdy").dates("start")[0]) == "2026-01-02"


@pytest.mark.parametrize("zone", ["Europe/London", "Australia/Lord_Howe", "America/Santiago"])
@pytest.mark.parametrize("fold", [0, 1])
def test_localise_agrees_with_datetime(zone, fold):
    wall = 1767225600 + np.arange(0, 365 * 86400, 1750.0)
    naive = (dt.datetime(1970, 1, 1) + dt.timedelta(seconds=each) for each in wall)
    slow = [moment.replace(tzinfo=ZoneInfo(zone), fold=fold).timestamp() for moment in naive]
    assert localise(wall, ZoneInfo(zone), fold).tolist() == slow


@settings(max_examples=30)
@given(st.lists(st.text('ab,;"\n', max_size=6), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_cells_and_lines_agree_with_the_csv_module(tmp_path_factory, names, separator):
    text = io.StringIO()
    rows = [("runtime", "job"), *enumerate(names)]
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    path = tmp_path_factory.mktemp("table") / "t.csv"
    path.write_text(text.getvalue())
    table = read_table(path, ReadContext(), RUNS)
    assert table.strings("job") == [name.strip() for name in names]
    assert table.lines.tolist() == np.cumsum([2, *(n.count("\n") + 1 for n in names[:-1])]).tolist()


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def test_workbook_cells_keep_their_types(read):
    moment = dt.datetime(2026, 2, 1, 2, 5)
    runs = [
        ["Report"],
        [],
        [None, "job", "start", "runtime"],
        [None, 101, moment, dt.timedelta(hours=25)],
        [None, "b", dt.datetime(2026, 2, 2), dt.time(0, 1, 30)],
        [None, "c", None, 1.234],
    ]
    table = read(workbook(notes=[["Read me"]], runs=runs), unit="ms")
    assert table.strings("job") == ["101", "b", "c"]
    assert table.durations("runtime").tolist() == [90000, 90, 1.234e-3]
    np.testing.assert_equal(instants(table), [1769911500, 1769990400, NAN])
    assert table.lines.tolist() == [4, 5, 6]


def test_two_sheets_that_fit_need_a_choice(read):
    content = workbook(May=[["runtime"], [1]], June=[["runtime"], [2]])
    with pytest.raises(InputError, match="'May', 'June' could each be meant: choose with --sheet"):
        read(content)
    assert read(content, sheet="june").durations("runtime") == [2]


def test_a_formula_without_a_stored_value_is_refused(read):
    rows = [["job", "runtime", "note"], ["a", 1, "=A2"], ["b", "=B2*2"]]
    with pytest.raises(InputError, match="line 3: the formula in column 'runtime' has no stored"):
        read(workbook(other=[["=1"]], runs=rows))


def test_a_cell_in_the_far_corner_of_a_sheet_is_refused(read):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD1048576"] = "runtime", 1
    book.save(content)
    with pytest.raises(InputError, match="a sheet spans more than"):
        read(content.getvalue())


def test_parquet_columns_keep_their_types(read):
    content = io.BytesIO()
    columns = {
        "Duration": pa.array([1_500_000_000, None], pa.duration("ns")),
        "start": pa.array([1769911500, None], pa.timestamp("s", "Asia/Tokyo")),
        "job": pa.array(["a", "b"]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), content)
    table = read(content.getvalue(), timezone="Europe/Paris")
    np.testing.assert_equal(table.durations("runtime"), [1.5, NAN])
    np.testing.assert_equal(instants(table), [1769911500, NAN])
    assert table.strings("job") == ["a", "b"]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"1\nx\n")))
    with pytest.raises(InputError, match="standard input, line 2: 'x'"):
        read_table("-", ReadContext(), RUNS).durations("runtime")


def test_rows_keep_their_lines_among_comments_and_cells_of_several_lines(read):
    text = 'job,runtime\na,1\nb,2\n# note\n"c\nd,3\ne",4\nf,5\njob,runtime\n\ng,6\nh,7'
    table = read(text)
    assert table.lines.tolist() == [2, 3, 5, 8, 11, 12]
    assert table.durations("runtime").tolist() == [1, 2, 4, 5, 6, 7]
