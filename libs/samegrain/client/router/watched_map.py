"""A watched copy of one shard map, which answers lookups in this process."""

from __future__ import annotations

import atexit
import os
import random
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from samegrain.client.router.lease import Lease
from samegrain.client.router.remote import DirectoryCache
from samegrain.client.router.watch import Watch
from samegrain.errors import InvalidInput, NotFound, SamegrainError, WrongState
from samegrain.hashing.batches import as_batch, as_list
from samegrain.hashing.keys import MAX_STORED_KEY_BYTES, Key, encode, shown
from samegrain.hashing.load.tracking import Sampler, tally
from samegrain.hashing.maps.addresses import without_password
from samegrain.hashing.maps.shard_map import MapVersion, Shard
from samegrain.hashing.routing import Owners, Routing
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub
from samegrain.rpc.transport import Transport

if TYPE_CHECKING:
    import grpc

REPORT_TIMEOUT_S = 2.0
MAX_CHANNELS = 4096


class Route(NamedTuple):
    shards: list[str]
    """Write to all of them, in this order: those that a staged change adds come first."""
    version: int
    """Of the map that answered. A shard that refuses versions below the one it was told fences off stale clients."""


class WatchedMap:
    """Follows the map as it changes. Thread-safe.

    While no router answers, lookups go on with the last version, but those for writes only for `max_age_s`.
    A key is text, bytes or an integer; 42, "42" and b"42" are the same key.
    """

    def __init__(self, transport: Transport, name: str, *, report_load: bool, max_age_s: int) -> None:
        self.name, self._reporting = name, report_load
        self._stub = transport.stub(RouterServiceStub)
        self._sampler = Sampler(random.Random())
        self._locate: Callable[[Key], str] = self._gone
        self._view: tuple[Routing, DirectoryCache | None] | None = None
        self._channels: dict[tuple[str, object], grpc.Channel] = {}
        self.watch = Watch(self._stub, name, self._adopt, self._report_quietly)
        self.lease = Lease(self._stub, name, self.watch, max_age_s)
        self._forked = False
        _OPEN.add(self)
        if not transport.embedded:  # which has no gRPC stream to pause, and closes itself at exit
            _REMOTE.add(self)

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

    @contextmanager
    def writing(self, key: Key, spread_by: Key | None = None, *, replicas: int = 1) -> Iterator[Route]:
        """The shards to write a row to, and the map's version. Staging and committing a change wait for the block.

        A salted key's row goes to one of its shards: at random, or always the same for one `spread_by`. If this
        client loses its lease and the map changes meanwhile, the block ends in `Conflict`: write the row again.
        """
        self._now()
        with self.lease.writing():
            yield self._route(key, spread_by, replicas)

    def write_shards(self, key: Key, spread_by: Key | None = None, *, replicas: int = 1) -> list[str]:
        """The shards that `writing` gives. A change does not wait for the write that follows."""
        return self._route(key, spread_by, replicas).shards

    def write_shard(self, key: Key, spread_by: Key | None = None) -> str:
        """The one shard to write a row to. Refused if a staged change gives the row two."""
        routing, owners = self._owners_to_write(key)
        spread = routing.spread(key, owners)
        rows = map(spread.from_shard, spread.old) if spread_by is None else [spread.of_row(spread_by)]
        if staying := [row.old for row in rows if row.new in (row.old, "")]:
            return random.choice(staying)
        raise WrongState(
            f"a staged change moves this row of {shown(encode(key))}: write it to all the shards that `writing` gives",
            "ROW_MOVING",
        )

    def owners(self, key: Key, spread_by: Key | None = None) -> Owners:
        """The old and the new owner of a row, which differ only if a staged change moves it.

        For a salted key without `spread_by`, they are those of the rows whose shard the key loses, if it loses one.
        """
        routing, owners = self._owners_to_write(key)
        spread = routing.spread(key, owners)
        if spread_by is not None:
            return spread.of_row(spread_by)
        lost = [shard for shard in spread.old if shard not in spread.new]
        if len(lost) > 1:
            raise WrongState(
                f"the rows of {shown(encode(key))} leave {len(lost)} shards: give `spread_by`, or ask for `moves`",
                "ROW_MOVING",
            )
        return spread.from_shard(lost[0]) if lost else owners

    def moves(self, key: Key, *, replicas: int = 1) -> list[Owners]:
        """Each pair of shards between which a staged change moves rows of the key, salts and replicas included."""
        routing, owners = self._owners(key)
        return routing.moves(key, owners, replicas)

    def replicas(self, key: Key, count: int) -> list[str]:
        """`count` distinct shards to read from, the owner first. While a change is staged, these are the old ones."""
        routing, owner = self._owner(key)
        return routing.current.replicas(key, count, owner)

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
            self.watch.offer_fetched(self._stub.GetMap(pb.GetMapRequest(map=self.name, to_route=True)))
        shard = routing.shards.get(owner) or self.describe(owner)
        if not shard.address:
            raise WrongState(f"shard {shard.name} has no address: see `samegrain route set --help`", "NO_ADDRESS")
        if not (credentials or insecure or shard.address.startswith("unix:") or is_loopback(shard.address)):
            raise InvalidInput(
                f"pass credentials for {without_password(shard.address)}, or insecure=True", "INSECURE_CHANNEL"
            )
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
        self.lease.release()
        for channel in self._channels.values():
            channel.close()

    def _report_quietly(self) -> None:
        with suppress(SamegrainError, ValueError):  # samples are not worth keeping; ValueError is a closed channel
            self.report()
        with suppress(SamegrainError, ValueError):  # once it has lapsed, the next write says why
            self.lease.renew(background=True)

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

    def _owners_to_write(self, key: Key) -> tuple[Routing, Owners]:
        self._now()
        self.lease.require()
        return self._owners(key)

    def _route(self, key: Key, spread_by: Key | None, replicas: int) -> Route:
        routing, owners = self._owners_to_write(key)
        if replicas == 1:
            spread = routing.spread(key, owners)
            row = spread.from_shard(random.choice(spread.old)) if spread_by is None else spread.of_row(spread_by)
            old, new = [row.old], [row.new]
        else:
            old, new = routing.replicas(key, owners, replicas)
        return Route([shard for shard in new if shard and shard not in old] + old, routing.version)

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
        self.lease = Lease(self._stub, self.name, self.watch, self.lease.lease_s)

    def _resume(self) -> None:
        if self._forked:
            self._forked = False
            self.watch.start()


def _before_fork() -> None:
    for each in list(_REMOTE):
        each.watch.pause()


def _in_parent() -> None:
    for each in list(_REMOTE):
        each.watch.paused = False


def _in_child() -> None:
    for each in _OPEN:
        each._after_fork()


def _at_exit() -> None:
    for each in list(_REMOTE):
        each.lease.release_at_exit()


_OPEN: weakref.WeakSet[WatchedMap] = weakref.WeakSet()
_REMOTE: weakref.WeakSet[WatchedMap] = weakref.WeakSet()
os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
atexit.register(_at_exit)
