"""Who is calling: the common name of the client's certificate."""

import time
from functools import lru_cache

import grpc
from cryptography import x509

from samegrain.errors import Unauthenticated

SERVICE_PREFIX = "service:"
ROLES = ("idgen", "router", "coordinator", "worker")
WORKER = f"{SERVICE_PREFIX}worker"
TRUSTED = frozenset(f"{SERVICE_PREFIX}{role}" for role in ROLES) - {WORKER}
"""These forward calls in others' names, so a rule could not restrain them. Workers only work."""
ANONYMOUS = "anonymous"
"""Every caller of a service that runs without TLS."""


@lru_cache(maxsize=4096)
def describe(pem: bytes) -> tuple[str, float]:
    """A certificate's principal, empty unless it has exactly one common name, and when it expires."""
    certificate = x509.load_pem_x509_certificate(pem)
    names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    return str(names[0].value) if len(names) == 1 else "", certificate.not_valid_after_utc.timestamp()


def share_left(pem: bytes) -> float:
    """Of a certificate's life: 1 when new, and 0 when it expires."""
    certificate = x509.load_pem_x509_certificate(pem)
    begins_s, ends_s = certificate.not_valid_before_utc.timestamp(), certificate.not_valid_after_utc.timestamp()
    return (ends_s - time.time()) / max(ends_s - begins_s, 1)


def authenticate(context: grpc.ServicerContext) -> tuple[str, float]:
    """The principal of a connection that TLS has verified. TLS looks at the expiry only when connecting."""
    principal, expires_s = describe(next(iter(context.auth_context()["x509_pem_cert"])))
    if not principal:
        raise Unauthenticated("the client certificate needs exactly one common name", "NO_PRINCIPAL")
    check_expiry(expires_s)
    return principal, expires_s


def check_expiry(expires_s: float) -> None:
    if time.time() > expires_s:
        raise Unauthenticated("the client certificate has expired: issue a new one", "CERTIFICATE_EXPIRED")
