"""What every command shares."""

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
