"""Sends a client's frequent unary calls over streams, which cost both ends less."""

import atexit
import math
import os
import threading
import time
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from samegrain.errors import SamegrainError, TimedOut
from samegrain.rpc.client.forks import FORK_GATE
from samegrain.rpc.context import current
from samegrain.rpc.transport import Transport

FREQUENT_CALLS, FREQUENT_GAP_S = 8, 0.1
"""So many calls in a row, each so soon after the last, repay the opening of a stream."""
MAX_STREAMS = 4
"""To one member. Each holds a thread there."""
IDLE_S = 1.0
MAX_AGE_S = 30.0  # a stream keeps the certificate that it began with
PAUSE_S = 5.0
CHECK_S = 0.1


class _Stream:
    def __init__(self, method: Callable[..., Any], address: str) -> None:
        self.address, self.opened_s = address, time.monotonic()
        self.closes_s = math.inf
        self._requests = SimpleQueue[Any]()
        self._responses = method(iter(self._requests.get, None))

    def call(self, request: Any, timeout_s: float) -> Any | None:
        self.closes_s = time.monotonic() + timeout_s
        self._requests.put(request)
        try:
            return next(self._responses, None)
        except SamegrainError:
            if time.monotonic() >= self.closes_s:
                raise TimedOut(f"{self.address} did not answer within {timeout_s:g} s") from None
            return None

    def close(self) -> None:
        self._requests.put(None)
        self._responses.cancel()


class StreamPool:
    """For an RPC that is safe to repeat. A stream carries one call at a time, so no response can reach another caller.

    gRPC has no deadline for one message. While any stream is open, a thread closes the overdue and the idle.
    """

    def __init__(self, transport: Transport, service: str, method: Callable[[Transport], Callable[..., Any]]) -> None:
        """`method` gives the streaming RPC on the transport to one member."""
        self._transport, self._service, self._method = transport, service, method
        self._calls, self._called_s, self._paused_until_s = 0, -math.inf, -math.inf
        self._forget()
        _POOLS.add(self)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._open: set[_Stream] = set()
        self._free: dict[str, list[_Stream]] = {}
        self._checking = False

    def call(self, request: Any, timeout_s: float) -> Any | None:
        """The response, or None if the unary call is to be made: that one retries, and gives the error if there is one.

        Raises `TimedOut` if the member is silent.
        """
        now_s = time.monotonic()
        self._calls, self._called_s = self._calls + 1 if now_s - self._called_s < FREQUENT_GAP_S else 1, now_s
        # A call that is made for another carries that one's request id, which a shared stream could not.
        if self._calls < FREQUENT_CALLS or now_s < self._paused_until_s or current.get():
            return None
        with FORK_GATE:
            if (stream := self._take(self._transport.locate(self._service))) is None:
                return None
            response = None
            try:
                response = stream.call(request, timeout_s)
            finally:
                self._give_back(stream, answered=response is not None)
            return response

    def _take(self, address: str) -> _Stream | None:
        with self._lock:
            if free := self._free.get(address):
                free[-1].closes_s = math.inf
                return free.pop()
            if sum(stream.address == address for stream in self._open) >= MAX_STREAMS:
                return None
            self._open.add(stream := _Stream(self._method(self._transport.at(address)), address))
            if not self._checking:
                self._checking = True
                threading.Thread(target=self._check, name="stream-pool", daemon=True).start()
            return stream

    def _give_back(self, stream: _Stream, answered: bool) -> None:
        now_s = time.monotonic()
        with self._lock:
            if answered and stream in self._open and now_s - stream.opened_s < MAX_AGE_S:
                stream.closes_s = now_s + IDLE_S
                self._free.setdefault(stream.address, []).append(stream)
            else:
                self._discard(stream)
        if not answered:  # the member may be at its limit of streams, or of a release that has none
            self._paused_until_s = now_s + PAUSE_S

    def _discard(self, stream: _Stream) -> None:
        self._open.discard(stream)
        if others := [each for each in self._free.pop(stream.address, ()) if each is not stream]:
            self._free[stream.address] = others
        stream.close()

    def _check(self) -> None:
        while True:
            time.sleep(CHECK_S)
            with self._lock:
                for stream in [each for each in self._open if time.monotonic() >= each.closes_s]:
                    self._discard(stream)
                if not self._open:
                    self._checking = False
                    return

    def close(self) -> None:
        """Close every stream. Later calls may open others."""
        with self._lock:
            for stream in list(self._open):
                self._discard(stream)


def _close_all() -> None:
    for pool in list(_POOLS):
        pool.close()


def _forget_parents_streams() -> None:
    for pool in _POOLS:
        pool._forget()


_POOLS: weakref.WeakSet[StreamPool] = weakref.WeakSet()
FORK_GATE.before_fork.append(_close_all)  # gRPC sometimes crashes a child that was forked with a stream open
os.register_at_fork(after_in_child=_forget_parents_streams)
atexit.register(_close_all)
