"""`sg.router`: shard maps."""

import os
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

from samegrain.client.router.options import ChangeOptions, Edits, MapOptions
from samegrain.client.router.remote import route_batch
from samegrain.client.router.watched_map import WatchedMap
from samegrain.errors import InvalidInput, TimedOut, WrongState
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
from samegrain.hashing.routing import Owners, Routing
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub
from samegrain.rpc.paging import all_pages
from samegrain.rpc.transport import Transport

MAX_AGE_S = 30
WAIT_S = 120.0
POLL_S = 0.1

_lock = threading.Lock()  # never held across a call to a router
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class MovedKey(NamedTuple):
    """A salted or replicated key has one of these for each pair of shards between which rows go."""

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
        self._watched: dict[tuple[str, bool, int], WatchedMap] = {}
        self._versions: dict[str, int] = {}

    def map(self, name: str, *, report_load: bool = True, max_age_s: int = MAX_AGE_S) -> WatchedMap:
        """A copy of the map that follows its changes and answers lookups locally. Each call gives the same one.

        It routes writes for `max_age_s` after a router last confirmed it. If this process dies or freezes, a change
        waits that long for it.
        """
        if not isinstance(max_age_s, int) or not 2 <= max_age_s <= 3600:
            raise InvalidInput("max_age_s is a whole number of seconds, from 2 to 3,600", "INVALID_LEASE")
        found = self._watched.get((name, report_load, max_age_s))
        if found and not found.deleted and not found.watch.closed:
            return found
        # A router of 0.1.0 ignores `to_route`. A caller who may only describe the map would route by it for ever.
        self._stub.RouteRange(message(pb.RouteRangeRequest, map=name))
        reply = self._fetch(name, to_route=True)
        made = WatchedMap(self._transport, name, report_load=report_load, max_age_s=max_age_s)
        made.watch.offer_fetched(reply)
        with _lock:
            found = self._watched.get((name, report_load, max_age_s))
            if found is None or found.watch.closed:
                self._watched[name, report_load, max_age_s] = made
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

    def delete(self, name: str, *, confirm: bool = False, expected_version: int = 0) -> None:
        """Delete a map, which needs `confirm`. Its history and a directory's recorded keys go with it."""
        request = message(pb.DeleteMapRequest, map=name, confirm=confirm, expected_version=expected_version)
        self._offer(name, self._stub.DeleteMap(request).version, None)

    def change(
        self,
        name: str,
        change: Change | None = None,
        *,
        stage: bool = False,
        confirm: bool = False,
        expected_version: int = 0,
        wait_s: float = WAIT_S,
        **edits: Unpack[Edits],
    ) -> Changed:
        """Apply or stage a `Change`, or edits as `Change.of` takes them, such as `add=["d"], remove=["a"]`.

        A change that moves keys needs `stage` or `confirm`, and one that moves needlessly many needs `confirm`.
        `expected_version` refuses if the map has changed since. Staging returns once every client writes to the new
        owners too, so that copying can begin: see `wait`. With `wait_s=0` it returns at once.
        """
        _check_wait(wait_s)
        options = {"stage": stage, "confirm": confirm, "expected_version": expected_version}
        reply = self._stub.ChangeMap(message(pb.ChangeMapRequest, map=name, change=_one(change, edits), **options))
        changed = Changed(self._written(reply), parsed(Plan, reply.plan))
        if stage and wait_s:
            self._await_clients(name, changed.map.version, wait_s, "the change is staged, but do not copy rows yet")
        return changed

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

    def rollback(self, name: str, version: int = 0, **options: Unpack[ChangeOptions]) -> Changed:
        """Go back to a version of the `history`, by default the newest. It is a change like any other."""
        return self.change(name, rollback=version, **options)

    def history(self, name: str) -> list[pb.PastVersion]:
        """The versions that the latest changes replaced, newest first."""
        return list(self._stub.GetHistory(message(pb.GetHistoryRequest, map=name)).versions)

    def preview(
        self,
        name: str,
        change: Change | None = None,
        *,
        keys: Iterable[Any] = (),
        replicas: int = 1,
        **edits: Unpack[Edits],
    ) -> Preview:
        """What a change would move, and which of `keys`. With no change, what the staged one moves."""
        reply = self._stub.PreviewChange(message(pb.PreviewChangeRequest, map=name, change=_one(change, edits)))
        before, listed = parsed(MapVersion, reply.before), as_list(keys)
        routing = Routing(replace(before, staged=parsed(ShardMap, reply.after)))
        after, old = routing.staged, self._holders(before, listed)
        assert after
        if routing.uses_directory:
            # A key that was never looked up is nowhere, so it does not move. A pin hides its key's record from us.
            planned = {each.key: each.after[0] for each in reply.plan.keys if each.after and not each.prefix}
            new = [
                shard and (planned.get(key) or after.shard_given_record(key, shard))
                for key, shard in zip(map(after.encode, listed), old, strict=True)
            ]
        else:
            new = after.holders(listed)
        salted = routing.current.salts.keys() | after.salts.keys()
        moved = [
            MovedKey(key, *move)
            for key, was, now in zip(listed, old, new, strict=True)
            if was != now or replicas != 1 or (salted and after.encode(key) in salted)
            for move in routing.moves(key, Owners(was, now), replicas)
        ]
        return Preview(parsed(Plan, reply.plan), before.version, moved)

    def clients(self, name: str) -> list[pb.MapClient]:
        """The clients that follow the map, each with the oldest version that it uses. Those behind come first."""
        pages = all_pages(self._stub.ListClients, message(pb.ListClientsRequest, map=name))
        return [client for page in pages for client in page.clients]

    def wait(self, name: str, wait_s: float = WAIT_S) -> None:
        """Until every client uses the latest version, and has ended its `writing` blocks of earlier ones.

        A client that has died or frozen is waited for until its lease ends. Raises `TimedOut`, naming one.
        """
        reply = self._fetch(name)
        for each in self._copies(name):
            each.watch.offer_fetched(reply)
        self._await_clients(name, reply.map.version, wait_s, "a client is behind")

    def commit(
        self, name: str, *, expected_version: int = 0, wait_s: float = WAIT_S, force: bool = False
    ) -> MapVersion:
        """Make the staged change take effect. Unless forced, it waits for clients before, and again after.

        When it returns, no client uses the old owners, and their copies of the rows can be deleted.
        """
        request = message(pb.CommitChangeRequest, map=name, expected_version=expected_version, force=force)
        _check_wait(wait_s)
        deadline_s = time.monotonic() + wait_s
        while True:
            try:
                made = self._written(self._stub.CommitChange(request))
                break
            except WrongState as error:
                if error.reason != "CLIENTS_BEHIND" or time.monotonic() >= deadline_s:
                    raise
            time.sleep(POLL_S)
        if wait_s and not force:
            self._await_clients(name, made.version, wait_s, "the change is committed, but do not delete rows yet")
        return made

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

    def apply(self, name: str, advice: Advice, *, stage: bool = False, confirm: bool = False) -> Changed:
        """Stage or confirm the change that `load` proposed, unless the map has changed since."""
        if not advice.proposal:
            raise InvalidInput("there is no proposal to apply", "NO_PROPOSAL")
        return self.change(name, advice.proposal, stage=stage, confirm=confirm, expected_version=advice.version)

    def close(self) -> None:
        """Stop watching every map."""
        while self._watched:
            self._watched.popitem()[1].close()

    def _copies(self, name: str) -> list[WatchedMap]:
        return [found for found in list(self._watched.values()) if found.name == name]

    def _await_clients(self, name: str, version: int, wait_s: float, outcome: str) -> None:
        deadline_s, request = time.monotonic() + wait_s, message(pb.ListClientsRequest, map=name, page_size=1)
        while (last := self._stub.ListClients(request).clients) and last[0].version < version:
            for each in self._copies(name):
                each.lease.renew()
            if time.monotonic() >= deadline_s:
                raise TimedOut(
                    f"{outcome}: after {wait_s:g} s, {last[0].name} still routes by version {last[0].version} of "
                    f"{name}, not {version}. See `samegrain route clients {name}`, and `route wait`",
                    "CLIENTS_BEHIND",
                )
            time.sleep(POLL_S)

    def _fetch(self, name: str, *, to_route: bool = False) -> pb.GetMapResponse:
        request = message(pb.GetMapRequest, map=name, min_version=self._seen(name), to_route=to_route)
        reply: pb.GetMapResponse = self._stub.GetMap(request)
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


def _check_wait(wait_s: object) -> None:
    """Before the change, which a later error would leave made."""
    if not (isinstance(wait_s, int | float) and wait_s >= 0):
        raise InvalidInput(f"wait_s is a number of seconds, 0 or more, not {wait_s!r:.60}.", "INVALID_OPTIONS")
