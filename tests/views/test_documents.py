"""Documents, as terminal text and as HTML."""

from dataclasses import replace

import pytest

import restart_dask
from restart_dask.model.notes import Note
from restart_dask.model.units import format_duration, parse_duration
from restart_dask.runner.outcomes import NOT_REACHED, JobRun
from restart_dask.views import terminal
from restart_dask.views.document import Document, Listing, Table
from restart_dask.views.report.html import page
from tests.views.small import BATCH, HOSTILE, history

ONE_JOB = {"jobs": {"a": {"runtime": 5}}}


@pytest.fixture
def lines_with(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")

    def lines_with(notes):
        terminal.show(replace(restart_dask.forecast(ONE_JOB), notes=notes))
        return capsys.readouterr().out.splitlines()

    return lines_with


def test_notes_about_tonight_come_first_and_are_never_folded(lines_with):
    others = [Note("assumed", f"other {number}") for number in range(9)]
    tonight = [Note("assumed", f"tonight {number}", tonight=True) for number in range(9)]
    lines = lines_with((*others, *tonight))
    assert lines[1:10] == [f"Assumed: tonight {number}" for number in range(9)]
    assert lines[-2:] == ["Assumed: other 5", "and 3 more notes: see --json"]


def test_notes_about_the_import_take_one_line(lines_with):
    standing = [Note("unsupported", f"gate {number}", of_import=True) for number in range(12)]
    lines = lines_with((*standing, Note("skipped", "a row")))
    assert lines[-3:] == ["", "Skipped: a row", "Unsupported: gate 0 (and 11 more on the import)"]


def test_a_long_path_is_not_broken(lines_with):
    path = "/state" + "/a-folder" * 50
    assert lines_with((Note("skipped", f"see {path}"),))[-2:] == ["Skipped: see", path]


def test_a_page_opens_with_its_subject_its_caveats_and_tonights_notes():
    document = Document(
        answer="It ends at six.",
        caveats=[f"{HOSTILE} is blocked."],
        parts=[Listing("Commands", [("load", ["true"])])],
        notes=[Note("assumed", "usual"), Note("assumed", "a feed is late", tonight=True)],
        question="Forecast",
        batch="bank",
        inputs=["bank.yaml"],
    )
    header, rest = page(document).split("<header>")[1].split("</header>")
    for text in ("bank · Forecast", "&lt;b&gt;x[red] is blocked.", "a feed is late", "bank.yaml"):
        assert text in header
    assert "usual" in rest
    assert ">true</td>" in rest


def test_the_jobs_asked_of_a_profile_reach_its_report(cli, write, tmp_path):
    inputs = write("batch.yaml", BATCH), "--history", write("past.csv", history(30))
    cli("profile", *inputs, "--job", "extract", "--report", tmp_path / "report.html")
    assert "History of extract" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(10_811, "3h00m11s"), (3_660, "1h01m"), (7_200, "2h"), (0.012, "12ms"), (0, "0s")],
)
def test_a_duration_cannot_be_misread(seconds, text):
    assert format_duration(seconds) == text
    assert parse_duration(text) == pytest.approx(seconds)


def test_a_plans_end_is_given_to_the_minute():
    batch = {"opens": "22:00", "jobs": {"a": {"runtime": "3h43m32s"}}}
    plan = restart_dask.if_what(batch, shorten="1h", cut="50%")
    assert "To end by" in repr(plan)
    assert " 00:44, make 1 change" in repr(plan)


def test_a_change_to_many_jobs_shows_each_end_before_and_after():
    jobs = {f"job_{number}": {"runtime": 60 + number} for number in range(50)}
    figure = restart_dask.what_if({"jobs": jobs}, workload=2).figures()["How the ends move"]
    drawn = {x for it in figure.renderers for x in it.data_source.data.get("x", ())}
    assert {60, 109, 120, 218} <= drawn


def test_a_column_without_a_cell_is_left_out():
    table = Table("Jobs", ("job", "slack", "end"), [("a", "", "1"), ("b", "", "")])
    assert (table.headers, table.rows) == (["job", "end"], [["a", "1"], ["b", ""]])


def test_a_plan_without_levers_says_so_in_its_headline():
    assert "No lever applies: pass --cut" in repr(restart_dask.if_what(ONE_JOB, shorten="1s"))


def test_a_plan_that_breaks_an_sla_says_so_in_its_headline():
    batch = {"jobs": {"a": {"runtime": "1h", "sla": {"min_run": "50m"}}}}
    plan = restart_dask.if_what(batch, shorten="20m", cut="50%")
    assert "This plan may break min_run of a: add --meet-slas" in repr(plan)


def test_a_forecast_says_beside_its_answer_how_often_the_batch_never_ends(capsys):
    job = {"runtime": {"dist": "uniform", "loc": 0, "scale": 100}, "timeout": 80}
    terminal.show(forecast := restart_dask.forecast({"jobs": {"a": job}}))
    never = forecast.simulated.outcome.unfinished_chance
    assert never == pytest.approx(0.2, abs=0.02)
    assert f"On {never:.1%} of nights a job fails for good" in capsys.readouterr().out


def test_a_long_name_stays_on_one_line_where_the_output_is_piped(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    name = "model.shop." + "long_" * 14
    terminal.show(restart_dask.forecast({"jobs": {name: {"runtime": 5}}}))
    assert [name, "+0s", "+5s", "5s"] in map(str.split, capsys.readouterr().out.splitlines())


def test_a_run_that_stopped_blames_no_job_that_it_did_not_reach(tmp_path):
    jobs = {name: {"command": "true", "sla": {"end_by": "+30h"}} for name in ("held", "later")}
    ends = {"held": JobRun("skipped", "it is held"), "later": JobRun("skipped", NOT_REACHED)}
    run = restart_dask.run({"jobs": jobs}, state=tmp_path, dry_run=True)
    said = repr(replace(run, jobs=ends, would_run=None))
    assert said.endswith("1 SLA is blocked: held. 1 SLA is not reached: later.>")


def test_in_the_night_only_the_rest_of_the_critical_path_is_listed(cli, write):
    jobs = {"done": {"runtime": "1h"}, "next": {"runtime": "1h", "after": "done"}}
    batch = write("batch.yaml", {"opens": "18:00", "jobs": jobs})
    tries = "done,2026-03-02 18:00,2026-03-02 18:30", "next,2026-03-02 18:30,"
    past = write("past.csv", "\n".join(["job,start,end", *tries]))
    text = cli("forecast", batch, "--history", past, "--date", "2026-03-02", "--as-of", "18:40")
    _, rest = text.stdout.split("The rest of the critical path")
    assert [line.split()[0] for line in rest.split("\n\n")[0].splitlines()[2:]] == ["next"]
