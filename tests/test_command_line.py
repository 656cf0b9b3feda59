"""What every command shares."""

import inspect
import re
import subprocess
import sys

import pytest

import restart_dask
from restart_dask.cli.app import COMMANDS

BATCH = {"jobs": {"a": {"runtime": 60}}}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(cli, name):
    outcome = cli(name, "--help")
    assert (outcome.status, f"restart-dask {name}" in outcome.stdout) == (0, True)


def test_each_public_name_loads():
    assert all(callable(getattr(restart_dask, name)) for name in restart_dask.__all__)


def test_help_waits_for_no_heavy_library():
    program = "import sys, restart_dask.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "numba", "dask", "pydantic"} & set(loaded)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--date", "9999-12-31"], "--date: the year"),
        (["--date", "31/12/2026"], "--date: .*YYYY-MM-DD"),
        (["--timezone", "Mars"], "--timezone: unknown time zone"),
        (["--opens", "+1h"], "--opens: "),
        (["--default-runtime", "soon"], "--default-runtime: "),
        (["--history", "a.csv", "b.csv"], "unexpected b.csv"),
        (["--nights", "0"], "--nights"),
        (["--dates", "x"], "--date"),
    ],
)
def test_a_bad_option_is_named(cli, write, options, cause):
    assert re.search(cause, cli("forecast", write("b.yaml", BATCH), *options).error)


def test_a_slip_does_not_repeat_a_password(cli):
    error = cli("forcast", "postgresql://airflow:hunter2@127.0.0.1:1/airflow").error
    assert "hunter2" not in error


def test_the_first_run_says_why_it_waits(cli_process, write, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (cli_process("forecast", write("b.yaml", BATCH), env=cache) for _ in range(2))
    assert ("Compiling" in first.stderr, second.stderr) == (True, "")
    assert first.stdout == second.stdout


@pytest.mark.parametrize("name", restart_dask.__all__)
def test_each_public_function_documents_its_parameters_and_result(name):
    function = getattr(restart_dask, name)
    if hasattr(function, "options"):
        documented = re.findall(r"^(\w+)\n    \S", function.__doc__, re.MULTILINE)
        assert set(inspect.signature(function).parameters) <= set(documented)
        assert "Returns\n" in function.__doc__


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("explain", "--scheduler"),
        ("explain", "--nights"),
        ("profile", "--seed"),
        ("run", "--grain"),
    ],
)
def test_a_command_refuses_an_option_that_it_would_not_use(cli, write, command, option):
    assert option in cli(command, write("b.yaml", BATCH), option, "5").error


@pytest.mark.parametrize("name", ["past.csv", "link.csv"])
def test_no_output_replaces_a_file_that_was_read(cli, write, tmp_path, name):
    history = write("past.csv", "job,date,runtime\na,2026-01-05,60\n")
    (tmp_path / "link.csv").hardlink_to(history)
    batch = write("b.yaml", BATCH | {"history": "past.csv"})
    question = ["if-what", batch, "--typical", "--shorten", "1s", "--cut", "50%"]
    assert "would replace" in cli(*question, "--save-plan", tmp_path / name).error
    assert history.read_text().startswith("job,")


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_output_lost_to_a_full_disk_is_reported(write, options):
    command = [sys.executable, "-m", "restart_dask", "forecast", write("b.yaml", BATCH), *options]
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("No space left")) == (2, 1)


@pytest.mark.parametrize(("error", "status"), [(MemoryError, 2), (ZeroDivisionError, 70)])
def test_a_failure_of_our_own_is_not_taken_for_a_risk(cli, write, monkeypatch, error, status):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("restart_dask.api.inputs.Reading.batch_day", fail)
    assert cli("forecast", write("b.yaml", BATCH), "--check").status == status
