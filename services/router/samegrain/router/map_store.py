"""Shard maps: kept in the store, and read from a watch cache.

A map's version rises by one with each write. A deletion raises the floor, one number for all maps, past the
map's version, and new maps start above the floor. So versions never repeat, and no tombstone is kept.
"""

import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from samegrain.errors import AlreadyExists, Conflict, LimitExceeded, NotFound, Unavailable
from samegrain.hashing.maps.shard_map import MapVersion, ShardMap
from samegrain.hashing.messages import message, parsed
from samegrain.hashing.routing import Routing
from samegrain.names import checked_name
from samegrain.proto.v1 import shard_map_pb2 as pb
from samegrain.router import history, metrics
from samegrain.router.compression import pack, unpack
from samegrain.store import Delete, Entry, Put, Snapshot, Store, Unchanged, WatchCache, absent, decode, encode

CACHED = "router/catalogue/"
MAPS, FLOOR = CACHED + "maps/", CACHED + "floor"
LOAD = "router/load/"

MAX_MAPS = 1000
MAX_MAP_BYTES = 500_000  # so that a map and its staged change fit in one value, even if they do not compress
MAX_TOTAL_BYTES = 24_000_000
MAX_ATTEMPTS = 100
STORE_DOWN_AFTER_S = 3.0


