"""Lookups that a router answers: batches on request, and every key of a directory map."""

from collections.abc import Iterable
from typing import Any

from samegrain.hashing.keys import encode
from samegrain.hashing.routing import Owners, Routing
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub

KEYS_PER_CALL = 25_000  # at 1 KB a key, within the limit on a message
MAX_CACHED_KEYS = 200_000


def route_batch(
    stub: RouterServiceStub, name: str, keys: list[Any], version: int, **options: Any
) -> tuple[list[str], list[str], int]:
    """The old and new owners, empty where there is none, and the version that answered: `version` or later."""
    old: list[str] = []
    new: list[str] = []
    for start in range(0, max(len(keys), 1), KEYS_PER_CALL):
        part = keys[start : start + KEYS_PER_CALL]
        try:
            request = pb.RouteBatchRequest(map=name, keys=part, min_version=version, **options)
        except (TypeError, ValueError):  # not all text
            request = pb.RouteBatchRequest(map=name, binary_keys=map(encode, part), min_version=version, **options)
        reply = stub.RouteBatch(request)
        names, version = [*reply.shards, ""], reply.version
        old += [names[position] for position in reply.owners[:]]
        new += [names[position] for position in reply.next_owners[:]] or old[start:]
    return old, new, version


class DirectoryCache:
    """Under one version of a map a record never changes, so each key needs asking about once."""

    def __init__(self, stub: RouterServiceStub, routing: Routing) -> None:
        self._stub, self._routing = stub, routing
        self._recent: dict[bytes, Owners] = {}
        self._older: dict[bytes, Owners] = {}

    def shard(self, key: Any) -> str:
        return (self._recent.get(self._routing.current.encode(key)) or self.owners([key])[0]).old

    def owners(self, keys: Iterable[Any]) -> list[Owners]:
        encoded = list(map(self._routing.current.encode, keys))
        found = {key: owners for key in encoded if (owners := self._recent.get(key) or self._older.get(key))}
        if unknown := [key for key in dict.fromkeys(encoded) if key not in found]:
            name, version = self._routing.held.name, self._routing.version
            old, new, _ = route_batch(self._stub, name, unknown, version, skip_load=True)
            found.update(zip(unknown, map(Owners, old, new), strict=True))
        for key, owners in found.items():
            if len(self._recent) >= MAX_CACHED_KEYS // 2:
                self._older, self._recent = self._recent, {}
            self._recent[key] = owners
        return [found[key] for key in encoded]
