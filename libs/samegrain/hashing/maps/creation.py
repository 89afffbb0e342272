"""Creating a map: the defaults of each strategy, and the initial assignment of slots."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from samegrain.hashing.functions import HASHES, REDIS_SLOTS, UNMIXED, hash_function
from samegrain.hashing.keys import Key, as_text, encode
from samegrain.hashing.maps.shard_map import NUMBERED, RANGED, SLOTTED, STRATEGIES, Range, Shard, ShardMap
from samegrain.hashing.maps.validation import MAX_SLOTS, check_known, check_shards, checked, invalid
from samegrain.hashing.strategies import slots
from samegrain.hashing.strategies.axes import Numbers
from samegrain.hashing.strategies.ranges import split_alphabet

DEFAULT_SLOTS = 65536

Shards: TypeAlias = Iterable[str | int | Shard] | Mapping[str, float]
Spans: TypeAlias = Iterable[Range] | Mapping[str, Key | list[Key] | tuple[Key, ...] | set[Key]]

# The default partitioners of Kafka's Java client and of librdkafka: how each reads its hash.
_KAFKA_SIGNS = {"murmur2": "mask", "crc32": "unsigned"}
_POINT_PARTS = ("{shard}", "{index}")
_HASHING = {"hash": "murmur3", "seed": 0, "bits": 0, "fold_case": False}
_TABLE = {"slots": (), "ranges": (), "tuned": False}
_VALUES = {"ranges": (), "default_shard": ""}
# For each strategy: the options that may be chosen, with their defaults, and those that it fixes.
_OPTIONS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "slots": ({**_HASHING, **_TABLE, "sign": "unsigned", "slot_count": DEFAULT_SLOTS}, {}),
    "directory": ({**_HASHING, **_TABLE, "slot_count": DEFAULT_SLOTS}, {"sign": "unsigned"}),
    "redis": (_TABLE, {"hash": "redis", "sign": "unsigned", "slot_count": REDIS_SLOTS}),
    "modulo": ({**_HASHING, "sign": "unsigned"}, {}),
    "kafka": ({"hash": "murmur2"}, {}),
    "jump": (_HASHING, {"sign": "unsigned"}),
    "ring": ({**_HASHING, "vnodes": 160, "point_name": "{shard}-{index}"}, {"sign": "unsigned"}),
    "ketama": ({"vnodes": 160, "precision": "single"}, {"hash": "ketama", "sign": "unsigned"}),
    "initials": ({**_VALUES, "fold_case": False}, {}),
    "numbers": (_VALUES, {}),
    "dates": ({**_VALUES, "hot_days": 30, "warm_days": 365, "id_epoch_ms": 0, "id_time_shift": 0}, {}),
    "list": ({**_VALUES, "fold_case": False}, {}),
}


def as_shards(shards: Shards) -> tuple[Shard, ...]:
    """From names, `Shard`s, or weights by name."""
    if isinstance(shards, str):
        raise invalid(f"give a list of shards, such as {shards[:80].split(',')}")
    if isinstance(shards, Mapping):
        return tuple(Shard(str(name), weight=weight) for name, weight in shards.items())
    return tuple(shard if isinstance(shard, Shard) else Shard(str(shard)) for shard in shards)


def as_ranges(ranges: Spans) -> tuple[Range, ...]:
    """From `Range`s, or from one span or a list of them by shard."""
    if not isinstance(ranges, Mapping):
        return tuple(ranges)
    return tuple(
        Range(str(shard), as_text(encode(span)))
        for shard, spans in ranges.items()
        for span in (spans if isinstance(spans, list | tuple | set) else [spans])
    )


def holders(ranges: Iterable[Range], default_shard: str) -> list[str]:
    """The shards of a map that is given by its ranges alone."""
    return list(dict.fromkeys([each.shard for each in ranges] + ([default_shard] if default_shard else [])))


def new_map(shards: Shards = (), *, ranges: Spans = (), **options: Any) -> ShardMap:
    """A complete, valid map. The options are the fields of `ShardMap`."""
    return complete(ShardMap(as_shards(shards), ranges=as_ranges(ranges), **options))


def complete(draft: ShardMap) -> ShardMap:
    """Spell out every default, so that the map places keys the same way if a later release has other ones."""
    if draft.pins or draft.restrictions or draft.salts:
        raise invalid("create the map first, then add its pins, restrictions and salts in a change")
    if not draft.shards:
        draft = replace(draft, shards=as_shards(holders(draft.ranges, draft.default_shard)))
    draft = _with_defaults(replace(draft, slot_count=draft.slot_count or len(draft.slots)))
    check_shards(draft)
    if draft.strategy in SLOTTED:
        hash_function(draft.hash, bits=draft.bits)  # sharing slots out needs the hash to be a real one
        return checked(with_owners(replace(draft, tuned=bool(draft.slots or draft.ranges)), _first_owners(draft)))
    if draft.strategy == "initials" and not draft.ranges:
        draft = replace(draft, ranges=split_alphabet(list(draft.weights)))
    return checked(with_owners(draft, ()))


def with_owners(shard_map: ShardMap, owners: Sequence[str]) -> ShardMap:
    """With this slot table, and with its shards in order of name unless their order means something."""
    if shard_map.strategy not in (*NUMBERED, *RANGED):
        shard_map = replace(shard_map, ranges=(), shards=tuple(sorted(shard_map.shards, key=lambda shard: shard.name)))
    positions = {name: position for position, name in enumerate(shard_map.names)}
    if dedicated := sorted(set(owners) - shard_map.weights.keys()):
        check_known(dedicated, shard_map)
        raise invalid(f"shard {dedicated[0]} is dedicated to a key, so it can hold no slot")
    return replace(shard_map, slots=tuple(map(positions.__getitem__, owners)), slot_count=len(owners))


def _with_defaults(draft: ShardMap) -> ShardMap:
    strategy = draft.strategy or "slots"
    if strategy not in STRATEGIES:
        raise invalid(f"there is no strategy {strategy[:80]!r}: choose from {', '.join(STRATEGIES)}")
    defaults, fixed = _OPTIONS[strategy]
    if strategy == "kafka":
        if not (sign := _KAFKA_SIGNS.get(draft.hash or defaults["hash"])):
            raise invalid("the kafka strategy hashes with murmur2, as Java clients do, or crc32, as librdkafka does")
        fixed = {"sign": sign}
    blank = vars(ShardMap())
    given = {name: value for name, value in vars(draft).items() if value != blank[name]}
    for name, value in given.items():
        if name not in ("shards", "strategy", *defaults) and fixed.get(name) != value:
            raise invalid(f"the {strategy} strategy does not let you choose {name.replace('_', ' ')}")
    made = ShardMap(**{"strategy": strategy, **defaults, **fixed, **given})
    # In single precision, 4 vnodes can round down to no point for any shard.
    if made.vnodes < {"ring": 1, "ketama": 5 if made.precision == "single" else 4}.get(strategy, 0):
        raise invalid(f"{made.vnodes} vnodes are too few to give a shard a point")
    if made.precision not in ("", "single", "exact"):
        raise invalid(f"the precision is single or exact, not {made.precision[:80]!r}")
    if strategy == "ring":
        if made.hash == "identity":
            raise invalid("a ring hashes its shards' names too, so it cannot use the identity hash")
        if len(made.point_name) > 100 or not all(p in made.point_name for p in _POINT_PARTS):
            raise invalid("a ring needs a short point name that holds {shard} and {index}")
    check_tiers(made)
    if not 0 <= made.id_time_shift < 63 or (made.id_epoch_ms and not made.id_time_shift):
        raise invalid("dates from IDs need the IDs' epoch, and the number of bits below their time")
    return made


def check_tiers(shard_map: ShardMap) -> None:
    if not 0 <= (shard_map.hot_days or 0) <= (shard_map.warm_days or 0):
        raise invalid("a range is hot first and warm after: hot days cannot be negative or exceed warm days")


def _first_owners(draft: ShardMap) -> list[str]:
    count, names = draft.slot_count, draft.names
    if not 1 <= count <= MAX_SLOTS:
        raise invalid(f"a table has from 1 to {MAX_SLOTS:,} slots")
    if draft.slots:
        if draft.ranges or len(draft.slots) != count or not 0 <= min(draft.slots) <= max(draft.slots) < len(names):
            raise invalid(f"a slot table gives the position of a shard for each of {count:,} slots, and no ranges")
        return [names[position] for position in draft.slots]
    if draft.ranges:
        owners = assign_slots([""] * count, draft.ranges)
        if "" in owners:
            raise invalid(f"there is a gap: no shard has slot {owners.index('')}", "RANGE_GAP")
        return owners
    if draft.strategy == "redis":
        return slots.in_listed_order(draft.weights, count)
    return slots.reassign([""] * count, {}, draft.weights, scatter=needs_scatter(draft))


def needs_scatter(shard_map: ShardMap) -> bool:
    """Whether keys may crowd into one part of the table: the hash is unmixed, or too narrow to reach every slot."""
    bits = (shard_map.bits or HASHES[shard_map.hash].usual_bits) - (shard_map.sign != "unsigned")
    return shard_map.hash in UNMIXED or 1 << bits < shard_map.slot_count


def assign_slots(owners: Sequence[str], ranges: Iterable[Range]) -> list[str]:
    table, given = list(owners), bytearray(len(owners))
    for each in ranges:
        first, last = Numbers().parse(each.span)
        if first < 0 or last >= len(table):
            raise invalid(f"slots go from 0 to {len(table) - 1}, so {each.span} is outside them", "INVALID_RANGE")
        run, length = slice(int(first), int(last) + 1), int(last - first + 1)
        if any(given[run]):
            raise invalid(f"the slots {each.span} overlap others that are given with them", "RANGE_OVERLAP")
        table[run], given[run] = [each.shard] * length, b"\1" * length
    return table
