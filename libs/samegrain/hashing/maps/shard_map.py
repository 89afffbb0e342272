"""The data model of a shard map. It mirrors shard_map.proto, which describes every field."""

from dataclasses import dataclass, field

FORMAT = 2
"""Rises with anything new that an older release would route wrongly by ignoring. 2 added single precision."""

SLOTTED = ("slots", "redis", "directory")
NUMBERED = ("modulo", "kafka", "jump")
"""These identify a shard by its position in the list."""
RINGS = ("ring", "ketama")
ORDERED = ("initials", "numbers", "dates")
RANGED = (*ORDERED, "list")
STRATEGIES = (*SLOTTED, *NUMBERED, *RINGS, *RANGED)


@dataclass(frozen=True)
class Shard:
    name: str = ""
    address: str = ""
    weight: float = 1.0
    labels: tuple[str, ...] = ()
    dedicated: bool = False
    """It takes only the key that is pinned to it."""


@dataclass(frozen=True)
class Range:
    shard: str = ""
    span: str = ""
    """Inclusive at both ends: `A-E`, `0..999`, `1000..`, `2026-01..2026-03`; slots; or one category."""


@dataclass(frozen=True)
class Pin:
    key: bytes = b""
    shard: str = ""


@dataclass(frozen=True)
class Restriction:
    key: bytes = b""
    label: str = ""
    prefix: bool = False


@dataclass(frozen=True)
class Salt:
    key: bytes = b""
    ways: int = 0


@dataclass(frozen=True)
class ShardMap:
    """Everything that placement depends on. `creation.complete` fills in what is left empty."""

    shards: tuple[Shard, ...] = ()
    strategy: str = ""
    hash: str = ""
    seed: int = 0
    fold_case: bool = False
    bits: int = 0
    sign: str = ""
    slot_count: int = 0
    slots: tuple[int, ...] = field(default=(), repr=False)
    """For each slot, the position of its owner in `shards`."""
    tuned: bool = False
    """Slots were placed on purpose, so later changes keep their proportions instead of evening them out."""
    vnodes: int = 0
    point_name: str = ""
    ranges: tuple[Range, ...] = ()
    default_shard: str = ""
    hot_days: int | None = None
    warm_days: int | None = None
    id_epoch_ms: int = 0
    id_time_shift: int = 0
    pins: tuple[Pin, ...] = ()
    restrictions: tuple[Restriction, ...] = ()
    salts: tuple[Salt, ...] = ()
    precision: str = ""

    @property
    def format(self) -> int:
        """The lowest that can hold this map, so that older clients go on reading the maps that they understand."""
        return 2 if self.precision == "single" else 1

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(shard.name for shard in self.shards)

    @property
    def weights(self) -> dict[str, float]:
        """Of the shards that the strategy shares keys among: all but the dedicated."""
        return {shard.name: shard.weight for shard in self.shards if not shard.dedicated}


@dataclass(frozen=True)
class MapVersion:
    """A named map as the router holds it."""

    name: str = ""
    version: int = 0
    """Rises with every change, and goes on rising if the map is deleted and made again."""
    uid: str = ""
    """Tells the map from an earlier one of the same name."""
    current: ShardMap = field(default_factory=ShardMap)
    staged: ShardMap | None = None
    format: int = 1
