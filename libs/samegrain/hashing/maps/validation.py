"""Map validation. Every map passes through `checked` before anyone routes by it."""

import re
from collections import Counter
from collections.abc import Iterable, Sized

from samegrain.errors import InvalidInput, LimitExceeded, NotFound
from samegrain.hashing.keys import check_storable, shown
from samegrain.hashing.maps.shard_map import NUMBERED, RANGED, Pin, Restriction, Salt, Shard, ShardMap
from samegrain.hashing.placement import Placement
from samegrain.hashing.strategies.hashed import ring_points

MAX_SHARDS = 2048
MAX_SLOTS = 131_072
MAX_RING_POINTS = 400_000
MAX_RANGES = 10_000
MAX_OVERRIDES = 10_000
MAX_PREFIXES = 100
MAX_LABELS = 32
MIN_WEIGHT, MAX_WEIGHT = 1e-3, 1e6

# A shard's name goes into file names and lines of output, and ketama needs HOST:PORT.
_NAME = re.compile(r"\w[\w.:@-]{0,127}")
_LABEL = re.compile(r"\w[\w.:/=-]{0,127}")


def invalid(message: str, reason: str = "INVALID_MAP") -> InvalidInput:
    return InvalidInput(message, reason)


def check_count(what: str, items: Sized, most: int) -> None:
    if len(items) > most:
        raise LimitExceeded(f"a map takes at most {most:,} {what}, not {len(items):,}", "MAP_TOO_LARGE")


def check_known(names: Iterable[str], shard_map: ShardMap) -> None:
    if unknown := sorted(set(names).difference(shard_map.names)):
        listed = ", ".join(shard_map.names[:20])
        raise NotFound(f"there is no shard {unknown[0][:128]!r}: the map has {listed}", "SHARD_NOT_FOUND")


def check_shards(shard_map: ShardMap) -> None:
    check_count("shards", shard_map.shards, MAX_SHARDS)
    for shard in shard_map.shards:
        _check_shard(shard)
        if shard.weight != 1 and shard_map.strategy in (*NUMBERED, *RANGED):
            raise invalid(f"the {shard_map.strategy} strategy cannot weigh shards: slots and ring can")
    if repeated := [name for name, count in Counter(shard_map.names).items() if count > 1]:
        raise invalid(f"shard {repeated[0]} is listed twice")
    if not shard_map.shards:
        raise invalid("a map needs at least one shard")
    if not shard_map.weights:
        raise invalid("a map needs at least one shard that is not dedicated to a key")


def _check_shard(shard: Shard) -> None:
    if not _NAME.fullmatch(shard.name):
        raise invalid(f"a shard's name is 1 to 128 letters, digits and _.:@-, unlike {shard.name[:128]!r}")
    if not MIN_WEIGHT <= shard.weight <= MAX_WEIGHT:
        raise invalid(f"the weight of shard {shard.name} must be from {MIN_WEIGHT} to {MAX_WEIGHT:,.0f}")
    if len(shard.address) > 512 or not shard.address.isprintable():
        raise invalid(f"the address of shard {shard.name} must be at most 512 printable characters")
    check_count("labels on a shard", shard.labels, MAX_LABELS)
    for label in shard.labels:
        if not _LABEL.fullmatch(label):
            raise invalid(f"a label is 1 to 128 letters, digits and _.:/=-, unlike {label[:128]!r}")


def checked(shard_map: ShardMap) -> ShardMap:
    check_shards(shard_map)
    if shard_map.strategy in RANGED:
        _check_ranges(shard_map)
    # Ketama scales the weights to a mean of 1.
    sizes = [1.0] * len(shard_map.weights) if shard_map.strategy == "ketama" else shard_map.weights.values()
    if sum(ring_points(shard_map.vnodes, size) for size in sizes) > MAX_RING_POINTS:
        raise LimitExceeded(f"a ring takes at most {MAX_RING_POINTS:,} points: use fewer vnodes", "MAP_TOO_LARGE")
    overrides: list[Pin | Restriction | Salt] = [*shard_map.pins, *shard_map.restrictions, *shard_map.salts]
    check_count("pins, restrictions and salts", overrides, MAX_OVERRIDES)
    check_count("restricted prefixes", [rule for rule in shard_map.restrictions if rule.prefix], MAX_PREFIXES)
    for each in overrides:
        check_storable(each.key)
    _check_overrides(Placement(shard_map))
    return shard_map


def _check_ranges(shard_map: ShardMap) -> None:
    if not shard_map.ranges:
        raise invalid(f"the {shard_map.strategy} strategy needs to be told what each shard holds")
    check_count("ranges", shard_map.ranges, MAX_RANGES)
    holders = {each.shard for each in shard_map.ranges} | ({shard_map.default_shard} - {""})
    check_known(holders, shard_map)
    if dedicated := sorted(holders - shard_map.weights.keys()):
        raise invalid(f"shard {dedicated[0]} cannot both hold a range and be dedicated to a key")


def _check_overrides(placement: Placement) -> None:
    shards = {shard.name: shard for shard in placement.map.shards}
    check_known(placement.pins.values(), placement.map)
    pinned = Counter(placement.pins.values())
    for key, name in placement.pins.items():
        if missing := placement.labels(key).difference(shards[name].labels):
            raise invalid(f"{shown(key)} is restricted to the label {min(missing)}, which shard {name} lacks")
        if shards[name].dedicated and pinned[name] > 1:
            raise invalid(f"shard {name} is dedicated to one key")
    for rule in placement.map.restrictions:
        needs_a_home = rule.prefix or rule.key not in placement.pins
        if needs_a_home and not placement.eligible(rule.key, as_prefix=rule.prefix):
            labels = " and ".join(sorted(placement.labels(rule.key, as_prefix=rule.prefix)))
            raise invalid(f"{shown(rule.key)} is restricted to shards labelled {labels[:200]}, and there would be none")
    for key, ways in placement.salts.items():
        available = len({placement.shard(key), *placement.eligible(key)})
        if not 2 <= ways <= available:
            raise invalid(f"{shown(key)} cannot be salted {ways} ways: {available} shards may hold it")
