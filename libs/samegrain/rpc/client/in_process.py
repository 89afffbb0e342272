"""The transport of embedded use, which calls handlers directly."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from samegrain.errors import Cancelled, Unavailable
from samegrain.rpc.service import Call, Service
from samegrain.rpc.transport import Replies, Transport

if TYPE_CHECKING:
    from samegrain.rpc.context import Metadata


class InProcessTransport(Transport):
    """Calls handlers in the caller's thread. A service starts when first called, and again in a forked child."""

    embedded = True

    def __init__(
        self, begin: Callable[[InProcessTransport], Callable[[str], Service]], end: Callable[[], None]
    ) -> None:
        """`begin` gives the function that finds, and starts, the service of a given full name."""
        self._begin, self._end, self._closed = begin, end, False
        self._forget()
        _LOCAL.add(self)

    def _forget(self) -> None:
        self._lock = threading.RLock()
        self._find: Callable[[str], Service] | None = None
        self._handlers: dict[str, Callable[..., Any]] = {}

    def in_process(self, service: str) -> Service:
        with self._lock:
            if self._closed:
                raise Unavailable("this embedded Samegrain was closed", "CLOSED")
            self._find = self._find or self._begin(self)
            return self._find(service)

    def _handler(self, path: str) -> Callable[..., Any]:
        _, service, method = path.split("/")
        with self._lock:
            self._handlers[path] = getattr(self.in_process(service), method)
            return self._handlers[path]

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


_LOCAL: weakref.WeakSet[InProcessTransport] = weakref.WeakSet()


def _forget_parent() -> None:
    for transport in _LOCAL:
        transport._forget()


os.register_at_fork(after_in_child=_forget_parent)
