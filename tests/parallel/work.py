"""What the tests run on workers, which import it by this name."""

import os
import time

from restart_dask.model.errors import InputError


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def described(shared, item):
    return shared, item, [item], {"item": (item,)}


def refuse_negative(delays, item):
    time.sleep(delays.get(item, 0))
    if item < 0:
        raise InputError(f"{item} is negative", file="batch.yaml", line=3, keys=("jobs", "a"))
    return item


def leave_mark(folder, item):
    """Only items up to 0 go ahead before the file `go` exists."""
    (folder / f"began-{item}").touch()
    until(lambda: item <= 0 or (folder / "go").exists())
    return item


def meet(folder, item):
    """Returns only if the other item runs at the same time."""
    (folder / str(item)).touch()
    until((folder / str(1 - item)).exists)
    return os.getpid()


def die_once(folder, item):
    if item == 3 and not (folder / "died").exists():
        (folder / "died").touch()
        os._exit(1)
    return item
