"""How likely two columns are to hold the same thing, by their values, their kinds and their headers."""

import functools
import re
from collections import Counter
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.columns.headers import roles, telling_words, topics
from samegrain.matching.columns.profiling import Column
from samegrain.matching.compare.fields import CODE, DATE, EMAIL, NUMBER, PHONE, TEXT
from samegrain.matching.normalise import fold_text

LEAST_FIT = 0.5
HEADER_BONUS = 0.3
SHARED_BONUS = 0.3
KEY_LENGTH = 8
"""Two tables seldom hold the same code of so many characters by chance. Prefixes before these, as in phones, vary."""
FEW = 5
"""Values, that two samples share or that show a column's form."""
_BINS = 1 << 14
_KS_CRITICAL = 1.36
"""Of the two-sample Kolmogorov-Smirnov test, at the 5% level."""
_DIGITS = (CODE, PHONE, DATE, NUMBER)


@dataclass(frozen=True, eq=False)
class Sketch:
    """Counts that add up when columns are joined."""

    columns: tuple[Column, ...]
    grams: NDArray[np.float64]
    """Of 3-grams, in the even and in the odd rows."""
    characters: NDArray[np.float64]
    length: float

    def __add__(self, other: "Sketch") -> "Sketch":
        counts = self.grams + other.grams, self.characters + other.characters
        return Sketch(self.columns + other.columns, *counts, self.length + other.length + 1)

    @property
    def first(self) -> Column:
        return self.columns[0]

    @functools.cached_property
    def steadiness(self) -> float:
        """How like itself the column is, which bounds how like another it can look."""
        return max(_affinity(*self.grams), 0.25)

    @functools.cached_property
    def quantities(self) -> NDArray[np.float64]:
        """The values of a column of dates or numbers, in order."""
        return np.sort([float(value) for value in self.first.values if re.fullmatch(r"-?\d+(\.\d+)?", value)])

    @functools.cached_property
    def lengths(self) -> NDArray[np.float64]:
        """How many values have each length, without punctuation."""
        lengths = [min(len(value), KEY_LENGTH + 2) for value in _cleaned(self.first)]
        return np.bincount(lengths, minlength=KEY_LENGTH + 3).astype(float)

    @functools.cached_property
    def keys(self) -> frozenset[str]:
        """The long codes and the email addresses that only one row has."""
        if self.first.kind not in (CODE, PHONE, NUMBER, EMAIL):
            return frozenset()
        start = 0 if self.first.kind == EMAIL else -KEY_LENGTH
        counts = Counter(value[start:] for value in _cleaned(self.first) if len(value) >= KEY_LENGTH)
        return frozenset(value for value, count in counts.items() if count == 1)

    @functools.cached_property
    def emails(self) -> float:
        return fmean(["@" in value for value in self.first.values if value] or [0])


def sketch(column: Column) -> Sketch:
    values = _cleaned(column)
    grams, characters = np.zeros((2, _BINS)), np.zeros(_BINS)
    for half in range(2):
        points = np.frombuffer(f" {'  '.join(values[half::2])} ".encode("utf-32-le"), np.uint32).astype(np.int64)
        hashes = ((points[:-2] * 1009 + points[1:-1]) * 9176 + points[2:]) % (_BINS - 3)
        grams[half] = np.bincount(hashes[points[1:-1] != 32], minlength=_BINS)
        characters += np.bincount(points[points != 32] % _BINS, minlength=_BINS)
    rows = max(len(values), 1)
    return Sketch((column,), grams / rows, characters / rows, sum(map(len, values)) / rows)


def likeness(a: Sketch, b: Sketch) -> float:
    """Of their spelling alone, from 0 to about 1."""
    grams = _affinity(a.grams.sum(axis=0), b.grams.sum(axis=0)) / np.sqrt(a.steadiness * b.steadiness)
    lengths = min(a.length, b.length) / max(a.length, b.length, 1)
    return float(_affinity(a.characters, b.characters) * (0.15 + 0.6 * grams + 0.25 * lengths))


