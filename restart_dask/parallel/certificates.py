"""The certificates of a cluster, which let its machines recognise each other.

Whoever can connect to a Dask scheduler can run any code on the cluster. So each cluster has an
authority of its own, which signs one certificate for each role and whose key is then forgotten.
"""

import datetime as dt
import secrets
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from restart_dask.formats.files import reporting
from restart_dask.model.errors import InputError
from restart_dask.model.result import Result

if TYPE_CHECKING:
    import pandas as pd

ROLES = ("scheduler", "worker", "client")
MOST_DAYS = 36_500
CLOCK_SKEW = dt.timedelta(days=1)
"""By which certificates are backdated, so that a machine whose clock is slow accepts them."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Certificates(Result):
    files: Mapping[str, Path]
    """By role, and ``ca`` for the authority's certificate, which every machine needs."""
    expires: dt.date

    def _answer(self) -> dict[str, Any]:
        files = {role: str(path) for role, path in self.files.items()}
        return {"files": files, "expires": self.expires.isoformat()}

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({"role": list(self.files), "file": list(self.files.values())})


def make_certificates(folder: Path, days: int) -> Certificates:
    """Write all four files, readable by their owner alone, or none of them."""
    if not 1 <= days <= MOST_DAYS:
        raise InputError(f"--days: must be from 1 to {MOST_DAYS:,}, not {days}")
    expires = dt.datetime.now(dt.UTC) + dt.timedelta(days)
    contents = _issued(expires)
    files = {role: folder / f"{role}.pem" for role in contents}
    with reporting(folder), ExitStack() as undo:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for role, path in files.items():
            if path.exists():
                raise InputError("a cluster may still rely on this; name a new folder", file=path)
            path.touch(0o600, exist_ok=False)
            undo.callback(path.unlink)
            path.write_bytes(contents[role])
        undo.pop_all()
    return Certificates(files=files, expires=expires.date())


def _issued(expires: dt.datetime) -> dict[str, bytes]:
    """The authority's certificate, and each role's key followed by its certificate."""
    cluster = f"restart-dask {secrets.token_hex(4)}"
    keys = {role: ec.generate_private_key(ec.SECP256R1()) for role in ("ca", *ROLES)}

    def name(role: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"{cluster} {role}")])

    def certificate(role: str) -> bytes:
        builder = x509.CertificateBuilder(
            issuer_name=name("ca"),
            subject_name=name(role),
            public_key=keys[role].public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=dt.datetime.now(dt.UTC).replace(tzinfo=None) - CLOCK_SKEW,
            not_valid_after=expires.replace(tzinfo=None),
        )
        may_sign = x509.BasicConstraints(ca=role == "ca", path_length=0 if role == "ca" else None)
        signed = builder.add_extension(may_sign, critical=True).sign(keys["ca"], SHA256())
        return signed.public_bytes(Encoding.PEM)

    def key(role: str) -> bytes:
        return keys[role].private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())

    return {"ca": certificate("ca")} | {role: key(role) + certificate(role) for role in ROLES}
