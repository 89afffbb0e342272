"""Finds a map's hot keys, and proposes the pins and slot moves that would balance its load."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from samegrain.hashing.load.tracking import KeyLoad, Load, ShardLoad
from samegrain.hashing.maps.changes import Change
from samegrain.hashing.maps.shard_map import Pin, Range
from samegrain.hashing.placement import Placement
from samegrain.hashing.strategies.axes import Numbers
from samegrain.hashing.strategies.hashed import Table

HOT_FRACTION = 0.5
"""A key is hot when it alone makes this much of an average shard's load."""
TOLERANCE = 1.2
"""A map is left alone while every shard is within this factor of its fair load."""
MIN_GAIN = 0.95
"""A proposal must bring the busiest shard down to this fraction of its load."""
RUNS_PER_SHARD = 64
"""Slots move in runs of neighbours, which keeps a proposal short."""
MAX_PROPOSED_PINS = 100
LISTED_KEYS = 20


@dataclass(frozen=True)
class Advice:
    shards: tuple[ShardLoad, ...] = ()
    heaviest: tuple[KeyLoad, ...] = ()
    hot_keys: tuple[KeyLoad, ...] = ()
    proposal: Change | None = None
    """None when no pin or slot move would help."""
    projected: tuple[ShardLoad, ...] = ()
    """Each shard's load once the proposal is applied."""
    version: int = 0


def advise(placement: Placement, load: Load, version: int = 0) -> Advice:
    loads = dict.fromkeys(placement.names, 0.0) | load.shards
    heaviest = load.heaviest()
    hot_load = HOT_FRACTION * sum(loads.values()) / len(loads)
    hot = [key for key in heaviest if key.load >= hot_load > 0]

    balancer = _Balancer(placement, loads)
    proposal = balancer.propose(hot, heaviest[len(hot) :])
    projected = balancer.loads if proposal else loads
    return Advice(_listed(loads), tuple(heaviest[:LISTED_KEYS]), tuple(hot), proposal, _listed(projected), version)


def _listed(loads: Mapping[str, float]) -> tuple[ShardLoad, ...]:
    return tuple(ShardLoad(*item) for item in loads.items())


