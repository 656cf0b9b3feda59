import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def error(self):
        """The message, after checking that bad input ended as the contract says."""
        assert (self.status, self.stdout) == (2, "")
        assert "Traceback" not in self.stderr
        return self.stderr


@pytest.fixture(autouse=True)
def own_state_folders(tmp_path_factory, monkeypatch):
    """No run reaches the real home's state folder."""
    folder = tmp_path_factory.getbasetemp() / "states" / os.urandom(8).hex()
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    monkeypatch.setenv("RESTART_DASK_SPOOL", str(folder / "spool"))


@pytest.fixture(scope="session")
def shared():
    """The public data, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture
def write(tmp_path):
    """Write text, or a document as YAML, to a file in the test's folder."""

    def write(name, content):
        text = content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def cli(capfd, monkeypatch):
    """Call the command in this process, which saves a second of imports each time."""
    from restart_dask.cli.app import main

    def cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["restart-dask", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capfd.readouterr())

    return cli


@pytest.fixture
def cli_process(tmp_path):
    """Run the command as a process of its own, in the test's folder."""

    def cli_process(*arguments, stdin="", env=None, timeout=120):
        done = subprocess.run(
            [sys.executable, "-m", "restart_dask", *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=os.environ | (env or {}),
            timeout=timeout,
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    return cli_process
