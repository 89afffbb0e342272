"""Comparing hashes and strategies on a user's own keys."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.hashing.batches import as_list
from samegrain.hashing.functions import has_kernel, hash_function
from samegrain.hashing.keys import encode, encode_folded, shown
from samegrain.hashing.load.tracking import tally
from samegrain.hashing.maps.changes import Change, apply
from samegrain.hashing.maps.creation import new_map
from samegrain.hashing.maps.shard_map import ShardMap
from samegrain.hashing.maps.validation import MAX_SHARDS
from samegrain.hashing.strategies.hashed import hashed

COMPARED_HASHES = ("murmur3", "sha256", "sha512", "md5", "fnv1a", "crc32", "identity", "codepoints")
COMPARED_STRATEGIES = ("slots", "ring", "jump", "modulo", "kafka", "redis", "ketama")
OWN_HASH = ("kafka", "redis", "ketama")
KEYS_PER_SHARD = 20
"""With fewer distinct keys than this, chance alone leaves the fullest of ten shards about a third over."""
COMPILED_FROM_KEYS = 100_000
"""Fewer are hashed one by one in less time than the kernels take to load."""


@dataclass(frozen=True)
class Trial:
    strategy: str
    hash: str
    shares: tuple[float, ...]
    """Of the load, by shard."""
    peak_to_mean: float
    moved: float
    """The share of the load that moves when one shard is added."""


@dataclass(frozen=True)
class Analysis:
    keys: int
    distinct_keys: int
    least_moved: float
    trials: tuple[Trial, ...]
    warnings: tuple[str, ...]


def analyze(
    keys: Iterable[Any],
    shards: int = 10,
    *,
    loads: Iterable[float] | None = None,
    hashes: Sequence[str] = (),
    strategies: Sequence[str] = (),
    fold_case: bool = False,
) -> Analysis:
    """Place the keys on `shards` shards and on one more, every way. A key counts each time it comes, or by its load."""
    if not 1 <= shards < MAX_SHARDS:
        raise InvalidInput(f"compare on 1 to {MAX_SHARDS - 1:,} shards", "INVALID_MAP")
    if unknown := set(strategies).difference(COMPARED_STRATEGIES):
        raise InvalidInput(f"cannot compare {min(unknown)!r}: choose from {', '.join(COMPARED_STRATEGIES)}")
    encoded = list(map(encode_folded if fold_case else encode, as_list(keys)))
    totals = tally(encoded, loads)
    if not (total := sum(totals.values())):
        raise InvalidInput("there are no keys to compare on, or none has any load", "NO_KEYS")
    distinct, weights = list(totals), np.array(list(totals.values())) / total
    if not hashes:
        integers = all(key.removeprefix(b"-").isdigit() and len(key) < 40 for key in distinct)
        hashes = [name for name in COMPARED_HASHES if integers or name != "identity"]

    warnings = list(_warnings(distinct, weights, shards))
    trials: list[Trial] = []
    for name, drafts in _maps_by_hash(shards, hashes, strategies or COMPARED_STRATEGIES).items():
        values = _values(drafts[0], distinct)
        order = values.argsort()  # a ring is searched far faster for values in order
        values, ordered_weights = values[order], weights[order]
        spread = 1 + np.count_nonzero(values[1:] != values[:-1])
        if spread < KEYS_PER_SHARD * shards and spread < 0.9 * len(distinct):
            warnings.append(f"{name} gives these {len(distinct):,} keys only {spread:,} distinct values")
        trials += [_trial(draft, values, ordered_weights) for draft in drafts]
    return Analysis(len(encoded), len(distinct), 1 / (shards + 1), tuple(trials), tuple(warnings))


def _warnings(keys: Sequence[bytes], weights: NDArray[Any], shards: int) -> Iterator[str]:
    if len(keys) < KEYS_PER_SHARD * shards:
        yield f"low cardinality: {len(keys):,} distinct keys cannot spread evenly on {shards} shards; use a finer key"
    heaviest = int(weights.argmax())
    if weights[heaviest] * shards > 1 and len(keys) > shards:
        share = f"{weights[heaviest]:.0%}"
        yield f"the key {shown(keys[heaviest])} makes {share} of the load, more than a shard's share: salt it"


def _maps_by_hash(shards: int, hashes: Sequence[str], strategies: Sequence[str]) -> dict[str, list[ShardMap]]:
    names = [f"shard-{number:04}" for number in range(shards)]
    maps: dict[str, list[ShardMap]] = {}
    for strategy in strategies:
        for name in [""] if strategy in OWN_HASH else hashes:
            if (strategy, name) != ("ring", "identity") or len(hashes) == len(strategies) == 1:
                made = new_map(names, strategy=strategy, hash=name)
                maps.setdefault(f"{made.hash} ({strategy})" if made.sign != "unsigned" else made.hash, []).append(made)
    return maps


def _values(shard_map: ShardMap, keys: list[bytes]) -> NDArray[Any]:
    if len(keys) >= COMPILED_FROM_KEYS and has_kernel(shard_map.hash, shard_map.bits, shard_map.sign):
        from samegrain.hashing.bulk import hash_chunks

        return np.concatenate(list(hash_chunks(keys, shard_map)), dtype=np.uint64)
    values = list(map(hash_function(shard_map.hash, sign=shard_map.sign), keys))
    try:
        return np.array(values, np.uint64)
    except OverflowError:
        return np.array(values, object)


def _trial(before: ShardMap, values: NDArray[Any], weights: NDArray[Any]) -> Trial:
    count = len(before.shards)
    after = apply(before, Change.of(add=[f"shard-{count:04}"]))
    owners = hashed(before).owners(values)
    shares = np.bincount(owners, weights, count)
    moved = weights[owners != hashed(after).owners(values)].sum()
    return Trial(before.strategy, before.hash, tuple(shares.tolist()), float(shares.max() * count), float(moved))
