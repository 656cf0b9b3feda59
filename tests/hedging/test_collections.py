import time
from collections import Counter

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from restart_dask.api.hedging import hedged, stragglers
from tests.hedging.rig import hang_at_first


def read(key, folder):
    time.sleep(0.01)
    if key == 6:
        hang_at_first(folder, key)
    return key


def array(folder):
    def block(x):
        return x * 0 + read(x[0], folder)

    return da.arange(8, chunks=1).map_blocks(block, meta=np.array([0]))


def frame(folder):
    def part(key):
        return pd.DataFrame({"a": [read(key, folder)], "b": 1})

    return dd.from_map(part, range(8), meta={"a": int, "b": int}).a


def bag(folder):
    return db.from_sequence(range(8), npartitions=8).map(read, folder)


def delayed(folder):
    return dask.delayed(np.array)([dask.delayed(read)(key, folder) for key in range(8)])


@pytest.mark.parametrize("where", ["threads", "cluster"])
@pytest.mark.parametrize("make", [array, frame, bag, delayed])
def test_a_collection_gets_past_a_hang_and_can_be_worked_on(make, where, tmp_path, request):
    scheduler = request.getfixturevalue("client") if where == "cluster" else where
    collection = hedged(make(str(tmp_path)))
    whole, total = dask.compute(collection, collection.sum(), scheduler=scheduler)
    assert (list(whole), total) == ([*range(8)], 28)


def test_lists_delayed_functions_and_futures(client):
    calls = hedged([dask.delayed(abs)(-1), dask.delayed(abs)(client.submit(int, -2))])
    time.sleep(0.2)  # In which a future that nothing holds is released.
    assert dask.compute(*calls, hedged(dask.delayed(abs))(-3), scheduler=client) == (1, 2, 3)


def test_delayed_calls_of_one_function_learn_together_whatever_their_keys():
    def load(key, *, scale):
        return key * scale

    calls = [dask.delayed(load)(key, scale=2, dask_key_name=f"file_{key}") for key in range(3)]
    assert dask.compute(*hedged(calls), scheduler="threads") == (0, 2, 4)
    assert [(it.name, it.counts.calls) for it in stragglers().functions] == [("load", 3)]


def test_annotations_are_kept(client):
    def where():
        from distributed import get_worker

        return get_worker().name

    for name in (0, 1):
        with dask.annotate(workers=[name]):
            call = dask.delayed(where)()
        assert hedged(call).compute(scheduler=client) == name


class SlowTarget:
    def __init__(self):
        self.writes = Counter()

    def __dask_tokenize__(self):
        return id(self)

    def __setitem__(self, index, block):
        self.writes[block[0]] += 1
        time.sleep(0.3 if block[0] == 6 else 0.005)


@pytest.mark.parametrize("is_inside", [False, True])
def test_an_arrays_writes_never_run_twice(is_inside):
    x, target = da.arange(8, chunks=1), SlowTarget()
    stored = da.store(x if is_inside else hedged(x, 1), target, lock=False, compute=False)
    (hedged(stored, 1) if is_inside else stored).compute(scheduler="threads")
    assert target.writes == Counter(range(8))


def _frame():
    return dd.from_pandas(pd.DataFrame({"a": range(4)}), 2)


def _bag():
    return db.from_sequence("abcd", npartitions=2)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: _frame().to_csv(f"{path}/*.csv", compute=False),
        lambda path: _frame().to_json(path, compute=False),
        lambda path: _bag().to_textfiles(path, compute=False),
        lambda path: [dask.delayed(np.save)(f"{path}/x", 1)],
        lambda path: [dask.delayed(pd.Series([1])).to_csv(f"{path}/x")],
    ],
)
def test_writers_are_left_alone(write, tmp_path):
    dask.compute(hedged(write(str(tmp_path))), scheduler="threads")
    assert [*tmp_path.iterdir()]
    assert {it.name for it in stragglers().functions} <= {"optimize"}


def test_shuffles_are_left_alone(client):
    groups = hedged(_bag().groupby(str.upper, shuffle="disk")).compute(scheduler="threads")
    on_disk = hedged(_frame().shuffle("a", shuffle_method="disk")).compute(scheduler="threads")
    assert not [it for it in stragglers().functions if "-part" in it.name]
    with client.as_current():
        peer_to_peer = hedged(_frame().shuffle("a", shuffle_method="p2p")).compute()
    assert not [it for it in stragglers(client).functions if "transfer" in it.name]
    assert (len(groups), sorted(on_disk.a), sorted(peer_to_peer.a)) == (
        4,
        [0, 1, 2, 3],
        [0, 1, 2, 3],
    )
