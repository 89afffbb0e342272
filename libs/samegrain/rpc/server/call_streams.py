"""Streams that carry many calls of one unary RPC, as GenerateStream carries those of Generate."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from samegrain.errors import LimitExceeded, SamegrainError, Unavailable
from samegrain.rpc.auth.authorizer import AuthorizedCall
from samegrain.rpc.server.error_details import set_error

MAX_REQUEST_BYTES = 64 << 10
FULL_RESPONSE_BYTES = 1 << 20  # with one more response, a message is still within the 4 MB that clients accept
CHECK_S = 0.25
STATUS_WAIT_S = 1.0


def unary_of(method: MethodDescriptor) -> MethodDescriptor | None:
    """The RPC whose calls this one carries. XStream carries those of X, in the fields `requests` and `responses`."""
    if not (method.client_streaming and method.server_streaming and method.name.endswith("Stream")):
        return None
    return method.containing_service.methods_by_name[method.name.removesuffix("Stream")]


def answer_each(
    method: MethodDescriptor, messages: Iterator[bytes], answer: Callable[[bytes], bytes]
) -> Iterator[bytes]:
    """The responses to the requests in these messages, up to the first that fails."""
    parse: Callable[[bytes], Any] = GetMessageClass(method.input_type).FromString
    new_reply: Callable[[], Any] = GetMessageClass(method.output_type)
    for message in messages:
        if len(message) > MAX_REQUEST_BYTES:
            raise LimitExceeded(
                f"a message of {method.name} takes at most {MAX_REQUEST_BYTES:,} bytes: send fewer requests in each",
                "TOO_MANY_REQUESTS",
            )
        reply, size = new_reply(), 0
        try:
            # With none, it is refused as an empty request is, so that it cannot keep a stream open without a right.
            for request in [each.SerializeToString() for each in parse(message).requests] or [b""]:
                if size >= FULL_RESPONSE_BYTES:
                    yield reply.SerializeToString()
                    reply, size = new_reply(), 0
                response = answer(request)
                size += reply.responses.add().MergeFromString(response)
        except SamegrainError:
            if reply.responses:
                yield reply.SerializeToString()
            raise
        yield reply.SerializeToString()


class CallStream:
    """One open stream, which any thread can end."""

    def __init__(self, call: AuthorizedCall, send: Callable[[bytes | None], None]) -> None:
        """`send` takes a message, or None for the status."""
        self._call, self._send = call, send
        self._used_s = time.monotonic()
        self._ended = threading.Lock()
        self.refusal: SamegrainError | None = None
        """The loss of access for which `check` ended it."""

    def received(self, messages: Iterator[bytes]) -> Iterator[bytes]:
        with suppress(grpc.RpcError):  # the caller has gone, or its deadline has passed
            for message in messages:
                self._used_s = time.monotonic()
                yield message

    def send_all(self, replies: Iterator[bytes]) -> None:
        """And then the status."""
        try:
            for reply in replies:
                self._used_s = time.monotonic()
                self._send(reply)
        except SamegrainError as error:
            self.end(error)
        else:
            self.end(None)

    def end(self, error: SamegrainError | None) -> None:
        if self._ended.acquire(blocking=False):
            self._used_s = time.monotonic()
            if error:
                set_error(self._call.context, error, self._call.request_id)
            self._send(None)

    def check(self, idle_s: float) -> None:
        """End it if it may not go on. Its own thread cannot, while that waits for the caller."""
        call = self._call
        if self._ended.locked():
            if time.monotonic() - self._used_s > STATUS_WAIT_S:
                call.context.cancel()  # the caller reads nothing, so the status is stuck behind a message
        elif not call.active():
            self.refusal = None if isinstance(call.interruption, Unavailable) else call.interruption
            self.end(call.interruption)
        elif time.monotonic() - self._used_s > idle_s:
            self.end(Unavailable(f"this stream was idle for {idle_s:g} s: open another", "STREAM_IDLE"))


class CallStreams:
    """The open streams, which one thread checks in turn."""

    def __init__(self, idle_s: float) -> None:
        self._open: set[CallStream] = set()
        self._closed = threading.Event()
        threading.Thread(target=self._check, args=[idle_s], name="call-streams", daemon=True).start()

    @contextmanager
    def watching(self, stream: CallStream) -> Iterator[None]:
        self._open.add(stream)
        try:
            yield
        finally:
            self._open.discard(stream)

    def close(self) -> None:
        self._closed.set()

    def _check(self, idle_s: float) -> None:
        while not self._closed.wait(CHECK_S):
            for stream in self._open.copy():
                stream.check(idle_s)
