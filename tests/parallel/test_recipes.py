"""The files of cluster/ and deploy/: their validators, and their commands as plain processes.

Each file is first *transplanted*: its folders move into the test's own, and its addresses onto free
ports of loopback. Nothing else in it changes.
"""

import asyncio
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from string import Template
from typing import NamedTuple

import asyncssh
import psutil
import pytest
import yaml
from distributed.utils import LoopRunner

from pipelines.fork_join.fibonacci import fibonacci
from restart_dask import __version__
from restart_dask.api.certificates import certificates
from restart_dask.api.run import run
from restart_dask.parallel import fork, fork_join
from tests.parallel.work import until

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the recipes are for Linux")


class Service(NamedTuple):
    command: list[str]
    environment: dict[str, str]


class Site:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        with ExitStack() as held:
            probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in "ab"]
            self.port, dashboard = (probe.getsockname()[1] for probe in probes)
        self.address = f"tls://127.0.0.1:{self.port}"
        self.tls = folder / "tls"
        self._moves = {
            r"tls://[\w.-]+:8786": self.address,
            r"\b8786\b": str(self.port),
            r"\b8787\b": str(dashboard),
            r"0\.0\.0\.0": "127.0.0.1",
            "/opt/restart-dask/bin": str(BIN),
            "/etc/restart-dask|/var/lib/restart-dask": str(folder),
        }
        certificates(self.tls)
        self.install("cluster/dask.yaml")

    def read(self, name):
        pattern = "|".join(f"({each})" for each in self._moves)
        places = list(self._moves.values())
        return re.sub(pattern, lambda found: places[found.lastindex - 1], (ROOT / name).read_text())

    def install(self, name):
        path = self.folder / Path(name).name
        path.write_text(self.read(name))
        return path

    def start(self, service, **options):
        environment = os.environ | service.environment
        environment["PATH"] = os.pathsep.join([str(BIN), str(ROOT / "deploy"), os.defpath])
        environment["PYTHONPATH"] = str(ROOT)
        process = psutil.Popen(service.command, env=environment, cwd=self.folder, **options)
        self._stack.enter_context(process)
        self._stack.callback(kill_tree, process)
        return process

    def is_listening(self):
        return any(
            c.laddr.port == self.port and c.status == "LISTEN" for c in psutil.net_connections()
        )

    def check_cluster(self):
        """Forking shows that workers, too, can connect as clients."""
        until(self.is_listening)
        with fork_join(scheduler=self.address, tls=self.tls) as executor:
            assert fork(fibonacci, 6, 3).join() == 8
            http = executor.client.run(lambda dask_worker: dask_worker.http_server.address)
            http["scheduler"] = executor.client.run_on_scheduler(
                lambda dask_scheduler: dask_scheduler.http_server.address
            )
        assert set(http.values()) == {"127.0.0.1"}

    def run(self, command, **job):
        batch = {"version": 1, "jobs": {"pay": {"command": command, **job}}}
        return run(batch, scheduler=self.address, tls=self.tls, state=self.folder / "journal")


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr("restart_dask.parallel.remote.FIRST_WORKER_SECONDS", 60)
    with ExitStack() as stack:
        yield Site(tmp_path, stack)


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


def settings(text, key):
    return re.findall(rf"^{key}(.*)", text, re.MULTILINE)


def variables(pairs):
    return dict(pair.split("=", 1) for pair in pairs)


def image_environment(site):
    return variables(settings(site.read("deploy/Dockerfile"), "ENV "))


def compose(site):
    services = yaml.safe_load(site.read("deploy/compose.yaml"))["services"]
    return [
        Service(shlex.split(services[role]["command"]), image_environment(site))
        for role in ("scheduler", "worker")
    ]


def kubernetes(site):
    objects = yaml.safe_load_all(site.read("deploy/kubernetes.yaml"))
    pods = [each["spec"]["template"]["spec"] for each in objects if "template" in each["spec"]]
    return [Service(pod["containers"][0]["args"], image_environment(site)) for pod in pods]


def systemd(site):
    defaults = variables(settings(site.read("deploy/systemd/worker.env"), r"(?=\w)"))
    units = [
        site.read(f"deploy/systemd/restart-dask-{role}.service") for role in ("scheduler", "worker")
    ]
    return [
        Service(
            shlex.split(Template(*settings(unit, "ExecStart=")).substitute(defaults)),
            variables(settings(unit, "Environment=")) | defaults,
        )
        for unit in units
    ]


