"""The keywords of the `Router` calls, typed for editors and type checkers."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from samegrain.hashing.maps.changes import ShardUpdate
from samegrain.hashing.maps.creation import Shards, Spans
from samegrain.hashing.maps.shard_map import Pin, Restriction, Salt


class MapOptions(TypedDict, total=False):
    """The fields of `ShardMap` that `create` takes. shard_map.proto describes each."""

    strategy: str
    hash: str
    seed: int
    fold_case: bool
    bits: int
    sign: str
    slot_count: int
    slots: tuple[int, ...]
    tuned: bool
    vnodes: int
    point_name: str
    default_shard: str
    hot_days: int | None
    warm_days: int | None
    id_epoch_ms: int
    id_time_shift: int
    precision: str


class Edits(TypedDict, total=False):
    """What `change` and `preview` can do. A mapping is by key, except that `weights` is by shard."""

    to_slots: bool
    add: Shards
    update: Iterable[ShardUpdate]
    weights: Mapping[str, float]
    remove: Iterable[str]
    rebalance: bool
    ranges: Spans
    assign: Spans
    default_shard: str
    hot_days: int
    warm_days: int
    unpin: Iterable[Any]
    pin: Mapping[Any, str] | Iterable[Pin]
    isolate: Mapping[Any, str] | Iterable[Pin]
    unrestrict: Mapping[Any, str] | Iterable[Restriction]
    restrict: Mapping[Any, str] | Iterable[Restriction]
    salt: Mapping[Any, int] | Iterable[Salt]
    rollback: int


class ChangeOptions(TypedDict, total=False):
    """How a change is made: see `Router.change`."""

    stage: bool
    confirm: bool
    expected_version: int
    wait_s: float
