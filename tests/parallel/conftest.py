import pytest

from restart_dask.parallel import local_cluster


@pytest.fixture(scope="package")
def client():
    """Two worker processes of one thread each."""
    with local_cluster(2, resources={"licence": 1}) as client:
        yield client
