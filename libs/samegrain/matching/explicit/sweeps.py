"""Cuts a task's tiles into the rectangles that the screens take, and those into batches of bounded memory."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.explicit.screen import STRIP_ROWS

Array = NDArray[Any]
Batch = tuple[Array, Array, int]
"""Pairs of rows that match, their scores, and how many pairs had to be scored to find them."""

SWEEP_PROBES = 2048
BATCH_PAIRS = 2_000_000


def cut_tiles(tiles: Array) -> Array:
    """The tiles, cut to at most SWEEP_PROBES by STRIP_ROWS."""
    for column, most in ((0, SWEEP_PROBES), (2, STRIP_ROWS)):
        parts = -((tiles[:, column] - tiles[:, column + 1]) // most)
        tiles = np.repeat(tiles, parts, axis=0)
        tiles[:, column] += most * (np.arange(len(tiles)) - np.repeat(np.cumsum(parts) - parts, parts))
        tiles[:, column + 1] = np.minimum(tiles[:, column + 1], tiles[:, column] + most)
    return np.ascontiguousarray(tiles)


def areas(sweeps: Array) -> Array:
    pairs: Array = (sweeps[:, 1] - sweeps[:, 0]) * (sweeps[:, 3] - sweeps[:, 2])
    return pairs


def batches(sweeps: Array, sizes: Array) -> Iterator[Array]:
    """Runs of sweeps whose sizes, leaving out the first, add up to under BATCH_PAIRS."""
    ends = np.flatnonzero(np.diff(np.cumsum(sizes) // BATCH_PAIRS, prepend=-1, append=-1))
    return (sweeps[first:stop] for first, stop in itertools.pairwise(ends))


def spread(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """For each element of some ranges laid end to end, which range it is in and its value."""
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(lengths) + lengths)[owner]
