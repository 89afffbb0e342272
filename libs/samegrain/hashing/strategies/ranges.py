"""The strategies that place a key by its value: ordered ranges, and lists of categories."""

import math
import string
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from samegrain.errors import InvalidInput, OutOfRange
from samegrain.hashing.keys import encode, encode_folded, shown
from samegrain.hashing.maps.shard_map import Range, ShardMap
from samegrain.hashing.strategies.axes import Axis, axis_of


class Interval(NamedTuple):
    """A range, parsed. Its ends are whole numbers or infinite."""

    first: float
    last: float
    shard: str
    span: str


def _disjoint(axis: Axis, ranges: Iterable[Range]) -> list[Interval]:
    ordered = sorted(Interval(*axis.parse(each.span), each.shard, each.span) for each in ranges)
    for one, following in pairwise(ordered):
        if following.first <= one.last:
            raise InvalidInput(f"the ranges {one.span} and {following.span} overlap", "RANGE_OVERLAP")
    return ordered


def intervals(axis: Axis, ranges: Iterable[Range]) -> list[Interval]:
    """In order. Gaps and overlaps are refused."""
    ordered = _disjoint(axis, ranges)
    for one, following in pairwise(ordered):
        if axis.gap(int(one.last), int(following.first)):
            missing = axis.span(one.last + 1, following.first - 1)
            raise InvalidInput(f"there is a gap between {one.span} and {following.span}: {missing}", "RANGE_GAP")
    return ordered


def overlay(axis: Axis, ranges: Sequence[Range], given: Sequence[Range]) -> tuple[Range, ...]:
    """`ranges` with the `given` ones laid over them, and cut where those begin and end."""
    laid = intervals(axis, ranges)
    for new in _disjoint(axis, given):
        first, last = new.first, new.last
        kept = [old for old in laid if old.last < first or old.first > last]
        for old in laid:
            if old.first < first <= old.last:
                kept.append(Interval(old.first, first - 1, old.shard, axis.span(old.first, first - 1)))
            if old.first <= last < old.last:
                kept.append(Interval(last + 1, old.last, old.shard, axis.span(last + 1, old.last)))
        laid = [*kept, new]
    return tuple(Range(each.shard, each.span) for each in sorted(laid))


def split_alphabet(names: Sequence[str]) -> tuple[Range, ...]:
    letters = string.ascii_uppercase
    if len(names) > len(letters):
        raise InvalidInput("there are more shards than letters: give the ranges", "INVALID_MAP")
    cuts = pairwise(len(letters) * part // len(names) for part in range(len(names) + 1))
    return tuple(Range(name, f"{letters[a]}-{letters[b - 1]}") for name, (a, b) in zip(names, cuts, strict=True))


class ByValue:
    def __init__(self, shard_map: ShardMap) -> None:
        self._map = shard_map
        self._positions = {name: position for position, name in enumerate(shard_map.names)}

    def _outside(self, key: bytes) -> int:
        if not self._map.default_shard:
            raise OutOfRange(
                f"the map does not cover the key {shown(key)}: extend it, or give it a default shard", "KEY_NOT_COVERED"
            )
        return self._positions[self._map.default_shard]


class Categories(ByValue):
    def __init__(self, shard_map: ShardMap) -> None:
        super().__init__(shard_map)
        self.owners: dict[bytes, str] = {}
        for each in shard_map.ranges:
            category = encode_folded(each.span) if shard_map.fold_case else encode(each.span)
            if category in self.owners:
                raise InvalidInput(f"the category {shown(category)} is listed twice", "RANGE_OVERLAP")
            self.owners[category] = each.shard

    def position(self, key: bytes) -> int:
        return self._positions[self.owners[key]] if key in self.owners else self._outside(key)


class Ranges(ByValue):
    def __init__(self, shard_map: ShardMap) -> None:
        super().__init__(shard_map)
        self.axis = axis_of(shard_map)
        self.intervals = intervals(self.axis, shard_map.ranges)
        self._firsts = [interval.first for interval in self.intervals]
        if shard_map.strategy == "initials":
            missing = [letter for letter in string.ascii_uppercase if not self.holding(ord(letter))]
            if 0 < len(missing) < len(string.ascii_uppercase):
                raise InvalidInput(f"there is a gap: no range holds {', '.join(missing)}", "RANGE_GAP")

    def holding(self, point: float) -> Interval | None:
        interval = self.intervals[bisect_right(self._firsts, point) - 1]
        return interval if interval.first <= point <= interval.last else None

    def position(self, key: bytes) -> int:
        interval = self.holding(self.axis.point(key))
        return self._positions[interval.shard] if interval else self._outside(key)

    def touching(self, first: float, last: float) -> list[str]:
        """The shards of the ranges that meet these points, in order, then the default if any point is outside."""
        met = [interval for interval in self.intervals if interval.first <= last and first <= interval.last]
        covered = met and met[0].first <= first and last <= met[-1].last
        covered = covered and all(following.first == one.last + 1 for one, following in pairwise(met))
        outside = [self._map.default_shard] if self._map.default_shard and not covered else []
        return [interval.shard for interval in met] + outside

    def tier(self, last_day: float, today: date) -> str:
        """A range is as old as its newest day."""
        assert self._map.hot_days is not None and self._map.warm_days is not None
        age_days = -math.inf if last_day == math.inf else today.toordinal() - last_day
        return "hot" if age_days <= self._map.hot_days else "warm" if age_days <= self._map.warm_days else "cold"
