"""The live pages, in a real browser, on a local cluster and on a scheduler of its own."""

import datetime as dt
import json
import math
import re
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest
import yaml
from distributed import Client
from playwright.sync_api import expect

import restart_dask
from restart_dask.ifwhat.time_limit import SearchProgress
from restart_dask.parallel import dashboard
from restart_dask.parallel.clusters import local_cluster
from restart_dask.views.dashboard import batch as batch_page
from restart_dask.views.dashboard.publisher import address
from restart_dask.views.dashboard.search import SearchRecord
from restart_dask.views.document import Document
from restart_dask.views.report import html
from tests.parallel.work import until
from tests.views.browser import PHONE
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


def announced(command):
    """The address of its page. A word about compiling may come first."""
    return next(found[0] for line in command.stderr if (found := re.search(r"http://\S+", line)))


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
            seen = visit(announced(run))
            page = seen.page
            expect(page.locator("h1")).to_contain_text("is running: 0 of 2")
            expect(page.locator("nav").get_by_role("link", name="Batch")).to_be_visible()
            expect(page.locator("header")).to_contain_text("1 restart in 2 tries")
            expect(page.locator("header")).to_contain_text("From batch.yaml")
            expect(seen.section("Every job").locator("td").first).to_have_text(HOSTILE)
            expect(seen.section("SLAs")).to_contain_text(">99%")
            for text in (HOSTILE, MATHS, "running (try 2)"):
                seen.until_drawn(text)
            first.touch()
            expect(page.locator("h1")).to_contain_text("is running: 1 of 2")
            seen.until_drawn("running")
            if cluster == "remote":
                second.touch()
                expect(page.locator("h1")).to_contain_text("is complete: 2 of 2")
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
        may_go_on.set()
        header = seen.page.locator("header")
        expect(header).to_contain_text(f"ended: its best plan costs {search.result().cost:,.0f}.")
        expect(header).to_contain_text("five jobs · The cheapest way to end 1h sooner on 20")
        seen.page.close()


@contextmanager
def running(jobs, folder, *options):
    """A run in a process of its own, and its page. A job may wait for the file `go`."""
    (folder / "batch.yaml").write_text(yaml.safe_dump({"jobs": jobs}))
    piped = {"cwd": folder, "stderr": subprocess.PIPE, "text": True}
    with process("restart_dask", "run", "batch.yaml", "--state", "state", *options, **piped) as run:
        try:
            yield run, announced(run)
        finally:
            (folder / "go").touch()


def status_of(url):
    try:
        with urlopen(url) as reply:
            return reply.status
    except HTTPError as error:
        return error.code


def test_an_sla_behind_a_failure_is_blocked_during_the_run_and_after(visit, remote, tmp_path):
    sla = {"sla": {"end_by": "+30h"}, "runtime": {"dist": "lognorm", "s": 0.1, "scale": 60}}
    jobs = {
        "load": {"command": "exit 3", "runtime": 1},
        "report": {"command": "true", "after": ["load"], **sla},
        "either": {
            "command": waiting_for(tmp_path / "go"),
            "after": [{"any": ["load", "feed"]}],
            **sla,
        },
        "feed": {"command": "true", "runtime": 1},
    } | {f"other_{number}": {"runtime": 0} for number in range(20)}
    with running(jobs, tmp_path, "--scheduler", remote.scheduler.address) as (_, url):
        seen = visit(url)
        report, either = (
            seen.section("SLAs").locator("tr", has_text=it) for it in ("report", "either")
        )
        expect(either).to_contain_text(">99%")
        expect(report).to_contain_text("blocked by load (failed)")
        expect(seen.page.locator("h1")).to_contain_text("It is blocked by load (failed).")
        expect(seen.page.locator("header")).not_to_contain_text("Expected end")
        assert "exit status 3" in " ".join(seen.find("load"))
        assert seen.find("feed")[:2] == ["feed", "success"]
        (tmp_path / "go").touch()
        expect(seen.page.locator("h1")).to_contain_text("is not complete: 22 of 24")
        expect(either).to_contain_text("to spare")
        expect(report).to_contain_text("blocked by load (failed)")
        expect(seen.section("Every job").locator("output")).to_have_text("1 of 24 match")
        assert seen.page.evaluate("Bokeh.documents.length") <= 2
        seen.page.wait_for_event("response", lambda reply: reply.status == 304)


