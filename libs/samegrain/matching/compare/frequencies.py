"""Counts how common each value and each word is: sharing a rare one is better evidence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import kernel
from samegrain.matching.compare.comparison import value_slot
from samegrain.matching.compare.records import Records
from samegrain.matching.compare.words import HASH, MAX_WORDS, WORD_WIDTH, list_words
from samegrain.matching.model.model import TEXT, Frequencies, Model, read_only

VALUE_ROWS, WORD_ROWS = 1_000_000, 100_000
UNSEEN_ROWS = 200
"""A small table stands for a larger population, in which its values are rarer than they look."""


def spread(count: int, limit: int) -> NDArray[np.int32]:
    """At most `limit` rows, evenly spaced."""
    return (np.arange(min(count, limit)) * count // max(min(count, limit), 1)).astype(np.int32)


def count_frequencies(model: Model, records: Records) -> Frequencies:
    hashes = records.hashes[:: records.size // (VALUE_ROWS + 1) + 1]
    counts = np.zeros(_table_size(8 * hashes.size), np.int32)
    filled, collisions = np.zeros((2, len(model.fields)), np.int64)
    _count_values(read_only(hashes), counts, filled, collisions)
    rows = len(hashes) + UNSEEN_ROWS
    values = _by_count(counts, lambda count: np.log2(rows / np.maximum(count - 1, 1)))
    typical = np.log2(rows / np.maximum(2 * collisions / np.maximum(filled, 1), 1))

    worded = np.array([field.kind >= TEXT or field.share > 0 for field in model.fields])
    sample = spread(records.size, WORD_ROWS if worded.any() else 0)
    if model.main_field >= 0:  # copies of a name do not make its words common
        sample = sample[np.unique(records.hashes[sample, model.main_field], return_index=True)[1]]
    counts = np.zeros(min(_table_size(200 * len(sample)), 1 << 20), np.int32)
    _count_words(records, sample, worded, np.empty((MAX_WORDS, WORD_WIDTH), np.int64), counts, np.full_like(counts, -1))
    words = _by_count(counts, lambda count: np.log2(1 + (len(sample) + 30) / np.maximum(count, 2)))
    return Frequencies(values, words, typical.astype(np.float32))


def _table_size(wanted: int) -> int:
    return 1 << min(max(wanted, 1 << 12).bit_length(), 23)


def _by_count(counts: NDArray[np.int32], bits: Any) -> NDArray[np.uint8]:
    eighths: NDArray[np.uint8] = np.clip(np.rint(8 * bits(np.arange(counts.max() + 1))), 1, 255).astype(np.uint8)
    return eighths[counts]


@kernel
def _count_values(hashes: Any, counts: Any, filled: Any, collisions: Any) -> None:
    for row in range(len(hashes)):
        for field in range(hashes.shape[1]):
            if hashes[row, field]:
                slot = value_slot(np.int64(hashes[row, field]), field, len(counts))
                filled[field] += 1
                collisions[field] += counts[slot]
                counts[slot] += 1


@kernel
def _count_words(records: Any, rows: Any, worded: Any, words: Any, counts: Any, last_row: Any) -> None:
    for row in rows:
        for field in range(len(worded)):
            if worded[field]:
                cell = np.int64(row) * len(worded) + field
                for at in range(list_words(records.text, records.starts[cell], records.starts[cell + 1], words, 0)):
                    slot = words[at, HASH] & (len(counts) - 1)
                    counts[slot] += last_row[slot] != row
                    last_row[slot] = row
