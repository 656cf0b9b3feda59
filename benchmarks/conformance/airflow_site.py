"""A real Airflow 2 or 3 on the loopback interface, for as long as a `with` block lasts.

Airflow runs in an environment of its own, which needs `apache-airflow`, `psycopg2-binary` and,
for Airflow 3, `psycopg`. `RESTART_DASK_AIRFLOW2` and `RESTART_DASK_AIRFLOW3` name its `python`.

    with airflow_site(python_of("airflow3")) as site:
        site.deploy({"night.py": source}, pools={"db": 2})
        site.start()
        site.wait_until(lambda: site.query("SELECT 1 FROM dag_run WHERE state = 'success'"))
        restart_dask.forecast(site.url)
"""

import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psutil
import psycopg

from tests.formats import postgres

_SETTINGS = {
    "core__executor": "LocalExecutor",
    "core__load_examples": False,
    "core__dags_are_paused_at_creation": False,
    "core__dag_discovery_safe_mode": False,
    "core__dagbag_import_timeout": 300,
    # It holds no secrets, and with a key Airflow 2 cannot defer under recent `cryptography`.
    "core__fernet_key": "",
    "logging__logging_level": "WARNING",
    "usage_data_collection__enabled": False,
    # The rest keeps a site cheap: nothing is parsed twice, and sleeping tasks seldom report.
    "scheduler__standalone_dag_processor": True,
    "scheduler__dag_stale_not_seen_duration": 86400,
    "scheduler__schedule_after_task_execution": False,
    "scheduler__job_heartbeat_sec": 60,
    "scheduler__max_dagruns_per_loop_to_schedule": 100,
    "scheduler__max_tis_per_query": 0,
    "workers__execution_api_timeout": 60,
    "api__workers": 1,
}


def python_of(system: str) -> Path | None:
    """The interpreter of `airflow2`, `airflow3` or `dbt`, if its variable is set."""
    path = os.environ.get(f"RESTART_DASK_{system.upper()}")
    return Path(path) if path else None


class AirflowSite:
    """One Airflow with its PostgreSQL database. Its logs are in `home`."""

    def __init__(self, python: Path, home: Path, port: int, settings: Mapping[str, object]) -> None:
        self.home = home
        self.url = f"postgresql://ann:{quote(postgres.PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
        self._python, self._api_port = python, _free_port()
        self._services: list[psutil.Popen] = []
        own = {
            "database__sql_alchemy_conn": self.url.replace("://", "+psycopg2://"),
            "core__execution_api_server_url": f"http://127.0.0.1:{self._api_port}/execution/",
            "api_auth__jwt_secret": secrets.token_hex(64),
        }
        self._env = os.environ | {
            "AIRFLOW_HOME": str(home),
            "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONWARNINGS": "ignore",
            "NO_PROXY": "127.0.0.1",
            "SCARF_ANALYTICS": "false",
            "DO_NOT_TRACK": "1",
            **{
                f"AIRFLOW__{k.upper()}": str(v) for k, v in {**_SETTINGS, **own, **settings}.items()
            },
        }
        self.is_airflow3 = any(python.parents[1].glob("lib/*/site-packages/airflow/sdk"))
        (home / "dags").mkdir()

    def command(self, *arguments: str) -> str:
        """Run `airflow` to its end, and return what it printed."""
        done = subprocess.run(
            [self._python, "-m", "airflow", *arguments],
            env=self._env,
            cwd=self.home,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"airflow {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def query(self, sql: str, *values: object) -> list[Any]:
        """The rows of a statement, in which each ``%s`` stands for one of `values`."""
        with psycopg.connect(self.url) as connection:
            cursor = connection.execute(sql, values or None)
            return cursor.fetchall() if cursor.description else []

    def deploy(self, files: Mapping[str, str], pools: Mapping[str, int] | None = None) -> None:
        """Write files into the DAG folder and parse them. Nothing else ever does."""
        for name, source in files.items():
            (self.home / "dags" / name).write_text(source)
        for pool, slots in (pools or {}).items():
            self.query("DELETE FROM slot_pool WHERE pool = %s", pool)
            insert = "INSERT INTO slot_pool (pool, slots, include_deferred)"
            self.query(f"{insert} VALUES (%s, %s, false)", pool, slots)
        output = self.command("dags", "reserialize")
        if "Traceback" in output or self.query("SELECT 1 FROM import_error"):
            raise RuntimeError(f"a DAG file cannot be imported:\n{output}")

    def start(self, *, triggerer: bool = False) -> None:
        """Start the scheduler. Only tasks that defer need the `triggerer`."""
        if self.is_airflow3:
            address = ("--host", "127.0.0.1", "--port", str(self._api_port))
            self._serve("api-server", "--apps", "execution", *address)
            self.wait_until(lambda: _listens(self._api_port), 300)
        # Their log servers would listen on every interface.
        for service in ("scheduler", "triggerer")[: 1 + triggerer]:
            self._serve(service, "--skip-serve-logs")
        self.wait_until(
            lambda: self.query("SELECT 1 FROM job WHERE job_type = 'SchedulerJob'"), 300
        )

    def wait_until(self, holds: Callable[[], object], seconds: float = 3600) -> None:
        deadline = time.monotonic() + seconds
        while not holds():
            if any(service.poll() is not None for service in self._services):
                logs = "\n".join(log.read_text()[-3000:] for log in self.home.glob("*.log"))
                raise RuntimeError(f"a service of Airflow has ended:\n{logs}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"Airflow was not done after {seconds:.0f} s")
            time.sleep(2)

    def stop(self) -> None:
        """Kill the services, with the tasks that they started."""
        while self._services:
            service = self._services.pop()
            with suppress(psutil.NoSuchProcess):
                for process in (service, *service.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            service.wait()

    def _serve(self, service: str, *arguments: str) -> None:
        with (self.home / f"{service}.log").open("w") as log:
            command = [self._python, "-m", "airflow", service, *arguments]
            self._services.append(
                psutil.Popen(command, env=self._env, cwd=self.home, stdout=log, stderr=log)
            )


@contextmanager
def airflow_site(python: Path, **settings: object) -> Iterator[AirflowSite]:
    """An empty site. `settings` are Airflow's own, as in ``core__parallelism=4``."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="airflow-")))
        port = stack.enter_context(postgres.server())
        site = AirflowSite(python, home, port, {"core__parallelism": 4} | settings)
        stack.callback(site.stop)
        site.command("db", "migrate")
        yield site


def _free_port() -> int:
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        return int(spare.getsockname()[1])


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
