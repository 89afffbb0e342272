"""Splits a record's text into words, the same way for counting, for keys and for comparing."""

from typing import Any

from samegrain.jit import inline
from samegrain.matching.compare.records import POINT, SPACE, is_digit, mix

MAX_WORDS = 255
"""Of one record."""
IDEOGRAPHS = 0x2E80

HASH, START, STOP, SORT, JOINED, LETTERS, WEIGHT, NAMING, SLOT, CREDIT, RARENESS, SHARE = range(12)
WORD_WIDTH = 12
"""A word is a row of these. JOINED hashes it run together with the word before; LETTERS has a bit for each of its."""

PLAIN, FIGURE, AFFIX, IDEOGRAPH = range(4)
"""An affix is letters that touch a figure, as in a model number or "600ml"."""


@inline
def list_words(text: Any, start: Any, stop: Any, words: Any, count: Any) -> Any:
    """Append the words of a value. Letters and figures part, so "600ml" is "600 ml", and figures lose idle zeros.

    In scripts without spaces, each pair of neighbouring characters is a word.
    """
    at, before = start, 0
    while at < stop and count < len(words):
        first, end = text[at], at + 1
        if first == SPACE:
            at = end
            continue
        if first >= IDEOGRAPHS:
            sort, last = IDEOGRAPH, end + (end < stop and text[end] >= IDEOGRAPHS)
            if last == end and at > start and text[at - 1] >= IDEOGRAPHS:
                at = end
                continue
        else:
            figure = is_digit(first)
            while (
                end < stop and SPACE != text[end] < IDEOGRAPHS and figure == (is_digit(text[end]) or text[end] == POINT)
            ):
                end += 1
            touching = (at > start and is_digit(text[at - 1])) or (end < stop and is_digit(text[end]))
            sort, last = FIGURE if figure else AFFIX if touching else PLAIN, end
            if figure:
                while at + 1 < end and text[at] == 48 and text[at + 1] != POINT:
                    at += 1
                while last - 1 > at and text[last - 1] == 48:
                    last -= 1
                last = last - 1 if text[last - 1] == POINT else end
        state, letters = 2, 0
        for character in text[at:last]:
            state, before, letters = mix(state, character), mix(before, character), letters | 1 << (character & 31)
        word = words[count]
        word[HASH], word[JOINED], word[LETTERS] = mix(state, 0), mix(before, 0), letters
        word[START], word[STOP], word[SORT] = at, last, sort
        at, before, count = end, state, count + 1
    return count
