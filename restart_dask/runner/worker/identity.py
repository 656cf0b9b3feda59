"""Which jobs a worker may run."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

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

    @classmethod
    def of_this_process(cls, hosts: Iterable[str]) -> "WorkerIdentity":
        """It serves these hosts, and those that its environment lists."""
        listed = map(str.strip, os.environ.get(HOSTS_VARIABLE, "").split(","))
        return cls(frozenset({*listed, *hosts}), own_account())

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
