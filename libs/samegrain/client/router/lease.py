"""A client's lease on one map. While it lasts, no change is committed until this client has caught up."""

import os
import re
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from samegrain.client.router.watch import Watch
from samegrain.errors import Conflict, SamegrainError, Unavailable, WrongState
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub

CALL_TIMEOUT_S = 5.0
RELEASE_TIMEOUT_S = 1.0


class Lease:
    """It belongs to one process: a forked child makes its own."""

    def __init__(self, stub: RouterServiceStub, name: str, watch: Watch, lease_s: int) -> None:
        self._stub, self._name, self._watch, self.lease_s = stub, name, watch, lease_s
        host = re.sub(r"[^A-Za-z0-9.-]", "", os.uname().nodename)[:80].lstrip(".-") or "host"
        self._client = f"{host}-{os.getpid()}-{secrets.token_hex(4)}"
        self._writes: Counter[int] = Counter()  # in progress, by version
        self._lock = threading.Lock()  # guards `_writes`, and is never held across a call to a router
        self._renewing = threading.Lock()
        self._reported, self._exiting = 0, False
        self._since_s = self._until_s = float("-inf")  # when it has been held without a gap

    def require(self) -> None:
        """Return only while the lease is held, renewing it first if it has lapsed."""
        if time.monotonic() < self._until_s:
            return
        if self._watch.closed:
            raise WrongState(f"this copy of the map {self._name} was closed", "MAP_CLOSED")
        try:
            self.renew()
            cause = "the answer came too late"
        except Unavailable as error:
            cause = str(error)
        if time.monotonic() >= self._until_s:
            raise Unavailable(
                f"no router has confirmed the map {self._name} in the last {self.lease_s} s, so it is not safe to "
                f"write by: {cause}",
                "MAP_STALE",
            )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keep the present version in use until the block ends, and fail if routers may have stopped waiting."""
        self.require()
        with self._lock:
            version, since_s = self._watch.version, self._since_s
            self._writes[version] += 1
        try:
            yield
            self.require()
            if self._since_s != since_s and self._watch.version != version:
                raise Conflict(
                    f"the map {self._name} changed while this client was paused or cut off: write again", "MAP_CHANGED"
                )
        finally:
            with self._lock:
                self._writes -= Counter([version])

    def renew(self, *, background: bool = False) -> None:
        """Does nothing if the lease is fresh and the router knows the oldest version in use."""
        if not self._renewing.acquire(timeout=CALL_TIMEOUT_S):
            raise Unavailable("an earlier call to a router has not been answered")
        try:
            with self._lock:
                oldest = min([self._watch.version, *self._writes])
            asked_s = time.monotonic()
            due = oldest != self._reported or self._until_s - asked_s < self.lease_s * 2 / 3
            if self._watch.closed or not due or (self._exiting and background):
                return
            request = pb.RenewClientRequest(map=self._name, client=self._client, version=oldest, lease_s=self.lease_s)
            latest = self._stub.RenewClient(request, timeout=CALL_TIMEOUT_S).version
            self._reported = oldest
            if latest > self._watch.version:
                fetch = pb.GetMapRequest(map=self._name, min_version=latest, to_route=True)
                self._watch.offer_fetched(self._stub.GetMap(fetch, timeout=CALL_TIMEOUT_S))
            if time.monotonic() >= self._until_s:
                self._since_s = asked_s
            self._until_s = asked_s + self.lease_s
        finally:
            self._renewing.release()

    def release_at_exit(self) -> None:
        """Only a write takes it again, since an exit handler that runs later may still have rows to write."""
        self._exiting = True
        self.release()

    def release(self) -> None:
        """Once nothing renews it unasked. A write still in progress keeps the lease until it expires."""
        with self._renewing, suppress(SamegrainError, ValueError):  # ValueError is a closed channel
            self._until_s = float("-inf")
            if self._reported and not self._writes:
                self._reported = 0
                request = pb.RenewClientRequest(map=self._name, client=self._client)
                self._stub.RenewClient(request, timeout=RELEASE_TIMEOUT_S)