@pytest.mark.parametrize("cluster", ["local", "remote"])
def test_the_page_of_a_run_that_died_says_so(visit, request, tmp_path, cluster):
    where = (
        ["--scheduler", request.getfixturevalue("remote").scheduler.address]
        if cluster == "remote"
        else []
    )
    jobs = {"a": {"command": waiting_for(tmp_path / "go"), "sla": {"end_by": "+30h"}}}
    with running(jobs, tmp_path, *where) as (run, url):
        seen = visit(url)
        expect(seen.section("SLAs")).to_contain_text("open")
        run.kill()
        expect(seen.page.locator("h1")).to_contain_text("No longer heard from")
        expect(seen.section("SLAs")).to_have_count(0)
        seen.page.close()
        seen.complaints[:] = [it for it in seen.complaints if "Failed to load" not in it]


def test_the_page_of_an_interrupted_run_agrees_with_the_terminal(visit, remote, tmp_path):
    jobs = {
        "pay": {"command": "true", "runtime": 1, "hold": True},
        "report": {"command": "true", "runtime": 1, "after": ["pay"], "sla": {"end_by": "+30h"}},
    }
    with running(jobs, tmp_path, "--scheduler", remote.scheduler.address) as (run, url):
        seen = visit(url)
        expect(seen.section("SLAs")).to_contain_text("blocked by pay (held)")
        run.send_signal(signal.SIGINT)
        stopped = "The run stopped because it was interrupted."
        assert stopped in run.stderr.read()
        expect(seen.page.locator("h1")).to_contain_text(
            f"is not complete: 0 of 2 jobs succeeded. {stopped}"
        )
        expect(seen.section("SLAs")).to_contain_text("blocked by pay (held)")


