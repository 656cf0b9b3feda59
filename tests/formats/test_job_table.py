import datetime as dt

import openpyxl
import pytest

from restart_dask.api.inputs import load
from restart_dask.formats.source import ReadContext
from restart_dask.formats.sources import is_sample
from restart_dask.model.batch import Batch
from restart_dask.model.errors import InputError
from tests.formats.exports import night_of, told

EXPECTED = {
    "a": {"runtime": "10m", "start": "22:00:00"},
    "b b": {"runtime": "20m"},
    "c": {"runtime": "5m", "after": ["a", "b b"], "sla": {"end_by": "02:00:00"}},
}


@pytest.mark.parametrize(
    "text",
    [
        'job,after,runtime,start,end_by\na,,10m,22:00:00,\nb b,-,20m,,\nc,"a, b b",5m,,02:00:00\n',
        "Our jobs\n\nJob Name;Depends on;Duration (min);Start time;Deadline\n"
        "a;;10;22:00:00;\nb b;;20;;\nc;a;5;;02:00:00\nc;b b;;;\n",
        "job,successors,runtime,start,sla\na,c,600,22:00:00,\nb b,c,1200,,\nc,,300,,02:00:00\n",
    ],
)
def test_spellings_of_one_table(write, text):
    assert load(write("jobs.csv", text), opens="18:00").jobs == _jobs(EXPECTED)


def _jobs(jobs):
    return Batch.from_dict({"opens": "18:00", "jobs": jobs}).jobs


def test_a_workbook_with_times_as_times(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Job", "Predecessors", "Runtime", "Start", "Due"])
    book.active.append(["a", None, dt.timedelta(minutes=10), dt.time(22), None])
    book.active.append(["b b", None, dt.timedelta(minutes=20), None, None])
    book.active.append(["c", "a; b b", dt.timedelta(minutes=5), None, dt.time(2)])
    book.save(tmp_path / "jobs.xlsx")
    assert load(tmp_path / "jobs.xlsx", opens="18:00").jobs == _jobs(EXPECTED)
    assert not is_sample(str(tmp_path / "jobs.xlsx"), ReadContext())


def test_jobs_and_dependencies_may_be_two_tables(write):
    jobs = write("jobs.csv", "job,runtime,owner\na,1,x\nb,2,x\nc,3,x\n")
    edges = write("edges.csv", "predecessor,successor\na or b,c\n")
    night = night_of([jobs, edges])
    c = night.batch.jobs["c"]
    assert (c.runtime, c.after[0].any) == (3, ("a", "b"))
    assert "owner" in told(night, "skipped")
    assert (is_sample(str(jobs), ReadContext()), is_sample(str(edges), ReadContext())) == (
        True,
        False,
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("load,,1\nb,laod,1", "line 3.*did you mean 'load'"),
        ("a,,1\na,,2", "line 3.*differs from an earlier row"),
        ("a,,1\nb,,-1", "line 3.*negative"),
        ("a,,1\nb,,1\nc,a|b,1", "line 4.*ambiguous"),
        ("a,b,1\nb,a,1", "line 2.*cycle"),
        (",a,1", "line 2.*should name a job"),
    ],
)
def test_refusals(write, rows, message):
    with pytest.raises(InputError, match=f"jobs.csv, {message}"):
        load(write("jobs.csv", f"job,after,runtime\n{rows}\n"))


def test_jobs_that_a_workbook_numbers_with_three_decimals_keep_their_names(tmp_path):
    book = openpyxl.Workbook()
    for row in (["job", "runtime", "after"], [1.101, 1.234, None], [1.102, 2.5, 1.101]):
        book.active.append(row)
    book.save(tmp_path / "jobs.xlsx")
    jobs = load(tmp_path / "jobs.xlsx").jobs
    assert (jobs["1.101"].runtime, jobs["1.102"].after) == (1.234, ("1.101",))
