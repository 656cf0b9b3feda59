from pathlib import Path

from restart_dask.cli.options import OutputFlags


def command(folder: Path, /, *, days: int = 1095, json: bool = False) -> int:
    """Make the TLS certificates of a cluster.

    Parameters
    ----------
    folder
        Where to write them. Certificates that are there are never overwritten.
    days
        How long they are valid.
    json
        Print one JSON object and nothing else.
    """
    from restart_dask.api.certificates import certificates
    from restart_dask.cli.output import show

    show(certificates(folder, days=days), OutputFlags(json=json))
    return 0
