"""Move plans: which keys a change would move, and between which shards."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from samegrain.hashing.functions import HASHES
from samegrain.hashing.maps.shard_map import NUMBERED, ShardMap
from samegrain.hashing.placement import Placement
from samegrain.hashing.strategies.hashed import Hashed, Ring, Table
from samegrain.hashing.strategies.ranges import Categories, Ranges

PROBES = 32768
MAX_EXACT_PERIOD = 1 << 18
NEEDLESS_SHARE = 0.01


@dataclass(frozen=True)
class Move:
    source: str = ""
    """Empty for keys that had no shard; likewise `target`."""
    target: str = ""
    share: float = 0.0
    """Of all keys. A map of ranges cannot know, and gives `span` instead."""
    span: str = ""


@dataclass(frozen=True)
class KeyMove:
    """A pinned, restricted or salted key whose shards change."""

    key: bytes = b""
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    prefix: bool = False


@dataclass(frozen=True)
class Plan:
    moves: tuple[Move, ...] = ()
    keys: tuple[KeyMove, ...] = ()
    share: float = 0.0
    least_share: float = 0.0
    """The least that any strategy would move to give the shards their new shares."""
    needs_confirmation: bool = False

    @property
    def wasteful(self) -> bool:
        return self.share > self.least_share + NEEDLESS_SHARE

    @property
    def moves_keys(self) -> bool:
        """Whether rows that exist may have to move. A key that had no shard has none."""
        return any(move.source for move in self.moves) or any(move.before for move in self.keys)


def plan(before: ShardMap, after: ShardMap) -> Plan:
    old, new = Placement(before), Placement(after)
    keys = tuple(key_moves(old, new, {}))
    if not isinstance(old.strategy, Hashed) or not isinstance(new.strategy, Hashed):
        return Plan(tuple(_span_moves(old, new)), keys)
    if isinstance(old.strategy, Ring) and isinstance(new.strategy, Ring):
        pairs = _arcs(old.strategy, new.strategy, _hash_space(before))
    else:
        probes = _probes(before, old.strategy, new.strategy)
        pairs = Counter(zip(_owners(old.strategy, probes), _owners(new.strategy, probes), strict=True))
    flows = {(old.names[source], new.names[target]): count for (source, target), count in pairs.items()}
    return plan_of_flows(flows, pairs.total(), keys, confirm_large=after.strategy in NUMBERED)


def plan_of_flows(
    flows: Mapping[tuple[str, str], int], total: int, keys: tuple[KeyMove, ...], *, confirm_large: bool = False
) -> Plan:
    """From how many of `total` keys go from one shard to another. With `confirm_large`, a large move is flagged."""
    moves = tuple(Move(source, to, count / total) for (source, to), count in sorted(flows.items()) if source != to)
    gains: dict[str, float] = {}
    for move in moves:
        gains[move.source] = gains.get(move.source, 0) - move.share
        gains[move.target] = gains.get(move.target, 0) + move.share
    share, least = math.fsum(move.share for move in moves), math.fsum(max(gain, 0) for gain in gains.values())
    return Plan(moves, keys, share, least, confirm_large and share > min(least, 0.5) + NEEDLESS_SHARE)


def shares(shard_map: ShardMap) -> dict[str, float]:
    """Each shard's share of evenly hashed keys. Empty for a map of ranges."""
    strategy = Placement(shard_map).strategy
    if not isinstance(strategy, Hashed):
        return {}
    counts = Counter(_owners(strategy, _probes(shard_map, strategy, strategy)))
    return {name: counts[position] / counts.total() for position, name in enumerate(shard_map.names)}


def _owners(strategy: Hashed, probes: range) -> Iterable[int]:
    if isinstance(strategy, Table) and probes == range(len(strategy.table)):
        return strategy.table
    return map(strategy.owner, probes)


def _probes(shard_map: ShardMap, old: Hashed, new: Hashed) -> range:
    """Hash values that stand for all: one whole period of two tables, or else an evenly spaced sample."""
    if isinstance(old, Table) and isinstance(new, Table):
        period = math.lcm(len(old.table), len(new.table))
        # 7,919 is a prime above the most shards, so the sample meets every remainder equally often.
        return range(period) if period <= MAX_EXACT_PERIOD else range(0, 7919 * PROBES, 7919)
    space = _hash_space(shard_map)
    return range(0, space, space // PROBES | 1)


def _hash_space(shard_map: ShardMap) -> int:
    return 1 << (shard_map.bits or HASHES[shard_map.hash].usual_bits or 64)


def _arcs(old: Ring, new: Ring, space: int) -> Counter[tuple[int, int]]:
    """How many hash values go from each position to each other. A sample would miss a single short arc."""
    points, lengths = sorted({*old.points, *new.points}), Counter[tuple[int, int]]()
    for start, end in pairwise([points[-1] - space, *points]):
        lengths[old.owner(end), new.owner(end)] += end - start
    return lengths


def overridden_keys(*maps: ShardMap) -> list[bytes]:
    restricted = {rule.key for each in maps for rule in each.restrictions if not rule.prefix}
    pinned = {pin.key for each in maps for pin in each.pins}
    return sorted(restricted | pinned | {salt.key for each in maps for salt in each.salts})


def key_moves(old: Placement, new: Placement, recorded: Mapping[bytes, str]) -> Iterator[KeyMove]:
    """`recorded` is what a directory has for the `overridden_keys`."""
    rules = (*old.map.restrictions, *new.map.restrictions)
    for key in overridden_keys(old.map, new.map):
        before, after = _holders(old, key, recorded.get(key)), _holders(new, key, recorded.get(key))
        if before != after:
            yield KeyMove(key, before, after)
    for prefix in sorted({rule.key for rule in rules if rule.prefix}):
        was, now = (each.eligible(prefix, as_prefix=True) for each in (old, new))
        if was != now or bool(old.labels(prefix, as_prefix=True)) != bool(new.labels(prefix, as_prefix=True)):
            yield KeyMove(prefix, tuple(was), tuple(now), prefix=True)


def _holders(placement: Placement, key: bytes, recorded: str | None) -> tuple[str, ...]:
    owner = placement.holder(key, recorded)
    return tuple(placement.fan_out(key, owner)) if owner else ()


def _span_moves(old: Placement, new: Placement) -> Iterator[Move]:
    was, now = old.strategy, new.strategy
    outside = old.map.default_shard, new.map.default_shard
    if isinstance(was, Categories) and isinstance(now, Categories):
        for category in sorted({*was.owners, *now.owners}):
            source, target = was.owners.get(category, outside[0]), now.owners.get(category, outside[1])
            if source != target:
                yield Move(source, target, span=category.decode())
    elif isinstance(was, Ranges) and isinstance(now, Ranges):
        cuts = sorted({cut for each in (*was.intervals, *now.intervals) for cut in (each.first, each.last + 1)})
        for first, stop in pairwise(cuts):
            here, there = was.holding(first), now.holding(first)
            source, target = here.shard if here else outside[0], there.shard if there else outside[1]
            if source != target and (here or there):
                yield Move(source, target, span=was.axis.span(first, stop - 1))
    if outside[0] != outside[1]:
        yield Move(*outside, span="everything else")
