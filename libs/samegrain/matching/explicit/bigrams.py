"""Drops the pairs that cannot reach the threshold of a token or partial ratio, because they share too few bigrams.

With a space at each end, a text has the same bigrams whatever the order of its words, and deleting a character breaks
two of them and inserting one breaks one. So in any match, one of the texts finds all but a known number of its bigrams
in the other: the count filter of Gravano et al., 2001.

Each text's bigrams are hashed into a bitmap with linear probing. The bits that they take do not depend on their order,
and adding a bigram frees none, so two bitmaps have at least as many bits in common as their texts have bigrams.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.matching.explicit import lanes
from samegrain.matching.explicit.lanes import WORD_BITS, WORD_LANES
from samegrain.matching.explicit.screen import bucket_of

Array = NDArray[Any]

BITS_PER_CHARACTER = 12
MOST_VECTORS = 32
BITMAP_WORDS = 2 * MOST_VECTORS * WORD_LANES
"""The most that a text takes: a bitmap of its bigrams, then one of its tokens."""
SAMPLE_STRIDE = 31
WHOLE_ABOVE_SHARE = 0.55
"""Scoring chosen pairs costs RapidFuzz up to 1.6 times as much for each as scoring a whole rectangle."""
SEARCHES_PER_SCORE = 8
"""About how many times faster `_may_contain` is than `partial_ratio`."""
NEVER = 2.0

_SPACE = 32
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3001)])
_ODD = np.uint64(0x9E3779B97F4A7C15)
_ONE = np.uint64(1)


class Ways(NamedTuple):
    """The ways in which a pair can match, each with the score that it takes. None reaches a score above 1."""

    ratio: float = NEVER
    token_ratio: float = NEVER
    partial_ratio: float = NEVER
    partial_tokens: bool = False
    """Whether one shared token is enough, and the partial ratio may be that of the sorted or distinct tokens."""


def ways_to_match(scorer: str, cut: float) -> Ways:
    """`cut` is positive, and leaves room for rounding."""
    return {
        "partial_ratio": Ways(partial_ratio=cut),
        "token_set_ratio": Ways(token_ratio=cut),
        "token_ratio": Ways(token_ratio=cut),
        "partial_token_set_ratio": Ways(partial_ratio=cut, partial_tokens=True),
        "partial_token_ratio": Ways(partial_ratio=cut, partial_tokens=True),
        "wratio": Ways(cut, cut / 0.95, cut / 0.9, cut <= 0.95 * 0.9),
    }[scorer]


@kernel
def screen_bigrams(
    text: Array, offsets: Array, sweeps: Array, positions: Array, ways: Ways, bitmaps: Array, needs: Array,
    masks: Array, whole: Array, found: Array,
) -> tuple[int, int]:  # fmt: skip
    """Write the pairs that pass to `found`. Returns their count, and how many pairs `_may_contain` searched.

    A sweep is (left start, left stop, right start, right stop), and holds the pairs with left < right. In `found`, its
    left and then its right rows are numbered from its position. One that is marked to be scored `whole` stays so, and
    gives no pairs, if most of a sample of them pass. `masks` is a zero for each bucket, and is left so.
    """
    only_partial = ways.ratio > 1 and ways.token_ratio > 1 and not ways.partial_tokens
    count = searched = 0
    for sweep in range(len(sweeps)):
        left, right = sweeps[sweep, 0], sweeps[sweep, 2]
        height, width = sweeps[sweep, 1] - left, sweeps[sweep, 3] - right
        length = max(_median_length(offsets, left, height), _median_length(offsets, right, width))
        words = min(length * BITS_PER_CHARACTER // (WORD_BITS * WORD_LANES) + 1, MOST_VECTORS) * WORD_LANES
        for at in range(height + width):
            row = left + at if at < height else right + at - height
            needs[at] = _fill_bitmaps(text, offsets[row], offsets[row + 1], ways, bitmaps, 2 * words * at, words)
        while True:  # the sample, if any, and then every pair
            first, tried, stride = count, 0, SAMPLE_STRIDE if whole[sweep] else 1
            for a in range(height):
                b = height + max(left + a + 1 - right, 0) + a % stride
                while b < height + width:
                    need = min(needs[np.uint64(a)], needs[np.uint64(b)])
                    passes = _shared_bits(bitmaps, 2 * words * a, 2 * words * b, words) >= need
                    if ways.partial_tokens and not passes:
                        passes = _shared_bits(bitmaps, (2 * a + 1) * words, (2 * b + 1) * words, words) > 0
                    if passes and only_partial:
                        searched += 1
                        passes = _may_contain(text, offsets, left + a, right + b - height, ways.partial_ratio, masks)
                    if passes:
                        found[count, 0], found[count, 1] = positions[sweep] + a, positions[sweep] + b
                        count += 1
                    tried += 1
                    b += stride
            if not whole[sweep]:
                break
            whole[sweep], count = count - first > WHOLE_ABOVE_SHARE * tried, first
            if whole[sweep]:
                break
    return count, searched


@inline
def _median_length(offsets: Array, start: int, rows: int) -> Any:
    """Rows are sorted by length."""
    return offsets[start + rows // 2 + 1] - offsets[start + rows // 2]


@inline
def _fill_bitmaps(text: Array, start: int, stop: int, ways: Ways, bitmaps: Array, first: int, words: int) -> Any:
    """Set the bits of a text's bigrams and tokens. Returns how many bigrams it needs to share with a longer match."""
    for word in range(first, first + 2 * words):
        bitmaps[np.uint64(word)] = 0
    if stop - start >= words * WORD_BITS:
        return 0
    previous, token = np.uint64(_SPACE), np.uint64(0)
    bigrams = before_token = repeated = 0
    for at in range(start, stop + 1):
        code = np.uint64(text[np.uint64(at)] if at < stop else np.uint32(_SPACE))
        if code < len(_IS_SPACE) and _IS_SPACE[code]:
            code = np.uint64(_SPACE)
            if previous == code:
                continue
        word, bit = _place(previous << np.uint64(21) | code, words)
        free = ~bitmaps[first + word] & ~(bit - _ONE)
        while not free:
            word = word + 1 if word + 1 < words else 0
            free = ~bitmaps[first + word]
        bitmaps[first + word] |= free & ~(free - _ONE)
        bigrams += 1
        previous, token = code, (token + code) * _ODD
        if code == _SPACE:
            word, bit = _place(token, words)
            if bitmaps[first + words + word] & bit:  # a collision only loosens the bound
                repeated += bigrams - before_token
            bitmaps[first + words + word] |= bit
            token, before_token = np.uint64(0), bigrams
    # A set of tokens loses the bigrams of the repeated ones for nothing.
    plain, _ = _most_broken(stop - start, ways.ratio)
    tokens, _ = _most_broken(stop - start, ways.token_ratio)
    _, partial = _most_broken(stop - start, ways.partial_ratio)
    return bigrams - max(plain, tokens + repeated * (ways.token_ratio <= 1), partial + repeated * ways.partial_tokens)


