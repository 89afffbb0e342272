"""A lease that is kept alive, and replaced if it is lost."""

import os
import threading
import time
from contextlib import suppress

from samegrain.errors import SamegrainError
from samegrain.logs import log
from samegrain.store.contract import LeaseExpired, Store

RETRY_S = 0.25


class Session:
    """Takes a lease before it returns, and renews it in a thread, three times in every `ttl_s`.

    When the store says that the lease is gone, the session takes a new one and puts its announced keys again.
    Other keys that were put with the old lease stay deleted.
    """

    def __init__(self, store: Store, ttl_s: int = 6) -> None:
        self._store, self._ttl_s = store, ttl_s
        self._announced: dict[str, bytes] = {}
        self._lock = threading.Lock()  # orders the writes of announced keys
        self._closed = threading.Event()
        self._pid = os.getpid()
        self._term = (0, 0.0)  # the lease, and until when it is sure to last
        self._begin()
        threading.Thread(target=self._keep_alive, name="lease", daemon=True).start()

    @property
    def lease(self) -> int:
        """The latest lease, which may have expired."""
        return self._term[0]

    def held(self) -> int | None:
        """The lease, only while it cannot have expired. A forked child holds none."""
        lease, until = self._term
        alive = time.monotonic() < until and self._pid == os.getpid() and not self._closed.is_set()
        return lease if alive else None

    def announce(self, key: str, value: bytes) -> None:
        """Keep a key in the store for as long as this process lives and can reach it."""
        with self._lock:
            self._announced[key] = value
            with suppress(LeaseExpired):  # the next lease will carry it
                self._store.put(key, value, self.lease)

    def close(self) -> None:
        """Delete the lease's keys now, or leave them to expire if the store cannot be reached."""
        if self._pid != os.getpid() or self._closed.is_set():
            return
        self._closed.set()
        with self._lock, suppress(SamegrainError):
            self._store.revoke(self.lease)

    def _begin(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            # The store starts counting at some moment after this one, so the lease lasts at least as long as we assume.
            asked_at = time.monotonic()
            lease = self._store.grant(self._ttl_s)
            for key, value in self._announced.items():
                self._store.put(key, value, lease)
            self._term = (lease, asked_at + self._ttl_s)

    def _renew(self) -> None:
        asked_at = time.monotonic()
        lease, until = self._term
        if self._store.renew(lease):
            self._term = (lease, asked_at + self._ttl_s)
            return
        self._term = (lease, 0.0)
        if until and not self._closed.is_set():
            log.warning("the lease expired before it could be renewed; taking a new one")
        self._begin()

    def _keep_alive(self) -> None:
        failing = False
        while not self._closed.wait(RETRY_S if failing else self._ttl_s / 3):
            try:
                self._renew()
                failing = False
            except Exception as error:
                if not failing and not self._closed.is_set():
                    log.retrying("cannot renew the lease", error)
                failing = True
