import datetime as dt
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from restart_dask import status
from restart_dask.formats import journal as journal_files
from restart_dask.formats.attempts import Attempt
from restart_dask.formats.source import ReadContext
from restart_dask.model.batch import Batch
from restart_dask.model.errors import InputError
from restart_dask.model.history import Status
from restart_dask.runner import journal as journals
from tests.runner.rig import COUNT, ran, statuses

FILE = Path("state/journal.sqlite")


def execute(script):
    with closing(sqlite3.connect(FILE)) as database:
        database.executescript(script)


@pytest.fixture
def version_1():
    FILE.parent.mkdir()
    execute(Path(__file__).with_name("journal-1.sql").read_text())


@pytest.mark.parametrize("path", [FILE, FILE.parent])
def test_version_1_reads_as_history(version_1, path):
    assert journal_files.recognises(path)
    source = journal_files.read(path, ReadContext())
    history = source.history
    assert [history.job_names[job] for job in history.job] == [
        *("load", "load", "pay", "load", "load", "backup")
    ]
    assert history.status.tolist() == [Status.KILLED, *[Status.SUCCESS] * 4, Status.FAILED]
    assert history.runtime.tolist() == [600, 300, 60, 400, 350, 5]
    assert history.date.tolist() == [*(dt.date(2026, 3, day) for day in (2, 2, 2, 1, 3)), None]
    assert history.start[3] == np.datetime64("2026-03-01", "s").astype(int), "made a day late"
    assert source.notes[0].jobs == ("pay",)


@pytest.mark.parametrize(("days", "delay"), [([0, 1], 40_000), ([-2, -1, 0], 0), ([0, 1, 2], 0)])
def test_a_series_of_dates_in_one_sitting_shows_no_waiting(monkeypatch, days, delay):
    today = Batch().clock.day(dt.date(2026, 3, 9))
    monkeypatch.setattr("time.time", lambda: today.opening + 40_000)
    with journals.writing(FILE.parent) as journal:
        for offset in days:
            entry = journal.begin(Batch().clock.day(today.date + dt.timedelta(offset)), now=True)
            attempt = Attempt(1, "success", today.opening + 40_000, today.opening + 40_005)
            journal.record(entry, "x", attempt)
        journal.commit()
    starts = journal_files.read(FILE, ReadContext()).history.start - today.opening
    assert starts.tolist() == [86_400 * offset or delay for offset in days]


def test_version_1_shows_its_status_and_is_left_as_it_is(version_1):
    before = FILE.read_bytes()
    shown = status(state="state")
    assert (shown.run, shown.day.date) == ("died", dt.date(2026, 3, 3))
    assert {name: job.status for name, job in shown.jobs.items()} == {
        "load": "success",
        "pay": "unknown",
    }
    journal_files.read(FILE, ReadContext())
    assert FILE.read_bytes() == before


def test_version_1_is_migrated_and_resumes(version_1, run):
    earlier = len(journal_files.read(FILE, ReadContext()).history)
    jobs = {"load": {"command": COUNT}, "pay": {"command": COUNT, "after": "load"}}
    assert statuses(run(jobs, resume=True)) == {"load": "success", "pay": "unknown"}
    assert run(jobs, resume=True, mark={"pay": "rerun"}).succeeded
    assert (ran("load"), ran("pay")) == ([], [2])
    assert len(journal_files.read(FILE, ReadContext()).history) == earlier + 1
    assert status(state="state").counts == {"success": 2}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: execute("PRAGMA user_version = 3"), "format version 3.*upgrade"),
        (lambda: execute("PRAGMA application_id = 7"), "another program's database"),
        (lambda: FILE.write_bytes(FILE.read_bytes()[:6000]), "malformed"),
        (lambda: FILE.write_text("job,start,end\n" * 99), "not a database"),
    ],
)
def test_unusable_journal_is_refused_and_left_alone(version_1, run, damage, message):
    damage()
    before = FILE.read_bytes()
    with pytest.raises(InputError, match=message):
        journal_files.read(FILE.parent, ReadContext())
    with pytest.raises(InputError, match=message):
        run({"x": {"command": COUNT}})
    assert (FILE.read_bytes(), ran("x")) == (before, [])
