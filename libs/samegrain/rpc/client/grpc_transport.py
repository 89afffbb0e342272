"""The gRPC transport."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.descriptor_pb2 import MethodOptions

from samegrain.errors import DATABASE_UNAVAILABLE, TimedOut, Unavailable
from samegrain.rpc import status
from samegrain.rpc.auth.tokens import numeric, token_metadata
from samegrain.rpc.client.channels import CLOSED, SERVER_NAME, Channel, Method, RotatingCredentials
from samegrain.rpc.client.picker import NO_MEMBER, RoundRobinPicker
from samegrain.rpc.context import Metadata, current
from samegrain.rpc.transport import Replies, Transport, retry

MAX_MESSAGE_BYTES = 32 << 20
DEFAULT_TIMEOUT_S = 60.0
MAX_CHANNELS = 256
DRAINING = "DRAINING"

_OPTIONS = {
    "grpc.lb_policy_name": "round_robin",
    "grpc.ssl_target_name_override": SERVER_NAME,
    "grpc.max_receive_message_length": 2 * MAX_MESSAGE_BYTES,
    # Pings find a frozen or vanished peer, which would otherwise hold a call for ever.
    "grpc.keepalive_time_ms": 5000,
    "grpc.keepalive_timeout_ms": 4000,
    "grpc.http2.ping_timeout_ms": 4000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.min_reconnect_backoff_ms": 4000,  # despite its name, the time allowed for connecting
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    "grpc.enable_retries": 0,
    "grpc.enable_channelz": 0,
}


class Channels:
    """Channels by address, under one identity. The least recently opened are let go."""

    def __init__(self, certificates: RotatingCredentials | None) -> None:
        self._certificates = certificates
        self._open: OrderedDict[str, Channel] = OrderedDict()
        self._closed = False

    def credentials_for(self, address: str) -> Metadata:
        return () if self._certificates else token_metadata(address)

    def to(self, address: str) -> Channel:
        channel = self._open.get(address)
        if channel is None:
            if self._closed:
                raise Unavailable("this client was closed", CLOSED)
            target = address if self._certificates else numeric(address)
            made = Channel(target.split(","), list(_OPTIONS.items()), self._certificates)
            channel = self._open.setdefault(address, made)
            if len(self._open) > MAX_CHANNELS:
                self._open.popitem(last=False)
        return channel

    def close(self) -> None:
        self._closed = True
        while self._open:
            self._open.popitem()[1].close()


def is_repeatable(method: MethodDescriptor) -> bool:
    return bool(method.GetOptions().idempotency_level) and not (method.client_streaming or method.server_streaming)


def _retryable_for(kind: str, path: str) -> Callable[[Unavailable], bool]:
    """Which failures of this RPC are worth another try. Without a member to send to, nothing was sent."""
    method = descriptor_pool.Default().FindMethodByName(path[1:].replace("/", "."))
    if method.GetOptions().idempotency_level == MethodOptions.NO_SIDE_EFFECTS and is_repeatable(method):
        return lambda error: error.reason not in (CLOSED, DATABASE_UNAVAILABLE)  # a lookup fails fast
    if is_repeatable(method):
        return lambda error: error.reason != CLOSED
    return lambda error: error.reason == NO_MEMBER and kind.startswith("unary")


class GrpcTransport(Transport):
    """Sends each call where a picker says. RPCs whose proto declares an `idempotency_level` are retried."""

    def __init__(self, channels: Channels, picker: RoundRobinPicker, address: str | None = None) -> None:
        self._channels, self._picker, self._address = channels, picker, address

    def at(self, address: str) -> Transport:
        return GrpcTransport(self._channels, self._picker, address)

    def close(self) -> None:
        self._picker.close()
        self._channels.close()

    def method(self, kind: str, path: str, **codecs: Any) -> Callable[..., Any]:
        service, uploads, unary = path.split("/")[1], kind.startswith("stream"), kind.endswith("unary")
        retryable = _retryable_for(kind, path)

        @lru_cache(maxsize=16)
        def bound(channel: Channel) -> Method:
            return channel.method(kind, path, _registered_method=True, **codecs)

        def cause(failure: grpc.RpcError, address: str, upload: _Upload | None) -> Exception:
            if upload and upload.error:
                return upload.error
            error = status.translate(failure, address)
            if isinstance(error, Unavailable) and not isinstance(error, TimedOut):
                self._picker.failed(address)
            return error

        def translated(replies: Iterator[Any], address: str, upload: _Upload | None) -> Iterator[Any]:
            try:
                yield from replies
            except grpc.RpcError as failure:
                raise cause(failure, address, upload) from None

        def attempt(request: Any, timeout: float | None, metadata: Metadata) -> Any:
            address, upload = self._address or self._picker.locate(service), _Upload(request) if uploads else None
            metadata = (*metadata, *self._channels.credentials_for(address))
            try:
                answer = bound(self._channels.to(address))(upload or request, timeout=timeout, metadata=metadata)
            except grpc.RpcError as failure:
                raise cause(failure, address, upload) from None
            return answer if unary else Replies(translated(answer, address, upload), answer.cancel)

        def invoke(request: Any, timeout: float | None = None, metadata: Metadata = ()) -> Any:
            if timeout is None and unary and not uploads:
                timeout = DEFAULT_TIMEOUT_S
            if serving := current.get():
                metadata = (*metadata, *serving.propagated_headers().items())
            retry_for_s = 0 if self._address else min(self._picker.retry_for_s, timeout or math.inf)
            return retry(lambda: attempt(request, timeout, metadata), retry_for_s, retryable)

        return invoke


class _Upload:
    """Keeps the error of a request iterator, which gRPC would print and replace with one of its own."""

    def __init__(self, requests: Iterator[Any]) -> None:
        self._requests = iter(requests)
        self.error: Exception | None = None

    def __iter__(self) -> _Upload:
        return self

    def __next__(self) -> Any:
        try:
            return next(self._requests)
        except Exception as error:
            self.error = None if isinstance(error, StopIteration) else error
            raise
