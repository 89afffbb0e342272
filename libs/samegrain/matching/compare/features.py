"""Describes each field of a pair for the network, the same way in every table and from either end.

A feature is a byte. Some belong to one value, and come twice: first for the value with less text.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel, step
from samegrain.matching.compare import pairing
from samegrain.matching.compare.fields import DATE, EMAIL, MAX_FIELDS, NUMBER, PHONE, read_only
from samegrain.matching.compare.frequencies import Frequencies, value_bits
from samegrain.matching.compare.levels import EQUAL, MISSING, level_of
from samegrain.matching.compare.lexicon import CLASSES as WORD_CLASSES
from samegrain.matching.compare.lexicon import (
    FEMALE,
    GENERATION,
    GIVEN,
    LEGAL,
    MALE,
    NUMERAL,
    PLACEHOLDER,
    STOP_WORD,
    SURNAME,
    TITLE,
    lexicon,
)
from samegrain.matching.compare.pairing import EXACT, fields_with
from samegrain.matching.compare.records import BREAK, PHONE_DIGITS, SPACE, Records, is_digit, span
from samegrain.matching.compare.strings import common_ends, edits, new_marks, number, occurs, shared_grams
from samegrain.matching.compare.words import (
    CLASSES,
    CREDIT,
    FIGURE,
    HASH,
    IDEOGRAPH,
    PART,
    PARTNER,
    SORT,
    START,
    STOP,
    WEIGHT,
    WORD_WIDTH,
)

# Of one value. A word is "lost" if the other value has nothing like it, and "absent" if the other record has not.
(
    COVER, COVER_ANYWHERE, GRAM_COVER, SIZE, COUNT, FIRST_FOUND, LAST_FOUND, BEST_PART,
    LOST, ABSENT, HEAD_LOST, RAREST_LOST, LOST_WORDS, LOST_NAMING, LOST_FIGURES, LOST_LETTERS, LOST_GIVEN,
    LOST_GENERATION, LOST_LEGAL, ABSENT_CODES,
) = range(OWN := 20)  # fmt: skip
# Of both: each is the mean of what the two values report.
(
    SHARED, RAREST_SHARED, SHARED_FIGURES, SHARED_GIVEN, SHARED_CODES, TYPOS, COMMON_TYPO, NAME_TYPO, INITIALS,
    NICKNAMES, ACRONYMS, REDUNDANT,
) = range(OWN, TALLIED := OWN + 12)  # fmt: skip
_SQUARES, _SHARED_SQUARES, _SEXES, _LOST_COLOURS = range(TALLIED, _TALLY_WIDTH := TALLIED + 4)
(
    WORD_COSINE, GRAM_COSINE, BOTH_LOST, FIGURE_CONFLICT, GIVEN_CONFLICT, SEX_CONFLICT, RARITY, IS_PLACEHOLDER,
    LENGTH, LENGTH_RATIO, FEW_EDITS, EDIT_SIMILARITY, SUBSEQUENCE, PREFIX, SUFFIX, RESPACED,
    NEAR_RELATIVE, NEAR_ABSOLUTE, NEAR_IN_COLUMN, SAME_YEAR, SAME_DAY,
) = range(OWN + TALLIED, FEATURES := OWN + TALLIED + 21)  # fmt: skip


class Described(NamedTuple):
    """A row for each field of each pair, unless both records lack it."""

    starts: NDArray[np.int64]
    """Each pair's first row, and the end of the last."""
    fields: NDArray[np.uint8]
    levels: NDArray[np.uint8]
    features: NDArray[np.uint8]


class _Scratch(NamedTuple):
    """Each member but the last has a part for each of the two records."""

    words: NDArray[np.int64]
    slots: NDArray[np.uint16]
    firsts: NDArray[np.int64]
    tallies: NDArray[np.float32]
    row: NDArray[np.float32]


