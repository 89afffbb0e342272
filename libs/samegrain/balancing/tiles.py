"""Cuts blocks of records into tasks of about equal cost, so that skew cannot leave workers idle."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from samegrain.errors import LimitExceeded

TASKS_PER_SLOT = 16
LONGEST_TASK_S = 0.3
"""A running task cannot be interrupted, so this bounds the wait for a cancellation or for another job's turn."""
SHORTEST_TASK_S = 0.004
"""Below this, handing a task out costs a noticeable share of running it."""
TILES_PER_TASK = 4
MAX_TASKS = 200_000

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


class Pack(NamedTuple):
    """One task: the tiles `Tiling.tiles[first:stop]`."""

    first: int
    stop: int
    cost: float
    pairs: int


@dataclass(frozen=True)
class Tiling:
    tiles: Ints
    """Rows of (left start, left stop, right start, right stop), in block order.

    Within one table, a tile whose two ranges are the same stands for its pairs with left < right. In any other tile,
    every left row pairs with every right row.
    """
    blocks: Ints
    """The block that each tile comes from."""
    pairs: Ints
    """Of each tile."""
    packs: list[Pack]

    def largest_blocks(self, pack: Pack, count: int) -> list[tuple[int, int]]:
        """(block, its pairs in this task), largest first."""
        blocks, pairs = self.blocks[pack.first : pack.stop], self.pairs[pack.first : pack.stop]
        starts = np.flatnonzero(np.diff(blocks, prepend=-1))
        sums = np.add.reduceat(pairs, starts)
        chosen = np.argsort(-sums, kind="stable")[:count]
        return list(zip(blocks[starts[chosen]].tolist(), sums[chosen].tolist(), strict=True))

    def __iter__(self) -> Iterator[Pack]:
        return iter(self.packs)


def tile(
    left: ArrayLike, right: ArrayLike | None, pair_cost_s: ArrayLike, slots: int, whole_blocks: bool = False
) -> Tiling:
    """Cover every pair of every block exactly once.

    `left` holds a (start, stop) row range for each block. `right` holds the ranges to compare them with, or is None
    to compare each block with itself. `pair_cost_s` is one number, or one for each block.
    """
    triangular = right is None
    sides = [np.asarray(side, np.int64).reshape(-1, 2) for side in (left, left if right is None else right)]
    tiles = np.hstack(sides)
    cost = np.broadcast_to(np.asarray(pair_cost_s, np.float64), len(tiles))
    pairs = _pairs(tiles, triangular)
    blocks = np.flatnonzero(pairs > 0)
    tiles, pairs = tiles[blocks], pairs[blocks]
    if not len(blocks):
        return Tiling(tiles, blocks, pairs, [])
    if whole_blocks:
        if len(blocks) > MAX_TASKS:
            raise LimitExceeded(
                f"{len(blocks):,} whole blocks are more than the {MAX_TASKS:,} tasks that a stage may have. "
                "Balance tiles instead.",
                "TOO_MANY_TASKS",
            )
        return Tiling(tiles, blocks, pairs, _packs(np.arange(len(blocks)), pairs * cost[blocks], pairs))

    total_s = float((pairs * cost[blocks]).sum())
    task_s = max(min(total_s / (slots * TASKS_PER_SLOT), LONGEST_TASK_S), SHORTEST_TASK_S, 2 * total_s / MAX_TASKS)
    tile_s = max(task_s / TILES_PER_TASK, SHORTEST_TASK_S)
    tiles, parents = _cut(tiles, np.maximum(tile_s / np.maximum(cost[blocks], 1e-15), 1), triangular)
    pairs = _pairs(tiles, triangular)
    tiles, blocks, pairs = tiles[pairs > 0], blocks[parents[pairs > 0]], pairs[pairs > 0]
    costs = pairs * cost[blocks]
    # The last round is left in small tasks, which fill the gaps as workers finish.
    tail_s = max(total_s - slots * task_s, 0)
    ends = np.concatenate([np.arange(0, tail_s, task_s), np.arange(tail_s, total_s, tile_s)])
    task_of_tile = np.searchsorted(ends, np.cumsum(costs) - costs / 2)
    return Tiling(tiles, blocks, pairs, _packs(np.flatnonzero(np.diff(task_of_tile, prepend=-1)), costs, pairs))


def _pairs(tiles: Ints, triangular: bool) -> Ints:
    height, width = tiles[:, 1] - tiles[:, 0], tiles[:, 3] - tiles[:, 2]
    return np.where(triangular & (tiles[:, 0] == tiles[:, 2]), height * (height - 1) // 2, height * width)


def _cut(blocks: Ints, most_pairs: Floats, triangular: bool) -> tuple[Ints, Ints]:
    """Each block as a grid of tiles, as square as it allows, and the block of each tile."""
    height, width = blocks[:, 1] - blocks[:, 0], blocks[:, 3] - blocks[:, 2]
    side = np.sqrt(most_pairs)
    down = np.ceil(height / np.maximum(side, most_pairs / width)).astype(np.int64)
    across = down if triangular else np.ceil(width / np.maximum(side, most_pairs / height)).astype(np.int64)
    cells = down * across
    block = np.repeat(np.arange(len(blocks)), cells)
    if len(block) == len(blocks):
        return blocks, block
    row, column = np.divmod(np.arange(len(block)) - (np.cumsum(cells) - cells)[block], across[block])
    if triangular:
        upper = row <= column
        block, row, column = block[upper], row[upper], column[upper]
    lefts = [blocks[block, 0] + height[block] * (row + edge) // down[block] for edge in (0, 1)]
    rights = [blocks[block, 2] + width[block] * (column + edge) // across[block] for edge in (0, 1)]
    return np.column_stack(lefts + rights), block


def _packs(firsts: Ints, costs: Floats, pairs: Ints) -> list[Pack]:
    columns = firsts, np.append(firsts[1:], len(costs)), np.add.reduceat(costs, firsts), np.add.reduceat(pairs, firsts)
    return [Pack(*values) for values in zip(*(column.tolist() for column in columns), strict=True)]
