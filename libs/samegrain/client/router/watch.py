"""A client's copy of one map, and the threads that keep it current and report to a router."""

import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from samegrain.errors import SamegrainError
from samegrain.hashing.maps.shard_map import MapVersion
from samegrain.hashing.messages import parsed
from samegrain.logs import log
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub

FIRST_RETRY_S, LAST_RETRY_S = 0.02, 1.0
REPORT_EVERY_S = 1.0
PAUSE_WAIT_S = 1.0
SILENCE_S = 10.0
"""A router sends a heartbeat every second. After this long without one, the client reconnects."""


class Watch:
    """Calls `adopt` with each newer version, or with None for a deletion: one at a time, and never an older one."""

    def __init__(
        self, stub: RouterServiceStub, name: str, adopt: Callable[[MapVersion | None], None], report: Callable[[], None]
    ) -> None:
        self._stub, self._name, self._adopt, self._report = stub, name, adopt, report
        self.version, self.current_at_s = 0, float("-inf")
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._stream: Any = None
        self._pid, self._heard_at_s = 0, time.monotonic()
        self._listening = self.paused = False

    def offer(self, version: int, held: MapVersion | None, age_s: float = 0.0) -> None:
        with self._lock:
            if version > self.version:
                self._adopt(held)
                self.version = version
            self._confirm(version, age_s)

    def offer_fetched(self, reply: pb.GetMapResponse) -> None:
        self.offer(reply.map.version, parsed(MapVersion, reply.map), reply.age_s)

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def _confirm(self, version: int, age_s: float) -> None:
        if version == self.version:
            self.current_at_s = max(self.current_at_s, time.monotonic() - age_s)

    def start(self) -> None:
        """Does nothing if it runs already. A forked child has lost the threads, and must call this again."""
        if self._pid != os.getpid() and not self.closed:
            self._pid, self._stream, self._listening, self.paused = os.getpid(), None, False, False
            self._lock, self._closed = threading.Lock(), threading.Event()
            threading.Thread(target=self._follow, name=f"watch {self._name}", daemon=True).start()
            threading.Thread(target=self._report_regularly, name=f"report {self._name}", daemon=True).start()

    def pause(self) -> None:
        """Disconnect until `paused` is cleared. gRPC sometimes crashes a child that was forked with a stream open."""
        self.paused, deadline_s = True, time.monotonic() + PAUSE_WAIT_S
        while self._listening and self._pid == os.getpid() and time.monotonic() < deadline_s:
            self._disconnect()
            time.sleep(0.005)

    def close(self) -> None:
        self._closed.set()
        self._disconnect()

    def _disconnect(self) -> None:
        if self._stream and self._pid == os.getpid():
            self._stream.cancel()

    def _follow(self) -> None:
        retry_s = 0.0
        while not self._closed.wait(retry_s * random.uniform(0.5, 1)):
            self._listening, self._heard_at_s = True, time.monotonic()
            try:
                for _ in () if self.paused else self._listen():
                    retry_s, self._heard_at_s = 0.0, time.monotonic()
            except (SamegrainError, ValueError) as error:  # gRPC raises ValueError on a channel that was just closed
                if retry_s < LAST_RETRY_S <= 2 * retry_s and not self.closed:
                    log.warning("routing by a cached map", map=self._name, version=self.version, cause=str(error))
            self._disconnect()
            self._listening, retry_s = False, min(2 * retry_s or FIRST_RETRY_S, LAST_RETRY_S)

    def _listen(self) -> Iterator[None]:
        """Yields after each message that it has taken in."""
        self._stream = self._stub.Watch(pb.WatchRequest(map=self._name, after_version=self.version))
        for reply in self._stream:
            if self.closed:
                return
            if reply.HasField("map") or reply.deleted:
                self.offer(reply.version, None if reply.deleted else parsed(MapVersion, reply.map), reply.age_s)
            else:
                self._confirm(reply.version, reply.age_s)
            yield

    def _report_regularly(self) -> None:
        while not self._closed.wait(REPORT_EVERY_S):
            self._report()
            if time.monotonic() - self._heard_at_s > SILENCE_S:
                self._disconnect()