def describe(counted: Frequencies, a: Records, left: NDArray[Any], b: Records, right: NDArray[Any]) -> Described:
    """It is quickest if pairs with the same left row come together."""
    most = len(left) * len(counted.kinds)
    fields, levels = np.empty((2, most), np.uint8)
    out = Described(np.zeros(len(left) + 1, np.int64), fields, levels, np.empty((most, FEATURES), np.uint8))
    scratch = _Scratch(
        np.empty((2, pairing.RECORD_WORDS, WORD_WIDTH), np.int64),
        np.zeros((2, pairing.SLOTS), np.uint16),
        np.zeros((2, MAX_FIELDS + 1), np.int64),
        np.empty((2, _TALLY_WIDTH), np.float32),
        np.empty(FEATURES, np.float32),
    )
    rows = read_only(left, np.int32), read_only(right, np.int32)
    _describe(a, rows[0], b, rows[1], counted, lexicon(), new_marks(), scratch, out)
    return Described(read_only(out.starts), *(read_only(array[: out.starts[-1]]) for array in out[1:]))


@kernel
def _describe(a: Any, left: Any, b: Any, right: Any, counted: Any, known: Any, marks: Any, own: Any, out: Any) -> None:
    end = 0
    for pair in range(len(left)):
        i, j = np.int64(left[pair]), np.int64(right[pair])
        for side in range(1 if pair and left[pair - 1] == i else 0, 2):
            records, row = (b, j) if side else (a, i)
            pairing.load_words(records, row, counted, known, own.words[side], own.slots[side], own.firsts[side])
        for field in range(len(counted.kinds)):
            if a.hashes[i, field] or b.hashes[j, field]:
                level = level_of(a, i, b, j, field, counted, marks)
                _describe_field(a, i, b, j, field, level, counted, known, marks, own)
                out.fields[end], out.levels[end] = field, level
                for at in range(FEATURES):
                    out.features[end, at] = np.int32(min(max(own.row[at], np.float32(0)), np.float32(1)) * 255)
                end += 1
        out.starts[pair + 1] = end


@inline
def _describe_field(
    a: Any, i: Any, b: Any, j: Any, field: Any, level: Any, counted: Any, known: Any, marks: Any, own: Any
) -> None:
    row, tallies, x, y = own.row, own.tallies, own.words[0], own.words[1]
    x0, x1, y0, y1 = own.firsts[0, field], own.firsts[0, field + 1], own.firsts[1, field], own.firsts[1, field + 1]
    for at in range(FEATURES):
        row[at] = 0
    pairing.pair_exact(x, x0, x1, field, y, own.slots[1])
    pairing.pair_exact(y, y0, y1, field, x, own.slots[0])
    if level == EQUAL:
        pairing.credit_exactly(x, x0, x1)
        pairing.credit_exactly(y, y0, y1)
    elif level != MISSING:
        for turn in range(2):  # in an order that is the same from either end
            swapped = (a.hashes[i, field] < b.hashes[j, field]) == turn
            p, u, u0, u1, q, v, v0, v1 = (
                (b.text, y, y0, y1, a.text, x, x0, x1) if swapped else (a.text, x, x0, x1, b.text, y, y0, y1)
            )
            if not turn:
                pairing.pair_compounds(p, u, u0, u1, q, v, v0, v1)
            pairing.pair_acronyms(p, u, u0, u1, q, v, v0, v1)
        pairing.pair_near(a.text, x, x0, x1, b.text, y, y0, y1, known, marks.masks)
    for side in range(2):
        records, at, others, other = (b, j, a, i) if side else (a, i, b, j)
        _tally_words(side, field, counted.sizes[1] * 8, own)
        _tally_text(records, at, others, other, side, field, counted, own)
    if level != MISSING:
        _compare_values(a, i, b, j, field, level, counted, marks, own)

    lighter = _lighter(tallies)
    for at in range(OWN):
        row[at], row[TALLIED + at] = tallies[lighter, at], tallies[1 - lighter, at]
    for at in range(OWN, TALLIED):
        row[at] = (tallies[0, at] + tallies[1, at]) / 2
    if level == MISSING:  # only what the other record has elsewhere is of interest
        for at in range(TALLIED, TALLIED + OWN):
            row[at] *= at - TALLIED in (COVER_ANYWHERE, SIZE, ABSENT, ABSENT_CODES)


