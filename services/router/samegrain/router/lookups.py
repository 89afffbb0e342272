"""Key lookups, by the map alone or through the directory. Each is sampled for load tracking."""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from samegrain.errors import Conflict, InvalidInput, LimitExceeded
from samegrain.hashing.keys import MAX_STORED_KEY_BYTES
from samegrain.hashing.load.tracking import MAX_REPORTED_KEYS, MAX_SAMPLES, sample, tally
from samegrain.hashing.routing import Owners, Routing
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.router import metrics
from samegrain.router.load_tracker import LoadTracker
from samegrain.router.map_store import MapStore

if TYPE_CHECKING:
    from samegrain.router.directory import Directory

MAX_BATCH_KEYS = 1_000_000
MAX_DIRECTORY_BATCH_KEYS = 100_000
BATCH_KEYS_PER_SAMPLE = 64
MIN_BATCH_SAMPLES = 8


class Lookups:
    def __init__(self, maps: MapStore, loads: LoadTracker, directory: Callable[[], "Directory"]) -> None:
        self._maps, self._loads, self._directory = maps, loads, directory
        self._random = random.Random()

    def route(self, request: pb.RouteRequest) -> pb.RouteResponse:
        if not (kind := request.WhichOneof("kind")):
            raise InvalidInput("give key, binary_key or integer_key", "INVALID_KEY")
        routing = self._maps.get(request.map, request.min_version).routing
        key = routing.current.encode(getattr(request, kind))
        routing, (owners,) = (
            self._placed(routing, [key]) if routing.uses_directory else (routing, [routing.owners(key)])
        )

        reply = pb.RouteResponse(shard=owners.old, address=routing.shards[owners.old].address, version=routing.version)
        if routing.staged and owners.new:
            reply.next_shard = owners.new
            reply.next_address = routing.staged.map.shards[routing.staged.names.index(owners.new)].address
        if request.replicas:
            old, new = routing.replicas(key, owners, request.replicas)
            reply.replicas.extend(old)
            reply.next_replicas.extend(new if routing.staged else ())
        if key in routing.current.salts or (routing.staged and key in routing.staged.salts):
            old, new = routing.spread(key, owners)
            reply.fan_out.extend(old)
            reply.next_fan_out.extend(new if reply.next_shard else ())
        if routing.current.map.strategy == "dates":
            with suppress(InvalidInput):  # a pinned key need not be a date
                reply.tier = routing.current.tier(key, datetime.now(UTC).date())
        self._loads.add(routing, [(key, 1.0, owners.old)])
        metrics.KEYS_ROUTED.labels(routing.current.map.strategy).inc()
        return reply

    def route_batch(self, request: pb.RouteBatchRequest) -> pb.RouteBatchResponse:
        routing = self._maps.get(request.map, request.min_version).routing
        given = [each for each in (request.keys, request.binary_keys, request.integer_keys) if each]
        if len(given) > 1:
            raise InvalidInput("fill only one of keys, binary_keys and integer_keys", "INVALID_KEY")
        _check_count(sum(map(len, given)), MAX_DIRECTORY_BATCH_KEYS if routing.uses_directory else MAX_BATCH_KEYS)
        keys: list[Any] = given[0][:] if given else []

        if routing.uses_directory:
            encoded = list(map(routing.current.encode, keys))
            routing, owners = (
                (routing, self._peeked(routing, encoded)) if request.peek else self._placed(routing, encoded)
            )
            old, new = [each.old for each in owners], [each.new for each in owners if routing.staged]
        else:
            old = routing.current.shards(keys, compiled=False)
            new = routing.staged.holders(keys) if routing.staged else []
        if not request.skip_load and not request.peek:
            count = min(MIN_BATCH_SAMPLES + len(keys) // BATCH_KEYS_PER_SAMPLE, MAX_SAMPLES)
            rows = sample(range(len(keys)), count, self._random)
            self._loads.add(routing, [(routing.current.encode(keys[row]), load, old[row]) for row, load in rows])
        metrics.KEYS_ROUTED.labels(routing.current.map.strategy).inc(len(keys))

        position = ({name: position for position, name in enumerate(routing.shards)} | {"": -1}).__getitem__
        owners_now, owners_next = list(map(position, old)), list(map(position, new))
        return pb.RouteBatchResponse(
            shards=routing.shards, owners=owners_now, next_owners=owners_next, version=routing.version
        )

    def report(self, request: pb.ReportLoadRequest) -> None:
        _check_count(len(request.keys), MAX_REPORTED_KEYS)
        routing = self._maps.get(request.map).routing
        totals = tally(map(routing.current.encode, request.keys), request.loads)
        keys = list(totals)
        owners = (
            [each.old for each in self._peeked(routing, keys)]
            if routing.uses_directory
            else routing.current.covering(keys)
        )
        self._loads.add(routing, [each for each in zip(keys, totals.values(), owners, strict=True) if each[2]])

    def _placed(self, routing: Routing, keys: Sequence[bytes]) -> tuple[Routing, list[Owners]]:
        """Also gives the version that answered, which is newer if the directory showed this router to be behind."""
        try:
            recorded = self._directory().place(routing, keys)
        except Conflict:
            routing = self._maps.read(routing.held.name).routing
            recorded = self._directory().place(routing, keys) if routing.uses_directory else {}
        return routing, [routing.owners(key, recorded.get(key)) for key in keys]

    def _peeked(self, routing: Routing, keys: Sequence[bytes]) -> list[Owners]:
        recorded = self._directory().recorded(routing, [key for key in keys if len(key) <= MAX_STORED_KEY_BYTES])
        pins = routing.current.pins
        return [
            routing.owners(key, recorded.get(key)) if key in recorded or key in pins else Owners("", "") for key in keys
        ]


def _check_count(count: int, most: int) -> None:
    if count > most:
        raise LimitExceeded(
            f"this call takes at most {most:,} keys, not {count:,}: send them in parts", "TOO_MANY_KEYS"
        )
