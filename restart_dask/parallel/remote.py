"""Connecting to a cluster that is already running, and saying plainly why that fails."""

import asyncio
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from distributed import Client, Security, rpc
from distributed.utils import LoopRunner

from restart_dask.formats.files import reporting
from restart_dask.parallel.errors import ClusterError, cluster_errors
from restart_dask.parallel.logs import silenced
from restart_dask.parallel.versions import check_versions

CONNECT_SECONDS = 4
RETRY_SECONDS = 10
FIRST_WORKER_SECONDS = 10
TLS_VARIABLE = "RESTART_DASK_TLS"


@contextmanager
def remote_client(address: str, tls: str | os.PathLike[str] | None) -> Iterator[Client]:
    security = _credentials(address, tls)
    with silenced():
        _knock(address, security)
        client = Client(address, security=security, timeout=RETRY_SECONDS, set_as_default=False)
        try:
            yield checked(client)
        finally:
            with suppress(Exception):  # It raises whatever once kept it from reconnecting.
                client.close()


def checked(client: Client) -> Client:
    """The client, once its cluster is seen to have a worker, and our version everywhere."""
    if client.scheduler is None:
        raise ClusterError("the Dask client is closed")
    with cluster_errors():
        # A cluster manager may start its workers only once there are tasks.
        if client.cluster is None:
            try:
                client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
            except TimeoutError:
                raise ClusterError(
                    f"the Dask scheduler at {client.scheduler.address} has no workers; start one"
                ) from None
        check_versions(client)
    return client


def _credentials(address: str, folder: str | os.PathLike[str] | None) -> Security:
    """From `folder`, or else the one that the environment names, or else Dask's configuration."""
    encrypted = address.startswith("tls://")
    if folder is not None and not encrypted:
        raise ClusterError(f"--scheduler: with --tls it must begin with tls://, unlike '{address}'")
    if encrypted and (folder := folder or os.environ.get(TLS_VARIABLE)):
        authority, own = (Path(folder).expanduser() / name for name in ("ca.pem", "client.pem"))
        for path in (authority, own):
            with reporting(path):
                path.open("rb").close()
        security = Security(
            tls_ca_file=str(authority), tls_client_cert=str(own), tls_client_key=None
        )
    else:
        security = Security()
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        source = folder or "Dask's configuration"
        raise ClusterError(f"the certificates in {source} cannot be used: {error}") from None
    if encrypted and context is None:
        raise ClusterError(
            f"--scheduler: {address} needs the cluster's certificates; "
            f"name their folder with --tls or in {TLS_VARIABLE}"
        )
    return security


def _knock(address: str, security: Security) -> None:
    """Ask who is there. A `Client` that fails to connect takes long, and hangs as it is freed."""

    async def identity() -> object:
        arguments = security.get_connection_args("client")
        async with rpc(address, connection_args=arguments, timeout=CONNECT_SECONDS) as server:
            return (await asyncio.wait_for(server.identity(), CONNECT_SECONDS + 1))["type"]

    try:
        kind = LoopRunner().run_sync(identity)
    except ValueError:
        raise ClusterError(
            f"--scheduler: expected an address such as tls://host:8786, but found '{address}'"
        ) from None
    except Exception as error:
        raise ClusterError(
            f"--scheduler: cannot reach a Dask scheduler at {address}: {_why(error, address)}"
        ) from error
    if kind != "Scheduler":
        raise ClusterError(f"--scheduler: {address} is a Dask {str(kind).lower()}, not a scheduler")


def _why(error: BaseException, address: str) -> str:
    while cause := error.__cause__ or error.__context__ or getattr(error, "real_error", None):
        error = cause
    match error:
        case ssl.SSLCertVerificationError():
            return f"its certificate is expired or of another cluster ({error.verify_message})"
        case ConnectionRefusedError():
            return "nothing listens there"
        case OSError(strerror=str(reason)) if not isinstance(error, ssl.SSLError | ConnectionError):
            return reason.lower()
        case RuntimeError():
            return str(error)
    other = "tcp" if address.startswith("tls://") else "tls"
    return f"it does not answer as one. Is the port right, and should it be {other}://?"