@pytest.mark.parametrize("recipe", [kubernetes, systemd])
def test_the_commands_of_a_recipe_make_a_cluster(site, recipe):
    for service in recipe(site):
        site.start(service)
    site.check_cluster()
    assert site.run("test -d spool").succeeded


def test_under_compose_a_job_outlives_its_worker(site):
    scheduler, worker = compose(site)
    site.start(scheduler)
    keeper = site.start(
        worker._replace(environment=worker.environment | {"RESTART_DASK_HOSTS": "db1"})
    )
    site.check_cluster()
    job = "echo began >> trace; timeout 100 sh -c 'until [ -e go ]; do sleep 0.05; done'"
    with ThreadPoolExecutor() as aside:
        running = aside.submit(site.run, job, host="db1")
        try:
            until(lambda: (site.folder / "trace").exists() or running.done())
            (first,) = keeper.children()
            first.kill()
            until(lambda: not first.is_running())
        finally:
            (site.folder / "go").touch()
        assert running.result().succeeded
    assert (site.folder / "trace").read_text() == "began\n"
    keeper.terminate()
    assert keeper.wait(60) == 0


@pytest.fixture
def ssh_config(site):
    """Of a client that may log in to a small SSH server on loopback."""
    key = asyncssh.generate_private_key("ssh-ed25519")
    public = key.export_public_key().decode()
    environment = {"RESTART_DASK_SPOOL": str(site.folder / "spool")}

    async def serve(session):
        process = site.start(
            Service(["sh", "-c", session.command], environment), stderr=subprocess.PIPE
        )
        await session.redirect(stderr=os.dup(process.stderr.fileno()))
        session.exit(await asyncio.to_thread(process.wait))

    async def listen():
        keys = {"authorized_client_keys": asyncssh.import_authorized_keys(public)}
        return await asyncssh.listen(
            "127.0.0.1", 0, server_host_keys=[key], process_factory=serve, **keys
        )

    loop = LoopRunner()
    loop.start()
    server = loop.run_sync(listen)
    key.write_private_key(site.folder / "id")
    (site.folder / "known").write_text(f"[127.0.0.1]:{server.get_port()} {public}")
    config = site.folder / "ssh_config"
    config.write_text(
        f"Port {server.get_port()}\nIdentityAgent none\n"
        f"IdentityFile {site.folder}/id\nUserKnownHostsFile {site.folder}/known\n"
    )
    yield config
    loop.stop()


def test_the_ssh_launcher_starts_a_cluster_and_ends_it(site, ssh_config):
    script = site.install("cluster/ssh.py")
    arguments = ["--tls", site.tls, "--ssh-config", ssh_config, "127.0.0.1", "127.0.0.1=db1,db2"]
    launcher = site.start(Service([sys.executable, script, *arguments], {}), stdout=subprocess.PIPE)
    assert site.address in launcher.stdout.readline().decode()
    site.check_cluster()
    assert site.run("true", host="db2").succeeded
    launcher.terminate()
    assert launcher.wait(60) == 0
    until(lambda: not site.is_listening())


def test_the_image_copies_what_exists_and_its_command_runs(site):
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    sources = {name for line in settings(dockerfile, "COPY (?!--)") for name in line.split()[:-1]}
    assert sources == set(settings((ROOT / "deploy/Dockerfile.dockerignore").read_text(), "!"))
    assert all((ROOT / name).exists() for name in sources)
    command = Service(json.loads(*settings(dockerfile, "CMD ")), image_environment(site))
    assert site.start(command).wait(60) == 0


def test_compose_is_valid():
    schema = ["--builtin-schema", "vendor.compose-spec"]
    subprocess.run([BIN / "check-jsonschema", *schema, ROOT / "deploy/compose.yaml"], check=True)


def test_kubernetes_is_valid_and_names_this_version():
    manifest = ROOT / "deploy/kubernetes.yaml"
    subprocess.run([BIN / "kubernetes-validate", "--strict", manifest], check=True)
    assert set(settings(manifest.read_text(), " *image: .*:")) == {__version__}


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_units_are_valid(site):
    units = [site.install(path) for path in ROOT.glob("deploy/systemd/*.service")]
    subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", *units], check=True)
    assert settings(site.read("deploy/systemd/restart-dask-worker.service"), "KillMode=") == [
        "process"
    ]
