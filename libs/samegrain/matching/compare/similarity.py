"""How alike two pieces of text are: by edits, and by how much of each one's words the other has."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline
from samegrain.matching.compare.records import POINT, SPACE
from samegrain.matching.compare.words import (
    CREDIT,
    FIGURE,
    HASH,
    IDEOGRAPH,
    JOINED,
    LETTERS,
    MAX_WORDS,
    NAMING,
    PLAIN,
    RARENESS,
    SHARE,
    SLOT,
    SORT,
    START,
    STOP,
    WEIGHT,
    WORD_WIDTH,
    list_words,
)
from samegrain.matching.model.model import CLOSE, DETAILS, DIFFERENT, EQUAL, MISSING, PARTIAL, PROSE, TEXT

SLOTS = 1024
FULL = 100
"""The credit of a word that the other text has exactly."""


class Scratch(NamedTuple):
    """One thread's working space. `masks` and `slots` are all zero between comparisons."""

    masks: NDArray[np.uint64]
    words: NDArray[np.int64]
    slots: NDArray[np.uint8]
    """For each of two texts, a hash table of word numbers, from 1."""
    levels: NDArray[np.uint8]
    terms: NDArray[np.float32]
    """The evidence of each field, each detail, and the similarity."""


def new_scratch(fields: int) -> Scratch:
    return Scratch(
        np.zeros(1024, np.uint64),
        np.empty((2, MAX_WORDS, WORD_WIDTH), np.int64),
        np.zeros((2, SLOTS), np.uint8),
        np.zeros(fields + len(DETAILS), np.uint8),
        np.zeros(fields + len(DETAILS) + 1, np.float32),
    )


@inline
def edits(a: Any, a0: Any, a1: Any, b: Any, b0: Any, b1: Any, masks: Any) -> Any:
    """Insertions, deletions, substitutions and swaps of neighbours, by Hyyrö's bit-parallel method.

    If more than 64 characters lie between the common start and end, it gives the upper bound.
    """
    while a0 < a1 and b0 < b1 and a[a0] == b[b0]:
        a0, b0 = a0 + 1, b0 + 1
    while a0 < a1 and b0 < b1 and a[a1 - 1] == b[b1 - 1]:
        a1, b1 = a1 - 1, b1 - 1
    longer = max(a1 - a0, b1 - b0)
    if a0 == a1 or b0 == b1 or longer == 1 or longer > 64:
        return longer
    one = np.uint64(1)
    for at in range(a0, a1):
        masks[a[at] & 1023] |= one << np.uint64(at - a0)
    top, distance = one << np.uint64(a1 - a0 - 1), a1 - a0
    up, down, diagonal, before = ~np.uint64(0), np.uint64(0), np.uint64(0), np.uint64(0)
    for at in range(b0, b1):
        same = masks[b[at] & 1023]
        diagonal = (((~diagonal & same) << one) & before) | (((same & up) + up) ^ up) | same | down
        rise, fall = down | ~(diagonal | up), diagonal & up
        distance += np.int64((rise & top) != 0) - np.int64((fall & top) != 0)
        rise = (rise << one) | one
        up, down, before = (fall << one) | ~(diagonal | rise), rise & diagonal, same
    for at in range(a0, a1):
        masks[a[at] & 1023] = 0
    return distance