class _Balancer:
    """Hot keys cannot be split, so they are pinned apart first. Slots and lighter keys then even out the rest."""

    def __init__(self, placement: Placement, loads: Mapping[str, float]) -> None:
        self._placement, self._weights = placement, placement.weights
        self._observed, self.loads = loads, dict(loads)
        self._pins: dict[bytes, str] = {}
        self._slot_moves: dict[int, str] = {}

    def propose(self, hot: Sequence[KeyLoad], light: Sequence[KeyLoad]) -> Change | None:
        peak = self._peak()
        fair = sum(self.loads[name] for name in self._weights) / sum(self._weights.values())
        if peak <= TOLERANCE * fair:
            return None
        floors = self._separate([key for key in hot if key.shard in self._weights])
        level = self._level(floors)
        slots, loose = self._movable(hot, light)
        # The first pass keeps each target near the fair level, so that one large move does not block many small ones.
        near_level = level * (1 + TOLERANCE) / 2
        for ceiling in (near_level, peak):
            for name in sorted(self._weights, key=lambda name: -self._fill(name)):
                if self._fill(name) > near_level:
                    self._shed_slots(name, slots[name], level, ceiling, floors[name] >= level * self._weights[name])
                    self._shed_keys(name, [key for key in loose if key.shard == name], level, ceiling)
        if self._peak() > MIN_GAIN * peak:
            return None
        return Change(pin=tuple(Pin(*pin) for pin in self._pins.items()), assign=tuple(self._slot_ranges()))

    def _fill(self, name: str, extra: float = 0.0) -> float:
        return (self.loads[name] + extra) / self._weights[name]

    def _peak(self) -> float:
        return max(map(self._fill, self._weights))

    def _shift(self, load: float, source: str, target: str) -> None:
        self.loads[source] -= load
        self.loads[target] += load

    def _separate(self, hot: Sequence[KeyLoad]) -> dict[str, float]:
        """Pin hot keys apart, and give each shard's load from them. The heaviest on each shard stays there."""
        floors = dict.fromkeys(self._weights, 0.0)
        first = {key.shard: key for key in reversed(hot)}
        for key in first.values():
            floors[key.shard] += key.load
        for key in hot:
            if first[key.shard] is not key:
                choices = [
                    ((floors[name] + key.load) / weight, name != key.shard, self._fill(name), name)
                    for name, weight in self._placement.eligible(key.key).items()
                ]
                target = min(choices)[-1] if len(self._pins) < MAX_PROPOSED_PINS else key.shard
                floors[target] += key.load
                if target != key.shard:
                    self._pins[key.key] = target
                    self._shift(key.load, key.shard, target)
        return floors

    def _level(self, floors: Mapping[str, float]) -> float:
        """The load per unit of weight that the shards not already filled by hot keys can all be brought to."""
        load, weight = sum(self.loads[name] for name in self._weights), sum(self._weights.values())
        for name in sorted(floors, key=lambda name: -floors[name] / self._weights[name])[:-1]:
            if floors[name] / self._weights[name] > load / weight:
                load, weight = load - floors[name], weight - self._weights[name]
        return load / weight

    def _movable(
        self, hot: Sequence[KeyLoad], light: Sequence[KeyLoad]
    ) -> tuple[dict[str, dict[int, float]], list[KeyLoad]]:
        """The load of each slot that may move, by shard, and the light keys that only a pin can move."""
        placement, table = self._placement, self._placement.strategy
        slots: dict[str, dict[int, float]] = {name: {} for name in placement.names}
        # A directory's keys stay put when slots move.
        if not isinstance(table, Table) or not placement.map.slots or placement.map.strategy == "directory":
            return slots, list(light)
        untracked, sizes = dict(self._observed), Counter(table.table)
        for key in (*hot, *light):
            untracked[key.shard] -= key.load
        staying = {table.slot(key.key) for key in hot if key.key not in self._pins}
        for slot, owner in enumerate(table.table):
            if slot not in staying:
                slots[placement.names[owner]][slot] = max(untracked[placement.names[owner]], 0) / sizes[owner]
        loose = []
        for key in light:
            if key.key in placement.pins or placement.labels(key.key) or table.slot(key.key) in staying:
                loose.append(key)
            else:
                slots[key.shard][table.slot(key.key)] += key.load
        return slots, loose

    def _shed_slots(self, name: str, slots: Mapping[int, float], level: float, ceiling: float, full: bool) -> None:
        """Until the shard is level. If hot keys alone fill it, every slot goes: a sample misses some of their load."""
        owned = [slot for slot in slots if slot not in self._slot_moves]
        size = max(1, len(owned) // RUNS_PER_SHARD)
        runs = [owned[start : start + size] for start in range(0, len(owned), size)]
        queue = sorted((self._fill(other), 0, other) for other in self._weights if other != name)
        for load, run in sorted(((sum(slots[slot] for slot in run), run) for run in runs), reverse=True):
            _, taken, target = queue[0]
            wanted = full or (load > 0 and self._fill(name, -load / 2) > level)
            if wanted and self._fill(target, load) < min(self._fill(name), ceiling):
                self._slot_moves |= dict.fromkeys(run, target)
                self._shift(load, name, target)
                # A run with no load seen still holds keys, so such runs are spread round-robin.
                heapq.heapreplace(queue, (self._fill(target) + (taken + 1) * level / 1000, taken + 1, target))

    def _shed_keys(self, name: str, keys: Sequence[KeyLoad], level: float, ceiling: float) -> None:
        for key in keys:
            if key.key not in self._pins and len(self._pins) < MAX_PROPOSED_PINS and self._fill(name) > level:
                _, target = min((self._fill(other, key.load), other) for other in self._placement.eligible(key.key))
                if self._fill(target, key.load) < min(self._fill(name), ceiling):
                    self._pins[key.key] = target
                    self._shift(key.load, name, target)

    def _slot_ranges(self) -> Iterator[Range]:
        moves = enumerate(sorted(self._slot_moves.items()))
        for (_, target), run in groupby(moves, key=lambda move: (move[1][0] - move[0], move[1][1])):
            slots = [slot for _, (slot, _) in run]
            yield Range(target, Numbers().span(slots[0], slots[-1]))
