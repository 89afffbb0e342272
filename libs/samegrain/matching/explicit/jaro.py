"""Jaro and Jaro-Winkler similarity, equal to RapidFuzz's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel, step
from samegrain.matching.explicit import lanes
from samegrain.matching.explicit.lanes import DOUBLE_WORD_BITS, WORD_BITS, WORD_LANES, Lanes
from samegrain.matching.explicit.masks import LINE_UP_SIZE, line_up, record, toggle_masks
from samegrain.matching.explicit.screen import Need

Array = NDArray[Any]

PREFIX_WEIGHT = 0.1
LONGEST_PREFIX = 4
BOOST_ABOVE = 0.7


def need(cut: float, prefix_weight: float) -> Need:
    """Without transpositions, Jaro is (m/a + m/b + 1) / 3 for m characters in common."""
    boost = LONGEST_PREFIX * prefix_weight
    boosted_cut = min(cut, max((cut - boost) / (1 - boost), BOOST_ABOVE))
    return Need(max(3 * cut - 1, 0.0), max(3 * boosted_cut - 1, 0.0))


@kernel
def score_jaro(
    text: Array, offsets: Array, runs: Array, rows: Array, masks: Array, found: Array, scores: Array, cut: float,
    prefix_weight: float,
) -> int:  # fmt: skip
    """Write the screened pairs that reach `cut` to `found` and `scores`, and count them."""
    starts, lengths = np.empty(LINE_UP_SIZE, np.int64), np.empty(LINE_UP_SIZE, np.int64)
    commons, in_places = np.empty(LINE_UP_SIZE, np.int64), np.empty(LINE_UP_SIZE, np.int64)
    trail = np.empty(DOUBLE_WORD_BITS * WORD_LANES, np.int64)
    boost = LONGEST_PREFIX * prefix_weight
    least_sum = 3 * (cut - boost) / (1 - boost) - 1e-6
    count = 0
    for run in range(len(runs)):
        probe, first, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        start, length, size = offsets[probe], offsets[probe + 1] - offsets[probe], stop - first
        line_up(offsets, rows, first, stop, starts, lengths)
        if length > DOUBLE_WORD_BITS:
            _match_long(text, start, length, starts, lengths, size, masks, commons, in_places)
        else:
            toggle_masks(text, start, length, masks)
            if length > WORD_BITS:
                _match(lanes.zero_double_words(), text, length, starts, lengths, size, masks, trail, commons, in_places)
            else:
                _match(lanes.zero_words(), text, length, starts, lengths, size, masks, trail, commons, in_places)
            toggle_masks(text, start, length, masks)
        for index in range(size):
            common, other = float(commons[index]), float(lengths[index])
            ordered = float(commons[index] - ((commons[index] - in_places[index]) >> 1))
            # The formula multiplied out, which spares most pairs its three divisions.
            if common * common * (length + other) >= (least_sum * common - ordered) * length * other:
                score = (common / length + common / other + ordered / common) / 3.0 if common else 0.0
                if score > BOOST_ABOVE:
                    prefix = _common_prefix(text, start, starts[index], min(lengths[index], LONGEST_PREFIX))
                    score += prefix * prefix_weight * (1.0 - score)
                if score >= cut:
                    count = record(found, scores, count, probe, rows[first + index], score)
    return count


@inline
def _common_prefix(text: Array, a: int, b: int, most: int) -> int:
    length = 0
    while length < most and text[a + length] == text[b + length]:
        length += 1
    return length


@inline
def _match(
    zero: Lanes, text: Array, length: int, starts: Array, lengths: Array, size: int, masks: Array, trail: Array,
    commons: Array, in_places: Array,
) -> None:  # fmt: skip
    """For each candidate, a lane apiece: the characters in common with the probe, and those of them not transposed.

    The probe is the longer text, so every lane has the same window. The first loop lets each character claim the
    lowest free position of the probe that holds it. The second deals the claimed positions out again in order: a
    character is in place if the one that it is dealt holds it too.
    """
    reach = max(length // 2 - 1, 0)
    for at in range(0, size, lanes.count(zero)):
        start, own_length = lanes.load(zero, starts, at), lanes.load(zero, lengths, at)
        shortest, longest = lengths[at], lengths[at + lanes.count(zero) - 1]
        claimed = zero
        for position in range(longest):
            holding = lanes.look_up(start, position, text, masks)
            if position >= shortest:
                holding &= own_length > position
            window = lanes.span(zero, max(position - reach, 0), min(position + reach + 1, length))
            free = holding & window & ~claimed
            claimed |= free & (zero - free)
            lanes.save(holding & (free != 0), trail, position)
        undealt, in_place = claimed, zero
        for position in range(longest):
            holding = lanes.restore(zero, trail, position)
            rest = undealt & (undealt + (holding != 0))
            in_place |= (undealt ^ rest) & holding
            undealt = rest
        claimed, in_place = lanes.popcount(claimed), lanes.popcount(in_place)
        for lane in range(lanes.count(zero)):
            commons[at + lane], in_places[at + lane] = lanes.lane(claimed, lane), lanes.lane(in_place, lane)


@step
def _match_long(
    text: Array, start: int, length: int, starts: Array, lengths: Array, size: int, cursors: Array, commons: Array,
    in_places: Array,
) -> None:  # fmt: skip
    """`_match` for a probe of any length, in linear time.

    The occurrences of one character are claimed from left to right, so a cursor for each character, moving along a
    chain of its positions, finds the lowest free one. Positions count from 1, and 0 ends a chain.
    """
    reach = length // 2 - 1
    probe = text[start : start + length]
    following = np.empty(length + 1, np.uint64)
    claimed = np.empty(length + 1, np.int64)
    theirs = np.empty(length + 1, np.int64)
    for at in range(length, 0, -1):
        following[at] = cursors[2 * probe[at - 1] + 1]
        cursors[2 * probe[at - 1] + 1] = at
    following[0] = 0
    for index in range(size):
        other = text[starts[index] : starts[index] + lengths[index]]
        for at in range(length):
            cursors[np.uint64(2 * probe[at])] = cursors[np.uint64(2 * probe[at] + 1)]
            claimed[at + 1] = 0
        common = 0
        for position in range(len(other)):
            slot = np.uint64(2 * other[position])
            cursor = cursors[slot]
            while cursor and np.int64(cursor) <= position - reach:
                cursor = following[cursor]
            hit = (cursor != 0) & (np.int64(cursor) <= position + reach + 1)
            claimed[cursor] = hit
            theirs[np.uint64(common)] = other[position]
            common += hit
            cursors[slot] = following[cursor * np.uint64(hit)] + cursor * np.uint64(not hit)
        dealt = in_place = 0
        for at in range(length):
            in_place += claimed[at + 1] & (probe[at] == theirs[np.uint64(dealt)])
            dealt += claimed[at + 1]
        commons[index], in_places[index] = common, in_place
    for at in range(length):
        cursors[2 * probe[at]] = cursors[2 * probe[at] + 1] = 0
