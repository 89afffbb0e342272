"""An in-memory copy of the keys under a prefix, so that no request has to wait for the store."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing

from samegrain.errors import WrongState
from samegrain.logs import log
from samegrain.store.contract import Changes, Entry, Snapshot, Store, Watch

FIRST_RETRY_S = 0.05
LAST_RETRY_S = 1.0


class WatchCache:
    """Reads the prefix before it returns, then follows it in a thread. Its revision never falls.

    `on_change(snapshot, keys)` gets the new snapshot and the keys that were put or deleted: first from the
    constructor, then one call at a time and in order. Quick changes may come as one. If it raises, it is called
    again later, and the cache does not count as current meanwhile.
    """

    def __init__(
        self, store: Store, prefix: str, on_change: Callable[[Snapshot, set[str]], object] | None = None
    ) -> None:
        self._store, self._prefix, self._on_change = store, prefix, on_change
        self.snapshot = Snapshot({}, 0)  # replaced whole and never altered, so reading it needs no lock
        self._reported: Mapping[str, Entry] | None = None
        self._current_at = float("-inf")
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._watch: Watch | None = None
        self._pid = os.getpid()
        self.refresh()
        self._thread = threading.Thread(target=self._follow, name=f"cache {prefix}", daemon=True)
        self._thread.start()

    @property
    def entries(self) -> Mapping[str, Entry]:
        return self.snapshot.entries

    def age_s(self) -> float:
        """How long ago the copy was last known to be current: a second or two at most, while the store answers."""
        return time.monotonic() - self._current_at

    def refresh(self) -> Snapshot:
        """Catch up now: after a write of one's own, or before reporting that a key is missing.

        It runs `on_change`, so do not call it while holding a lock that `on_change` takes.
        """
        known, asked_at = self.snapshot.revision, time.monotonic()
        snapshot = self._store.range(self._prefix)
        if snapshot.revision < known:
            raise WrongState(
                f"the store went back from revision {known} to {snapshot.revision}: restart after a restore",
                "STORE_ROLLED_BACK",
            )
        with self._lock:
            self._publish(snapshot if snapshot.revision > self.snapshot.revision else self.snapshot, asked_at)
            return self.snapshot

    def close(self) -> None:
        if self._pid != os.getpid():
            return
        self._closed.set()
        if watch := self._watch:
            watch.close()
        if threading.current_thread() is not self._thread:
            with self._lock:  # a call of `on_change` that has begun ends before this returns
                self._on_change = None

    def _follow(self) -> None:
        retry_s = 0.0
        while not self._closed.wait(retry_s):
            try:
                # Reading again covers every reason why a watch breaks: a restart, compaction, a restore.
                after = (self.refresh() if retry_s else self.snapshot).revision
                with closing(self._store.watch(self._prefix, after)) as self._watch:
                    while not self._closed.is_set() and (changes := self._watch.next()):
                        self._apply(changes)
                        retry_s = 0.0
            except Exception as error:
                if not retry_s and not self._closed.is_set():
                    log.retrying("cannot watch the store", error, prefix=self._prefix)
                retry_s = min(2 * retry_s or FIRST_RETRY_S, LAST_RETRY_S)

    def _apply(self, changes: Changes) -> None:
        with self._lock:
            entries, revision = self.snapshot
            if changes.revision > revision:
                if changes.updated or changes.deleted:
                    merged = {**entries, **{entry.key: entry for entry in changes.updated}}
                    entries = {key: merged[key] for key in sorted(merged.keys() - changes.deleted)}
                revision = changes.revision
            self._publish(Snapshot(entries, revision), changes.current_at)

    def _publish(self, snapshot: Snapshot, current_at: float | None) -> None:
        self.snapshot = snapshot
        if self._on_change and snapshot.entries is not self._reported:
            old, new = self._reported or {}, snapshot.entries
            changed = {key for key in {*old, *new} if old.get(key) != new.get(key)}
            if changed or self._reported is None:
                self._on_change(snapshot, changed)
            self._reported = new
        if current_at is not None:
            self._current_at = max(self._current_at, current_at)
