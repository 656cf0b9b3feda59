"""Every machine of a cluster must have this version of the package, or answers could differ."""

import asyncio
import pkgutil

from distributed import Client, get_worker

import restart_dask
from restart_dask.model.errors import some_of
from restart_dask.parallel.errors import ClusterError

PATIENCE = 5
"""Seconds to wait for a reply. A worker that gives none is Dask's to deal with."""

# The question uses the standard library alone, so that any Python can answer it.
_QUESTION = (pkgutil.resolve_name, "restart_dask:__version__")


def check_versions(client: Client) -> None:
    wrong: dict[str, list[str]] = {}
    for who, reply in client.sync(_ask_all, client).items():
        has_answered = isinstance(reply, str | ImportError | AttributeError)
        if has_answered and reply != restart_dask.__version__:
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
    async def of_worker(address: str) -> object:
        return (await client.run(*_QUESTION, workers=[address]))[address]

    questions = {f"the worker {it}": of_worker(it) for it in await client.nthreads()}
    questions["the scheduler"] = client.run_on_scheduler(*_QUESTION)
    timed = (asyncio.wait_for(it, PATIENCE) for it in questions.values())
    return dict(zip(questions, await asyncio.gather(*timed, return_exceptions=True), strict=True))