@inline
def occurs(a: Any, a0: Any, a1: Any, b: Any, b0: Any, b1: Any) -> Any:
    """Whether the first text is part of the second, spaces aside."""
    for start in range(b0, b1 - (a1 - a0) // 2):
        if b[start] == a[a0]:
            i, j = a0, start
            while i < a1 and j < b1 and (a[i] == b[j] or a[i] == SPACE or b[j] == SPACE):
                i, j = i + (a[i] == b[j] or a[i] == SPACE), j + (a[i] == b[j] or b[j] == SPACE)
            if i == a1:
                return True
    return False


@inline
def same(a: Any, a0: Any, b: Any, b0: Any, length: Any) -> Any:
    at = 0
    while at < length and a[a0 + at] == b[b0 + at]:
        at += 1
    return at == length


@inline
def set_level(shared: Any, only_a: Any, only_b: Any) -> Any:
    """EQUAL for the same members, CLOSE if one side has more, PARTIAL or DIFFERENT if each has its own."""
    if only_a and only_b:
        return PARTIAL if shared else DIFFERENT
    if only_a or only_b:
        return CLOSE
    return EQUAL if shared else MISSING


@inline
def overlap(a: Any, i: Any, b: Any, j: Any, only: Any, scorer: Any, scratch: Any) -> Any:
    """The words of one field, or of whole records if `only` is negative, whichever field the other has them in.

    Gives the share of each text that the other covers, weighted by rarity, and the levels of figures and of words.
    """
    words_a, words_b, slots_a, slots_b = scratch.words[0], scratch.words[1], scratch.slots[0], scratch.slots[1]
    count_a = _load(a, i, b.hashes[j], only, scorer, words_a, slots_a)
    count_b = _load(b, j, a.hashes[i], only, scorer, words_b, slots_b)
    _credit_exact(words_a, count_a, words_b, slots_b)
    _credit_exact(words_b, count_b, words_a, slots_a)
    for x in range(count_a):
        if words_a[x, CREDIT] < FULL and words_a[x, NAMING] >= 0:
            for y in range(count_b):
                if words_b[y, CREDIT] < FULL and words_b[y, NAMING] >= 0:
                    credit = _likeness(a.text, words_a[x], b.text, words_b[y], scratch.masks)
                    if credit:
                        _credit_near(words_a[x], words_b[y], credit)
                        _credit_near(words_b[y], words_a[x], credit)
    cover_a, figures_a, lost_figures_a, plain_a, lost_a = _tally(words_a, count_a, slots_a)
    cover_b, figures_b, lost_figures_b, plain_b, lost_b = _tally(words_b, count_b, slots_b)
    figures = set_level(figures_a + figures_b, lost_figures_a, lost_figures_b)
    return cover_a, cover_b, figures, set_level(plain_a + plain_b, lost_a, lost_b)


@inline
def _load(records: Any, row: Any, other_hashes: Any, only: Any, scorer: Any, words: Any, slots: Any) -> Any:
    """NAMING is 1 in a field that names the thing, -1 in prose, whose words must match exactly, and else 0."""
    fields, count = len(scorer.kinds), 0
    for field in range(max(only, 0), only + 1 if only >= 0 else fields):
        share = 16 if only >= 0 else scorer.shares[field]
        if not share:
            continue
        cell, first, kind = row * fields + field, count, scorer.kinds[field]
        count = list_words(records.text, records.starts[cell], records.starts[cell + 1], words, count)
        naming = (
            -1 if kind == PROSE else np.int64(only >= 0 or (kind == TEXT and share >= 8 and other_hashes[field] != 0))
        )
        for at in range(first, count):
            word = words[at]
            word[RARENESS] = word[WEIGHT] = scorer.words[word[HASH] & (len(scorer.words) - 1)]
            # What the other record leaves blank says little against it.
            word[SHARE], word[NAMING], word[CREDIT] = share * (4 if other_hashes[field] else 1), naming, 0
            word[SLOT] = slot = _find(word[HASH], words, slots)
            if slots[slot] and words[slots[slot] - 1, SHARE] >= word[SHARE]:
                word[SHARE] = 0
                continue
            if slots[slot]:
                words[slots[slot] - 1, SHARE] = 0
            slots[slot] = at + 1
    return count


@inline
def _find(wanted: Any, words: Any, slots: Any) -> Any:
    slot = wanted & (SLOTS - 1)
    while slots[slot] and words[slots[slot] - 1, HASH] != wanted:
        slot = (slot + 1) & (SLOTS - 1)
    return slot


@inline
def _credit_exact(words: Any, count: Any, others: Any, slots: Any) -> None:
    """For a word that the other text has, and for two that it writes as one."""
    for at in range(count):
        if slots[_find(words[at, HASH], others, slots)]:
            words[at, CREDIT] = FULL
        found = slots[_find(words[at, JOINED], others, slots)]
        if found and at:
            words[at - 1, CREDIT] = words[at, CREDIT] = others[found - 1, CREDIT] = FULL


@inline
def _likeness(a: Any, x: Any, b: Any, y: Any, masks: Any) -> Any:
    """The credit, below FULL, for a typing error or an abbreviation. Figures and model numbers allow no error."""
    length_a, length_b = x[STOP] - x[START], y[STOP] - y[START]
    shorter, longer = min(length_a, length_b), max(length_a, length_b)
    if (x[SORT] == FIGURE) != (y[SORT] == FIGURE) or x[SORT] == IDEOGRAPH or y[SORT] == IDEOGRAPH:
        return 0
    if x[SORT] != PLAIN and y[SORT] != PLAIN:
        if shorter == longer or not same(a, x[START], b, y[START], shorter):
            return 0
        following = a[x[START] + shorter] if length_a > shorter else b[y[START] + shorter]
        return 50 if following == POINT or (x[SORT] != FIGURE and shorter >= 2) else 0
    only_a, only_b = x[LETTERS] & ~y[LETTERS], y[LETTERS] & ~x[LETTERS]
    initial = a[x[START]] == b[y[START]] and not (only_a and only_b)
    for _ in range(longer // 3):  # each edit brings at most one new letter
        only_a, only_b = only_a & (only_a - 1), only_b & (only_b - 1)
    if not initial and (only_a or only_b or 3 * (longer - shorter) > longer):
        return 0
    distance = edits(a, x[START], x[STOP], b, y[START], y[STOP], masks)
    credit = 0
    if 3 * distance <= longer:
        credit = FULL - (80 if distance == 1 else 260) // longer if distance <= 2 else 50
    if initial and distance == longer - shorter:
        credit = max(credit, 75 if shorter >= 3 and same(a, x[START], b, y[START], 2) else 60)
    return min(credit, FULL - 1)


@inline
def _credit_near(word: Any, other: Any, credit: Any) -> None:
    """A misspelling is rare by accident, so it weighs what the commoner spelling does."""
    weight = min(word[RARENESS], other[RARENESS])
    if (credit, weight) > (word[CREDIT], word[WEIGHT]):
        word[CREDIT], word[WEIGHT] = credit, weight


@inline
def _tally(words: Any, count: Any, slots: Any) -> Any:
    """(cover; naming figures that the other text has, and lacks; the same for words). Clears the table."""
    covered = total = figures = lost_figures = plain = lost = 0
    for at in range(count):
        word = words[at]
        slots[word[SLOT]] = 0
        covered += word[SHARE] * word[WEIGHT] * word[CREDIT]
        total += word[SHARE] * word[WEIGHT] * FULL
        if word[NAMING] > 0:
            found = int(word[CREDIT] > 0)
            if word[SORT] == FIGURE:
                figures, lost_figures = figures + found, lost_figures + 1 - found
            else:
                plain, lost = plain + found, lost + 1 - found
    return covered / max(total, 1), figures, lost_figures, plain, lost
