"""The store in one SQLite file, which any number of processes on one machine may share."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from samegrain.errors import LimitExceeded, SamegrainError, Unavailable, WrongState
from samegrain.store.contract import (
    Changes,
    Compacted,
    Delete,
    Entry,
    LeaseExpired,
    Put,
    Snapshot,
    Store,
    Unchanged,
    Watch,
)
from samegrain.store.file_systems import require_local
from samegrain.versions import check_format

FORMAT = 1
BUSY_TIMEOUT_S = 30
POLL_S = 0.1  # how soon a watch sees another process's write, or an expiry
HISTORY_REVISIONS = 1000

_TABLES = (
    "CREATE TABLE head (revision INTEGER NOT NULL, compacted INTEGER NOT NULL)",
    "INSERT INTO head VALUES (1, 0)",
    "CREATE TABLE entries (key TEXT PRIMARY KEY, revision INTEGER, created INTEGER, lease INTEGER, value BLOB)",
    "CREATE TABLE deletions (key TEXT PRIMARY KEY, revision INTEGER)",
    "CREATE TABLE leases (id INTEGER PRIMARY KEY AUTOINCREMENT, ttl_s INTEGER, renewed_s REAL)",
    f"PRAGMA user_version = {FORMAT}",
)
_ENTRIES = "SELECT key, value, revision, created, lease FROM entries"
_UNDER = "key >= :key AND key < :key || x'ff'"  # no UTF-8 text holds that byte
# Leases run on the machine's monotonic clock, which setting the date cannot move. A renewal in the future was
# made before a reboot.
_EXPIRED = "SELECT id FROM leases WHERE :now NOT BETWEEN renewed_s AND renewed_s + ttl_s"


class SqliteStore(Store):
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._watches: weakref.WeakSet[_SqliteWatch] = weakref.WeakSet()
        self._closed = False
        with _registry_lock:
            _stores.add(self)
        with self._connected():
            pass

    def get(self, key: str) -> Entry | None:
        with self._reading() as db:
            row = db.execute(f"{_ENTRIES} WHERE key = ?", (key,)).fetchone()
            return Entry(*row) if row else None

    def range(self, prefix: str) -> Snapshot:
        with self._reading() as db:
            rows = db.execute(f"{_ENTRIES} WHERE {_UNDER} ORDER BY key", {"key": prefix})
            return Snapshot({row[0]: Entry(*row) for row in rows}, _revision(db))

    def _transact(self, conditions: Sequence[Unchanged], writes: Sequence[Put | Delete]) -> int | None:
        with self._writing() as db:
            for key, revision in conditions:
                if (db.execute("SELECT revision FROM entries WHERE key = ?", (key,)).fetchone() or (0,)) != (revision,):
                    return None
            return _apply(db, writes)

    def grant(self, ttl_s: int) -> int:
        with self._writing() as db:
            lease = db.execute("INSERT INTO leases VALUES (NULL, ?, ?)", (ttl_s, time.monotonic())).lastrowid
            assert lease
            return lease

    def renew(self, lease: int) -> bool:
        with self._writing() as db:
            return db.execute("UPDATE leases SET renewed_s = ? WHERE id = ?", (time.monotonic(), lease)).rowcount > 0

    def revoke(self, lease: int) -> None:
        with self._writing() as db:
            _revoke(db, lease)

    def watch(self, prefix: str, after: int) -> Watch:
        watch = _SqliteWatch(self, prefix, after)
        with self._lock:
            self._watches.add(watch)
        return watch

    def changes(self, prefix: str, after: int) -> Changes:
        asked_at = time.monotonic()
        with self._reading() as db:
            revision, compacted = db.execute("SELECT revision, compacted FROM head").fetchone()
            if revision == after:
                return Changes([], [], revision, asked_at)
            if after < compacted:
                raise Compacted
            since, bound = f"WHERE {_UNDER} AND revision > :after ORDER BY key", {"key": prefix, "after": after}
            updated = [Entry(*row) for row in db.execute(f"{_ENTRIES} {since}", bound)]
            deleted = [key for (key,) in db.execute(f"SELECT key FROM deletions {since}", bound)]
            return Changes(updated, deleted, revision, asked_at)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with self._connected() as db:
            # No process is in charge of expiry: whichever looks first does it.
            if _expired(db):
                self._expire(db)
            with db:
                db.execute("BEGIN")
                yield db

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._connected() as db:
            with db:
                db.execute("BEGIN IMMEDIATE")
                before = _revision(db)
                for lease in _expired(db):
                    _revoke(db, lease)
                yield db
                changed = _revision(db) != before
            if changed:
                self._wake_watches()

    def _expire(self, db: sqlite3.Connection) -> None:
        with db:
            db.execute("BEGIN IMMEDIATE")
            for lease in _expired(db):
                _revoke(db, lease)
        self._wake_watches()

    def _wake_watches(self) -> None:
        for watch in self._watches:
            watch.wake.set()

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._closed:
                raise Unavailable("the store is closed", "STORE_CLOSED")
            try:
                self._connection = self._connection or _open(self.path)
                yield self._connection
            except (sqlite3.DatabaseError, OSError) as error:
                raise explain(error, self.path) from error

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


class _SqliteWatch(Watch):
    def __init__(self, store: SqliteStore, prefix: str, after: int) -> None:
        self._store, self._prefix, self._after = store, prefix, after
        self._closed = False
        self.wake = threading.Event()
        self.wake.set()

    def next(self) -> Changes | None:
        if not self._closed:
            self.wake.wait(POLL_S)
            self.wake.clear()
        if self._closed:
            return None
        changes = self._store.changes(self._prefix, self._after)
        self._after = changes.revision
        return changes

    def close(self) -> None:
        self._closed = True
        self.wake.set()


def explain(error: BaseException, path: Path | str) -> SamegrainError:
    """The error to show for a failure of the SQLite file at `path`."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_FULL:
        return LimitExceeded(f"the disk that holds {path} is full", "DISK_FULL")
    if code == sqlite3.SQLITE_BUSY:
        return Unavailable(f"another process is keeping {path} locked: try again", "STORAGE_BUSY")
    return WrongState(f"cannot use {path}: {error}", "STORAGE_UNUSABLE")


