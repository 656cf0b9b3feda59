from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from restart_dask.cli.options import DEFAULTS, SharedFlags


def command(
    source: list[str],
    /,
    *,
    output: Annotated[Path, Parameter(name=("--output", "-o"))],
    shared: SharedFlags = DEFAULTS,
) -> int:
    """Write any readable source as a native batch file.

    Parameters
    ----------
    source
        Files, folders or the URL of a database. Later ones overlay earlier ones.
    output
        The batch file to write, in YAML or JSON. Its history goes beside it.
    """
    from restart_dask.api.importing import import_batch
    from restart_dask.cli.output import show

    result = import_batch(source, output, **shared.options())
    show(result, shared.output)
    return 0
