"""The options of every command that simulates nights."""

from restart_dask.model.errors import InputError
from restart_dask.model.options import Parsed, option_group

NIGHTS = 10_000
MOST_NIGHTS = 10_000_000


def count_of_nights(given: int) -> int:
    if not 1 <= given <= MOST_NIGHTS:
        raise InputError(f"must be from 1 to {MOST_NIGHTS:,}, but is {given:,}")
    return given


@option_group
class SimulationOptions:
    """Simulation.

    Parameters
    ----------
    nights
        How many nights to simulate.
    seed
        The same seed gives the same answer.
    """

    nights: Parsed[int, int] = Parsed(count_of_nights, NIGHTS)
    seed: int = 0
