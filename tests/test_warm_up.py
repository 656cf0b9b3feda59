"""What is loaded beside the reading of a history."""

import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="Dask then needs no backport")
def test_the_backport_that_patches_the_import_system_is_loaded_before_the_thread():
    program = (
        "import sys; from restart_dask.api import warm_up; warm_up._load = lambda: None\n"
        "with warm_up.warming_up(): print('importlib_metadata' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True\n"