@inline
def _lighter(tallies: Any) -> Any:
    if tallies[0, SIZE] != tallies[1, SIZE]:
        return np.int64(tallies[1, SIZE] < tallies[0, SIZE])
    for at in range(OWN):
        if tallies[0, at] != tallies[1, at]:
            return np.int64(tallies[1, at] > tallies[0, at])
    return 0


@inline
def _squash(amount: Any) -> Any:
    return amount / (amount + 1.5)


@inline
def _tally_words(side: Any, field: Any, top: Any, own: Any) -> None:
    """Weights are in units of `top`, that of a word which occurs once."""
    words, others, tally = own.words[side], own.words[1 - side], own.tallies[side]
    first, last = own.firsts[side, field], own.firsts[side, field + 1]
    for at in range(len(tally)):
        tally[at] = 0
    sexes, colours, part, part_weight = 0, 0, 0, 0.0
    for at in range(first, last):
        word = words[at]
        weight, credit, classes = word[WEIGHT] / top, word[CREDIT], word[CLASSES]
        figure = word[SORT] == FIGURE or classes & NUMERAL != 0
        if word[PART] != part:
            tally[BEST_PART], part, part_weight = max(tally[BEST_PART], part_weight), word[PART], 0.0
        if credit == EXACT:
            tally[_SHARED_SQUARES] += weight * weight
            tally[RAREST_SHARED] = max(tally[RAREST_SHARED], 1 - (top - word[WEIGHT]) / 80)
            tally[SHARED_FIGURES] += figure
            tally[SHARED_GIVEN] += classes & GIVEN != 0
        elif credit:
            weight = _tally_near(word, others, top, tally)
        else:
            tally[RAREST_LOST] = max(tally[RAREST_LOST], weight)
            tally[LOST_WORDS] += 1
            tally[LOST_NAMING] += not (figure or classes & (LEGAL | TITLE | STOP_WORD | PLACEHOLDER))
            tally[LOST_FIGURES] += figure
            tally[LOST_LETTERS] += word[STOP] - word[START] <= 2 and word[SORT] not in (FIGURE, IDEOGRAPH)
            tally[LOST_GIVEN] += classes & GIVEN != 0
            tally[LOST_GENERATION] += classes & GENERATION != 0
            tally[LOST_LEGAL] += classes & LEGAL != 0
            tally[HEAD_LOST] += weight * (part == 0)
            tally[LOST] += weight
            colours |= 1 << (classes >> WORD_CLASSES)
        if credit < pairing.ACRONYM:
            sexes |= classes & (MALE | FEMALE)
        elsewhere = not credit and fields_with(word[HASH], others, own.slots[1 - side]) != 0
        tally[ABSENT] += weight * (not (credit or elsewhere))
        tally[REDUNDANT] += weight * (fields_with(word[HASH], words, own.slots[side]) != 1 << field)
        tally[SHARED] += weight * credit / EXACT
        tally[COVER_ANYWHERE] += weight * (1 if elsewhere else credit / EXACT)
        tally[SIZE] += weight
        tally[_SQUARES] += weight * weight
        part_weight = part_weight + weight if credit else -1e9
    if first < last:
        tally[COVER] = tally[SHARED] / tally[SIZE]
        tally[COVER_ANYWHERE] /= tally[SIZE]
        tally[REDUNDANT] /= tally[SIZE]
        tally[FIRST_FOUND], tally[LAST_FOUND] = words[first, CREDIT] / EXACT, words[last - 1, CREDIT] / EXACT
        tally[_LOST_COLOURS] = colours >> 1
        tally[BEST_PART], tally[_SEXES] = max(tally[BEST_PART], part_weight), sexes
        for at in (SIZE, BEST_PART, LOST, ABSENT, HEAD_LOST, LOST_WORDS, LOST_NAMING, LOST_FIGURES, LOST_LETTERS):
            tally[at] = _squash(tally[at])
        for at in (SHARED, SHARED_FIGURES, TYPOS):
            tally[at] = _squash(tally[at])


