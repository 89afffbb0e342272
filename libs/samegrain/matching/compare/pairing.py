"""Pairs the words of two values: the same word, a typing error, an abbreviation, a nickname, an acronym."""

from typing import Any

from samegrain.jit import inline
from samegrain.matching.compare.lexicon import GIVEN, NUMERAL, STOP_WORD, look_up
from samegrain.matching.compare.records import POINT, SPACE, span
from samegrain.matching.compare.strings import common_ends, edits, sound
from samegrain.matching.compare.words import (
    CLASSES,
    CREDIT,
    FIELDS,
    FIGURE,
    HASH,
    IDEOGRAPH,
    LETTERS,
    PARTNER,
    PLAIN,
    SLOT,
    SORT,
    SPELLING,
    START,
    STOP,
    WEIGHT,
    list_words,
)

RECORD_WORDS, SLOTS = 512, 2048
NEAR_WORDS = 24
"""Only so many first words of a value may pair inexactly."""

# A word's credit says how it was paired, and roughly how much of it the other value has, in hundredths.
# Typing errors take the values in between.
EXACT, NICKNAME, ACRONYM, ABBREVIATION, SOUND, INITIAL, STEM = 100, 99, 98, 74, 61, 59, 49


@inline
def load_words(records: Any, row: Any, counted: Any, known: Any, words: Any, slots: Any, firsts: Any) -> None:
    """List a record's words in place of the last one's. `firsts` gets where each field's start.

    `slots` is a hash table of word numbers, from 1. The first word with a hash has a bit for each field that it is in.
    """
    fields, count = len(counted.kinds), 0
    for at in range(firsts[fields]):
        slots[words[at, SLOT]] = 0
    for field in range(fields):
        firsts[field], (start, stop) = count, span(records, row, field)
        room = words[: max(RECORD_WORDS - 8 * (fields - field - 1), count)]
        count = list_words(records.text, start, stop, known, room, count)
        for at in range(firsts[field], count):
            words[at, WEIGHT] = counted.words[words[at, HASH] & (len(counted.words) - 1)]
            words[at, SLOT] = slot = _find(words[at, HASH], words, slots)
            if not slots[slot]:
                slots[slot], words[at, FIELDS] = at + 1, 0
            words[slots[slot] - 1, FIELDS] |= 1 << field
    firsts[fields] = count


@inline
def _find(wanted: Any, words: Any, slots: Any) -> Any:
    slot = wanted & (SLOTS - 1)
    while slots[slot] and words[slots[slot] - 1, HASH] != wanted:
        slot = (slot + 1) & (SLOTS - 1)
    return slot


@inline
def fields_with(wanted: Any, words: Any, slots: Any) -> Any:
    """A bit for each field of a loaded record that has a word."""
    found = slots[_find(wanted, words, slots)]
    return words[found - 1, FIELDS] if found else 0


@inline
def pair_exact(words: Any, first: Any, last: Any, field: Any, others: Any, slots: Any) -> None:
    for at in range(first, last):
        words[at, CREDIT] = EXACT * (fields_with(words[at, HASH], others, slots) >> field & 1)
        words[at, PARTNER] = -1


@inline
def credit_exactly(words: Any, first: Any, last: Any) -> None:
    for at in range(first, last):
        words[at, CREDIT] = EXACT


@inline
def pair_compounds(a: Any, x: Any, x0: Any, x1: Any, b: Any, y: Any, y0: Any, y1: Any) -> None:
    """Runs of words that are the same but for their blanks, as in "Power Director" or "920-000264"."""
    for i in range(x0, min(x1, x0 + NEAR_WORDS)):
        for j in range(y0, min(y1, y0 + NEAR_WORDS) if x[i, CREDIT] < EXACT else y0):
            p, q, last_x, last_y = x[i, START], y[j, START], i, j
            while y[j, CREDIT] < EXACT and x[i, SORT] != IDEOGRAPH and a[p] == b[q]:
                p, q = p + 1, q + 1
                ends_x, ends_y = p >= x[last_x, STOP], q >= y[last_y, STOP]
                if ends_x and ends_y:
                    if x[i, SORT] != FIGURE or p - x[i, START] > 6:  # "1 23" is not "12 3"
                        credit_exactly(x, i, last_x + 1)
                        credit_exactly(y, j, last_y + 1)
                    break
                last_x, last_y = last_x + ends_x, last_y + ends_y
                if last_x == x1 or last_y == y1:
                    break
                p, q = p + (ends_x and a[p] <= SPACE), q + (ends_y and b[q] <= SPACE)


