"""Every machine of a cluster must have this version of the package, or answers could differ."""

import asyncio
import pkgutil
from contextlib import suppress

from distributed import Client, get_worker

import restart_dask
from restart_dask.model.errors import some_of
from restart_dask.parallel.errors import ClusterError

PATIENCE = 5
"""Seconds to wait for a worker's reply. A frozen one is Dask's to deal with."""

# The question uses the standard library alone, so that any Python can answer it.
_QUESTION = (pkgutil.resolve_name, "restart_dask:__version__")


def check_versions(client: Client) -> None:
    wrong: dict[str, list[str]] = {}
    for who, reply in client.sync(_ask_all, client).items():
        if reply != restart_dask.__version__:
            found = f"restart-dask {reply}" if isinstance(reply, str) else "no restart-dask"
            wrong.setdefault(found, []).append(who)
    if wrong:
        raise _mismatch(wrong, restart_dask.__version__)


def require_version(wanted: str) -> None:
    """Within a task, since workers may join after `check_versions`."""
    if wanted != restart_dask.__version__:
        found = f"restart-dask {restart_dask.__version__}"
        raise _mismatch({found: [f"the worker {get_worker().address}"]}, wanted)


def _mismatch(wrong: dict[str, list[str]], wanted: str) -> ClusterError:
    found = "; ".join(f"{what} on {some_of(sorted(who), 3)}" for what, who in wrong.items())
    return ClusterError(
        f"this is restart-dask {wanted}, but found {found}. "
        "Install the same version on every machine of the cluster"
    )


async def _ask_all(client: Client) -> dict[str, object]:
    replies: dict[str, object] = {}

    async def ask(worker: str) -> None:
        with suppress(OSError, KeyError):
            asking = client.run(*_QUESTION, workers=[worker])
            try:
                replies[f"the worker {worker}"] = (await asyncio.wait_for(asking, PATIENCE))[worker]
            except (ImportError, AttributeError) as error:
                replies[f"the worker {worker}"] = error

    await asyncio.gather(*map(ask, await client.nthreads()))
    try:
        replies["the scheduler"] = await client.run_on_scheduler(*_QUESTION)
    except (ImportError, AttributeError) as error:
        replies["the scheduler"] = error
    return replies
