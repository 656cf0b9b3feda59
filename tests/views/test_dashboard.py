"""The live pages, in a real browser, on a local cluster and on a scheduler of its own."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.request import urlopen

import pytest
import yaml
from distributed import Client
from playwright.sync_api import expect

import restart_dask
from restart_dask.parallel.clusters import local_cluster
from restart_dask.views.dashboard import batch as batch_page
from restart_dask.views.dashboard.publisher import address
from tests.views.small import BATCH, HOSTILE, MATHS


def waiting_for(file):
    return f"for _ in $(seq 3000); do test -e {file} && exit; sleep 0.1; done; false"


@contextmanager
def process(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **options) as started:
        try:
            yield started
        finally:
            started.terminate()


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    """A client of a scheduler in another process, whose dashboard has a prefix."""
    folder = tmp_path_factory.mktemp("cluster")
    common = ["--host", "127.0.0.1", "--scheduler-file", folder / "scheduler.json"]
    common += ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RESTART_DASK_SPOOL", str(folder / "spool"))
        stack.enter_context(
            process("dask", "scheduler", *common, "--port", 0, "--dashboard-prefix", "/night")
        )
        stack.enter_context(process("dask", "worker", *common, "--no-nanny", cwd=folder))
        client = stack.enter_context(
            Client(scheduler_file=str(folder / "scheduler.json"), set_as_default=False)
        )
        client.wait_for_workers(1)
        yield client


@pytest.mark.parametrize("cluster", ["local", "remote"])
def test_the_batch_page_follows_a_run(visit, request, tmp_path, cluster):
    first, second = tmp_path / "first", tmp_path / "second"
    jobs = {
        HOSTILE: {
            "command": f"test $RESTART_DASK_TRY = 2 || sleep 60; {waiting_for(first)}",
            "runtime": 5,
            "restartable": True,
            "restart_after": [0.2],
        },
        MATHS: {
            "command": waiting_for(second),
            "runtime": {"dist": "lognorm", "s": 0.1, "scale": 60},
            "after": [HOSTILE],
            "sla": {"end_by": "+30h"},
        },
    }
    (tmp_path / "batch.yaml").write_text(yaml.safe_dump({"jobs": jobs}))
    where = (
        ["--scheduler", request.getfixturevalue("remote").scheduler.address]
        if cluster == "remote"
        else []
    )
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "text": True}
    with process("restart_dask", "run", "batch.yaml", *where, **options) as run:
        try:
            seen = visit(re.search(r"http://\S+/batch", run.stderr.readline())[0])
            page = seen.page
            expect(page.locator("h1")).to_contain_text("is running: 0 of 2")
            expect(page.locator(".navbar").get_by_role("link", name="Batch")).to_be_visible()
            expect(page.locator(".tiles")).to_contain_text(re.compile(r"Restarts\s*1"))
            expect(page.locator("td").first).to_have_text(HOSTILE)
            for text in (HOSTILE, MATHS, ">99.9%", "running (try 2)"):
                seen.until_drawn(text)
            first.touch()
            expect(page.locator("h1")).to_contain_text("is running: 1 of 2")
            seen.until_drawn("running")
            if cluster == "remote":
                second.touch()
                expect(page.locator("h1")).to_contain_text("has ended: 2 of 2")
            page.close()  # Before a local cluster takes its dashboard away.
        finally:
            first.touch()
            second.touch()
        assert run.wait() == 0


@pytest.mark.parametrize("cluster", ["local", "remote"])
def test_the_search_page_follows_a_search(visit, request, cluster):
    begun, may_go_on = threading.Event(), threading.Event()

    def hold(_):
        begun.set()
        may_go_on.wait(200)

    with ExitStack() as stack:
        client = (
            request.getfixturevalue("remote")
            if cluster == "remote"
            else stack.enter_context(local_cluster(1, processes=False))
        )
        question = {"shorten": "1h", "typical": True, "client": client, "progress": hold}
        search = stack.enter_context(ThreadPoolExecutor(1)).submit(
            restart_dask.if_what, BATCH, **question
        )
        stack.callback(may_go_on.set)
        assert begun.wait(200)
        with urlopen(address(client, "status")) as status:
            assert b'<a href="search">Search</a>' in status.read()
        seen = visit(address(client, "search"))
        expect(seen.page.locator("h1")).to_contain_text("is running")
        seen.until_in_legend("Best plan")
        may_go_on.set()
        expect(seen.page.locator("h1")).to_have_text("The search has ended.")
        expect(seen.page.locator(".tiles strong").first).to_have_text(
            f"{search.result().cost:,.0f}"
        )
        seen.page.close()


def test_a_page_that_fails_does_not_harm_the_run(tmp_path, monkeypatch):
    failures = []

    def fail(*_):
        failures.append(1)
        raise RuntimeError("no page today")

    monkeypatch.setattr(batch_page.Tally, "view", fail)
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(restart_dask.run, {"jobs": {"a": {"command": "true"}}}, state=tmp_path)
    assert run.result().succeeded
    assert failures
