import shlex

from rich.console import Group, RenderableType

from restart_dask.parallel.certificates import Certificates
from restart_dask.views.terminal import layout

WHO_NEEDS = {
    "ca": "every machine",
    "scheduler": "the scheduler",
    "worker": "each worker",
    "client": "whoever may submit work",
}


def render(result: Certificates) -> RenderableType:
    folder = shlex.quote(str(result.files["ca"].parent))
    rows = [(path.name, WHO_NEEDS[role]) for role, path in result.files.items()]
    return Group(
        layout.answer(f"Wrote a cluster's certificates to {folder}, valid until {result.expires}."),
        layout.table("Copy each where it is needed", ("File", "For"), rows),
        layout.line("\nAll but ca.pem are secret: they let their holder run code on the cluster."),
        layout.line(f"Connect with: --scheduler tls://HOST:8786 --tls {folder}"),
    )
