"""ID schemas: kept in the store, and read from a watch cache."""

import threading
import time

from samegrain.errors import AlreadyExists, InvalidInput, LimitExceeded, NotFound, Unavailable
from samegrain.ids import PLATFORM_SCHEMA
from samegrain.names import checked_name
from samegrain.store import Delete, Put, Snapshot, Store, Unchanged, WatchCache, absent, decode, encode

PREFIX = "ids/schemas/"
MAX_SCHEMAS = 10_000


class Schemas:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._above: dict[str, int] = {}
        self._catching_up = threading.Lock()
        self._caught_up_at_s = self._failed_at_s = 0.0
        self._cache = WatchCache(store, PREFIX, self._changed)

    def above(self, name: str) -> int:
        """What every ID of the schema must exceed."""
        if name == PLATFORM_SCHEMA:
            return 0
        if (above := self._above.get(name)) is None:
            # It may have been made through another instance a moment ago.
            _check(name)
            self._catch_up()
            if (above := self._above.get(name)) is None:
                raise _unknown(name)
        return above

    def all(self) -> list[tuple[str, int]]:
        self._catch_up()
        return sorted(self._above.copy().items())

    def create(self, name: str, above: int) -> None:
        _check(name)
        if len(self._above) >= MAX_SCHEMAS:
            raise LimitExceeded(
                f"there can be {MAX_SCHEMAS:,} schemas; sequences within one are unlimited", "TOO_MANY_SCHEMAS"
            )
        if not self._store.transact([absent(PREFIX + name)], [Put(PREFIX + name, encode({"above": above}))]):
            raise AlreadyExists(f"the schema {name!r} already exists", "SCHEMA_EXISTS")
        self._catch_up()

    def delete(self, name: str) -> None:
        _check(name)
        entry = self._store.get(PREFIX + name)
        if not entry or not self._store.transact([Unchanged(entry.key, entry.revision)], [Delete(entry.key)]):
            raise _unknown(name)
        self._catch_up()

    def close(self) -> None:
        self._cache.close()

    def _catch_up(self) -> None:
        """Callers that arrive during one read of the store share its failure, or else the next read."""
        asked_at_s = time.monotonic()
        with self._catching_up:
            if self._failed_at_s > asked_at_s:
                raise Unavailable("the store cannot be reached to look up schemas", "STORE_UNREACHABLE")
            if self._caught_up_at_s <= asked_at_s:
                began_s = time.monotonic()
                try:
                    self._cache.refresh()
                except Unavailable:
                    self._failed_at_s = time.monotonic()
                    raise
                self._caught_up_at_s = began_s

    def _changed(self, snapshot: Snapshot, keys: set[str]) -> None:
        for key in keys:
            if entry := snapshot.entries.get(key):
                self._above[key.removeprefix(PREFIX)] = decode(entry)["above"]
            else:
                self._above.pop(key.removeprefix(PREFIX), None)


def _check(name: str) -> None:
    if name == PLATFORM_SCHEMA:
        raise InvalidInput(f"the schema {name!r} is reserved for job and entity IDs", "RESERVED_SCHEMA")
    checked_name("schema", name)


def _unknown(name: str) -> NotFound:
    return NotFound(f"there is no schema {name!r}: make it with `samegrain schema create {name}`", "UNKNOWN_SCHEMA")
