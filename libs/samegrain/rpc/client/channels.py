"""The one place where gRPC channels are made, and made again when certificates or addresses change."""

import ipaddress
import os
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partialmethod
from pathlib import Path
from typing import Any, cast

import grpc

from samegrain.errors import InvalidInput, Unavailable
from samegrain.rpc.client.forks import FORK_GATE

Options = Sequence[tuple[str, Any]]

SERVER_NAME = "samegrain"
"""Every service's certificate carries this name, so that it verifies at any address: a pod's, a port-forward."""
RECHECK_S = 1.0
CLOSED = "CLOSED"


@dataclass(frozen=True)
class Credentials:
    ca: bytes
    certificate: bytes
    key: bytes = field(repr=False)

    @classmethod
    def read(cls, folder: Path) -> "Credentials":
        """From a folder laid out as a Kubernetes TLS Secret is. A half-replaced pair is refused."""
        paths = [folder / name for name in ("ca.crt", "tls.crt", "tls.key")]
        try:
            found = cls(*(path.read_bytes() for path in paths))
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(paths[0])
            context.load_cert_chain(paths[1], paths[2], password="")
        except OSError as error:
            raise InvalidInput(
                f"{folder} must hold ca.crt, tls.crt and its tls.key, as `samegrain certs` writes them: {error}",
                "INVALID_CERTIFICATES",
            ) from None
        return found


class RotatingCredentials:
    """A folder's credentials, as of a second ago. While its files are unusable, the last good ones stand."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._credentials = Credentials.read(folder)
        self._due_s = time.monotonic() + RECHECK_S

    def current(self) -> Credentials:
        if time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + RECHECK_S
            with suppress(InvalidInput):
                self._credentials = Credentials.read(self._folder)
        return self._credentials


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InvalidInput(f"{address!r} is not an address of the form HOST:PORT", "INVALID_ADDRESS")
    return host.strip("[]"), int(port)


def is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _target(addresses: Sequence[str]) -> str:
    """gRPC resolves one name by itself, but takes a list only as numbers of one family."""
    if len(addresses) == 1:
        return addresses[0]
    found: set[str] = set()
    for address in addresses:
        with suppress(socket.gaierror):
            found |= {
                f"{row[4][0]!s}:{row[4][1]!s}" for row in socket.getaddrinfo(*split_address(address), socket.AF_INET)
            }
    return "ipv4:" + ",".join(sorted(found)) if found else addresses[0]


class Channel:
    """Stands in for a `grpc.Channel`. Calls in progress finish on the channel that they began on."""

    def __init__(self, addresses: Sequence[str], options: Options, certificates: RotatingCredentials | None) -> None:
        for address in addresses:
            split_address(address)
        self.name = ",".join(addresses)
        self._addresses, self._options, self._certificates = addresses, options, certificates
        self._built_from: object = None
        self._channel: grpc.Channel | None = None
        self._due_s, self._pid, self._closed = 0.0, os.getpid(), False

    def current(self) -> grpc.Channel:
        if self._channel is None or time.monotonic() >= self._due_s or self._pid != os.getpid():
            if self._closed:
                raise Unavailable(f"the connection to {self.name} was closed", CLOSED)
            self._due_s, pid = time.monotonic() + RECHECK_S, os.getpid()
            target, tls = _target(self._addresses), self._certificates.current() if self._certificates else None
            if self._channel is None or self._built_from != (target, tls, pid):
                self._channel, self._built_from = self._build(target, tls), (target, tls, pid)
            self._pid = pid  # last, or another thread of a forked child could take the parent's channel
        return self._channel

    def for_asyncio(self) -> "grpc.aio.Channel":
        """A new channel with the present address and certificates, which the caller closes."""
        tls = self._certificates.current() if self._certificates else None
        return cast("grpc.aio.Channel", self._build(_target(self._addresses), tls, grpc.aio))

    def _build(self, target: str, tls: Credentials | None, api: Any = grpc) -> Any:
        options = {"grpc.use_local_subchannel_pool": 1, **dict(self._options)}
        if all(map(is_loopback, self._addresses)):
            options["grpc.enable_http_proxy"] = 0  # or `https_proxy` would send even these calls to another machine
        if tls is None:
            return api.insecure_channel(target, list(options.items()))
        options.setdefault("grpc.ssl_target_name_override", split_address(self._addresses[0])[0])
        credentials = grpc.ssl_channel_credentials(tls.ca, tls.key, tls.certificate)
        return api.secure_channel(target, credentials, list(options.items()))

    def method(self, kind: str, *args: Any, **kwargs: Any) -> "Method":
        return Method(self, lambda channel: getattr(channel, kind)(*args, **kwargs))

    unary_unary = partialmethod(method, "unary_unary")
    unary_stream = partialmethod(method, "unary_stream")
    stream_unary = partialmethod(method, "stream_unary")
    stream_stream = partialmethod(method, "stream_stream")

    def close(self) -> None:
        channel, self._channel, self._closed = self._channel, None, True
        if channel is not None and self._pid == os.getpid():
            channel.close()


class Method:
    """One RPC, bound to whichever channel is current."""

    def __init__(self, channel: Channel, bind: Callable[[grpc.Channel], Any]) -> None:
        self._channel, self._bind = channel, bind
        self._bound: tuple[grpc.Channel | None, Any] = (None, None)

    def _callable(self) -> Any:
        channel, bound = self._channel.current(), self._bound
        if bound[0] is not channel:
            bound = self._bound = (channel, self._bind(channel))
        return bound[1]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with FORK_GATE:
            return self._callable()(*args, **kwargs)

    def future(self, *args: Any, **kwargs: Any) -> Any:
        return self._callable().future(*args, **kwargs)


def dial(addresses: Sequence[str], options: Options, certs: Path | None = None) -> grpc.Channel:
    """A channel for plain stubs, with mutual TLS from the folder `certs` if one is given."""
    return cast(grpc.Channel, Channel(addresses, options, RotatingCredentials(certs) if certs else None))
