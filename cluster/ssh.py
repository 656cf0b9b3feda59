"""Start a cluster over SSH with Dask's launcher, and keep it until Ctrl-C.

    python cluster/ssh.py --tls tls head node1=db1,db2 node2

Every machine needs restart-dask, and its certificates in /etc/restart-dask/tls.
"""

import asyncio
import signal
import sys
from pathlib import Path

import cyclopts
import dask.config
import yaml
from distributed import Security, SpecCluster
from distributed.deploy.ssh import Process, Scheduler, Worker

SETTINGS = Path(__file__).with_name("dask.yaml")


async def main(
    scheduler: str,
    workers: list[str],
    /,
    *,
    tls: Path,
    python: str = sys.executable,
    ssh_config: Path | None = None,
) -> None:
    """Start a Dask cluster over SSH.

    Parameters
    ----------
    scheduler
        The scheduler's machine, by a name at which the others reach it.
    workers
        Each worker's machine, with the batch's hosts that it serves: node1=db1,db2.
    tls
        The folder with ca.pem and client.pem on this machine.
    python
        The interpreter that has restart-dask, on the other machines.
    ssh_config
        An OpenSSH client configuration, in place of ~/.ssh/config.
    """
    # The launcher hands its own configuration on to every process that it starts.
    dask.config.update(dask.config.config, yaml.safe_load(SETTINGS.read_text()))
    login = {"connect_options": {"config": ssh_config or ()}, "remote_python": python}
    listen = {"host": scheduler, "port": 8786, "dashboard_address": "127.0.0.1:8787"}
    async with SpecCluster(
        scheduler={"cls": Scheduler, "options": login | {"address": scheduler, "kwargs": listen}},
        workers={
            number: {"cls": Worker, "options": login | worker_options(worker)}
            for number, worker in enumerate(workers)
        },
        security=Security(tls_ca_file=str(tls / "ca.pem"), tls_client_cert=str(tls / "client.pem")),
        asynchronous=True,
    ) as cluster:
        print(f"Connect with: --scheduler {cluster.scheduler_address} --tls {tls}", flush=True)
        relays = asyncio.gather(*map(relay_log, [cluster.scheduler, *cluster.workers.values()]))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, relays.cancel)
        await asyncio.gather(relays, return_exceptions=True)


def worker_options(worker: str) -> dict[str, object]:
    machine, _, hosts = worker.partition("=")
    nanny = {"env": {"RESTART_DASK_HOSTS": hosts}, "dashboard_address": "127.0.0.1:0"}
    return {"address": machine, "kwargs": nanny}


async def relay_log(process: Process) -> None:
    """Dask's launcher stops reading once a process is up, which blocks it when the buffer fills."""
    async for line in process.proc.stderr:
        print(line, end="", file=sys.stderr)


if __name__ == "__main__":
    cyclopts.run(main)