@inline
def _place(key: Any, words: int) -> tuple[Any, Any]:
    """A word of a bitmap, and a bit of that word."""
    mixed = key * _ODD
    mixed = (mixed ^ mixed >> np.uint64(32)) * _ODD
    return np.int64(mixed >> np.uint64(32)) * words >> 32, _ONE << (mixed >> np.uint64(26) & np.uint64(63))


@inline
def _most_broken(length: int, cut: float) -> tuple[int, int]:
    """The most bigrams that a text can lose with a ratio of `cut`: to a text as long or longer, and to a window.

    With d deletions and i insertions, that ratio takes (2 - cut) d + cut i <= 2 (1 - cut) length. A longer text has
    i >= d. A window has i <= d, and may lack the spaces at both ends. `token_set_ratio` also holds a text against its
    shared tokens alone, but that breaks only d bigrams, which is no more than insertions alone can.
    """
    budget, longer, window = 2 * (1 - cut) * length, 0, 0
    for deleted in range(length + 1):
        if (2 - cut) * deleted > budget:
            break
        inserted = int((budget - (2 - cut) * deleted) / cut)
        if inserted >= deleted:
            longer = max(longer, 2 * deleted + inserted)
        window = max(window, 2 * deleted + min(inserted, deleted) + 2)
    return longer, window


@inline
def _shared_bits(bitmaps: Array, a: int, b: int, words: int) -> Any:
    zero = shared = lanes.zero_words()
    for word in range(0, words, WORD_LANES):
        shared += lanes.popcount(lanes.load(zero, bitmaps, a + word) & lanes.load(zero, bitmaps, b + word))
    return lanes.total(shared)


@inline
def _may_contain(text: Array, offsets: Array, a: int, b: int, cut: float, masks: Array) -> bool:
    """Whether the shorter text is within the edits that a partial ratio of `cut` allows of some part of the longer.

    This is Myers' search, for 64 characters at a time: their least distances add up to no more than the whole text's.
    """
    for _ in range(2):  # of two equally long texts, either may be the one inside
        a, b = b, a
        length = offsets[a + 1] - offsets[a]
        if length > offsets[b + 1] - offsets[b]:
            continue
        start, spare = offsets[a], int(2 * (1 - cut) * length)
        while start < offsets[a + 1] and spare >= 0:
            size = min(offsets[a + 1] - start, WORD_BITS)
            for at in range(size):
                masks[bucket_of(text[np.uint64(start + at)])] |= _ONE << np.uint64(at)
            rises, falls, last = ~np.uint64(0), np.uint64(0), np.uint64(size - 1)
            distance = least = size
            for at in range(offsets[b], offsets[b + 1]):
                equal = masks[bucket_of(text[np.uint64(at)])]
                free = (((equal & rises) + rises) ^ rises) | equal | falls
                grows, shrinks = falls | ~(free | rises), free & rises
                distance += np.int64(grows >> last & _ONE) - np.int64(shrinks >> last & _ONE)
                least = min(least, distance)
                rises, falls = shrinks << _ONE | ~(free | grows << _ONE), grows << _ONE & free
            for at in range(size):
                masks[bucket_of(text[np.uint64(start + at)])] = 0
            start, spare = start + size, spare - least
        if spare >= 0:
            return True
    return False
