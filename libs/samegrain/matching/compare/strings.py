"""Measures of how alike two pieces of text are. Each takes a text with a start and a stop, twice."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline
from samegrain.matching.compare.records import MINUS, POINT, SPACE, is_digit

GRAM_SLOTS = 1 << 16

# For each letter, one that stands for all that sound much like it. Vowels and h count for nothing.
_SOUNDS = np.array([ord(letter) * (letter != "-") for letter in "-bkt-fk---klmn-bkrst-ffs-s"], np.int64)


class Marks(NamedTuple):
    """One thread's working space."""

    masks: NDArray[np.uint64]
    """All zero between calls."""
    grams: NDArray[np.uint16]
    """The call that last saw each 3-gram and, at the end, the number of the latest."""


def new_marks() -> Marks:
    return Marks(np.zeros(1024, np.uint64), np.zeros(GRAM_SLOTS + 1, np.uint16))


@inline
def _at(text: Any, at: Any) -> Any:
    return max(np.int64(text[at]), SPACE)


@inline
def common_ends(a: Any, a0: Any, a1: Any, b: Any, b0: Any, b1: Any) -> Any:
    """The lengths of the common start and, of what is left, the common end."""
    shorter, start, end = min(a1 - a0, b1 - b0), 0, 0
    while start < shorter and _at(a, a0 + start) == _at(b, b0 + start):
        start += 1
    while start + end < shorter and _at(a, a1 - 1 - end) == _at(b, b1 - 1 - end):
        end += 1
    return start, end


@inline
def edits(a: Any, a0: Any, a1: Any, b: Any, b0: Any, b1: Any, masks: Any) -> Any:
    """Insertions, deletions, substitutions and swaps of neighbours, by Hyyrö's bit-parallel method.

    If more than 64 characters lie between the common start and end, it gives the upper bound.
    """
    start, end = common_ends(a, a0, a1, b, b0, b1)
    a0, a1, b0, b1 = a0 + start, a1 - end, b0 + start, b1 - end
    longer = max(a1 - a0, b1 - b0)
    if a0 == a1 or b0 == b1 or longer == 1 or longer > 64:
        return longer
    one = np.uint64(1)
    for at in range(a0, a1):
        masks[_at(a, at) & 1023] |= one << np.uint64(at - a0)
    top, distance = one << np.uint64(a1 - a0 - 1), a1 - a0
    up, down, diagonal, before = ~np.uint64(0), np.uint64(0), np.uint64(0), np.uint64(0)
    for at in range(b0, b1):
        same = masks[_at(b, at) & 1023]
        diagonal = (((~diagonal & same) << one) & before) | (((same & up) + up) ^ up) | same | down
        rise, fall = down | ~(diagonal | up), diagonal & up
        distance += np.int64((rise & top) != 0) - np.int64((fall & top) != 0)
        rise = (rise << one) | one
        up, down, before = (fall << one) | ~(diagonal | rise), rise & diagonal, same
    for at in range(a0, a1):
        masks[_at(a, at) & 1023] = 0
    return distance


@inline
def occurs(a: Any, a0: Any, a1: Any, b: Any, b0: Any, b1: Any) -> Any:
    """Whether the first text, which has no blanks, is part of the second, blanks aside."""
    for start in range(b0, b1 - (a1 - a0) + 1):
        if b[start] == a[a0]:
            i, j = a0, start
            while i < a1 and j < b1 and (a[i] == b[j] or b[j] <= SPACE):
                i, j = i + (a[i] == b[j]), j + 1
            if i == a1:
                return True
    return False


@inline
def next_gram(window: Any, character: Any) -> Any:
    """The last three characters after one more, and their slot."""
    window = (window << 16 | np.int64(character)) & 0xFFFFFFFFFFFF
    return window, ((window ^ window >> 21) & 0x7FFFFFFF) * 0x2C1B3C6D >> 20 & (GRAM_SLOTS - 1)


@inline
def shared_grams(a: Any, a0: Any, a1: Any, b: Any, b0: Any, b1: Any, rarity: Any, seen: Any) -> Any:
    """The squared rarities of the distinct 3-grams, blanks aside: summed over those of both, of a and of b."""
    if seen[GRAM_SLOTS] > 0xFFF0:
        for slot in range(len(seen)):
            seen[slot] = 0
    seen[GRAM_SLOTS] += 2
    in_b = np.int64(seen[GRAM_SLOTS])
    in_a, both, total_a, total_b, window = in_b - 1, 0, 0, 0, 0
    for at in range(a0, a1 + 1):
        if at == a1 or a[at] > SPACE:
            window, slot = next_gram(window, a[at] if at < a1 else 0)
            total_a += np.int64(rarity[slot]) ** 2 * (seen[slot] != in_a)
            seen[slot] = in_a
    window = 0
    for at in range(b0, b1 + 1):
        if at == b1 or b[at] > SPACE:
            window, slot = next_gram(window, b[at] if at < b1 else 0)
            weight = np.int64(rarity[slot]) ** 2
            both, total_b = both + weight * (seen[slot] == in_a), total_b + weight * (seen[slot] != in_b)
            seen[slot] = in_b
    return both, total_a, total_b


@inline
def sound(text: Any, start: Any, stop: Any) -> Any:
    """A word's consonants as a number, the same for most romanisations of one name: Yusuf, Youssef, Jusuf."""
    code = last = 0
    for at in range(start, stop):
        letter: Any = _SOUNDS[text[at] - 97] if 97 <= text[at] <= 122 else np.int64(text[at])
        if letter and letter != last:
            code, last = (code << 7 ^ letter) & 0xFFFFFFFFFFFF, letter
    return code


@inline
def number(text: Any, start: Any, stop: Any) -> Any:
    """NaN if it is none."""
    value, scale = 0.0, 0.0
    for at in range(start, stop):
        if is_digit(text[at]):
            value, scale = 10 * value + (text[at] - 48), 10 * scale
        elif text[at] == POINT:
            scale = 1.0
        elif text[at] != MINUS:
            return np.nan
    return value / max(scale, 1.0) * (-1 if text[start] == MINUS else 1)
