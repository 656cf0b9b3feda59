from pathlib import Path

from restart_dask.api.inputs import Location
from restart_dask.examples.bank import bank_batch, bank_prices
from restart_dask.examples.latencies import latencies
from restart_dask.examples.past_nights import past_nights
from restart_dask.formats import history_table, native
from restart_dask.formats.files import reporting, write_text
from restart_dask.model.errors import InputError

_FILES = ("bank.yaml", "prices.yaml", "history.csv", "latencies.csv")


def example(folder: Location, *, regions: int = 1, nights: int = 365, seed: int = 0) -> list[Path]:
    """Write a synthetic bank batch, its prices and history, and a sample of latencies.

    The batch has 270 jobs for each region. No existing file is replaced.
    """
    paths = [Path(folder) / name for name in _FILES]
    for path in paths:
        if path.exists():
            raise InputError("the file exists already; name another folder", file=path)
    with reporting(Path(folder)):
        Path(folder).mkdir(parents=True, exist_ok=True)
    batch_file, prices_file, history_file, latencies_file = paths
    batch = bank_batch(regions=regions, seed=seed)
    native.write(batch.to_overlay(), batch_file)
    native.write(bank_prices(batch, seed=seed), prices_file)
    history_table.write(history_file, past_nights(batch, nights=nights, seed=seed))
    write_text(latencies_file, "".join(f"{row}\n" for row in ["runtime", *latencies(seed=seed)]))
    return paths
