"""The score of a pair. It depends on the two records and the model alone, whoever asks and in whichever order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.matching.compare.records import MINUS, POINT, SPACE, Records, is_digit, mix
from samegrain.matching.compare.similarity import edits, new_scratch, occurs, overlap, same, set_level
from samegrain.matching.model.model import (
    CLOSE,
    CODE,
    COMMONNESS,
    DATE,
    DETAILS,
    DIFFERENT,
    EQUAL,
    KIN,
    MAIN,
    MISSING,
    MOVED,
    NAME,
    NUMBER,
    PARTIAL,
    PRIOR,
    RAREST,
    RARITY,
    SLOPE,
    TEXT,
    TYPO,
    Scorer,
    read_only,
)

IDENTICAL_BITS = 10.0
"""The least score of two records that are the same throughout, and at least half filled in."""
CERTAIN_BITS = 10.0
FORGIVEN = 0.6
"""The share that is dropped of each disagreement after the worst."""
RARITY_SHARES = (0.0, 1.0, 0.7, 0.4, 0.0, 0.0, 0.0)
"""How much of a value's rarity counts at each level."""


class Comparisons(NamedTuple):
    scores: NDArray[np.float32]
    levels: NDArray[np.uint8]
    """(pairs, fields and details)"""
    terms: NDArray[np.float32]
    """(pairs, fields, details and the similarity): the bits that each adds to the prior."""


def compare_pairs(scorer: Scorer, a: Records, left: NDArray[Any], b: Records, right: NDArray[Any]) -> Comparisons:
    width = len(scorer.weights)
    out = Comparisons(
        np.empty(len(left), np.float32),
        np.empty((len(left), width), np.uint8),
        np.empty((len(left), width + 1), np.float32),
    )
    rows = read_only(left, np.int32), read_only(right, np.int32)
    _compare_pairs(a, rows[0], b, rows[1], scorer, new_scratch(len(scorer.kinds)), *out)
    return out


@kernel
def _compare_pairs(
    a: Any, left: Any, b: Any, right: Any, scorer: Any, scratch: Any, scores: Any, levels: Any, terms: Any
) -> None:
    for pair in range(len(left)):
        scores[pair] = compare(a, np.int64(left[pair]), b, np.int64(right[pair]), scorer, scratch)
        for at in range(levels.shape[1]):
            levels[pair, at] = scratch.levels[at]
        for at in range(terms.shape[1]):
            terms[pair, at] = scratch.terms[at]


@inline
def value_slot(value: Any, field: Any, slots: Any) -> Any:
    return mix(value, field + 1) & (slots - 1)


@inline
def compare(a: Any, i: Any, b: Any, j: Any, scorer: Any, scratch: Any) -> Any:
    """The log-odds in bits that row i of a and row j of b match. Leaves the levels and terms in `scratch`."""
    fields, levels, terms = len(scorer.kinds), scratch.levels, scratch.terms
    filled = 0
    identical = True
    for field in range(fields):
        hash_a, hash_b = np.int64(a.hashes[i, field]), np.int64(b.hashes[j, field])
        identical &= hash_a == hash_b
        if not (hash_a and hash_b):
            level = MISSING
        elif hash_a == hash_b:
            level = EQUAL
        elif scorer.weights[field, DIFFERENT] == 0 and scorer.weights[field, EQUAL] == 0:
            level = DIFFERENT
        else:
            level = _level(a, i, b, j, field, scorer, scratch)
        term = scorer.weights[field, level]
        if term > 0 and scorer.scalars[RARITY] and RARITY_SHARES[level]:
            slots = len(scorer.values)
            rarity = min(
                scorer.values[value_slot(hash_a, field, slots)], scorer.values[value_slot(hash_b, field, slots)]
            )
            term = max(term + RARITY_SHARES[level] * (rarity / 8 - scorer.typical[field]), 0)
        elif level == EQUAL and scorer.scalars[COMMONNESS] and field == scorer.scalars[MAIN]:
            rarity = scorer.values[value_slot(hash_a, field, len(scorer.values))]
            term += scorer.scalars[COMMONNESS] * (rarity - scorer.scalars[RAREST]) / 8
        levels[field], terms[field] = level, term
        filled += level != MISSING
    for field in range(fields):
        if scorer.implied[field] and terms[field] > 0:
            known = np.float32(0)
            for cause in range(fields):
                known = max(known, terms[cause]) if scorer.implied[field] >> cause & 1 else known
            terms[field] = max(terms[field] - known, 0)
    if scorer.scalars[SLOPE]:
        cover_a, cover_b, levels[fields], levels[fields + 1] = overlap(a, i, b, j, -1, scorer, scratch)
        shared_a, only_a = _codes(a, i, b, j, scorer)
        shared_b, only_b = _codes(b, j, a, i, scorer)
        levels[fields + 2] = set_level(shared_a + shared_b, only_a, only_b)
        for at in range(fields, fields + len(DETAILS)):
            terms[at] = scorer.weights[at, levels[at]]
        terms[fields + len(DETAILS)] = scorer.scalars[SLOPE] * np.sqrt(cover_a * cover_b)
    score = add_up(terms, scorer)
    return np.float32(max(score, IDENTICAL_BITS) if identical and 2 * filled >= fields + (fields > 1) else score)


