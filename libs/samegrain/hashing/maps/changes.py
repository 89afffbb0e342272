"""Changing a map. A change names what it alters and nothing else, so that two of them can both be applied."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from samegrain.errors import AlreadyExists, NotFound, WrongState
from samegrain.hashing.keys import encode, encode_folded, shown
from samegrain.hashing.maps.creation import (
    DEFAULT_SLOTS,
    as_ranges,
    as_shards,
    assign_slots,
    check_tiers,
    needs_scatter,
    with_owners,
)
from samegrain.hashing.maps.shard_map import ORDERED, RANGED, SLOTTED, Pin, Range, Restriction, Salt, Shard, ShardMap
from samegrain.hashing.maps.validation import check_count, check_known, check_shards, checked, invalid
from samegrain.hashing.strategies import slots
from samegrain.hashing.strategies.axes import axis_of
from samegrain.hashing.strategies.ranges import overlay

MAX_ASSIGNED_RANGES = 1000
# The strategies that each of these edits makes sense for.
_NEEDS = {
    "ranges": RANGED,
    "assign": (*RANGED, *SLOTTED),
    "default_shard": RANGED,
    "hot_days": ("dates",),
    "warm_days": ("dates",),
}


@dataclass(frozen=True)
class ShardUpdate:
    """What is None or empty stays as it is."""

    name: str = ""
    address: str | None = None
    weight: float | None = None
    add_labels: tuple[str, ...] = ()
    remove_labels: tuple[str, ...] = ()
    dedicated: bool | None = None


@dataclass(frozen=True)
class Change:
    """Edits that are made together or not at all. router.proto describes each."""

    to_slots: bool = False
    add: tuple[Shard, ...] = ()
    update: tuple[ShardUpdate, ...] = ()
    remove: tuple[str, ...] = ()
    rebalance: bool = False
    ranges: tuple[Range, ...] = ()
    assign: tuple[Range, ...] = ()
    default_shard: str | None = None
    hot_days: int | None = None
    warm_days: int | None = None
    unpin: tuple[bytes, ...] = ()
    pin: tuple[Pin, ...] = ()
    isolate: tuple[Pin, ...] = ()
    unrestrict: tuple[Restriction, ...] = ()
    restrict: tuple[Restriction, ...] = ()
    salt: tuple[Salt, ...] = ()
    rollback: int | None = None
    """The router answers this from the map's history."""

    @classmethod
    def of(cls, **edits: Any) -> "Change":
        """From plain values: `add=["d"]`, `weights={"a": 2}`, `pin={"acme": "b"}`, `assign={"d": "A-C"}`."""
        if weights := edits.pop("weights", None):
            reweighted = (ShardUpdate(str(name), weight=weight) for name, weight in weights.items())
            edits["update"] = (*edits.get("update", ()), *reweighted)
        by_key: dict[str, Any] = {"pin": Pin, "isolate": Pin, "salt": Salt}
        by_key |= {"restrict": Restriction, "unrestrict": Restriction}
        for name, value in edits.items():
            if name == "add":
                edits[name] = as_shards(value)
            elif name in ("ranges", "assign"):
                edits[name] = as_ranges(value)
            elif name in by_key and isinstance(value, Mapping):
                rules = ((encode(key), each if name == "salt" else str(each)) for key, each in value.items())
                edits[name] = tuple(by_key[name](*rule) for rule in rules)
            elif name in ("update", "remove", "unpin", *by_key):
                if isinstance(value, str | bytes):
                    raise invalid(f"{name} takes a list or a dict, not one value")
                edits[name] = tuple(encode(v) if name == "unpin" else str(v) if name == "remove" else v for v in value)
        return cls(**edits)


def apply(before: ShardMap, change: Change) -> ShardMap:
    """The changed map, checked."""
    if change == Change():
        raise invalid("the change is empty")
    if change.rollback is not None:
        raise invalid("a rollback is made by a router, and takes no other edit")
    if change.to_slots:
        before = _to_slots(before)
    after = replace(before, shards=_shards(before, change))
    check_shards(after)
    _check_addresses(before, after)
    after = _with_ranges(_with_overrides(after, change), change)
    for name in change.remove:
        if held := [shown(pin.key) for pin in after.pins if pin.shard == name]:
            raise WrongState(f"shard {name} holds the pinned key {held[0]}: unpin it first", "SHARD_IN_USE")
        if name == after.default_shard or any(each.shard == name for each in after.ranges):
            raise WrongState(f"shard {name} holds a range, or is the default: assign that elsewhere", "SHARD_IN_USE")
    if after.strategy not in SLOTTED:
        if change.rebalance:
            raise WrongState("only a table of slots can be rebalanced", "WRONG_STRATEGY")
        return checked(with_owners(after, ()))
    return checked(_with_slots(before, after, change))


