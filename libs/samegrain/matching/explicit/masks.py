"""What the bit-parallel scorers share: a probe's position masks, and its candidates laid out for vectors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline
from samegrain.matching.explicit.lanes import DOUBLE_WORD_BITS, WORD_BITS, WORD_LANES
from samegrain.matching.explicit.screen import STRIP_ROWS

Array = NDArray[Any]

TEXT_PADDING = DOUBLE_WORD_BITS
"""Lanes run to the end of the longest text among them, so this many characters must follow the last text."""
LINE_UP_SIZE = STRIP_ROWS + WORD_LANES


@inline
def toggle_masks(text: Array, start: int, length: int, masks: Array) -> None:
    """For a probe of one or two words, set bit i in the mask of its ith character. A second call clears them."""
    words = 1 if length <= WORD_BITS else 2
    for at in range(length):
        masks[np.uint64(text[np.uint64(start + at)] * words + (at >> 6))] ^= np.uint64(1) << np.uint64(at & 63)


@inline
def line_up(offsets: Array, rows: Array, first: int, stop: int, starts: Array, lengths: Array) -> None:
    """The start and length of each of `rows[first:stop]`, with the last repeated to fill a vector."""
    for index in range(stop - first + WORD_LANES):
        row = np.uint64(rows[np.uint64(min(first + index, stop - 1))])
        starts[index], lengths[index] = offsets[row], offsets[row + np.uint64(1)] - offsets[row]


@inline
def record(found: Array, scores: Array, count: int, probe: int, row: int, score: float) -> int:
    found[count, 0], found[count, 1], scores[count] = probe, row, score
    return count + 1
