"""Lookup in one version of a named map, giving the old and the new owner while a change is staged."""

from typing import NamedTuple

from samegrain.hashing.keys import Key
from samegrain.hashing.maps.shard_map import MapVersion
from samegrain.hashing.placement import Placement


class Owners(NamedTuple):
    old: str
    new: str
    """The same as `old` unless a staged change moves the key; empty if it leaves the key with no shard."""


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
        after = self.staged.fan_out(key, owners.new) if self.staged and owners.new else []
        return list(dict.fromkeys(self.current.fan_out(key, owners.old) + after))

    def between(self, low: Key | None, high: Key | None) -> list[str]:
        after = self.staged.between(low, high) if self.staged else []
        return list(dict.fromkeys(self.current.between(low, high) + after))
