"""The strategies that place a key by its hash. Each answers with a position in the map's list of shards."""

from __future__ import annotations

import hashlib
import struct
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

from samegrain.hashing.functions import hash_function
from samegrain.hashing.keys import encode, encode_folded
from samegrain.hashing.maps.shard_map import RINGS, ShardMap

if TYPE_CHECKING:
    from numpy.typing import NDArray

_JUMP_MULTIPLIER, _U64 = 2862933555777941757, 2**64 - 1


def jump_bucket(value: int, buckets: int) -> int:
    """Lamping and Veach's jump consistent hash of the low 64 bits of `value`."""
    bucket = following = 0
    while following < buckets:
        bucket = following
        value = (value * _JUMP_MULTIPLIER + 1) & _U64
        following = int((bucket + 1) * (2147483648.0 / ((value >> 33) + 1)))
    return bucket


class Hashed(ABC):
    def __init__(self, shard_map: ShardMap) -> None:
        self.value = hash_function(shard_map.hash, seed=shard_map.seed, bits=shard_map.bits, sign=shard_map.sign)
        self._map = shard_map
        self._open = [position for position, shard in enumerate(shard_map.shards) if not shard.dedicated]

    def position(self, key: bytes) -> int:
        return self.owner(self.value(key))

    @abstractmethod
    def owner(self, value: int) -> int:
        """Of a hash value."""

    @abstractmethod
    def owners(self, values: NDArray[Any]) -> NDArray[Any]:
        """`owner` of each."""


class Table(Hashed):
    """The hash modulo a table's length. Plain modulo is a table with one slot for each shard."""

    @cached_property
    def table(self) -> tuple[int, ...]:
        return self._map.slots or tuple(self._open)

    @cached_property
    def _array(self) -> NDArray[Any]:
        import numpy as np

        return np.array(self.table, np.uint16)

    def position(self, key: bytes) -> int:
        return self.table[self.value(key) % len(self.table)]

    def slot(self, key: bytes) -> int:
        return self.value(key) % len(self.table)

    def owner(self, value: int) -> int:
        return self.table[value % len(self.table)]

    def owners(self, values: NDArray[Any]) -> NDArray[Any]:
        size = len(self.table)
        slots = values % size if size & (size - 1) else values & (size - 1)
        owners: NDArray[Any] = self._array.take(slots.astype("intp"))
        return owners


class Ring(Hashed):
    """Each shard has points on a circle; a key belongs to the first point at or after its hash."""

    def __init__(self, shard_map: ShardMap) -> None:
        super().__init__(shard_map)
        points = sorted(self._ketama_points() if shard_map.strategy == "ketama" else self._named_points())
        self.points = [point for point, _ in points]
        self._owners = [position for _, position in (*points, points[0])]

    def _named_points(self) -> Iterator[tuple[int, int]]:
        encoded = encode_folded if self._map.fold_case else encode
        for position in self._open:
            shard = self._map.shards[position]
            for index in range(ring_points(self._map.vnodes, shard.weight)):
                name = self._map.point_name.replace("{index}", str(index)).replace("{shard}", shard.name)
                yield self.value(encoded(name)), position

    def _ketama_points(self) -> Iterator[tuple[int, int]]:
        total_weight = sum(map(Fraction, self._map.weights.values()), Fraction())
        for position in self._open:
            shard = self._map.shards[position]
            for index in range(self._ketama_digests(shard.weight, total_weight)):
                digest = hashlib.md5(f"{shard.name}-{index}".encode(), usedforsecurity=False).digest()
                yield from ((point, position) for point in struct.unpack("<4I", digest))

    def _ketama_digests(self, weight: float, total_weight: Fraction) -> int:
        vnodes, count = self._map.vnodes, len(self._open)
        if self._map.precision != "single":
            return vnodes * count * Fraction(weight) // (4 * total_weight)
        # libmemcached rounds each step to a float, which can leave a whole number of digests just short.
        share = _single(_single(weight) / _single(float(total_weight)))
        return int(_single(_single(share * vnodes) / 4 * count))

    @cached_property
    def _arrays(self) -> tuple[NDArray[Any], NDArray[Any]]:
        import numpy as np

        return np.array(self.points, np.uint64 if self.points[-1] <= _U64 else object), np.array(self._owners)

    def owner(self, value: int) -> int:
        return self._owners[bisect_left(self.points, value)]

    def owners(self, values: NDArray[Any]) -> NDArray[Any]:
        points, owners = self._arrays
        return owners.take(points.searchsorted(values))


class Jump(Hashed):
    def owner(self, value: int) -> int:
        return self._open[jump_bucket(value, len(self._open))]

    def owners(self, values: NDArray[Any]) -> NDArray[Any]:
        import numpy as np

        states = (values & _U64 if values.dtype == object else values).astype(np.uint64)
        buckets, rows = np.zeros(len(values), np.intp), np.arange(len(values))
        while len(rows):
            states = states * np.uint64(_JUMP_MULTIPLIER) + np.uint64(1)
            following = (buckets[rows] + 1) * (2147483648.0 / ((states >> 33) + 1))
            jumping = np.flatnonzero(following < len(self._open))
            rows, states = rows[jumping], states[jumping]
            buckets[rows] = following[jumping]
        return np.array(self._open).take(buckets)


def _single(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def ring_points(vnodes: int, weight: float) -> int:
    return max(1, int(vnodes * weight))


def hashed(shard_map: ShardMap) -> Hashed:
    if shard_map.strategy in RINGS:
        return Ring(shard_map)
    return Jump(shard_map) if shard_map.strategy == "jump" else Table(shard_map)
