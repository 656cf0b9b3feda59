"""The examples in the manual run, page by page, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from restart_dask.api.example import example

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
NEEDS_A_SHELL = re.compile(r"[|<>&;$*]|^(?!restart-dask )|^restart-dask (run|exec) ")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    return example(tmp_path_factory.mktemp("example"))


def run_in_a_shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    return done.returncode, done.stderr


@each_page
def test_the_examples_run(page, example_files, cli, tmp_path, monkeypatch):
    for path in example_files:
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, title, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "console":
            for command in re.findall(r"^\$ (.*)", code.replace("\\\n", " "), re.MULTILINE):
                if NEEDS_A_SHELL.search(command):
                    status, stderr = run_in_a_shell(command)
                else:
                    outcome = cli(*shlex.split(command, comments=True)[1:])
                    status, stderr = outcome.status, outcome.stderr
                assert status == (1 if "# exits 1" in command else 0), f"{command}\n{stderr}"


@each_page
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
            assert anchor in slugs