def _to_slots(modulo: ShardMap) -> ShardMap:
    """With a multiple of n slots, slot s goes to shard s % n, which is where each of its keys already is."""
    if modulo.strategy not in ("modulo", "kafka"):
        raise WrongState(f"only modulo and kafka maps convert to slots, not {modulo.strategy}", "WRONG_STRATEGY")
    names = list(modulo.weights)
    return with_owners(replace(modulo, strategy="slots"), names * -(-DEFAULT_SLOTS // len(names)))


def _shards(before: ShardMap, change: Change) -> tuple[Shard, ...]:
    shards = {shard.name: shard for shard in before.shards}
    check_known(change.remove, before)
    for shard in change.add:
        if shard.name in shards:
            raise AlreadyExists(f"the map already has a shard {shard.name}", "SHARD_EXISTS")
        shards[shard.name] = shard
    for pin in change.isolate:
        shards[pin.shard] = replace(shards.get(pin.shard, Shard(pin.shard)), dedicated=True)
    check_known((edit.name for edit in change.update), replace(before, shards=tuple(shards.values())))
    for edit in change.update:
        given = {name: getattr(edit, name) for name in ("address", "weight", "dedicated")}
        labels = sorted({*shards[edit.name].labels, *edit.add_labels}.difference(edit.remove_labels))
        fields = {name: value for name, value in given.items() if value is not None}
        shards[edit.name] = replace(shards[edit.name], labels=tuple(labels), **fields)
    return tuple(shard for name, shard in shards.items() if name not in change.remove)


def _check_addresses(before: ShardMap, after: ShardMap) -> None:
    if all(shard.address for shard in before.shards):
        known = set(before.names)
        if lacking := [shard.name for shard in after.shards if not shard.address and shard.name not in known]:
            raise invalid(f"give shard {lacking[0]} an address (--address), as the others have", "NO_ADDRESS")


def _with_overrides(shard_map: ShardMap, change: Change) -> ShardMap:
    fold = encode_folded if shard_map.fold_case else encode

    pins = {pin.key: pin.shard for pin in shard_map.pins}
    for key in change.unpin:
        if pins.pop(fold(key), None) is None:
            raise NotFound(f"the key {shown(key)} is not pinned", "PIN_NOT_FOUND")
    pins |= {fold(pin.key): pin.shard for pin in (*change.pin, *change.isolate)}

    def folded(rule: Restriction) -> set[tuple[bytes, str, bool]]:
        # The lower case of a final sigma is not that of one that is followed by a letter, so a prefix needs both.
        endings = (b"", b"a") if rule.prefix else (b"",)
        return {(fold(rule.key + end).removesuffix(end), rule.label, rule.prefix) for end in endings}

    rules = {(rule.key, rule.label, rule.prefix) for rule in shard_map.restrictions}
    for rule in change.unrestrict:
        if not rules & folded(rule):
            raise NotFound(f"{shown(rule.key)} is not restricted to {rule.label[:128]!r}", "RESTRICTION_NOT_FOUND")
        rules -= folded(rule)
    rules = rules.union(*map(folded, change.restrict))

    salts = {fold(salt.key): salt.ways for salt in (*shard_map.salts, *change.salt)}
    return replace(
        shard_map,
        pins=tuple(Pin(*pin) for pin in sorted(pins.items())),
        restrictions=tuple(Restriction(*rule) for rule in sorted(rules)),
        salts=tuple(Salt(key, ways) for key, ways in sorted(salts.items()) if ways != 1),
    )


def _with_ranges(shard_map: ShardMap, change: Change) -> ShardMap:
    for name, strategies in _NEEDS.items():
        if getattr(change, name) not in (None, ()) and shard_map.strategy not in strategies:
            raise WrongState(f"the {shard_map.strategy} strategy has no use for {name}", "WRONG_STRATEGY")
    if shard_map.strategy not in RANGED:
        return shard_map
    ranges = change.ranges or shard_map.ranges
    if shard_map.strategy in ORDERED:
        check_count("ranges assigned in one change", change.assign, MAX_ASSIGNED_RANGES)
        ranges = overlay(axis_of(shard_map), ranges, change.assign)
    else:
        ranges = _relisted(shard_map, ranges, change.assign)
    given = {name: getattr(change, name) for name in ("default_shard", "hot_days", "warm_days")}
    changed = replace(shard_map, ranges=ranges, **{name: value for name, value in given.items() if value is not None})
    check_tiers(changed)
    return changed


def _relisted(shard_map: ShardMap, categories: Iterable[Range], given: tuple[Range, ...]) -> tuple[Range, ...]:
    fold = encode_folded if shard_map.fold_case else encode
    moved = {fold(each.span) for each in given}
    return (*(each for each in categories if fold(each.span) not in moved), *given)


def _with_slots(before: ShardMap, after: ShardMap, change: Change) -> ShardMap:
    owners = assign_slots(list(map(before.names.__getitem__, before.slots)), change.assign)
    old, new = before.weights, after.weights
    if change.assign:
        # The change has said what the shards that it names get, and a shard that it emptied has nothing to give.
        old = {name: weight for name, weight in old.items() if name in new or name in owners}
        old |= {each.shard: new[each.shard] for each in change.assign if each.shard in new}
        check_known((each.shard for each in change.assign), after)
    tuned = (before.tuned or bool(change.assign)) and not change.rebalance
    if change.rebalance or old != new:
        old = {} if change.rebalance else old
        owners = slots.reassign(owners, old, new, tuned=tuned, scatter=needs_scatter(after))
    return with_owners(replace(after, tuned=tuned), owners)