@inline
def _tally_near(word: Any, others: Any, top: Any, tally: Any) -> Any:
    """Gives the weight: a misspelling is rare by accident, so it weighs what the commoner spelling does."""
    credit = word[CREDIT]
    tally[INITIALS] += credit in (pairing.INITIAL, pairing.ABBREVIATION)
    tally[NICKNAMES] += credit == pairing.NICKNAME
    tally[ACRONYMS] += credit == pairing.ACRONYM
    if word[PARTNER] < 0:
        return word[WEIGHT] / top
    partner = others[word[PARTNER]]
    if credit not in (pairing.INITIAL, pairing.ABBREVIATION, pairing.NICKNAME):
        tally[TYPOS] += 1
        tally[COMMON_TYPO] = max(tally[COMMON_TYPO], (top - max(word[WEIGHT], partner[WEIGHT])) / 32)
    if credit not in (pairing.INITIAL, pairing.NICKNAME):
        tally[NAME_TYPO] += word[CLASSES] & partner[CLASSES] & (GIVEN | SURNAME) != 0
    return min(word[WEIGHT], partner[WEIGHT]) / top


@inline
def _tally_text(a: Any, i: Any, b: Any, j: Any, side: Any, field: Any, counted: Any, own: Any) -> None:
    """How common a value is, which of its model numbers the other record has anywhere, and what an email repeats."""
    tally, (start, stop), fields = own.tallies[side], span(a, i, field), len(counted.kinds)
    if start == stop:
        return
    tally[COUNT] = value_bits(counted, a.hashes[i, field], field) / 10
    if counted.kinds[field] == EMAIL:
        words, firsts, end, repeated = own.words[side], own.firsts[side], start, 0
        while end < stop and a.text[end] != BREAK:
            end += 1
        for at in range(firsts[fields]):
            if words[at, STOP] - words[at, START] >= 3 and not firsts[field] <= at < firsts[field + 1]:
                found = occurs(a.text, words[at, START], words[at, STOP], a.text, start, end)
                repeated += found * (words[at, STOP] - words[at, START])
        tally[REDUNDANT] = min(repeated / max(end - start, 1), 1)
    elif counted.kinds[field] not in (DATE, NUMBER):
        digits = shared = absent = 0
        if counted.kinds[field] == PHONE:  # without a country code
            start = max(start, stop - PHONE_DIGITS - 2)
        for at in range(start, stop + 1):
            if at < stop and a.text[at] > SPACE:
                digits += is_digit(a.text[at])
                continue
            if digits and at - start >= 4 + (digits == at - start):
                found = occurs(a.text, start, at, b.text, span(b, j, 0)[0], span(b, j, fields - 1)[1])
                shared, absent = max(shared, found * (at - start)), max(absent, (not found) * (at - start))
            start, digits = at + 1, 0
        tally[SHARED_CODES], tally[ABSENT_CODES] = _squash(shared / 4), _squash(absent / 4)


