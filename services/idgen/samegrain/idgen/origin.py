"""What keeps this store's IDs apart from those of stores that it knows nothing about."""

import hashlib
import os
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from samegrain.store import Entry, Put, decode, encode

KEY = "ids/origin"


@dataclass(frozen=True)
class Origin:
    start: int
    """Random. It picks the namespace that each instance uses first, of those that it owns."""
    fingerprint: str
    """Of the SQLite file, which tells a copy from the original. Empty on etcd."""
    datacenter_given: bool
    """Whether someone chose the datacenter number for this very store."""

    @classmethod
    def of(cls, entry: Entry) -> "Origin":
        return cls(**decode(entry))

    def put(self) -> Put:
        return Put(KEY, encode(asdict(self)))


def new_start(namespaces: int, unlike: Origin | None) -> int:
    if unlike is None:
        return secrets.randbelow(namespaces)
    return (unlike.start + 1 + secrets.randbelow(namespaces - 1)) % namespaces


def fingerprint(file: Path) -> str:
    """A copy has another inode. A clone of a disk or an image keeps that, but runs under another host name or ID."""
    machine = b""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_bytes()
    return hashlib.sha256(repr((file.stat().st_ino, os.uname().nodename, machine)).encode()).hexdigest()[:32]
