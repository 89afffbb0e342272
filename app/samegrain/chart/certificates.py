"""Fills a release's Secrets with certificates, and renews them. A run with nothing due changes nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from samegrain.chart.secrets import Secrets
from samegrain.rpc.auth.certificates import CLOCK_SLACK, Authority

RENEW_WITH_LEFT = 1 / 3  # of a certificate's life


@dataclass(frozen=True)
class Wanted:
    secret: str
    authority: str  # the Secret of its CA
    name: str
    hosts: Sequence[str] = ()


def provide(secrets: Secrets, wanted: Sequence[Wanted], days: float) -> Iterator[str]:
    """Yields the name of each Secret that it changes."""
    for name in sorted({each.authority for each in wanted}):
        secret = secrets.read(name)
        held = Authority(secret.files["ca.crt"], secret.files["ca.key"]) if secret.files else None
        authority = _prolonged(held) if held else Authority.create(name)
        if authority != held:
            secrets.update(secret, {"ca.crt": authority.certificate, "ca.key": authority.key})
            yield name
        for each in wanted:
            if each.authority == name and _refresh(secrets, each, authority, days):
                yield each.secret


def _refresh(secrets: Secrets, wanted: Wanted, authority: Authority, days: float) -> bool:
    secret = secrets.read(wanted.secret)
    if _serves(secret.files, wanted, authority):
        return False
    issued = authority.issue(wanted.name, days, wanted.hosts)
    secrets.update(secret, {"ca.crt": issued.ca, "tls.crt": issued.certificate, "tls.key": issued.key})
    return True


def _serves(files: Mapping[str, bytes], wanted: Wanted, authority: Authority) -> bool:
    if files.get("ca.crt") != authority.certificate or not files.get("tls.key"):
        return False
    try:
        certificate = x509.load_pem_x509_certificate(files.get("tls.crt", b""))
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(authority.certificate))
    except (ValueError, InvalidSignature):
        return False
    lists = [each.value for each in certificate.extensions if isinstance(each.value, x509.SubjectAlternativeName)]
    return (
        [name.value for name in certificate.subject] == [wanted.name]
        and {str(host.value) for hosts in lists for host in hosts} == set(wanted.hosts)
        and not _due(certificate)
    )


def _due(certificate: x509.Certificate) -> bool:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return end - datetime.now(UTC) < (end - start) * RENEW_WITH_LEFT


def _prolonged(authority: Authority) -> Authority:
    """A CA that is due keeps its name and key, so that holders of its old and new certificate trust each other."""
    old = x509.load_pem_x509_certificate(authority.certificate)
    if not _due(old):
        return authority
    key = serialization.load_pem_private_key(authority.key, None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    now = datetime.now(UTC)
    start, end = now - CLOCK_SLACK, now + (old.not_valid_after_utc - old.not_valid_before_utc)
    draft = x509.CertificateBuilder(
        old.issuer, old.subject, key.public_key(), x509.random_serial_number(), start, end, [*old.extensions]
    )
    return Authority(draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM), authority.key)
