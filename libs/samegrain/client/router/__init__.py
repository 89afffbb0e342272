"""`sg.router`: shard maps."""

import os
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

from samegrain.client.router.options import ChangeOptions, Edits, MapOptions
from samegrain.client.router.remote import route_batch
from samegrain.client.router.watched_map import WatchedMap
from samegrain.errors import InvalidInput
from samegrain.hashing.batches import as_list
from samegrain.hashing.keys import MAX_STORED_KEY_BYTES, Key, encode
from samegrain.hashing.load.advice import Advice
from samegrain.hashing.load.tracking import MAX_REPORTED_KEYS, tally
from samegrain.hashing.maps.changes import Change
from samegrain.hashing.maps.creation import Shards, Spans, as_ranges, as_shards
from samegrain.hashing.maps.plans import Plan
from samegrain.hashing.maps.shard_map import MapVersion, Restriction, Shard, ShardMap
from samegrain.hashing.messages import message, parsed
from samegrain.hashing.placement import Placement
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub
from samegrain.rpc.paging import all_pages
from samegrain.rpc.transport import Transport

_lock = threading.Lock()  # never held across a call to a router
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class MovedKey(NamedTuple):
    key: Any
    old: str
    new: str
    """Either is empty where the key has no shard."""


class Misplaced(NamedTuple):
    key: Any
    listed: str
    found: str


@dataclass(frozen=True)
class Preview:
    plan: Plan
    version: int
    """Give it as `expected_version`, to be sure that the change does what was previewed."""
    moved: list[MovedKey]


@dataclass(frozen=True)
class Changed:
    map: MapVersion
    plan: Plan


