"""Network namespaces joined by a switch, with no route to anywhere else."""

import ctypes
import os
import secrets
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

CLONE_NEWNET = 0x40000000
SWITCH = "switch"


@dataclass(frozen=True)
class Network:
    machines: Sequence[str]
    prefix: str

    def namespace(self, machine: str) -> str:
        return f"{self.prefix}-{machine}"

    def address(self, machine: str) -> str:
        return f"10.0.0.{self.machines.index(machine) + 1}"

    def unplug(self, machine: str) -> None:
        """Its packets vanish, and neither end is told."""
        self.ip(SWITCH, f"link set dev {machine} nomaster")

    def plug_in(self, machine: str) -> None:
        self.ip(SWITCH, f"link set dev {machine} master bridge0")

    def kill_everything_on(self, machine: str) -> None:
        while pids := _ip("netns", "pids", self.namespace(machine)).split():
            # All stop before any dies, so that none sees another go.
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for pid in pids:
                    with suppress(ProcessLookupError):
                        os.kill(int(pid), number)

    def ip(self, machine: str, *commands: str) -> None:
        _ip("-netns", self.namespace(machine), "-batch", "-", stdin="\n".join(commands))


@contextmanager
def network(machines: Sequence[str]) -> Iterator[Network]:
    net = Network(machines, f"restart-dask-{secrets.token_hex(4)}")
    made = []
    try:
        for machine in (SWITCH, *machines):
            _ip("netns", "add", net.namespace(machine))
            made.append(machine)
        net.ip(SWITCH, "link add bridge0 up type bridge")
        for machine in machines:
            peer = f"peer name eth0 netns {net.namespace(machine)}"
            net.ip(SWITCH, f"link add name {machine} up master bridge0 type veth {peer}")
            address = f"address add {net.address(machine)}/24 dev eth0"
            net.ip(machine, address, "link set eth0 up", "link set lo up")
        yield net
    finally:
        for machine in made:
            net.kill_everything_on(machine)
            _ip("netns", "delete", net.namespace(machine))


def is_allowed() -> bool:
    """Whether this user may make namespaces here."""
    with suppress(subprocess.CalledProcessError):
        if shutil.which("ip"):
            with network(["probe"]):
                return True
    return False


def enter(namespace: str) -> None:
    """Move this process, which must have one thread, into a namespace."""
    with Path("/run/netns", namespace).open() as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"cannot enter {namespace}")


def _ip(*arguments: str, stdin: str = "") -> str:
    return subprocess.run(
        ["ip", *arguments], input=stdin, capture_output=True, text=True, check=True
    ).stdout
