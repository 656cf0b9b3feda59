import os
import subprocess
import sys

_KERNEL = """
from restart_dask.model.compiled import lean
from restart_dask.steps import constant

@lean
def kernel():
    return constant()
"""
_STEP = """
from restart_dask.model.compiled import step

@step
def constant():
    return {}
"""
_CALL = """
import sys, restart_dask
restart_dask.__path__.append(".")
from restart_dask.caller import kernel
print(kernel(), "scipy.linalg" in sys.modules)
"""


def test_a_kernel_loads_without_the_compiler_until_one_of_its_steps_changes(tmp_path):
    def call():
        command, env = [sys.executable, "-B", "-c", _CALL], os.environ | {"NUMBA_CACHE_DIR": "kept"}
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    (tmp_path / "caller.py").write_text(_KERNEL)
    (tmp_path / "steps.py").write_text(_STEP.format(1))
    assert call()[0] == "1"
    assert call() == ["1", "False"]
    (tmp_path / "steps.py").write_text(_STEP.format(2))
    assert call()[0] == "2"