@inline
def _compare_values(a: Any, i: Any, b: Any, j: Any, field: Any, level: Any, counted: Any, marks: Any, own: Any) -> None:
    row, x, y, (a0, a1), (b0, b1) = own.row, own.tallies[0], own.tallies[1], span(a, i, field), span(b, j, field)
    shorter, longer = min(a1 - a0, b1 - b0), max(a1 - a0, b1 - b0)
    row[RARITY] = (counted.sizes[0] - 10 * max(x[COUNT], y[COUNT])) / 16
    row[IS_PLACEHOLDER] = _is_placeholder(a.text, a0, a1, 0, field, own) + _is_placeholder(
        b.text, b0, b1, 1, field, own
    )
    row[LENGTH] = _squash(shorter / 8)
    if level == EQUAL:
        row[WORD_COSINE] = row[GRAM_COSINE] = x[GRAM_COVER] = y[GRAM_COVER] = row[EDIT_SIMILARITY] = 1
        return
    row[WORD_COSINE] = np.sqrt(x[_SHARED_SQUARES] * y[_SHARED_SQUARES] / max(x[_SQUARES] * y[_SQUARES], 1e-9))
    row[BOTH_LOST] = min(x[LOST], y[LOST])
    if x[_LOST_COLOURS] and y[_LOST_COLOURS] and x[_LOST_COLOURS] != y[_LOST_COLOURS]:
        for own_tally in (x, y):  # two colours tell variants apart as two figures do
            own_tally[LOST_FIGURES] = max(own_tally[LOST_FIGURES], _squash(1))
    row[FIGURE_CONFLICT] = x[LOST_FIGURES] > 0 and y[LOST_FIGURES] > 0
    row[GIVEN_CONFLICT] = x[LOST_GIVEN] > 0 and y[LOST_GIVEN] > 0
    row[SEX_CONFLICT] = x[_SEXES] > 0 and y[_SEXES] > 0 and x[_SEXES] != y[_SEXES]
    both, own_a, own_b = shared_grams(a.text, a0, a1, b.text, b0, b1, counted.grams, marks.grams)
    row[GRAM_COSINE], x[GRAM_COVER], y[GRAM_COVER] = both / np.sqrt(own_a * own_b), both / own_a, both / own_b
    distance = edits(a.text, a0, a1, b.text, b0, b1, marks.masks)
    start, end = common_ends(a.text, a0, a1, b.text, b0, b1)
    row[LENGTH_RATIO], row[FEW_EDITS], row[EDIT_SIMILARITY] = (
        shorter / longer,
        1 / max(distance, 1),
        1 - distance / longer,
    )
    row[SUBSEQUENCE], row[PREFIX], row[SUFFIX] = distance == longer - shorter, start / shorter, end / shorter
    row[RESPACED] = a.hashes[i, field] == b.hashes[j, field]
    if counted.kinds[field] in (DATE, NUMBER):
        _compare_numbers(number(a.text, a0, a1), number(b.text, b0, b1), field, counted, row)


@step
def _compare_numbers(x: Any, y: Any, field: Any, counted: Any, row: Any) -> None:
    """Nearness is on a logarithmic scale, so that it serves coordinates, prices and years alike."""
    if not (abs(x) < 1e30 and abs(y) < 1e30):
        return
    if counted.kinds[field] == NUMBER:
        gap = np.log2(abs(x - y) + 1e-9)
        row[NEAR_RELATIVE] = (np.log2(max(abs(x), abs(y)) + 1e-9) - gap) / 12
        row[NEAR_ABSOLUTE] = (8 - gap) / 22
        row[NEAR_IN_COLUMN] = (np.log2(counted.spreads[field] + 1e-9) - gap + 2) / 16
    elif min(x, y) >= 1e7 and max(x, y) < 1e8:
        p, q = np.int64(x), np.int64(y)
        days = abs((p // 10000 - q // 10000) * 365 + (p // 100 % 100 - q // 100 % 100) * 30.4 + p % 100 - q % 100)
        row[NEAR_IN_COLUMN], row[SAME_YEAR] = 1 - np.log2(1 + days) / 15, p // 10000 == q // 10000
        row[SAME_DAY] = p % 10000 == q % 10000 or (p % 100 == q // 100 % 100 and q % 100 == p // 100 % 100)


@inline
def _is_placeholder(text: Any, start: Any, stop: Any, side: Any, field: Any, own: Any) -> Any:
    """By shape, from 0 to 1: a word such as "tbd", a run such as 99999 or 123456, or a first of January."""
    words, first, last = own.words[side], own.firsts[side, field], own.firsts[side, field + 1]
    if first < last and words[first, CLASSES] & PLACEHOLDER:
        return 1.0 if last - first <= 3 else 0.5
    repeats = rises = 0
    for at in range(start + 1, stop):
        repeats += text[at] == text[at - 1] or text[at] <= SPACE or text[at - 1] <= SPACE
        rises += text[at] == text[at - 1] + 1
    if stop - start >= 3 and max(repeats, rises) >= 0.8 * (stop - start - 1):
        return 1.0
    return 0.5 * (stop - start == 8 and number(text, start + 4, stop) == 101)
