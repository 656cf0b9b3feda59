"""The leaves of a tree on a cluster, where only messages and reports travel.

Each step's leaf is a task that depends on the leaf before it, so Dask can make it again if its
worker is lost. The scheduler remembers that whole chain, which is therefore cut now and then.
"""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar
from uuid import uuid4

import cloudpickle
from distributed import Future

from restart_dask.parallel.errors import cluster_errors
from restart_dask.parallel.frames import Frame, task_name

_Part = TypeVar("_Part")
_Message = TypeVar("_Message")
_Report = TypeVar("_Report")

LONGEST_CHAIN = 100


@dataclass(frozen=True, repr=False)
class _Resident:
    leaf: Any
    report: Any
    size: int

    def __sizeof__(self) -> int:
        """Dask weighs this before it steals a task that needs the leaf."""
        return self.size


class Residents(Generic[_Part]):
    _homes: list[str | None]
    _residents: "list[Future[_Resident]]"
    _chain: int

    def __init__(self, leaves: list[_Part], frame: Frame) -> None:
        self._frame = frame
        self._settle(leaves)

    def update(
        self, update: Callable[[_Part, _Message], tuple[_Part, _Report]], message: _Message
    ) -> list[_Report]:
        if self._chain == LONGEST_CHAIN:
            self._settle(self.fetch())
        step = partial(_updated, cloudpickle.dumps((update, message)))
        updated = self._each(task_name(update), step, self._residents)
        reports = self._read("report", updated)
        self._residents = updated
        self._chain += 1
        return reports

    def fetch(self) -> list[_Part]:
        return self._read("leaf", self._residents)

    def _settle(self, leaves: list[_Part]) -> None:
        # A leaf is updated where it lies, so the first placement decides the balance of every step.
        with cluster_errors():
            threads = self._frame.client.nthreads()
        turns = sorted((slot, worker) for worker, count in threads.items() for slot in range(count))
        slots = [worker for _, worker in turns]
        self._homes = [
            slots[number % len(slots)] if slots else None for number in range(len(leaves))
        ]
        self._residents = self._each("leaf", _settled, list(map(cloudpickle.dumps, leaves)))
        self._chain = 0

    def _read(self, field: str, residents: "list[Future[Any]]") -> list[Any]:
        futures = self._each(field, partial(_pickled, field), residents)
        with self._frame.waiting(), cluster_errors():
            return list(map(pickle.loads, self._frame.client.gather(futures)))

    def _each(
        self, name: str, function: Callable[[Any], object], arguments: list[Any]
    ) -> "list[Future[Any]]":
        group = f"{name}-{uuid4().hex}"
        with cluster_errors():
            return [
                self._frame.client.submit(
                    function,
                    argument,
                    key=(group, number),
                    workers=home,
                    allow_other_workers=home is not None,
                )
                for number, (argument, home) in enumerate(zip(arguments, self._homes, strict=True))
            ]


def _settled(pickled: bytes) -> _Resident:
    return _Resident(pickle.loads(pickled), None, len(pickled))


def _updated(pickled_step: bytes, resident: _Resident) -> _Resident:
    update, message = pickle.loads(pickled_step)
    leaf, report = update(resident.leaf, message)
    return _Resident(leaf, report, resident.size)


def _pickled(field: str, resident: _Resident) -> bytes:
    pickled: bytes = cloudpickle.dumps(getattr(resident, field))
    return pickled
