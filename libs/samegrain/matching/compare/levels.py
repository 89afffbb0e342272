"""The comparison level of each field of a pair: a quick, coarse measure that match weights are attached to."""

from typing import Any

import numpy as np

from samegrain.jit import inline
from samegrain.matching.compare.fields import CODE, DATE, EMAIL, NAME, NUMBER, PHONE, TEXT
from samegrain.matching.compare.records import PHONE_DIGITS, SPACE, is_digit, span
from samegrain.matching.compare.strings import common_ends, edits, number, shared_grams

LEVELS = ("missing", "equal", "typo", "close", "partial", "different", "moved")
MISSING, EQUAL, TYPO, CLOSE, PARTIAL, DIFFERENT, MOVED = range(len(LEVELS))


@inline
def level_of(a: Any, i: Any, b: Any, j: Any, field: Any, counted: Any, marks: Any) -> Any:
    """For row i of the records a and row j of b. It is the same from either end."""
    if not (a.hashes[i, field] and b.hashes[j, field]):
        return MISSING
    (a0, a1), (b0, b1), kind = span(a, i, field), span(b, j, field), counted.kinds[field]
    if is_equal(a, i, b, j, field, kind):
        return EQUAL
    level = _by_edits(a.text, a0, a1, b.text, b0, b1, kind, marks.masks)
    if kind == NUMBER:
        gap = abs(number(a.text, a0, a1) - number(b.text, b0, b1)) / counted.spreads[field]
        level = CLOSE if gap <= 0.005 else min(level, PARTIAL) if gap <= 0.1 else level
    elif kind >= TEXT:
        if level <= CLOSE and _differ_in_a_token(a.text, a0, a1, b.text, b0, b1):
            return PARTIAL
        if level > CLOSE:
            both, own_a, own_b = shared_grams(a.text, a0, a1, b.text, b0, b1, counted.grams, marks.grams)
            cosine, cover = both / np.sqrt(own_a * own_b), both / min(own_a, own_b)
            level = CLOSE if cosine >= 0.75 else PARTIAL if cosine >= 0.3 or cover >= 0.6 else DIFFERENT
    worded = kind in (NAME, TEXT)
    if (level == DIFFERENT and worded) or (level >= PARTIAL and kind in (EMAIL, PHONE)):
        for other in range(len(counted.kinds)):
            moved = a.hashes[i, field] == b.hashes[j, other] or b.hashes[j, field] == a.hashes[i, other]
            fits = counted.kinds[other] in (NAME, TEXT) if worded else counted.kinds[other] == kind
            if moved and fits and a.hashes[i, other] != b.hashes[j, other]:
                return MOVED
    return level


@inline
def is_equal(a: Any, i: Any, b: Any, j: Any, field: Any, kind: Any) -> Any:
    (a0, a1), (b0, b1) = span(a, i, field), span(b, j, field)
    return a.hashes[i, field] == b.hashes[j, field] and _equal(a.text, a0, a1, b.text, b0, b1, kind)


@inline
def _equal(a: Any, a0: Any, a1: Any, b: Any, b0: Any, b1: Any, kind: Any) -> Any:
    """Blanks count in an email address and between digits, as in "1/23" and "12/3", but a long code may have none.

    A phone number may lack the country code.
    """
    shorter = min(a1 - a0, b1 - b0)
    if kind == PHONE and shorter >= PHONE_DIGITS and max(a1 - a0, b1 - b0) - shorter <= 3:
        a0, b0 = a1 - shorter, b1 - shorter
    own_a = own_b = False
    while a0 < a1 and b0 < b1:
        blank_a, blank_b = a[a0] <= SPACE, b[b0] <= SPACE
        if blank_a == blank_b:
            if a[a0] != b[b0] and (kind == EMAIL or not blank_a):
                return False
        elif kind == EMAIL:
            return False
        elif is_digit(a[a0 - 1]) and is_digit(a[a0 + blank_a]):
            own_a, own_b = own_a or blank_a, own_b or blank_b
        a0, b0 = a0 + (blank_a or not blank_b), b0 + (blank_b or not blank_a)
    regrouped = (own_a and own_b) or ((own_a or own_b) and (kind != CODE or shorter < 6))
    return a0 == a1 and b0 == b1 and not regrouped


@inline
def _by_edits(a: Any, a0: Any, a1: Any, b: Any, b0: Any, b1: Any, kind: Any, masks: Any) -> Any:
    shorter, longer = min(a1 - a0, b1 - b0), max(a1 - a0, b1 - b0)
    distance = edits(a, a0, a1, b, b0, b1, masks)
    if distance <= 1 and longer >= (5 if kind == NUMBER else 3):
        return TYPO
    if kind == NUMBER:
        return PARTIAL if distance == 2 and longer >= 7 else DIFFERENT
    start, end = common_ends(a, a0, a1, b, b0, b1)
    if (distance == 2 and longer >= 6) or (kind == NAME and 4 * distance <= longer):
        return CLOSE
    if kind < TEXT and shorter >= 3 and max(start, end) == shorter:
        return CLOSE
    if kind == DATE:
        return PARTIAL if start >= 4 else DIFFERENT
    return PARTIAL if (4 if kind == EMAIL else 2) * distance <= longer or start == shorter else DIFFERENT


@inline
def _differ_in_a_token(a: Any, a0: Any, a1: Any, b: Any, b0: Any, b1: Any) -> Any:
    """Whether a small edit falls in a figure or a very short word, as in "Flat 2A" or "Fund II": it may be meant."""
    start, end = common_ends(a, a0, a1, b, b0, b1)
    while start and a[a0 + start - 1] > SPACE:
        start -= 1
    while end and a[a1 - end] > SPACE:
        end -= 1
    found = min(a1 - a0, b1 - b0) - start - end <= 3
    for at in range(a0 + start, a1 - end):
        found |= is_digit(a[at])
    for at in range(b0 + start, b1 - end):
        found |= is_digit(b[at])
    return found
