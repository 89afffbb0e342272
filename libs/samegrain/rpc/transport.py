"""What a client calls through. Generated stubs are built on a transport as they would be on a channel."""

from __future__ import annotations

import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partialmethod
from typing import TYPE_CHECKING, Any, TypeVar

from samegrain.errors import Cancelled, Unavailable
from samegrain.rpc.service import Call, Service

if TYPE_CHECKING:
    from concurrent.futures import Future

    from samegrain.rpc.context import Metadata

Stub = TypeVar("Stub")
Result = TypeVar("Result")

abandoned: ContextVar[Future[None] | None] = ContextVar("abandoned", default=None)
"""Set by whoever runs a call in a thread. Cancelling this future cancels the streams that the thread has opened."""


class Transport(ABC):
    """Its stubs raise `samegrain.errors` classes, and their reply streams can be cancelled from any thread."""

    embedded = False

    def stub(self, kind: Callable[[Any], Stub]) -> Stub:
        return kind(self)

    def at(self, address: str) -> Transport:
        """To one member, with the same credentials and no retries. It closes with this transport."""
        return self

    @abstractmethod
    def method(self, kind: str, path: str, **codecs: Any) -> Callable[..., Any]:
        """A callable that takes the request, and optionally `timeout` and `metadata`."""

    @abstractmethod
    def close(self) -> None: ...

    def _method(self, kind: str, path: str, _registered_method: bool = False, **codecs: Any) -> Callable[..., Any]:
        return self.method(kind, path, **codecs)

    unary_unary = partialmethod(_method, "unary_unary")
    unary_stream = partialmethod(_method, "unary_stream")
    stream_unary = partialmethod(_method, "stream_unary")
    stream_stream = partialmethod(_method, "stream_stream")


class Replies:
    """A stream of replies, with gRPC's `cancel`."""

    def __init__(self, replies: Iterator[Any], cancel: Callable[[], object]) -> None:
        self._replies, self.cancel = replies, cancel
        if signal := abandoned.get():
            signal.add_done_callback(lambda _: cancel())

    def __iter__(self) -> Replies:
        return self

    def __next__(self) -> Any:
        return next(self._replies)


def patiently(
    attempt: Callable[[], Result], patience_s: float, passing: Callable[[Unavailable], bool] = lambda _: True
) -> Result:
    """Repeat `attempt`, which must be safe to repeat, while it fails with a passing `Unavailable`."""
    deadline_s, pause_s = time.monotonic() + patience_s, 0.01
    while True:
        try:
            return attempt()
        except Unavailable as error:
            if not passing(error) or time.monotonic() + pause_s > deadline_s:
                raise
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, 0.5)


class LocalTransport(Transport):
    """Calls handlers in the caller's thread. A service starts when first called, and again in a forked child."""

    embedded = True

    def __init__(self, begin: Callable[[LocalTransport], Callable[[str], Service]], end: Callable[[], None]) -> None:
        """`begin` gives the function that finds, and starts, the service of a given full name."""
        self._begin, self._end, self._closed = begin, end, False
        self._forget()
        _LOCAL.add(self)

    def _forget(self) -> None:
        self._lock = threading.RLock()
        self._find: Callable[[str], Service] | None = None
        self._handlers: dict[str, Callable[..., Any]] = {}

    def _handler(self, path: str) -> Callable[..., Any]:
        with self._lock:
            if self._closed:
                raise Unavailable("this embedded Samegrain was closed", "CLOSED")
            self._find = self._find or self._begin(self)
            _, service, method = path.split("/")
            handler: Callable[..., Any] = getattr(self._find(service), method)
            self._handlers[path] = handler
            return handler

    def method(self, kind: str, path: str, **codecs: Any) -> Callable[..., Any]:
        def invoke(request: Any, timeout: float | None = None, metadata: Metadata = ()) -> Any:
            call = Call()
            answer = (self._handlers.get(path) or self._handler(path))(request, call)
            if kind.endswith("unary"):
                return answer
            return Replies(_until_cancelled(answer, call), lambda: setattr(call, "cancelled", True))

        return invoke

    def close(self) -> None:
        if self._find and not self._closed:
            self._end()
        self._closed = True
        self._handlers.clear()


def _until_cancelled(replies: Iterator[Any], call: Call) -> Iterator[Any]:
    for reply in replies:
        if call.cancelled:
            break
        yield reply
    if call.cancelled:
        raise Cancelled("the stream was cancelled")


_LOCAL: weakref.WeakSet[LocalTransport] = weakref.WeakSet()


def _forget_parent() -> None:
    for transport in _LOCAL:
        transport._forget()


os.register_at_fork(after_in_child=_forget_parent)
