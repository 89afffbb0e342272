"""Key-to-shard lookup in one map. Clients and routers share this code."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any

import mmh3

from samegrain.errors import InvalidInput, OutOfRange, WrongState
from samegrain.hashing import keys as encoding
from samegrain.hashing.batches import COMPILED_FROM_KEYS, Batch, as_batch, as_list, pick
from samegrain.hashing.functions import has_kernel
from samegrain.hashing.keys import Key
from samegrain.hashing.maps.shard_map import ORDERED, ShardMap
from samegrain.hashing.strategies.hashed import Hashed, Table, hashed
from samegrain.hashing.strategies.ranges import Categories, Ranges
from samegrain.hashing.strategies.rendezvous import Ranking
from samegrain.installation import CLIENT_ONLY

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Placement:
    """A pin outranks a restriction, which outranks the strategy. It never changes, so threads may share it."""

    def __init__(self, shard_map: ShardMap) -> None:
        self.map, self.names, self.weights = shard_map, shard_map.names, shard_map.weights
        self.encode = encoding.encode_folded if shard_map.fold_case else encoding.encode
        self.strategy: Hashed | Ranges | Categories
        if shard_map.strategy in ORDERED:
            self.strategy = Ranges(shard_map)
        else:
            self.strategy = Categories(shard_map) if shard_map.strategy == "list" else hashed(shard_map)
        self.pins = {pin.key: pin.shard for pin in shard_map.pins}
        self.salts = {salt.key: salt.ways for salt in shard_map.salts}
        self._key_labels: dict[bytes, set[str]] = {}
        self._prefix_labels: dict[bytes, set[str]] = {}
        for rule in shard_map.restrictions:
            (self._prefix_labels if rule.prefix else self._key_labels).setdefault(rule.key, set()).add(rule.label)
        self._prefixes = tuple(self._prefix_labels)
        self._unrestricted = Ranking(self.weights)
        self._labelled = {frozenset[str](): self._unrestricted}
        by_hash_alone = isinstance(self.strategy, Hashed) and not shard_map.fold_case and not self._prefixes
        self._compilable = by_hash_alone and has_kernel(shard_map.hash, shard_map.bits, shard_map.sign)
        self._plain_murmur3 = self._compilable and (shard_map.hash, shard_map.sign) == ("murmur3", "unsigned")

    @cached_property
    def _fast_table(self) -> list[str]:
        """Names by slot, if a key's slot is just the low bits of mmh3's hash; otherwise empty.

        A blank marks a slot that holds an overridden key, so that other keys pay nothing for overrides.
        """
        strategy = self.strategy
        if not isinstance(strategy, Table) or not self._plain_murmur3 or self.map.seed:
            return []
        if len(strategy.table).bit_count() != 1:
            return []
        table = list(map(self.names.__getitem__, strategy.table))
        for key in (*self.pins, *self._key_labels):
            table[strategy.slot(key)] = ""
        return table

    @cached_property
    def shard(self) -> Callable[[Key], str]:
        """The function that gives a key's shard."""
        table, murmur3, encode, slow_path = self._fast_table, mmh3.hash, self.encode, self._shard
        mask = len(table) - 1

        def fast_path(key: Any) -> str:
            try:
                data = key if type(key) is str else str(key) if type(key) is int else encode(key)
                return table[murmur3(data) & mask] or slow_path(key)
            except ValueError:
                return slow_path(key)

        return fast_path if table else slow_path

    def _shard(self, key: Key) -> str:
        data = self.encode(key)
        if data in self.pins:
            return self.pins[data]
        if data in self._key_labels or data.startswith(self._prefixes):
            return self._ranking(data).of(data)[0]
        return self.names[self.strategy.position(data)]

    def shards(self, keys: Iterable[Any], *, compiled: bool = True) -> list[str]:
        """The shard of each key of a list, a NumPy array or an Arrow array.

        Large batches go through a compiled kernel. It takes a few tenths of a second to load, so a caller
        that will not come back, or must never pause, does better without.
        """
        batch = as_batch(keys) if compiled else as_list(keys)
        if compiled and self._compilable and len(batch) >= COMPILED_FROM_KEYS and not CLIENT_ONLY:
            return self._shards_compiled(batch)
        listed = as_list(batch)
        if table := self._fast_table:
            murmur3, mask, slow_path = mmh3.hash, len(table) - 1, self._shard
            with suppress(TypeError, ValueError):  # mmh3 takes only text and bytes
                return [table[murmur3(key) & mask] or slow_path(key) for key in listed]
        return list(map(self.shard, listed))

    def covering(self, keys: Iterable[Any]) -> list[str]:
        """`shards`, but a key that no range holds gets an empty name instead of an error."""
        listed = as_list(keys)
        with suppress(OutOfRange):
            return self.shards(listed, compiled=False)
        shards = [""] * len(listed)
        for row, key in enumerate(listed):
            with suppress(OutOfRange):
                shards[row] = self.shard(key)
        return shards

    def _shards_compiled(self, batch: Batch) -> list[str]:
        import numpy as np

        from samegrain.hashing.bulk import hash_chunks

        assert isinstance(self.strategy, Hashed)
        names, shards = np.array(self.names, object), list[str]()
        for values in hash_chunks(batch, self.map):
            positions = self.strategy.owners(values)
            if self.pins or self._key_labels:
                rows = self._maybe_overridden.take(values.astype(np.uint16)).nonzero()[0]
                suspects = map(self.encode, pick(batch, (rows + len(shards)).tolist()))
                positions[rows] = list(map(self._overridden_positions.get, suspects, positions[rows].tolist()))
            shards += names.take(positions).tolist()
        return shards

    @cached_property
    def _overridden_positions(self) -> dict[bytes, int]:
        positions = {name: position for position, name in enumerate(self.names)}
        return {key: positions[self._shard(key)] for key in (*self.pins, *self._key_labels)}

    @cached_property
    def _maybe_overridden(self) -> NDArray[Any]:
        """By the low 16 bits of the hash."""
        import numpy as np

        assert isinstance(self.strategy, Hashed)
        flags = np.zeros(1 << 16, bool)
        flags[[self.strategy.value(key) & 0xFFFF for key in self._overridden_positions]] = True
        return flags

    def labels(self, key: bytes, *, as_prefix: bool = False) -> frozenset[str]:
        """Those that a shard needs to hold this encoded key, or every key that starts with it."""
        by_prefix = (labels for prefix, labels in self._prefix_labels.items() if key.startswith(prefix))
        return frozenset(() if as_prefix else self._key_labels.get(key, ())).union(*by_prefix)

    def eligible(self, key: bytes, *, as_prefix: bool = False) -> dict[str, float]:
        """The shards, with their weights, that may hold this encoded key unless it is pinned."""
        return self._ranking(key, as_prefix).weights

    def _ranking(self, key: bytes, as_prefix: bool = False) -> Ranking:
        if key not in self._key_labels and not key.startswith(self._prefixes):
            return self._unrestricted
        labels = self.labels(key, as_prefix=as_prefix)
        if labels not in self._labelled:
            fitting = (shard for shard in self.map.shards if labels.issubset(shard.labels) and not shard.dedicated)
            self._labelled[labels] = Ranking({shard.name: shard.weight for shard in fitting})
        return self._labelled[labels]

    def shard_given_record(self, key: bytes, recorded: str | None) -> str:
        """The shard of an encoded key, given what a directory has recorded for it."""
        if recorded and key not in self.pins and recorded in self.eligible(key):
            return recorded
        return self.shard(key)

    def holder(self, key: bytes, recorded: str | None = None) -> str:
        """`shard_given_record`, or empty: a pin in another version can place a key that no range holds."""
        try:
            return self.shard_given_record(key, recorded)
        except (OutOfRange, InvalidInput):
            return ""

    def holders(self, keys: list[Any]) -> list[str]:
        """`holder` of each of the keys that another version of the map has accepted."""
        try:
            return self.shards(keys, compiled=False)
        except (OutOfRange, InvalidInput):
            return [self.holder(self.encode(key)) for key in keys]

    def replicas(self, key: Key, count: int, owner: str | None = None) -> list[str]:
        """`count` distinct shards, the owner first. All of them satisfy the key's restrictions."""
        if count < 1:
            raise InvalidInput("ask for at least one replica", "INVALID_REPLICAS")
        chosen = self.preferred(self.encode(key), owner)
        if count > len(chosen):
            raise InvalidInput(f"only {len(chosen)} shards may hold this key, not {count}", "INVALID_REPLICAS")
        return chosen[:count]

    def fan_out(self, key: Key, owner: str | None = None) -> list[str]:
        """The shards that a key is spread over: its owner alone, unless it is salted."""
        data = self.encode(key)
        return self.preferred(data, owner)[: self.salts[data]] if data in self.salts else [owner or self.shard(data)]

    def preferred(self, key: bytes, owner: str | None) -> list[str]:
        """Every shard that may hold an encoded key: its owner, then the others by rank."""
        owner, others = owner or self.shard(key), self._ranking(key).of(key)
        if owner in others:
            others.remove(owner)
        return [owner, *others]

    def between(self, low: Key | None, high: Key | None) -> list[str]:
        """Every shard that may hold a key from `low` to `high`, inclusive. None leaves an end open."""
        if not isinstance(self.strategy, Ranges):
            return list(self.names)
        point = self.strategy.axis.point
        first = -inf if low is None else point(self.encode(low))
        last = inf if high is None else point(self.encode(high))
        if first > last:
            raise InvalidInput("the range ends before it starts", "INVALID_RANGE")
        touched = self.strategy.touching(first, last)
        for key in (*self.pins, *self._key_labels, *self.salts):
            with suppress(InvalidInput):  # a pinned key need not be a number or a date, and is then in no range
                touched += self.fan_out(key) if first <= point(key) <= last else []
        for prefix in self._prefixes:
            if self.map.strategy != "initials" or not prefix.strip() or first <= point(prefix) <= last:
                touched += self.eligible(prefix, as_prefix=True)
        return list(dict.fromkeys(touched))

    def tier(self, key: Key, today: date) -> str:
        """`hot`, `warm` or `cold`: that of the key's range, or of its own date if no range holds it."""
        dates = self._dates()
        day = dates.axis.point(self.encode(key))
        interval = dates.holding(day)
        return dates.tier(interval.last if interval else day, today)

    def tiers(self, today: date) -> dict[str, str]:
        """The tier of each range, by its span, oldest first."""
        dates = self._dates()
        return {interval.span: dates.tier(interval.last, today) for interval in dates.intervals}

    def _dates(self) -> Ranges:
        if self.map.strategy != "dates" or not isinstance(self.strategy, Ranges):
            raise WrongState("only a map of dates has tiers", "WRONG_STRATEGY")
        return self.strategy
