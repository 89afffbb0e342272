"""What a client calls through. Generated stubs are built on a transport as they would be on a channel."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partialmethod
from typing import TYPE_CHECKING, Any, TypeVar

from samegrain.errors import Unavailable

if TYPE_CHECKING:
    from concurrent.futures import Future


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

    def in_process(self, service: str) -> Any | None:
        """The service of this full name, if it runs in the caller's process."""
        return None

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


def retry(
    attempt: Callable[[], Result], retry_for_s: float, retryable: Callable[[Unavailable], bool] = lambda _: True
) -> Result:
    """Repeat `attempt`, which must be safe to repeat, while it raises a `retryable` `Unavailable`."""
    deadline_s, pause_s = time.monotonic() + retry_for_s, 0.01
    while True:
        try:
            return attempt()
        except Unavailable as error:
            if not retryable(error) or time.monotonic() + pause_s > deadline_s:
                raise
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, 0.5)
