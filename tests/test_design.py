"""What the architecture page says of the whole package."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest
from dask.callbacks import Callback
from dask.utils import key_split

import restart_dask as rd

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in (ROOT / "restart_dask").rglob("*.py")
}


def test_no_public_class_name_is_used_twice():
    names = Counter(
        node.name
        for module in MODULES.values()
        for node in module.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_no_modules_import_each_other_in_a_circle():
    """Not even late or for types alone, but for a result that shows itself."""
    imports = {
        name: {
            candidate
            for node in ast.walk(module)
            if isinstance(node, ast.ImportFrom)
            for candidate in (node.module, *(f"{node.module}.{it.name}" for it in node.names))
            if candidate in MODULES
        }
        for name, module in MODULES.items()
        if name != "restart_dask.model.result"
    }
    assert set(graphlib.TopologicalSorter(imports).static_order()) >= imports.keys()


def test_the_api_reference_has_every_public_name():
    named = set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text("utf-8")))
    assert set(rd.__all__) - named == set()


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return [str(path) for path in rd.example(tmp_path_factory.mktemp("bank"), nights=60)]


@pytest.mark.parametrize("command", ["forecast", "exact", "confident", "restarts", "backtest"])
def test_each_command_gives_its_work_to_dask_by_default(bank, command):
    batch, prices, history, sample = bank
    ask, tasks = {
        "forecast": (lambda: rd.forecast(batch, history=history), {"fit", "nights"}),
        "exact": (lambda: rd.if_what(batch, shorten="1h", cut="50%"), {"component"}),
        "confident": (
            lambda: rd.if_what([batch, prices], history=history, meet_slas=True),
            {"fit", "plan"},
        ),
        "restarts": (lambda: rd.restarts(sample), {"advice"}),
        "backtest": (lambda: rd.backtest(batch, history=history, last=2), {"backtest"}),
    }[command]
    seen = set()
    with Callback(pretask=lambda key, *_: seen.update(key_split(key).split("-"))):
        ask()
    assert tasks <= seen
