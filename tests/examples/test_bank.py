from pathlib import Path

import pytest

from restart_dask.api.inputs import load
from restart_dask.examples.bank import bank_batch, bank_prices
from restart_dask.examples.past_nights import past_nights
from restart_dask.model.history import Status

PIPELINES = Path(__file__).parents[2] / "pipelines"


@pytest.mark.parametrize("seed", range(5))
def test_the_bank_has_the_shape_of_the_paper_s(seed):
    batch = bank_batch(seed=seed)
    network = batch.to_networkx()
    roots, leaves = (
        sum(n == 0 for _, n in side) for side in (network.in_degree, network.out_degree)
    )
    assert (len(network), len(network.edges), roots, leaves) == (270, 444, 7, 59)
    assert len({job.process for job in batch.jobs.values()}) == 11


def test_the_files_in_pipelines_are_what_the_generator_writes():
    batch = bank_batch()
    assert load([PIPELINES / "bank.yaml", PIPELINES / "prices.yaml"]) == batch.overlaid(
        bank_prices(batch)
    )


def test_no_try_of_the_history_starts_before_its_predecessors_end():
    batch = bank_batch(regions=2)
    history = past_nights(batch, nights=20)
    assert (history.status == Status.FAILED).any()
    for date in set(history.date.tolist()):
        night = history.on(date)
        names = [night.job_names[job] for job in night.job]
        last_end = dict(zip(names, night.end, strict=True))
        assert last_end.keys() == batch.jobs.keys()
        for name, start in zip(names, night.start, strict=True):
            assert all(start > last_end[before] for before in batch.jobs[name].after)


def test_the_command_writes_the_files_once(cli, tmp_path):
    assert cli("example", tmp_path, "--nights", 3).status == 0
    assert len(load(tmp_path / "bank.yaml", history=tmp_path / "history.csv").jobs) == 270
    assert "exists already" in cli("example", tmp_path).error
