from pathlib import Path

from restart_dask.api.inputs import Location
from restart_dask.parallel.certificates import Certificates, make_certificates


def certificates(folder: Location, *, days: int = 1095) -> Certificates:
    """Write the TLS certificates of a new cluster into `folder`. None is ever overwritten."""
    return make_certificates(Path(folder), days)