def fit(a: Sketch, b: Sketch) -> float:
    """All the evidence on two single columns. From LEAST_FIT up, they may be paired."""
    spelling, names = likeness(a, b), (_header(a), _header(b))
    if names[0] and names[0] == names[1]:  # a column that is all but empty has only its header to go by
        return max(spelling + HEADER_BONUS, LEAST_FIT) + SHARED_BONUS
    if (shared := len(a.keys & b.keys)) >= FEW:
        return spelling + HEADER_BONUS + SHARED_BONUS * shared / (shared + 4 * FEW)
    support = _header_support(a.first.name, b.first.name) if all(names) else 0.0
    if min(map(len, names)) >= 3 and (names[0] in names[1] or names[1] in names[0]):
        support += HEADER_BONUS / 3
    if a.first.kind not in _DIGITS or b.first.kind not in _DIGITS:
        return spelling * _same_kind(a, b) + support
    # Any two columns of digits are spelled alike. The less their headers agree, the more their form has to.
    if support < 0:
        return 0.0
    form = _same_form(a, b)
    if support >= HEADER_BONUS / 2:
        return spelling * (1 + form) / 2 + support
    return spelling * form ** (3 if all(names) else 1) + support


def _header(own: Sketch) -> str:
    """Its letters and digits. It is empty if it says nothing about what is read."""
    name = re.sub(r"[\W_]", "", fold_text(own.first.name))
    silent = own.first.reading.form.endswith("word") or re.fullmatch(r"(c|col|column|f|field|unnamed)?\d*", name)
    return "" if silent else name


def _header_support(a: str, b: str) -> float:
    ours, theirs, shared_word = topics(a), topics(b), bool(telling_words(a) & telling_words(b))
    # When one system handled a record says nothing about when another did.
    if (ours and theirs and not ours & theirs) or ("system event" in ours | theirs and not shared_word):
        return -HEADER_BONUS / 2
    if ours & theirs:
        return HEADER_BONUS / 2
    return HEADER_BONUS / 3 * (shared_word or (bool(roles(a)) and roles(a) == roles(b)))


def _same_kind(a: Sketch, b: Sketch) -> float:
    """From 0 to 1."""
    kinds = a.first.kind, b.first.kind
    if EMAIL in kinds:
        return min(FEW * min(a.emails, b.emails), 1)
    return float(DATE not in kinds or max(kinds) >= TEXT)


def _same_form(a: Sketch, b: Sketch) -> float:
    """From 0 to 1: codes must be as long as each other, and dates and numbers spread alike."""
    kinds = {a.first.kind, b.first.kind}
    if kinds == {PHONE}:
        return 1.0
    if len(kinds) == 2 and DATE in kinds:
        return 0.0
    if min(a.lengths.sum(), b.lengths.sum()) < FEW:
        return 1.0
    if kinds not in ({DATE}, {NUMBER}) or not (len(a.quantities) and len(b.quantities)):
        return _affinity(a.lengths, b.lengths)
    marks = np.concatenate([a.quantities, b.quantities])
    below = [np.searchsorted(own.quantities, marks, "right") / len(own.quantities) for own in (a, b)]
    by_chance = _KS_CRITICAL * np.sqrt(1 / len(a.quantities) + 1 / len(b.quantities))
    return float(1 - max(np.abs(below[0] - below[1]).max() - by_chance, 0))


def _cleaned(column: Column) -> list[str]:
    gap = "" if column.kind in _DIGITS else " "
    punctuation = r"[^\w.]+" if column.kind == NUMBER else r"[\W_]+"
    return [re.sub(punctuation, gap, value[:100]) for value in column.values if value]


def _affinity(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    """Bhattacharyya's coefficient of two sets of counts."""
    return float(np.sqrt(a * b).sum() / max(np.sqrt(a.sum() * b.sum()), 1e-9))
