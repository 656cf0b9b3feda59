"""The `example` command."""

from dataclasses import field
from pathlib import Path

from restart_dask.api.inputs import Location
from restart_dask.examples.bank import bank_batch, bank_prices
from restart_dask.examples.latencies import latencies
from restart_dask.examples.past_nights import past_nights
from restart_dask.formats import history_table, native
from restart_dask.formats.files import reporting, write_text
from restart_dask.model.errors import InputError
from restart_dask.model.options import option_group, takes

_FILES = ("bank.yaml", "prices.yaml", "history.csv", "latencies.csv")
_RANGES = {"regions": range(1, 1001), "nights": range(1, 3651), "seed": range(2**63)}


@option_group
class ExampleOptions:
    """The example.

    Parameters
    ----------
    folder
        Where the files go. None is replaced.
    regions
        The batch has 270 jobs for each.
    nights
        The length of the history.
    seed
        Another seed gives another bank.
    """

    folder: Location = field(kw_only=False)
    regions: int = 1
    nights: int = 365
    seed: int = 0

    def __post_init__(self) -> None:
        for name, allowed in _RANGES.items():
            if getattr(self, name) not in allowed:
                raise InputError(f"--{name}: must be from {allowed[0]} to {allowed[-1]:,}")


@takes(ExampleOptions)
def example(options: ExampleOptions) -> list[Path]:
    """Write a synthetic bank batch, with prices and history, to try things on.

    Returns
    -------
    list of Path
        The batch, its prices, its history, and a sample of latencies.
    """
    folder, seed = Path(options.folder), options.seed
    paths = [folder / name for name in _FILES]
    for path in paths:
        if path.exists():
            raise InputError("the file exists already; name another folder", file=path)
    with reporting(folder):
        folder.mkdir(parents=True, exist_ok=True)
    batch_file, prices_file, history_file, latencies_file = paths
    batch = bank_batch(regions=options.regions, seed=seed)
    native.write(batch.to_overlay(), batch_file)
    native.write(bank_prices(batch, seed=seed), prices_file)
    history_table.write(history_file, past_nights(batch, nights=options.nights, seed=seed))
    write_text(latencies_file, "".join(f"{row}\n" for row in ["runtime", *latencies(seed=seed)]))
    return paths
