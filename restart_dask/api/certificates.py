"""The `certificates` command."""

import os
from dataclasses import field
from pathlib import Path

from restart_dask.model.options import option_group, takes
from restart_dask.parallel.certificates import Certificates, make_certificates


@option_group
class CertificateOptions:
    """The certificates.

    Parameters
    ----------
    folder
        Where to write them. Certificates that are there are never overwritten.
    days
        How long they are valid.
    """

    folder: str | os.PathLike[str] = field(kw_only=False)
    days: int = 1095


@takes(CertificateOptions)
def certificates(options: CertificateOptions) -> Certificates:
    """Make the TLS certificates of a cluster.

    Returns
    -------
    Certificates
        The files that were written, and who needs each.
    """
    return make_certificates(Path(options.folder), options.days)
