from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators


def command(
    folder: Path,
    /,
    *,
    regions: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))] = 1,
    nights: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=3650))] = 365,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
) -> None:
    """Write a synthetic bank batch, with prices and history, to try things on.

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
    from restart_dask.api.example import example

    for path in example(folder, regions=regions, nights=nights, seed=seed):
        print(path)