@contextmanager
def tunnel(port):
    """Forward another port of the loopback interface to this one, as `ssh -L` does."""

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as far, suppress(OSError):
                other = {far: self.request, self.request: far}
                while data := (ready := select.select([*other], [], [])[0][0]).recv(2**16):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def test_through_a_tunnel_to_a_tls_cluster_a_phone_sees_a_worker_go_and_come(
    visit, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("RESTART_DASK_SPOOL", str(tmp_path / "spool"))
    tls, file = tmp_path / "tls", tmp_path / "scheduler.json"
    cli("certificates", tls)

    def dask(role, *options):
        secure = ["--tls-ca-file", tls / "ca.pem", "--tls-cert", tls / f"{role}.pem"]
        where = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--protocol", "tls"]
        return process("dask", role, *secure, *where, "--scheduler-file", file, *options)

    jobs = {"a": {"command": waiting_for(tmp_path / "go")}, "b": {"command": "true", "after": "a"}}
    with ExitStack() as stack:
        stack.enter_context(dask("scheduler", "--port", 0))
        worker = stack.enter_context(dask("worker", "--no-nanny"))
        until(lambda: file.exists() and file.read_text())
        where = "--scheduler", json.loads(file.read_text())["address"], "--tls", tls
        run, url = stack.enter_context(running(jobs, tmp_path, *where))
        near = stack.enter_context(tunnel(urlsplit(url).port))
        seen = visit(f"http://localhost:{near}/batch", **PHONE)
        seen.until_drawn("running")
        seen.section("Every job").get_by_role("cell", name="b", exact=True).tap()
        assert seen.card["waits for"] == "a"
        worker.kill()
        expect(seen.page.locator("h1")).to_contain_text("was lost, and no other is in reach.")
        stack.enter_context(dask("worker", "--no-nanny"))
        (tmp_path / "go").touch()
        expect(seen.page.locator("h1")).to_have_text(
            re.compile(r"complete: 2 of 2 jobs succeeded.$")
        )
        expect(seen.page.get_by_role("complementary")).to_contain_text("success")
        assert run.wait() == 0
        seen.page.close()


def test_the_page_of_a_watch_shows_the_night_and_its_alerts(visit, write):
    began = dt.datetime.now(dt.UTC) - dt.timedelta(minutes=10)
    jobs = {HOSTILE: {"runtime": "1h", "sla": {"end_by": "+30m"}}}
    batch = write("batch.yaml", {"opens": f"{began:%H:%M}", "jobs": jobs})
    tonight = write("now.csv", f"job,start,end,status\n{HOSTILE},{began.isoformat()},,running")
    piped = {"cwd": batch.parent, "stderr": subprocess.PIPE, "text": True}
    with process("restart_dask", "watch", batch, "--history", tonight, **piped) as watch:
        seen = visit(announced(watch))
        expect(seen.section("Open alerts")).to_contain_text(HOSTILE)
        seen.until_in_legend("Running")
        seen.page.wait_for_event("response", lambda reply: reply.status == 304)
        assert f"From {batch}, {tonight}" in seen.page.locator("header").inner_text()
        assert "The worst SLA" in seen.page.locator("h1").inner_text()
        seen.page.close()


@pytest.mark.parametrize("shorten", ["1h", "10h"])
def test_the_search_page_shows_only_costs_of_its_own_question(shorten):
    heard = []
    record = SearchRecord(heard.append, Document(answer=""))
    answer = restart_dask.if_what(
        BATCH, shorten=shorten, typical=True, frontier=True, progress=record.note
    )
    costs = [it.cost for it in heard if it.cost is not None and it.cost < math.inf]
    document = record.document(in_detail=False, is_last=True)
    if answer.reached:
        assert min(costs) == answer.cost
        assert document.answer.endswith(f"its best plan costs {answer.cost:,.0f}.")
    else:
        assert costs == []
        assert "without a plan" in document.answer


@pytest.mark.parametrize("bound", [0.0, 40.0])
def test_the_search_page_shows_a_bound_only_where_it_says_something(visit, tmp_path, bound):
    record = SearchRecord(None, Document(answer=""))
    for cost in (90.0, 70.0):
        record.note(SearchProgress("proving", 1.0, cost, bound, 1))
    html.write(record.document(in_detail=True, is_last=False), tmp_path / "search.html")
    seen = visit(tmp_path / "search.html")
    seen.until_in_legend("Best plan")
    expect(seen.page.locator("h1")).to_contain_text("running: its best plan so far costs 70.")
    assert seen.page.get_by_text("No plan costs less").count() == (2 if bound else 0)


def test_a_local_dashboard_serves_and_lists_only_cheap_pages_to_a_few():
    with local_cluster(1, processes=False) as client:
        for page in ("hardware", "hardware/ws", "profile", "groups", "status/autoload.js"):
            assert status_of(address(client, page)) == 404
        with urlopen(address(client, "status")) as reply:
            links = set(re.findall(r'<a href="([\w-]+)"', reply.read().decode()))
        assert links == {*dashboard.DASK_PAGES, *dashboard.DASK_PLOTS}
        with ThreadPoolExecutor(20) as threads:
            statuses = [*threads.map(status_of, [address(client, "system")] * 40)]
        assert 0 < statuses.count(200) < 2 * dashboard.MOST_SESSIONS
        assert set(statuses) == {200, 503}
        assert status_of(address(client, "health")) == 200


def test_anothers_dashboard_is_restricted_only_during_a_run(remote, tmp_path):
    jobs = {"a": {"command": waiting_for(tmp_path / "go")}}
    with running(jobs, tmp_path, "--scheduler", remote.scheduler.address) as (run, url):
        logs = url.replace("batch", "info/main/logs.html")
        assert status_of(logs) == 404
        assert status_of(url.replace("batch", "statics/css/base.css")) == 200
        assert {status_of(url) for _ in range(100)} == {200}
        (tmp_path / "go").touch()
        assert run.wait() == 0
    assert status_of(logs) == 200


def test_a_dashboard_that_cannot_be_restricted_is_not_served(monkeypatch):
    monkeypatch.setattr(dashboard, "Router", None)
    with local_cluster(1, processes=False) as client:
        with pytest.raises(OSError, match="refused"):
            urlopen(address(client, "status"))
        assert client.submit(abs, -1).result() == 1


def test_where_dasks_dashboard_differs_only_pages_are_lost(monkeypatch):
    monkeypatch.setattr(dashboard.Router, "_find_dashboard", None)
    with local_cluster(1, processes=False) as client:
        assert [status_of(address(client, it)) for it in ("status", "hardware")] == [404, 404]
        assert status_of(address(client, "health")) == 200
        assert restart_dask.if_what(BATCH, shorten="1h", typical=True, client=client).reached


def test_a_page_that_fails_does_not_harm_the_run(tmp_path, monkeypatch):
    failures = []

    def fail(*_):
        failures.append(1)
        raise RuntimeError("no page today")

    monkeypatch.setattr(batch_page.BatchPage, "document", fail)
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(restart_dask.run, {"jobs": {"a": {"command": "true"}}}, state=tmp_path)
    assert run.result().succeeded
    assert failures
