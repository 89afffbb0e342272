"""Slot tables: assigning slots by weight, and moving as few as possible when the weights change."""

import heapq
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate

from samegrain.errors import InvalidInput

EVEN = 1.01
_GOLDEN_RATIO_32 = 2654435769


def reassign(
    owners: Sequence[str],
    before: Mapping[str, float],
    after: Mapping[str, float],
    *,
    tuned: bool = False,
    scatter: bool = False,
) -> list[str]:
    """The owner of each slot once the shards' weights go from `before` to `after`.

    Shards whose weight stays either all give slots or all take them, so none passes between two of them.
    With no `before`, every shard is brought to its share. `scatter` spreads each shard's slots along the table.
    """
    held = Counter(owners)
    wanted = _counts(held, before, after, tuned)
    order: Sequence[int] = range(len(owners))
    if scatter:
        order = sorted(order, key=lambda slot: slot * _GOLDEN_RATIO_32 % 2**32)
    takers = (name for name, count in wanted.items() for _ in range(count - held[name]))
    to_keep, table = dict.fromkeys(held, 0) | wanted, list(owners)
    for slot in order:
        if to_keep[owner := table[slot]]:
            to_keep[owner] -= 1
        else:
            table[slot] = next(takers)
    return table


def in_listed_order(weights: Mapping[str, float], count: int) -> list[str]:
    """One run of slots for each shard, ending at the nearest slot, as `redis-cli --cluster create` has it."""
    table: list[str] = []
    for name, reached in zip(weights, accumulate(weights.values()), strict=True):
        table += [name] * (math.floor(count * reached / sum(weights.values()) + 0.5) - len(table))
    return table


def _counts(held: Counter[str], before: Mapping[str, float], after: Mapping[str, float], tuned: bool) -> dict[str, int]:
    total, total_weight = held.total(), math.fsum(after.values())
    quotas = {name: total * after[name] / total_weight for name in sorted(after)}
    if starved := [name for name, quota in quotas.items() if quota < 1]:
        raise InvalidInput(f"shard {starved[0]} weighs too little to get one of {total:,} slots", "INVALID_MAP")
    untouched = [name for name in quotas if before.get(name) == after[name]]
    if tuned and (theirs := sum(held[name] for name in untouched)):
        scale = sum(quotas[name] for name in untouched) / theirs
        quotas |= {name: max(held[name] * scale, 1e-9) for name in untouched}

    growth = total_weight - math.fsum(before.values())
    least = dict.fromkeys(quotas, 0) | {name: held[name] for name in untouched if growth <= 0}
    most = dict.fromkeys(quotas, total) | {name: held[name] for name in untouched if growth >= 0}
    counts = {name: min(max(int(quota), least[name]), most[name]) for name, quota in quotas.items()}

    # Rounding leaves some slots over or short. Each goes to, or comes from, the shard that it distorts least.
    spare = total - sum(counts.values())
    step, bound = (1, most) if spare > 0 else (-1, least)

    def turn(name: str) -> tuple[bool, float, str]:
        count, quota = counts[name] + step, quotas[name]
        return abs(count - quota) >= 1 or count > EVEN * quota, step * count / quota, name

    queue = sorted(turn(name) for name in counts if counts[name] != bound[name])
    for _ in range(abs(spare)):
        name = heapq.heappop(queue)[-1]
        counts[name] += step
        if counts[name] != bound[name]:
            heapq.heappush(queue, turn(name))
    return counts
