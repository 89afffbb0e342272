"""Splits a record's text into words, the same way for counting, for keys and for comparing."""

from typing import Any

from samegrain.jit import inline
from samegrain.matching.compare.lexicon import CLASS_BITS, SYNONYM_BITS, look_up
from samegrain.matching.compare.records import BREAK, POINT, SPACE, is_digit, mix

FIELD_WORDS = 96
"""The most that are listed of one value."""
IDEOGRAPHS = 0x2E80

HASH, SPELLING, JOINED, START, STOP, SORT, LETTERS, CLASSES, PART, WEIGHT, SLOT, FIELDS, CREDIT, PARTNER = range(14)
WORD_WIDTH = 14
"""A word is a row of these. HASH is the same for synonyms and SPELLING is its own. JOINED hashes it run together with
the word before. LETTERS has a bit for each of its. PART counts the breaks before it. The rest are for comparing."""

PLAIN, FIGURE, AFFIX, IDEOGRAPH = range(4)
"""An affix is letters that touch a figure, as in a model number or "600ml"."""


@inline
def list_words(text: Any, start: Any, stop: Any, known: Any, words: Any, count: Any) -> Any:
    """Append the words of a value. Letters and figures part, so "600ml" is "600 ml", and figures lose idle zeros.

    In scripts without spaces, each pair of neighbouring characters is a word. `known` is the `Lexicon`.
    """
    at, before, part, limit = start, 0, 0, min(count + FIELD_WORDS, len(words))
    while at < stop and count < limit:
        first, end = text[at], at + 1
        if first <= SPACE:
            at, part = end, part + (first == BREAK)
            continue
        if first >= IDEOGRAPHS:
            sort, last = IDEOGRAPH, end + (end < stop and text[end] >= IDEOGRAPHS)
            if last == end and at > start and text[at - 1] >= IDEOGRAPHS:
                at = end
                continue
        else:
            figure = is_digit(first)
            while (
                end < stop and SPACE < text[end] < IDEOGRAPHS and figure == (is_digit(text[end]) or text[end] == POINT)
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
            elif at > start and is_digit(text[at - 1]) and end - at == 2 and _is_ordinal(first, text[at + 1]):
                at = end
                continue
        state, letters = 2, 0
        for place in range(at, last):
            character = text[place]
            state, before, letters = mix(state, character), mix(before, character), letters | 1 << (character & 31)
        spelling = mix(state, 0)
        entry = look_up(known.entries, spelling) if sort == PLAIN else 0
        synonym = entry >> CLASS_BITS & ((1 << SYNONYM_BITS) - 1)
        words[count, HASH] = known.synonyms[synonym] if synonym else spelling
        words[count, SPELLING], words[count, JOINED], words[count, LETTERS] = spelling, mix(before, 0), letters
        words[count, START], words[count, STOP], words[count, SORT] = at, last, sort
        words[count, CLASSES], words[count, PART] = entry & ((1 << CLASS_BITS) - 1), part
        at, before, count = end, state, count + 1
    return count


@inline
def _is_ordinal(first: Any, second: Any) -> Any:
    """The "st", "nd", "rd" or "th" after a figure."""
    return first * 256 + second in (0x7374, 0x6E64, 0x7264, 0x7468)


def hash_word(word: str) -> int:
    """The SPELLING of a folded word."""
    state = 2
    for character in word:
        state = mix(state, ord(character))
    return int(mix(state, 0))
