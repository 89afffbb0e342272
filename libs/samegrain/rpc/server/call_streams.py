"""Streams that carry many calls of one unary RPC, as GenerateStream carries those of Generate."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import grpc
from google.protobuf.descriptor import MethodDescriptor

from samegrain.errors import SamegrainError, Unavailable
from samegrain.rpc.auth.authorizer import AuthorizedCall
from samegrain.rpc.server.error_details import set_error

CHECK_S = 0.25


def unary_of(method: MethodDescriptor) -> MethodDescriptor | None:
    """The RPC whose calls this one carries: a two-way stream named XStream carries those of X."""
    if not (method.client_streaming and method.server_streaming and method.name.endswith("Stream")):
        return None
    return method.containing_service.methods_by_name[method.name.removesuffix("Stream")]


class CallStream:
    def __init__(self, call: AuthorizedCall, send: Callable[[bytes | None], None]) -> None:
        """`send` takes a response, or None to end the stream."""
        self._call, self._send = call, send
        self._waiting_since_s: float | None = time.monotonic()  # for the caller; None while a request is answered
        self._ended = threading.Lock()
        self.refusal: SamegrainError | None = None
        """The loss of access that ended it between requests."""

    def serve(self, requests: Iterator[bytes], answer: Callable[[bytes, AuthorizedCall], bytes]) -> None:
        """Until the caller finishes, a request fails, or `check` ends it."""
        error = None
        try:
            for request in requests:
                self._waiting_since_s = None
                response = answer(request, self._call)
                self._waiting_since_s = time.monotonic()
                self._send(response)
        except SamegrainError as failure:
            error = failure
        except grpc.RpcError:
            pass  # the caller has gone, or its deadline has passed
        self.end(error)

    def end(self, error: SamegrainError | None) -> None:
        if self._ended.acquire(blocking=False):
            if error:
                set_error(self._call.context, error, self._call.request_id)
            self._send(None)

    def check(self, idle_s: float) -> None:
        """End it if it may not go on. Its own thread cannot, while that waits for the caller."""
        call, since_s = self._call, self._waiting_since_s
        if since_s is None:
            return
        if self._ended.locked():
            call.context.cancel()  # the caller reads nothing, so the status is stuck behind a response
        elif not call.active():
            self.refusal = None if isinstance(call.interruption, Unavailable) else call.interruption
            self.end(call.interruption)
        elif time.monotonic() - since_s > idle_s:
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
