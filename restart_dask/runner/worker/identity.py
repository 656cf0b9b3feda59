"""Which jobs a worker may run."""

import os
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from distributed import Worker

HOSTS_VARIABLE = "RESTART_DASK_HOSTS"
EVERY_HOST = "*"


class Placement(NamedTuple):
    """What a job asks of its worker."""

    host: str | None = None
    user: str | None = None

    def __str__(self) -> str:
        return "a worker" + "".join(
            f" {word} {name}" for word, name in zip(("for", "as"), self, strict=True) if name
        )


class WorkerIdentity(NamedTuple):
    hosts: frozenset[str]
    account: tuple[str, ...]
    """The id of the user that it runs as, and that user's name."""
    machine: str
    address: str

    @classmethod
    def here(cls, dask_worker: "Worker | None" = None) -> "WorkerIdentity":
        """A worker serves the hosts in its environment, its resources and its own name.

        Without a worker, this process serves every host.
        """
        hosts = {it.strip() for it in os.environ.get(HOSTS_VARIABLE, "").split(",")}
        if dask_worker:
            hosts |= {*dask_worker.state.total_resources, str(dask_worker.name)}
        address = dask_worker.address if dask_worker else ""
        own = frozenset(hosts if dask_worker else [EVERY_HOST])
        return cls(own, own_account(), socket.gethostname(), address)

    def serves(self, placement: Placement) -> bool:
        host, user = placement
        has_host = host is None or host in self.hosts or EVERY_HOST in self.hosts
        return has_host and (user is None or user in self.account)


def own_account() -> tuple[str, ...]:
    import pwd  # Only Unix has it.

    # In a container, a user may have no name.
    with suppress(KeyError):
        return str(os.geteuid()), pwd.getpwuid(os.geteuid()).pw_name
    return (str(os.geteuid()),)
