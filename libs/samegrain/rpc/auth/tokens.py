"""Keeps a service on loopback, without TLS, to the Unix user who started it.

The service writes a new token to a file that only that user can read, named after its address, and callers send it.
A token dies with its process, so it is of no use to someone who takes the port afterwards.
"""

import os
import secrets
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from samegrain.errors import Unauthenticated
from samegrain.rpc.client.channels import is_loopback
from samegrain.rpc.context import Metadata

HEADER = "authorization"


def numeric(address: str) -> str:
    """`localhost` is two addresses. Another user could listen on the second, and be sent the token of the first."""
    return f"127.0.0.1:{address.removeprefix('localhost:')}" if address.startswith("localhost:") else address


def token_file(address: str) -> Path:
    """Not in SAMEGRAIN_HOME, which a caller need not share."""
    return (
        Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "samegrain/tokens" / numeric(address)
    )


class ServerToken:
    def __init__(self, address: str) -> None:
        self._file, self._token = token_file(address), secrets.token_urlsafe(32)
        self._expected = f"Bearer {self._token}".encode()
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=self._file.parent, delete=False) as draft:  # for its owner alone
            draft.write(self._token)
        Path(draft.name).replace(self._file)

    def check(self, header: str) -> None:
        if not secrets.compare_digest(header.encode(), self._expected):
            raise Unauthenticated(
                f"this service answers only the user who started it: send `{HEADER}: Bearer TOKEN`, with the token in "
                f"that user's ~/.local/state/samegrain/tokens/{self._file.name}, or start it with --certs",
                "NO_TOKEN",
            )

    def remove(self) -> None:
        with suppress(OSError):
            if self._file.read_text() == self._token:
                self._file.unlink()


class ClientToken:
    """Reads the file again when a restart has replaced it."""

    def __init__(self, address: str) -> None:
        self._file = token_file(address)
        self._read: tuple[object, Metadata] = (None, ())

    def metadata(self) -> Metadata:
        try:
            found = self._file.stat()
            if (version := (found.st_ino, found.st_mtime_ns)) != self._read[0]:
                self._read = version, ((HEADER, f"Bearer {self._file.read_text().strip()}"),)
        except OSError:
            return ()
        return self._read[1]


@lru_cache(maxsize=256)
def _client_token(address: str) -> ClientToken | None:
    return ClientToken(address) if "," not in address and is_loopback(address) else None


def token_metadata(address: str) -> Metadata:
    """What a call to this address must carry, if it is one of this user's own services. Otherwise nothing."""
    token = _client_token(address)
    return token.metadata() if token else ()
