"""Where reports may go, and how results show themselves in Python."""

import json
import subprocess
import sys

import pytest
from bokeh.models import Plot

import restart_dask
from tests.views.small import BATCH, HOSTILE, history

ONE_JOB = {"jobs": {"a": {"runtime": 5}}}


@pytest.mark.parametrize(
    ("name", "cause"), [("missing/report.html", "there is no folder"), (".", "this is a folder")]
)
def test_a_report_that_cannot_be_written_stops_a_run_before_it_starts(
    cli, write, tmp_path, name, cause
):
    batch = write("batch.yaml", {"jobs": {"a": {"command": f"touch {tmp_path}/ran"}}})
    assert (
        cause in cli("run", batch, "--state", tmp_path / "state", "--report", tmp_path / name).error
    )
    assert list(tmp_path.iterdir()) == [batch]


@pytest.mark.parametrize("name", ["batch.yaml", "past.html", "link.html", "other.csv"])
def test_a_report_replaces_no_input_and_no_other_data(cli, write, tmp_path, name):
    batch, past = write("batch.yaml", BATCH), write("past.html", history(3))
    write("other.csv", "named only inside a batch file, for all that we know")
    (tmp_path / "link.html").symlink_to(batch)
    before = (tmp_path / name).read_text()
    outcome = cli("forecast", batch, "--history", past, "--report", tmp_path / name)
    assert "would replace" in outcome.error
    assert (tmp_path / name).read_text() == before


def test_a_report_and_a_plan_cannot_share_a_file(cli, write, tmp_path):
    both = ["--save-plan", tmp_path / "out", "--report", tmp_path / "out"]
    assert "would replace" in cli("if-what", write("batch.yaml", BATCH), "--meet-slas", *both).error


@pytest.mark.parametrize("name", ["report.html", "report"])
def test_a_report_replaces_an_earlier_one_and_leaves_json_alone(cli, write, tmp_path, name):
    for seconds in (5, 7):
        batch = write("batch.yaml", {"jobs": {"a": {"runtime": seconds}}})
        assert cli("forecast", batch, "--json", "--report", tmp_path / name).json["end"] == seconds
        assert f"ends at +{seconds}s" in (tmp_path / name).read_text(encoding="utf-8")


def test_python_refuses_to_write_a_report_over_a_batch(write):
    batch = write("batch.yaml", ONE_JOB)
    with pytest.raises(restart_dask.InputError, match="would replace"):
        restart_dask.forecast(batch).write_report(batch)


def test_a_result_gives_its_figures():
    figures = restart_dask.forecast(BATCH, nights=100).figures()
    assert list(figures) == ["SLAs by risk", "The night", "When it ends", "Dependencies"]
    assert all(isinstance(figure, Plot) for figure in figures.values())


def test_bokeh_is_not_imported_until_a_result_is_drawn():
    program = (
        f"import sys, restart_dask; result = restart_dask.forecast({json.dumps(ONE_JOB)});"
        "repr(result); print('bokeh' in sys.modules);"
        "result.figures(); print('bokeh' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"False", b"True"]


@pytest.mark.parametrize(
    "command",
    [
        ["forecast"],
        ["what-if", "--workload", "2"],
        ["if-what", "--meet-slas"],
        ["restarts"],
        ["profile"],
        ["explain"],
        ["backtest", "--last", "3"],
    ],
    ids=lambda command: command[0],
)
def test_piped_text_is_plain_and_fits_80_columns(cli, write, monkeypatch, command):
    monkeypatch.delenv("COLUMNS", raising=False)
    inputs = [write("batch.yaml", BATCH), "--history", write("past.csv", history())]
    text = cli(*command, *inputs).stdout
    assert "\x1b" not in text
    assert 0 < max(map(len, text.splitlines())) <= 80
    assert HOSTILE in text or command[0] == "backtest"
