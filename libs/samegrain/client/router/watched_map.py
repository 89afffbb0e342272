"""A watched copy of one shard map, which answers lookups in this process."""

from __future__ import annotations

import os
import random
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any, NoReturn

from samegrain.client.router.remote import DirectoryCache
from samegrain.client.router.watch import Watch
from samegrain.errors import InvalidInput, NotFound, SamegrainError, WrongState
from samegrain.hashing.batches import as_batch, as_list
from samegrain.hashing.functions import murmur3
from samegrain.hashing.keys import MAX_STORED_KEY_BYTES, Key, encode
from samegrain.hashing.load.tracking import Sampler, tally
from samegrain.hashing.maps.shard_map import MapVersion, Shard
from samegrain.hashing.routing import Owners, Routing
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub
from samegrain.rpc.transport import Transport

if TYPE_CHECKING:
    import grpc

REPORT_TIMEOUT_S = 2.0
MAX_CHANNELS = 4096


class WatchedMap:
    """Follows the map as it changes, and goes on with the last version while no router answers. Thread-safe.

    A key is text, bytes or an integer; 42, "42" and b"42" are the same key.
    """

    def __init__(self, transport: Transport, name: str, *, report_load: bool) -> None:
        self.name, self._reporting = name, report_load
        self._stub, self._remote = transport.stub(RouterServiceStub), not transport.embedded
        self._sampler = Sampler(random.Random())
        self._locate: Callable[[Key], str] = self._gone
        self._view: tuple[Routing, DirectoryCache | None] | None = None
        self._channels: dict[tuple[str, object], grpc.Channel] = {}
        self.watch = Watch(self._stub, name, self._adopt, self._report_quietly)
        self._forked = False
        _OPEN.add(self)

    def shard(self, key: Key) -> str:
        """The name of the shard that owns the key. While a change is staged, that is still the old owner."""
        shard, sampler = self._locate(key), self._sampler
        sampler.until_next -= 1
        if sampler.until_next <= 0:
            self._sample(key)
        return shard

    def shards(self, keys: Iterable[Any]) -> list[str]:
        """`shard` of each key of a list, a NumPy array or an Arrow array, and much faster."""
        (routing, directory), batch = self._now(), as_batch(keys)
        shards = [each.old for each in directory.owners(as_list(batch))] if directory else routing.current.shards(batch)
        if self._reporting:
            self._sampler.hit_batch(batch)
        return shards

    def owners(self, key: Key) -> Owners:
        """The old and the new owner, which differ only if a staged change moves the key."""
        return self._owners(key)[1]

    def replicas(self, key: Key, count: int) -> list[str]:
        """`count` distinct shards, the owner first."""
        routing, owner = self._owner(key)
        return routing.current.replicas(key, count, owner)

    def write_shard(self, key: Key, spread_by: Key | None = None) -> str:
        """Where to write a row of a key that may be salted: at random, or always the same for one `spread_by`."""
        routing, owner = self._owner(key)
        shards = routing.current.fan_out(key, owner)
        return random.choice(shards) if spread_by is None else shards[murmur3(encode(spread_by)) % len(shards)]

    def read_shards(self, key: Key) -> list[str]:
        """Every shard that may hold rows of the key: all its salts, before and after a staged change."""
        routing, owners = self._owners(key)
        return routing.read_shards(key, owners)

    def between(self, low: Key | None, high: Key | None) -> list[str]:
        """The shards that a query from `low` to `high` touches. Both are included; None leaves an end open."""
        return self._now()[0].between(low, high)

    def tier(self, key: Key, today: date | None = None) -> str:
        """`hot`, `warm` or `cold`, in a map of dates."""
        return self._now()[0].current.tier(key, today or datetime.now(UTC).date())

    def channel_for(
        self, key: Key, credentials: grpc.ChannelCredentials | None = None, *, insecure: bool = False
    ) -> grpc.Channel:
        """A channel to the owner's address, shared between calls. Plaintext beyond this machine needs `insecure`."""
        import grpc

        from samegrain.rpc.client.channels import is_loopback

        routing, owner = self._owner(key)
        if owner not in routing.shards:  # a directory answered by a version that the watch has yet to bring
            self.watch.offer_fetched(self._stub.GetMap(pb.GetMapRequest(map=self.name)))
        shard = routing.shards.get(owner) or self.describe(owner)
        if not shard.address:
            raise WrongState(f"shard {shard.name} has no address: see `samegrain route set --help`", "NO_ADDRESS")
        if not (credentials or insecure or shard.address.startswith("unix:") or is_loopback(shard.address)):
            raise InvalidInput(f"pass credentials for {shard.address}, or insecure=True", "INSECURE_CHANNEL")
        channels, place = self._channels, (shard.address, credentials)
        if place not in channels:
            if len(channels) >= MAX_CHANNELS:
                channels = self._channels = {}
            made = grpc.secure_channel(shard.address, credentials) if credentials else grpc.insecure_channel(place[0])
            channels.setdefault(place, made)
        return channels[place]

    def describe(self, shard: str) -> Shard:
        """A shard's address, weight and labels."""
        if found := self._now()[0].shards.get(shard):
            return found
        raise NotFound(f"the map {self.name} has no shard {shard!r}", "SHARD_NOT_FOUND")

    @property
    def held(self) -> MapVersion:
        """The version of the map that lookups use now."""
        return self._now()[0].held

    @property
    def deleted(self) -> bool:
        """Whether the map has been deleted, in which case lookups raise `NotFound`."""
        return self._view is None

    @property
    def names(self) -> tuple[str, ...]:
        """The shards' names."""
        return self._now()[0].current.names

    @property
    def version(self) -> int:
        """It never falls, even if the map is deleted and made again."""
        self._resume()
        return self.watch.version

    @property
    def age_s(self) -> float:
        """How long ago this copy was last known to be current: a few seconds at most, while all is well."""
        self._resume()
        return time.monotonic() - self.watch.current_at_s

    def record(self, key: Key, load: float) -> None:
        """Count load beyond the 1 that a lookup counts: bytes written, say, or milliseconds spent."""
        self._locate(key)
        self._sampler.add(tally([encode(key)], [load]).items())

    def report(self) -> None:
        """Send the sampled load now, not within the second."""
        samples = [(encode(key), load) for key, load in self._sampler.drain()]
        if kept := [each for each in samples if len(each[0]) <= MAX_STORED_KEY_BYTES]:
            totals = tally(*zip(*kept, strict=True))
            request = pb.ReportLoadRequest(map=self.name, keys=totals, loads=totals.values())
            self._stub.ReportLoad(request, timeout=REPORT_TIMEOUT_S)

    def close(self) -> None:
        """Stop following the map, for everyone who holds this copy. `sg.router.map` then makes a new one."""
        self.watch.close()
        self._report_quietly()
        for channel in self._channels.values():
            channel.close()

    def _report_quietly(self) -> None:
        with suppress(SamegrainError, ValueError):  # samples are not worth keeping; ValueError is a closed channel
            self.report()

    def _adopt(self, held: MapVersion | None) -> None:
        if held is None:
            self._view, self._locate = None, self._gone
            return
        routing = Routing(held)
        directory = DirectoryCache(self._stub, routing) if routing.uses_directory else None
        self._view, self._locate = (routing, directory), directory.shard if directory else routing.current.shard
        # A channel that is let go closes once its calls end and its last user drops it.
        addresses = {shard.address for shard in routing.shards.values()}
        self._channels = {place: each for place, each in self._channels.copy().items() if place[0] in addresses}

    def _gone(self, _: object = None) -> NoReturn:
        self._resume()
        raise NotFound(f"the map {self.name!r} was deleted", "MAP_NOT_FOUND")

    def _now(self) -> tuple[Routing, DirectoryCache | None]:
        self._resume()
        return self._view or self._gone()

    def _owners(self, key: Key) -> tuple[Routing, Owners]:
        routing, directory = self._now()
        owners = directory.owners([key])[0] if directory else routing.owners(key)
        self._count(key)
        return routing, owners

    def _owner(self, key: Key) -> tuple[Routing, str]:
        """With the version that it came from, since the map may change at any moment."""
        routing, directory = self._now()
        owner = directory.shard(key) if directory else routing.current.shard(key)
        self._count(key)
        return routing, owner

    def _count(self, key: Key) -> None:
        """`shard` inlines this, to save a function call."""
        self._sampler.until_next -= 1
        if self._sampler.until_next <= 0:
            self._sample(key)

    def _sample(self, key: Key) -> None:
        self._resume()
        if self._reporting:
            self._sampler.hit(key)
        else:
            self._sampler.until_next = 1_000_000

    def _after_fork(self) -> None:
        """The new sampler sends the next lookup through `_resume`, and drops the samples that the parent reports."""
        self._forked, self._channels, self._sampler = True, {}, Sampler(random.Random())

    def _resume(self) -> None:
        if self._forked:
            self._forked = False
            self.watch.start()


def _before_fork() -> None:
    for each in list(_OPEN):
        if each._remote:
            each.watch.pause()


def _in_parent() -> None:
    for each in list(_OPEN):
        each.watch.paused = False


def _in_child() -> None:
    for each in _OPEN:
        each._after_fork()


_OPEN: weakref.WeakSet[WatchedMap] = weakref.WeakSet()
os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
