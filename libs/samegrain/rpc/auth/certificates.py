"""A small certificate authority, for a first install."""

import ipaddress
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from samegrain.errors import InvalidInput
from samegrain.rpc.auth.identity import SERVICE_PREFIX
from samegrain.rpc.client.channels import SERVER_NAME, Credentials

CLOCK_SLACK = timedelta(minutes=10)
MAX_NAME_BYTES = 64  # X.509's limit on a common name
_PEM = serialization.Encoding.PEM


def _host(name: str) -> x509.GeneralName:
    with suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(name))
    try:
        return x509.DNSName(name.encode("idna").decode())
    except UnicodeError:
        raise InvalidInput(f"{name!r} is neither a host name nor an IP address") from None


def hosts_of(certificate: bytes) -> list[str]:
    extensions = x509.load_pem_x509_certificate(certificate).extensions
    return [str(name.value) for name in extensions.get_extension_for_class(x509.SubjectAlternativeName).value]


def _private_bytes(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _draft(name: str, key: ec.EllipticCurvePrivateKey, days: float, *, ca: bool) -> x509.CertificateBuilder:
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES or "*" in name or not name.isprintable():
        raise InvalidInput(f"a certificate's name is 1 to {MAX_NAME_BYTES} bytes of printable text, without *")
    now = datetime.now(UTC)
    expiry = now + timedelta(days=days)
    usage = x509.KeyUsage(True, False, False, False, False, ca, ca, False, False)  # signs; a CA signs certificates too
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(min(now, expiry) - CLOCK_SLACK)
        .not_valid_after(expiry)
        .add_extension(x509.BasicConstraints(ca=ca, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


@dataclass(frozen=True)
class Authority:
    """A CA's certificate and key, in PEM."""

    certificate: bytes
    key: bytes = field(repr=False)

    @classmethod
    def create(cls, name: str = "Samegrain CA", days: float = 3650) -> "Authority":
        key = ec.generate_private_key(ec.SECP256R1())
        issuer = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        certificate = _draft(name, key, days, ca=True).issuer_name(issuer).sign(key, hashes.SHA256())
        return cls(certificate.public_bytes(_PEM), _private_bytes(key))

    @classmethod
    def read(cls, folder: Path) -> "Authority":
        return cls((folder / "ca.crt").read_bytes(), (folder / "ca.key").read_bytes())

    def write(self, folder: Path) -> None:
        _write(folder, {"ca.key": self.key, "ca.crt": self.certificate})

    def issue(self, name: str, days: float = 365, hosts: Sequence[str] = ()) -> Credentials:
        """A client's certificate. With `hosts`, it can also serve under those names."""
        signer = serialization.load_pem_private_key(self.key, None)
        if not isinstance(signer, ec.EllipticCurvePrivateKey):
            raise InvalidInput("the CA's key is not one that `samegrain certs init` made", "INVALID_CERTIFICATES")
        key = ec.generate_private_key(ec.SECP256R1())
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH]
        if hosts:
            purposes.append(ExtendedKeyUsageOID.SERVER_AUTH)
        draft = (
            _draft(name, key, days, ca=False)
            .issuer_name(x509.load_pem_x509_certificate(self.certificate).subject)
            .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        )
        if hosts:
            draft = draft.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
        certificate = draft.sign(signer, hashes.SHA256())
        return Credentials(self.certificate, certificate.public_bytes(_PEM), _private_bytes(key))

    def issue_user(self, name: str, days: float = 365) -> Credentials:
        if name.startswith(SERVICE_PREFIX):
            raise InvalidInput(f"names that start with {SERVICE_PREFIX!r} are the services' own", "RESERVED_NAME")
        return self.issue(name, days)

    def issue_service(self, role: str, days: float = 365, hosts: Sequence[str] = ()) -> Credentials:
        """Nobody dials a worker, so its certificate does not carry the name that clients trust."""
        trusted_as = [] if role == "worker" else [SERVER_NAME, *hosts]
        return self.issue(SERVICE_PREFIX + role, days, [*dict.fromkeys([*trusted_as, "localhost", "127.0.0.1"])])


def write_credentials(credentials: Credentials, folder: Path) -> None:
    _write(folder, {"ca.crt": credentials.ca, "tls.key": credentials.key, "tls.crt": credentials.certificate})


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """Each file appears whole, and readable by its owner alone."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(folder / name)