class Router:
    """Named, versioned shard maps."""

    def __init__(self, transport: Transport) -> None:
        self._transport, self._stub = transport, transport.stub(RouterServiceStub)
        self._watched: dict[tuple[str, bool], WatchedMap] = {}
        self._versions: dict[str, int] = {}

    def map(self, name: str, *, report_load: bool = True) -> WatchedMap:
        """A copy of the map that follows its changes and answers lookups locally. Each call gives the same one."""
        found = self._watched.get((name, report_load))
        if found and not found.deleted and not found.watch.closed:
            return found
        # A caller who may only describe the map could fetch it, but not watch it, and would route by it for ever.
        self._stub.RouteRange(message(pb.RouteRangeRequest, map=name))
        reply = self._fetch(name)
        made = WatchedMap(self._transport, name, report_load=report_load)
        made.watch.offer_fetched(reply)
        with _lock:
            found = self._watched.get((name, report_load))
            if found is None or found.watch.closed:
                self._watched[name, report_load] = made
                made.watch.start()
                return made
        found.watch.offer_fetched(reply)
        return found

    def get(self, name: str) -> MapVersion:
        """The map as it is now, with any staged change."""
        return parsed(MapVersion, self._fetch(name).map)

    def maps(self) -> list[str]:
        """The names of the maps that the caller may describe, in order."""
        return [name for page in all_pages(self._stub.ListMaps, pb.ListMapsRequest()) for name in page.maps]

    def route(self, name: str, keys: Iterable[Any], *, count_load: bool = True) -> list[str]:
        """Each key's shard, as a router answers it now. `map(name).shards(keys)` is faster."""
        shards, _, version = route_batch(self._stub, name, as_list(keys), self._seen(name), skip_load=not count_load)
        self._seen(name, version)
        return shards

    def create(
        self,
        name: str,
        shards: Shards = (),
        *,
        ranges: Spans = (),
        from_ids: bool = False,
        **options: Unpack[MapOptions],
    ) -> MapVersion:
        """`shards` are names, `Shard`s, or weights by name. The options are the fields of `ShardMap`.

        `ranges` gives each shard its span or its categories. With `from_ids`, a map of dates also takes IDs.
        """
        if from_ids:
            from samegrain.client.ids import Ids

            layout = Ids(self._transport).layout()
            options |= {"id_epoch_ms": layout.epoch_ms, "id_time_shift": layout.time_shift}
        draft = ShardMap(as_shards(shards), ranges=as_ranges(ranges), **options)
        return self._written(self._stub.CreateMap(message(pb.CreateMapRequest, map=name, draft=draft)))

    def delete(self, name: str, *, expected_version: int = 0) -> None:
        """Delete a map. A directory's recorded keys go with it."""
        reply = self._stub.DeleteMap(message(pb.DeleteMapRequest, map=name, expected_version=expected_version))
        self._offer(name, reply.version, None)

    def change(
        self,
        name: str,
        change: Change | None = None,
        *,
        stage: bool = False,
        confirm: bool = False,
        expected_version: int = 0,
        **edits: Unpack[Edits],
    ) -> Changed:
        """Apply or stage a `Change`, or edits as `Change.of` takes them, such as `add=["d"], remove=["a"]`.

        `confirm` allows a change that moves most keys. `expected_version` refuses if the map has changed since.
        """
        options = {"stage": stage, "confirm": confirm, "expected_version": expected_version}
        reply = self._stub.ChangeMap(message(pb.ChangeMapRequest, map=name, change=_one(change, edits), **options))
        return Changed(self._written(reply), parsed(Plan, reply.plan))

    def add(self, name: str, shard: str | Shard, **options: Unpack[ChangeOptions]) -> Changed:
        """Add a shard."""
        return self.change(name, add=[shard], **options)

    def remove(self, name: str, shard: str, **options: Unpack[ChangeOptions]) -> Changed:
        """Remove a shard."""
        return self.change(name, remove=[shard], **options)

    def pin(self, name: str, key: Key, shard: str, **options: Unpack[ChangeOptions]) -> Changed:
        """Send a key to a given shard."""
        return self.change(name, pin={key: shard}, **options)

    def isolate(self, name: str, key: Key, shard: str, **options: Unpack[ChangeOptions]) -> Changed:
        """Give the key a shard of its own: a new one, or one that is emptied for it."""
        return self.change(name, isolate={key: shard}, **options)

    def restrict(
        self, name: str, key: Key, label: str, *, prefix: bool = False, **options: Unpack[ChangeOptions]
    ) -> Changed:
        """Keep a key, or every key with this prefix, on shards that have the label."""
        return self.change(name, restrict=[Restriction(encode(key), label, prefix)], **options)

    def salt(self, name: str, key: Key, ways: int, **options: Unpack[ChangeOptions]) -> Changed:
        """Spread a key's writes over several shards."""
        return self.change(name, salt={key: ways}, **options)

    def preview(
        self, name: str, change: Change | None = None, *, keys: Iterable[Any] = (), **edits: Unpack[Edits]
    ) -> Preview:
        """What a change would move, and which of `keys`. With no change, what the staged one moves."""
        reply = self._stub.PreviewChange(message(pb.PreviewChangeRequest, map=name, change=_one(change, edits)))
        before, after = parsed(MapVersion, reply.before), Placement(parsed(ShardMap, reply.after))
        listed = as_list(keys)
        old = self._holders(before, listed)
        if before.current.strategy == "directory":
            # A key that was never looked up is nowhere, so it does not move.
            new = [
                shard and after.shard_given_record(after.encode(key), shard)
                for key, shard in zip(listed, old, strict=True)
            ]
        else:
            new = after.holders(listed)
        moved = [MovedKey(*each) for each in zip(listed, old, new, strict=True) if each[1] != each[2]]
        return Preview(parsed(Plan, reply.plan), before.version, moved)

    def commit(self, name: str, *, expected_version: int = 0) -> MapVersion:
        """Make the staged change take effect."""
        request = message(pb.CommitChangeRequest, map=name, expected_version=expected_version)
        return self._written(self._stub.CommitChange(request))

    def abort(self, name: str, *, expected_version: int = 0) -> MapVersion:
        """Drop the staged change."""
        request = message(pb.AbortChangeRequest, map=name, expected_version=expected_version)
        return self._written(self._stub.AbortChange(request))

    def verify(self, name: str, pairs: Mapping[Any, str] | Iterable[tuple[Any, str]]) -> list[Misplaced]:
        """The (key, shard) pairs that the map places elsewhere. A directory records nothing by this."""
        listed = [(key, str(shard)) for key, shard in (pairs.items() if isinstance(pairs, Mapping) else pairs)]
        found = self._holders(self.get(name), [key for key, _ in listed])
        return [Misplaced(key, shard, at) for (key, shard), at in zip(listed, found, strict=True) if shard != at]

    def load(self, name: str) -> Advice:
        """The load per shard, the hot keys, and a proposal for `apply`. This client's latest samples are in it."""
        for each in self._copies(name):
            each.report()
        return parsed(Advice, self._stub.GetLoad(message(pb.GetLoadRequest, map=name)).advice)

    def report(self, name: str, keys: Iterable[Any], loads: Iterable[float] | None = None) -> None:
        """Add load that was measured elsewhere. A key counts 1 each time it comes, or else by its load."""
        totals = tally(map(encode, as_list(keys)), loads)
        heaviest_first = sorted((key for key in totals if len(key) <= MAX_STORED_KEY_BYTES), key=lambda k: -totals[k])
        for start in range(0, max(len(heaviest_first), 1), MAX_REPORTED_KEYS):
            part = heaviest_first[start : start + MAX_REPORTED_KEYS]
            self._stub.ReportLoad(message(pb.ReportLoadRequest, map=name, keys=part, loads=[totals[k] for k in part]))

    def apply(self, name: str, advice: Advice, *, stage: bool = False) -> Changed:
        """Make the change that `load` proposed, unless the map has changed since."""
        if not advice.proposal:
            raise InvalidInput("there is no proposal to apply", "NO_PROPOSAL")
        return self.change(name, advice.proposal, stage=stage, expected_version=advice.version)

    def close(self) -> None:
        """Stop watching every map."""
        while self._watched:
            self._watched.popitem()[1].close()

    def _copies(self, name: str) -> list[WatchedMap]:
        return [found for report_load in (True, False) if (found := self._watched.get((name, report_load)))]

    def _fetch(self, name: str) -> pb.GetMapResponse:
        reply: pb.GetMapResponse = self._stub.GetMap(message(pb.GetMapRequest, map=name, min_version=self._seen(name)))
        self._seen(name, reply.map.version)
        return reply

    def _seen(self, name: str, version: int = 0) -> int:
        """The newest version that this client has met. Calls carry it, so that no router answers from an older."""
        watched = [each.version for each in self._copies(name)]
        with _lock:
            if newest := max(version, self._versions.get(name, 0), *watched):
                self._versions[name] = newest
        return newest

    def _holders(self, held: MapVersion, keys: list[Any]) -> list[str]:
        if held.current.strategy == "directory" and keys:
            return route_batch(self._stub, held.name, keys, held.version, peek=True)[0]
        return Placement(held.current).covering(keys)

    def _written(self, reply: Any) -> MapVersion:
        held = parsed(MapVersion, reply.map)
        self._offer(held.name, held.version, held)
        return held

    def _offer(self, name: str, version: int, held: MapVersion | None) -> None:
        """A client sees its own writes at once, without waiting for the watch."""
        self._seen(name, version)
        for each in self._copies(name):
            each.watch.offer(version, held)


def _one(change: Change | None, edits: Mapping[str, Any]) -> Change | None:
    if change and edits:
        raise InvalidInput("give a Change or edits by keyword, not both")
    return Change.of(**edits) if edits else change