@inline
def pair_acronyms(a: Any, x: Any, x0: Any, x1: Any, b: Any, y: Any, y0: Any, y1: Any) -> None:
    """Words of x whose first letters make a word of y."""
    for j in range(y0, min(y1, y0 + NEAR_WORDS)):
        length = y[j, STOP] - y[j, START]
        if y[j, CREDIT] < EXACT and 2 <= length <= 7 and y[j, SORT] == PLAIN:
            for i in range(x0, min(x1, x0 + NEAR_WORDS) - 1):
                letters, end = 0, i
                while letters < length and end < x1:
                    spelled = a[x[end, START]] == b[y[j, START] + letters]
                    if not (spelled or (letters and x[end, CLASSES] & STOP_WORD)):
                        break
                    letters, end = letters + spelled, end + 1
                if letters == length:
                    y[j, CREDIT] = ACRONYM
                    for at in range(i, end):
                        x[at, CREDIT] = max(x[at, CREDIT], ACRONYM)


@inline
def pair_near(a: Any, x: Any, x0: Any, x1: Any, b: Any, y: Any, y0: Any, y1: Any, known: Any, masks: Any) -> None:
    for i in range(x0, min(x1, x0 + NEAR_WORDS)):
        if x[i, CREDIT] < EXACT:
            for j in range(y0, min(y1, y0 + NEAR_WORDS)):
                if y[j, CREDIT] < EXACT:
                    credit = _likeness(a, x[i], b, y[j], known, masks)
                    if credit > x[i, CREDIT]:
                        x[i, CREDIT], x[i, PARTNER] = credit, j
                    if credit > y[j, CREDIT]:
                        y[j, CREDIT], y[j, PARTNER] = credit, i


@inline
def _likeness(a: Any, x: Any, b: Any, y: Any, known: Any, masks: Any) -> Any:
    """Figures, numerals and model numbers allow no error."""
    length_a, length_b = x[STOP] - x[START], y[STOP] - y[START]
    shorter, longer = min(length_a, length_b), max(length_a, length_b)
    if (x[SORT] == FIGURE) != (y[SORT] == FIGURE) or IDEOGRAPH in (x[SORT], y[SORT]):
        return 0
    if x[CLASSES] & y[CLASSES] & NUMERAL:
        return 0
    if x[SORT] != PLAIN and y[SORT] != PLAIN:
        if shorter == longer or common_ends(a, x[START], x[STOP], b, y[START], y[STOP])[0] < shorter:
            return 0
        following = a[x[START] + shorter] if length_a > shorter else b[y[START] + shorter]
        return STEM if following == POINT or (x[SORT] != FIGURE and shorter >= 2) else 0
    if x[CLASSES] & y[CLASSES] & GIVEN and look_up(known.nicknames, x[SPELLING] ^ y[SPELLING]):
        return NICKNAME
    only_a, only_b = x[LETTERS] & ~y[LETTERS], y[LETTERS] & ~x[LETTERS]
    initial = a[x[START]] == b[y[START]] and not (only_a and only_b)
    for _ in range(longer // 2):  # each edit brings at most one new letter
        only_a, only_b = only_a & (only_a - 1), only_b & (only_b - 1)
    if not initial and (only_a or only_b or 2 * (longer - shorter) > longer):
        return 0
    distance, credit = edits(a, x[START], x[STOP], b, y[START], y[STOP], masks), 0
    if 3 * distance <= longer:
        credit = min(EXACT - (80 if distance == 1 else 260) // longer, 96) & ~3 if distance <= 2 else 52
    if initial and distance == longer - shorter:
        credit = max(credit, INITIAL if shorter == 1 else ABBREVIATION)
    if credit < SOUND and shorter >= 3 and sound(a, x[START], x[STOP]) == sound(b, y[START], y[STOP]):
        credit = SOUND
    return credit
