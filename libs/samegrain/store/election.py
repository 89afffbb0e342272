"""Leader election: the leader is whoever created one key, under a lease."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from samegrain.errors import SamegrainError
from samegrain.logs import log
from samegrain.store.contract import Delete, Put, Store, Unchanged, absent
from samegrain.store.documents import decode, encode
from samegrain.store.session import Session
from samegrain.store.watch_cache import WatchCache

CHECK_S = 0.25


class Election:
    """Campaigns under `name` until closed. If there is no leader, it wins before the constructor returns.

    A leader can be deposed at any instant without knowing it, so each of its writes must have the fence among its
    conditions. `on_change(fence)` is called from the election's thread when leading starts, and with None when it
    ends.
    """

    def __init__(
        self,
        store: Store,
        session: Session,
        key: str,
        name: str,
        on_change: Callable[[Unchanged | None], object] | None = None,
    ) -> None:
        self._store, self._session, self._key, self._name = store, session, key, name
        self._on_change = on_change
        self._wake = threading.Event()
        self._closed = False
        self._pid = os.getpid()
        self._cache = WatchCache(store, key, lambda *_: self._wake.set())
        self._try_to_lead()
        self._thread = threading.Thread(target=self._campaign, name=f"election {key}", daemon=True)
        self._thread.start()

    def leader(self) -> str | None:
        """The name of the last known leader."""
        entry = self._cache.entries.get(self._key)
        return decode(entry)["name"] if entry else None

    def fence(self) -> Unchanged | None:
        """While leading: a condition that holds in this term only. Later terms have greater revisions."""
        entry = self._cache.entries.get(self._key)
        leading = entry and entry.lease == self._session.held() and not self._closed
        return Unchanged(self._key, entry.revision) if entry and leading else None

    def close(self) -> None:
        """Step down, so that another candidate takes over at once. `on_change` is not called for this."""
        if self._pid != os.getpid() or self._closed:
            return
        self._closed = True
        self._wake.set()
        if threading.current_thread() is not self._thread:
            self._thread.join()
        self._cache.close()
        entry = self._cache.entries.get(self._key)
        if entry and entry.lease == self._session.lease:
            with suppress(SamegrainError):  # then the key goes with the lease
                self._store.transact([Unchanged(self._key, entry.revision)], [Delete(self._key)])

    def _try_to_lead(self) -> None:
        if self._key not in self._cache.entries and (lease := self._session.held()):
            with suppress(SamegrainError):  # the cache and the session report an unreachable store
                self._store.transact([absent(self._key)], [Put(self._key, encode({"name": self._name}), lease)])
                self._cache.refresh()

    def _campaign(self) -> None:
        reported: Unchanged | None = None
        while not self._closed:
            if (fence := self.fence()) != reported and not self._closed:
                # One term always ends before the next begins.
                reported = None if reported else fence
                self._report(reported)
                continue
            self._try_to_lead()
            self._wake.wait(CHECK_S)
            self._wake.clear()

    def _report(self, fence: Unchanged | None) -> None:
        if fence:
            log.info("leading", election=self._key)
        else:
            cause = "the leader key was lost" if self._session.held() else "the lease was not renewed in time"
            log.warning("no longer leading", election=self._key, cause=cause)
        try:
            if self._on_change:
                self._on_change(fence)
        except Exception:
            log.exception("failed to act on a change of leader", election=self._key)
