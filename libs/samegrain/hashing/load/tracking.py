"""Tracks a map's load by shard and by key, in bounded memory, from samples of its lookups."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from samegrain.errors import InvalidInput
from samegrain.hashing.batches import Batch, as_list, pick

TRACKED_KEYS = 512
TRACKED_KEY_BYTES = 32 << 10
HALF_LIFE_S = 300.0
EXACT_LOOKUPS = 256
MAX_SAMPLES = 4096
MAX_REPORTED_KEYS = 10_000
MAX_LOAD = 1e18


@dataclass(frozen=True)
class KeyLoad:
    key: bytes = b""
    load: float = 0.0
    shard: str = ""


@dataclass(frozen=True)
class ShardLoad:
    shard: str = ""
    load: float = 0.0


class Tracked(NamedTuple):
    seen: float
    credited: float
    shard: str


@dataclass
class Load:
    """Load per shard, and the heaviest keys by Space-Saving, pruned in batches.

    A new key is ranked as if it had all the load of the heaviest key dropped so far, so a steadily heavy key
    gets in however late it starts. The load given for it is only what was seen.
    """

    shards: dict[str, float] = field(default_factory=dict)
    keys: dict[bytes, Tracked] = field(default_factory=dict)
    credit: float = 0.0

    def add(self, shard: str, load: float, key: bytes | None = None) -> None:
        self.shards[shard] = self.shards.get(shard, 0.0) + load
        if key is not None:
            self._track(key, load, shard)
            if len(self.keys) > 2 * TRACKED_KEYS:
                self.prune()

    def merge(self, other: "Load") -> None:
        for shard, load in other.shards.items():
            self.add(shard, load)
        for key, tracked in other.keys.items():
            self._track(key, tracked.seen, tracked.shard)
        self.prune()

    def _track(self, key: bytes, load: float, shard: str) -> None:
        seen, credited, _ = self.keys.get(key) or (0.0, self.credit, shard)
        self.keys[key] = Tracked(seen + load, credited, shard)

    def prune(self) -> None:
        ranked = sorted(self.keys.items(), key=lambda item: -item[1].seen - item[1].credited)
        kept = sum(size <= TRACKED_KEY_BYTES for size in accumulate(len(key) for key, _ in ranked[:TRACKED_KEYS]))
        if kept < len(ranked):
            self.keys, self.credit = dict(ranked[:kept]), ranked[kept][1].seen + ranked[kept][1].credited

    def fade(self, elapsed_s: float) -> None:
        factor = 0.5 ** (max(elapsed_s, 0) / HALF_LIFE_S)
        self.shards = {shard: load * factor for shard, load in self.shards.items()}
        self.keys = {key: Tracked(seen * factor, more * factor, at) for key, (seen, more, at) in self.keys.items()}
        self.credit *= factor

    def heaviest(self) -> list[KeyLoad]:
        found = (KeyLoad(key, tracked.seen, tracked.shard) for key, tracked in self.keys.items())
        return sorted(found, key=lambda each: (-each.load, each.key))


class Sampler:
    """An unbiased sample of lookups: all of the first few since the last drain, then a falling share of them.

    Callers count `until_next` down themselves, which is all that most lookups pay. Threads may share it: a race
    can only lose a sample.
    """

    def __init__(self, rng: random.Random) -> None:
        self._random = rng
        self._samples: list[tuple[Any, float]] = []
        self.until_next, self._stride, self._lookups = 1, 1, 0

    def hit(self, key: Any) -> None:
        """For the lookup at which `until_next` ran out."""
        self._samples.append((key, self._stride))
        self._count(self._stride)

    def hit_batch(self, batch: Batch) -> None:
        self.add(sample(batch, min(math.ceil(len(batch) / self._stride), 2 * EXACT_LOOKUPS), self._random))
        self._count(len(batch))

    def add(self, samples: Iterable[tuple[Any, float]]) -> None:
        self._samples += samples
        while len(kept := self._samples) > MAX_SAMPLES:
            self._samples = [(key, 2 * load) for key, load in kept if self._random.random() < 0.5]

    def drain(self) -> list[tuple[Any, float]]:
        """The samples since the last call, each with the load that it stands for."""
        samples, self._samples = self._samples, []
        self.until_next, self._stride, self._lookups = 1, 1, 0
        return samples

    def _count(self, lookups: int) -> None:
        """The stride grows with the lookups, so samples grow only with their logarithm."""
        self._lookups += lookups
        self._stride = stride = 1 + self._lookups // EXACT_LOOKUPS
        # Geometric gaps keep the sample unbiased when traffic is periodic.
        self.until_next = 1 + int(math.log1p(-self._random.random()) / math.log1p(-1 / stride)) if stride > 1 else 1


def sample(batch: Batch, count: int, rng: random.Random) -> list[tuple[Any, float]]:
    """Up to `count` keys of a batch, each with the number that it stands for."""
    size = len(batch)
    rows = rng.choices(range(size), k=count) if count < size else list(range(size))
    return [(key, size / len(rows)) for key in pick(batch, rows)]


def tally(keys: Iterable[bytes], loads: Iterable[float] | None = None) -> Mapping[bytes, float]:
    """Each distinct key's load: the sum of those given for it, or else the number of times that it comes."""
    if loads is None:
        return Counter(keys)
    listed, amounts = list(keys), as_list(loads)
    usable = (hasattr(amount, "__float__") and 0 <= amount <= MAX_LOAD for amount in amounts)
    if len(listed) != len(amounts) or not all(usable):
        raise InvalidInput("give one load for each key: a number of 0 or more", "INVALID_LOAD")
    totals = dict.fromkeys(listed, 0.0)
    for key, amount in zip(listed, amounts, strict=True):
        totals[key] += float(amount)
    return totals
