"""A cluster's new certificates, and where each belongs."""

import shlex

from restart_dask.parallel.certificates import Certificates
from restart_dask.views.document import Document, Table

WHO_NEEDS = {
    "ca": "every machine",
    "scheduler": "the scheduler",
    "worker": "each worker",
    "client": "whoever may submit work",
}


def document(result: Certificates) -> Document:
    folder = shlex.quote(str(result.files["ca"].parent))
    rows = [(path.name, WHO_NEEDS[role]) for role, path in result.files.items()]
    return Document(
        answer=f"Wrote a cluster's certificates to {folder}, valid until {result.expires}.",
        parts=[
            Table("Copy each where it is needed", ("File", "For"), rows),
            "All but ca.pem are secret: they let their holder run code on the cluster.",
            f"Connect with: --scheduler tls://HOST:8786 --tls {folder}",
        ],
        notes=result.notes,
    )
