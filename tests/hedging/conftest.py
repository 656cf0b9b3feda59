import time

import pytest
from distributed import Client

from restart_dask.hedging import registry
from tests.hedging.rig import HANG


@pytest.fixture(autouse=True)
def unlearned_and_never_stuck():
    registry.Learners.__init__(registry.in_process)
    began = time.monotonic()
    yield
    assert time.monotonic() - began < HANG, "a hang was waited out"


@pytest.fixture(scope="package")
def client():
    """Two workers, named 0 and 1, in processes of their own."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=2, resources={"gpu": 2}, **options) as client:
        yield client
