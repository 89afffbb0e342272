"""The datasets that this process holds in memory, each a cache that follows the database.

Every call first asks the database for the dataset's etag, so that no answer is older than a write that has returned,
whichever process made it. While the etag is the one held, readers take no lock.
"""

import fcntl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from samegrain.datasets.storage.fence import Fence
from samegrain.datasets.storage.sql import Receipt, Storage
from samegrain.datasets.version import Version
from samegrain.errors import Conflict, LimitExceeded, NotFound, Unavailable
from samegrain.names import checked_name

if TYPE_CHECKING:
    from samegrain.datasets.matcher import Matcher

WAIT_S, LOCK_POLL_S = 0.5, 0.01
MOST_WRITERS, MOST_READERS = 256, 16
"""That may wait for one dataset: for a write in progress, and for longer than WAIT_S while it is being opened."""


@dataclass
class _Cached:
    version: Version | None = None
    matcher: "Matcher | None" = None
    """Built when it is first needed, and so perhaps of an earlier version."""
    used_s: float = 0
    following: threading.RLock = field(default_factory=threading.RLock)
    writing: threading.Lock = field(default_factory=threading.Lock)
    writers: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(MOST_WRITERS))
    readers: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(MOST_READERS))


class DatasetCache:
    def __init__(self, storage: Storage, locks: Path, most_open: int) -> None:
        self.storage, self._locks, self._most_open = storage, locks, most_open
        self._cached: dict[str, _Cached] = {}

    def version(self, name: str) -> Version:
        etag, held = self._look_up(name)
        if (version := held.version) and version.manifest.etag == etag:
            return version
        with _following(name, held):
            held.version = self.storage.read(name, held.version)
            return held.version

    def matcher(self, name: str) -> "Matcher":
        etag, held = self._look_up(name)
        if (matcher := held.matcher) and matcher.version.manifest.etag == etag:
            return matcher
        from samegrain.datasets.transaction import open_matcher

        with _following(name, held):
            held.version = version = self.storage.read(name, held.version)
            if not held.matcher or held.matcher.version.manifest.etag != version.manifest.etag:
                opened = open_matcher(version, held.matcher)
                if opened.version is not version:  # so that no process learns it again
                    with suppress(Conflict):
                        self.commit(version, opened, None)
                held.matcher = opened
            return held.matcher

    @contextmanager
    def locked(self, name: str, check: Callable[[str], object]) -> Iterator[None]:
        """One writer at a time, among threads and among the processes that share a home. `check` may end the wait.

        Between machines, only the leader edits, and its `Fence` refuses one that has lost the leadership.
        """
        _, held = self._look_up(name)
        if not held.writers.acquire(blocking=False):
            raise LimitExceeded(f"{MOST_WRITERS} writes are waiting for {name!r}: call again later.", "OVERLOADED")
        try:
            while not held.writing.acquire(timeout=WAIT_S):
                check("wait for another write")
        finally:
            held.writers.release()
        try:
            self._locks.mkdir(exist_ok=True)
            with (self._locks / f"{checked_name('dataset', name)}.lock").open("w") as file:
                while not _try_lock(file.fileno()):
                    check("wait for another write")
                    time.sleep(LOCK_POLL_S)
                try:
                    yield
                finally:
                    fcntl.flock(file, fcntl.LOCK_UN)  # closing would leave it with a child forked meanwhile
        finally:
            held.writing.release()

    def commit(self, old: Version, new: "Matcher", fence: Fence | None, receipt: Receipt | None = None) -> None:
        held = self._cached.setdefault(old.manifest.name, _Cached())
        # A reader that sees the new etag early waits here, rather than build what is already built.
        with held.following:
            self.storage.commit(old, new.version, fence, receipt)
            held.matcher, held.version = new, new.version

    def delete(self, name: str, fence: Fence | None) -> None:
        self.storage.delete(name, fence)
        self._cached.pop(name, None)
        self.storage.scrub()

    def _look_up(self, name: str) -> tuple[str, _Cached]:
        try:
            etag = self.storage.etag(name)
        except NotFound:
            self._cached.pop(name, None)
            raise
        held = self._cached.get(name) or self._cached.setdefault(name, _Cached())
        held.used_s = time.monotonic()
        if len(self._cached) > self._most_open:
            self._cached.pop(min(self._cached.copy().items(), key=lambda item: item[1].used_s)[0], None)
        return etag, held


@contextmanager
def _following(name: str, held: _Cached) -> Iterator[None]:
    """Few callers wait long, so that one dataset's index does not take the call slots of all the others."""
    if not held.following.acquire(timeout=WAIT_S):
        if not held.readers.acquire(blocking=False):
            raise Unavailable(f"The dataset {name!r} is being opened: call again.", "DATASET_OPENING")
        try:
            held.following.acquire()
        finally:
            held.readers.release()
    try:
        yield
    finally:
        held.following.release()


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
