"""Lookup in one version of a named map, giving the old and the new owner while a change is staged."""

from math import lcm
from typing import NamedTuple

from samegrain.hashing.functions import murmur3
from samegrain.hashing.keys import Key, encode
from samegrain.hashing.maps.shard_map import MapVersion
from samegrain.hashing.placement import Placement


class Owners(NamedTuple):
    old: str
    new: str
    """The same as `old` unless a staged change moves the key; empty if it leaves the key with no shard."""


class Spread(NamedTuple):
    """The shards of one key, before and after a staged change. Each list has one shard unless the key is salted."""

    old: list[str]
    new: list[str]
    """Holds one empty name if the change leaves the key with no shard."""

    def of_row(self, spread_by: Key) -> Owners:
        return self._at(murmur3(encode(spread_by)))

    def from_shard(self, shard: str) -> Owners:
        """Of a row that was written to any one of the old shards: it stays there if it can."""
        return Owners(shard, shard) if shard in self.new else self._at(self.old.index(shard))

    def moves(self) -> list[Owners]:
        """Each pair of shards between which some row goes."""
        pairs = map(self._at, range(lcm(len(self.old), len(self.new))))
        return [pair for pair in pairs if pair.old != pair.new]

    def _at(self, number: int) -> Owners:
        return Owners(self.old[number % len(self.old)], self.new[number % len(self.new)])


class Routing:
    def __init__(self, held: MapVersion) -> None:
        self.held, self.version = held, held.version
        self.current = Placement(held.current)
        self.staged = Placement(held.staged) if held.staged else None
        self.uses_directory = held.current.strategy == "directory"
        """Whether owners come from a directory, which only a router can read."""
        shards = (*(held.staged.shards if held.staged else ()), *held.current.shards)
        self.shards = {shard.name: shard for shard in shards}

    def owners(self, key: Key, recorded: str | None = None) -> Owners:
        data = self.current.encode(key)
        old = self.current.shard_given_record(data, recorded)
        return Owners(old, self.staged.holder(data, recorded) if self.staged else old)

    def read_shards(self, key: Key, owners: Owners) -> list[str]:
        """Every shard that may hold data of the key: its salts, before and after a staged change."""
        old, new = self.spread(key, owners)
        return [shard for shard in dict.fromkeys(old + new) if shard]

    def spread(self, key: Key, owners: Owners) -> Spread:
        old = self.current.fan_out(key, owners.old) if owners.old else [""]
        if not self.staged:
            return Spread(old, old)
        return Spread(old, self.staged.fan_out(key, owners.new) if owners.new else [""])

    def replicas(self, key: Key, owners: Owners, count: int) -> tuple[list[str], list[str]]:
        """Before and after a staged change, which may leave fewer shards than `count`."""
        old = self.current.replicas(key, count, owners.old)
        if not self.staged:
            return old, old
        return old, self.staged.preferred(self.staged.encode(key), owners.new)[:count] if owners.new else []

    def moves(self, key: Key, owners: Owners, replicas: int = 1) -> list[Owners]:
        """The copies that a staged change needs for this key: between its salts, and to its new replicas."""
        moves = self.spread(key, owners).moves()
        if replicas != 1 and owners.old:
            old, new = self.replicas(key, owners, replicas)
            moves += [Owners(owners.old, shard) for shard in new if shard not in old]
        return list(dict.fromkeys(moves))

    def between(self, low: Key | None, high: Key | None) -> list[str]:
        after = self.staged.between(low, high) if self.staged else []
        return list(dict.fromkeys(self.current.between(low, high) + after))
