import datetime as dt
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_dask.formats import history_table
from restart_dask.formats.source import ReadContext
from restart_dask.model.errors import InputError
from restart_dask.model.history import History, Status, Try

COUNTS = ("run", "instance", "retries_left")


@pytest.fixture
def read(write):
    return lambda text, **context: history_table.read(write("h.csv", text), ReadContext(**context))


def test_each_row_is_kept_or_reported(read):
    source = read(
        "Task,Started,Finished,State\n"
        "a,2026-01-05 20:00,2026-01-05 20:10,\n"
        "b,2026-01-05 20:10,,\n"
        "c,,,skipped\n"
        "d,2026-01-05 20:10,,success\n"
    )
    assert source.history.status.tolist() == [Status.SUCCESS, Status.RUNNING]
    np.testing.assert_equal(source.history.runtime, [600, np.nan])
    assert [(note.kind, note.line) for note in source.notes] == [("skipped", 4), ("skipped", 5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("job,start,end\na,2026-01-05 20:00,2026-01-05 19:00", "line 2: .* is before the start"),
        ("job,date,runtime\na,2026-01-05,-3", "line 2: '-3' in column 'runtime' is negative"),
        ("job,date,runtime\na,2026-01-05,inf", "is too long"),
        ("job,date,runtime\n,2026-01-05,3", "should name a job"),
        ("job,date,runtime\na,,3", "without a date"),
        ("job,date,runtime,try\na,2026-01-05,3,1.5", "is no try number"),
        ("job,date,runtime,cpus\na,2026-01-05,3,-1", "not negative"),
        ("job,start,end\na,2026-01-05,2026-01-05", "has no time of day"),
        ("job,date,start,end\na,2026-01-05,23:00,01:00", "pass --opens"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_bare_times_of_day_fall_in_the_batch_day(read):
    text = "job,date,start,end\na,2026-01-05,23:00,01:00\nb,2026-01-05,01:00,01:30\n"
    history = read(text, opens="18:00").history
    assert history.runtime.tolist() == [7200, 1800]
    assert history.start[1] == history.end[0]


def test_start_and_end_outrank_a_run_time_in_an_unknown_unit(read):
    source = read("job,start,end,runtime\na,2026-01-05 20:00,2026-01-05 20:10,10\n")
    assert source.history.runtime == [600]
    assert "disagree" in source.notes[0].text


def test_rows_of_two_dags_are_two_jobs(read):
    text = "task_id,dag_id,date,duration\nload,sales,2026-01-05,1\nload,stock,2026-01-05,9\n"
    assert read(text, jobs={"sales.load", "stock.load"}).history.job_names == (
        "sales.load",
        "stock.load",
    )
    with pytest.raises(InputError, match=r"differ in 'dag_id' .* --where 'dag_id=sales'"):
        read(text, jobs={"load"})
    assert read(text, jobs={"load"}, where=["dag_id=stock"]).history.runtime.tolist() == [9]


def test_the_history_of_sql_server_agent_is_not_guessed(read):
    text = "name,run_status,run_date,run_time,run_duration\na,1,20260601,220000,13000\n"
    options = {"statuses": {"1": "success"}, "opens": "20:00"}
    with pytest.raises(InputError, match="'run_time', 'run_duration' could each be"):
        read(text, **options)
    options["columns"] = {"runtime": "run_duration", "start": "run_time"}
    with pytest.raises(InputError, match="--unit hhmmss"):
        read(text, **options)
    history = read(text, unit="hhmmss", **options).history
    assert (history.start[0] % 86400, history.runtime[0]) == (22 * 3600, 5400)


def test_an_order_date_has_the_year_first(read):
    assert str(read("job,odate,runtime\na,260613,1\n").history.date[0]) == "2026-06-13"


def test_the_hour_that_occurs_twice(read):
    source = read(
        "job,start,end\n"
        "long,2026-10-24 00:30,2026-10-24 02:30\n"
        "long,2026-10-25 00:30,2026-10-25 01:30\n"
        "short,2026-10-25 01:50,2026-10-25 01:10\n"
        "within,2026-10-25 01:10,2026-10-25 01:15\n",
        timezone="Europe/London",
    )
    assert (source.history.runtime / 60).tolist() == [120, 120, 20, 5]
    assert "3 rows in the hour that occurs twice" in source.notes[0].text


@st.composite
def tries(draw):
    names = st.text("=+-@'a,\"#é", min_size=1, max_size=4)
    status = draw(st.sampled_from(Status))
    runtime = None if status == Status.RUNNING else draw(st.integers(0, 10**10)) / 1e6
    start = draw(st.none() | st.integers(17 * 10**14, 18 * 10**14).map(lambda us: us / 1e6))
    dates = st.dates(dt.date(2000, 1, 1), dt.date(2030, 1, 1))
    return Try(
        draw(names),
        start,
        None if None in (start, runtime) else start + runtime,
        status,
        draw(dates if start is None else st.none() | dates),
        runtime,
        draw(st.integers(0, 3)),
        draw(st.none() | st.floats(0, 1e20)),
        draw(st.none() | st.integers(1, 64)),
        draw(st.just("") | names),
        draw(st.just("") | names),
        draw(st.integers(0, 2)),
        draw(st.integers(-1, 1)),
    )


@settings(max_examples=40)
@given(st.lists(tries(), max_size=4))
def test_what_is_written_reads_back_the_same(tmp_path_factory, rows):
    path, written = tmp_path_factory.mktemp("history") / "h.csv", History.of(rows)
    history_table.write(path, written)
    source = history_table.read(path, ReadContext(timezone="Asia/Tokyo"))
    assert (source.history.job_names, source.notes) == (written.job_names, ())
    assert [source.history.host_names[at] for at in source.history.host] == [r.host for r in rows]
    for column in ("job", "status", "date", "runtime", "number", "workload", "cpus", *COUNTS):
        np.testing.assert_equal(getattr(source.history, column), getattr(written, column))
    for column in ("start", "end"):
        np.testing.assert_allclose(getattr(source.history, column), getattr(written, column), 1e-15)


def test_a_name_stays_text_in_a_spreadsheet():
    history = History.of([Try("=cmd()", date=dt.date(2026, 1, 5), runtime=1, host="@db")])
    assert history_table.to_csv(history).splitlines()[1] == "'=cmd(),2026-01-05,1,success,'@db"


def test_reading_does_not_import_pandas(write):
    path = write("h.csv", "job,start,end\n\na,1/31/2026 9:00,1/31/2026 9:30\n,,\n")
    code = (
        "import sys; from restart_dask.formats.history_table import ReadContext, read;"
        "print(len(read(sys.argv[1], ReadContext()).history), 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "1 False\n"
