"""Normalised Levenshtein similarity, equal to RapidFuzz's, by Myers' bit-parallel columns.

The distance never falls along the diagonal that ends in the matrix's last cell. So the scorers follow that diagonal
alone, from the difference in length at its start, and give up once it passes the edits allowed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel, step
from samegrain.matching.explicit import lanes
from samegrain.matching.explicit.lanes import DOUBLE_WORD_BITS, WORD_BITS, Lanes
from samegrain.matching.explicit.masks import LINE_UP_SIZE, line_up, record, toggle_masks
from samegrain.matching.explicit.screen import Need

Array = NDArray[Any]

COLUMNS_BETWEEN_CHECKS = 8


def need(cut: float) -> Need:
    """Each character of the longer text that the other lacks costs an edit."""
    return Need(0.0, 0.0, max(cut, 0.0))


@kernel
def score_levenshtein(
    text: Array, offsets: Array, runs: Array, rows: Array, masks: Array, found: Array, scores: Array, cut: float
) -> int:
    """Write the screened pairs that reach `cut` to `found` and `scores`, and count them."""
    starts, lengths = np.empty(LINE_UP_SIZE, np.int64), np.empty(LINE_UP_SIZE, np.int64)
    edits = np.empty(LINE_UP_SIZE, np.int64)
    count = 0
    for run in range(len(runs)):
        probe, first, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        start, length, size = offsets[probe], offsets[probe + 1] - offsets[probe], stop - first
        allowed = int((1.0 - cut) * length + 1e-6)
        line_up(offsets, rows, first, stop, starts, lengths)
        if length > DOUBLE_WORD_BITS:
            _edits_long(text, start, length, starts, lengths, size, masks, allowed, edits)
        else:
            toggle_masks(text, start, length, masks)
            if length > WORD_BITS:
                _edits(lanes.zero_double_words(), text, length, starts, lengths, size, masks, allowed, edits)
            else:
                _edits(lanes.zero_words(), text, length, starts, lengths, size, masks, allowed, edits)
            toggle_masks(text, start, length, masks)
        for index in range(size):
            if edits[index] <= allowed:
                score = 1.0 - edits[index] / length
                if score >= cut:
                    count = record(found, scores, count, probe, rows[first + index], score)
    return count


@inline
def _edits(
    zero: Lanes, text: Array, length: int, starts: Array, lengths: Array, size: int, masks: Array, allowed: int,
    edits: Array,
) -> None:  # fmt: skip
    """Each candidate's distance from the probe, a lane apiece, or some number above `allowed`."""
    inside = lanes.span(zero, 0, length)
    for at in range(0, size, lanes.count(zero)):
        start, longest = lanes.load(zero, starts, at), lengths[at + lanes.count(zero) - 1]
        distance = shortfall = zero + length - lanes.load(zero, lengths, at)
        rises, falls, costly, diagonal = ~zero, zero, zero, (zero + 1) << shortfall
        for checked in range(0, longest, COLUMNS_BETWEEN_CHECKS):
            for column in range(checked, min(checked + COLUMNS_BETWEEN_CHECKS, longest)):
                equal = lanes.look_up(start, column, text, masks)
                free = (((equal & rises) + rises) ^ rises) | equal | falls
                grows, shrinks = ((falls | ~(free | rises)) << 1) | 1, (free & rises) << 1
                rises, falls = shrinks | ~(free | grows), grows & free
                costly |= diagonal & ~free
                diagonal <<= 1
            # A lane that has run past its own text has left the probe's bits too, so it counts nothing more.
            distance = shortfall + lanes.popcount(costly & inside)
            if not lanes.nonzero(distance <= allowed):
                break
        for lane in range(lanes.count(zero)):
            edits[at + lane] = lanes.lane(distance, lane)


@step
def _edits_long(
    text: Array, start: int, length: int, starts: Array, lengths: Array, size: int, slots: Array, allowed: int,
    edits: Array,
) -> None:  # fmt: skip
    """`_edits` for a probe of any length, over only those words of a column that an allowed alignment can cross."""
    words, distinct = (length + 63) >> 6, 0
    for at in range(start, start + length):
        if not slots[text[at]]:
            distinct += 1
            slots[text[at]] = distinct * words
    masks = np.zeros((distinct + 1) * words, np.uint64)
    for at in range(length):
        masks[slots[text[start + at]] + np.uint64(at >> 6)] |= np.uint64(1) << np.uint64(at & 63)
    all_rises, all_falls = np.empty(words, np.uint64), np.empty(words, np.uint64)
    one, top = np.uint64(1), np.uint64(63)
    for index in range(size):
        for word in range(words):
            all_rises[word], all_falls[word] = ~np.uint64(0), 0
        distance = shortfall = length - lengths[index]
        stray = (allowed - shortfall) >> 1
        for column in range(lengths[index]):
            if distance > allowed:
                break
            slot, row = slots[text[np.uint64(starts[index] + column)]], column + shortfall
            grows_in, shrinks_in, on_diagonal = one, np.uint64(0), np.uint64(0)
            for word in range(max(column - stray, 0) >> 6, min(((row + stray) >> 6) + 1, words)):
                cell = np.uint64(word)
                equal, rises, falls = masks[slot + cell] | shrinks_in, all_rises[cell], all_falls[cell]
                free = (((equal & rises) + rises) ^ rises) | equal | falls
                grows, shrinks = falls | ~(free | rises), free & rises
                grows, grows_in = (grows << one) | grows_in, grows >> top
                shrinks, shrinks_in = (shrinks << one) | shrinks_in, shrinks >> top
                all_rises[cell], all_falls[cell] = shrinks | ~(free | grows), grows & free
                on_diagonal = free if word == row >> 6 else on_diagonal
            distance += np.int64(~on_diagonal >> np.uint64(row & 63) & one)
        edits[index] = distance
    for at in range(start, start + length):
        slots[text[at]] = 0
