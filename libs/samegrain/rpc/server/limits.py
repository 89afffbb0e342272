"""Concurrency limits: how much work a process takes on at once."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from google.protobuf.descriptor import MethodDescriptor
from prometheus_client import Gauge

from samegrain.errors import LimitExceeded

TURN_S = 0.25

_ACTIVE = Gauge("samegrain_rpc_active", "Calls and streams in progress", ["kind"])


def may_queue(method: MethodDescriptor) -> bool:
    """Whether a call may wait long, for a load or an election. Such calls have a limit of their own, at every hop."""
    return bool(method.containing_service.name == "DatasetService")


class ConcurrencyLimit:
    """A bound on work in progress, which refuses instead of queueing."""

    def __init__(self, kind: str, size: int) -> None:
        self._kind, self._size = kind, size
        self._active: set[object] = set()
        self._lock = threading.Lock()
        self.leave = self._active.discard
        _ACTIVE.labels(kind).set_function(lambda: len(self._active))

    def enter(self, call: object) -> None:
        with self._lock:
            if len(self._active) >= self._size:
                raise LimitExceeded(
                    f"this instance is at its limit of {self._size} {self._kind} at once: call again later",
                    "OVERLOADED",
                )
            self._active.add(call)


class BatchLock:
    """Batches run one at a time, so that the thread which accepts calls gets the GIL and can refuse an excess.

    Otherwise the excess piles up inside gRPC, unseen. A batch that holds the lock for over TURN_S, perhaps waiting
    for a database, stops blocking the others.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ends_s = math.inf

    @contextmanager
    def take(self) -> Iterator[None]:
        while not self._lock.acquire(timeout=TURN_S if time.monotonic() < self._ends_s else 0):
            if time.monotonic() >= self._ends_s:
                yield
                return
        self._ends_s = time.monotonic() + TURN_S
        try:
            yield
        finally:
            self._ends_s = math.inf
            self._lock.release()
