"""The versions that changes to a map have replaced. They are in the store, and in no cache."""

import time

from google.protobuf.timestamp_pb2 import Timestamp

from samegrain.errors import NotFound
from samegrain.hashing.maps.shard_map import MapVersion, ShardMap
from samegrain.hashing.messages import message, parsed
from samegrain.proto.v1 import router_pb2, shard_map_pb2
from samegrain.router.compression import pack, unpack
from samegrain.store import Delete, Entry, Put, Store, decode, encode

PREFIX = "router/history/"
MAX_VERSIONS = 10
MAX_BYTES = 1_000_000  # for one map, as stored


class History:
    def __init__(self, store: Store, held: MapVersion) -> None:
        self._held = held
        self._entries = list(store.range(prefix(held.name, held.uid)).entries.values())[::-1]  # newest first

    def versions(self) -> list[router_pb2.PastVersion]:
        return list(map(_described, self._entries))

    def find(self, version: int) -> ShardMap:
        """With 0, the newest."""
        kept = {decode(entry)["version"]: entry for entry in self._entries}
        if entry := kept.get(version or max(kept, default=0)):
            return parsed(MapVersion, _stored(entry)).current
        known = f"has the versions {', '.join(map(str, kept))}, and not {version}" if kept else "is empty"
        raise NotFound(f"the history of the map {self._held.name} {known}", "VERSION_NOT_FOUND")

    def record(self, principal: str) -> list[Put | Delete]:
        """The writes that keep the current map, for the transaction that replaces it."""
        held = self._held
        # It is listed under the version that brought it in. Staging took a number, but changed no placement.
        version = decode(self._entries[0])["replaced_in"] if self._entries else held.version - bool(held.staged)
        stored = message(shard_map_pb2.MapVersion, name=held.name, current=held.current, format=held.current.format)
        fields = {"version": version, "replaced_in": held.version + 1, "at_s": time.time(), "principal": principal}
        value = encode({**fields, "map": pack(stored.SerializeToString())})
        writes: list[Put | Delete] = [Put(f"{prefix(held.name, held.uid)}{version:019}", value)]
        size = len(value)
        for count, entry in enumerate(self._entries, 2):
            size += len(entry.value)
            if count > MAX_VERSIONS or size > MAX_BYTES:
                writes.append(Delete(entry.key))
        return writes


def prefix(name: str, uid: str) -> str:
    return f"{PREFIX}{name}/{uid}/"


def _stored(entry: Entry) -> shard_map_pb2.MapVersion:
    return shard_map_pb2.MapVersion.FromString(unpack(decode(entry)["map"]))


def _described(entry: Entry) -> router_pb2.PastVersion:
    fields = decode(entry)
    return router_pb2.PastVersion(
        version=fields["version"],
        replaced_in=fields["replaced_in"],
        replace_time=Timestamp(seconds=int(fields["at_s"])),
        principal=fields["principal"],
        shards=[shard.name for shard in _stored(entry).current.shards],
    )