@inline
def add_up(terms: Any, scorer: Any) -> Any:
    """A match has to be likelier than a chance pair, and than kin, whom only the personal fields tell apart.

    The other fields go wrong together, as street, town and postcode do in a move, so only the worst counts in full.
    """
    score, against_kin = np.float64(scorer.scalars[PRIOR]), np.float64(scorer.scalars[KIN])
    worst = against = 0.0
    for at in range(len(terms)):
        score += terms[at]
        if at < len(scorer.personal) and scorer.personal[at]:
            against_kin += terms[at]
        elif terms[at] < 0:
            worst, against = min(worst, terms[at]), against + terms[at]
    score -= FORGIVEN * scorer.scalars[RARITY] * (against - worst)
    return min(score, against_kin) if against_kin < CERTAIN_BITS else score


@inline
def _level(a: Any, i: Any, b: Any, j: Any, field: Any, scorer: Any, scratch: Any) -> Any:
    """For two values that are not equal."""
    fields, kind = len(scorer.kinds), scorer.kinds[field]
    a0, a1 = a.starts[i * fields + field], a.starts[i * fields + field + 1]
    b0, b1 = b.starts[j * fields + field], b.starts[j * fields + field + 1]
    shorter, longer = min(a1 - a0, b1 - b0), max(a1 - a0, b1 - b0)
    distance = edits(a.text, a0, a1, b.text, b0, b1, scratch.masks)
    level = DIFFERENT
    if distance == 1 and longer >= 3 + (kind == NUMBER):
        level = TYPO
    elif (distance == 2 and longer >= 6) or (kind != NUMBER and (8 if kind == CODE else 4) * distance <= longer):
        level = CLOSE
    elif kind == NUMBER:
        x, y = _number(a.text, a0, a1), _number(b.text, b0, b1)
        if shorter < 7 and abs(x - y) <= 0.3 * max(abs(x), abs(y)):
            level = CLOSE if abs(x - y) <= 0.1 * max(abs(x), abs(y)) else PARTIAL
    elif kind == DATE:
        if shorter >= 4 and same(a.text, a0, b.text, b0, 4):
            level = PARTIAL
    elif 2 * distance <= longer or (shorter <= 2 and a.text[a0] == b.text[b0]):
        level = PARTIAL
    if level > CLOSE and shorter >= (7 if kind == NUMBER else 3) and distance == longer - shorter:
        first, last = same(a.text, a0, b.text, b0, shorter), same(a.text, a1 - shorter, b.text, b1 - shorter, shorter)
        level = CLOSE if first or last else level
    if kind >= TEXT:
        cover_a, cover_b, figures, words = overlap(a, i, b, j, field, scorer, scratch)
        both, one = np.sqrt(cover_a * cover_b), max(cover_a, cover_b)
        if both >= 0.88:
            level = TYPO
        elif both >= 0.7 or one >= 0.88:
            level = min(level, CLOSE)
        elif both >= 0.35 or one >= 0.6:
            level = min(level, PARTIAL)
        elif level > CLOSE:
            level = DIFFERENT
        if figures >= PARTIAL or (words >= PARTIAL and distance > 1):
            level = max(level, PARTIAL)
    if level == DIFFERENT and kind in (NAME, TEXT):
        for other in range(fields):
            if scorer.kinds[other] in (NAME, TEXT) and (
                _moved(a, i, b, j, field, other, scratch) or _moved(b, j, a, i, field, other, scratch)
            ):
                return MOVED
    return level


@inline
def _moved(a: Any, i: Any, b: Any, j: Any, field: Any, other: Any, scratch: Any) -> Any:
    """Whether b has a's value in another field, and the two values left over do not disagree."""
    if a.hashes[i, field] != b.hashes[j, other]:
        return False
    x, y = i * a.hashes.shape[1] + other, j * a.hashes.shape[1] + field
    a0, a1, b0, b1 = a.starts[x], a.starts[x + 1], b.starts[y], b.starts[y + 1]
    return a0 == a1 or 3 * edits(a.text, a0, a1, b.text, b0, b1, scratch.masks) <= max(a1 - a0, b1 - b0)


@inline
def _number(text: Any, start: Any, stop: Any) -> Any:
    value, scale = 0.0, 0.0
    for at in range(start, stop):
        if is_digit(text[at]):
            value, scale = 10 * value + (text[at] - 48), 10 * scale
        elif text[at] == POINT:
            scale = 1.0
        elif text[at] != MINUS:
            return np.nan
    return value / max(scale, 1.0) * (-1 if text[start] == MINUS else 1)


@inline
def _codes(a: Any, i: Any, b: Any, j: Any, scorer: Any) -> Any:
    """Of the model numbers in a's naming text, long words with two figures: how many b has anywhere, and lacks."""
    fields = len(scorer.kinds)
    found = lost = 0
    for field in range(fields):
        if scorer.kinds[field] == TEXT and scorer.shares[field] >= 8:
            start, stop = a.starts[i * fields + field], a.starts[i * fields + field + 1]
            digits = 0
            for at in range(start, stop + 1):
                if at < stop and a.text[at] != SPACE:
                    digits += is_digit(a.text[at])
                    continue
                if digits and at - start >= 5:
                    here = occurs(a.text, start, at, b.text, b.starts[j * fields], b.starts[(j + 1) * fields])
                    found, lost = found + here, lost + 1 - here
                start, digits = at + 1, 0
    return found, lost
