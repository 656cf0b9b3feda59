import pytest

from tests.watching.webhook import Webhook


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("RESTART_DASK_NOTIFY", raising=False)
