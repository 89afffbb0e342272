"""What is known about words: names, titles, legal forms, numerals, colours. `training/lexicon.py` builds the tables."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline
from samegrain.matching.compare.fields import frozen

PATH = Path(__file__).with_name("lexicon.npz")

CLASSES = 11
GIVEN, SURNAME, MALE, FEMALE, TITLE, GENERATION, LEGAL, ADDRESS, PLACEHOLDER, NUMERAL, STOP_WORD = (
    1 << bit for bit in range(CLASSES)
)
CLASS_BITS = SYNONYM_BITS = 15
"""The bits of a word's classes from CLASSES on are the number of the colour that it names, or 0."""


class Lexicon(NamedTuple):
    entries: NDArray[np.int64]
    """A hash table of: a word's hash, its place in `synonyms` or 0, and its classes."""
    synonyms: NDArray[np.int64]
    """The hashes of the words that stand for others, as "ltd" does for "limited" and "2" for "ii"."""
    nicknames: NDArray[np.int64]
    """A hash table in the same form, of the two hashes of a name and its nickname, xored."""


@functools.cache
def lexicon() -> Lexicon:
    with np.load(PATH) as arrays:
        return frozen(Lexicon(*(arrays[name] for name in Lexicon._fields)))


@inline
def look_up(entries: Any, word_hash: Any) -> Any:
    """The entry of a word, or 0."""
    slot = word_hash & (len(entries) - 1)
    while entries[slot] and entries[slot] >> (CLASS_BITS + SYNONYM_BITS) != word_hash:
        slot = (slot + 1) & (len(entries) - 1)
    return entries[slot]