class StoredMap:
    """A map's entry, decoded when first used, so that one unreadable map does not affect the others."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.unchanged = Unchanged(entry.key, entry.revision)

    @cached_property
    def message(self) -> pb.MapVersion:
        return pb.MapVersion.FromString(unpack(decode(self.entry)["map"]))

    @cached_property
    def routing(self) -> Routing:
        return Routing(parsed(MapVersion, self.message))


class MapStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._changed = threading.Condition()
        self.contents: tuple[dict[str, StoredMap], int] = {}, 0
        """The maps and the floor, as of one moment."""
        self._cache = WatchCache(store, CACHED, self._follow)
        self.age_s = self._cache.age_s
        metrics.MAPS_AGE.set_function(self.age_s)

    def close(self) -> None:
        self._cache.close()

    def _follow(self, snapshot: Snapshot, keys: set[str]) -> None:
        known = self.contents[0]
        maps = {
            (name := key.removeprefix(MAPS)): StoredMap(entry) if key in keys else known[name]
            for key, entry in snapshot.entries.items()
            if key.startswith(MAPS)
        }
        metrics.MAPS.set(len(maps))
        with self._changed:
            self.contents = maps, _floor(snapshot.entries.get(FLOOR))
            self._changed.notify_all()

    def wait(self, seen: object, timeout_s: float) -> None:
        """Until `contents` is no longer the one seen."""
        with self._changed:
            self._changed.wait_for(lambda: self.contents is not seen, timeout_s)

    def get(self, name: str, min_version: int = 0) -> StoredMap:
        """From memory, unless that lacks the map or the version: another router may just have written it."""
        found = self.contents[0].get(name)
        return found if found and found.message.version >= min_version else self.read(name)

    def read(self, name: str) -> StoredMap:
        """From the store."""
        check_name(name)
        entry, known = self._store.get(MAPS + name), self.contents[0].get(name)
        if entry != (known.entry if known else None):
            self._cache.refresh()
            known = self.contents[0].get(name)
        if not known:
            raise NotFound(f"there is no map {name!r}: make it with `samegrain route create {name}`", "MAP_NOT_FOUND")
        return known

    def latest(self, name: str, min_version: int = 0) -> StoredMap:
        """From the store while it answers, and otherwise from memory."""
        if self.age_s() < STORE_DOWN_AFTER_S:
            with suppress(Unavailable):
                return self.read(name)
        return self.get(name, min_version)

    def names(self) -> list[str]:
        if self.age_s() < STORE_DOWN_AFTER_S:
            self._cache.refresh()
        return sorted(self.contents[0])

    def create(self, name: str, shard_map: ShardMap) -> MapVersion:
        check_name(name)
        for _ in range(MAX_ATTEMPTS):
            if self._store.get(MAPS + name):
                raise AlreadyExists(f"the map {name!r} already exists", "MAP_EXISTS")
            if len(self.contents[0]) >= MAX_MAPS:
                raise LimitExceeded(f"there can be {MAX_MAPS:,} maps", "TOO_MANY_MAPS")
            floor = self._store.get(FLOOR)
            made = MapVersion(name, _floor(floor) + 1, secrets.token_hex(16), shard_map, format=shard_map.format)
            if self._commit([absent(MAPS + name), _as_read(floor)], [self._put(made)], "create"):
                return made
        raise _busy(name)

    def update(
        self, name: str, expected_version: int, edit: Callable[[Routing], MapVersion], kind: str, principal: str
    ) -> MapVersion:
        """If another write comes first, `edit` is called again on its result."""
        for _ in range(MAX_ATTEMPTS):
            found = self._expected(name, expected_version)
            made = replace(edit(found.routing), version=found.routing.version + 1)
            writes: list[Put | Delete] = [self._put(made)]
            if made.current != found.routing.held.current:
                writes += history.History(self._store, found.routing.held).record(principal)
            if self._commit([found.unchanged], writes, kind):
                return made
        raise _busy(name)

    def delete(self, name: str, expected_version: int) -> tuple[str, int]:
        """The map's uid, and the version from which it is gone."""
        for _ in range(MAX_ATTEMPTS):
            found, floor = self._expected(name, expected_version), self._store.get(FLOOR)
            version = max(_floor(floor), found.message.version + 1)
            raised, conditions = Put(FLOOR, encode({"version": version})), [found.unchanged, _as_read(floor)]
            past = Delete(history.prefix(name, found.message.uid), prefix=True)
            if self._commit(conditions, [Delete(MAPS + name), Delete(LOAD + name), past, raised], "delete"):
                return found.message.uid, version
        raise _busy(name)

    def _expected(self, name: str, version: int) -> StoredMap:
        found = self.read(name)
        if version and version != found.message.version:
            raise Conflict(
                f"the map {name} is at version {found.message.version}, not {version}: look at it again",
                "VERSION_CHANGED",
            )
        return found

    def _commit(self, conditions: list[Unchanged], writes: list[Put | Delete], kind: str) -> bool:
        if not self._store.transact(conditions, writes):
            return False
        metrics.CHANGES.labels(kind).inc()
        with suppress(Unavailable):  # the write has happened, and the cache will follow
            self._cache.refresh()
        return True

    def _put(self, made: MapVersion) -> Put:
        stored = message(pb.MapVersion, **vars(made))
        if (size := max(stored.current.ByteSize(), stored.staged.ByteSize())) > MAX_MAP_BYTES:
            raise LimitExceeded(
                f"a map takes at most {MAX_MAP_BYTES:,} bytes, not {size:,}: for very many pins, use a directory",
                "MAP_TOO_LARGE",
            )
        value = encode({"map": pack(stored.SerializeToString())})
        others = sum(len(each.entry.value) for name, each in self.contents[0].items() if name != made.name)
        if others + len(value) > MAX_TOTAL_BYTES:
            raise LimitExceeded(f"all maps together take at most {MAX_TOTAL_BYTES:,} bytes", "TOO_MANY_MAPS")
        return Put(MAPS + made.name, value)


def check_name(name: str) -> None:
    checked_name("map", name, "INVALID_MAP_NAME")


def _floor(entry: Entry | None) -> int:
    return int(decode(entry)["version"]) if entry else 0


def _as_read(floor: Entry | None) -> Unchanged:
    return Unchanged(FLOOR, floor.revision if floor else 0)


def _busy(name: str) -> Conflict:
    return Conflict(f"the map {name} is being changed too often for this change to get in: try again", "MAP_BUSY")
