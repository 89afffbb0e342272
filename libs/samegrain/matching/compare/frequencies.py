"""Counts how common each value, word and 3-gram is: sharing a rare one is better evidence."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.matching.compare.fields import NUMBER, Field, frozen, read_only, sample_rows
from samegrain.matching.compare.lexicon import lexicon
from samegrain.matching.compare.records import SPACE, Records, mix, span
from samegrain.matching.compare.strings import GRAM_SLOTS, next_gram, number
from samegrain.matching.compare.words import FIELD_WORDS, HASH, WORD_WIDTH, list_words

VALUE_ROWS, WORD_ROWS, TYPICAL_ROWS = 1_000_000, 100_000, 2000
UNSEEN_ROWS = 30
"""A small table stands for a larger population, in which its values are rarer than they look."""


class Frequencies(NamedTuple):
    """The tables are by hash, in eighths of a bit. They hold no record's values."""

    kinds: NDArray[np.int32]
    values: NDArray[np.uint8]
    """The logarithm of the number of records that have a value in a field."""
    words: NDArray[np.uint8]
    """The inverse document frequency of a word, among distinct values."""
    grams: NDArray[np.uint8]
    typical: NDArray[np.float32]
    """For each field, the logarithm of the number of records that share a record's value, on average."""
    spreads: NDArray[np.float32]
    """For each field of numbers, the interquartile range."""
    sizes: NDArray[np.float32]
    """The logarithms of the numbers of records whose values, and whose words, were counted."""

    @property
    def selectivity(self) -> NDArray[np.float32]:
        """For each field, the bits of evidence in a typical agreement."""
        return np.asarray(self.sizes[0] - self.typical)


def count_frequencies(fields: Sequence[Field], records: Records) -> Frequencies:
    kinds = read_only(np.array([field.kind for field in fields]), np.int32)
    valued, worded = (read_only(sample_rows(records.size, limit)) for limit in (VALUE_ROWS, WORD_ROWS))
    values = np.zeros(_table_size(16 * len(valued) * len(fields), 23), np.int32)
    words = np.zeros((2, _table_size(100 * len(worded) * len(fields), 20)), np.int32)
    grams = np.zeros((2, GRAM_SLOTS), np.int32)
    listed = np.empty((FIELD_WORDS, WORD_WIDTH), np.int64)
    _count(records, valued, worded, lexicon(), listed, values, np.zeros(len(values), bool), words, grams)

    rows = read_only(distinct_rows(records, TYPICAL_ROWS))
    sharing, numbers = np.zeros((2, len(rows), len(fields)))
    _sample(records, rows, kinds, values, sharing, numbers)
    typical = np.log2(np.maximum(sharing.sum(axis=0) / np.maximum((sharing > 0).sum(axis=0), 1), 1))
    sizes = np.log2(np.array([len(valued), len(worded)]) + UNSEEN_ROWS)
    word_bits, gram_bits = (_by_count(own[0], lambda count: sizes[1] - np.log2(count), 1) for own in (words, grams))
    reals = (np.asarray(array, np.float32) for array in (typical, [*map(_spread, numbers.T)], sizes))
    return frozen(Frequencies(kinds, _by_count(values, np.log2, 0), word_bits, gram_bits, *reals))


def distinct_rows(records: Records, limit: int, first: int = 0, last: int | None = None) -> NDArray[np.int32]:
    """A sample with one row for each different record, so that a much-repeated row does not stand for the table.

    In a table of moderate size the same records are drawn whatever the order of rows and columns.
    """
    rows = first + sample_rows((records.size if last is None else last) - first, 50 * limit)
    places = np.unique(records.hashes[rows].sum(axis=1, dtype=np.uint32), return_index=True)[1]
    return np.sort(rows[places[:limit]]).astype(np.int32)


@inline
def value_slot(value: Any, field: Any, slots: Any) -> Any:
    return mix(np.int64(value), field + 1) & (slots - 1)


@inline
def value_bits(counted: Any, value: Any, field: Any) -> Any:
    """The logarithm of the number of records with this hash in this field."""
    return counted.values[value_slot(value, field, len(counted.values))] / 8


def _table_size(wanted: int, most_bits: int) -> int:
    return 1 << min(max(wanted, 1 << 12).bit_length(), most_bits)


def _by_count(counts: NDArray[np.int32], bits: Any, least: int) -> NDArray[np.uint8]:
    eighths = np.clip(np.rint(8 * bits(np.maximum(np.arange(counts.max() + 1), 1))), least, 255).astype(np.uint8)
    return np.asarray(eighths[counts])


def _spread(numbers: NDArray[Any]) -> float:
    ordered = np.sort(numbers[np.abs(numbers) < 1e30])
    return float(ordered[3 * len(ordered) // 4] - ordered[len(ordered) // 4]) if len(ordered) else 0.0


@kernel
def _count(
    records: Any, valued: Any, worded: Any, known: Any, listed: Any, values: Any, met: Any, words: Any, grams: Any
) -> None:
    """`words` and `grams` have the counts and, under them, the last value that added to each."""
    fields = records.hashes.shape[1]
    for row in valued:
        for field in range(fields):
            if records.hashes[row, field]:
                values[value_slot(records.hashes[row, field], field, len(values))] += 1
    stamp = 0
    for row in worded:
        for field in range(fields):
            slot = value_slot(records.hashes[row, field], field, len(values))
            if met[slot] or not records.hashes[row, field]:  # copies of a name do not make its words common
                continue
            met[slot], stamp, (start, stop) = True, stamp + 1, span(records, np.int64(row), field)
            for at in range(list_words(records.text, start, stop, known, listed, 0)):
                slot = listed[at, HASH] & (words.shape[1] - 1)
                words[0, slot], words[1, slot] = words[0, slot] + (words[1, slot] != stamp), stamp
            window = 0
            for at in range(start, stop + 1):
                if at == stop or records.text[at] > SPACE:
                    window, slot = next_gram(window, records.text[at] if at < stop else 0)
                    grams[0, slot], grams[1, slot] = grams[0, slot] + (grams[1, slot] != stamp), stamp


@kernel
def _sample(records: Any, rows: Any, kinds: Any, values: Any, sharing: Any, numbers: Any) -> None:
    for at in range(len(rows)):
        for field in range(len(kinds)):
            value, (start, stop) = records.hashes[rows[at], field], span(records, np.int64(rows[at]), field)
            sharing[at, field] = values[value_slot(value, field, len(values))] if value else 0
            numeric = value != 0 and kinds[field] == NUMBER
            numbers[at, field] = number(records.text, start, stop) if numeric else np.nan
