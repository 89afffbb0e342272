"""Normalised Levenshtein similarity and, without substitutions, `ratio`: RapidFuzz's values, bit-parallel."""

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


def need(cut: float, substitutes: bool) -> Need:
    """Each character that the other text lacks costs an edit, though a substitution mends one in each."""
    share = max(cut, 0.0)
    return Need(longer=share) if substitutes else Need(longer=share / 2, shorter=share / 2)


@kernel
def score_edits(
    text: Array, offsets: Array, runs: Array, rows: Array, masks: Array, found: Array, scores: Array, cut: float,
    substitutes: bool,
) -> int:  # fmt: skip
    """Write the screened pairs that reach `cut` to `found` and `scores`, and count them."""
    starts, lengths = np.empty(LINE_UP_SIZE, np.int64), np.empty(LINE_UP_SIZE, np.int64)
    edits = np.empty(LINE_UP_SIZE, np.int64)
    count = 0
    for run in range(len(runs)):
        probe, first, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        start, length, size = offsets[probe], offsets[probe + 1] - offsets[probe], stop - first
        line_up(offsets, rows, first, stop, starts, lengths)
        allowed = int((1.0 - cut) * (length if substitutes else length + lengths[size - 1]) + 1e-6)
        if length > DOUBLE_WORD_BITS:
            _edits_long(text, start, length, starts, lengths, size, masks, allowed, substitutes, edits)
        else:
            toggle_masks(text, start, length, masks)
            if length > WORD_BITS:
                _edits(
                    lanes.zero_double_words(), text, length, starts, lengths, size, masks, allowed, substitutes, edits
                )
            else:
                _edits(lanes.zero_words(), text, length, starts, lengths, size, masks, allowed, substitutes, edits)
            toggle_masks(text, start, length, masks)
        for index in range(size):
            if edits[index] <= allowed:
                score = 1.0 - edits[index] / (length if substitutes else length + lengths[index])
                if score >= cut:
                    count = record(found, scores, count, probe, rows[first + index], score)
    return count


@inline
def _edits(
    zero: Lanes, text: Array, length: int, starts: Array, lengths: Array, size: int, masks: Array, allowed: int,
    substitutes: bool, edits: Array,
) -> None:  # fmt: skip
    """Each candidate's distance from the probe, a lane apiece, or some number above `allowed`."""
    for at in range(0, size, lanes.count(zero)):
        start, own_length = lanes.load(zero, starts, at), lanes.load(zero, lengths, at)
        longest = lengths[at + lanes.count(zero) - 1]
        if substitutes:
            distance = _levenshtein(zero, text, length, start, own_length, longest, masks, allowed)
        else:
            distance = _indel(zero, text, length, start, own_length, longest, masks)
        for lane in range(lanes.count(zero)):
            edits[at + lane] = lanes.lane(distance, lane)


@inline
def _levenshtein(
    zero: Lanes, text: Array, length: int, start: Lanes, own_length: Lanes, longest: int, masks: Array, allowed: int
) -> Lanes:
    """Myers' recurrence. The distance never falls along the diagonal that ends in the matrix's last cell.

    So it follows that diagonal alone, from the difference in length at its start, and gives up once past `allowed`.
    """
    distance = shortfall = zero + length - own_length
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
        distance = shortfall + lanes.popcount(costly & lanes.span(zero, 0, length))
        if not lanes.nonzero(distance <= allowed):
            break
    return distance


@inline
def _indel(zero: Lanes, text: Array, length: int, start: Lanes, own_length: Lanes, longest: int, masks: Array) -> Lanes:
    """Hyyrö's recurrence, which clears a bit for each character of the longest common subsequence."""
    unused = ~zero
    for column in range(longest):
        equal = lanes.look_up(start, column, text, masks) & unused & (own_length > column)
        unused = (unused + equal) | (unused ^ equal)
    return own_length + length - (lanes.popcount(~unused) << 1)


@step
def _edits_long(
    text: Array, start: int, length: int, starts: Array, lengths: Array, size: int, slots: Array, allowed: int,
    substitutes: bool, edits: Array,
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
    rises, falls = np.empty(words, np.uint64), np.empty(words, np.uint64)
    for index in range(size):
        for word in range(words):
            rises[word], falls[word] = ~np.uint64(0), 0
        shortfall = length - lengths[index]
        distance, stray = shortfall if substitutes else length + lengths[index], (allowed - shortfall) >> 1
        for column in range(lengths[index]):
            slot, row = slots[text[np.uint64(starts[index] + column)]], column + shortfall
            low, high = max(column - stray, 0) >> 6, min(((row + stray) >> 6) + 1, words)
            if substitutes:
                distance += _levenshtein_column(masks, slot, low, high, row, rises, falls)
            else:
                distance -= 2 * _indel_column(masks, slot, low, high, rises)
            if distance - (0 if substitutes else 2 * (lengths[index] - 1 - column)) > allowed:
                break
        edits[index] = distance
    for at in range(start, start + length):
        slots[text[at]] = 0


@inline
def _levenshtein_column(masks: Array, slot: Any, low: int, high: int, row: int, rises: Array, falls: Array) -> Any:
    """Advance the words from `low` up to `high` by a column. Gives the cost of the diagonal step into `row`."""
    one, top = np.uint64(1), np.uint64(63)
    grows_in, shrinks_in, on_diagonal = one, np.uint64(0), np.uint64(0)
    for word in range(low, high):
        at = np.uint64(word)
        equal = masks[slot + at] | shrinks_in
        free = (((equal & rises[at]) + rises[at]) ^ rises[at]) | equal | falls[at]
        grows, shrinks = falls[at] | ~(free | rises[at]), free & rises[at]
        grows, grows_in = (grows << one) | grows_in, grows >> top
        shrinks, shrinks_in = (shrinks << one) | shrinks_in, shrinks >> top
        rises[at], falls[at] = shrinks | ~(free | grows), grows & free
        on_diagonal = free if word == row >> 6 else on_diagonal
    return np.int64(~on_diagonal >> np.uint64(row & 63) & one)


@inline
def _indel_column(masks: Array, slot: Any, low: int, high: int, unused: Array) -> Any:
    """Advance the words from `low` up to `high` by a column. Gives 1 if the common subsequence grew: the last carry."""
    carry = np.uint64(0)
    for word in range(low, high):
        before = unused[np.uint64(word)]
        equal = masks[slot + np.uint64(word)] & before
        total = before + equal + carry
        unused[np.uint64(word)] = total | (before ^ equal)
        carry = (equal | (before & ~total)) >> np.uint64(63)
    return np.int64(carry)