def connect(path: Path) -> sqlite3.Connection:
    """A connection whose readers run beside a writer, and whose commits are on the disk before they return."""
    require_local(path)
    # Only a missing file is touched: closing one that is in use would drop this process's locks on it.
    with _creation_lock:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)  # SQLite gives its logs the same mode
    db = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)
    deadline_s = time.monotonic() + BUSY_TIMEOUT_S
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")
            return db
        except sqlite3.OperationalError as error:
            # When two processes convert a new file at once, SQLite fails one without waiting.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline_s:
                raise
            time.sleep(0.01)


def _open(path: Path) -> sqlite3.Connection:
    db = connect(path)
    if not _format(db):
        with db:
            db.execute("BEGIN IMMEDIATE")
            if not _format(db):
                for statement in _TABLES:
                    db.execute(statement)
    check_format(str(path), _format(db), FORMAT)
    return db


def _format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _revision(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT revision FROM head").fetchone()[0])


def _expired(db: sqlite3.Connection) -> list[int]:
    return [lease for (lease,) in db.execute(_EXPIRED, {"now": time.monotonic()})]


def _revoke(db: sqlite3.Connection, lease: int) -> None:
    if db.execute("DELETE FROM leases WHERE id = ?", (lease,)).rowcount:
        _apply(db, [Delete(key) for (key,) in db.execute("SELECT key FROM entries WHERE lease = ?", (lease,))])


def _apply(db: sqlite3.Connection, writes: Sequence[Put | Delete]) -> int:
    revision, changes_before = _revision(db) + 1, db.total_changes
    for write in writes:
        bound = {**write._asdict(), "revision": revision}
        if isinstance(write, Delete):
            keys = _UNDER if write.prefix else "key = :key"
            db.execute(f"REPLACE INTO deletions SELECT key, :revision FROM entries WHERE {keys}", bound)
            db.execute(f"DELETE FROM entries WHERE {keys}", bound)
            continue
        if write.lease and not db.execute("SELECT 1 FROM leases WHERE id = :lease", bound).fetchone():
            raise LeaseExpired
        db.execute("DELETE FROM deletions WHERE key = :key", bound)
        db.execute(
            "INSERT INTO entries VALUES (:key, :revision, :revision, :lease, :value) "
            "ON CONFLICT (key) DO UPDATE SET revision = :revision, lease = :lease, value = :value",
            bound,
        )
    if db.total_changes == changes_before:
        return revision - 1
    db.execute("UPDATE head SET revision = ?", (revision,))
    if revision % HISTORY_REVISIONS == 0:
        db.execute("UPDATE head SET compacted = ?", (revision - HISTORY_REVISIONS,))
        db.execute("DELETE FROM deletions WHERE revision <= (SELECT compacted FROM head)")
    return revision


# A connection must not cross fork(): the child would believe that it holds the parent's file locks. So every
# store disconnects just before, and each side connects again when it next needs to.
_stores: weakref.WeakSet[SqliteStore] = weakref.WeakSet()
_registry_lock = threading.Lock()
_creation_lock = threading.Lock()
_paused: list[SqliteStore] = []


def _pause_stores() -> None:
    _registry_lock.acquire()
    _paused.extend(_stores)
    for store in _paused:
        store._lock.acquire()
        store._disconnect()
    _creation_lock.acquire()


def _resume_stores() -> None:
    _creation_lock.release()
    while _paused:
        _paused.pop()._lock.release()
    _registry_lock.release()


def _resume_stores_in_child() -> None:
    for store in _paused:
        store._watches.clear()
    _resume_stores()


os.register_at_fork(before=_pause_stores, after_in_parent=_resume_stores, after_in_child=_resume_stores_in_child)
